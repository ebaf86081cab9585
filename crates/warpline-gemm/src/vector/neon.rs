//! The vectors that every 64-bit ARM processor has.

use std::arch::aarch64::*;

use super::{Vector, arithmetic};

impl Vector for float32x4_t {
    arithmetic!(f32, 4, vdupq_n_f32, |a, b, term| vfmaq_f32(term, a, b), vaddvq_f32);
}

impl Vector for float64x2_t {
    arithmetic!(f64, 4, vdupq_n_f64, |a, b, term| vfmaq_f64(term, a, b), vaddvq_f64);
}
