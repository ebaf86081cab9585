//! The stacks of a block's fibers. Mapping and guarding them is slow, so they are kept for reuse.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpline_sys::sync::Mutex;
use warpline_types::Result;

use crate::abi::Fiber;
use crate::host;
use crate::pages::{Pages, Usage};

/// CUDA's limit on a thread's local memory, and room for calls into the runtime.
const STACK_BYTES: usize = (512 + 64) << 10;

/// Each guard page costs two of the 65,530 mappings that Linux allows a process.
const MAX_GUARDS: usize = 16 << 10;

static IDLE: Mutex<Vec<Stacks>> = Mutex::new(Vec::new());
static GUARDS: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Stacks {
    pages: Pages,
    stride: usize,
    guards: usize,
    fibers: Vec<Fiber>,
}

// SAFETY: the fibers point only at each other, and are set up again before each use.
unsafe impl Send for Stacks {}

/// A checked kernel tests its stack only after it has made a frame, so that needs room too. `checks.cpp`
/// has the same number.
const CHECKED_STRIDE: usize = 2 << 20;

impl Stacks {
    pub fn take(count: usize, is_checked: bool) -> Result<Self> {
        // An odd number of pages spreads the stacks over the sets of the address translation cache.
        let usual = ((STACK_BYTES / host::page_bytes() + 1) | 1) * host::page_bytes();
        let stride = if is_checked { CHECKED_STRIDE } else { usual };
        let mut idle = IDLE.lock();
        if let Some(index) =
            idle.iter().rposition(|it| it.fibers.len() >= count && it.stride == stride)
        {
            return Ok(idle.remove(index));
        }
        let too_small = idle.pop();
        drop((idle, too_small));
        let count = count.next_power_of_two();
        let pages = Pages::new(count * stride, Usage::Sparse)?;
        let reserve = |used: usize| Some(used + count).filter(|&used| used <= MAX_GUARDS);
        let guards = GUARDS.fetch_update(Relaxed, Relaxed, reserve).map_or(0, |_| count);
        // SAFETY: the pages are new.
        (0..guards).for_each(|stack| unsafe { pages.guard(stack * stride) });
        Ok(Self { pages, stride, guards, fibers: vec![Fiber::IDLE; count] })
    }

    pub fn give_back(self) {
        IDLE.lock().push(self);
    }

    pub fn range(&self) -> Range<usize> {
        self.pages.range()
    }

    /// Sets up a fiber for each thread of a block of this size, to begin at `start`.
    pub fn prepare(&mut self, size: [u32; 3], start: usize) -> &mut [Fiber] {
        // A function expects the stack as a call leaves it.
        let return_address = if cfg!(target_arch = "x86_64") { 8 } else { 0 };
        let (stride, page) = (self.stride, host::page_bytes());
        let mut rank = 0;
        for z in 0..size[2] {
            for y in 0..size[1] {
                for x in 0..size[0] {
                    let bottom = self.pages.range().start + rank * stride;
                    // Staggered tops do not all fall into the same sets of the data cache.
                    let top = bottom + stride - 64 * (1 + 3 * rank % 56);
                    self.fibers[rank] = Fiber {
                        stack: top - return_address,
                        resume: start,
                        frame: bottom + page,
                        index: [x, y, z],
                        ..Fiber::IDLE
                    };
                    rank += 1;
                }
            }
        }
        &mut self.fibers[..rank]
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        GUARDS.fetch_sub(self.guards, Relaxed);
    }
}
