//! Batch normalisation, with fixed statistics or the batch's own, and its gradients.

use warpline::{Device, DeviceView, DeviceViewMut, Kernel, Result, Stream};

use super::common::{Channels, Layout, Packing, WALK};
use crate::error::bail;
use crate::overlap::disjoint;
use crate::variants::Variants;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

static KERNELS: Variants = Variants::new("batch_norm.cu", include_str!("batch_norm.cu"), &[WALK]);

/// The most sums that a kernel keeps for each part of a channel.
const MOMENTS: usize = 4;

/// The settings of a batch normalisation and its gradients.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::nn::{BatchNorm, batch_norm};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let one = |value: f32| SharedTensor::from_slice([1], &[value]);
/// let (weight, bias, mean, variance) = (one(3.0)?, one(1.0)?, one(5.0)?, one(4.0)?);
/// let x = SharedTensor::from_slice([2, 1], &[5.0, 9.0])?;
/// let mut y = SharedTensor::new([2, 1])?;
///
/// let options = BatchNorm::new().with_epsilon(0.0);
/// batch_norm(&stream, &options, &x, (&weight, &bias), (&mean, &variance), &mut y)?;
/// assert!((y.to_vec()?[1] - 7.0).abs() < 1e-5);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchNorm {
    /// What is added to each variance. The default is 1e-5.
    pub epsilon: f64,
    /// A batch's share in the running statistics, from 0 to 1. The default is 0.1.
    pub momentum: f64,
    /// Whether the channels are the input's second dimension or its last. It has at least two.
    pub layout: Layout,
}

impl Default for BatchNorm {
    fn default() -> Self {
        Self { epsilon: 1e-5, momentum: 0.1, layout: Layout::default() }
    }
}

impl BatchNorm {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`epsilon`](Self::epsilon).
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets [`momentum`](Self::momentum).
    pub fn with_momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Sets [`layout`](Self::layout).
    pub fn with_layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Checks the settings, and that each named shape is one value for each channel of `x`.
    fn channels(&self, x: &[usize], each: &[(&str, &[usize])]) -> Result<Channels> {
        let Self { epsilon, momentum, layout } = *self;
        if !(0.0..f64::INFINITY).contains(&epsilon) {
            bail!(InvalidInput, "epsilon is {epsilon}, but must be finite and not negative");
        }
        if !(0.0..=1.0).contains(&momentum) {
            bail!(InvalidInput, "the momentum is {momentum}, but must be from 0 to 1");
        }
        let channels = Channels::of("x", x, layout)?;
        if let Some((name, shape)) = each.iter().find(|(_, shape)| *shape != [channels.count]) {
            bail!(
                InvalidInput,
                "`{name}` has the shape {shape:?}, but `x` has the shape {x:?}, with {} channels \
                 in {layout:?}",
                channels.count
            );
        }
        Ok(channels)
    }
}

/// `y = (x - mean) / sqrt(variance + epsilon) * weight + bias`, where those four tensors have one
/// value for each channel. This is inference: pass the running statistics.
///
/// # Errors
/// If a setting is out of range, or a tensor has the wrong shape or is on another device.
pub fn batch_norm<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    x: impl Tensor<Element = T>,
    (weight, bias): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    (mean, variance): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let each = [weight.as_tensor(), bias.as_tensor(), mean.as_tensor(), variance.as_tensor()];
    inference(stream, options, x.as_tensor(), each, y.as_tensor_mut())
        .map_err(|error| error.about("batch_norm"))
}

/// Sets `mean` and `variance` to those of each channel of `x`, normalises by them as
/// [`batch_norm`] does, and moves the running statistics towards them by the momentum.
///
/// As in PyTorch, `variance` is the mean of the squared distances, and the running variance takes
/// in the unbiased estimate. An empty batch has the statistics 0, and leaves the running ones.
///
/// # Errors
/// As [`batch_norm`], or if a channel has just one value.
pub fn batch_norm_training<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    x: impl Tensor<Element = T>,
    (weight, bias): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    (mut running_mean, mut running_variance): (
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
    ),
    (mut mean, mut variance): (impl TensorMut<Element = T>, impl TensorMut<Element = T>),
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let inputs = [x.as_tensor(), weight.as_tensor(), bias.as_tensor()];
    let running = [running_mean.as_tensor_mut(), running_variance.as_tensor_mut()];
    let outputs = [mean.as_tensor_mut(), variance.as_tensor_mut(), y.as_tensor_mut()];
    training(stream, options, inputs, running, outputs)
        .map_err(|error| error.about("batch_norm_training"))
}

