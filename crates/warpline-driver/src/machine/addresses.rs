//! The addresses of allocations, and the pages behind them.
//!
//! A device's memory has addresses at which the host has nothing, so that the host cannot use it by
//! mistake. Addresses are handed out in order, so a stale pointer does not soon lead to new memory.

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};

use warpline_cpu::check::unwritten;
use warpline_cpu::host::page_bytes;
use warpline_sys::sync::Mutex;

use super::device::Charge;
use crate::code::{Code, Result};
use crate::watch::{guards, races};

/// Both are between where the system puts programs and where AddressSanitizer puts its tables.
pub const OF_DEVICES: Range<usize> = 0x3000_0000_0000..0x4800_0000_0000;
pub const SHARED: Range<usize> = 0x4800_0000_0000..0x4f00_0000_0000;
/// What a GPU maps at once.
pub const GRANULE: usize = 2 << 20;

fn advance(next: &mut usize, all: Range<usize>, bytes: usize, alignment: usize) -> usize {
    let fitting = Some(next.next_multiple_of(alignment)).filter(|start| start + bytes <= all.end);
    let start = fitting.unwrap_or(all.start);
    *next = start + bytes;
    start
}

/// Addresses for a device's memory, with room for an overrun on each side. `is_taken` matters once all
/// have been used.
pub fn for_device(
    bytes: usize,
    alignment: usize,
    is_taken: &dyn Fn(Range<usize>) -> bool,
) -> usize {
    static NEXT: Mutex<usize> = Mutex::new(OF_DEVICES.start);
    let (mut next, alignment) = (NEXT.lock(), alignment.max(GRANULE));
    let margin = bytes.clamp(1, 1 << 30).next_multiple_of(alignment);
    loop {
        let start = advance(&mut next, OF_DEVICES, bytes + 2 * margin, alignment);
        if !is_taken(start..*next) {
            return start + margin;
        }
    }
}

/// Zeroed pages of the host, which may count as a device's.
pub struct Pages(pub Range<usize>, pub Option<Charge>);

impl Pages {
    pub fn new(bytes: usize) -> Result<Self> {
        Self::near(0, bytes)
    }

    /// For memory that the program knows by the host's addresses.
    pub fn shared_with_host(bytes: usize) -> Result<Self> {
        static NEXT: Mutex<usize> = Mutex::new(SHARED.start);
        let start = advance(&mut NEXT.lock(), SHARED, bytes + 1, page_bytes());
        Self::near(start, bytes)
    }

    fn near(hint: usize, bytes: usize) -> Result<Self> {
        // A pointer to the end of the memory is then no other's start.
        let bytes = (bytes + 1).next_multiple_of(page_bytes());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: without `MAP_FIXED`, a new mapping touches no existing memory.
        let start = unsafe { libc::mmap(hint as _, bytes, access, flags, -1, 0) };
        Code::OUT_OF_MEMORY.unless(start != libc::MAP_FAILED)?;
        Ok(Self(start as usize..start as usize + bytes, None))
    }

    /// Large pages are quicker to fill and to walk. But a program that takes most of a GPU's memory may
    /// well touch only a little here and there.
    pub fn prefer_large(&self) {
        if (2 * GRANULE..1 << 30).contains(&self.0.len()) {
            // SAFETY: the pages are ours, and this changes none of their bytes.
            unsafe { libc::madvise(self.0.start as _, self.0.len(), libc::MADV_HUGEPAGE) };
        }
    }

    /// Puts the start of a file in the place of some whole pages, or zeros if there is none.
    pub fn replace(&self, part: Range<usize>, file: Option<BorrowedFd<'_>>) -> Result {
        assert!(part.end <= self.0.len());
        let (flags, file) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1),
        };
        let (start, access) = (self.0.start + part.start, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the pages are ours, and stay readable and writable.
        let got =
            unsafe { libc::mmap(start as _, part.len(), access, flags | libc::MAP_FIXED, file, 0) };
        Code::OUT_OF_MEMORY.unless(got != libc::MAP_FAILED)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        forget(self.0.clone());
        // SAFETY: they are ours, and all that uses them holds a share of this.
        unsafe { libc::munmap(self.0.start as _, self.0.len()) };
    }
}

/// Drops all that the checks know of some of the host's bytes.
pub fn forget(range: Range<usize>) {
    if crate::report::is_checked() && !range.is_empty() {
        guards::forget(range.clone());
        races::forget(range.clone());
        unwritten::exempt(range);
    }
}
