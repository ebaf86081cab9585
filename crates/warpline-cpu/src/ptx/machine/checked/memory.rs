//! Loads and stores.
//!
//! Where a whole group stays in one region and has one tag, the checker takes its accesses at once and
//! the machine moves the values. All else goes a thread at a time.

use warpline_ptx::addresses::LOCAL;
use warpline_ptx::{Access, Ordering, Register, Space};

use super::contents::stored_tag;
use super::regions::Region;
use super::tags::{EXCUSED, POLLED, Tags, WRAPPED};
use super::{Checked, Outcome};
use crate::check::{self, Kind, Reach, Tag, Threads, Touch, ones};
use crate::fault::Owner;
use crate::ptx::registers::Form;

fn kind_of(access: &Access, stores: bool) -> Kind {
    match (access.is_strong, access.ordering, stores) {
        (false, _, false) => Kind::Read,
        (false, _, true) => Kind::Write,
        (_, None, false) => Kind::VolatileRead,
        (_, None, true) => Kind::VolatileWrite,
        (_, _, false) => Kind::AtomicRead,
        (_, _, true) => Kind::AtomicWrite,
    }
}

impl<'l> Checked<'_, '_, 'l> {
    #[inline(always)]
    pub(super) fn describe(
        &self,
        region: &Region<'_>,
        kind: Kind,
        bytes: usize,
    ) -> Option<check::Access> {
        let access = check::Access::new(
            kind,
            bytes,
            self.machine.block.rank,
            self.machine.site(),
            region.reach?,
        );
        Some(check::Access {
            restored: if kind.writes() { region.restored() } else { 0..0 },
            ..access
        })
    }

