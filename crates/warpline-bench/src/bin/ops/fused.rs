//! Operations that memory bounds.

use warpline_bench::{Report, Result, Target, interleave};

use crate::Bench;

const ROUNDS: usize = 11;
const CALLS: u32 = 5;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let len = if bench.is_cuda() { 1 << 28 } else { 1 << 24 };
    let (x, mut out) = (bench.random(len, f32::from)?, bench.random(len, f32::from)?);
    let torch = bench.peer(&format!("fused.torch_copy({len})"))?;
    let [ours, theirs] = interleave(
        ROUNDS,
        [&mut || bench.time(CALLS, |stream| stream.copy(&x, &mut out)), &mut || torch.time(CALLS)],
    )?;
    report.add("copy", &ours, ("PyTorch", &theirs), Target::None);
    Ok(())
}
