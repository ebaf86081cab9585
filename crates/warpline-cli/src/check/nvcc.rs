//! Builds a program so that it can run on the stand-ins.

use std::ffi::OsStr;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use warpline::Version;
use warpline_driver::launcher;

use crate::failure::{Result, failed, usage};
use crate::options::Check;

const MISSING: &str = "nvcc was not found on the path, in CUDA_HOME, in a usual toolkit folder or in a \
    Python environment. Install the CUDA toolkit, or warpline's wheel with its extra `nvcc`";

const ARCHITECTURE: [&str; 4] = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
const DEBUGGING: [&str; 2] = ["-G", "--device-debug"];
const OPTIMISATION: [&str; 2] = ["-Ofc", "--Ofast-compile"];

fn version(nvcc: &Path) -> Result<Version> {
    let output = Command::new(nvcc).arg("--version").output();
    let output = output.map_err(|why| failed!("cannot run {}: {why}", nvcc.display()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let version =
        text.split_once("release ").and_then(|it| it.1.split(',').next()?.parse::<Version>().ok());
    version.filter(|it| [12, 13].contains(&it.major())).ok_or_else(|| {
        failed!(
            "{} is not the nvcc of CUDA 12 or 13. CUDA_HOME can name another toolkit",
            nvcc.display()
        )
    })
}

/// Refuses a path that nvcc would misread. It hands a shell the path between double quotes, both as
/// given and with its links followed, and it splits the part `listed` at commas.
fn admit(path: &Path, listed: &OsStr) -> Result<()> {
    let comma = listed.to_string_lossy().contains(',').then_some(",");
    for form in [std::path::absolute(path), path.canonicalize()].into_iter().flatten() {
        let text = form.to_string_lossy();
        if let Some(sign) = text.matches(['$', '`', '"', '\\']).next().or(comma) {
            return Err(usage!("nvcc cannot take {text}, as it would not read the {sign} as text"));
        }
    }
    Ok(())
}

/// Makes a macro's definition pass unchanged through nvcc's list of values, and then through its shell.
fn escape(define: &str) -> String {
    let backslashes = |sign| match sign {
        ',' | '"' => 1,
        '$' | '`' => 2,
        '\\' => 3,
        _ => 0,
    };
    define.chars().flat_map(|sign| repeat_n('\\', backslashes(sign)).chain([sign])).collect()
}

/// Leaves the program in the folder that has the stand-ins, and gives its path.
pub fn build(nvcc: Option<&Path>, options: &Check, folder: &Path) -> Result<PathBuf> {
    for file in &options.files {
        let name = file.display();
        file.metadata().map_err(|why| failed!("{name}: {why}"))?;
        if file.extension().is_none() {
            return Err(usage!(
                "{name} is no source file. A program that is built comes after `--`"
            ));
        }
    }
    options.files.iter().try_for_each(|file| admit(file, file.file_name().unwrap_or_default()))?;
    options.include_dirs.iter().try_for_each(|folder| admit(folder, folder.as_os_str()))?;
    admit(folder, folder.as_os_str())?;
    let nvcc = nvcc.ok_or_else(|| failed!("{MISSING}"))?;
    let (version, own) = (version(nvcc)?, folder.join("built"));
    let program = own.join(options.files[0].file_stem().unwrap_or_default());
    std::fs::create_dir(&own)
        .and_then(|()| launcher::link_runtime(folder, version.major()))
        .map_err(warpline::Error::from)?;
    let is_given = |names: &[&str]| {
        options.nvcc.iter().any(|it| names.contains(&it.split('=').next().unwrap_or_default()))
    };

    let mut command = Command::new(nvcc);
    command.arg("-g").args((!is_given(&ARCHITECTURE)).then_some("-arch=compute_90"));
    if !is_given(&DEBUGGING) {
        // The optimiser deletes faults along with the code that has them.
        let keeps_faults =
            !options.no_check && !is_given(&OPTIMISATION) && version >= Version::new(12, 9);
        command.arg("-lineinfo").args(keeps_faults.then_some("-Ofc=max"));
    }
    options.defines.iter().for_each(|define| _ = command.arg("-D").arg(escape(define)));
    options.include_dirs.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
    command.args(&options.files);
    command.args(&options.nvcc).arg("-o").arg(&program);
    launcher::offer_tools(&mut command, folder, Some(nvcc));
    // No loader knows where a wheel has its libraries, such as NVRTC.
    if std::env::var_os("LD_RUN_PATH").is_none() {
        command.env("LD_RUN_PATH", nvcc.with_file_name("../lib"));
    }
    command.args(["-cudart=shared", "-lcuda"]);
    // What nvcc prints must not mix with the program's results.
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status();
    match status.map_err(|why| failed!("cannot run {}: {why}", nvcc.display()))?.success() {
        true => Ok(program),
        false => Err(failed!("nvcc could not build the program")),
    }
}
