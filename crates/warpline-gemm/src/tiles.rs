//! Products that are bound by arithmetic. Each job is a tile of the result.
//!
//! A job packs [`DEPTH`] rows of its part of `b`, which then stay in its core's second cache. It
//! passes over them with [`ROWS`] rows of `a` at a time. Threads share nothing that they write, so
//! none waits for another.

use crate::element::{Element, Format, Real};
use crate::product::{DEPTH, Matrices, Product, finish};
use crate::vector::{MOST_LANES, Vector};
use crate::{jobs, pack, scratch};

/// The rows of the result that the registers hold.
const ROWS: usize = 6;
/// The bytes in a row of the widest tile. Its packed part of `b` takes 256 KiB.
const WIDEST_BYTES: usize = 1024;
/// The rows of the highest tile.
const HIGHEST: usize = 86 * ROWS;
/// Packing a tile's `b` takes about as long as this many rows, and fetching its `a` as these columns.
const OVERHEAD: [usize; 2] = [20, 12];

/// # Safety
/// As `multiply_with`.
pub unsafe fn multiply<V: Vector, T: Element<Real = V::Real>>(product: &Product<T>) {
    let Product { m, n, k, batches, .. } = *product;
    let threads = jobs::threads_for([batches, m, n, k]);
    let widths = [V::ACROSS * V::LANES, WIDEST_BYTES / size_of::<V::Real>()];
    let [height, width] = tile_size([batches, m, n], widths, threads);
    let (down, across) = (m.div_ceil(height), n.div_ceil(width));
    jobs::spread(threads, batches * down * across, &|job| {
        let (top, left) = (job / across % down * height, job % across * width);
        let whole @ Product { a, b, c, .. } = product.nth(job / across / down);
        let (a, b, c) = (a.from(top, 0), b.from(0, left), c.from(top, left));
        let tile = Product { m: height.min(m - top), n: width.min(n - left), a, b, c, ..whole };
        // SAFETY: this is a part of the product, and no other job writes that part.
        unsafe { multiply_tile::<V, T>(&tile) }
    });
}

/// The size of tile with which the last thread finishes first.
fn tile_size(
    [batches, m, n]: [usize; 3],
    [step, widest]: [usize; 2],
    threads: usize,
) -> [usize; 2] {
    let side = |len: usize, parts, step| len.div_ceil(parts).next_multiple_of(step);
    let heights = (0..threads).map(|more| side(m, m.div_ceil(HIGHEST) + more, ROWS));
    let widths = (step..=widest.min(n.next_multiple_of(step))).step_by(step);
    let sizes = heights.flat_map(|height| widths.clone().map(move |width| [height, width]));
    let time = |&[height, width]: &[usize; 2]| {
        let rounds = (batches * m.div_ceil(height) * n.div_ceil(width)).div_ceil(threads);
        rounds * (height + OVERHEAD[0]) * (width + OVERHEAD[1])
    };
    sizes.min_by_key(time).unwrap_or([ROWS, step])
}

/// # Safety
/// As [`multiply`], for one matrix.
unsafe fn multiply_tile<V: Vector, T: Element<Real = V::Real>>(tile: &Product<T>) {
    let Product { m, n, k, c, .. } = *tile;
    let factors = [tile.alpha, tile.beta].map(Real::from_f64);
    let width = n.next_multiple_of(V::ACROSS * V::LANES);
    let is_wide = T::FORMAT == Format::Real;
    let depth = k.min(DEPTH).next_multiple_of(4);
    let lengths = [MOST_LANES * DEPTH, depth * width, if is_wide { 0 } else { m * width }];
    // SAFETY: the caller's promise, and the lengths above.
    scratch::with(lengths, |[a, b, sums]| unsafe {
        // Narrow results are rounded only once, at the end.
        let (sums, [alpha, beta]) = match is_wide {
            true => (c.cast(), factors),
            false => (Matrices::rows(sums, width), [Real::ONE, Real::ZERO]),
        };
        for first in (0..k.max(1)).step_by(DEPTH) {
            let part = Product {
                k: DEPTH.min(k - first),
                a: tile.a.from(0, first),
                b: tile.b.from(first, 0),
                ..*tile
            };
            let factors = [alpha, if first == 0 { beta } else { Real::ONE }];
            V::enter(
                #[inline(always)]
                || multiply_part::<V, T>(&part, [a, b], factors, sums),
            );
        }
        if !is_wide {
            finish([m, n], factors, sums, c);
        }
    });
}

