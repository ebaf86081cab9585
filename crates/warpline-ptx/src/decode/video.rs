//! The video instructions: arithmetic on the bytes and half words of 32-bit values.

use warpline_types::Result;

use super::{Decoder, exactly, lacking, malformed};
use crate::instruction::Register;
use crate::text::body::{Name, Operand};
use crate::types::{Class, Type};

const WORDS: &str = "u32 s32";

/// The `.b3210` or `.h1` after an operand.
#[derive(Clone, Default)]
struct Selector {
    /// The width of a part, or 0 if there is no selector.
    bits: u32,
    /// The numbers of the parts, from the lowest result to the highest.
    parts: Vec<u32>,
    is_negated: bool,
}

impl Selector {
    /// Parts an operand from its selector.
    fn split<'t>(operand: &Operand<'t>) -> Result<(Operand<'t>, Self)> {
        let Operand::Name(name) = operand else { return Ok((operand.clone(), Self::default())) };
        let mut selector = Self { is_negated: name.is_negated, ..Self::default() };
        if let Some(part) = name.part {
            let digits = part[1..].bytes().rev().map(|it| u32::from(it.wrapping_sub(b'0')));
            selector.parts = digits.collect();
            selector.bits = if part.starts_with('b') { 8 } else { 16 };
            let is_outside = |&part: &u32| part * selector.bits >= 64;
            if !part.starts_with(['b', 'h'])
                || part.len() == 1
                || selector.parts.iter().any(is_outside)
            {
                return malformed("a selector is not one of bytes or half words");
            }
        }
        Ok((Operand::Name(Name { part: None, is_negated: false, ..*name }), selector))
    }

    /// The type and the position of the one part that a scalar instruction takes.
    fn field(&self, ty: Type) -> Result<(Type, u32)> {
        match self.parts[..] {
            [] => Ok((ty, 0)),
            [part] if part * self.bits < 32 => {
                Ok((Type::new(ty.class, self.bits), part * self.bits))
            }
            _ => malformed("a selector must name one byte or half word"),
        }
    }
}

/// An instruction's types and operands: the result's, and then those of `a` and `b`.
struct Parts {
    types: [Type; 3],
    selectors: [Selector; 3],
    inputs: Vec<Register>,
    negates_addend: bool,
    saturates: bool,
}

impl Decoder<'_, '_> {
    pub(super) fn video(&mut self, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
        let (name, count) = match opcode.as_bytes() {
            [.., count @ (b'2' | b'4')] => (&opcode[..opcode.len() - 1], u32::from(count - b'0')),
            _ => (opcode, 1),
        };
        let combine: fn(i128, i128) -> i128 = match (name, count) {
            ("vadd", _) => |a, b| a + b,
            ("vsub", _) => |a, b| a - b,
            ("vabsdiff", _) => |a, b| (a - b).abs(),
            ("vmin", _) => i128::min,
            ("vmax", _) => i128::max,
            ("vavrg", 2..) => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
            ("vmad", 1) => |a, b| a * b,
            ("vshl" | "vshr", 1) => match (name, self.needs("clamp wrap")?) {
                ("vshl", "clamp") => |a, b| a << b.clamp(0, 32),
                ("vshl", _) => |a, b| a << (b & 31),
                (_, "clamp") => |a, b| a >> b.clamp(0, 32),
                _ => |a, b| a >> (b & 31),
            },
            ("vset", _) => match self.needs("eq ne lt le gt ge")? {
                "eq" => |a, b| (a == b).into(),
                "ne" => |a, b| (a != b).into(),
                "lt" => |a, b| (a < b).into(),
                "le" => |a, b| (a <= b).into(),
                "gt" => |a, b| (a > b).into(),
                _ => |a, b| (a >= b).into(),
            },
            _ => return lacking("this instruction"),
        };
        let first = self.ty(WORDS)?;
        let types = [first, if name == "vset" { first } else { self.ty(WORDS)? }, self.ty(WORDS)?];
        if operands.len() != 3 || count > 1 {
            exactly::<4>(operands)?;
        }
        let split: Vec<_> = operands.iter().map(Selector::split).collect::<Result<_>>()?;
        let (operands, selectors): (Vec<_>, Vec<_>) = split.into_iter().unzip();
        let parts = Parts {
            types,
            selectors: [0, 1, 2].map(|index| selectors[index].clone()),
            inputs: self.read_all(&operands[1..], Type::B32)?,
            negates_addend: selectors.get(3).is_some_and(|it| it.is_negated),
            saturates: self.has("sat"),
        };
        let value = match (name, count) {
            ("vmad", _) => self.video_product(parts)?,
            _ if selectors.iter().any(|it| it.is_negated) => {
                return malformed("nothing may be negated");
            }
            (_, 1) => self.video_scalar(parts, combine, name == "vshl")?,
            _ => self.video_vector(parts, count, combine)?,
        };
        self.assign(&operands[0], Type::B32, value)
    }

