//! The work that is for each channel: bias, residual and activation, and the bias's gradient.

use warpline::{DeviceView, DeviceViewMut, Grid, Result, Stream};

use super::{Epilogue, Geometry};
use crate::Float;
use crate::cache::KernelFile;
use crate::nn::{Activation, Layout};

static KERNELS: KernelFile = KernelFile::new("epilogue.cu", include_str!("epilogue.cu"));

const BLOCK: usize = 256;
const MAX_BLOCKS: usize = 1 << 16;
const TERMS_IN_A_PASS: usize = 64;

/// An [`Epilogue`] whose tensors have the right shapes and are on the stream's device.
#[derive(Clone, Copy)]
pub(crate) struct Finish<'a, T: Float> {
    pub bias: Option<DeviceView<'a, T>>,
    pub residual: Option<DeviceView<'a, T>>,
    pub activation: Option<Activation>,
}

impl<'a, T: Float> Finish<'a, T> {
    pub(super) fn new(
        stream: &Stream,
        geometry: &Geometry,
        epilogue: &Epilogue<'a, T>,
    ) -> Result<Self> {
        let Epilogue { bias, residual, activation } = epilogue;
        if let Some(bias) = bias {
            bias.expect_shape("bias", &[geometry.outputs])?;
        }
        if let Some(residual) = residual {
            residual.expect_shape("residual", &geometry.y_shape())?;
        }
        Ok(Self {
            bias: bias.as_ref().map(|bias| bias.read(stream.device())).transpose()?,
            residual: residual.as_ref().map(|other| other.read(stream.device())).transpose()?,
            activation: *activation,
        })
    }

    /// Calls `sum`, which sets all of `y`, and then finishes `y` in a pass of its own.
    pub fn after(
        &self,
        stream: &Stream,
        geometry: &Geometry,
        mut y: DeviceViewMut<'_, T>,
        sum: impl FnOnce(DeviceViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if self.bias.is_none() && self.residual.is_none() && self.activation.is_none() {
            return sum(y);
        }
        let kernel = KERNELS.kernel::<T>(stream.device(), "finish")?;
        sum(y.as_view_mut())?;
        let activation: i32 = match self.activation {
            None => 0,
            Some(Activation::Relu) => 1,
            Some(Activation::Sigmoid) => 2,
            Some(Activation::Tanh) => 3,
        };
        let (len, run) = (y.len(), channel_run(geometry.layout, geometry.result));
        let grid = Grid::blocks(len.div_ceil(BLOCK).min(MAX_BLOCKS), BLOCK);
        let arguments = (y, self.bias, self.residual, len, geometry.outputs, run, activation);
        // SAFETY: one thread touches each element below `len`, which `y` and the residual have. The
        // bias is read below `outputs`, its length.
        unsafe { stream.launch(&kernel, grid, arguments) }
    }
}

/// How many consecutive elements of images with these sides are of one channel.
pub(super) fn channel_run(layout: Layout, [height, width]: [usize; 2]) -> usize {
    match layout {
        Layout::ChannelsFirst => height * width,
        Layout::ChannelsLast => 1,
    }
}

/// Sets `sums` to the sum of each channel of `values`, which are `[rows, sums.len(), run]`.
pub(super) fn sum_channels<T: Float>(
    stream: &Stream,
    values: DeviceView<'_, T>,
    run: usize,
    mut sums: DeviceViewMut<'_, T>,
) -> Result<()> {
    if values.is_empty() {
        return stream.fill(sums, T::ZERO);
    }
    let kernel = KERNELS.kernel::<T>(stream.device(), "sum_channels")?;
    let channels = sums.len();
    let terms = values.len() / channels;
    // Each pass leaves `parts` sums for each channel, and they are the next one's rows.
    let parts = terms.div_ceil(TERMS_IN_A_PASS);
    let pass = |sums: DeviceViewMut<'_, T>| {
        let grid = Grid::blocks(sums.len().div_ceil(BLOCK).min(MAX_BLOCKS), BLOCK);
        // SAFETY: one thread writes each of the `parts * channels` sums, and it reads its channel's
        // terms below `terms`.
        unsafe { stream.launch(&kernel, grid, (values, sums, channels, run, terms, parts)) }
    };
    if parts == 1 {
        return pass(sums.as_view_mut());
    }
    let mut partial = stream.alloc::<T>(parts * channels)?;
    pass(partial.as_view_mut())?;
    sum_channels(stream, partial.as_view(), 1, sums)
}
