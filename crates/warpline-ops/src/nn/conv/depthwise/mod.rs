//! Depthwise convolution on a GPU. It has too few products for a matrix product to pay, so it is
//! bound by memory, and its kernels are compiled for each window.
//!
//! The kernel for the weight's gradient also takes groups of a few channels, such as an image's colours.

use warpline::{Device, DeviceViewMut, Kernel, Result, Stream};

use super::problem::{Call, Geometry};
use crate::axes::{divisor, words};
use crate::nn::common::{Activation, Channels, Layout, Packing, WALK};
use crate::strategy::Strategy;
use crate::team::BLOCK;
use crate::variants::Variants;
use crate::vendor::cudnn::Pass;
use crate::{Float, Precision};

static KERNELS: Variants = Variants::new("depthwise.cu", include_str!("depthwise.cu"), &[WALK]);

/// A thread keeps a window in registers.
const MOST_TAPS: usize = 49;
/// With these limits, the kernels count pixels and elements in 32 bits.
const MOST_STEPS: usize = 1 << 8;
const MOST_CHANNELS: usize = 1 << 16;
const MOST_ELEMENTS: usize = 1 << 30;

/// Fewer pixels are not worth a compile, if there is another way.
const LEAST_PIXELS: usize = 1 << 10;

/// The tiles that one thread adds up for a weight's gradient, which bounds the rounding error.
const MOST_TILES_EACH: usize = 64;

/// Whether [`convolve`] takes it, and is the fastest way.
pub(super) fn suits<T: Float>(g: &Geometry, pass: Pass, precision: Precision) -> bool {
    let ([stride, other_stride], [dilation, other_dilation]) = (g.stride, g.dilation);
    let inputs = g.inputs / g.groups;
    let is_depthwise = g.groups > 1 && [g.inputs, g.outputs] == [g.groups; 2];
    // Libraries have fast kernels for more channels unless there is a stride, and for tensor cores.
    let has_few_inputs = inputs <= if g.groups > 1 && stride > 1 { 32 } else { 8 };
    let is_shallow = pass == Pass::WeightGradient
        && has_few_inputs
        && precision == Precision::Full
        && (stride + 1..=5).contains(&g.window[0])
        && g.pixels() >= LEAST_PIXELS;
    (is_depthwise || is_shallow)
        && size_of::<T>() == 4
        && g.inputs.max(g.outputs) <= MOST_CHANNELS
        && g.window[0] * g.window[1] <= MOST_TAPS
        && g.window[1] <= 7
        && (stride, dilation) == (other_stride, other_dilation)
        && (stride == 1 || (stride, dilation) == (2, 1))
        && g.padding.iter().chain(&g.dilation).all(|&size| size <= MOST_STEPS)
        && g.sizes().iter().all(|shape| shape.iter().product::<usize>() <= MOST_ELEMENTS)
}

/// The pairs of an input and an output that have a window.
fn windows(g: &Geometry) -> usize {
    g.inputs / g.groups * g.outputs
}

/// The tiles of a pass.
#[derive(Clone, Copy)]
struct Tiling {
    /// Their rows and columns.
    tile: [usize; 2],
    /// How many there are along the height and the width of an image.
    counts: [usize; 2],
}

impl Tiling {
    /// The one that reads the least, of those that give each multiprocessor a block.
    fn choose(device: &Device, g: &Geometry, pass: Pass, sides: [usize; 2]) -> Self {
        let (stride, dilation) = (g.stride[0], g.dilation[0]);
        let is_transposed = pass == Pass::InputGradient;
        // With channels first, neighbouring threads take neighbouring columns.
        let tiles: &[[usize; 2]] = match (g.layout, stride, is_transposed) {
            (Layout::ChannelsLast, 1, _) => &[[2, 2], [2, 4], [4, 4], [2, 7], [4, 7]],
            (Layout::ChannelsLast, _, true) => &[[2, 2], [2, 4], [4, 4]],
            (Layout::ChannelsLast, ..) => &[[1, 2], [2, 2], [2, 4], [1, 7]],
            (_, 2, true) => &[[2, 2], [4, 2], [8, 2]],
            (_, 1, _) if g.window[1] > 5 => &[[2, 1], [4, 2], [7, 2], [8, 2]],
            _ => &[[2, 1], [4, 1], [7, 1], [8, 1]],
        };
        let tiling = |&tile: &[usize; 2]| {
            let counts = [0, 1].map(|axis| sides[axis].div_ceil(dilation * tile[axis]) * dilation);
            Self { tile, counts }
        };
        let reads = |this: &Self| {
            let patch = [0, 1].map(|axis| match is_transposed {
                true => (this.tile[axis] + g.window[axis]).div_ceil(stride),
                false => (this.tile[axis] - 1) * stride + g.window[axis],
            });
            this.count(g) * (patch[0] * patch[1] + this.tile[0] * this.tile[1])
        };
        let enough = BLOCK * Strategy::of(device).processors;
        let large = tiles.iter().map(tiling).filter(|this| this.count(g) * windows(g) >= enough);
        large.min_by_key(reads).unwrap_or(tiling(&tiles[0]))
    }

