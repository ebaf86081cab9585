//! Products of a few vectors and a matrix, which are bound by memory. The matrix is read once, as
//! it lies.
//!
//! Here the vectors are the rows of `a`, and the matrix is `b`. A job takes some terms of some
//! results. It leaves partial sums, which the calling thread adds up in order.

use crate::element::{Element, Real};
use crate::product::{DEPTH, Matrices, Product, finish};
use crate::vector::{Vector, each_vector};
use crate::{jobs, pack, scratch};

/// The most vectors, if the matrix has contiguous rows.
const FEW: usize = 4;
/// The same for contiguous columns, which cost more to pack.
const FEW_FOR_COLUMNS: usize = 24;
/// Reading an element of the matrix takes about as long as this many multiplications.
const READ_COST: usize = 7;
/// The lines of the matrix that are read side by side.
const LINES: usize = 4;
/// The partial sums of a job that goes along rows fit the first cache.
const MOST_SUMS: usize = 4096;

/// The product or its transpose, whichever has fewer rows.
fn oriented<T: Copy>(product: &Product<T>) -> Product<T> {
    if product.m <= product.n { *product } else { product.transposed() }
}

fn has_contiguous_columns<T>(product: &Product<T>) -> bool {
    product.b.row == 1 && (product.b.column != 1 || product.n == 1)
}

pub fn suits<T: Copy>(product: &Product<T>) -> bool {
    let product @ Product { m, k, .. } = oriented(product);
    match has_contiguous_columns(&product) {
        // Each result ends with a sum of lanes, which only a long column pays for.
        true => k > 0 && m <= (k / 16).clamp(1, FEW_FOR_COLUMNS),
        false => k > 0 && m <= FEW,
    }
}

/// # Safety
/// As `multiply_with`.
pub unsafe fn multiply<V: Vector, T: Element<Real = V::Real>>(product: &Product<T>) {
    let product @ Product { m, n, k, batches, .. } = oriented(product);
    let threads = |batches| jobs::threads_for([batches, m + READ_COST, n, k]);
    let (outer, inner) = match threads(batches) {
        all if batches >= all || threads(1) == 1 => (all, 1),
        _ => (1, threads(1)),
    };
    // SAFETY: the caller's promise, and each job has a matrix of `c` to itself.
    jobs::spread(outer, batches, &|batch| unsafe {
        multiply_one::<V, T>(&product.nth(batch), inner)
    });
}

/// # Safety
/// As [`multiply`], for one matrix.
unsafe fn multiply_one<V: Vector, T: Element<Real = V::Real>>(
    product: &Product<T>,
    threads: usize,
) {
    let Product { m, n, k, a, b, c, .. } = *product;
    let by_columns = has_contiguous_columns(product);
    // Along a column, each lane has a sum of its own.
    let depth = if by_columns { DEPTH * V::LANES } else { DEPTH };
    let parts = k.div_ceil(depth);
    let width = match by_columns {
        true => n.div_ceil((4 * threads).div_ceil(parts)).next_multiple_of(LINES),
        false => n.div_ceil(threads.div_ceil(parts)).min(MOST_SUMS / m).next_multiple_of(V::LANES),
    };
    let across = n.div_ceil(width);
    let [a_row, sums_row] = [k, n].map(|len| len.next_multiple_of(V::LANES.max(LINES)));
    // SAFETY: the caller's promise, and the lengths. Each job writes its own columns of its own part.
    scratch::with([m * a_row, parts * m * sums_row], |[vectors, sums]| unsafe {
        let (vectors, sums) = (Matrices::rows(vectors, a_row), Matrices::rows(sums, sums_row));
        V::enter(
            #[inline(always)]
            || gather::<V, T>(a, [m, k], vectors),
        );
        jobs::spread(threads, parts * across, &|job| {
            let (part, left) = (job / across, job % across * width);
            let size = [m, width.min(n - left), depth.min(k - part * depth)];
            let (a, b) = (vectors.from(0, part * depth), b.from(part * depth, left));
            let sums = sums.from(part * m, left);
            V::enter(
                #[inline(always)]
                || match by_columns {
                    true => along_columns::<V, T>(size, a, b, sums),
                    false => along_rows::<V, T>(size, a, b, sums),
                },
            );
        });
        for part in 1..parts {
            finish::<V::Real>([m, n], [Real::ONE; 2], sums.from(part * m, 0), sums);
        }
        finish([m, n], [product.alpha, product.beta].map(Real::from_f64), sums, c);
    });
}

