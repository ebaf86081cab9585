//! A convolution as a plain matrix product, of the weight and the [`Windows`].

use warpline::{DeviceBuffer, DeviceView, DeviceViewMut, Result, Stream};

use super::unfold::Windows;
use super::{Call, Geometry, Pass, Precision};
use crate::Float;
use crate::blas::{Product, Strides};
use crate::nn::common::{Channels, Layout, Packing, WALK};
use crate::strategy::Strategy;
use crate::variants::Variants;

static OUTER: Variants = Variants::new("outer.cu", include_str!("outer.cu"), &[WALK]);

/// The most elements in a copy of the windows.
const MOST_ELEMENTS: usize = 1 << 29;
/// The most copies of a pixel, whose sum a kernel has written out.
const MOST_COPIES: usize = 64;

/// The pixels that a product may add up for a weight's gradient, and the fewest that are worth one.
const MOST_TERMS: usize = 4096;
const LEAST_TERMS: usize = 128;

/// The side of a library's tiles.
const TILE: usize = 128;

/// Whether [`multiply`] takes it.
pub(super) fn suits(g: &Geometry) -> bool {
    let steps = if g.dilation == [1, 1] { g.stride } else { [1, 1] };
    g.groups == 1
        && g.window[0].div_ceil(steps[0]) * g.window[1].div_ceil(steps[1]) <= MOST_COPIES
        && (g.pixels() + MOST_TERMS).saturating_mul(g.terms().max(g.outputs)) <= MOST_ELEMENTS
}

/// Whether its weight's gradient is a product for which a library's tiles are far too large.
pub(super) fn is_tiny(g: &Geometry) -> bool {
    let is_plain =
        (g.image, g.window, g.padding, g.layout) == ([1, 1], [1, 1], [0, 0], Layout::ChannelsLast);
    is_plain && g.batch <= 256 && g.batch * g.inputs * g.outputs <= 1 << 21
}

/// Leaves the epilogue out. Each view starts at a multiple of 16 bytes.
pub(super) fn multiply<T: Float>(
    stream: &Stream,
    precision: Precision,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (g, [first, second]) = (*call.geometry, call.inputs);
    let (pixels, terms, outputs) = (g.pixels(), g.terms(), g.outputs);
    let share = match call.pass {
        Pass::WeightGradient => share_of_sums(&g, Strategy::of(stream.device()).processors),
        _ => share_of_pixels(&g, precision),
    };
    let (x, parts) = (Windows { geometry: g, share }, pixels.div_ceil(share));
    // Those of a matrix with this many rows and a column for each pixel, and of its transpose.
    let strides = |rows: usize| match g.layout {
        Layout::ChannelsFirst => Strides::rows(share).with_batch(rows * share),
        Layout::ChannelsLast => Strides::columns(rows).with_batch(rows * share),
    };
    let transposed = |rows| Strides { transposed: !strides(rows).transposed, ..strides(rows) };
    let new = |m, n, k| Product { precision, batches: parts, ..Product::new(m, n, k) };
    match call.pass {
        Pass::Forward => {
            let product =
                Product { b: strides(terms), c: strides(outputs), ..new(outputs, share, terms) };
            let windows = x.unfold(stream, first)?;
            x.of_output().fold(stream, out, |y| product.run(stream, second, or(&windows, first), y))
        }
        Pass::InputGradient => {
            let (a, b, c) = (Strides::columns(terms), strides(outputs), strides(terms));
            let (product, dy) = (
                Product { a, b, c, ..new(terms, share, outputs) },
                x.of_output().unfold(stream, second)?,
            );
            x.fold(stream, out, |windows| product.run(stream, first, or(&dy, second), windows))
        }
        Pass::WeightGradient if is_tiny(&g) => sum_products(stream, &g, call.inputs, out),
        Pass::WeightGradient => {
            let (windows, dy) = (x.unfold(stream, first)?, x.of_output().unfold(stream, second)?);
            let (windows, dy, len) = (or(&windows, first), or(&dy, second), out.len());
            let (a, b, c) =
                (strides(outputs), transposed(terms), Strides::rows(terms).with_batch(len));
            let product = Product { a, b, c, ..new(outputs, terms, share) };
            // With channels last, nothing fills the last part.
            let whole = dy.len() / a.batch;
            Channels::add_parts(stream, parts, out, |mut sums| {
                Product { batches: whole, ..product }.run(
                    stream,
                    dy,
                    windows,
                    sums.as_view_mut(),
                )?;
                let rest = Product { batches: parts - whole, k: pixels % share, ..product };
                let (dy, windows) =
                    (dy.slice(whole * a.batch..)?, windows.slice(whole * b.batch..)?);
                rest.run(stream, dy, windows, sums.into_slice(whole * len..)?)
            })
        }
    }
}

