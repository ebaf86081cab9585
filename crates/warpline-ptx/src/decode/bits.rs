//! Logic, shifts, and fields of bits.

use warpline_types::Result;

use super::operands::{literal, pair};
use super::{Decoder, exactly};
use crate::instruction::Register;
use crate::operation::Number::{I32, U32, U64};
use crate::operation::{Algebra, Operation, Relation, by_type, fast};
use crate::text::body::Operand;
use crate::types::{Class, Type};

const BITS: &str = "b32 b64 b16";
const WIDE_BITS: &str = "b32 b64";
const INTEGERS: &str = "u32 u64 s32 s64";

fn logic(name: &str, ty: Type) -> Operation {
    match name {
        "and" => by_type!(unsigned ty, |a: T, b: T| -> T { a & b }).or("a & b").is(Algebra::And),
        "or" => by_type!(unsigned ty, |a: T, b: T| -> T { a | b }).or("a | b").is(Algebra::Or),
        _ => by_type!(unsigned ty, |a: T, b: T| -> T { a ^ b }).or("a ^ b").is(Algebra::Xor),
    }
}

fn shift_right(ty: Type) -> Operation {
    match (ty.is_signed(), ty.is_wide()) {
        (true, false) => {
            fast!(|a: i32, count: u32| -> i32 { a >> if count < 32 { count } else { 31 } })
        }
        (true, true) => {
            fast!(|a: i64, count: u32| -> i64 { a >> if count < 64 { count } else { 63 } })
        }
        _ => {
            by_type!(unsigned ty, |a: T, count: u32| -> T { if count < T::BITS { a >> count } else { 0 } })
        }
    }
    .or("right(a, b)")
    .is(Algebra::ShiftRight)
}

/// So many ones, from the lowest bit up.
fn ones(count: u64) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

/// The bits of a field's position and length that count. The manual says 8, but GPUs use all 32
/// with a type of 64 bits.
fn field(ty: Type, position: u64, length: u64) -> (u64, u64) {
    if ty.is_wide() { (position, length) } else { (position & 0xff, length & 0xff) }
}

/// The position of the `offset`th one of `mask`, counted from `base` upwards or downwards.
fn nth_one(mask: u64, base: u64, offset: i32) -> u64 {
    let (base, is_one) = (base & 31, |bit: &u64| mask >> bit & 1 == 1);
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => Some(base).filter(is_one),
        1.. => (base..32).filter(is_one).nth(skipped),
        _ => (0..=base).rev().filter(is_one).nth(skipped),
    };
    found.unwrap_or(u64::MAX)
}

impl Decoder<'_, '_> {
    pub(super) fn bits(&mut self, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
        let ty = self.ty(match opcode {
            "and" | "or" | "xor" | "not" => "pred b32 b64 b16",
            "cnot" | "shl" => BITS,
            "shr" => "u32 s32 u64 s64 b32 b64 u16 s16 b16",
            "popc" | "clz" | "brev" | "bfi" => WIDE_BITS,
            "bfind" | "bfe" => INTEGERS,
            "szext" => "u32 s32",
            _ => "b32",
        })?;
        // After the result come so many operands of that type, and then so many counts.
        let (values, count) = match opcode {
            "not" | "cnot" | "popc" | "clz" | "brev" | "bfind" => {
                (1, exactly::<2>(operands)?.len())
            }
            "and" | "or" | "xor" | "bmsk" => (2, exactly::<3>(operands)?.len()),
            "shl" | "shr" | "szext" => (1, exactly::<3>(operands)?.len()),
            "bfi" => (2, exactly::<5>(operands)?.len()),
            _ => (1, exactly::<4>(operands)?.len()),
        };
        let mut inputs = self.read_all(&operands[1..=values], ty)?;
        inputs.extend(self.read_all(&operands[values + 1..count], Type::B32)?);
        if matches!(opcode, "shr" | "cnot") {
            inputs[0] = self.extend(inputs[0], ty);
        }
        let value = match opcode {
            "not" => {
                inputs.push(self.constant(ty.is_wide(), ones(ty.bits.into())));
                self.compute(logic("xor", ty), &inputs)
            }
            "cnot" => {
                let zero = self.constant(ty.is_wide(), 0);
                self.relate(Relation::Equal, ty, inputs[0], zero)
            }
            _ => {
                let operation = self.on_bits(opcode, ty)?;
                self.compute(operation, &inputs)
            }
        };
        let is_count = matches!(opcode, "popc" | "clz" | "bfind");
        self.assign(&operands[0], if is_count { Type::B32 } else { ty }, value)
    }

