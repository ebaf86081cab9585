//! Tensors, BLAS, neural-network operations and fused kernels, on every device of [`warpline`] and
//! with no `unsafe`.
//!
//! Each operation is a function that takes a [`Stream`](warpline::Stream), its inputs as
//! [`Tensor`]s and its outputs as [`TensorMut`]s. It checks them, queues its work and returns. If it
//! refuses them, the outputs are as they were.

pub mod blas;
mod cache;
mod error;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod files;
mod float;
pub mod fused;
pub mod nn;
mod precision;
mod team;
mod tensor;
mod vendor;

#[cfg(feature = "npy")]
pub use files::npy;
#[cfg(feature = "safetensors")]
pub use files::safetensors;
pub use float::Float;
pub use precision::Precision;
pub use tensor::{
    DType, HasDType, SharedTensor, Tensor, TensorMut, TensorView, TensorViewMut, UntypedTensor,
};
pub use vendor::libraries;
