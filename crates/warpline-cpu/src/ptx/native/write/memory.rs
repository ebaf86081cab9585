//! Chooses how a load, a store or an atomic is made. Each way tests the addresses first, and leaves the
//! step to the interpreter if that fails. The interpreter words the fault, or mends the window.

use warpline_ptx::addresses::LOCAL;
use warpline_ptx::{Access, Action, Atomic, Space};

use super::values::{Value, literal, unsigned};
use super::{Writer, emit};
use crate::ptx::machine::address_in;
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;
use crate::ptx::native::layout::Reach;

/// How many registers an access moves.
pub fn elements(step: &Step<'_>) -> usize {
    step.outputs.len() + step.inputs.len() - 1
}

pub fn is_store(step: &Step<'_>) -> bool {
    matches!(step.action, Action::Store(_))
}

/// Whether other cores may use its bytes at the same time.
fn is_strong(access: &Access) -> bool {
    access.is_strong && !matches!(access.space, Space::Shared | Space::Local)
}

impl Writer<'_> {
    /// Whether an access can be made element by element, in lanes as wide as its registers.
    pub(super) fn is_simple(&self, access: &Access, step: &Step<'_>) -> bool {
        self.moves_lanes(step, access.element_bytes == 8)
            && !(is_strong(access) && elements(step) > 1)
    }

    fn moves_lanes(&self, step: &Step<'_>, is_wide: bool) -> bool {
        step.outputs.iter().chain(&step.inputs[1..]).all(|&it| self.analysis.is_wide(it) == is_wide)
    }

    pub(super) fn is_local(&self, space: Space, step: &Step<'_>) -> bool {
        space == Space::Local
            || (space == Space::Generic && self.analysis.traits.is_local[step.inputs[0]])
    }

    /// Whether its address has 32 bits that count. It gives `None` where no window could have such a one.
    pub(super) fn is_narrow(&self, space: Space, step: &Step<'_>) -> Option<bool> {
        let is_narrow = !self.analysis.is_wide(step.inputs[0]) || space == Space::Shared;
        (!is_narrow || !matches!(space, Space::Global | Space::Generic)).then_some(is_narrow)
    }

    /// Whether no window is needed, as it reads a parameter that is there. This gives its offset.
    pub(super) fn parameter(&self, access: &Access, step: &Step<'_>) -> Option<u64> {
        let base = self.analysis.forms[step.inputs[0]].as_ref()?.value()?;
        let offset =
            address_in(access.space, self.analysis.is_wide(step.inputs[0]), base, access.offset);
        let bytes = (access.element_bytes * elements(step)) as u64;
        let is_inside = offset.checked_add(bytes)? <= self.analysis.setting.parameter_bytes;
        (access.space == Space::Parameter
            && !is_store(step)
            && is_inside
            && offset.is_multiple_of(bytes))
        .then_some(offset)
    }

    pub(super) fn access(
        &mut self,
        access: &Access,
        step: &Step<'_>,
        forms: &[Form],
    ) -> Option<Vec<Value>> {
        let (size, is_narrow) = (access.element_bytes, self.is_narrow(access.space, step)?);
        if let Some(offset) = self.parameter(access, step) {
            let element = |index| {
                let text = format!(
                    "Held<u{0}>(((const u{0}*)(x[PARAMETERS] + {offset}))[{index}])",
                    8 * size
                );
                Value::scalar(Form::UNIFORM, size == 8, text)
            };
            return Some((0..forms.len()).map(element).collect());
        }
        self.is_simple(access, step).then_some(())?;
        let fence = if is_strong(access) { "__atomic_thread_fence(__ATOMIC_ACQ_REL);" } else { "" };
        emit!(self, "{fence}");
        let is_local = self.is_local(access.space, step);
        let results = match self.rows(access, step, forms) {
            Some(results) => results,
            None if is_local && self.read(step.inputs[0]).form.is_uniform() => {
                self.local(access, step, forms)
            }
            None if forms.iter().any(Form::is_uniform) => return None,
            None => self.scattered(access, step, is_narrow),
        };
        emit!(self, "{fence}");
        Some(results)
    }

    /// What is added to an address to give its offset in local memory.
    pub(super) fn local_offset(access: &Access) -> u64 {
        (access.offset as u64).wrapping_sub(if access.space == Space::Generic { LOCAL } else { 0 })
    }

    /// A step's inputs with all their lanes.
    fn loose_inputs(&self, step: &Step<'_>, is_narrow: bool) -> Vec<Value> {
        let mut inputs: Vec<_> =
            step.inputs.iter().map(|&it| self.converted(&self.read(it), &Form::Lanes)).collect();
        if is_narrow && inputs[0].is_wide {
            let pieces = inputs[0]
                .pieces
                .chunks(2)
                .map(|it| format!("joined(to<u32>({}), to<u32>({}))", it[0], it[1]));
            inputs[0] = Value { pieces: pieces.collect(), ..Value::fixed(Form::Lanes, false) };
        }
        inputs
    }

    pub(super) fn window(&mut self, bytes: usize, writes: bool, is_narrow: bool) -> usize {
        self.layout.windows.push(Reach {
            bytes,
            writes,
            distances: [0; 2],
            rows: None,
            is_narrow,
            excess: 0,
        });
        self.layout.windows.len() - 1
    }

    fn scattered(&mut self, access: &Access, step: &Step<'_>, is_narrow: bool) -> Vec<Value> {
        let (count, stores, bits) = (elements(step), is_store(step), 8 * access.element_bytes);
        let is_local = self.is_local(access.space, step);
        let window =
            (!is_local).then(|| self.window(count * access.element_bytes, stores, is_narrow));
        let (function, memory, offset) = match window {
            Some(window) => {
                ("scattered", format!("windows + {window} * WINDOW_WORDS"), access.offset as u64)
            }
            None => (
                "scattered_locally",
                format!("{}, {}", Self::LOCAL, self.local_end()),
                Self::local_offset(access),
            ),
        };
        let request = self.pass(
            step,
            &self.loose_inputs(step, is_narrow),
            &vec![Form::Lanes; step.outputs.len()],
            window,
        );
        let (values, offset) = (Form::Lanes.words(!is_narrow), literal(offset, !is_narrow));
        emit!(
            self,
            "if (RARELY(!({function}<u{bits}, {count}, {stores}>({memory}, ({}*)io, {offset}, (Held<u{bits}>*)(io + {values}), m))))",
            unsigned(!is_narrow)
        );
        let results = self.ask(step, request);
        results.into_iter().map(|it| self.define(it)).collect()
    }

    pub(super) fn atomic(&mut self, atomic: &Atomic, step: &Step<'_>) -> Option<Vec<Value>> {
        let ((number, formula), is_narrow) = (atomic.formula?, self.is_narrow(atomic.space, step)?);
        (self.moves_lanes(step, number.is_wide()) && !self.is_local(atomic.space, step))
            .then_some(())?;
        let window = self.window(atomic.bytes, true, is_narrow);
        let request =
            self.pass(step, &self.loose_inputs(step, is_narrow), &[Form::Lanes], Some(window));
        let (values, each) = (Form::Lanes.words(!is_narrow), Form::Lanes.words(number.is_wide()));
        self.layout.operand_words = self.layout.operand_words.max(values + 3 * each);
        let (held, ty) = (unsigned(number.is_wide()), format!("{number:?}").to_lowercase());
        emit!(
            self,
            "if (RARELY(!atomics(windows + {window} * WINDOW_WORDS, ({}*)io, ({held}*)(io + {values}), m, \
             [](auto old, auto first, auto second, bool is_global) {{ \
             {ty} a = as<{ty}>(old), b = as<{ty}>(first), c = as<{ty}>(second); return as<{held}>({formula}); }})))",
            unsigned(!is_narrow)
        );
        Some(self.ask(step, request))
    }
}
