//! Moves elements of any type from one layout to another.

use warpline::{
    Arguments, DeviceView, DeviceViewMut, Element, Grid, KernelParameters, Module, Result, Stream,
    arg,
};

use super::Layout;
use crate::axes::{Axes, NARROW, reciprocal};
use crate::cache::{Cache, Target};
use crate::strategy::Strategy;
use crate::team;

/// The bytes that a GPU's memory writes at once.
const SECTOR: usize = 32;
/// Shorter rows are not worth the overlap of tiles that write whole sectors.
const LEAST_SKEWED_ROW: usize = 256;
/// The units of a serial thread, and the side of its tile when it transposes.
const SERIAL_UNITS: usize = 1 << 13;
const SERIAL_SIDE: usize = 64;
/// Along a shorter axis, most of a tile's threads would idle.
const LEAST_SIDE: usize = 8;

/// Only its alignment matters.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(crate) struct Widest([u8; 16]);

// SAFETY: it is 16 bytes, with no padding.
unsafe impl Element for Widest {}

impl KernelParameters for Widest {
    fn add_to<'a>(self, arguments: &mut Arguments<'a>)
    where
        Self: 'a,
    {
        arguments.push_value(self);
    }
}

/// An axis with its strides in `from` and in `to`.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    steps: [isize; 2],
}

impl Axis {
    const NONE: Self = Self { size: 1, steps: [0; 2] };

    fn words(self) -> [u64; 4] {
        [self.size as u64, reciprocal(self.size), self.steps[0] as u64, self.steps[1] as u64]
    }

    /// The axis that counts its tiles.
    fn in_tiles(self, side: usize) -> Self {
        Self {
            size: self.size.div_ceil(side),
            steps: self.steps.map(|it| it.wrapping_mul(side as isize)),
        }
    }
}

/// A copy in units as wide as the strides and addresses allow.
struct Walk {
    unit: usize,
    /// The one along which `to` is nearest to contiguous comes first.
    axes: Vec<Axis>,
    offsets: [usize; 2],
}

impl Walk {
    /// `fits` tells whether both memories can be seen as units of a size.
    fn new(size: usize, layouts: [&Layout; 2], fits: impl Fn(usize) -> bool) -> Self {
        // An element is an axis of bytes.
        let mut axes = vec![Axis { size, steps: [1; 2] }];
        for (axis, &len) in layouts[0].shape.iter().enumerate().filter(|(_, len)| **len > 1) {
            axes.push(Axis {
                size: len,
                steps: layouts.map(|it| it.strides[axis] * size as isize),
            });
        }
        axes.sort_by_key(|axis| axis.steps[1].unsigned_abs());
        let mut offsets = layouts.map(|layout| layout.offset * size);
        axes = merged(&axes);
        let divides = |unit: &usize| {
            let steps = axes[1..].iter().flat_map(|axis| axis.steps.map(isize::unsigned_abs));
            let mut all = steps.chain(offsets).chain([axes[0].size]);
            axes[0].steps == [1; 2] && all.all(|bytes| bytes.is_multiple_of(*unit)) && fits(*unit)
        };
        let unit = [16, 8, 4, 2].into_iter().find(divides).unwrap_or(1);
        axes[0].size /= unit;
        axes[1..].iter_mut().for_each(|axis| axis.steps = axis.steps.map(|it| it / unit as isize));
        offsets = offsets.map(|offset| offset / unit);
        Self { unit, axes: merged(&axes), offsets }
    }

    /// Takes out the axis along which `from` is nearest to contiguous, if that is another than for `to`.
    fn take_crossing_axis(&mut self) -> Option<Axis> {
        let step = |at: &usize| self.axes[*at].steps[0].unsigned_abs();
        let nearest = (0..self.axes.len()).filter(|at| step(at) > 0).min_by_key(step)?;
        let is_worth_it =
            step(&0) > 0 && [0, nearest].iter().all(|&at| self.axes[at].size >= LEAST_SIDE);
        (nearest > 0 && is_worth_it).then(|| self.axes.remove(nearest))
    }
}

fn merged(axes: &[Axis]) -> Vec<Axis> {
    let shape: Vec<_> = axes.iter().rev().map(|axis| axis.size).collect();
    let strides = [0, 1].map(|side| Vec::from_iter(axes.iter().rev().map(|axis| axis.steps[side])));
    let Axes { sizes, strides } = Axes::merged(&shape, &strides);
    let axis = |at: usize| Axis { size: sizes[at], steps: [strides[0][at], strides[1][at]] };
    (0..sizes.len()).rev().map(axis).collect()
}

/// What the kernels of `move.cu` are compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variant {
    unit: usize,
    rank: usize,
    is_wide: bool,
    /// The units by which a GPU's tiles overlap.
    skew: usize,
    /// Whether a GPU's thread stores its units at once.
    has_packs: bool,
}

impl Variant {
    fn of(Walk { unit, axes, offsets }: &Walk, is_wide: bool, is_serial: bool) -> Self {
        let (unit, sector) = (*unit, SECTOR / unit);
        let mut starts = axes[1..].iter().map(|it| it.steps[1].unsigned_abs()).chain([offsets[1]]);
        let is_skewed = axes[0].steps[1] == 1
            && axes[0].steps[0] != 1
            && axes[0].size >= LEAST_SKEWED_ROW
            && starts.any(|start| !start.is_multiple_of(sector));
        let dense =
            |len: isize, axis: &Axis| (axis.steps[1] == len).then(|| len * axis.size as isize);
        Self {
            unit,
            rank: if axes.len() > 4 { axes.len().next_multiple_of(4) } else { axes.len().max(2) },
            is_wide,
            skew: if is_skewed && !is_serial { sector } else { 0 },
            has_packs: unit < 4 && !is_serial && axes.iter().try_fold(1, dense).is_some(),
        }
    }

