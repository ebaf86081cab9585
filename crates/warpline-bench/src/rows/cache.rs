//! From source text to a kernel that can be launched, with and without the disk cache.

use warpline::{Device, Source};
use warpline_bench::{Report, Result, Target, interleave, seconds};

use super::KERNELS;

pub fn run(device: &Device, report: &mut Report) -> Result<()> {
    let compile = |variant: usize| {
        let (source, mut kept) =
            (Source::portable(format!("{KERNELS}\n#define VARIANT {variant}\n")), None);
        seconds(|| Ok(device.compile(source)?.kernel("axpy").map(|kernel| kept = Some(kernel))?))
    };
    let mut fresh = 0;
    let mut cold = || {
        fresh += 1;
        compile(fresh)
    };
    let [warm, cold] = interleave(7, [&mut || compile(0), &mut cold])?;
    report.add("compile, warm cache", &warm, ("cold compile", &cold), Target::Faster(20.0));
    Ok(())
}
