//! The kernels of a step. A library takes several microseconds for any matrix product, so on CUDA a
//! small step does its own.

use warpline::{Device, Grid, Kernel, Result};

use super::RnnCell;
use super::plan::Plan;
use crate::blas::covering;
use crate::strategy::Strategy;
use crate::variants::Variants;
use crate::{Float, Precision};

const CELLS: (&str, &str) = ("cells.h", include_str!("cells.h"));

static PLAIN: Variants = Variants::new("cells.cu", include_str!("cells.cu"), &[CELLS]);
static WHOLE: Variants = Variants::new("whole_step.cu", include_str!("whole_step.cu"), &[CELLS]);

/// The most sequences of a warp, and warps of a block.
const SEQUENCES: usize = 8;
const WARPS: usize = 8;

/// The most products in a step for which a whole step beats the library's, in full precision.
const MOST_PRODUCTS: usize = 3 << 25;

fn number(cell: RnnCell) -> usize {
    match cell {
        RnnCell::Tanh => 0,
        RnnCell::Relu => 1,
        RnnCell::Lstm => 2,
        RnnCell::Gru => 3,
    }
}

/// `Step` in `cells.h`.
pub(super) fn sizes(plan: &Plan, step: usize) -> [u64; 8] {
    let (Plan { steps, batch, hidden, directions, .. }, [step_rows, sequence_rows]) =
        (*plan, plan.row_steps());
    [number(plan.options.cell), steps, batch, hidden, directions, step_rows, sequence_rows, step]
        .map(|size| size as u64)
}

/// The kernel of this name in `cells.cu`, and its grid.
pub(super) fn plain<T: Float>(
    device: &Device,
    plan: &Plan,
    name: &'static str,
) -> Result<(Kernel, Grid)> {
    let kernel = PLAIN.kernel::<T>(device, name, &[])?;
    let grid = covering(&kernel, plan.directions * plan.batch * plan.hidden);
    Ok((kernel, grid.starting_early()))
}

/// The kernel of `whole_step.cu` and its grid, where that is faster. If it `is_aligned`, the matrix
/// starts at a multiple of 16 bytes.
pub(super) fn whole<T: Float>(
    device: &Device,
    plan: &Plan,
    backward: bool,
    is_aligned: bool,
) -> Result<Option<(Kernel, Grid)>> {
    let (Plan { steps, batch, hidden, directions, gates, .. }, strategy) =
        (*plan, Strategy::of(device));
    let most = MOST_PRODUCTS >> usize::from(plan.options.precision == Precision::Tf32);
    let products = [batch, hidden, gates].into_iter().fold(directions, usize::saturating_mul);
    // It counts in 32 bits, and its lanes add up their terms one by one.
    let fits = plan.gates_len() < 1 << 31 && batch < 1 << 16 && gates <= 1 << 15;
    if !strategy.inline_ptx || size_of::<T>() != 4 || steps < 2 || products > most || !fits {
        return Ok(None);
    }
    let features = if !backward && gates > hidden { hidden } else { hidden.div_ceil(4) };
    let warps = |sequences: usize| directions * features * batch.div_ceil(sequences);
    // More sequences save loads, unless that leaves too few warps.
    let is_enough = |&count: &usize| count <= batch && warps(count) >= 4 * strategy.processors;
    let sequences = [SEQUENCES, 4, 2].into_iter().find(is_enough).unwrap_or(1);
    // All offsets in the matrix and the vectors are multiples of the terms of a sum.
    let terms = if backward { gates } else { hidden };
    let lanes = if is_aligned { 1 << terms.trailing_zeros().min(2) } else { 1 };
    // The loads in flight take at most 64 registers.
    let at_once = (64 / ((4 + sequences) * lanes)).clamp(1, terms.div_ceil(32 * lanes));
    let defines = [
        ("CELL", number(plan.options.cell)),
        ("BACKWARD", backward.into()),
        ("SEQUENCES", sequences),
        ("LANES", lanes),
        ("AT_ONCE", at_once),
    ];
    let kernel = WHOLE.kernel::<T>(device, "whole_step", &defines)?;
    let in_block = (warps(sequences) / strategy.processors).next_power_of_two().min(WARPS);
    let groups = batch.div_ceil(sequences);
    let deep = if groups > 1 && in_block > 2 { 2 } else { 1 };
    let blocks = [features.div_ceil(in_block / deep), groups.div_ceil(deep), directions];
    Ok(Some((kernel, Grid::blocks(blocks, [32, in_block / deep, deep]).starting_early())))
}
