//! A normalisation of a linear layer's input.

use warpline::{DeviceView, Result, Stream};

use crate::nn::transformer::{Norm, NormProblem};
use crate::{AnyFloat, Tensor, TensorView};

/// What [`norm_linear`](super::norm_linear) does to its input first.
#[derive(Clone, Debug)]
pub struct InputNorm<'a, T: AnyFloat> {
    options: Norm,
    weight: TensorView<'a, T>,
    bias: Option<TensorView<'a, T>>,
}

impl<'a, T: AnyFloat> InputNorm<'a, T> {
    /// As [`layer_norm`](crate::nn::layer_norm).
    pub fn layer(
        options: Norm,
        weight: &'a impl Tensor<Element = T>,
        bias: &'a impl Tensor<Element = T>,
    ) -> Self {
        Self { bias: Some(bias.as_tensor()), ..Self::rms(options, weight) }
    }

    /// As [`rms_norm`](crate::nn::rms_norm).
    pub fn rms(options: Norm, weight: &'a impl Tensor<Element = T>) -> Self {
        Self { options, weight: weight.as_tensor(), bias: None }
    }

    /// Checks it against `x`. It is the operation's own clone, since its views may keep copies.
    pub(super) fn load(&self, stream: &Stream, x: &TensorView<'_, T>) -> Result<Start<'_, T>> {
        let Self { options, weight, bias } = self;
        let problem = options.problem(bias.is_some(), [x, weight])?;
        bias.iter().try_for_each(|bias| bias.expect_shape("bias", weight.shape()))?;
        let bias = bias.as_ref().map(|bias| bias.load(stream)).transpose()?;
        let weight = weight.load(stream)?;
        Ok(Start { problem, weight, bias: bias.unwrap_or(weight) })
    }
}

/// An [`InputNorm`] whose tensors have the right shapes and are on the stream's device.
#[derive(Clone, Copy)]
pub(super) struct Start<'a, T: AnyFloat> {
    pub problem: NormProblem,
    pub weight: DeviceView<'a, T>,
    /// Without a bias, this is the weight, and is not read.
    pub bias: DeviceView<'a, T>,
}