/// The gradients of [`batch_norm`], whose statistics do not depend on `x`.
///
/// # Errors
/// As [`batch_norm`].
pub fn batch_norm_backward<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    (mean, variance): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    dy: impl Tensor<Element = T>,
    (mut dx, mut dweight, mut dbias): (
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
    ),
) -> Result<()> {
    let each = [weight.as_tensor(), mean.as_tensor(), variance.as_tensor()];
    let outputs = [dx.as_tensor_mut(), dweight.as_tensor_mut(), dbias.as_tensor_mut()];
    backward(stream, options, false, [x.as_tensor(), dy.as_tensor()], each, outputs)
        .map_err(|error| error.about("batch_norm_backward"))
}

/// The gradients of [`batch_norm_training`], given the `mean` and `variance` that it set.
///
/// # Errors
/// As [`batch_norm`].
pub fn batch_norm_training_backward<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    (mean, variance): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    dy: impl Tensor<Element = T>,
    (mut dx, mut dweight, mut dbias): (
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
    ),
) -> Result<()> {
    let each = [weight.as_tensor(), mean.as_tensor(), variance.as_tensor()];
    let outputs = [dx.as_tensor_mut(), dweight.as_tensor_mut(), dbias.as_tensor_mut()];
    backward(stream, options, true, [x.as_tensor(), dy.as_tensor()], each, outputs)
        .map_err(|error| error.about("batch_norm_training_backward"))
}

fn inference<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    x: TensorView<'_, T>,
    [weight, bias, mean, variance]: [TensorView<'_, T>; 4],
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let each = [("weight", &weight), ("bias", &bias), ("mean", &mean), ("variance", &variance)];
    let channels = options.channels(x.shape(), &each.map(|(name, each)| (name, each.shape())))?;
    y.expect_shape("y", x.shape())?;
    let device = stream.device();
    let (x, weight, bias) = (x.load(stream)?, weight.load(stream)?, bias.load(stream)?);
    let (mean, variance) = (mean.load(stream)?, variance.load(stream)?);
    y.overwrite(stream, |y| {
        disjoint!(x, weight, bias, mean, variance => y)?;
        if x.is_empty() {
            return Ok(());
        }
        let (packing, kernel) = prepare(device, "normalize_fixed", channels, &[x, y.as_view()])?;
        let (walk, epsilon) = (packing.walk_elements(&kernel)?, T::from_f64(options.epsilon));
        let arguments = (walk.plan(), x, weight, bias, mean, variance, y, epsilon);
        // SAFETY: the walk gives each element to one thread, and the shapes are checked.
        unsafe { stream.launch(&kernel, walk.grid(), arguments) }
    })
}

/// A kernel for tensors that have these channels and are not empty. The gradient has three.
fn prepare<'a, T: Float>(
    device: &'a Device,
    name: &'static str,
    channels: Channels,
    tensors: &[DeviceView<'_, T>],
) -> Result<(Packing<'a>, Kernel)> {
    let packing = Packing::new(device, channels, tensors).in_small_blocks();
    let ([lanes, block, wide], backward) = (packing.defines(), usize::from(tensors.len() == 3));
    Ok((packing, KERNELS.kernel::<T>(device, name, &[lanes, block, wide, ("BACKWARD", backward)])?))
}

/// The kernels' `gathers`, in each launch for channels of this many parts.
fn launches(parts: usize) -> impl Iterator<Item = i32> {
    [1, 0].into_iter().take(parts)
}

