//! `warpline::cuda` on each CUDA device that is present. `tests/faults` has what needs no GPU.

#[path = "../common/mod.rs"]
mod common;

mod clusters;
mod code;
mod contexts;
mod early;
mod elsewhere;
mod functions;
mod held;
mod memory;
mod peers;
mod processes;
mod raw;
mod streams;
mod support;
#[cfg(target_os = "linux")]
mod vulkan;
