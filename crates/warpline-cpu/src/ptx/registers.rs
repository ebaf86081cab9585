//! The registers of one frame, for all threads of a block.
//!
//! A register's value is either [`Linear`], or has a lane for each thread. In memory, each has room
//! for one warp of a value that all threads share, and then for the lanes of every warp.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use warpline_ptx::{Operation, Origin, Register, Relation, WARP};

use super::code::Kind;
use super::linear::{self, Extent, Linear};
use crate::mask::Mask;

/// The threads of a block.
pub struct Geometry {
    pub size: [usize; 3],
    pub extent: Extent,
    pub warps: usize,
    pub all: Mask,
    /// Each thread's index on each axis. Lanes that have no thread go on counting.
    pub indices: [Vec<u32>; 3],
}

impl Geometry {
    pub fn new(size: [u32; 3]) -> Self {
        let threads = size.iter().product::<u32>() as usize;
        let warps = threads.div_ceil(WARP);
        let axis = |axis: usize| {
            (0..(warps * WARP) as u64).map(move |it| crate::launch::position(it, size)[axis])
        };
        Self {
            size: size.map(|it| it as usize),
            extent: size.map(|it| i64::from(it) - 1),
            warps,
            all: Mask::first(threads),
            indices: [0, 1, 2].map(|index| axis(index).collect()),
        }
    }
}

/// The threads that are running.
pub struct Active {
    pub mask: Mask,
    /// Whether no other thread has a value in their frame.
    pub is_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Uniform,
    Linear,
    Lanes,
}

#[derive(Clone)]
pub struct Cell {
    pub form: Form,
    /// Unless the form is `Lanes`.
    pub value: Linear,
    pub is_wide: bool,
    is_temporary: bool,
    /// The warps for which `value` has been written out. For a uniform one, any stands for the first.
    written: [u8; 2],
    /// Where its memory starts, in words.
    start: usize,
}

/// How to read a register's lanes, until it is next written.
#[derive(Clone, Copy)]
pub struct Column {
    start: usize,
    /// The bits of a thread's number that count.
    wrap: usize,
    pub is_wide: bool,
}

#[derive(Default)]
pub struct Registers {
    pub cells: Vec<Cell>,
    words: Vec<u32>,
    /// Where a result waits that only some threads take.
    spare: usize,
}

#[inline(always)]
fn warp_words(is_wide: bool) -> usize {
    WARP << is_wide as u32
}

impl Registers {
    /// The memory that `new` takes.
    pub fn bytes(kinds: &[Kind], warps: usize) -> usize {
        let warps_of =
            |kind: &Kind| if matches!(kind.origin, Origin::Constant(_)) { 1 } else { warps + 1 };
        4 * (kinds.iter().map(|kind| warps_of(kind) * warp_words(kind.is_wide)).sum::<usize>()
            + (2 * warps + 1) * WARP)
    }

    pub fn new(kinds: &[Kind], warps: usize) -> Self {
        let words = vec![0u32; Self::bytes(kinds, warps) / 4];
        // Each warp starts on a line of the cache.
        let spare = words.as_ptr().addr().wrapping_neg() % 64 / 4;
        let mut end = spare + warps * warp_words(true);
        let cell = |&Kind { is_wide, is_temporary, origin }: &Kind| {
            let (base, warps) =
                if let Origin::Constant(base) = origin { (base, 1) } else { (0, warps + 1) };
            let (form, value, start) = (Form::Uniform, Linear::uniform(base), end);
            end += warps * warp_words(is_wide);
            Cell { form, value, is_wide, is_temporary, written: [0, 0], start }
        };
        Self { cells: kinds.iter().map(cell).collect(), words, spare }
    }

    /// Feeds all values to a hasher, with some that no thread needs any more.
    pub fn digest(&self, hasher: &mut impl Hasher) {
        self.cells
            .iter()
            .for_each(|cell| (cell.form as u8, cell.value.base, cell.value.steps).hash(hasher));
        self.words.hash(hasher);
    }

    /// The register's value, if it is known to be the same in all threads.
    #[inline(always)]
    pub fn uniform(&self, register: Register) -> Option<u64> {
        let cell = &self.cells[register as usize];
        if let Form::Uniform = cell.form { Some(cell.value.base) } else { None }
    }

    /// Gives all threads a value, which is in the form for the register's width.
    #[inline(always)]
    pub fn reset(&mut self, register: Register, value: Linear) {
        let cell = &mut self.cells[register as usize];
        cell.form = if value.is_uniform() { Form::Uniform } else { Form::Linear };
        (cell.value, cell.written) = (value, [0, 0]);
    }

