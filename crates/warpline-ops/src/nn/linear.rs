//! The fully connected layer, and its gradients.

use warpline::{Result, Stream};

use super::Conv2d;
use super::channels::{Channels, Sums, Terms};
use super::conv::{Finish, Geometry};
use super::launch::overwrite_three;
use crate::blas::{Product, Strides};
use crate::cache::check_float;
use crate::error::bail;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

/// `y = x * weightᵀ + bias`, where `x` is `[.., inputs]`, `weight` is `[outputs, inputs]`, `bias` is
/// `[outputs]` and `y` is `[.., outputs]`.
///
/// ```
/// use warpline_ops::{SharedTensor, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// let weight = SharedTensor::from_slice([1, 2], &[10.0, 1.0])?;
/// let bias = SharedTensor::from_slice([1], &[0.5])?;
/// let mut y = SharedTensor::new([2, 1])?;
/// nn::linear(&stream, &x, (&weight, &bias), &mut y)?;
/// assert_eq!(y.to_vec()?, [12.5, 34.5]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If a tensor has the wrong shape or is on another device.
pub fn linear<T: Float>(
    stream: &Stream,
    x: impl Tensor<Element = T>,
    (weight, bias): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, [x.as_tensor(), weight.as_tensor(), bias.as_tensor()], y.as_tensor_mut())
        .map_err(|error| error.about("linear"))
}

/// The gradients of [`linear`].
///
/// # Errors
/// As [`linear`].
pub fn linear_backward<T: Float>(
    stream: &Stream,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    (mut dx, mut dweight, mut dbias): (
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
    ),
) -> Result<()> {
    let outputs = [dx.as_tensor_mut(), dweight.as_tensor_mut(), dbias.as_tensor_mut()];
    backward(stream, [x.as_tensor(), weight.as_tensor(), dy.as_tensor()], outputs)
        .map_err(|error| error.about("linear_backward"))
}

/// The rows, inputs and outputs, and the output's shape.
fn sizes<T: Float>(
    x: &TensorView<'_, T>,
    weight: &TensorView<'_, T>,
) -> Result<([usize; 3], Vec<usize>)> {
    let [outputs, inputs] = weight.dims("weight")?;
    let Some(leading) = x.shape().strip_suffix(&[inputs]) else {
        bail!(
            InvalidInput,
            "`x` has the shape {:?}, but `weight` has the shape {:?} and takes {inputs} inputs",
            x.shape(),
            weight.shape()
        );
    };
    Ok(([leading.iter().product(), inputs, outputs], [leading, &[outputs]].concat()))
}

fn forward<T: Float>(
    stream: &Stream,
    [x, weight, bias]: [TensorView<'_, T>; 3],
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let ([rows, inputs, outputs], y_shape) = sizes(&x, &weight)?;
    bias.expect_shape("bias", &[outputs])?;
    y.expect_shape("y", &y_shape)?;
    let device = stream.device();
    check_float::<T>(device)?;
    let (x, weight) = (x.read(device)?, weight.read(device)?);
    // To its bias, this is a convolution of single pixels.
    let finish = Finish { bias: Some(bias.read(device)?), ..Finish::NONE };
    let shapes = [[rows, inputs, 1, 1], [outputs, inputs, 1, 1]];
    let geometry = Geometry::new(&Conv2d::new(), ("x", &shapes[0]), ("weight", &shapes[1]))?;
    let product = Product { b: Strides::columns(inputs), ..Product::new(rows, outputs, inputs) };
    y.overwrite(stream, |y| {
        finish.after(stream, &geometry, y, |y| product.run(stream, x, weight, y))
    })
}

fn backward<T: Float>(
    stream: &Stream,
    [x, weight, dy]: [TensorView<'_, T>; 3],
    [dx, dweight, dbias]: [TensorViewMut<'_, T>; 3],
) -> Result<()> {
    let ([rows, inputs, outputs], y_shape) = sizes(&x, &weight)?;
    dy.expect_shape("dy", &y_shape)?;
    dx.expect_shape("dx", x.shape())?;
    dweight.expect_shape("dweight", weight.shape())?;
    dbias.expect_shape("dbias", &[outputs])?;
    let device = stream.device();
    let (x, weight, dy) = (x.read(device)?, weight.read(device)?, dy.read(device)?);
    let mut sums = Sums::new(stream, Channels { batches: 1, rows, count: outputs, run: 1 })?;
    overwrite_three(stream, [dx, dweight, dbias], |[dx, dweight, dbias]| {
        Product::new(rows, inputs, outputs).run(stream, dy, weight, dx)?;
        let product =
            Product { a: Strides::columns(outputs), ..Product::new(outputs, inputs, rows) };
        product.run(stream, dy, x, dweight)?;
        sums.add(Terms::Values(dy), 1, dbias)
    })
}
