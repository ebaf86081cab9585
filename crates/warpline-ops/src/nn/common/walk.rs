//! How threads share the channels of a tensor, for the kernels that include `walk.h`.
//!
//! A thread reads a *pack* of neighbouring elements at once. Counted in packs, a tensor is
//! `[batches, rows, units, run]`, where a *unit* is a channel or, with channels last, a pack of them.
//! A unit's packs are its *terms*. They are cut into *parts*, and a *team* in one block shares each
//! part. The teams of a *width* of neighbouring units are interleaved, so that with channels last
//! neighbouring threads read neighbours.

use warpline::{Device, DeviceView, Grid, Kernel, Result};

use super::Channels;
use crate::AnyFloat;
use crate::axes::{NARROW, reciprocal, words};
use crate::strategy::{SHORT_LOOP_STEPS, Strategy, check_loop_steps, variants_pay};
use crate::team::{self, BLOCK, EARLY_BYTES};
use crate::variants::Define;

pub(crate) const HEADER: (&str, &str) = ("walk.h", include_str!("walk.h"));

/// A multiprocessor holds two blocks of this size.
const MAX_BLOCK: usize = 512;

/// What a warp should read in one piece, and the least that memory moves.
const LINE_BYTES: usize = 128;
const SECTOR_BYTES: usize = 32;

/// A block that reads no more than this finds it in a cache the second time.
const CACHED_BYTES: usize = 512 << 10;
/// One block reads this in the time that another launch takes.
const LAUNCH_BYTES: usize = 64 << 10;

/// The threads that keep any CPU busy, and the terms that are worth one. They do not depend on the
/// cores, so neither do the results.
const SERIAL_THREADS: usize = 64;
const SERIAL_TERMS: usize = 2048;

/// A thread counts its terms in an `int`.
const MOST_TERMS: usize = 1 << 30;
/// The loop iterations that a kernel may spend on a lane of a term.
const STEPS_EACH: usize = 32;

/// A tensor's channels, counted in packs.
#[derive(Clone, Copy)]
pub(crate) struct Packing<'a> {
    device: &'a Device,
    /// The largest block.
    block: usize,
    lanes: usize,
    pack_bytes: usize,
    lanes_differ: bool,
    /// Its `count` is the units.
    packs: Channels,
}

impl<'a> Packing<'a> {
    /// The widest packs that suit all the views, which have these channels and are not empty.
    pub fn new<T: AnyFloat>(
        device: &'a Device,
        channels: Channels,
        views: &[DeviceView<'_, T>],
    ) -> Self {
        let lanes_differ = channels.run == 1;
        let line = if lanes_differ { channels.count } else { channels.run };
        let may_pack =
            views.iter().all(|&view| team::starts_pack(view) && variants_pay(device, view.len()));
        let widths =
            [Strategy::of(device).vector_bytes, 16].map(|bytes| bytes / size_of::<T::Widened>());
        let lanes = widths.into_iter().find(|&lanes| may_pack && line % lanes == 0).unwrap_or(1);
        let packs = match lanes_differ {
            true => Channels { count: line / lanes, ..channels },
            false => Channels { run: line / lanes, ..channels },
        };
        let Strategy { launch_bounds, serial, .. } = Strategy::of(device);
        let block = if launch_bounds && !serial { MAX_BLOCK } else { BLOCK };
        Self { device, block, lanes, pack_bytes: lanes * size_of::<T>(), lanes_differ, packs }
    }

    /// For a kernel that finds its own way from a term's number to its elements.
    pub fn of_terms(device: &'a Device, channels: Channels) -> Self {
        Self { device, block: BLOCK, lanes: 1, pack_bytes: 4, lanes_differ: true, packs: channels }
    }

    /// For a kernel in which each thread has much to do besides its terms, so that fewer threads with
    /// more loads in flight are faster.
    pub fn in_small_blocks(self) -> Self {
        // Single elements are too small for that.
        if self.lanes > 1 || self.lanes_differ { Self { block: BLOCK, ..self } } else { self }
    }

    /// The macros of `walk.h`.
    pub fn defines(self) -> [Define; 3] {
        let is_wide = self.units() * self.packs.terms() * self.lanes >= NARROW / 2;
        [("LANES", self.lanes), ("MAX_BLOCK", self.block), ("WIDE", is_wide.into())]
    }

    fn units(self) -> usize {
        self.packs.batches * self.packs.count
    }

    /// The width that reads this many bytes in one piece, if neighbouring units are neighbours.
    fn width_for(self, bytes: usize) -> usize {
        let width = if self.packs.run == 1 { bytes / self.pack_bytes } else { 1 };
        width.clamp(1, self.units().next_power_of_two())
    }

    /// The terms that a thread loads at once.
    fn loads(self) -> usize {
        if self.lanes == 1 { 8 } else { 4 }
    }

    /// For a kernel that needs no sums, in which a thread has about `each` terms.
    pub fn walk_spread(self, kernel: &Kernel, each: usize) -> Result<Walk<'a>> {
        // Of the widths that leave few threads idle, the widest.
        let widths = [LINE_BYTES, LINE_BYTES / 2].map(|bytes| self.width_for(bytes));
        let is_full = |width: &usize| self.units().next_multiple_of(*width) * 7 <= self.units() * 8;
        let width = widths.into_iter().find(is_full).unwrap_or(self.width_for(SECTOR_BYTES));
        self.walk(kernel, [width, BLOCK, each], usize::MAX)
    }

