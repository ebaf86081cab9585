//! Runs the threads of one block.
//!
//! The threads that are at the same instruction form a *group*, and each instruction runs for a
//! whole group at once. The group that is deepest in calls, and then earliest in its code, goes
//! first. So threads that have parted at a branch meet again where their ways do.

mod access;
mod barriers;
mod branches;
mod calls;
mod checked;
mod copies;
mod images;
mod lending;
mod library;
mod rows;
mod warps;

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Instant;

use smallvec::SmallVec;
use warpline_ptx::mbarrier::Step;
use warpline_ptx::{Action, Algebra, Instruction, Register, Relation, Slot, Space, Special};
use warpline_types::FaultKind;

pub use self::access::{FIRST_LOCAL_BYTE, address_in};
use self::barriers::Barrier;
use self::branches::FUEL;
use self::calls::Frame;
pub use self::checked::{Watch, Watched};
pub use self::lending::{Activation, Lent};
use self::warps::Meeting;
use super::Function;
use super::code::Code;
use super::memory::{Memory, Shared, Window};
use super::plan::Launch;
use super::registers::{Active, Column, Registers};
use crate::fault::{Actor, Fault};
use crate::mask::Mask;

type Outcome<T = ()> = Result<T, Fault>;
/// Takes the machine, a thread, its inputs, and room for its outputs.
type PerThread<'f, M> = dyn FnMut(&mut M, usize, &[u64; 12], &mut [u64; 8]) -> Outcome + 'f;

#[derive(Clone, Copy)]
struct Group {
    /// The lower this is, the sooner it runs. Its low bits are the frame and the instruction.
    key: u64,
    mask: Mask,
}

const STEP_BITS: u32 = 26;
const FRAME_BITS: u32 = 24;

impl Group {
    fn step(&self) -> usize {
        (self.key & ((1 << STEP_BITS) - 1)) as usize
    }

    fn frame(&self) -> usize {
        (self.key >> STEP_BITS & ((1 << FRAME_BITS) - 1)) as usize
    }
}

/// What a group waits for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Wait {
    Barrier(usize),
    Cluster,
    /// The other lanes of an exchange, at this instruction or another.
    Lanes,
    /// The rest of its warps, at this instruction.
    Warp,
}

impl Wait {
    fn name(self) -> String {
        match self {
            Self::Barrier(number) => format!("barrier {number}"),
            Self::Cluster => "the cluster's barrier".to_owned(),
            Self::Lanes | Self::Warp => "a warp operation".to_owned(),
        }
    }
}

/// What checked mode cannot see from outside an instruction.
enum Event {
    /// Threads have arrived at a barrier of their block, and go on without waiting.
    Arrived(usize, Mask),
    Passed {
        number: usize,
        is_for_all: bool,
        groups: Vec<Group>,
    },
    /// In this warp.
    Exchanged(usize, Vec<Group>, Box<Meeting>),
    /// A piece of a bulk copy. One without a source is filled.
    Moved {
        thread: usize,
        to: (Space, u64),
        from: Option<(Space, u64)>,
        bytes: usize,
    },
    /// The flag tells whether a phase has been completed, or for a test whether it was.
    MemoryBarrier {
        threads: Mask,
        address: (Space, u64),
        step: Step,
        is_complete: bool,
    },
    /// What `malloc` has given a thread, and the slot that has its address.
    Allocated(usize, Range<usize>, Slot),
    Freed(usize, Range<usize>),
    /// One that need not stop the launch.
    Fault(Fault),
}

/// How a block's turn ended. A cluster's is the greatest of its blocks'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    Ended,
    /// Every thread waits for another.
    Stuck,
    /// Some threads spin, and none wrote to memory.
    Spun,
    Worked,
}

pub struct Block {
    /// Its rank in the cluster.
    rank: usize,
    /// As in an [`Actor`].
    number: u64,
    index: [u32; 3],
    alive: Mask,
    frames: Vec<Frame>,
    /// For each function, its frames that no thread is in.
    vacant_frames: Vec<Vec<usize>>,
    register_bytes: usize,
    /// Local memory: for each word of it, that word of every thread.
    local: Vec<u32>,
    /// The last runs first.
    ready: Vec<Group>,
    /// Those that have stepped aside until the next turn.
    aside: Vec<Group>,
    waiting: Vec<(Wait, Group)>,
    barriers: Vec<Barrier>,
    /// The threads that have arrived at the cluster's barrier.
    at_cluster_barrier: Mask,
}

