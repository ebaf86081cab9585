//! The fully connected layer, and its gradients.

mod few_rows;
mod input_norm;
mod layer;

pub use input_norm::InputNorm;
use layer::Layer;
use warpline::{Result, Stream};

use super::common::{Channels, Epilogue, Finish};
use crate::blas::{Gemm, multiply};
use crate::cache::check_float;
use crate::error::bail;
use crate::overlap::disjoint;
use crate::{AnyFloat, Precision, Tensor, TensorMut, TensorView, TensorViewMut};

/// The settings of [`linear`] and its gradients.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::nn::{Epilogue, Linear, linear};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// let weight = SharedTensor::from_slice([1, 2], &[10.0, 1.0])?;
/// let bias = SharedTensor::from_slice([1], &[0.5])?;
/// let mut y = SharedTensor::new([2, 1])?;
/// linear(&stream, &Linear::new(), &x, &weight, &Epilogue::new().with_bias(&bias), &mut y)?;
/// assert_eq!(y.to_vec()?, [12.5, 34.5]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Linear {
    /// Whether `f32` products may be rounded.
    pub precision: Precision,
}

impl Linear {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`precision`](Self::precision).
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision }
    }

    fn product(&self) -> Gemm {
        Gemm::new().with_precision(self.precision)
    }
}

/// Stores `x * weightᵀ` in `y` after `epilogue`, where `x` is `[.., inputs]`, `weight` is
/// `[outputs, inputs]` and `y` is `[.., outputs]`. 16-bit floats are summed in `f32`.
///
/// # Errors
/// If a tensor has the wrong shape or is on another device.
pub fn linear<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    epilogue: &Epilogue<'_, T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, options, (x.as_tensor(), None), weight.as_tensor(), epilogue, y.as_tensor_mut())
        .map_err(|error| error.about("linear"))
}

/// As [`linear`] of the normalised `x`. For one row on a GPU that is a single kernel.
///
/// ```
/// use warpline_ops::nn::{Epilogue, InputNorm, Linear, Norm, norm_linear};
/// use warpline_ops::{SharedTensor, make};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([1, 2], &[2.0f32, -2.0])?;
/// let (scales, weight) = (stream.upload(&[3.0, 1.0])?, SharedTensor::from_slice([1, 2], &[10.0, 1.0])?);
/// let norm = InputNorm::rms(Norm::new().with_epsilon(0.0), &scales);
/// let y = make(|y| norm_linear(&stream, &Linear::new(), &x, &norm, &weight, &Epilogue::new(), y))?;
/// assert!((y.to_vec()?[0] - 29.0).abs() < 1e-4);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`linear`] and [`layer_norm`](super::layer_norm).
pub fn norm_linear<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    x: impl Tensor<Element = T>,
    norm: &InputNorm<'_, T>,
    weight: impl Tensor<Element = T>,
    epilogue: &Epilogue<'_, T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let input = (x.as_tensor(), Some(norm.clone()));
    forward(stream, options, input, weight.as_tensor(), epilogue, y.as_tensor_mut())
        .map_err(|error| error.about("norm_linear"))
}

/// Sets `dx` to the gradient of [`linear`]'s input, given the gradient `dy` of its sums.
///
/// # Errors
/// As [`linear`].
pub fn linear_backward_input<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    weight: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    backward_input(stream, options, weight.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("linear_backward_input"))
}

/// Sets `dweight` to the gradient of [`linear`]'s weight, given the gradient `dy` of its sums.
///
/// # Errors
/// As [`linear`].
pub fn linear_backward_weight<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    x: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dweight: impl TensorMut<Element = T>,
) -> Result<()> {
    backward_weight(stream, options, x.as_tensor(), dy.as_tensor(), dweight.as_tensor_mut())
        .map_err(|error| error.about("linear_backward_weight"))
}

/// Sets `dbias` to the gradient of [`linear`]'s bias, which is the sum of the rows of `dy`.
///
/// # Errors
/// As [`linear`].
pub fn linear_backward_bias<T: AnyFloat>(
    stream: &Stream,
    _options: &Linear,
    dy: impl Tensor<Element = T>,
    mut dbias: impl TensorMut<Element = T>,
) -> Result<()> {
    backward_bias(stream, dy.as_tensor(), dbias.as_tensor_mut())
        .map_err(|error| error.about("linear_backward_bias"))
}

