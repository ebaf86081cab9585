//! Takes the accesses that an engine announces, and settles its writes once they have happened.

use std::ops::Range;

use smallvec::SmallVec;
use warpline_ptx::{Ordering, Scope};
use warpline_types::FaultKind;

use super::access::{Access, Kind, Manner, Reach, Threads, Touch};
use super::comparison::Comparison;
use super::order::StrongWrite;
use super::races::{Namer, Race};
use super::shadow::{Horizon, PAGE_BYTES, Record};
use super::{Findings, Inspector, Team, pieces};
use crate::fault::{Actor, Fault, Owner, Place};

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
        for (index, thread) in touch.threads.all().enumerate() {
            let address = access.base.wrapping_add(touch.offset)
                + if touch.is_row { index * access.bytes } else { 0 };
            if self.0.len() <= thread {
                self.0.resize(thread + 1, [(0, 0); 4]);
            }
            let reads = &mut self.0[thread];
            match access.kind {
                Kind::Read => *reads = [(address, access.site), reads[0], reads[1], reads[2]],
                Kind::Write => *reads = [(0, 0); 4],
                kind if kind.is_atomic() && kind.writes() => {
                    let is_there =
                        |read: &&(usize, u32)| read.0.wrapping_sub(address) < access.bytes;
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
    /// must be [settled](Self::settle) before the next. A strong or an asynchronous access has one touch,
    /// which is no row. One with a row or several touches is aligned.
    ///
    /// # Safety
    /// What it touches and `restored` stay valid until it is settled.
    #[cfg_attr(optimised, inline(always))]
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
        let (address, threads) = (access.base.wrapping_add(touches[0].offset), touches[0].threads);
        let is_strong = !kind.is_plain() && reach != Reach::Readers;
        if is_strong && kind.reads() {
            self.order.observe(&mut team.order, rank, threads.first(), address, ordering);
        }
        let block = &team.order.blocks[rank];
        let sealed = (!self.promises.is_hasty).then_some(&*self.sealed);
        let time = if access.landing.is_some() { Record::PENDING } else { self.order.now };
        let mut it = Comparison {
            access,
            order: &self.order,
            block,
            horizon: Horizon { met_at: block.met_at, team: team.number, team_blocks, sealed },
            new: Record {
                time,
                block: block.path.block,
                what: site << Manner::BITS | u32::from(manner.0),
                threads,
                next: 0,
            },
            spare: &mut self.spare,
            meets_sealed: false,
            rivals: manner.rivals(),
            has_tags: false,
            races: Vec::new(),
            doubtful: Vec::new(),
        };
        // The touch, and how many of its bytes are done.
        let (mut index, mut done) = (0, 0);
        while index < touches.len() {
            let first = access.base.wrapping_add(touches[index].offset) + done;
            let start = first - first % PAGE_BYTES;
            self.pages.with(
                &mut team.shared,
                reach,
                start,
                #[inline(always)]
                |page| {
                    // SAFETY: the caller's promise.
                    unsafe { page.save(start, &access.restored) };
                    if it.open(page, first - start, bytes.min(start + PAGE_BYTES - first))
                        && sealed.is_none()
                        && reach == Reach::Grid
                    {
                        team.opened.push(start);
                    }
                    while index < touches.len() {
                        let mut touch = touches[index];
                        let offset = access
                            .base
                            .wrapping_add(touch.offset)
                            .wrapping_add(done)
                            .wrapping_sub(start);
                        if offset >= PAGE_BYTES {
                            break;
                        }
                        let all = if touch.is_row {
                            bytes * touch.threads.lanes.count_ones() as usize
                        } else {
                            bytes
                        };
                        let part = (all - done).min(PAGE_BYTES - offset);
                        if touch.is_row && done > 0 {
                            touch.threads.lanes &= touch.threads.lanes << (done / bytes);
                        }
                        it.touch(page, start, offset, part, touch);
                        (index, done) =
                            if done + part == all { (index + 1, 0) } else { (index, done + part) };
                    }
                },
            );
        }
        let Comparison { has_tags, meets_sealed, races, doubtful, new, .. } = it;
        if meets_sealed {
            // A hasty inspector's findings are never shown.
            self.findings.add(Fault::new(
                FaultKind::Race,
                Actor { block: 0, thread: 0, site },
                String::new(),
            ));
        }
        for race in races.iter().chain(doubtful.iter().filter(|_| self.promises.is_hasty)) {
            self.findings.add_race(race, false, name);
        }
        if reach != Reach::Readers {
            self.note(team, access, touches, new.block);
        }
        if (is_strong && kind.writes()) || (!doubtful.is_empty() && !self.promises.is_hasty) {
            // SAFETY: the caller's promise, and no other inspector is at work.
            let before = |address, bytes| unsafe { bytes_at(address, bytes) };
            let own_part = |race: &Race| match touches {
                [Touch { is_row: false, .. }] => (address + bytes - race.address).min(16),
                _ => bytes - race.address % bytes,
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

    /// A thread has freed a block, which races with all that a write of it would.
    pub fn free(&mut self, team: &mut Team, rank: usize, actor: Actor, block: Range<usize>) {
        let name = |_| Some(Place { owner: Owner::Heap, range: block.clone() });
        let touched = pieces(block.clone()).filter(|it| self.pages.all.find(it.0).is_some());
        for (start, offset, bytes) in Vec::from_iter(touched) {
            let access = Access::new(Kind::Write, bytes, rank, actor.site, Reach::Grid);
            let touch = Touch::at(start + offset, Threads::one(actor.thread));
            // SAFETY: the heap stays mapped.
            unsafe { self.access(team, &access, &[touch], &name) };
            for (race, _) in self.unsettled.take().into_iter().flat_map(|it| it.races) {
                self.findings.add_race(&race, false, &name);
            }
        }
    }

    /// Keeps what later judgements need to know of an access.
    #[inline(always)]
    fn note(&mut self, team: &mut Team, access: &Access, touches: &[Touch], block: u32) {
        let Access { kind, rank, site, .. } = *access;
        if let Some(landing) = access.landing {
            team.flights.add(
                access,
                landing,
                block,
                touches[0].threads,
                access.base.wrapping_add(touches[0].offset),
            );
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
            let keeps_value = **before == *after(race.address, before.len());
            if !(keeps_value && self.promises.has_wide_tiles && race.is_in_warp()) {
                self.findings.add_race(race, keeps_value, name);
            }
        }
        if let Some((write, bytes, before, is_global)) = strong {
            let after = digest(after(write.address, bytes));
            self.changes += u64::from(is_global && before != after);
            self.order.publish(&mut team.order, &write, [before, after]);
        }
    }
}
