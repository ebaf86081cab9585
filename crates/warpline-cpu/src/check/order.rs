//! Which earlier accesses a thread is ordered after, by the memory model of PTX.
//!
//! One clock ticks at each event that orders anything. "Knowing" a thread up to some time means being
//! ordered after all that it did before then. The barriers of whole blocks and warps only note their
//! time. Everything else passes [`Clock`]s on.

use rustc_hash::FxHashMap;
use warpline_ptx::{Ordering, Scope};

use super::access::{Kind, Threads};
use super::clock::{Clock, Path};
use super::shadow::Record;
use crate::mask::Mask;

const SCOPES: [Scope; 3] = [Scope::Block, Scope::Cluster, Scope::Grid];

/// What a thread knew at a fence. Most are never passed on, so this is cheaper than a clock.
#[derive(Clone, Default)]
struct Snapshot {
    known: [Clock; 2],
    block_met_at: u32,
    warp_met_at: u32,
    /// 0 if only `known` counts.
    time: u32,
}

/// A word that a thread has changed as one takes a lock.
#[derive(Clone, Copy)]
struct Lock {
    address: usize,
    /// What it held before.
    open: u64,
    taken_at: u32,
    /// How many scopes the thread has acquired for since, and how many when it last used data.
    acquired: usize,
    guarded: usize,
}

/// Each array has an entry for each scope.
#[derive(Clone, Default)]
struct Thread {
    known: Clock,
    /// What its relaxed reads have met, and a fence would acquire.
    seen: [Clock; 3],
    /// What its relaxed writes would release.
    fenced: [Snapshot; 3],
    lock: Option<Lock>,
}

#[derive(Default)]
pub(super) struct Block {
    pub path: Path,
    pub met_at: u32,
    warps_met_at: [u32; 32],
    /// What all its threads had when they last met.
    known: Clock,
    seen: [Clock; 3],
    fenced: [Clock; 3],
    /// Empty until one of them has anything of its own since then.
    threads: Vec<Thread>,
    size: usize,
    pub has_locks: bool,
}

/// A barrier for some threads, which need not be of one block.
#[derive(Default)]
pub(super) struct Point {
    gathering: Clock,
    pub passed: Clock,
}

/// The order within one cluster, or one block that is in none.
#[derive(Default)]
pub(super) struct Local {
    pub blocks: Vec<Block>,
    /// What was released at each address, for the block of some rank or else for the cluster.
    released: FxHashMap<(usize, Option<u8>), Clock>,
    pub points: FxHashMap<usize, Point>,
    /// Whether another team can ever be ordered after something that it has done.
    pub has_released: bool,
}

/// The order within a launch.
pub(super) struct Order {
    pub now: u32,
    digits: u32,
    released: FxHashMap<usize, Clock>,
    pub grid_point: Point,
}

impl Snapshot {
    fn publish(&self, path: Path, thread: usize, until: u32, to: &mut Clock) {
        self.known.iter().for_each(|known| to.join(known));
        if self.time == 0 {
            return;
        }
        let own = Threads::one(thread);
        to.raise_block(path, self.block_met_at);
        if self.warp_met_at > self.block_met_at {
            to.raise(path, Threads { lanes: u32::MAX, ..own }, self.warp_met_at);
        }
        to.raise(path, own, self.time.min(until));
    }

    fn is_empty(&self) -> bool {
        self.time == 0 && self.known[0].is_empty()
    }
}

impl Block {
    fn thread(&mut self, thread: usize) -> &mut Thread {
        if self.threads.is_empty() {
            self.threads.resize(self.size.next_multiple_of(32), Thread::default());
        }
        &mut self.threads[thread]
    }

    fn known_by(&self, thread: usize) -> &Clock {
        self.threads.get(thread).map_or(&Clock::NONE, |it| &it.known)
    }

    fn snapshot(&self, thread: usize, time: u32) -> Snapshot {
        let known = [self.known.clone(), self.known_by(thread).clone()];
        Snapshot {
            known,
            block_met_at: self.met_at,
            warp_met_at: self.warps_met_at[thread / 32],
            time,
        }
    }

    /// The lanes of one warp of a record that a thread is ordered after.
    fn lanes_known(&self, thread: usize, old: &Record, warp: usize) -> u32 {
        if old.block == Record::MANY {
            return 0;
        }
        let path = Path { block: old.block, ..self.path };
        let mut lanes = self.known.lanes_after(path, warp, old.time)
            | self.known_by(thread).lanes_after(path, warp, old.time);
        if old.block == self.path.block && warp == thread / 32 && old.time != Record::PENDING {
            lanes |= if old.time < self.warps_met_at[warp] { u32::MAX } else { 1 << (thread % 32) };
        }
        lanes
    }

    /// Whether its own barrier, or a thread's own order, puts a record before what the threads do now.
    #[inline(always)]
    pub fn plainly_follows(&self, threads: Threads, old: &Record) -> bool {
        old.block == self.path.block
            && (old.time < self.met_at
                || (old.threads == threads && threads.is_one() && old.time != Record::PENDING))
    }

