//! The caching allocator. A freed block is cached with its stamps, so it can be handed out at
//! once: its next owner's first use waits for whatever is still running.
//!
//! Blocks are never split or joined, which keeps the drivers' memory checkers useful.
//! The pool's lock is never held over a driver call or the drop of a block.

use std::collections::VecDeque;
use std::sync::Arc;

use super::block::{Block, Lease};
use super::slabs::{Place, Slabs};
use crate::backend::Space;
use crate::device::{DeviceState, insist};
use crate::error::{Error, ErrorKind, Result, error};
use crate::process;
use crate::stream::{Marks, Timeline};
use crate::sync::Mutex;

const MIB: usize = 1 << 20;
const SMALLEST: usize = 256;
/// Each doubling of size has 2^3 classes, so rounding adds at most an eighth.
const CLASS_BITS: u32 = 3;
/// Above this, sizes are rounded to whole pages only.
const LARGE: usize = 32 * MIB;
const PAGE: usize = 2 * MIB;
/// The pool may always hold this much, however little has been in use.
const MIN_BUDGET: usize = 256 * MIB;
/// How many of a class's latest blocks are searched for one that needs no wait.
const SEARCH_DEPTH: usize = 32;

/// The size of the block for a request.
#[inline]
fn round_up(bytes: usize) -> usize {
    let step = match bytes {
        0 => return 0,
        1..=LARGE => ((1 << bytes.ilog2()) >> CLASS_BITS).max(SMALLEST),
        _ => PAGE,
    };
    (bytes + step - 1) & !(step - 1)
}

/// The free list for a block's size.
#[inline]
fn class_of(bytes: usize) -> usize {
    let Some(power) = bytes.checked_ilog2() else { return 0 };
    let fraction = (bytes >> power.saturating_sub(CLASS_BITS)) & ((1 << CLASS_BITS) - 1);
    ((power as usize) << CLASS_BITS) + fraction
}

/// While a class has fewer busy blocks than this, a new block beats waiting for one of them.
fn busy_blocks_allowed(bytes: usize) -> usize {
    if bytes <= MIB { 8 } else { 2 }
}

struct Cached {
    block: Arc<Block>,
    freed_at: u64,
}

#[derive(Default)]
struct State {
    /// Oldest first in each class.
    classes: Vec<VecDeque<Cached>>,
    clock: u64,
    /// Held from the driver: in use, cached, or being released.
    reserved: usize,
    cached: usize,
    releasing: usize,
    peak: usize,
    limit: Option<usize>,
    hits: u64,
    misses: u64,
}

impl State {
    #[inline]
    fn in_use(&self) -> usize {
        self.reserved - self.cached - self.releasing
    }

    /// The most that the pool holds before it releases cached blocks.
    fn budget(&self) -> usize {
        self.peak.saturating_mul(2).max(MIN_BUDGET).min(self.limit.unwrap_or(usize::MAX))
    }

    #[inline]
    fn take(
        &mut self,
        bytes: usize,
        stream: Option<&Timeline>,
        busy_allowed: usize,
    ) -> Option<Arc<Block>> {
        let first = class_of(bytes);
        for class in first..first + 1 + usize::from(bytes > LARGE) {
            let list = self.classes.get_mut(class)?;
            let (mut ready, mut oldest_busy, mut busy) = (None, None, 0);
            for (index, cached) in list.iter_mut().enumerate().rev().take(SEARCH_DEPTH) {
                let fitting = Arc::get_mut(&mut cached.block).filter(|block| block.bytes >= bytes);
                let Some(block) = fitting else { continue };
                if block.tracker.recycle(stream) {
                    ready = Some(index);
                    break;
                }
                (oldest_busy, busy) = (Some(index), busy + 1);
            }
            if let Some(index) = ready.or(oldest_busy.filter(|_| busy >= busy_allowed)) {
                let cached =
                    if index + 1 == list.len() { list.pop_back() } else { list.remove(index) };
                let block = cached?.block;
                self.cached -= block.bytes;
                self.hits += 1;
                self.peak = self.peak.max(self.in_use());
                return Some(block);
            }
        }
        None
    }

