//! What is known of a kernel's variables and loops, whatever the size of its blocks.

use warpline_ptx::addresses::{LOCAL, is_in};
use warpline_ptx::{Action, Algebra, Operation, Origin, Space};

use super::flow::{Flow, Name, Step};
use super::lives::Lives;

#[derive(Clone, Copy)]
pub enum Wait {
    /// It reads what others may write. The interpreter sees those values, and tells when they repeat.
    Polls,
    /// Only a race could make it wait, but it may read one place over and over. So its rounds are counted.
    Rereads,
}

pub struct Traits {
    /// Whether a variable may hold any NaN in place of the one that a GPU gives. It is put right where
    /// its bits are looked at, and not after each operation.
    pub is_raw: Vec<bool>,
    /// Whether it probably holds a generic address of local memory.
    pub is_local: Vec<bool>,
    /// Whether the kernel makes any such address.
    pub has_local_pointers: bool,
    /// Whether it has no way to learn of what other blocks write.
    pub is_alone: bool,
    /// Whether its value may decide a branch.
    decides: Vec<bool>,
    /// For each block that starts a loop, how that may wait for other threads.
    pub waits: Vec<Option<Wait>>,
    /// For each block, whether it is in a loop that polls, and whether it is in any.
    is_in_wait: Vec<bool>,
    pub is_in_loop: Vec<bool>,
}

/// The formula of an operation without its last step, if that only puts a NaN right.
pub fn raw_formula(operation: &Operation) -> Option<&str> {
    operation.formula.as_deref()?.strip_prefix("canonical")
}

/// The inputs whose bits a step passes on as they are.
pub fn passed<'s>(step: &'s Step<'_>) -> &'s [Name] {
    match step.action {
        Action::Compute(it) if it.algebra == Algebra::Select => &step.inputs[..2],
        Action::Compute(it) if it.algebra == Algebra::Copy && it.types[0] == it.types[1] => {
            &step.inputs
        }
        _ => &[],
    }
}

/// Marks all that the edges lead to from `seeds`.
fn spread(
    count: usize,
    edges: impl Iterator<Item = [usize; 2]>,
    seeds: impl Iterator<Item = usize>,
) -> Vec<bool> {
    let (mut onward, mut marks) = (vec![Vec::new(); count], vec![false; count]);
    edges.for_each(|[from, to]| onward[from].push(to));
    let mut pending: Vec<_> = seeds.collect();
    while let Some(next) = pending.pop() {
        marks[next] = true;
        pending.append(&mut onward[next]);
    }
    marks
}

fn edges<'e>(from: &'e [Name], to: &'e [Name]) -> impl Iterator<Item = [usize; 2]> + 'e {
    from.iter().flat_map(|&from| to.iter().map(move |&to| [from, to]))
}

