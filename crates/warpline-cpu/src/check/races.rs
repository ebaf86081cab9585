//! Compares each access with the earlier ones to the same bytes, and says what an unordered pair means.

use smallvec::SmallVec;
use warpline_ptx::{Ordering, Scope};
use warpline_types::FaultKind;

use super::access::{Access, Kind, Manner, Reach, Threads, Touch};
use super::findings::Doubt;
use super::order::{Block, StrongWrite};
use super::shadow::{Horizon, PAGE_BYTES, Page, Plane, Record};
use super::{Findings, Inspector, Team, pieces};
use crate::fault::{Actor, Fault, Place};

/// Gives what reports call the memory at an address of the host.
pub type Namer<'n, 'f> = &'n dyn Fn(usize) -> Option<Place<'f>>;

/// Two accesses that nothing orders.
#[derive(Clone, Copy)]
struct Race {
    address: usize,
    new: Record,
    old: Record,
    /// One thread of each.
    threads: [usize; 2],
    /// Whether they would be in order if a barrier of the later one's block were also a fence.
    is_presumed: bool,
}

/// A write whose value matters, and is known only once it has happened.
pub(super) struct Unsettled {
    /// Its races with other writes, and with the reads since. Each comes with the bytes before it.
    races: Vec<(Race, SmallVec<[u8; 16]>)>,
    /// With its size, the value before it, and whether it is to global memory.
    strong: Option<(StrongWrite, usize, u64, bool)>,
}

/// For each thread of a block, the address and the site of its last few plain reads since it last wrote.
#[derive(Default)]
pub(super) struct RecentReads(Vec<[(usize, u32); 4]>);

impl RecentReads {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn note(&mut self, access: &Access, touch: &Touch, findings: &mut Findings) {
        for thread in touch.threads.all() {
            if self.0.len() <= thread {
                self.0.resize(thread + 1, [(0, 0); 4]);
            }
            let reads = &mut self.0[thread];
            match access.kind {
                Kind::Read => *reads = [(touch.address, access.site), reads[0], reads[1], reads[2]],
                Kind::Write => *reads = [(0, 0); 4],
                kind if kind.is_atomic() && kind.writes() => {
                    let is_there =
                        |read: &&(usize, u32)| read.0.wrapping_sub(touch.address) < access.bytes;
                    reads
                        .iter()
                        .filter(is_there)
                        .for_each(|read| findings.note_guard(read.1, kind == Kind::Swap));
                }
                _ => {}
            }
        }
    }
}

/// One access while it is compared.
struct Comparison<'c> {
    access: &'c Access,
    block: &'c Block,
    horizon: Horizon<'c>,
    new: Record,
    plane: usize,
    rivals: u64,
    has_tags: bool,
    races: Vec<Race>,
    /// Those that do no harm if the access stores what is there.
    doubtful: Vec<Race>,
}

impl Comparison<'_> {
    #[inline(always)]
    fn touch(
        &mut self,
        page: &mut Page,
        start: usize,
        offset: usize,
        bytes: usize,
        threads: Threads,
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
        let (cells, new) = (page.cells(offset, bytes), Record { threads, ..self.new });
        page.admit(self.plane, new.manner());
        let mut cell = cells.start;
        while cell < cells.end {
            let (mut index, mut is_plain) = (0, true);
            while index < page.planes.len() {
                let plane = &page.planes[index];
                if plane.manners & self.rivals != 0 {
                    let old = &plane.cells[cell];
                    is_plain &= old.time == 0
                        || (old.next == 0 && self.block.plainly_follows(threads, old));
                }
                index += 1;
            }
            let follows_all =
                is_plain || self.compare(page, cell, start + (cell << page.shift), new);
            if follows_all && matches!(kind, Kind::Write | Kind::VolatileWrite) {
                // Whatever races with an earlier access now races with this one. But a race with a
                // plain access is worse than one with a `volatile` one.
                let first = if kind == Kind::Write { 0 } else { Plane::STRONG_WRITES };
                let plain = 1 << Manner::new(Kind::Read, Scope::Grid).0;
                for plane in &mut page.planes[first..] {
                    if plane.manners != 0 && (first == 0 || plane.manners & plain == 0) {
                        plane.cells[cell].time = 0;
                    }
                }
            }
            page.planes[self.plane].add(cell, new, &self.horizon);
            cell += 1;
        }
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
                let Some(pair) = self.unordered(threads, old) else { continue };
                let is_presumed = self.block.presumes(old, pair[1]);
                let race = Race { address, new, old: *old, threads: pair, is_presumed };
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

/// # Safety
/// The bytes are readable, and no other thread writes them.
unsafe fn bytes_at<'b>(address: usize, bytes: usize) -> &'b [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(address as *const u8, bytes) }
}

/// A number that changes with these bytes.
fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |all: u64, &byte| all.rotate_left(8) ^ u64::from(byte))
}

