//! The host's side of `rows.h`: compiles a file's variants, and gives each row a team of threads.

use warpline::{Device, DeviceView, Element, Grid, Kernel, Result};

use crate::cache::{Cache, Target, check_float};
use crate::error::bail;
use crate::number::Type;
use crate::strategy::Strategy;
use crate::{AnyFloat, team};

/// The bytes of a pack, which a thread moves in one access.
pub(super) const PACK_BYTES: usize = 16;

/// The threads that a GPU's compute unit should have at least, if there is work for them.
const THREADS_PER_UNIT: usize = 512;

/// The names and values of a variant's macros.
type Macros<const N: usize> = [(&'static str, usize); N];

type Variant<const N: usize> = (Target, Type, Macros<N>);

/// A file of portable kernels over `stored`, whose variants have `N` macros.
pub(super) struct File<const N: usize> {
    name: &'static str,
    text: &'static str,
    modules: Cache<Variant<N>, warpline::Module>,
    kernels: Cache<(Variant<N>, &'static str), Kernel>,
}

impl<const N: usize> File<N> {
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Self { name, text, modules: Cache::new(), kernels: Cache::new() }
    }

    pub fn kernel<T: AnyFloat>(
        &self,
        device: &Device,
        macros: Macros<N>,
        name: &'static str,
    ) -> Result<Kernel> {
        let key = ((Target::of(device), T::TYPE, macros), name);
        let compile = || {
            check_float::<T>(device)?;
            let source = team::source_for::<T>(device, self.name, self.text)
                .with_header("axes.h", include_str!("../../axes.h"))
                .with_header("logits.h", include_str!("logits.h"))
                .with_header("norm.h", include_str!("norm.h"))
                .with_header("rows.h", include_str!("rows.h"))
                .with_header(crate::random::PHILOX.0, crate::random::PHILOX.1);
            device.compile(macros.iter().fold(source, |all, it| all.with_define(it.0, it.1)))
        };
        self.kernels.get(&key, || self.modules.get(&key.0, compile)?.kernel(name))
    }
}

/// The elements of a pack for contiguous rows of `len` in all these views. It is 1 unless each row
/// starts a pack, and on a CPU, whose compiler makes vectors of plain loops.
pub(super) fn lanes<T: Element>(device: &Device, len: usize, views: &[DeviceView<'_, T>]) -> usize {
    let lanes = PACK_BYTES / size_of::<T>();
    let is_packed = len.is_multiple_of(lanes) && views.iter().all(|&view| team::starts_pack(view));
    if is_packed && !Strategy::of(device).serial { lanes } else { 1 }
}

/// The threads that it takes to keep a GPU busy.
pub(super) fn busy_threads(device: &Device) -> usize {
    THREADS_PER_UNIT * device.summary().compute_units
}

/// The most threads for a block of a kernel that is bounded to `bound`.
pub(super) fn largest_block(device: &Device, bound: usize) -> usize {
    if Strategy::of(device).launch_bounds { bound } else { team::BLOCK }
}

/// The number of rows along the last axis of the parameter `name`, and their length.
pub(super) fn rows_of(name: &str, shape: &[usize]) -> Result<[usize; 2]> {
    match shape.split_last() {
        None => bail!(InvalidInput, "`{name}` has the shape [], but needs 1 dimension or more"),
        Some((&len, _)) if len > i32::MAX as usize => {
            bail!(Unsupported, "`{name}` has the shape {shape:?}, but rows must be below 2^31")
        }
        Some((&len, leading)) => Ok([leading.iter().product(), len]),
    }
}

/// Blocks of teams. Both sizes are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    /// The threads of a team.
    pub size: usize,
    pub block: usize,
}

impl Teams {
    /// Teams for rows of `len` elements. On a GPU they have `wanted` threads or more, as far as a
    /// block of at most `most` allows.
    pub fn new(device: &Device, kernel: &Kernel, len: usize, [wanted, most]: [usize; 2]) -> Self {
        if Strategy::of(device).serial {
            return Self { size: 1, block: team::serial_block_size(kernel, len) };
        }
        let size = wanted.min(most).next_power_of_two();
        let block = team::block_size(kernel, size.max(team::BLOCK));
        Self { size: size.min(block), block }
    }

    /// The blocks for this many teams.
    pub fn grid(self, teams: usize) -> Grid {
        Grid::blocks(teams.div_ceil(self.block / self.size), self.block)
    }

    /// The kernel's `team_bits`.
    pub fn bits(self) -> u32 {
        self.size.ilog2()
    }
}