    /// The units of a GPU's thread, where there are no tiles.
    fn each(self) -> usize {
        (size_of::<Widest>() / self.unit).max(4)
    }

    /// The sides of a GPU's tile, along which it is written and read.
    fn sides(self) -> [usize; 2] {
        let side = if self.unit > 4 { 32 } else { 64 };
        // A sector has many small units, so only a longer tile keeps the overlap a small part of it.
        [if 8 * self.skew > side { 2 * side } else { side }, side]
    }

    fn module(self, stream: &Stream) -> Result<Module> {
        static MODULES: Cache<(Target, Variant), Module> = Cache::new();
        let device = stream.device();
        MODULES.get(&(Target::of(device), self), || {
            let source = team::source(device, "move.cu", include_str!("move.cu"))
                .with_header("axes.h", include_str!("../axes.h"))
                .with_option("-w");
            let defines = [
                ("UNIT_BYTES", self.unit),
                ("RANK", self.rank),
                ("WIDE", self.is_wide.into()),
                ("LENGTH", self.sides()[0]),
                ("TILE", self.sides()[1]),
                ("SKEW", self.skew),
                ("EACH", self.each()),
                ("PACKS", self.has_packs.into()),
            ];
            device.compile(
                defines.into_iter().fold(source, |it, (name, value)| it.with_define(name, value)),
            )
        })
    }
}

/// Copies each element of `from` to the same index of `to`.
///
/// # Safety
/// The layouts have one shape, and lie within their memory. That of `to` has no element twice.
pub(super) unsafe fn move_elements<T: Element>(
    stream: &Stream,
    (from, from_layout): (DeviceView<'_, T>, &Layout),
    (to, to_layout): (DeviceViewMut<'_, T>, &Layout),
) -> Result<()> {
    let len = to_layout.len();
    if from_layout.is_contiguous() && to_layout.is_contiguous() {
        let [a, b] = [from_layout, to_layout]
            .map(|it| if len == 0 { 0..0 } else { it.offset..it.offset + len });
        return stream.copy(from.slice(a)?, to.into_slice(b)?);
    }
    // SAFETY: the caller's promise.
    unsafe {
        move_bytes(stream, size_of::<T>(), from.cast()?, to.into_cast()?, [from_layout, to_layout])
    }
}

/// # Safety
/// As [`move_elements`], for elements of this `size`.
unsafe fn move_bytes(
    stream: &Stream,
    size: usize,
    from: DeviceView<'_, u8>,
    to: DeviceViewMut<'_, u8>,
    layouts: [&Layout; 2],
) -> Result<()> {
    let fits = |unit| {
        [from, to.as_view()].iter().all(|view| match unit {
            16 => view.cast::<Widest>().is_ok(),
            8 => view.cast::<u64>().is_ok(),
            4 => view.cast::<u32>().is_ok(),
            _ => view.cast::<u16>().is_ok(),
        })
    };
    let mut walk = Walk::new(size, layouts, fits);
    let (unit, is_serial) = (walk.unit, Strategy::of(stream.device()).serial);
    let is_wide = from.len().max(to.len()) / unit >= NARROW;
    let variant = Variant::of(&walk, is_wide, is_serial);
    let module = variant.module(stream)?;
    let tiles = module.kernel("move_tiles")?;
    let has_tiles = is_serial || tiles.max_block_threads() >= team::BLOCK;

    let (a, mut b, mut sides) = (walk.axes[0], Axis::NONE, variant.sides());
    let crossing = has_tiles.then(|| walk.take_crossing_axis()).flatten();
    if is_serial {
        let width = if crossing.is_some() { SERIAL_SIDE } else { a.size.min(SERIAL_UNITS) };
        sides = [width, SERIAL_UNITS / width];
    }
    if is_serial || crossing.is_some() {
        b = crossing.or_else(|| (walk.axes.len() > 1).then(|| walk.axes.remove(1))).unwrap_or(b);
        let padded = Axis { size: a.size + variant.skew.saturating_sub(1), ..a };
        walk.axes.splice(..1, [padded.in_tiles(sides[0]), b.in_tiles(sides[1])]);
    }
    let count: usize = walk.axes.iter().map(|axis| axis.size).product();
    let (kernel, blocks, block) = if is_serial {
        let block = team::serial_block_size(&tiles, sides[0] * sides[1].min(b.size));
        (tiles, count.div_ceil(block), block)
    } else if crossing.is_some() {
        (tiles, count, team::BLOCK)
    } else {
        let kernel = module.kernel("move_units")?;
        let block = team::block_size(&kernel, team::BLOCK);
        (kernel, count.div_ceil(block * variant.each()), block)
    };

    let head = [count, walk.offsets[0], walk.offsets[1]].map(|word| word as u64);
    walk.axes.resize(variant.rank, Axis::NONE);
    let words =
        head.into_iter().chain(a.words()).chain(b.words()).chain(sides.map(|side| side as u64));
    let words = words.chain(walk.axes.iter().flat_map(|axis| axis.words()));
    let bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
    let arguments = (arg::untyped(from), arg::untyped(to), arg::bytes(&bytes));
    // SAFETY: each index of the shape belongs to one thread, which touches its place in each layout.
    unsafe { stream.launch(&kernel, Grid::blocks(blocks, block), arguments) }
}
