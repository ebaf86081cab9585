//! Real numbers in every format and with every rounding, computed with integers.

pub(crate) mod elementary;
pub(crate) mod quick;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    pub(crate) fraction_bits: u32,
    /// Without one, the greatest exponent is for numbers too, and only all ones is a NaN.
    has_infinity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Even,
    Zero,
    Down,
    Up,
    /// To the nearest, and in a tie away from zero.
    Away,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Finite,
    Infinite,
    Nan,
}

/// `digits` times 2 to the power of `exponent`. If a result is not exact, it has many more digits
/// than any format, and its lowest is 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Real {
    kind: Kind,
    negative: bool,
    digits: u128,
    exponent: i32,
}

impl Format {
    /// IEEE's `binary64`.
    pub const F64: Self = Self::ieee(11, 52);
    /// IEEE's `binary32`.
    pub const F32: Self = Self::ieee(8, 23);
    /// IEEE's `binary16`.
    pub const F16: Self = Self::ieee(5, 10);
    /// The upper 16 bits of an `f32`.
    pub const BF16: Self = Self::ieee(8, 7);
    /// The upper 19 bits of an `f32`.
    pub const TF32: Self = Self::ieee(8, 10);
    /// The upper 8 bits of an `f16`.
    pub const E5M2: Self = Self::ieee(5, 2);
    /// Eight bits, and no infinity.
    pub const E4M3: Self = Self { has_infinity: false, ..Self::ieee(4, 3) };

    pub(crate) const fn ieee(exponent_bits: u32, fraction_bits: u32) -> Self {
        Self { exponent_bits, fraction_bits, has_infinity: true }
    }

    pub(crate) fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The exponent of the least normal number.
    pub(crate) fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    pub(crate) fn one(self) -> u64 {
        ((1 - self.least_exponent()) as u64) << self.fraction_bits
    }

    fn greatest(self) -> u64 {
        self.sign() - 1 - if self.has_infinity { 1 << self.fraction_bits } else { 1 }
    }

    /// The NaN that operations give.
    pub(crate) fn nan(self) -> u64 {
        if self == Self::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    pub(crate) fn is_nan(self, bits: u64) -> bool {
        bits & (self.sign() - 1) > self.greatest() + u64::from(self.has_infinity)
    }

    /// Makes a zero of a subnormal number.
    pub(crate) fn flush(self, bits: u64) -> u64 {
        if bits & (self.sign() - 1) < 1 << self.fraction_bits { bits & self.sign() } else { bits }
    }

    /// Clamps to the range from 0 to 1. A NaN becomes 0.
    pub(crate) fn saturate(self, bits: u64) -> u64 {
        if self.is_nan(bits) || bits & self.sign() != 0 { 0 } else { bits.min(self.one()) }
    }

    /// Makes a zero of a negative number.
    pub(crate) fn rectify(self, bits: u64) -> u64 {
        match bits & self.sign() {
            _ if self.is_nan(bits) => self.nan(),
            0 => bits,
            _ => 0,
        }
    }

    /// The exact value of a number.
    pub fn to_f64(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::TF32 => f32::from_bits((bits as u32) << 13).into(),
            Self::BF16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F16 => quick::from_half(bits as u32).into(),
            _ => f64::from_bits(Self::F64.round(self.decode(bits), Rounding::Even)),
        }
    }

    /// The nearest number.
    pub fn nearest(self, value: f64) -> u64 {
        self.round(Real::of(value), Rounding::Even)
    }

    pub(crate) fn decode(self, bits: u64) -> Real {
        let (negative, magnitude) = (bits & self.sign() != 0, bits & (self.sign() - 1));
        let kind = match magnitude > self.greatest() {
            false => Kind::Finite,
            true if self.is_nan(bits) => Kind::Nan,
            true => Kind::Infinite,
        };
        let steps = (magnitude >> self.fraction_bits).saturating_sub(1);
        Real {
            kind,
            negative,
            digits: (magnitude - (steps << self.fraction_bits)).into(),
            exponent: steps as i32 + self.least_exponent() - self.fraction_bits as i32,
        }
    }

    pub(crate) fn round(self, real: Real, rounding: Rounding) -> u64 {
        let sign = if real.negative { self.sign() } else { 0 };
        let infinity = self.greatest() + 1;
        match real.kind {
            Kind::Nan => return self.nan(),
            Kind::Infinite => return sign | infinity,
            Kind::Finite if real.digits == 0 => return sign,
            Kind::Finite => {}
        }
        let leading = (real.exponent + real.digits.ilog2() as i32).max(self.least_exponent());
        let dropped = leading - self.fraction_bits as i32 - real.exponent;
        let (kept, rest) = match dropped {
            ..=0 => (real.digits << -dropped, None),
            1..128 => {
                let rest = real.digits & ((1 << dropped) - 1);
                (real.digits >> dropped, (rest != 0).then(|| rest.cmp(&(1 << (dropped - 1)))))
            }
            _ => (0, Some(Ordering::Less)),
        };
        let is_inward = match rounding {
            Rounding::Zero => true,
            Rounding::Down => !real.negative,
            Rounding::Up => real.negative,
            Rounding::Even | Rounding::Away => false,
        };
        let grows = rest.is_some_and(|rest| match rounding {
            Rounding::Even => rest.is_gt() || (rest.is_eq() && kept & 1 == 1),
            Rounding::Away => rest.is_ge(),
            _ => !is_inward,
        });
        // The leading digit, and a carry out of it, add to the exponent's field.
        let steps = (leading - self.least_exponent()) as u128;
        let magnitude = (steps << self.fraction_bits) + kept + u128::from(grows);
        sign | magnitude.min((infinity - u64::from(is_inward)).into()) as u64
    }

