//! Loads and stores for whole groups. Where neighbouring threads have addresses a fixed distance
//! apart, their bounds are checked once and their values move in one loop.

use std::ops::Range;

use warpline_ptx::{Access, Register, Space, WARP};

use super::access::address_in;
use super::{Machine, Outcome};
use crate::ptx::linear::Linear;
use crate::ptx::memory::local_offset;
use crate::ptx::registers::{Column, Form, blend};

/// What is moved for some neighbouring threads.
#[derive(Clone, Copy)]
struct Row {
    /// The first one's element in memory, and the bytes to the next one's.
    memory: *mut u8,
    stride: isize,
    /// The first one's lane, and whether all have that one.
    lanes: *mut u8,
    is_uniform: bool,
    count: usize,
}

/// A number in memory, and the type of the lanes that hold it.
trait Element: Copy {
    type Lane: Copy;
    fn widen(self) -> Self::Lane;
    fn narrow(lane: Self::Lane) -> Self;
}

macro_rules! elements {
    ($($type:ty => $lane:ty),*) => {$(
        impl Element for $type {
            type Lane = $lane;

            #[inline(always)]
            fn widen(self) -> $lane {
                self as $lane
            }

            #[inline(always)]
            fn narrow(lane: $lane) -> Self {
                lane as Self
            }
        }
    )*};
}
elements!(u8 => u32, u16 => u32, u32 => u32, u64 => u64);

/// How a row is moved. Each way has a loop of its own.
const STRIDED: u8 = 0;
const DENSE: u8 = 1;
const REPEATED: u8 = 2;

impl Row {
    #[inline(always)]
    fn way<T: Element>(stride: i64, is_uniform: bool, stores: bool) -> u8 {
        match stride {
            0 if !stores => REPEATED,
            _ if stride == size_of::<T::Lane>() as i64 && size_of::<T>() >= 4 && !is_uniform => {
                DENSE
            }
            _ => STRIDED,
        }
    }

    /// # Safety
    /// All its elements and lanes are valid and aligned, and no other worker uses them in conflict.
    /// `WAY` is `STRIDED`, or what [`Self::way`] gives.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn transfer<T: Element, const WAY: u8>(self, stores: bool) {
        const PIECE: usize = 8;
        let Self { mut memory, stride, count, is_uniform, .. } = self;
        let (lanes, mut index) = (self.lanes.cast::<T::Lane>(), 0);
        // SAFETY: the caller's promise. Registers are in no window, so the two sides are apart.
        unsafe {
            if WAY == DENSE {
                let (lanes, memory) = (lanes.cast::<T>(), memory.cast::<T>());
                let (from, to) = if stores { (lanes, memory) } else { (memory, lanes) };
                // For a short row, a call costs more than the copy. But it is always optimised.
                if cfg!(not(optimised)) || !(PIECE..=2 * PIECE).contains(&count) {
                    return from.copy_to_nonoverlapping(to, count);
                }
                *to.cast::<[T; PIECE]>() = *from.cast();
                return *to.add(count - PIECE).cast::<[T; PIECE]>() =
                    *from.add(count - PIECE).cast();
            } else if WAY == REPEATED && count >= PIECE {
                let piece = [(*memory.cast::<T>()).widen(); PIECE];
                *lanes.cast() = piece;
                while index + 2 * PIECE < count {
                    index += PIECE;
                    *lanes.wrapping_add(index).cast() = piece;
                }
                return *lanes.wrapping_add(count - PIECE).cast() = piece;
            }
            while index < count {
                let lane = lanes.wrapping_add(if is_uniform { 0 } else { index });
                match stores {
                    true => *memory.cast() = T::narrow(*lane),
                    false => *lane = (*memory.cast::<T>()).widen(),
                }
                (memory, index) = (memory.wrapping_offset(stride), index + 1);
            }
        }
    }
}

/// Evaluates `$body` with `$T` as the type that has so many bytes.
macro_rules! sized {
    ($bytes:expr, $T:ident => $body:expr) => {
        match $bytes {
            4 => sized!(u32 as $T => $body),
            8 => sized!(u64 as $T => $body),
            2 => sized!(u16 as $T => $body),
            _ => sized!(u8 as $T => $body),
        }
    };
    ($type:ident as $T:ident => $body:expr) => {{
        type $T = $type;
        $body
    }};
}

