//! Steps that the interpreter carries out.

use warpline_ptx::Action;

use super::values::Value;
use super::{Writer, emit};
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;
use crate::ptx::native::layout::{Delegated, Place, Position, Request};
use crate::ptx::native::traits::Wait;

impl Writer<'_> {
    /// Gives its results, which stay among the operands until the next request.
    pub(super) fn delegate(
        &mut self,
        step: &Step<'_>,
        forms: &[Form],
        window: Option<usize>,
    ) -> Vec<Value> {
        let inputs: Vec<_> = step.inputs.iter().map(|&it| self.read(it)).collect();
        let request = self.pass(step, &inputs, forms, window);
        self.ask(step, request)
    }

    /// Puts a step's inputs among the operands, one after another and before its outputs.
    pub(super) fn pass(
        &mut self,
        step: &Step<'_>,
        inputs: &[Value],
        forms: &[Form],
        window: Option<usize>,
    ) -> Delegated {
        let mut end = 0;
        let places: Vec<_> =
            inputs.iter().map(|it| Place::new(it.form.clone(), it.is_wide, &mut end)).collect();
        places.iter().zip(inputs).for_each(|(place, value)| self.put("io", place, value));
        let output = |(form, &name): (&Form, _)| {
            Place::new(form.clone(), self.analysis.is_wide(name), &mut end)
        };
        let outputs = forms.iter().zip(&step.outputs).map(output).collect();
        self.layout.operand_words = self.layout.operand_words.max(end);
        let position = Position {
            activation: self.analysis.flow.blocks[self.block].activation,
            step: step.index,
        };
        Delegated { position, inputs: places, outputs, window }
    }

    /// Emits one statement.
    pub(super) fn ask(&mut self, step: &Step<'_>, request: Delegated) -> Vec<Value> {
        let results = request.outputs.iter().map(|place| self.found_at("io", place)).collect();
        let call = self.call(Request::Step(request));
        if matches!(step.action, Action::Exchange(_) | Action::Product(_) | Action::Transfer(_)) {
            emit!(
                self,
                "if (u32 status = (x[PARKED] = {}, {call})) {{ if (status == FAILED) return FAILED;",
                self.parked_lanes()
            );
            self.hand_over();
            emit!(self, "}}");
        } else {
            emit!(self, "if (RARELY({call})) return FAILED;");
        }
        results
    }

    pub(super) fn start_round(&mut self, wait: Wait) {
        let test = match wait {
            Wait::Polls => self.call(Request::Round),
            Wait::Rereads => "!--rounds".into(),
        };
        emit!(self, "if (RARELY({test}))");
        self.hand_over();
    }

    fn call(&mut self, request: Request) -> String {
        self.layout.requests.push(request);
        format!("ask(x, {}, warp, m)", self.layout.requests.len() - 1)
    }

    /// Does what `quick` emits if `test` holds, and otherwise delegates the step.
    pub(super) fn attempt(
        &mut self,
        step: &Step<'_>,
        forms: &[Form],
        (test, window): (&str, Option<usize>),
        quick: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let declare =
            |(form, &name): (&Form, _)| self.declare(form.clone(), self.analysis.is_wide(name));
        let results: Vec<_> = forms.iter().zip(&step.outputs).map(declare).collect();
        let take = |writer: &mut Self, found: Vec<Value>| {
            results
                .iter()
                .zip(found)
                .for_each(|(to, from)| writer.set(to, &writer.converted(&from, &to.form)));
        };
        emit!(self, "if (LIKELY({test})) {{");
        let found = quick(self);
        take(self, found);
        emit!(self, "}} else {{");
        let found = self.delegate(step, forms, window);
        take(self, found);
        emit!(self, "}}");
        results
    }
}
