//! Functions that apply to each element alone, and their gradients.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use warpline::{Result, Stream};

use crate::error::bail;
use crate::fused::{Expr, map};
use crate::{AnyFloat, Float, Tensor, TensorMut, TensorView, TensorViewMut};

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

    /// The function, for use in a [closure](crate::fused). A 16-bit float is computed in `f32`, and
    /// rounded once.
    ///
    /// ```
    /// use warpline_ops::{fused, make, nn::Activation};
    ///
    /// let stream = warpline::Device::best()?.new_stream()?;
    /// let (gate, up) = (stream.upload(&[0.0f32, 32.0])?, stream.upload(&[5.0f32, 0.5])?);
    /// let y = make(|y| fused::map(&stream, (&gate, &up), y, |gate, up| Activation::Silu.of(gate) * up))?;
    /// assert_eq!(y.to_vec()?, [0.0, 16.0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn of<T: AnyFloat>(self, x: Expr<'_, T>) -> Expr<'_, T> {
        self.value::<_, T>(x.cast::<T::Widened>()).cast()
    }

    /// For a result of the type `R`.
    fn value<T: Float, R: AnyFloat>(self, x: Expr<'_, T>) -> Expr<'_, T> {
        match self {
            Self::Sigmoid => x.logistic_for::<R>(),
            Self::Relu => x.maximum(T::ZERO),
            Self::Tanh => x.tanh(),
            Self::Gelu => x * normal_below(x),
            Self::GeluTanh => x * gate_of_gelu::<T, R>(x),
            Self::Silu => x * x.logistic_for::<R>(),
        }
    }

    /// Whether its output leaves its slope open.
    fn needs_input(self) -> bool {
        matches!(self, Self::Gelu | Self::GeluTanh | Self::Silu)
    }

    fn expect_gradient_from_output(self) -> Result<()> {
        if self.needs_input() {
            bail!(
                InvalidInput,
                "the gradient of {self:?} does not follow from its output: use \
                 `activate_backward_from_input`"
            );
        }
        Ok(())
    }

    /// `at` is the input if the function needs that, and otherwise the output.
    fn gradient<'t, T: Float, R: AnyFloat>(self, at: Expr<'t, T>, dy: Expr<'t, T>) -> Expr<'t, T> {
        let [half, density, scale, cubic] =
            [0.5, ROOT_2_OVER_PI / 2.0, 2.0 * ROOT_2_OVER_PI, 3.0 * CUBIC].map(T::from_f64);
        match self {
            Self::Sigmoid => dy * (-at + T::ONE) * at,
            Self::Relu => at.le(T::ZERO).select(T::ZERO, dy),
            Self::Tanh => dy * (-at).mul_add(at, T::ONE),
            Self::Gelu => dy * (at * density).mul_add((-at * at * half).exp(), normal_below(at)),
            Self::GeluTanh => {
                let (gate, inner) =
                    (gate_of_gelu::<T, R>(at), (at * at).mul_add(cubic, T::ONE) * scale);
                dy * gate * (at * (-gate + T::ONE)).mul_add(inner, T::ONE)
            }
            Self::Silu => {
                let sigmoid = at.logistic_for::<R>();
                dy * sigmoid * at.mul_add(-sigmoid + T::ONE, T::ONE)
            }
        }
    }

    fn gradient_from_output<'t, T: AnyFloat>(self, y: Expr<'t, T>, dy: Expr<'t, T>) -> Expr<'t, T> {
        self.gradient::<_, T>(y.cast::<T::Widened>(), dy.cast()).cast()
    }
}

/// The constants of [`Activation::GeluTanh`].
const ROOT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const CUBIC: f64 = 0.044715;

/// The probability that a standard normal value is below `x`.
fn normal_below<T: Float>(x: Expr<'_, T>) -> Expr<'_, T> {
    ((x * T::from_f64(FRAC_1_SQRT_2)).erf() + T::ONE) * T::from_f64(0.5)
}

/// The approximation of that by `(1 + tanh(u)) / 2`, which is the logistic function of `2 * u`.
fn gate_of_gelu<T: Float, R: AnyFloat>(x: Expr<'_, T>) -> Expr<'_, T> {
    let [cubic, linear] = [CUBIC, 1.0].map(|it| T::from_f64(2.0 * ROOT_2_OVER_PI * it));
    ((x * x).mul_add(cubic, linear) * x).logistic_for::<R>()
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
pub fn activate<T: AnyFloat>(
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
pub fn activate_in_place<T: AnyFloat>(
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
/// As [`activate`], and for GELU and SiLU, which need [`activate_backward_from_input`].
pub fn activate_backward<T: AnyFloat>(
    stream: &Stream,
    activation: Activation,
    y: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |y: TensorView<'_, T>, dy: TensorView<'_, T>, mut dx: TensorViewMut<'_, T>| {
        activation.expect_gradient_from_output()?;
        dy.expect_shape("dy", y.shape())?;
        dx.expect_shape("dx", y.shape())?;
        map::overwrite(stream, (y, dy), dx, |y, dy| activation.gradient_from_output(y, dy))
    };
    run(y.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("activate_backward"))
}

/// As [`activate_backward`], but `dx` replaces `dy`.
///
/// # Errors
/// As [`activate_backward`].
pub fn activate_backward_in_place<T: AnyFloat>(
    stream: &Stream,
    activation: Activation,
    y: impl Tensor<Element = T>,
    mut dy: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |y: TensorView<'_, T>, mut dy: TensorViewMut<'_, T>| {
        activation.expect_gradient_from_output()?;
        dy.expect_shape("dy", y.shape())?;
        map::update(stream, y, dy, |y, dy| activation.gradient_from_output(y, dy))
    };
    run(y.as_tensor(), dy.as_tensor_mut())
        .map_err(|error| error.about("activate_backward_in_place"))
}

/// The gradient `dx` of any activation's input `x`, from that and the gradient `dy` of the output.
///
/// # Errors
/// As [`activate`].
pub fn activate_backward_from_input<T: AnyFloat>(
    stream: &Stream,
    activation: Activation,
    x: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |x: TensorView<'_, T>, dy: TensorView<'_, T>, mut dx: TensorViewMut<'_, T>| {
        dy.expect_shape("dy", x.shape())?;
        dx.expect_shape("dx", x.shape())?;
        map::overwrite(stream, (x, dy), dx, |x, dy| {
            let x = x.cast::<T::Widened>();
            let at = if activation.needs_input() { x } else { activation.value::<_, T>(x) };
            activation.gradient::<_, T>(at, dy.cast()).cast()
        })
    };
    run(x.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("activate_backward_from_input"))
}