/// Copies the vectors, with zeros after each up to a whole `V`.
///
/// # Safety
/// Both have room for that.
#[inline(always)]
unsafe fn gather<V: Vector, T: Element<Real = V::Real>>(
    a: Matrices<T>,
    [rows, terms]: [usize; 2],
    to: Matrices<V::Real>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        for row in 0..rows {
            if a.column == 1 {
                pack::line::<V, T>(a.at(row, 0), terms, to.at(row, 0));
                continue;
            }
            for term in 0..terms.next_multiple_of(V::LANES) {
                *to.at(row, term) =
                    if term < terms { (*a.at(row, term)).widen() } else { Real::ZERO };
            }
        }
    }
}

/// `sums = a * b`, as sums of multiples of the rows of `b`.
///
/// # Safety
/// They have this size, and the rows of `sums` room for whole vectors.
#[inline(always)]
unsafe fn along_rows<V: Vector, T: Element<Real = V::Real>>(
    [rows, columns, depth]: [usize; 3],
    a: Matrices<V::Real>,
    b: Matrices<T>,
    sums: Matrices<V::Real>,
) {
    let whole = depth - depth % LINES;
    // SAFETY: the caller's promise.
    unsafe {
        for row in 0..rows {
            sums.at(row, 0).write_bytes(0, columns.next_multiple_of(V::LANES));
        }
        for term in (0..whole).step_by(LINES) {
            for row in 0..rows {
                add_rows::<V, T, LINES>(a.at(row, term), b.from(term, 0), columns, sums.at(row, 0));
            }
        }
        for term in whole..depth {
            for row in 0..rows {
                add_rows::<V, T, 1>(a.at(row, term), b.from(term, 0), columns, sums.at(row, 0));
            }
        }
    }
}

/// Adds the first `N` rows of `b`, each times its factor, to `sums`.
///
/// # Safety
/// As [`along_rows`].
#[inline(always)]
unsafe fn add_rows<V: Vector, T: Element<Real = V::Real>, const N: usize>(
    factors: *const V::Real,
    b: Matrices<T>,
    columns: usize,
    sums: *mut V::Real,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let factors = factors.cast::<[V::Real; N]>().read();
        each_vector::<V>(
            columns,
            #[inline(always)]
            |column, len| {
                let mut sum = V::load(sums.add(column));
                for (row, factor) in factors.into_iter().enumerate() {
                    sum =
                        V::load_first(b.at(row, 0).add(column), len).mul_add(V::splat(factor), sum);
                }
                sum.store(sums.add(column));
            },
        );
    }
}

/// `sums = a * b`, as dot products with the columns of `b`.
///
/// # Safety
/// They have this size, and the rows of `a` end with zeros up to a whole vector.
#[inline(always)]
unsafe fn along_columns<V: Vector, T: Element<Real = V::Real>>(
    [rows, columns, depth]: [usize; 3],
    a: Matrices<V::Real>,
    b: Matrices<T>,
    sums: Matrices<V::Real>,
) {
    // Columns that are read together lie far apart, so that each read goes on into the next column.
    let apart = columns.div_ceil(LINES);
    for left in 0..apart {
        let b = Matrices { column: apart * b.column, ..b.from(0, left) };
        let sums = Matrices { column: apart, ..sums.from(0, left) };
        for top in (0..rows).step_by(3) {
            let size = [3.min(rows - top), (columns - left).div_ceil(apart), depth];
            let (a, sums) = (a.from(top, 0), sums.from(top, 0));
            // SAFETY: the caller's promise.
            unsafe {
                match size[0] {
                    1 => dots::<V, T, 1>(size, a, b, sums),
                    _ => dots::<V, T, 3>(size, a, b, sums),
                }
            }
        }
    }
}

/// The same for up to `N` rows and [`LINES`] columns. It repeats the last of each if there are fewer.
///
/// # Safety
/// As [`along_columns`].
#[inline(always)]
#[allow(clippy::needless_range_loop)] // The indices are those of registers.
unsafe fn dots<V: Vector, T: Element<Real = V::Real>, const N: usize>(
    [rows, columns, depth]: [usize; 3],
    a: Matrices<V::Real>,
    b: Matrices<T>,
    sums: Matrices<V::Real>,
) {
    let vectors: [_; N] = std::array::from_fn(|row| a.at(row.min(rows - 1), 0));
    let lines: [_; LINES] = std::array::from_fn(|column| b.at(0, column.min(columns - 1)));
    // SAFETY: the caller's promise.
    unsafe {
        let mut lanes = [[V::splat(Real::ZERO); N]; LINES];
        each_vector::<V>(
            depth,
            #[inline(always)]
            |term, len| {
                for column in 0..LINES {
                    let line = V::load_first(lines[column].add(term), len);
                    for row in 0..N {
                        let vector = V::load(vectors[row].add(term));
                        lanes[column][row] = line.mul_add(vector, lanes[column][row]);
                    }
                }
            },
        );
        for column in 0..LINES {
            for row in 0..N {
                *sums.at(row.min(rows - 1), column.min(columns - 1)) = lanes[column][row].sum();
            }
        }
    }
}
