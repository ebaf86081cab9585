//! A buffer from `alloc` counts as unwritten, whatever the pool's memory held.

use warpline::{Checker, Device, DeviceView, FaultKind, Grid, Result, Source};

use crate::on_each_engine;

const KERNELS: &str = "
    __global__ void twice(const int* x, int* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
    __global__ void set(int* x) { x[threadIdx.x] = 1; }";

/// Whether a kernel may compute with all of a view.
fn is_written(device: &Device, x: DeviceView<'_, i32>) -> Result<bool> {
    let checker = Checker::new().strict(true);
    let twice = device.with_checker(&checker)?.compile(Source::cuda(KERNELS))?.kernel("twice")?;
    let stream = device.new_stream()?;
    let mut y = stream.zeros::<i32>(x.len())?;
    // SAFETY: each thread has an element of both.
    unsafe { stream.launch(&twice, Grid::blocks(1, x.len()), (x, &mut y)) }?;
    let outcome = stream.synchronize();
    assert!(checker.findings().iter().all(|it| it.kind == FaultKind::Uninitialized));
    Ok(outcome.is_ok())
}

#[test]
fn only_the_bytes_that_a_command_wrote_count_as_written() {
    on_each_engine(|unchecked| {
        let device = &unchecked.with_checks(true)?;
        let stream = device.new_stream()?;
        // The second round gets memory that the first has written.
        for _ in 0..2 {
            let mut x = stream.alloc::<i32>(64)?;
            assert!(!is_written(device, x.as_view())?);
            stream.upload_into(&[3; 16], x.slice_mut(..16)?)?;
            stream.fill(x.slice_mut(16..32)?, 4)?;
            let set = device.compile(Source::cuda(KERNELS))?.kernel("set")?;
            // SAFETY: each thread has an element.
            unsafe { stream.launch(&set, Grid::blocks(1, 8), x.slice_mut(32..)?) }?;
            assert!(is_written(device, x.slice(..40)?)? && !is_written(device, x.slice(..41)?)?);

            let mut copy = stream.zeros::<i32>(64)?;
            stream.copy(&x, &mut copy)?;
            assert!(
                is_written(device, copy.slice(..40)?)? && !is_written(device, copy.slice(40..41)?)?
            );

            // Nobody knows what a kernel without checks writes.
            let set = unchecked.compile(Source::cuda(KERNELS))?.kernel("set")?;
            // SAFETY: each thread has an element.
            unsafe { stream.launch(&set, Grid::blocks(1, 64), &mut x) }?;
            assert!(is_written(device, x.as_view())?);
        }
        Ok(())
    });
}
