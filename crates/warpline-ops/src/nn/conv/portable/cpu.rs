//! Contractions on the CPU device. The kernel shares the device's own threads and is built for the
//! host's processor.

use warpline::{Grid, Result, Stream};

use super::{Contraction, HEADER, Operands};
use crate::Float;
use crate::cache::KernelFile;

static KERNELS: KernelFile = KernelFile::new("cpu.cu", include_str!("cpu.cu")).with_header(HEADER);

/// The kernel has these too.
const MAX_ROWS: usize = 256;
const MAX_COLUMNS: usize = 64;
const MIN_RUN: usize = 16;
const SCRATCH_BYTES: usize = 224 << 10;

/// Packing a block's part of `b` takes about as long as multiplying this many rows by it.
const PACKING_IN_ROWS: usize = 16;

/// # Safety
/// As [`super::run`].
pub(super) unsafe fn run<T: Float>(
    stream: &Stream,
    contractions: &[Contraction],
    mut operands: Operands<'_, T>,
) -> Result<()> {
    let kernel = KERNELS.kernel::<T>(stream.device(), "contract")?;
    operands.clear_rest(stream, contractions)?;
    for mut contraction in contractions.iter().copied() {
        if contraction.columns.size == 1 && contraction.groups.size > 1 {
            contraction = contraction.with_groups_as_columns();
        }
        // The kernel copies no padding when a long run of terms stays on one pixel.
        if contraction.terms[0].stays_on_its_pixel() && contraction.terms[0].size >= MIN_RUN {
            contraction.terms.rotate_left(1);
        }
        let block = Block::choose(&contraction, stream.device().summary().compute_units);
        let grid = Grid::blocks(block.count, 1).with_shared_bytes(SCRATCH_BYTES);
        let arguments = (operands.parameters(&contraction), block.rows, block.columns);
        // SAFETY: the caller's promise. Each block has its own rows and columns, which fit in the
        // scratch memory.
        unsafe { stream.launch(&kernel, grid, arguments) }?;
    }
    Ok(())
}

/// The part of `c` that one thread computes, and how many there are.
#[derive(Clone, Copy)]
struct Block {
    rows: usize,
    columns: usize,
    count: usize,
}

impl Block {
    /// The size with which the last core finishes soonest. It has no effect on the sums.
    fn choose(contraction: &Contraction, cores: usize) -> Self {
        let (rows, columns) = (contraction.row_count(), contraction.columns.size);
        let cut = |parts: usize, width: usize| {
            let (height, width) = (rows.div_ceil(parts), width.min(columns));
            let count = contraction.groups.size * rows.div_ceil(height) * columns.div_ceil(width);
            Self { rows: height, columns: width, count }
        };
        let time = |block: Self| {
            let each = block.columns * (block.rows + PACKING_IN_ROWS);
            block.count.div_ceil(cores).saturating_mul(each)
        };
        let fewest = rows.div_ceil(MAX_ROWS);
        [MAX_COLUMNS, MAX_COLUMNS / 2]
            .into_iter()
            .flat_map(|width| (fewest..fewest + cores).map(move |parts| cut(parts, width)))
            .fold(cut(fewest, MAX_COLUMNS), |best, next| {
                std::cmp::min_by_key(best, next, |b| time(*b))
            })
    }
}
