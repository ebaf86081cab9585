//! Matrix products, and the recurrent network that is built on them.

use half::bf16;
use warpline::Stream;
use warpline_bench::{Report, Result, Target, interleave};
use warpline_ops::blas::{self, Gemm, GemmElement, Gemv};
use warpline_ops::nn::{self, Rnn, RnnCell, RnnStates};
use warpline_ops::{Precision, SharedTensor, TensorView, TensorViewMut};

use crate::Bench;

const ROUNDS: usize = 11;
const CALLS: u32 = 3;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    gemm(bench, report, "float32", f32::from, Precision::Full)?;
    if bench.is_cuda() {
        gemm(bench, report, "bfloat16", bf16::from_f32, Precision::Full)?;
        gemm(bench, report, "float32", f32::from, Precision::Tf32)?;
    }
    gemv(bench, report, false)?;
    gemv(bench, report, true)?;
    lstm(bench, report, false)?;
    lstm(bench, report, true)
}

fn python(flag: bool) -> &'static str {
    if flag { "True" } else { "False" }
}

/// Adds the row of `work` against the function that a Python expression gives.
fn compare(
    bench: &Bench,
    report: &mut Report,
    (name, target): (&str, Target),
    expression: &str,
    mut work: impl FnMut(&Stream) -> warpline::Result<()>,
) -> Result<()> {
    let torch = bench.peer(expression)?;
    let calls = if bench.is_cuda() { CALLS } else { 10 * CALLS };
    let [ours, theirs] = interleave(
        ROUNDS,
        [&mut || bench.settled(|| bench.time(calls, &mut work)), &mut || {
            bench.settled(|| torch.time(calls))
        }],
    )?;
    report.add(name, &ours, ("PyTorch", &theirs), target);
    Ok(())
}

fn gemm<T: GemmElement>(
    bench: &Bench,
    report: &mut Report,
    dtype: &str,
    from: fn(f32) -> T,
    precision: Precision,
) -> Result<()> {
    let (side, tf32) = (if bench.is_cuda() { 8192 } else { 1024 }, precision == Precision::Tf32);
    let [a, b, c] = [(); 3].map(|()| bench.random(side * side, from));
    let (a, b, mut c, options) = (a?, b?, c?, Gemm::new().with_precision(precision));
    let name = format!("gemm {side}³, {}", if tf32 { "TF32" } else { dtype });
    let target = if bench.is_cuda() && !tf32 { Target::Faster(0.98) } else { Target::None };
    let expression = format!("blas.torch_gemm({side}, {dtype:?}, {})", python(tf32));
    compare(bench, report, (&name, target), &expression, |stream| {
        let [a, b] = [&a, &b].map(|matrix| TensorView::new(matrix.as_view(), [side, side]));
        blas::gemm(stream, &options, a?, b?, TensorViewMut::new(c.as_view_mut(), [side, side])?)
    })
}

fn gemv(bench: &Bench, report: &mut Report, transpose: bool) -> Result<()> {
    let side = if bench.is_cuda() { 16384 } else { 4096 };
    let [a, x, y] = [side * side, side, side].map(|len| bench.random(len, f32::from));
    let (a, x, mut y, options) = (a?, x?, y?, Gemv::new().with_transpose(transpose));
    let name = format!("gemv {side}²{}", if transpose { ", transposed" } else { "" });
    let expression = format!("blas.torch_gemv({side}, {})", python(transpose));
    compare(bench, report, (&name, Target::None), &expression, |stream| {
        blas::gemv(stream, &options, TensorView::new(a.as_view(), [side, side])?, &x, &mut y)
    })
}

fn lstm(bench: &Bench, report: &mut Report, training: bool) -> Result<()> {
    let (steps, batch, size, layers) = (if bench.is_cuda() { 100 } else { 10 }, 64, 512, 2);
    let (options, shape) =
        (Rnn::new(RnnCell::Lstm, size).with_layers(layers), [steps, batch, size]);
    let [len] = options.weight_shape(size)?;
    // About as large as PyTorch's initial weights.
    let (weight, mut dweight) =
        (bench.random(len, |value| value / 22.0)?, bench.stream.alloc(len)?);
    let x = bench.random(steps * batch * size, f32::from)?;
    let x = TensorView::new(x.as_view(), shape)?;
    let (mut y, mut dx) = (SharedTensor::new(shape)?, SharedTensor::new(shape)?);
    let mut saved = SharedTensor::new(options.saved_shape(shape)?)?;
    let mut work = |stream: &Stream| {
        let none = RnnStates::new;
        if !training {
            return nn::rnn(stream, &options, &x, &weight, none(), &mut y);
        }
        nn::rnn_training(stream, &options, &x, &weight, none(), &mut y, &mut saved)?;
        nn::rnn_backward(stream, &options, &x, &weight, &saved, &x, none(), &mut dx, &mut dweight)
    };
    let name = if training { "LSTM with gradients" } else { "LSTM" };
    let expression =
        format!("blas.torch_lstm({steps}, {batch}, {size}, {layers}, {})", python(training));
    compare(bench, report, (name, Target::None), &expression, &mut work)?;
    if bench.is_cuda() {
        let (graph, name) = (bench.stream.record(work)?, format!("{name}, ours as a graph"));
        compare(bench, report, (&name, Target::None), &expression, |stream| stream.replay(&graph))?;
    }
    Ok(())
}
