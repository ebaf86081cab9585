//! Checked mode on this engine: keeps a kernel within its [`map`], and tells the
//! [checker](crate::check) what it does.
//!
//! Compiled code has no tags, and cannot leave out an access. So a read of unwritten memory is reported
//! at once, and a bad access ends the launch.

mod copies;
mod lines;
mod map;
pub(super) mod turns;

use std::ops::Range;

use warpline_ptx::{Channel, Ordering, Scope};
use warpline_types::{FaultKind, Result};

pub(super) use self::lines::line_of;
use self::map::{Admission, Map};
use self::turns::Progress;
use crate::abi::{self, Fiber};
use crate::check::{
    Access, Findings, Inspector, Kind, Landing, Pages, Promises, Reach, Reporter, Team, Threads,
    Touch, ones,
};
use crate::fault::{Actor, Fault, Owner, Place};
use crate::heap;
use crate::launch::{Argument, Shape};
use crate::program::Function;

pub(super) struct Watch<'f> {
    pub inspector: Inspector<'f>,
    pub map: Map<'f>,
    pub progress: Progress,
}

impl<'f> Watch<'f> {
    /// Points `arguments` at copies of their views.
    ///
    /// # Safety
    /// The views stay valid as long as this lives.
    pub unsafe fn new(
        function: &'f Function,
        reporter: &Reporter,
        pages: &'f Pages,
        shape: Shape,
        arguments: &mut [Argument],
    ) -> Result<Self> {
        let promises = Promises {
            has_no_atomics: false,
            is_hasty: false,
            is_portable: reporter.is_portable,
            never_returns: false,
            has_wide_tiles: false,
        };
        Ok(Self {
            inspector: Inspector::new(pages, shape, promises),
            // SAFETY: the caller's promise.
            map: unsafe { Map::new(function, arguments) }?,
            progress: Progress::new(reporter.checker.time_limit()),
        })
    }

    pub fn into_parts(self) -> (Findings, Map<'f>) {
        (self.inspector.findings, self.map)
    }

    /// Judges the running thread's last write, which has happened by now.
    #[inline]
    pub fn settle(&mut self, team: &mut Team) {
        // SAFETY: nothing is unmapped while a block runs.
        unsafe { self.inspector.settle(team, &|address| self.map.place(address)) }
    }

    /// Tells whether it is to a variable of the worker's own, which only has to be within bounds.
    #[inline(always)]
    pub fn access(
        &mut self,
        team: &mut Team,
        actor: Actor,
        fiber: &Fiber,
        kind: abi::Access,
        range: Range<usize>,
    ) -> Result<bool, Fault> {
        let (address, bytes, thread) = (range.start, range.len(), actor.thread);
        // A copy of a struct announces its write before its read.
        if kind != abi::Access::Read {
            self.settle(team);
        }
        let scope = if fiber.ordering & Fiber::IN_BLOCK == 0 { Scope::Grid } else { Scope::Block };
        let ordering = Ordering {
            scope,
            acquires: fiber.ordering & Fiber::ACQUIRES != 0,
            releases: fiber.ordering & Fiber::RELEASES != 0,
        };
        let kind = match kind {
            abi::Access::Fence | abi::Access::Commit | abi::Access::Await => {
                match kind {
                    abi::Access::Fence => self.inspector.fence(team, 0, thread, ordering),
                    abi::Access::Commit => team.commit(0, thread, Channel::Copies),
                    _ => self.inspector.wait(team, 0, thread, Channel::Copies, address),
                }
                return Ok(false);
            }
            _ if bytes == 0 => return Ok(false),
            abi::Access::Read => Kind::Read,
            abi::Access::Write => Kind::Write,
            abi::Access::VolatileRead => Kind::VolatileRead,
            abi::Access::VolatileWrite => Kind::VolatileWrite,
            abi::Access::AtomicLoad => Kind::AtomicRead,
            abi::Access::Update => Kind::Update,
            abi::Access::Exchange => Kind::Exchange,
            abi::Access::Swap => Kind::Swap,
        };
        let reach = match self.map.admit(actor, kind, address, bytes)? {
            Admission::Watched(reach) => reach,
            admission => return Ok(admission == Admission::Own),
        };
        if kind.is_atomic() && !address.is_multiple_of(bytes) {
            return Err(Fault::misaligned(actor, self.map.place(address), address, bytes));
        } else if !kind.is_plain() && kind.reads() {
            self.progress.note_poll(address);
            if fiber.watching != 0 {
                self.inspector.findings.note_poll(actor.site);
            }
        }
        let landing =
            (fiber.is_copying && kind == Kind::Write).then_some(Landing::Group(Channel::Copies));
        let access = Access { ordering, landing, ..Access::new(kind, bytes, 0, actor.site, reach) };
        let touch = Touch::at(address, Threads::one(thread));
        // SAFETY: the map allows the range.
        if unsafe {
            self.inspector.access(team, &access, &[touch], &|address| self.map.place(address))
        } {
            self.read_unwritten(team, actor, &access, range);
        }
        Ok(false)
    }

    #[cold]
    fn read_unwritten(
        &mut self,
        team: &mut Team,
        actor: Actor,
        access: &Access,
        range: Range<usize>,
    ) {
        let (inspector, kind) = (&mut self.inspector, access.kind);
        // A struct's padding is never written, so any written byte will do.
        let is_unwritten =
            range.clone().all(|at| inspector.tag(team, access.reach, at, 1).undefined == ones(1));
        if kind.writes() {
            inspector.set_tags(team, access.reach, range.clone(), Default::default());
        }
        if is_unwritten
            && kind != Kind::Exchange
            && inspector.findings.is_new(FaultKind::Uninitialized, [actor.site, 0, 0])
        {
            let what = |place: &str, _: &str| {
                format!("{} of {place}, which no thread has written yet", kind.noun())
            };
            let fault = Fault::at_address(
                FaultKind::Uninitialized,
                actor,
                self.map.place(range.start),
                range.start,
                what,
            );
            // Reading a buffer that is about to be overwritten is common, and this cannot see what for.
            inspector.findings.add(fault.as_warning(
                access.reach != Reach::Team && heap::find(range.start).is_none() && !kind.writes(),
            ));
        }
    }

    pub fn allocate(&mut self, bytes: u64) -> usize {
        let block = heap::allocate(bytes, 0, usize::MAX, true);
        block.inspect(|block| self.inspector.allocate(block.clone())).map_or(0, |block| block.start)
    }
}

fn heap_place<'f>(block: heap::Block) -> Place<'f> {
    Place { owner: Owner::Heap, range: block.range }
}
