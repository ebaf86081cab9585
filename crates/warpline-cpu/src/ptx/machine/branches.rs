//! How groups part and meet at branches.
//!
//! Always running the earliest group would starve a thread that others spin on. So a group that reads
//! the same values in two rounds of a loop steps aside, and so does any that has looped for long.

use warpline_ptx::{Action, Register};
use warpline_types::FaultKind;

use super::{Group, Machine, Outcome};
use crate::mask::Mask;

/// The rounds of loops after which a group steps aside.
pub const FUEL: i32 = if cfg!(fuzzing) { 1 << 6 } else { 1 << 18 };
/// A round that read what others may write counts as so many.
const POLLING_ROUND: i32 = 256;

impl Machine<'_, '_> {
    /// Tells whether the group goes on there, as no other has to go first.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn jump(&mut self, target: usize) -> bool {
        let key = self.key(target);
        if target <= self.step && self.steps_aside() {
            self.block.aside.push(Group { key, mask: self.active.mask });
            return false;
        }
        self.step = target;
        match self.block.ready.last() {
            Some(other) if other.key < key => {
                self.block.make_ready(key, &self.active.mask);
                return false;
            }
            Some(other) if other.key == key => {
                self.active.mask.add(&other.mask);
                self.block.ready.truncate(self.block.ready.len() - 1);
                self.note_mask();
            }
            _ => {}
        }
        true
    }

    /// Ends a round of a loop.
    #[inline(always)]
    pub(super) fn steps_aside(&mut self) -> bool {
        let [now, before, anchor, rounds] = self.polled;
        if now != 0 {
            // A wait may have inner loops. Brent's method finds its period, however long.
            let is_repeated = now == before || now == anchor;
            let rounds = if is_repeated { 0 } else { rounds + 1 };
            let anchor = if rounds.is_power_of_two() { now } else { anchor };
            self.polled = [0, now, anchor, rounds];
            self.fuel = if is_repeated { 0 } else { self.fuel - POLLING_ROUND };
        }
        self.fuel -= 1;
        let is_spent = self.fuel < 0;
        if is_spent {
            self.fuel = FUEL;
        }
        is_spent
    }

    /// Notes a value that another thread may change.
    #[inline(always)]
    pub(super) fn note_poll(&mut self, address: u64, value: u64) {
        let mixed = (self.polled[0].rotate_left(23) ^ address).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.polled[0] = (mixed ^ value).wrapping_mul(0xbf58_476d_1ce4_e5b9) | 1;
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn branch(&mut self, test: Register, [taken, otherwise]: [usize; 2]) -> bool {
        let target = match self.registers.uniform(test) {
            Some(value) => [otherwise, taken][value as usize & 1],
            None => {
                let chosen = self.registers.test(test, &self.active, &self.launch.geometry);
                self.part(chosen, [taken, otherwise])
            }
        };
        self.jump(target)
    }

    /// Sends away those of the running threads that go to the later target, and gives the earlier.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn part(&mut self, chosen: Mask, [taken, otherwise]: [usize; 2]) -> usize {
        let mut others = self.active.mask;
        others.remove(&chosen);
        match (chosen.is_empty(), others.is_empty()) {
            (true, _) => otherwise,
            (_, true) => taken,
            _ => {
                let (first, last) =
                    if taken > otherwise { (&others, &chosen) } else { (&chosen, &others) };
                self.active.mask = *first;
                self.send(taken.max(otherwise), last);
                self.note_mask();
                taken.min(otherwise)
            }
        }
    }

    /// Sends threads that have left the running group to an instruction.
    #[cfg_attr(optimised, inline(always))]
    fn send(&mut self, target: usize, mask: &Mask) {
        match self.code.steps[target].action {
            // The others are then whole again.
            Action::Exit => self.block.alive.remove(mask),
            _ if target <= self.step && self.steps_aside() => {
                self.block.aside.push(Group { key: self.key(target), mask: *mask })
            }
            _ => self.block.make_ready(self.key(target), mask),
        }
    }

    pub(super) fn switch(&mut self, index: Register, targets: &[usize]) -> Outcome {
        let mut rest = self.active.mask;
        while !rest.is_empty() {
            let (index, mask) = self.take_alike(index, &mut rest);
            let Some(&target) = targets.get(index as usize) else {
                let what = format!("a branch to target {index} of {}", targets.len());
                return Err(self.fault(FaultKind::OutOfBounds, mask.first_thread(), what));
            };
            self.send(target, &mask);
        }
        Ok(())
    }
}
