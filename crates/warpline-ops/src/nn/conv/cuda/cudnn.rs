//! A problem as a graph of cuDNN's, and which of its engines keep our promises.

use warpline::{Result, Stream};

use super::Problem;
use crate::nn::common::{Activation, Layout};
use crate::vendor::cudnn::sys::{
    cudnnBackendNumericalNote_t as Note, cudnnPointwiseMode_t as Mode,
};
use crate::vendor::cudnn::{self, Convolution, Engine, GraphBuilder, Pass, Plan};

/// The fastest engine is seldom further down the heuristics' list.
const MAX_ENGINES: usize = 12;

/// Plans for the convolution, alone or `fused` with its epilogue, the most promising first. Their
/// inputs are the call's two, and if fused its residual and bias. There are none without cuDNN.
pub(super) fn plans(stream: &Stream, problem: &Problem, fused: bool) -> impl Iterator<Item = Plan> {
    let wanted = (is_gpu(stream) && (!fused || may_fuse(problem))).then_some(());
    (wanted.into_iter())
        .flat_map(move |()| engines(stream, problem, fused).unwrap_or_default())
        .filter(move |engine| {
            // Off the tensor cores, a fused engine can be a hundred times slower than a plain one.
            let tensor_cores = engine.notes.contains(&Note::CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
            is_acceptable(engine, problem) && (!fused || problem.tuning || tensor_cores)
        })
        .filter_map(|engine| engine.plan(stream).ok())
        .take(MAX_ENGINES)
}

/// The plan that cuDNN expects most of, if that uses an FFT.
pub(super) fn favoured_fft(stream: &Stream, problem: &Problem) -> Option<Plan> {
    if !is_gpu(stream) || problem.geometry.stride != [1, 1] || problem.has_long_sums() {
        return None;
    }
    let mut engines = engines(stream, problem, false).ok()?.into_iter();
    let first = engines.find(|it| !it.notes.contains(&Note::CUDNN_NUMERICAL_NOTE_TENSOR_CORE))?;
    (first.notes == [Note::CUDNN_NUMERICAL_NOTE_FFT] && !first.compiles)
        .then(|| first.plan(stream).ok())?
}

fn is_gpu(stream: &Stream) -> bool {
    matches!(stream.device().id(), warpline::DeviceId::Cuda(_))
}

fn may_fuse(problem: &Problem) -> bool {
    // The fused engines that transpose or pad the channels are slower than a pass for the epilogue.
    let g = &problem.geometry;
    let is_native = g.layout == Layout::ChannelsLast && (g.inputs | g.outputs).is_multiple_of(4);
    let pays = problem.tuning || (problem.tf32 && g.groups == 1 && is_native);
    pays && match problem.activation {
        None => problem.bias || problem.residual,
        Some(Activation::Relu) => true,
        // cuDNN does not say how exact its functions are.
        Some(_) => false,
    }
}

fn is_acceptable(engine: &Engine, problem: &Problem) -> bool {
    let allowed = |&note: &Note| match note {
        Note::CUDNN_NUMERICAL_NOTE_TENSOR_CORE => problem.tf32 || problem.double,
        Note::CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP => true,
        // It is as exact as a direct sum, but spreads a NaN over the image.
        Note::CUDNN_NUMERICAL_NOTE_FFT => problem.tuning,
        // The others lose bits or repeatability.
        _ => false,
    };
    !engine.compiles && engine.notes.iter().all(allowed)
}

fn engines(stream: &Stream, problem: &Problem, fused: bool) -> Result<Vec<Engine>> {
    let g = &problem.geometry;
    let mut graph = GraphBuilder::new(cudnn::for_device(stream.device())?, problem.double);
    let [x, weight, y] = g.sizes().map(|sizes| strided(g.layout, sizes));
    let bias = strided(g.layout, [1, g.outputs, 1, 1]);

    // This is the order in which cuDNN's ready-made kernels are described.
    let steps = [
        problem.residual.then_some((Mode::CUDNN_POINTWISE_ADD, Some(y))),
        problem.bias.then_some((Mode::CUDNN_POINTWISE_ADD, Some(bias))),
        problem.activation.map(|_| (Mode::CUDNN_POINTWISE_RELU_FWD, None)),
    ];
    let steps: Vec<_> = steps.into_iter().flatten().filter(|_| fused).collect();
    // What there is after `done` steps. Unstored tensors take ids that no operand has.
    let result = |graph: &GraphBuilder, done: usize| match done == steps.len() {
        true => graph.tensor(0, y, true),
        false => graph.tensor(100 + done, y, false),
    };

    let stored = |id, shape| graph.tensor(id, shape, true);
    let [x, weight, mut last] = match problem.pass {
        Pass::Forward => [stored(1, x)?, stored(2, weight)?, result(&graph, 0)?],
        Pass::InputGradient => [stored(0, x)?, stored(1, weight)?, stored(2, y)?],
        Pass::WeightGradient => [stored(1, x)?, stored(0, weight)?, stored(2, y)?],
    };
    let convolution = Convolution { stride: g.stride, padding: g.padding, dilation: g.dilation };
    graph.convolve(problem.pass, &convolution, [&x, &weight, &last])?;
    for (index, &(mode, other)) in steps.iter().enumerate() {
        let other = other.map(|shape| graph.tensor(3 + index, shape, true)).transpose()?;
        let next = result(&graph, index + 1)?;
        graph.pointwise(mode, &last, other.as_ref(), &next)?;
        last = next;
    }
    graph.engines(stream)
}

/// The sizes and strides of a tensor in `layout`, both in the order of `sizes`.
fn strided(layout: Layout, sizes: [usize; 4]) -> ([usize; 4], [usize; 4]) {
    let [_, a, b, c] = layout.join(sizes);
    (sizes, layout.split([a * b * c, b * c, c, 1]))
}
