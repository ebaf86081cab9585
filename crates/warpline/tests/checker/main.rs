//! Checked mode, on both engines of the CPU device.

#[path = "../common/mod.rs"]
mod common;

mod faults;
mod model;
mod settings;
mod unwritten;
mod verdicts;

use warpline::{Checker, CpuEngine, Device, Grid, KernelFault, Result, Source};

/// The engines that can run CUDA C++ here, without checks.
fn engines() -> Vec<Device> {
    let ptx = common::has_nvrtc().then(|| common::cpu_with(CpuEngine::Ptx));
    ptx.into_iter().chain(common::cxx_engine()).collect()
}

fn is_ptx(device: &Device) -> bool {
    common::runs_ptx(device)
}

fn on_each_engine(test: impl Fn(&Device) -> Result<()>) {
    for device in engines() {
        println!("on the {} engine", if is_ptx(&device) { "PTX" } else { "C++" });
        test(&device).unwrap();
    }
}

/// Runs a kernel that takes 1,024 zeros, and gives what it leaves there.
fn launch(device: &Device, source: Source, name: &str, grid: Grid) -> Result<Vec<i32>> {
    let (kernel, stream) = (device.compile(source)?.kernel(name)?, device.new_stream()?);
    let mut memory = stream.zeros::<i32>(1024)?;
    // SAFETY: each device that gets here is checked, and refuses bad accesses.
    unsafe { stream.launch(&kernel, grid, &mut memory) }?;
    stream.download(&memory)
}

/// What a new checker finds in such a launch, which must fail if that is anything.
fn findings(device: &Device, source: Source, name: &str, grid: Grid) -> Vec<KernelFault> {
    let checker = Checker::new().strict(true);
    let outcome = launch(&device.with_checker(&checker).unwrap(), source, name, grid);
    assert_eq!(outcome.is_ok(), checker.findings().is_empty(), "{name}: {outcome:?}");
    checker.findings()
}

#[test]
#[ignore = "takes a minute"]
fn the_checks_work_with_clang_too() {
    common::again_with_clang(&["faults::", "settings::", "unwritten::", "verdicts::"]);
}
