//! The approximate functions of `f32`, as series in `f64`. So they are the same on every host and in
//! native code, and their loops vectorise. The tests compare them with the standard library's.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, PI};

/// Adding this rounds to a whole number, which is then in the sum's low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The sum of `terms[i] * x^(n - i)`.
#[inline(always)]
fn series<const N: usize>(x: f64, terms: [f64; N]) -> f64 {
    let (mut sum, mut index) = (terms[0], 1);
    while index < N {
        (sum, index) = (sum.mul_add(x, terms[index]), index + 1);
    }
    sum
}

#[inline(always)]
pub fn power_of_two(x: f32) -> f32 {
    const TERMS: [f64; 10] = [
        1.0 / 362880.0,
        1.0 / 40320.0,
        1.0 / 5040.0,
        1.0 / 720.0,
        1.0 / 120.0,
        1.0 / 24.0,
        1.0 / 6.0,
        0.5,
        1.0,
        1.0,
    ];
    let x = x.clamp(-200.0, 200.0) as f64;
    let whole = x + ROUNDER;
    let scale = f64::from_bits(whole.to_bits().wrapping_add(1023) << 52);
    (series((x - (whole - ROUNDER)) * LN_2, TERMS) * scale) as f32
}

/// To the base 2.
#[inline(always)]
pub fn logarithm(x: f32) -> f32 {
    const TERMS: [f64; 7] = [1.0 / 13.0, 1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 0.2, 1.0 / 3.0, 1.0];
    // This leaves a factor between the roots of 1/2 and 2.
    let bits = (x as f64).to_bits();
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64 >> 52;
    let factor = f64::from_bits(bits.wrapping_sub((exponent << 52) as u64));
    let ratio = (factor - 1.0) / (factor + 1.0);
    let value = (series(ratio * ratio, TERMS) * ratio).mul_add(2.0 / LN_2, exponent as i32 as f64);
    match x {
        0.0 => f32::NEG_INFINITY,
        0.0..f32::INFINITY => value as f32,
        f32::INFINITY => x,
        _ => f32::NAN,
    }
}

/// The sine of `x + shift * π`. As on a GPU, its error grows with `x`.
#[inline(always)]
pub fn sine(x: f32, shift: f64) -> f32 {
    const TERMS: [f64; 8] = [
        -1.0 / 1307674368000.0,
        1.0 / 6227020800.0,
        -1.0 / 39916800.0,
        1.0 / 362880.0,
        -1.0 / 5040.0,
        1.0 / 120.0,
        -1.0 / 6.0,
        1.0,
    ];
    // Such a number says nothing of an angle.
    let x = if x.abs() < (1u64 << 50) as f32 { x } else { x * 0.0 };
    let half_turns = x as f64 * FRAC_1_PI - (0.0 - shift);
    let whole = half_turns + ROUNDER;
    let angle = (half_turns - (whole - ROUNDER)) * PI;
    let value = series(angle * angle, TERMS) * angle;
    f64::from_bits(value.to_bits() ^ whole.to_bits() << 63) as f32
}
