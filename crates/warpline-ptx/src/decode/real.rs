//! Arithmetic on real numbers.
//!
//! Each instruction is rounded on its own, though NVIDIA's assembler may fuse a `mul` and an `add`
//! that name no rounding. The approximate functions are closer to the true values than the manual
//! asks.

use warpline_types::Result;

use super::{Decoder, exactly, lacking};
use crate::instruction::Register;
use crate::number::quick::{self, canonical, flush};
use crate::number::{Format, Real, Rounding, elementary};
use crate::operation::Number::{F32, F64, U32, U64};
use crate::operation::{Operation, fast};
use crate::tensor_map::OUTSIDE_NAN;
use crate::text::body::Operand;
use crate::types::Type;

const REALS: &str = "f32 f64 f16 f16x2 bf16 bf16x2";

/// The operations that are rounded once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exact {
    Add,
    Subtract,
    Multiply,
    Fuse,
    Divide,
    Root,
}

impl Exact {
    pub fn apply(self, format: Format, rounding: Rounding, operands: [u64; 3]) -> u64 {
        let [a, b, c] = operands;
        let (half, bfloat) = (|x| quick::from_half(x as u32), |x| f32::from_bits((x as u32) << 16));
        // An `f32` has enough digits that rounding its sum or product again does no harm.
        let quick = match (self, format) {
            _ if rounding != Rounding::Even => None,
            (Self::Add, Format::F16) => Some(quick::to_half(half(a) + half(b))),
            (Self::Subtract, Format::F16) => Some(quick::to_half(half(a) - half(b))),
            (Self::Multiply, Format::F16) => Some(quick::to_half(half(a) * half(b))),
            (Self::Fuse, Format::F16) => Some(quick::half_fma(a as u32, b as u32, c as u32)),
            (Self::Add, Format::BF16) => Some(quick::to_bfloat(bfloat(a) + bfloat(b))),
            (Self::Multiply, Format::BF16) => Some(quick::to_bfloat(bfloat(a) * bfloat(b))),
            _ => None,
        };
        if let Some(bits) = quick {
            return bits.into();
        }
        // Only `f64` passes on the bits of a NaN.
        if let Some(nan) =
            operands.into_iter().find(|&it| format == Format::F64 && format.is_nan(it))
        {
            return nan | 1 << 51;
        }
        let (a, b, c) = (format.decode(a), format.decode(b), format.decode(c));
        let real: Real = match self {
            Self::Add => a.plus(b, rounding),
            Self::Subtract => a.plus(b.negated(), rounding),
            Self::Multiply => a.times(b),
            Self::Fuse => a.times(b).plus(c, rounding),
            Self::Divide => a.over(b),
            Self::Root => a.square_root(),
        };
        format.round(real, rounding)
    }

    /// Gives a formula to the commonest of those that the host lacks.
    fn with_formula(self, operation: Operation, ty: Type, rounding: Rounding) -> Operation {
        let (count, exact) = match self {
            Self::Add => (3, "a, like(a, 1), b"),
            Self::Subtract => (3, "b, like(a, -1), a"),
            Self::Multiply if rounding != Rounding::Down => (3, "a, b, -like(a, 0)"),
            Self::Fuse => (4, "a, b, c"),
            _ => return operation,
        };
        let directed = |name| (&[F32; 4][..count], format!("canonical(fused_{name}({exact}))"));
        let narrow = |name| {
            let (operands, is_pair) = (&"a, b, c"[..3 * count - 5], ty.is_pair);
            let each = format!("[](auto a, auto b, auto c) {{ return fused_odd({exact}); }}");
            (&[U32; 4][..count], format!("on_{name}<{is_pair}>({each}, {operands})"))
        };
        let (types, formula) = match (ty.format(), rounding) {
            (Some(Format::F32), Rounding::Down) => directed("down"),
            (Some(Format::F32), Rounding::Up) => directed("up"),
            (Some(Format::F32), Rounding::Zero) => directed("inward"),
            (Some(Format::F16), Rounding::Even) => narrow("halves"),
            (Some(Format::BF16), Rounding::Even) => narrow("bfloats"),
            _ => return operation,
        };
        operation.or_on(types, formula)
    }

