//! The heap of kernels' `malloc`. It is never unmapped, so no misuse of it can harm the host.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use warpline_sys::sync::Mutex;

use crate::check::unwritten;
use crate::exposed::Exposure;
use crate::pages::{Pages, Usage};

/// A GPU's heap has 8 MiB unless it is given more.
const BYTES: usize = 1 << 30;

/// So much that a checked kernel has freed is kept from being used again, so that a late use shows.
const RESTING_BYTES: usize = 16 << 20;
/// A checked kernel's blocks have at least this much room after them.
const MARGIN_BYTES: u64 = 16;

/// What `malloc` has handed out.
#[derive(Clone)]
pub struct Block {
    pub range: Range<usize>,
    pub is_freed: bool,
    /// The logarithm of its room.
    class: usize,
}

struct Heap {
    start: usize,
    /// What has never been used starts here.
    fresh: usize,
    /// The starts of the blocks that can be used again, by their class.
    vacant: [Vec<usize>; 32],
    resting: VecDeque<Block>,
    resting_bytes: usize,
    /// What is in use, as it was asked for.
    used_bytes: usize,
    blocks: BTreeMap<usize, Block>,
}

static HEAP: Mutex<Option<Heap>> = Mutex::new(None);

/// A new block, if there is room and no more than `limit` bytes are then in use.
pub fn allocate(
    bytes: u64,
    alignment: u64,
    limit: usize,
    is_checked: bool,
) -> Option<Range<usize>> {
    let room =
        bytes.saturating_add(if is_checked { MARGIN_BYTES } else { 0 }).max(alignment).max(16);
    let room = usize::try_from(room).ok().filter(|&it| it <= BYTES)?.next_power_of_two();
    let mut heap = HEAP.lock();
    if heap.is_none() {
        let start = Pages::new(BYTES, Usage::Sparse).ok()?.leak();
        // SAFETY: the pages are never freed.
        std::mem::forget(unsafe { Exposure::new(start..start + BYTES) });
        let (vacant, resting, resting_bytes, used_bytes, blocks) = Default::default();
        *heap =
            Some(Heap { start, fresh: start, vacant, resting, resting_bytes, used_bytes, blocks });
    }
    let (heap, class) = (
        heap.as_mut().filter(|it| it.used_bytes + bytes as usize <= limit)?,
        room.ilog2() as usize,
    );
    let start = heap.vacant[class].pop().or_else(|| {
        let start = Some(heap.fresh.next_multiple_of(room.min(4096)))
            .filter(|it| it + room <= heap.start + BYTES)?;
        heap.fresh = start + room;
        Some(start)
    })?;
    let range = start..start + bytes as usize;
    heap.used_bytes += range.len();
    heap.blocks.insert(start, Block { range: range.clone(), is_freed: false, class });
    Some(range)
}

/// Gives the bytes of the block, unless the address was not that of one in use.
pub fn free(address: usize, is_checked: bool) -> Option<Range<usize>> {
    let mut heap = HEAP.lock();
    let heap = heap.as_mut()?;
    let block = heap.blocks.get_mut(&address).filter(|block| !block.is_freed)?;
    let range = block.range.clone();
    block.is_freed = true;
    heap.used_bytes -= range.len();
    unwritten::exempt(block.range.clone());
    heap.resting_bytes += 1 << block.class;
    heap.resting.push_back(block.clone());
    while heap.resting_bytes > if is_checked { RESTING_BYTES } else { 0 }
        && let Some(block) = heap.resting.pop_front()
    {
        heap.resting_bytes -= 1 << block.class;
        heap.vacant[block.class].push(block.range.start);
    }
    Some(range)
}

/// For an address in the heap, the block whose room it is in or after.
pub fn find(address: usize) -> Option<Block> {
    let heap = HEAP.lock();
    let heap = heap.as_ref().filter(|heap| address.wrapping_sub(heap.start) < BYTES)?;
    heap.blocks.range(..=address).next_back().map(|it| it.1.clone())
}