impl Inspector<'_> {
    /// Takes an access that is about to happen, and tells whether what it reads has a tag. A write
    /// must be [settled](Self::settle) before the next. A strong access has one touch, of one thread.
    ///
    /// # Safety
    /// What it touches and `restored` stay valid until it is settled.
    #[inline]
    pub unsafe fn access(
        &mut self,
        team: &mut Team,
        access: &Access,
        touches: &[Touch],
        name: Namer<'_, '_>,
    ) -> bool {
        let Access { kind, bytes, rank, site, reach, .. } = *access;
        let team_blocks = team.order.blocks.len() as u32;
        // Every scope covers all who can reach a lone block's shared memory.
        let is_local = reach == Reach::Team && team_blocks == 1;
        let manner = Manner::new(kind, if is_local { Scope::Grid } else { access.ordering.scope });
        let within = if reach == Reach::Team { Scope::Cluster } else { Scope::Grid };
        let ordering = Ordering { scope: access.ordering.scope.min(within), ..access.ordering };
        let (Touch { address, threads }, is_strong) =
            (touches[0], !kind.is_plain() && reach != Reach::Readers);
        if is_strong && kind.reads() {
            self.order.observe(&mut team.order, rank, threads.first(), address, ordering);
        }
        let block = &team.order.blocks[rank];
        let sealed = (!self.promises.is_hasty).then_some(&*self.sealed);
        let time = if access.landing.is_some() { Record::PENDING } else { self.order.now };
        let mut it = Comparison {
            access,
            block,
            horizon: Horizon { met_at: block.met_at, team: team.number, team_blocks, sealed },
            new: Record {
                time,
                block: block.path.block,
                what: site << Manner::BITS | u32::from(manner.0),
                threads,
                next: 0,
            },
            plane: Plane::index_of(kind),
            rivals: manner.rivals(),
            has_tags: false,
            races: Vec::new(),
            doubtful: Vec::new(),
        };
        let mut done = 0;
        while done < touches.len() {
            let Touch { address, threads } = touches[done];
            let is_within = |address: usize, start: usize| {
                address.wrapping_sub(start) <= PAGE_BYTES.wrapping_sub(bytes)
            };
            let start = address - address % PAGE_BYTES;
            if bytes <= PAGE_BYTES && is_within(address, start) {
                self.pages.with(
                    &mut team.shared,
                    reach,
                    start,
                    #[inline(always)]
                    |page| {
                        // SAFETY: the caller's promise.
                        unsafe { page.save(start, &access.restored) };
                        while done < touches.len() && is_within(touches[done].address, start) {
                            it.touch(
                                page,
                                start,
                                touches[done].address - start,
                                bytes,
                                touches[done].threads,
                            );
                            done += 1;
                        }
                    },
                );
                continue;
            }
            for (start, offset, bytes) in pieces(address..address + bytes) {
                self.pages.with(&mut team.shared, reach, start, |page| {
                    // SAFETY: the caller's promise.
                    unsafe { page.save(start, &access.restored) };
                    it.touch(page, start, offset, bytes, threads);
                });
            }
            done += 1;
        }
        let Comparison { has_tags, races, doubtful, new, .. } = it;
        for race in races.iter().chain(doubtful.iter().filter(|_| self.promises.is_hasty)) {
            self.findings.add_race(race, false, name);
        }
        if reach != Reach::Readers {
            self.note(team, access, touches, new.block);
        }
        if (is_strong && kind.writes()) || (!doubtful.is_empty() && !self.promises.is_hasty) {
            // SAFETY: the caller's promise, and no other inspector is at work.
            let before = |address, bytes| unsafe { bytes_at(address, bytes) };
            let own_part = |race: &Race| {
                let touch =
                    touches.iter().rfind(|it| it.address <= race.address).unwrap_or(&touches[0]);
                (touch.address + bytes - race.address).min(16)
            };
            let write = StrongWrite { rank, thread: threads.first(), address, kind, ordering };
            self.unsettled = Some(Unsettled {
                races: doubtful
                    .iter()
                    .map(|it| (*it, before(it.address, own_part(it)).into()))
                    .collect(),
                strong: is_strong
                    .then(|| (write, bytes, digest(before(address, bytes)), reach == Reach::Grid)),
            });
        }
        has_tags
    }

    /// Keeps what later judgements need to know of an access.
    #[inline(always)]
    fn note(&mut self, team: &mut Team, access: &Access, touches: &[Touch], block: u32) {
        let Access { kind, rank, site, .. } = *access;
        if let Some(landing) = access.landing {
            touches
                .iter()
                .for_each(|it| team.flights.add(access, landing, block, it.threads, it.address));
        }
        if !self.promises.has_no_atomics {
            touches
                .iter()
                .for_each(|touch| team.recent[rank].note(access, touch, &mut self.findings));
        }
        if team.order.blocks[rank].has_locks && !kind.is_atomic() {
            touches.iter().for_each(|touch| team.order.blocks[rank].use_data(touch.threads));
        }
        if kind.writes()
            && let Some(fault) =
                team.phases[rank].note_write(site, touches.iter().map(|it| it.threads))
        {
            self.findings.add(fault.as_warning(!self.promises.is_portable));
        }
        self.changes += u64::from(kind == Kind::Write && access.reach == Reach::Grid);
    }

    /// Judges the last write, which has happened by now.
    ///
    /// # Safety
    /// As for that [`access`](Self::access).
    #[inline(always)]
    pub unsafe fn settle(&mut self, team: &mut Team, name: Namer<'_, '_>) {
        if self.unsettled.is_none() {
            return;
        }
        let Some(Unsettled { races, strong }) = self.unsettled.take() else { return };
        // SAFETY: the caller's promise.
        let after = |address, bytes| unsafe { bytes_at(address, bytes) };
        for (race, before) in &races {
            self.findings.add_race(race, **before == *after(race.address, before.len()), name);
        }
        if let Some((write, bytes, before, is_global)) = strong {
            let after = digest(after(write.address, bytes));
            self.changes += u64::from(is_global && before != after);
            self.order.publish(&mut team.order, &write, [before, after]);
        }
    }
}