    /// The host's own instruction, which rounds to the nearest.
    fn of_host(self, format: Format, flushes: bool) -> Option<Operation> {
        Some(match (self, format, flushes) {
            (Self::Add, Format::F32, false) => {
                fast!(|a: f32, b: f32| -> f32 { canonical(a + b) }).or("canonical(a + b)")
            }
            (Self::Subtract, Format::F32, false) => {
                fast!(|a: f32, b: f32| -> f32 { canonical(a - b) }).or("canonical(a - b)")
            }
            (Self::Multiply, Format::F32, false) => {
                fast!(|a: f32, b: f32| -> f32 { canonical(a * b) }).or("canonical(a * b)")
            }
            (Self::Divide, Format::F32, false) => {
                fast!(|a: f32, b: f32| -> f32 { canonical(a / b) }).or("canonical(a / b)")
            }
            (Self::Root, Format::F32, false) => {
                fast!(|a: f32| -> f32 { canonical(a.sqrt()) }).or("canonical(root(a))")
            }
            (Self::Fuse, Format::F32, false) => {
                fast!(|a: f32, b: f32, c: f32| -> f32 { canonical(a.mul_add(b, c)) })
                    .or("canonical(fused(a, b, c))")
            }
            (Self::Add, Format::F32, true) => {
                fast!(|a: f32, b: f32| -> f32 { canonical(flush(flush(a) + flush(b))) })
                    .or("canonical(flush(flush(a) + flush(b)))")
            }
            (Self::Multiply, Format::F32, true) => {
                fast!(|a: f32, b: f32| -> f32 { canonical(flush(flush(a) * flush(b))) })
                    .or("canonical(flush(flush(a) * flush(b)))")
            }
            (Self::Fuse, Format::F32, true) => fast!(|a: f32, b: f32, c: f32| -> f32 {
                canonical(flush(flush(a).mul_add(flush(b), flush(c))))
            })
            .or("canonical(flush(fused(flush(a), flush(b), flush(c))))"),
            (Self::Add, Format::F64, _) => fast!(|a: f64, b: f64| -> f64 { a + b }).or("a + b"),
            (Self::Subtract, Format::F64, _) => {
                fast!(|a: f64, b: f64| -> f64 { a - b }).or("a - b")
            }
            (Self::Multiply, Format::F64, _) => {
                fast!(|a: f64, b: f64| -> f64 { a * b }).or("a * b")
            }
            (Self::Divide, Format::F64, _) => fast!(|a: f64, b: f64| -> f64 { a / b }).or("a / b"),
            (Self::Root, Format::F64, _) => fast!(|a: f64| -> f64 { a.sqrt() }).or("root(a)"),
            (Self::Fuse, Format::F64, _) => {
                fast!(|a: f64, b: f64, c: f64| -> f64 { a.mul_add(b, c) }).or("fused(a, b, c)")
            }
            _ => return None,
        })
    }
}

/// The lesser or the greater number. -0 is below +0, and a NaN gives way unless it `wins`.
pub(super) fn extreme(format: Format, is_min: bool, nan_wins: bool, a: u64, b: u64) -> u64 {
    let sign = format.sign();
    let rank = |bits: u64| if bits & sign == 0 { bits as i64 } else { !((bits ^ sign) as i64) };
    match (format.is_nan(a), format.is_nan(b)) {
        (false, false) if (rank(a) < rank(b)) == is_min => a,
        (false, false) => b,
        (true, true) if format == Format::F64 => b | 1 << 51,
        (true, false) if !nan_wins => b,
        (false, true) if !nan_wins => a,
        _ => format.nan(),
    }
}

impl Decoder<'_, '_> {
    pub(super) fn rounding(&mut self) -> Option<Rounding> {
        self.one_of("rn rz rm rp").map(|name| match name {
            "rn" => Rounding::Even,
            "rz" => Rounding::Zero,
            "rm" => Rounding::Down,
            _ => Rounding::Up,
        })
    }

    pub(super) fn real(&mut self, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
        let ty = self.ty(match opcode {
            "div" | "rcp" | "sqrt" | "rsqrt" | "copysign" => "f32 f64",
            "sin" | "cos" | "lg2" => "f32",
            "ex2" | "tanh" => "f32 f16 f16x2 bf16 bf16x2",
            _ => REALS,
        })?;
        let to = match opcode {
            "fma" | "mad" => &exactly::<4>(operands)?[0],
            "add" | "sub" | "mul" | "div" | "min" | "max" | "copysign" => {
                &exactly::<3>(operands)?[0]
            }
            _ => &exactly::<2>(operands)?[0],
        };
        let format = ty.format().unwrap_or(Format::F32);
        let (mut inputs, flushes) = (self.read_all(&operands[1..], ty)?, self.has("ftz"));
        if opcode == "rcp" && !(self.modifiers.contains(&"approx") && ty.is_wide()) {
            inputs.insert(0, self.constant(ty.is_wide(), format.one()));
        }
        let (operation, has_flushed) = self.on_reals(opcode, ty, format, flushes)?;
        let flushes = flushes && !has_flushed;
        if flushes {
            inputs.iter_mut().for_each(|input| *input = self.flush(*input, ty));
        }
        let mut value = self.compute(operation, &inputs);
        if flushes {
            value = self.flush(value, ty);
        }
        if opcode == "fma" && ty.bits == 16 && self.has("oob") {
            value = self.rarely(false, &[inputs[0], inputs[1], value], move |&[a, b, value, _]| {
                let is_outside = |bits| bits == u64::from(OUTSIDE_NAN);
                ty.map(
                    [a, b, value],
                    |[a, b, it]| if is_outside(a) || is_outside(b) { 0 } else { it },
                )
            });
        }
        let value = self.clamp(value, ty);
        self.assign(to, ty, value)
    }

