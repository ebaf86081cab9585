//! The element types of BLAS and neural-network operations.

use std::fmt::Debug;

use crate::number::AnyFloat;

/// `f32` or `f64`. This trait is sealed.
#[allow(private_bounds)] // Keeps the helpers' names out of users' generic code.
pub trait Float: AnyFloat + Debug + PartialOrd + Real {}

pub(crate) trait Real: Copy + warpline_gemm::Multiply {
    /// Its name in a kernel.
    const C_NAME: &'static str;
    const ZERO: Self;
    const ONE: Self;

    fn from_f64(value: f64) -> Self;

    fn to_f64(self) -> f64;
}

macro_rules! floats {
    ($($type:ty: $name:literal),*) => {$(
        impl Float for $type {}

        impl Real for $type {
            const C_NAME: &'static str = $name;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

floats!(f32: "float", f64: "double");
