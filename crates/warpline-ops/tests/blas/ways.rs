//! The ways in which a product can be computed: by a library, or by the portable kernels.

use warpline::{Device, DeviceKind, ErrorKind, Result, Stream};

use crate::support::*;

const VARIABLES: [&str; 2] = ["WARPLINE_CUBLAS_LIBRARY", "WARPLINE_CLBLAST_LIBRARY"];

/// Submits work directly, or through a graph. On OpenCL and in checked mode, a graph holds the portable kernels.
pub struct Way {
    pub stream: Stream,
    recorded: bool,
}

impl Way {
    pub fn direct(device: &Device) -> Result<Self> {
        Ok(Self { stream: device.new_stream()?, recorded: false })
    }

    pub fn recorded(device: &Device) -> Result<Self> {
        Ok(Self { stream: device.new_stream()?, recorded: true })
    }

    /// Both, less CLBlast, which takes seconds to compile each of its kernels.
    pub fn quick(device: &Device) -> Result<Vec<Self>> {
        let direct = !is_opencl(device) || !has_library(device) || is_cpu(device);
        direct.then(|| Self::direct(device)).into_iter().chain([Self::recorded(device)]).collect()
    }

    pub fn run(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        match self.recorded {
            true => self.stream.replay(&self.stream.record(work)?),
            false => work(&self.stream),
        }
    }
}

/// Runs a test of `f64` on all but OpenCL devices, where compiling each kernel again takes seconds.
/// The test below covers those.
pub fn on_quick_devices(test: impl Fn(&Device) -> Result<()>) {
    on_devices("CUDA or the CPU", |device| !is_opencl(device), test);
}

#[test]
#[ignore = "compiles every kernel for both types"]
fn opencl_matches_pytorch_in_every_way_and_type() {
    on_devices("OpenCL", is_opencl, |device| {
        for way in [Way::direct(device)?, Way::recorded(device)?] {
            crate::gemm::every_shape::<f32>(&way)?;
            crate::rnn::fixtures::<f32>(&way)?;
            if !has_f64(device) {
                continue;
            }
            crate::gemm::every_shape::<f64>(&way)?;
            crate::gemv::fixtures::<f64>(&way)?;
            crate::rnn::fixtures::<f64>(&way)?;
            crate::vectors::fixtures::<f64>(&way)?;
        }
        // Large enough for CLBlast to pad and transpose into temporaries.
        crate::gemm::at_offsets::<f32>(&Way::direct(device)?, 1, [1201, 1100, 1150])
    });
}

/// Whether it is a CPU, for which no library is used.
pub fn is_cpu(device: &Device) -> bool {
    device.summary().kind == DeviceKind::Cpu
}

/// Whether the BLAS of the device's API is installed.
pub fn has_library(device: &Device) -> bool {
    let name = if is_cuda(device) { "cuBLAS" } else { "CLBlast" };
    warpline_ops::libraries().iter().any(|found| found.name() == name && found.path().is_ok())
}

/// Runs `test` on CUDA and OpenCL devices, in a process where each library is `file`.
pub fn with_libraries_replaced(file: &str, test: impl Fn(&Device) -> Result<()>) {
    if is_child() {
        let wanted = |device: &Device| is_cuda(device) || is_opencl(device);
        return on_devices("CUDA or OpenCL", wanted, test);
    }
    assert_child_passes(child(&test).envs(VARIABLES.map(|variable| (variable, file))));
}

#[test]
fn a_missing_library_is_listed_with_the_way_to_name_it() {
    with_libraries_replaced("/no/such/library", |_| {
        for (name, variable) in ["cuBLAS", "CLBlast"].into_iter().zip(VARIABLES) {
            let listed = warpline_ops::libraries();
            let library = listed.iter().find(|library| library.name() == name).unwrap();
            refused(library.path(), ErrorKind::Unavailable, &[variable, "/no/such/library"]);
        }
        Ok(())
    });
}
