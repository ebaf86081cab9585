//! Operations whose result depends on their operands alone.
//!
//! Each is written for one lane. For a common one, [`fast!`] also puts that expression into a loop over
//! whole warps, which the compiler turns into vector code. A common one has a formula for native code
//! too, and a test compares the two on every form of instruction.

use std::borrow::Cow;

/// How two integers may be asked to compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// `a == b`.
    Equal,
    /// `a != b`.
    Unequal,
    /// `a < b`.
    Less,
    /// `a <= b`.
    AtMost,
}

/// What an operation is in integer arithmetic, for an engine that reasons about ranges of values.
/// The flags tell whether the operands are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algebra {
    /// None of the others.
    Other,
    /// `a`, cut to the result's width.
    Copy,
    /// `a`, from 32 to 64 bits.
    Extend(bool),
    /// `a + b`.
    Add,
    /// `a - b`.
    Subtract,
    /// `a * b`, or `a * b + c`.
    Multiply,
    /// `a * b`, from 32 to 64 bits.
    MultiplyWide(bool),
    /// `a << b`.
    ShiftLeft,
    /// `a >> b`.
    ShiftRight,
    /// `a & b`.
    And,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// A comparison.
    Compare(Relation, bool),
    /// A comparison of real numbers, whose result is turned round if `c` is 1.
    CompareReals,
    /// `a` if `c`, and else `b`.
    Select,
}

/// How an operation reads the bits of an operand, or of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are Rust's types of these names")]
pub enum Number {
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

impl Number {
    /// Whether it has 64 bits.
    pub fn is_wide(self) -> bool {
        matches!(self, Self::U64 | Self::I64 | Self::F64)
    }
}

/// What a checker has to know of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// Nothing.
    None,
    /// It divides integers, with a sign or without.
    Divides(bool),
    /// It multiplies two `int`s, and keeps the lower half.
    MayWrap,
    /// It gives the address of the variable at this offset in the frame.
    Locates(u32),
}

/// An operation for whole warps. It takes the first warp's results and three operands, a bit for
/// each operand that is the same in all warps, and the number of warps.
///
/// Lanes are as wide as the instruction's registers. The pointers must be aligned and valid for that
/// many warps. The results may be an operand that differs between warps, but may overlap no other.
pub type Vector = unsafe fn(*mut u8, *const u8, *const u8, *const u8, u32, usize);

type Scalar = Box<dyn Fn(&[u64; 4]) -> u64 + Send + Sync>;

/// A function of up to four operands.
pub struct Operation {
    /// For one lane. Operands of 32 bits come with zeros above, and such a result may have anything
    /// there.
    pub scalar: Scalar,
    /// For a common operation, which has at most three operands.
    pub vector: Option<Vector>,
    /// See [`Algebra`].
    pub algebra: Algebra,
    /// See [`Caveat`].
    pub caveat: Caveat,
    /// The same as an expression of C++ in `a`, `b`, `c` and `d`, which may be numbers or vectors. Its
    /// functions are in `warpline-cpu`'s `numbers.h`. It leaves out the third operand of
    /// [`Algebra::CompareReals`].
    pub formula: Option<Cow<'static, str>>,
    /// With a `vector` or a `formula`, the type of the result and then those of the operands.
    pub types: &'static [Number],
    pub(crate) is_wide: bool,
}

