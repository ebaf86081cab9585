//! Builds a program so that it can run on the stand-ins.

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
    }
    // nvcc hands these to a shell, and a source's whole path too.
    let paths = options.files.iter().chain(&options.include_dirs).flat_map(std::path::absolute);
    let mut texts = paths.map(|path| path.display().to_string()).chain(options.defines.clone());
    if let Some(text) = texts.find(|text| text.contains(['$', '`'])) {
        return Err(usage!("nvcc cannot take {text}, as a shell would expand its $ or `"));
    }
    let nvcc = launcher::find_nvcc().ok_or_else(|| failed!("{MISSING}"))?;
    let (version, own) = (version(&nvcc)?, folder.join("built"));
    let program = own.join(options.files[0].file_stem().unwrap_or_default());
    std::fs::create_dir(&own)
        .and_then(|()| launcher::link_runtime(folder, version.major()))
        .map_err(warpline::Error::from)?;
    let is_given = |names: &[&str]| {
        options.nvcc.iter().any(|it| names.contains(&it.split('=').next().unwrap_or_default()))
    };

    let mut command = Command::new(&nvcc);
    command.arg("-g").args((!is_given(&ARCHITECTURE)).then_some("-arch=compute_90"));
    if !is_given(&DEBUGGING) {
        // The optimiser deletes faults along with the code that has them.
        let keeps_faults =
            !options.no_check && !is_given(&OPTIMISATION) && version >= Version::new(12, 9);
        command.arg("-lineinfo").args(keeps_faults.then_some("-Ofc=max"));
    }
    options.defines.iter().for_each(|define| _ = command.arg("-D").arg(define));
    options.include_dirs.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
    command.args(&options.files);
    command.args(&options.nvcc).arg("-o").arg(&program);
    launcher::offer_tools(&mut command, folder, Some(&nvcc));
    command.args(["-cudart=shared", "-lcuda"]);
    // What nvcc prints must not mix with the program's results.
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status();
    match status.map_err(|why| failed!("cannot run {}: {why}", nvcc.display()))?.success() {
        true => Ok(program),
        false => Err(failed!("nvcc could not build the program")),
    }
}
