//! The tags of frames, of their local memory, and of what calls pass.

use warpline_ptx::{Action, Call, Callee, Register, Slot};

use super::tags::{Tags, UNSET};
use super::values::Use;
use super::{Checked, Outcome};
use crate::check::Tag;

impl Checked<'_, '_, '_> {
    /// Sets up the frame that the running threads have just entered.
    pub(super) fn open_frame(&mut self) {
        let (machine, code) = (&*self.machine, self.machine.code);
        self.tags.frames.resize(machine.block.frames.len(), Vec::new());
        let registers = &mut self.tags.frames[machine.frame];
        registers.resize(code.registers.len(), Tags::default());
        code.unset.iter().for_each(|&it| registers[it as usize].reset(UNSET));
        code.stack_top.inspect(|&it| registers[it as usize].reset(Tag::CLEAN));
        for &(register, special) in &code.specials {
            let tag = Tag::defined(self.region_of(special));
            self.tags.frames[self.machine.frame][register as usize].reset(tag);
        }
        self.grow_local();
        for array in &code.arrays {
            self.words(array).for_each(|word| self.fill_local(word, Tag::UNWRITTEN.part(0, 4)));
        }
    }

    pub(super) fn grow_local(&mut self) {
        let words = self.machine.block.frames[self.machine.frame].local_end.div_ceil(4) as usize;
        self.tags.local.resize(words.max(self.tags.local.len()), Tags::default());
    }

    /// The words of local memory that a slot of the running frame has.
    pub(super) fn words(&self, slot: &Slot) -> std::ops::Range<usize> {
        let start = self.machine.block.frames[self.machine.frame].local_start as usize
            + slot.offset as usize;
        start / 4..(start + slot.bytes as usize).div_ceil(4)
    }

    /// Tags a word of the running threads' local memory.
    #[inline(always)]
    pub(super) fn fill_local(&mut self, word: usize, tag: Tag) {
        let (machine, word) = (&*self.machine, &mut self.tags.local[word]);
        match machine.active.mask.has_common(&machine.block.alive, &machine.block.alive) {
            true => word.reset(tag),
            false => word.fill(&machine.active.mask, tag, machine.launch.geometry.warps),
        }
    }

    /// Copies the running threads' tags from slots of the frame that starts at `from`.
    fn pass(&mut self, from: u64, sources: &[Slot], targets: &[Slot]) {
        let (mask, warps) = (self.machine.active.mask, self.machine.launch.geometry.warps);
        for (source, target) in sources.iter().zip(targets) {
            let first = (from as usize + source.offset as usize) / 4;
            for (to, from) in
                self.words(target).zip(first..first + source.bytes.div_ceil(4) as usize)
            {
                match self.tags.local[from].of(&mask) {
                    Some(tag) => self.fill_local(to, tag),
                    None => mask.threads().for_each(|thread| {
                        let tag = self.tags.local[from].get(thread);
                        self.tags.local[to].put(thread, tag, warps);
                    }),
                }
            }
        }
    }

    /// Tells whether the group goes on with the next instruction.
    pub(super) fn call(&mut self, call: &Call, inputs: &[Register]) -> Outcome<bool> {
        inputs.iter().for_each(|&address| self.demand(address, u64::MAX, Use::Address));
        if !matches!(call.callee, Callee::Function(_) | Callee::Indirect) {
            call.results
                .iter()
                .for_each(|it| self.words(it).for_each(|word| self.fill_local(word, Tag::CLEAN)));
            return self.machine.call(call, inputs);
        }
        let from = self.machine.block.frames[self.machine.frame].local_start;
        self.machine.call(call, inputs)?;
        self.open_frame();
        self.pass(from, &call.arguments, &self.machine.code.parameters);
        Ok(false)
    }

    pub(super) fn leave(&mut self) {
        let (frame, results) =
            (&self.machine.block.frames[self.machine.frame], &self.machine.code.results);
        let (from, has_caller) = (frame.local_start, frame.calling_frame().is_some());
        self.machine.leave();
        let (true, Action::Call(call)) = (has_caller, &self.machine.instruction().action) else {
            return;
        };
        self.pass(from, results, &call.results);
        let (mask, warps) = (self.machine.active.mask, self.machine.launch.geometry.warps);
        if self.machine.is_in_library() || self.tags.confusion.of(&mask) == Some(Tag::CLEAN) {
            return;
        }
        for thread in mask.threads() {
            let tag = self.tags.confusion.get(thread).part(0, 4);
            for slot in call.results.iter().filter(|_| tag.id != 0) {
                self.words(slot).for_each(|word| self.tags.local[word].put(thread, tag, warps));
            }
        }
        self.tags.confusion.fill(&mask, Tag::CLEAN, warps);
    }

    /// `alloca` has given the running threads memory, from the first output to the second.
    pub(super) fn allocated(&mut self, outputs: &[Register]) {
        let (columns, warps) = (self.machine.columns(outputs), self.machine.launch.geometry.warps);
        self.grow_local();
        for thread in self.machine.active.mask.threads() {
            let [start, end] = [0, 1]
                .map(|it| self.machine.registers.get(columns[it], thread).div_ceil(4) as usize);
            self.tags.local[start..end]
                .iter_mut()
                .for_each(|word| word.put(thread, Tag::UNWRITTEN.part(0, 4), warps));
        }
    }
}
