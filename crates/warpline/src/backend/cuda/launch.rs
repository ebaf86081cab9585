//! A launch in the driver's terms, for a stream or a graph.

use std::ffi::c_void;
use std::ptr;

use smallvec::SmallVec;

use super::driver::{Driver, call};
use super::program::CudaFunction;
use super::sys::{CUDA_KERNEL_NODE_PARAMS, CUstream};
use crate::backend::{Launch, RawArgument, downcast};
use crate::error::{Result, bail};

/// Gives `call` the launch as the driver describes it. The parameter list lives only that long.
#[inline]
pub(super) fn describe<R>(
    driver: &Driver,
    launch: &Launch<'_>,
    call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> Result<R>,
) -> Result<R> {
    let function = downcast::<CudaFunction>(launch.function)?;
    function.allow_shared(driver, launch.shared_bytes)?;

    // With room for every argument, pushing never moves the addresses that are pointed at.
    let mut addresses = SmallVec::<[u64; 32]>::with_capacity(launch.arguments.len());
    let first_address = addresses.as_mut_ptr();
    let mut pointers = SmallVec::<[*mut c_void; 32]>::new();
    for (index, argument) in launch.arguments.iter().enumerate() {
        let address = match argument {
            RawArgument::Value(bytes) => {
                pointers.push(bytes.as_ptr().cast_mut().cast());
                continue;
            }
            RawArgument::Memory { region, .. } => region.address().unwrap_or(0),
            RawArgument::Address(address) => *address,
            RawArgument::Local(_) => bail!(Unsupported, "CUDA has no `__local` parameters"),
        };
        // SAFETY: the index is below the capacity.
        unsafe {
            first_address.add(index).write(address);
            pointers.push(first_address.add(index).cast());
        }
    }

    // The device's limits, which the launch is within, are themselves 32-bit numbers.
    let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) = (launch.blocks, launch.threads);
    call(&CUDA_KERNEL_NODE_PARAMS {
        func: function.function.0,
        gridDimX: grid_x as u32,
        gridDimY: grid_y as u32,
        gridDimZ: grid_z as u32,
        blockDimX: block_x as u32,
        blockDimY: block_y as u32,
        blockDimZ: block_z as u32,
        sharedMemBytes: launch.shared_bytes as u32,
        kernelParams: pointers.as_mut_ptr(),
        extra: ptr::null_mut(),
        kern: ptr::null_mut(),
        ctx: ptr::null_mut(),
    })
}

/// # Safety
/// As `Queue::enqueue`, with the stream's context current.
#[inline]
pub(super) unsafe fn enqueue(driver: &Driver, stream: CUstream, launch: &Launch<'_>) -> Result<()> {
    describe(driver, launch, |p| {
        let (x, y, z, a, b, c) =
            (p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY, p.blockDimZ);
        let (function, shared, parameters) = (p.func, p.sharedMemBytes, p.kernelParams);
        // SAFETY: the caller's promise. The driver copies the parameters before it returns.
        unsafe {
            if launch.cooperative {
                call!(
                    driver,
                    cuLaunchCooperativeKernel(
                        function, x, y, z, a, b, c, shared, stream, parameters
                    )
                )
            } else {
                call!(
                    driver,
                    cuLaunchKernel(function, x, y, z, a, b, c, shared, stream, parameters, p.extra)
                )
            }
        }
    })
}
