//! Finding a function by its name, and what happens to those that are missing.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

use super::{Out, Text, calls, entries};
use crate::call::{self, RUNTIME};
use crate::code::{Code, Result, require};
use crate::machine::{device, process};
use crate::report::{self, Site};

const DRIVER_NAMES: &str = include_str!("../../names/driver.txt");
const PER_THREAD: u64 = 2;

/// The functions that have changed since CUDA 11.4, and when.
const CHANGES: [(&str, i32); 24] = [
    ("cuCtxCreate_v3", 11040),
    ("cuGetProcAddress_v2", 12000),
    ("cuGraphAddKernelNode_v2", 12000),
    ("cuGraphExecKernelNodeSetParams_v2", 12000),
    ("cuGraphExecUpdate_v2", 12000),
    ("cuGraphKernelNodeGetParams_v2", 12000),
    ("cuGraphKernelNodeSetParams_v2", 12000),
    ("cuMemAdvise_v2", 12020),
    ("cuMemPrefetchAsync_v2", 12020),
    ("cuGraphAddDependencies_v2", 12030),
    ("cuGraphAddNode_v2", 12030),
    ("cuGraphGetEdges_v2", 12030),
    ("cuGraphNodeGetDependencies_v2", 12030),
    ("cuGraphNodeGetDependentNodes_v2", 12030),
    ("cuGraphRemoveDependencies_v2", 12030),
    ("cuStreamGetCaptureInfo_v3", 12030),
    ("cuStreamUpdateCaptureDependencies_v2", 12030),
    ("cuCtxCreate_v4", 12050),
    ("cuStreamGetCtx_v2", 12050),
    ("cuEventElapsedTime_v2", 12080),
    ("cuCtxGetDevice_v2", 13000),
    ("cuCtxSynchronize_v2", 13000),
    ("cuMemcpyBatchAsync_v2", 13000),
    ("cuMemcpy3DBatchAsync_v2", 13000),
];

/// NVIDIA's libraries that compute on the GPU.
const LIBRARIES: [&str; 11] = [
    "cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor", "nccl", "npp",
    "nvjpeg", "torch",
];

/// A front asks this for each function that the loader binds. `runtime` is its version, or 0 for the
/// driver. Nothing may be allocated here, as the C library may not have started yet.
#[unsafe(no_mangle)]
extern "C" fn warpline_find(name: Text, runtime: i32) -> *const () {
    let name = name.c_str().ok().and_then(|name| name.to_str().ok()).unwrap_or_default();
    let plain = name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds"));
    let (name, twin) = plain.map_or((name, 0), |plain| (plain, 1));
    if runtime != 0 {
        RUNTIME.store(runtime, Relaxed);
    }
    let older = entries().find(|it| runtime == 12 && it.symbol.strip_suffix("_12") == Some(name));
    let entry = older.or_else(|| entries().find(|it| it.symbol == name));
    entry.map_or(std::ptr::null(), |entry| entry.addresses[twin])
}

/// What a function that is missing does.
#[unsafe(no_mangle)]
extern "C" fn warpline_lacks(name: Text) -> i32 {
    let name = name.text().unwrap_or_default();
    let code = process::lacks(&name);
    if name.starts_with("cuda") { super::errors::remember(code) } else { code.0 }
}

/// warpline's own CUDA back end looks for this, and so learns that its driver takes only PTX.
#[unsafe(no_mangle)]
extern "C" fn warpline_attach() {
    process::KEEPS_MEMORY.store(true, Relaxed);
}

/// The form of a function that a version of CUDA has.
fn driver_function(name: Text, found: Out<usize>, version: i32, flags: u64) -> Result<bool> {
    require(flags <= PER_THREAD)?;
    let name = name.text()?;
    let is_there = |symbol: &String| DRIVER_NAMES.lines().any(|it| it == symbol);
    let is_old_enough =
        |symbol: &String| CHANGES.iter().all(|it| it.0 != symbol || it.1 <= version);
    let forms = ["_v4", "_v3", "_v2", ""].map(|suffix| format!("{name}{suffix}"));
    let Some(symbol) = forms.into_iter().filter(is_old_enough).find(is_there) else {
        return found.set(0).map(|()| false);
    };
    let is_per_thread = flags == PER_THREAD || (flags == 0 && call::CURRENT.get().is_per_thread);
    let twins = ["_ptsz", "_ptds"].map(|suffix| format!("{symbol}{suffix}"));
    let twin = twins.into_iter().filter(|_| is_per_thread).find(is_there);
    let symbol = CString::new(twin.unwrap_or(symbol)).unwrap_or_default();
    // SAFETY: both are C strings. The front has a function for each name, also for those that are missing.
    let address = unsafe {
        libc::dlsym(libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY), symbol.as_ptr())
    };
    found.set(address as usize).map(|()| true)
}

calls!(
    fn cuGetProcAddress(name: Text, found: Out<usize>, version: i32, flags: u64) {
        Code::NOT_FOUND.unless(driver_function(name, found, version, flags)?)
    }
    #[also(cudaGetDriverEntryPointByVersion)]
    fn cuGetProcAddress_v2(
        name: Text,
        found: Out<usize>,
        version: i32,
        flags: u64,
        status: Out<u32>,
    ) {
        driver_function(name, found, version, flags)
            .map(|is_found| status.offer((!is_found).into()))
    }
    fn cudaGetDriverEntryPoint(name: Text, found: Out<usize>, flags: u64, status: Out<u32>) {
        let version = device::VERSION.min(RUNTIME.load(Relaxed) * 1000);
        driver_function(name, found, version, flags)
            .map(|is_found| status.offer((!is_found).into()))
    }
    // Only NVIDIA's own code asks for the driver's undocumented tables.
    #[also(cudaGetExportTable)]
    fn cuGetExportTable(_table: usize, _id: usize) {
        let file = Site::trace().callers().next().map(|it| it.1).unwrap_or_default();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_named =
            |part: &&str| name.strip_prefix("lib").is_some_and(|it| it.starts_with(part));
        if LIBRARIES.iter().any(is_named) {
            report::refuse(format!(
                "the program uses {name}, which holds only machine code and cannot run without a GPU. \
                 Leave out the tests that need it, or give them a plain kernel in its place"
            ));
        } else if is_named(&"cudart") {
            report::refuse(format!(
                "the program has opened NVIDIA's own {name} by its path. Open it by its name alone"
            ));
        } else if !["nvrtc", "nvJitLink", "nvvm"].iter().any(is_named) {
            report::refuse(format!(
                "{name} has CUDA's runtime linked into it, which needs NVIDIA's own driver. Link it with \
                 nvcc's `-cudart shared`, or in CMake with `CMAKE_CUDA_RUNTIME_LIBRARY=Shared`"
            ));
        }
        Err(Code::NOT_SUPPORTED)
    }
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_is_in_the_headers_and_is_written_once() {
        let lists = [DRIVER_NAMES, include_str!("../../names/runtime.txt")];
        let mut seen = std::collections::HashSet::new();
        for symbol in entries().map(|it| it.symbol) {
            let name = symbol.trim_end_matches("_12");
            assert!(lists.iter().flat_map(|it| it.lines()).any(|it| it == name), "{symbol}");
            assert!(seen.insert(symbol), "{symbol}");
        }
        assert!(CHANGES.iter().all(|change| DRIVER_NAMES.lines().any(|it| it == change.0)));
    }
}