impl Block {
    pub fn new(rank: usize) -> Self {
        Self {
            rank,
            number: 0,
            index: [0; 3],
            alive: Mask::NONE,
            frames: Vec::new(),
            vacant_frames: Vec::new(),
            register_bytes: 0,
            local: Vec::new(),
            ready: Vec::new(),
            aside: Vec::new(),
            waiting: Vec::new(),
            barriers: Vec::new(),
            at_cluster_barrier: Mask::NONE,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.alive.is_empty()
    }

    #[cfg_attr(optimised, inline(always))]
    fn make_ready(&mut self, key: u64, mask: &Mask) {
        let (ready, mut place) = (&mut *self.ready, 0);
        while place < ready.len() && ready[place].key > key {
            place += 1;
        }
        match ready.get_mut(place) {
            Some(group) if group.key == key => group.mask.add(mask),
            _ => self.ready.insert(place, Group { key, mask: *mask }),
        }
    }

    /// The site of a group's instruction. Within a library's function, it is that of the user's call.
    #[inline(always)]
    fn site_of(&self, function: &Function, group: &Group) -> u32 {
        self.site(function, group.frame(), group.step())
    }

    #[inline(always)]
    fn site(&self, function: &Function, frame: usize, step: usize) -> u32 {
        let Some(frame) = self.frames.get(frame) else { return 0 };
        let code = function.code(frame.function);
        match frame.called_at {
            Some(call) if !code.steps[step].site.is_users => call,
            _ => code.first_site + step as u32,
        }
    }

    fn wait(&mut self, wait: Wait, key: u64, mask: &Mask) {
        match self.waiting.iter_mut().find(|(other, group)| *other == wait && group.key == key) {
            Some((_, group)) => group.mask.add(mask),
            None => self.waiting.push((wait, Group { key, mask: *mask })),
        }
    }

    /// Takes out of the waiting groups the lanes that `chosen` gives for each warp.
    fn release(&mut self, wait: Wait, chosen: &dyn Fn(usize, u32) -> u32) -> Vec<Group> {
        let groups = self.waiting.iter_mut().filter(|(other, _)| *other == wait);
        let taken =
            groups.map(|(_, group)| Group { key: group.key, mask: group.mask.take(chosen) });
        let taken = taken.filter(|group| !group.mask.is_empty()).collect();
        self.waiting.retain(|(_, group)| !group.mask.is_empty());
        taken
    }
}

/// A block while it runs.
pub struct Machine<'m, 'l> {
    launch: &'l Launch<'l>,
    memory: &'m mut Memory<'l>,
    block: &'m mut Block,
    shared: &'m mut Shared,
    /// The running group's frame, whose registers are here and not in the frame.
    frame: usize,
    registers: Registers,
    code: &'l Code,
    /// The key of that frame's first instruction, and the running one.
    frame_key: u64,
    step: usize,
    active: Active,
    /// The window that the last single access used, and its space.
    recent: (Space, Window),
    /// A hash of what has been polled in this round of a loop, or 0; that of the round before and of an
    /// earlier one; and the count of rounds.
    polled: [u64; 4],
    fuel: i32,
    has_written: bool,
    /// There in checked mode.
    events: Option<Vec<Event>>,
}

impl Drop for Machine<'_, '_> {
    fn drop(&mut self) {
        self.swap_registers();
    }
}

impl<'m, 'l> Machine<'m, 'l> {
    #[cfg_attr(optimised, inline(always))]
    pub fn new(
        launch: &'l Launch<'l>,
        memory: &'m mut Memory<'l>,
        block: &'m mut Block,
        shared: &'m mut Shared,
    ) -> Self {
        Self {
            launch,
            memory,
            block,
            shared,
            frame: usize::MAX,
            registers: Registers::default(),
            code: launch.function.entry(),
            frame_key: 0,
            step: 0,
            active: Active { mask: launch.geometry.all, is_whole: true },
            recent: (Space::Global, Window::default()),
            polled: [0; 4],
            fuel: FUEL,
            has_written: false,
            events: None,
        }
    }

    #[inline(always)]
    fn swap_registers(&mut self) {
        if let Some(frame) = self.block.frames.get_mut(self.frame) {
            std::mem::swap(&mut frame.registers, &mut self.registers);
        }
    }

    /// Makes a group the running one.
    #[cfg_attr(optimised, inline(always))]
    fn enter(&mut self, group: &Group) {
        if group.frame() != self.frame {
            self.swap_registers();
            self.frame = group.frame();
            self.swap_registers();
            self.code = self.launch.function.code(self.block.frames[self.frame].function);
        }
        (self.step, self.frame_key) = (group.step(), group.key >> STEP_BITS << STEP_BITS);
        self.active.mask = group.mask;
        self.note_mask();
    }

