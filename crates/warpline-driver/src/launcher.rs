//! The command's side: a folder with the stand-ins, and what makes a program use them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpline_sys::finder::Environment;

use crate::protocol::{RECORDS, SETTINGS, Settings};

macro_rules! front {
    ($file:literal) => {
        ($file, include_bytes!(concat!(env!("OUT_DIR"), "/", $file)))
    };
}

const FRONTS: [(&str, &[u8]); 3] =
    [front!("libcuda.so.1"), front!("libcudart.so.13"), front!("libcudart.so.12")];

/// Fills an empty folder. `library` is this crate as a shared library.
///
/// # Errors
/// If a file cannot be written.
pub fn install(folder: &Path, library: &[u8], settings: &Settings) -> io::Result<()> {
    let settings = serde_json::to_vec(settings)?;
    let others = [("libwarpline_driver.so", library), (SETTINGS, &settings), (RECORDS, &[])];
    FRONTS
        .into_iter()
        .chain(others)
        .try_for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes))?;
    symlink("libcuda.so.1", folder.join("libcuda.so"))?;
    link_runtime(folder, 13)
}

/// Chooses the major version of the runtime that a linker finds in the folder.
///
/// # Errors
/// If the link cannot be made.
pub fn link_runtime(folder: &Path, version: u16) -> io::Result<()> {
    let link = folder.join("libcudart.so");
    let _ = std::fs::remove_file(&link);
    symlink(format!("libcudart.so.{version}"), link)
}

/// Sets a variable that is a list, with some entries before what it has now and some after.
fn extend(command: &mut Command, name: &str, first: &[PathBuf], last: &[PathBuf]) {
    let old = std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let all: Vec<_> = first.iter().chain(&old).chain(last).map(|it| it.as_os_str()).collect();
    command.env(name, all.join(OsStr::new(":")));
}

/// Lets a command build with NVIDIA's wheels. They put nvcc on no path, keep libraries where it does
/// not look, and lack those that a linker needs for the driver and the shared runtime.
pub fn offer_tools(command: &mut Command, folder: &Path, nvcc: Option<&Path>) {
    let beside = |name: &str| Vec::from_iter(nvcc.map(|nvcc| nvcc.with_file_name(name)));
    extend(command, "LIBRARY_PATH", &[], &[beside("../lib"), vec![folder.into()]].concat());
    if nvcc.is_some() {
        extend(command, "PATH", &[], &beside(""));
    }
}

/// Makes a command, and all that it starts, use the stand-ins in a folder.
///
/// They are loaded ahead of time, since a path that a program was linked with can beat the library path.
pub fn surround(command: &mut Command, folder: &Path) {
    extend(command, "LD_LIBRARY_PATH", &[folder.into()], &[]);
    extend(command, "LD_PRELOAD", &FRONTS.map(|(name, _)| folder.join(name)), &[]);
    // AddressSanitizer would refuse to run behind them.
    extend(command, "ASAN_OPTIONS", &["verify_asan_link_order=0".into()], &[]);
    command.env_remove("WARPLINE_CUDA_LIBRARY");
}

/// The first nvcc in a toolkit that a variable names, on the path, in a usual place or in a wheel.
pub fn find_nvcc() -> Option<PathBuf> {
    let mut environment = Environment::of_process();
    let paths =
        |name| std::env::var_os(name).iter().flat_map(std::env::split_paths).collect::<Vec<_>>();
    // A wheel's command is in its environment's `bin`, which need not be on the path.
    let own = std::env::current_exe().ok().and_then(|it| Some(it.parent()?.parent()?.into()));
    environment.variables.extend(own.map(|prefix| ("VIRTUAL_ENV".into(), prefix)));
    let named = [paths("CUDA_HOME"), paths("CUDA_PATH")].concat();
    let others = [Environment::of_process().toolkits(), environment.toolkits()].concat();
    let in_bin = |toolkits: Vec<PathBuf>| toolkits.into_iter().map(|it| it.join("bin"));
    let folders = in_bin(named).chain(paths("PATH")).chain(in_bin(others));
    folders.filter(|it| it.is_absolute()).map(|it| it.join("nvcc")).find(|it| it.is_file())
}
