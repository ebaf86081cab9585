//! What an engine tells the checker of an access.

use std::ops::Range;

use warpline_ptx::warp::lanes;
use warpline_ptx::{Channel, Ordering, Scope};

use super::Tag;

/// The same lanes of some warps of one block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Threads {
    pub warps: u32,
    pub lanes: u32,
}

impl Threads {
    #[inline(always)]
    pub fn one(thread: usize) -> Self {
        Self { warps: 1 << (thread / 32), lanes: 1 << (thread % 32) }
    }

    #[inline(always)]
    pub fn of_warp(warp: usize, lanes: u32) -> Self {
        Self { warps: 1 << warp, lanes }
    }

    #[inline(always)]
    pub fn first(self) -> usize {
        (32 * self.warps.trailing_zeros() + self.lanes.trailing_zeros()) as usize
    }

    #[inline(always)]
    pub fn is_one(self) -> bool {
        (self.warps & self.warps.wrapping_sub(1)) | (self.lanes & self.lanes.wrapping_sub(1)) == 0
    }

    #[inline(always)]
    pub fn contains(self, other: Self) -> bool {
        (other.warps & !self.warps) | (other.lanes & !self.lanes) == 0
    }

    pub fn warps(self) -> impl Iterator<Item = usize> {
        lanes(self.warps)
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        lanes(self.lanes)
    }

    pub fn all(self) -> impl Iterator<Item = usize> {
        self.warps().flat_map(move |warp| self.lanes().map(move |lane| 32 * warp + lane))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    /// What `wgmma` reads for four warps. One of their threads speaks for all when it has waited.
    Operand,
    VolatileRead,
    AtomicRead,
    Write,
    VolatileWrite,
    AtomicWrite,
    /// An atomic change that is none of the next two.
    Update,
    Exchange,
    /// A compare-and-swap.
    Swap,
}

impl Kind {
    pub(super) const ALL: [Self; 10] = {
        use Kind::*;
        [
            Read,
            Operand,
            VolatileRead,
            AtomicRead,
            Write,
            VolatileWrite,
            AtomicWrite,
            Update,
            Exchange,
            Swap,
        ]
    };

    #[inline(always)]
    pub const fn writes(self) -> bool {
        self as u8 >= Self::Write as u8
    }

    #[inline(always)]
    pub const fn reads(self) -> bool {
        !matches!(self, Self::Write | Self::VolatileWrite | Self::AtomicWrite)
    }

    #[inline(always)]
    pub const fn is_plain(self) -> bool {
        matches!(self, Self::Read | Self::Operand | Self::Write)
    }

    pub const fn is_volatile(self) -> bool {
        matches!(self, Self::VolatileRead | Self::VolatileWrite)
    }

    pub const fn is_atomic(self) -> bool {
        !self.is_plain() && !self.is_volatile()
    }

    pub fn noun(self) -> &'static str {
        match (self.is_atomic(), self.writes()) {
            (true, _) => "atomic access",
            (false, true) => "write",
            (false, false) => "read",
        }
    }
}

/// Who can reach some memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It is a team's shared memory.
    Team,
    Grid,
    /// It is global, and the launch cannot write it.
    Readers,
}

/// When an asynchronous access is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Landing {
    /// When its thread has waited for its group.
    Group(Channel),
    /// When a thread has waited for the `mbarrier` at this address of the host.
    Barrier(usize),
}

/// One instruction's use of one stretch of memory.
#[derive(Clone)]
pub struct Access {
    pub kind: Kind,
    pub ordering: Ordering,
    /// The address of the host that its touches count from.
    pub base: usize,
    pub bytes: usize,
    /// The block's rank in its team.
    pub rank: usize,
    pub site: u32,
    pub reach: Reach,
    pub landing: Option<Landing>,
    /// That of every byte that it writes.
    pub tag: Tag,
    /// Memory around it that has to be put back if the launch fails.
    pub restored: Range<usize>,
}

impl Access {
    /// One that is complete at once, orders nothing, and writes defined values.
    pub fn new(kind: Kind, bytes: usize, rank: usize, site: u32, reach: Reach) -> Self {
        let (ordering, landing, tag) = (Ordering::RELAXED, None, Tag::CLEAN);
        Self { kind, ordering, base: 0, bytes, rank, site, reach, landing, tag, restored: 0..0 }
    }
}

/// Threads that make an access at one address, of which only readers come in sets. Or a *row*: lanes of
/// one warp that follow each other, and whose accesses do.
#[derive(Clone, Copy)]
pub struct Touch {
    /// From the access's base, with wrapping.
    pub offset: usize,
    pub threads: Threads,
    pub is_row: bool,
}

impl Touch {
    pub fn at(offset: usize, threads: Threads) -> Self {
        Self { offset, threads, is_row: false }
    }
}

/// A kind and a scope, in six bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Manner(pub u8);

impl Manner {
    pub const BITS: u32 = 6;

    pub const fn new(kind: Kind, scope: Scope) -> Self {
        Self((kind as u8) << 2 | scope as u8)
    }

    #[inline(always)]
    pub const fn kind(self) -> Kind {
        Kind::ALL[self.0 as usize >> 2]
    }

    pub const fn scope(self) -> Scope {
        [Scope::Block, Scope::Cluster, Scope::Grid, Scope::Grid][self.0 as usize & 3]
    }

    /// A bit for each manner with which this one can race.
    #[inline(always)]
    pub fn rivals(self) -> u64 {
        const COUNT: usize = 4 * Kind::ALL.len();
        static RIVALS: [u64; COUNT] = {
            let (mut all, mut pair) = ([0; COUNT], 0);
            while pair < COUNT * COUNT {
                let (one, other) = (Manner((pair / COUNT) as u8), Manner((pair % COUNT) as u8));
                all[pair / COUNT] |= (one.can_race(other) as u64) << other.0;
                pair += 1;
            }
            all
        };
        RIVALS[self.0 as usize]
    }

    const fn can_race(self, other: Self) -> bool {
        let (a, b) = (self.kind(), other.kind());
        let is_for_all = matches!((self.scope(), other.scope()), (Scope::Grid, Scope::Grid));
        // A `volatile` store is how many leave a lock, and a `volatile` load how many seed a swap.
        let swaps = matches!(a, Kind::Swap) && b.is_volatile()
            || matches!(b, Kind::Swap) && a.is_volatile();
        (a.writes() || b.writes()) && !(a.is_atomic() && b.is_atomic() && is_for_all) && !swaps
    }
}
