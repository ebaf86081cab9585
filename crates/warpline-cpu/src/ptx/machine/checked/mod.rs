//! Checked mode: runs a block through the machine, and looks at each instruction first.
//!
//! Every value has a [tag](tags), which says whether it is undefined or what it points into. `values`
//! passes tags through operations, `regions` keeps each access within the bounds of its pointer, and
//! `memory` tells the [checker](crate::check) of it. A bad access is reported and left out, so that the
//! launch can go on to its other faults.

mod atomics;
mod contents;
mod copies;
mod events;
mod frames;
mod images;
mod memory;
mod patterns;
mod progress;
mod regions;
mod tags;
mod values;
mod warps;

use std::time::Duration;

use warpline_ptx::{Action, Barrier, Instruction, Register, Space};
use warpline_types::FaultKind;

use self::events::CLUSTER_BARRIER;
use self::patterns::Patterns;
use self::progress::Progress;
use self::regions::Regions;
use self::tags::{Sources, Tags};
use self::values::Use;
use super::{Block, Machine, Outcome, Turn};
use crate::check::{Arrival, Findings, Inspector, Pages, Promises, Tag, Team};
use crate::fault::{Actor, Fault};
use crate::mask::Mask;
use crate::ptx::plan::Launch;

/// After so many bad accesses, a launch is taken to have nothing more to show.
const MAX_REFUSALS: u64 = 1 << 22;
/// The instructions between two looks at the time.
const STRIDE: u32 = 1 << 12;

/// What one worker of a checked launch keeps.
pub struct Watch<'l> {
    inspector: Inspector<'l>,
    regions: Regions<'l>,
    sources: Sources,
    progress: Progress,
    patterns: Patterns,
    steps: u32,
    refusals: u64,
    /// Whether it has come to a write that could not be taken back.
    must_be_alone: bool,
}

/// What it keeps for one running cluster.
#[derive(Default)]
pub struct Watched {
    team: Team,
    blocks: Vec<BlockTags>,
}

#[derive(Default)]
struct BlockTags {
    /// Those of the registers of each frame.
    frames: Vec<Vec<Tags>>,
    /// Those of each word of local memory.
    local: Vec<Tags>,
    /// That of an undefined value that has steered the library function which a thread is in.
    confusion: Tags,
    last_poll: Option<Actor>,
}

struct Checked<'c, 'm, 'l> {
    machine: &'c mut Machine<'m, 'l>,
    watch: &'c mut Watch<'l>,
    team: &'c mut Team,
    tags: &'c mut BlockTags,
}

impl<'l> Watch<'l> {
    pub fn new(launch: &Launch<'l>, pages: &'l Pages, promises: Promises, limit: Duration) -> Self {
        Self {
            inspector: Inspector::new(pages, launch.shape, promises),
            regions: Regions::new(launch),
            sources: Sources::default(),
            progress: Progress::new(limit),
            patterns: Patterns::new(),
            steps: 0,
            refusals: 0,
            must_be_alone: false,
        }
    }

