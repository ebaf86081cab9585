//! Upload, compute and download on three streams, double-buffered.

use warpline::{Device, Grid};
use warpline_bench::{Report, Result, Target, interleave, seconds};

use super::kernel;
use crate::bare_cuda::Bare;

const CHUNKS: usize = 32;
const LEN: usize = 1 << 20;
const BYTES: usize = 4 * LEN;

pub fn run(device: &Device, report: &mut Report) -> Result<()> {
    let (up, compute, down) = (device.new_stream()?, device.new_stream()?, device.new_stream()?);
    let churn = kernel(device, "churn")?;
    let (source, mut sink) = (
        device.copy_to_pinned(&vec![1.0f32; CHUNKS * LEN])?,
        device.alloc_pinned::<f32>(CHUNKS * LEN)?,
    );
    let (mut inputs, mut outputs) =
        ([up.alloc(LEN)?, up.alloc(LEN)?], [up.alloc(LEN)?, up.alloc(LEN)?]);
    let mut ours = || {
        for (index, (from, to)) in source.chunks(LEN)?.zip(sink.chunks_mut(LEN)?).enumerate() {
            let (input, output) = (&mut inputs[index % 2], &mut outputs[index % 2]);
            up.copy(from, &mut *input)?;
            // SAFETY: thread i touches element i alone, and both buffers have `LEN`.
            unsafe {
                compute.launch(
                    &churn,
                    Grid::covering(LEN),
                    (0.5f32, &*input, &mut *output, LEN as i32),
                )
            }?;
            down.copy(&*output, to)?;
        }
        Ok(down.synchronize()?)
    };

    let bare = Bare::open(device)?;
    let (cuda, churn) = (bare.cuda, bare.function(c"churn")?);
    let (up, compute, down) = (bare.stream()?, bare.stream()?, bare.stream()?);
    let (source, sink) = (bare.alloc_pinned(CHUNKS * BYTES)?, bare.alloc_pinned(CHUNKS * BYTES)?);
    let slot = || -> Result<_> {
        Ok((bare.alloc(BYTES)?, bare.alloc(BYTES)?, [bare.event()?, bare.event()?, bare.event()?]))
    };
    let slots = [slot()?, slot()?];
    let by_hand = || {
        for index in 0..CHUNKS {
            let (input, output, [uploaded, computed, downloaded]) = slots[index % 2];
            // SAFETY: each range is within its allocation, and the events order every reuse.
            unsafe {
                cuda.cuStreamWaitEvent(up.handle, computed, 0)?;
                cuda.cuMemcpyHtoDAsync_v2(input, source.add(index * BYTES), BYTES, up.handle)?;
                cuda.cuEventRecord(uploaded, up.handle)?;
                cuda.cuStreamWaitEvent(compute.handle, uploaded, 0)?;
                cuda.cuStreamWaitEvent(compute.handle, downloaded, 0)?;
                compute.launch(churn, (0.5, input, output, LEN as i32))?;
                cuda.cuEventRecord(computed, compute.handle)?;
                cuda.cuStreamWaitEvent(down.handle, computed, 0)?;
                cuda.cuMemcpyDtoHAsync_v2(sink.add(index * BYTES), output, BYTES, down.handle)?;
                cuda.cuEventRecord(downloaded, down.handle)?;
            }
        }
        down.synchronize()
    };
    let [ours, theirs] = interleave(21, [&mut || seconds(&mut ours), &mut || seconds(by_hand)])?;
    report.add(
        "pipeline on three streams, 32 × 4 MiB",
        &ours,
        ("hand-placed events", &theirs),
        Target::Within(1.10),
    );
    Ok(())
}
