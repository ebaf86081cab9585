//! Builds `warpline-driver` as a shared library, for the command to carry. `cargo install` installs only
//! programs, and stable cargo cannot hand one crate another's library, so this runs cargo again.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Names a library that is built already. For a build that will not run, `/dev/null` does.
const VARIABLE: &str = "WARPLINE_DRIVER_LIBRARY";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        let library = env::var_os(VARIABLE).map_or_else(build, |path| Ok(path.into()))?;
        println!("cargo::rustc-env={VARIABLE}={}", library.display());
    }
    Ok(())
}

fn build() -> Result<PathBuf, Box<dyn Error>> {
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let folder = PathBuf::from(env::var("OUT_DIR")?).join("target");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args([
        "rustc",
        "--package=warpline-driver",
        "--lib",
        "--crate-type=cdylib",
        "--target",
        &target,
    ]);
    cargo.args((profile == "release").then_some("--release")).arg("--target-dir").arg(&folder);
    // The outer cargo holds a lock on its own folders, and may be running clippy.
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.args(["--", "-Cstrip=symbols"]);
    if !cargo.status()?.success() {
        return Err("the stand-ins for CUDA's libraries do not build".into());
    }
    let library = folder.join(target).join(profile).join("libwarpline_driver.so");
    // This lists the sources after a colon, with a backslash before each blank in a name.
    let sources = fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    let sources = sources.split_whitespace().skip(1).map(|it| PathBuf::from(it.replace('\0', " ")));
    for source in sources.filter(|source| !source.starts_with(&folder)) {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    Ok(library)
}
