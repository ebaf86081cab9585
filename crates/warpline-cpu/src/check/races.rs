//! What it means that nothing orders two accesses.

use warpline_types::FaultKind;

use super::Findings;
use super::access::Kind;
use super::findings::Doubt;
use super::shadow::Record;
use crate::fault::{Actor, Fault, Place};

/// Gives what reports call the memory at an address of the host.
pub type Namer<'n, 'f> = &'n dyn Fn(usize) -> Option<Place<'f>>;

/// Two accesses that nothing orders.
#[derive(Clone, Copy)]
pub(super) struct Race {
    pub address: usize,
    pub new: Record,
    pub old: Record,
    /// One thread of each.
    pub threads: [usize; 2],
    /// Whether they would be in order if a barrier of the later one's block were also a fence.
    pub is_presumed: bool,
    /// The site at which the later one's thread has read the earlier one's `volatile` value.
    pub seen_at: Option<u32>,
}

/// Why two accesses should not be left as they are.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Plain,
    Unfinished,
    Scopes,
    Lockstep,
    SameValue,
    Volatile,
    NoAcquire,
}

impl Race {
    pub fn is_in_warp(&self) -> bool {
        self.new.block == self.old.block && self.threads[0] / 32 == self.threads[1] / 32
    }

    fn cause(&self, keeps_value: bool) -> Cause {
        let [new, old] = [self.new, self.old].map(|it| it.manner().kind());
        match () {
            () if self.old.time == Record::PENDING => Cause::Unfinished,
            () if keeps_value => Cause::SameValue,
            () if new.is_volatile() && old.is_volatile() && self.is_in_warp() => Cause::Lockstep,
            () if new.is_atomic() && old.is_atomic() => Cause::Scopes,
            () if !new.is_plain() && !old.is_plain() => Cause::Volatile,
            () if self.is_presumed => Cause::NoAcquire,
            () => Cause::Plain,
        }
    }

    /// What only the end of the launch can tell.
    fn doubt(&self) -> Doubt {
        let both = [[self.new, self.old], [self.old, self.new]];
        let kinds =
            both.map(|pair| (pair[0].site(), pair[0].manner().kind(), pair[1].manner().kind()));
        let doubt = |(site, one, other): (u32, Kind, Kind)| match one {
            Kind::Read if other.is_atomic() => Some(Doubt::Guards(site)),
            _ if one.is_plain() || other.is_plain() => None,
            Kind::VolatileRead => Some(Doubt::Polls(site)),
            _ => (one.reads() && other == Kind::VolatileWrite).then_some(Doubt::Polls(site)),
        };
        kinds.into_iter().find_map(doubt).or(self.seen_at.map(Doubt::Polls)).unwrap_or(Doubt::None)
    }
}

impl Findings {
    #[cold]
    pub(super) fn add_race(&mut self, race: &Race, keeps_value: bool, name: Namer<'_, '_>) {
        let (Race { address, new, old, threads, .. }, cause) = (*race, race.cause(keeps_value));
        let is_read_since = cause == Cause::SameValue && !old.manner().kind().writes();
        if is_read_since || !self.is_new(FaultKind::Race, [new.what, old.what, cause as u32]) {
            return;
        }
        let actor = |record: Record, thread| Actor {
            block: record.block.into(),
            thread,
            site: record.site(),
        };
        let [ours, theirs] = [new, old].map(|it| it.manner().kind().noun());
        let (did, hint) = match cause {
            Cause::Plain if new.block == old.block => (
                format!("made an unordered {theirs}"),
                "put `__syncthreads()` between them, or `__syncwarp()` within a warp. Votes and shuffles order no memory",
            ),
            Cause::Plain => (
                format!("made an unordered {theirs}"),
                "use atomics for both, or two launches. To pass data by a flag or a lock, call `__threadfence()` before setting it and after seeing it",
            ),
            Cause::Unfinished => (
                format!("started an asynchronous {theirs} that nothing has waited for"),
                "wait for the asynchronous work first, and then meet the thread that waited",
            ),
            Cause::Scopes => (
                "made an unordered atomic access, and a scope leaves one of them out".into(),
                "atomics of different blocks need the device's scope, as `atomicAdd` has and `atomicAdd_block` has not",
            ),
            Cause::Lockstep => (
                format!("made an unordered {theirs}"),
                "the lanes of a warp need not run in step, even with `volatile`: put `__syncwarp()` between them, or use a shuffle",
            ),
            Cause::SameValue => (
                "made an unordered write of the same value".into(),
                "let one thread write, or use an atomic",
            ),
            Cause::Volatile => (
                format!("made an unordered {theirs}"),
                "`volatile` orders nothing: use atomics, or call `__threadfence()` before setting a flag and after seeing it",
            ),
            Cause::NoAcquire => (
                format!("released its {theirs}, which no fence here acquires"),
                "call `__threadfence()` after the atomic that sees the other block's, and before the barrier",
            ),
        };
        let what = |place: &str, _: &str| format!("data race: {ours} of {place}");
        let fault = Fault::at_address(
            FaultKind::Race,
            actor(new, threads[0]),
            name(address),
            address,
            what,
        );
        let is_warning = matches!(cause, Cause::SameValue | Cause::Volatile | Cause::NoAcquire);
        let fault =
            fault.against(actor(old, threads[1]), did).with_hint(hint).as_warning(is_warning);
        self.add_in_doubt(fault, race.doubt());
    }
}
