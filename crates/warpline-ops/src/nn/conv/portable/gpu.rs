//! Contractions on CUDA and OpenCL devices.

use warpline::{Device, Grid, Kernel, Result, Stream};

use super::{Contraction, HEADER, Operands};
use crate::Float;
use crate::cache::KernelFile;
use crate::strategy::{Convolutions, Strategy, check_loop_steps};
use crate::team::{block_size, thread_each};

// PoCL compiles all the kernels of a file, and would spend many seconds on the tiles.
static TILED: KernelFile =
    KernelFile::new("tiled.cu", include_str!("tiled.cu")).with_header(HEADER);
static DIRECT: KernelFile =
    KernelFile::new("direct.cu", include_str!("direct.cu")).with_header(HEADER);

/// The kernels have these too.
const THREADS: usize = 256;
const TILE: usize = 64;
const DEPTH: usize = 16;
const STRIP: usize = 8;

/// Terms are split until each compute unit has this many threads, which bounds the workspace.
const BUSY_THREADS: usize = 1024;
const MIN_SHARE: usize = 64;
const MAX_PARTS: usize = 256;
/// The most terms that keep a thread within [`Strategy::short_loops`], at ten iterations each.
const SHORT_SHARE: usize = 4096;

/// How one contraction runs.
struct Plan {
    kernel: Kernel,
    grid: Grid,
    /// The terms of each part.
    share: usize,
    parts: usize,
}

impl Plan {
    fn new<T: Float>(device: &Device, contraction: &Contraction) -> Result<Self> {
        let is_gpu = Strategy::of(device).convolutions != Convolutions::Direct;
        let (columns, terms) = (contraction.columns.size, contraction.term_count());
        let (groups, rows) = (contraction.groups.size, contraction.row_count());
        let tiles =
            (is_gpu && columns > STRIP).then(|| TILED.kernel::<T>(device, "contract_tiles"));
        let tiles = tiles.transpose()?.filter(|kernel| block_size(kernel, THREADS) == THREADS);
        let tiled = tiles.is_some();
        let (kernel, threads) = if let Some(tiles) = tiles {
            let blocks = groups * rows.div_ceil(TILE) * columns.div_ceil(TILE);
            (tiles, blocks.saturating_mul(THREADS))
        } else if columns > 2 {
            (DIRECT.kernel::<T>(device, "contract_wide")?, groups * rows * columns.div_ceil(STRIP))
        } else {
            (DIRECT.kernel::<T>(device, "contract_tall")?, groups * rows.div_ceil(STRIP) * columns)
        };

        let busy = device.summary().compute_units * if is_gpu { BUSY_THREADS } else { THREADS };
        let parts = (busy / threads).min(terms / MIN_SHARE).clamp(1, MAX_PARTS);
        let most = if Strategy::of(device).short_loops { SHORT_SHARE } else { usize::MAX };
        let share = terms.div_ceil(parts).next_multiple_of(DEPTH).min(most);
        let parts = terms.div_ceil(share);
        check_loop_steps(device, "a sum", parts)?;
        let grid = match tiled {
            true => Grid::covering(threads * parts).with_block_size(THREADS),
            false => thread_each(&kernel, threads * parts),
        };
        Ok(Self { kernel, grid, share, parts })
    }
}

/// # Safety
/// As [`super::run`].
pub(super) unsafe fn run<T: Float>(
    stream: &Stream,
    contractions: &[Contraction],
    mut operands: Operands<'_, T>,
) -> Result<()> {
    let (device, probe) = (stream.device(), operands.probe);
    let plans = contractions.iter().map(|contraction| Plan::new::<T>(device, contraction));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    let add_parts = DIRECT.kernel::<T>(device, "add_parts")?;
    let split = contractions.iter().zip(&plans).filter(|(_, plan)| plan.parts > 1);
    let most = split.map(|(contraction, plan)| contraction.outputs() * plan.parts).max();
    let mut workspace = most.map(|len| stream.alloc::<T>(len)).transpose()?;

    operands.clear_rest(stream, contractions)?;
    for (contraction, Plan { kernel, grid, share, parts }) in contractions.iter().zip(plans) {
        let mut partial = workspace.as_mut().filter(|_| parts > 1);
        let arguments = (operands.parameters(contraction), partial.as_deref_mut(), share, probe);
        // SAFETY: the caller's promise. One thread stores each sum of each part, for which the
        // workspace has room.
        unsafe { stream.launch(&kernel, grid, arguments) }?;
        if let Some(partial) = partial {
            let grid = thread_each(&add_parts, contraction.outputs());
            let arguments = (operands.parameters(contraction), &*partial, parts, probe);
            // SAFETY: as above.
            unsafe { stream.launch(&add_parts, grid, arguments) }?;
        }
    }
    Ok(())
}
