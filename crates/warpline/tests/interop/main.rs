//! DLPack, profiles, NVTX and `tracing`.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../conformance/support.rs"]
mod support;

#[cfg(feature = "dlpack")]
mod dlpack;
mod nvtx;
mod profile;
#[cfg(feature = "tracing")]
mod spans;
