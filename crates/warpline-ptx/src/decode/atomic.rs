//! Atomic operations.

use warpline_types::Result;

use super::operands::Fit;
use super::real::{Exact, extreme};
use super::{Decoder, exactly, lacking};
use crate::instruction::{Action, Atomic, Change, Ordering, Update};
use crate::number::quick::{canonical, flush};
use crate::number::{Format, Rounding};
use crate::operation::Number;
use crate::text::body::Operand;
use crate::types::{Space, Type};

pub(super) const REDUCTIONS: &str = "add min max and or xor inc dec";
pub(super) const TYPES: &str = "u32 s32 b32 f32 u64 s64 b64 f64 b16 f16 f16x2 bf16 bf16x2 b128";

pub(super) fn atomic(name: &str, ty: Type, space: Space) -> Result<Atomic> {
    let of_integers = |combine: fn(i128, i128) -> i128| -> Update {
        Box::new(move |old, b, _, _| combine(ty.integer(old as u64), ty.integer(b as u64)) as u128)
    };
    let update: Update = match (name, ty.format()) {
        ("exch", None) => Box::new(|_, b, _, _| b),
        ("cas", None) => {
            let mask = u128::MAX >> (128 - ty.bits);
            Box::new(move |old, b, c, _| if old == b & mask { c } else { old })
        }
        (_, None) if ty.bits == 128 => return lacking("this operation on 128 bits"),
        ("add", None) => of_integers(|a, b| a + b),
        ("min", None) => of_integers(i128::min),
        ("max", None) => of_integers(i128::max),
        ("and", None) => of_integers(|a, b| a & b),
        ("or", None) => of_integers(|a, b| a | b),
        ("xor", None) => of_integers(|a, b| a ^ b),
        ("inc", None) => of_integers(|old, most| if old >= most { 0 } else { old + 1 }),
        ("dec", None) => {
            of_integers(|old, most| if old == 0 || old > most { most } else { old - 1 })
        }
        ("add", Some(Format::F32)) => Box::new(|old, b, _, is_global| {
            let (old, b) = (f32::from_bits(old as u32), f32::from_bits(b as u32));
            // Only in global memory do subnormal numbers count as zero.
            canonical(if is_global { flush(flush(old) + flush(b)) } else { old + b })
                .to_bits()
                .into()
        }),
        ("add", Some(format)) => Box::new(move |old, b, _, _| {
            let add = |operands| Exact::Add.apply(format, Rounding::Even, operands);
            ty.map([old as u64, b as u64, 0], add).into()
        }),
        ("min" | "max", Some(format)) if ty.bits == 16 => {
            let is_min = name == "min";
            Box::new(move |old, b, _, _| {
                ty.map([old as u64, b as u64, 0], |[a, b, _]| extreme(format, is_min, false, a, b))
                    .into()
            })
        }
        _ => return lacking(format_args!("`.{name}` for this type")),
    };
    let change = match name {
        "exch" => Change::Exchange,
        "cas" => Change::Swap,
        _ => Change::Combine,
    };
    let (bytes, formula) = (ty.bytes() as usize, formula(name, ty));
    Ok(Atomic { space, bytes, update, formula, change, ordering: Ordering::RELAXED })
}

fn formula(name: &str, ty: Type) -> Option<(Number, &'static str)> {
    let number = match (ty.format(), ty.is_signed(), ty.bits) {
        (None, false, 32) => Number::U32,
        (None, true, 32) => Number::I32,
        (None, false, 64) => Number::U64,
        (None, true, 64) => Number::I64,
        (Some(Format::F32), ..) => {
            let sum = "canonical(is_global ? flush(flush(a) + flush(b)) : a + b)";
            return Some((Number::F32, sum));
        }
        (Some(Format::F64), ..) => return Some((Number::F64, "sum_in_order(a, b)")),
        _ => return None,
    };
    let formula = match name {
        "exch" => "b",
        "cas" => "a == b ? c : a",
        "add" => "a + b",
        "min" => "a < b ? a : b",
        "max" => "a > b ? a : b",
        "and" => "a & b",
        "or" => "a | b",
        "xor" => "a ^ b",
        "inc" => "a >= b ? 0 : a + 1",
        _ => "a == 0 || a > b ? b : a - 1",
    };
    Some((number, formula))
}

impl<'m> Decoder<'_, 'm> {
    /// `atom` if it `gives_old`, and else `red`. Each element of a vector is atomic on its own.
    pub(super) fn atomic(&mut self, gives_old: bool, operands: &[Operand<'m>]) -> Result<()> {
        let (operands, barrier) = self.with_barrier(operands)?;
        let operands = self.without_hints(operands);
        self.ignore("noftz");
        let ordering = self.ordering_or(Ordering::RELAXED);
        let name = self.one_of("exch cas").map_or_else(|| self.needs(REDUCTIONS), Ok)?;
        let (count, ty, space) = (self.vector(), self.ty(TYPES)?, self.space());
        let (to, address, values) = match (gives_old, name) {
            (true, "cas") => exactly::<4>(operands).map(|it| (&it[0], &it[1], &it[2..])),
            (true, _) => exactly::<3>(operands).map(|it| (&it[0], &it[1], &it[2..])),
            (false, _) => exactly::<2>(operands).map(|it| (&Operand::Sink, &it[0], &it[1..])),
        }?;
        let (space, address) = self.whole_address(address, space)?;
        let (first, second) = (&values[0], &values[values.len() - 1]);
        let is_kept = !matches!(to, Operand::Sink);
        if ty.bits == 128 {
            let inputs = [&[address][..], &self.halves(first)?, &self.halves(second)?].concat();
            let old = if is_kept { self.halves(to)?.to_vec() } else { Vec::new() };
            self.emit(
                Action::Atomic(Atomic { ordering, ..atomic(name, ty, space)? }),
                &inputs,
                &old,
            );
            return Ok(());
        }
        let first = self.read_vector(first, count, ty, Fit::Exact)?;
        let second = self.read_vector(second, count, ty, Fit::Exact)?;
        let mut old = Vec::new();
        for index in 0..count {
            let inputs =
                [self.plus(address, index as i64 * ty.bytes() as i64), first[index], second[index]];
            let action = Action::Atomic(Atomic { ordering, ..atomic(name, ty, space)? });
            old.extend(self.results(action, &inputs, is_kept.into(), ty.is_wide()));
        }
        if is_kept {
            self.assign_vector(to, ty, &old, Fit::Exact)?;
        }
        self.complete(barrier, space, ty.bytes() as u32)
    }
}
