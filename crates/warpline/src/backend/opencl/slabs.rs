//! Cuts small SVM blocks out of larger ones, for NVIDIA's driver, which spends 2 MiB on each.
//!
//! A slab holds slots of one size. A block's handle is a sub-buffer of its slab's, and a slab goes
//! back to the driver with its last block.

use super::device::Shared;
use super::driver::lock;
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
    /// The offsets of the slots that are not in use.
    vacant: Vec<usize>,
}

/// A block of at most [`MAX_BYTES`], whose contents are undefined.
pub(super) fn allocate(device: &Shared, bytes: usize) -> Result<RawMemory> {
    let slot_bytes = bytes.max(device.facts.sub_buffer_alignment).next_power_of_two();
    let vacancy = lock(&device.slabs)
        .iter_mut()
        .filter(|slab| slab.slot_bytes == slot_bytes)
        .find_map(|slab| Some((slab.memory, slab.vacant.pop()?)));
    let (memory, offset) = match vacancy {
        Some(vacancy) => vacancy,
        None => {
            let memory = shared_virtual_memory(device, 0, SLAB_BYTES)?;
            let vacant = (1..SLAB_BYTES / slot_bytes).rev().map(|slot| slot * slot_bytes).collect();
            lock(&device.slabs).push(Slab { memory, slot_bytes, vacant });
            (memory, 0)
        }
    };
    let address = memory.address + offset as u64;
    // SAFETY: the slot that was taken keeps the slab alive.
    let buffer = unsafe { sub_buffer(Region { memory, offset, bytes }) };
    buffer.map(|buffer| RawMemory { address, ..buffer_memory(buffer) }).inspect_err(|_| {
        // SAFETY: nothing has used the slot.
        let _ = unsafe { release(device, address) };
    })
}

/// Gives back the slot at `address`, and says whether there is one.
///
/// # Safety
/// No work uses that block, and its sub-buffer has been released.
pub(super) unsafe fn release(device: &Shared, address: u64) -> Result<bool> {
    let mut slabs = lock(&device.slabs);
    let offset_in = |slab: &Slab| address.wrapping_sub(slab.memory.address);
    let Some(index) = slabs.iter().position(|slab| offset_in(slab) < SLAB_BYTES as u64) else {
        return Ok(false);
    };
    let slab = &mut slabs[index];
    slab.vacant.push(offset_in(slab) as usize);
    if slab.vacant.len() == SLAB_BYTES / slab.slot_bytes {
        let memory = slabs.swap_remove(index).memory;
        drop(slabs);
        // SAFETY: none of its slots is in use.
        unsafe { free(device, Space::Device, memory) }?;
    }
    Ok(true)
}
