//! Our own kernels for attention: which of them suits a problem, and their launches.

use warpline::{Device, Grid, Kernel, Result, Stream};

use super::problem::{Backward, Forward, Problem};
use crate::cache::{Cache, Target};
use crate::float::Real;
use crate::number::{AnyFloat, Type};
use crate::strategy::{Strategy, check_loop_steps};
use crate::team;

/// The most rows that a team of `attention.cu` holds.
const MOST_ROWS: usize = 4;

/// The threads of a block of `attention_tiles.cu`.
const TILE_THREADS: usize = 128;

/// Keys are split into parts to fill the device, but a part has at least this many bytes of them.
const PART_BYTES: usize = 64 << 10;

/// A sum takes at most this many steps, beyond which its roundings would add up.
const MOST_STEPS: usize = 4096;

/// The macros of one file of kernels.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    /// `attention.cu` and `attention_backward.cu`.
    Teams {
        team: usize,
        lanes: usize,
        rows: usize,
        step: usize,
        threads: usize,
    },
    Tiles {
        strips: usize,
        step: usize,
    },
    Join,
}

impl Form {
    fn teams<T: AnyFloat>(device: &Device, p: &Problem, is_packed: bool, rows: usize) -> Self {
        let strategy = Strategy::of(device);
        if strategy.serial {
            let lanes = 1 << p.size.trailing_zeros().min(3);
            return Self::Teams { team: 1, lanes, rows, step: 8, threads: 1 };
        }
        let pack = 16 / size_of::<T>();
        let lanes = if is_packed && p.size.is_multiple_of(pack) { pack } else { 1 };
        let team = (p.size / lanes).next_power_of_two().min(32);
        let held_bytes = (p.size / lanes).div_ceil(team) * lanes * size_of::<T::Widened>();
        let (step, threads) = match held_bytes {
            ..=32 if rows == 1 && strategy.launch_bounds => (4, 512),
            ..=32 => (4, 256),
            _ => (2, 128),
        };
        Self::Teams { team, lanes, rows, step, threads }
    }

    /// The form for tensor cores, if it can be had. A block has `own` tiles of `rows` rows.
    fn tiles<T: AnyFloat>(
        device: &Device,
        p: &Problem,
        is_packed: bool,
        own: usize,
    ) -> Option<Self> {
        let units = Strategy::of(device).tensor_cores?;
        let bytes = p.size * size_of::<T>();
        let fills_device = p.batch * p.key_heads * (p.rows() / 128) >= 2 * units;
        // A thread has registers for 128 sums and their operands.
        let strips = if own == 1 && bytes <= 256 && fills_device { 2 } else { 1 };
        let step = if T::TYPE.is_half() && own * bytes <= 256 { 64 } else { 32 };
        let form = Self::Tiles { strips, step };
        let fits = form.shared_bytes::<T>(p, own) + 1024 <= device.summary().max_shared_bytes;
        let suits = T::TYPE != Type::F64 && is_packed && bytes.is_multiple_of(16) && p.size <= 256;
        (fits && suits).then_some(form)
    }

    fn shared_bytes<T: AnyFloat>(self, p: &Problem, own: usize) -> usize {
        let Self::Tiles { strips, step } = self else { return 0 };
        (own * TILE_THREADS / 2 * strips + 4 * step)
            * ((p.size * size_of::<T>()).next_multiple_of(32) + 16)
    }