    /// The bits of `value` that fit the register.
    #[inline(always)]
    pub fn fit(&self, register: Register, value: u64) -> Linear {
        Linear::uniform(if self.cells[register as usize].is_wide {
            value
        } else {
            value as u32 as u64
        })
    }

    /// Gives the running threads a value.
    #[cfg_attr(optimised, inline(always))]
    pub fn set(&mut self, register: Register, value: Linear, active: &Active, geometry: &Geometry) {
        let cell = &self.cells[register as usize];
        if active.is_whole || cell.is_temporary {
            return self.reset(register, value);
        }
        self.write_out(self.spare, cell.is_wide, &value, active.mask.span(), geometry);
        self.blend(register, active, geometry);
    }

    #[cfg_attr(optimised, inline(always))]
    fn write_out(
        &mut self,
        start: usize,
        is_wide: bool,
        value: &Linear,
        warps: Range<usize>,
        geometry: &Geometry,
    ) {
        let (threads, Linear { base, steps }) = (warps.start * WARP..warps.end * WARP, *value);
        let [x, y, z] = &geometry.indices;
        let (x, y, z) = (&x[threads.clone()], &y[threads.clone()], &z[threads.clone()]);
        let mut lane = 0;
        if is_wide {
            let lanes = &mut self.wide_mut(start, threads.end)[threads];
            let term = |step: i64, index: u32| (step as u64).wrapping_mul(index as u64);
            while lane < lanes.len() {
                let sum = term(steps[0], x[lane]).wrapping_add(term(steps[1], y[lane]));
                lanes[lane] = base.wrapping_add(sum).wrapping_add(term(steps[2], z[lane]));
                lane += 1;
            }
        } else if steps[1] | steps[2] == 0 {
            let lanes = &mut self.words[start..][threads];
            while lane < lanes.len() {
                lanes[lane] = (base as u32).wrapping_add((steps[0] as u32).wrapping_mul(x[lane]));
                lane += 1;
            }
        } else {
            let (lanes, [a, b, c]) = (
                &mut self.words[start..][threads],
                [steps[0] as u32, steps[1] as u32, steps[2] as u32],
            );
            while lane < lanes.len() {
                let sum = a.wrapping_mul(x[lane]).wrapping_add(b.wrapping_mul(y[lane]));
                lanes[lane] = (base as u32).wrapping_add(sum).wrapping_add(c.wrapping_mul(z[lane]));
                lane += 1;
            }
        }
    }

