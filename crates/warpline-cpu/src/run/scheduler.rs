//! Decides which thread of a block runs next, and works out what warps and barriers answer.
//!
//! Each live thread is runnable, waits in its warp or tile, or waits at the block's barrier. A warp
//! runs until all of its lanes are at the barrier, so that their stacks stay in the cache.

use std::ops::Range;

use crate::MAX_BLOCK_THREADS;
use crate::abi::{Fiber, Request};
use crate::check::Arrival;
use crate::mask::Mask;

const WARPS: usize = MAX_BLOCK_THREADS / 32;

/// What a thread asked for.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub request: Request,
    pub mask: u32,
    pub value: u64,
    pub detail: u64,
    pub site: u32,
}

/// Sets of lanes.
#[derive(Clone, Copy, Default)]
struct Warp {
    live: u32,
    runnable: u32,
    in_warp: u32,
    in_tile: u32,
    asks_who_is_active: u32,
}

pub(super) enum Next {
    Thread(usize),
    /// All live threads have met, and are runnable again from `first` on.
    Barrier {
        first: usize,
        of_grid: bool,
    },
    /// All threads have returned.
    Done,
    /// The first thread waits for the second, which waits for something else.
    Stuck(usize, usize),
}

/// What checked mode has to know of a step.
pub(super) enum Event {
    /// These lanes of this warp have met at `__syncwarp`.
    Lanes(usize, u32),
    /// The warps of a tile have met.
    Tile(Range<usize>),
    /// This thread has shuffled at this site from a lane that took no part.
    Absent(usize, u32),
}

#[derive(Default)]
pub(super) struct Scheduler {
    warps: [Warp; WARPS],
    /// One bit for each warp with a runnable lane.
    runnable_warps: u32,
    waits: Vec<Wait>,
    true_predicates: u64,
    grid_barrier: bool,
    /// The thread that the last yield passed to. Going round gives every thread its turn.
    turn: usize,
}

fn bits(mut set: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        bit
    })
}

/// The first member of a set that is not empty from `start` on, going round.
fn first_from(set: u32, start: usize) -> usize {
    (set.rotate_right(start as u32).trailing_zeros() as usize + start) % 32
}

impl Scheduler {
    /// Takes over from the ring, where the threads before `current` are at the barrier.
    pub fn start(&mut self, threads: usize, live: impl Iterator<Item = usize>, current: usize) {
        let idle = Wait { request: Request::Barrier, mask: 0, value: 0, detail: 0, site: 0 };
        self.waits.resize(threads, idle);
        (self.warps, self.runnable_warps) = ([Warp::default(); WARPS], 0);
        for rank in live {
            self.warps[rank / 32].live |= 1 << (rank % 32);
            if rank >= current {
                self.wake(rank / 32, 1 << (rank % 32));
            }
        }
    }

    pub fn wait_of(&self, rank: usize) -> Wait {
        self.waits[rank]
    }

    fn wake(&mut self, warp: usize, lanes: u32) {
        self.warps[warp].runnable |= lanes;
        self.runnable_warps |= u32::from(lanes != 0) << warp;
    }

    /// Takes a request of the running thread.
    pub fn step(
        &mut self,
        rank: usize,
        wait: Wait,
        fibers: &mut [Fiber],
        met: &mut impl FnMut(Event),
    ) -> Next {
        let (index, lane) = (rank / 32, 1 << (rank % 32));
        if wait.request == Request::Yield {
            self.tell_who_is_active(index, fibers);
            return Next::Thread(self.take_turn());
        }
        self.waits[rank] = wait;
        let warp = &mut self.warps[index];
        warp.runnable &= !lane;
        match wait.request {
            Request::Barrier => self.true_predicates += wait.value,
            Request::GridBarrier => self.grid_barrier = true,
            Request::ActiveMask => warp.asks_who_is_active |= lane,
            Request::TileShuffle => {
                warp.in_tile |= lane;
                self.meet_in_tile(rank, fibers, met);
            }
            Request::Exit => {
                warp.live &= !lane;
                for other in bits(warp.in_warp) {
                    self.meet_in_warp(index * 32 + other, fibers, met);
                }
            }
            _ => {
                warp.in_warp |= lane;
                self.meet_in_warp(rank, fibers, met);
            }
        }
        if self.warps[index].runnable == 0 {
            self.runnable_warps &= !(1 << index);
            self.tell_who_is_active(index, fibers);
        }
        self.choose(index, fibers, met)
    }

    fn choose(
        &mut self,
        preferred: usize,
        fibers: &mut [Fiber],
        met: &mut impl FnMut(Event),
    ) -> Next {
        if self.runnable_warps == 0 {
            // The last thread that a tile waited for may have returned.
            for index in 0..fibers.len().div_ceil(32) {
                if let Some(lane) = bits(self.warps[index].in_tile).next() {
                    self.meet_in_tile(index * 32 + lane, fibers, met);
                }
            }
        }
        if self.runnable_warps != 0 {
            let index = first_from(self.runnable_warps, preferred);
            return Next::Thread(index * 32 + self.warps[index].runnable.trailing_zeros() as usize);
        }
        if let Some(rank) = self.ranks(|warp| warp.in_warp | warp.in_tile).next() {
            return Next::Stuck(rank, self.missed_by(rank));
        }
        let Some(first) = self.ranks(|warp| warp.live).next() else { return Next::Done };
        let count = std::mem::take(&mut self.true_predicates);
        fibers.iter_mut().for_each(|fiber| fiber.value = count);
        (0..fibers.len().div_ceil(32)).for_each(|index| self.wake(index, self.warps[index].live));
        Next::Barrier { first, of_grid: std::mem::take(&mut self.grid_barrier) }
    }

