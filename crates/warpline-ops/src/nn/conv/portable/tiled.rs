//! Contractions on CUDA and OpenCL devices.

use warpline::{Device, DeviceKind, Grid, Kernel, Result, Stream};

use super::{Contraction, HEADER, Operands};
use crate::Float;
use crate::cache::KernelFile;
use crate::nn::thread_each;

static KERNELS: KernelFile =
    KernelFile::new("tiled.cu", include_str!("tiled.cu")).with_header(HEADER);

/// The kernel's `THREADS`, `TILE` and `DEPTH`.
const THREADS: usize = 256;
const TILE: usize = 64;
const DEPTH: usize = 16;

/// With fewer columns, a tile wastes more than it gains.
const MIN_TILED_COLUMNS: usize = 5;

/// Terms are split until each compute unit has this many threads, which bounds the workspace.
const BUSY_THREADS: usize = 1024;
const MIN_SHARE: usize = 64;
const MAX_PARTS: usize = 256;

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
        let (columns, terms) = (contraction.columns.size, contraction.term_count());
        let tiles = KERNELS.kernel::<T>(device, "contract_tiles")?;
        let tiled = columns >= MIN_TILED_COLUMNS && tiles.max_block_threads() >= THREADS;
        let strips = contraction.groups.size * contraction.row_count().div_ceil(TILE);
        let blocks = strips * columns.div_ceil(TILE);
        let threads = if tiled { blocks.saturating_mul(THREADS) } else { contraction.outputs() };

        let summary = device.summary();
        let busy = if summary.kind == DeviceKind::Cpu { THREADS } else { BUSY_THREADS };
        let parts = (summary.compute_units * busy / threads).min(terms / MIN_SHARE);
        let share = terms.div_ceil(parts.clamp(1, MAX_PARTS)).next_multiple_of(DEPTH);
        let parts = terms.div_ceil(share);
        if tiled {
            return Ok(Self {
                kernel: tiles,
                grid: Grid::blocks(blocks * parts, THREADS),
                share,
                parts,
            });
        }
        let kernel = KERNELS.kernel::<T>(device, "contract_each")?;
        Ok(Self { grid: thread_each(&kernel, threads * parts), kernel, share, parts })
    }
}

/// # Safety
/// As [`super::run`].
pub(super) unsafe fn run<T: Float>(
    stream: &Stream,
    contractions: &[Contraction],
    mut operands: Operands<'_, T>,
) -> Result<()> {
    let device = stream.device();
    let plans = contractions.iter().map(|contraction| Plan::new::<T>(device, contraction));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    let add_parts = KERNELS.kernel::<T>(device, "add_parts")?;
    let split = contractions.iter().zip(&plans).filter(|(_, plan)| plan.parts > 1);
    let most = split.map(|(contraction, plan)| contraction.outputs() * plan.parts).max();
    let mut workspace = most.map(|len| stream.alloc::<T>(len)).transpose()?;

    operands.clear_rest(stream, contractions)?;
    for (contraction, Plan { kernel, grid, share, parts }) in contractions.iter().zip(plans) {
        let mut partial = workspace.as_mut().filter(|_| parts > 1);
        let arguments = (operands.parameters(contraction), partial.as_deref_mut(), share);
        // SAFETY: the caller's promise. One thread stores each sum of each part, for which the
        // workspace has room.
        unsafe { stream.launch(&kernel, grid, arguments) }?;
        if let Some(partial) = partial {
            let grid = thread_each(&add_parts, contraction.outputs());
            let arguments = (operands.parameters(contraction), &*partial, parts);
            // SAFETY: as above.
            unsafe { stream.launch(&add_parts, grid, arguments) }?;
        }
    }
    Ok(())
}