    #[inline(always)]
    fn wide_mut(&mut self, start: usize, len: usize) -> &mut [u64] {
        let words = &mut self.words[start..start + 2 * len];
        // SAFETY: these are the same bytes, and every `start` is that of a warp, which is aligned.
        unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) }
    }

    /// Makes a register's lanes readable in these warps.
    #[cfg_attr(optimised, inline(always))]
    pub fn column(
        &mut self,
        register: Register,
        warps: Range<usize>,
        geometry: &Geometry,
    ) -> Column {
        let cell = &mut self.cells[register as usize];
        let Cell { form, is_wide, written, start, .. } = *cell;
        let lanes = start + warp_words(is_wide);
        match form {
            Form::Uniform if written[1] == 0 => {
                cell.written = [0, 1];
                match (is_wide, cell.value.base) {
                    (true, value) => self.wide_mut(start, WARP).copy_from_slice(&[value; WARP]),
                    (false, value) => {
                        self.words[start..start + WARP].copy_from_slice(&[value as u32; WARP])
                    }
                }
            }
            Form::Linear
                if warps.start < written[0] as usize || warps.end > written[1] as usize =>
            {
                cell.written = [warps.start as u8, warps.end as u8];
                let value = cell.value;
                self.write_out(lanes, is_wide, &value, warps, geometry);
            }
            _ => {}
        }
        match form {
            Form::Uniform => Column { start, wrap: WARP - 1, is_wide },
            _ => Column { start: lanes, wrap: usize::MAX, is_wide },
        }
    }

    /// Makes a register ready to be written lane by lane by the running threads. Columns of it that
    /// were made before still give the old values of the lanes that have not been written.
    #[cfg_attr(optimised, inline(always))]
    pub fn column_mut(
        &mut self,
        register: Register,
        active: &Active,
        geometry: &Geometry,
    ) -> Column {
        let Cell { form, is_wide, is_temporary, start, value, .. } = self.cells[register as usize];
        let start = start + warp_words(is_wide);
        if !matches!(form, Form::Lanes) {
            if !active.is_whole && !is_temporary {
                self.write_out(start, is_wide, &value, 0..geometry.warps, geometry);
            }
            self.cells[register as usize].form = Form::Lanes;
        }
        Column { start, wrap: usize::MAX, is_wide }
    }

    #[inline(always)]
    pub fn get(&self, column: Column, thread: usize) -> u64 {
        let at = column.start + ((thread & column.wrap) << column.is_wide as u32);
        let words = &*self.words;
        if column.is_wide {
            words[at] as u64 | (words[at + 1] as u64) << 32
        } else {
            words[at] as u64
        }
    }

    #[inline(always)]
    pub fn put(&mut self, column: Column, thread: usize, value: u64) {
        let (at, words) = (column.start + (thread << column.is_wide as u32), &mut *self.words);
        words[at] = value as u32;
        if column.is_wide {
            words[at + 1] = (value >> 32) as u32;
        }
    }

    /// The lanes of one warp of a register of 32 bits.
    #[inline(always)]
    pub fn narrow(&self, column: Column, warp: usize) -> &[u32; WARP] {
        let start = column.start + ((warp * WARP) & column.wrap);
        self.words[start..].first_chunk().expect("a column has every warp")
    }

    /// The lanes of one warp.
    #[inline(always)]
    pub fn warp(&self, column: Column, warp: usize) -> [u64; WARP] {
        let (mut values, mut lane) = ([0; WARP], 0);
        let start = column.start + (((warp * WARP) & column.wrap) << column.is_wide as u32);
        let words = &self.words[start..start + warp_words(column.is_wide)];
        while lane < WARP && column.is_wide {
            values[lane] = words[2 * lane] as u64 | (words[2 * lane + 1] as u64) << 32;
            lane += 1;
        }
        while lane < WARP {
            values[lane] = words[lane] as u64;
            lane += 1;
        }
        values
    }

    /// Where the lane of thread 0 is, and whether all threads share it.
    #[inline(always)]
    pub fn pointer(&mut self, column: Column) -> (*mut u8, bool) {
        (self.words.as_mut_ptr().wrapping_add(column.start).cast(), column.wrap != usize::MAX)
    }

    /// The running threads in which a predicate is true.
    #[cfg_attr(optimised, inline(always))]
    pub fn test(&mut self, predicate: Register, active: &Active, geometry: &Geometry) -> Mask {
        let Range { start: mut warp, end } = active.mask.span();
        let (column, mut mask) = (self.column(predicate, warp..end, geometry), Mask::NONE);
        while warp < end {
            mask.set(warp, lowest_bits(self.narrow(column, warp)) & active.mask.lanes[warp]);
            warp += 1;
        }
        mask
    }

    /// As [`linear::solve`], for a comparison whose result only the next instruction needs.
    #[cfg_attr(optimised, inline(always))]
    pub fn where_true(
        &self,
        relation: Relation,
        is_signed: bool,
        operands: &[Register; 5],
        geometry: &Geometry,
    ) -> Option<Range<usize>> {
        let (a, b) = (&self.cells[operands[0] as usize], &self.cells[operands[1] as usize]);
        if a.form as u8 | b.form as u8 != Form::Linear as u8
            || !self.cells[operands[4] as usize].is_temporary
        {
            return None;
        }
        linear::solve(relation, [&a.value, &b.value], a.is_wide, is_signed, &geometry.extent)
    }

    /// Copies the running threads' lanes from the spare room.
    #[cfg_attr(optimised, inline(always))]
    fn blend(&mut self, register: Register, active: &Active, geometry: &Geometry) {
        let to = self.column_mut(register, active, geometry);
        let (spare, rest) = self.words.split_at_mut(to.start);
        let (spare, size) = (&spare[self.spare..], warp_words(to.is_wide));
        let Range { start: mut warp, end } = active.mask.span();
        while warp < end {
            let (from, lanes) = (&spare[warp * size..][..size], &mut rest[warp * size..][..size]);
            match (active.mask.lanes[warp], to.is_wide) {
                (0, _) => {}
                (mask, false) => blend::<WARP>(lanes, from, mask),
                (mask, true) => blend::<{ 2 * WARP }>(lanes, from, mask),
            }
            warp += 1;
        }
    }

    /// Sets some lanes of one warp of a register of 32 bits.
    #[inline(always)]
    pub fn put_narrow(&mut self, column: Column, warp: usize, words: &[u32], lanes: u32) {
        blend::<WARP>(&mut self.words[column.start + warp * WARP..], words, lanes);
    }

    /// Runs an operation in the running threads. `operands` are as in [`Code`](super::code::Code).
    #[cfg_attr(optimised, inline(always))]
    pub fn compute(
        &mut self,
        operation: &Operation,
        operands: &[Register; 5],
        active: &Active,
        geometry: &Geometry,
    ) {
        let (cells, output) = (&*self.cells, operands[4]);
        let (a, b) = (&cells[operands[0] as usize], &cells[operands[1] as usize]);
        let (c, d) = (&cells[operands[2] as usize], &cells[operands[3] as usize]);
        let Cell { is_wide, is_temporary, start, .. } = cells[output as usize];
        let forms = a.form as u8 | b.form as u8 | c.form as u8 | d.form as u8;
        if forms == Form::Uniform as u8 {
            let result =
                (operation.scalar)(&[a.value.base, b.value.base, c.value.base, d.value.base]);
            return self.set(
                output,
                Linear::uniform(if is_wide { result } else { result as u32 as u64 }),
                active,
                geometry,
            );
        } else if forms == Form::Linear as u8 {
            let values = [&a.value, &b.value, &c.value];
            if let Some(result) =
                linear::apply(operation.algebra, values, [a.is_wide, is_wide], &geometry.extent)
            {
                return self.set(output, result, active, geometry);
            }
        }
        let Some(vector) = operation.vector else {
            return self.compute_each(operation, operands, active, geometry);
        };
        let Range { start: first, end } = active.mask.span();
        let (a, is_a_same) = self.first_warp(operands[0], first..end, geometry);
        let (b, is_b_same) = self.first_warp(operands[1], first..end, geometry);
        let (c, is_c_same) = self.first_warp(operands[2], first..end, geometry);
        let (is_direct, size) = (active.is_whole || is_temporary, warp_words(is_wide));
        let to = if is_direct { start + size } else { self.spare } + first * size;
        let base = self.words.as_mut_ptr();
        let at = |word: usize| base.wrapping_add(word) as *mut u8;
        let same = is_a_same as u32 | (is_b_same as u32) << 1 | (is_c_same as u32) << 2;
        // SAFETY: the decoder gave the operation registers of its widths, and each has room for every
        // warp of the block. Two registers' lanes are the same or apart, and apart from shared values.
        unsafe { vector(at(to), at(a), at(b), at(c), same, end - first) };
        match is_direct {
            true => self.cells[output as usize].form = Form::Lanes,
            false => self.blend(output, active, geometry),
        }
    }

    /// Where the first of these warps has a register, and whether the others have it there too.
    #[inline(always)]
    fn first_warp(
        &mut self,
        register: Register,
        warps: Range<usize>,
        geometry: &Geometry,
    ) -> (usize, bool) {
        let Cell { form, is_wide, written, start, .. } = self.cells[register as usize];
        let lanes = start + (warps.start + 1) * warp_words(is_wide);
        match form {
            Form::Lanes => (lanes, false),
            Form::Uniform if written[1] != 0 => (start, true),
            _ => {
                self.column(register, warps, geometry);
                if let Form::Uniform = form { (start, true) } else { (lanes, false) }
            }
        }
    }

    #[inline(never)]
    fn compute_each(
        &mut self,
        operation: &Operation,
        operands: &[Register; 5],
        active: &Active,
        geometry: &Geometry,
    ) {
        let [a, b, c, d] =
            [0, 1, 2, 3].map(|index| self.column(operands[index], active.mask.span(), geometry));
        let (output, scalar) = (self.column_mut(operands[4], active, geometry), &*operation.scalar);
        let Ok(()) = active.mask.each::<std::convert::Infallible>(|thread| {
            let result = scalar(&[
                self.get(a, thread),
                self.get(b, thread),
                self.get(c, thread),
                self.get(d, thread),
            ]);
            self.put(output, thread, result);
            Ok(())
        });
    }
}

