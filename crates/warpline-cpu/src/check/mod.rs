//! The checker, which both engines feed.
//!
//! An engine keeps accesses within bounds itself. It tells an `Inspector` of each one before it
//! happens, and of each barrier and fence. `shadow` remembers earlier accesses, `order` says which of
//! them a thread comes after, `comparison` finds the others, and `races` says what those mean.

mod access;
mod barriers;
mod clock;
mod comparison;
mod findings;
mod flights;
mod intake;
mod order;
mod races;
mod shadow;
mod tag;
pub mod unwritten;

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_ptx::Ordering;
use warpline_sys::sync::Mutex;

pub(crate) use self::access::{Access, Kind, Landing, Reach, Threads, Touch};
pub(crate) use self::barriers::Arrival;
use self::barriers::Phase;
pub(crate) use self::findings::Findings;
pub use self::findings::Reporter;
use self::flights::Flights;
use self::intake::{RecentReads, Unsettled};
use self::order::{Local, Order, Point};
pub(crate) use self::shadow::Pages;
use self::shadow::{PAGE_BYTES, Page, Record};
pub(crate) use self::tag::{Tag, ones};
use crate::launch::Shape;
use crate::mask::Mask;

/// What an [`Inspector`] may take for granted.
#[derive(Clone, Copy)]
pub(crate) struct Promises {
    /// No thread makes an atomic access.
    pub has_no_atomics: bool,
    /// Nothing orders two teams, and the launch ends at the first finding. Other inspectors may then
    /// work on other teams at the same time.
    pub is_hasty: bool,
    /// The source is portable, so all threads that have not returned must meet at the same barrier.
    pub is_portable: bool,
    /// The source has no `return`, so a thread that ends before a barrier has skipped it.
    pub never_returns: bool,
    /// The kernel has NVIDIA's code for tiles of several warps. That counts on votes and shuffles to
    /// order memory, and lets all lanes store one value.
    pub has_wide_tiles: bool,
}

/// Checks the teams that one worker runs.
pub(crate) struct Inspector<'p> {
    pages: GlobalPages<'p>,
    order: Order,
    shape: Shape,
    pub promises: Promises,
    /// For each team that has begun, whether it has ended without releasing anything to others.
    sealed: Vec<bool>,
    spare: Vec<Vec<Record>>,
    unsettled: Option<Unsettled>,
    pub findings: Findings,
    /// How often a strong write has changed global memory, or a plain one may have.
    pub changes: u64,
}

/// A running cluster, or a block that is in none.
#[derive(Default)]
pub(crate) struct Team {
    number: u32,
    order: Local,
    shared: FxHashMap<usize, Page>,
    /// For a hasty inspector, the global pages that it has given a plane.
    opened: Vec<usize>,
    flights: Flights,
    /// One of each for each block.
    phases: Vec<Phase>,
    recent: Vec<RecentReads>,
}

/// A barrier for some threads.
#[derive(Clone, Copy)]
pub(crate) enum Meeting {
    /// A team's, by its address or by any small number.
    InTeam(usize),
    OfGrid,
}

struct GlobalPages<'p> {
    all: &'p Pages,
    recent: Vec<Option<(usize, &'p Mutex<Page>)>>,
}

impl GlobalPages<'_> {
    const RECENT: usize = 509;

    /// Lends the page that starts at an address: a team's, or else a global one.
    #[inline(always)]
    fn with<R>(
        &mut self,
        shared: &mut FxHashMap<usize, Page>,
        reach: Reach,
        start: usize,
        work: impl FnOnce(&mut Page) -> R,
    ) -> R {
        let mut guard;
        work(if reach == Reach::Team {
            shared.entry(start / PAGE_BYTES).or_insert_with(Page::of_shared_memory)
        } else {
            let recent = &mut self.recent[start / PAGE_BYTES % Self::RECENT];
            guard = match *recent {
                Some((known, page)) if known == start => page.lock(),
                _ => recent.insert((start, self.all.get(start))).1.lock(),
            };
            &mut guard
        })
    }
}

/// The start of each page that a range touches, with the offset and the size of its part there.
fn pieces(range: Range<usize>) -> impl Iterator<Item = (usize, usize, usize)> {
    let starts = (range.start / PAGE_BYTES * PAGE_BYTES..range.end).step_by(PAGE_BYTES);
    starts.map(move |start| {
        let first = range.start.max(start);
        (start, first - start, range.end.min(start + PAGE_BYTES) - first)
    })
}

impl<'p> Inspector<'p> {
    pub fn new(pages: &'p Pages, shape: Shape, promises: Promises) -> Self {
        Self {
            pages: GlobalPages { all: pages, recent: vec![None; GlobalPages::RECENT] },
            order: Order::new(shape.block_count()),
            shape,
            promises,
            sealed: Vec::new(),
            spare: Vec::new(),
            unsettled: None,
            findings: Findings::default(),
            changes: 0,
        }
    }

