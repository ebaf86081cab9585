//! Runs blocks with native code, and carries out its requests.

use warpline_ptx::{Action, Operation, WARP};

use super::build::Native;
use super::layout::*;
use crate::fault::Fault;
use crate::ptx::PROCESSORS;
use crate::ptx::machine::{Lent, Machine, address_in};

/// The interpreter takes over when a block's loops have seemed to wait so often.
const PATIENCE: u32 = 32;

/// The words that a block shares with its code. Its windows hold for one launch and one shared memory.
pub struct State {
    words: Vec<u64>,
}

struct Context<'c, 'm, 'l> {
    layout: &'c Layout,
    words: usize,
    lent: Lent<'c, 'm, 'l>,
    waits: u32,
    fault: Option<Fault>,
}

impl State {
    /// Runs blocks until there is none left, or the interpreter has taken one over. It tells which.
    pub fn run(
        state: &mut Option<Self>,
        native: &Native,
        machine: &mut Machine<'_, '_>,
        blocks: &mut impl Iterator<Item = u64>,
    ) -> Result<bool, Fault> {
        let (layout, launch) = (&*native.layout, machine.launch());
        let count = layout.warp(launch.geometry.warps);
        let all =
            &mut state.get_or_insert_with(|| Self { words: vec![0; count + ALIGNMENT] }).words;
        let skipped = all.as_ptr().addr().wrapping_neg() % (8 * ALIGNMENT) / 8;
        let words = &mut all[skipped..][..count];
        let mut lent = Lent::new(machine, &layout.activations);
        (words[CALLBACK], words[LOCAL]) = (answer as *const () as u64, lent.local_memory()? as u64);
        words[PARAMETERS] = launch.parameter_range.start as u64;
        for (word, &special) in words[HEADER_WORDS..].iter_mut().zip(&layout.given) {
            *word = lent.special(special);
        }

        let mut context = Context { layout, words: count, lent, waits: 0, fault: None };
        let (mut next, mut index) = (0, [0; 3]);
        for number in blocks {
            if number != next || index[0] == launch.shape.blocks[0] {
                index = launch.shape.block_index(number);
            }
            context.lent.begin(number, index);
            context.waits = 0;
            words[BLOCK_INDEX..][..3].copy_from_slice(&index.map(u64::from));
            words[PROCESSOR] = number % PROCESSORS as u64;
            words[CONTEXT] = (&raw mut context).expose_provenance() as u64;
            // SAFETY: the code was written for this layout and size of block. It touches the state, local
            // memory, and the launch's memory that the windows admit.
            match unsafe { (native.entry)(words.as_mut_ptr()) } as usize {
                DONE => {}
                WAITS => return context.hand_over(words).map(|()| true),
                _ => return context.fault.map_or(Ok(false), Err),
            }
            (next, index[0]) = (number + 1, index[0] + 1);
        }
        Ok(false)
    }
}

