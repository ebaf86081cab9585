//! How exactly `f32` products are computed.

/// Whether matrix products and convolutions of `f32` may trade accuracy for speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Every bit of the inputs counts.
    #[default]
    Full,
    /// NVIDIA's tensor cores may round the inputs to 10 bits of mantissa. Other devices and types
    /// ignore it.
    Tf32,
}
