//! Not for direct use: the stand-ins for CUDA's driver and runtime behind `warpline check`.
//!
//! The command builds this crate a second time, as a shared library, and puts that into the programs that
//! it runs. There `api` takes the calls, `machine` plays the GPUs, `watch` finds what nothing orders, and
//! `report` writes findings to a file. The command itself uses only [`launcher`] and [`protocol`].

#[cfg(target_os = "linux")]
mod api;
#[cfg(target_os = "linux")]
mod call;
#[cfg(target_os = "linux")]
mod code;
#[cfg(target_os = "linux")]
pub mod launcher;
#[cfg(target_os = "linux")]
mod machine;
pub mod protocol;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod watch;
