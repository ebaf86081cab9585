//! The memory that a pointer is into, and whether an access stays there.
//!
//! A pointer's tag names the region that it was made from, so an overrun shows however far it goes.
//! Only a pointer without one, such as one that an earlier launch stored, is looked up by its address.

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_ptx::addresses::{LOCAL, RANK_SHIFT, SHARED, WITHIN_BLOCK, is_in};
use warpline_ptx::{Slot, Space, Special};
use warpline_types::FaultKind;

use super::super::access::{FIRST_LOCAL_BYTE, Location, address_in};
use super::Checked;
use super::tags::{MIXED, NUMBER, WRAPPED, is_pointer};
use super::values::Use;
use crate::check::{Reach, Tag, unwritten};
use crate::fault::{Fault, Owner, Place};
use crate::launch::{Argument, View};
use crate::ptx::plan::Launch;
use crate::surroundings::Allocation;
use crate::{exposed, heap};

#[derive(Clone, Copy, PartialEq)]
enum Life {
    /// A launch that fails puts its contents back.
    Own,
    /// Others may use it during the launch.
    Open,
    Freed,
    /// That of the frame of this function that starts at this local address.
    Call(usize, u64),
}

/// Memory with bounds of its own, in generic addresses.
#[derive(Clone, Copy)]
pub struct Region<'l> {
    pub start: u64,
    pub bytes: u64,
    pub owner: Owner<'l>,
    is_writable: bool,
    /// `None` if the checker need not hear of accesses.
    pub reach: Option<Reach>,
    life: Life,
    /// Where it starts on the host, unless it is local.
    host: usize,
}

impl<'l> Region<'l> {
    fn new(range: Range<u64>, owner: Owner<'l>, reach: Option<Reach>, life: Life) -> Self {
        let (start, bytes) = (range.start, range.end - range.start);
        let is_writable = reach.is_some_and(|it| it != Reach::Readers) || owner == Owner::Local;
        Self { start, bytes, owner, is_writable, reach, life, host: start as usize }
    }

    fn on_host(range: Range<usize>, owner: Owner<'l>, reach: Option<Reach>, life: Life) -> Self {
        Self::new(range.start as u64..range.end as u64, owner, reach, life)
    }

    fn of_allocation(it: Allocation, argument: Option<usize>) -> Self {
        let (range, owner) =
            (it.address..it.address + it.bytes as u64, Owner::Allocation(it.number, argument));
        let life = if it.is_open { Life::Open } else { Life::Own };
        let region = Self::new(range, owner, Some(Reach::Grid), life);
        Self { host: it.host, is_writable: it.is_writable, ..region }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: usize) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset <= self.bytes && bytes as u64 <= self.bytes - offset
    }

    #[inline(always)]
    pub fn is_local(&self) -> bool {
        matches!(self.owner, Owner::Local)
    }

    #[inline(always)]
    pub fn host_address(&self, address: u64) -> usize {
        self.host.wrapping_add(address.wrapping_sub(self.start) as usize)
    }

    pub fn location(&self, address: u64) -> Location {
        match self.is_local() {
            true => Location::Local((address - LOCAL) as usize),
            false => Location::Host(
                self.host_address(address) as *mut u8,
                self.reach == Some(Reach::Grid),
            ),
        }
    }

    /// With the host's addresses.
    pub fn place(&self) -> Place<'l> {
        Place { owner: self.owner, range: self.host..self.host.wrapping_add(self.bytes as usize) }
    }

    pub fn restored(&self) -> Range<usize> {
        if self.life == Life::Own && self.reach == Some(Reach::Grid) {
            self.place().range
        } else {
            0..0
        }
    }

    pub fn is_open(&self) -> bool {
        self.life == Life::Open
    }
}

/// The regions that pointers have been made into. A region's number is one more than its index.
pub struct Regions<'l> {
    all: Vec<Region<'l>>,
    /// By where each starts, and for a local one by its function and its size too.
    numbers: FxHashMap<(u64, u64), u32>,
    /// How many the launch was given. They come first.
    given: usize,
    /// The number of the view that each parameter at some offset points into.
    pub parameters: Vec<(u64, u32)>,
    /// The last exposed one, or allocation, that was found.
    exposed: Option<Region<'l>>,
}