    #[inline(always)]
    fn note_mask(&mut self) {
        self.active.is_whole =
            self.active.mask.has_common(&self.block.frames[self.frame].members, &self.block.alive);
    }

    #[inline(always)]
    fn key(&self, step: usize) -> u64 {
        self.frame_key | step as u64
    }

    fn running(&self) -> Group {
        Group { key: self.key(self.step), mask: self.active.mask }
    }

    fn instruction(&self) -> &'l Instruction {
        &self.code.steps[self.step]
    }

    /// Runs until no thread can go on, or all that can have stepped aside.
    pub fn turn(&mut self) -> Outcome<Turn> {
        #[inline(always)]
        fn run_ready(machine: &mut Machine<'_, '_>) -> Outcome {
            while let Some(group) = machine.block.ready.pop() {
                machine.enter(&group);
                machine.run()?;
            }
            Ok(())
        }
        let run_ready = warpline_ptx::widest!(run_ready(machine: &mut Machine<'_, '_>) -> Outcome);
        while !self.block.ready.is_empty() {
            // SAFETY: the function is a safe one.
            unsafe { run_ready(self) }?;
            if !self.block.waiting.is_empty() {
                self.settle();
            }
        }
        Ok(self.end_turn())
    }

    fn end_turn(&mut self) -> Turn {
        let (has_stepped_aside, block) = (!self.block.aside.is_empty(), &mut *self.block);
        while let Some(group) = block.aside.pop() {
            block.make_ready(group.key, &group.mask);
        }
        match (has_stepped_aside, self.has_written) {
            _ if block.has_ended() => Turn::Ended,
            (_, true) => Turn::Worked,
            (true, _) => Turn::Spun,
            (false, _) => Turn::Stuck,
        }
    }

    /// Runs the running group until it stops being one.
    #[cfg_attr(optimised, inline(always))]
    fn run(&mut self) -> Outcome {
        let (steps, operands) = (&*self.code.steps, &*self.code.operands);
        while self.advance(steps, operands)? {}
        Ok(())
    }

    /// Runs one instruction of the running code, and tells whether the group is still the running one.
    #[inline(always)]
    fn advance(&mut self, steps: &[Instruction], all_operands: &[[Register; 5]]) -> Outcome<bool> {
        let Instruction { action, inputs, outputs, .. } = &steps[self.step];
        let operands = &all_operands[self.step];
        // The processor predicts this test better than the jump that `match` makes.
        if let Action::Compute(operation) = action {
            self.step += 1;
            let geometry = &self.launch.geometry;
            if let Algebra::Compare(relation, is_signed) = operation.algebra
                && let Action::Branch(targets) = steps[self.step].action
                && all_operands[self.step][0] == operands[4]
                && let Some(threads) =
                    self.registers.where_true(relation, is_signed, operands, geometry)
            {
                let targets =
                    if relation == Relation::Unequal { [targets[1], targets[0]] } else { targets };
                let target = self.part(self.active.mask.within(threads), targets);
                return Ok(self.jump(target));
            }
            self.registers.compute(operation, operands, &self.active, geometry);
            return Ok(true);
        }
        let goes_on = match std::hint::black_box(action) {
            Action::Load(access) => self.load(access, operands[0], outputs).map(|()| true)?,
            Action::Store(access) => {
                self.store(access, operands[0], &inputs[1..]).map(|()| true)?
            }
            Action::Jump(target) => return Ok(self.jump(*target)),
            Action::Branch(targets) => return Ok(self.branch(operands[0], *targets)),
            Action::Barrier(kind) => self.barrier(*kind, inputs)?,
            Action::Exchange(exchange) => self.exchange(*exchange, inputs, outputs),
            Action::Exit => {
                self.block.alive.remove(&self.active.mask);
                false
            }
            _ => self.run_rare()?,
        };
        self.step += usize::from(goes_on);
        Ok(goes_on)
    }

