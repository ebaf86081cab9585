//! Conversions between types of numbers.

use warpline_types::{Result, bail};

use super::operands::Fit;
use super::{Decoder, exactly, lacking};
use crate::instruction::Register;
use crate::number::quick::{self, canonical};
use crate::number::{Format, Real, Rounding};
use crate::operation::Number::{F32, F64, I32, I64, U32, U64};
use crate::operation::{Number, Operation, fast};
use crate::text::body::Operand;
use crate::types::{Class, Type};

const SOURCES: &str = "u32 s32 u64 s64 f32 f64 f16 bf16 u16 s16 u8 s8 f16x2 e4m3x2 e5m2x2";
const RESULTS: &str =
    "u32 s32 u64 s64 f32 f64 f16 bf16 u16 s16 u8 s8 f16x2 e4m3x2 e5m2x2 bf16x2 tf32";

/// The low bits of an `f32` that a `tf32` lacks.
const TF32_SHIFT: u32 = 13;

impl Decoder<'_, '_> {
    pub(super) fn convert(&mut self, operands: &[Operand<'_>]) -> Result<()> {
        if self.has("pack") {
            return self.convert_and_pack(operands);
        }
        let (to, from) = (self.ty(RESULTS)?, self.ty(SOURCES)?);
        let single = |ty: Type| Type::new(ty.class, ty.bits);
        let mut inputs = Vec::new();
        if to.is_pair && !from.is_pair {
            let [_, upper, lower] = exactly(operands)?;
            inputs.extend([self.read(lower, from)?, self.read(upper, from)?]);
        } else {
            inputs.push(self.read_as(&exactly::<2>(operands)?[1], from, Fit::Wider)?);
            inputs.extend(from.is_pair.then(|| self.shift_right(inputs[0], from.bits)));
        }
        if inputs.len() == 2 && !(to.is_pair && from.format().is_some()) {
            return lacking("this conversion");
        }
        // Each number of a pair takes the same modifiers.
        let modifiers = self.modifiers.clone();
        for input in &mut inputs {
            self.modifiers.clone_from(&modifiers);
            *input = self.convert_one(*input, single(from), single(to))?;
        }
        let value = if to.is_pair { self.pack(&inputs, to.bits) } else { inputs[0] };
        self.assign_as(&operands[0], to, value, Fit::Wider)
    }

    fn convert_one(&mut self, mut value: Register, from: Type, to: Type) -> Result<Register> {
        let flushes = self.has("ftz");
        // GPUs do not flush what goes to `f16`, though the manual says so.
        if flushes && from == Type::F32 && to.format() != Some(Format::F16) {
            value = self.flush(value, from);
        }
        let (whole, source) = (self.one_of("rni rzi rmi rpi"), value);
        let [is_away, is_finite] = ["rna", "satfinite"].map(|it| self.modifiers.contains(&it));
        value = match (from.format(), to.format(), whole) {
            (None, None, None) => return Ok(self.between_integers(value, from, to)),
            (Some(format), None, Some(whole)) => {
                return Ok(self.integer_of(value, format, to, whole));
            }
            (source, Some(result), None) if !self.names_rounding() && may_round(source, result) => {
                bail!(Compile, "this conversion needs a rounding, such as `.rn`")
            }
            (None, Some(format), None) => self.real_of(value, from, format),
            (Some(format), Some(_), Some(whole)) if from == to => {
                self.whole_of(value, format, whole)
            }
            (Some(from), Some(to), None) => self.between_reals(value, from, to),
            _ => return lacking("this conversion with this rounding"),
        };
        if flushes && to == Type::F32 {
            value = self.flush(value, to);
        }
        if to.format() != Some(Format::TF32) {
            return Ok(self.clamp(value, to));
        }
        let value = self.clamp(value, to);
        Ok(self.rarely(false, &[value, source], move |&[a, source, ..]| {
            // A GPU cuts such a NaN short, and then treats it as it does an infinity.
            let cut = (source >> TF32_SHIFT).wrapping_sub(is_finite.into());
            (if is_away && Format::F32.is_nan(source) { cut } else { a }) << TF32_SHIFT
        }))
    }

    fn names_rounding(&self) -> bool {
        ["rn", "rna", "rz", "rm", "rp"].iter().any(|name| self.modifiers.contains(name))
    }

    fn between_integers(&mut self, value: Register, from: Type, to: Type) -> Register {
        if self.has("sat") {
            return self
                .rarely(to.is_wide(), &[value], move |&[a, ..]| to.clamp(from.integer(a)) as u64);
        }
        let value = if to.bits > from.bits { self.extend(value, from) } else { value };
        self.resize(value, from.is_signed(), to.is_wide())
    }

    fn integer_of(&mut self, value: Register, from: Format, to: Type, whole: &str) -> Register {
        self.has("sat");
        let (round, is_wide) = (rounder(whole), to.is_wide());
        let of_nan = if is_wide || from == Format::F64 { 1 << (to.bits - 1) } else { 0 };
        let operation = match (from, to.class, to.bits, whole) {
            (Format::F32, Class::Signed, 32, "rzi") => {
                fast!(|a: f32| -> i32 { a as i32 }).or("saturated<i32>(a, 0)")
            }
            (Format::F32, Class::Unsigned, 32, "rzi") => {
                fast!(|a: f32| -> u32 { a as u32 }).or("saturated<u32>(a, 0)")
            }
            _ => {
                let convert = Operation::rare(is_wide, move |&[a, ..]| match from.to_f64(a) {
                    real if real.is_nan() => of_nan,
                    real => to.clamp(round(real) as i128) as u64,
                });
                let name = if to.is_signed() { "i" } else { "u" };
                let formula = format!("saturated<{name}{}>({whole}(a), {of_nan}u)", to.bits);
                match types_between(to, from) {
                    Some([types, _]) => convert.or_on(types, formula),
                    None => convert,
                }
            }
        };
        self.compute(operation, &[value])
    }

    fn real_of(&mut self, value: Register, from: Type, to: Format) -> Register {
        let (rounding, value) =
            (self.rounding().unwrap_or(Rounding::Even), self.extend(value, from));
        let operation = match (to, from.is_signed(), from.is_wide(), rounding) {
            (Format::F32, true, false, Rounding::Even) => {
                fast!(|a: i32| -> f32 { a as f32 }).or("to<f32>(a)")
            }
            (Format::F32, false, false, Rounding::Even) => {
                fast!(|a: u32| -> f32 { a as f32 }).or("to<f32>(a)")
            }
            (Format::F64, true, false, _) => fast!(|a: i32| -> f64 { a as f64 }).or("to<f64>(a)"),
            _ => {
                let convert = Operation::rare(to == Format::F64, move |&[a, ..]| {
                    to.round(Real::of_integer(from.integer(a)), rounding)
                });
                let extended = Type::new(from.class, from.bits.max(32));
                let formula = if to == Format::F64 { "to<f64>(a)" } else { "to<f32>(a)" };
                match types_between(extended, to).filter(|_| rounding == Rounding::Even) {
                    Some([_, types]) => convert.or_on(types, formula),
                    None => convert,
                }
            }
        };
        self.compute(operation, &[value])
    }

    fn whole_of(&mut self, value: Register, format: Format, whole: &str) -> Register {
        let round = rounder(whole);
        let operation = Operation::rare(format == Format::F64, move |&[a, ..]| {
            let real = round(format.to_f64(a));
            match format {
                Format::F64 if real.is_nan() => a | 1 << 51,
                Format::F64 => real.to_bits(),
                Format::F32 => canonical(real as f32).to_bits().into(),
                _ => format.nearest(real),
            }
        });
        let operation = match format {
            Format::F64 => operation.or_on(&[F64; 2], format!("{whole}(a)")),
            Format::F32 => operation.or_on(&[F32; 2], format!("canonical({whole}(a))")),
            _ => operation,
        };
        self.compute(operation, &[value])
    }

    fn between_reals(&mut self, value: Register, from: Format, to: Format) -> Register {
        let is_away = to == Format::TF32 && self.has("rna");
        let rounding =
            if is_away { Rounding::Away } else { self.rounding().unwrap_or(Rounding::Even) };
        let is_finite = self.has("satfinite");
        let is_plain = rounding == Rounding::Even && !is_finite;
        let operation = match (from, to) {
            _ if from == to && !is_finite => return value,
            (Format::F16 | Format::BF16, Format::F32) => {
                return self.widen(value, Type::new(Class::Real(from), 16));
            }
            (Format::F32, Format::F16) if is_plain => {
                fast!(|a: f32| -> u32 { quick::to_half(a) }).or("to_half(a)")
            }
            (Format::F32, Format::BF16) if is_plain => {
                fast!(|a: f32| -> u32 { quick::to_bfloat(a) }).or("to_bfloat(a)")
            }
            (Format::F32, Format::F64) => fast!(|a: f32| -> f64 { a as f64 }).or("widened(a)"),
            (Format::F64, Format::F32) if is_plain => {
                fast!(|a: f64| -> f32 { a as f32 }).or("to<f32>(a)")
            }
            _ => Operation::rare(to == Format::F64, move |&[a, ..]| match from.decode(a) {
                // Between these two, a NaN keeps its leading digits.
                _ if (from, to) == (Format::F64, Format::F32) && from.is_nan(a) => {
                    (f64::from_bits(a) as f32).to_bits().into()
                }
                real if is_finite => to.round_finite(real, rounding),
                real => to.round(real, rounding),
            }),
        };
        self.compute(operation, &[value])
    }

    /// Makes an `f32` of an `f16` or `bf16`, and leaves any other as it is.
    pub(super) fn widen(&mut self, value: Register, ty: Type) -> Register {
        match ty.format() {
            Some(Format::F16) => self.compute(
                fast!(|a: u32| -> f32 { quick::from_half(a) }).or("canonical(from_half(a))"),
                &[value],
            ),
            Some(Format::BF16) => {
                self.compute(fast!(|a: u32| -> u32 { a << 16 }).or("a << 16"), &[value])
            }
            _ => value,
        }
    }

    fn convert_and_pack(&mut self, operands: &[Operand<'_>]) -> Result<()> {
        self.needs("sat")?;
        let (to, from) = (self.ty("u16 s16 u8 s8 u4 s4 u2 s2")?, self.ty("s32")?);
        let result = match to.bits {
            16 => &exactly::<3>(operands)?[0],
            _ => self.ty("b32").and(exactly::<4>(operands)).map(|operands| &operands[0])?,
        };
        let inputs = self.read_all(&operands[1..], from)?;
        let value = self.rarely(false, &inputs, move |&[a, b, c, _]| {
            let narrow = |it| to.clamp(from.integer(it)) as u64 & ((1 << to.bits) - 1);
            (c << to.bits | narrow(a)) << to.bits | narrow(b)
        });
        self.assign(result, Type::B32, value)
    }
}

/// Whether the manual wants a rounding from an integer, which has no format, or from `source`.
fn may_round(source: Option<Format>, result: Format) -> bool {
    source.is_none_or(|it| matches!(it, Format::F32 | Format::F64) && it.sign() > result.sign())
}

/// The types of the conversions to an integer and from it, if the host has both kinds of number.
fn types_between(integer: Type, real: Format) -> Option<[&'static [Number]; 2]> {
    Some(match (integer.is_signed(), integer.bits, real) {
        (true, 32, Format::F32) => [&[I32, F32], &[F32, I32]],
        (false, 32, Format::F32) => [&[U32, F32], &[F32, U32]],
        (true, 64, Format::F32) => [&[I64, F32], &[F32, I64]],
        (false, 64, Format::F32) => [&[U64, F32], &[F32, U64]],
        (true, 32, Format::F64) => [&[I32, F64], &[F64, I32]],
        (false, 32, Format::F64) => [&[U32, F64], &[F64, U32]],
        (true, 64, Format::F64) => [&[I64, F64], &[F64, I64]],
        (false, 64, Format::F64) => [&[U64, F64], &[F64, U64]],
        _ => return None,
    })
}

fn rounder(name: &str) -> fn(f64) -> f64 {
    match name {
        "rni" => f64::round_ties_even,
        "rzi" => f64::trunc,
        "rmi" => f64::floor,
        _ => f64::ceil,
    }
}