impl Traits {
    pub fn new(flow: &Flow<'_>, lives: &Lives) -> Self {
        let count = flow.variables.len();
        let steps = || flow.blocks.iter().flat_map(|block| &block.steps);
        let fixed = |test: fn(Origin) -> bool| {
            (0..count).filter(move |&it| test(flow.variables[it].kind.origin))
        };
        let outputs = |test: fn(&Step<'_>) -> bool| {
            steps().filter(move |it| test(it)).flat_map(|it| it.outputs.clone())
        };
        fn gives_raw(step: &Step<'_>) -> bool {
            matches!(step.action, Action::Compute(it) if raw_formula(it).is_some())
        }

        let copies = || steps().flat_map(|step| edges(passed(step), &step.outputs));
        let may_be_other_nan = |origin| match origin {
            Origin::Constant(bits) => f32::from_bits(bits as u32).is_nan(),
            origin => origin != Origin::Written,
        };
        let exact =
            fixed(may_be_other_nan).chain(outputs(|it| !gives_raw(it) && passed(it).is_empty()));
        let is_exact = spread(count, copies(), exact);
        let is_real = spread(count, copies(), outputs(gives_raw));

        let offsets = steps().filter(|it| matches!(it.action, Action::Compute(_)));
        let locals =
            || fixed(|origin| matches!(origin, Origin::Constant(bits) if is_in(LOCAL, bits)));
        let mut is_read = lives.crosses.clone();
        let tests = flow.blocks.iter().filter_map(|it| it.end.test());
        steps().flat_map(|it| it.inputs.clone()).chain(tests).for_each(|it| is_read[it] = true);
        let learns = |step: &Step<'_>| match step.action {
            Action::Load(access) => access.is_strong && access.space != Space::Shared,
            Action::Atomic(atomic) => {
                atomic.space != Space::Shared && step.outputs.iter().any(|&it| is_read[it])
            }
            action => matches!(action, Action::Fence(_)),
        };
        let mut traits = Self {
            is_alone: !steps().any(learns),
            is_raw: (0..count).map(|it| is_real[it] && !is_exact[it]).collect(),
            is_local: spread(
                count,
                offsets
                    .flat_map(|it| edges(&it.inputs, &it.outputs))
                    .filter(|&[_, to]| flow.variables[to].kind.is_wide),
                locals(),
            ),
            has_local_pointers: locals().next().is_some(),
            decides: deciding(flow),
            waits: vec![None; flow.blocks.len()],
            is_in_wait: vec![false; flow.blocks.len()],
            is_in_loop: vec![false; flow.blocks.len()],
        };
        for range in flow.loops() {
            let steps = || flow.blocks[range.clone()].iter().flat_map(|it| &it.steps);
            let changes = |&name: &Name| lives.writers[name].iter().any(|it| range.contains(it));
            let rereads = |step: &Step<'_>| {
                matches!(step.action, Action::Load(it) if !matches!(it.space, Space::Parameter | Space::Constant))
                    && traits.decides(step)
                    && !changes(&step.inputs[0])
            };
            let wait = if steps().any(|it| traits.may_poll(it)) {
                Some(Wait::Polls)
            } else {
                (steps().any(rereads) || !lives.needed[range.start].iter().any(changes))
                    .then_some(Wait::Rereads)
            };
            traits.waits[range.start] = wait;
            traits.is_in_loop[range.clone()].fill(true);
            if let Some(Wait::Polls) = wait {
                traits.is_in_wait[range].fill(true);
            }
        }
        traits
    }

    fn decides(&self, step: &Step<'_>) -> bool {
        step.outputs.iter().any(|&it| self.decides[it])
    }

    fn may_poll(&self, step: &Step<'_>) -> bool {
        match step.action {
            Action::Load(access) => access.is_strong && self.decides(step),
            Action::Atomic(_) | Action::MemoryBarrier(..) | Action::Clock => self.decides(step),
            action => matches!(action, Action::Sleep),
        }
    }

    /// Whether the interpreter has to see what a step reads, to tell when its loop waits.
    pub fn polls(&self, block: usize, step: &Step<'_>) -> bool {
        self.is_in_wait[block] && self.may_poll(step)
    }
}

/// All of local memory counts as one more variable, and so does all of shared memory.
fn deciding(flow: &Flow<'_>) -> Vec<bool> {
    let count = flow.variables.len();
    let both = [count, count + 1];
    let memory = |space| match space {
        Space::Local => &both[..1],
        Space::Shared => &both[1..],
        Space::Generic => &both[..],
        _ => &[],
    };
    let sources = flow.blocks.iter().flat_map(|block| &block.steps).flat_map(|step| {
        let through_memory = match step.action {
            Action::Load(access) => edges(&step.outputs, memory(access.space)),
            Action::Store(access) => edges(memory(access.space), &step.inputs[1..]),
            _ => edges(&[], &[]),
        };
        edges(&step.outputs, &step.inputs).chain(through_memory)
    });
    spread(count + 2, sources, flow.blocks.iter().filter_map(|it| it.end.test()))
}
