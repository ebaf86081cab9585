//! A vector clock for all threads of a grid.
//!
//! It is a tree with 32 branches at each level: digits of the block's number, then the warp, then
//! the lane. Clocks share the parts in which they agree, so passing one on costs next to nothing,
//! even through a counter that a million blocks raise.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Threads;

/// For each thread, the time before which all that it did is known.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

#[derive(Clone)]
enum Node {
    Lanes([u32; 32]),
    /// With a time that holds for all threads below.
    Parts(u32, [Clock; 32], Version),
}

/// Saves comparing two nodes again, as each block of a grid would after a barrier of them all.
struct Version {
    /// No other node has this, and it changes with its node.
    number: u64,
    /// The number of the last node that was found to know no more than this one.
    covers: AtomicU64,
}

impl Version {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { number: NEXT.fetch_add(1, Relaxed), covers: AtomicU64::new(0) }
    }

    fn covers(&self, other: &Self) -> bool {
        self.covers.load(Relaxed) == other.number
    }
}

impl Clone for Version {
    fn clone(&self) -> Self {
        Self::new()
    }
}

/// A block's number, and how many digits the grid's numbers have.
#[derive(Clone, Copy, Default)]
pub struct Path {
    pub block: u32,
    pub digits: u32,
}

impl Path {
    fn branch(self, digit: u32) -> usize {
        (self.block >> (5 * digit)) as usize % 32
    }
}

impl Clock {
    pub const NONE: Self = Self(None);

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    fn parts(&self) -> Option<(u32, &[Self; 32])> {
        match self.0.as_deref()? {
            Node::Parts(floor, parts, _) => Some((*floor, parts)),
            Node::Lanes(_) => None,
        }
    }

    fn parts_mut(&mut self) -> (&mut u32, &mut [Self; 32]) {
        let new = || Arc::new(Node::Parts(0, [Self::NONE; 32], Version::new()));
        match Arc::make_mut(self.0.get_or_insert_with(new)) {
            Node::Parts(floor, parts, version) => {
                *version = Version::new();
                (floor, parts)
            }
            Node::Lanes(_) => unreachable!("only the last level has lanes"),
        }
    }

    fn block_mut(&mut self, path: Path) -> (&mut u32, &mut [Self; 32]) {
        let descend = |clock, digit| &mut Self::parts_mut(clock).1[path.branch(digit)];
        (0..path.digits).rev().fold(self, descend).parts_mut()
    }

    /// The lanes of a warp whose doings at `time` are known.
    pub fn lanes_after(&self, path: Path, warp: usize, time: u32) -> u32 {
        let mut clock = self;
        for digit in (0..path.digits).rev() {
            let Some((_, parts)) = clock.parts() else { return 0 };
            clock = &parts[path.branch(digit)];
        }
        match clock.parts().map(|(floor, warps)| (floor, warps[warp].0.as_deref())) {
            Some((floor, _)) if time < floor => u32::MAX,
            Some((_, Some(Node::Lanes(lanes)))) => {
                (0..32).fold(0, |set, lane| set | u32::from(time < lanes[lane]) << lane)
            }
            _ => 0,
        }
    }

    pub fn raise_block(&mut self, path: Path, time: u32) {
        let floor = self.block_mut(path).0;
        *floor = time.max(*floor);
    }

    pub fn raise(&mut self, path: Path, threads: Threads, time: u32) {
        let warps = self.block_mut(path).1;
        for warp in threads.warps() {
            let node = warps[warp].0.get_or_insert_with(|| Arc::new(Node::Lanes([0; 32])));
            if let Node::Lanes(lanes) = Arc::make_mut(node) {
                threads.lanes().for_each(|lane| lanes[lane] = lanes[lane].max(time));
            }
        }
    }

    /// Adds what another knows. Where that is all, this takes the other's nodes, so that later joins
    /// find them to be the same.
    pub fn join(&mut self, other: &Self) {
        let Some(theirs) = other.0.as_deref().filter(|_| !self.is(other)) else { return };
        let joined = match (self.0.as_deref(), theirs) {
            (Some(Node::Lanes(ours)), Node::Lanes(theirs)) => {
                let lanes = std::array::from_fn(|lane| ours[lane].max(theirs[lane]));
                if lanes == *ours && lanes != *theirs {
                    return;
                }
                (lanes != *theirs).then_some(Node::Lanes(lanes))
            }
            (Some(Node::Parts(.., ours)), Node::Parts(.., theirs)) if theirs.covers(ours) => None,
            (Some(Node::Parts(.., ours)), Node::Parts(.., theirs)) if ours.covers(theirs) => return,
            (Some(Node::Parts(our_floor, ours, old)), Node::Parts(their_floor, theirs, new)) => {
                let (floor, mut parts) = (*our_floor.max(their_floor), ours.clone());
                parts.iter_mut().zip(theirs).for_each(|(part, theirs)| part.join(theirs));
                let same = |old: &[Self; 32]| parts.iter().zip(old).all(|(new, old)| new.is(old));
                match (floor == *our_floor && same(ours), floor == *their_floor && same(theirs)) {
                    (_, true) => {
                        new.covers.store(old.number, Relaxed);
                        None
                    }
                    (true, false) => return old.covers.store(new.number, Relaxed),
                    (false, false) => Some(Node::Parts(floor, parts, Version::new())),
                }
            }
            _ => None,
        };
        *self = joined.map_or_else(|| other.clone(), |node| Self(Some(Arc::new(node))));
    }
}
