//! The few operations on vectors that the kernels need, for each set of instructions.
//!
//! A kernel is generic over [`Vector`]. It and all that it calls are `#[inline(always)]`, so that
//! they end up in [`Vector::enter`], which is compiled for those instructions.

#[cfg(any(test, not(target_arch = "aarch64")))]
pub mod array;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::element::{Element, Format, Real};

/// The lanes of the longest vector.
pub const MOST_LANES: usize = 16;

macro_rules! families {
    ($($module:ident: $real:ty, $lanes:literal, $neon:ident, $avx2:ident, $avx512:ident;)*) => {$(
        pub mod $module {
            #[cfg(target_arch = "aarch64")]
            pub use std::arch::aarch64::$neon as Baseline;
            #[cfg(target_arch = "x86_64")]
            pub use std::arch::x86_64::$avx2 as Avx2;
            #[cfg(avx512)]
            pub use std::arch::x86_64::$avx512 as Avx512;

            #[cfg(not(target_arch = "aarch64"))]
            pub type Baseline = super::array::Array<$real, $lanes, 2>;
        }
    )*};
}

families! {
    single: f32, 4, float32x4_t, __m256, __m512;
    double: f64, 2, float64x2_t, __m256d, __m512d;
}

/// The unsafe functions need a processor that has the vector, and addresses that are valid for all
/// the elements that they name. No address need be aligned.
pub trait Vector: Copy {
    type Real: Real;
    const LANES: usize;
    /// How many of them side by side, in six rows, leave registers for the factors: 2 or 4.
    const ACROSS: usize;

    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    fn is_present() -> bool {
        true
    }

    /// Calls `kernel`, which may use the vector's instructions if it is inlined.
    unsafe fn enter(kernel: impl FnOnce()) {
        kernel();
    }

    unsafe fn splat(value: Self::Real) -> Self;

    /// `self * factor + term`.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;

    /// The sum of the lanes.
    unsafe fn sum(self) -> Self::Real;

    /// Loads and widens elements of 16 bits.
    #[inline(always)]
    unsafe fn load_narrow<T: Element<Real = Self::Real>>(from: *const T) -> Self {
        let mut lanes = [Real::ZERO; MOST_LANES];
        // SAFETY: the caller's promise.
        unsafe {
            for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
                *lane = (*from.add(index)).widen();
            }
            lanes.as_ptr().cast::<Self>().read_unaligned()
        }
    }

    #[inline(always)]
    unsafe fn load<T: Element<Real = Self::Real>>(from: *const T) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            match T::FORMAT {
                Format::Real => from.cast::<Self>().read_unaligned(),
                Format::F16 | Format::Bf16 => Self::load_narrow(from),
            }
        }
    }

    /// Loads up to `len` elements, and zeros after them.
    #[inline(always)]
    unsafe fn load_first<T: Element<Real = Self::Real>>(from: *const T, len: usize) -> Self {
        let mut padded = [T::default(); MOST_LANES];
        // SAFETY: the caller's promise.
        unsafe {
            if len >= Self::LANES {
                return Self::load(from);
            }
            from.copy_to_nonoverlapping(padded.as_mut_ptr(), len);
            Self::load(padded.as_ptr())
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Real) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Transposes 4 by 4 elements, whose rows are `from_row` and `to_row` apart.
    #[inline(always)]
    unsafe fn transpose(
        from: *const Self::Real,
        from_row: usize,
        to: *mut Self::Real,
        to_row: usize,
    ) {
        for index in 0..16 {
            let (row, column) = (index / 4, index % 4);
            // SAFETY: the caller's promise.
            unsafe { *to.add(row * to_row + column) = *from.add(column * from_row + row) };
        }
    }

    /// Asks for the cache line at any address, valid or not.
    #[inline(always)]
    fn prefetch<T>(_address: *const T) {}
}

/// Calls `work` with the start and the length of each vector in `len` elements.
#[inline(always)]
pub fn each_vector<V: Vector>(len: usize, mut work: impl FnMut(usize, usize)) {
    for vector in 0..len / V::LANES {
        work(vector * V::LANES, V::LANES);
    }
    if !len.is_multiple_of(V::LANES) {
        work(len - len % V::LANES, len % V::LANES);
    }
}

/// The arithmetic of a [`Vector`], from the names of its intrinsics.
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
macro_rules! arithmetic {
    ($real:ty, $across:literal, $splat:expr, $mul_add:expr, $sum:expr) => {
        type Real = $real;
        const LANES: usize = size_of::<Self>() / size_of::<$real>();
        const ACROSS: usize = $across;

        #[inline(always)]
        unsafe fn splat(value: $real) -> Self {
            // SAFETY: the caller's promise.
            unsafe { $splat(value) }
        }

        #[inline(always)]
        unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
            // SAFETY: the caller's promise.
            unsafe { $mul_add(self, factor, term) }
        }

        #[inline(always)]
        unsafe fn sum(self) -> $real {
            // SAFETY: the caller's promise.
            unsafe { $sum(self) }
        }
    };
}
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
use arithmetic;
