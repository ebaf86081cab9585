//! The operations for which the lanes of a warp wait for each other.

use warpline_ptx::addresses::RANK_SHIFT;
use warpline_ptx::warp::{Exchange, Shuffle, lanes};
use warpline_ptx::{Action, Instruction, Register, Space, WARP, matrix};

use super::access::address_in;
use super::{Event, Group, Machine, Outcome, Wait};
use crate::mask::Mask;

/// The lanes of one warp that are at exchanges.
#[derive(Clone)]
pub struct Meeting {
    present: u32,
    pub exchanges: [Exchange; WARP],
    /// The lanes that each has named.
    pub named: [u32; WARP],
    /// The lanes with which each has made its exchange.
    pub members: [u32; WARP],
    pub operands: [[u64; WARP]; 3],
    results: [[u32; WARP]; 2],
}

impl Meeting {
    const EMPTY: Self = Self {
        present: 0,
        exchanges: [Exchange::Synchronise; WARP],
        named: [0; WARP],
        members: [0; WARP],
        operands: [[0; WARP]; 3],
        results: [[0; WARP]; 2],
    };

    /// Carries out each exchange whose living lanes are all there, and gives their lanes.
    fn complete(&mut self, alive: u32) -> u32 {
        let (mut rest, mut done) = (self.present, 0);
        while let Some(first) = lanes(rest).next() {
            let (exchange, named) = (self.exchanges[first], self.named[first] & alive);
            let is_same = |&lane: &usize| {
                self.exchanges[lane] == exchange && self.named[lane] & alive == named
            };
            let members = lanes(rest).filter(is_same).fold(0, |set, lane| set | 1 << lane);
            if named & !members == 0 {
                exchange.apply(members, &self.operands, &mut self.results);
                lanes(members).for_each(|lane| self.members[lane] = members);
                done |= members;
            }
            rest &= !members;
        }
        done
    }
}

impl Machine<'_, '_> {
    pub(super) fn active_mask(&mut self, output: Register) {
        let column = self.columns_mut(&[output])[0];
        for thread in self.active.mask.threads() {
            self.registers.put(column, thread, self.active.mask.lanes[thread / WARP].into());
        }
    }

    /// Tells whether the group goes on. If one of its warps has to wait, all do, to stay together.
    #[inline(never)]
    pub(super) fn exchange(
        &mut self,
        exchange: Exchange,
        inputs: &[Register],
        outputs: &[Register],
    ) -> bool {
        let (group, alive) = (self.running(), self.block.alive);
        let absent = |warp: usize| alive.lanes[warp] & !group.mask.lanes[warp];
        let uniform = self.registers.uniform(inputs[0]).filter(|_| self.events.is_none());
        if uniform.is_some_and(|named| {
            group.mask.warps().all(|(warp, _)| named as u32 & absent(warp) == 0)
        }) {
            match (exchange, inputs) {
                (Exchange::Synchronise, _) => return true,
                (Exchange::Shuffle(mode), &[_, value, operand, bounds]) => {
                    if let (Some(operand), Some(bounds)) =
                        (self.registers.uniform(operand), self.registers.uniform(bounds))
                    {
                        self.shuffle(mode, value, [operand as u32, bounds as u32], outputs);
                        return true;
                    }
                }
                _ => {}
            }
        }
        let mut meetings = Vec::new();
        for (warp, lanes) in group.mask.warps() {
            let mut meeting = Meeting::EMPTY;
            self.attend(&mut meeting, warp);
            if meeting.complete(alive.lanes[warp]) != lanes {
                self.block.wait(Wait::Lanes, group.key, &group.mask);
                return false;
            }
            meetings.push(meeting);
        }
        for ((warp, _), meeting) in group.mask.warps().zip(meetings) {
            self.take_results(&meeting.results, warp);
            self.report(|| Event::Exchanged(warp, vec![group], Box::new(meeting)));
        }
        true
    }

    /// For a shuffle that has one pattern in all warps.
    fn shuffle(
        &mut self,
        mode: Shuffle,
        value: Register,
        [operand, bounds]: [u32; 2],
        outputs: &[Register],
    ) {
        let (mut sources, mut results) = ([0; WARP], [[0; WARP]; 2]);
        for lane in 0..WARP {
            let source = mode.source(lane as u32, operand, bounds);
            (sources[lane], results[1][lane]) =
                (source.map_or(lane, |it| it as usize), source.is_some().into());
        }
        let (from, to) = (self.column(value), self.columns_mut(outputs));
        for (warp, present) in self.active.mask.warps() {
            let (values, mut lane) = (self.registers.narrow(from, warp), 0);
            while lane < WARP {
                let source = sources[lane] % WARP;
                results[0][lane] = values[source] & (present >> source & 1).wrapping_neg();
                lane += 1;
            }
            to.iter()
                .zip(&results)
                .for_each(|(&to, results)| self.registers.put_narrow(to, warp, results, present));
        }
    }

