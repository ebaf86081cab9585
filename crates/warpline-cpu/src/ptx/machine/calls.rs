//! Frames: the start of a block, calls, returns and `alloca`.
//!
//! Each call by a group has a frame of its own, so recursion needs nothing more.

use warpline_ptx::addresses::RANK_SHIFT;
use warpline_ptx::{Call, Callee, MAX_LOCAL_BYTES, Register, Slot, Special, WARP};
use warpline_types::FaultKind;

use super::access::FIRST_LOCAL_BYTE;
use super::{FRAME_BITS, Group, Machine, Outcome, STEP_BITS};
use crate::mask::Mask;
use crate::ptx::PROCESSORS;
use crate::ptx::linear::Linear;
use crate::ptx::registers::{Active, Registers, blend};

/// The most calls that a thread can be in at once.
pub const MAX_CALL_DEPTH: u64 = 8192;
/// The most memory for the registers of a block's frames.
const MAX_REGISTER_BYTES: usize = 1 << 30;

pub struct Frame {
    pub function: usize,
    pub registers: Registers,
    /// The threads that have entered it and not returned.
    pub members: Mask,
    /// The key of the call, unless it is the kernel's.
    caller: Option<u64>,
    /// The site of the innermost call that led here from a line of the user's.
    pub called_at: Option<u32>,
    pub local_start: u64,
    /// The end of the local memory that its threads may use.
    pub local_end: u64,
}

impl Frame {
    pub fn calling_frame(&self) -> Option<usize> {
        self.caller.map(|key| Group { key, mask: Mask::NONE }.frame())
    }
}

impl Machine<'_, '_> {
    /// Makes the block the one of this number, with all its threads at the start.
    pub fn start(&mut self, number: u64) -> Outcome {
        let block = &mut *self.block;
        block.number = number;
        let index = self.launch.shape.block_index(number);
        (block.index, block.alive, block.at_cluster_barrier) =
            (index, self.launch.geometry.all, Mask::NONE);
        block.barriers.clear();
        block.vacant_frames.resize(self.launch.function.functions(), Vec::new());
        block.vacant_frames.iter_mut().for_each(Vec::clear);
        for (index, frame) in block.frames.iter().enumerate() {
            block.vacant_frames[frame.function].push(index);
        }
        self.open_frame(0, None, FIRST_LOCAL_BYTE)
    }

    /// Takes the running threads into a function, whose local memory starts at or after `top`.
    pub(super) fn open_frame(&mut self, function: usize, caller: Option<u64>, top: u64) -> Outcome {
        let (code, warps, members) =
            (self.launch.function.code(function), self.launch.geometry.warps, self.active.mask);
        let Some(rank) = caller
            .map_or(Some(MAX_CALL_DEPTH), |key| (key >> (FRAME_BITS + STEP_BITS)).checked_sub(1))
        else {
            return Err(self.overflow(format!("calls are nested more than {MAX_CALL_DEPTH} deep")));
        };
        let called_at = caller.and_then(|_| match self.instruction().site.is_users {
            true => Some(self.site()),
            false => self.block.frames[self.frame].called_at,
        });
        let local_start = top.next_multiple_of(code.local_alignment.into());
        let local_end = local_start + u64::from(code.local_bytes);
        self.grow_local(local_end)?;
        let index = match self.block.vacant_frames[function].pop() {
            Some(index) => index,
            None => {
                self.block.register_bytes += Registers::bytes(&code.registers, warps);
                if self.block.register_bytes > MAX_REGISTER_BYTES {
                    return Err(self.overflow("the block's registers take more than 1 GiB".into()));
                }
                let registers = Registers::new(&code.registers, warps);
                self.block.frames.push(Frame {
                    function,
                    registers,
                    members,
                    caller,
                    called_at,
                    local_start,
                    local_end,
                });
                self.block.frames.len() - 1
            }
        };
        let frame = &mut self.block.frames[index];
        (frame.members, frame.caller, frame.local_start, frame.local_end) =
            (members, caller, local_start, local_end);
        frame.called_at = called_at;
        let group = Group { key: (rank << FRAME_BITS | index as u64) << STEP_BITS, mask: members };
        self.enter(&group);
        code.unset.iter().for_each(|&register| self.registers.reset(register, Linear::uniform(0)));
        code.stack_top
            .into_iter()
            .for_each(|register| self.registers.reset(register, Linear::uniform(local_end)));
        code.specials.iter().for_each(|&(register, special)| self.set_special(register, special));
        self.block.make_ready(group.key, &members);
        Ok(())
    }

