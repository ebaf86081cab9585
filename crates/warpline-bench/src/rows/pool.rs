//! Allocating and freeing from a warm pool.

use std::hint::black_box;

use warpline::Device;
use warpline_bench::{Report, Result, Target, interleave, seconds};

use crate::bare_cuda::{Bare, made};

const BYTES: usize = 1 << 20;
const PAIRS: usize = 1000;
const RELEASE_THRESHOLD: u32 = 4;

pub fn run(device: &Device, report: &mut Report) -> Result<()> {
    let (stream, bare) = (device.new_stream()?, Bare::open(device)?);
    let (cuda, theirs) = (bare.cuda, bare.stream()?);
    // The block has a stamp to look at, as it would in a real program.
    drop(stream.zeros::<u8>(BYTES)?);
    // SAFETY: the attribute takes a 64-bit number. It keeps the driver's pool warm.
    unsafe {
        cuda.cuMemPoolSetAttribute(
            made(|out| cuda.cuDeviceGetDefaultMemPool(out, bare.device))?,
            RELEASE_THRESHOLD,
            &u64::MAX,
        )
    }?;

    let each = |pair: &dyn Fn() -> Result<()>| {
        Ok(seconds(|| (0..PAIRS).try_for_each(|_| pair()))? / PAIRS as f64)
    };
    let ours = || Ok(stream.alloc::<u8>(black_box(BYTES)).map(|buffer| drop(black_box(buffer)))?);
    // SAFETY: the memory is freed on the stream that allocated it.
    let driver = || unsafe {
        cuda.cuMemFreeAsync(
            made(|out| cuda.cuMemAllocAsync(out, BYTES, theirs.handle))?,
            theirs.handle,
        )
    };
    let [ours, driver] = interleave(101, [&mut || each(&ours), &mut || each(&driver)])?;
    report.add(
        "allocate and free 1 MiB",
        &ours,
        ("`cuMemAllocAsync` + free", &driver),
        Target::Faster(10.0),
    );
    Ok(())
}