    /// Tells whether the group goes on with the next instruction.
    #[inline(never)]
    fn run_rare(&mut self) -> Outcome<bool> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let Instruction { action, inputs, outputs, .. } = self.instruction();
        match action {
            Action::Atomic(atomic) => self.atomic(atomic, inputs, outputs)?,
            Action::Commit(_) | Action::Await(..) | Action::Entrust(_) => {}
            Action::Fence(_) => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
            Action::Copy(bytes) => self.copy(*bytes, inputs)?,
            Action::BulkCopy(copy) => self.bulk_copy(copy, inputs)?,
            Action::MemoryBarrier(space, step) => {
                self.memory_barrier(*space, *step, inputs, outputs)?
            }
            Action::Clock => self.set(outputs[0], START.elapsed().as_nanos() as u64),
            Action::Sleep => self.note_poll(0, 0),
            Action::Allocate => self.allocate(inputs, outputs)?,
            Action::ClusterArrive => self.block.at_cluster_barrier.add(&self.active.mask),
            Action::ActiveMask => self.active_mask(outputs[0]),
            Action::Image(request) => self.image(request, inputs, outputs)?,
            Action::ClusterWait => return Ok(self.wait_for_cluster()),
            Action::Product(_) | Action::Transfer(_) => return self.matrices(),
            Action::Call(call) => return self.call(call, inputs),
            Action::Switch(targets) => return self.switch(inputs[0], targets).map(|()| false),
            Action::Return => {
                self.leave();
                return Ok(false);
            }
            _ => return Err(self.trap()),
        }
        Ok(true)
    }

    #[cold]
    fn trap(&self) -> Fault {
        let lacks_grid = self.launch.workspace == 0
            && self.code.specials.iter().any(|it| it.1 == Special::GridWorkspace);
        let hint = if lacks_grid {
            ", as a barrier of the whole grid does without `Grid::cooperative`"
        } else {
            ""
        };
        self.fault(
            FaultKind::Assertion,
            self.active.mask.first_thread(),
            format!("the kernel called `__trap`{hint}"),
        )
    }

    /// Takes the first of some running threads, and those in which a register has the same value.
    fn take_alike(&mut self, register: Register, from: &mut Mask) -> (u64, Mask) {
        let column = self.column(register);
        let value = self.registers.get(column, from.first_thread());
        let is_alike =
            |warp: usize, lane: usize| self.registers.get(column, 32 * warp + lane) == value;
        (
            value,
            from.take(|warp, lanes| {
                warpline_ptx::warp::lanes(lanes)
                    .fold(0, |set, it| set | u32::from(is_alike(warp, it)) << it)
            }),
        )
    }

    fn column(&mut self, register: Register) -> Column {
        self.registers.column(register, self.active.mask.span(), &self.launch.geometry)
    }

    fn columns(&mut self, registers: &[Register]) -> SmallVec<[Column; 12]> {
        registers.iter().map(|&register| self.column(register)).collect()
    }

    fn columns_mut(&mut self, registers: &[Register]) -> SmallVec<[Column; 12]> {
        registers
            .iter()
            .map(|&it| self.registers.column_mut(it, &self.active, &self.launch.geometry))
            .collect()
    }

    /// Gives the running threads one value.
    #[inline(never)]
    fn set(&mut self, register: Register, value: u64) {
        self.registers.set(
            register,
            self.registers.fit(register, value),
            &self.active,
            &self.launch.geometry,
        );
    }

    /// Calls `each` for every running thread with its inputs, and stores the outputs that it sets.
    fn per_thread(
        &mut self,
        inputs: &[Register],
        outputs: &[Register],
        each: &mut PerThread<'_, Self>,
    ) -> Outcome {
        let (inputs, outputs, mask) =
            (self.columns(inputs), self.columns_mut(outputs), self.active.mask);
        let (inputs, outputs, mut operands, mut results) = (&*inputs, &*outputs, [0; 12], [0; 8]);
        mask.each(|thread| {
            let mut index = 0;
            while index < inputs.len() {
                operands[index] = self.registers.get(inputs[index], thread);
                index += 1;
            }
            each(self, thread, &operands, &mut results)?;
            index = 0;
            while index < outputs.len() {
                self.registers.put(outputs[index], thread, results[index]);
                index += 1;
            }
            Ok(())
        })
    }

    /// Tells checked mode of something.
    #[inline(always)]
    fn report(&mut self, event: impl FnOnce() -> Event) {
        if let Some(events) = &mut self.events {
            events.push(event());
        }
    }

    #[inline(always)]
    fn site(&self) -> u32 {
        self.block.site(self.launch.function, self.frame, self.step)
    }

    fn site_of(&self, group: &Group) -> u32 {
        self.block.site_of(self.launch.function, group)
    }

    /// Whether the running instruction is in a library's function that the user's code has called.
    fn is_in_library(&self) -> bool {
        !self.instruction().site.is_users && self.block.frames[self.frame].called_at.is_some()
    }

    fn actor(&self, thread: usize) -> Actor {
        Actor { block: self.block.number, thread, site: self.site() }
    }

    #[cold]
    fn fault(&self, kind: FaultKind, thread: usize, what: impl Into<String>) -> Fault {
        Fault::new(kind, self.actor(thread), what.into())
    }
}
