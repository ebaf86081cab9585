//! What the layers share around a launch.

use warpline::{DeviceViewMut, Grid, Kernel, Result, Stream};

use crate::{Float, TensorViewMut};

/// A thread for each of `count` items. The block size is fixed, since PoCL compiles for each one.
pub(super) fn thread_each(kernel: &Kernel, count: usize) -> Grid {
    Grid::covering(count).with_block_size(kernel.max_block_threads().min(256))
}

/// [`TensorViewMut::overwrite`] for three outputs.
pub(super) fn overwrite_three<T: Float>(
    stream: &Stream,
    [mut first, mut second, mut third]: [TensorViewMut<'_, T>; 3],
    write: impl FnOnce([DeviceViewMut<'_, T>; 3]) -> Result<()>,
) -> Result<()> {
    first.overwrite(stream, |first| {
        second.overwrite(stream, |second| {
            third.overwrite(stream, |third| write([first, second, third]))
        })
    })
}