    #[cold]
    fn overflow(&self, why: String) -> crate::fault::Fault {
        self.fault(
            FaultKind::StackOverflow,
            self.active.mask.first_thread(),
            format!("stack overflow: {why}"),
        )
    }

    pub(super) fn grow_local(&mut self, end: u64) -> Outcome {
        if end > MAX_LOCAL_BYTES + FIRST_LOCAL_BYTE {
            return Err(self.overflow(format!(
                "it needs more than {} KiB of local memory",
                MAX_LOCAL_BYTES >> 10
            )));
        }
        let words = self.local_word(end.next_multiple_of(4) as usize, 0);
        if words > self.block.local.len() {
            self.block.local.resize(words, 0);
        }
        Ok(())
    }

    #[cfg_attr(optimised, inline(always))]
    fn set_special(&mut self, register: Register, special: Special) {
        let launch = self.launch;
        match special {
            Special::ThreadIndex(axis) => {
                let mut index = Linear::uniform(0);
                index.steps[axis] = (launch.geometry.size[axis] > 1).into();
                self.registers.reset(register, index);
            }
            Special::Lane | Special::Warp => {
                // Nothing writes these, so a frame that is used again still has them.
                if self.registers.uniform(register).is_some() {
                    let all = Active { mask: launch.geometry.all, is_whole: true };
                    let column = self.registers.column_mut(register, &all, &launch.geometry);
                    let value = |thread: usize| {
                        if special == Special::Lane { thread % WARP } else { thread / WARP }
                    };
                    all.mask.threads().for_each(|thread| {
                        self.registers.put(column, thread, value(thread) as u64)
                    });
                }
            }
            _ => {
                self.registers.reset(register, self.registers.fit(register, self.special(special)))
            }
        }
    }

