//! Prepares a decoded function for the interpreter.

mod order;
mod slots;

use warpline_ptx::texture::Request;
use warpline_ptx::{
    Action, Callee, Function, Instruction, Ordering, Origin, Register, Scope, Slot, Special,
};

/// What one place in a frame's registers is for.
#[derive(Clone, Copy)]
pub struct Kind {
    pub is_wide: bool,
    /// Its values are dead wherever a thread can stop, so a write need spare no other thread's.
    pub is_temporary: bool,
    pub origin: Origin,
}

/// A function whose instructions name places in `registers`, of which many share one.
pub struct Code {
    pub name: String,
    /// In the order in which threads should run them. They meet only at branches and waits.
    pub steps: Vec<Instruction>,
    /// For each step, its first four inputs and its first output. One that it lacks is a constant 0.
    pub operands: Vec<[Register; 5]>,
    pub registers: Vec<Kind>,
    /// The register that each input and output of each step was, before they came to share places.
    pub originals: Vec<Register>,
    /// What is set on entry.
    pub specials: Vec<(Register, Special)>,
    /// What a thread may read before it has written it. These start as 0.
    pub unset: Vec<Register>,
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    pub local_bytes: u32,
    pub local_alignment: u32,
    pub stack_top: Option<Register>,
    /// What it declares as `.local`, and the variables in that, by their offsets.
    pub arrays: Vec<Slot>,
    pub variables: Vec<Slot>,
    /// For each step, whether it is a branch by which threads leave a loop.
    pub ends_loop: Vec<bool>,
    /// The kernel's number for its first step.
    pub first_site: u32,
}

impl Code {
    pub fn new(function: Function, first_site: u32) -> Self {
        let variables = variables(&function);
        let Function { name, instructions, registers, parameters, results, stack_top, .. } =
            function;
        let (mut steps, blocks) = order::arrange(instructions);
        let mut places = slots::assign(&steps, &blocks, &registers, stack_top);
        let originals =
            steps.iter().flat_map(|it| it.inputs.iter().chain(&it.outputs)).copied().collect();
        for step in &mut steps {
            let named = step.inputs.iter_mut().chain(&mut step.outputs);
            named.for_each(|register| *register = places.of[*register as usize]);
        }
        let zero = places.kinds.len() as Register;
        places.kinds.push(Kind {
            is_wide: false,
            is_temporary: false,
            origin: Origin::Constant(0),
        });
        let operands = |step: &Instruction| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| step.inputs.get(index));
            [a, b, c, d, step.outputs.first()].map(|register| *register.unwrap_or(&zero))
        };
        let special = |(index, kind): (usize, &Kind)| match kind.origin {
            Origin::Special(special) => Some((index as Register, special)),
            _ => None,
        };
        Self {
            name,
            ends_loop: loop_exits(&mut steps),
            operands: steps.iter().map(operands).collect(),
            steps,
            specials: places.kinds.iter().enumerate().filter_map(special).collect(),
            registers: places.kinds,
            originals,
            unset: places.unset,
            parameters,
            results,
            arrays: function.arrays,
            variables,
            first_site,
            local_bytes: function.local_bytes,
            local_alignment: function.local_alignment,
            stack_top: stack_top.map(|register| places.of[register as usize]),
        }
    }

    /// Whether its blocks have no way to learn of each other, and all that they do can be taken back.
    pub fn is_solitary(&self) -> bool {
        self.steps.iter().all(|step| match &step.action {
            Action::Load(access) | Action::Store(access) => !access.is_strong,
            Action::Call(call) => {
                !matches!(call.callee, Callee::Print | Callee::Allocate | Callee::Free)
            }
            Action::Image(request) => !matches!(request, Request::Store(..) | Request::Reduce(..)),
            action => !matches!(action, Action::Atomic(_) | Action::BulkCopy(_)),
        })
    }

    pub fn has_atomics(&self) -> bool {
        let is_atomic =
            |it: &Action| matches!(it, Action::Atomic(_) | Action::Image(Request::Reduce(..)));
        self.steps.iter().any(|step| is_atomic(&step.action))
    }

    /// Whether it has the atomic with which the warps of a wide tile of cooperative groups meet.
    pub fn has_wide_tiles(&self) -> bool {
        let meets = Ordering { scope: Scope::Block, acquires: true, releases: true };
        self.steps.iter().any(|it| matches!(&it.action, Action::Atomic(it) if it.ordering == meets))
    }

    /// Whether it reads memory in a way that can see another block's writes.
    pub fn polls(&self) -> bool {
        self.steps.iter().any(|step| match &step.action {
            Action::Load(access) => access.is_strong,
            Action::Atomic(_) => !step.outputs.is_empty(),
            _ => false,
        })
    }
}

/// Each variable is taken to reach to the next whose address is made.
fn variables(function: &Function) -> Vec<Slot> {
    let mut starts = function.variables.clone();
    starts.extend(function.arrays.first().map(|it| it.offset + it.bytes));
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|it| Slot { offset: it[0], bytes: it[1] - it[0] }).collect()
}

/// The steps of a loop lie together, from its head to the last that goes back there.
fn loop_exits(steps: &mut [Instruction]) -> Vec<bool> {
    let mut ends = vec![None; steps.len()];
    for (index, step) in steps.iter_mut().enumerate() {
        let targets = step.action.targets().unwrap_or_default().iter();
        targets.filter(|&&head| head <= index).for_each(|&head| ends[head] = Some(index));
    }
    let mut loops = Vec::new();
    let ends_loop = |(index, step): (usize, &Instruction)| {
        loops.extend(ends[index].map(|end| index..=end));
        while loops.pop_if(|it| *it.end() < index).is_some() {}
        match (&step.action, loops.last()) {
            (Action::Branch([one, other]), Some(inner)) => {
                inner.contains(one) != inner.contains(other)
            }
            _ => false,
        }
    };
    steps.iter().enumerate().map(ends_loop).collect()
}