/// Why two accesses should not be left as they are.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Plain,
    Unfinished,
    Scopes,
    Lockstep,
    SameValue,
    Volatile,
    NoAcquire,
}

impl Race {
    fn cause(&self, keeps_value: bool) -> Cause {
        let [new, old] = [self.new, self.old].map(|it| it.manner().kind());
        let is_in_warp =
            self.new.block == self.old.block && self.threads[0] / 32 == self.threads[1] / 32;
        match () {
            () if self.old.time == Record::PENDING => Cause::Unfinished,
            () if keeps_value => Cause::SameValue,
            () if new.is_volatile() && old.is_volatile() && is_in_warp => Cause::Lockstep,
            () if new.is_atomic() && old.is_atomic() => Cause::Scopes,
            () if !new.is_plain() && !old.is_plain() => Cause::Volatile,
            () if self.is_presumed => Cause::NoAcquire,
            () => Cause::Plain,
        }
    }

    /// What only the end of the launch can tell.
    fn doubt(&self) -> Doubt {
        let both = [[self.new, self.old], [self.old, self.new]];
        let kinds =
            both.map(|pair| (pair[0].site(), pair[0].manner().kind(), pair[1].manner().kind()));
        let doubt = |(site, one, other): (u32, Kind, Kind)| match one {
            Kind::Read if other.is_atomic() => Some(Doubt::Guards(site)),
            _ if one.is_plain() || other.is_plain() => None,
            Kind::VolatileRead => Some(Doubt::Polls(site)),
            _ => (one.reads() && other == Kind::VolatileWrite).then_some(Doubt::Polls(site)),
        };
        kinds.into_iter().find_map(doubt).unwrap_or(Doubt::None)
    }
}

impl Findings {
    #[cold]
    fn add_race(&mut self, race: &Race, keeps_value: bool, name: Namer<'_, '_>) {
        let (Race { address, new, old, threads, .. }, cause) = (*race, race.cause(keeps_value));
        let is_read_since = cause == Cause::SameValue && !old.manner().kind().writes();
        if is_read_since || !self.is_new(FaultKind::Race, [new.what, old.what, cause as u32]) {
            return;
        }
        let actor = |record: Record, thread| Actor {
            block: record.block.into(),
            thread,
            site: record.site(),
        };
        let [ours, theirs] = [new, old].map(|it| it.manner().kind().noun());
        let (did, hint) = match cause {
            Cause::Plain if new.block == old.block => (
                format!("made an unordered {theirs}"),
                "put `__syncthreads()` between them, or `__syncwarp()` within a warp. Votes and shuffles order no memory",
            ),
            Cause::Plain => (
                format!("made an unordered {theirs}"),
                "use atomics for both, or two launches. To pass data by a flag or a lock, call `__threadfence()` before setting it and after seeing it",
            ),
            Cause::Unfinished => (
                format!("started an asynchronous {theirs} that nothing has waited for"),
                "wait for the asynchronous work first, and then meet the thread that waited",
            ),
            Cause::Scopes => (
                "made an unordered atomic access, and a scope leaves one of them out".into(),
                "atomics of different blocks need the device's scope, as `atomicAdd` has and `atomicAdd_block` has not",
            ),
            Cause::Lockstep => (
                format!("made an unordered {theirs}"),
                "the lanes of a warp need not run in step, even with `volatile`: put `__syncwarp()` between them, or use a shuffle",
            ),
            Cause::SameValue => (
                "made an unordered write of the same value".into(),
                "let one thread write, or use an atomic",
            ),
            Cause::Volatile => (
                format!("made an unordered {theirs}"),
                "`volatile` orders nothing: use atomics, or call `__threadfence()` before setting a flag and after seeing it",
            ),
            Cause::NoAcquire => (
                format!("released its {theirs}, which no fence here acquires"),
                "call `__threadfence()` after the atomic that sees the other block's, and before the barrier",
            ),
        };
        let what = |place: &str, _: &str| format!("data race: {ours} of {place}");
        let fault = Fault::at_address(
            FaultKind::Race,
            actor(new, threads[0]),
            name(address),
            address,
            what,
        );
        let is_warning = matches!(cause, Cause::SameValue | Cause::Volatile | Cause::NoAcquire);
        let fault =
            fault.against(actor(old, threads[1]), did).with_hint(hint).as_warning(is_warning);
        self.add_in_doubt(fault, race.doubt());
    }
}
