//! Ends launches that would never end.
//!
//! A deadlock is certain once all running blocks are in a state that they were in before, with no change
//! to global memory in between. A time limit covers the kernels that go on changing.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use warpline_types::FaultKind;

use super::super::{Block, Group, Wait};
use super::{Watch, Watched};
use crate::exposed;
use crate::fault::{Actor, Fault};
use crate::ptx::memory::Shared;
use crate::ptx::plan::Launch;

/// No more states or addresses are kept than this.
const KEPT: usize = 4096;

pub struct Progress {
    pub limit: Duration,
    /// When a block last ended.
    since: Instant,
    /// The states since global memory last changed, and the count of changes then.
    states: FxHashSet<u64>,
    changes: u64,
    /// The global addresses that have been polled since the last of those states.
    polled: FxHashSet<usize>,
}

impl Progress {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            since: Instant::now(),
            states: FxHashSet::default(),
            changes: 0,
            polled: FxHashSet::default(),
        }
    }

    pub fn note_end(&mut self) {
        self.since = Instant::now();
        self.states.clear();
    }

    pub fn is_overdue(&self) -> bool {
        self.since.elapsed() > self.limit
    }

    pub fn note_poll(&mut self, address: usize, is_global: bool) {
        if is_global && !self.states.is_empty() && self.polled.len() < KEPT {
            self.polled.insert(address);
        }
    }
}

/// A running cluster.
pub type State<'s> = (&'s [Block], &'s Shared, &'s Watched);

impl Block {
    fn groups(&self) -> impl Iterator<Item = (Option<Wait>, &Group)> {
        let running = self.ready.iter().chain(&self.aside).map(|group| (None, group));
        running.chain(self.waiting.iter().map(|(wait, group)| (Some(*wait), group)))
    }

    fn digest(&self, hasher: &mut impl Hasher) {
        self.groups().for_each(|(wait, group)| (wait, group.key, group.mask.lanes).hash(hasher));
        self.frames.iter().for_each(|frame| frame.registers.digest(hasher));
        self.local.hash(hasher);
    }
}

impl Watch<'_> {
    /// Looks at all running clusters between two turns, when no more can start.
    pub fn review<'s>(
        &mut self,
        launch: &Launch<'_>,
        clusters: impl Iterator<Item = State<'s>> + Clone,
    ) -> Result<(), Fault> {
        let progress = &mut self.progress;
        if std::mem::replace(&mut progress.changes, self.inspector.changes)
            != self.inspector.changes
            || progress.states.len() >= KEPT
        {
            progress.states.clear();
            return Ok(());
        }
        let mut hasher = DefaultHasher::new();
        for (blocks, shared, _) in clusters.clone() {
            blocks.iter().for_each(|block| block.digest(&mut hasher));
            shared.hash(&mut hasher);
        }
        // The host, or another stream, may yet change what is exposed.
        let is_open = progress.polled.drain().any(|it| {
            let is_open = match launch.surroundings {
                Some(surroundings) => surroundings.may_change(it),
                None => exposed::find(it..it + 1, &mut None).is_some(),
            };
            is_open && crate::heap::find(it).is_none()
        });
        if progress.states.insert(hasher.finish()) || is_open {
            return Ok(());
        }
        let (actor, places) = whereabouts(launch, clusters);
        let unstarted =
            launch.clusters.saturating_sub(launch.next.load(std::sync::atomic::Ordering::Relaxed))
                * launch.cluster_blocks as u64;
        let fault = |rest: String| {
            Fault::new(
                FaultKind::Deadlock,
                actor,
                format!(
                    "deadlock: every thread waits, or loops over memory that no longer changes{places}{rest}"
                ),
            )
        };
        Err(match unstarted {
            0 => fault(String::new()).with_hint("nothing that is still running will change what these threads wait for"),
            count => fault(format!("; {count} more blocks cannot start until some of these end"))
                .with_hint("a GPU holds only so many blocks at once. Launch fewer with `Grid::cooperative`, or use two launches"),
        })
    }

    pub fn timeout<'s>(
        &self,
        launch: &Launch<'_>,
        clusters: impl Iterator<Item = State<'s>>,
    ) -> Fault {
        let (actor, places) = whereabouts(launch, clusters);
        Fault::timeout(actor, self.progress.limit, &places)
    }
}

/// A thread that still runs, and how many are at each place.
fn whereabouts<'s>(
    launch: &Launch<'_>,
    clusters: impl Iterator<Item = State<'s>>,
) -> (Actor, String) {
    const SHOWN: usize = 6;
    let (mut counts, mut first) = (BTreeMap::new(), None);
    for (block, tags) in
        clusters.flat_map(|(blocks, _, watched)| blocks.iter().zip(&watched.blocks))
    {
        for (wait, group) in block.groups() {
            let own = Actor {
                block: block.number,
                thread: group.mask.first_thread(),
                site: block.site_of(launch.function, group),
            };
            let poll = tags.last_poll.filter(|it| {
                wait.is_none() && group.mask.threads().any(|thread| thread == it.thread)
            });
            let actor = poll.map_or(own, |poll| Actor { site: poll.site, ..own });
            let verb = wait
                .map_or(if poll.is_some() { "polling".into() } else { "looping".into() }, |it| {
                    format!("waiting at {}", it.name())
                });
            *counts
                .entry((wait.is_some(), launch.function.place(actor.site), verb))
                .or_insert(0) += group.mask.threads().count();
            first = first
                .filter(|it: &(Actor, bool)| !it.1 || wait.is_some())
                .or(Some((actor, wait.is_some())));
        }
    }
    let describe = |((_, place, verb), count): ((_, Option<(String, u32)>, _), usize)| {
        let place = place.map_or(String::new(), |(file, line)| format!(" at {file}:{line}"));
        format!("; {count} {} {verb}{place}", if count == 1 { "thread is" } else { "threads are" })
    };
    let actor = first.map_or(Actor { block: 0, thread: 0, site: 0 }, |it| it.0);
    (actor, counts.into_iter().take(SHOWN).map(describe).collect())
}
