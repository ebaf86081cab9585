//! A layer of a few rows, as in a language model's decoding step, as one kernel with its epilogue.

use warpline::{Device, DeviceViewMut, Grid, Kernel, Result, Stream};

use super::Layer;
use crate::cache::{Cache, Target};
use crate::number::{AnyFloat, Type};
use crate::strategy::{Products, Strategy};
use crate::team;

/// With more rows, a matrix product is faster.
const MOST_ROWS: usize = 4;

/// `BATCH` of the kernel.
const PACKS_EACH: usize = 4;

/// The terms that a thread adds one by one. More would lose accuracy.
const MOST_TERMS: usize = 1024;

fn kernel<T: AnyFloat>(device: &Device, rows: usize, lanes: usize) -> Result<Kernel> {
    static KERNELS: Cache<(Target, Type, [usize; 2]), Kernel> = Cache::new();
    KERNELS.get(&(Target::of(device), T::TYPE, [rows, lanes]), || {
        let source = team::source_for::<T>(device, "few_rows.cu", include_str!("few_rows.cu"))
            .with_header("activation.h", include_str!("../common/activation.h"))
            .with_define("ROWS", rows)
            .with_define("LANES", lanes);
        device.compile(source)?.kernel("few_rows")
    })
}

/// Queues the layer and returns true, if this suits it. No size of the layer is 0.
pub(super) fn run<T: AnyFloat>(
    stream: &Stream,
    layer: &Layer<'_, T>,
    y: DeviceViewMut<'_, T>,
) -> Result<bool> {
    let (device, strategy) = (stream.device(), Strategy::of(stream.device()));
    let &Layer { rows, inputs, outputs, x, weight, .. } = layer;
    let lanes = if strategy.serial { 16 } else { 16 / size_of::<T>() };
    let is_packed = inputs.is_multiple_of(lanes)
        && (strategy.serial || team::starts_pack(x) && team::starts_pack(weight));
    let is_on_host = strategy.serial && strategy.products == Products::Host;
    if rows > MOST_ROWS || layer.is_by_columns || !is_packed || is_on_host {
        return Ok(false);
    }
    let (kernel, packs) = (kernel::<T>(device, rows, lanes)?, inputs / lanes);
    let (block, team, terms) = if strategy.serial {
        (team::block_size(&kernel, 64), 1, packs)
    } else {
        let block = team::block_size(&kernel, team::BLOCK);
        let team = packs.div_ceil(PACKS_EACH).next_power_of_two().min(block);
        (block, team, inputs / team)
    };
    if terms > MOST_TERMS {
        return Ok(false);
    }
    let grid = Grid::blocks(outputs.div_ceil(block / team), block).starting_early();
    let inputs = (x.cast::<T::AsStored>()?, weight.cast::<T::AsStored>()?, layer.finish.stored()?);
    let sizes = (outputs, packs as u32, team.ilog2());
    // SAFETY: the views have the layer's sizes, and their rows are whole packs. One thread writes
    // each result, after it has waited for earlier kernels.
    unsafe { stream.launch(&kernel, grid, (inputs, y.into_cast::<T::AsStored>()?, sizes)) }?;
    Ok(true)
}
