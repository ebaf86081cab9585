//! A layer of a few rows, as in a language model's decoding step, as one kernel with its epilogue.

use warpline::{Device, DeviceViewMut, Grid, Kernel, Result, Stream};

use super::Layer;
use super::input_norm::Start;
use crate::cache::{Cache, Target};
use crate::float::Real;
use crate::number::{AnyFloat, Type};
use crate::strategy::{Products, Strategy};
use crate::team;

/// With more rows, a matrix product is faster.
const MOST_ROWS: usize = 4;

/// The most loads of weights that a thread has in flight.
const PACKS_EACH: usize = 4;

/// The terms that a thread adds one by one. More would lose accuracy.
const MOST_TERMS: usize = 1024;

/// The most packs that a thread normalises.
const NORMED_EACH: usize = 2;

/// Each block normalises the row anew. With a larger weight, that costs more than a kernel of its own.
const MOST_BYTES_WITH_NORM: usize = 16 << 20;

/// The place of `weight` among the kernel's parameters.
const WEIGHT: usize = 4;

fn kernel<T: AnyFloat>(
    device: &Device,
    [rows, lanes, batch, norm, each]: [usize; 5],
) -> Result<Kernel> {
    static KERNELS: Cache<(Target, Type, [usize; 5]), Kernel> = Cache::new();
    KERNELS.get(&(Target::of(device), T::TYPE, [rows, lanes, batch, norm, each]), || {
        let source = team::source_for::<T>(device, "few_rows.cu", include_str!("few_rows.cu"))
            .with_header("activation.h", include_str!("../common/activation.h"))
            .with_define("ROWS", rows)
            .with_define("BATCH", batch)
            .with_define("OUTPUTS", each)
            .with_define("NORM", norm)
            .with_define("NORMED_EACH", NORMED_EACH)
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
    // Tensor cores win sooner.
    let most_rows =
        if T::TYPE.is_half() && strategy.products == Products::Cublas { 2 } else { MOST_ROWS };
    if rows > most_rows || layer.is_by_columns || !is_packed || is_on_host {
        return Ok(false);
    }
    let packs = inputs / lanes;
    let norm = layer.start.map_or(0, |start| 1 + usize::from(start.problem.centered));
    let can_normalise = |start: Start<'_, T>| {
        let is_packed = team::starts_pack(start.weight) && team::starts_pack(start.bias);
        rows == 1 && !strategy.serial && is_packed && weight.byte_len() <= MOST_BYTES_WITH_NORM
    };
    if !layer.start.is_none_or(can_normalise) {
        return Ok(false);
    }
    let wanted = packs.div_ceil(PACKS_EACH).next_power_of_two();
    let batch = if strategy.serial { 1 } else { packs.div_ceil(wanted).max(3) };
    // With two outputs for a team, a small layer leaves room for the next kernel to start and load its
    // weights. A large one is bound by memory, and wants all the threads that it can get.
    let units_filled =
        (outputs * wanted.min(team::BLOCK)).div_ceil(team::BLOCK * device.summary().compute_units);
    let pairs = !strategy.serial && rows == 1 && wanted >= 32 && (2..=8).contains(&units_filled);
    let each = 1 + usize::from(pairs);
    let kernel = kernel::<T>(device, [rows, lanes, batch, norm, each])?;
    let (block, team, terms) = if strategy.serial {
        (team::block_size(&kernel, 64), 1, packs)
    } else {
        let block = team::block_size(&kernel, team::BLOCK);
        let team = wanted.min(block);
        (block, team, inputs / team)
    };
    if terms > MOST_TERMS || norm != 0 && packs > NORMED_EACH * block {
        return Ok(false);
    }
    let grid = Grid::blocks(outputs.div_ceil(block / team * each), block)
        .starting_early_to_read(&[WEIGHT]);
    let (affine, epsilon) =
        layer.start.map_or(([x; 2], 0.0), |it| ([it.weight, it.bias], it.problem.epsilon));
    let [x, scales, shifts, weight] =
        [x, affine[0], affine[1], weight].map(|it| it.cast::<T::AsStored>());
    let inputs =
        (x?, scales?, shifts?, T::Widened::from_f64(epsilon), weight?, layer.finish.stored()?);
    let sizes = (outputs, packs as u32, team.ilog2());
    // SAFETY: the views have the layer's sizes, and their rows are whole packs. One thread writes
    // each result, after it has waited for earlier kernels.
    unsafe { stream.launch(&kernel, grid, (inputs, y.into_cast::<T::AsStored>()?, sizes)) }?;
    Ok(true)
}
