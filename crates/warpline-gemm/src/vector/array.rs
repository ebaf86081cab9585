//! Vectors for any processor: arrays, which the compiler may put into its registers.

use super::Vector;
use crate::element::Real;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Array<R, const LANES: usize, const ACROSS: usize>([R; LANES]);

impl<R: Real, const LANES: usize, const ACROSS: usize> Vector for Array<R, LANES, ACROSS> {
    type Real = R;
    const LANES: usize = LANES;
    const ACROSS: usize = ACROSS;

    #[inline(always)]
    unsafe fn splat(value: R) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane] * factor.0[lane] + term.0[lane]))
    }

    #[inline(always)]
    unsafe fn sum(self) -> R {
        self.0.into_iter().fold(R::ZERO, R::add)
    }
}
