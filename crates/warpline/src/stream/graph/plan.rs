//! What a graph's nodes are turned into for replay: its stages, and the merged ranges to declare.
//!
//! A replay is one submission, so it waits for all that it needs before it starts, and nothing comes
//! between its commands. But a host task may block for long. So where there is one, each range is
//! stamped with the step that uses it, and the work before the task has a fence of its own.

use std::collections::HashMap;
use std::sync::Arc;

use warpline_types::Result;

use super::node::Node;
use super::stage::{Change, Stage};
use super::watchers::Audience;
use crate::Module;
use crate::hal::{Executable, Queue};
use crate::runtime::ordering::{self, Access, Attempt, Claim, Fencing};
use crate::runtime::{DeviceState, Lease, Mark, Timeline};
use crate::stream::handle::Live;
use crate::stream::{Operation, Use};

pub(super) struct Plan {
    device: &'static DeviceState,
    /// One more than there are host tasks.
    stages: Vec<Stage>,
    /// Whether the edges come from the ranges, or just chain the nodes.
    pub overlap: bool,
    /// How many numbers a replay takes. It is 0 if there is nothing to do.
    numbers: u64,
    ranges: Ranges,
    modules: Vec<Module>,
    /// How many globals the modules had handed out when the edges were derived. `None` if the
    /// stages do not match the nodes.
    globals: Option<usize>,
    claim: Option<(&'static Timeline, Arc<Claim>)>,
    last_replay: Option<Mark>,
    audience: Audience,
}

/// What a replay uses of each allocation.
enum Ranges {
    Whole(Vec<(Lease, Vec<Access>)>),
    /// A host task is on. Each access has the number of its step, from 1, and the earliest is first.
    InSteps(Vec<(Lease, Vec<(Access, u64)>)>),
}

impl Plan {
    pub fn new(device: &'static DeviceState, nodes: &[Node]) -> Result<Self> {
        let mut modules: Vec<Module> = Vec::new();
        for launch in nodes.iter().filter_map(|node| node.operation.launch()) {
            if !modules.iter().any(|known| known.is(launch.kernel.module())) {
                modules.push(launch.kernel.module().clone());
            }
        }
        let mut plan = Self {
            device,
            stages: Vec::new(),
            overlap: false,
            numbers: 0,
            ranges: Ranges::Whole(Vec::new()),
            modules,
            globals: None,
            claim: None,
            last_replay: None,
            audience: Audience::default(),
        };
        plan.update(nodes, &[])?;
        Ok(plan)
    }

    fn globals_now(&self) -> Option<usize> {
        Some(self.modules.iter().map(Module::global_count).sum())
    }

    /// Follows a change of operands. An executable is patched if its edges stay as they are.
    pub fn update(&mut self, nodes: &[Node], changed: &[usize]) -> Result<()> {
        self.follow(nodes, Change::Nodes(changed))
    }

    pub fn follow(&mut self, nodes: &[Node], change: Change<'_>) -> Result<()> {
        let (device, globals, last_replay) = (self.device, self.globals_now(), self.last_replay);
        let change = if self.globals.take().is_some() { change } else { Change::Unknown };
        let mut start = 0;
        for (index, commands) in nodes.split(Node::is_host_task).enumerate() {
            if self.stages.len() == index {
                self.stages.push(Stage::default());
            }
            let (own, retire) = (start..start + commands.len(), retirement(device, last_replay));
            start = own.end + 1;
            self.stages[index].update((device, nodes), own, self.overlap, change, retire)?;
        }
        self.gather_ranges(nodes);
        self.audience = Audience::of(nodes);
        self.claim = None;
        self.globals = globals;
        Ok(())
    }

    fn gather_ranges(&mut self, nodes: &[Node]) {
        let (mut steps, mut numbers) = (Vec::new(), 0);
        for stage in &self.stages {
            numbers += stage.numbers();
            steps.push((&nodes[stage.nodes.clone()], numbers));
            if let Some(task) = task_after(stage, nodes) {
                numbers += 1;
                steps.push((std::slice::from_ref(task), numbers));
            }
        }
        self.numbers = numbers;
        self.ranges = if steps.len() == self.stages.len() {
            let whole = merged_ranges(nodes);
            if whole.is_empty() && self.stages.iter().all(|stage| stage.commands() == 0) {
                self.numbers = 0;
            }
            Ranges::Whole(whole)
        } else {
            let mut all: HashMap<usize, (Lease, Vec<(Access, u64)>)> = HashMap::new();
            for (nodes, step) in steps {
                for (block, accesses) in merged_ranges(nodes) {
                    let (_, known) = all.entry(block.key()).or_insert((block, Vec::new()));
                    known.extend(accesses.into_iter().map(|access| (access, step)));
                }
            }
            Ranges::InSteps(all.into_values().collect())
        };
    }

