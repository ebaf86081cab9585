//! Which problems of attention go to cuDNN, and the plans that are kept for them.

use std::sync::Arc;

use warpline::{DeviceView, DeviceViewMut, ErrorKind, Result, Stream, Version};

use super::problem::{Backward, Forward, Input, Problem};
use crate::cache::Cache;
use crate::number::{AnyFloat, Type};
use crate::strategy::Strategy;
use crate::vendor::cudnn::{self, AttentionGraph, Cudnn, Plan, is_refusal};

/// The products of a query's element and a key's below which our kernels are as fast.
const LEAST_PRODUCTS: usize = 1 << 27;

/// cuDNN, if it suits the problem. Versions before 9.11 have known faults here.
fn library_for<T: AnyFloat>(stream: &Stream, p: &Problem) -> Option<&'static Cudnn> {
    let suits = T::TYPE.is_half()
        && !p.is_repeatable
        && Strategy::of(stream.device()).tensor_cores.is_some()
        && matches!(stream.device().id(), warpline::DeviceId::Cuda(_))
        && (!p.is_causal || p.queries == p.keys)
        && p.size.is_multiple_of(8)
        && p.size <= 256
        && p.queries >= 64
        // It finds a row's peak before it applies the scale.
        && p.scale as f32 > 0.0
        && (p.all_rows() * p.size).saturating_mul(p.keys) >= LEAST_PRODUCTS;
    let library = suits.then(|| cudnn::for_device(stream.device()).ok())??;
    (library.version()? >= Version::new(9, 11)).then_some(library)
}

/// cuDNN's kernels index with 32 bits, and its copy engine takes no stride of 0.
fn takes<T: AnyFloat>(tensor: &Input<'_, T>) -> bool {
    tensor.is_packed() && tensor.memory.len() < 1 << 30 && !tensor.steps.contains(&0)
}

fn graph_of<T: AnyFloat>(
    p: &Problem,
    steps: Vec<[usize; 3]>,
    has_statistics: bool,
) -> AttentionGraph {
    let Problem { batch, key_heads, queries, keys, size, is_causal, .. } = *p;
    let (heads, is_bf16) = (key_heads * p.group, T::TYPE == Type::Bf16);
    AttentionGraph {
        batch,
        heads,
        key_heads,
        queries,
        keys,
        size,
        is_causal,
        is_bf16,
        has_statistics,
        steps,
    }
}

/// Runs the graph, unless cuDNN has no plan for it or refuses.
///
/// # Safety
/// The views are the graph's tensors.
unsafe fn run(
    stream: &Stream,
    library: &'static Cudnn,
    graph: AttentionGraph,
    scale: f64,
    (outputs, inputs): (Vec<DeviceViewMut<'_, u8>>, Vec<DeviceView<'_, u8>>),
) -> Result<Option<()>> {
    static PLANS: Cache<(warpline::Device, AttentionGraph), Option<Arc<Plan>>> = Cache::new();
    let key = (stream.device().clone(), graph);
    // The caller's stream may be recording, or waiting for work that is yet to come.
    let plan = PLANS.get(&key, || Ok(key.1.plan(library, &key.0.new_stream()?).map(Arc::new)))?;
    let Some(plan) = plan else { return Ok(None) };
    // SAFETY: the caller's promise.
    match unsafe { plan.run_with(stream, outputs, inputs, &key.1.numbers(scale as f32)) } {
        Err(error) if is_refusal(&error) || error.kind() == ErrorKind::OutOfMemory => Ok(None),
        result => result.map(Some),
    }
}

/// `None` if cuDNN does not take it.
///
/// # Safety
/// The operands have the problem's sizes.
pub(super) unsafe fn forward<T: AnyFloat>(
    stream: &Stream,
    p: &Problem,
    call: &mut Forward<'_, T>,
) -> Result<Option<()>> {
    let Some(library) = library_for::<T>(stream, p) else { return Ok(None) };
    let tensors = || call.inputs.into_iter().chain([call.y.as_input()]);
    let statistics = call.statistics.as_ref().map(DeviceViewMut::as_view);
    if !(tensors().all(|it| takes(&it)) && statistics.is_none_or(crate::team::starts_pack)) {
        return Ok(None);
    }
    let graph = graph_of::<T>(p, tensors().map(|it| it.steps).collect(), statistics.is_some());
    let inputs = call.inputs.iter().map(|it| it.memory.cast()).collect::<Result<_>>()?;
    let statistics = call.statistics.as_mut().map(|it| it.cast_mut());
    let outputs =
        [call.y.memory.cast_mut()].into_iter().chain(statistics).collect::<Result<_>>()?;
    // SAFETY: the caller's promise, and the tensors are in the graph's order.
    unsafe { run(stream, library, graph, p.scale, (outputs, inputs)) }
}

/// As [`forward`].
///
/// # Safety
/// The same.
pub(super) unsafe fn backward<T: AnyFloat>(
    stream: &Stream,
    p: &Problem,
    call: &mut Backward<'_, T>,
) -> Result<Option<()>> {
    let Some(library) = library_for::<T>(stream, p) else { return Ok(None) };
    let tensors = || call.inputs.into_iter().chain(call.gradients.iter().map(|it| it.as_input()));
    // Earlier versions get a last tile of fewer keys wrong.
    let has_whole_tiles =
        p.keys.is_multiple_of(128) || library.version() >= Some(Version::new(9, 16));
    if !(has_whole_tiles
        && tensors().all(|it| takes(&it))
        && crate::team::starts_pack(call.statistics))
    {
        return Ok(None);
    }
    let graph = graph_of::<T>(p, tensors().map(|it| it.steps).collect(), true);
    let (mut deltas, mut wide_dq) =
        (stream.alloc::<f32>(p.all_rows())?, stream.alloc::<f32>(p.all_rows() * p.size)?);
    let inputs = call.inputs.iter().map(|it| it.memory.cast()).chain([call.statistics.cast()]);
    let outputs = call.gradients.iter_mut().map(|it| it.memory.cast_mut());
    let outputs = outputs.chain([deltas.cast_mut(), wide_dq.cast_mut()]).collect::<Result<_>>()?;
    // SAFETY: the caller's promise, and the tensors are in the graph's order.
    unsafe { run(stream, library, graph, p.scale, (outputs, inputs.collect::<Result<_>>()?)) }
}
