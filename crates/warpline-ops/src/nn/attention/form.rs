//! The forms of our own kernels for attention: which of them suits a problem, and their code.

use warpline::{Device, Kernel, Module, Result};

use super::problem::Problem;
use crate::cache::{Cache, Target};
use crate::error::bail;
use crate::number::{AnyFloat, Type};
use crate::strategy::Strategy;
use crate::team;

/// The most rows that a team of `attention.cu` holds.
const MOST_ROWS: usize = 4;

/// The threads of a block of `attention_tiles.cu`.
const TILE_THREADS: usize = 128;

/// The macros of one file of kernels.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// `attention.cu` and `attention_backward.cu`.
    Teams {
        team: usize,
        lanes: usize,
        rows: usize,
        step: usize,
        threads: usize,
    },
    /// `attention_tiles.cu`.
    Tiles {
        strips: usize,
        slices: usize,
        step: usize,
    },
    Join,
}

impl Form {
    pub fn forward<T: AnyFloat>(device: &Device, p: &Problem, is_packed: bool) -> Self {
        let units = device.summary().compute_units;
        // If the device has a unit for each row, the time goes to waiting, of which this form has least.
        if p.all_rows() * p.useful_parts::<T>() <= units {
            return Self::teams::<T>(device, p, is_packed, 1);
        }
        let fills_device = p.batch * p.key_heads * (p.rows() / 128) >= 2 * units;
        let bytes = p.size * size_of::<T>();
        let tiles = match p.rows() {
            ..=16 => Self::Tiles { strips: 1, slices: 4, step: 64 },
            // A thread has registers for 128 sums and their operands.
            _ => Self::Tiles {
                strips: if bytes <= 256 && fills_device { 2 } else { 1 },
                slices: 1,
                step: if T::TYPE.is_half() && bytes <= 256 { 64 } else { 32 },
            },
        };
        // Tensor cores would take a lone row of `f32` as 16, and three times.
        let is_worth = T::TYPE.is_half() || p.rows() > 2;
        match is_worth && tiles.can_run::<T>(device, p, is_packed, 1) {
            true => tiles,
            false => Self::teams::<T>(device, p, is_packed, p.rows().min(MOST_ROWS)),
        }
    }

    pub fn backward<T: AnyFloat>(device: &Device, p: &Problem, is_packed: bool) -> Self {
        // Two blocks fit in a multiprocessor's shared memory.
        let step = (8192 / (p.size * size_of::<T>()).next_power_of_two()).clamp(16, 64);
        let tiles = Self::Tiles {
            strips: 1,
            slices: 1,
            step: step.min(if T::TYPE.is_half() { 64 } else { 32 }),
        };
        match Self::teams::<T>(device, p, is_packed, 0) {
            _ if tiles.can_run::<T>(device, p, is_packed, 2) => tiles,
            Self::Teams { team, lanes, rows, step, threads } => {
                Self::Teams { team, lanes, rows, step: step.min(4), threads: threads.min(128) }
            }
            other => other,
        }
    }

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

    /// For a form with tiles, of which a block has `own` for itself.
    fn can_run<T: AnyFloat>(
        self,
        device: &Device,
        p: &Problem,
        is_packed: bool,
        own: usize,
    ) -> bool {
        Strategy::of(device).tensor_cores.is_some()
            && T::TYPE != Type::F64
            && is_packed
            && (p.size * size_of::<T>()).is_multiple_of(16)
            && p.size <= 256
            && self.shared_bytes::<T>(p, own) + 1024 <= device.summary().max_shared_bytes
    }

    pub fn shared_bytes<T: AnyFloat>(self, p: &Problem, own: usize) -> usize {
        let Self::Tiles { strips, slices, step } = self else { return 0 };
        (own * TILE_THREADS / 2 / slices * strips + 4 * step)
            * ((p.size * size_of::<T>()).next_multiple_of(32) + 16)
    }

    /// Each kernel's name tells the file and the pass.
    pub fn kernel<T: AnyFloat>(
        self,
        device: &Device,
        size: usize,
        name: &'static str,
    ) -> Result<Kernel> {
        static MODULES: Cache<(Target, Type, Form, usize, bool), Module> = Cache::new();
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
                Self::Tiles { strips, slices, step } => {
                    source("attention_tiles.cu", include_str!("attention_tiles.cu"))
                        .with_header("tiles.h", include_str!("tiles.h"))
                        .with_define("BACKWARD", u8::from(is_backward))
                        .with_define("STRIPS", strips)
                        .with_define("SLICES", slices)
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
    pub fn block(self, kernel: &Kernel) -> Result<[usize; 2]> {
        Ok(match self {
            Self::Teams { team, threads, .. } => {
                let block = team::block_size(kernel, threads);
                if block < team {
                    bail!(
                        Unsupported,
                        "attention needs blocks of {team} threads, but the device allows {block}"
                    );
                }
                [block, block / team]
            }
            Self::Tiles { strips, slices, .. } => {
                [TILE_THREADS, TILE_THREADS / 2 / slices * strips]
            }
            Self::Join => [team::block_size(kernel, team::BLOCK), 1],
        })
    }
}
