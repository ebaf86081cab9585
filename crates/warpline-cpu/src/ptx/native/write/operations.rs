//! Operations, by their formulas.

use std::ops::Range;

use warpline_ptx::{Algebra, Number, Operation};

use super::Writer;
use super::values::{Value, literal, unsigned};
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;
use crate::ptx::native::rules::{Derived, Part};
use crate::ptx::native::traits::{passed, raw_formula};

/// The formula with expressions in place of its operands' letters.
fn applied(operation: &Operation, operands: &[String]) -> String {
    let formula = raw_formula(operation).or(operation.formula.as_deref()).unwrap_or_default();
    let bind = |((letter, operand), number): ((char, &String), &Number)| {
        format!("auto {letter} = as<{}>({operand}); ", format!("{number:?}").to_lowercase())
    };
    let bound: String = "abcd".chars().zip(operands).zip(&operation.types[1..]).map(bind).collect();
    format!("({{ {bound}as<{}>({formula}); }})", unsigned(operation.types[0].is_wide()))
}

impl Writer<'_> {
    /// Gives `None` for one that the interpreter has to compute.
    pub(super) fn compute(&mut self, operation: &Operation, step: &Step<'_>) -> Option<Value> {
        let (derived, is_wide) =
            (self.analysis.derive(operation, step)?, self.analysis.is_wide(step.outputs[0]));
        if derived.form.fixed().is_some() {
            return Some(Value::fixed(derived.form, is_wide));
        }
        let widths = step.outputs.iter().chain(&step.inputs).map(|&it| self.analysis.is_wide(it));
        operation
            .formula
            .as_ref()
            .filter(|_| widths.eq(operation.types.iter().map(|it| it.is_wide())))?;

        let gives_raw = raw_formula(operation).is_some();
        let ignores_nan = gives_raw || operation.algebra == Algebra::CompareReals;
        let passes_raw = self.analysis.traits.is_raw[step.outputs[0]];
        let operand = |(index, &name): (usize, _)| {
            let is_real = operation.types[1 + index] == Number::F32;
            if (is_real && ignores_nan) || (passes_raw && index < passed(step).len()) {
                self.stored(name)
            } else {
                self.read(name)
            }
        };
        let operands: Vec<_> = step.inputs.iter().enumerate().map(operand).collect();
        let value = match derived.form {
            Form::Affine(_) => Self::on_scalars(operation, &operands, derived, is_wide),
            _ => self.on_lanes(operation, &operands, &derived.form, is_wide),
        };
        Some(Value { is_raw: gives_raw, ..value })
    }

    fn on_scalars(
        operation: &Operation,
        operands: &[Value],
        derived: Derived,
        is_wide: bool,
    ) -> Value {
        let bases: Vec<_> = operands.iter().map(|it| it.scalars[0].clone()).collect();
        let mut base = applied(operation, &bases);
        if operation.algebra == Algebra::CompareReals {
            base = format!("({base} ^ {})", bases[2]);
        }
        let mut value = Value::scalar(derived.form, is_wide, base);
        if value.form.scalars()[1] {
            let part = |(operand, part): (&Value, Part)| match part {
                Part::Base => operand.scalars[0].clone(),
                Part::Slope(step) => {
                    format!("{} + {}", operand.scalars[1], literal(step as u64, operand.is_wide))
                }
            };
            let slopes: Vec<_> = operands.iter().zip(derived.slope).map(part).collect();
            value.scalars[1] = applied(operation, &slopes);
        }
        if let Some(operand) = derived.index.map(|it| &operands[it]) {
            let first = if operand.is_wide { 2 } else { 0 };
            value.scalars[2..].clone_from_slice(&operand.scalars[first..first + 2]);
        }
        value
    }

    fn on_lanes(
        &mut self,
        operation: &Operation,
        operands: &[Value],
        form: &Form,
        is_wide: bool,
    ) -> Value {
        let has_wide = operation.types.iter().any(|it| it.is_wide());
        let on = |writer: &Self, operands: &[Value], lanes: Range<usize>| {
            let pieces: Vec<_> =
                operands.iter().map(|it| writer.piece(it, lanes.clone())).collect();
            applied(operation, &pieces)
        };
        let flags = match operation.algebra {
            Algebra::Select => {
                let test = self.define(self.converted(&operands[2], &Form::Flags));
                return self.chosen(&test.scalars[0], &operands[0], &operands[1]);
            }
            Algebra::Compare(..) => {
                self.bits(has_wide, |writer, lanes| on(writer, operands, lanes))
            }
            Algebra::CompareReals => {
                let bits = self.bits(has_wide, |writer, lanes| on(writer, &operands[..2], lanes));
                format!("({bits} ^ {})", self.flags(&operands[2]))
            }
            _ if *form == Form::Flags => {
                applied(operation, &operands.iter().map(|it| self.flags(it)).collect::<Vec<_>>())
            }
            _ if has_wide && !is_wide => {
                return self.vectors(false, |writer, Range { start, end }| {
                    let [low, high] = [start..start.midpoint(end), start.midpoint(end)..end]
                        .map(|it| on(writer, operands, it));
                    format!("joined({low}, {high})")
                });
            }
            _ => return self.vectors(is_wide, |writer, lanes| on(writer, operands, lanes)),
        };
        Value::scalar(Form::Flags, false, flags)
    }
}
