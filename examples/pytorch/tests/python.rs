//! Runs `test_module.py` with `$PYTHON`, or else `python3`.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Command;

#[test]
fn the_module_passes_its_python_tests() -> std::io::Result<()> {
    let module = std::env::current_exe()?.with_file_name("libwarpline_pytorch.so");
    if !module.exists() {
        return writeln!(std::io::stderr(), "SKIPPED: {} is not here", module.display());
    }
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(module, folder.path().join("warpline_pytorch.so"))?;
    let script = folder.path().join("test_module.py");
    std::fs::write(&script, include_str!("test_module.py"))?;
    let python = std::env::var_os("PYTHON").unwrap_or("python3".into());
    assert!(Command::new(python).arg(script).status()?.success());
    Ok(())
}