    /// Also tells whether the operation does its own flushing.
    fn on_reals(
        &mut self,
        opcode: &str,
        ty: Type,
        format: Format,
        flushes: bool,
    ) -> Result<(Operation, bool)> {
        let is_approximate = opcode != "div" && self.has("approx");
        let exact = match opcode {
            "add" => Exact::Add,
            "sub" => Exact::Subtract,
            "mul" => Exact::Multiply,
            "fma" | "mad" => Exact::Fuse,
            "div" if !ty.is_wide() && self.has("approx") => {
                // The reciprocal of a greater divisor would be subnormal, and counts as 0.
                const LIMIT: f32 = (1u128 << 126) as f32;
                let divide = fast!(|a: f32, b: f32| -> f32 {
                    canonical(if b.abs() > LIMIT { a * 0f32.copysign(b) } else { a / b })
                })
                .or("canonical(magnitude(b) > 0x1p126f ? a * signed_as(like(b, 0), b) : a / b)");
                return Ok((divide, false));
            }
            "rcp" if is_approximate && ty.is_wide() => {
                return Ok((gross(|x| 1.0 / x, "1.0 / "), false));
            }
            "div" | "rcp" => Exact::Divide,
            "sqrt" => Exact::Root,
            "min" | "max" => {
                return self.extreme(opcode == "min", ty, format).map(|it| (it, false));
            }
            _ => return function(opcode, ty, format, flushes).map(|it| (it, false)),
        };
        self.has("full");
        let rounding = self.rounding().unwrap_or(Rounding::Even);
        let of_host =
            |flushes| exact.of_host(format, flushes).filter(|_| rounding == Rounding::Even);
        if let Some(operation) = of_host(flushes) {
            return Ok((operation, true));
        }
        // A quotient is flushed before it is rounded.
        let each = move |operands| {
            let with = |rounding| exact.apply(format, rounding, operands);
            let inward = (flushes && exact == Exact::Divide).then(|| with(Rounding::Zero));
            inward.filter(|&it| format.flush(it) != it).unwrap_or_else(|| with(rounding))
        };
        let general = || {
            let operation =
                Operation::rare(ty.is_wide(), move |&[a, b, c, _]| ty.map([a, b, c], each));
            exact.with_formula(operation, ty, rounding)
        };
        Ok((of_host(false).unwrap_or_else(general), false))
    }

    fn extreme(&mut self, is_min: bool, ty: Type, format: Format) -> Result<Operation> {
        let (nan_wins, takes_signs) = (self.has("NaN"), self.has("xorsign"));
        if takes_signs != self.has("abs") {
            return lacking("this form: `.xorsign` and `.abs` come together");
        }
        Ok(match (format, nan_wins || takes_signs, is_min) {
            (Format::F32, false, true) => fast!(|a: f32, b: f32| -> f32 {
                let tie = f32::from_bits(a.to_bits() | b.to_bits());
                canonical(if a == b {
                    tie
                } else if a < b || b.is_nan() {
                    a
                } else {
                    b
                })
            })
            .or("canonical(least(a, b))"),
            (Format::F32, false, false) => fast!(|a: f32, b: f32| -> f32 {
                let tie = f32::from_bits(a.to_bits() & b.to_bits());
                canonical(if a == b {
                    tie
                } else if a > b || b.is_nan() {
                    a
                } else {
                    b
                })
            })
            .or("canonical(greatest(a, b))"),
            (Format::F64, false, _) => {
                Operation::rare(true, move |&[a, b, ..]| extreme(format, is_min, false, a, b))
                    .or_on(&[F64; 3], if is_min { "least(a, b)" } else { "greatest(a, b)" })
            }
            _ => Operation::rare(ty.is_wide(), move |&[a, b, ..]| {
                let sign = if takes_signs { format.sign() } else { 0 };
                ty.map([a, b, 0], |[a, b, _]| {
                    let found = extreme(format, is_min, nan_wins, a & !sign, b & !sign);
                    if format.is_nan(found) { found } else { found | (a ^ b) & sign }
                })
            }),
        })
    }

