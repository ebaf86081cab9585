//! The command's side: a folder with the stand-ins, and what makes a program use them.

use std::ffi::{OsStr, OsString};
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
    symlink("libcudart.so.13", folder.join("libcudart.so"))
}

/// Makes a command, and all that it starts, use the stand-ins in a folder.
///
/// They are loaded ahead of time, since a path that a program was linked with can beat the library path.
pub fn surround(command: &mut Command, folder: &Path) {
    let mut prepend = |name: &str, first: &OsStr| {
        let rest = std::env::var_os(name).filter(|it| !it.is_empty());
        command.env(
            name,
            Vec::from_iter([first.to_owned()].into_iter().chain(rest)).join(OsStr::new(":")),
        );
    };
    prepend("LD_LIBRARY_PATH", folder.as_ref());
    prepend(
        "LD_PRELOAD",
        &FRONTS.map(|(name, _)| OsString::from(folder.join(name))).join(OsStr::new(":")),
    );
    // AddressSanitizer would refuse to run behind them.
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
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