/// Adds up to [`DEPTH`] terms to each of the `sums`.
///
/// # Safety
/// As [`multiply_tile`], whose memory for packing this takes.
#[inline(always)]
unsafe fn multiply_part<V: Vector, T: Element<Real = V::Real>>(
    &Product { m, n, k, a, b, .. }: &Product<T>,
    [packed_a, packed_b]: [*mut V::Real; 2],
    factors: [V::Real; 2],
    sums: Matrices<V::Real>,
) {
    let width = V::ACROSS * V::LANES;
    let rows_ahead = ROWS.div_ceil(n.div_ceil(width));
    // SAFETY: the caller's promise.
    unsafe {
        pack::panels::<V, T>(b, [k, n], packed_b);
        for top in (0..m).step_by(ROWS) {
            let rows = ROWS.min(m - top);
            let strip = strip::<V, T>(a.from(top, 0), [rows, k], m - top, packed_a);
            for (panel, left) in (0..n).step_by(width).enumerate() {
                // Each panel fetches its share of the next strip.
                for row in (panel * rows_ahead..ROWS).take(rows_ahead).filter(|_| a.column == 1) {
                    for term in (0..k).step_by(64 / size_of::<T>()) {
                        V::prefetch(a.at(top + ROWS + row, term));
                    }
                }
                let b = packed_b.add(left * k.next_multiple_of(4));
                let (size, c) = ([rows, width.min(n - left), k], sums.from(top, left));
                match size[1].div_ceil(V::LANES) {
                    1 => in_registers::<V, 1>(size, strip, b, factors, c),
                    3.. if V::ACROSS == 4 => in_registers::<V, 4>(size, strip, b, factors, c),
                    _ => in_registers::<V, 2>(size, strip, b, factors, c),
                }
            }
        }
    }
}

/// [`ROWS`] rows that start with those of `a`: where they lie if that suits, or else in `packed`.
///
/// # Safety
/// `a` has `rows_left` rows of `depth` elements, and `packed` room for [`DEPTH`] of any vector.
#[inline(always)]
unsafe fn strip<V: Vector, T: Element<Real = V::Real>>(
    a: Matrices<T>,
    [rows, depth]: [usize; 2],
    rows_left: usize,
    packed: *mut V::Real,
) -> Matrices<V::Real> {
    // SAFETY: the caller's promise.
    unsafe {
        if a.column != 1 {
            // Whole vectors are quicker to copy, though the kernel reads only their first lanes.
            let lead = ROWS.next_multiple_of(V::LANES);
            for term in 0..depth {
                V::prefetch(a.at(lead + MOST_LANES, term));
                for row in (0..lead).step_by(V::LANES) {
                    let lanes = V::load_first(a.at(row, term), rows_left.saturating_sub(row));
                    lanes.store(packed.add(term * lead + row));
                }
            }
            return Matrices::rows(packed, lead).transposed();
        }
        if T::FORMAT == Format::Real && rows == ROWS {
            return a.cast();
        }
        for row in 0..ROWS {
            pack::line::<V, T>(a.at(row.min(rows - 1), 0), depth, packed.add(row * DEPTH));
        }
        Matrices::rows(packed, DEPTH)
    }
}

/// `c = alpha * a * b + beta * c`, for a strip and the first `N` vectors of a panel's rows.
///
/// # Safety
/// The strip and the panel have `depth` terms, and `c` has the rows and columns.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // The indices are those of registers.
unsafe fn in_registers<V: Vector, const N: usize>(
    [rows, columns, depth]: [usize; 3],
    a: Matrices<V::Real>,
    b: *const V::Real,
    factors @ [alpha, beta]: [V::Real; 2],
    c: Matrices<V::Real>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let zero = V::splat(Real::ZERO);
        let mut sums = [[zero; N]; ROWS];
        for row in 0..ROWS {
            for vector in 0..N {
                V::prefetch(c.at(row, 0).wrapping_add(vector * V::LANES));
            }
        }
        for term in 0..depth {
            let mut line = [zero; N];
            for vector in 0..N {
                line[vector] = V::load(b.add((term * V::ACROSS + vector) * V::LANES));
            }
            for row in 0..ROWS {
                let factor = V::splat(*a.at(row, term));
                for vector in 0..N {
                    sums[row][vector] = factor.mul_add(line[vector], sums[row][vector]);
                }
            }
        }
        // A part of a block goes through a whole one.
        let mut spare = std::mem::MaybeUninit::<[[V; N]; ROWS]>::uninit();
        let spare = Matrices::rows(spare.as_mut_ptr().cast(), N * V::LANES);
        let is_whole = rows == ROWS && columns == N * V::LANES;
        let (to, scale) = if is_whole { (c, alpha) } else { (spare, Real::ONE) };
        for row in 0..ROWS {
            for vector in 0..N {
                let to = to.at(row, 0).add(vector * V::LANES);
                let is_added = is_whole && beta != Real::ZERO;
                let old = if is_added { V::load(to).mul_add(V::splat(beta), zero) } else { zero };
                sums[row][vector].mul_add(V::splat(scale), old).store(to);
            }
        }
        if !is_whole {
            finish([rows, columns], factors, spare, c);
        }
    }
}
