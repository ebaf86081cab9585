use warpline::{DeviceBuffer, Grid, Kernel, Result, Stream};

fn input_and_output(stream: &Stream, kernel: &Kernel, mut x: DeviceBuffer<f32>) -> Result<()> {
    unsafe { stream.launch(kernel, Grid::covering(1), (&x, &mut x)) }
}

fn two_mutable_views(stream: &Stream, mut x: DeviceBuffer<f32>) -> Result<()> {
    let first = x.slice_mut(..2)?;
    stream.copy(first, x.slice_mut(1..3)?)
}

fn copy_under_a_guard(stream: &Stream, mut x: DeviceBuffer<f32>) -> Result<f32> {
    let seen = x.read()?;
    stream.fill(&mut x, 0.0)?;
    Ok(seen[0])
}

fn main() {}
