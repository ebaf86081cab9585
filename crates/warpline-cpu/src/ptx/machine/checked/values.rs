//! How tags pass through operations, and the uses of a value that must not be undefined.

use warpline_ptx::{Algebra, Caveat, Operation, Register};
use warpline_types::FaultKind;

use super::tags::{COMPUTED, EXCUSED, MIXED, NUMBER, POLLED, WRAPPED, is_pointer};
use super::{Checked, Outcome};
use crate::check::Tag;
use crate::fault::Fault;

/// What undefined bits are tried as: zeros, NaN, and large and middling numbers of each size and sign.
const PROBES: [u64; 7] = [
    0,
    u64::MAX,
    0x7b7b_7b7b_7b7b_7b7b,
    0xfbfb_fbfb_fbfb_fbfb,
    0x8000_0000_8000_8000,
    0x3fd5_41a9_3c55_3a96,
    0xc01a_9e57_c1e3_c569,
];

/// What an undefined value does.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Branch,
    Address,
    Store,
}

/// The number of a defined result, from those of its operands. `is_aligning` tells of an `and` whether
/// it keeps the upper bits.
fn derive(algebra: Algebra, [a, b, c, d]: [u32; 4], is_aligning: impl FnOnce() -> bool) -> u32 {
    let all = [a, b, c, d];
    let is_linear = matches!(
        algebra,
        Algebra::Copy
            | Algebra::Extend(_)
            | Algebra::Add
            | Algebra::ShiftLeft
            | Algebra::MultiplyWide(_)
    );
    match (algebra, is_pointer(a), is_pointer(b)) {
        _ if is_linear && (a | b) & WRAPPED != 0 => a.max(b),
        _ if all.contains(&MIXED) => MIXED,
        (Algebra::Subtract, true, true) if a == b => 0,
        (Algebra::Add | Algebra::Or | Algebra::Subtract, true, true)
        | (Algebra::Subtract, false, true) => MIXED,
        (
            Algebra::Copy | Algebra::Extend(_) | Algebra::Add | Algebra::Or | Algebra::Subtract,
            true,
            _,
        ) => a,
        (Algebra::Add | Algebra::Or, _, true) => b,
        (Algebra::And, true, false) if is_aligning() => a,
        (Algebra::Multiply, false, false) if is_pointer(c) => c,
        _ => all.into_iter().find(|id| id & POLLED != 0).unwrap_or(0),
    }
}

/// The tag of a result with undefined operands. Its undefined bits are those that change when theirs do,
/// so no operation needs a rule of its own.
pub fn probe(
    scalar: &dyn Fn(&[u64; 4]) -> u64,
    values: [u64; 4],
    tags: [Tag; 4],
    width: u64,
) -> Tag {
    let with = |patterns: [u64; 4]| {
        scalar(
            &[0, 1, 2, 3]
                .map(|it| values[it] & !tags[it].undefined | patterns[it] & tags[it].undefined),
        ) & width
    };
    let results = PROBES.map(|pattern| with([pattern; 4]));
    // Two operands can be equal in one way only, and can differ where both are undefined.
    let others = [[values[1], values[0], 0, 0], [u64::MAX, 0, 0, 0], [0, u64::MAX, 0, 0]].map(with);
    let undefined =
        results.iter().chain(&others).fold(0, |bits, result| bits | (result ^ results[0]));
    let is_copy = undefined == results[0] ^ results[1]
        && undefined.count_ones() <= tags.iter().map(|tag| tag.undefined.count_ones()).sum();
    let first =
        tags.iter().find(|tag| tag.id & NUMBER == EXCUSED.id & NUMBER && tag.undefined != 0);
    let id = first.or(tags.iter().find(|tag| tag.undefined != 0)).map_or(0, |tag| tag.id);
    let flags = tags
        .iter()
        .filter(|tag| tag.undefined != 0)
        .fold(0, |flags, tag| flags | tag.id & COMPUTED);
    match undefined {
        0 => Tag::CLEAN,
        _ => Tag { undefined, id: id | flags | if is_copy { 0 } else { COMPUTED } },
    }
}

