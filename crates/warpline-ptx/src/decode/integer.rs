//! Arithmetic on integers.

use warpline_types::Result;

use super::operands::literal;
use super::{Decoder, exactly, lacking};
use crate::instruction::{Origin, Register};
use crate::operation::Number::{I32, I64, U32, U64};
use crate::operation::{Algebra, Caveat, Operation, by_type, fast};
use crate::text::body::Operand;
use crate::types::{Class, Type};

const INTEGERS: &str = "s32 u32 s64 u64 s16 u16";
const WITH_PAIRS: &str = "s32 u32 s64 u64 s16 u16 s16x2 u16x2";
const WORDS: &str = "s32 u32";

fn add(ty: Type) -> Operation {
    by_type!(unsigned ty, |a: T, b: T| -> T { a.wrapping_add(b) }).or("a + b").is(Algebra::Add)
}

fn subtract(ty: Type) -> Operation {
    by_type!(unsigned ty, |a: T, b: T| -> T { a.wrapping_sub(b) }).or("a - b").is(Algebra::Subtract)
}

fn extreme(ty: Type, is_min: bool) -> Operation {
    match is_min {
        true => by_type!(ty, |a: T, b: T| -> T { if a < b { a } else { b } }).or("a < b ? a : b"),
        false => by_type!(ty, |a: T, b: T| -> T { if a > b { a } else { b } }).or("a > b ? a : b"),
    }
}

/// The upper half of a product.
fn high(ty: Type, a: u64, b: u64) -> u64 {
    (ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.bits) as u64
}

impl Decoder<'_, '_> {
    pub(super) fn integer(&mut self, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
        if self.modifiers.contains(&"cc") || matches!(opcode, "addc" | "subc" | "madc") {
            return self.with_carry(opcode, operands);
        }
        match opcode {
            "mul" | "mad" => return self.multiply(opcode == "mad", operands),
            "mul24" | "mad24" => return self.multiply_24(opcode == "mad24", operands),
            "dp4a" | "dp2a" => return self.dot(opcode == "dp4a", operands),
            _ => {}
        }
        let has_pairs = matches!(opcode, "add" | "min" | "max");
        let ty = self.ty(if has_pairs { WITH_PAIRS } else { INTEGERS })?;
        let (to, from) = match opcode {
            "abs" | "neg" => (&exactly::<2>(operands)?[0], &operands[1..]),
            "sad" => (&exactly::<4>(operands)?[0], &operands[1..]),
            _ => (&exactly::<3>(operands)?[0], &operands[1..]),
        };
        let mut inputs = self.read_all(from, ty)?;
        if !matches!(opcode, "add" | "sub" | "neg") {
            inputs.iter_mut().for_each(|input| *input = self.extend(*input, ty));
        }
        let is_s32 = ty == Type::new(Class::Signed, 32);
        let operation = match opcode {
            _ if ty.is_pair => self.on_pairs(opcode, ty),
            "add" if is_s32 && self.has("sat") => {
                fast!(|a: i32, b: i32| -> i32 { a.saturating_add(b) })
            }
            "sub" if is_s32 && self.has("sat") => {
                fast!(|a: i32, b: i32| -> i32 { a.saturating_sub(b) })
            }
            "add" => add(ty).but(self.variable_at(from, ty).map_or(Caveat::None, Caveat::Locates)),
            "sub" => subtract(ty),
            "neg" => {
                inputs.insert(0, self.constant(ty.is_wide(), 0));
                subtract(ty)
            }
            "abs" if ty.is_wide() => {
                fast!(|a: i64| -> i64 { a.wrapping_abs() }).or("a < 0 ? -a : a")
            }
            "abs" => fast!(|a: i32| -> i32 { a.wrapping_abs() }).or("a < 0 ? -a : a"),
            "min" | "max" if is_s32 && self.has("relu") => {
                inputs = vec![self.compute(extreme(ty, opcode == "min"), &inputs), self.word(0)];
                extreme(ty, false)
            }
            "min" | "max" => extreme(ty, opcode == "min"),
            // The manual leaves the result for a divisor of 0 open.
            "div" => {
                by_type!(ty, |a: T, b: T| -> T { if b == 0 { !0 } else { a.wrapping_div(b) } })
                    .or("b == 0 ? ~b : quotient(a, b)")
                    .but(Caveat::Divides(ty.is_signed()))
            }
            "rem" => {
                by_type!(ty, |a: T, b: T| -> T { if b == 0 { !0 } else { a.wrapping_rem(b) } })
                    .or("b == 0 ? ~b : a - b * quotient(a, b)")
                    .but(Caveat::Divides(ty.is_signed()))
            }
            _ => Operation::rare(ty.is_wide(), move |&[a, b, c, _]| {
                c.wrapping_add(ty.integer(a).abs_diff(ty.integer(b)) as u64)
            }),
        };
        let value = self.compute(operation, &inputs);
        self.assign(to, ty, value)
    }

