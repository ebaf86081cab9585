//! Replaying 100 kernels on 100 buffers.

use warpline::{Device, DeviceBuffer, Grid};
use warpline_bench::{Report, Result, Target, interleave, seconds};

use super::kernel;
use crate::bare_cuda::{Bare, made};

const KERNELS: usize = 100;
const LEN: usize = 256;
const ROUNDS: usize = 301;

/// The buffer that a kernel reads. It writes the one after its own number.
type Input = fn(usize) -> usize;

pub fn run(device: &Device, report: &mut Report) -> Result<()> {
    shape(device, report, "dependent", |kernel| kernel, false)?;
    shape(device, report, "independent", |_| 0, false)?;
    shape(device, report, "overlapping", |_| 0, true)
}

fn shape(
    device: &Device,
    report: &mut Report,
    name: &str,
    input: Input,
    overlap: bool,
) -> Result<()> {
    let (stream, axpy) = (device.new_stream()?, kernel(device, "axpy")?);
    let mut buffers: Vec<DeviceBuffer<f32>> =
        (0..=KERNELS).map(|_| stream.zeros(LEN)).collect::<warpline::Result<_>>()?;
    let mut graph = stream.record(|stream| {
        (0..KERNELS).try_for_each(|index| {
            let (before, after) = buffers.split_at_mut(index + 1);
            // SAFETY: thread i touches element i alone, and both buffers have `LEN`.
            unsafe {
                stream.launch(
                    &axpy,
                    Grid::covering(LEN),
                    (1.0f32, &before[input(index)], &mut after[0], LEN as i32),
                )
            }
        })
    })?;

    // SAFETY: the kernel has no globals.
    unsafe { graph.set_overlap(overlap) }?;
    // The peer is a chain, so overlap is only shown beside it.
    let target = |target| if overlap { Target::None } else { target };

    let bare = Bare::open(device)?;
    let (cuda, theirs, axpy) = (bare.cuda, bare.stream()?, bare.function(c"axpy")?);
    let addresses: Vec<u64> = (0..=KERNELS).map(|_| bare.alloc(4 * LEN)).collect::<Result<_>>()?;
    // SAFETY: the same launches, captured from one stream.
    let executable = unsafe {
        cuda.cuStreamBeginCapture_v2(theirs.handle, 2)?;
        (0..KERNELS).try_for_each(|index| {
            theirs.launch(axpy, (1.0, addresses[input(index)], addresses[index + 1], LEN as i32))
        })?;
        let graph = made(|out| cuda.cuStreamEndCapture(theirs.handle, out))?;
        made(|out| cuda.cuGraphInstantiateWithFlags(out, graph, 0))?
    };

    let our_steps: [&dyn Fn() -> Result<()>; 2] =
        [&|| Ok(stream.replay(&graph)?), &|| Ok(stream.synchronize()?)];
    // SAFETY: the graph's memory is never freed.
    let their_steps: [&dyn Fn() -> Result<()>; 2] =
        [&|| unsafe { cuda.cuGraphLaunch(executable, theirs.handle) }, &|| theirs.synchronize()];
    let host = |[replay, wait]: [&dyn Fn() -> Result<()>; 2]| {
        seconds(replay).and_then(|time| wait().map(|()| time))
    };
    let whole =
        |[replay, wait]: [&dyn Fn() -> Result<()>; 2]| seconds(|| replay().and_then(|()| wait()));
    let [ours, peer] = interleave(ROUNDS, [&mut || whole(our_steps), &mut || whole(their_steps)])?;
    report.add(
        &format!("replay of 100 kernels, {name}, to completion"),
        &ours,
        ("captured CUDA graph", &peer),
        target(Target::Within(1.02)),
    );
    let [ours, peer] = interleave(ROUNDS, [&mut || host(our_steps), &mut || host(their_steps)])?;
    report.add(
        &format!("replay of 100 kernels, {name}, host time"),
        &ours,
        ("captured CUDA graph", &peer),
        target(Target::WithinOr(1.0, 1e-6)),
    );
    Ok(())
}