    pub(super) fn flush(&mut self, value: Register, ty: Type) -> Register {
        match ty.format() {
            Some(Format::F32) => {
                self.compute(fast!(|a: f32| -> f32 { flush(a) }).or("flush(a)"), &[value])
            }
            Some(Format::F64) => {
                let flush = Operation::rare(true, |&[a, ..]| Format::F64.flush(a));
                self.compute(flush.or_on(&[F64; 2], "flush(a)"), &[value])
            }
            _ => self.each(value, ty, Format::flush),
        }
    }

    /// Applies the instruction's `.sat` or `.relu`.
    pub(super) fn clamp(&mut self, value: Register, ty: Type) -> Register {
        match self.one_of("sat relu") {
            Some("sat") if ty == Type::F32 => {
                let saturate = fast!(|a: f32| -> f32 {
                    if a > 1.0 {
                        1.0
                    } else if a > 0.0 {
                        a
                    } else {
                        0.0
                    }
                })
                .or("a > 1.0f ? like(a, 1) : a > 0.0f ? a : like(a, 0)");
                self.compute(saturate, &[value])
            }
            Some("sat") => self.each(value, ty, Format::saturate),
            Some(_) => self.each(value, ty, Format::rectify),
            None => value,
        }
    }

    fn each(&mut self, value: Register, ty: Type, change: fn(Format, u64) -> u64) -> Register {
        let Some(format) = ty.format() else { return value };
        self.rarely(ty.is_wide(), &[value], move |&[a, ..]| {
            ty.map([a, 0, 0], |[a, ..]| change(format, a))
        })
    }
}

/// An approximation that reads and gives only the upper halves of `f64`s. `formula` is what stands
/// before its operand.
fn gross(function: fn(f64) -> f64, formula: &str) -> Operation {
    const UPPER: u64 = 0xffff_ffff << 32;
    Operation::rare(true, move |&[a, ..]| match function(f64::from_bits(a & UPPER)) {
        value if value.is_nan() => UPPER >> 1 & UPPER,
        value => value.to_bits() & UPPER,
    })
    .or_on(&[F64; 2], format!("gross({formula}(upper_half(a)))"))
}

/// The instructions that take no rounding.
fn function(opcode: &str, ty: Type, format: Format, flushes: bool) -> Result<Operation> {
    let function: fn(f64) -> f64 = match (opcode, format) {
        ("neg", Format::F32) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(-a) }).or("canonical(-a)"));
        }
        ("abs", Format::F32) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(a.abs()) }).or("canonical(magnitude(a))"));
        }
        ("neg", Format::F64) => return Ok(fast!(|a: f64| -> f64 { -a }).or("negated(a)")),
        ("abs", Format::F64) => return Ok(fast!(|a: f64| -> f64 { a.abs() }).or("magnitude(a)")),
        ("copysign", _) => {
            let sign = format.sign();
            let copy = Operation::rare(ty.is_wide(), move |&[a, b, ..]| a & sign | b & !sign);
            return Ok(
                copy.or_on(if ty.is_wide() { &[U64; 3] } else { &[U32; 3] }, "signed_as(b, a)")
            );
        }
        ("rsqrt", Format::F32) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(1.0 / a.sqrt()) })
                .or("canonical(1.0f / root(a))"));
        }
        ("rsqrt", _) if flushes => return Ok(gross(|x| 1.0 / x.sqrt(), "1.0 / root")),
        ("rsqrt", _) => |x| 1.0 / x.sqrt(),
        ("ex2", Format::F32) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(elementary::power_of_two(a)) })
                .or("canonical(power_of_two(a))"));
        }
        ("lg2", _) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(elementary::logarithm(a)) })
                .or("canonical(logarithm(a))"));
        }
        ("sin", _) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(elementary::sine(a, 0.0)) })
                .or("canonical(sine(a, 0.0))"));
        }
        ("cos", _) => {
            return Ok(fast!(|a: f32| -> f32 { canonical(elementary::sine(a, 0.5)) })
                .or("canonical(sine(a, 0.5))"));
        }
        ("neg", _) => |x| -x,
        ("abs", _) => f64::abs,
        ("ex2", _) => f64::exp2,
        ("tanh", _) => f64::tanh,
        _ => return lacking("this instruction"),
    };
    Ok(Operation::rare(ty.is_wide(), move |&[a, ..]| match format {
        Format::F32 => canonical(function(format.to_f64(a)) as f32).to_bits().into(),
        _ => ty.map([a, 0, 0], |[a, ..]| format.nearest(function(format.to_f64(a)))),
    }))
}
