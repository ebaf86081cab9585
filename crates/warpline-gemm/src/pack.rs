//! Copies parts of the factors, widened, into the order in which a kernel reads them.

use crate::element::{Element, Real};
use crate::product::{DEPTH, Matrices};
use crate::vector::{Vector, each_vector};

/// Copies `len` elements, and zeros up to the end of the last vector.
///
/// # Safety
/// Both have room for that, and the processor has `V`.
#[inline(always)]
pub unsafe fn line<V: Vector, T: Element<Real = V::Real>>(
    from: *const T,
    len: usize,
    to: *mut V::Real,
) {
    // SAFETY: the caller's promise.
    each_vector::<V>(
        len,
        #[inline(always)]
        |first, len| unsafe {
            V::load_first(from.add(first), len).store(to.add(first));
        },
    );
}

/// Copies up to [`DEPTH`] rows of `b` into panels, each of which has contiguous rows of
/// `V::ACROSS` vectors. The last panel is filled up with zeros.
///
/// # Safety
/// `b` has this size, `to` has room for panels of `depth` rows rounded up to 4, and the processor
/// has `V`.
#[inline(always)]
pub unsafe fn panels<V: Vector, T: Element<Real = V::Real>>(
    b: Matrices<T>,
    [depth, columns]: [usize; 2],
    to: *mut V::Real,
) {
    let (width, height) = (V::ACROSS * V::LANES, depth.next_multiple_of(4));
    let place = |row: usize, column: usize| {
        to.wrapping_add((column / width * height + row) * width + column % width)
    };
    // SAFETY: the caller's promise.
    unsafe {
        if columns % width != 0 {
            place(0, columns - columns % width).write_bytes(0, height * width);
        }
        if b.column == 1 {
            for row in 0..depth {
                for column in (0..columns).step_by(V::LANES) {
                    V::prefetch(b.at(row + 4, column));
                    V::load_first(b.at(row, column), columns - column).store(place(row, column));
                }
            }
            return;
        }
        let mut lines = [[V::Real::ZERO; DEPTH]; 4];
        for column in (0..columns).step_by(4) {
            for (index, to) in lines.iter_mut().enumerate() {
                match column + index < columns {
                    true => line::<V, T>(b.at(0, column + index), depth, to.as_mut_ptr()),
                    false => to.fill(Real::ZERO),
                }
            }
            for row in (0..depth).step_by(4) {
                V::prefetch(b.at(row - row % 16, column + 4 + row / 4 % 4));
                V::transpose(
                    lines.as_flattened()[row..].as_ptr(),
                    DEPTH,
                    place(row, column),
                    width,
                );
            }
        }
    }
}