    fn video_scalar(
        &mut self,
        parts: Parts,
        combine: fn(i128, i128) -> i128,
        shifts: bool,
    ) -> Result<Register> {
        let Parts { types, selectors, inputs, saturates, .. } = parts;
        let field = |index: usize| selectors[index].field(types[index]);
        let ((result, position), left, right) = (field(0)?, field(1)?, field(2)?);
        let then: fn(i128, i128) -> i128 = match self.one_of("add min max") {
            Some("add") => |value, c| value + c,
            Some("min") => i128::min,
            Some(_) => i128::max,
            None => |value, _| value,
        };
        // Where the manual and a GPU differ, this follows the GPU.
        Ok(self.rarely(false, &inputs, move |&[a, b, c, _]| {
            let value = combine(left.0.integer(a >> left.1), right.0.integer(b >> right.1));
            // The result in between has 34 bits.
            let value = Type::new(Class::Signed, 34).integer(value as u64);
            let unsigned = |value: i128| i128::from(value as u64);
            let value = match (saturates, result.bits, result.is_signed()) {
                (false, ..) => value,
                (true, 32, false) if !shifts => value.max(0),
                (true, 32, _) => result.clamp(value),
                (true, ..) => result.clamp(unsigned(value)),
            };
            let value = if types[0].is_signed() { value } else { unsigned(value) };
            let value = then(value, types[0].integer(c));
            let mask = ((1 << result.bits) - 1) << position;
            let shift = if result.bits == 8 { position } else { 0 };
            c & !mask | (value as u64) << shift & mask
        }))
    }

    fn video_product(&mut self, parts: Parts) -> Result<Register> {
        let Parts { types, selectors, inputs, negates_addend, saturates } = parts;
        let (left, right) = (selectors[1].field(types[1])?, selectors[2].field(types[2])?);
        let negates = selectors[1].is_negated != selectors[2].is_negated;
        let is_signed = types[1].is_signed() || types[2].is_signed() || negates || negates_addend;
        let result = Type::new(if is_signed { Class::Signed } else { Class::Unsigned }, 32);
        let one = i128::from(self.has("po") || negates_addend);
        let shift = self.one_of("shr7 shr15").map_or(0, |name| if name == "shr7" { 7 } else { 15 });
        Ok(self.rarely(false, &inputs, move |&[a, b, c, _]| {
            let product = left.0.integer(a >> left.1) * right.0.integer(b >> right.1);
            let addend = result.integer(if negates_addend { !c } else { c });
            let value = (if negates { -product } else { product } + addend + one) >> shift;
            (if saturates { result.clamp(value) } else { value }) as u64
        }))
    }

    fn video_vector(
        &mut self,
        parts: Parts,
        count: u32,
        combine: fn(i128, i128) -> i128,
    ) -> Result<Register> {
        let Parts { types, selectors, inputs, saturates, .. } = parts;
        let (bits, adds) = (32 / count, self.has("add"));
        let parts = |index: usize, first: u32| match &selectors[index] {
            Selector { bits: 0, .. } => Ok((first..first + count).collect()),
            it if it.bits == bits && (index == 0 || it.parts.len() == count as usize) => {
                Ok(it.parts.clone())
            }
            _ => malformed("a selector does not suit the instruction"),
        };
        let (written, left, right): (Vec<u32>, _, _) =
            (parts(0, 0)?, parts(1, 0)?, parts(2, count)?);
        let [result, left_type, right_type] = types.map(|ty| Type::new(ty.class, bits));
        Ok(self.rarely(false, &inputs, move |&[a, b, c, _]| {
            let part = |ty: Type, number: u32| ty.integer((b << 32 | a) >> (number * bits));
            (0..count).filter(|lane| written.contains(lane)).fold(c, |all, lane| {
                let at = lane as usize;
                let value = combine(part(left_type, left[at]), part(right_type, right[at]));
                let value = if saturates { result.clamp(value) } else { value } as u64;
                let mask = ((1 << bits) - 1) << (lane * bits);
                if adds {
                    all.wrapping_add(value)
                } else {
                    all & !mask | value << (lane * bits) & mask
                }
            })
        }))
    }
}