    /// Each kernel's name tells the file and the pass.
    fn kernel<T: AnyFloat>(
        self,
        device: &Device,
        size: usize,
        name: &'static str,
    ) -> Result<Kernel> {
        static MODULES: Cache<(Target, Type, Form, usize, bool), warpline::Module> = Cache::new();
        static KERNELS: Cache<(Target, Type, Form, usize, &str), Kernel> = Cache::new();

        let is_backward = name.starts_with("of_");
        let compile = || {
            let source = |name, text| team::source_for::<T>(device, name, text);
            let source = match self {
                Self::Teams { team, lanes, rows, step, threads } => match is_backward {
                    true => source("attention_backward.cu", include_str!("attention_backward.cu")),
                    false => source("attention.cu", include_str!("attention.cu")),
                }
                .with_header("teams.h", include_str!("teams.h"))
                .with_define("TEAM", team)
                .with_define("LANES", lanes)
                .with_define("PACKS", (size / lanes).div_ceil(team))
                .with_define("ROWS", rows)
                .with_define("STEP", step)
                .with_define("THREADS", threads),
                Self::Tiles { strips, step } => {
                    source("attention_tiles.cu", include_str!("attention_tiles.cu"))
                        .with_header("tiles.h", include_str!("tiles.h"))
                        .with_define("BACKWARD", u8::from(is_backward))
                        .with_define("STRIPS", strips)
                        .with_define("STEP", step)
                        .with_define("THREADS", TILE_THREADS)
                }
                Self::Join => source("join.cu", include_str!("join.cu")),
            };
            device.compile(
                source
                    .with_header("attention.h", include_str!("attention.h"))
                    .with_define("SIZE", size),
            )
        };
        KERNELS.get(&(Target::of(device), T::TYPE, self, size, name), || {
            MODULES
                .get(&(Target::of(device), T::TYPE, self, size, is_backward), compile)?
                .kernel(name)
        })
    }

    /// The threads of a block, and the teams among them or else the rows of its tile.
    fn block(self, kernel: &Kernel) -> Result<[usize; 2]> {
        Ok(match self {
            Self::Teams { team, threads, .. } => {
                let block = team::block_size(kernel, threads);
                if block < team {
                    crate::error::bail!(
                        Unsupported,
                        "attention needs blocks of {team} threads, but the device allows {block}"
                    );
                }
                [block, block / team]
            }
            Self::Tiles { strips, .. } => [TILE_THREADS, TILE_THREADS / 2 * strips],
            Self::Join => [team::block_size(kernel, team::BLOCK), 1],
        })
    }
}

/// The loop iterations that a thread may spend on each key, where its compiler unrolls nothing.
const STEPS_EACH: usize = 64;

/// # Safety
/// The operands have the problem's sizes, and no output overlaps another operand.
pub(super) unsafe fn forward<T: AnyFloat>(
    stream: &Stream,
    p: &Problem,
    call: &mut Forward<'_, T>,
) -> Result<()> {
    let (device, is_packed) = (stream.device(), call.is_packed());
    let (strategy, units) = (Strategy::of(device), device.summary().compute_units);
    let most_parts = (p.capacity * p.size * size_of::<T>() / PART_BYTES / 2).max(1);
    // Rows share their loads of keys, unless the device has a unit for each.
    let rows = if p.all_rows() * most_parts <= units { 1 } else { p.rows().min(MOST_ROWS) };
    let form = (p.rows() > MOST_ROWS && rows > 1)
        .then(|| Form::tiles::<T>(device, p, is_packed, 1))
        .flatten();
    let form = form.unwrap_or_else(|| Form::teams::<T>(device, p, is_packed, rows));
    let kernel = form.kernel::<T>(device, p.size, "attend")?;
    let [block, each] = form.block(&kernel)?;
    let (tile, keys_in_step) = match form {
        Form::Teams { step, .. } if strategy.short_loops => {
            (rows, (each * step / STEPS_EACH).max(1))
        }
        Form::Teams { step, .. } => (rows, each * step / step.min(2)),
        _ => (each, 32),
    };
    let tiles = p.batch * p.key_heads * p.rows().div_ceil(tile);
    let to_fill = (2 * units / tiles).clamp(1, most_parts);
    let parts = to_fill.max(p.capacity.div_ceil(keys_in_step * MOST_STEPS));
    if matches!(form, Form::Teams { .. }) {
        check_loop_steps(device, "a query", p.capacity.div_ceil(parts * each) * STEPS_EACH)?;
    }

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
    unsafe { stream.launch(&kernel, grid.starting_early(), arguments) }?;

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
    let (device, is_packed) = (stream.device(), call.is_packed());
    let form = Form::tiles::<T>(device, p, is_packed, 2).unwrap_or_else(|| {
        match Form::teams::<T>(device, p, is_packed, 0) {
            Form::Teams { team, lanes, rows, step, threads } => {
                Form::Teams { team, lanes, rows, step: step.min(4), threads: threads.min(128) }
            }
            other => other,
        }
    });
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
