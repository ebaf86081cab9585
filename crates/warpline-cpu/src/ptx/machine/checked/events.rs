//! What the machine reports from within its barriers, bulk copies and library functions.

use warpline_ptx::mbarrier::Step;
use warpline_ptx::{Action, Channel, Ordering, Space};

use super::super::{Event, Group};
use super::Checked;
use crate::check::{Access, Arrival, Kind, Landing, Meeting, Reach, Tag, Threads};
use crate::mask::Mask;

/// No shared memory of the host has so low an address.
pub const CLUSTER_BARRIER: Meeting = Meeting::InTeam(1);

/// One piece of a bulk copy.
struct Piece {
    thread: usize,
    to: (Space, u64),
    from: Option<(Space, u64)>,
    bytes: usize,
}

impl Checked<'_, '_, '_> {
    fn named_barrier(&self, number: usize) -> Meeting {
        Meeting::InTeam(2 + 16 * self.machine.block.rank + number)
    }

    /// Takes what has happened in the instruction whose action this is, or between instructions.
    pub(super) fn take_events(&mut self, action: Option<&Action>) {
        let (rank, mut pieces) = (self.machine.block.rank, Vec::new());
        let reduces = matches!(action, Some(Action::BulkCopy(copy)) if copy.reduction.is_some());
        for event in self.machine.events.as_mut().map(std::mem::take).unwrap_or_default() {
            match event {
                Event::Arrived(number, threads) => {
                    let at = self.named_barrier(number);
                    self.watch.inspector.arrive(self.team, at, rank, &threads);
                }
                Event::Passed { number, is_for_all, groups } => {
                    self.passed(number, is_for_all, &groups)
                }
                Event::Exchanged(warp, groups, meeting) => self.exchanged(warp, &groups, &meeting),
                Event::Moved { thread, to, from, bytes } => {
                    pieces.push(Piece { thread, to, from, bytes })
                }
                Event::MemoryBarrier { threads, address, step, is_complete } => {
                    let Some((host, was_initialised)) = self.use_barrier(&threads, address, step)
                    else {
                        continue;
                    };
                    let (at, is_of_copy) =
                        (Meeting::InTeam(host), matches!(action, Some(Action::BulkCopy(_))));
                    pieces
                        .drain(..)
                        .for_each(|it| self.moved(&it, Some(Landing::Barrier(host)), reduces));
                    let (inspector, team) = (&mut self.watch.inspector, &mut *self.team);
                    match step {
                        Step::Arrive | Step::ArriveAndDrop | Step::CompleteBytes if !is_of_copy => {
                            inspector.arrive(team, at, rank, &threads)
                        }
                        Step::Test if !is_complete => {
                            self.tags.last_poll = Some(self.machine.actor(threads.first_thread()))
                        }
                        _ => {}
                    }
                    match step {
                        _ if !is_complete || !was_initialised => {}
                        Step::Test => inspector.pass(team, at, rank, &threads),
                        _ => inspector.complete(team, at),
                    }
                }
                Event::Allocated(thread, range, slot) => {
                    self.watch.inspector.allocate(range.clone());
                    let (tag, warps) = (
                        Tag::defined(self.watch.regions.allocate(range)),
                        self.machine.launch.geometry.warps,
                    );
                    self.words(&slot)
                        .for_each(|word| self.tags.local[word].put(thread, tag, warps));
                }
                Event::Freed(thread, range) => {
                    self.watch.regions.free(range.start as u64);
                    self.watch.inspector.free(self.team, rank, self.machine.actor(thread), range);
                }
                Event::Fault(fault) => self.add(fault),
            }
        }
        pieces.iter().for_each(|piece| self.moved(piece, None, reduces));
    }

    fn passed(&mut self, number: usize, is_for_all: bool, groups: &[Group]) {
        let (machine, at, inspector) =
            (&*self.machine, self.named_barrier(number), &mut self.watch.inspector);
        let (rank, mut all) = (machine.block.rank, Mask::NONE);
        groups.iter().for_each(|group| all.add(&group.mask));
        if !all.has_common(&machine.block.alive, &machine.block.alive) {
            inspector.arrive(self.team, at, rank, &all);
            inspector.complete(self.team, at);
            return inspector.pass(self.team, at, rank, &all);
        } else if !is_for_all {
            return inspector.meet(self.team, rank);
        }
        let arrival = |group: &Group| {
            let site = machine.site_of(group);
            Arrival { site, line: machine.launch.function.line_number(site), threads: group.mask }
        };
        inspector.barrier(self.team, rank, &groups.iter().map(arrival).collect::<Vec<_>>());
    }

    /// An `mbarrier` is made by a plain write, and used by atomics that order nothing by themselves.
    /// This gives its address on the host, and whether it had been made.
    fn use_barrier(
        &mut self,
        threads: &Mask,
        (space, address): (Space, u64),
        step: Step,
    ) -> Option<(usize, bool)> {
        let address = self.generic(space, true, address, 0);
        let region = self
            .find(address, Tag::CLEAN, 8, true)
            .ok()
            .filter(|it| it.reach == Some(Reach::Team))?;
        let kind = match step {
            Step::Initialise => Kind::Write,
            _ => Kind::AtomicRead,
        };
        let described =
            self.describe(&region, kind, 8).map(|it| Access { ordering: Ordering::RELAXED, ..it });
        let has_tags =
            self.announce(&region, described, address, Threads::one(threads.first_thread()));
        self.settle(&region);
        Some((region.host_address(address), !has_tags))
    }

    /// Without a barrier, a copy is complete when its thread has waited for its group.
    fn moved(
        &mut self,
        &Piece { thread, to, from, bytes }: &Piece,
        barrier: Option<Landing>,
        reduces: bool,
    ) {
        let mut side = |(space, address), kind: Kind, landing| {
            let address = self.generic(space, true, address, 0);
            let region =
                self.find(address, Tag::CLEAN, bytes, kind.writes()).ok().filter(|_| bytes > 0)?;
            // The machine has moved the bytes already.
            let described = self.describe(&region, kind, bytes).map(|it| Access {
                landing,
                restored: 0..0,
                ..it
            });
            let has_tags = self.announce(&region, described, address, Threads::one(thread));
            self.settle(&region);
            Some((region, address, has_tags))
        };
        let source = from.and_then(|from| {
            side(from, Kind::Read, barrier.is_none().then_some(Landing::Group(Channel::BulkReads)))
        });
        let target = match reduces {
            true => side(to, Kind::Update, None),
            false => side(to, Kind::Write, barrier.or(Some(Landing::Group(Channel::BulkWrites)))),
        };
        if let (Some((source, from, true)), Some((target, to, _))) = (source, target) {
            self.copy_tags(thread, (&target, to), (&source, from), bytes);
        }
    }
}
