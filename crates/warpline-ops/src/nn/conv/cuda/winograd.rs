//! A 3 by 3 convolution or its input's gradient as 16 matrix products, which saves over half of the
//! arithmetic. With tiles as small as these, an output still depends only on its own window.

use warpline::{DeviceViewMut, Result, Stream};

use super::{Call, Geometry, Pass, SHAPE};
use crate::Float;
use crate::axes::{divisor, words};
use crate::blas::{Product, Strides};
use crate::nn::common::{Finish, Layout};
use crate::team::thread_each;
use crate::variants::Variants;
use crate::vendor::cublas::Workspace;

static KERNELS: Variants = Variants::new("winograd.cu", include_str!("winograd.cu"), &[SHAPE]);

const PRODUCTS: usize = 16;

/// The images are taken in turns, so that their transforms have at most this many elements.
const MOST_ELEMENTS: usize = 1 << 27;

/// The tiles along the height and the width of the images that the pass writes.
fn tiles(g: &Geometry, pass: Pass) -> [usize; 2] {
    let sides = if pass == Pass::Forward { g.result } else { g.image };
    [0, 1].map(|axis| sides[axis].div_ceil(2 * g.dilation[axis]) * g.dilation[axis])
}

/// The elements of an image's two transforms.
fn elements(g: &Geometry, pass: Pass) -> usize {
    tiles(g, pass).into_iter().fold(PRODUCTS * (g.inputs + g.outputs), usize::saturating_mul)
}

/// Whether [`convolve`] takes it.
pub(super) fn suits(g: &Geometry, pass: Pass) -> bool {
    (g.window, g.stride, g.groups) == ([3, 3], [1, 1], 1)
        && pass != Pass::WeightGradient
        && elements(g, pass).max(PRODUCTS * g.inputs * g.outputs) <= 2 * MOST_ELEMENTS
}

/// Its time over that of the plain sums, on a device that moves an element in the time of 25 products.
pub(super) fn cost(g: &Geometry, pass: Pass) -> f64 {
    let (pairs, [down, across]) = (g.inputs * g.outputs, tiles(g, pass));
    let moved = 2 * (g.batch * elements(g, pass) + PRODUCTS * pairs);
    let products = g.batch * down * across * PRODUCTS * pairs;
    (products + 25 * moved) as f64 / (g.pixels() * 9 * pairs) as f64
}

pub(super) fn convolve<T: Float>(
    stream: &Stream,
    call: &Call<'_, T>,
    mut out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let Call { pass, geometry: g, inputs: [first, second], finish } = *call;
    let (is_last, is_forward) = (g.layout == Layout::ChannelsLast, pass == Pass::Forward);
    let defines = [("CHANNELS_LAST", is_last.into()), ("WIDE", 0)];
    let kernel = |name| KERNELS.kernel::<T>(stream.device(), name, &defines);
    let [of_weights, of_images, of_sums] =
        [kernel("transform_weights")?, kernel("transform_images")?, kernel("transform_sums")?];
    let (x, y) = ((g.inputs, g.image), (g.outputs, g.result));
    let (images, weight, from, to) =
        if is_forward { (first, second, x, y) } else { (second, first, y, x) };
    let corner = [0, 1].map(|axis| match is_forward {
        true => g.padding[axis].wrapping_neg(),
        false => g.padding[axis].wrapping_sub(2 * g.dilation[axis]),
    });
    let ([down, across], pairs) = (tiles(g, pass), g.inputs * g.outputs);
    let turns = g.batch.div_ceil((MOST_ELEMENTS / elements(g, pass)).max(1));
    let at_once = g.batch.div_ceil(turns);
    let [factors, sums] = [from.0, to.0]
        .map(|channels| stream.alloc::<T>(PRODUCTS * at_once * down * across * channels));
    let (mut factors, mut sums, mut weights) =
        (factors?, sums?, stream.alloc::<T>(PRODUCTS * pairs)?);
    let workspace = &mut Workspace::default();

    let arguments = (weight, &mut weights, pairs as u32, g.inputs as u32, i32::from(!is_forward));
    // SAFETY: a thread reads the window of one pair of channels and writes its transform. Each of
    // these kernels first waits for earlier ones.
    unsafe {
        stream.launch(&of_weights, thread_each(&of_weights, pairs).starting_early(), arguments)
    }?;
    for start in (0..g.batch).step_by(at_once) {
        let count = at_once.min(g.batch - start);
        let tiles = count * down * across;
        let range = |(channels, [height, width]): (usize, [usize; 2])| {
            start * channels * height * width..(start + count) * channels * height * width
        };
        let shape = |(channels, sides): (usize, [usize; 2]), corner: [usize; 2]| -> [u64; 16] {
            let axes = [[channels, tiles], [down, across], g.dilation].into_iter().flatten();
            let others = sides.into_iter().chain(corner).map(|size| size as u64);
            words(axes.flat_map(divisor).chain(others))
        };
        let grid = thread_each(&of_images, tiles * from.0).starting_early();
        // SAFETY: a thread reads those pixels of its tile that exist, and writes its own transform.
        unsafe {
            stream.launch(
                &of_images,
                grid,
                (shape(from, corner), images.slice(range(from))?, &mut factors),
            )
        }?;

        let [b, c] = [from.0, to.0].map(|channels| {
            if is_last { Strides::columns(channels) } else { Strides::rows(tiles) }
                .with_batch(channels * tiles)
        });
        let a = Strides { transposed: !is_forward, lead: g.inputs, batch: pairs };
        let product = Product { batches: PRODUCTS, a, b, c, ..Product::new(to.0, tiles, from.0) };
        product.run_in(
            workspace,
            stream,
            weights.as_view(),
            factors.as_view(),
            sums.as_view_mut(),
        )?;

        let residual = finish.residual.map(|all| all.slice(range(to))).transpose()?;
        let arguments = (
            shape(to, [0, 0]),
            &sums,
            Finish { residual, ..finish }.parameters(),
            out.slice_mut(range(to))?,
        );
        // SAFETY: a thread reads its own transform, and writes those pixels of its tile that exist.
        unsafe {
            stream.launch(&of_sums, thread_each(&of_sums, tiles * to.0).starting_early(), arguments)
        }?;
    }
    Ok(())
}
