//! The axes that a kernel walks: as few as the strides of all its operands allow.

use smallvec::{SmallVec, smallvec};

pub(crate) type Shape = SmallVec<[usize; 5]>;

/// The elements from one index to the next, along each axis.
pub(crate) type Strides = SmallVec<[isize; 5]>;

/// Indices and offsets below this can be computed in 32 bits.
pub(crate) const NARROW: usize = 1 << 31;

/// The strides of elements that are contiguous and in row-major order.
pub(crate) fn row_major(shape: &[usize]) -> Strides {
    let (mut strides, mut stride): (Strides, isize) = (smallvec![0; shape.len()], 1);
    for (own, &size) in strides.iter_mut().zip(shape).rev() {
        (*own, stride) = (stride, stride * size.max(1) as isize);
    }
    strides
}

/// At least one axis, the outermost first.
pub(crate) struct Axes {
    pub sizes: Shape,
    /// Those of each operand.
    pub strides: Vec<Strides>,
}

impl Axes {
    /// Drops the axes of size 1, and joins each to the one before it where every operand runs on from
    /// one into the other.
    pub fn merged<S: AsRef<[isize]>>(shape: &[usize], operands: &[S]) -> Self {
        let mut this = Self { sizes: Shape::new(), strides: vec![Strides::new(); operands.len()] };
        for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
            let own = operands.iter().map(|strides| strides.as_ref()[axis]);
            let runs_on = |(all, own): (&Strides, isize)| {
                all.last().copied() == Some(own.wrapping_mul(size as isize))
            };
            let mut size = size;
            if this.strides.iter().zip(own.clone()).all(runs_on) {
                size *= this.sizes.pop().unwrap_or(1);
                this.strides.iter_mut().for_each(|all| _ = all.pop());
            }
            this.sizes.push(size);
            this.strides.iter_mut().zip(own).for_each(|(all, own)| all.push(own));
        }
        if this.sizes.is_empty() {
            this.sizes.push(1);
            this.strides.iter_mut().for_each(|all| all.push(1));
        }
        this
    }

    /// The size of the innermost axis.
    pub fn row_len(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }
}

/// What `divided` in `axes.h` needs to divide by a size below [`NARROW`]: a factor, and above it a shift.
pub(crate) fn reciprocal(size: usize) -> u64 {
    let size = size.clamp(1, NARROW) as u64;
    let shift = size.next_power_of_two().ilog2();
    u64::from(shift) << 32 | ((((1 << shift) - size) << 32) / size + 1)
}

/// A size and its [`reciprocal`].
pub(crate) fn divisor(size: usize) -> [u64; 2] {
    [size as u64, reciprocal(size)]
}

/// The fields of a kernel's struct, all of which have 64 bits.
pub(crate) fn words<const N: usize>(mut fields: impl Iterator<Item = u64>) -> [u64; N] {
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_divides_exactly_up_to_the_limit() {
        let most = NARROW as u64 - 1;
        for size in (1..300).chain([641, 65_535, 65_537, (1 << 30) + 1, most]) {
            let word = reciprocal(size as usize);
            let last = most / size * size;
            for n in [0, 1, size - 1, size, last - 1, last, most] {
                assert_eq!((((n * (word & 0xFFFF_FFFF)) >> 32) + n) >> (word >> 32), n / size);
            }
        }
    }
}