    fn on_bits(&mut self, opcode: &str, ty: Type) -> Result<Operation> {
        let (is_wide, width) = (ty.is_wide(), u64::from(ty.bits));
        let counting = if is_wide { &[U32, U64] } else { &[U32, U32] };
        Ok(match opcode {
            "and" | "or" | "xor" => logic(opcode, ty),
            "shl" => by_type!(unsigned ty, |a: T, count: u32| -> T {
                if count < T::BITS { a << count } else { 0 }
            })
            .or("left(a, b)")
            .is(Algebra::ShiftLeft),
            "shr" => shift_right(ty),
            "shf" => self.funnel_shift()?,
            "prmt" => self.permute(),
            "popc" => Operation::rare(false, |&[a, ..]| a.count_ones().into())
                .or_on(counting, "to<u32>(ones(a))"),
            "clz" => {
                Operation::rare(false, move |&[a, ..]| u64::from(a.leading_zeros()) + width - 64)
                    .or_on(counting, "to<u32>(leading_zeros(a))")
            }
            "brev" => Operation::rare(is_wide, move |&[a, ..]| a.reverse_bits() >> (64 - width))
                .or_on(if is_wide { &[U64; 2] } else { &[U32; 2] }, "reversed(a)"),
            "fns" => Operation::rare(false, |&[mask, base, offset, _]| {
                nth_one(mask, base, offset as i32)
            }),
            "bfind" => {
                let gives_shift = self.has("shiftamt");
                Operation::rare(false, move |&[a, ..]| {
                    let value = ty.integer(a);
                    match value.max(!value).checked_ilog2().map(u64::from) {
                        Some(bit) if gives_shift => width - 1 - bit,
                        bit => bit.unwrap_or(u64::MAX),
                    }
                })
            }
            "bfe" => {
                let extract = Operation::rare(is_wide, move |&[a, position, length, _]| {
                    let (position, length) = field(ty, position, length);
                    let shifted = (ty.integer(a) >> position.min(64)) as u64;
                    let kept = Type::new(ty.class, length.min(width) as u32);
                    if length == 0 { 0 } else { kept.integer(shifted) as u64 }
                });
                let types = if ty.is_signed() { &[I32, I32, U32, U32] } else { &[U32; 4] };
                if is_wide { extract } else { extract.or_on(types, "field(a, b & 255, c & 255)") }
            }
            "bfi" => Operation::rare(is_wide, move |&[a, b, position, length]| {
                let (position, length) = field(ty, position, length);
                if position < width {
                    b & !(ones(length) << position) | (a & ones(length)) << position
                } else {
                    b
                }
            })
            .or_on(
                if is_wide { &[U64, U64, U64, U32, U32] } else { &[U32; 5] },
                if is_wide { "inserted(a, b, c, d)" } else { "inserted(a, b, c & 255, d & 255)" },
            ),
            _ => {
                let clamps = self.needs("clamp wrap")? == "clamp";
                let limit = move |count: u64| if clamps { count.min(32) } else { count & 31 };
                match opcode {
                    "bmsk" => Operation::rare(false, move |&[a, b, ..]| ones(limit(b)) << limit(a)),
                    _ => Operation::rare(false, move |&[a, b, ..]| match limit(b) {
                        0 => 0,
                        bits => Type::new(ty.class, bits as u32).integer(a) as u64,
                    }),
                }
            }
        })
    }

    fn funnel_shift(&mut self) -> Result<Operation> {
        Ok(match (self.needs("l r")?, self.needs("wrap clamp")?) {
            ("l", "wrap") => {
                fast!(|a: u32, b: u32, c: u32| -> u32 { b << (c & 31) | a >> 1 >> (!c & 31) })
                    .or("b << (c & 31) | a >> 1 >> (~c & 31)")
            }
            (_, "wrap") => {
                fast!(|a: u32, b: u32, c: u32| -> u32 { a >> (c & 31) | b << 1 << (!c & 31) })
                    .or("a >> (c & 31) | b << 1 << (~c & 31)")
            }
            ("l", _) => Operation::rare(false, |&[a, b, c, _]| (b << 32 | a) << c.min(32) >> 32),
            _ => Operation::rare(false, |&[a, b, c, _]| (b << 32 | a) >> c.min(32)),
        })
    }

