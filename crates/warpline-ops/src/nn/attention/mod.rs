//! Scaled dot-product attention and its gradients. This file checks the operands and deals with empty
//! ones, so that the implementations below it see neither.

mod cudnn;
mod kernels;
mod options;
mod problem;

pub use options::Attention;
use problem::{Backward, Cache, Forward, Input, Output, Problem};
use warpline::{DeviceViewMut, Result, Stream};

use crate::error::bail;
use crate::float::Real;
use crate::fused::map;
use crate::overlap::disjoint;
use crate::{AnyFloat, Tensor, TensorMut, TensorView, TensorViewMut};

/// `y = softmax(scale * q * kᵀ) * v` for each head, without ever storing the scores.
///
/// `q` and `y` are `[batch, heads, queries, size]`, and `k` and `v` are
/// `[batch, key heads, keys, size]`. With fewer key heads, each serves a run of neighbouring heads.
/// Views are used as they lie if their last axis is contiguous. With no keys, `y` is 0.
///
/// ```
/// use warpline_ops::{SharedTensor, make, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let alike = SharedTensor::from_slice([1, 1, 2, 1], &[1.0f32, 1.0])?;
/// let v = SharedTensor::from_slice([1, 1, 2, 1], &[2.0, 4.0])?;
/// let options = nn::Attention::new().with_causal(true);
/// let y = make(|y| nn::attention(&stream, &options, &alike, &alike, &v, y))?;
/// assert_eq!(y.to_vec()?, [2.0, 3.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If a tensor has the wrong shape or is on another device, a head has more than 512 elements, or
/// causal attention has more queries than keys.
pub fn attention<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    q: impl Tensor<Element = T>,
    k: impl Tensor<Element = T>,
    v: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let inputs = [q.as_tensor(), k.as_tensor(), v.as_tensor()];
    forward(stream, options, inputs, y.as_tensor_mut(), None)
        .map_err(|error| error.about("attention"))
}

/// As [`attention`], and keeps for [`attention_backward`] the logarithm of each softmax's sum in
/// `statistics`, which is `[batch, heads, queries]`.
///
/// # Errors
/// As [`attention`].
pub fn attention_training<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    q: impl Tensor<Element = T>,
    k: impl Tensor<Element = T>,
    v: impl Tensor<Element = T>,
    (mut y, mut statistics): (impl TensorMut<Element = T>, impl TensorMut<Element = T::Widened>),
) -> Result<()> {
    let inputs = [q.as_tensor(), k.as_tensor(), v.as_tensor()];
    forward(stream, options, inputs, y.as_tensor_mut(), Some(statistics.as_tensor_mut()))
        .map_err(|error| error.about("attention_training"))
}

/// Stores `k` and `v` in the caches, after the tokens that are there, and attends over them all.
///
/// The caches are `[batch, key heads, capacity, size]`, and `lengths` tells how many tokens each
/// sequence already has in them. It is read on the device, so one graph serves every step. Add the
/// new tokens to it once all layers have run. What lies beyond a length is never read.
///
/// A length cannot be refused on the device. If it leaves no room for the new tokens, that sequence's
/// caches stay as they are and its `y` is NaN.
///
/// ```
/// use warpline_ops::{SharedTensor, fused, make, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let (mut keys, mut values) = (SharedTensor::zeros([1, 1, 8, 1])?, SharedTensor::zeros([1, 1, 8, 1])?);
/// let (options, mut lengths) = (nn::Attention::new(), stream.zeros::<u32>(1)?);
/// for (value, mean) in [(2.0f32, 2.0), (4.0, 3.0)] {
///     let (q, v) = (SharedTensor::zeros([1; 4])?, SharedTensor::from_slice([1; 4], &[value])?);
///     let caches = (&mut keys, &mut values);
///     let y = make(|y| nn::attention_with_cache(&stream, &options, &q, (&q, &v), caches, &lengths, y))?;
///     fused::map_in_place(&stream, (), &mut lengths, |length| length + 1)?;
///     assert_eq!(y.to_vec()?, [mean]);
/// }
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`attention`], or if a cache has never been written, or there are no queries or no new keys.
pub fn attention_with_cache<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    q: impl Tensor<Element = T>,
    (k, v): (impl Tensor<Element = T>, impl Tensor<Element = T>),
    (mut key_cache, mut value_cache): (impl TensorMut<Element = T>, impl TensorMut<Element = T>),
    lengths: impl Tensor<Element = u32>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let inputs = [q.as_tensor(), k.as_tensor(), v.as_tensor()];
    let caches = [key_cache.as_tensor_mut(), value_cache.as_tensor_mut()];
    with_cache(stream, options, inputs, caches, lengths.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("attention_with_cache"))
}

/// Sets the gradients of `q`, `k` and `v`, given the outputs of [`attention_training`] and the gradient
/// `dy` of its `y`.
///
/// # Errors
/// As [`attention`].
pub fn attention_backward<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    (q, k, v): (impl Tensor<Element = T>, impl Tensor<Element = T>, impl Tensor<Element = T>),
    (y, statistics): (impl Tensor<Element = T>, impl Tensor<Element = T::Widened>),
    dy: impl Tensor<Element = T>,
    (mut dq, mut dk, mut dv): (
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
        impl TensorMut<Element = T>,
    ),
) -> Result<()> {
    let (inputs, results) =
        ([q.as_tensor(), k.as_tensor(), v.as_tensor()], [y.as_tensor(), dy.as_tensor()]);
    let gradients = [dq.as_tensor_mut(), dk.as_tensor_mut(), dv.as_tensor_mut()];
    backward(stream, options, inputs, results, statistics.as_tensor(), gradients)
        .map_err(|error| error.about("attention_backward"))
}

