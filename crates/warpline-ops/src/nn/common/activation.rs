//! Functions that apply to each element alone, and their gradients.

use warpline::{Result, Stream};

use crate::fused::{Expr, map};
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

/// A function that applies to each element alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `max(x, 0)`. NaN stays NaN.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
    /// `x` times the probability that a standard normal value is below `x`.
    Gelu,
    /// The approximation of [`Gelu`](Self::Gelu) by `tanh`, which GPT-2 uses.
    GeluTanh,
    /// `x / (1 + exp(-x))`, which is also called swish.
    Silu,
}

impl Activation {
    /// How `activation.h` knows it. 0 stands for none.
    pub(crate) fn number(self) -> i32 {
        match self {
            Self::Relu => 1,
            Self::Sigmoid => 2,
            Self::Tanh => 3,
            Self::Gelu => 4,
            Self::GeluTanh => 5,
            Self::Silu => 6,
        }
    }

    pub(crate) fn of<T: Float>(self, x: Expr<'_, T>) -> Expr<'_, T> {
        match self {
            Self::Sigmoid => ((-x).exp() + T::ONE).recip(),
            Self::Relu => x.maximum(T::ZERO),
            Self::Tanh => x.tanh(),
            Self::Gelu => {
                let [half, scale] = [0.5, std::f64::consts::FRAC_1_SQRT_2].map(T::from_f64);
                x * half * ((x * scale).erf() + T::ONE)
            }
            Self::GeluTanh => {
                let [half, scale, cubic] =
                    [0.5, 0.797_884_560_802_865_4, 0.044715].map(T::from_f64);
                x * half * (((x + x * x * x * cubic) * scale).tanh() + T::ONE)
            }
            Self::Silu => x / ((-x).exp() + T::ONE),
        }
    }

    fn gradient<'t, T: Float>(self, y: Expr<'t, T>, dy: Expr<'t, T>) -> Expr<'t, T> {
        match self {
            Self::Sigmoid => dy * (-y + T::ONE) * y,
            Self::Relu => y.le(T::ZERO).select(T::ZERO, dy),
            Self::Tanh => dy * (-y).mul_add(y, T::ONE),
            Self::Gelu | Self::GeluTanh | Self::Silu => unimplemented!(),
        }
    }
}

/// `y = activation(x)`.
///
/// ```
/// use warpline_ops::nn::{self, Activation};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let (x, mut y) = (stream.upload(&[-1.0f32, 2.0])?, stream.alloc(2)?);
/// nn::activate(&stream, Activation::Relu, &x, &mut y)?;
/// assert_eq!(stream.download(&y)?, [0.0, 2.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If the shapes differ, an input has never been written, or a tensor is on another device.
pub fn activate<T: Float>(
    stream: &Stream,
    activation: Activation,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |x: TensorView<'_, T>, mut y: TensorViewMut<'_, T>| {
        y.expect_shape("y", x.shape())?;
        map::overwrite(stream, x, y, |x| activation.of(x))
    };
    run(x.as_tensor(), y.as_tensor_mut()).map_err(|error| error.about("activate"))
}

/// `x = activation(x)`.
///
/// # Errors
/// As [`activate`].
pub fn activate_in_place<T: Float>(
    stream: &Stream,
    activation: Activation,
    mut x: impl TensorMut<Element = T>,
) -> Result<()> {
    map::update(stream, (), x.as_tensor_mut(), |x| activation.of(x))
        .map_err(|error| error.about("activate_in_place"))
}

/// The gradient `dx` of an activation's input, from its output `y` and that one's gradient `dy`.
///
/// # Errors
/// As [`activate`].
pub fn activate_backward<T: Float>(
    stream: &Stream,
    activation: Activation,
    y: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |y: TensorView<'_, T>, dy: TensorView<'_, T>, mut dx: TensorViewMut<'_, T>| {
        dy.expect_shape("dy", y.shape())?;
        dx.expect_shape("dx", y.shape())?;
        map::overwrite(stream, (y, dy), dx, |y, dy| activation.gradient(y, dy))
    };
    run(y.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("activate_backward"))
}

/// As [`activate_backward`], but `dx` replaces `dy`.
///
/// # Errors
/// As [`activate`].
pub fn activate_backward_in_place<T: Float>(
    stream: &Stream,
    activation: Activation,
    y: impl Tensor<Element = T>,
    mut dy: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |y: TensorView<'_, T>, mut dy: TensorViewMut<'_, T>| {
        dy.expect_shape("dy", y.shape())?;
        map::update(stream, y, dy, |y, dy| activation.gradient(y, dy))
    };
    run(y.as_tensor(), dy.as_tensor_mut())
        .map_err(|error| error.about("activate_backward_in_place"))
}
