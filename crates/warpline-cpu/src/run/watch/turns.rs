//! Lets the blocks of a checked launch take turns, and ends a launch that would never end.
//!
//! A block needs a processor thread of its own, a *runner*, as long as it runs. Only one runner works at
//! a time, and they follow each other in a fixed order. There is one at first, and more only while all
//! blocks that have started just poll.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use warpline_sys::sync::Mutex;
use warpline_types::FaultKind;

use super::Watch;
use crate::check::{Meeting, Team};
use crate::fault::{Actor, Fault};
use crate::mask::Mask;

/// The most blocks that can wait for each other.
const MAX_RUNNERS: usize = 256;
/// Threads that have polled the same unchanged words for this long are taken to do so for ever.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Progress {
    limit: Duration,
    /// When a block last ended.
    ended_at: Instant,
    /// When anything last changed, the checker's count of changes then, and the turns since.
    changed_at: Instant,
    changes: u64,
    idle_turns: usize,
    polled: FxHashSet<usize>,
}

impl Progress {
    pub fn new(limit: Duration) -> Self {
        let (now, polled) = (Instant::now(), FxHashSet::default());
        Self { limit, ended_at: now, changed_at: now, changes: 0, idle_turns: 0, polled }
    }

    fn note_change(&mut self) {
        (self.changed_at, self.idle_turns) = (Instant::now(), 0);
    }

    pub fn note_poll(&mut self, address: usize) {
        if self.idle_turns > 0 && self.polled.insert(address) {
            self.changed_at = Instant::now();
            if self.polled.len() > 1 << 16 {
                self.polled.clear();
            }
        }
    }

    pub fn check_time(&self, actor: Actor) -> Result<(), Fault> {
        if self.ended_at.elapsed() > self.limit {
            Err(Fault::timeout(actor, self.limit, ""))
        } else {
            Ok(())
        }
    }
}

pub struct Stage<'f> {
    pub watch: Watch<'f>,
    /// What wakes each runner. The first one's turn it is.
    queue: VecDeque<Arc<Condvar>>,
    blocks: std::ops::Range<u64>,
    /// The blocks that have not ended, those at the grid's barrier, and how often that has opened.
    live: u64,
    waiting: u64,
    meetings: u64,
}

impl<'f> Stage<'f> {
    pub fn new(watch: Watch<'f>, blocks: u64) -> Self {
        Self {
            watch,
            queue: VecDeque::new(),
            blocks: 0..blocks,
            live: blocks,
            waiting: 0,
            meetings: 0,
        }
    }

    /// Gives a runner that is about to start its place in the order.
    pub fn enrol(&mut self) -> Arc<Condvar> {
        self.queue.push_back(Arc::default());
        Arc::clone(&self.queue[self.queue.len() - 1])
    }
}

/// Starts a runner's thread, and tells whether it could.
pub type Spawn<'s> = &'s dyn Fn(Arc<Condvar>) -> bool;

/// A runner. It has the stage whenever its code runs.
pub struct Runner<'l, 'f> {
    stage: Option<MutexGuard<'l, Stage<'f>>>,
    bell: Arc<Condvar>,
    spawn: Spawn<'l>,
    team: Team,
    /// How often its threads have given way in this turn.
    yields: usize,
}

impl<'l, 'f> Runner<'l, 'f> {
    pub fn new(stage: &'l Mutex<Stage<'f>>, bell: Arc<Condvar>, spawn: Spawn<'l>) -> Self {
        let mut runner =
            Self { stage: Some(stage.lock()), bell, spawn, team: Team::default(), yields: 0 };
        runner.wait();
        runner
    }

