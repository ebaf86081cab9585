//! Sets `cfg(avx512)` if the compiler has those intrinsics, which came with Rust 1.89.

use std::env::{var, var_os};
use std::process::Command;

fn minor_version() -> Option<u32> {
    let output = Command::new(var_os("RUSTC")?).arg("--version").output().ok()?;
    String::from_utf8(output.stdout).ok()?.split('.').nth(1)?.parse().ok()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(avx512)");
    let is_x86 = var("CARGO_CFG_TARGET_ARCH").is_ok_and(|it| it == "x86_64");
    if is_x86 && minor_version().is_some_and(|minor| minor >= 89) {
        println!("cargo::rustc-cfg=avx512");
    }
}
