//! The types that kernels compute with.
#![allow(private_bounds)] // Keeps the helpers' names out of users' generic code.

use warpline::Element;

/// What a closure can read and write: a [`Number`] or, with the feature `num-complex`, a complex number
/// of `f32` or `f64`. This trait is sealed.
pub trait Scalar: Element + Value {}

/// An [`Integer`] or an [`AnyFloat`]. This trait is sealed.
pub trait Number: Scalar + Ordered {}

/// An integer type of up to 64 bits. This trait is sealed.
pub trait Integer: Number + Bits {}

/// `f32`, `f64` or, with the feature `half`, `f16` or `bf16`. This trait is sealed.
pub trait AnyFloat: Number + Stored {
    /// The type in which operations compute with it: `f64` for `f64`, and else `f32`.
    type Widened: crate::Float;
}

/// How kernels that include `stored.h` take it.
pub(crate) trait Stored {
    /// `stored`, to which a view is cast for a launch.
    type AsStored: Element;
}

macro_rules! stored {
    ($($type:ty: $stored:ty, $real:ty;)*) => {$(
        impl AnyFloat for $type {
            type Widened = $real;
        }

        impl Stored for $type {
            type AsStored = $stored;
        }
    )*};
}

stored! { f32: f32, f32; f64: f64, f64; }
#[cfg(feature = "half")]
stored! { half::f16: u16, f32; half::bf16: u16, f32; }

/// A [`Scalar`] or `bool`.
pub(crate) trait Value: Copy + 'static {
    const TYPE: Type;

    /// How a kernel receives it, or its real part: an integer converted, and a float as its bits.
    fn to_word(self) -> u64;

    fn imaginary_word(self) -> u64 {
        0
    }
}

/// A [`Number`] or `bool`.
pub(crate) trait Ordered: Value {}

/// An integer or `bool`.
pub(crate) trait Bits: Ordered {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(all(feature = "half", feature = "num-complex")), allow(dead_code))]
pub(crate) enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    F16,
    Bf16,
    /// Complex numbers, by the size of a part.
    C32,
    C64,
}

impl Type {
    /// Its name in a kernel, which `operations.h` declares.
    pub const fn name(self) -> &'static str {
        [
            "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "f16",
            "bf16", "c32", "c64",
        ][self as usize]
    }

    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64) || self.is_float()
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_half()
    }

    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// The type of a complex number's parts.
    pub const fn part(self) -> Option<Self> {
        match self {
            Self::C32 => Some(Self::F32),
            Self::C64 => Some(Self::F64),
            _ => None,
        }
    }

    /// The type in which it is computed.
    pub const fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// The type that stands in for it where atomics are needed.
    pub const fn for_atomics(self) -> Self {
        if self.widened().size() < 4 { Self::I32 } else { self.widened() }
    }
}

macro_rules! values {
    ($traits:tt, $word:expr, $($type:ty: $tag:expr),*) => {$(
        impl Value for $type {
            const TYPE: Type = $tag;

            #[inline]
            fn to_word(self) -> u64 {
                let word: fn(Self) -> u64 = $word;
                word(self)
            }
        }

        values!($traits for $type);
    )*};
    ([$($trait:ident),*] for $type:ty) => {
        $(impl $trait for $type {})*
    };
}

values!([Ordered, Bits], u64::from, bool: Type::Bool);
values!([Scalar, Ordered, Number], |float| float.to_bits().into(), f32: Type::F32);
values!([Scalar, Ordered, Number], f64::to_bits, f64: Type::F64);
values! {
    [Scalar, Ordered, Number, Integer, Bits],
    |integer| integer as i128 as u64,
    i8: Type::I8,
    i16: Type::I16,
    i32: Type::I32,
    i64: Type::I64,
    isize: if isize::BITS == 64 { Type::I64 } else { Type::I32 },
    u8: Type::U8,
    u16: Type::U16,
    u32: Type::U32,
    u64: Type::U64,
    usize: if usize::BITS == 64 { Type::U64 } else { Type::U32 }
}
#[cfg(feature = "half")]
values! {
    [Scalar, Ordered, Number],
    |float| float.to_bits().into(),
    half::f16: Type::F16,
    half::bf16: Type::Bf16
}

#[cfg(feature = "num-complex")]
impl<T: crate::Float> Value for num_complex::Complex<T> {
    const TYPE: Type = if size_of::<T>() == 4 { Type::C32 } else { Type::C64 };

    fn to_word(self) -> u64 {
        self.re.to_word()
    }

    fn imaginary_word(self) -> u64 {
        self.im.to_word()
    }
}

#[cfg(feature = "num-complex")]
impl<T: crate::Float> Scalar for num_complex::Complex<T> where Self: Element {}
