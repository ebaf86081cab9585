//! What is to be multiplied.

use crate::element::{Element, Real};

/// A sum takes this many terms at a time, and then adds up their sums.
pub(crate) const DEPTH: usize = 256;
/// The longest sum in `f32` that those two levels keep accurate.
pub const MOST_TERMS: usize = 1024 * DEPTH;

/// A batch of matrices in memory. The steps count elements.
#[derive(Clone, Copy)]
pub struct Matrices<T> {
    /// The first element. An input's is not written through.
    pub start: *mut T,
    /// From one row to the next.
    pub row: usize,
    /// From one column to the next.
    pub column: usize,
    /// From one matrix to the next.
    pub batch: usize,
}

// SAFETY: it is only an address, and each use of that is unsafe.
unsafe impl<T> Sync for Matrices<T> {}

impl<T: Copy> Matrices<T> {
    /// One matrix with contiguous rows.
    pub(crate) fn rows(start: *mut T, row: usize) -> Self {
        Self { start, row, column: 1, batch: 0 }
    }

    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_add(row * self.row + column * self.column)
    }

    /// The part that starts at this element.
    #[inline(always)]
    pub(crate) fn from(&self, row: usize, column: usize) -> Self {
        Self { start: self.at(row, column), ..*self }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }

    pub(crate) fn cast<U>(self) -> Matrices<U> {
        let Self { start, row, column, batch } = self;
        Matrices { start: start.cast(), row, column, batch }
    }
}

/// `c = alpha * a * b + beta * c`, for each matrix of a batch.
#[derive(Clone, Copy)]
pub struct Product<T> {
    /// The rows of `a` and `c`.
    pub m: usize,
    /// The columns of `b` and `c`.
    pub n: usize,
    /// The terms of each sum.
    pub k: usize,
    /// The number of products.
    pub batches: usize,
    /// The left factors.
    pub a: Matrices<T>,
    /// The right factors.
    pub b: Matrices<T>,
    /// The results.
    pub c: Matrices<T>,
    /// The factor of the product.
    pub alpha: f64,
    /// The factor of the old `c`. With 0, that is not read.
    pub beta: f64,
}

impl<T: Copy> Product<T> {
    /// One of the batch.
    pub(crate) fn nth(&self, index: usize) -> Self {
        let [a, b, c] = [self.a, self.b, self.c]
            .map(|it| Matrices { start: it.start.wrapping_add(index * it.batch), ..it });
        Self { a, b, c, batches: 1, ..*self }
    }

    /// The same product, with every matrix transposed.
    pub(crate) fn transposed(&self) -> Self {
        let [a, b, c] = [self.b, self.a, self.c].map(Matrices::transposed);
        Self { m: self.n, n: self.m, a, b, c, ..*self }
    }
}

/// Sets `c` to `alpha * sums + beta * c`.
///
/// # Safety
/// Both have this size, and the rows of `sums` are contiguous.
#[inline(always)]
pub(crate) unsafe fn finish<T: Element>(
    [rows, columns]: [usize; 2],
    [alpha, beta]: [T::Real; 2],
    sums: Matrices<T::Real>,
    c: Matrices<T>,
) {
    for row in 0..rows {
        let (sums, first) = (sums.at(row, 0), c.at(row, 0));
        for column in 0..columns {
            // SAFETY: the caller's promise.
            unsafe {
                let (new, c) = (alpha * *sums.add(column), first.add(column * c.column));
                *c = T::narrow(if beta == Real::ZERO { new } else { new + beta * (*c).widen() });
            }
        }
    }
}
