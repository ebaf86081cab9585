//! Shuffles and votes.

use warpline_ptx::WARP;
use warpline_ptx::warp::{Exchange, lanes};

use super::values::{Value, list};
use super::{Writer, emit};
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;

/// Whether the lanes are known to name sets that share out the warp, as the tiles of cooperative groups do.
fn names_tiles(named: &Form) -> bool {
    named.fixed().is_some_and(|named| {
        let set = |lane| named.low_at(64, lane) as u32;
        (0..WARP).all(|lane| {
            set(lane) >> lane & 1 == 1 && lanes(set(lane)).all(|it| set(it) == set(lane))
        })
    })
}

impl Writer<'_> {
    pub(super) fn exchange(
        &mut self,
        exchange: Exchange,
        step: &Step<'_>,
        forms: &[Form],
    ) -> Option<Vec<Value>> {
        matches!(exchange, Exchange::Synchronise | Exchange::Ballot | Exchange::Shuffle(_))
            .then_some(())?;
        let inputs: Vec<_> = step.inputs.iter().map(|&it| self.read(it)).collect();
        if !inputs[0].form.is_uniform() {
            names_tiles(&inputs[0].form).then_some(())?;
            return Some(self.attempt(step, forms, ("m == ~0u", None), |writer| {
                writer.among(&inputs[0], exchange, &inputs[1..])
            }));
        }
        if !self.parked.is_empty() {
            emit!(self, "if (RARELY({} & {}))", inputs[0].scalars[0], self.parked_lanes());
            self.hand_over();
        }
        let mut results =
            self.among(&Value::scalar(Form::UNIFORM, false, "m".into()), exchange, &inputs[1..]);
        if let (Some(first), [form, ..]) =
            (results.first_mut().filter(|it| it.form == Form::Lanes), forms)
            && form.is_uniform()
        {
            *first = Value::scalar(Form::UNIFORM, false, format!("{}[0]", first.pieces[0]));
        }
        Some(results)
    }

    /// `members` has the lanes with which each makes its exchange.
    fn among(&mut self, members: &Value, exchange: Exchange, operands: &[Value]) -> Vec<Value> {
        let is_uniform = members.form.is_uniform();
        match exchange {
            Exchange::Ballot => {
                let votes = self.flags(&operands[0]);
                let ballot = match is_uniform {
                    true => Value::scalar(Form::UNIFORM, false, format!("(m & {votes})")),
                    false => self.vectors(false, |writer, lanes| {
                        format!("({} & {votes})", writer.piece(members, lanes))
                    }),
                };
                vec![ballot, members.clone()]
            }
            Exchange::Shuffle(mode) => {
                let (all, in_range) = (self.name(), self.declare(Form::Flags, false));
                emit!(
                    self,
                    "const Piece<u32> {all}[] = {{{}}};",
                    list(self.converted(&operands[0], &Form::Lanes).pieces)
                );
                let found = self.vectors(false, |writer, lanes| {
                    let [operand, bounds, members] = [&operands[1], &operands[2], members]
                        .map(|it| writer.piece(it, lanes.clone()));
                    let sources = format!(
                        "sources<{mode:?}, {}>({operand}, {bounds}, {})",
                        lanes.start, in_range.scalars[0]
                    );
                    format!("shuffled({all}, {sources}, {members}, {is_uniform} && m == ~0u)")
                });
                vec![self.define(found), in_range]
            }
            _ => Vec::new(),
        }
    }
}
