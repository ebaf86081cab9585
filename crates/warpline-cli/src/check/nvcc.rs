//! Builds a program so that it can run on the stand-ins.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use warpline::Version;
use warpline_driver::launcher;

use crate::failure::{Result, failed, usage};
use crate::options::Check;

const MISSING: &str = "nvcc was not found on the path, in CUDA_HOME, in a usual toolkit folder or in a \
    Python environment. Install the CUDA toolkit, or run `pip install nvidia-cuda-nvcc==13.0.* \
    nvidia-nvvm==13.0.* nvidia-cuda-crt==13.0.* nvidia-cuda-runtime==13.0.* nvidia-cuda-cccl==13.0.*`";

const ARCHITECTURE: [&str; 4] = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
const OPTIMISATION: [&str; 4] = ["-G", "--device-debug", "-Ofc", "--Ofast-compile"];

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

/// Leaves the program in the folder that has the stand-ins, and gives its path.
pub fn build(options: &Check, folder: &Path) -> Result<PathBuf> {
    for file in &options.files {
        let name = file.display();
        file.metadata().map_err(|why| failed!("{name}: {why}"))?;
        if file.extension().is_none() {
            return Err(usage!(
                "{name} is no source file. A program that is built comes after `--`"
            ));
        }
        // nvcc hands names to a shell between double quotes.
        if name.to_string().contains(['$', '`', '"', '\\', ',']) {
            return Err(usage!(
                "nvcc cannot take the name {name}, as it has one of $ ` \" \\ or a comma"
            ));
        }
    }
    let nvcc = launcher::find_nvcc().ok_or_else(|| failed!("{MISSING}"))?;
    let (version, program) = (
        version(&nvcc)?,
        folder.join("bin").join(options.files[0].file_stem().unwrap_or_default()),
    );
    std::fs::create_dir(folder.join("bin")).map_err(warpline::Error::from)?;
    let is_given = |names: &[&str]| {
        options.nvcc.iter().any(|it| names.contains(&it.split('=').next().unwrap_or_default()))
    };

    let mut command = Command::new(&nvcc);
    command.arg("-g").args((!is_given(&ARCHITECTURE)).then_some("-arch=compute_90"));
    if !is_given(&OPTIMISATION) {
        // The optimiser deletes faults along with the code that has them.
        let keeps_faults = !options.no_check && version >= Version::new(12, 9);
        command.arg("-lineinfo").args(keeps_faults.then_some("-Ofc=max"));
    }
    options.defines.iter().for_each(|define| _ = command.arg("-D").arg(define));
    options.include_dirs.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
    // A name that starts with a dash must not pass for an option.
    command.args(
        options
            .files
            .iter()
            .map(|file| Path::new(".").join(file).components().as_path().to_owned()),
    );
    command.args(&options.nvcc).arg("-o").arg(&program).arg("-L").arg(folder);
    // A wheel keeps its libraries where nvcc does not look.
    command.arg("-L").arg(nvcc.with_file_name("../lib"));
    command.args(["-cudart=none", &format!("-l:libcudart.so.{}", version.major()), "-lcuda"]);
    // What nvcc prints must not mix with the program's results.
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status();
    match status.map_err(|why| failed!("cannot run {}: {why}", nvcc.display()))?.success() {
        true => Ok(program),
        false => Err(failed!("nvcc could not build the program")),
    }
}
