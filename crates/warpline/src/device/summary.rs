//! What every device can say about itself, whatever its API.

use std::fmt;

use super::{DeviceId, Version};

/// The sort of hardware behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// The host's processor, directly or through OpenCL.
    Cpu,
    /// An accelerator or simulator.
    Other,
}

/// A device's name, size and limits. It prints as `cuda:0 (NVIDIA H100)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceSummary {
    /// The id that opens it.
    pub id: DeviceId,
    /// The product's name.
    pub name: String,
    /// Its maker.
    pub vendor: String,
    /// The sort of hardware.
    pub kind: DeviceKind,
    /// The compute capability on CUDA, the OpenCL version on OpenCL, and on the CPU the compute
    /// capability that kernels see.
    pub version: Version,
    /// All of its memory, in bytes.
    pub memory_bytes: u64,
    /// The largest single buffer, in bytes.
    pub max_buffer_bytes: u64,
    /// Multiprocessors, compute units or cores.
    pub compute_units: usize,
    /// The most threads in one block.
    pub max_block_threads: usize,
    /// The most threads along each axis of a block.
    pub max_block_size: [usize; 3],
    /// The most blocks along each axis of a grid.
    pub max_grid_size: [usize; 3],
    /// The most shared memory of one block, static and dynamic together, in bytes.
    pub max_shared_bytes: usize,
}

impl fmt::Display for DeviceSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.name)
    }
}