/// # Safety
/// `state` is that of a block that [`State::run`] runs, whose code waits for this.
unsafe extern "C" fn answer(state: *mut u64) -> u32 {
    // SAFETY: the caller's promise. Nothing else uses the context or the words until this returns.
    let (context, words) = unsafe {
        let context = &mut *(*state.add(CONTEXT) as *mut Context<'_, '_, '_>);
        let words = std::slice::from_raw_parts_mut(state, context.words);
        (context, words)
    };
    let outcome = match &context.layout.requests[words[REQUEST] as usize] {
        Request::Step(request) => context.step(request, words),
        Request::Round => {
            context.waits += u32::from(context.lent.seems_to_wait());
            Ok(context.waits < PATIENCE)
        }
    };
    let status = outcome.map(|goes_on| if goes_on { DONE } else { WAITS });
    status.map_err(|fault| context.fault = Some(fault)).unwrap_or(FAILED) as u32
}

fn compute(operation: &Operation, request: &Delegated, operands: &mut [u64], running: u32) {
    let (mut inputs, mut results, output) = ([[0; WARP]; 4], [0; WARP], &request.outputs[0]);
    inputs.iter_mut().zip(&request.inputs).for_each(|(lanes, place)| *lanes = place.read(operands));
    let count = if output.form.is_uniform() { 1 } else { WARP };
    for lane in warpline_ptx::warp::lanes(running).take(count) {
        results[lane] = (operation.scalar)(&[0, 1, 2, 3].map(|index| inputs[index][lane]));
    }
    output.write(operands, &results, running);
}

impl Context<'_, '_, '_> {
    /// Tells whether the lanes go on.
    fn step(&mut self, request: &Delegated, words: &mut [u64]) -> Result<bool, Fault> {
        let (layout, Position { activation, step }) = (self.layout, request.position);
        let (running, parked) = (words[RUNNING] as u32, words[PARKED] as u32);
        let instruction = self.lent.instruction(activation, step);
        if let Action::Compute(operation) = &instruction.action {
            compute(operation, request, &mut words[layout.operands()..], running);
            return Ok(true);
        }
        // Warps that watch the clock would do so one after another.
        self.waits += u32::from(matches!(instruction.action, Action::Clock));
        self.lent.go_to(activation, step, words[WARP_NUMBER] as usize, [running, parked])?;
        let mut has_moved = false;
        for (index, (place, &register)) in
            request.inputs.iter().zip(&instruction.inputs).enumerate()
        {
            let lanes = place.read(&words[layout.operands()..]);
            self.lent.set(register, &lanes, place.form.is_uniform());
            if let (Some(window), 0) = (request.window, index) {
                let address = lanes[running.trailing_zeros() as usize];
                has_moved = self.mend(window, &instruction.action, address, words);
            }
        }
        layout.empty_tiles(words, has_moved);
        let goes_on = self.lent.run()?;
        for (place, &register) in
            request.outputs.iter().zip(&instruction.outputs).filter(|_| goes_on)
        {
            place.write(&mut words[layout.operands()..], &self.lent.get(register), running);
        }
        Ok(goes_on)
    }

    /// Moves a window to the memory of one lane's access, and tells whether that is other memory than before.
    fn mend(&mut self, number: usize, action: &Action, base: u64, words: &mut [u64]) -> bool {
        let (space, offset) = match action {
            Action::Load(access) | Action::Store(access) => (access.space, access.offset),
            Action::Atomic(atomic) => (atomic.space, 0),
            _ => return false,
        };
        let (layout, reach) = (self.layout, &self.layout.windows[number]);
        let address = address_in(space, !reach.is_narrow, base, offset);
        let Some(window) = self.lent.window(space, address, reach.bytes, reach.writes) else {
            return false;
        };
        let (before, operands) = words.split_at_mut(layout.operands());
        let own = &mut before[layout.window(number)..];
        let memory = [own[MEMORY_START], own[MEMORY_END]];
        reach.fill(own, &window, operands, layout.lanes);
        memory != [own[MEMORY_START], own[MEMORY_END]]
    }

    /// The warps before the one that has stopped wait at a barrier, and those after it have passed the last.
    fn hand_over(mut self, words: &[u64]) -> Result<(), Fault> {
        let (layout, stopped) = (self.layout, words[WARP_NUMBER] as usize);
        self.lent.restart()?;
        for (warp, all) in self.lent.warps() {
            let own = &words[layout.warp(warp)..];
            if warp > stopped && words[HAS_PASSED] == 0 {
                self.lent.place(0, 0, warp, all)?;
                continue;
            }
            let Some(stop) = own[STOP].checked_sub(1).map(|it| &layout.stops[it as usize]) else {
                continue;
            };
            let running = (stop.block + usize::from(warp > stopped), own[STOPPED]);
            let parked =
                stop.parked.iter().copied().zip(words[layout.operands()..].iter().copied());
            for (block, lanes) in parked.chain([running]).filter(|it| it.1 != 0) {
                let (Berth { position, registers }, lanes) = (&layout.berths[&block], lanes as u32);
                for (activation, register, place) in registers {
                    self.lent.restore(*activation, *register, (warp, lanes), &place.read(own))?;
                }
                if let Some(register) = stop.tally.filter(|_| warp > stopped) {
                    self.lent.restore(
                        position.activation,
                        register,
                        (warp, lanes),
                        &[words[TALLY]; WARP],
                    )?;
                }
                self.lent.place(position.activation, position.step, warp, lanes)?;
            }
        }
        self.lent.finish();
        Ok(())
    }
}
