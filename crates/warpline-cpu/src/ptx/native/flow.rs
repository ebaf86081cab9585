//! A kernel as one graph of blocks, with its calls inlined. The blocks keep the interpreter's order, and
//! each starts where the interpreter can take over.

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_ptx::{
    Action, Barrier, Call, Callee, Instruction, MAX_LOCAL_BYTES, Origin, Register, Slot,
};
use warpline_types::Result;

use crate::ptx::code::{Code, Kind};
use crate::ptx::machine::{Activation, FIRST_LOCAL_BYTE};

/// A larger kernel would take minutes to compile. Calls beyond this are left to the interpreter.
pub const MAX_STEPS: usize = 20_000;
const MAX_DEPTH: usize = 16;

/// An index into [`Flow::variables`].
pub type Name = usize;

/// A register of one activation, as it was before registers came to share places.
pub struct Variable {
    pub kind: Kind,
    pub activation: usize,
    pub place: Register,
}

pub struct Step<'c> {
    /// Its number in its function.
    pub index: usize,
    pub action: &'c Action,
    pub inputs: Vec<Name>,
    pub outputs: Vec<Name>,
}

/// How a block ends. Targets are blocks.
pub enum End {
    Jump(usize),
    /// To the first target if the variable is true, or has this value.
    Branch(Name, Option<u32>, [usize; 2]),
    /// Its one step is a barrier for all threads, after which they go to the next block.
    Barrier,
    /// Only the interpreter can run its one step.
    HandOver,
    Exit,
}

impl End {
    pub fn test(&self) -> Option<Name> {
        if let Self::Branch(test, ..) = *self { Some(test) } else { None }
    }
}

pub struct Block<'c> {
    pub activation: usize,
    /// The step at which it starts.
    pub first: usize,
    /// The variables that start here as 0.
    pub zeros: Vec<Name>,
    pub steps: Vec<Step<'c>>,
    /// The local words that it then copies for a call or a return, each from and to an offset.
    pub copies: Vec<[u64; 2]>,
    pub end: End,
}

pub struct Flow<'c> {
    codes: &'c [Result<Code>],
    pub activations: Vec<Activation>,
    /// The first block of each.
    pub entries: Vec<usize>,
    pub variables: Vec<Variable>,
    pub blocks: Vec<Block<'c>>,
    steps: usize,
}

impl<'c> Flow<'c> {
    /// Gives `None` for a kernel that cannot have native code.
    pub fn new(codes: &'c [Result<Code>]) -> Option<Self> {
        let (activations, entries, variables, blocks) = Default::default();
        let mut flow = Self { codes, activations, entries, variables, blocks, steps: 0 };
        let kernel = flow.activation(0, None)?;
        flow.inline(kernel, &[]);
        Some(flow)
    }

    pub fn successors(&self, block: usize) -> Vec<usize> {
        match self.blocks[block].end {
            End::Jump(target) => vec![target],
            End::Branch(.., targets) => targets.to_vec(),
            End::Barrier | End::HandOver => vec![block + 1],
            End::Exit => Vec::new(),
        }
    }

    /// The blocks of each loop, which lie together.
    pub fn loops(&self) -> Vec<Range<usize>> {
        let mut ends = std::collections::BTreeMap::new();
        for block in 0..self.blocks.len() {
            ends.extend(
                self.successors(block)
                    .into_iter()
                    .filter(|&it| it <= block)
                    .map(|it| (it, block + 1)),
            );
        }
        ends.into_iter().map(|(head, end)| head..end).collect()
    }

    /// Whether the threads that go there only end.
    pub fn only_exits(&self, block: usize) -> bool {
        matches!(&self.blocks[block], Block { steps, end: End::Exit, .. } if steps.is_empty())
    }

    /// One for a function that can be inlined at this call.
    fn activation(&self, function: usize, caller: Option<[usize; 2]>) -> Option<Activation> {
        let code = self.codes[function].as_ref().ok()?;
        let parent = caller.map(|[activation, _]| &self.activations[activation]);
        let callers = std::iter::successors(parent, |it| Some(&self.activations[it.caller?[0]]));
        let top = parent.map_or(FIRST_LOCAL_BYTE, |it| it.local.end);
        let start = top.next_multiple_of(code.local_alignment.into());
        let local = start..start + u64::from(code.local_bytes);
        // Threads could wait between a `Switch`'s tests, where the interpreter has no place for them.
        let goes_back = |(index, step): (usize, &Instruction)| matches!(&step.action, Action::Switch(targets) if targets.iter().any(|&it| it <= index));
        let is_fit = code.stack_top.is_none()
            && local.end <= MAX_LOCAL_BYTES
            && self.steps + size(code) <= MAX_STEPS
            && callers.enumerate().all(|(depth, it)| depth < MAX_DEPTH && it.function != function)
            && !code.steps.iter().enumerate().any(goes_back);
        is_fit.then_some(Activation { function, caller, local })
    }

    fn open(&mut self, activation: usize, first: usize) -> usize {
        let (zeros, steps, copies) = Default::default();
        self.blocks.push(Block { activation, first, zeros, steps, copies, end: End::Exit });
        self.blocks.len() - 1
    }