    /// Whether a thread is ordered after at least one thread of a record.
    pub fn follows_any(&self, thread: usize, old: &Record) -> bool {
        (old.block == self.path.block && old.time < self.met_at)
            || old
                .threads
                .warps()
                .any(|warp| self.lanes_known(thread, old, warp) & old.threads.lanes != 0)
    }

    /// One of `threads` and one of a record's that nothing orders, if there are such.
    pub fn unordered(&self, threads: Threads, old: &Record) -> Option<[usize; 2]> {
        if old.block == self.path.block && old.time < self.met_at {
            return None;
        }
        let mut cleared: Option<(usize, &Clock)> = None;
        for thread in threads.all() {
            // Apart from its own accesses, a thread knows what the one before it did.
            let (warp, known) = (thread / 32, self.known_by(thread));
            let is_among = old.block == self.path.block && old.threads.warps >> warp & 1 == 1;
            if !is_among && cleared.is_some_and(|it| it.0 == warp && it.1.is(known)) {
                continue;
            }
            cleared = Some((warp, known));
            let missing = |warp| old.threads.lanes & !self.lanes_known(thread, old, warp);
            if let Some(warp) = old.threads.warps().find(|&warp| missing(warp) != 0)
                && !(old.manner().kind() == Kind::Operand && self.follows_any(thread, old))
            {
                return Some([thread, Threads::of_warp(warp, missing(warp)).first()]);
            }
        }
        None
    }

    /// Whether a thread's access would be in order if a barrier of this block were also a fence.
    pub fn presumes(&self, old: &Record, thread: usize) -> bool {
        let path = Path { block: old.block, ..self.path };
        self.seen
            .iter()
            .any(|seen| seen.lanes_after(path, thread / 32, old.time) >> (thread % 32) & 1 == 1)
    }

    /// Notes that threads which may hold a lock use data.
    pub fn use_data(&mut self, threads: Threads) {
        for thread in threads.all() {
            if let Some(lock) = &mut self.thread(thread).lock {
                lock.guarded = lock.acquired;
            }
        }
    }
}

impl Order {
    pub fn new(blocks: u64) -> Self {
        let digits = (blocks.min(1 << 32).next_power_of_two().ilog2()).div_ceil(5);
        Self { now: 0, digits, released: FxHashMap::default(), grid_point: Point::default() }
    }

    pub fn tick(&mut self) -> u32 {
        self.now = (self.now + 1).min(Record::PENDING - 1);
        self.now
    }

    /// Whether a thread of a record has released anything to the grid, through the word with this byte.
    pub fn has_released(&self, address: usize, old: &Record, thread: usize) -> bool {
        let path = Path { block: old.block, digits: self.digits };
        let mut clocks =
            [address & !3, address & !7].into_iter().flat_map(|it| self.released.get(&it));
        old.block != Record::MANY
            && clocks.any(|it| it.lanes_after(path, thread / 32, 0) >> (thread % 32) & 1 == 1)
    }

    pub fn begin(&mut self, local: &mut Local, first: u32, blocks: usize, threads: usize) {
        let (met_at, digits) = (self.tick(), self.digits);
        let block = |rank| Block {
            path: Path { block: first + rank, digits },
            met_at,
            size: threads,
            ..Block::default()
        };
        local.blocks.clear();
        local.blocks.extend((0..blocks as u32).map(block));
        local.released.clear();
        local.points.clear();
        local.has_released = false;
    }

    /// All threads of a block have met. So each now has what any had, its fences too.
    pub fn meet(&mut self, block: &mut Block) {
        for (number, thread) in block.threads.drain(..).enumerate() {
            block.known.join(&thread.known);
            for scope in 0..SCOPES.len() {
                block.seen[scope].join(&thread.seen[scope]);
                thread.fenced[scope].publish(
                    block.path,
                    number,
                    u32::MAX,
                    &mut block.fenced[scope],
                );
            }
        }
        (block.met_at, block.has_locks) = (self.tick(), false);
    }

    /// As `meet`, for lanes of one warp.
    pub fn meet_in_warp(&mut self, block: &mut Block, warp: usize, lanes: u32) {
        let (now, threads, mut all) =
            (self.tick(), Threads::of_warp(warp, lanes), Thread::default());
        if lanes != u32::MAX {
            all.known.raise(block.path, threads, now);
        } else {
            block.warps_met_at[warp] = now;
            if block.threads.is_empty() {
                return;
            }
        }
        let path = block.path;
        for number in threads.all() {
            let thread = block.thread(number);
            all.known.join(&thread.known);
            for scope in 0..SCOPES.len() {
                all.seen[scope].join(&thread.seen[scope]);
                thread.fenced[scope].publish(
                    path,
                    number,
                    u32::MAX,
                    &mut all.fenced[scope].known[0],
                );
            }
        }
        threads.all().for_each(|number| block.thread(number).clone_from(&all));
    }

