//! Asynchronous accesses. Each races with everything, its own thread too, until a thread has waited for
//! it. From then on it counts as an access that this thread made at that time.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_ptx::Channel;

use super::access::{Access, Landing, Reach, Threads};
use super::shadow::{Plane, Record};
use super::{Inspector, Team, pieces};

struct Flight {
    range: Range<usize>,
    reach: Reach,
    plane: usize,
    block: u32,
    threads: Threads,
}

#[derive(Default)]
struct Queue {
    /// Those in no group yet, or in a phase of a barrier that is not complete.
    open: Vec<Flight>,
    closed: VecDeque<Vec<Flight>>,
}

#[derive(Default)]
pub(super) struct Flights {
    /// By the block's rank, the thread and the channel.
    groups: FxHashMap<(usize, usize, u8), Queue>,
    barriers: FxHashMap<usize, Queue>,
}

impl Queue {
    /// A thread that never waits may close any number of groups. Nothing can wait for so old a one alone.
    const MOST_GROUPS: usize = 64;

    fn close(&mut self) {
        self.closed.push_back(std::mem::take(&mut self.open));
        if self.closed.len() > Self::MOST_GROUPS
            && let Some(mut second) = self.closed.remove(1)
        {
            self.closed[0].append(&mut second);
        }
    }
}

impl Flights {
    pub fn add(
        &mut self,
        access: &Access,
        landing: Landing,
        block: u32,
        threads: Threads,
        address: usize,
    ) {
        let queue = match landing {
            Landing::Group(channel) => {
                self.groups.entry((access.rank, threads.first(), channel as u8)).or_default()
            }
            Landing::Barrier(key) => self.barriers.entry(key).or_default(),
        };
        let (range, reach, plane) =
            (address..address + access.bytes, access.reach, Plane::index_of(access.kind));
        match queue.open.last_mut() {
            Some(last)
                if (last.range.end, last.plane, last.block) == (address, plane, block)
                    && last.threads == threads =>
            {
                last.range.end = range.end
            }
            _ => queue.open.push(Flight { range, reach, plane, block, threads }),
        }
    }

    pub fn complete(&mut self, key: usize) {
        self.barriers.get_mut(&key).into_iter().for_each(Queue::close);
    }
}

impl Team {
    /// Closes a group of a thread's work.
    pub fn commit(&mut self, rank: usize, thread: usize, channel: Channel) {
        // Empty groups matter only after one that is not.
        self.flights
            .groups
            .get_mut(&(rank, thread, channel as u8))
            .into_iter()
            .for_each(Queue::close);
    }

    /// Makes a thread's copies so far complete with the current phase of an `mbarrier`.
    pub fn entrust(&mut self, rank: usize, thread: usize, key: usize) {
        if let Some(Queue { open, closed }) =
            self.flights.groups.remove(&(rank, thread, Channel::Copies as u8))
        {
            self.flights
                .barriers
                .entry(key)
                .or_default()
                .open
                .extend(closed.into_iter().flatten().chain(open));
        }
    }
}

impl Inspector<'_> {
    /// A thread waits for all its groups but so many of the latest.
    pub fn wait(
        &mut self,
        team: &mut Team,
        rank: usize,
        thread: usize,
        channel: Channel,
        kept: usize,
    ) {
        let Some(queue) = team.flights.groups.get_mut(&(rank, thread, channel as u8)) else {
            return;
        };
        let landed: Vec<_> =
            queue.closed.drain(..queue.closed.len().saturating_sub(kept)).flatten().collect();
        let group = Threads { warps: 0xf << (thread / 128 * 4), lanes: u32::MAX };
        for flight in &landed {
            self.land(
                team,
                flight,
                rank,
                if channel == Channel::Products { group } else { flight.threads },
            );
        }
    }

    /// The first thread to pass a barrier takes over what it waited for, and tells the others.
    pub(super) fn land_at_barrier(
        &mut self,
        team: &mut Team,
        key: usize,
        rank: usize,
        thread: usize,
    ) {
        let Some(queue) = team.flights.barriers.get_mut(&key) else { return };
        let (landed, threads): (Vec<_>, _) =
            (queue.closed.drain(..).flatten().collect(), Threads::one(thread));
        landed.iter().for_each(|flight| self.land(team, flight, rank, threads));
        if !landed.is_empty() {
            let passed = &mut team.order.points.entry(key).or_default().passed;
            passed.raise(team.order.blocks[rank].path, threads, self.order.tick());
        }
    }

    fn land(&mut self, team: &mut Team, flight: &Flight, rank: usize, threads: Threads) {
        let (time, block) = (self.order.now, team.order.blocks[rank].path.block);
        for (start, offset, bytes) in pieces(flight.range.clone()) {
            self.pages.with(&mut team.shared, flight.reach, start, |page| {
                for cell in page.cells(offset, bytes) {
                    page.planes[flight.plane].change_each(cell, |it| {
                        if (it.time, it.block) == (Record::PENDING, flight.block)
                            && it.threads == flight.threads
                        {
                            *it = Record { time, block, threads, ..*it };
                        }
                    });
                }
            });
        }
    }
}