/// Copies the lanes that are in `mask`, of one warp that has `WORDS`.
#[cfg_attr(optimised, inline(always))]
pub fn blend<const WORDS: usize>(to: &mut [u32], from: &[u32], mask: u32) {
    let (to, from, mut word) = (&mut to[..WORDS], &from[..WORDS], 0);
    if mask == u32::MAX {
        return to.copy_from_slice(from);
    }
    while word < WORDS {
        let chosen = if mask & 1 << (word / (WORDS / WARP)) != 0 { u32::MAX } else { 0 };
        to[word] = to[word] & !chosen | from[word] & chosen;
        word += 1;
    }
}

/// The lowest bit of each lane.
#[inline(always)]
fn lowest_bits(lanes: &[u32; WARP]) -> u32 {
    let (mut bits, mut lane) = (0, 0);
    #[cfg(all(optimised, target_arch = "x86_64"))]
    while lane < WARP {
        use std::arch::x86_64::*;
        // SAFETY: these are four of the lanes, and every such processor has SSE2.
        let four = unsafe {
            _mm_movemask_ps(_mm_castsi128_ps(_mm_slli_epi32(
                _mm_loadu_si128(lanes[lane..].as_ptr().cast()),
                31,
            )))
        };
        (bits, lane) = (bits | (four as u32) << lane, lane + 4);
    }
    while lane < WARP {
        bits |= (lanes[lane] & 1) << lane;
        lane += 1;
    }
    bits
}