    fn stage(&mut self) -> &mut Stage<'f> {
        self.stage.as_mut().expect("it is away only in `wait`")
    }

    #[inline]
    pub fn parts(&mut self) -> (&mut Watch<'f>, &mut Team) {
        (&mut self.stage.as_mut().expect("it is away only in `wait`").watch, &mut self.team)
    }

    fn wait(&mut self) {
        let is_others = |stage: &mut Stage<'f>| !Arc::ptr_eq(&stage.queue[0], &self.bell);
        let wait =
            |stage| self.bell.wait_while(stage, is_others).unwrap_or_else(PoisonError::into_inner);
        self.stage = self.stage.take().map(wait);
    }

    fn pass(&mut self) {
        let queue = &mut self.stage().queue;
        queue.rotate_left(1);
        queue[0].notify_one();
        self.wait();
    }

    /// Starts up to so many more runners, and tells whether it has started any.
    pub fn recruit(&mut self, count: usize) -> bool {
        let (spawn, stage) = (self.spawn, self.stage());
        let before = stage.queue.len();
        for _ in stage.blocks.clone().take(count) {
            if !spawn(stage.enrol()) {
                stage.queue.pop_back();
                break;
            }
        }
        stage.queue.len() > before
    }

    /// Begins the next block, if there is one.
    pub fn begin(&mut self) -> Option<u64> {
        let number = self.stage().blocks.next()?;
        let (watch, team) = self.parts();
        watch.inspector.begin(team, number);
        Some(number)
    }

    pub fn end(&mut self) {
        let (watch, team) = self.parts();
        watch.inspector.end(team);
        watch.progress.note_change();
        watch.progress.ended_at = watch.progress.changed_at;
        self.stage().live -= 1;
    }

    /// A thread of a block with so many has given way.
    pub fn give_way(&mut self, actor: Actor, threads: usize) -> Result<(), Fault> {
        self.yields += 1;
        if self.yields <= 2 * threads {
            return Ok(());
        }
        self.yields = 0;
        let Stage { watch: Watch { progress, inspector, .. }, queue, blocks, .. } = self.stage();
        progress.check_time(actor)?;
        progress.idle_turns += 1;
        if std::mem::replace(&mut progress.changes, inspector.changes) != inspector.changes {
            progress.note_change();
        }
        let (runners, is_idle, unstarted) =
            (queue.len(), progress.idle_turns > queue.len(), blocks.end - blocks.start);
        let is_stuck =
            is_idle && progress.changed_at.elapsed() > PATIENCE && !progress.polled.is_empty();
        let is_stuck = is_stuck
            && progress
                .polled
                .iter()
                .all(|&it| crate::exposed::find(it..it + 1, &mut None).is_none());
        if is_idle && self.recruit(runners.min(MAX_RUNNERS.saturating_sub(runners))) {
            self.stage().watch.progress.note_change();
        } else if is_stuck {
            let rest = match unstarted {
                0 => String::new(),
                _ => format!(
                    "; {unstarted} more blocks cannot start, as the C++ engine holds {runners} at once"
                ),
            };
            let what = format!(
                "deadlock: this thread polls memory that no longer changes, and all others wait or do the same{rest}"
            );
            return Err(Fault::new(FaultKind::Deadlock, actor, what));
        }
        self.pass();
        Ok(())
    }

    /// Waits at the grid's barrier, unless the launch has failed.
    pub fn meet_grid(&mut self, threads: usize, has_failed: impl Fn() -> bool) {
        let (all, meetings) = (Mask::first(threads), self.stage().meetings);
        let (watch, team) = self.parts();
        watch.inspector.arrive(team, Meeting::OfGrid, 0, &all);
        self.stage().waiting += 1;
        while self.stage().meetings == meetings && !has_failed() {
            let stage = self.stage();
            if stage.waiting < stage.live {
                self.pass();
                continue;
            }
            (stage.waiting, stage.meetings) = (0, meetings + 1);
            let (watch, team) = self.parts();
            watch.inspector.complete(team, Meeting::OfGrid);
        }
        let (watch, team) = self.parts();
        watch.inspector.pass(team, Meeting::OfGrid, 0, &all);
        watch.inspector.meet(team, 0);
    }
}

impl Drop for Runner<'_, '_> {
    fn drop(&mut self) {
        let queue = &mut self.stage().queue;
        queue.pop_front();
        queue.front().inspect(|next| next.notify_one());
    }
}
