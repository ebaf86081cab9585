//! Softmax, its logarithm, and their gradients.

mod rows;

pub(super) use rows::{HEADER as ROWS, RowKernel, Rows};
use warpline::{Result, Stream};

use crate::overlap::disjoint;
use crate::team::starts_pack;
use crate::variants::Variants;
use crate::{AnyFloat, Tensor, TensorMut, TensorView, TensorViewMut};

static KERNELS: Variants = Variants::new("softmax.cu", include_str!("softmax.cu"), &[ROWS]);

/// `y = exp(x) / sum(exp(x))` along `axis`, without overflow. The last axis is the fastest.
///
/// An element of `-inf` gives 0. As in PyTorch, a row that has NaN or `+inf`, or nothing but
/// `-inf`, gives NaN throughout. The 16-bit floats are computed in `f32`, and rounded once.
///
/// ```
/// use warpline_ops::{SharedTensor, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([2, 2], &[1e30f32, 1e30, f32::NEG_INFINITY, 7.0])?;
/// let mut y = SharedTensor::new([2, 2])?;
/// nn::softmax(&stream, 1, &x, &mut y)?;
/// assert_eq!(y.to_vec()?, [0.5, 0.5, 0.0, 1.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If the shapes differ or lack that axis, an input has never been written, or a tensor is on
/// another device.
pub fn softmax<T: AnyFloat>(
    stream: &Stream,
    axis: usize,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, false, axis, x.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("softmax"))
}

/// The logarithm of [`softmax`], which stays accurate where that rounds to 0.
///
/// # Errors
/// As [`softmax`].
pub fn log_softmax<T: AnyFloat>(
    stream: &Stream,
    axis: usize,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, true, axis, x.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("log_softmax"))
}

/// The gradient `dx` of [`softmax`]'s input, from its output `y` and that one's gradient `dy`.
///
/// # Errors
/// As [`softmax`].
pub fn softmax_backward<T: AnyFloat>(
    stream: &Stream,
    axis: usize,
    y: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    backward(stream, false, axis, y.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("softmax_backward"))
}

/// The gradient `dx` of [`log_softmax`]'s input, from its output `y` and that one's gradient `dy`.
///
/// # Errors
/// As [`softmax`].
pub fn log_softmax_backward<T: AnyFloat>(
    stream: &Stream,
    axis: usize,
    y: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    backward(stream, true, axis, y.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("log_softmax_backward"))
}

fn forward<T: AnyFloat>(
    stream: &Stream,
    logarithm: bool,
    axis: usize,
    x: TensorView<'_, T>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let rows = Rows::along(axis, x.shape())?;
    y.expect_shape("y", x.shape())?;
    let x = x.load(stream)?;
    y.overwrite(stream, |y| {
        disjoint!(x => y)?;
        let kernel = kernel(logarithm, false, [x, y.as_view()].into_iter().all(starts_pack));
        let tensors = (x.cast::<T::AsStored>()?, y.into_cast::<T::AsStored>()?);
        // SAFETY: both tensors have the shape of the rows.
        unsafe { rows.launch::<T>(stream, kernel, tensors) }
    })
}

fn backward<T: AnyFloat>(
    stream: &Stream,
    logarithm: bool,
    axis: usize,
    y: TensorView<'_, T>,
    dy: TensorView<'_, T>,
    mut dx: TensorViewMut<'_, T>,
) -> Result<()> {
    let rows = Rows::along(axis, y.shape())?;
    dy.expect_shape("dy", y.shape())?;
    dx.expect_shape("dx", y.shape())?;
    let (y, dy) = (y.load(stream)?, dy.load(stream)?);
    dx.overwrite(stream, |dx| {
        disjoint!(y, dy => dx)?;
        let kernel = kernel(logarithm, true, [y, dy, dx.as_view()].into_iter().all(starts_pack));
        let inputs = (y.cast::<T::AsStored>()?, dy.cast::<T::AsStored>()?);
        // SAFETY: all three tensors have the shape of the rows.
        unsafe { rows.launch::<T>(stream, kernel, (inputs, dx.into_cast::<T::AsStored>()?)) }
    })
}

fn kernel(logarithm: bool, backward: bool, is_aligned: bool) -> RowKernel {
    RowKernel { file: &KERNELS, form: ("LOGARITHM", logarithm.into()), backward, is_aligned }
}