    fn ranks(&self, lanes: impl Fn(&Warp) -> u32) -> impl Iterator<Item = usize> {
        let warps = self.warps.iter().enumerate();
        warps.flat_map(move |(index, warp)| bits(lanes(warp)).map(move |lane| index * 32 + lane))
    }

    /// Where the live threads wait, when all are at barriers.
    pub fn arrivals(&self) -> Vec<Arrival> {
        let mut arrivals: Vec<Arrival> = Vec::new();
        for rank in self.ranks(|warp| warp.live) {
            let Wait { request, detail, site, .. } = self.waits[rank];
            let line = detail << 8 | request as u64;
            let index = arrivals.iter().position(|it| it.line == line).unwrap_or_else(|| {
                arrivals.push(Arrival { site, line, threads: Mask::NONE });
                arrivals.len() - 1
            });
            let threads = &mut arrivals[index].threads;
            threads.set(rank / 32, threads.lanes[rank / 32] | 1 << (rank % 32));
        }
        arrivals
    }

    fn agree(&self, one: usize, other: usize) -> bool {
        let [one, other] = [&self.waits[one], &self.waits[other]];
        one.request == other.request && one.mask == other.mask
    }

    /// A thread that a stuck one waits for in vain.
    fn missed_by(&self, rank: usize) -> usize {
        let Wait { request, mask, .. } = self.waits[rank];
        let is_named = |other: usize| match request {
            Request::TileShuffle => other / mask as usize == rank / mask as usize,
            _ => other / 32 == rank / 32 && mask >> (other % 32) & 1 != 0,
        };
        let waiting = |other: usize| {
            let warp = &self.warps[other / 32];
            (warp.in_warp | warp.in_tile) >> (other % 32) & 1 != 0
        };
        let mut named = self.ranks(|warp| warp.live).filter(|&other| is_named(other));
        named.find(|&other| !waiting(other) || !self.agree(rank, other)).unwrap_or(rank)
    }

    fn take_turn(&mut self) -> usize {
        let (index, lane) = (self.turn / 32, self.turn % 32);
        let later = self.warps[index].runnable & (u32::MAX << lane << 1);
        let index = if later != 0 { index } else { first_from(self.runnable_warps, index + 1) };
        let lanes = if later != 0 { later } else { self.warps[index].runnable };
        self.turn = index * 32 + lanes.trailing_zeros() as usize;
        self.turn
    }

    fn tell_who_is_active(&mut self, index: usize, fibers: &mut [Fiber]) {
        let asking = std::mem::take(&mut self.warps[index].asks_who_is_active);
        for lane in bits(asking) {
            let line = self.waits[index * 32 + lane].value;
            let same = bits(asking).filter(|other| self.waits[index * 32 + other].value == line);
            fibers[index * 32 + lane].value = same.map(|other| 1 << other).sum();
        }
        self.wake(index, asking);
    }

    /// Answers the lanes that `rank` waits for, if they are all there.
    fn meet_in_warp(&mut self, rank: usize, fibers: &mut [Fiber], met: &mut impl FnMut(Event)) {
        let Wait { request, mask, .. } = self.waits[rank];
        let (index, own) = (rank / 32, 1 << (rank % 32));
        // A lane that its own mask leaves out is waited for by nobody.
        let named = if mask & own == 0 { own } else { mask };
        let (first, lanes) = (index * 32, named & self.warps[index].live);
        if lanes & !self.warps[index].in_warp != 0
            || !bits(lanes).all(|lane| self.agree(rank, first + lane))
        {
            return;
        }
        let waits = &self.waits[first..];
        let values = bits(lanes).map(|lane| waits[lane].value);
        let holding = |value| -> u64 {
            let set: u64 = bits(lanes).filter(|&l| waits[l].value == value).map(|l| 1 << l).sum();
            u64::from(lanes) << 32 | set
        };
        let common = match request {
            Request::Ballot => Some(holding(1)),
            Request::Add => values.reduce(u64::wrapping_add),
            Request::Min => values.min_by_key(|&value| value as i64),
            Request::Max => values.max_by_key(|&value| value as i64),
            Request::And => values.reduce(|all, value| all & value),
            Request::Or => values.reduce(|all, value| all | value),
            Request::Xor => values.reduce(|all, value| all ^ value),
            _ => None,
        };
        for lane in bits(lanes) {
            let source = waits[lane].detail as usize % 32;
            fibers[first + lane].value = match request {
                Request::Shuffle if lanes >> source & 1 != 0 => waits[source].value,
                Request::Shuffle => {
                    met(Event::Absent(first + lane, waits[lane].site));
                    0
                }
                Request::Match => holding(waits[lane].value),
                _ => common.unwrap_or(0),
            };
        }
        self.warps[index].in_warp &= !lanes;
        self.wake(index, lanes);
        if request == Request::WarpSync {
            met(Event::Lanes(index, named));
        }
    }

    fn meet_in_tile(&mut self, rank: usize, fibers: &mut [Fiber], met: &mut impl FnMut(Event)) {
        let size = (self.waits[rank].mask as usize).clamp(32, MAX_BLOCK_THREADS);
        let ranks = rank / size * size..((rank / size + 1) * size).min(fibers.len());
        let warps = ranks.start / 32..ranks.end.div_ceil(32);
        if self.warps[warps.clone()].iter().any(|warp| warp.in_tile != warp.live) {
            return;
        }
        for member in ranks.clone() {
            let source = self.waits.get(ranks.start + self.waits[member].detail as usize % size);
            fibers[member].value = source.map_or(0, |source| source.value);
        }
        for index in warps {
            let lanes = std::mem::take(&mut self.warps[index].in_tile);
            self.wake(index, lanes);
        }
        met(Event::Tile(ranks));
    }
}