    /// Takes out the longest-cached blocks until the pool would hold at most `target` bytes.
    fn evict(&mut self, target: usize) -> Vec<Arc<Block>> {
        let mut held = self.reserved - self.releasing;
        let mut evicted = Vec::new();
        while held > target {
            let lists = self.classes.iter_mut().filter(|list| !list.is_empty());
            let oldest = lists.min_by_key(|list| list[0].freed_at).and_then(VecDeque::pop_front);
            let Some(Cached { block, .. }) = oldest else { break };
            held -= block.bytes;
            self.cached -= block.bytes;
            evicted.push(block);
        }
        evicted
    }
}

pub(crate) struct Pool {
    space: Space,
    state: Mutex<State>,
    slabs: Slabs,
}

impl Pool {
    pub fn new(space: Space) -> Self {
        Self { space, state: Mutex::default(), slabs: Slabs::default() }
    }

    /// A block of at least `bytes` (at most `isize::MAX`), for a first use on `stream` or else on
    /// the host.
    #[inline]
    pub fn allocate(
        &self,
        device: &'static DeviceState,
        bytes: usize,
        stream: Option<&Timeline>,
    ) -> Result<Lease> {
        device.health.check()?;
        let largest = usize::try_from(device.summary.max_buffer_bytes).unwrap_or(usize::MAX);
        if bytes > largest && self.space == Space::Device {
            return Err(self.out_of_memory(
                device,
                bytes,
                &format!("one buffer holds at most {largest} bytes"),
            ));
        }
        let size = round_up(bytes).min(largest.max(bytes));
        let cached = self.state.lock().take(size, stream, busy_blocks_allowed(size));
        cached.map_or_else(|| self.miss(device, bytes, size, stream), Ok).map(Lease::new)
    }

    #[inline(never)]
    fn miss(
        &self,
        device: &'static DeviceState,
        bytes: usize,
        size: usize,
        stream: Option<&Timeline>,
    ) -> Result<Arc<Block>> {
        let mut state = self.state.lock();
        let budget = state.budget().max(state.in_use().saturating_add(size));
        // Waiting for a busy block is better than freeing one to make room for its twin.
        if state.reserved - state.releasing > budget - size
            && let Some(busy) = state.take(size, stream, 1)
        {
            return Ok(busy);
        }
        let evicted = state.evict(budget - size);
        let lagging = state.releasing > budget;
        drop(state);
        drop(evicted);
        if lagging {
            device.releases.reclaim();
        }

        let mut result = self.fetch(device, size);
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) {
            if let Some(busy) = self.state.lock().take(size, stream, 1) {
                return Ok(busy);
            }
            self.trim(device);
            result = self.fetch(device, size);
        }
        match result {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let full = self.out_of_memory(device, bytes, &error.to_string());
                Err(error.driver_code().into_iter().fold(full, Error::with_driver_code))
            }
            other => other,
        }
    }

    /// Gets a new block from the driver.
    fn fetch(&self, device: &'static DeviceState, size: usize) -> Result<Arc<Block>> {
        crate::profile::span!(DEBUG, "allocate", device = %device.summary.id, bytes = size);
        let mut state = self.state.lock();
        let limit = state.limit.unwrap_or(usize::MAX);
        let total = state.reserved.checked_add(size).filter(|&total| total <= limit || size == 0);
        state.reserved =
            total.ok_or_else(|| error!(OutOfMemory, "the pool's limit is {limit} bytes"))?;
        drop(state);

        let place = match size {
            0 => Ok(Place::default()),
            _ => self.slabs.allocate(device, self.space, size),
        };
        let mut state = self.state.lock();
        let place = place.inspect_err(|_| state.reserved -= size)?;
        state.misses += 1;
        state.peak = state.peak.max(state.in_use());
        Ok(Block::pooled(device, self.space, place, size))
    }

    #[cold]
    fn out_of_memory(&self, device: &DeviceState, bytes: usize, cause: &str) -> Error {
        let (summary, in_use) = (device.summary, self.state.lock().in_use());
        if self.space == Space::Pinned {
            return error!(
                OutOfMemory,
                "{summary} is out of pinned memory: {bytes} bytes requested, {in_use} in use: {cause}"
            );
        }
        let total = summary.memory_bytes;
        let free = device.backend.free_bytes().unwrap_or(total.saturating_sub(in_use as u64));
        error!(
            OutOfMemory,
            "{summary} is out of memory: {bytes} bytes requested, {free} free of {total} in total, \
             {in_use} in buffers: {cause}"
        )
    }

    /// Caches a block that nobody else holds.
    #[inline]
    pub fn put(&self, block: Arc<Block>) {
        let class = class_of(block.bytes);
        let mut state = self.state.lock();
        if state.limit.is_some_and(|limit| state.reserved - state.releasing > limit) {
            drop(state);
            return drop(block);
        }
        if state.classes.len() <= class {
            state.classes.resize_with(class + 1, VecDeque::new);
        }
        state.cached += block.bytes;
        state.clock += 1;
        let freed_at = state.clock;
        state.classes[class].push_back(Cached { block, freed_at });
    }

    /// Gives a dropped block's memory back to the driver after `marks`.
    pub(super) fn release(
        &'static self,
        device: &'static DeviceState,
        place: Place,
        bytes: usize,
        marks: Marks,
    ) {
        if bytes == 0 {
            return;
        }
        self.state.lock().releasing += bytes;
        device.releases.free_after(marks, move |done| {
            if let Some(whole) =
                done.ok().and_then(|()| self.slabs.vacate(device, self.space, place, bytes))
            {
                // SAFETY: no other block lies in the memory, and all work that used it is complete.
                let free = || unsafe { device.backend.free(self.space, place.memory, whole) };
                // Memory that the driver will not take back is leaked, and no longer counted.
                let _ = insist(|| device.health.call(free));
            }
            let mut state = self.state.lock();
            state.releasing -= bytes;
            state.reserved -= bytes;
        });
    }

    fn trim(&self, device: &DeviceState) {
        let evicted = self.state.lock().evict(0);
        drop(evicted);
        device.releases.reclaim();
    }
}