    /// Makes a team the one of this number. Unless it is hasty, teams begin in their order.
    pub fn begin(&mut self, team: &mut Team, number: u64) {
        let (blocks, threads) = (self.shape.cluster_blocks(), self.shape.block_threads());
        team.number = number as u32;
        self.order.begin(&mut team.order, (number * blocks as u64) as u32, blocks, threads);
        team.shared.values_mut().for_each(Page::renew);
        team.flights = Flights::default();
        team.phases.resize_with(blocks, Phase::default);
        team.phases.iter_mut().for_each(Phase::clear);
        team.recent.resize_with(blocks, RecentReads::default);
        team.recent.iter_mut().for_each(RecentReads::clear);
        if !self.promises.is_hasty {
            self.sealed.resize(self.sealed.len().max(team.number as usize + 1), false);
        }
    }

    pub fn end(&mut self, team: &mut Team) {
        let (first, count) = (team.order.blocks[0].path.block, team.order.blocks.len() as u32);
        for start in team.opened.drain(..) {
            self.pages.with(&mut team.shared, Reach::Grid, start, |page| {
                page.seal(first..first + count, &mut self.spare)
            });
        }
        if let Some(is_sealed) = self.sealed.get_mut(team.number as usize) {
            *is_sealed = !team.order.has_released;
        }
    }

    /// Whether its clock has run out, so that it can tell no more.
    pub fn is_spent(&self) -> bool {
        self.order.now >= u32::MAX - 1
    }

    pub fn fence(&mut self, team: &mut Team, rank: usize, thread: usize, ordering: Ordering) {
        self.order.fence(&mut team.order.blocks[rank], thread, ordering);
    }

    /// All threads of a block have met. One that has ended counts as there.
    pub fn meet(&mut self, team: &mut Team, rank: usize) {
        self.order.meet(&mut team.order.blocks[rank]);
        team.phases[rank].end();
        team.recent[rank].clear();
    }

    pub fn meet_in_warp(&mut self, team: &mut Team, rank: usize, warp: usize, lanes: u32) {
        self.order.meet_in_warp(&mut team.order.blocks[rank], warp, lanes);
    }

    fn with_point(
        &mut self,
        team: &mut Team,
        at: Meeting,
        work: impl FnOnce(&mut Order, &mut [order::Block], &mut Point),
    ) {
        let Local { blocks, points, has_released, .. } = &mut team.order;
        match at {
            Meeting::InTeam(key) => work(&mut self.order, blocks, points.entry(key).or_default()),
            Meeting::OfGrid => {
                let mut point = std::mem::take(&mut self.order.grid_point);
                work(&mut self.order, blocks, &mut point);
                (self.order.grid_point, *has_released) = (point, true);
            }
        }
    }

    pub fn arrive(&mut self, team: &mut Team, at: Meeting, rank: usize, threads: &Mask) {
        self.with_point(team, at, |order, blocks, point| {
            order.arrive(&blocks[rank], threads, point)
        });
    }

    /// All whom a barrier waits for have arrived.
    pub fn complete(&mut self, team: &mut Team, at: Meeting) {
        self.with_point(team, at, |_, _, point| point.complete());
        if let Meeting::InTeam(key) = at {
            team.flights.complete(key);
        }
    }

    /// Threads go on from a barrier that is complete.
    pub fn pass(&mut self, team: &mut Team, at: Meeting, rank: usize, threads: &Mask) {
        if let Meeting::InTeam(key) = at {
            self.land_at_barrier(team, key, rank, threads.first_thread());
        }
        self.with_point(team, at, |_, blocks, point| point.pass(&mut blocks[rank], threads));
    }

    /// That of 1, 2, 4 or 8 bytes at a multiple of that.
    pub fn tag(&mut self, team: &mut Team, reach: Reach, address: usize, bytes: usize) -> Tag {
        let offset = address % PAGE_BYTES;
        self.pages.with(&mut team.shared, reach, address - offset, |page| page.tag(offset, bytes))
    }

    /// Repeats a tag of eight bytes, or the start of it, over a range.
    pub fn set_tags(&mut self, team: &mut Team, reach: Reach, range: Range<usize>, tag: Tag) {
        for (start, offset, bytes) in pieces(range) {
            self.pages
                .with(&mut team.shared, reach, start, |page| page.set_tags(offset, bytes, tag));
        }
    }

    /// Notes a block that `malloc` has just handed out, which may have been another.
    pub fn allocate(&mut self, range: Range<usize>) {
        unwritten::Allocation::new(range.clone()).begin();
        for (start, offset, bytes) in pieces(range) {
            if let Some(page) = self.pages.all.find(start) {
                page.lock().reuse(offset, bytes);
            }
        }
    }
}
