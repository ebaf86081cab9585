//! BLAS and recurrent networks against PyTorch and plain loops, on each device.

mod gemm;
mod gemv;
#[cfg(feature = "half")]
mod narrow;
mod rnn;
#[path = "../support/mod.rs"]
mod support;
mod vectors;
mod ways;

const FIXTURES: &[u8] = include_bytes!("../fixtures/blas.safetensors");
