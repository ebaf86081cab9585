//! 2-D convolution and its gradients. This file checks the operands and deals with empty ones, so
//! that the implementations below it see neither.

mod cuda;
mod depthwise;
mod portable;
mod problem;

use problem::Call;
pub use problem::Conv2d;
pub(crate) use problem::Geometry;
use warpline::{DeviceView, DeviceViewMut, Result, Stream};

use crate::cache::check_float;
use crate::nn::common::{Channels, Epilogue, Finish, Layout};
use crate::overlap::disjoint;
use crate::strategy::{Convolutions, Strategy};
use crate::vendor::cudnn::Pass;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

/// Convolves the images `x` with `weight`, and stores the sums in `y` after `epilogue`.
///
/// As in PyTorch, the window is not flipped, and `weight` has the input channels of one group.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::nn::{Activation, Conv2d, Epilogue, conv2d};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([1, 1, 1, 4], &[1.0f32, 4.0, 9.0, 2.0])?;
/// let weight = SharedTensor::from_slice([1, 1, 1, 2], &[-1.0, 1.0])?;
/// let bias = SharedTensor::from_slice([1], &[0.5])?;
/// let options = Conv2d::new();
/// let mut y = SharedTensor::new(options.output_shape(x.shape(), weight.shape())?)?;
///
/// let epilogue = Epilogue::new().with_bias(&bias).with_activation(Activation::Relu);
/// conv2d(&stream, &options, &x, &weight, &epilogue, &mut y)?;
/// assert_eq!(y.to_vec()?, [3.5, 5.5, 0.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`Conv2d::output_shape`], or if a tensor has the wrong shape or is on another device.
pub fn conv2d<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    epilogue: &Epilogue<'_, T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, options, x.as_tensor(), weight.as_tensor(), epilogue, y.as_tensor_mut())
        .map_err(|error| error.about("conv2d"))
}

/// Sets `dx` to the gradient of [`conv2d`]'s input, given the gradient `dy` of its sums. This is
/// also the transposed convolution of `dy`.
///
/// # Errors
/// As [`conv2d`].
pub fn conv2d_backward_input<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    weight: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    backward_input(stream, options, weight.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("conv2d_backward_input"))
}

/// Sets `dweight` to the gradient of [`conv2d`]'s weight, given the gradient `dy` of its sums.
///
/// # Errors
/// As [`conv2d`].
pub fn conv2d_backward_weight<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    x: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dweight: impl TensorMut<Element = T>,
) -> Result<()> {
    backward_weight(stream, options, x.as_tensor(), dy.as_tensor(), dweight.as_tensor_mut())
        .map_err(|error| error.about("conv2d_backward_weight"))
}

/// Sets `dbias` to the gradient of [`conv2d`]'s bias, which is the sum of each channel of `dy`.
///
/// # Errors
/// If a tensor has the wrong shape or is on another device.
pub fn conv2d_backward_bias<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    dy: impl Tensor<Element = T>,
    mut dbias: impl TensorMut<Element = T>,
) -> Result<()> {
    backward_bias(stream, options.layout, dy.as_tensor(), dbias.as_tensor_mut())
        .map_err(|error| error.about("conv2d_backward_bias"))
}

fn forward<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    x: TensorView<'_, T>,
    weight: TensorView<'_, T>,
    epilogue: &Epilogue<'_, T>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let geometry = Geometry::new(options, ("x", x.shape()), ("weight", weight.shape()))?;
    y.allow_shape("y", &geometry.y_shape())?;
    check_float::<T>(stream.device())?;
    let epilogue = epilogue.clone();
    let finish = Finish::new(stream, &geometry.y_shape(), geometry.outputs, &epilogue)?;
    y.adopt(&geometry.y_shape());
    let (x, weight) = (x.load(stream)?, weight.load(stream)?);
    let call = Call { pass: Pass::Forward, geometry: &geometry, inputs: [x, weight], finish };
    y.overwrite(stream, |y| {
        let Finish { bias, residual, .. } = finish;
        disjoint!(x, weight, bias, residual => y)?;
        run(stream, options, &call, y)
    })
}

fn backward_input<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    weight: TensorView<'_, T>,
    dy: TensorView<'_, T>,
    mut dx: TensorViewMut<'_, T>,
) -> Result<()> {
    dx.require_shape("`dx`")?;
    let geometry = Geometry::new(options, ("dx", dx.shape()), ("weight", weight.shape()))?;
    dy.expect_shape("dy", &geometry.y_shape())?;
    check_float::<T>(stream.device())?;
    let (weight, dy) = (weight.load(stream)?, dy.load(stream)?);
    let (inputs, finish) = ([weight, dy], Finish::NONE);
    let call = Call { pass: Pass::InputGradient, geometry: &geometry, inputs, finish };
    dx.overwrite(stream, |dx| {
        disjoint!(weight, dy => dx)?;
        run(stream, options, &call, dx)
    })
}

fn backward_weight<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    x: TensorView<'_, T>,
    dy: TensorView<'_, T>,
    mut dweight: TensorViewMut<'_, T>,
) -> Result<()> {
    dweight.require_shape("`dweight`")?;
    let geometry = Geometry::new(options, ("x", x.shape()), ("dweight", dweight.shape()))?;
    dy.expect_shape("dy", &geometry.y_shape())?;
    check_float::<T>(stream.device())?;
    let (x, dy) = (x.load(stream)?, dy.load(stream)?);
    let (inputs, finish) = ([x, dy], Finish::NONE);
    let call = Call { pass: Pass::WeightGradient, geometry: &geometry, inputs, finish };
    dweight.overwrite(stream, |dweight| {
        disjoint!(x, dy => dweight)?;
        run(stream, options, &call, dweight)
    })
}

fn backward_bias<T: Float>(
    stream: &Stream,
    layout: Layout,
    dy: TensorView<'_, T>,
    mut dbias: TensorViewMut<'_, T>,
) -> Result<()> {
    let channels = Channels::of("dy", &dy.dims::<4>("dy")?, layout)?;
    dbias.expect_shape("dbias", &[channels.count])?;
    let dy = dy.load(stream)?;
    dbias.overwrite(stream, |dbias| {
        disjoint!(dy => dbias)?;
        channels.sum(stream, dy, 1, dbias)
    })
}

fn run<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let method = Strategy::of(stream.device()).convolutions;
    let is_gpu = matches!(method, Convolutions::Cuda | Convolutions::Tiled);
    if out.is_empty() {
        Ok(())
    } else if call.inputs.iter().any(DeviceView::is_empty) {
        call.finish.after(stream, call.geometry, out, |out| stream.fill(out, T::ZERO))
    } else if is_gpu && depthwise::suits::<T>(call.geometry, call.pass, options.precision) {
        depthwise::convolve(stream, call, out)
    } else if method == Convolutions::Cuda {
        cuda::run(stream, options, call, out)
    } else {
        portable::convolve(stream, call, out)
    }
}
