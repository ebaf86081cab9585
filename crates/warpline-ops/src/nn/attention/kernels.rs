//! Our own kernels for attention: how their work is split, and their launches.

use warpline::{Grid, Result, Stream};

use super::form::Form;
use super::problem::{Backward, Forward, Problem};
use crate::float::Real;
use crate::strategy::{SHORT_LOOP_STEPS, Strategy, check_loop_steps};
use crate::{AnyFloat, team};

/// A sum takes at most this many terms one by one, beyond which its roundings would add up.
const MOST_TERMS: usize = 4096;

/// The places of the caches and their lengths in `FORWARD_PARAMETERS`.
const CACHE: [usize; 3] = [8, 10, 12];

/// The loop iterations that a thread may spend on each key, where its compiler unrolls nothing.
const STEPS_EACH: usize = 64;

/// # Safety
/// The operands have the problem's sizes, and no output overlaps another operand.
pub(super) unsafe fn forward<T: AnyFloat>(
    stream: &Stream,
    p: &Problem,
    call: &mut Forward<'_, T>,
) -> Result<()> {
    let (device, strategy) = (stream.device(), Strategy::of(stream.device()));
    let form = Form::forward::<T>(device, p, call.is_packed());
    let kernel = form.kernel::<T>(device, p.size, "attend")?;
    let [block, each] = form.block(&kernel)?;
    let (tile, most_keys) = match form {
        Form::Teams { rows, .. } if strategy.serial => (rows, 1024 * MOST_TERMS),
        Form::Teams { rows, .. } if strategy.short_loops => {
            (rows, each * (SHORT_LOOP_STEPS / STEPS_EACH))
        }
        Form::Teams { rows, .. } => (rows, each * MOST_TERMS),
        _ => (each, 32 * MOST_TERMS),
    };
    let tiles = p.batch * p.key_heads * p.rows().div_ceil(tile);
    let to_fill = (2 * device.summary().compute_units / tiles).clamp(1, p.useful_parts::<T>());
    let parts = to_fill.max(p.capacity.div_ceil(most_keys));

    let join = (parts > 1).then(|| Form::Join.kernel::<T>(device, p.size, "join")).transpose()?;
    let len = (p.all_rows() * (p.size + 1)).saturating_mul(parts);
    let mut partial = (parts > 1).then(|| stream.alloc::<T::Widened>(len)).transpose()?;
    let [q, k, v] = call.inputs.map(|input| input.parameters());
    let cache = match &mut call.cache {
        Some(cache) => (cache.keys.parameters()?, cache.values.parameters()?, Some(cache.lengths)),
        None => ((None, [0; 3]), (None, [0; 3]), None),
    };
    let statistics = call.statistics.as_mut().map(|it| it.as_view_mut());
    let outputs = (call.y.parameters()?, statistics, partial.as_mut().map(|it| it.as_view_mut()));
    let arguments =
        (p.sizes(), T::Widened::from_f64(p.scale), (q?, k?, v?), cache, outputs, parts as u32);
    let grid = Grid::blocks(tiles * parts, block).with_shared_bytes(form.shared_bytes::<T>(p, 1));
    // SAFETY: the caller's promise. Each row's part belongs to one block. A cache is read below its
    // length and written from there on, and only if that has room. The kernel waits for earlier ones.
    unsafe { stream.launch(&kernel, grid.starting_early_to_read(&CACHE), arguments) }?;

    let Some((join, partial)) = join.zip(partial) else { return Ok(()) };
    let grid = team::thread_each(&join, p.all_rows() * p.size).starting_early();
    let outputs = (call.y.parameters()?, call.statistics.as_mut().map(|it| it.as_view_mut()));
    // SAFETY: the same, and each element of `y` belongs to one thread.
    unsafe { stream.launch(&join, grid, (p.sizes(), &partial, parts as u32, outputs)) }
}

/// # Safety
/// As [`forward`].
pub(super) unsafe fn backward<T: AnyFloat>(
    stream: &Stream,
    p: &Problem,
    call: &mut Backward<'_, T>,
) -> Result<()> {
    let device = stream.device();
    let form = Form::backward::<T>(device, p, call.is_packed());
    check_loop_steps(device, "a gradient", p.keys.max(p.rows()) * STEPS_EACH)?;
    let mut deltas = stream.alloc::<T::Widened>(p.all_rows())?;
    for (name, count) in [("of_queries", p.rows()), ("of_keys", p.keys)] {
        let kernel = form.kernel::<T>(device, p.size, name)?;
        let [block, tile] = form.block(&kernel)?;
        let grid = Grid::blocks(p.batch * p.key_heads * count.div_ceil(tile), block);
        let [q, k, v, y, dy] = call.inputs.map(|input| input.parameters());
        let [dq, dk, dv] = call.gradients.each_mut().map(|output| output.parameters());
        let (inputs, outputs) =
            ((q?, k?, v?, y?, dy?, call.statistics), (&mut deltas, dq?, dk?, dv?));
        let arguments = (p.sizes(), T::Widened::from_f64(p.scale), inputs, outputs);
        // SAFETY: the caller's promise. Each row and each key belongs to one block.
        unsafe {
            stream.launch(&kernel, grid.with_shared_bytes(form.shared_bytes::<T>(p, 2)), arguments)
        }?;
    }
    Ok(())
}
