//! The gradient of a 5 by 5 weight as 64 matrix products, which saves five sixths of the arithmetic.

use warpline::{DeviceViewMut, Result, Stream};

use super::{Call, Geometry, Pass, SHAPE};
use crate::Float;
use crate::axes::{divisor, words};
use crate::blas::{Product, Strides};
use crate::nn::common::{Channels, Layout};
use crate::team::thread_each;
use crate::variants::Variants;

static KERNELS: Variants =
    Variants::new("winograd_gradient.cu", include_str!("winograd_gradient.cu"), &[SHAPE]);

const PRODUCTS: usize = 64;

/// The most elements of scratch memory.
const MOST_ELEMENTS: usize = 1 << 29;

/// The most tiles that one product adds up. The last transform multiplies its rounding errors by about 20.
const MOST_TERMS: usize = 256;

/// The tiles along the height and the width of `dy`.
fn tiles(g: &Geometry) -> [usize; 2] {
    g.result.map(|side| side.div_ceil(4))
}

/// The parts of each sum, and the tiles in each.
fn parts(g: &Geometry) -> [usize; 2] {
    let all = g.batch * tiles(g).iter().product::<usize>();
    let parts = all.div_ceil(MOST_TERMS);
    [parts, all.div_ceil(parts).next_multiple_of(4)]
}

/// The elements of the two transformed images, and of the parts' sums.
fn elements(g: &Geometry) -> usize {
    let [parts, share] = parts(g);
    let each = share * (g.inputs + g.outputs) + g.inputs / g.groups * g.outputs;
    each.saturating_mul(PRODUCTS * parts)
}

/// Whether [`multiply`] takes it.
pub(super) fn suits(g: &Geometry, pass: Pass) -> bool {
    (pass, g.window, g.stride, g.dilation) == (Pass::WeightGradient, [5, 5], [1, 1], [1, 1])
        && elements(g) <= MOST_ELEMENTS
}

/// As [`winograd::cost`](super::winograd::cost). A library's tiles have sides of 32 or more.
pub(super) fn cost(g: &Geometry) -> f64 {
    let [inputs, outputs] = [g.inputs, g.outputs].map(|all| (all / g.groups).next_multiple_of(32));
    let products = parts(g).iter().product::<usize>() * PRODUCTS * g.groups * inputs * outputs;
    (products + 25 * 2 * elements(g)) as f64 / (g.pixels() * g.terms() * g.outputs) as f64
}

pub(super) fn multiply<T: Float>(
    stream: &Stream,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (g, [x, dy]) = (call.geometry, call.inputs);
    let (is_last, [parts, share], [down, across]) =
        (g.layout == Layout::ChannelsLast, parts(g), tiles(g));
    let defines = [("CHANNELS_LAST", is_last.into()), ("WIDE", 0)];
    let kernel = |name| KERNELS.kernel::<T>(stream.device(), name, &defines);
    let transform = |name, images, depth: usize, sides: [usize; 2], corner: [usize; 2]| {
        let (kernel, count) = (kernel(name)?, parts * share * g.groups * depth);
        let axes = [depth, share, g.groups, down, across].into_iter().flat_map(divisor);
        let others = [g.batch].into_iter().chain(sides).chain(corner).map(|size| size as u64);
        let shape: [u64; 15] = words(axes.chain(others));
        let (grid, mut out) =
            (thread_each(&kernel, count).starting_early(), stream.alloc::<T>(PRODUCTS * count)?);
        // SAFETY: a thread waits for earlier kernels, reads those pixels of its tile that exist, and
        // writes its own transform.
        unsafe { stream.launch(&kernel, grid, (shape, images, &mut out, count as u32)) }
            .map(|()| out)
    };
    let [inputs, outputs] = [g.inputs, g.outputs].map(|all| all / g.groups);
    let x = transform("transform_inputs", x, inputs, g.image, g.padding.map(usize::wrapping_neg))?;
    let dy = transform("transform_gradients", dy, outputs, g.result, [0, 0])?;

    let [a, b] = [(outputs, is_last), (inputs, !is_last)].map(|(depth, transposed)| Strides {
        transposed,
        lead: if is_last { depth } else { share },
        batch: depth * share,
    });
    let (c, batches) =
        (Strides::rows(inputs).with_batch(outputs * inputs), parts * PRODUCTS * g.groups);
    let product = Product { batches, a, b, c, ..Product::new(outputs, inputs, share) };
    let pairs = g.outputs * inputs;
    let mut sums = stream.alloc::<T>(PRODUCTS * pairs)?;
    Channels::add_parts(stream, parts, sums.as_view_mut(), |partial| {
        product.run(stream, dy.as_view(), x.as_view(), partial)
    })?;

    let of_sums = kernel("transform_sums")?;
    let grid = thread_each(&of_sums, pairs).starting_early();
    // SAFETY: a thread waits, reads the sums of one pair of channels, and writes its window.
    unsafe { stream.launch(&of_sums, grid, (&sums, out, pairs as u32, inputs as u32)) }
}
