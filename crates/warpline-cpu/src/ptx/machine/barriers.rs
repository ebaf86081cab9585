//! The barriers of a block and of a cluster, and `mbarrier`s. A thread that has ended counts as
//! having arrived.

use warpline_ptx::mbarrier::{self, Step};
use warpline_ptx::{Barrier as Kind, Register, Space, WARP};
use warpline_types::FaultKind;

use super::access::address_in;
use super::{Block, Event, Machine, Outcome, Wait};
use crate::fault::Fault;
use crate::mask::Mask;

const BARRIERS: usize = 16;

#[derive(Clone)]
pub struct Barrier {
    arrived: Mask,
    /// How many threads it waits for, or 0 for all.
    expected: usize,
    /// How many of those that arrived had a true predicate.
    count: u32,
}

impl Block {
    /// Lets all go on if every thread of a cluster has arrived, and tells whether they had.
    pub fn pass_cluster_barrier(blocks: &mut [Self]) -> bool {
        let has_arrived =
            |block: &Self| block.at_cluster_barrier.has_common(&block.alive, &block.alive);
        let is_complete = blocks.iter().all(has_arrived);
        for block in blocks.iter_mut().filter(|_| is_complete) {
            block.at_cluster_barrier = Mask::NONE;
            for group in block.release(Wait::Cluster, &|_, lanes| lanes) {
                block.make_ready(group.key, &group.mask);
            }
        }
        is_complete
    }
}

