//! Reads and writes operands, and checks that registers have the sizes that instructions need.

use warpline_types::Result;

use super::names::{Meaning, Registers};
use super::{Decoder, malformed};
use crate::instruction::{Action, Origin, Register};
use crate::operation::{Algebra, by_type, fast};
use crate::text::body::{Name, Operand};
use crate::text::lexer::short;
use crate::types::{Class, Space, Type};

/// An address, in the parts that a load or a store takes.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub space: Space,
    pub base: Register,
    pub offset: i64,
}

/// Whether a register may be wider than the instruction's type, as in loads, stores and conversions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Exact,
    Wider,
}

/// The one element of `{a}`, or else the operand.
fn unwrapped<'o, 't>(operand: &'o Operand<'t>) -> &'o Operand<'t> {
    match operand {
        Operand::Vector(elements) if elements.len() == 1 => &elements[0],
        _ => operand,
    }
}

/// The two results of `a|b`. Without the second, that is `_`.
pub(super) fn pair<'o, 't>(operand: &'o Operand<'t>) -> [&'o Operand<'t>; 2] {
    match operand {
        Operand::Pair(both) => [&both[0], &both[1]],
        _ => [operand, &Operand::Sink],
    }
}

pub(super) fn literal(operand: &Operand<'_>) -> Result<u64> {
    match operand {
        Operand::Constant(constant) => constant.integer(),
        _ => None,
    }
    .map_or_else(|| malformed("an operand must be an integer constant"), Ok)
}

fn check_fit(name: &Name<'_>, found: Type, wanted: Type, fit: Fit) -> Result<()> {
    let (has, needs) = (found.width(), wanted.width());
    if has == needs || (fit == Fit::Wider && has > needs && has <= 64 && needs > 1) {
        return Ok(());
    }
    let words = |bits| if bits == 1 { "a predicate".to_owned() } else { format!("{bits} bits") };
    let (name, has, needs) = (short(name.text), words(has), words(needs));
    malformed(format_args!("`{name}` holds {has}, where the instruction needs {needs}"))
}

