//! Layer and RMS normalisation, and their gradients.

use warpline::{Result, Stream};

use super::kernels::rows_of;
use super::norm_plan::Problem;
use crate::error::bail;
use crate::overlap::disjoint;
use crate::{AnyFloat, Tensor, TensorMut, TensorView, TensorViewMut};

/// The settings of [`layer_norm`] and [`rms_norm`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Norm {
    /// Added to the variance or the mean square. The default is 1e-5.
    pub epsilon: f64,
}

impl Default for Norm {
    fn default() -> Self {
        Self::new()
    }
}

impl Norm {
    /// The defaults.
    pub fn new() -> Self {
        Self { epsilon: 1e-5 }
    }

    /// Sets [`epsilon`](Self::epsilon).
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon }
    }

    pub(crate) fn problem<T: AnyFloat>(
        self,
        centered: bool,
        [x, weight]: [&TensorView<'_, T>; 2],
    ) -> Result<Problem> {
        let Self { epsilon } = self;
        if !(0.0..f64::INFINITY).contains(&epsilon) {
            bail!(InvalidInput, "epsilon is {epsilon}, but must be finite and not negative");
        }
        let [rows, len] = rows_of("x", x.shape())?;
        weight.expect_shape("weight", &[len])?;
        Ok(Problem { rows, len, epsilon, centered })
    }
}

/// `y = (x - mean) / sqrt(variance + epsilon) * weight + bias`, for each row along the last axis. The
/// weight and the bias have the shape of one row.
///
/// ```
/// use warpline_ops::{make, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = stream.upload(&[1e6f32, 1e6 + 4.0])?;
/// let (weight, bias) = (stream.upload(&[1.0f32, 3.0])?, stream.upload(&[0.0f32, 0.5])?);
/// let y = make(|y| nn::layer_norm(&stream, &nn::Norm::new(), &x, (&weight, &bias), y))?.to_vec()?;
/// assert!((y[0] + 1.0).abs() < 1e-4 && (y[1] - 3.5).abs() < 1e-4);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If epsilon is negative or not finite, the shapes do not match, an input has never been written, or
/// a tensor is on another device.
pub fn layer_norm<T: AnyFloat>(
    stream: &Stream,
    options: &Norm,
    x: impl Tensor<Element = T>,
    (weight, bias): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let inputs = [x.as_tensor(), weight.as_tensor()];
    forward(stream, options, inputs, Some(bias.as_tensor()), y.as_tensor_mut())
        .map_err(|error| error.about("layer_norm"))
}

/// `y = x / sqrt(mean(x²) + epsilon) * weight`, for each row along the last axis.
///
/// # Errors
/// As [`layer_norm`].
pub fn rms_norm<T: AnyFloat>(
    stream: &Stream,
    options: &Norm,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, options, [x.as_tensor(), weight.as_tensor()], None, y.as_tensor_mut())
        .map_err(|error| error.about("rms_norm"))
}

/// The gradients of [`layer_norm`]'s inputs. A device gives identical bits in every run.
///
/// # Errors
/// As [`layer_norm`].
pub fn layer_norm_backward<T: AnyFloat>(
    stream: &Stream,
    options: &Norm,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    (mut dx, mut dweight, mut dbias): (
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
    ),
) -> Result<()> {
    let inputs = [x.as_tensor(), weight.as_tensor(), dy.as_tensor()];
    let outputs = (dx.as_tensor_mut(), dweight.as_tensor_mut(), Some(dbias.as_tensor_mut()));
    backward(stream, options, inputs, outputs).map_err(|error| error.about("layer_norm_backward"))
}

/// The gradients of [`rms_norm`]'s inputs. A device gives identical bits in every run.
///
/// # Errors
/// As [`layer_norm`].
pub fn rms_norm_backward<T: AnyFloat>(
    stream: &Stream,
    options: &Norm,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    (mut dx, mut dweight): (impl TensorMut<Element = T>, impl TensorMut<Element = T>),
) -> Result<()> {
    let inputs = [x.as_tensor(), weight.as_tensor(), dy.as_tensor()];
    backward(stream, options, inputs, (dx.as_tensor_mut(), dweight.as_tensor_mut(), None))
        .map_err(|error| error.about("rms_norm_backward"))
}

fn forward<T: AnyFloat>(
    stream: &Stream,
    options: &Norm,
    [x, weight]: [TensorView<'_, T>; 2],
    bias: Option<TensorView<'_, T>>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let problem = options.problem(bias.is_some(), [&x, &weight])?;
    bias.iter().try_for_each(|bias| bias.expect_shape("bias", weight.shape()))?;
    y.expect_shape("y", x.shape())?;
    let (x, weight) = (x.load(stream)?, weight.load(stream)?);
    let bias = bias.as_ref().map(|bias| bias.load(stream)).transpose()?;
    y.overwrite(stream, |y| {
        disjoint!(x, weight, bias => y)?;
        // SAFETY: the shapes are checked.
        unsafe { problem.forward(stream, [x, weight, bias.unwrap_or(weight)], y) }
    })
}

fn backward<T: AnyFloat>(
    stream: &Stream,
    options: &Norm,
    [x, weight, dy]: [TensorView<'_, T>; 3],
    (mut dx, mut dweight, mut dbias): (
        TensorViewMut<'_, T>,
        TensorViewMut<'_, T>,
        Option<TensorViewMut<'_, T>>,
    ),
) -> Result<()> {
    let problem = options.problem(dbias.is_some(), [&x, &weight])?;
    dy.expect_shape("dy", x.shape())?;
    dx.allow_shape("dx", x.shape())?;
    dweight.allow_shape("dweight", weight.shape())?;
    dbias.iter_mut().try_for_each(|dbias| dbias.expect_shape("dbias", weight.shape()))?;
    dx.adopt(x.shape());
    dweight.adopt(weight.shape());
    let inputs @ [x, weight, dy] = [x.load(stream)?, weight.load(stream)?, dy.load(stream)?];
    let mut with = |dbias: Option<warpline::DeviceViewMut<'_, T>>| {
        dx.overwrite(stream, |mut dx| {
            dweight.overwrite(stream, |mut dweight| {
                disjoint!(x, weight, dy => dx, dweight, dbias)?;
                let outputs = [dx.as_view_mut(), dweight.as_view_mut()];
                // SAFETY: the shapes are checked.
                unsafe { problem.backward(stream, inputs, outputs, dbias) }
            })
        })
    };
    match &mut dbias {
        Some(dbias) => dbias.overwrite(stream, |dbias| with(Some(dbias))),
        None => with(None),
    }
}
