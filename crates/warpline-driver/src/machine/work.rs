//! What streams and graphs hold.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::addresses::Pages;
use super::event::Event;
use super::launch::Launch;
use super::memory::{self, Block};
use super::schedule::Mark;
use super::transfer::Transfer;
use crate::call;
use crate::code::{Code, Result, require};
use crate::report::Site;

pub type HostFunction = unsafe extern "C" fn(*mut c_void);
pub type Callback = unsafe extern "C" fn(usize, i32, *mut c_void);

#[derive(Clone)]
pub enum Work {
    Nothing,
    Kernel(Arc<Launch>),
    Transfer(Arc<Transfer>),
    /// With its argument.
    Host(HostFunction, usize),
    /// With the stream's handle and its argument. It runs even after a failure.
    Callback(Callback, usize, usize),
    /// With the number of the test in `CUstreamWaitValue_flags`.
    WaitValue(Word, u32),
    WriteValue(Word),
    Allocate(Arc<Block>),
    Free(Arc<Block>),
    /// A graph's nodes for events. At each launch they become the next two, or words.
    Record(Arc<Event>),
    Wait(Arc<Event>),
    Reach(Arc<Mark>),
    Await(Arc<Mark>),
    /// Each comes after those that it depends on.
    Graph(Arc<[Step]>),
}

/// Work, and the call that asked for it.
#[derive(Clone)]
pub struct Task {
    pub work: Work,
    pub call: &'static str,
    pub site: Site,
}

impl Task {
    pub fn new(work: Work) -> Self {
        let is_plain = matches!(work, Work::Nothing | Work::Await(_) | Work::Graph(_));
        Self {
            work,
            call: call::name(),
            site: if is_plain { Site::default() } else { Site::here() },
        }
    }
}

/// One node of a graph that is ready to run.
#[derive(Clone)]
pub struct Step {
    pub node: usize,
    /// The indices of earlier steps.
    pub after: Vec<usize>,
    pub task: Task,
    pub is_enabled: bool,
}

/// Four or eight bytes of memory, and a value for them.
#[derive(Clone)]
pub struct Word {
    host: usize,
    is_wide: bool,
    value: u64,
    _pages: Option<Arc<Pages>>,
}

impl Word {
    pub fn at(address: usize, is_wide: bool, value: u64) -> Result<Self> {
        let (block, bytes) =
            (memory::find(address).ok_or(Code::INVALID_VALUE)?, 4 << usize::from(is_wide));
        let offset = address - block.address;
        require(address.is_multiple_of(bytes) && offset + bytes <= block.bytes)?;
        Ok(Self { host: block.host + offset, is_wide, value, _pages: block.pages.clone() })
    }

    /// The wide one with this index in some pages.
    pub fn in_pages(pages: &Arc<Pages>, index: usize, value: u64) -> Self {
        Self {
            host: pages.0.start + 8 * index,
            is_wide: true,
            value,
            _pages: Some(Arc::clone(pages)),
        }
    }

    pub fn load(&self) -> u64 {
        // SAFETY: it is aligned, and it keeps its pages or the program does.
        unsafe {
            match self.is_wide {
                true => AtomicU64::from_ptr(self.host as _).load(SeqCst),
                false => AtomicU32::from_ptr(self.host as _).load(SeqCst).into(),
            }
        }
    }

    pub fn store(&self) {
        // SAFETY: as above.
        unsafe {
            match self.is_wide {
                true => AtomicU64::from_ptr(self.host as _).store(self.value, SeqCst),
                false => AtomicU32::from_ptr(self.host as _).store(self.value as u32, SeqCst),
            }
        }
        warpline_cpu::check::unwritten::set(
            self.host..self.host + (4 << usize::from(self.is_wide)),
            false,
        );
    }

    pub fn passes(&self, test: u32) -> bool {
        let (found, unused_bits) = (self.load(), if self.is_wide { 0 } else { 32 });
        match test {
            0 => (found.wrapping_sub(self.value) << unused_bits) as i64 >= 0,
            1 => found == self.value,
            2 => found & self.value != 0,
            _ => !(found | self.value) << unused_bits != 0,
        }
    }
}