    /// Compilers put all of a function's local variables into one array, and make the address of each
    /// with `add.u64 a, %SP, offset`. This notes such a variable, and gives its offset in the frame.
    fn variable_at(&mut self, operands: &[Operand<'_>], ty: Type) -> Option<u32> {
        let [Operand::Name(base), offset] = operands else { return None };
        let depot = *self.function.arrays.first()?;
        let offset = literal(offset).ok().filter(|&it| it < depot.bytes.into())? as u32;
        (matches!(base.text, "%SP" | "%SPL") && !ty.is_signed()).then(|| {
            self.function.variables.push(depot.offset + offset);
            depot.offset + offset
        })
    }

    fn on_pairs(&mut self, opcode: &str, ty: Type) -> Operation {
        let combine: fn(i128, i128) -> i128 = match opcode {
            "add" => |a, b| a + b,
            "min" => i128::min,
            _ => i128::max,
        };
        let least = if opcode != "add" && self.has("relu") { 0 } else { i128::MIN };
        Operation::rare(false, move |&[a, b, ..]| {
            ty.map([a, b, 0], |[a, b, _]| combine(ty.integer(a), ty.integer(b)).max(least) as u64)
        })
    }

    fn multiply(&mut self, adds: bool, operands: &[Operand<'_>]) -> Result<()> {
        let (part, ty) = (self.needs("lo hi wide")?, self.ty(INTEGERS)?);
        let [to, a, b] =
            if adds { exactly(&exactly::<4>(operands)?[..3]) } else { exactly(operands) }?;
        let result = if part == "wide" { Type::new(ty.class, 2 * ty.bits) } else { ty };
        if result.bits > 64 {
            return lacking("products of 128 bits");
        }
        let mut inputs = match part {
            "lo" => vec![self.read(a, ty)?, self.read(b, ty)?],
            _ => vec![self.read_extended(a, ty)?, self.read_extended(b, ty)?],
        };
        let addend = operands.get(3).map(|it| self.read(it, result)).transpose()?;
        let product = match (part, ty.bits, ty.is_signed(), addend) {
            ("wide", 32, true, _) => fast!(|a: i32, b: i32| -> i64 { a as i64 * b as i64 })
                .or("product(a, b)")
                .is(Algebra::MultiplyWide(true)),
            ("wide", 32, false, _) => fast!(|a: u32, b: u32| -> u64 { a as u64 * b as u64 })
                .or("product(a, b)")
                .is(Algebra::MultiplyWide(false)),
            ("hi", 32, true, _) => {
                fast!(|a: i32, b: i32| -> i32 { ((a as i64 * b as i64) >> 32) as i32 })
                    .or("high(a, b)")
            }
            ("hi", 32, false, _) => {
                fast!(|a: u32, b: u32| -> u32 { ((a as u64 * b as u64) >> 32) as u32 })
                    .or("high(a, b)")
            }
            ("hi", bits, is_signed, _) => {
                let high = Operation::rare(ty.is_wide(), move |&[a, b, ..]| high(ty, a, b));
                match (bits, is_signed) {
                    (64, true) => high.or_on(&[I64; 3], "high(a, b)"),
                    (64, false) => high.or_on(&[U64; 3], "high(a, b)"),
                    _ => high.or_on(&[U32; 3], "a * b >> 16"),
                }
            }
            (.., None) => by_type!(unsigned ty, |a: T, b: T| -> T { a.wrapping_mul(b) })
                .or("a * b")
                .is(Algebra::Multiply),
            (.., Some(addend)) => {
                inputs.push(addend);
                by_type!(unsigned ty, |a: T, b: T, c: T| -> T { a.wrapping_mul(b).wrapping_add(c) })
                    .or("a * b + c")
                    .is(Algebra::Multiply)
            }
        };
        let may_wrap = part == "lo" && ty == Type::new(Class::Signed, 32);
        let product = product.but(if may_wrap { Caveat::MayWrap } else { Caveat::None });
        let mut value = self.compute(product, &inputs);
        if let Some(addend) = addend.filter(|_| inputs.len() == 2) {
            value = self.add_high(value, addend, result, part == "hi");
        }
        self.assign(to, result, value)
    }

    /// Only the upper half of a signed product of 32 bits may be added with `.sat`.
    fn add_high(
        &mut self,
        product: Register,
        addend: Register,
        ty: Type,
        is_high: bool,
    ) -> Register {
        if is_high && ty == Type::new(Class::Signed, 32) && self.has("sat") {
            let sum = move |&[a, b, ..]: &[u64; 4]| ty.clamp(ty.integer(a) + ty.integer(b)) as u64;
            return self.rarely(false, &[product, addend], sum);
        }
        self.compute(add(ty), &[product, addend])
    }

    fn multiply_24(&mut self, adds: bool, operands: &[Operand<'_>]) -> Result<()> {
        let (is_high, ty) = (self.needs("lo hi")? == "hi", self.ty(WORDS)?);
        let to = if adds { &exactly::<4>(operands)?[0] } else { &exactly::<3>(operands)?[0] };
        let (inputs, short) = (self.read_all(&operands[1..], ty)?, Type::new(ty.class, 24));
        let mut product = Operation::rare(false, move |&[a, b, ..]| {
            ((short.integer(a) * short.integer(b)) >> if is_high { 16 } else { 0 }) as u64
        });
        if !is_high {
            let types = if ty.is_signed() { &[I32; 3] } else { &[U32; 3] };
            product = product.or_on(types, "(a << 8 >> 8) * (b << 8 >> 8)");
        }
        let mut value = self.compute(product, &inputs[..2]);
        if let Some(&addend) = inputs.get(2) {
            value = self.add_high(value, addend, ty, is_high);
        }
        self.assign(to, ty, value)
    }

    fn dot(&mut self, has_four: bool, operands: &[Operand<'_>]) -> Result<()> {
        let [to, from @ ..] = exactly::<4>(operands)?;
        let skipped = if has_four || self.needs("lo hi")? == "lo" { 0 } else { 16 };
        let (left, right) = (self.ty(WORDS)?, self.ty(WORDS)?);
        let (left_bits, count) = if has_four { (8, 4) } else { (16, 2) };
        let operation = match has_four && left.is_signed() && right.is_signed() {
            true => fast!(|a: i32, b: i32, c: i32| -> i32 {
                let low = (a << 24 >> 24) * (b << 24 >> 24) + (a << 16 >> 24) * (b << 16 >> 24);
                c.wrapping_add(low + (a << 8 >> 24) * (b << 8 >> 24) + (a >> 24) * (b >> 24))
            })
            .or("dot(a, b) + c"),
            false => Operation::rare(false, move |&[a, b, c, _]| {
                let (left, right) = (Type::new(left.class, left_bits), Type::new(right.class, 8));
                let term =
                    |i| left.integer(a >> (i * left_bits)) * right.integer(b >> (skipped + 8 * i));
                c.wrapping_add((0..count).map(term).sum::<i128>() as u64)
            }),
        };
        let inputs = self.read_all(from, Type::B32)?;
        let value = self.compute(operation, &inputs);
        self.assign(to, Type::B32, value)
    }

    /// As on a GPU, a subtraction adds the complement. So its flag is set if it did not borrow.
    fn with_carry(&mut self, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
        let (sets, ty) = (self.has("cc"), self.ty("s32 u32 s64 u64")?);
        let (plain, is_wide) = (opcode.strip_suffix('c').unwrap_or(opcode), ty.is_wide());
        let to = match plain {
            "add" | "sub" => &exactly::<3>(operands)?[0],
            "mad" => &exactly::<4>(operands)?[0],
            _ => return lacking("this form, with `.cc`"),
        };
        let mut inputs = self.read_all(&operands[1..], ty)?;
        if plain == "mad" {
            let is_high = self.needs("lo hi")? == "hi";
            let part = move |&[a, b, ..]: &[u64; 4]| {
                if is_high { high(ty, a, b) } else { a.wrapping_mul(b) }
            };
            inputs = vec![self.rarely(is_wide, &inputs[..2], part), inputs[2]];
        }
        let carry = self.carry.unwrap_or_else(|| self.new_register(false, Origin::Written, false));
        self.carry = Some(carry);
        inputs.push(if plain == opcode { self.word((plain == "sub").into()) } else { carry });
        let complement = if plain == "sub" { u64::MAX >> (64 - ty.bits) } else { 0 };
        let sum = move |&[a, b, c, _]: &[u64; 4]| {
            u128::from(a) + u128::from(b ^ complement) + u128::from(c & 1)
        };
        let value = self.rarely(is_wide, &inputs, move |operands| sum(operands) as u64);
        if sets {
            let flag =
                self.rarely(false, &inputs, move |operands| (sum(operands) >> ty.bits) as u64);
            self.set(carry, flag);
        }
        self.assign(to, ty, value)
    }

    pub(super) fn add(&mut self, a: Register, b: Register) -> Register {
        self.compute(add(if self.is_wide(a) { Type::B64 } else { Type::B32 }), &[a, b])
    }

    pub(super) fn subtract(&mut self, a: Register, b: Register) -> Register {
        self.compute(subtract(if self.is_wide(a) { Type::B64 } else { Type::B32 }), &[a, b])
    }

    pub(super) fn plus(&mut self, value: Register, offset: i64) -> Register {
        if offset == 0 {
            return value;
        }
        let offset = self.constant(self.is_wide(value), offset as u64);
        self.add(value, offset)
    }
}
