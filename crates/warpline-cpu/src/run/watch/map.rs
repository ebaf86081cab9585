//! The memory that a checked kernel may use, and what reports call each part of it.

use std::ops::Range;

use warpline_types::Result;

use super::copies::StandIn;
use super::heap_place;
use crate::check::{Kind, Reach, unwritten};
use crate::fault::{Actor, Fault, Owner, Place};
use crate::heap;
use crate::launch::{Argument, View};
use crate::pages::REMOTE_REACH;
use crate::program::{Function, Variable};

/// An address this close to a variable was most likely meant for it.
const VARIABLE_REACH: u64 = 64 << 10;

struct Part<'f> {
    range: Range<usize>,
    owner: Owner<'f>,
    writable: bool,
    /// `None` if the checker need not hear of accesses.
    reach: Option<Reach>,
    stand_in: Option<usize>,
    /// The thread-local storage of the worker that it belongs to, or 0.
    worker: usize,
}

/// What the checker has to know of an access that may happen.
#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Watched(Reach),
    /// Nothing.
    Free,
    /// Nothing, now or later: the memory is a worker's own.
    Own,
}

pub struct Map<'f> {
    function: &'f Function,
    parts: Vec<Part<'f>>,
    stand_ins: Vec<StandIn>,
    /// The kernel has pointers of unknown extent, so an address in no part may be fine.
    is_open: bool,
    /// For each call site, by its low bits, the part that it last used.
    recent: [u32; 256],
}

impl<'f> Part<'f> {
    fn place(&self) -> Option<Place<'f>> {
        (self.owner != Owner::Private)
            .then(|| Place { owner: self.owner, range: self.range.clone() })
    }

    #[inline]
    fn holds(&self, address: usize, bytes: usize) -> bool {
        address >= self.range.start && address.saturating_add(bytes) <= self.range.end
    }
}

impl<'f> Map<'f> {
    /// Maps the views and the module's variables, and points `arguments` at the stand-ins.
    ///
    /// # Safety
    /// The views stay valid as long as the map lives.
    pub unsafe fn new(function: &'f Function, arguments: &mut [Argument]) -> Result<Self> {
        let has_address = arguments.iter().any(|given| matches!(given, Argument::Address(1..)));
        let (parts, stand_ins) = (Vec::new(), Vec::new());
        let mut map = Self { function, parts, stand_ins, is_open: has_address, recent: [0; 256] };

        let given = arguments.iter().enumerate().filter_map(|(index, given)| match *given {
            Argument::View(view) => {
                Some((view, Owner::Argument(index, &function.signature.parameters[index])))
            }
            Argument::Extra(view) => Some((view, Owner::Declared)),
            _ => None,
        });
        let globals = function.program.globals.iter().map(|variable| {
            let &Variable { address, bytes, constant, .. } = variable;
            (View { address, bytes, writable: !constant }, Owner::Global(&variable.name))
        });
        let mut views: Vec<_> =
            given.chain(globals).filter(|(view, _)| view.address != 0).collect();
        views.sort_by_key(|(view, _)| view.address);

        let mut rest = &views[..];
        while let Some((first, _)) = rest.first() {
            let (mut hull, mut count) = (first.address..first.address + first.bytes, 1);
            while let Some((view, _)) = rest.get(count).filter(|(view, _)| view.address < hull.end)
            {
                (hull.end, count) = (hull.end.max(view.address + view.bytes), count + 1);
            }
            let group;
            (group, rest) = rest.split_at(count);
            // Any other pointer to the same bytes would miss what is written to a copy.
            let moves =
                !has_address && group.iter().all(|(_, by)| matches!(by, Owner::Argument(..)));
            if moves {
                // SAFETY: the views cover the hull, and are valid.
                map.stand_ins.push(unsafe { StandIn::new(hull.clone()) }?);
            }
            map.add_group(group, hull, moves, arguments);
        }
        for literals in &function.program.literals {
            map.add(literals.clone(), Owner::Private, false, 0);
        }
        Ok(map)
    }