    /// Those who hear of a replay, if there are any.
    pub fn audience(&mut self, nodes: &[Node]) -> Option<Audience> {
        if !self.audience.is_current() {
            self.audience = Audience::of(nodes);
        }
        (!self.audience.is_empty()).then(|| self.audience.clone())
    }

    pub fn replay(&mut self, nodes: &[Node], live: &Live) -> Result<()> {
        if self.globals != self.globals_now() {
            self.update(nodes, &[])?;
        }
        let (timeline, count, previous) = (live.timeline, self.numbers, self.last_replay);
        if count == 0 {
            return Ok(());
        }
        let Self { device, stages, ranges, modules, claim, last_replay, .. } = self;
        let fencing = match ranges {
            Ranges::Whole(_) => Fencing::None,
            Ranges::InSteps(_) => live.tasks.start(live.device).map(|_| Fencing::Gate)?,
        };
        let declare = |attempt: &mut Attempt<'_>| {
            previous.map(|previous| attempt.after(previous));
            modules.iter().try_for_each(|module| module.declare_globals(attempt))?;
            match &*ranges {
                Ranges::Whole(all) => {
                    let claim = match &mut *claim {
                        Some((claimed, claim)) if std::ptr::eq(*claimed, timeline) => &*claim,
                        other => &other.insert((timeline, Claim::new(all.len()))).1,
                    };
                    attempt.uses_claimed(claim, |index| (&all[index].0.tracker, &all[index].1))
                }
                Ranges::InSteps(all) => all.iter().try_for_each(|(block, steps)| {
                    attempt.uses_in_steps(&block.tracker, steps, count)
                }),
            }
        };
        let enqueue = |queue: &Arc<dyn Queue>, last: Mark| {
            *last_replay = Some(last);
            let start = last.number - count;
            let mut mark = Mark { number: start, ..last };
            stages.iter().try_for_each(|stage| {
                mark.number += stage.numbers();
                // SAFETY: all ranges have just been stamped, each with its step or the last.
                unsafe { stage.enqueue(device, nodes, &**queue, mark) }?;
                let Some(node) = task_after(stage, nodes) else { return Ok(()) };
                if mark.number > start {
                    timeline.fence_within(&**queue, mark.number)?;
                }
                mark.number += 1;
                enqueue_task(node, live, &**queue, mark)
            })
        };
        ordering::submit_many(timeline, count, fencing, declare, enqueue).map(drop)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        let executables = self.stages.drain(..).flat_map(Stage::into_executables);
        executables.for_each(retirement(self.device, self.last_replay));
    }
}

/// Drops each executable that it is given once the last replay is complete.
fn retirement(device: &'static DeviceState, last: Option<Mark>) -> impl Fn(Box<dyn Executable>) {
    move |executable| device.releases.drop_after(last.into_iter().collect(), executable)
}

/// The host task that ends a stage, unless it is off.
#[inline]
fn task_after<'n>(stage: &Stage, nodes: &'n [Node]) -> Option<&'n Node> {
    nodes.get(stage.nodes.end).filter(|node| node.is_on())
}

#[inline(never)]
fn enqueue_task(node: &Node, live: &Live, queue: &dyn Queue, mark: Mark) -> Result<()> {
    let (Operation::HostTask(closure), uses) = (&node.operation, node.uses()) else {
        return Ok(());
    };
    live.enqueue_task(queue, mark, &uses, &mut Some(closure.clone().bind(&uses)?))
}

/// For each allocation, the ranges that are read and the ranges that are written.
fn merged_ranges(nodes: &[Node]) -> Vec<(Lease, Vec<Access>)> {
    let mut allocations: HashMap<usize, (Lease, Vec<Access>)> = HashMap::new();
    for Use { span, writes } in nodes.iter().filter(|node| node.takes_part()).flat_map(Node::uses) {
        if let Some(block) = span.block.filter(|_| span.bytes > 0) {
            let (_, accesses) =
                allocations.entry(block.key()).or_insert_with(|| (block.clone(), Vec::new()));
            accesses.push(block.access(span.start, span.bytes, writes));
        }
    }
    for (_, accesses) in allocations.values_mut() {
        accesses.sort_unstable_by_key(|access| (access.writes, access.start));
        accesses.dedup_by(|next, kept| {
            let joins = next.writes == kept.writes && next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
    }
    allocations.into_values().collect()
}