    /// Tells the checker of one touch, and gives whether what it reads has a tag.
    #[inline(never)]
    pub(super) fn announce(
        &mut self,
        region: &Region<'l>,
        access: Option<check::Access>,
        address: u64,
        threads: Threads,
    ) -> bool {
        let Some(access) = access else { return region.is_local() };
        let touch = Touch::at(region.host_address(address), threads);
        // SAFETY: the access has been found to lie in the region.
        unsafe {
            self.watch.inspector.access(self.team, &access, &[touch], &|_| Some(region.place()))
        }
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, region: &Region<'l>) {
        // SAFETY: the region of the last access is still there.
        unsafe { self.watch.inspector.settle(self.team, &|_| Some(region.place())) }
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn transfer(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
    ) -> Outcome {
        let (size, mut is_announced) = (access.element_bytes, false);
        let common = if access.is_strong {
            None
        } else {
            self.common_region(access, address, values, stores)
        };
        let is_whole = match common {
            Some((region, first, _)) if region.is_local() => {
                self.transfer_local(access, address, first - LOCAL, values, stores)
            }
            Some((region, first, Some(tag))) => {
                let has_tags = self.announce_all(
                    access,
                    address,
                    (&region, first),
                    size * values.len(),
                    stores.then_some(tag),
                );
                self.check_haste()?;
                for (index, &value) in
                    values.iter().enumerate().filter(|_| !stores && has_tags == Some(false))
                {
                    self.set(
                        value,
                        self.tag_of_parameter(
                            &region,
                            first + (index * size) as u64,
                            size,
                            address,
                        ),
                    );
                }
                is_announced = has_tags.is_some();
                has_tags == Some(false)
            }
            _ => false,
        };
        match common.filter(|_| is_whole) {
            Some((region, ..)) if stores => {
                self.machine.store(access, address, values).map(|()| self.settle(&region))
            }
            Some(_) => self.machine.load(access, address, values),
            None => {
                self.transfer_each(access, address, values, stores, is_announced);
                Ok(())
            }
        }
    }

    /// Tells the checker of a whole group's accesses, if they lie in the region as its first thread's does,
    /// and no two write one address. It then gives whether what they read has a tag.
    #[cfg_attr(optimised, inline(always))]
    fn announce_all(
        &mut self,
        access: &Access,
        address: Register,
        (region, first): (&Region<'l>, u64),
        bytes: usize,
        stored: Option<Tag>,
    ) -> Option<bool> {
        let described = self.describe(region, kind_of(access, stored.is_some()), bytes);
        if described.is_none() && self.machine.registers.uniform(address).is_some() {
            return Some(false);
        }
        let pattern = self.watch.patterns.of(self.machine, access, address, bytes);
        let holds = |offset: i64| {
            first.checked_add_signed(offset).is_some_and(|it| region.holds(it, bytes))
        };
        if !holds(pattern.reach[0])
            || !holds(pattern.reach[1])
            || pattern.bits & (bytes as u64 - 1) != 0
            || (stored.is_some() && !pattern.rises)
        {
            return None;
        }
        let Some(described) = described else { return Some(false) };
        let tag = stored_tag(stored.unwrap_or_default(), region, access.element_bytes);
        let described = check::Access { tag, base: region.host_address(first), ..described };
        // SAFETY: all touches lie in the region.
        Some(unsafe {
            self.watch
                .inspector
                .access(self.team, &described, &pattern.touches, &|_| Some(region.place()))
        })
    }

    /// A view's address is a pointer into it.
    #[inline(always)]
    fn tag_of_parameter(
        &self,
        region: &Region<'_>,
        at: u64,
        bytes: usize,
        address: Register,
    ) -> Tag {
        if !matches!(region.owner, Owner::Parameters)
            || bytes != 8
            || self.machine.registers.uniform(address).is_none()
        {
            return Tag::CLEAN;
        }
        let view = self.watch.regions.parameters.iter().find(|it| it.0 == at - region.start);
        Tag::defined(view.map_or(0, |it| it.1))
    }

    /// If the group's addresses have one tag: the first thread's region and address, and the tag of all
    /// that is stored if that is one of a defined value.
    #[inline(always)]
    fn common_region(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
    ) -> Option<(Region<'l>, u64, Option<Tag>)> {
        let (tags, mask) = (&self.tags.frames[self.machine.frame], &self.machine.active.mask);
        let base = tags[address as usize]
            .of(mask)
            .filter(|tag| tag.id & (Tag::UNDEFINED | WRAPPED) == 0)?;
        let mut tag = if stores { tags[values[0] as usize].of(mask) } else { Some(Tag::CLEAN) };
        for &value in values[1..].iter().filter(|_| stores) {
            tag = tag.filter(|&tag| Some(tag) == tags[value as usize].of(mask));
        }
        let (thread, cell) = (mask.first_thread(), &self.machine.registers.cells[address as usize]);
        let (is_wide, indices) = (cell.is_wide, &self.machine.launch.geometry.indices);
        let value = match cell.form {
            Form::Uniform => cell.value.base,
            Form::Linear => (0..3).fold(cell.value.base, |sum, axis| {
                sum.wrapping_add_signed(
                    cell.value.steps[axis].wrapping_mul(indices[axis][thread].into()),
                )
            }),
            Form::Lanes => {
                let column = self.machine.column(address);
                self.machine.registers.get(column, thread)
            }
        };
        let first = self.generic(access.space, is_wide, value, access.offset);
        let bytes = access.element_bytes * values.len();
        let region = self
            .find(first, base, bytes, stores)
            .ok()
            .filter(|it| !(stores && it.is_open() && self.watch.inspector.promises.is_hasty))?;
        (first & (bytes as u64 - 1) == 0).then_some((
            region,
            first,
            tag.filter(|tag| tag.undefined == 0),
        ))
    }

    /// Passes the tags of an access to local memory, if all threads have one address and one tag for each
    /// of its values.
    fn transfer_local(
        &mut self,
        access: &Access,
        address: Register,
        offset: u64,
        values: &[Register],
        stores: bool,
    ) -> bool {
        let (size, mask) = (access.element_bytes, self.machine.active.mask);
        if self.machine.registers.uniform(address).is_none() {
            return false;
        }
        for (index, &value) in values.iter().enumerate() {
            let at = offset as usize + index * size;
            let word = |local: &[Tags], at: usize| local[at / 4].of(&mask);
            if !stores {
                let local = &self.tags.local;
                let tag = match size {
                    8 => {
                        word(local, at).zip(word(local, at + 4)).map(|(low, high)| low.below(high))
                    }
                    _ => word(local, at).map(|tag| tag.part(at % 4, size)),
                };
                let Some(tag) = tag else { return false };
                let tag = self.with_source(tag, LOCAL, Owner::Local);
                self.set(value, tag);
                continue;
            }
            let Some(tag) = self.registers()[value as usize].of(&mask) else { return false };
            for done in (0..size).step_by(4) {
                let old = if size < 4 { word(&self.tags.local, at) } else { Some(Tag::CLEAN) };
                let Some(old) = old else { return false };
                self.fill_local(
                    (at + done) / 4,
                    old.patched(at % 4, size.min(4), tag.part(done, size.min(4))),
                );
            }
        }
        true
    }

    /// With `is_announced`, the checker has been told of a load already.
    #[inline(never)]
    fn transfer_each(
        &mut self,
        access: &Access,
        address: Register,
        values: &[Register],
        stores: bool,
        is_announced: bool,
    ) {
        let (size, kind, base) =
            (access.element_bytes, kind_of(access, stores), self.machine.column(address));
        let columns =
            if stores { self.machine.columns(values) } else { self.machine.columns_mut(values) };
        let (bytes, polled) = (size * values.len(), Tag::defined(POLLED | self.machine.site()));
        self.machine.has_written |= stores && !access.is_strong && access.space != Space::Local;
        for thread in self.machine.active.mask.threads() {
            let at = self.generic(
                access.space,
                base.is_wide,
                self.machine.registers.get(base, thread),
                access.offset,
            );
            let pointer = self.address_tag(address, thread);
            let region = self.admit(thread, at, pointer, [bytes; 2], stores);
            let mut has_tags = is_announced;
            if let Some(region) = region.as_ref().filter(|_| !is_announced) {
                let ordering = access.ordering.unwrap_or(Ordering::RELAXED);
                let described =
                    self.describe(region, kind, bytes).map(|it| check::Access { ordering, ..it });
                has_tags = self.announce(region, described, at, Threads::one(thread));
            }
            // Another worker may be using what this has just been found to race with.
            let region = region.filter(|_| self.check_haste().is_ok());
            for (index, (&value, &column)) in values.iter().zip(&columns).enumerate() {
                let at = at.wrapping_add((index * size) as u64);
                match &region {
                    Some(region) if stores => {
                        let (bits, tag) = (
                            self.machine.registers.get(column, thread),
                            self.registers()[value as usize].get(thread),
                        );
                        self.machine.write_element(thread, region.location(at), 0, size, bits);
                        self.tag_written(thread, region, at, size, tag);
                    }
                    Some(region) => {
                        let tag = if has_tags {
                            self.tag_at(thread, region, at, size)
                        } else {
                            Tag::CLEAN
                        };
                        // Whatever a pool's buffer held must not change the report.
                        let bits = self.machine.read_element(thread, region.location(at), 0, size)
                            & !tag.undefined;
                        self.machine.registers.put(column, thread, bits);
                        self.put(
                            value,
                            thread,
                            if access.is_strong && tag.id == 0 { polled } else { tag },
                        );
                        if access.is_strong {
                            self.note_poll(thread, region, at, bits);
                        }
                    }
                    None if stores => {}
                    None => {
                        self.machine.registers.put(column, thread, 0);
                        self.put(
                            value,
                            thread,
                            Tag {
                                undefined: ones(size),
                                ..if pointer.undefined != 0 && self.machine.is_in_library() {
                                    pointer
                                } else {
                                    EXCUSED
                                }
                            },
                        );
                    }
                }
            }
            region.inspect(|region| self.settle(region));
        }
    }

    pub(super) fn address_tag(&self, register: Register, thread: usize) -> Tag {
        let tag = self.registers()[register as usize].get(thread);
        tag.with_bits(
            tag.undefined
                & ones(if self.machine.registers.cells[register as usize].is_wide { 8 } else { 4 }),
        )
    }

    pub(super) fn note_poll(
        &mut self,
        thread: usize,
        region: &Region<'_>,
        address: u64,
        value: u64,
    ) {
        self.machine.note_poll(address, value);
        self.tags.last_poll = Some(self.machine.actor(thread));
        self.watch
            .progress
            .note_poll(region.host_address(address), region.reach != Some(Reach::Team));
    }
}
