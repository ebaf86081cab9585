//! Tensors, BLAS, neural-network operations and fused kernels, on every device of [`warpline`] and
//! with no `unsafe`.
//!
//! Each operation is a function that takes a [`Stream`](warpline::Stream), its inputs as
//! [`Tensor`]s and its outputs as [`TensorMut`]s. It checks them, queues its work and returns. If
//! it refuses them, the outputs are as they were. An output may not overlap another operand.
//!
//! ```
//! use warpline_ops::{SharedTensor, blas, make, nn};
//!
//! let stream = warpline::Device::best()?.new_stream()?;
//! let a = SharedTensor::from_slice([2, 2], &[1.0f32, -2.0, 3.0, -4.0])?;
//! let mut square = make(|c| blas::gemm(&stream, &blas::Gemm::new(), &a, &a, c))?;
//! nn::activate_in_place(&stream, nn::Activation::Relu, &mut square)?;
//! assert_eq!(square.to_vec()?, [0.0, 6.0, 0.0, 10.0]);
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! The features `npy`, `safetensors` and `ndarray` add those ways in and out, and `half`, `float8`
//! and `num-complex` those crates' element types. The feature `fft` adds Fourier transforms.

mod axes;
pub mod blas;
mod cache;
mod error;
#[cfg(feature = "fft")]
pub mod fft;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod files;
mod float;
pub mod fused;
pub mod nn;
mod number;
mod overlap;
mod precision;
pub mod random;
pub mod sort;
mod strategy;
mod team;
mod tensor;
mod variants;
mod vendor;

#[cfg(feature = "npy")]
pub use files::npy;
#[cfg(feature = "safetensors")]
pub use files::safetensors;
pub use float::Float;
pub use number::AnyFloat;
pub use precision::Precision;
pub use tensor::{
    DType, HasDType, SharedTensor, Tensor, TensorMut, TensorView, TensorViewMut, UntypedTensor,
    concatenate, copy, make,
};
pub use vendor::libraries;
