//! Shuffles and votes, where all lanes name one set.

use warpline_ptx::warp::Exchange;

use super::values::{Value, list};
use super::{Writer, emit};
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;

impl Writer<'_> {
    pub(super) fn exchange(
        &mut self,
        exchange: Exchange,
        step: &Step<'_>,
        forms: &[Form],
    ) -> Option<Vec<Value>> {
        let inputs: Vec<_> = step.inputs.iter().map(|&it| self.read(it)).collect();
        let is_common =
            matches!(exchange, Exchange::Synchronise | Exchange::Ballot | Exchange::Shuffle(_));
        (is_common && inputs[0].form.is_uniform()).then_some(())?;
        if !self.parked.is_empty() {
            emit!(self, "if (RARELY({} & {}))", inputs[0].scalars[0], self.parked_lanes());
            self.hand_over();
        }
        let uniform = |text| Value::scalar(Form::UNIFORM, false, text);
        let results = match exchange {
            Exchange::Ballot => {
                vec![uniform(format!("(m & {})", self.flags(&inputs[1]))), uniform("m".into())]
            }
            Exchange::Shuffle(mode) => {
                let (all, in_range) = (self.name(), self.declare(Form::Flags, false));
                emit!(
                    self,
                    "const Piece<u32> {all}[] = {{{}}};",
                    list(self.converted(&inputs[1], &Form::Lanes).pieces)
                );
                let found = self.vectors(false, |writer, lanes| {
                    let [operand, bounds] =
                        [2, 3].map(|it| writer.piece(&inputs[it], lanes.clone()));
                    format!(
                        "shuffled({all}, sources<{mode:?}, {}>({operand}, {bounds}, {}), m)",
                        lanes.start, in_range.scalars[0]
                    )
                });
                let found = self.define(found);
                vec![
                    if forms[0].is_uniform() {
                        uniform(format!("{}[0]", found.pieces[0]))
                    } else {
                        found
                    },
                    in_range,
                ]
            }
            _ => Vec::new(),
        };
        Some(results)
    }
}