fn load<'a, T: AnyFloat>(
    stream: &Stream,
    [q, k, v]: &'a [TensorView<'_, T>; 3],
) -> Result<[Input<'a, T>; 3]> {
    Ok([Input::of(stream, q)?, Input::of(stream, k)?, Input::of(stream, v)?])
}

fn fill<T: AnyFloat>(stream: &Stream, out: TensorViewMut<'_, T>, value: f64) -> Result<()> {
    let mut one = stream.alloc(1)?;
    stream.fill(&mut one, T::Widened::from_f64(value))?;
    map::overwrite(stream, TensorView::new(&one, [])?, out, |value| value.cast())
}

fn forward<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    inputs: [TensorView<'_, T>; 3],
    mut y: TensorViewMut<'_, T>,
    mut statistics: Option<TensorViewMut<'_, T::Widened>>,
) -> Result<()> {
    let p = Problem::new(stream, options, &inputs)?;
    y.allow_shape("y", inputs[0].shape())?;
    statistics.iter().try_for_each(|it| it.allow_shape("statistics", &p.statistics_shape()))?;
    let [q, k, v] = load(stream, &inputs)?;
    y.adopt(inputs[0].shape());
    statistics.iter_mut().for_each(|it| it.adopt(&p.statistics_shape()));
    if y.is_empty() || p.keys == 0 {
        // Scores of empty heads are 0.
        statistics.map_or(Ok(()), |it| fill(stream, it, (p.keys as f64).ln()))?;
        return fill(stream, y, 0.0);
    }
    Output::lend(stream, &mut y, false, |y| {
        let run = |statistics: Option<DeviceViewMut<'_, T::Widened>>| {
            disjoint!(q, k, v => y, statistics)?;
            let call = &mut Forward { inputs: [q, k, v], cache: None, y, statistics };
            // SAFETY: the operands were checked against the problem and each other.
            unsafe {
                cudnn::forward(stream, &p, call)?
                    .map_or_else(|| kernels::forward(stream, &p, call), Ok)
            }
        };
        match &mut statistics {
            Some(statistics) => statistics.overwrite(stream, |it| run(Some(it))),
            None => run(None),
        }
    })
}

fn with_cache<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    inputs: [TensorView<'_, T>; 3],
    [mut key_cache, mut value_cache]: [TensorViewMut<'_, T>; 2],
    lengths: TensorView<'_, u32>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let p = Problem::new(stream, options, &inputs)?
        .with_caches(key_cache.shape(), value_cache.shape())?;
    lengths.expect_shape("lengths", &[p.batch])?;
    y.allow_shape("y", inputs[0].shape())?;
    if inputs[0].is_empty() != inputs[1].is_empty() {
        let [q, k] = [0, 1].map(|it| inputs[it].shape());
        bail!(
            InvalidInput,
            "`q` has the shape {q:?} and `k` {k:?}, but a step needs tokens in both"
        );
    }
    let ([q, k, v], lengths) = (load(stream, &inputs)?, lengths.load(stream)?);
    Output::lend(stream, &mut key_cache, true, |key_cache| {
        Output::lend(stream, &mut value_cache, true, |value_cache| {
            y.adopt(inputs[0].shape());
            Output::lend(stream, &mut y, false, |y| {
                disjoint!(q, k, v, lengths => key_cache, value_cache, y)?;
                if y.memory.is_empty() {
                    return Ok(());
                }
                let cache = Some(Cache { keys: key_cache, values: value_cache, lengths });
                let call = &mut Forward { inputs: [q, k, v], cache, y, statistics: None };
                // SAFETY: the operands were checked against the problem and each other.
                unsafe { kernels::forward(stream, &p, call) }
            })
        })
    })
}

fn backward<T: AnyFloat>(
    stream: &Stream,
    options: &Attention,
    inputs: [TensorView<'_, T>; 3],
    [y, dy]: [TensorView<'_, T>; 2],
    statistics: TensorView<'_, T::Widened>,
    mut gradients: [TensorViewMut<'_, T>; 3],
) -> Result<()> {
    let p = Problem::new(stream, options, &inputs)?;
    y.expect_shape("y", inputs[0].shape())?;
    dy.expect_shape("dy", inputs[0].shape())?;
    statistics.expect_shape("statistics", &p.statistics_shape())?;
    for ((gradient, input), name) in gradients.iter().zip(&inputs).zip(["dq", "dk", "dv"]) {
        gradient.allow_shape(name, input.shape())?;
    }
    let ([q, k, v], statistics) = (load(stream, &inputs)?, statistics.load(stream)?);
    let (y, dy) = (Input::of(stream, &y)?, Input::of(stream, &dy)?);
    gradients.iter_mut().zip(&inputs).for_each(|(gradient, input)| gradient.adopt(input.shape()));
    if inputs.iter().any(TensorView::is_empty) {
        return gradients.into_iter().try_for_each(|gradient| fill(stream, gradient, 0.0));
    }
    let [dq, dk, dv] = &mut gradients;
    Output::lend(stream, dq, false, |dq| {
        Output::lend(stream, dk, false, |dk| {
            Output::lend(stream, dv, false, |dv| {
                disjoint!(q, k, v, y, statistics, dy => dq, dk, dv)?;
                let call =
                    &mut Backward { inputs: [q, k, v, y, dy], statistics, gradients: [dq, dk, dv] };
                // SAFETY: the operands were checked against the problem and each other.
                unsafe {
                    cudnn::backward(stream, &p, call)?
                        .map_or_else(|| kernels::backward(stream, &p, call), Ok)
                }
            })
        })
    })
}
