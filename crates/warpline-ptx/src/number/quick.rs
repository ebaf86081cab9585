//! The commonest cases of the narrow formats, without branches, so that loops over them vectorise.
//! The tests compare each with the general rounding.

/// Gives the NaN that a GPU's operations on `f32` give, in place of any other. It chooses between integers,
/// as the optimiser takes one NaN to be as good as another.
#[inline(always)]
pub fn canonical(value: f32) -> f32 {
    let bits = value.to_bits();
    f32::from_bits(if (bits & 0x7fff_ffff) as i32 > 0x7f80_0000 { 0x7fff_ffff } else { bits })
}

/// Makes a zero of a subnormal number.
#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value < f32::MIN_POSITIVE && value > -f32::MIN_POSITIVE { value * 0.0 } else { value }
}

#[inline(always)]
pub fn from_half(bits: u32) -> f32 {
    const SUBNORMAL_STEP: f32 = 1.0 / (1 << 24) as f32;
    let magnitude = bits & 0x7fff;
    let wide = match magnitude {
        ..0x400 => (magnitude as i32 as f32 * SUBNORMAL_STEP).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + (112 << 23),
        _ => magnitude << 13 | 0x7f80_0000,
    };
    canonical(f32::from_bits(wide | (bits & 0x8000) << 16))
}

/// Rounds to the nearest `f16`.
#[inline(always)]
pub fn to_half(value: f32) -> u32 {
    let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.to_bits() & 0x7fff_ffff);
    match magnitude {
        // The last digit of 0.5 is worth as much as that of a subnormal `f16`.
        ..0x3880_0000 => sign | ((f32::from_bits(magnitude) + 0.5).to_bits() - 0x3f00_0000),
        0x3880_0000..0x4780_0000 => sign | drop_digits(magnitude - (112 << 23), 13),
        0x4780_0000..=0x7f80_0000 => sign | 0x7c00,
        _ => 0x7fff,
    }
}

/// Rounds to the nearest `bf16`.
#[inline(always)]
pub fn to_bfloat(value: f32) -> u32 {
    if value.is_nan() { 0x7fff } else { drop_digits(value.to_bits(), 16) }
}

#[inline(always)]
fn drop_digits(bits: u32, count: u32) -> u32 {
    (bits + (1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}

/// `a * b + c` in `f16`.
pub fn half_fma(a: u32, b: u32, c: u32) -> u32 {
    // In `f64` the sum is either exact or far from a tie between two `f16`s.
    let sum = f64::from(from_half(a) * from_half(b)) + f64::from(from_half(c));
    let near = sum as f32;
    // An inexact value with an odd last digit survives a second rounding.
    let odd = match f64::from(near).abs().partial_cmp(&sum.abs()) {
        Some(std::cmp::Ordering::Greater) => (near.to_bits() - 1) | 1,
        Some(std::cmp::Ordering::Less) => near.to_bits() | 1,
        _ => near.to_bits(),
    };
    to_half(f32::from_bits(odd))
}