fn training<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    [x, weight, bias]: [TensorView<'_, T>; 3],
    [mut running_mean, mut running_variance]: [TensorViewMut<'_, T>; 2],
    [mut mean, mut variance, mut y]: [TensorViewMut<'_, T>; 3],
) -> Result<()> {
    let each = [
        ("weight", weight.shape()),
        ("bias", bias.shape()),
        ("running_mean", running_mean.shape()),
        ("running_variance", running_variance.shape()),
        ("mean", mean.shape_or(weight.shape())),
        ("variance", variance.shape_or(weight.shape())),
    ];
    let channels = options.channels(x.shape(), &each)?;
    let terms = channels.terms();
    if terms == 1 {
        bail!(InvalidInput, "`x` has the shape {:?}, but one value has no variance", x.shape());
    }
    y.expect_shape("y", x.shape())?;
    [&mut mean, &mut variance].into_iter().for_each(|it| it.adopt(weight.shape()));
    let device = stream.device();
    let (x, weight, bias) = (x.load(stream)?, weight.load(stream)?, bias.load(stream)?);
    let correction = terms as f64 / (terms as f64 - 1.0);
    let factors = [options.epsilon, options.momentum, correction].map(T::from_f64);

    running_mean.update(stream, |mut running_mean| {
        running_variance.update(stream, |mut running_variance| {
            overwrite_three(stream, [mean, variance, y], |[mut mean, mut variance, mut y]| {
                disjoint!(x, weight, bias => running_mean, running_variance, mean, variance, y)?;
                if x.is_empty() {
                    return stream
                        .fill(mean, T::ZERO)
                        .and_then(|()| stream.fill(variance, T::ZERO));
                }
                let (packing, kernel) =
                    prepare(device, "normalize_batch", channels, &[x, y.as_view()])?;
                let walk = packing.walk_sums(&kernel)?;
                let mut partial = stream.alloc::<T>(MOMENTS * walk.part_elements())?;
                launches(walk.parts).try_for_each(|gathers| {
                    let statistics =
                        (&mut running_mean, &mut running_variance, &mut mean, &mut variance);
                    let tensors = (x, weight, bias, statistics, &mut y, &mut partial);
                    let arguments = (walk.plan(), tensors, <(T, T, T)>::from(factors), gathers);
                    // SAFETY: the walk gives each element, channel and part to one thread, the
                    // shapes are checked, and only the second launch reads `partial`.
                    unsafe { stream.launch(&kernel, walk.grid(), arguments) }
                })
            })
        })
    })
}

fn backward<T: Float>(
    stream: &Stream,
    options: &BatchNorm,
    own_statistics: bool,
    [x, dy]: [TensorView<'_, T>; 2],
    [weight, mean, variance]: [TensorView<'_, T>; 3],
    [mut dx, mut dweight, mut dbias]: [TensorViewMut<'_, T>; 3],
) -> Result<()> {
    let each = [
        ("weight", weight.shape()),
        ("mean", mean.shape()),
        ("variance", variance.shape()),
        ("dweight", dweight.shape_or(weight.shape())),
        ("dbias", dbias.shape_or(weight.shape())),
    ];
    let channels = options.channels(x.shape(), &each)?;
    dy.expect_shape("dy", x.shape())?;
    dx.expect_shape("dx", x.shape())?;
    [&mut dweight, &mut dbias].into_iter().for_each(|it| it.adopt(weight.shape()));
    let device = stream.device();
    let (x, dy, mean) = (x.load(stream)?, dy.load(stream)?, mean.load(stream)?);
    let (weight, variance) = (weight.load(stream)?, variance.load(stream)?);
    let settings = (T::from_f64(options.epsilon), i32::from(own_statistics));

    overwrite_three(stream, [dx, dweight, dbias], |[mut dx, mut dweight, mut dbias]| {
        disjoint!(x, weight, mean, variance, dy => dx, dweight, dbias)?;
        if x.is_empty() {
            return stream.fill(dweight, T::ZERO).and_then(|()| stream.fill(dbias, T::ZERO));
        }
        let (packing, kernel) =
            prepare(device, "normalize_backward", channels, &[x, dy, dx.as_view()])?;
        let walk = packing.walk_sums(&kernel)?;
        let mut partial = stream.alloc::<T>(MOMENTS * walk.part_elements())?;
        launches(walk.parts).try_for_each(|gathers| {
            let outputs = (&mut dx, &mut dweight, &mut dbias, &mut partial);
            let arguments =
                (walk.plan(), (x, weight, mean, variance, dy), outputs, settings, gathers);
            // SAFETY: as in training.
            unsafe { stream.launch(&kernel, walk.grid(), arguments) }
        })
    })
}

/// [`TensorViewMut::overwrite`] for three outputs.
fn overwrite_three<T: Float>(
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
