//! Separate compilation, NVVM IR, and code that is compiled ahead of time.

#[path = "../common/mod.rs"]
mod common;

mod objects;
mod prebuilt;

use warpline::{Grid, Module, Result};

/// Runs a kernel of the form `(const int* in, int* out)` on one thread.
fn run(module: &Module, kernel: &str, input: i32) -> Result<i32> {
    let stream = module.device().new_stream()?;
    let (input, mut output) = (stream.upload(&[input])?, stream.zeros::<i32>(1)?);
    // SAFETY: the thread reads one element and writes the other.
    unsafe { stream.launch(&module.kernel(kernel)?, Grid::blocks(1, 1), (&input, &mut output)) }?;
    Ok(stream.download(&output)?[0])
}

/// Checks that a launch of such a kernel with floats is refused, which their widths would not show.
fn assert_typed(module: &Module, kernel: &str) -> Result<()> {
    let (stream, kernel) = (module.device().new_stream()?, module.kernel(kernel)?);
    let (input, mut output) = (stream.zeros::<f32>(1)?, stream.zeros::<i32>(1)?);
    // SAFETY: as above.
    let launched = unsafe { stream.launch(&kernel, Grid::blocks(1, 1), (&input, &mut output)) };
    common::refused(launched, warpline::ErrorKind::InvalidArgument, &["const int*", "f32"]);
    Ok(())
}
