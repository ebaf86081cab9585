//! What a launch needs of a whole program whose memory somebody else manages, as a stand-in for CUDA's
//! driver does. Its arguments are then plain bytes, and any of them may be a pointer.

use std::ops::Range;

use warpline_types::FaultKind;

/// Memory that kernels know by other addresses than the host may.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// What reports call it.
    pub number: u64,
    /// Where kernels see its start.
    pub address: u64,
    /// Where that is on the host.
    pub host: usize,
    /// How long it is.
    pub bytes: usize,
    /// Whether kernels may write it.
    pub is_writable: bool,
    /// Whether others may write it during the launch.
    pub is_open: bool,
}

/// How a launch has used some bytes. Of several uses, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// It only read them.
    Read,
    /// It changed them with atomics.
    Atomic,
    /// It wrote them.
    Write,
    /// It loaded or stored them as `volatile` or atomically, as one does with a flag.
    Flag,
}

/// The program around one launch.
///
/// # Safety
/// The memory of each [`Allocation`] that it gives stays valid until the launch ends.
pub unsafe trait Surroundings: Sync {
    /// The allocation that has this address or ends at it, if the kernel can reach that.
    fn allocation(&self, address: u64) -> Option<Allocation>;

    /// What is wrong with an `access`, such as "read of 4 bytes", that no allocation holds. With an
    /// offset in some allocation, if it is close to one.
    fn refusal(&self, access: &str, address: u64) -> (FaultKind, String, Option<i64>);

    /// Takes all of the host's bytes that a checked launch has used, in rising order.
    fn note_uses(&self, uses: Vec<(Range<usize>, Usage)>);

    /// So many more blocks have ended.
    fn note_blocks(&self, count: usize);

    /// The blocks that run may be waiting for something outside the launch.
    fn note_waiting(&self);

    /// Whether something outside the launch may yet change a byte of the host.
    fn may_change(&self, host: usize) -> bool;

    /// Takes what `printf` has made.
    fn print(&self, text: &[u8]);

    /// The most that `malloc` hands out at once.
    fn heap_bytes(&self) -> usize;
}