    /// Adds the running lanes of a warp.
    fn attend(&mut self, meeting: &mut Meeting, warp: usize) {
        let Instruction { action: Action::Exchange(exchange), inputs, .. } = self.instruction()
        else {
            return;
        };
        let (columns, present) = (self.columns(inputs), self.active.mask.lanes[warp]);
        meeting.present |= present;
        for lane in lanes(present) {
            let get = |column| self.registers.get(column, WARP * warp + lane);
            (meeting.exchanges[lane], meeting.named[lane]) = (*exchange, get(columns[0]) as u32);
            meeting
                .operands
                .iter_mut()
                .zip(&columns[1..])
                .for_each(|(operands, &it)| operands[lane] = get(it));
        }
    }

    fn take_results(&mut self, results: &[[u32; WARP]; 2], warp: usize) {
        for (to, results) in self.columns_mut(&self.instruction().outputs).into_iter().zip(results)
        {
            self.registers.put_narrow(to, warp, results, self.active.mask.lanes[warp]);
        }
    }

    pub(super) fn settle_warps(&mut self) {
        let alive = self.block.alive;
        for group in self
            .block
            .release(Wait::Warp, &|warp, lanes| if lanes == alive.lanes[warp] { lanes } else { 0 })
        {
            self.block.make_ready(group.key, &group.mask);
        }
        let groups: Vec<Group> =
            self.block.waiting.iter().filter(|it| it.0 == Wait::Lanes).map(|it| it.1).collect();
        for (warp, living) in alive.warps().filter(|_| !groups.is_empty()) {
            let (mut meeting, parts) =
                (Meeting::EMPTY, groups.iter().filter(|group| group.mask.lanes[warp] != 0));
            for group in parts {
                self.enter(&Group {
                    key: group.key,
                    mask: Mask::of_warp(warp, group.mask.lanes[warp]),
                });
                self.attend(&mut meeting, warp);
            }
            let done = meeting.complete(living);
            let released =
                self.block.release(Wait::Lanes, &|other, _| if other == warp { done } else { 0 });
            self.report(|| Event::Exchanged(warp, released.clone(), Box::new(meeting.clone())));
            for group in released {
                self.enter(&group);
                self.take_results(&meeting.results, warp);
                self.block.make_ready(group.key + 1, &group.mask);
            }
        }
    }

    /// Runs an instruction of the tensor cores, and tells whether the group goes on.
    pub(super) fn matrices(&mut self) -> Outcome<bool> {
        let (Instruction { action, inputs, outputs, .. }, group) =
            (self.instruction(), self.running());
        if group.mask.warps().any(|(warp, lanes)| lanes != self.block.alive.lanes[warp]) {
            self.block.wait(Wait::Warp, group.key, &group.mask);
            return Ok(false);
        }
        let (from, to) = (self.columns(inputs), self.columns_mut(outputs));
        let (mut operands, mut results) = (vec![[0; WARP]; from.len()], vec![[0; WARP]; to.len()]);
        for (warp, present) in group.mask.warps() {
            operands
                .iter_mut()
                .zip(&from)
                .for_each(|(operands, &it)| *operands = self.registers.warp(it, warp));
            // A descriptor has no room for the block's rank.
            let rank = if let Action::Product(_) = action { self.block.rank as u64 } else { 0 };
            let mut memory =
                WarpMemory { machine: self, warp, base: rank << RANK_SHIFT, outcome: Ok(()) };
            match action {
                Action::Product(product) => {
                    product.apply(warp, &operands, &mut results, &mut memory)
                }
                Action::Transfer(transfer) => transfer.apply(&operands, &mut results, &mut memory),
                _ => {}
            }
            memory.outcome?;
            for (&to, results) in to.iter().zip(&results) {
                match to.is_wide {
                    false => {
                        self.registers.put_narrow(to, warp, &results.map(|it| it as u32), present)
                    }
                    true => lanes(present)
                        .for_each(|lane| self.registers.put(to, WARP * warp + lane, results[lane])),
                }
            }
        }
        Ok(true)
    }
}

struct WarpMemory<'w, 'm, 'l> {
    machine: &'w mut Machine<'m, 'l>,
    warp: usize,
    /// What is added to each address.
    base: u64,
    outcome: Outcome,
}

impl matrix::Memory for WarpMemory<'_, '_, '_> {
    fn read(&mut self, lane: usize, space: Space, address: u64, bytes: usize) -> u128 {
        let (thread, address) =
            (WARP * self.warp + lane, address_in(space, true, address, self.base as i64));
        let machine = &mut *self.machine;
        let found =
            self.outcome.is_ok().then(|| machine.locate(thread, space, address, [bytes; 2], false));
        let location =
            found.and_then(|found| found.map_err(|fault| self.outcome = Err(fault)).ok());
        location.map_or(0, |location| machine.read_own(thread, location, bytes))
    }

    fn write(&mut self, lane: usize, space: Space, address: u64, bytes: usize, value: u128) {
        let (thread, address) =
            (WARP * self.warp + lane, address_in(space, true, address, self.base as i64));
        if self.outcome.is_ok() {
            let location = self.machine.locate(thread, space, address, [bytes; 2], true);
            self.outcome =
                location.map(|location| self.machine.write_own(thread, location, bytes, value));
        }
    }
}
