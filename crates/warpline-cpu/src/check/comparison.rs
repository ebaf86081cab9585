//! Compares one access with the records of the bytes that it touches, and adds its own.

use warpline_ptx::Scope;

use super::access::{Access, Kind, Manner, Reach, Threads, Touch};
use super::order::{Block, Order};
use super::races::Race;
use super::shadow::{Horizon, Page, Plane, Record};

pub(super) struct Comparison<'c> {
    pub access: &'c Access,
    pub order: &'c Order,
    pub block: &'c Block,
    pub horizon: Horizon<'c>,
    pub new: Record,
    pub rivals: u64,
    /// The planes of cells that no page has at present.
    pub spare: &'c mut Vec<Vec<Record>>,
    /// What it has found: whether it reads a tag, and whether it races with a team that has been sealed.
    pub has_tags: bool,
    pub meets_sealed: bool,
    pub races: Vec<Race>,
    /// Those that do no harm if the access stores what is there.
    pub doubtful: Vec<Race>,
}

impl Comparison<'_> {
    /// Gets a page ready for touches of this size, and tells whether it has given it a plane.
    #[inline(always)]
    pub fn open(&mut self, page: &mut Page, offset: usize, bytes: usize) -> bool {
        page.cells(offset, bytes);
        self.access.reach != Reach::Readers
            && page.admit(Plane::index_of(self.access.kind), &self.new, self.spare)
    }

    /// Whether a plane may have a record that this races with.
    #[inline(always)]
    fn minds(&self, plane: &Plane) -> bool {
        plane.manners & self.rivals != 0
            && !(plane.owner == self.new.block && plane.newest < self.horizon.met_at)
    }

    /// Takes so many bytes of a touch, from an offset in the page at `start` on.
    #[inline(always)]
    pub fn touch(
        &mut self,
        page: &mut Page,
        start: usize,
        offset: usize,
        bytes: usize,
        touch: Touch,
    ) {
        let kind = self.access.kind;
        if kind.reads() {
            self.has_tags |= page.has_tags(offset, bytes);
        } else {
            page.set_tags(offset, bytes, self.access.tag);
        }
        if self.access.reach == Reach::Readers {
            return;
        }
        self.meets_sealed |= page.is_sealed(offset, bytes, kind.writes());
        let (cells, own) = (page.cells(offset, bytes), Plane::index_of(kind));
        let (mut new, mut cell) = (Record { threads: touch.threads, ..self.new }, cells.start);
        // In a row, this is how many cells each lane has.
        let each = if touch.is_row { self.access.bytes >> page.shift } else { usize::MAX };
        if touch.is_row {
            new.threads.lanes &= new.threads.lanes.wrapping_neg();
            if each == 1 && self.take_row(page, cells.clone(), new) {
                return;
            }
        }
        let minds =
            [self.minds(&page.planes[0]), self.minds(&page.planes[1]), self.minds(&page.planes[2])];
        let mut left = each;
        while cell < cells.end {
            let (mut index, mut is_plain) = (0, true);
            while index < minds.len() {
                is_plain &= !minds[index]
                    || self.plainly_follows(&page.planes[index].cells[cell], new.threads);
                index += 1;
            }
            let follows_all =
                is_plain || self.compare(page, cell, start + (cell << page.shift), new);
            if follows_all && matches!(kind, Kind::Write | Kind::VolatileWrite) {
                // Whatever races with an earlier access now races with this one. But a race with a
                // plain access is worse than one with a `volatile` one.
                let plain = 1 << Manner::new(Kind::Read, Scope::Grid).0;
                for plane in &mut page.planes[own..] {
                    if plane.manners != 0 && (kind == Kind::Write || plane.manners & plain == 0) {
                        plane.cells[cell] = Record::default();
                    }
                }
            }
            page.planes[own].add(cell, new, &self.horizon);
            (cell, left) = (cell + 1, left - 1);
            if left == 0 {
                (new.threads.lanes, left) = (new.threads.lanes << 1, each);
            }
        }
    }

    #[inline(always)]
    fn plainly_follows(&self, old: &Record, threads: Threads) -> bool {
        old.time == 0 || (old.next == 0 && self.block.plainly_follows(threads, old))
    }

    /// Takes a row that has one cell for each lane, if it replaces all that it meets. Reads replace
    /// only reads, and are not compared with them.
    #[inline(always)]
    fn take_row(&self, page: &mut Page, cells: std::ops::Range<usize>, first: Record) -> bool {
        let (kind, met_at) = (self.access.kind, self.horizon.met_at);
        let own = Plane::index_of(kind);
        if page.planes[own].manners != 1 << first.manner().0 {
            return false;
        }
        for (index, plane) in page.planes.iter().enumerate() {
            if index != own && !self.minds(plane) {
                continue;
            }
            let (row, mut lane, mut is_plain) = (&plane.cells[cells.clone()], 0, true);
            while lane < row.len() {
                let Record { time, block, threads, next, .. } = row[lane];
                let is_own = (threads.warps == first.threads.warps)
                    & (threads.lanes == first.threads.lanes << lane)
                    & (time != Record::PENDING);
                is_plain &= (time == 0)
                    | ((next == 0) & (block == first.block) & ((time < met_at) | is_own));
                lane += 1;
            }
            if !is_plain {
                return false;
            }
        }
        for plane in page.planes[1..].iter_mut().filter(|it| kind == Kind::Write && it.manners != 0)
        {
            plane.cells[cells.clone()].fill(Record::default());
        }
        let (row, mut lane) = (&mut page.planes[own].cells[cells], 0);
        while lane < row.len() {
            row[lane] = first;
            row[lane].threads.lanes <<= lane;
            lane += 1;
        }
        true
    }

    /// Notes the races with the records of a cell, and tells whether the access may replace those.
    #[inline(never)]
    fn compare(&mut self, page: &Page, cell: usize, address: usize, new: Record) -> bool {
        let (kind, mut is_doubtful, mut follows_all) = (self.access.kind, false, true);
        for (index, plane) in
            page.planes.iter().enumerate().filter(|it| it.1.manners & self.rivals != 0)
        {
            let mut threads = new.threads;
            if index == Plane::WRITES && !kind.writes() {
                // Several writes are left only if they stored the same value, so one of them will do.
                let is_unordered = |&thread: &usize| {
                    !plane.list(cell).any(|old| self.block.follows_any(thread, old))
                };
                if plane.list(cell).nth(1).is_some() || !plane.cells[cell].threads.is_one() {
                    let Some(thread) = new.threads.all().find(is_unordered) else { continue };
                    threads = Threads::one(thread);
                }
            }
            for old in plane.list(cell).filter(|old| self.rivals >> old.manner().0 & 1 == 1) {
                let pair = self.unordered(threads, old);
                let Some(pair) =
                    pair.filter(|&it| !self.has_observed(page, cell, address, old, it))
                else {
                    continue;
                };
                let is_presumed = self.block.presumes(old, pair[1]);
                let seen_at = seen_at(page, cell, [&new, old], pair[0]);
                let race = Race { address, new, old: *old, threads: pair, is_presumed, seen_at };
                let stores = |record: &Record| {
                    matches!(record.manner().kind(), Kind::Write | Kind::VolatileWrite)
                        && record.time != Record::PENDING
                };
                // What was read since the first of such writes has been compared with that one.
                let is_harmless = (stores(&new) && stores(old))
                    || (is_doubtful && index == Plane::READS && kind == Kind::Write);
                is_doubtful |= is_harmless && index == Plane::WRITES;
                follows_all &= kind == Kind::Write && !is_harmless;
                if is_harmless { &mut self.doubtful } else { &mut self.races }.push(race);
            }
        }
        follows_all
    }

    /// Whether another block set a flag or a counter after a fence, and this follows a read of that.
    /// The last block of a grid may so reset the counter that has told it that it is the last.
    fn has_observed(
        &self,
        page: &Page,
        cell: usize,
        address: usize,
        old: &Record,
        pair: [usize; 2],
    ) -> bool {
        let observes = |it: &Record| {
            let kind = it.manner().kind();
            !kind.is_plain()
                && kind.reads()
                && it.time >= old.time
                && self.block.follows_any(pair[0], it)
        };
        let kind = old.manner().kind();
        !kind.is_plain()
            && kind.writes()
            && self.access.kind.is_plain()
            && old.block != self.new.block
            && self.order.has_released(address, old, pair[1])
            && page.planes.iter().filter(|it| it.manners != 0).any(|it| it.list(cell).any(observes))
    }

    fn unordered(&self, threads: Threads, old: &Record) -> Option<[usize; 2]> {
        let (ours, theirs) = (self.new.manner(), old.manner());
        let is_in_block = old.block == self.new.block;
        if ours.kind().is_atomic() && theirs.kind().is_atomic() {
            let is_in_team = old.block / self.horizon.team_blocks == self.horizon.team;
            if is_in_block || (is_in_team && ours.scope().min(theirs.scope()) >= Scope::Cluster) {
                return None;
            }
        }
        // Between `volatile` accesses, a pair in one warp is the worse one.
        let warps = threads.warps & old.threads.warps;
        let near = Record { threads: Threads { warps, ..old.threads }, ..*old };
        let in_warp = (is_in_block && ours.kind().is_volatile())
            .then(|| self.block.unordered(threads, &near));
        in_warp.flatten().or_else(|| self.block.unordered(threads, old))
    }
}

/// Of two `volatile` writes, the site at which a thread of the later one has read since the earlier one.
fn seen_at(page: &Page, cell: usize, [new, old]: [&Record; 2], thread: usize) -> Option<u32> {
    let is_of = |record: &Record, kind| record.manner().kind() == kind;
    if !is_of(new, Kind::VolatileWrite) || !is_of(old, Kind::VolatileWrite) {
        return None;
    }
    let reads = Some(&page.planes[Plane::READS]).filter(|it| it.manners != 0)?;
    let is_own = |it: &&Record| it.block == new.block && it.threads.contains(Threads::one(thread));
    let mut own = reads.list(cell).filter(is_own);
    own.find(|it| is_of(it, Kind::VolatileRead) && it.time >= old.time).map(Record::site)
}
