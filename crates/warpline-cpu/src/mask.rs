//! Sets of a block's threads.

use std::ops::Range;

use crate::MAX_BLOCK_THREADS;

const MAX_WARPS: usize = MAX_BLOCK_THREADS / 32;

/// The lanes of each warp. The loops use no iterator, for the sake of builds without optimisation.
#[derive(Clone, Copy)]
pub struct Mask {
    pub lanes: [u32; MAX_WARPS],
    /// Which of them are not 0.
    warps: u32,
}

impl Mask {
    pub const NONE: Self = Self { lanes: [0; MAX_WARPS], warps: 0 };

    /// The first `threads`.
    pub fn first(threads: usize) -> Self {
        let mut mask = Self::NONE;
        for warp in 0..threads.div_ceil(32) {
            mask.set(warp, u32::MAX >> (32 * warp + 32).saturating_sub(threads));
        }
        mask
    }

    pub fn of_warp(warp: usize, lanes: u32) -> Self {
        let mut mask = Self::NONE;
        mask.set(warp, lanes);
        mask
    }

    #[inline(always)]
    pub fn set(&mut self, warp: usize, lanes: u32) {
        self.lanes[warp] = lanes;
        self.warps = self.warps & !(1 << warp) | ((lanes != 0) as u32) << warp;
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.warps == 0
    }

    /// From the first warp that has a thread to the last.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        let end = 32 - self.warps.leading_zeros() as usize;
        if end == 0 { 0..0 } else { self.warps.trailing_zeros() as usize..end }
    }

    /// The warps that have a thread, with their lanes.
    pub fn warps(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let lanes = self.lanes;
        warpline_ptx::warp::lanes(self.warps).map(move |warp| (warp, lanes[warp]))
    }

    pub fn threads(&self) -> impl Iterator<Item = usize> + use<> {
        self.warps().flat_map(|(warp, lanes)| {
            warpline_ptx::warp::lanes(lanes).map(move |it| 32 * warp + it)
        })
    }

    pub fn first_thread(&self) -> usize {
        let warp = self.span().start;
        32 * warp + self.lanes[warp].trailing_zeros() as usize % 32
    }

    /// Visits the threads in order, until `visit` fails.
    #[inline(always)]
    pub fn each<E>(&self, mut visit: impl FnMut(usize) -> Result<(), E>) -> Result<(), E> {
        let Range { start: mut warp, end } = self.span();
        while warp < end {
            let mut lanes = self.lanes[warp];
            while lanes != 0 {
                visit(32 * warp + lanes.trailing_zeros() as usize)?;
                lanes &= lanes - 1;
            }
            warp += 1;
        }
        Ok(())
    }

    /// The first neighbours from `thread` on. The range is empty if there are none.
    #[cfg_attr(optimised, inline(always))]
    pub fn run_from(&self, thread: usize) -> Range<usize> {
        let (mut warp, end) = (thread / 32, self.span().end);
        let mut lanes = if warp < end { self.lanes[warp] & u32::MAX << (thread % 32) } else { 0 };
        while lanes == 0 {
            warp += 1;
            if warp >= end {
                return 0..0;
            }
            lanes = self.lanes[warp];
        }
        let start = 32 * warp + lanes.trailing_zeros() as usize;
        lanes |= lanes - 1;
        while lanes == u32::MAX && warp + 1 < end {
            warp += 1;
            lanes = self.lanes[warp];
        }
        start..32 * warp + lanes.trailing_ones() as usize
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn add(&mut self, other: &Self) {
        let Range { start: mut warp, end } = other.span();
        while warp < end {
            self.lanes[warp] |= other.lanes[warp];
            warp += 1;
        }
        self.warps |= other.warps;
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn remove(&mut self, other: &Self) {
        let Range { start: mut warp, end } = other.span();
        while warp < end {
            self.set(warp, self.lanes[warp] & !other.lanes[warp]);
            warp += 1;
        }
    }

    /// Those of its threads that are in a range.
    #[cfg_attr(optimised, inline(always))]
    pub fn within(&self, threads: Range<usize>) -> Self {
        let (Range { start: mut warp, end }, mut mask) = (self.span(), Self::NONE);
        let below = |thread: usize, warp: usize| {
            !(u64::MAX << thread.saturating_sub(32 * warp).min(32)) as u32
        };
        while warp < end {
            mask.set(
                warp,
                self.lanes[warp] & below(threads.end, warp) & !below(threads.start, warp),
            );
            warp += 1;
        }
        mask
    }

    /// Takes out the threads that `chosen` gives for each warp.
    pub fn take(&mut self, chosen: impl Fn(usize, u32) -> u32) -> Self {
        let mut taken = Self::NONE;
        self.warps().for_each(|(warp, lanes)| taken.set(warp, lanes & chosen(warp, lanes)));
        self.remove(&taken);
        taken
    }

    /// Whether it has every thread that is in both `a` and `b`.
    #[cfg_attr(optimised, inline(always))]
    pub fn has_common(&self, a: &Self, b: &Self) -> bool {
        let Range { start: mut warp, end } = a.span();
        while warp < end && a.lanes[warp] & b.lanes[warp] & !self.lanes[warp] == 0 {
            warp += 1;
        }
        warp == end
    }
}
