//! PTX for the CPU device, from any source that has some or that NVRTC can make some of.

use std::path::Path;

use warpline_types::{Result, Version, bail};

use super::options::{for_ptx, has_option};
use super::{ANY_DRIVER, Prebuilt, Target, choice, subscripts};
use crate::headers::FOR_NVRTC;
use crate::{Binary, Language, Source, image};

/// What kernels are compiled for, unless an option names another architecture.
const TARGET: Target = Target { capability: Version::new(8, 0), driver: ANY_DRIVER };
/// The latest architecture whose instructions the CPU device has.
pub const LATEST: Version = Version::new(9, 0);

/// Whether this machine has NVRTC, and the headers that go with it.
pub fn has_compiler_and_headers() -> bool {
    choice::choose(TARGET).is_ok_and(|(nvrtc, _)| !nvrtc.toolkit().include_dirs.is_empty())
}

/// Whether this machine has what it takes to get PTX of `language`.
pub fn accepts(language: Language) -> Result<()> {
    super::accepts(language, TARGET)
}

/// All besides the source that decides what [`compile`] returns.
pub fn identity(language: Language) -> Result<String> {
    super::identity(language, TARGET)
}

/// A binary whose image is PTX. A fatbin's may have up to `max_bytes` once it is unpacked.
pub fn compile(source: &Source, checked: bool, max_bytes: usize) -> Result<Binary> {
    if !checked || !source.language.is_c_like() {
        return to_ptx(source, max_bytes);
    }
    // The optimiser deletes faults along with the code that has them.
    let has_levels = choice::choose(TARGET)?.0.version >= Version::new(12, 9);
    let mut plain = source.clone();
    if !["device-debug", "Ofast-compile"].iter().any(|name| has_option(&source.options, name)) {
        plain
            .options
            .push(if has_levels { "--Ofast-compile=max" } else { "--device-debug" }.into());
    }
    match subscripts::guarded(&plain).map(|source| to_ptx(&source, max_bytes)) {
        Some(Ok(binary)) => Ok(binary),
        None => to_ptx(&plain, max_bytes),
        // Tokens can mislead, and the user's own errors should be about the user's own text.
        Some(Err(_)) => to_ptx(&plain, max_bytes).map(|binary| {
            let warning = format!(
                "warning: checked mode could not put its tests of subscripts into {}, so it misses \
                 an overrun from one member of a struct into the next",
                source.name
            );
            Binary { log: format!("{warning}\n{}", binary.log).trim().to_owned(), ..binary }
        }),
    }
}

fn to_ptx(source: &Source, max_bytes: usize) -> Result<Binary> {
    let mut changed = source.clone();
    match source.language {
        Language::Prebuilt => return Prebuilt::from_bytes(&source.code)?.ptx(LATEST).cloned(),
        Language::Fatbin => {
            changed.code = image::ptx_of_fatbin(&source.code, LATEST, max_bytes)
                .map_err(|why| why.about(&source.name))?;
            changed.language = Language::Ptx;
        }
        Language::Cuda | Language::Portable => {
            let own = ["-arch=compute_80", "-D__WARPLINE_CPU__", "-lineinfo"];
            // `-G` gives lines too, and NVRTC warns of both together.
            let count = own.len() - usize::from(has_option(&source.options, "device-debug"));
            changed.options = own[..count]
                .iter()
                .map(|&it| it.to_owned())
                .chain(for_ptx(&source.options))
                .collect();
        }
        _ => {}
    }
    let mut binary = super::compile(&changed, TARGET)?;
    if image::format(&binary.image) != Language::Ptx {
        bail!(Compile, "{}: NVRTC made no PTX with the options {:?}", source.name, source.options);
    }
    if source.language.is_c_like() {
        binary.image = with_own_names(&binary.image, &source.name);
    }
    Ok(binary)
}

/// NVRTC puts the current folder before each file's name that is not a whole path. This takes it off.
fn with_own_names(ptx: &[u8], name: &str) -> Vec<u8> {
    let quoted = |path: &Path| format!("\"{}", path.display()).replace('\\', "\\\\");
    let (own, folder) =
        (quoted(Path::new(name)) + "\"", std::env::current_dir().map(|it| quoted(&it.join(""))));
    let rename = |line: &str| match &folder {
        Ok(folder) if line.trim_start().starts_with(".file") && !line.contains(&own) => {
            line.replacen(folder, "\"", 1)
        }
        _ => line.to_owned(),
    };
    String::from_utf8_lossy(ptx).split_inclusive('\n').map(rename).collect::<String>().into_bytes()
}

/// Whether a file that PTX names is a header of NVIDIA's or of ours, and so not where a fault is.
pub fn is_library_file(name: &str) -> bool {
    let path = Path::new(name);
    let is_stand_in =
        FOR_NVRTC.iter().flat_map(|(names, _)| names.iter()).any(|it| path == Path::new(it));
    // The PTX may come from another machine, where only the names of its folders tell.
    let is_toolkits = |folder: &Path| {
        let parent = folder.parent().unwrap_or(folder).to_string_lossy().to_lowercase();
        folder.ends_with("include")
            && (parent.contains("cuda")
                || parent.contains("nvidia")
                || parent.contains("targets")
                || folder.join("cuda_runtime.h").is_file())
    };
    is_stand_in
        || name.ends_with(subscripts::HEADER)
        || name.contains("__nv_nvrtc_builtin_header")
        || path.ancestors().any(is_toolkits)
}