    /// For a kernel that works on each element alone.
    pub fn walk_elements(self, kernel: &Kernel) -> Result<Walk<'a>> {
        self.walk_spread(kernel, self.loads())
    }

    /// For a kernel that sums each channel. It has one part wherever that keeps the device busy.
    pub fn walk_sums(self, kernel: &Kernel) -> Result<Walk<'a>> {
        let processors = Strategy::of(self.device).processors;
        let [line, half, sector] =
            [LINE_BYTES, LINE_BYTES / 2, SECTOR_BYTES].map(|bytes| self.width_for(bytes));
        let bytes = |width| self.packs.terms().saturating_mul(width * self.pack_bytes);
        // Half of a GPU's multiprocessors keep its memory busy, if each reads long runs.
        let enough = processors * if self.packs.run == 1 { 8 } else { 4 };
        let is_enough = |&width: &usize| 9 * self.units().div_ceil(width) >= enough;
        let whole = ([line, half].into_iter().find(is_enough))
            .filter(|&width| bytes(width) <= CACHED_BYTES)
            .or((bytes(sector) <= LAUNCH_BYTES).then_some(sector));
        let width = whole.unwrap_or(line);
        let tiles = self.units().div_ceil(width);
        let parts = if whole.is_some() { 1 } else { (2 * processors / tiles).max(1) };
        // Where there are terms enough, smaller teams spend less time on adding up.
        let each = self.units() * self.packs.terms() / (2 * self.block * processors);
        let each = each.clamp(self.loads(), 64);
        let walk = self.walk(kernel, [width, self.block, each], parts)?;
        // If the parts take short turns, all blocks move through memory together.
        let takes_turns = !Strategy::of(self.device).serial;
        let starts_early = bytes(self.units()) <= EARLY_BYTES;
        Ok(Walk { takes_turns, starts_early, ..walk })
    }

    /// With at most this width, block and number of parts, and at least `each` terms for a thread.
    fn walk(
        self,
        kernel: &Kernel,
        [width, block, each]: [usize; 3],
        parts: usize,
    ) -> Result<Walk<'a>> {
        let (device, units, terms) = (self.device, self.units(), self.packs.terms());
        let strategy = Strategy::of(device);
        let (width, team, block, parts) = if strategy.serial {
            let parts = (SERIAL_THREADS / units).min(terms / SERIAL_TERMS).max(1);
            // PoCL compiles for each size of block, so few threads get the same as long ones.
            let block = if units < SERIAL_TERMS {
                1
            } else {
                team::serial_block_size(kernel, terms * self.lanes)
            };
            (1, 1, block, parts)
        } else {
            let most = team::block_size(kernel, block.min(self.block));
            let width = width.min(most);
            let team = terms.div_ceil(each).next_power_of_two().min(most / width);
            let block = (width * team).max(BLOCK / 2).min(most);
            (width, team, block, terms.div_ceil(team * each).min(parts))
        };
        let steps = STEPS_EACH * self.lanes;
        let most = if strategy.short_loops { SHORT_LOOP_STEPS / 2 / steps } else { MOST_TERMS };
        let share = terms.div_ceil(parts * team).min(most) * team;
        let walk = Walk {
            packing: self,
            width,
            team,
            block,
            share,
            parts: terms.div_ceil(share),
            takes_turns: false,
            starts_early: true,
        };
        check_loop_steps(device, "a channel", (share + walk.parts).div_ceil(team) * steps)?;
        Ok(walk)
    }
}

/// A launch's division of the work.
#[derive(Clone, Copy)]
pub(crate) struct Walk<'a> {
    packing: Packing<'a>,
    width: usize,
    team: usize,
    block: usize,
    share: usize,
    pub parts: usize,
    /// Whether the parts take turns at a term for each member, or each is `share` neighbours.
    takes_turns: bool,
    starts_early: bool,
}

impl Walk<'_> {
    fn blocks(self) -> usize {
        self.packing.units().div_ceil(self.block / self.team)
    }

    pub fn grid(self) -> Grid {
        let grid = Grid::blocks(self.blocks() * self.parts, self.block);
        if self.starts_early { grid.starting_early() } else { grid }
    }

    /// The elements in a pack for each unit and part.
    pub fn part_elements(self) -> usize {
        self.parts * self.packing.units() * self.packing.lanes
    }

    /// `Plan` in `walk.h`.
    pub fn plan(self) -> [u64; 19] {
        let Self { packing, width, team, share, parts, .. } = self;
        let (Channels { count: units, run, .. }, blocks) = (packing.packs, self.blocks());
        let tensor =
            [packing.units(), units, packing.packs.terms(), run, packing.lanes_differ.into()];
        let terms = packing.packs.terms();
        let (share, step) = if self.takes_turns { (team, team * parts) } else { (share, team) };
        let rounds = if self.takes_turns { terms / step } else { 0 };
        let (even, rest) = (rounds * team, terms - rounds * step);
        let shares =
            [width.ilog2() as usize, team.ilog2() as usize, parts, blocks, share, even, rest];
        let steps = [step, step % run, step / run * units * run + step % run, (units - 1) * run];
        let sizes = tensor.into_iter().chain(shares).chain(steps).map(|size| size as u64);
        words(sizes.chain([units, run, blocks].map(reciprocal)))
    }
}
