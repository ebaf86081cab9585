//! The CPU device's PTX engine. Where a test's kernels are correct, they run on each CUDA device too,
//! so that a GPU confirms what the test expects.

#[path = "../common/mod.rs"]
mod common;

mod compilers;
mod copies;
mod engines;
mod faults;
mod forms;
mod matrices;
mod native;
mod programs;
mod random;
mod text;

use std::time::Duration;

use warpline::{CpuEngine, Device, Element, Grid, Kernel, Result, Source, Version};

fn cpu() -> Device {
    common::cpu_with(CpuEngine::Ptx)
}

/// Runs `test` on each GPU that has all of `sm_90a`, on the engine, and there with checks.
fn everywhere(test: impl Fn(&Device) -> Result<()>) {
    let _alive = common::watchdog(Duration::from_secs(600));
    let is_hopper =
        |it: &&Device| common::is_cuda(it) && it.summary().version == Version::new(9, 0);
    let checked = cpu().with_checks(true).unwrap();
    for device in common::devices().iter().filter(is_hopper).chain([&cpu(), &checked]) {
        println!("on {device}, checked: {}", device.is_checked());
        test(device).unwrap_or_else(|error| panic!("on {device}: {error}"));
    }
}

/// As [`everywhere`], with a function that gives the kernels of some CUDA C++.
fn with_cuda(text: &str, test: impl Fn(&dyn Fn(&str) -> Kernel) -> Result<()>) {
    if common::has_nvrtc() {
        everywhere(|device| {
            let module = device.compile(Source::cuda(text).with_option("-arch=sm_90a"))?;
            test(&|name| module.kernel(name).unwrap())
        });
    }
}

/// A module whose kernel `k` has this body, which starts on line 5. It begins with the addresses of
/// its two arrays in `%x` and `%y`, and with its rank in the grid in `%i`.
fn module(before: &str, body: &str) -> Source {
    Source::ptx(module_text(before, body))
}

fn module_text(before: &str, body: &str) -> String {
    format!(
        ".version 8.7\n.target sm_90a\n.address_size 64\n{before} .visible .entry k(.param .u64 x, \
         .param .u64 y) {{ .reg .b64 %x, %y, %i, %l<64>; .reg .b32 %r<400>; .reg .b16 %h<8>; \
         .reg .pred %p<16>; ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; mov.u32 %r0, %tid.x; \
         mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mad.lo.u32 %r0, %r1, %r2, %r0; \
         cvt.u64.u32 %i, %r0;\n{body}\n}}"
    )
}

/// Launches a kernel that takes an input and an output, which starts as `len` zeros.
fn run<X: Element, Y: Element>(kernel: &Kernel, grid: Grid, x: &[X], len: usize) -> Result<Vec<Y>> {
    let stream = kernel.module().device().new_stream()?;
    let (x, mut y) = (stream.upload(x)?, stream.zeros::<Y>(len)?);
    // SAFETY: each test sizes these for its kernel, or runs it on the engine, which checks accesses.
    unsafe { stream.launch(kernel, grid, (&x, &mut y)) }?;
    stream.download(&y)
}
