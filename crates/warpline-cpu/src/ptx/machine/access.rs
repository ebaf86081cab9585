//! Loads, stores and atomic operations, one thread at a time. [`rows`](super::rows) is quicker where
//! the addresses are regular.

use warpline_ptx::{Access, Atomic, Register, Space, WARP};
use warpline_types::FaultKind;

use super::{Machine, Outcome};
use crate::fault::Fault;
use crate::ptx::memory::{local_offset, strong};

/// No local address is lower, so that a null pointer is outside.
pub const FIRST_LOCAL_BYTE: u64 = 16;

/// Where some bytes are.
#[derive(Clone, Copy)]
pub enum Location {
    /// Also tells whether other workers can reach them.
    Host(*mut u8, bool),
    /// At this offset in the thread's local memory.
    Local(usize),
}

/// Some spaces have addresses of 32 bits, whatever register holds them.
#[inline(always)]
pub fn address_in(space: Space, is_wide: bool, base: u64, offset: i64) -> u64 {
    let address = base.wrapping_add(offset as u64);
    if is_wide && !matches!(space, Space::Shared) { address } else { address as u32 as u64 }
}

impl Machine<'_, '_> {
    /// Checks an access whose address must be a multiple of `alignment`, which is a power of two.
    #[inline(always)]
    pub(super) fn locate(
        &mut self,
        thread: usize,
        space: Space,
        address: u64,
        [bytes, alignment]: [usize; 2],
        writes: bool,
    ) -> Outcome<Location> {
        let (recent, window) = &self.recent;
        match window.find(address, bytes as u64, writes) {
            Some(host) if *recent as u8 == space as u8 && address & (alignment as u64 - 1) == 0 => {
                Ok(Location::Host(host, window.is_global))
            }
            _ => self.look_up(thread, space, address, [bytes, alignment], writes),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        thread: usize,
        space: Space,
        address: u64,
        [bytes, alignment]: [usize; 2],
        writes: bool,
    ) -> Outcome<Location> {
        let access = || Fault::access(if writes { "write" } else { "read" }, bytes);
        let location = match local_offset(space, address) {
            Some(offset) if self.has_local(offset, bytes) => Location::Local(offset as usize),
            Some(offset) => {
                let size = self.block.frames[self.frame].local_end - FIRST_LOCAL_BYTE;
                let offset = i64::from(offset as i32) - FIRST_LOCAL_BYTE as i64;
                let what = format!(
                    "out-of-bounds {} at byte {offset} of local memory, which has {size}",
                    access()
                );
                return Err(self.fault(FaultKind::OutOfBounds, thread, what).with_index(offset));
            }
            None => {
                let window = self.memory.window(self.shared, space, address, bytes as u64, writes);
                let Some((window, host)) =
                    window.and_then(|it| Some((it, it.find(address, bytes as u64, writes)?)))
                else {
                    return Err(self.memory.refusal(
                        self.actor(thread),
                        space,
                        address,
                        bytes as u64,
                        writes,
                    ));
                };
                self.recent = (space, window);
                Location::Host(host, window.is_global)
            }
        };
        if address & (alignment as u64 - 1) != 0 {
            let what = format!(
                "misaligned {} at address {address:#x}, which is not a multiple of {alignment}",
                access()
            );
            return Err(self.fault(FaultKind::Misaligned, thread, what));
        }
        Ok(location)
    }

    #[inline(always)]
    pub(super) fn has_local(&self, offset: u64, bytes: usize) -> bool {
        offset >= FIRST_LOCAL_BYTE
            && offset.saturating_add(bytes as u64) <= self.block.frames[self.frame].local_end
    }

    /// The index in the block's local memory of a thread's word that has this byte.
    #[inline(always)]
    pub(super) fn local_word(&self, offset: usize, thread: usize) -> usize {
        offset / 4 * self.launch.geometry.warps * WARP + thread
    }

    /// Reads up to 8 bytes, `skipped` after the start of an access that has been checked.
    #[inline(always)]
    pub(super) fn read_element(
        &self,
        thread: usize,
        location: Location,
        skipped: usize,
        bytes: usize,
    ) -> u64 {
        match location {
            // SAFETY: `locate` found these bytes, and the kernel has no race on them.
            Location::Host(host, _) => unsafe {
                let host = host.wrapping_add(skipped);
                match bytes {
                    4 => *host.cast::<u32>() as u64,
                    8 => *host.cast::<u64>(),
                    2 => *host.cast::<u16>() as u64,
                    _ => *host as u64,
                }
            },
            Location::Local(offset) => {
                let word = |offset: usize| self.block.local[self.local_word(offset, thread)] as u64;
                match (offset + skipped, bytes) {
                    (offset, 8) => word(offset) | word(offset + 4) << 32,
                    (offset, _) => word(offset) >> (offset % 4 * 8) & ((1 << (8 * bytes)) - 1),
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn write_element(
        &mut self,
        thread: usize,
        location: Location,
        skipped: usize,
        bytes: usize,
        value: u64,
    ) {
        match location {
            // SAFETY: `locate` found these bytes to be writable, and the kernel has no race on them.
            Location::Host(host, _) => unsafe {
                let host = host.wrapping_add(skipped);
                match bytes {
                    4 => *host.cast() = value as u32,
                    8 => *host.cast() = value,
                    2 => *host.cast() = value as u16,
                    _ => *host = value as u8,
                }
            },
            Location::Local(offset) => {
                let (offset, mask) = (offset + skipped, u32::MAX >> (32 - 8 * bytes.min(4)));
                let (low, high) =
                    (self.local_word(offset, thread), self.local_word(offset + 4, thread));
                let (shift, local) = (offset % 4 * 8, &mut *self.block.local);
                local[low] = local[low] & !(mask << shift) | (value as u32 & mask) << shift;
                if bytes == 8 {
                    local[high] = (value >> 32) as u32;
                }
            }
        }
    }

    /// Reads 1, 2, 4, 8 or 16 bytes from a multiple of that, as one access that other workers cannot tear.
    pub(super) fn read_value(
        &mut self,
        thread: usize,
        space: Space,
        address: u64,
        bytes: usize,
    ) -> Outcome<u128> {
        let location = self.locate(thread, space, address, [bytes; 2], false)?;
        Ok(match location {
            // SAFETY: `locate` has checked the bytes and their alignment.
            Location::Host(host, true) => unsafe { strong::load(host, bytes) },
            _ => self.read_own(thread, location, bytes),
        })
    }

    pub(super) fn read_own(&self, thread: usize, location: Location, bytes: usize) -> u128 {
        let high = if bytes == 16 { self.read_element(thread, location, 8, 8) } else { 0 };
        u128::from(high) << 64 | u128::from(self.read_element(thread, location, 0, bytes.min(8)))
    }

    /// Writes likewise.
    pub(super) fn write_value(
        &mut self,
        thread: usize,
        space: Space,
        address: u64,
        bytes: usize,
        value: u128,
    ) -> Outcome {
        match self.locate(thread, space, address, [bytes; 2], true)? {
            // SAFETY: `locate` has checked the bytes and their alignment.
            Location::Host(host, true) => unsafe { strong::store(host, bytes, value) },
            location => self.write_own(thread, location, bytes, value),
        }
        Ok(())
    }

    pub(super) fn write_own(
        &mut self,
        thread: usize,
        location: Location,
        bytes: usize,
        value: u128,
    ) {
        self.write_element(thread, location, 0, bytes.min(8), value as u64);
        if bytes == 16 {
            self.write_element(thread, location, 8, 8, (value >> 64) as u64);
        }
    }

    /// Changes a value that has been located for writing, and gives the old one.
    pub(super) fn update(
        &mut self,
        thread: usize,
        location: Location,
        atomic: &Atomic,
        [b, c]: [u128; 2],
    ) -> u128 {
        let Atomic { bytes, ref update, .. } = *atomic;
        if let Location::Host(host, true) = location {
            // SAFETY: `locate` has checked the bytes and their alignment.
            return unsafe { strong::update(host, bytes, |old| update(old, b, c, true)) };
        }
        let old = self.read_own(thread, location, bytes);
        self.write_own(thread, location, bytes, update(old, b, c, false));
        old
    }

    pub(super) fn atomic(
        &mut self,
        atomic: &Atomic,
        inputs: &[Register],
        outputs: &[Register],
    ) -> Outcome {
        let (is_wide, &Atomic { space, bytes, .. }) =
            (self.registers.cells[inputs[0] as usize].is_wide, atomic);
        let join = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
        self.has_written |= outputs.is_empty();
        self.per_thread(
            inputs,
            outputs,
            &mut |machine, thread, &[address, a, b, c, d, ..], results| {
                let address = address_in(space, is_wide, address, 0);
                let location = machine.locate(thread, space, address, [bytes; 2], true)?;
                let operands =
                    if bytes == 16 { [join(a, b), join(c, d)] } else { [a.into(), b.into()] };
                let old = machine.update(thread, location, atomic, operands);
                (results[0], results[1]) = (old as u64, (old >> 64) as u64);
                if !outputs.is_empty() {
                    machine.note_poll(address, results[0] ^ results[1]);
                }
                Ok(())
            },
        )
    }

    /// Gives the values of one strong load.
    pub(super) fn load_strong(
        &mut self,
        thread: usize,
        access: &Access,
        address: u64,
        values: &mut [u64],
    ) -> Outcome {
        let size = access.element_bytes;
        for (index, values) in values.chunks_mut(16 / size).enumerate() {
            let address = address.wrapping_add(16 * index as u64);
            let all = self.read_value(thread, access.space, address, size * values.len())?;
            self.note_poll(address, all as u64 ^ (all >> 64) as u64);
            for (index, value) in values.iter_mut().enumerate() {
                *value = (all >> (8 * size * index)) as u64 & u64::MAX >> (64 - 8 * size);
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn access_strongly(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
    ) -> Outcome {
        if access.space == Space::Shared {
            // No other worker reaches it, so only a loop that polls can tell this from a plain access.
            self.transfer_plainly(access, address, values, stores)?;
            for &value in values.iter().filter(|_| !stores) {
                let (column, threads) = (self.column(value), self.active.mask.threads());
                let mix = |all: u64, thread| {
                    all.wrapping_mul(0x100_0000_01b3) ^ self.registers.get(column, thread)
                };
                self.note_poll(access.offset as u64, threads.fold(0, mix));
            }
            return Ok(());
        }
        let (is_wide, Access { space, offset, element_bytes: size, .. }) =
            (self.registers.cells[address as usize].is_wide, *access);
        let (mut inputs, count) = ([address; 9], values.len());
        if !stores {
            return self.per_thread(
                &inputs[..1],
                values,
                &mut |machine, thread, operands, results| {
                    machine.load_strong(
                        thread,
                        access,
                        address_in(space, is_wide, operands[0], offset),
                        &mut results[..count],
                    )
                },
            );
        }
        inputs[1..=count].copy_from_slice(values);
        self.per_thread(&inputs[..=count], &[], &mut |machine, thread, operands, _| {
            let address = address_in(space, is_wide, operands[0], offset);
            operands[1..=count].chunks(16 / size).enumerate().try_for_each(|(index, values)| {
                let add = |all: u128, value: &u64| {
                    all << (8 * size) | u128::from(value & u64::MAX >> (64 - 8 * size))
                };
                let (address, all) =
                    (address.wrapping_add(16 * index as u64), values.iter().rfold(0, add));
                machine.write_value(thread, space, address, size * values.len(), all)
            })
        })
    }
}
