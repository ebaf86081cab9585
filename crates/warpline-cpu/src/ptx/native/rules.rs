//! The form of an operation's result, from those of its operands.
//!
//! A line's base is the first lane's value, so the operation's own formula gives it from the operands'
//! bases. Likewise for the scalar of a slope. Only the patterns need rules.

use warpline_ptx::{Algebra, Operation, WARP};

use super::forms::{Affine, Form, Index, Known, Line, Pattern, fit, low};

/// What the formula takes for an operand, to give the result's slope.
#[derive(Clone, Copy, Default)]
pub enum Part {
    #[default]
    Base,
    /// Its slope, plus this.
    Slope(i64),
}

pub struct Derived {
    pub form: Form,
    pub slope: [Part; 3],
    /// The operand whose index the result has. One that has none becomes the index, with a base of 0.
    pub index: Option<usize>,
}

impl From<Form> for Derived {
    fn from(form: Form) -> Self {
        Self { form, slope: Default::default(), index: None }
    }
}

/// `widths` tells whether each operand has 64 bits, and `is_wide` whether the result has.
pub fn derive(
    operation: &Operation,
    operands: &[&Form],
    widths: &[bool],
    is_wide: bool,
) -> Derived {
    let is_logic = matches!(operation.algebra, Algebra::And | Algebra::Or | Algebra::Xor);
    let is_flag = match operation.algebra {
        Algebra::Compare(..) | Algebra::CompareReals => true,
        Algebra::Select => operands[..2].iter().all(|it| it.is_flag()),
        algebra => (is_logic || algebra == Algebra::Copy) && operands.iter().all(|it| it.is_flag()),
    };
    let affine: Option<Vec<_>> = operands.iter().map(|it| it.affine()).collect();
    let found = affine.and_then(|all| Rules { operation, all, widths, is_wide, is_flag }.apply());
    found.unwrap_or_else(|| if is_flag { Form::Flags } else { Form::Lanes }.into())
}

struct Rules<'r> {
    operation: &'r Operation,
    all: Vec<&'r Affine>,
    widths: &'r [bool],
    is_wide: bool,
    is_flag: bool,
}

