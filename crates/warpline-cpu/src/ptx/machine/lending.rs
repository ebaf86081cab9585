//! What native code needs of the interpreter: single instructions for one warp, and taking over a block.

use std::ops::Range;

use warpline_ptx::{Instruction, Origin, Register, Space, Special, WARP};

use super::{Group, Machine, Outcome};
use crate::mask::Mask;
use crate::ptx::linear::Linear;
use crate::ptx::memory::Window;
use crate::ptx::plan::Launch;

/// A function at one chain of calls, as native code has inlined it.
#[derive(Clone)]
pub struct Activation {
    pub function: usize,
    /// The activation and the step of its call.
    pub caller: Option<[usize; 2]>,
    pub local: Range<u64>,
}

/// A machine whose block runs natively. Both use the same shared and local memory.
pub struct Lent<'a, 'm, 'l> {
    machine: &'a mut Machine<'m, 'l>,
    activations: &'a [Activation],
    /// The key of each one's frame, once that has been needed.
    keys: Vec<Option<u64>>,
    /// The groups with which the interpreter will go on.
    placed: Vec<(usize, Group)>,
}

impl<'l> Machine<'_, 'l> {
    pub fn launch(&self) -> &'l Launch<'l> {
        self.launch
    }
}

impl<'a, 'm, 'l> Lent<'a, 'm, 'l> {
    pub fn new(machine: &'a mut Machine<'m, 'l>, activations: &'a [Activation]) -> Self {
        Self { machine, activations, keys: Vec::new(), placed: Vec::new() }
    }

    /// The address of local memory for all activations, which stays there while this lives.
    pub fn local_memory(&mut self) -> Outcome<usize> {
        self.machine
            .grow_local(self.activations.iter().map(|it| it.local.end).max().unwrap_or(0))?;
        Ok(self.machine.block.local.as_mut_ptr().expose_provenance())
    }

    /// One that is the same in all blocks.
    pub fn special(&self, special: Special) -> u64 {
        self.machine.special(special)
    }

    #[inline(always)]
    pub fn begin(&mut self, number: u64, index: [u32; 3]) {
        (self.machine.block.number, self.machine.block.index) = (number, index);
    }

    pub fn instruction(&self, activation: usize, step: usize) -> &'l Instruction {
        &self.machine.launch.function.code(self.activations[activation].function).steps[step]
    }

    pub fn warps(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        self.machine.launch.geometry.all.warps()
    }

    pub fn window(
        &mut self,
        space: Space,
        address: u64,
        bytes: usize,
        writes: bool,
    ) -> Option<Window> {
        self.machine.memory.window(self.machine.shared, space, address, bytes as u64, writes)
    }

    /// Ends a round of a loop.
    pub fn seems_to_wait(&mut self) -> bool {
        self.machine.steps_aside()
    }

    fn key(&mut self, activation: usize) -> Outcome<u64> {
        self.keys.resize(self.activations.len(), None);
        if let Some(key) = self.keys[activation] {
            return Ok(key);
        }
        let (Activation { function, caller, .. }, mask) =
            (&self.activations[activation], self.machine.launch.geometry.all);
        if let Some([caller, step]) = *caller {
            let key = self.key(caller)? | step as u64;
            self.machine.enter(&Group { key, mask });
            self.machine.open_frame(*function, Some(key), self.activations[caller].local.end)?;
        } else {
            self.machine.active.mask = mask;
            self.machine.start(self.machine.block.number)?;
        }
        self.machine.block.ready.clear();
        Ok(*self.keys[activation].insert(self.machine.frame_key))
    }

    /// Makes some lanes of a warp the running group. Its other living lanes are `parked`.
    pub fn go_to(
        &mut self,
        activation: usize,
        step: usize,
        warp: usize,
        [running, parked]: [u32; 2],
    ) -> Outcome {
        let key = self.key(activation)? | step as u64;
        self.machine.block.alive = Mask::of_warp(warp, running | parked);
        self.machine.enter(&Group { key, mask: Mask::of_warp(warp, running) });
        // Native code has the other threads' registers.
        self.machine.active.is_whole = true;
        Ok(())
    }

    /// Sets a register of the running lanes.
    pub fn set(&mut self, register: Register, lanes: &[u64; WARP], is_uniform: bool) {
        let Machine { registers, active, code, launch, .. } = &mut *self.machine;
        match code.registers[register as usize].origin {
            Origin::Constant(_) => {}
            Origin::Special(Special::Lane | Special::Warp) => {}
            _ if is_uniform => registers.reset(register, Linear::uniform(lanes[0])),
            _ => {
                let column = registers.column_mut(register, active, &launch.geometry);
                let warp = active.mask.span().start;
                for lane in warpline_ptx::warp::lanes(active.mask.lanes[warp]) {
                    registers.put(column, WARP * warp + lane, lanes[lane]);
                }
            }
        }
    }

    pub fn get(&mut self, register: Register) -> [u64; WARP] {
        let column = self.machine.column(register);
        self.machine.registers.warp(column, self.machine.active.mask.span().start)
    }

    /// Runs the running group's instruction, and tells whether that was possible without waiting.
    pub fn run(&mut self) -> Outcome<bool> {
        let code = self.machine.code;
        let goes_on = self.machine.advance(&code.steps, &code.operands);
        self.machine.block.waiting.clear();
        goes_on
    }

    /// Forgets what single instructions have left, before the interpreter takes over.
    pub fn restart(&mut self) -> Outcome {
        self.keys.clear();
        self.key(0).map(drop)
    }

    /// Sets a register of some lanes, and spares all others.
    pub fn restore(
        &mut self,
        activation: usize,
        register: Register,
        (warp, lanes): (usize, u32),
        values: &[u64; WARP],
    ) -> Outcome {
        self.go_to(activation, 0, warp, [lanes, 0])?;
        self.machine.active.is_whole = false;
        self.set(register, values, false);
        Ok(())
    }

    pub fn place(&mut self, activation: usize, step: usize, warp: usize, lanes: u32) -> Outcome {
        let key = self.key(activation)? | step as u64;
        self.placed.push((activation, Group { key, mask: Mask::of_warp(warp, lanes) }));
        Ok(())
    }

    /// Makes the threads that have been placed the block's living ones.
    pub fn finish(self) {
        let block = &mut *self.machine.block;
        let frame = |activation: usize| {
            Some(Group { key: self.keys[activation]?, mask: Mask::NONE }.frame())
        };
        block.alive = Mask::NONE;
        (0..self.keys.len()).filter_map(frame).for_each(|it| block.frames[it].members = Mask::NONE);
        for (activation, Group { key, mask }) in &self.placed {
            let chain = std::iter::successors(Some(*activation), |&it| {
                Some(self.activations[it].caller?[0])
            });
            chain.filter_map(frame).for_each(|it| block.frames[it].members.add(mask));
            block.alive.add(mask);
            block.make_ready(*key, mask);
        }
    }
}