    fn on<'c, 'm>(
        &'c mut self,
        machine: &'c mut Machine<'m, 'l>,
        watched: &'c mut Watched,
    ) -> Checked<'c, 'm, 'l> {
        machine.events = Some(Vec::new());
        Checked {
            tags: &mut watched.blocks[machine.block.rank],
            team: &mut watched.team,
            machine,
            watch: self,
        }
    }

    /// A cluster is about to start.
    pub fn begin(&mut self, watched: &mut Watched, number: u64, blocks: usize) {
        self.inspector.begin(&mut watched.team, number);
        watched.blocks.resize_with(blocks, BlockTags::default);
    }

    /// One of its blocks has just started.
    pub fn start(&mut self, machine: &mut Machine<'_, 'l>, watched: &mut Watched) {
        let mut checked = self.on(machine, watched);
        checked.tags.confusion.reset(Tag::CLEAN);
        checked.tags.last_poll = None;
        checked.open_frame();
    }

    /// As [`Machine::turn`].
    pub fn turn(&mut self, machine: &mut Machine<'_, 'l>, watched: &mut Watched) -> Outcome<Turn> {
        #[inline(always)]
        fn run_ready(checked: &mut Checked<'_, '_, '_>) -> Outcome {
            while let Some(group) = checked.machine.block.ready.pop() {
                checked.machine.enter(&group);
                while checked.advance()? {}
            }
            Ok(())
        }
        let run_ready =
            warpline_ptx::widest!(run_ready(checked: &mut Checked<'_, '_, '_>) -> Outcome);
        let mut checked = self.on(machine, watched);
        while !checked.machine.block.ready.is_empty() {
            // SAFETY: the function is a safe one.
            unsafe { run_ready(&mut checked) }?;
            if !checked.machine.block.waiting.is_empty() {
                checked.machine.settle();
                checked.take_events(None);
            }
        }
        checked.check_haste()?;
        Ok(checked.machine.end_turn())
    }

    /// All threads of a cluster that have not ended have arrived at its barrier.
    pub fn pass_cluster_barrier(
        &mut self,
        launch: &Launch<'_>,
        blocks: &[Block],
        watched: &mut Watched,
    ) {
        for block in blocks {
            let mut ended = launch.geometry.all;
            ended.remove(&block.alive);
            self.inspector.arrive(&mut watched.team, CLUSTER_BARRIER, block.rank, &ended);
        }
        self.inspector.complete(&mut watched.team, CLUSTER_BARRIER);
    }

    pub fn end(&mut self, watched: &mut Watched) {
        self.inspector.end(&mut watched.team);
        self.progress.note_end();
    }

    pub fn into_findings(self) -> Findings {
        self.inspector.findings
    }
}

impl Checked<'_, '_, '_> {
    #[inline(always)]
    fn registers(&self) -> &[Tags] {
        &self.tags.frames[self.machine.frame]
    }

    /// Tags a register of the running threads.
    #[inline(always)]
    fn set(&mut self, register: Register, tag: Tag) {
        let machine = &*self.machine;
        let tags = &mut self.tags.frames[machine.frame][register as usize];
        match machine.active.is_whole || machine.code.registers[register as usize].is_temporary {
            true => tags.reset(tag),
            false => tags.fill(&machine.active.mask, tag, machine.launch.geometry.warps),
        }
    }

    #[inline(always)]
    fn put(&mut self, register: Register, thread: usize, tag: Tag) {
        self.tags.frames[self.machine.frame][register as usize].put(
            thread,
            tag,
            self.machine.launch.geometry.warps,
        );
    }

    fn add(&mut self, fault: Fault) {
        self.watch.inspector.findings.add(fault);
    }

    /// Fails if the launch has to be made again by one worker. Nobody sees this fault.
    #[inline(always)]
    fn check_haste(&self) -> Outcome {
        match self.watch.inspector.promises.is_hasty
            && (self.watch.must_be_alone || !self.watch.inspector.findings.is_empty())
        {
            true => Err(self.machine.fault(FaultKind::Race, 0, "")),
            false => Ok(()),
        }
    }

    #[cold]
    fn check_limits(&mut self) -> Outcome {
        self.check_haste()?;
        let thread = self.machine.active.mask.first_thread();
        if self.watch.refusals > MAX_REFUSALS {
            let what = format!("the launch was stopped after {MAX_REFUSALS} bad accesses");
            return Err(self.machine.fault(FaultKind::OutOfBounds, thread, what));
        } else if self.watch.progress.is_overdue()
            || self.watch.inspector.is_spent()
            || self.machine.launch.failure.get().is_some()
        {
            // The worker can see all blocks, and words this.
            let group = self.machine.running();
            self.machine.block.make_ready(group.key, &group.mask);
            return Err(self.machine.fault(FaultKind::Timeout, thread, ""));
        }
        Ok(())
    }

    /// As [`Machine::advance`].
    #[inline(always)]
    fn advance(&mut self) -> Outcome<bool> {
        self.watch.steps += 1;
        if self.watch.steps == STRIDE {
            self.watch.steps = 0;
            self.check_limits()?;
        }
        let code = self.machine.code;
        let (instruction, operands) =
            (&code.steps[self.machine.step], &code.operands[self.machine.step]);
        match &instruction.action {
            Action::Compute(operation) if !self.compute(operation, operands) => {
                return self.compute_alone(operation, operands);
            }
            Action::Compute(_) | Action::Jump(_) | Action::Exit => {}
            Action::Branch(_) => self.demand(operands[0], 1, Use::Branch),
            Action::Load(access) | Action::Store(access) => {
                let stores = matches!(instruction.action, Action::Store(_));
                let values = if stores { &instruction.inputs[1..] } else { &instruction.outputs };
                return self.transfer(access, operands[0], values, stores).map(|()| self.go_on());
            }
            _ => {
                let goes_on = self.run_rare(instruction)?;
                if self.machine.events.as_ref().is_some_and(|it| !it.is_empty()) {
                    self.take_events(Some(&instruction.action));
                }
                return Ok(goes_on && self.go_on());
            }
        }
        self.machine.advance(&code.steps, &code.operands)
    }

    #[inline(always)]
    fn go_on(&mut self) -> bool {
        self.machine.step += 1;
        true
    }

    /// Tells whether the group goes on with the next instruction.
    #[inline(never)]
    fn run_rare(
        &mut self,
        Instruction { action, inputs, outputs, .. }: &Instruction,
    ) -> Outcome<bool> {
        let (mask, rank) = (self.machine.active.mask, self.machine.block.rank);
        let (inspector, team) = (&mut self.watch.inspector, &mut *self.team);
        match action {
            Action::Atomic(atomic) => self.atomic(atomic, inputs, outputs),
            Action::Copy(bytes) => self.copy(*bytes, inputs),
            Action::Fence(ordering) => {
                mask.threads().for_each(|it| inspector.fence(team, rank, it, *ordering))
            }
            Action::Commit(channel) => {
                mask.threads().for_each(|it| team.commit(rank, it, *channel))
            }
            Action::Await(channel, kept) => {
                mask.threads().for_each(|it| inspector.wait(team, rank, it, *channel, *kept))
            }
            Action::Entrust(space) => self.entrust(*space, inputs[0]),
            Action::Exchange(exchange) => return Ok(self.exchange(*exchange, inputs, outputs)),
            Action::Product(_) | Action::Transfer(_) => return self.matrices(),
            Action::Call(call) => return self.call(call, inputs),
            Action::Return => {
                self.leave();
                return Ok(false);
            }
            Action::Image(request) => self.image(request, inputs, outputs)?,
            Action::Barrier(kind) => return self.barrier(*kind, inputs, outputs),
            _ => {
                match action {
                    Action::ClusterArrive => inspector.arrive(team, CLUSTER_BARRIER, rank, &mask),
                    Action::ClusterWait => {
                        let mut passing = mask;
                        passing.remove(&self.machine.block.at_cluster_barrier);
                        inspector.pass(team, CLUSTER_BARRIER, rank, &passing);
                    }
                    _ => {}
                }
                let (usage, count) = match action {
                    Action::Switch(_) => (Use::Branch, 1),
                    _ => (Use::Address, inputs.len()),
                };
                inputs.iter().take(count).for_each(|&input| self.demand(input, u64::MAX, usage));
                outputs.iter().for_each(|&output| self.set(output, Tag::CLEAN));
                let goes_on = self.machine.run_rare()?;
                if let Action::Allocate = action {
                    self.allocated(outputs);
                }
                return Ok(goes_on);
            }
        }
        Ok(true)
    }

    fn barrier(
        &mut self,
        kind: Barrier,
        inputs: &[Register],
        outputs: &[Register],
    ) -> Outcome<bool> {
        inputs
            .iter()
            .zip([u64::MAX, u64::MAX, 1])
            .for_each(|(&it, bits)| self.demand(it, bits, Use::Branch));
        // Threads may leave a loop together by what one of them has polled.
        let polled = inputs
            .get(2)
            .and_then(|&it| self.registers()[it as usize].of(&self.machine.active.mask));
        outputs.iter().for_each(|&it| {
            self.set(it, polled.filter(|tag| tag.undefined == 0).unwrap_or(Tag::CLEAN))
        });
        let goes_on = self.machine.barrier(kind, inputs)?;
        if goes_on && kind == Barrier::Wait {
            let all =
                Arrival { site: self.machine.site(), line: 0, threads: self.machine.active.mask };
            self.watch.inspector.barrier(self.team, self.machine.block.rank, &[all]);
        }
        Ok(goes_on)
    }

    fn entrust(&mut self, space: Space, address: Register) {
        let (column, mask): (_, Mask) = (self.machine.column(address), self.machine.active.mask);
        for thread in mask.threads() {
            let at =
                self.generic(space, column.is_wide, self.machine.registers.get(column, thread), 0);
            if let Some(region) =
                self.admit(thread, at, self.address_tag(address, thread), [8; 2], true)
            {
                self.team.entrust(self.machine.block.rank, thread, region.host_address(at));
            }
        }
    }
}
