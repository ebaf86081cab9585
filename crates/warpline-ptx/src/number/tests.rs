//! Compares the rounding with LLVM's APFloat, and the quick ways with the general one.

use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::{Format, Real, Rounding, elementary, quick};

const ROUNDINGS: [(Rounding, Round); 5] = [
    (Rounding::Even, Round::NearestTiesToEven),
    (Rounding::Zero, Round::TowardZero),
    (Rounding::Down, Round::TowardNegative),
    (Rounding::Up, Round::TowardPositive),
    (Rounding::Away, Round::NearestTiesToAway),
];

/// Draws bits that are often near 0, 1 or infinity, and whose digits often make a tie.
fn draw(random: &mut fastrand::Rng, format: Format) -> u64 {
    let (unit, near) = (1 << format.fraction_bits, random.u64(..4));
    let (top, one) = ((format.sign() - 1) / unit, format.one() / unit);
    let exponent =
        [near, top - near, one + near, one - near, random.u64(..=top)][random.usize(..5)];
    let any = random.u64(..unit);
    let short = any & u64::MAX << random.u32(..=format.fraction_bits);
    let fraction = [near, unit - 1 - near, any, short][random.usize(..4)];
    (random.u64(..) & format.sign()) | (exponent * unit) | fraction
}

fn bits_of<T: Float>(format: Format, value: T) -> u64 {
    if value.is_nan() { format.nan() } else { value.to_bits() as u64 }
}

fn compare_arithmetic<T: Float>(format: Format) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let operands = [(); 3].map(|()| draw(&mut random, format));
        let ([a, b, c], [x, y, z]) =
            (operands.map(|it| format.decode(it)), operands.map(|it| T::from_bits(it.into())));
        for (rounding, round) in ROUNDINGS {
            for (name, found, expected) in [
                ("sum", a.plus(b, rounding), x.add_r(y, round)),
                ("product", a.times(b), x.mul_r(y, round)),
                ("quotient", a.over(b), x.div_r(y, round)),
                ("fused", a.times(b).plus(c, rounding), x.mul_add_r(y, z, round)),
            ] {
                let (found, expected) =
                    (format.round(found, rounding), bits_of(format, expected.value));
                assert_eq!(found, expected, "{name} of {operands:x?} in {format:?}, {rounding:?}");
            }
        }
    }
}

#[test]
fn arithmetic_is_rounded_as_by_apfloat() {
    compare_arithmetic::<Double>(Format::F64);
    compare_arithmetic::<Single>(Format::F32);
    compare_arithmetic::<Half>(Format::F16);
    compare_arithmetic::<BFloat>(Format::BF16);
}

fn compare_conversions<T: Float>(format: Format, roundings: &[(Rounding, Round)])
where
    Double: FloatConvert<T>,
{
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        // One of the format's numbers, or one between it and the next.
        let step = random.u64(..8) << (49 - format.fraction_bits);
        let bits = format.to_f64(draw(&mut random, format)).to_bits() ^ step ^ random.u64(..2);
        let integer = i128::from(random.i64(..) >> random.u32(..64));
        for &(rounding, round) in roundings {
            let expected: T = Double::from_bits(bits.into()).convert_r(round, &mut false).value;
            let found = format.round(Format::F64.decode(bits), rounding);
            let found = if format.is_nan(found) { format.nan() } else { found };
            assert_eq!(found, bits_of(format, expected), "{bits:x} to {format:?}, {rounding:?}");
            let (found, expected) = (
                format.round(Real::of_integer(integer), rounding),
                T::from_i128_r(integer, round).value,
            );
            assert!(
                expected.is_nan() || found == expected.to_bits() as u64,
                "{integer}, {rounding:?}"
            );
        }
    }
}

#[test]
fn conversions_are_rounded_as_by_apfloat() {
    compare_conversions::<Single>(Format::F32, &ROUNDINGS);
    compare_conversions::<Half>(Format::F16, &ROUNDINGS);
    compare_conversions::<BFloat>(Format::BF16, &ROUNDINGS);
    compare_conversions::<Float8E5M2>(Format::E5M2, &ROUNDINGS[..1]);
    compare_conversions::<Float8E4M3FN>(Format::E4M3, &ROUNDINGS[..1]);
}

#[test]
fn the_roots_that_are_rounded_down_and_up_enclose_the_true_one() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let bits = draw(&mut random, Format::F32) % 0x7f80_0000;
        let [down, up, even] = [Rounding::Down, Rounding::Up, Rounding::Even]
            .map(|it| Format::F32.round(Format::F32.decode(bits).square_root(), it));
        // The square of an `f32` is exact in `f64`.
        let ([below, above], value) =
            ([down, up].map(|it| Format::F32.to_f64(it).powi(2)), Format::F32.to_f64(bits));
        assert!(below <= value && value <= above, "{bits:x}");
        assert_eq!(up - down, u64::from(below != value), "{bits:x}");
        assert_eq!(even as u32, f32::from_bits(bits as u32).sqrt().to_bits());
    }
}

#[test]
fn the_quick_ways_agree_with_the_general_one() {
    let (mut random, half) = (fastrand::Rng::with_seed(4), Format::F16);
    for bits in 0..=0xffff {
        let wide = Format::F32.round(half.decode(bits), Rounding::Even);
        assert_eq!(quick::from_half(bits as u32).to_bits(), wide as u32);

        for wide in [wide ^ random.u64(..16) << 9, wide ^ 0x1001, draw(&mut random, Format::F32)] {
            let (value, real) = (f32::from_bits(wide as u32), Format::F32.decode(wide));
            assert_eq!(u64::from(quick::to_half(value)), half.round(real, Rounding::Even));
            assert_eq!(
                u64::from(quick::to_bfloat(value)),
                Format::BF16.round(real, Rounding::Even)
            );
        }

        let (b, c) = (draw(&mut random, half), draw(&mut random, half));
        let sum = half.decode(bits).times(half.decode(b)).plus(half.decode(c), Rounding::Even);
        let found = quick::half_fma(bits as u32, b as u32, c as u32);
        assert_eq!(u64::from(found), half.round(sum, Rounding::Even), "{bits:x} * {b:x} + {c:x}");
    }
}

#[test]
fn the_approximate_functions_are_within_a_last_digit_of_the_standard_ones() {
    let mut random = fastrand::Rng::with_seed(5);
    let is_close = |found: f32, exact: f64, absolute: f64| match exact.is_nan() {
        true => found.is_nan(),
        false => {
            found.to_bits().abs_diff((exact as f32).to_bits()) <= 1
                || (f64::from(found) - exact).abs() < absolute
        }
    };
    for round in 0..100_000 {
        let any = f32::from_bits(draw(&mut random, Format::F32) as u32);
        let x = if round % 2 == 0 { any } else { 320.0 * random.f32() - 160.0 };
        let exact = f64::from(x);
        assert!(is_close(elementary::power_of_two(x), exact.exp2(), 0.0), "2^{x}");
        assert!(is_close(elementary::logarithm(x), exact.log2(), 0.0), "log2({x})");
        // From 2^50 on, any sine will do.
        let growth = exact.abs() / 2f64.powi(49);
        assert!(is_close(elementary::sine(x, 0.0), exact.sin(), growth), "sin({x})");
        assert!(is_close(elementary::sine(x, 0.5), exact.cos(), growth), "cos({x})");
    }
}
