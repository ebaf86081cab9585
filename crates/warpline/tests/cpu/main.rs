//! The CPU device's C++ engine: its dialect, and its use of the system's compiler.
//! What both engines must do runs on both.

#[path = "../common/mod.rs"]
mod common;

mod building;
mod candle;
#[cfg(target_os = "linux")]
mod compiler;
mod dialect;
mod division;
mod recorded;
mod semantics;

use warpline::{CpuEngine, Device, Result};

/// Runs `test` on the C++ engine, or says why that cannot run kernels here.
fn on_cpu(test: impl Fn(&Device) -> Result<()>) {
    common::cxx_engine().inspect(|device| test(device).unwrap());
}

fn on_each_engine(test: impl Fn(&Device) -> Result<()>) {
    on_cpu(&test);
    if common::has_nvrtc() {
        println!("on the PTX engine");
        test(&common::cpu_with(CpuEngine::Ptx)).unwrap();
    }
}

/// Runs `test` on each engine, without and then with checks, which must find no error.
fn in_both_modes(test: impl Fn(&Device) -> Result<()>) {
    on_each_engine(|device| test(device).and_then(|()| test(&device.with_checks(true)?)));
}

/// As [`in_both_modes`], for a source that NVRTC refuses.
fn on_cxx_in_both_modes(test: impl Fn(&Device) -> Result<()>) {
    on_cpu(|device| test(device).and_then(|()| test(&device.with_checks(true)?)));
}

#[test]
#[ignore = "takes a minute"]
fn the_dialect_works_with_clang_too() {
    common::again_with_clang(&[
        "dialect::",
        "building::",
        "recorded::",
        "division::",
        "compiler::",
        "semantics::",
    ]);
}