impl Machine<'_, '_> {
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn load(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
    ) -> Outcome {
        let cell = &self.registers.cells[address as usize];
        let start = address_in(access.space, cell.is_wide, cell.value.base, access.offset);
        if !matches!(cell.form, Form::Uniform) || local_offset(access.space, start).is_some() {
            return self.transfer(access, address, values, false);
        }
        let (thread, size, mut found) =
            (self.active.mask.first_thread(), access.element_bytes, [0; 8]);
        let location = self.locate(thread, access.space, start, [size * values.len(); 2], false)?;
        if access.is_strong {
            self.load_strong(thread, access, start, &mut found[..values.len()])?;
        }
        let mut index = 0;
        while index < values.len() {
            let value = if access.is_strong {
                found[index]
            } else {
                self.read_element(thread, location, index * size, size)
            };
            self.registers.set(
                values[index],
                Linear::uniform(value),
                &self.active,
                &self.launch.geometry,
            );
            index += 1;
        }
        Ok(())
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn store(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
    ) -> Outcome {
        self.has_written |= !matches!(access.space, Space::Local);
        self.transfer(access, address, values, true)
    }

    #[cfg_attr(optimised, inline(always))]
    fn transfer(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
    ) -> Outcome {
        if access.is_strong {
            return self.access_strongly(access, address, values, stores);
        }
        self.transfer_plainly(access, address, values, stores)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn transfer_plainly(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
    ) -> Outcome {
        let cell = &self.registers.cells[address as usize];
        let start = address_in(access.space, cell.is_wide, cell.value.base, access.offset);
        let addresses = Linear { base: start, steps: cell.value.steps };
        let is_done = match (cell.form, local_offset(access.space, start)) {
            (Form::Lanes, _) | (Form::Linear, Some(_)) => false,
            (Form::Uniform, Some(offset)) => self.transfer_local(access, offset, values, stores),
            (_, None) => self.transfer_linear(access, &addresses, cell.is_wide, values, stores),
        };
        if is_done { Ok(()) } else { self.transfer_by_warps(access, address, values, stores) }
    }

    /// Where address `base` is on the host, if all from `reach[0]` to `reach[1]` after it may be used.
    #[cfg_attr(optimised, inline(always))]
    fn find_reach(
        &mut self,
        space: Space,
        base: u64,
        reach: [i64; 2],
        bytes: usize,
        stores: bool,
    ) -> Option<*mut u8> {
        let (first, length) =
            (base.checked_add_signed(reach[0])?, (reach[1] - reach[0]) as u64 + bytes as u64);
        let window = self.memory.window(self.shared, space, first, length, stores)?;
        Some(window.find(first, length, stores)?.wrapping_offset(-reach[0] as isize))
    }

    /// Calls `visit` for each run of neighbours in which only x changes, with its first one's distance.
    #[cfg_attr(optimised, inline(always))]
    fn each_row(&self, [x, y, z]: [i64; 3], mut visit: impl FnMut(Range<usize>, i64)) {
        let geometry = &self.launch.geometry;
        let ([width, height, depth], [xs, ys, zs]) = (geometry.size, &geometry.indices);
        let is_flat = (height == 1 || y == x * width as i64)
            && (depth == 1 || z == x * (width * height) as i64);
        let mut run = self.active.mask.run_from(0);
        while run.start < run.end {
            let (mut first, mut line) = (run.start, ys[run.start] as usize);
            let (column, mut start) = (xs[first] as usize, y * line as i64 + z * zs[first] as i64);
            let mut end = if is_flat { run.end } else { first + width - column };
            let mut distance = start + x * column as i64;
            while first < run.end {
                visit(first..if end < run.end { end } else { run.end }, distance);
                (first, end, line, start) = (end, end + width, line + 1, start + y);
                if line == height {
                    (line, start) = (0, start + z - y * height as i64);
                }
                distance = start;
            }
            run = self.active.mask.run_from(run.end);
        }
    }

    /// # Safety
    /// As [`Row::transfer`], for each running thread. `row` starts with thread 0.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn transfer_rows<T: Element, const WAY: u8>(
        &self,
        row: Row,
        steps: [i64; 3],
        stores: bool,
    ) {
        let lane_bytes = if row.is_uniform { 0 } else { size_of::<T::Lane>() };
        self.each_row(
            steps,
            #[inline(always)]
            |threads, distance| {
                let (memory, lanes) = (
                    row.memory.wrapping_offset(distance as isize),
                    row.lanes.wrapping_add(threads.start * lane_bytes),
                );
                // SAFETY: the caller's promise.
                unsafe {
                    Row { memory, lanes, count: threads.end - threads.start, ..row }
                        .transfer::<T, WAY>(stores)
                }
            },
        );
    }

    /// Asks for what follows each row in memory, which is likely what the next block uses.
    #[cfg(all(optimised, target_arch = "x86_64"))]
    #[inline(never)]
    fn prefetch_beside(&self, host: *const u8, steps: [i64; 3]) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        self.each_row(steps, |threads, distance| {
            let bytes = threads.len() as i64 * steps[0];
            for offset in (distance + bytes..distance + 2 * bytes).step_by(64) {
                // SAFETY: a prefetch accesses nothing, and every such processor has SSE.
                unsafe { _mm_prefetch(host.wrapping_offset(offset as isize).cast(), _MM_HINT_T0) };
            }
        });
    }

