//! AVX2 and AVX-512.

#![cfg_attr(avx512, allow(clippy::incompatible_msrv))]

use std::arch::x86_64::*;

use super::{Vector, arithmetic};
use crate::element::{Element, Format};

macro_rules! features {
    ($($feature:tt),*) => {
        fn is_present() -> bool {
            $(is_x86_feature_detected!($feature))&&*
        }

        $(#[target_feature(enable = $feature)])*
        unsafe fn enter(kernel: impl FnOnce()) {
            kernel();
        }

        #[inline(always)]
        fn prefetch<T>(address: *const T) {
            // SAFETY: it never faults, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
    };
}

/// What only vectors of `f32` do.
macro_rules! single {
    ($bits:ty, $from_f16:ident, $extend:ident, $shift:ident, $cast:ident) => {
        #[inline(always)]
        unsafe fn load_narrow<T: Element<Real = f32>>(from: *const T) -> Self {
            // SAFETY: the caller's promise.
            unsafe {
                let bits = from.cast::<$bits>().read_unaligned();
                match T::FORMAT {
                    Format::F16 => $from_f16(bits),
                    _ => $cast($shift::<16>($extend(bits))),
                }
            }
        }

        #[inline(always)]
        unsafe fn transpose(from: *const f32, from_row: usize, to: *mut f32, to_row: usize) {
            // SAFETY: the caller's promise.
            unsafe {
                let mut rows = [0, 1, 2, 3].map(|row| _mm_loadu_ps(from.add(row * from_row)));
                let [a, b, c, d] = &mut rows;
                _MM_TRANSPOSE4_PS(a, b, c, d);
                (0..4).for_each(|row| _mm_storeu_ps(to.add(row * to_row), rows[row]));
            }
        }
    };
}

#[inline(always)]
unsafe fn sum_of_singles(lanes: __m256) -> f32 {
    // SAFETY: the caller has AVX2.
    unsafe {
        let four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps::<1>(lanes));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
}

#[inline(always)]
unsafe fn sum_of_doubles(lanes: __m256d) -> f64 {
    // SAFETY: the caller has AVX2.
    unsafe {
        let two = _mm_add_pd(_mm256_castpd256_pd128(lanes), _mm256_extractf128_pd::<1>(lanes));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    }
}

impl Vector for __m256 {
    features!("avx2", "fma", "f16c");
    arithmetic!(f32, 2, _mm256_set1_ps, _mm256_fmadd_ps, sum_of_singles);
    single!(
        __m128i,
        _mm256_cvtph_ps,
        _mm256_cvtepu16_epi32,
        _mm256_slli_epi32,
        _mm256_castsi256_ps
    );
}

impl Vector for __m256d {
    features!("avx2", "fma");
    arithmetic!(f64, 2, _mm256_set1_pd, _mm256_fmadd_pd, sum_of_doubles);
}

#[cfg(avx512)]
impl Vector for __m512 {
    features!("avx512f");
    arithmetic!(f32, 4, _mm512_set1_ps, _mm512_fmadd_ps, _mm512_reduce_add_ps);
    single!(
        __m256i,
        _mm512_cvtph_ps,
        _mm512_cvtepu16_epi32,
        _mm512_slli_epi32,
        _mm512_castsi512_ps
    );
}

#[cfg(avx512)]
impl Vector for __m512d {
    features!("avx512f");
    arithmetic!(f64, 4, _mm512_set1_pd, _mm512_fmadd_pd, _mm512_reduce_add_pd);
}
