//! Finds each variable's form, and where a warp's other lanes may be while some run a block.
//!
//! A warp always runs its lanes at the earliest block. The others are *parked* at later ones. A write must
//! spare those that still need the variable, which then has lanes of its own. A branch on such a variable
//! may park more. So both are found together, by going over the blocks until nothing changes.

use std::collections::BTreeSet;

use warpline_ptx::warp::{Exchange, Shuffle};
use warpline_ptx::{Action, Operation, Space};

use super::fixed::Setting;
use super::flow::{End, Flow, Name, Step};
use super::forms::{Form, Known};
use super::lives::Lives;
use super::rules::{self, Derived};
use super::traits::Traits;

/// A kernel that needs more of either stays with the interpreter.
const MAX_PASSES: usize = 100;
const MAX_PARKING: usize = 300;

pub type Parking = BTreeSet<usize>;

pub struct Analysis<'a> {
    pub flow: Flow<'a>,
    pub lives: Lives,
    pub traits: Traits,
    pub setting: &'a Setting,
    /// `None` for a variable that is never written.
    pub forms: Vec<Option<Form>>,
    /// For each block that a warp can reach, where its other lanes may then be parked.
    pub parking: Vec<Option<Parking>>,
    has_changed: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(mut flow: Flow<'a>, setting: &'a Setting) -> Option<Self> {
        let lives = Lives::new(&mut flow)?;
        let traits = Traits::new(&flow, &lives);
        let forms = (0..flow.variables.len()).map(|it| Some(setting.fixed(&flow, it)?.0)).collect();
        let mut analysis =
            Self { flow, lives, traits, setting, forms, parking: Vec::new(), has_changed: false };
        analysis.settle()?;
        // A variable that is written twice may have got lanes only from forms that did not last.
        for (form, writers) in analysis.forms.iter_mut().zip(&analysis.lives.writers) {
            form.take_if(|form| !writers.is_empty() && form.affine().is_none());
        }
        analysis.settle()?;
        Some(analysis)
    }

    fn settle(&mut self) -> Option<()> {
        self.parking = vec![None; self.flow.blocks.len()];
        self.parking[0] = Some(Parking::new());
        for _ in 0..MAX_PASSES {
            self.has_changed = false;
            for block in 0..self.flow.blocks.len() {
                if let Some(parked) = self.parking[block].clone() {
                    (parked.len() <= MAX_PARKING).then_some(())?;
                    self.visit(block, parked);
                }
            }
            if !self.has_changed {
                return Some(());
            }
        }
        None
    }

    fn visit(&mut self, block: usize, parked: Parking) {
        for name in self.flow.blocks[block].zeros.clone() {
            self.write(name, Form::constant(self.is_wide(name), |_| 0), &parked);
        }
        for index in 0..self.flow.blocks[block].steps.len() {
            let step = &self.flow.blocks[block].steps[index];
            let written: Vec<_> =
                step.outputs.iter().copied().zip(self.results(step).unwrap_or_default()).collect();
            written.into_iter().for_each(|(name, form)| self.write(name, form, &parked));
        }
        self.go_on(parked.clone(), &[]);
        match self.flow.blocks[block].end {
            End::Jump(target) => self.go_on(parked, &[target]),
            End::Branch(test, case, targets) => match &self.forms[test] {
                Some(form) if form.is_uniform() => {
                    let taken =
                        form.value().map(|it| case.map_or(it & 1 == 1, |case| it == case.into()));
                    for (target, _) in
                        targets.into_iter().zip([true, false]).filter(|it| taken != Some(!it.1))
                    {
                        self.go_on(parked.clone(), &[target]);
                    }
                }
                Some(_) => self.go_on(parked, &targets),
                None => {}
            },
            // If any lane is parked then, the interpreter takes over.
            End::Barrier => self.go_on(Parking::new(), &[block + 1]),
            End::HandOver | End::Exit => {}
        }
    }

    /// Notes that the earliest of all these blocks runs next.
    fn go_on(&mut self, mut parked: Parking, targets: &[usize]) {
        parked.extend(targets.iter().filter(|&&it| !self.flow.only_exits(it)));
        if let Some(first) = parked.pop_first() {
            let before = self.parking[first].as_ref().map(Parking::len);
            let known = self.parking[first].get_or_insert_default();
            known.append(&mut parked);
            self.has_changed |= before != Some(known.len());
        }
    }

    fn write(&mut self, name: Name, mut form: Form, parked: &Parking) {
        if self.must_spare(name, parked) {
            form = form.loosened();
        }
        if self.lives.writers[name].len() > 1 {
            // What follows from a constant would have to be taken back.
            if let Form::Affine(affine) = &mut form {
                affine.known = affine.known.join(Known { bits: 16, ..affine.known });
            }
            form = self.forms[name].as_ref().map_or(form.clone(), |it| it.join(&form));
        }
        self.has_changed |= self.forms[name].as_ref() != Some(&form);
        self.forms[name] = Some(form);
    }

    /// Whether parked lanes need their own values of a variable.
    pub fn must_spare(&self, name: Name, parked: &Parking) -> bool {
        self.lives.crosses[name] && parked.iter().any(|&it| self.lives.is_needed(name, it))
    }

    pub fn is_wide(&self, name: Name) -> bool {
        self.flow.variables[name].kind.is_wide
    }

    fn inputs(&self, step: &Step<'_>) -> Option<Vec<&Form>> {
        step.inputs.iter().map(|&it| self.forms[it].as_ref()).collect()
    }

    pub fn derive(&self, operation: &Operation, step: &Step<'_>) -> Option<Derived> {
        let widths: Vec<_> = step.inputs.iter().map(|&it| self.is_wide(it)).collect();
        Some(rules::derive(operation, &self.inputs(step)?, &widths, self.is_wide(step.outputs[0])))
    }

    /// The forms in which a step gives its results.
    pub fn results(&self, step: &Step<'_>) -> Option<Vec<Form>> {
        let inputs = self.inputs(step)?;
        let is_uniform = match step.action {
            Action::Compute(operation) => return Some(vec![self.derive(operation, step)?.form]),
            Action::Load(access) => {
                let may_be_local = access.space == Space::Generic && self.traits.has_local_pointers;
                inputs[0].is_uniform() && access.space != Space::Local && !may_be_local
            }
            Action::Exchange(Exchange::Shuffle(mode)) if inputs[0].is_uniform() => {
                let has_one_source = *mode == Shuffle::Index
                    && inputs[2].is_uniform()
                    && inputs[3].value() == Some(31);
                let forms = [if has_one_source { Form::UNIFORM } else { Form::Lanes }, Form::Flags];
                return Some(forms[..step.outputs.len()].to_vec());
            }
            Action::Exchange(Exchange::Match | Exchange::Elect) => false,
            Action::Exchange(_) => inputs[0].is_uniform(),
            action => matches!(action, Action::ActiveMask | Action::Clock | Action::Barrier(_)),
        };
        Some(vec![if is_uniform { Form::UNIFORM } else { Form::Lanes }; step.outputs.len()])
    }
}