impl<'l> Regions<'l> {
    pub fn new(launch: &Launch<'l>) -> Self {
        let views =
            launch.arguments.iter().enumerate().filter_map(|(index, argument)| match *argument {
                Argument::View(view) => Some((
                    index,
                    view,
                    Owner::Argument(index, launch.function.signature.parameters.get(index)?),
                )),
                Argument::Extra(view) => Some((usize::MAX, view, Owner::Declared)),
                _ => None,
            });
        let (mut all, mut parameters) = (Vec::new(), Vec::new());
        for (index, View { address, bytes, writable }, owner) in
            views.clone().filter(|it| it.1.address != 0)
        {
            let range = address..address + bytes;
            let is_written = views.clone().any(|(_, it, _)| {
                it.writable && it.address < range.end && address < it.address + it.bytes
            });
            let reach = if is_written {
                Some(Reach::Grid)
            } else {
                unwritten::any_in(range.clone()).then_some(Reach::Readers)
            };
            all.push(Region {
                is_writable: writable,
                ..Region::on_host(range, owner, reach, Life::Own)
            });
            let slot = launch.function.kernel.parameters.get(index);
            parameters.extend(slot.map(|slot| (slot.offset.into(), all.len() as u32)));
        }
        for (index, slot) in launch.function.parameters().enumerate() {
            let Some(surroundings) = launch.surroundings else { break };
            // Any aligned word of an argument may be a pointer.
            for offset in (slot.start.next_multiple_of(8)..slot.end.saturating_sub(7)).step_by(8) {
                // SAFETY: the word is among the launch's parameters, which are aligned.
                let word = unsafe { *((launch.parameter_range.start + offset) as *const u64) };
                if let Some(allocation) = surroundings.allocation(word) {
                    all.push(Region::of_allocation(allocation, Some(index)));
                    parameters.push((offset as u64, all.len() as u32));
                }
            }
        }
        all.push(Region::on_host(
            launch.parameter_range.clone(),
            Owner::Parameters,
            None,
            Life::Own,
        ));
        let workspace = launch.workspace..launch.workspace + 8;
        all.extend(
            (launch.workspace != 0)
                .then(|| Region::on_host(workspace, Owner::Private, Some(Reach::Grid), Life::Own)),
        );
        Self { given: all.len(), all, numbers: FxHashMap::default(), parameters, exposed: None }
    }

    /// The number of a region, which takes the place of one that had the same key.
    fn number(&mut self, key: u64, region: Region<'l>) -> u32 {
        let number = *self.numbers.entry((region.start, key)).or_insert(self.all.len() as u32 + 1);
        match self.all.get_mut(number as usize - 1) {
            Some(old) => *old = region,
            None => self.all.push(region),
        }
        number
    }

    pub fn allocate(&mut self, range: Range<usize>) -> u32 {
        self.number(0, Region::on_host(range, Owner::Heap, Some(Reach::Grid), Life::Open))
    }

    pub fn free(&mut self, address: u64) {
        if let Some(&number) = self.numbers.get(&(address, 0)) {
            self.all[number as usize - 1].life = Life::Freed;
        }
    }
}

impl<'l> Checked<'_, '_, 'l> {
    #[inline(always)]
    pub(super) fn generic(&self, space: Space, is_wide: bool, base: u64, offset: i64) -> u64 {
        self.window(space).wrapping_add(address_in(space, is_wide, base, offset))
    }

    #[inline(always)]
    pub(super) fn window(&self, space: Space) -> u64 {
        match space {
            Space::Shared => SHARED,
            Space::Local => LOCAL,
            Space::Constant => self.machine.launch.function.program.storage as u64,
            Space::Parameter => self.machine.launch.parameter_range.start as u64,
            Space::Global | Space::Generic => 0,
        }
    }

    /// The number of the region whose address a special register holds, or 0.
    pub(super) fn region_of(&mut self, special: Special) -> u32 {
        let own = SHARED | (self.machine.block.rank as u64) << RANK_SHIFT;
        let region = match special {
            Special::Shared(offset) => self
                .shared_variable(own + u64::from(offset))
                .filter(|it| it.owner != Owner::DynamicShared),
            Special::DynamicShared => Some(self.dynamic_shared(own)),
            Special::Variable(_, address) => self.variable(address),
            Special::Local(offset) => {
                let array = self.machine.code.arrays.iter().find(|it| it.offset == offset);
                return array.map_or(0, |&slot| self.local(slot));
            }
            _ => None,
        };
        region.map_or(0, |region| self.watch.regions.number(region.bytes + 1, region))
    }

