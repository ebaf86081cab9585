//! Tensors, BLAS, neural-network operations and fused kernels, on every device of [`warpline`] and
//! with no `unsafe`.
//!
//! Each operation is a function that takes a [`Stream`](warpline::Stream), its inputs as
//! [`Tensor`]s and its outputs as [`TensorMut`]s. It checks them, queues its work and returns. If it
//! refuses them, the outputs are as they were.

pub mod blas;
mod cache;
mod error;
mod float;
pub mod fused;
pub mod nn;
mod precision;
mod tensor;
mod vendor;

pub use float::Float;
pub use precision::Precision;
pub use tensor::{SharedTensor, Tensor, TensorMut, TensorView, TensorViewMut};
