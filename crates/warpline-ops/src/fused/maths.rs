//! The methods of float and integer expressions.

use super::expr::Traced;
use super::trace::Operation::{Function, Macro};
use super::{AnyFloat, Expr, Integer, IntoExpr};

/// Methods that are a function of C's, and are named as Rust's.
macro_rules! functions {
    ($($method:ident($($other:ident)?) $name:literal,)*) => {$(
        #[doc = concat!("As [`f64::", stringify!($method), "`].")]
        pub fn $method(self $(, $other: impl IntoExpr<'t, T>)?) -> Self {
            Self::new(self.trace, Function($name), &[self.id $(, $other.traced(self.trace).id)?])
        }
    )*};
}

impl<'t, T: AnyFloat> Expr<'t, T> {
    functions! {
        floor() "floor",
        ceil() "ceil",
        round() "round",
        round_ties_even() "rint",
        trunc() "trunc",
        copysign(sign) "copysign",
        sqrt() "sqrt",
        cbrt() "cbrt",
        hypot(other) "hypot",
        powf(exponent) "pow",
        exp() "exp",
        exp2() "exp2",
        exp_m1() "expm1",
        ln() "log",
        log2() "log2",
        log10() "log10",
        ln_1p() "log1p",
        sin() "sin",
        cos() "cos",
        tan() "tan",
        asin() "asin",
        acos() "acos",
        atan() "atan",
        atan2(other) "atan2",
        sinh() "sinh",
        cosh() "cosh",
        tanh() "tanh",
        asinh() "asinh",
        acosh() "acosh",
        atanh() "atanh",
    }

    /// The error function.
    pub fn erf(self) -> Self {
        self.unary(Function("erf"))
    }

    /// `self * factor + term`, rounded once. The operators never fuse by themselves.
    pub fn mul_add(self, factor: impl IntoExpr<'t, T>, term: impl IntoExpr<'t, T>) -> Self {
        let operands = [self.id, factor.traced(self.trace).id, term.traced(self.trace).id];
        Self::new(self.trace, Function("fma"), &operands)
    }

    /// `1 / self`.
    pub fn recip(self) -> Self {
        self.unary(Macro("RECIPROCAL"))
    }

    /// `1 / (1 + exp(-self))`, as exact as a result of the type `R` needs it.
    pub(crate) fn logistic_for<R: AnyFloat>(self) -> Self {
        if R::TYPE.is_half() {
            return self.unary(Macro("ROUGH_LOGISTIC"));
        }
        ((-self).exp() + 1f32.traced(self.trace).cast::<T>()).recip()
    }

    /// An integer power, by repeated squaring.
    pub fn powi(self, exponent: impl IntoExpr<'t, i32>) -> Self {
        self.binary(Macro("POWER"), exponent)
    }

    /// Whether it is NaN.
    pub fn is_nan(self) -> Expr<'t, bool> {
        self.ne(self)
    }

    /// Whether it is an infinity.
    pub fn is_infinite(self) -> Expr<'t, bool> {
        self.abs().eq(self.infinity())
    }

    /// Whether it is neither NaN nor an infinity.
    pub fn is_finite(self) -> Expr<'t, bool> {
        self.abs().lt(self.infinity())
    }

    fn infinity(self) -> Self {
        f32::INFINITY.traced(self.trace).cast()
    }
}

macro_rules! bits {
    ($($float:ty, $bits:ty;)*) => {$(
        impl<'t> Expr<'t, $float> {
            /// Its bits. Those of a NaN that was computed differ between devices.
            pub fn to_bits(self) -> Expr<'t, $bits> {
                self.unary(Macro("TO_BITS"))
            }

            /// The float with these bits.
            pub fn from_bits(bits: Expr<'t, $bits>) -> Self {
                bits.unary(Macro("FROM_BITS"))
            }
        }
    )*};
}

bits! {
    f32, u32;
    f64, u64;
}

impl<'t, T: Integer> Expr<'t, T> {
    /// The number of bits that are set.
    pub fn count_ones(self) -> Expr<'t, u32> {
        self.unary(Macro("COUNT_ONES"))
    }

    /// The number of clear bits above the highest that is set.
    pub fn leading_zeros(self) -> Expr<'t, u32> {
        self.unary(Macro("LEADING_ZEROS"))
    }

    /// The number of clear bits below the lowest that is set.
    pub fn trailing_zeros(self) -> Expr<'t, u32> {
        self.unary(Macro("TRAILING_ZEROS"))
    }
}
