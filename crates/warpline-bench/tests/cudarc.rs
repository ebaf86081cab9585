//! cudarc and warpline in one process, on each other's memory and streams.
//!
//! The first kernel of each test is slow, so that work which does not wait for it would overtake.

use std::io::Write;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DevicePtrMut, LaunchConfig, PushKernelArg,
};
use warpline::{Device, DeviceId, DevicePtr, DeviceSliceMut, Grid, Kernel, Source, Stream, cuda};
use warpline_bench::Result;

const SOURCE: &str = r#"
    extern "C" __global__ void append(int* x, int digit, long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
        x[threadIdx.x] = x[threadIdx.x] * 10 + digit;
    }"#;

const LEN: usize = 4;
const SLOW: i64 = 50_000_000;

/// The same kernel in both libraries.
struct Both {
    device: Device,
    kernel: Kernel,
    context: Arc<CudaContext>,
    function: CudaFunction,
}

fn with_both(test: impl FnOnce(&Both) -> Result<()>) -> Result<()> {
    let Ok(device) = Device::open(DeviceId::Cuda(0)) else {
        assert!(!std::env::var("WARPLINE_REQUIRE").is_ok_and(|apis| apis.contains("cuda")));
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        return Ok(writeln!(std::io::stderr(), "SKIPPED {name}: needs CUDA")?);
    };
    let (kernel, context) =
        (device.compile(Source::cuda(SOURCE))?.kernel("append")?, CudaContext::new(0)?);
    let function =
        context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("append")?;
    test(&Both { device, kernel, context, function })
}

impl Both {
    fn ours(
        &self,
        stream: &Stream,
        mut x: impl DeviceSliceMut<Element = i32>,
        digit: i32,
        cycles: i64,
    ) -> Result<()> {
        // SAFETY: thread i touches element i alone, and there are as many threads as elements.
        Ok(unsafe { stream.launch(&self.kernel, Grid::blocks(1, LEN), (&mut x, digit, cycles)) }?)
    }

    fn theirs(
        &self,
        stream: &Arc<CudaStream>,
        x: &mut CudaSlice<i32>,
        digit: i32,
        cycles: i64,
    ) -> Result<()> {
        let config = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (LEN as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: as above.
        unsafe {
            stream.launch_builder(&self.function).arg(x).arg(&digit).arg(&cycles).launch(config)
        }?;
        Ok(())
    }

    fn import(&self, stream: &Arc<CudaStream>) -> Result<Stream> {
        // SAFETY: the clone keeps the stream alive.
        Ok(unsafe { cuda::import_stream(&self.device, stream.cu_stream().cast(), stream.clone()) }?)
    }
}

#[test]
fn both_open_the_same_context() -> Result<()> {
    with_both(|both| {
        assert_eq!(cuda::Context::of(&both.device)?.as_raw(), both.context.cu_ctx().cast());
        Ok(())
    })
}

#[test]
fn one_kernel_of_a_cudarc_program_can_move_to_warpline() -> Result<()> {
    with_both(|both| {
        for theirs in [both.context.default_stream(), both.context.new_stream()?] {
            let (shared, mut x) = (both.import(&theirs)?, theirs.alloc_zeros::<i32>(LEN)?);
            both.theirs(&theirs, &mut x, 1, SLOW)?;
            let (address, written) = x.device_ptr_mut(&theirs);
            // SAFETY: the memory outlives the launch, which is on cudarc's own stream.
            let view = unsafe {
                warpline::DeviceViewMut::from_raw_parts(DevicePtr::from_address(address), LEN)
            }?;
            both.ours(&shared, view, 2, SLOW)?;
            drop(written);
            both.theirs(&theirs, &mut x, 3, 0)?;
            assert_eq!(theirs.clone_dtoh(&x)?, [123; LEN]);
        }
        Ok(())
    })
}

#[test]
fn a_cudarc_slice_becomes_a_buffer_that_any_stream_can_use() -> Result<()> {
    with_both(|both| {
        let (theirs, ours) = (both.context.new_stream()?, both.device.new_stream()?);
        let mut x = theirs.alloc_zeros::<i32>(LEN)?;
        both.theirs(&theirs, &mut x, 1, SLOW)?;
        let address = DevicePtr::from_address(x.device_ptr_mut(&theirs).0);
        // SAFETY: the buffer owns the slice, and the next line orders it after cudarc's kernel.
        let mut buffer = unsafe { cuda::import_buffer::<i32>(&both.device, address, LEN, x) }?;
        cuda::declare_use(&both.import(&theirs)?, &mut buffer)?;
        both.ours(&ours, &mut buffer, 2, 0)?;
        assert_eq!(ours.download(&buffer)?, [12; LEN]);
        Ok(())
    })
}

#[test]
fn a_cudarc_kernel_runs_on_warplines_stream_and_buffer() -> Result<()> {
    with_both(|both| {
        let [first, second] = [both.device.new_stream()?, both.device.new_stream()?];
        let mut buffer = first.zeros::<i32>(LEN)?;
        both.ours(&first, &mut buffer, 1, SLOW)?;
        // SAFETY: cudarc only borrows the stream and the operand, and frees neither.
        unsafe {
            let theirs = both.context.wrap_borrowed_stream(cuda::raw_stream(&second)?.cast());
            second.submit_raw(&mut buffer, |_, view| -> Result<()> {
                let mut x = theirs.upgrade_device_ptr(view.as_ptr()?.address(), view.len());
                let launched = both.theirs(&theirs, &mut x, 2, SLOW);
                x.leak();
                launched
            })??;
        }
        both.ours(&first, &mut buffer, 3, 0)?;
        assert_eq!(first.download(&buffer)?, [123; LEN]);
        Ok(())
    })
}
