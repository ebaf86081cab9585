//! What a layer does to its sums before it stores them.

use warpline::{DeviceView, KernelParameters, Result, Stream};

use super::Activation;
use crate::number::AnyFloat;
use crate::{Tensor, TensorView};

/// What [`conv2d`](crate::nn::conv2d) and [`linear`](crate::nn::linear) do to their sums before
/// they store them: `activation(sum + bias + residual)`. Each part is optional.
#[derive(Clone, Debug)]
pub struct Epilogue<'a, T: AnyFloat> {
    pub(crate) bias: Option<TensorView<'a, T>>,
    pub(crate) residual: Option<TensorView<'a, T>>,
    pub(crate) activation: Option<Activation>,
}

impl<T: AnyFloat> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self { bias: None, residual: None, activation: None }
    }
}

impl<'a, T: AnyFloat> Epilogue<'a, T> {
    /// Leaves the sums as they are.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one value for each output channel.
    pub fn with_bias(self, bias: &'a impl Tensor<Element = T>) -> Self {
        Self { bias: Some(bias.as_tensor()), ..self }
    }

    /// Adds a tensor of the output's shape.
    pub fn with_residual(self, residual: &'a impl Tensor<Element = T>) -> Self {
        Self { residual: Some(residual.as_tensor()), ..self }
    }

    /// Applies a function after the additions.
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }
}

/// An [`Epilogue`] whose tensors have the right shapes and are on the stream's device.
#[derive(Clone, Copy)]
pub(crate) struct Finish<'a, T: AnyFloat> {
    pub bias: Option<DeviceView<'a, T>>,
    pub residual: Option<DeviceView<'a, T>>,
    pub activation: Option<Activation>,
}

impl<'a, T: AnyFloat> Finish<'a, T> {
    pub const NONE: Self = Self { bias: None, residual: None, activation: None };

    /// The epilogue is the operation's own clone, since its views may keep copies.
    pub fn new(
        stream: &Stream,
        y_shape: &[usize],
        channels: usize,
        epilogue: &'a Epilogue<'_, T>,
    ) -> Result<Self> {
        let Epilogue { bias, residual, activation } = epilogue;
        if let Some(bias) = bias {
            bias.expect_shape("bias", &[channels])?;
        }
        if let Some(residual) = residual {
            residual.expect_shape("residual", y_shape)?;
        }
        Ok(Self {
            bias: bias.as_ref().map(|bias| bias.load(stream)).transpose()?,
            residual: residual.as_ref().map(|other| other.load(stream)).transpose()?,
            activation: *activation,
        })
    }

    /// As [`parameters`](Self::parameters), for a kernel over `stored`.
    pub fn stored(&self) -> Result<impl KernelParameters + use<'a, T>> {
        let cast =
            |view: Option<DeviceView<'a, T>>| view.map(|it| it.cast::<T::AsStored>()).transpose();
        Ok((cast(self.bias)?, cast(self.residual)?, self.activation.map_or(0, Activation::number)))
    }

    /// For a kernel: the bias or null, the residual or null, and the activation's number.
    pub fn parameters(&self) -> impl KernelParameters + use<'a, T> {
        (self.bias, self.residual, self.activation.map_or(0, Activation::number))
    }
}
