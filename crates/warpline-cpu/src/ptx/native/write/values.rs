//! Values as expressions of C++. All are unsigned, and a vector covers a *piece* of the warp's lanes.

use std::fmt::Display;
use std::ops::Range;

use super::{Writer, emit};
use crate::ptx::native::flow::Name;
use crate::ptx::native::forms::{Affine, Form, Line, Pattern, fit};
use crate::ptx::native::layout::Place;

#[derive(Clone)]
pub struct Value {
    pub form: Form,
    pub is_wide: bool,
    /// See [`Traits::is_raw`](crate::ptx::native::traits::Traits::is_raw).
    pub is_raw: bool,
    /// As in [`Form`]. Those that it lacks are constants.
    pub scalars: [String; 4],
    pub pieces: Vec<String>,
}

pub fn unsigned(is_wide: bool) -> &'static str {
    if is_wide { "u64" } else { "u32" }
}

pub fn literal(value: u64, is_wide: bool) -> String {
    format!("{}{}", fit(value, is_wide), if is_wide { "ull" } else { "u" })
}

pub fn list<T: Display>(all: impl IntoIterator<Item = T>) -> String {
    all.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

impl Value {
    /// One with nothing but its constants.
    pub fn fixed(form: Form, is_wide: bool) -> Self {
        let base = form.affine().map_or(0, |it| it.known.value);
        let scalars = [literal(base, is_wide), literal(0, is_wide), "0u".into(), "0u".into()];
        Self { form, is_wide, is_raw: false, scalars, pieces: Vec::new() }
    }

    pub fn scalar(form: Form, is_wide: bool, first: String) -> Self {
        let mut value = Self::fixed(form, is_wide);
        if value.form.scalars()[0] {
            value.scalars[0] = first;
        }
        value
    }

    /// The expressions that are not constants.
    fn parts(&self) -> impl Iterator<Item = &String> {
        self.scalars
            .iter()
            .zip(self.form.scalars())
            .filter(|it| it.1)
            .map(|it| it.0)
            .chain(&self.pieces)
    }

    fn map(mut self, mut change: impl FnMut(&str) -> String) -> Self {
        let scalars =
            self.scalars.iter_mut().zip(self.form.scalars()).filter(|it| it.1).map(|it| it.0);
        scalars.chain(&mut self.pieces).for_each(|part| *part = change(part));
        self
    }

    /// With the NaN that a GPU gives.
    pub fn exact(self) -> Self {
        // Flags are no NaN.
        match self.is_raw && !self.form.is_flag() {
            true => Self { is_raw: false, ..self.map(|part| format!("canonical({part})")) },
            false => Self { is_raw: false, ..self },
        }
    }
}

impl Writer<'_> {
    /// The lanes of each piece.
    pub(super) fn pieces(&self, is_wide: bool) -> Vec<Range<usize>> {
        let count = self.analysis.setting.piece(is_wide);
        (0..self.layout.lanes).step_by(count).map(|first| first..first + count).collect()
    }

    pub(super) fn vectors(
        &self,
        is_wide: bool,
        piece: impl Fn(&Self, Range<usize>) -> String,
    ) -> Value {
        let pieces = self.pieces(is_wide).into_iter().map(|lanes| piece(self, lanes)).collect();
        Value { pieces, ..Value::fixed(Form::Lanes, is_wide) }
    }

    /// Joins the bits that a test gives for each piece.
    pub(super) fn bits(
        &self,
        is_wide: bool,
        test: impl Fn(&Self, Range<usize>) -> String,
    ) -> String {
        let each =
            |lanes: Range<usize>| format!("{} << {}", test(self, lanes.clone()), lanes.start);
        format!("({})", self.pieces(is_wide).into_iter().map(each).collect::<Vec<_>>().join(" | "))
    }

    /// Each part of a form, with its type and its distance in bytes from the first.
    fn parts(
        &self,
        form: &Form,
        is_wide: bool,
        mut part: impl FnMut(&str, usize) -> String,
    ) -> Value {
        let mut value = Value::fixed(form.clone(), is_wide);
        for (index, _) in form.scalars().into_iter().enumerate().filter(|it| it.1) {
            value.scalars[index] = part(unsigned(is_wide && index < 2), 8 * index);
        }
        if *form == Form::Lanes {
            let ty = format!("Piece<{}>", unsigned(is_wide));
            let offsets =
                (0..self.pieces(is_wide).len()).map(|it| it * self.analysis.setting.vector_bytes);
            value.pieces = offsets.map(|offset| part(&ty, offset)).collect();
        }
        value
    }

    /// New variables.
    pub(super) fn declare(&mut self, form: Form, is_wide: bool) -> Value {
        let (name, mut text) = (self.name(), String::new());
        let value = self.parts(&form, is_wide, |ty, offset| {
            text += &format!("{ty} {name}_{offset} = {{}}; ");
            format!("{name}_{offset}")
        });
        emit!(self, "{text}");
        value
    }

    /// Evaluates a value now.
    pub(super) fn define(&mut self, value: Value) -> Value {
        value.map(|part| {
            let name = self.name();
            emit!(self, "auto {name} = {part};");
            name
        })
    }

    /// Both have one form.
    pub(super) fn set(&mut self, to: &Value, from: &Value) {
        to.parts().zip(from.parts()).for_each(|(to, from)| emit!(self, "{to} = {from};"));
    }

    /// The value at a place, counted from the pointer `words`.
    pub(super) fn found_at(&self, words: &str, place: &Place) -> Value {
        let Place { form, is_wide, word, .. } = place;
        self.parts(form, *is_wide, |ty, offset| {
            format!("(*({ty}*)({words} + {}))", word + offset / 8)
        })
    }

    pub(super) fn put(&mut self, words: &str, place: &Place, value: &Value) {
        self.set(&self.found_at(words, place), &self.converted(value, &place.form));
    }

    /// A variable as it is held.
    pub(super) fn stored(&self, name: Name) -> Value {
        // Only code that is never run reads one that is never written.
        let unwritten = || Value::fixed(Form::UNIFORM, self.analysis.is_wide(name));
        Value {
            is_raw: self.analysis.traits.is_raw[name],
            ..self.values[name].clone().unwrap_or_else(unwritten)
        }
    }

    pub(super) fn read(&self, name: Name) -> Value {
        self.stored(name).exact()
    }

    /// Gives a variable a value in the running lanes.
    pub(super) fn assign(&mut self, name: Name, value: Value) {
        let Some(form) = &self.analysis.forms[name] else { return };
        let value =
            self.define(if self.analysis.traits.is_raw[name] { value } else { value.exact() });
        let mut value = self.converted(&value, form);
        if !self.analysis.lives.crosses[name] {
            self.values[name] = Some(value);
            return;
        }
        let old = self.stored(name);
        if self.analysis.must_spare(name, self.parked) {
            value = self.chosen("m", &value, &old);
        }
        self.set(&old, &value);
    }

    /// `a` in the lanes whose bit is set, and else `b`.
    pub(super) fn chosen(&self, bits: &str, a: &Value, b: &Value) -> Value {
        if a.form.is_flag() && b.form.is_flag() {
            let mixed = format!("(({bits} & {}) | (~{bits} & {}))", self.flags(a), self.flags(b));
            return Value::scalar(Form::Flags, false, mixed);
        }
        self.vectors(a.is_wide, |writer, lanes| {
            let [a, b] = [a, b].map(|it| writer.piece(it, lanes.clone()));
            format!("choose<{}>({bits}, {a}, {b})", lanes.start)
        })
    }

    /// In a form that can hold it.
    pub(super) fn converted(&self, value: &Value, form: &Form) -> Value {
        match form {
            Form::Affine(_) => Value { form: form.clone(), ..value.clone() },
            Form::Flags => Value::scalar(Form::Flags, false, self.flags(value)),
            Form::Lanes => self.vectors(value.is_wide, |writer, lanes| writer.piece(value, lanes)),
        }
    }

    /// A bit for each lane that is not 0.
    pub(super) fn flags(&self, value: &Value) -> String {
        match (&value.form, value.form.fixed()) {
            (Form::Flags, _) => value.scalars[0].clone(),
            (_, Some(fixed)) => {
                let is_set = |lane| fit(fixed.low_at(64, lane), value.is_wide) != 0;
                literal((0..32).rfold(0, |all, lane| all << 1 | u64::from(is_set(lane))), false)
            }
            (form, _) if form.is_uniform() => format!("(-u32({} != 0))", value.scalars[0]),
            _ => self.bits(value.is_wide, |writer, lanes| {
                let piece = writer.piece(value, lanes);
                format!("unequal({piece}, like({piece}, 0))")
            }),
        }
    }

    /// A vector of some lanes: those of a piece, or of a piece of wider lanes.
    pub(super) fn piece(&self, value: &Value, lanes: Range<usize>) -> String {
        let (count, [base, slope, index_base, index_slope]) = (lanes.len(), &value.scalars);
        match &value.form {
            Form::Affine(Affine { line, index, .. }) => {
                let own = along(line, value.is_wide, [base, slope], lanes.clone());
                let Some(index) = index else { return own };
                let narrow = along(&index.line, false, [index_base, index_slope], lanes);
                let ty = if index.is_signed { "i32" } else { "u32" };
                format!(
                    "({own} + to<u64>(as<{ty}>({narrow})) * {})",
                    literal(index.scale as u64, true)
                )
            }
            Form::Flags => {
                format!("choose<{}>({base}, splat<{count}>(1u), splat<{count}>(0u))", lanes.start)
            }
            Form::Lanes => {
                let whole = self.analysis.setting.piece(value.is_wide);
                let piece = &value.pieces[lanes.start / whole];
                if count == whole {
                    piece.clone()
                } else {
                    format!("half<{}>({piece})", lanes.start % whole / count)
                }
            }
        }
    }
}

fn along(line: &Line, is_wide: bool, [base, slope]: [&String; 2], lanes: Range<usize>) -> String {
    let (mut scalar, mut vector) = (base.clone(), String::new());
    let mut add = |pattern: &Pattern, factor: &str| {
        let values = &pattern.all()[lanes.clone()];
        let literal = |&it: &i64| literal(it as u64, is_wide);
        match values.iter().all(|&it| it == values[0]) {
            true if values[0] == 0 => {}
            true => scalar += &format!(" + {factor}{}", literal(&values[0])),
            false => {
                vector += &format!(
                    " + {factor}Vector<{}, {}>{{{}}}",
                    unsigned(is_wide),
                    lanes.len(),
                    list(values.iter().map(literal))
                )
            }
        }
    };
    add(&line.offsets, "");
    add(&line.slope, &format!("{slope} * "));
    format!("(splat<{}>({scalar}){vector})", lanes.len())
}
