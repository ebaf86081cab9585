//! Comparisons and choices.

use warpline_types::Result;

use super::operands::pair;
use super::{Decoder, exactly, lacking};
use crate::instruction::Register;
use crate::number::Format;
use crate::operation::{Algebra, Relation, by_type, fast};
use crate::text::body::Operand;
use crate::types::{Class, Type};

const NUMBERS: &str = "s32 u32 b32 f32 s64 u64 b64 f64 s16 u16 b16";
const ALL: &str = "s32 u32 b32 f32 s64 u64 b64 f64 s16 u16 b16 f16 f16x2 bf16 bf16x2";
const TESTS: &str = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan";

/// As `by_type`, for `f32` and `f64`.
macro_rules! by_real {
    ($is_wide:expr, $($closure:tt)*) => {
        match $is_wide {
            false => { type T = f32; fast!($($closure)*) }
            true => { type T = f64; fast!($($closure)*) }
        }
    };
}

impl Decoder<'_, '_> {
    /// Compares two integers whose upper bits agree with their type.
    pub(super) fn relate(
        &mut self,
        relation: Relation,
        ty: Type,
        a: Register,
        b: Register,
    ) -> Register {
        let operation = match relation {
            Relation::Equal => {
                by_type!(unsigned ty, |a: T, b: T| -> u32 { (a == b) as u32 }).or("equal(a, b)")
            }
            Relation::Unequal => {
                by_type!(unsigned ty, |a: T, b: T| -> u32 { (a != b) as u32 }).or("unequal(a, b)")
            }
            Relation::Less => by_type!(ty, |a: T, b: T| -> u32 { (a < b) as u32 }).or("less(a, b)"),
            Relation::AtMost => {
                by_type!(ty, |a: T, b: T| -> u32 { (a <= b) as u32 }).or("at_most(a, b)")
            }
        };
        self.compute(operation.is(Algebra::Compare(relation, ty.is_signed())), &[a, b])
    }

    pub(super) fn select(
        &mut self,
        test: Register,
        chosen: Register,
        otherwise: Register,
    ) -> Register {
        let ty = if self.is_wide(chosen) { Type::B64 } else { Type::B32 };
        let operation =
            by_type!(unsigned ty, |a: T, b: T, c: u32| -> T { if c != 0 { a } else { b } })
                .or("c ? a : b");
        self.compute(operation.is(Algebra::Select), &[chosen, otherwise, test])
    }

    fn test(&mut self, name: &str, ty: Type, [a, b]: [Register; 2]) -> Result<Register> {
        if ty.is_integer() {
            let is_unsigned = matches!(name, "lo" | "ls" | "hi" | "hs");
            let ty = if is_unsigned { Type::new(Class::Unsigned, ty.bits) } else { ty };
            let (a, b) = (self.extend(a, ty), self.extend(b, ty));
            return Ok(match name {
                "eq" => self.relate(Relation::Equal, ty, a, b),
                "ne" => self.relate(Relation::Unequal, ty, a, b),
                "lt" | "lo" => self.relate(Relation::Less, ty, a, b),
                "le" | "ls" => self.relate(Relation::AtMost, ty, a, b),
                "gt" | "hi" => self.relate(Relation::Less, ty, b, a),
                "ge" | "hs" => self.relate(Relation::AtMost, ty, b, a),
                _ => return lacking(format_args!("`.{name}` for integers")),
            });
        }
        let (a, b, is_wide) = (self.widen(a, ty), self.widen(b, ty), ty.is_wide());
        // A test that holds for NaN is the opposite of one that does not.
        let (ordered, is_opposite) = match name {
            "equ" => ("ne", true),
            "neu" => ("eq", true),
            "ltu" => ("ge", true),
            "leu" => ("gt", true),
            "gtu" => ("le", true),
            "geu" => ("lt", true),
            "nan" => ("num", true),
            _ => (name, false),
        };
        let flip = self.word(is_opposite.into());
        let inputs = if matches!(ordered, "gt" | "ge") { [b, a, flip] } else { [a, b, flip] };
        #[expect(clippy::double_comparisons, reason = "`!=` holds for NaN")]
        let operation = match ordered {
            "eq" => by_real!(is_wide, |a: T, b: T, flip: u32| -> u32 { (a == b) as u32 ^ flip })
                .or("equal(a, b)"),
            "ne" => {
                by_real!(is_wide, |a: T, b: T, flip: u32| -> u32 { (a < b || a > b) as u32 ^ flip })
                    .or("unequal(a, b)")
            }
            "lt" | "gt" => {
                by_real!(is_wide, |a: T, b: T, flip: u32| -> u32 { (a < b) as u32 ^ flip })
                    .or("less(a, b)")
            }
            "le" | "ge" => {
                by_real!(is_wide, |a: T, b: T, flip: u32| -> u32 { (a <= b) as u32 ^ flip })
                    .or("at_most(a, b)")
            }
            "num" => by_real!(is_wide, |a: T, b: T, flip: u32| -> u32 {
                (a <= b || a > b) as u32 ^ flip
            })
            .or("ordered(a, b)"),
            _ => return lacking(format_args!("`.{name}` for real numbers")),
        };
        Ok(self.compute(operation.is(Algebra::CompareReals), &inputs))
    }