    fn permute(&mut self) -> Operation {
        // What the two low bits of the third operand stand for, as selectors of the general form.
        let selectors: Option<[u64; 4]> =
            self.one_of("f4e b4e rc8 ecl ecr rc16").map(|mode| match mode {
                "f4e" => [0x3210, 0x4321, 0x5432, 0x6543],
                "b4e" => [0x5670, 0x6701, 0x7012, 0x0123],
                "rc8" => [0x0000, 0x1111, 0x2222, 0x3333],
                "ecl" => [0x3210, 0x3211, 0x3222, 0x3333],
                "ecr" => [0x0000, 0x1110, 0x2210, 0x3210],
                _ => [0x1010, 0x3232, 0x1010, 0x3232],
            });
        let permute = Operation::rare(false, move |&[a, b, c, _]| {
            let selector = selectors.map_or(c, |selectors| selectors[c as usize & 3]);
            let byte = |index: u64| {
                let choice = selector >> (4 * index);
                let byte = ((b << 32 | a) >> (8 * (choice & 7))) as i8;
                u64::from(if choice & 8 == 0 { byte } else { byte >> 7 } as u8) << (8 * index)
            };
            byte(0) | byte(1) | byte(2) | byte(3)
        });
        if selectors.is_some() { permute } else { permute.or_on(&[U32; 4], "bytes_of(a, b, c)") }
    }

    /// `lop3`: any function of three bits, by its table.
    pub(super) fn look_up(&mut self, operands: &[Operand<'_>]) -> Result<()> {
        let (ty, combination) = (self.ty("b32")?, self.one_of("and or"));
        let [to, a, b, c, table] = if combination.is_some() {
            exactly(&exactly::<6>(operands)?[..5])
        } else {
            exactly(operands)
        }?;
        let (inputs, table) =
            ([self.read(a, ty)?, self.read(b, ty)?, self.read(c, ty)?], literal(table)?);
        let look_up = Operation::rare(false, move |&[a, b, c, _]| {
            let pick = |bits: u64, wanted: u64| if wanted & 1 == 1 { bits } else { !bits };
            let rows = (0..8).filter(|row| table >> row & 1 == 1);
            rows.fold(0, |all, row| all | pick(a, row >> 2) & pick(b, row >> 1) & pick(c, row))
        });
        let formula = format!("by_table<{}>(a, b, c)", table as u8);
        let value = self.compute(look_up.or_on(&[U32; 4], formula), &inputs);
        let [to, flag] = pair(to);
        if let Some(name) = combination {
            let (zero, other) = (self.word(0), self.read(&operands[5], Type::PREDICATE)?);
            let is_set = self.relate(Relation::Unequal, ty, value, zero);
            let combined = self.logic(name, is_set, other);
            self.assign(flag, Type::PREDICATE, combined)?;
        }
        self.assign(to, ty, value)
    }

    /// `and`, `or` or `xor`, as wide as `a`.
    pub(super) fn logic(&mut self, name: &str, a: Register, b: Register) -> Register {
        self.compute(logic(name, if self.is_wide(a) { Type::B64 } else { Type::B32 }), &[a, b])
    }

    /// The opposite of a predicate.
    pub(super) fn not(&mut self, predicate: Register) -> Register {
        let one = self.word(1);
        self.logic("xor", predicate, one)
    }

    pub(super) fn shift_right(&mut self, value: Register, count: u32) -> Register {
        if count == 0 {
            return value;
        }
        let ty = Type::new(Class::Unsigned, if self.is_wide(value) { 64 } else { 32 });
        let count = self.word(count);
        self.compute(shift_right(ty), &[value, count])
    }

    /// Joins values of `bits` each, the first at the bottom. There are two or four.
    pub(super) fn pack(&mut self, parts: &[Register], bits: u32) -> Register {
        if let [a, b, c, d] = *parts {
            let halves = [self.pack(&[a, b], bits), self.pack(&[c, d], bits)];
            return self.pack(&halves, 2 * bits);
        } else if bits == 32 {
            return self.compute(
                fast!(|a: u32, b: u32| -> u64 { a as u64 | (b as u64) << 32 })
                    .or("to<u64>(a) | to<u64>(b) << 32"),
                parts,
            );
        }
        let join = fast!(|a: u32, b: u32, bits: u32| -> u32 {
            a & !(!0 << (bits & 31)) | b << (bits & 31)
        })
        .or("a & ~(~0u << (c & 31)) | b << (c & 31)");
        let bits = self.word(bits);
        self.compute(join, &[parts[0], parts[1], bits])
    }
}
