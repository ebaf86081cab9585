//! Which kernels of a graph start before those that they follow have ended.
//!
//! Such a kernel waits for the others itself, but may read some arguments before that. Any number of
//! earlier kernels may still run then, so none of those may write that memory.

use std::collections::BTreeMap;
use std::ops::Range;

use warpline_sys::bindings::cuda::{
    CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, CUgraphDependencyType, CUgraphEdgeData,
};

use crate::hal::{Command, GraphNode, Launch, RawArgument, Region};

/// An edge whose second kernel starts when the first allows it, and then waits for that one itself.
pub(super) const EDGE: CUgraphEdgeData = CUgraphEdgeData {
    from_port: CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC as u8,
    to_port: 0,
    type_: CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC.0 as u8,
    reserved: [0; 5],
};

/// Follows a graph's commands in their order.
pub(super) struct Starts {
    /// Whether any kernel reads before it waits.
    pub reads_early: bool,
    /// What the kernels that start early have written so far, as disjoint starts and ends.
    written: BTreeMap<u64, u64>,
}

/// A cooperative kernel needs all of the room that it was promised, so it overlaps no other.
fn plain_launch<'a>(command: &'a Command<'_>) -> Option<&'a Launch<'a>> {
    match command {
        Command::Launch(launch) if !launch.cooperative => Some(launch),
        _ => None,
    }
}

fn addresses(region: &Region) -> Range<u64> {
    let start = region.address().unwrap_or(0);
    start..start + region.bytes as u64
}

impl Starts {
    pub fn new(nodes: &[GraphNode<'_>]) -> Self {
        let mut starts = nodes.iter().filter_map(|node| plain_launch(&node.command)?.early_start);
        Self { reads_early: starts.any(|reads| reads != 0), written: BTreeMap::new() }
    }

    /// Takes the next command, and tells whether it may start early.
    pub fn admit(&mut self, command: &Command<'_>) -> bool {
        let Some(launch @ &Launch { early_start: Some(reads), .. }) = plain_launch(command) else {
            return false;
        };
        let mut read =
            launch.arguments.iter().take(32).enumerate().filter(|it| reads >> it.0 & 1 != 0);
        let is_clear = read.all(|(_, argument)| match argument {
            RawArgument::Memory { region, .. } => self.last_in(&addresses(region)).is_none(),
            RawArgument::Address(address) => *address == 0,
            RawArgument::Value(_) | RawArgument::Local(_) => true,
        });
        let passed = launch.arguments.iter().filter_map(|argument| match *argument {
            RawArgument::Memory { region, writable } => Some((region, writable)),
            _ => None,
        });
        for (region, _) in passed.chain(launch.extra.iter().copied()).filter(|it| it.1) {
            let mut range = addresses(&region);
            while let Some(other) = self.last_in(&range) {
                self.written.remove(&other.start);
                range = range.start.min(other.start)..range.end.max(other.end);
            }
            if !range.is_empty() {
                self.written.insert(range.start, range.end);
            }
        }
        is_clear
    }

    /// Whether a kernel may start while this command runs. An ordinary kernel may write through
    /// pointers that we know nothing of.
    pub fn may_follow(&self, command: &Command<'_>) -> bool {
        plain_launch(command).is_some_and(|it| it.early_start.is_some() || !self.reads_early)
    }

    /// The last of the written ranges that overlap `range`.
    fn last_in(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let (&start, &end) = self.written.range(..range.end).next_back()?;
        (end > range.start).then_some(start..end)
    }
}