    /// `setp`, or `set` if it `gives_number`.
    pub(super) fn compare(&mut self, gives_number: bool, operands: &[Operand<'_>]) -> Result<()> {
        let (name, combination) = (self.needs(TESTS)?, self.one_of("and or xor"));
        let result = if gives_number {
            self.ty("u32 s32 f32 u16 s16 f16 f16x2 bf16 bf16x2")?
        } else {
            Type::PREDICATE
        };
        let ty = self.ty(ALL)?;
        let [to, a, b] = match combination {
            Some(_) => exactly(&exactly::<4>(operands)?[..3]),
            None => exactly(operands),
        }?;
        let mut inputs = [self.read(a, ty)?, self.read(b, ty)?];
        if self.has("ftz") {
            inputs = inputs.map(|input| self.flush(input, ty));
        }
        let ([first, second], single) = (pair(to), Type::new(ty.class, ty.bits));
        let mut tests = vec![self.test(name, single, inputs)?];
        if ty.is_pair {
            let upper = inputs.map(|input| self.shift_right(input, 16));
            tests.push(self.test(name, single, upper)?);
        } else if !matches!(second, Operand::Sink) {
            tests.push(self.not(tests[0]));
        }
        if let Some(combination) = combination {
            let other = self.read(&operands[3], Type::PREDICATE)?;
            tests.iter_mut().for_each(|test| *test = self.logic(combination, *test, other));
        }
        if !gives_number {
            return [first, second]
                .iter()
                .zip(tests)
                .try_for_each(|(to, it)| self.assign(to, result, it));
        }
        let truth = self.word(result.format().map_or(u32::MAX, |format| format.one() as u32));
        let zero = self.word(0);
        tests.iter_mut().for_each(|test| *test = self.select(*test, truth, zero));
        let value = if ty.is_pair { self.pack(&tests, 16) } else { tests[0] };
        self.assign(to, result, value)
    }

    /// `selp`, or `slct` if it goes `by_sign`.
    pub(super) fn choose(&mut self, by_sign: bool, operands: &[Operand<'_>]) -> Result<()> {
        let ([to, a, b, c], ty) = (exactly(operands)?, self.ty(NUMBERS)?);
        let (a, b) = (self.read(a, ty)?, self.read(b, ty)?);
        let test = if by_sign {
            let number = self.ty("s32 f32")?;
            let (c, zero) = (self.read(c, number)?, self.word(0));
            let c = if self.has("ftz") { self.flush(c, number) } else { c };
            self.test("ge", number, [c, zero])?
        } else {
            self.read(c, Type::PREDICATE)?
        };
        let value = self.select(test, a, b);
        self.assign(to, ty, value)
    }

    /// `testp`.
    pub(super) fn classify(&mut self, operands: &[Operand<'_>]) -> Result<()> {
        let name = self.needs("finite infinite number notanumber normal subnormal")?;
        let ([to, a], ty) = (exactly(operands)?, self.ty("f32 f64")?);
        // Zero counts as normal.
        let test: fn(f64, bool) -> bool = match name {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            "normal" => |value, is_subnormal| value.is_finite() && !is_subnormal,
            _ => |_, is_subnormal| is_subnormal,
        };
        let (a, format) = (self.read(a, ty)?, ty.format().unwrap_or(Format::F32));
        let value = self.rarely(false, &[a], move |&[a, ..]| {
            test(format.to_f64(a), format.flush(a) != a).into()
        });
        self.assign(to, Type::PREDICATE, value)
    }
}
