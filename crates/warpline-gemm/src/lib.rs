//! Matrix products on the host's cores, with the widest vectors that they have.
//!
//! This is a crate of its own so that a debug build can optimise it alone. For that reason, no
//! generic code is reachable from outside.
//!
//! The order in which a sum is added up depends on the shape and the vectors, but not on the number
//! of threads.

mod element;
mod jobs;
mod pack;
mod product;
mod scratch;
#[cfg(test)]
mod tests;
mod thin;
mod tiles;
mod vector;

pub use product::{MOST_TERMS, Matrices, Product};

use element::Element;
use vector::Vector;

/// The types of matrices.
pub trait Multiply: Sized {
    /// Computes the product.
    ///
    /// # Safety
    /// The matrices lie in valid memory, and nothing else uses those of `c`, which do not overlap.
    /// In each input, one of the steps between rows and between columns is 1. In `c` it is the
    /// second. With `k` 0, the inputs may be anything.
    unsafe fn multiply(product: &Product<Self>);
}

macro_rules! multiply {
    ($($type:ty: $vectors:ident),*) => {$(
        impl Multiply for $type {
            #[inline(never)]
            unsafe fn multiply(product: &Product<Self>) {
                use vector::$vectors::*;
                // SAFETY: the caller's promise, and the processor is asked for the vectors.
                unsafe {
                    #[cfg(avx512)]
                    if Avx512::is_present() {
                        return multiply_with::<Avx512, _>(product);
                    }
                    #[cfg(target_arch = "x86_64")]
                    if Avx2::is_present() {
                        return multiply_with::<Avx2, _>(product);
                    }
                    multiply_with::<Baseline, _>(product)
                }
            }
        }
    )*};
}

multiply!(f32: single, f64: double);
#[cfg(feature = "half")]
multiply!(half::f16: single, half::bf16: single);

/// # Safety
/// As [`Multiply::multiply`], and the processor has `V`.
unsafe fn multiply_with<V: Vector, T: Element<Real = V::Real>>(product: &Product<T>) {
    // SAFETY: the caller's promise.
    unsafe {
        match thin::suits(product) {
            true => thin::multiply::<V, T>(product),
            false => tiles::multiply::<V, T>(product),
        }
    }
}