    /// Adds a function's blocks. Its returns go to the block after them, and leave their results in the
    /// caller's `results`.
    fn inline(&mut self, activation: Activation, results: &[Slot]) {
        let (codes, number) = (self.codes, self.activations.len());
        let Ok(code) = &codes[activation.function] else { return };
        let callers_start = activation.caller.map(|[it, _]| self.activations[it].local.start);
        let local_start = activation.local.start;
        self.activations.push(activation);
        self.entries.push(self.blocks.len());
        self.steps += size(code);

        let mut is_start = vec![false; code.steps.len() + 1];
        for (index, step) in code.steps.iter().enumerate() {
            is_start[index] |= step.action.may_wait();
            targets(&step.action).iter().for_each(|&target| is_start[target] = true);
        }
        let (mut names, mut originals) = (FxHashMap::default(), code.originals.iter());
        // So many of each branching block's targets are steps at first.
        let (mut starts, mut branching, mut returning) =
            (FxHashMap::default(), Vec::new(), Vec::new());
        // The first block has no steps, only the variables that start as 0.
        let mut open = Some(self.open(number, 0));
        is_start[0] = true;
        for (index, Instruction { action, inputs, outputs, .. }) in code.steps.iter().enumerate() {
            let mut name = |&place: &Register| {
                *names.entry(originals.next().unwrap_or(&place).to_owned()).or_insert_with(|| {
                    let kind = code.registers[place as usize];
                    self.variables.push(Variable { kind, activation: number, place });
                    self.variables.len() - 1
                })
            };
            let inputs: Vec<_> = inputs.iter().map(&mut name).collect();
            let step = Step { index, action, inputs, outputs: outputs.iter().map(name).collect() };
            let block = match open.take() {
                Some(block) if !is_start[index] => block,
                earlier => {
                    let block = self.open(number, index);
                    earlier
                        .into_iter()
                        .for_each(|it: usize| self.blocks[it].end = End::Jump(block));
                    starts.insert(index, block);
                    block
                }
            };
            self.blocks[block].end = match action {
                Action::Jump(target) => {
                    branching.push((block, 1));
                    End::Jump(*target)
                }
                Action::Branch(targets) => {
                    branching.push((block, 2));
                    End::Branch(step.inputs[0], None, *targets)
                }
                Action::Switch(targets) => {
                    for (case, &target) in targets.iter().enumerate() {
                        let next = self.open(number, index);
                        self.blocks[next - 1].end =
                            End::Branch(step.inputs[0], Some(case as u32), [target, next]);
                        branching.push((next - 1, 1));
                    }
                    // The interpreter words the fault.
                    self.blocks[block + targets.len()].steps.push(step);
                    continue;
                }
                Action::Return if callers_start.is_some() => {
                    self.blocks[block].copies =
                        words((local_start, &code.results), (callers_start.unwrap_or(0), results));
                    returning.push(block);
                    continue;
                }
                Action::Return | Action::Exit => End::Exit,
                Action::Call(call) if self.call(block, call) => continue,
                _ => {
                    let end = self.end_of(&step);
                    self.blocks[block].steps.push(step);
                    open = end.is_none().then_some(block);
                    end.unwrap_or(End::Exit)
                }
            };
        }
        for (block, count) in branching {
            let targets = match &mut self.blocks[block].end {
                End::Jump(target) => std::slice::from_mut(target),
                End::Branch(.., targets) => &mut targets[..count],
                _ => &mut [],
            };
            targets.iter_mut().for_each(|target| *target = starts[target]);
        }
        let after = self.blocks.len();
        returning.into_iter().for_each(|block| self.blocks[block].end = End::Jump(after));
    }

    /// Inlines the call with which the last block starts, if it can.
    fn call(&mut self, block: usize, call: &Call) -> bool {
        let Block { activation, first, .. } = self.blocks[block];
        let Callee::Function(function) = call.callee else { return false };
        let (Some(callee), Ok(code)) =
            (self.activation(function, Some([activation, first])), &self.codes[function])
        else {
            return false;
        };
        let from = (self.activations[activation].local.start, &*call.arguments);
        self.blocks[block].copies = words(from, (callee.local.start, &code.parameters));
        self.blocks[block].end = End::Jump(block + 1);
        self.inline(callee, &call.results);
        true
    }

    /// How a block ends with this step, if it does.
    fn end_of(&self, step: &Step<'_>) -> Option<End> {
        let is_zero = |&name: &Name| self.variables[name].kind.origin == Origin::Constant(0);
        Some(match step.action {
            Action::Barrier(Barrier::Wait | Barrier::Count)
                if step.inputs[..2].iter().all(is_zero) =>
            {
                End::Barrier
            }
            Action::Barrier(_) | Action::ClusterWait | Action::ClusterArrive => End::HandOver,
            Action::Call(call) if matches!(call.callee, Callee::Function(_) | Callee::Indirect) => {
                End::HandOver
            }
            Action::Trap => End::Exit,
            _ => return None,
        })
    }
}

fn targets(action: &Action) -> &[usize] {
    match action {
        Action::Jump(target) => std::slice::from_ref(target),
        Action::Branch(targets) => targets,
        Action::Switch(targets) => targets,
        _ => &[],
    }
}

/// About how many steps and copies a function needs.
fn size(code: &Code) -> usize {
    let passed: usize =
        code.parameters.iter().chain(&code.results).map(|it| it.bytes as usize / 4).sum();
    let size = |step: &Instruction| {
        1 + targets(&step.action).len() / 2
            + if let Action::Return = step.action { passed } else { 0 }
    };
    code.steps.iter().map(size).sum()
}

/// The words of some slots, each with the start of its frame.
fn words((from, sources): (u64, &[Slot]), (to, targets): (u64, &[Slot])) -> Vec<[u64; 2]> {
    let each = |(source, target): (&Slot, &Slot)| {
        let [from, to] = [from + u64::from(source.offset), to + u64::from(target.offset)];
        (0..source.bytes.min(target.bytes).into())
            .step_by(4)
            .map(move |it: u64| [from + it, to + it])
    };
    sources.iter().zip(targets).flat_map(each).collect()
}
