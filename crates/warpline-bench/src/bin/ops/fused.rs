//! Operations that memory bounds: fused kernels and softmax. The targets are for a GPU.

use warpline::{DeviceBuffer, Grid, Source, Stream};
use warpline_bench::{Report, Result, Samples, Target, interleave, seconds};
use warpline_ops::{TensorView, TensorViewMut, blas, fused, nn};

use crate::Bench;

const ROUNDS: usize = 11;
const CALLS: u32 = 5;

type Work<'a> = &'a mut dyn FnMut(&Stream) -> warpline::Result<()>;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let len: usize = if bench.is_cuda() { 1 << 28 } else { 1 << 24 };
    let (x, y) = (bench.random(len, f32::from)?, bench.random(len, f32::from)?);
    let (mut out, mut total) = (bench.stream.alloc(len)?, bench.stream.upload_value(0.0)?);
    let (size, sizes) = (format!("2^{} f32", len.ilog2()), len.to_string());
    let mut rows = Rows { bench, report };

    let work = format!("`tanh(2x+y)*x`, {size}");
    let mut map = |stream: &Stream| gated(stream, &x, &y, &mut out);
    rows.against_copy(&work, &mut map, 3 * len, 0.95)?;
    rows.against(&work, &mut map, &["PyTorch"], ("map", &sizes), 3.0)?;
    rows.against(&work, &mut map, &["CuPy"], ("map", &sizes), 1.1)?;

    let both = &["PyTorch", "CuPy"];
    let mut sum = |stream: &Stream| fused::sum(stream, &x, &mut total, |x| x);
    rows.against(&format!("sum, {size}"), &mut sum, both, ("sum", &sizes), 0.98)?;
    let mut dot = |stream: &Stream| blas::dot(stream, &x, &y, &mut total);
    rows.against(&format!("dot, {size}"), &mut dot, both, ("dot", &sizes), 0.98)?;
    let mut scan = |stream: &Stream| fused::prefix_sum(stream, &x, &mut out, |x| x);
    rows.against(&format!("prefix sum, {size}"), &mut scan, both, ("prefix_sum", &sizes), 0.98)?;

    for columns in [1024, 4096, 32768] {
        let (shape, work) = ([len / columns, columns], format!("softmax, {columns} columns"));
        let mut softmax = |stream: &Stream| {
            let out = TensorViewMut::new(out.as_view_mut(), shape)?;
            nn::softmax(stream, 1, TensorView::new(x.as_view(), shape)?, out)
        };
        let sizes = format!("{}, {columns}", shape[0]);
        rows.against(&work, &mut softmax, &["PyTorch"], ("softmax", &sizes), 0.98)?;
        rows.against_copy(&work, &mut softmax, 2 * len, 0.8)?;
    }
    rows.host_time()
}

fn gated(
    stream: &Stream,
    x: &DeviceBuffer<f32>,
    y: &DeviceBuffer<f32>,
    out: &mut DeviceBuffer<f32>,
) -> warpline::Result<()> {
    fused::map(stream, (x, y), out, |x, y| (2.0 * x + y).tanh() * x)
}

struct Rows<'a> {
    bench: &'a Bench,
    report: &'a mut Report,
}

impl Rows<'_> {
    fn add(&mut self, work: &str, [ours, theirs]: &[Samples; 2], peer: &str, speed: f64) {
        let target = if self.bench.is_cuda() { Target::Faster(speed) } else { Target::None };
        self.report.add(work, ours, (peer, theirs), target);
    }

    /// A row for each peer that runs here. Its function in `fused.py` ends in `name`.
    fn against(
        &mut self,
        work: &str,
        ours: Work<'_>,
        peers: &[&str],
        (name, arguments): (&str, &str),
        speed: f64,
    ) -> Result<()> {
        let bench = self.bench;
        for &peer in peers.iter().filter(|&&peer| peer == "PyTorch" || bench.is_cuda()) {
            let module = if peer == "CuPy" { "cupy" } else { "torch" };
            let theirs = bench.peer(&format!("fused.{module}_{name}({arguments})"))?;
            let mut ours = || bench.time(CALLS, &mut *ours);
            self.add(
                work,
                &interleave(ROUNDS, [&mut ours, &mut || theirs.time(CALLS)])?,
                peer,
                speed,
            );
        }
        Ok(())
    }

    /// Against a copy that reads and writes as many elements in all.
    fn against_copy(&mut self, work: &str, ours: Work<'_>, moved: usize, speed: f64) -> Result<()> {
        let bench = self.bench;
        let (from, mut to) = (bench.random(moved / 2, f32::from)?, bench.stream.alloc(moved / 2)?);
        let mut copy = || bench.time(CALLS, |stream| stream.copy(&from, &mut to));
        let times = interleave(ROUNDS, [&mut || bench.time(CALLS, &mut *ours), &mut copy])?;
        self.add(work, &times, "a copy of as many bytes", speed);
        Ok(())
    }

    /// What tracing, checking and finding the kernel add to a launch.
    fn host_time(&mut self) -> Result<()> {
        const BURST: u32 = 200;
        let stream = &self.bench.stream;
        let source = Source::cuda(include_str!("fused.cu"));
        let kernel = stream.device().compile(source)?.kernel("gated")?;
        let (x, y) = (stream.zeros(32)?, stream.zeros(32)?);
        let (mut ours, mut theirs) = (stream.zeros(32)?, stream.zeros::<f32>(32)?);
        let burst = |call: &mut dyn FnMut() -> warpline::Result<()>| {
            stream.synchronize()?;
            Ok(seconds(|| Ok((0..BURST).try_for_each(|_| call())?))? / f64::from(BURST))
        };
        let mut map = || gated(stream, &x, &y, &mut ours);
        let grid = Grid::blocks(1, 32);
        // SAFETY: each of the 32 threads touches its own element.
        let mut launch = || unsafe { stream.launch(&kernel, grid, (&x, &y, 2.0f32, &mut theirs)) };
        let [map, launch] = interleave(51, [&mut || burst(&mut map), &mut || burst(&mut launch)])?;
        self.report.add("`fused::map`, host time", &map, ("`launch`", &launch), Target::None);
        Ok(())
    }
}