impl Machine<'_, '_> {
    /// Tells whether the group goes on.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn barrier(&mut self, kind: Kind, inputs: &[Register]) -> Outcome<bool> {
        let operands = (self.registers.uniform(inputs[0]), self.registers.uniform(inputs[1]));
        let is_plain = matches!((kind, operands), (Kind::Wait, (Some(0..16), Some(0))));
        if is_plain && self.active.mask.has_common(&self.block.alive, &self.block.alive) {
            return Ok(true);
        }
        self.arrive(kind, inputs)
    }

    #[inline(never)]
    fn arrive(&mut self, kind: Kind, inputs: &[Register]) -> Outcome<bool> {
        let (columns, group) = (self.columns(&inputs[..2]), self.running());
        let true_in = inputs
            .get(2)
            .map_or(Mask::NONE, |&it| self.registers.test(it, &self.active, &self.launch.geometry));
        let operands = |(warp, lanes): (usize, u32)| {
            let thread = WARP * warp + lanes.trailing_zeros() as usize;
            (thread, [0, 1].map(|index| self.registers.get(columns[index], thread) as usize))
        };
        let arrivals: Vec<_> = group.mask.warps().map(operands).collect();
        self.block
            .barriers
            .resize(BARRIERS, Barrier { arrived: Mask::NONE, expected: 0, count: 0 });
        for (thread, [number, expected]) in arrivals {
            let warp = thread / WARP;
            let Some(barrier) = self.block.barriers.get_mut(number) else {
                let what = format!("barrier {number}, but a block has {BARRIERS}");
                return Err(self.fault(FaultKind::OutOfBounds, thread, what));
            };
            let lanes = Mask::of_warp(warp, group.mask.lanes[warp]);
            barrier.arrived.add(&lanes);
            (barrier.expected, barrier.count) =
                (expected, barrier.count + true_in.lanes[warp].count_ones());
            if kind != Kind::Arrive {
                self.block.wait(Wait::Barrier(number), group.key, &lanes);
            } else {
                self.report(|| Event::Arrived(number, lanes));
            }
            self.try_to_pass(number);
            self.enter(&group);
        }
        Ok(kind == Kind::Arrive)
    }

    /// A warp counts once all its threads have arrived. This changes the running group.
    fn try_to_pass(&mut self, number: usize) {
        let (barrier, alive) = (&mut self.block.barriers[number], self.block.alive);
        let is_there = |warp: usize, lanes: u32| alive.lanes[warp] & !lanes == 0;
        let is_complete = match barrier.expected {
            0 => barrier.arrived.has_common(&alive, &alive),
            expected => {
                WARP * barrier.arrived.warps().filter(|&(warp, it)| is_there(warp, it)).count()
                    >= expected
            }
        };
        if !is_complete {
            return;
        }
        let passed =
            barrier.arrived.take(|warp, lanes| if is_there(warp, lanes) { lanes } else { 0 });
        let (count, is_for_all) = (std::mem::take(&mut barrier.count), barrier.expected == 0);
        let groups = self.block.release(Wait::Barrier(number), &|warp, _| passed.lanes[warp]);
        if !groups.is_empty() {
            self.report(|| Event::Passed { number, is_for_all, groups: groups.clone() });
        }
        for group in groups {
            self.enter(&group);
            self.instruction().outputs.iter().for_each(|&output| self.set(output, count.into()));
            self.block.make_ready(group.key + 1, &group.mask);
        }
    }

    /// Lets the waiting threads go on that can, now that no other is ready.
    #[inline(never)]
    pub(super) fn settle(&mut self) {
        self.settle_warps();
        (0..self.block.barriers.len()).for_each(|number| self.try_to_pass(number));
    }

    pub(super) fn wait_for_cluster(&mut self) -> bool {
        let (mut passing, arrived) = (self.active.mask, self.block.at_cluster_barrier);
        let waiting = passing.take(|warp, _| arrived.lanes[warp]);
        if waiting.is_empty() {
            return true;
        } else if !passing.is_empty() {
            self.block.make_ready(self.key(self.step + 1), &passing);
        }
        self.block.wait(Wait::Cluster, self.key(self.step), &waiting);
        false
    }

    /// The fault of a block whose threads all wait.
    #[cold]
    pub fn deadlock(&mut self) -> Fault {
        // Lanes that wait for their warp are more likely the cause than those at a barrier.
        let mut waiting = std::mem::take(&mut self.block.waiting);
        let first = waiting.iter().position(|(wait, _)| matches!(wait, Wait::Lanes | Wait::Warp));
        let (wait, group) = waiting.remove(first.unwrap_or(0));
        self.enter(&group);
        let what = format!("it waits at {} that can never complete", wait.name());
        let fault = self.fault(FaultKind::Divergence, group.mask.first_thread(), what);
        let Some((wait, other)) = waiting.first() else { return fault };
        self.enter(other);
        fault.against(self.actor(other.mask.first_thread()), format!("waits at {}", wait.name()))
    }

    pub(super) fn memory_barrier(
        &mut self,
        space: Space,
        step: Step,
        inputs: &[Register],
        outputs: &[Register],
    ) -> Outcome {
        let is_wide = self.registers.cells[inputs[0] as usize].is_wide;
        if let (Step::Test, Some(address), Some(parity)) =
            (step, self.registers.uniform(inputs[0]), self.registers.uniform(inputs[1]))
        {
            let (thread, address) =
                (self.active.mask.first_thread(), address_in(space, is_wide, address, 0));
            let result = self.change_barrier(thread, space, address, step, parity as u32)?;
            if let Some([.., Event::MemoryBarrier { threads, .. }]) = self.events.as_deref_mut() {
                *threads = self.active.mask;
            }
            self.set(outputs[0], result);
            return Ok(());
        }
        self.per_thread(inputs, outputs, &mut |machine, thread, &[address, number, ..], results| {
            results[0] = machine.change_barrier(
                thread,
                space,
                address_in(space, is_wide, address, 0),
                step,
                number as u32,
            )?;
            Ok(())
        })
    }

    /// Only one worker can reach a cluster's shared memory, so this need not be atomic.
    pub(super) fn change_barrier(
        &mut self,
        thread: usize,
        space: Space,
        address: u64,
        step: Step,
        number: u32,
    ) -> Outcome<u64> {
        let location = self.locate(thread, space, address, [8; 2], true)?;
        let mut barrier = self.read_element(thread, location, 0, 8);
        let phase = mbarrier::parity(barrier);
        let result = step
            .apply(&mut barrier, number)
            .map_err(|what| self.fault(FaultKind::Divergence, thread, what))?;
        self.write_element(thread, location, 0, 8, barrier);
        let is_complete = match step {
            Step::Test => result != 0,
            Step::Initialise | Step::Invalidate => false,
            _ => phase != mbarrier::parity(barrier),
        };
        let threads = || Mask::of_warp(thread / WARP, 1 << (thread % WARP));
        self.report(|| Event::MemoryBarrier {
            threads: threads(),
            address: (space, address),
            step,
            is_complete,
        });
        match step {
            Step::Test if result == 0 => self.note_poll(address, barrier),
            Step::Test => {}
            _ => self.has_written = true,
        }
        Ok(result)
    }
}