    /// As `round`, but gives the greatest number in place of infinity.
    pub(crate) fn round_finite(self, real: Real, rounding: Rounding) -> u64 {
        let bits = self.round(real, rounding);
        match real.kind {
            Kind::Nan => bits,
            _ => bits & self.sign() | (bits & !self.sign()).min(self.greatest()),
        }
    }
}

impl Real {
    const NAN: Self = Self::special(Kind::Nan, false);

    const fn special(kind: Kind, negative: bool) -> Self {
        Self { kind, negative, digits: 0, exponent: 0 }
    }

    pub fn of(value: f64) -> Self {
        Format::F64.decode(value.to_bits())
    }

    pub fn of_integer(value: i128) -> Self {
        Self { kind: Kind::Finite, negative: value < 0, digits: value.unsigned_abs(), exponent: 0 }
    }

    fn is_zero(self) -> bool {
        self.kind == Kind::Finite && self.digits == 0
    }

    /// The same number, with its leading digit at this bit.
    fn aligned(self, bit: u32) -> Self {
        let shift = bit - self.digits.ilog2();
        Self { digits: self.digits << shift, exponent: self.exponent - shift as i32, ..self }
    }

    pub fn negated(self) -> Self {
        Self { negative: !self.negative, ..self }
    }

    /// The rounding decides only the sign of a sum that is zero.
    pub fn plus(self, other: Self, rounding: Rounding) -> Self {
        let cancelled = Self::special(Kind::Finite, rounding == Rounding::Down);
        let is_opposite = self.negative != other.negative;
        match (self.kind, other.kind) {
            (Kind::Nan, _) | (_, Kind::Nan) => return Self::NAN,
            (Kind::Infinite, Kind::Infinite) if is_opposite => return Self::NAN,
            (Kind::Infinite, _) => return self,
            (_, Kind::Infinite) => return other,
            _ if self.is_zero() && other.is_zero() && is_opposite => return cancelled,
            _ if other.is_zero() => return self,
            _ if self.is_zero() => return other,
            _ => {}
        }
        let (a, b) = (self.aligned(124), other.aligned(124));
        let (large, small) =
            if (a.exponent, a.digits) < (b.exponent, b.digits) { (b, a) } else { (a, b) };
        let shift = (large.exponent - small.exponent).min(127);
        let is_inexact = small.digits & ((1 << shift) - 1) != 0;
        let small = small.digits >> shift | u128::from(is_inexact);
        match if is_opposite { large.digits - small } else { large.digits + small } {
            0 => cancelled,
            digits => Self { digits, ..large },
        }
    }

    /// Both numbers come from a format.
    pub fn times(self, other: Self) -> Self {
        let negative = self.negative != other.negative;
        match (self.kind, other.kind) {
            (Kind::Nan, _) | (_, Kind::Nan) => Self::NAN,
            (Kind::Finite, Kind::Finite) => {
                let (digits, exponent) =
                    (self.digits * other.digits, self.exponent + other.exponent);
                Self { kind: Kind::Finite, negative, digits, exponent }
            }
            _ if self.is_zero() || other.is_zero() => Self::NAN,
            _ => Self::special(Kind::Infinite, negative),
        }
    }

    /// Both numbers come from a format.
    pub fn over(self, other: Self) -> Self {
        let negative = self.negative != other.negative;
        match (self.kind, other.kind) {
            (Kind::Nan, _) | (_, Kind::Nan) | (Kind::Infinite, Kind::Infinite) => return Self::NAN,
            _ if self.is_zero() && other.is_zero() => return Self::NAN,
            (Kind::Infinite, _) => return Self::special(Kind::Infinite, negative),
            _ if other.is_zero() => return Self::special(Kind::Infinite, negative),
            (_, Kind::Infinite) => return Self::special(Kind::Finite, negative),
            _ if self.is_zero() => return Self::special(Kind::Finite, negative),
            _ => {}
        }
        let (a, b) = (self.aligned(124), other.aligned(60));
        let digits = (a.digits / b.digits) | u128::from(a.digits % b.digits != 0);
        Self { kind: Kind::Finite, negative, digits, exponent: a.exponent - b.exponent }
    }

    /// The number comes from a format.
    pub fn square_root(self) -> Self {
        if self.is_zero() || (self.kind != Kind::Finite && !self.negative) {
            return self;
        } else if self.negative {
            return Self::NAN;
        }
        let square = self.aligned(124);
        let square = if square.exponent % 2 == 0 { square } else { self.aligned(125) };
        let root = square.digits.isqrt();
        let digits = root | u128::from(root * root != square.digits);
        Self { digits, exponent: square.exponent / 2, ..self }
    }
}