impl<'m> Decoder<'_, 'm> {
    /// The register that a name and its part mean. Of 128 bits, that is the lower half.
    fn lane(&mut self, name: &Name<'_>, registers: Registers, number: u64) -> Result<Register> {
        let lane = match name.part {
            None if registers.lanes == 1 => Some(0),
            None => None,
            Some(part) => "xyzw".find(part).or("rgba".find(part)).filter(|_| part.len() == 1),
        };
        match lane.filter(|&lane| (lane as u64) < registers.lanes && name.index.is_none()) {
            Some(lane) => Ok(self.register(registers, number, lane)),
            None => malformed(format_args!("`{}` is not one value here", short(name.text))),
        }
    }

    pub(super) fn read(&mut self, operand: &Operand<'_>, ty: Type) -> Result<Register> {
        self.read_as(operand, ty, Fit::Exact)
    }

    pub(super) fn read_all(&mut self, operands: &[Operand<'_>], ty: Type) -> Result<Vec<Register>> {
        operands.iter().map(|operand| self.read(operand, ty)).collect()
    }

    pub(super) fn read_as(
        &mut self,
        operand: &Operand<'_>,
        ty: Type,
        fit: Fit,
    ) -> Result<Register> {
        let name = match unwrapped(operand) {
            Operand::Name(name) => name,
            Operand::Constant(constant) => match constant.bits(ty) {
                Some(bits) => return Ok(self.constant(ty.is_wide(), bits)),
                None => return malformed("a constant does not have the instruction's type"),
            },
            _ => return malformed("an operand must be a register or a constant"),
        };
        if let Meaning::Register(registers, _) = self.resolve_quietly(name)? {
            check_fit(name, registers.ty, ty, fit)?;
        }
        let Address { base, offset, .. } = self.named_address(name, Space::Generic)?;
        let value = self.resize(base, false, ty.is_wide());
        let value = self.plus(value, offset);
        match name.is_negated {
            false => Ok(value),
            true if ty.class == Class::Predicate => Ok(self.not(value)),
            true => malformed(format_args!("`{}` cannot be negated here", short(name.text))),
        }
    }

    /// As `resolve`, but takes back what reading a special register has emitted.
    fn resolve_quietly(&mut self, name: &Name<'_>) -> Result<Meaning> {
        let count = self.function.instructions.len();
        let meaning = self.resolve(name);
        self.function.instructions.truncate(count);
        meaning
    }

    /// The type that a register was declared with.
    pub(super) fn type_of(&mut self, operand: &Operand<'_>) -> Option<Type> {
        let Operand::Name(name) = unwrapped(operand) else { return None };
        match self.resolve_quietly(name) {
            Ok(Meaning::Register(registers, _)) => Some(registers.ty),
            _ => None,
        }
    }

    /// How many elements a vector has, or 1.
    pub(super) fn lanes_of(&mut self, operand: &Operand<'_>) -> usize {
        match operand {
            Operand::Vector(elements) => elements.len(),
            Operand::Name(name) if name.part.is_none() => match self.resolve_quietly(name) {
                Ok(Meaning::Register(registers, _)) => registers.lanes as usize,
                _ => 1,
            },
            _ => 1,
        }
    }

    /// The two halves of a register of 128 bits.
    pub(super) fn halves(&mut self, operand: &Operand<'_>) -> Result<[Register; 2]> {
        if let Operand::Name(name) = unwrapped(operand)
            && let Meaning::Register(registers, number) = self.resolve(name)?
            && (registers.ty.bits, registers.lanes) == (128, 1)
        {
            return Ok([0, 1].map(|half| self.register(registers, number, half)));
        }
        malformed("an operand must be a register of 128 bits")
    }

    pub(super) fn assign(&mut self, to: &Operand<'_>, ty: Type, value: Register) -> Result<()> {
        self.assign_as(to, ty, value, Fit::Exact)
    }

    /// Nothing may read `value` after this. A wider register gets it with the sign of `ty`.
    pub(super) fn assign_as(
        &mut self,
        to: &Operand<'_>,
        ty: Type,
        mut value: Register,
        fit: Fit,
    ) -> Result<()> {
        let (name, meaning) = match unwrapped(to) {
            Operand::Sink => return Ok(()),
            Operand::Name(name) if !name.is_negated && name.displacement == 0 => {
                (name, self.resolve(name)?)
            }
            _ => return malformed("a result must go to a register"),
        };
        let Meaning::Register(registers, number) = meaning else {
            return malformed(format_args!("`{}` cannot be written", short(name.text)));
        };
        check_fit(name, registers.ty, ty, fit)?;
        if registers.ty.width() > ty.width() {
            value = self.extend(value, ty);
        }
        let (to, is_wide) = (self.lane(name, registers, number)?, registers.ty.is_wide());
        let value = self.resize(value, ty.is_signed(), is_wide);
        self.set(to, value);
        Ok(())
    }

    /// Nothing may read `value` after this, unless the text names it.
    pub(super) fn set(&mut self, to: Register, value: Register) {
        let last = self.function.instructions.last_mut().filter(|it| !it.outputs.contains(&to));
        match last.and_then(|last| last.outputs.iter_mut().find(|output| **output == value)) {
            Some(output) if self.is_temporary[value as usize] => *output = to,
            _ => {
                let ty = if self.is_wide(to) { Type::B64 } else { Type::B32 };
                let value = self.resize(value, false, ty.is_wide());
                let copy = by_type!(unsigned ty, |a: T| -> T { a }).or("a").is(Algebra::Copy);
                self.emit(Action::Compute(copy), &[value], &[to]);
            }
        }
    }

    /// The elements of a vector: those in braces, or the lanes of a register.
    pub(super) fn elements(
        &mut self,
        operand: &Operand<'m>,
        count: usize,
    ) -> Result<Vec<Operand<'m>>> {
        match operand {
            Operand::Vector(elements) if elements.len() == count => Ok(elements.clone()),
            Operand::Name(_) | Operand::Constant(_) | Operand::Sink if count == 1 => {
                Ok(vec![operand.clone()])
            }
            Operand::Name(name) if name.part.is_none() && count <= 4 => {
                let parts = ["x", "y", "z", "w"][..count].iter();
                Ok(parts.map(|&part| Operand::Name(Name { part: Some(part), ..*name })).collect())
            }
            _ => malformed(format_args!("an operand must be a vector of {count}")),
        }
    }

    pub(super) fn read_vector(
        &mut self,
        operand: &Operand<'m>,
        count: usize,
        ty: Type,
        fit: Fit,
    ) -> Result<Vec<Register>> {
        self.elements(operand, count)?.iter().map(|it| self.read_as(it, ty, fit)).collect()
    }

    pub(super) fn assign_vector(
        &mut self,
        to: &Operand<'m>,
        ty: Type,
        values: &[Register],
        fit: Fit,
    ) -> Result<()> {
        let elements = self.elements(to, values.len())?;
        elements.iter().zip(values).try_for_each(|(to, &value)| self.assign_as(to, ty, value, fit))
    }

    /// Reads `[a]` for an instruction that names `space`. A variable brings its own.
    pub(super) fn address(&mut self, operand: &Operand<'_>, space: Space) -> Result<Address> {
        let address = match operand {
            Operand::Address(inner) if inner.len() == 1 => &inner[0],
            Operand::Name(Name { index: Some(_), .. }) => operand,
            _ => return malformed("an operand must be an address in brackets"),
        };
        match address {
            Operand::Name(name) if !name.is_negated => self.named_address(name, space),
            _ => Ok(Address { space, base: self.read(address, Type::B64)?, offset: 0 }),
        }
    }

    /// As `address`, in one register.
    pub(super) fn whole_address(
        &mut self,
        operand: &Operand<'_>,
        space: Space,
    ) -> Result<(Space, Register)> {
        let Address { space, base, offset } = self.address(operand, space)?;
        Ok((space, self.plus(base, offset)))
    }

    fn named_address(&mut self, name: &Name<'_>, space: Space) -> Result<Address> {
        let offset = name.displacement;
        Ok(match self.resolve(name)? {
            Meaning::Value(base) => Address { space, base, offset },
            Meaning::Register(registers, number) => {
                Address { space, base: self.lane(name, registers, number)?, offset }
            }
            Meaning::Memory(memory) => {
                let is_argument = (space, memory.space) == (Space::Parameter, Space::Local);
                if space != memory.space && space != Space::Generic && !is_argument {
                    return malformed(format_args!("`{}` is in another space", short(name.text)));
                }
                let skipped = name.index.unwrap_or(0).wrapping_mul(memory.element_bytes as i64);
                let base = self.fixed(true, memory.address);
                Address { space: memory.space, base, offset: offset.wrapping_add(skipped) }
            }
        })
    }

    /// Gives a value 32 or 64 bits.
    pub(super) fn resize(&mut self, value: Register, is_signed: bool, is_wide: bool) -> Register {
        let kind = self.function.registers[value as usize];
        let operation = match (kind.origin, is_wide, is_signed) {
            _ if kind.is_wide == is_wide => return value,
            (Origin::Constant(bits), false, _) => return self.constant(false, bits),
            (Origin::Special(_), false, _) => return self.fixed(false, kind.origin),
            (_, false, _) => fast!(|a: u64| -> u32 { a as u32 }).or("to<u32>(a)").is(Algebra::Copy),
            (_, true, false) => {
                fast!(|a: u32| -> u64 { a as u64 }).or("to<u64>(a)").is(Algebra::Extend(false))
            }
            (_, true, true) => {
                fast!(|a: i32| -> i64 { a as i64 }).or("to<i64>(a)").is(Algebra::Extend(true))
            }
        };
        self.compute(operation, &[value])
    }

    /// Makes the upper bits of a value that is narrower than its register agree with its type.
    pub(super) fn extend(&mut self, value: Register, ty: Type) -> Register {
        if ty.width() >= 32 {
            return value;
        }
        let unused = self.word(32 - ty.width());
        let operation = match ty.is_signed() {
            true => fast!(|a: i32, unused: u32| -> i32 { a << (unused & 31) >> (unused & 31) }),
            false => fast!(|a: u32, unused: u32| -> u32 { a << (unused & 31) >> (unused & 31) }),
        };
        self.compute(operation.or("right(left(a, b), b)"), &[value, unused])
    }

    /// Reads an integer, with its upper bits as `extend` makes them.
    pub(super) fn read_extended(&mut self, operand: &Operand<'_>, ty: Type) -> Result<Register> {
        self.read(operand, ty).map(|value| self.extend(value, ty))
    }
}