    /// The tiles of a channel.
    fn count(self, g: &Geometry) -> usize {
        g.batch * self.counts[0] * self.counts[1]
    }

    fn kernel<T: Float>(self, device: &Device, call: &Call<'_, T>) -> Result<Kernel> {
        let (g, is_last) = (call.geometry, call.geometry.layout == Layout::ChannelsLast);
        let defines = [
            ("PASS", call.pass as usize),
            ("ROWS", self.tile[0]),
            ("COLUMNS", self.tile[1]),
            ("WINDOW_ROWS", g.window[0]),
            ("WINDOW_COLUMNS", g.window[1]),
            ("PADDING_ROWS", g.padding[0]),
            ("PADDING_COLUMNS", g.padding[1]),
            ("STRIDE", g.stride[0]),
            ("DILATION", g.dilation[0]),
            ("CHANNELS_LAST", is_last.into()),
            ("GROUPS", if is_last { g.groups } else { 0 }),
            ("INPUTS", g.inputs / g.groups),
            ("OUTPUTS", g.outputs / g.groups),
            ("HAS_RESIDUAL", call.finish.residual.is_some().into()),
            ("ACTIVATION", call.finish.activation.map_or(0, Activation::number) as usize),
            ("LANES", g.window[1]),
            ("MAX_BLOCK", BLOCK),
            ("WIDE", 0),
        ];
        KERNELS.kernel::<T>(device, "convolve", &defines)
    }
}

/// No size in the geometry is 0, and it [`suits`].
pub(super) fn convolve<T: Float>(
    stream: &Stream,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (device, Call { pass, geometry: g, inputs: [a, b], finish }) = (stream.device(), *call);
    let [tiled, patched] =
        if pass == Pass::InputGradient { [g.image, g.result] } else { [g.result, g.image] };
    let tiling = Tiling::choose(device, g, pass, tiled);
    let (kernel, tiles) = (tiling.kernel(device, call)?, tiling.count(g));
    let [down, across] = tiling.counts.map(divisor);
    let others = tiled.into_iter().chain(patched).chain([g.groups]).map(|size| size as u64);
    let sides: [u64; 9] = words(across.into_iter().chain(down).chain(others));
    let packing = Packing::of_terms(
        device,
        match g.layout {
            Layout::ChannelsLast => Channels { batches: 1, rows: tiles, count: windows(g), run: 1 },
            Layout::ChannelsFirst => {
                Channels { batches: 1, rows: 1, count: windows(g), run: tiles }
            }
        },
    );
    // The turns of a device that is full of threads with one tile each.
    let turns = tiles * windows(g) / (2 * BLOCK * Strategy::of(device).processors);

    if pass != Pass::WeightGradient {
        let walk = packing.walk_spread(&kernel, (turns / 8).clamp(1, 4))?;
        let (from, weight) = if pass == Pass::Forward { (a, b) } else { (b, a) };
        let arguments = (walk.plan(), sides, from, weight, finish.bias, finish.residual, out);
        // SAFETY: the views have the geometry's lengths, and the kernel checks each pixel against
        // the sides. One thread has each tile, and a block at most half as many channels as `BLOCK`.
        return unsafe { stream.launch(&kernel, walk.grid(), arguments) };
    }
    let walk = packing.walk_spread(&kernel, turns.div_ceil(2).clamp(2, MOST_TILES_EACH))?;
    let add = |sums: DeviceViewMut<'_, T>| {
        // SAFETY: as above, and one thread stores each window of each part.
        unsafe { stream.launch(&kernel, walk.grid(), (walk.plan(), sides, a, b, sums)) }
    };
    Channels::add_parts(stream, walk.parts, out, add)
}
