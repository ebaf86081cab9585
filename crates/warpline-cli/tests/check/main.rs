//! `warpline check`, on programs that nvcc builds.
#![cfg(target_os = "linux")]

#[path = "../../../warpline/tests/common/mod.rs"]
mod common;
#[path = "../command/support.rs"]
#[expect(dead_code, reason = "the command's other tests use the rest")]
mod support;

mod building;
mod calls;
mod faults;
mod running;

use std::path::PathBuf;
use std::process::Command;

use support::{Folder, run};

/// What the manual tells users to build with.
const FLAGS: &str = "-arch=compute_90 -cudart=shared -lineinfo -g";

/// `WARPLINE_REQUIRE_NVRTC` makes its absence a failure.
fn nvcc() -> Option<PathBuf> {
    let nvcc = warpline_driver::launcher::find_nvcc();
    if nvcc.is_none() {
        assert!(std::env::var_os("WARPLINE_REQUIRE_NVRTC").is_none(), "nvcc is missing");
        common::skip("needs nvcc");
    }
    nvcc
}

/// A folder with a program `main`, which is linked to find NVIDIA's own runtime.
fn built(name: &str, source: &str, flags: &str) -> Option<Folder> {
    let (nvcc, folder) = (nvcc()?, Folder::new());
    folder.write(name, source);
    let mut folders = ["../lib", "../lib64"].map(|it| nvcc.with_file_name(it)).into_iter();
    let libraries = folders.rfind(|it| it.join("libcudart_static.a").exists()).unwrap();
    let mut command = folder.command(&format!("check -- nvcc {name} -o main {flags}"));
    run(command.arg(format!("-Xlinker=--disable-new-dtags,-rpath,{}", libraries.display())))
        .expect(0, &[]);
    Some(folder)
}

/// Builds a shared library or a program with the host's compiler.
fn compile(folder: &Folder, source: &str, flags: &[&str]) {
    folder.write("host.cpp", source);
    run(Command::new("c++").current_dir(folder.at("")).arg("host.cpp").args(flags)).expect(0, &[]);
}
