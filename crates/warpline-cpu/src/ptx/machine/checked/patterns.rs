//! Turns the addresses of a group into the checker's touches.
//!
//! Where they are linear in the thread's index, the touches are the same for every block and every round
//! of a loop, apart from where they start. So those are kept.

use warpline_ptx::{Access, Register, Space, WARP};

use super::super::Machine;
use super::super::access::address_in;
use crate::check::{Threads, Touch};
use crate::mask::Mask;
use crate::ptx::registers::Form;

const KEPT: usize = 61;

/// The accesses of a group, counted from its first thread's address.
#[derive(Clone, Default)]
pub struct Pattern {
    pub touches: Vec<Touch>,
    /// The least and the greatest offset.
    pub reach: [i64; 2],
    /// Each bit that any offset has.
    pub bits: u64,
    /// Whether the addresses rise, so that no two are the same.
    pub rises: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Key {
    steps: [i64; 3],
    bytes: usize,
    is_narrow: bool,
    lanes: [u32; 32],
}

/// The last one is for addresses that are not linear.
pub struct Patterns(Vec<(Option<Key>, Pattern)>);

impl Patterns {
    pub fn new() -> Self {
        Self(vec![Default::default(); KEPT + 1])
    }

    /// That of the running threads' accesses of so many bytes.
    #[inline(always)]
    pub fn of(
        &mut self,
        machine: &mut Machine<'_, '_>,
        access: &Access,
        address: Register,
        bytes: usize,
    ) -> &Pattern {
        let (cell, mask) = (&machine.registers.cells[address as usize], &machine.active.mask);
        let is_narrow = !cell.is_wide || access.space == Space::Shared;
        let (steps, span) = (cell.value.steps, mask.span());
        let key = (cell.form != Form::Lanes).then_some(Key {
            steps,
            bytes,
            is_narrow,
            lanes: mask.lanes,
        });
        let mixed = [
            steps[0] as u64,
            steps[1] as u64,
            mask.lanes[span.start].into(),
            (span.start << 8 | span.end) as u64,
        ];
        let mixed =
            mixed.iter().fold(0, |all: u64, it| all.wrapping_mul(0x9e37_79b9).wrapping_add(*it));
        let (known, pattern) =
            &mut self.0[if key.is_some() { (mixed % KEPT as u64) as usize } else { KEPT }];
        if key.is_none() || *known != key {
            pattern.gather(machine, access.space, address, bytes, is_narrow);
            *known = key;
        }
        pattern
    }
}

impl Pattern {
    #[inline(always)]
    fn gather(
        &mut self,
        machine: &mut Machine<'_, '_>,
        space: Space,
        address: Register,
        bytes: usize,
        is_narrow: bool,
    ) {
        let (column, mask): (_, Mask) = (machine.column(address), machine.active.mask);
        let first = machine.registers.get(column, mask.first_thread());
        self.touches.clear();
        (self.reach, self.bits, self.rises) = ([0; 2], 0, true);
        let (mut before, mut lanes_before, mut first_touch, mut last) = ([0; WARP], 0, 0, -1);
        for warp in mask.span().filter(|&warp| mask.lanes[warp] != 0) {
            let (lanes, values) = (mask.lanes[warp], machine.registers.warp(column, warp));
            let (mut offsets, mut lane) = ([0; WARP], 0);
            while lane < WARP {
                let offset = address_in(space, column.is_wide, values[lane].wrapping_sub(first), 0);
                let offset = if is_narrow { offset as i32 as i64 } else { offset as i64 };
                offsets[lane] = if lanes >> lane & 1 == 1 { offset } else { 0 };
                self.reach = [self.reach[0].min(offsets[lane]), self.reach[1].max(offsets[lane])];
                (self.bits, lane) = (self.bits | offsets[lane] as u64, lane + 1);
            }
            if lanes == lanes_before
                && offsets == before
                && self.touches[first_touch..].iter().all(|it| !it.is_row)
            {
                self.touches[first_touch..]
                    .iter_mut()
                    .for_each(|touch| touch.threads.warps |= 1 << warp);
                self.rises = false;
                continue;
            }
            (first_touch, lanes_before, before) = (self.touches.len(), lanes, offsets);
            let mut rises = true;
            for lane in warpline_ptx::warp::lanes(lanes) {
                rises &= offsets[lane] > last || lane == lanes.trailing_zeros() as usize;
                self.rises &= offsets[lane] > std::mem::replace(&mut last, offsets[lane]);
            }
            self.add_warp(warp, lanes, &offsets, rises.then_some(bytes));
        }
    }

    /// With a size, the offsets rise, and may make rows.
    #[inline(always)]
    fn add_warp(
        &mut self,
        warp: usize,
        mut lanes: u32,
        offsets: &[i64; WARP],
        bytes: Option<usize>,
    ) {
        while lanes != 0 {
            let first = lanes.trailing_zeros() as usize % WARP;
            let (offset, mut same, mut lane) = (offsets[first], 1 << first, first + 1);
            while let Some(bytes) = bytes
                && lane < WARP
                && lanes >> lane & 1 == 1
                && offsets[lane].wrapping_sub(offsets[lane - 1]) == bytes as i64
            {
                (same, lane) = (same | 1 << lane, lane + 1);
            }
            let is_row = lane > first + 1;
            lane = if bytes.is_some() { WARP } else { 0 };
            while lane < WARP {
                (same, lane) = (same | u32::from(offsets[lane] == offset) << lane, lane + 1);
            }
            self.touches.push(Touch {
                offset: offset as usize,
                threads: Threads::of_warp(warp, same & lanes),
                is_row,
            });
            lanes &= !same;
        }
    }
}