impl Rules<'_> {
    /// The operation's result, for the operands that `value` gives.
    fn run(&self, value: impl Fn(&Affine) -> u64) -> u64 {
        let operand = |index: usize| Some(fit(value(self.all.get(index)?), self.widths[index]));
        (self.operation.scalar)(&[0, 1, 2, 3].map(|index| operand(index).unwrap_or(0)))
    }

    fn apply(&self) -> Option<Derived> {
        let (all, algebra) = (&*self.all, self.operation.algebra);
        if all.iter().all(|it| it.is_rigid() && it.known.bits == 64) {
            let value = |lane| self.run(|it| it.low_at(64, lane));
            return Some(Form::constant(self.is_wide, value).into());
        } else if all.iter().all(|it| it.is_uniform()) {
            return Some(self.with(Line::default(), None).into());
        }
        let constant = |index: usize| all[index].is_uniform() && all[index].known.bits == 64;
        match algebra {
            Algebra::Copy if self.is_wide || all[0].index.is_none() => self.linear(&[1], &[0]),
            Algebra::Add => self.linear(&[1, 1], &[0, 1]),
            Algebra::Subtract => self.linear(&[1, -1], &[0, 1]),
            Algebra::Extend(is_signed) => self.extended(0, is_signed),
            Algebra::MultiplyWide(is_signed) => self.extended(self.factor()?, is_signed),
            Algebra::Multiply => self.scaled(self.factor()?),
            Algebra::ShiftLeft if all[1].is_uniform() => self.scaled(0),
            Algebra::Select if all[2].is_uniform() && all[0].index.is_none() => {
                let form = Form::Affine(all[0].clone()).join(&Form::Affine(all[1].clone()));
                let slope = [Part::Slope(0), Part::Slope(0), Part::Base];
                form.affine().is_some().then_some(Derived { form, slope, index: None })
            }
            Algebra::And
                if constant(1)
                    && all[0].is_rigid()
                    && low(all[1].known.value, all[0].known.bits) == all[1].known.value =>
            {
                let value = |lane| self.run(|it| it.low_at(64, lane));
                Some(Form::constant(self.is_wide, value).into())
            }
            Algebra::ShiftRight if constant(1) => self.bitwise(&all[..1]),
            Algebra::And | Algebra::Or | Algebra::Xor => self.bitwise(all),
            // Where the unknown bits differ, those decide for all lanes.
            Algebra::Compare(..) => self.bitwise(all).filter(|it| it.form.is_uniform()),
            _ => None,
        }
    }

    fn with(&self, line: Line, index: Option<Index>) -> Form {
        let [a, b, c] =
            [0, 1, 2].map(|it| self.all.get(it).map_or(Known::new(64, 0, true), |it| it.known));
        let count = if b.bits == 64 { b.value.min(64) as u32 } else { 0 };
        let of_product = || (a.bits + b.zeros()).min(b.bits + a.zeros());
        let bits = match self.operation.algebra {
            Algebra::Copy | Algebra::Extend(_) => a.bits,
            Algebra::Add | Algebra::Subtract | Algebra::Or | Algebra::Xor => a.bits.min(b.bits),
            Algebra::And => a.bits.min(b.bits).max(a.zeros()).max(b.zeros()),
            Algebra::Multiply | Algebra::MultiplyWide(_) => of_product().min(c.bits),
            Algebra::ShiftLeft if b.bits == 64 => a.bits + count,
            Algebra::ShiftLeft => a.zeros(),
            Algebra::ShiftRight if b.bits == 64 => a.bits.saturating_sub(count),
            Algebra::Select => {
                let known = a.join(b);
                return Form::Affine(Affine { line, index, known, is_flag: self.is_flag });
            }
            _ => 0,
        };
        let known = Known::new(bits, self.run(|it| it.known.value), self.is_wide);
        Form::Affine(Affine { line, index, known, is_flag: self.is_flag })
    }

    /// The factor of a product that is not the same in all lanes, or the first. The other must be.
    fn factor(&self) -> Option<usize> {
        [0, 1].into_iter().find(|&it| self.all[1 - it].is_uniform())
    }

    /// The sum of some operands, each times its factor.
    fn linear(&self, factors: &[i64], terms: &[usize]) -> Option<Derived> {
        let (mut slope, mut parts, mut index) = (Pattern::default(), [Part::Base; 3], None);
        for (&term, &factor) in terms.iter().zip(factors) {
            (slope, parts[term]) = (slope.either(&self.all[term].line.slope)?, Part::Slope(0));
            if let Some(own) = &self.all[term].index {
                let scaled = Index { scale: own.scale.wrapping_mul(factor), ..own.clone() };
                index.replace((term, scaled)).is_none().then_some(())?;
            }
        }
        let offsets = Pattern::of(self.is_wide, |lane| {
            let term = |(&term, &factor): (&usize, &i64)| {
                self.all[term].line.offsets.at(lane).wrapping_mul(factor as u64)
            };
            terms.iter().zip(factors).map(term).fold(0, u64::wrapping_add)
        });
        let (from, index) = index.unzip();
        Some(Derived { form: self.with(Line { offsets, slope }, index), slope: parts, index: from })
    }

    /// What an operand is multiplied by, if that is known.
    fn multiplier(&self, of: usize) -> Option<i64> {
        let Some(other) = self.all.get(1 - of) else { return Some(1) };
        let mut operands = [0; 4];
        (operands[of], operands[1 - of]) = (1, other.known.value);
        (other.known.bits == 64).then(|| (self.operation.scalar)(&operands) as i64)
    }

    /// An operand times a uniform value, plus the third if there is one.
    fn scaled(&self, of: usize) -> Option<Derived> {
        let terms = &[of, 2][..1 + self.all.len() / 3];
        if let Some(multiplier) = self.multiplier(of) {
            return self.linear(&[multiplier, 1], terms);
        }
        // The offsets become a slope.
        let Affine { line, index: None, .. } = self.all[of] else { return None };
        let gcd = |mut a: u64, mut b: u64| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        let step =
            i64::try_from(line.offsets.all().iter().map(|it| it.unsigned_abs()).fold(0, gcd))
                .ok()?;
        let steps =
            Pattern::of(self.is_wide, |lane| (line.offsets.all()[lane] / step.max(1)) as u64);
        let mut derived = self.linear(&[1], &terms[1..])?;
        let Form::Affine(sum) = &mut derived.form else { return None };
        sum.line.slope = steps.either(&line.slope)?.either(&sum.line.slope)?;
        derived.slope[of] = Part::Slope(step);
        Some(derived)
    }

    /// An operand of 32 bits made wide, and perhaps multiplied.
    fn extended(&self, of: usize, is_signed: bool) -> Option<Derived> {
        if shared_bits(&self.all[of..=of], 31).is_some() {
            return self.scaled(of);
        }
        let index =
            Index { line: self.all[of].line.clone(), is_signed, scale: self.multiplier(of)? };
        let affine =
            Affine { index: Some(index), known: Known::new(64, 0, true), ..Affine::default() };
        Some(Derived { index: Some(of), ..Form::Affine(affine).into() })
    }

    /// For an operation that keeps the known low bits of these operands apart from the others.
    fn bitwise(&self, varying: &[&Affine]) -> Option<Derived> {
        let bits = shared_bits(varying, if self.widths[0] { 63 } else { 31 })?;
        let is_count = |it: &Affine| !varying.iter().any(|other| std::ptr::eq(it, *other));
        let value = |lane| self.run(|it| it.low_at(if is_count(it) { 64 } else { bits }, lane));
        let line = Line { offsets: Pattern::of(self.is_wide, value), ..Line::default() };
        Some(self.with(line, None).into())
    }
}

/// How many low bits, up to `most`, are known in all of these, if the lanes of each share all higher bits.
fn shared_bits(all: &[&Affine], most: u32) -> Option<u32> {
    let bits = all.iter().map(|it| it.known.bits).fold(most, u32::min);
    let stays =
        |it: &&Affine| it.is_rigid() && (0..WARP).all(|lane| it.low_at(bits, lane) >> bits == 0);
    all.iter().all(stays).then_some(bits)
}
