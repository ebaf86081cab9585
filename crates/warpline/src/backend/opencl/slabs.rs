//! Cuts small SVM blocks out of larger ones, for NVIDIA's driver, which spends 2 MiB on each.
//!
//! A slab holds slots of one size. A block's handle is a sub-buffer of its slab's, and a slab goes
//! back to the driver with its last block. Its sub-buffers are kept until then, so that none is
//! released while another thread uses a sibling.

use super::device::Shared;
use super::driver::lock;
use super::handle::MemoryHandle;
use super::memory::{buffer_memory, free, shared_virtual_memory};
use super::views::sub_buffer;
use crate::backend::{RawMemory, Region, Space};
use crate::error::Result;

const SLAB_BYTES: usize = 2 << 20;

/// The largest block that shares a slab.
pub(super) const MAX_BYTES: usize = SLAB_BYTES / 2;

pub(super) struct Slab {
    memory: RawMemory,
    slot_bytes: usize,
    /// The slots that are not in use. One that never was has no handle yet.
    vacant: Vec<RawMemory>,
}

/// A block of at most [`MAX_BYTES`], whose contents are undefined.
pub(super) fn allocate(device: &Shared, bytes: usize) -> Result<RawMemory> {
    let slot_bytes = bytes.max(device.facts.sub_buffer_alignment).next_power_of_two();
    let vacancy = lock(&device.slabs)
        .iter_mut()
        .filter(|slab| slab.slot_bytes == slot_bytes)
        .find_map(|slab| Some((slab.memory, slab.vacant.pop()?)));
    let (memory, slot) = match vacancy {
        Some(vacancy) => vacancy,
        None => {
            let memory = shared_virtual_memory(device, 0, SLAB_BYTES)?;
            let slot = |index| RawMemory {
                address: memory.address + (index * slot_bytes) as u64,
                ..RawMemory::default()
            };
            let vacant = (1..SLAB_BYTES / slot_bytes).rev().map(slot).collect();
            lock(&device.slabs).push(Slab { memory, slot_bytes, vacant });
            (memory, slot(0))
        }
    };
    if slot.handle != 0 {
        return Ok(slot);
    }
    let region =
        Region { memory, offset: (slot.address - memory.address) as usize, bytes: slot_bytes };
    let slabs = lock(&device.slabs);
    // SAFETY: the slot that was taken keeps the slab alive.
    let buffer = unsafe { sub_buffer(region) };
    drop(slabs);
    buffer.map(|buffer| RawMemory { address: slot.address, ..buffer_memory(buffer) }).inspect_err(
        |_| {
            // SAFETY: nothing has used the slot.
            let _ = unsafe { release(device, slot) };
        },
    )
}

/// Takes a block back with its handle, and says whether it is a slab's.
///
/// # Safety
/// No work uses the block.
pub(super) unsafe fn release(device: &Shared, block: RawMemory) -> Result<bool> {
    let mut slabs = lock(&device.slabs);
    let holds = |slab: &Slab| block.address.wrapping_sub(slab.memory.address) < SLAB_BYTES as u64;
    let Some(index) = slabs.iter().position(holds) else { return Ok(false) };
    let slab = &mut slabs[index];
    slab.vacant.push(block);
    if slab.vacant.len() == SLAB_BYTES / slab.slot_bytes {
        let slab = slabs.swap_remove(index);
        drop(slabs);
        // SAFETY: none of its slots is in use, and each handle is a count of ours.
        unsafe {
            for slot in slab.vacant.iter().filter(|slot| slot.handle != 0) {
                drop(MemoryHandle::adopt(slot.handle as _));
            }
            free(device, Space::Device, slab.memory)?;
        }
    }
    Ok(true)
}
