//! The tags of a block's registers and local memory, and what their numbers mean.
//!
//! A defined value's number is 0, a [`Region`](super::regions::Region) that it points into, or one of
//! the marks below. An undefined one's is a [`Source`], with flags.

use rustc_hash::FxHashMap;
use warpline_ptx::WARP;

use crate::MAX_BLOCK_THREADS;
use crate::check::Tag;
use crate::mask::Mask;

/// It is made of pointers into several regions, so only its address tells where it points.
pub const MIXED: u32 = POLLED - 1;
/// It comes from a strong read. The site of that is in the lower bits.
pub const POLLED: u32 = 1 << 29;
/// It is a product that did not fit, or a sum of one. The site of that is in the lower bits.
pub const WRAPPED: u32 = 1 << 30;
/// It is undefined, and more than a copy of such bits.
pub const COMPUTED: u32 = 1 << 30;
/// The bits of a number below all flags.
pub const NUMBER: u32 = POLLED - 1;

/// That of a register that nothing has set.
pub const UNSET: Tag = Tag { id: Tag::UNDEFINED | 1, ..Tag::UNWRITTEN };
/// That of the result of a fault, which needs no more reports.
pub const EXCUSED: Tag = Tag { id: Tag::UNDEFINED | 2, ..Tag::UNWRITTEN };

#[inline(always)]
pub fn is_pointer(id: u32) -> bool {
    id.wrapping_sub(1) < MIXED
}

/// Where undefined bits got into a register.
pub struct Source {
    pub site: u32,
    /// What was read, or `None` for an absent lane.
    pub memory: Option<String>,
}

#[derive(Default)]
pub struct Sources {
    all: Vec<Source>,
    numbers: FxHashMap<(u32, u64), u32>,
}

impl Sources {
    /// The numbers below stand for no read.
    const FIRST: u32 = 3;

    /// The number for a read at a site, of the memory that starts at `key`.
    pub fn id(&mut self, site: u32, key: u64, memory: impl FnOnce() -> Option<String>) -> u32 {
        *self.numbers.entry((site, key)).or_insert_with(|| {
            self.all.push(Source { site, memory: memory() });
            Tag::UNDEFINED | (self.all.len() as u32 - 1 + Self::FIRST)
        })
    }

    pub fn of(&self, tag: Tag) -> Option<&Source> {
        self.all.get((tag.id & NUMBER).checked_sub(Self::FIRST)? as usize)
    }
}

#[derive(Clone)]
struct Lanes {
    ids: [u32; MAX_BLOCK_THREADS],
    /// Stale where the number is that of a defined value.
    undefined: Vec<u64>,
}

/// The tag of one register, or of one word of local memory, for all threads.
#[derive(Clone, Default)]
pub struct Tags {
    /// That of all, unless they differ.
    common: Tag,
    differ: bool,
    lanes: Option<Box<Lanes>>,
}

impl Tags {
    #[inline(always)]
    pub fn is_clean(&self) -> bool {
        self.common.id == 0 && !self.differ
    }

    #[inline(always)]
    pub fn get(&self, thread: usize) -> Tag {
        match &self.lanes {
            Some(lanes) if self.differ => {
                let id = lanes.ids[thread];
                Tag {
                    id,
                    undefined: if id & Tag::UNDEFINED == 0 { 0 } else { lanes.undefined[thread] },
                }
            }
            _ => self.common,
        }
    }

    /// The tag of some threads, if they have the same.
    #[inline(always)]
    pub fn of(&self, threads: &Mask) -> Option<Tag> {
        if self.differ { self.compare(threads) } else { Some(self.common) }
    }

    fn compare(&self, threads: &Mask) -> Option<Tag> {
        let (lanes, first) = (self.lanes.as_ref()?, self.get(threads.first_thread()));
        for warp in threads.span() {
            let (ids, mut others, mut lane) = (&lanes.ids[warp * WARP..][..WARP], 0, 0);
            while lane < WARP {
                others |= u32::from(ids[lane] != first.id) << lane;
                lane += 1;
            }
            if others & threads.lanes[warp] != 0 {
                return None;
            }
        }
        let is_same = first.undefined == 0
            || threads.threads().all(|it| lanes.undefined[it] == first.undefined);
        is_same.then_some(first)
    }

    /// Gives all threads a tag.
    #[inline(always)]
    pub fn reset(&mut self, tag: Tag) {
        (self.common, self.differ) = (tag, false);
    }

    /// The lanes of a block with so many warps, to be given `tag`. It is `None` if all have that.
    #[inline(always)]
    fn lanes_for(&mut self, tag: Tag, warps: usize) -> Option<&mut Lanes> {
        if !self.differ && self.common == tag {
            return None;
        }
        let new = || Box::new(Lanes { ids: [0; MAX_BLOCK_THREADS], undefined: Vec::new() });
        let lanes = self.lanes.get_or_insert_with(new);
        let is_first = !std::mem::replace(&mut self.differ, true);
        if is_first {
            lanes.ids[..warps * WARP].fill(self.common.id);
        }
        if tag.undefined != 0 || (is_first && self.common.undefined != 0) {
            lanes.undefined.resize(warps * WARP, 0);
            lanes.undefined[..if is_first { warps * WARP } else { 0 }].fill(self.common.undefined);
        }
        Some(lanes)
    }

    #[inline(always)]
    pub fn put(&mut self, thread: usize, tag: Tag, warps: usize) {
        if let Some(lanes) = self.lanes_for(tag, warps) {
            lanes.ids[thread] = tag.id;
            if tag.undefined != 0 {
                lanes.undefined[thread] = tag.undefined;
            }
        }
    }

    pub fn fill(&mut self, threads: &Mask, tag: Tag, warps: usize) {
        let Some(lanes) = self.lanes_for(tag, warps) else { return };
        for warp in threads.span() {
            crate::ptx::registers::blend::<WARP>(
                &mut lanes.ids[warp * WARP..],
                &[tag.id; WARP],
                threads.lanes[warp],
            );
        }
        if tag.undefined != 0 {
            threads.threads().for_each(|thread| lanes.undefined[thread] = tag.undefined);
        }
    }
}
