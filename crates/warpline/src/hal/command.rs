//! The work that a queue takes, already validated and reduced to addresses and sizes.

use std::any::Any;
use std::ffi::c_void;

use super::{ArrayCopy, Executable, Function};

/// One allocation as its driver knows it. A field that does not apply is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RawMemory {
    /// The address that kernels use. OpenCL without SVM has none.
    pub address: u64,
    /// The address that the host may use directly: pinned memory, and all of the CPU device's.
    pub host: usize,
    /// The back end's own handle, such as a `cl_mem`.
    pub handle: usize,
}

impl RawMemory {
    /// The `handle` of managed memory that the host may touch.
    pub const MANAGED: usize = 1;
}

/// A range of bytes in an allocation.
///
/// Ordinary host memory has only `memory.host`. Foreign device memory has only `memory.address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub memory: RawMemory,
    pub offset: usize,
    pub bytes: usize,
}

impl Region {
    /// The address of the first byte for kernels, if it has one.
    #[inline]
    pub fn address(&self) -> Option<u64> {
        (self.memory.address != 0).then(|| self.memory.address + self.offset as u64)
    }

    /// The address of the first byte for the host, if it has one.
    #[inline]
    pub fn host(&self) -> Option<*mut u8> {
        (self.memory.host != 0).then(|| (self.memory.host + self.offset) as *mut u8)
    }
}

/// One side of a pitched copy. Its pitches are in bytes; `plane` is a multiple of `row`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pitched {
    /// From the first byte copied to the last.
    pub region: Region,
    pub row: usize,
    pub plane: usize,
}

/// The value of one kernel parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RawArgument<'a> {
    /// Exactly the parameter's size, at any alignment.
    Value(&'a [u8]),
    /// A view, which may be empty. Several may overlap.
    Memory { region: Region, writable: bool },
    /// A raw device pointer, or 0 for null.
    Address(u64),
    /// The size of an OpenCL `__local` parameter, which may be 0.
    Local(usize),
}

/// The threads of a grid that does not start at 0, or whose last blocks are smaller than the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkRange {
    pub offset: [usize; 3],
    /// In the whole grid.
    pub threads: [usize; 3],
}

/// A kernel launch within all limits, with no axis of 0.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub function: &'a dyn Function,
    pub blocks: [usize; 3],
    pub threads: [usize; 3],
    /// Dynamic shared memory. For OpenCL it has already become a [`RawArgument::Local`].
    pub shared_bytes: usize,
    /// All blocks run at once. There are no more than `Function::max_cooperative_blocks`.
    pub cooperative: bool,
    /// The kernel itself waits for the kernels before it, so a graph may start it sooner. The bits
    /// are the arguments that it reads before that.
    pub early_start: Option<u32>,
    /// The blocks of each cluster, which divide `blocks`. Only for a function that has clusters.
    pub cluster: Option<[u8; 3]>,
    /// Only within `Function::range_limits`. A smaller block counts as one of `blocks`.
    pub range: Option<&'a WorkRange>,
    /// One for each parameter of the signature.
    pub arguments: &'a [RawArgument<'a>],
    /// Memory that the kernel reaches through other pointers, and whether it may write there.
    pub extra: &'a [(Region, bool)],
}

/// A [`Launch`] with no cluster, that is not cooperative, and whose arguments are laid out as
/// CUDA's driver reads them. It cannot hold a range, so a back end that has those takes none.
pub(crate) struct PackedLaunch<'a> {
    pub function: &'a dyn Function,
    pub blocks: &'a [usize; 3],
    pub threads: &'a [usize; 3],
    pub shared_bytes: usize,
    /// For each parameter, a pointer to its value, or to the address of its memory.
    pub parameters: *const *const c_void,
}

/// One unit of work. No copy or fill is empty, and the two sides of a copy never overlap. Either
/// side may be device, pinned or ordinary host memory; a fill takes the first two.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Launch(Launch<'a>),
    Copy {
        from: Region,
        to: Region,
    },
    /// `extent` is (bytes in a row, rows, planes).
    CopyPitched {
        from: Pitched,
        to: Pitched,
        extent: [usize; 3],
    },
    CopyArray(ArrayCopy),
    /// The pattern is 1, 2 or 4 bytes, and the region's offset and size are multiples of that.
    Fill {
        to: Region,
        pattern: &'a [u8],
    },
    /// Only for a back end that builds graphs.
    Replay(&'a dyn Executable),
    /// What `Backend::capture` returned. Only in a graph.
    Captured(&'a (dyn Any + Send + Sync)),
}
