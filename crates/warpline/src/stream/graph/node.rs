//! A command that owns what it uses, and the list that a recording stream fills.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::device::DeviceState;
use crate::error::{Result, bail, error};
use crate::memory::{Lease, Span};
use crate::process;
use crate::stream::{Operation, Use};
use crate::sync::Mutex;

#[derive(Clone)]
pub(super) struct Node {
    pub operation: Operation<'static>,
    held: Vec<Held>,
}

#[derive(Clone)]
struct Held {
    block: Option<Lease>,
    start: usize,
    bytes: usize,
    writes: bool,
}

impl Node {
    pub fn new(operation: &Operation<'_>, uses: &[Use<'_>]) -> Self {
        let hold = |&Use { span, writes }: &Use<'_>| Held {
            block: span.block.cloned(),
            start: span.start,
            bytes: span.bytes,
            writes,
        };
        Self { operation: operation.clone().into_owned(), held: uses.iter().map(hold).collect() }
    }

    pub fn uses(&self) -> SmallVec<[Use<'_>; 8]> {
        let uses = self.held.iter().map(|held| Use {
            span: Span { block: held.block.as_ref(), start: held.start, bytes: held.bytes },
            writes: held.writes,
        });
        uses.collect()
    }

    pub fn is_empty(&self) -> bool {
        self.operation.is_empty(&self.uses())
    }

    /// This node with `new` in the place of `old`, or `None` if it does not use `old`.
    pub fn replaced(&self, old: Span<'_>, new: Use<'_>) -> Result<Option<Self>> {
        let before = self.uses();
        let mut after: SmallVec<[Use<'_>; 8]> = before.iter().copied().collect();
        let moves = |index: &usize| before[*index].span.overlaps(&old);
        if !(0..before.len()).any(|index| moves(&index)) {
            return Ok(None);
        }
        for index in (0..before.len()).filter(moves) {
            let Use { span, writes } = before[index];
            if span.start < old.start || span.start + span.bytes > old.start + old.bytes {
                bail!(InvalidInput, "{self} uses more than the memory that is to be replaced");
            }
            if writes && !new.writes {
                bail!(
                    InvalidArgument,
                    "{self} writes this memory, but its replacement is read-only"
                );
            }
            let passed = match &self.operation {
                Operation::Launch(launch) => launch.passes(index),
                other => !matches!(other, Operation::Captured(_)),
            };
            if !passed {
                bail!(
                    Unsupported,
                    "{self} holds the address of this memory, so it must be recorded again"
                );
            }
            let offset = span.start - old.start;
            after[index].span = new.span.part(offset..offset + span.bytes);
            let mut staying = (0..before.len()).filter(|other| !moves(other));
            if staying.any(|other| Use::first_clash(&[before[other], after[index]]).is_some()) {
                bail!(InvalidArgument, "the replacement overlaps another operand of {self}");
            }
        }
        match &self.operation {
            Operation::Launch(launch) => launch.check(&after)?,
            Operation::Fill { width, .. } if !after[0].span.is_aligned_to(*width) => {
                bail!(
                    InvalidArgument,
                    "the replacement is not aligned to {width} bytes for {self}"
                );
            }
            _ => {}
        }
        Ok(Some(Self::new(&self.operation, &after)))
    }
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bytes = self.held.first().map_or(0, |held| held.bytes);
        match &self.operation {
            Operation::Launch(launch) => write!(f, "launch {}", launch.kernel.signature().name),
            Operation::Copy => write!(f, "copy of {bytes} bytes"),
            Operation::CopyArray(_) => f.write_str("array copy"),
            Operation::CopyPitched(_) => f.write_str("pitched copy"),
            Operation::Fill { .. } => write!(f, "fill of {bytes} bytes"),
            Operation::Captured(_) => f.write_str("vendor call"),
        }
    }
}

/// The nodes so far, or `None` once the recording has ended.
pub(in crate::stream) struct Recording(Arc<Mutex<Option<Vec<Node>>>>);

impl Recording {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }

    pub(super) fn ending(&self) -> Ending {
        Ending(Self(self.0.clone()))
    }

    pub fn push(
        &self,
        device: &DeviceState,
        operation: &Operation<'_>,
        uses: &[Use<'_>],
    ) -> Result<()> {
        device.health.check()?;
        self.extend([Node::new(operation, uses)])
    }

    pub(super) fn extend(&self, nodes: impl IntoIterator<Item = Node>) -> Result<()> {
        let mut list = self.0.lock();
        let list = list
            .as_mut()
            .ok_or_else(|| error!(InvalidInput, "this stream's recording has ended"))?;
        list.extend(nodes);
        Ok(())
    }
}

/// Ends a recording on every path, so that a clone of its stream cannot go on with it.
pub(super) struct Ending(Recording);

impl Ending {
    pub fn finish(&self) -> Vec<Node> {
        self.0.0.lock().take().unwrap_or_default()
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if process::is_running() {
            drop(self.finish());
        }
    }
}