    /// Adds views that overlap, and so share the newest stand-in.
    fn add_group(
        &mut self,
        group: &[(View, Owner<'f>)],
        hull: Range<usize>,
        moved: bool,
        arguments: &mut [Argument],
    ) {
        let stand_in = moved.then(|| self.stand_ins.len() - 1);
        let start =
            stand_in.map_or(hull.start, |index| self.stand_ins[index].address_of(hull.start));
        let reach = match group.iter().any(|(view, _)| view.writable) {
            true => Some(Reach::Grid),
            false => unwritten::any_in(hull.clone()).then_some(Reach::Readers),
        };
        for &(View { address, bytes, writable }, owner) in group {
            let address = start + (address - hull.start);
            if let Owner::Argument(index, _) = owner {
                arguments[index] = Argument::View(View { address, bytes, writable });
            }
            let range = address..address + bytes;
            self.parts.push(Part { range, owner, writable, reach, stand_in, worker: 0 });
        }
    }

    fn add(&mut self, range: Range<usize>, owner: Owner<'f>, writable: bool, worker: usize) {
        let reach = (owner != Owner::Private).then_some(Reach::Team);
        self.parts.push(Part { range, owner, writable, reach, stand_in: None, worker });
    }

    pub fn add_worker(&mut self, storage: usize, dynamic: Range<usize>, private: &[Range<usize>]) {
        let range = |variable: &Variable| {
            let start = storage.wrapping_add(variable.address);
            start..start + variable.bytes
        };
        let program = &self.function.program;
        for own in private.iter().cloned().chain(program.built_in.iter().map(range)) {
            self.add(own, Owner::Private, true, storage);
        }
        self.add(dynamic, Owner::DynamicShared, true, storage);
        for variable in &program.shared {
            self.add(range(variable), Owner::Shared(&variable.name), true, storage);
        }
    }

    /// A later worker may get the same addresses for something else.
    pub fn remove_worker(&mut self, storage: usize) {
        self.parts.retain(|part| part.worker != storage);
    }

    /// Fails for an access that may not happen.
    #[inline(always)]
    pub fn admit(
        &mut self,
        actor: Actor,
        kind: Kind,
        address: usize,
        bytes: usize,
    ) -> Result<Admission, Fault> {
        let allows =
            |part: &Part<'_>| part.holds(address, bytes) && (part.writable || !kind.writes());
        let recent = &mut self.recent[actor.site as usize / 4 % 256];
        if !self.parts.get(*recent as usize).is_some_and(allows) {
            match self.parts.iter().position(allows) {
                Some(index) => *recent = index as u32,
                None => return self.admit_other(actor, kind.noun(), address, bytes),
            }
        }
        let part = &self.parts[*recent as usize];
        if let Some(stand_in) = part.stand_in {
            self.stand_ins[stand_in].touch(address, bytes);
        }
        Ok(match part.reach {
            Some(reach) => Admission::Watched(reach),
            None if part.worker != 0 => Admission::Own,
            None => Admission::Free,
        })
    }

    /// The part that an address was most likely meant for.
    fn nearest(&self, address: usize) -> Option<&Part<'f>> {
        let distance = |part: &Part<'_>| {
            let past = address.saturating_add(1).saturating_sub(part.range.end);
            part.range.start.saturating_sub(address).max(past) as u64
        };
        let reach = |part: &Part<'_>| part.stand_in.map_or(VARIABLE_REACH, |_| REMOTE_REACH);
        let named = self.parts.iter().filter(|part| part.owner != Owner::Private);
        named.filter(|part| distance(part) <= reach(part)).min_by_key(|part| distance(part))
    }

    /// For an access that no part allows. It may be to the heap, or through an unknown pointer.
    #[cold]
    fn admit_other(
        &self,
        actor: Actor,
        verb: &str,
        address: usize,
        bytes: usize,
    ) -> Result<Admission, Fault> {
        let access = || Fault::access(verb, bytes);
        if let Some(block) = heap::find(address) {
            return match (block.is_freed, address.saturating_add(bytes) <= block.range.end) {
                (false, true) => Ok(Admission::Watched(Reach::Grid)),
                (true, _) => Err(Fault::freed(actor, &access(), heap_place(block), address)),
                _ => Err(Fault::out_of_bounds(actor, &access(), Some(heap_place(block)), address)),
            };
        } else if let Some(part) = self.parts.iter().find(|part| part.holds(address, bytes)) {
            return Err(Fault::read_only(actor, &access(), part.place(), address));
        }
        let part = self.nearest(address);
        let is_surely_stray = match part {
            Some(part) => part.stand_in.is_some() || part.owner == Owner::DynamicShared,
            None => address < VARIABLE_REACH as usize,
        };
        match is_surely_stray || !self.is_open {
            true => {
                Err(Fault::out_of_bounds(actor, &access(), part.and_then(Part::place), address))
            }
            false => Ok(Admission::Free),
        }
    }

    /// What reports call the memory at an address.
    pub fn place(&self, address: usize) -> Option<Place<'f>> {
        heap::find(address).map(heap_place).or_else(|| self.nearest(address)?.place())
    }

    /// # Safety
    /// No kernel is running, and the views are still valid.
    pub unsafe fn write_back(&self) {
        for part in self.parts.iter().filter(|part| part.writable) {
            let Some(stand_in) = part.stand_in.map(|index| &self.stand_ins[index]) else {
                continue;
            };
            let Some(start) = stand_in.original_of(part.range.start) else { continue };
            // SAFETY: this is a view that was passed as writable.
            unsafe { stand_in.write_back(start..start + part.range.len(), &self.stand_ins) };
        }
    }
}