/// The gradient of a weight that [`is_tiny`].
fn sum_products<T: Float>(
    stream: &Stream,
    g: &Geometry,
    [x, dy]: [DeviceView<'_, T>; 2],
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let channels = Channels { batches: 1, rows: g.batch, count: out.len(), run: 1 };
    let packing = Packing::of_terms(stream.device(), channels);
    let kernel = OUTER.kernel::<T>(stream.device(), "sum_products", &packing.defines())?;
    let walk = packing.walk_sums(&kernel)?;
    Channels::add_parts(stream, walk.parts, out, |sums| {
        let arguments = (walk.plan(), x, dy, sums, g.inputs as u32, g.outputs as u32);
        // SAFETY: the terms are the rows of both inputs, and one thread stores each sum of each part.
        unsafe { stream.launch(&kernel, walk.grid(), arguments) }
    })
}

fn or<'a, T: Float>(
    copy: &'a Option<DeviceBuffer<T>>,
    view: DeviceView<'a, T>,
) -> DeviceView<'a, T> {
    copy.as_ref().map_or(view, DeviceBuffer::as_view)
}

/// The pixels of each product. With channels first, a product for each image saves copies, but small
/// images leave much of its tiles empty.
fn share_of_pixels(g: &Geometry, precision: Precision) -> usize {
    let area = g.pixels() / g.batch;
    if g.layout == Layout::ChannelsLast || g.batch == 1 {
        return g.pixels();
    }
    let is_in_place = Windows { geometry: *g, share: area }.is_in_place();
    let copied = area * (g.outputs + if is_in_place { g.inputs } else { 0 });
    let wasted = (area.next_multiple_of(TILE / 2) - area) * g.terms() * g.outputs;
    // The products that take as long as copying an element. Tensor cores need aligned rows.
    let joins = match precision {
        Precision::Tf32 => !area.is_multiple_of(4) || wasted > 400 * copied,
        _ => wasted > 60 * copied,
    };
    if joins { g.pixels().next_multiple_of(4) } else { area }
}

/// The pixels in each part of a weight's gradient. A weight has few tiles, so the parts fill the device.
fn share_of_sums(g: &Geometry, processors: usize) -> usize {
    let (pixels, area) = (g.pixels(), g.pixels() / g.batch);
    let tiles = g.outputs.div_ceil(TILE) * g.terms().div_ceil(TILE);
    let busy = (2 * processors / 3 / tiles).min(pixels / LEAST_TERMS);
    // The library splits one product by itself.
    let parts = if pixels <= MOST_TERMS { 1 } else { pixels.div_ceil(MOST_TERMS).max(busy) };
    match g.layout {
        Layout::ChannelsLast => {
            pixels.div_ceil((parts..2 * parts).find(|parts| pixels % parts == 0).unwrap_or(parts))
        }
        _ if area <= MOST_TERMS
            && (parts / 2..=4 * parts).contains(&g.batch)
            && (area >= LEAST_TERMS || g.batch == 1) =>
        {
            area
        }
        _ => pixels.div_ceil(parts).next_multiple_of(4),
    }
}
