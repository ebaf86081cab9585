//! Functions that apply to each element alone.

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
}
