//! The types that matrices hold, and those in which their products are summed.

use std::ops::{Add, Mul};

/// `f32` or `f64`.
pub trait Real: Element<Real = Self> + Add<Output = Self> + Mul<Output = Self> + PartialEq {
    const ZERO: Self;
    const ONE: Self;

    fn from_f64(value: f64) -> Self;
}

/// How a vector widens elements.
#[derive(PartialEq)]
#[cfg_attr(not(feature = "half"), allow(dead_code))]
pub enum Format {
    /// It need not.
    Real,
    F16,
    Bf16,
}

pub trait Element: Copy + Default {
    type Real: Real;
    const FORMAT: Format;

    fn widen(self) -> Self::Real;

    fn narrow(value: Self::Real) -> Self;
}

macro_rules! elements {
    ($($type:ty: $real:ty, $format:ident, $widen:expr, $narrow:expr;)*) => {$(
        impl Element for $type {
            type Real = $real;
            const FORMAT: Format = Format::$format;

            #[inline(always)]
            fn widen(self) -> $real {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(value: $real) -> Self {
                $narrow(value)
            }
        }
    )*};
}

elements! {
    f32: f32, Real, f32::from, f32::from;
    f64: f64, Real, f64::from, f64::from;
}
#[cfg(feature = "half")]
elements! {
    half::f16: f32, F16, half::f16::to_f32, half::f16::from_f32;
    half::bf16: f32, Bf16, half::bf16::to_f32, half::bf16::from_f32;
}

macro_rules! reals {
    ($($type:ty),*) => {$(
        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

reals!(f32, f64);