    /// Tells whether it could do the access. Otherwise nothing has changed.
    #[cfg_attr(optimised, inline(always))]
    fn transfer_linear(
        &mut self,
        access: &Access,
        addresses: &Linear,
        is_wide: bool,
        values: &[Register],
        stores: bool,
    ) -> bool {
        let (Linear { base, steps }, size) = (*addresses, access.element_bytes);
        let bytes = size * values.len();
        if (base | (steps[0] | steps[1] | steps[2]) as u64) & (bytes as u64 - 1) != 0
            || !(is_wide || is_small(access.space))
        {
            return false;
        }
        let geometry = &self.launch.geometry;
        let mut host =
            self.find_reach(access.space, base, addresses.reach(&geometry.extent), bytes, stores);
        if host.is_none() {
            // The threads that would be outside may not be running.
            let mut reach = [i64::MAX, i64::MIN];
            self.each_row(steps, |row, first| {
                let last = first + steps[0] * (row.end - row.start - 1) as i64;
                reach = [reach[0].min(first).min(last), reach[1].max(first).max(last)];
            });
            host = self.find_reach(access.space, base, reach, bytes, stores);
        }
        let Some(host) = host else { return false };
        #[cfg(all(optimised, target_arch = "x86_64"))]
        if !is_small(access.space) && steps[0] == bytes as i64 {
            self.prefetch_beside(host, steps);
        }
        let mut index = 0;
        while index < values.len() {
            let column = match stores {
                true => self.registers.column(values[index], self.active.mask.span(), geometry),
                false => self.registers.column_mut(values[index], &self.active, geometry),
            };
            let (lanes, is_uniform) = self.registers.pointer(column);
            let row = Row {
                memory: host.wrapping_add(index * size),
                stride: steps[0] as isize,
                lanes,
                is_uniform,
                count: 0,
            };
            // SAFETY: all the running threads' addresses are in one window, and aligned. The decoder
            // gave registers that are as wide as the elements need.
            unsafe {
                sized!(size, T => match Row::way::<T>(steps[0], is_uniform, stores) {
                    DENSE => self.transfer_rows::<T, DENSE>(row, steps, stores),
                    REPEATED => self.transfer_rows::<T, REPEATED>(row, steps, stores),
                    _ => self.transfer_rows::<T, STRIDED>(row, steps, stores),
                });
            }
            index += 1;
        }
        true
    }

    /// For one local address in all threads. Tells whether it could do the access.
    #[inline(never)]
    fn transfer_local(
        &mut self,
        access: &Access,
        offset: u64,
        values: &[Register],
        stores: bool,
    ) -> bool {
        let bytes = access.element_bytes * values.len();
        if access.element_bytes != 4
            || !offset.is_multiple_of(bytes as u64)
            || !self.has_local(offset, bytes)
        {
            return false;
        }
        for (index, &value) in values.iter().enumerate() {
            let first = self.local_word(offset as usize + 4 * index, 0);
            let column = if stores { self.column(value) } else { self.columns_mut(&[value])[0] };
            for (warp, lanes) in self.active.mask.warps() {
                let words = &mut self.block.local[first + warp * WARP..];
                match stores {
                    true => blend::<WARP>(words, self.registers.narrow(column, warp), lanes),
                    false => self.registers.put_narrow(column, warp, words, lanes),
                }
            }
        }
        true
    }

