//! Every kernel compiles with the NVRTC that the environment selects, for the oldest device that
//! this knows and for a recent one.
//!
//! The operations are called as users call them, on a driver that runs nothing. So each kernel has
//! the defines, headers and options that it has on a GPU, and none is needed.
//! `WARPLINE_TEST_ALL` adds the other element types and tilings of each kernel.
#![cfg(target_os = "linux")]

#[path = "../../../warpline/tests/common/mod.rs"]
mod common;
mod operations;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::*;
use tracing::span::{Attributes, Id, Record};
use warpline::{Device, DeviceId, Version};

/// No CUDA device is given these: one is for the host's vector units, and one for devices whose
/// blocks cannot wait for each other.
const NEVER_ON_CUDA: [&str; 2] = ["cpu.cu", "prefix_sum.cu"];

/// It goes with cuFFT, which needs a real driver.
const FOR_CUFFT: &str = "hermitian.cu";

/// They need compute capability 9.0.
const FOR_TENSOR_CORES: [&str; 3] = ["attention_tiles.cu", "shallow.cu", "split.cu"];

/// The driver's functions that only have to succeed.
const IDLE: &str = "Init MemFree_v2 MemFreeHost MemsetD8Async MemsetD16Async MemsetD32Async \
    MemcpyHtoDAsync_v2 MemcpyDtoHAsync_v2 MemcpyDtoDAsync_v2 Memcpy3DAsync_v2 StreamDestroy_v2 \
    StreamSynchronize StreamWaitEvent EventDestroy_v2 EventRecord EventQuery EventSynchronize \
    ModuleUnload FuncSetAttribute LaunchKernelEx";

#[test]
fn every_kernel_compiles_for_an_old_device() {
    compile_on(0, &|| (), &FOR_TENSOR_CORES);
}

#[test]
fn every_kernel_compiles_for_a_new_device() {
    compile_on(1, &|| (), &[]);
}

/// `marker` is any closure of the test, and `unused` are the files that this device does without.
fn compile_on(ordinal: usize, marker: &impl Fn(), unused: &[&str]) {
    if is_child() {
        tracing::subscriber::set_global_default(PrintCompiles).unwrap();
        let stream = Device::open(DeviceId::Cuda(ordinal)).and_then(|it| it.new_stream());
        let stream = stream.unwrap();
        operations::each_kernel(&stream).unwrap_or_else(|error| panic!("{error}"));
        if std::env::var_os("WARPLINE_TEST_ALL").is_some() {
            operations::other_variants(&stream).unwrap_or_else(|error| panic!("{error}"));
        }
        return;
    }
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    if !sources.is_dir() {
        return skip("needs the crate's sources");
    }
    let Some((nvrtc, version)) = nvrtc() else { return };
    let capabilities = match (version.major(), version.minor()) {
        (12, ..8) => [50, 90],
        (12, _) => [50, 120],
        _ => [75, 120],
    };
    let folder = tempfile::tempdir().unwrap();
    let mut command = child(marker);
    command.env("WARPLINE_CUDA_LIBRARY", build_driver(folder.path(), capabilities));
    command.env("WARPLINE_NVRTC_LIBRARY", nvrtc).env("WARPLINE_CACHE_DIR", "off");
    command.env("WARPLINE_CUBLAS_LIBRARY", "none").env("WARPLINE_CUDNN_LIBRARY", "none");
    command.env("WARPLINE_CUFFT_LIBRARY", "none");
    let printed = assert_child_passes(command.env_remove("WARPLINE_CHECK")).stdout;

    // An operation may go on to another kernel when one does not compile, so each must be loaded.
    let printed = String::from_utf8(printed).unwrap();
    let mut compiled = Vec::new();
    for after in printed.split("compiling ").skip(1) {
        let name = after.lines().next().unwrap();
        assert!(after.lines().any(|line| line == "loaded"), "NVRTC {version} refused {name}");
        compiled.push(name.to_owned());
    }
    let (count, capability) = (compiled.len(), capabilities[ordinal]);
    say(format_args!("NVRTC {version} compiled {count} modules for sm_{capability}"));
    let mut expected = kernel_files(&sources);
    expected.retain(|name| !NEVER_ON_CUDA.iter().chain(unused).any(|other| other == name));
    expected.retain(|name| name != FOR_CUFFT);
    expected.sort();
    let compiled = Vec::from_iter(BTreeSet::from_iter(compiled));
    assert_eq!(compiled, expected, "`operations.rs` must reach each file of kernels");
}

fn nvrtc() -> Option<(PathBuf, Version)> {
    let mut copies = warpline::libraries().into_iter().filter(|it| it.name() == "NVRTC");
    let described = |it: warpline::LibraryStatus| {
        Some((it.path().ok()?.to_owned(), it.version().unwrap().parse().unwrap()))
    };
    has_nvrtc().then(|| copies.find_map(described).unwrap())
}

fn build_driver(folder: &Path, [old, new]: [u32; 2]) -> PathBuf {
    let (source, library) = (folder.join("driver.c"), folder.join("driver.so"));
    let idle = IDLE.split(' ').map(|name| format!("int cu{name}(void) {{ return 0; }}\n"));
    std::fs::write(&source, include_str!("driver.c").to_owned() + &String::from_iter(idle))
        .unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", &format!("-DCAPABILITIES={old},{new}"), "-o"]);
    assert!(compiler.args([&library, &source]).status().unwrap().success());
    library
}

/// The names of the `.cu` files in and below a folder.
fn kernel_files(folder: &Path) -> Vec<String> {
    let below = |entry: std::fs::DirEntry| match entry.file_name().into_string().unwrap() {
        _ if entry.path().is_dir() => kernel_files(&entry.path()),
        name => Vec::from_iter(name.ends_with(".cu").then_some(name)),
    };
    folder.read_dir().unwrap().map(Result::unwrap).flat_map(below).collect()
}

/// Prints the name of each source that a device is asked to compile.
struct PrintCompiles;

impl tracing::Subscriber for PrintCompiles {
    fn enabled(&self, span: &tracing::Metadata<'_>) -> bool {
        span.name() == "compile"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        span.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            if field.name() == "source" {
                println!("compiling {}", format!("{value:?}").trim_matches('"'));
            }
        });
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