    /// Its value in the block's first thread.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn special(&self, special: Special) -> u64 {
        let (launch, block) = (self.launch, &*self.block);
        let own = (block.rank as u64) << RANK_SHIFT;
        match special {
            Special::ThreadIndex(_) | Special::Lane | Special::Warp => 0,
            Special::BlockSize(axis) => launch.shape.threads[axis].into(),
            Special::BlockIndex(axis) => block.index[axis].into(),
            Special::GridSize(axis) => launch.shape.blocks[axis].into(),
            Special::ClusterIndex(axis) => (block.index[axis] / launch.cluster[axis]).into(),
            Special::Clusters(axis) => (launch.shape.blocks[axis] / launch.cluster[axis]).into(),
            Special::IndexInCluster(axis) => (block.index[axis] % launch.cluster[axis]).into(),
            Special::ClusterSize(axis) => launch.cluster[axis].into(),
            Special::RankInCluster => block.rank as u64,
            Special::BlocksInCluster => launch.cluster_blocks as u64,
            Special::HasClusters => launch.shape.cluster.is_some().into(),
            Special::Processor => block.number % PROCESSORS as u64,
            Special::Processors => PROCESSORS as u64,
            Special::LaunchNumber => launch.number,
            Special::DynamicSharedBytes => launch.shape.shared_bytes as u64,
            Special::SharedBytes => launch.shared_bytes(),
            Special::Shared(offset) => own + u64::from(offset),
            Special::DynamicShared => own + launch.function.kernel.dynamic_shared_offset(),
            Special::Local(offset) => block.frames[self.frame].local_start + u64::from(offset),
            Special::Variable(address, _) => address,
            Special::Parameters => launch.parameter_range.start as u64,
            Special::ParameterBytes => launch.parameter_range.len() as u64,
            Special::GridWorkspace => launch.workspace as u64,
        }
    }

    /// Tells whether the group goes on with the next instruction.
    pub(super) fn call(&mut self, call: &Call, inputs: &[Register]) -> Outcome<bool> {
        let function = match call.callee {
            Callee::Function(function) => function,
            Callee::Indirect => self.choose_callee(call, inputs[0])?,
            _ => return self.call_library(call).map(|()| true),
        };
        let (caller, key) = (&self.block.frames[self.frame], self.key(self.step));
        let (from, mut top) = (caller.local_start, caller.local_end);
        if let Some(register) = self.code.stack_top {
            let (column, least) = (self.column(register), from + u64::from(self.code.local_bytes));
            let highest =
                self.active.mask.threads().map(|thread| self.registers.get(column, thread)).max();
            top = highest.unwrap_or(top).clamp(least, top);
        }
        self.open_frame(function, Some(key), top)?;
        self.pass(
            (from, &call.arguments),
            (self.block.frames[self.frame].local_start, &self.code.parameters),
        );
        Ok(false)
    }

    /// Keeps the threads that call what the first one does. The others come back to the call.
    fn choose_callee(&mut self, call: &Call, address: Register) -> Outcome<usize> {
        let mut others = self.active.mask;
        let (address, chosen) = self.take_alike(address, &mut others);
        if !others.is_empty() {
            self.block.make_ready(self.key(self.step), &others);
        }
        self.active.mask = chosen;
        let fault = |what| self.fault(FaultKind::BadCall, chosen.first_thread(), what);
        let Some(function) = self.launch.function.kernel.function_at(address) else {
            let pointer = if address == 0 { "a null pointer" } else { "a pointer" };
            return Err(fault(format!("a call through {pointer}, where there is no function")));
        };
        let code = self
            .launch
            .function
            .try_code(function)
            .map_err(|why| fault(format!("a call of a function that cannot run: {why}")))?;
        if code.parameters.len() != call.arguments.len() || code.results.len() < call.results.len()
        {
            return Err(fault(format!(
                "a call of `{}` with other parameters than it has",
                code.name
            )));
        }
        Ok(function)
    }

    /// Copies the running threads' slots from one frame to another.
    fn pass(&mut self, (from, sources): (u64, &[Slot]), (to, targets): (u64, &[Slot])) {
        for (source, target) in sources.iter().zip(targets) {
            for offset in (0..source.bytes.min(target.bytes)).step_by(4) {
                let word = |start: u64, slot: &Slot| {
                    self.local_word((start + u64::from(slot.offset + offset)) as usize, 0)
                };
                let (from, to) = (word(from, source), word(to, target));
                for (warp, lanes) in self.active.mask.warps() {
                    let mut words = [0; WARP];
                    words.copy_from_slice(&self.block.local[from + warp * WARP..][..WARP]);
                    blend::<WARP>(&mut self.block.local[to + warp * WARP..], &words, lanes);
                }
            }
        }
    }

    /// Takes the running threads back to their caller.
    pub(super) fn leave(&mut self) {
        let (mask, results) = (self.active.mask, &self.code.results);
        let frame = &mut self.block.frames[self.frame];
        let (Some(key), from) = (frame.caller, frame.local_start) else {
            return self.block.alive.remove(&mask);
        };
        frame.members.remove(&mask);
        if Mask::NONE.has_common(&frame.members, &self.block.alive) {
            self.block.vacant_frames[frame.function].push(self.frame);
        }
        self.enter(&Group { key, mask });
        if let warpline_ptx::Action::Call(call) = &self.instruction().action {
            self.pass((from, results), (self.block.frames[self.frame].local_start, &call.results));
        }
        self.block.make_ready(key + 1, &mask);
    }

    pub(super) fn allocate(&mut self, inputs: &[Register], outputs: &[Register]) -> Outcome {
        self.per_thread(
            inputs,
            outputs,
            &mut |machine, _, &[top, bytes, alignment, ..], results| {
                let start = top.min(u32::MAX.into()).next_multiple_of(alignment.max(1));
                (results[0], results[1]) = (start, start.saturating_add(bytes));
                machine.grow_local(results[1])?;
                let frame = &mut machine.block.frames[machine.frame];
                frame.local_end = frame.local_end.max(results[1]);
                Ok(())
            },
        )
    }
}
