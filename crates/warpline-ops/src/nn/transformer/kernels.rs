//! The host's side of `rows.h`: compiles a file's variants, and gives each row a team of threads.

use warpline::{Device, DeviceView, Element, Grid, Kernel, Result};

use crate::error::bail;
use crate::strategy::Strategy;
use crate::variants::{Define, Variants};
use crate::{AnyFloat, team};

/// The bytes of a pack, which a thread moves in one access.
pub(super) const PACK_BYTES: usize = 16;

/// The threads that a GPU's compute unit should have at least, if there is work for them.
const THREADS_PER_UNIT: usize = 512;

const HEADERS: &[(&str, &str)] = &[
    ("logits.h", include_str!("logits.h")),
    ("norm.h", include_str!("norm.h")),
    ("rows.h", include_str!("rows.h")),
    crate::random::PHILOX,
];

/// A file of portable kernels over `stored`, whose variants have `N` macros.
pub(super) struct File<const N: usize>(Variants);

impl<const N: usize> File<N> {
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Self(Variants::new(name, text, HEADERS))
    }

    pub fn kernel<T: AnyFloat>(
        &self,
        device: &Device,
        macros: [Define; N],
        name: &'static str,
    ) -> Result<Kernel> {
        self.0.kernel::<T>(device, name, &macros)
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
