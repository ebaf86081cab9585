//! Which method a problem gets. Without tuning that follows from its sizes alone, so results are the
//! same in each run. The rules come from the benchmark's sweep on Hopper GPUs.

use warpline::Stream;

use super::trial::Trial;
use super::{
    Call, Method, Pass, Problem, cudnn, product, tensor_cores, winograd, winograd_gradient,
};
use crate::nn::common::Layout;
use crate::{Float, Precision};

/// Engines further down cuDNN's list are slower than the portable kernels.
const TRIED_ON_LONG_SUMS: usize = 4;

/// Fewer products than these take less time than the launches of a method of several steps.
const FEW_PRODUCTS: usize = 1 << 22;

/// The first method that can be had, or with tuning the fastest. `len` is the output's.
pub(super) fn choose<T: Float>(
    stream: &Stream,
    problem: &Problem,
    call: &Call<'_, T>,
    len: usize,
) -> Method {
    let (g, pass) = (&problem.geometry, problem.pass);
    let precision = if problem.tf32 { Precision::Tf32 } else { Precision::Full };
    if let Some(method) = (!problem.tuning).then(|| by_rule(stream, problem, precision)).flatten() {
        return method;
    }
    let ours = tensor_cores::launches(stream.device(), problem).map(Method::TensorCores);
    let fused = cudnn::plans(stream, problem, true).map(Method::Fused);
    let plain = cudnn::plans(stream, problem, false).map(Method::Plain);
    let trial = Trial::new(stream, call, len);
    // Some engines' ReLU turns NaN into 0, and their notes do not tell which.
    let fused = fused.filter(|method| problem.activation.is_none() || trial.keeps_nan(method));
    // Nor do they tell how an engine adds up a long sum. The portable kernels do it well.
    let (is_long, tolerance) = (problem.has_long_sums(), if problem.tf32 { 5e-4 } else { 5e-5 });
    let with_epilogue = ours.chain(fused).take(if is_long { 0 } else { usize::MAX });
    // The best engine for a part of the batch is faster than the second best for all of it.
    let in_parts = (is_long && pass == Pass::WeightGradient && g.batch > 1 && !problem.tuning)
        .then_some(Method::InParts);
    let tried = match is_long {
        _ if has_inexact_engine(problem) => 0,
        true if in_parts.is_some() => 1,
        true => TRIED_ON_LONG_SUMS,
        false => usize::MAX,
    };
    let plain = plain.take(tried).filter(|method| !is_long || trial.sums_within(tolerance, method));
    let others = (product::suits(g).then_some(Method::Product(precision)).into_iter())
        .chain(transform(problem).map(|(method, _)| method))
        .filter(|_| problem.tuning || !problem.has_at_most(FEW_PRODUCTS));
    let mut methods =
        with_epilogue.chain(plain).chain(in_parts).chain(others).chain([Method::Portable]);
    let chosen = if problem.tuning { trial.fastest(methods) } else { methods.next() };
    chosen.unwrap_or(Method::Portable)
}

fn is_full(problem: &Problem) -> bool {
    !problem.tf32 && !problem.double
}

/// Whether cuDNN may choose an engine that uses Winograd's largest tiles, and does not say so. On an H200
/// its results were off by 5e-3 of their norm.
fn has_inexact_engine(problem: &Problem) -> bool {
    let g = &problem.geometry;
    (problem.pass, g.window, g.stride) == (Pass::WeightGradient, [5, 5], [1, 1]) && is_full(problem)
}

/// A method that is known to beat cuDNN's repeatable engines on such a problem.
fn by_rule(stream: &Stream, problem: &Problem, precision: Precision) -> Option<Method> {
    let (g, pass, device) = (&problem.geometry, problem.pass, stream.device());
    // cuDNN's repeatable engines reach less of the device's speed in a gradient.
    let limit = if pass == Pass::Forward { 1.15 } else { 1.6 };
    let winner = transform(problem).filter(|it| it.1 < limit && !problem.has_at_most(1 << 26));
    // An FFT needs many images to pay for transforming the weights, but moves less memory.
    let fft_may_win = winner.as_ref().is_none_or(|&(_, cost)| {
        (g.batch >= 128 && g.image[0] >= 12) || (pass == Pass::InputGradient && cost > 0.75)
    });
    let asks_for_fft = is_full(problem) && fft_may_win && !problem.has_at_most(FEW_PRODUCTS);
    // Off the tensor cores cuDNN transposes channels-last tensors, which takes longer than this.
    let portable_wins = is_full(problem)
        && pass == Pass::Forward
        && (g.layout, g.groups) == (Layout::ChannelsLast, 1)
        && problem.is_small(device.summary().compute_units);
    let on_tensor_cores =
        || tensor_cores::launches(device, problem).next().map(Method::TensorCores);

    (asks_for_fft.then(|| cudnn::favoured_fft(stream, problem)).flatten().map(Method::Spectral))
        .or(winner.map(|(method, _)| method))
        .or_else(|| (!problem.has_long_sums()).then(on_tensor_cores).flatten())
        .or((product::suits(g) && product_wins(problem)).then_some(Method::Product(precision)))
        .or(portable_wins.then_some(Method::Portable))
}

/// Winograd's method for the problem, if it has one, and its time over that of the plain sums.
fn transform(problem: &Problem) -> Option<(Method, f64)> {
    let (g, pass) = (&problem.geometry, problem.pass);
    if !is_full(problem) {
        None
    } else if winograd::suits(g, pass) {
        Some((Method::Winograd, winograd::cost(g, pass)))
    } else {
        winograd_gradient::suits(g, pass)
            .then(|| (Method::WinogradGradient, winograd_gradient::cost(g)))
    }
}

fn product_wins(problem: &Problem) -> bool {
    let (g, is_first) = (&problem.geometry, problem.geometry.layout == Layout::ChannelsFirst);
    let copies_once = (0..2).all(|axis| g.window[axis] <= g.stride[axis]);
    let skips_pixels = copies_once && g.window != g.stride;
    if problem.double {
        false
    } else if (g.window, g.stride, g.padding) == ([1, 1], [1, 1], [0, 0]) {
        !problem.tf32 || (problem.pass == Pass::WeightGradient && product::is_tiny(g))
    } else if problem.has_at_most(FEW_PRODUCTS) {
        false
    } else if problem.pass == Pass::Forward && is_first && (skips_pixels || problem.tf32) {
        problem.tf32 && g.window == g.stride && g.inputs % 4 != 0
    } else if problem.tf32 {
        // For tensor cores, cuDNN makes copies too unless the channels are last and come in fours.
        copies_once && (is_first || g.inputs % 4 != 0)
    } else {
        // A copy of the windows must serve enough outputs.
        match problem.pass {
            Pass::Forward => copies_once || g.outputs >= if is_first { 256 } else { 128 },
            // cuDNN's fastest engines for it add with atomics, in no fixed order.
            Pass::InputGradient => copies_once || g.outputs >= 32,
            // cuDNN has a fast engine for this window.
            Pass::WeightGradient => [g.window, g.stride, g.dilation] != [[3, 3], [1, 1], [1, 1]],
        }
    }
}