impl Operation {
    /// One that runs a lane at a time.
    pub(crate) fn rare(
        is_wide: bool,
        scalar: impl Fn(&[u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self::new(Box::new(scalar), None, &[], is_wide)
    }

    pub(crate) fn new(
        scalar: Scalar,
        vector: Option<Vector>,
        types: &'static [Number],
        is_wide: bool,
    ) -> Self {
        let (algebra, caveat) = (Algebra::Other, Caveat::None);
        Self { scalar, vector, algebra, caveat, formula: None, types, is_wide }
    }

    /// Gives all that [`fast!`] makes one type, and so one box.
    pub(crate) fn of_functions(
        scalar: fn(&[u64; 4]) -> u64,
        vector: Vector,
        types: &'static [Number],
    ) -> Self {
        Self::new(Box::new(scalar), Some(vector), types, types[0].is_wide())
    }

    /// Gives a formula to one that [`fast!`] has made.
    pub(crate) fn or(self, formula: &'static str) -> Self {
        Self { formula: Some(formula.into()), ..self }
    }

    /// Gives a formula to a rare one.
    pub(crate) fn or_on(
        self,
        types: &'static [Number],
        formula: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { formula: Some(formula.into()), types, ..self }
    }

    pub(crate) fn is(self, algebra: Algebra) -> Self {
        Self { algebra, ..self }
    }

    pub(crate) fn but(self, caveat: Caveat) -> Self {
        Self { caveat, ..self }
    }
}

/// Whether code for AVX2 and FMA runs here.
pub fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// A type whose values fill a lane.
pub(crate) trait Lane: Copy {
    const NUMBER: Number;
    fn from_lane(bits: u64) -> Self;
    fn to_lane(self) -> u64;
}

macro_rules! lanes {
    ($($type:ty, $number:ident: $bits:ident => $from:expr, $value:ident => $to:expr;)*) => {$(
        impl Lane for $type {
            const NUMBER: Number = Number::$number;

            #[inline(always)]
            fn from_lane($bits: u64) -> Self {
                $from
            }

            #[inline(always)]
            fn to_lane(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

lanes! {
    u32, U32: bits => bits as u32, value => value as u64;
    i32, I32: bits => bits as i32, value => value as u32 as u64;
    u64, U64: bits => bits, value => value;
    i64, I64: bits => bits as i64, value => value as u64;
    f32, F32: bits => f32::from_bits(bits as u32), value => value.to_bits() as u64;
    f64, F64: bits => f64::from_bits(bits), value => value.to_bits();
}

/// Gives the function `$name`, compiled for AVX2 where that is worth it and the processor has it.
/// Only the result may be called, and it is as safe to call as `$name`.
#[macro_export]
macro_rules! widest {
    ($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?) => {{
        let plain: unsafe fn($($type),*) $(-> $result)? = $name;
        #[cfg(all(optimised, target_arch = "x86_64"))]
        let plain = {
            #[target_feature(enable = "avx2,fma")]
            unsafe fn with_avx2($($parameter: $type),*) $(-> $result)? {
                #[allow(unused_unsafe)]
                // SAFETY: the caller's promise.
                unsafe { $name($($parameter),*) }
            }
            if $crate::has_avx2() { with_avx2 } else { plain }
        };
        plain
    }};
}

/// Makes an [`Operation`] of a closure with types, such as `|a: u32, b: u32| -> u32 { a ^ b }`.
///
/// The loops use no iterator, so that they are bearable in a build without optimisation.
macro_rules! fast {
    (|$a:ident: $A:ty| -> $R:ty $body:block) => {
        fast!([$a 0 $A] $R $body)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty| -> $R:ty $body:block) => {
        fast!([$a 0 $A, $b 1 $B] $R $body)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| -> $R:ty $body:block) => {
        fast!([$a 0 $A, $b 1 $B, $c 2 $C] $R $body)
    };
    ([$($name:ident $index:tt $type:ty),*] $R:ty $body:block) => {{
        use $crate::operation::{Lane, Operation};
        fn scalar(operands: &[u64; 4]) -> u64 {
            $(let $name = <$type>::from_lane(operands[$index]);)*
            <$R>::to_lane($body)
        }
        #[inline(always)]
        unsafe fn vector(to: *mut u8, a: *const u8, b: *const u8, c: *const u8, same: u32, warps: usize) {
            let (mut inputs, mut warp) = ([a, b, c], 0);
            while warp < warps {
                // SAFETY: the caller's promise.
                let ($($name,)*) = unsafe { ($(&*(inputs[$index] as *const [$type; 32]),)*) };
                let (mut results, mut lane) = ([0 as $R; 32], 0);
                while lane < 32 {
                    $(let $name = $name[lane];)*
                    results[lane] = $body;
                    lane += 1;
                }
                // SAFETY: the caller's promise, and the operands are no longer borrowed.
                unsafe { *(to as *mut [$R; 32]).wrapping_add(warp) = results };
                $(inputs[$index] = inputs[$index].wrapping_add(
                    (!same >> $index & 1) as usize * const { size_of::<[$type; 32]>() }
                );)*
                warp += 1;
            }
        }
        let types = &const { [<$R>::NUMBER, $(<$type>::NUMBER),*] };
        let vector = $crate::widest!(
            vector(to: *mut u8, a: *const u8, b: *const u8, c: *const u8, same: u32, warps: usize)
        );
        Operation::of_functions(scalar, vector, types)
    }};
}
pub(crate) use fast;

/// Takes a [`Type`](crate::types::Type) and closures for [`fast!`] in which `T` is its Rust type:
/// an integer of 32 or 64 bits, with a sign or, after `unsigned`, always without.
macro_rules! by_type {
    (unsigned $ty:expr, $($closure:tt)*) => {
        match $ty.is_wide() {
            false => { type T = u32; fast!($($closure)*) }
            true => { type T = u64; fast!($($closure)*) }
        }
    };
    ($ty:expr, $($closure:tt)*) => {
        match ($ty.is_signed(), $ty.is_wide()) {
            (false, false) => { type T = u32; fast!($($closure)*) }
            (false, true) => { type T = u64; fast!($($closure)*) }
            (true, false) => { type T = i32; fast!($($closure)*) }
            (true, true) => { type T = i64; fast!($($closure)*) }
        }
    };
}
pub(crate) use by_type;