/// What a [`MemoryPool`] holds. Sizes count whole blocks, which are multiples of 256 bytes and
/// otherwise at most a quarter larger than the buffers in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStatistics {
    /// Bytes in live buffers, and in buffers that a graph keeps.
    pub used_bytes: usize,
    /// The most that `used_bytes` has been since the last [`MemoryPool::trim`].
    pub peak_used_bytes: usize,
    /// Bytes of freed buffers that are kept for reuse.
    pub cached_bytes: usize,
    /// Bytes held from the driver: used, cached, or waiting to be given back.
    pub reserved_bytes: usize,
    /// Allocations served from the cache.
    pub hits: u64,
    /// Allocations that needed a new block.
    pub misses: u64,
}

/// The cache of freed memory on one device.
///
/// It holds up to twice the peak use (at least 256 MiB), and releases its oldest blocks beyond
/// that. It also empties itself before it reports a lack of memory.
///
/// ```
/// let device = warpline::Device::best()?;
/// drop(device.new_stream()?.zeros::<f32>(1024)?);
/// assert_eq!(device.pool().statistics()?.cached_bytes, 4096);
/// device.pool().trim()?;
/// assert_eq!(device.pool().statistics()?.reserved_bytes, 0);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone)]
pub struct MemoryPool {
    device: &'static DeviceState,
    pool: &'static Pool,
}

impl MemoryPool {
    pub(crate) fn new(device: &'static DeviceState, space: Space) -> Self {
        Self { device, pool: device.pool(space) }
    }

    /// What the pool holds now.
    ///
    /// # Errors
    /// In a forked child and during exit.
    pub fn statistics(&self) -> Result<PoolStatistics> {
        process::check()?;
        let state = self.pool.state.lock();
        Ok(PoolStatistics {
            used_bytes: state.in_use(),
            peak_used_bytes: state.peak,
            cached_bytes: state.cached,
            reserved_bytes: state.reserved,
            hits: state.hits,
            misses: state.misses,
        })
    }

    /// Caps [`PoolStatistics::reserved_bytes`], or lifts the cap. Live buffers are not affected.
    ///
    /// # Errors
    /// If the device can no longer be used.
    pub fn set_limit(&self, bytes: Option<usize>) -> Result<()> {
        self.device.health.check()?;
        let mut state = self.pool.state.lock();
        state.limit = bytes;
        let evicted = state.evict(bytes.unwrap_or(usize::MAX));
        drop(state);
        drop(evicted);
        Ok(())
    }

    /// Gives all cached memory back to the driver, after waiting for the work that still uses it.
    ///
    /// # Errors
    /// If the device can no longer be used.
    pub fn trim(&self) -> Result<()> {
        self.device.health.check()?;
        self.pool.trim(self.device);
        let mut state = self.pool.state.lock();
        state.peak = state.in_use();
        self.device.health.check()
    }
}

impl std::fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "MemoryPool({}, {:?})", self.device.summary.id, self.pool.space)
    }
}