    fn transfer_by_warps(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
    ) -> Outcome {
        #[inline(always)]
        fn all(
            machine: &mut Machine<'_, '_>,
            access: &Access,
            addresses: Column,
            values: &[Column],
            stores: bool,
        ) -> Outcome {
            let Range { start: mut warp, end } = machine.active.mask.span();
            while warp < end {
                if machine.active.mask.lanes[warp] != 0 {
                    sized!(access.element_bytes, T => machine.transfer_warp::<T>(access, warp, addresses, values, stores))?;
                }
                warp += 1;
            }
            Ok(())
        }
        let addresses = self.column(address);
        let values = if stores { self.columns(values) } else { self.columns_mut(values) };
        let all = warpline_ptx::widest!(
            all(machine: &mut Machine<'_, '_>, access: &Access, addresses: Column, values: &[Column], stores: bool) -> Outcome
        );
        // SAFETY: the function is a safe one.
        unsafe { all(self, access, addresses, &values, stores) }
    }

    #[cfg_attr(optimised, inline(always))]
    fn transfer_warp<T: Element>(
        &mut self,
        access: &Access,
        warp: usize,
        column: Column,
        values: &[Column],
        stores: bool,
    ) -> Outcome {
        let (size, space, mut lanes) = (size_of::<T>(), access.space, self.active.mask.lanes[warp]);
        let (bytes, mut addresses, mut lane) =
            (size * values.len(), self.registers.warp(column, warp), 0);
        while lane < WARP {
            addresses[lane] = address_in(space, column.is_wide, addresses[lane], access.offset);
            lane += 1;
        }
        let (first, stride) = (addresses[0], addresses[1].wrapping_sub(addresses[0]) as i32 as i64);
        if lanes == u32::MAX
            && (first | stride as u64) & (bytes as u64 - 1) == 0
            && local_offset(space, first).is_none()
        {
            let (mut strays, mut expected, mut lane) = (0, first, 0);
            while lane < WARP {
                strays |= addresses[lane] ^ expected;
                (expected, lane) = (expected.wrapping_add(stride as u64), lane + 1);
            }
            let reach = if stride < 0 { [31 * stride, 0] } else { [0, 31 * stride] };
            if strays == 0
                && let Some(host) = self.find_reach(space, first, reach, bytes, stores)
            {
                let mut index = 0;
                while index < values.len() {
                    let (lanes, is_uniform) = self.registers.pointer(values[index]);
                    let lanes = lanes.wrapping_add(if is_uniform {
                        0
                    } else {
                        warp * WARP * size_of::<T::Lane>()
                    });
                    let row = Row {
                        memory: host.wrapping_add(index * size),
                        stride: stride as isize,
                        lanes,
                        is_uniform,
                        count: WARP,
                    };
                    // SAFETY: as in `transfer_linear`.
                    unsafe {
                        match Row::way::<T>(stride, is_uniform, stores) {
                            DENSE => row.transfer::<T, DENSE>(stores),
                            REPEATED => row.transfer::<T, REPEATED>(stores),
                            _ => row.transfer::<T, STRIDED>(stores),
                        }
                    }
                    index += 1;
                }
                return Ok(());
            }
        }
        while lanes != 0 {
            let (lane, mut index) = (lanes.trailing_zeros() as usize, 0);
            let thread = warp * WARP + lane;
            let location = self.locate(thread, space, addresses[lane], [bytes; 2], stores)?;
            while index < values.len() {
                match stores {
                    true => self.write_element(
                        thread,
                        location,
                        index * size,
                        size,
                        self.registers.get(values[index], thread),
                    ),
                    false => self.registers.put(
                        values[index],
                        thread,
                        self.read_element(thread, location, index * size, size),
                    ),
                }
                index += 1;
            }
            lanes &= lanes - 1;
        }
        Ok(())
    }
}

/// Whether all of a space lies far below 2^32, so that an address of 32 bits cannot wrap inside it.
#[inline(always)]
fn is_small(space: Space) -> bool {
    !matches!(space, Space::Global | Space::Generic)
}