    pub fn arrive(&mut self, block: &Block, threads: &Mask, point: &mut Point) {
        let (now, to) = (self.tick(), &mut point.gathering);
        to.join(&block.known);
        to.raise_block(block.path, block.met_at);
        for (warp, lanes) in threads.warps() {
            let (threads, mut last) = (Threads::of_warp(warp, lanes), &Clock::NONE);
            for known in threads.all().map(|thread| block.known_by(thread)) {
                if !std::mem::replace(&mut last, known).is(known) {
                    to.join(known);
                }
            }
            to.raise(block.path, Threads::of_warp(warp, u32::MAX), block.warps_met_at[warp]);
            to.raise(block.path, threads, now);
        }
    }

    pub fn fence(&mut self, block: &mut Block, thread: usize, ordering: Ordering) {
        let scopes = ordering.scope as usize + 1;
        if ordering.acquires {
            let common = block.seen.clone();
            let own = block.thread(thread);
            for (seen, common) in own.seen.iter_mut().zip(&common).take(scopes) {
                own.known.join(&std::mem::take(seen));
                own.known.join(common);
            }
            own.lock.iter_mut().for_each(|lock| lock.acquired = lock.acquired.max(scopes));
        }
        if ordering.releases {
            let snapshot = block.snapshot(thread, self.tick());
            block.thread(thread).fenced[..scopes].fill(snapshot);
        }
    }

    /// A thread reads a word with a strong access.
    pub fn observe(
        &self,
        local: &mut Local,
        rank: usize,
        thread: usize,
        address: usize,
        ordering: Ordering,
    ) {
        for scope in &SCOPES[..=ordering.scope as usize] {
            let released = match scope {
                Scope::Block => local.released.get(&(address, Some(rank as u8))),
                Scope::Cluster => local.released.get(&(address, None)),
                Scope::Grid => self.released.get(&address),
            };
            if let Some(released) = released {
                let own = local.blocks[rank].thread(thread);
                if ordering.acquires { &mut own.known } else { &mut own.seen[*scope as usize] }
                    .join(released);
            }
        }
    }

    /// A thread has written a word with a strong access, which has changed it from one value to another.
    ///
    /// A lock could as well have been taken by its next holder first. So a holder that used data
    /// without acquiring does not release those uses, and the race shows in any order.
    pub fn publish(&mut self, local: &mut Local, write: &StrongWrite, [before, after]: [u64; 2]) {
        let &StrongWrite { rank, thread, address, kind, ordering } = write;
        let (has_cluster, block) = (local.blocks.len() > 1, &mut local.blocks[rank]);
        let own = block.threads.get_mut(thread);
        let held = own
            .and_then(|it| it.lock.take_if(|lock| (lock.address, lock.open) == (address, after)));
        let now = ordering.releases.then(|| block.snapshot(thread, self.tick()));
        for &scope in &SCOPES[..=ordering.scope as usize] {
            let (index, key) =
                (scope as usize, (address, (scope == Scope::Block).then_some(rank as u8)));
            if !kind.reads() {
                drop(if scope == Scope::Grid {
                    self.released.remove(&address)
                } else {
                    local.released.remove(&key)
                });
            }
            let fenced =
                block.threads.get(thread).map(|it| &it.fenced[index]).filter(|it| !it.is_empty());
            let snapshot = now.as_ref().or(fenced);
            if (snapshot.is_none() && block.fenced[index].is_empty())
                || (scope == Scope::Cluster && !has_cluster)
            {
                continue;
            }
            let to = match scope {
                Scope::Grid => self.released.entry(address).or_default(),
                _ => local.released.entry(key).or_default(),
            };
            to.join(&block.fenced[index]);
            let until =
                held.filter(|lock| lock.guarded <= index).map_or(u32::MAX, |it| it.taken_at);
            snapshot.inspect(|it| it.publish(block.path, thread, until, to));
            local.has_released |= scope == Scope::Grid;
        }
        if matches!(kind, Kind::Swap | Kind::Exchange) && before != after && held.is_none() {
            let acquired = if ordering.acquires { ordering.scope as usize + 1 } else { 0 };
            let (taken_at, guarded) = (self.tick(), SCOPES.len());
            block.thread(thread).lock =
                Some(Lock { address, open: before, taken_at, acquired, guarded });
            block.has_locks = true;
        }
    }
}

pub(super) struct StrongWrite {
    pub rank: usize,
    pub thread: usize,
    pub address: usize,
    pub kind: Kind,
    pub ordering: Ordering,
}

impl Point {
    /// Those who pass from now on come after all who have arrived.
    pub fn complete(&mut self) {
        self.passed.join(&self.gathering);
    }

    pub fn pass(&self, block: &mut Block, threads: &Mask) {
        let mut last = [Clock::NONE, self.passed.clone()];
        for thread in threads.threads().filter(|_| !self.passed.is_empty()) {
            let known = &mut block.thread(thread).known;
            if !known.is(&last[0]) {
                last = [known.clone(), known.clone()];
                last[1].join(&self.passed);
            }
            known.clone_from(&last[1]);
        }
    }
}
