//! A GPU compute runtime with checked launches, for CUDA, OpenCL and the CPU.

mod backend;
mod device;
mod error;
mod kernel;

pub use device::{DeviceId, DeviceKind, DeviceSummary, Version};
pub use error::{Error, ErrorKind, Result};
pub use kernel::{Language, Parameter, ParameterKind, Scalar, Signature, Source, TypeLayout};
