//! What the workers of a launch share.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use warpline_ptx::addresses::RESERVED_SHARED_BYTES;

use super::Function;
use super::memory::Window;
use super::registers::Geometry;
use crate::fault::Fault;
use crate::launch::{Argument, Shape};
use crate::surroundings::Surroundings;

pub struct Launch<'l> {
    pub function: &'l Function,
    pub shape: Shape,
    pub arguments: &'l [Argument],
    pub surroundings: Option<&'l dyn Surroundings>,
    pub geometry: Geometry,
    /// The blocks of a cluster on each axis, and in all.
    pub cluster: [u32; 3],
    pub cluster_blocks: usize,
    /// The global memory that it was given.
    pub windows: Vec<Window>,
    pub parameters: Window,
    pub parameter_range: Range<usize>,
    pub constants: Window,
    /// The offsets that a block's shared memory has.
    pub shared: Range<u64>,
    /// The address of a cooperative grid's barrier, or 0.
    pub workspace: usize,
    pub number: u64,
    /// How many clusters there are, and the first that no worker has taken.
    pub clusters: u64,
    pub next: AtomicU64,
    /// The clusters that are running, apart from each worker's first.
    pub resident: AtomicUsize,
    pub failure: OnceLock<Fault>,
}

impl Launch<'_> {
    /// The shared memory of each block, without what is reserved.
    pub fn shared_bytes(&self) -> u64 {
        self.shared.end - RESERVED_SHARED_BYTES
    }
}