    pub(super) fn local_variable(&mut self, offset: u32) -> u32 {
        let variables = &self.machine.code.variables;
        variables
            .binary_search_by_key(&offset, |it| it.offset)
            .map_or(0, |it| self.local(variables[it]))
    }

    fn local(&mut self, Slot { offset, bytes }: Slot) -> u32 {
        let frame = &self.machine.block.frames[self.machine.frame];
        let (start, life) = (
            LOCAL + frame.local_start + u64::from(offset),
            Life::Call(frame.function, frame.local_start),
        );
        let region = Region::new(start..start + u64::from(bytes), Owner::Local, None, life);
        self.watch.regions.number((frame.function as u64) << 32 | u64::from(bytes), region)
    }

    fn dynamic_shared(&self, block: u64) -> Region<'l> {
        let launch = self.machine.launch;
        let start = block + launch.function.kernel.dynamic_shared_offset();
        Region::new(
            start..start + launch.shape.shared_bytes as u64,
            Owner::DynamicShared,
            Some(Reach::Team),
            Life::Own,
        )
    }

    fn shared_variable(&self, address: u64) -> Option<Region<'l>> {
        let block = address & !WITHIN_BLOCK;
        let variables =
            self.machine.launch.function.kernel.shared_variables.iter().map(|(name, slot)| {
                let start = block + u64::from(slot.offset);
                Region::new(
                    start..start + u64::from(slot.bytes),
                    Owner::Shared(name),
                    Some(Reach::Team),
                    Life::Own,
                )
            });
        variables.chain([self.dynamic_shared(block)]).find(|region| region.holds(address, 1))
    }

    fn variable(&self, address: u64) -> Option<Region<'l>> {
        let it = self.machine.launch.function.program.variable_near(address as usize)?;
        let reach = (!it.constant).then_some(Reach::Grid);
        let region = Region::on_host(
            it.address..it.address + it.bytes,
            Owner::Global(&it.name),
            reach,
            Life::Own,
        );
        region.holds(address, 1).then_some(region)
    }

    /// The region of an address that has no tag.
    fn look_up(&mut self, address: u64, bytes: usize, writes: bool) -> Option<Region<'l>> {
        let machine = &mut *self.machine;
        if is_in(LOCAL, address) {
            let end = machine.block.frames[machine.frame].local_end;
            return Some(Region::new(
                LOCAL + FIRST_LOCAL_BYTE..LOCAL + end,
                Owner::Local,
                None,
                Life::Own,
            ));
        } else if is_in(SHARED, address) {
            let (block, Range { start, end }) =
                (address & !WITHIN_BLOCK, machine.launch.shared.clone());
            let all = Region::new(
                block + start..block + end,
                Owner::AllShared,
                Some(Reach::Team),
                Life::Own,
            );
            let is_there = machine
                .memory
                .window(machine.shared, Space::Generic, address, bytes as u64, writes)
                .is_some();
            return is_there.then(|| {
                self.shared_variable(address).filter(|it| it.holds(address, bytes)).unwrap_or(all)
            });
        }
        let regions = &self.watch.regions;
        let mut known = regions.all[..regions.given].iter().chain(&regions.exposed);
        if let Some(region) =
            known.find(|it| it.holds(address, bytes) && (it.is_writable || !writes))
        {
            return Some(*region);
        } else if let Some(region) = self.variable(address) {
            return Some(region);
        } else if let Some(block) = heap::find(address as usize) {
            let life = if block.is_freed { Life::Freed } else { Life::Open };
            return Some(Region::on_host(block.range, Owner::Heap, Some(Reach::Grid), life));
        }
        let memory = &mut self.machine.memory;
        self.watch.regions.exposed = Some(match memory.allocation(address, bytes as u64) {
            Some(allocation) => Region::of_allocation(allocation, None),
            None => {
                let range = memory.exposed(address, bytes as u64)?;
                Region::on_host(range, Owner::Exposed, Some(Reach::Grid), Life::Open)
            }
        });
        self.watch.regions.exposed
    }

    fn is_alive(&self, life: Life) -> bool {
        let Life::Call(function, start) = life else { return life != Life::Freed };
        let frames = &self.machine.block.frames;
        let mut chain = std::iter::successors(Some(&frames[self.machine.frame]), |frame| {
            Some(&frames[frame.calling_frame()?])
        });
        chain.any(|frame| (frame.function, frame.local_start) == (function, start))
    }

    /// The region of an access by a pointer with this tag, if it may be made there. Its alignment is
    /// not looked at.
    #[inline(always)]
    pub(super) fn find(
        &mut self,
        address: u64,
        tag: Tag,
        bytes: usize,
        writes: bool,
    ) -> Result<Region<'l>, Option<Region<'l>>> {
        let mut region = match tag.id {
            id if is_pointer(id) && id != MIXED => self.watch.regions.all[id as usize - 1],
            _ => self.look_up(address, bytes, writes).ok_or(None)?,
        };
        if !region.holds(address, bytes)
            || (writes && !region.is_writable)
            || !self.is_alive(region.life)
        {
            return Err(Some(region));
        }
        if region.reach == Some(Reach::Team) {
            region.host = self.machine.shared.host_address(region.start);
        }
        Ok(region)
    }

    /// As `find`, for one thread. This reports what is wrong with the access.
    pub(super) fn admit(
        &mut self,
        thread: usize,
        address: u64,
        tag: Tag,
        [bytes, alignment]: [usize; 2],
        writes: bool,
    ) -> Option<Region<'l>> {
        if tag.undefined != 0 {
            self.misuse(thread, tag, Use::Address);
            return None;
        }
        let found = self.find(address, tag, bytes, writes);
        let has_wrapped = tag.id & WRAPPED != 0;
        let kind = match found {
            Ok(_) if has_wrapped => FaultKind::OutOfBounds,
            Ok(region) if address.is_multiple_of(alignment as u64) => {
                self.watch.must_be_alone |= writes && region.is_open();
                return Some(region).filter(|_| {
                    !(self.watch.must_be_alone && self.watch.inspector.promises.is_hasty)
                });
            }
            Ok(_) => FaultKind::Misaligned,
            Err(Some(region)) if !self.is_alive(region.life) => FaultKind::Freed,
            Err(Some(region)) if region.holds(address, bytes) => FaultKind::ReadOnly,
            Err(_) => FaultKind::OutOfBounds,
        };
        self.watch.refusals += 1;
        let actor = self.machine.actor(thread);
        if !self.watch.inspector.findings.is_new(kind, [actor.site, 0, 0]) {
            return None;
        }
        let access = Fault::access(if writes { "write" } else { "read" }, bytes);
        let fault = match found.map(Some).unwrap_or_else(|region| region) {
            Some(region) => {
                // Shared addresses have 32 bits, and a negative index wraps there.
                let offset = address.wrapping_sub(region.start);
                let offset = if is_in(SHARED, address) && is_in(SHARED, region.start) {
                    offset as i32 as u64
                } else {
                    offset
                };
                let (place, at) = (region.place(), region.host.wrapping_add(offset as usize));
                let wrapped = |place: &str, _: &str| {
                    format!("{access} at {place}, by an index that has overflowed")
                };
                match kind {
                    FaultKind::Misaligned => Fault::misaligned(actor, Some(place), at, alignment),
                    FaultKind::Freed => Fault::freed(actor, &access, place, at),
                    FaultKind::ReadOnly => Fault::read_only(actor, &access, Some(place), at),
                    _ if found.is_ok() => Fault::at_address(kind, actor, Some(place), at, wrapped),
                    _ => Fault::out_of_bounds(actor, &access, Some(place), at),
                }
            }
            None => match exposed::find_ended(address as usize) {
                Some(range) => Fault::freed(
                    actor,
                    &access,
                    Place { owner: Owner::Exposed, range },
                    address as usize,
                ),
                None => self.machine.memory.refusal(
                    actor,
                    Space::Generic,
                    address,
                    bytes as u64,
                    writes,
                ),
            },
        };
        self.add(match has_wrapped {
            true => fault
                .after(tag.id & NUMBER, "a product does not fit 32 bits".into())
                .with_hint("make one of its factors a `size_t`"),
            false => fault,
        });
        None
    }
}