/// The rows, inputs and outputs. Each shape comes with the name of the operation's parameter.
fn sizes(
    (x_name, x): (&str, &[usize]),
    (weight_name, weight): (&str, &[usize]),
    (y_name, y): (&str, &[usize]),
) -> Result<[usize; 3]> {
    let &[outputs, inputs] = weight else {
        bail!(InvalidInput, "`{weight_name}` has the shape {weight:?}, but needs 2 dimensions");
    };
    let Some(leading) = x.strip_suffix(&[inputs]) else {
        bail!(
            InvalidInput,
            "`{x_name}` has the shape {x:?}, but `{weight_name}` has the shape {weight:?} and \
             takes {inputs} inputs"
        );
    };
    if y.strip_suffix(&[outputs]) != Some(leading) {
        let expected = [leading, &[outputs]].concat();
        bail!(InvalidInput, "`{y_name}` has the shape {y:?}, but {expected:?} is needed");
    }
    Ok([leading.iter().product(), inputs, outputs])
}

/// A shape with another last size.
fn with_last(shape: &[usize], size: Option<&usize>) -> Vec<usize> {
    shape[..shape.len().saturating_sub(1)].iter().chain(size).copied().collect()
}

fn forward<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    (x, norm): (TensorView<'_, T>, Option<InputNorm<'_, T>>),
    weight: TensorView<'_, T>,
    epilogue: &Epilogue<'_, T>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let shape = with_last(x.shape(), weight.shape().first());
    let [rows, inputs, outputs] =
        sizes(("x", x.shape()), ("weight", weight.shape()), ("y", y.shape_or(&shape)))?;
    check_float::<T>(stream.device())?;
    let epilogue = epilogue.clone();
    let finish = Finish::new(stream, &shape, outputs, &epilogue)?;
    let start = norm.as_ref().map(|norm| norm.load(stream, &x)).transpose();
    let start = start.map_err(|error| error.about("`norm`"))?;
    y.expect_shape("y", &shape)?;
    let is_by_columns = !weight.is_contiguous() && weight.clone().transpose(0, 1)?.is_contiguous();
    let weight = if is_by_columns { weight.transpose(0, 1)? } else { weight };
    let (x, weight, precision) = (x.load(stream)?, weight.load(stream)?, options.precision);
    y.overwrite(stream, |y| {
        let Finish { bias, residual, .. } = finish;
        disjoint!(x, weight, bias, residual => y)?;
        start
            .iter()
            .flat_map(|it| [it.weight, it.bias])
            .try_for_each(|norm| disjoint!(norm => y))?;
        Layer { rows, inputs, outputs, x, start, weight, is_by_columns, finish, precision }
            .run(stream, y)
    })
}

fn backward_input<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    weight: TensorView<'_, T>,
    dy: TensorView<'_, T>,
    mut dx: TensorViewMut<'_, T>,
) -> Result<()> {
    let shape = with_last(dy.shape(), weight.shape().last());
    let [rows, inputs, outputs] =
        sizes(("dx", dx.shape_or(&shape)), ("weight", weight.shape()), ("dy", dy.shape()))?;
    dx.expect_shape("dx", &shape)?;
    check_float::<T>(stream.device())?;
    let (weight, dy) = (weight.load(stream)?, dy.load(stream)?);
    dx.overwrite(stream, |dx| {
        disjoint!(weight, dy => dx)?;
        multiply(
            stream,
            &options.product(),
            [(dy, [rows, outputs]), (weight, [outputs, inputs])],
            dx,
        )
    })
}

fn backward_weight<T: AnyFloat>(
    stream: &Stream,
    options: &Linear,
    x: TensorView<'_, T>,
    dy: TensorView<'_, T>,
    mut dweight: TensorViewMut<'_, T>,
) -> Result<()> {
    let shape = [dy.shape(), x.shape()].map(|shape| shape.last().copied().unwrap_or(1));
    let [rows, inputs, outputs] =
        sizes(("x", x.shape()), ("dweight", dweight.shape_or(&shape)), ("dy", dy.shape()))?;
    dweight.expect_shape("dweight", &shape)?;
    check_float::<T>(stream.device())?;
    let (x, dy) = (x.load(stream)?, dy.load(stream)?);
    dweight.overwrite(stream, |dweight| {
        disjoint!(x, dy => dweight)?;
        multiply(
            stream,
            &options.product().with_transpose_a(true),
            [(dy, [rows, outputs]), (x, [rows, inputs])],
            dweight,
        )
    })
}

fn backward_bias<T: AnyFloat>(
    stream: &Stream,
    dy: TensorView<'_, T>,
    mut dbias: TensorViewMut<'_, T>,
) -> Result<()> {
    let Some((&count, leading)) = dy.shape().split_last() else {
        bail!(InvalidInput, "`dy` has the shape [], but needs a dimension for the outputs");
    };
    dbias.expect_shape("dbias", &[count])?;
    let dy = dy.load(stream)?;
    dbias.overwrite(stream, |dbias| {
        disjoint!(dy => dbias)?;
        let channels = Channels { batches: 1, rows: leading.iter().product(), count, run: 1 };
        channels.sum(stream, dy, 1, dbias)
    })
}
