//! The CPU device's C++ engine: its dialect, its checked mode, and its use of the system's compiler.
//! What both engines must do runs on both.

#[path = "../common/mod.rs"]
mod common;

mod building;
mod candle;
#[cfg(target_os = "linux")]
mod compiler;
mod dialect;
mod division;
mod faults;
mod recorded;
mod semantics;

use std::process::Command;

use warpline::{CpuEngine, Device, ErrorKind, Result, Source};

/// Runs `test` on the C++ engine, or says why that cannot run kernels here.
fn on_cpu(test: impl Fn(&Device) -> Result<()>) {
    let device = common::cpu_with(CpuEngine::Cxx);
    let is_supported = cfg!(all(target_os = "linux", target_pointer_width = "64"));
    match device.compile(Source::cuda("")) {
        Err(why) if !is_supported || (why.kind() == ErrorKind::Unavailable && !has_compiler()) => {
            let required = std::env::var("WARPLINE_REQUIRE").unwrap_or_default();
            assert!(!required.contains("cpu"), "WARPLINE_REQUIRE asks for the CPU: {why}");
            common::skip(why);
        }
        _ => test(&device).unwrap(),
    }
}

fn has_compiler() -> bool {
    std::env::var_os("CXX").is_some() || Command::new("c++").arg("--version").output().is_ok()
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
fn the_dialect_and_the_checks_work_with_clang_too() {
    let clang = std::env::var_os("WARPLINE_TEST_CLANG").unwrap_or("clang++".into());
    if Command::new(&clang).arg("--version").output().is_err() {
        return common::skip("needs clang++");
    }
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args(["dialect::", "faults::", "building::", "recorded::", "division::", "compiler::"]);
    tests.arg("semantics::");
    let output = tests.env("CXX", clang).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !printed.contains("running 0 tests"), "{printed}");
}
