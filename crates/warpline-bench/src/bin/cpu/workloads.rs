//! The kernels of `kernels.cu` with their sizes, timed on two devices in turn.

use warpline::{CpuEngine, Device, DeviceBuffer, Grid, Kernel, Source, Stream};
use warpline_bench::{Result, interleave, seconds};

/// A kernel, its `n` at full size, and its `n` for a simulator.
pub type Workload = (&'static str, usize, usize);

pub const NBODY: Workload = ("nbody", 8192, 256);
pub const WITHOUT_BARRIERS: [Workload; 4] =
    [("axpy", 1 << 24, 1 << 16), ("stencil", 4096, 256), ("mandelbrot", 1024, 64), NBODY];
pub const WITH_BARRIERS: [Workload; 3] =
    [("reduction", 1 << 22, 1 << 14), ("gemm", 512, 64), ("scan", 1 << 22, 1 << 14)];

/// One workload on one device.
pub struct Run {
    stream: Stream,
    kernel: Kernel,
    grid: Grid,
    x: DeviceBuffer<f32>,
    y: DeviceBuffer<f32>,
    n: i32,
}

impl Run {
    pub fn new(device: &Device, name: &str, n: usize) -> Result<Self> {
        let (grid, len) = match name {
            "stencil" | "mandelbrot" | "gemm" => (Grid::blocks([n / 16; 2], [16; 2]), n * n),
            "nbody" => (Grid::blocks(n / 64, 64), 4 * n),
            _ => (Grid::blocks(n / 256, 256), n),
        };
        let kernel = device.compile(Source::portable(include_str!("kernels.cu")))?.kernel(name)?;
        let stream = device.new_stream()?;
        let values: Vec<f32> = (0..len).map(|i| (i * 7919 % 1021) as f32 / 1021.0).collect();
        let (x, y) = (stream.upload(&values)?, stream.zeros(len)?);
        Ok(Self { stream, kernel, grid, x, y, n: n as i32 })
    }

    /// Waits until its buffers are ready.
    pub fn wait(&self) -> Result<()> {
        Ok(self.stream.synchronize()?)
    }

    /// Launches it for long enough that the PTX engine has made native code, as it would in a long program.
    pub fn warm_up(&mut self) -> Result<()> {
        let mut left =
            if self.kernel.module().engine() == Some(CpuEngine::Ptx) { 1.5 } else { 0.0 };
        while left > 0.0 {
            left -= self.time()?;
        }
        Ok(self.stream.fill(&mut self.y, 0.0)?)
    }

    /// The seconds from one launch to its end.
    pub fn time(&mut self) -> Result<f64> {
        self.wait()?;
        let arguments = (&self.x, &mut self.y, self.n);
        seconds(|| {
            // SAFETY: `new` sized the buffers and the grid for this kernel, which has no race.
            unsafe { self.stream.launch(&self.kernel, self.grid, arguments) }?;
            Ok(self.stream.synchronize()?)
        })
    }
}

/// The median seconds of each device, which take turns. Their results must agree.
pub fn race(devices: [&Device; 2], name: &str, n: usize, rounds: usize) -> Result<[f64; 2]> {
    let (mut ours, mut theirs) = (Run::new(devices[0], name, n)?, Run::new(devices[1], name, n)?);
    [&mut ours, &mut theirs].into_iter().try_for_each(Run::warm_up)?;
    let samples = interleave(rounds, [&mut || ours.time(), &mut || theirs.time()])?;
    let (ours, theirs) = (ours.stream.download(&ours.y)?, theirs.stream.download(&theirs.y)?);
    let differ = |(a, b): &(&f32, &f32)| (*a - *b).abs() > 1e-3 * b.abs().max(1.0) || a.is_nan();
    // Rounding decides the count for a few points on the edge of the Mandelbrot set.
    let allowed = if name == "mandelbrot" { ours.len() / 100 } else { 0 };
    match ours.iter().zip(&theirs).filter(differ).count() {
        count if count <= allowed => Ok(samples.map(|samples| samples.median())),
        count => Err(format!("{name}: {count} results differ").into()),
    }
}