impl Checked<'_, '_, '_> {
    /// Tags the result of an operation that is about to run, and tells whether that has no tag.
    #[inline(always)]
    pub(super) fn compute(&mut self, operation: &Operation, operands: &[Register; 5]) -> bool {
        let tags = self.registers();
        let is_clean = tags[operands[0] as usize].is_clean()
            && tags[operands[1] as usize].is_clean()
            && tags[operands[2] as usize].is_clean()
            && tags[operands[3] as usize].is_clean();
        if is_clean && matches!(operation.caveat, Caveat::None) {
            self.set(operands[4], Tag::CLEAN);
            return true;
        }
        self.compute_tagged(operation, operands)
    }

    fn compute_tagged(
        &mut self,
        operation: &Operation,
        &[a, b, c, d, output]: &[Register; 5],
    ) -> bool {
        let (inputs, algebra) = ([a, b, c, d], operation.algebra);
        if let Caveat::Locates(offset) = operation.caveat {
            let id = self.local_variable(offset);
            self.set(output, Tag::defined(id));
            return false;
        }
        let (machine, tags) = (&*self.machine, &self.tags.frames[self.machine.frame]);
        let width = |register: Register| {
            u64::MAX >> if machine.registers.cells[register as usize].is_wide { 0 } else { 32 }
        };
        let (widths, output_width) = (inputs.map(width), width(output));
        let is_aligning = machine.registers.uniform(b).is_some_and(|mask| mask > widths[1] / 2);
        let of = |register: Register| tags[register as usize].of(&machine.active.mask);
        if let (Some(x), Some(y), Some(z), Some(w)) = (of(a), of(b), of(c), of(d)) {
            let is_defined = x.undefined | y.undefined | z.undefined | w.undefined == 0;
            let tag = match algebra {
                Algebra::Copy => Some(x.with_bits(x.undefined & widths[0] & output_width)),
                Algebra::Select if x == y && z.id == 0 => Some(x),
                Algebra::Select if is_pointer(x.id) || is_pointer(y.id) => None,
                _ => is_defined.then(|| {
                    Tag::defined(derive(algebra, [x.id, y.id, z.id, w.id], || is_aligning))
                }),
            };
            if let Some(tag) = tag.filter(|_| self.is_surely_sound(operation.caveat, [a, b])) {
                self.set(output, tag);
                return tag.id == 0;
            }
        }
        let (columns, site) = (inputs.map(|it| self.machine.column(it)), self.machine.site());
        for thread in self.machine.active.mask.threads() {
            let values = columns.map(|column| self.machine.registers.get(column, thread));
            let all = self.registers();
            let tags = [0, 1, 2, 3].map(|it| {
                let tag = all[inputs[it] as usize].get(thread);
                tag.with_bits(tag.undefined & widths[it])
            });
            let chosen = tags[usize::from(values[2] == 0)];
            let tag = match (algebra, operation.caveat) {
                (Algebra::Copy, _) => tags[0].with_bits(tags[0].undefined & output_width),
                (Algebra::Select, _) if tags[2].undefined == 0 && chosen.id != 0 => chosen,
                (Algebra::Select, _) if tags[2].undefined == 0 => {
                    Tag::defined(derive(algebra, [tags[2].id, 0, 0, 0], || false))
                }
                (_, Caveat::Divides(is_signed))
                    if tags[1].undefined == 0
                        && self.check_division(thread, values, widths[0], is_signed) =>
                {
                    EXCUSED
                }
                _ if tags.iter().any(|tag| tag.undefined != 0) => {
                    let tag = probe(&*operation.scalar, values, tags, output_width);
                    let is_computed = tag.undefined != 0 && is_arithmetic(algebra, values[1]);
                    Tag { id: tag.id | if is_computed { COMPUTED } else { 0 }, ..tag }
                }
                (_, Caveat::MayWrap) if wraps(values[0] as u32, values[1] as u32) => {
                    Tag::defined(WRAPPED | site)
                }
                _ => Tag::defined(derive(algebra, tags.map(|tag| tag.id), || is_aligning)),
            };
            self.put(output, thread, tag);
        }
        false
    }

    /// Whether a quick look shows that no thread's operands meet a caveat.
    fn is_surely_sound(&mut self, caveat: Caveat, operands: [Register; 2]) -> bool {
        let machine = &mut *self.machine;
        // As many bits as the size of any lane has.
        let mut bits = |register| {
            let column = machine.column(register);
            let warps = machine
                .active
                .mask
                .span()
                .take(machine.registers.uniform(register).map_or(usize::MAX, |_| 1));
            let of_warp = |warp| {
                machine
                    .registers
                    .narrow(column, warp)
                    .iter()
                    .fold(0, |all, &it| all | it ^ (it as i32 >> 31) as u32)
            };
            32 - warps.map(of_warp).fold(0, |all, it| all | it).leading_zeros()
        };
        match caveat {
            Caveat::MayWrap => bits(operands[0]) + bits(operands[1]) < 31,
            Caveat::Divides(_) => self
                .machine
                .registers
                .uniform(operands[1])
                .is_some_and(|it| (it as u32).wrapping_add(1) > 1),
            _ => true,
        }
    }

    /// Tells whether the division is a fault.
    fn check_division(
        &mut self,
        thread: usize,
        [a, b, ..]: [u64; 4],
        width: u64,
        is_signed: bool,
    ) -> bool {
        let is_bad = b == 0 || (is_signed && b == width && a == width / 2 + 1);
        if is_bad {
            self.add(Fault::division(self.machine.actor(thread), b == 0));
        }
        is_bad
    }

    /// Reports the running threads in which some `bits` of a register are undefined.
    #[inline(always)]
    pub(super) fn demand(&mut self, register: Register, bits: u64, usage: Use) {
        if !self.registers()[register as usize].is_clean() {
            self.demand_each(register, bits, usage);
        }
    }

    fn demand_each(&mut self, register: Register, bits: u64, usage: Use) {
        let (mask, is_wide) =
            (self.machine.active.mask, self.machine.registers.cells[register as usize].is_wide);
        let common = self.registers()[register as usize].of(&mask);
        let count = if common.is_some_and(|tag| tag.undefined == 0) { 1 } else { usize::MAX };
        for thread in mask.threads().take(count) {
            let tag = self.registers()[register as usize].get(thread);
            if tag.undefined & bits & u64::MAX >> if is_wide { 0 } else { 32 } != 0 {
                self.misuse(thread, tag, usage);
            } else if tag.id & (Tag::UNDEFINED | POLLED) == POLLED
                && self.machine.code.ends_loop[self.machine.step]
            {
                self.watch.inspector.findings.note_poll(tag.id & NUMBER);
            }
        }
    }

    /// A thread uses undefined bits. In a library's function that only makes the result undefined, since
    /// the caller may yet drop it.
    #[cold]
    pub(super) fn misuse(&mut self, thread: usize, tag: Tag, usage: Use) {
        if usage != Use::Store && self.machine.is_in_library() {
            let warps = self.machine.launch.geometry.warps;
            return self.tags.confusion.put(
                thread,
                Tag { undefined: u64::MAX, id: tag.id | COMPUTED },
                warps,
            );
        }
        let (actor, watch) = (self.machine.actor(thread), &mut *self.watch);
        let source = watch.sources.of(tag);
        let is_of_lane = source.is_some_and(|source| source.memory.is_none());
        let is_warning = usage == Use::Store && tag.id & COMPUTED == 0 && !is_of_lane;
        let kind = if is_of_lane { FaultKind::AbsentLane } else { FaultKind::Uninitialized };
        // One read is one fault, however many uses it has.
        let key = [source.map_or(actor.site, |it| it.site), is_warning.into(), 0];
        if tag.id & NUMBER == EXCUSED.id & NUMBER || !watch.inspector.findings.is_new(kind, key) {
            return;
        }
        let value = match source {
            _ if is_of_lane => "a value from an absent lane",
            None if tag.id & NUMBER != 0 => "a variable that was never set",
            _ => "a value that was never written",
        };
        let (does, hint) = match usage {
            Use::Branch => ("decides a branch", "set it first, for all threads that use it"),
            Use::Address => ("is part of an address", "set it first, for all threads that use it"),
            Use::Store if is_warning => (
                "is copied to global memory",
                "this is harmless if the bytes are padding, or if nothing uses them",
            ),
            Use::Store => (
                "reaches global memory",
                "set it first. Shared memory, local arrays, `malloc` and `alloc` give no zeros",
            ),
        };
        let fault = Fault::new(kind, actor, format!("{value} {does}")).as_warning(is_warning);
        watch.inspector.findings.add(match source {
            Some(source) => match &source.memory {
                Some(memory) => {
                    fault.after(source.site, format!("it was read from {memory}")).with_hint(hint)
                }
                None => fault
                    .after(
                        source.site,
                        "it came from a shuffle that the lane took no part in".into(),
                    )
                    .with_hint(
                        "let all lanes take part, with a neutral value in those that have none",
                    ),
            },
            None => fault.with_hint(hint),
        });
    }

    /// Runs an operation whose result has a tag. A branch that follows is then left to be looked at.
    pub(super) fn compute_alone(
        &mut self,
        operation: &Operation,
        operands: &[Register; 5],
    ) -> Outcome<bool> {
        let machine = &mut *self.machine;
        machine.registers.compute(operation, operands, &machine.active, &machine.launch.geometry);
        machine.step += 1;
        Ok(true)
    }
}

/// Whether an operation is no copy even where it only moves bits, as adding 0 or doubling does.
fn is_arithmetic(algebra: Algebra, second: u64) -> bool {
    match algebra {
        Algebra::ShiftLeft => !second.is_multiple_of(8),
        Algebra::Add | Algebra::Subtract | Algebra::Multiply | Algebra::MultiplyWide(_) => true,
        _ => false,
    }
}

/// Whether a product fits 32 bits neither with a sign nor without.
fn wraps(a: u32, b: u32) -> bool {
    a.checked_mul(b).is_none() && (a as i32).checked_mul(b as i32).is_none()
}
