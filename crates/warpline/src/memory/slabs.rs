//! Where the pool's blocks come from. Most are one driver allocation each. A driver that spends a
//! whole granule on any allocation gets its small blocks cut from shared slabs instead.
//!
//! Such a block is the slab's memory with an offset, as a view is. It has no driver object of its
//! own: NVIDIA's OpenCL crashes when one thread makes a sub-buffer while another uses its sibling.

use crate::backend::{RawMemory, Space};
use crate::device::DeviceState;
use crate::error::Result;
use crate::sync::Mutex;

/// This many small blocks are still allocated alone, as a driver launches faster with whole
/// allocations than with offsets.
const SMALL_BLOCKS_ALONE: usize = 32;

/// No driver asks a larger alignment of a sub-buffer.
const MIN_SLOT_BYTES: usize = 512;

/// A block's allocation, and its offset there.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub memory: RawMemory,
    pub start: usize,
}

struct Slab {
    memory: RawMemory,
    slot_bytes: usize,
    vacant: Vec<usize>,
}

#[derive(Default)]
struct State {
    slabs: Vec<Slab>,
    alone: usize,
}

/// The lock is never held over a driver call.
#[derive(Default)]
pub(super) struct Slabs(Mutex<State>);

/// The size of a slab, if a block of `bytes` may share one.
fn slab_bytes(device: &DeviceState, space: Space, bytes: usize) -> Option<usize> {
    device
        .backend
        .allocation_granule()
        .filter(|granule| space == Space::Device && bytes <= granule / 2)
}

impl Slabs {
    pub fn allocate(&self, device: &DeviceState, space: Space, bytes: usize) -> Result<Place> {
        let fetch = |bytes| {
            let memory = device.health.call(|| device.backend.allocate(space, bytes))?;
            Ok(Place { memory, start: 0 })
        };
        let Some(slab_bytes) = slab_bytes(device, space, bytes) else { return fetch(bytes) };
        let slot_bytes = bytes.next_power_of_two().max(MIN_SLOT_BYTES);
        let mut state = self.0.lock();
        if state.alone < SMALL_BLOCKS_ALONE {
            state.alone += 1;
            drop(state);
            return fetch(bytes).inspect_err(|_| self.0.lock().alone -= 1);
        }
        let mut fitting = state.slabs.iter_mut().filter(|slab| slab.slot_bytes == slot_bytes);
        if let Some(place) =
            fitting.find_map(|slab| Some(Place { memory: slab.memory, start: slab.vacant.pop()? }))
        {
            return Ok(place);
        }
        drop(state);
        let first = fetch(slab_bytes)?;
        let vacant = (slot_bytes..slab_bytes).step_by(slot_bytes).rev().collect();
        self.0.lock().slabs.push(Slab { memory: first.memory, slot_bytes, vacant });
        Ok(first)
    }

    /// Takes back a block that no work uses. Returns the size of its allocation if that is now to
    /// be freed.
    pub fn vacate(
        &self,
        device: &DeviceState,
        space: Space,
        place: Place,
        bytes: usize,
    ) -> Option<usize> {
        let Some(slab_bytes) = slab_bytes(device, space, bytes) else { return Some(bytes) };
        let mut state = self.0.lock();
        let Some(index) = state.slabs.iter().position(|slab| slab.memory == place.memory) else {
            state.alone -= 1;
            return Some(bytes);
        };
        let slab = &mut state.slabs[index];
        slab.vacant.push(place.start);
        (slab.vacant.len() == slab_bytes / slab.slot_bytes).then(|| {
            state.slabs.swap_remove(index);
            slab_bytes
        })
    }
}
