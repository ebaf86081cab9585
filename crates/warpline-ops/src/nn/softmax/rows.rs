//! Launches the kernels that include `rows.h`, with as many threads for a row as suit its length.

use warpline::{Device, Grid, Kernel, KernelParameters, Result, Stream};

use crate::axes::NARROW;
use crate::error::bail;
use crate::strategy::{Strategy, check_loop_steps, variants_pay};
use crate::variants::{Define, Variants};
use crate::{AnyFloat, team};

pub(crate) const HEADER: (&str, &str) = ("rows.h", include_str!("rows.h"));

/// The most threads that share a row.
const MAX_BLOCK: usize = 1024;
const WARP: usize = 32;

/// The bytes of `real`s that a GPU's thread can hold in registers.
const HELD_BYTES: usize = 128;

/// The elements of a thread where rows are read twice, if there are enough threads.
const SHARE: usize = 16;

/// The most loop iterations that such a thread spends on an element.
const STEPS_EACH: usize = 6;

/// The threads that keep one compute unit busy.
const THREADS_PER_UNIT: usize = 512;

/// What is done to each row.
#[derive(Clone, Copy)]
pub(crate) struct RowKernel {
    pub file: &'static Variants,
    /// The file's own macro.
    pub form: Define,
    pub backward: bool,
    /// Whether each tensor of rows [starts a pack](team::starts_pack).
    pub is_aligned: bool,
}

/// A tensor as `count` rows of `len` elements that lie `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    count: usize,
    len: usize,
    stride: usize,
}

impl Rows {
    pub fn along(axis: usize, shape: &[usize]) -> Result<Self> {
        let Some((before, [len, after @ ..])) = shape.split_at_checked(axis) else {
            bail!(InvalidInput, "the shape {shape:?} has no axis {axis}");
        };
        let stride: usize = after.iter().product();
        Ok(Self { count: before.iter().product::<usize>() * stride, len: *len, stride })
    }

    /// The kernel, the threads for each row, and the threads of a block.
    fn plan<T: AnyFloat>(self, device: &Device, work: RowKernel) -> Result<(Kernel, usize, usize)> {
        let (strategy, Self { count, len, stride }) = (Strategy::of(device), self);
        let kernel = |first: Define, second: Define| {
            let backward = ("BACKWARD", usize::from(work.backward));
            let wide = ("WIDE", usize::from(len * stride >= NARROW));
            let defines = [work.form, backward, wide, ("MAX_BLOCK", MAX_BLOCK), first, second];
            work.file.kernel::<T>(device, "normalize_rows", &defines)
        };
        let is_tailored = variants_pay(device, count * len);
        if strategy.serial {
            let kernel =
                kernel(("CONTIGUOUS", usize::from(is_tailored && stride == 1)), ("HELD", 0))?;
            let block = team::serial_block_size(&kernel, len / stride);
            return Ok((kernel, 1, block));
        }
        let team_for = |each: usize| len.div_ceil(each).next_power_of_two();
        let most = if strategy.launch_bounds { MAX_BLOCK } else { team::BLOCK };
        let lanes =
            if is_tailored && work.is_aligned && stride == 1 { 16 / size_of::<T>() } else { 1 };
        let threads = THREADS_PER_UNIT * strategy.processors;

        let room = (HELD_BYTES / T::TYPE.widened().size()) >> usize::from(work.backward);
        // Packs matter more to a long row than reading it only once.
        let longest = room * if len % lanes == 0 { most } else { team::BLOCK / 2 };
        if len <= longest && stride == 1 {
            let lanes = if len % lanes == 0 { lanes } else { 1 };
            // A warp needs no barrier. But few rows are quicker with more threads for each.
            let widest = (threads / count).clamp(WARP, most);
            let least = if len <= WARP { 4 } else { 8 };
            let each = len.div_ceil(widest).next_power_of_two().clamp(least, room).max(lanes);
            let team = team_for(each).min(most);
            // Few sizes, as each is a compile.
            let packs = len.div_ceil(team * lanes).next_power_of_two();
            let packs = if packs >= 4 && 3 * packs / 4 * team * lanes >= len {
                3 * packs / 4
            } else {
                packs
            };
            let held = if is_tailored { packs * lanes } else { room };
            let kernel = kernel(("LANES", lanes), ("HELD", held))?;
            let block = team::block_size(&kernel, team.max(team::BLOCK / 2));
            if team <= block {
                return Ok((kernel, team, block));
            }
        }
        let kernel = kernel(("LANES", lanes), ("HELD", 0))?;
        // Two blocks on a multiprocessor hide each other's pauses, if both rows stay in the cache.
        let is_short = len * size_of::<T>() <= 128 << 10 && count > strategy.processors;
        let most = if is_short { most.min(MAX_BLOCK / 2) } else { most };
        let mut team = team_for(SHARE).min(team::block_size(&kernel, most));
        if lanes > 1 && team < 2 * lanes {
            return self.plan::<T>(device, RowKernel { is_aligned: false, ..work });
        }
        if stride > 1 && !strategy.short_loops {
            // Neighbours in memory are in different rows, so a row is shared only to fill the
            // device.
            team = team.min((threads / count).next_power_of_two());
        }
        check_loop_steps(device, "a row", len.div_ceil(team).saturating_mul(STEPS_EACH))?;
        let block = team::block_size(&kernel, team.max(team::BLOCK));
        Ok((kernel, team, block))
    }

    /// # Safety
    /// These are the kernel's `PARAMETERS`, and its tensors of rows have these rows.
    pub unsafe fn launch<T: AnyFloat>(
        self,
        stream: &Stream,
        work: RowKernel,
        parameters: impl KernelParameters,
    ) -> Result<()> {
        let Self { count, len, stride } = self;
        if count == 0 || len == 0 {
            return Ok(());
        }
        let (kernel, team, block) = self.plan::<T>(stream.device(), work)?;
        let grid = Grid::blocks(count.div_ceil(block / team), block);
        // Where several such grids fit on the device at once, waiting ones spread over it unevenly.
        let each = count * team / Strategy::of(stream.device()).processors;
        let grid = if (128..1024).contains(&each) { grid } else { grid.starting_early() };
        // SAFETY: each row belongs to one team and each of its elements to one member. The block
        // is a power of two, no larger than the kernel's shared memory expects. The kernel
        // waits for earlier ones.
        unsafe { stream.launch(&kernel, grid, (parameters, count, len, stride, team.ilog2())) }
    }
}
