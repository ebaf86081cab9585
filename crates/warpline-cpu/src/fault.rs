//! Turns a fault into a report that names the kernel, the lines, the threads and the memory.

use std::ops::Range;
use std::time::Duration;

use warpline_types::{FaultKind, FaultSite, KernelFault, Parameter, ParameterKind};

use crate::launch::{Shape, position};

/// What some memory belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner<'f> {
    Argument(usize, &'f Parameter),
    /// Memory that the launch declared besides its arguments.
    Declared,
    Global(&'f str),
    Shared(&'f str),
    DynamicShared,
    /// A block's shared memory, where no variable is.
    AllShared,
    Parameters,
    /// A buffer whose address the host has taken.
    Exposed,
    /// One of a whole program's, by its number, and the argument that points into it.
    Allocation(u64, Option<usize>),
    Local,
    Heap,
    /// Stacks, literals and the runtime's own.
    Private,
}

impl Owner<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Argument(index, parameter) => {
                let name = parameter.name.as_ref().map_or(String::new(), |n| format!(" (`{n}`)"));
                format!("argument {}{name}", index + 1)
            }
            Self::Global(name) => format!("`{name}`"),
            Self::Shared(symbol) => {
                let name = warpline_compile::signature::source_name(symbol);
                format!("shared `{}`", name.rsplit("::").next().unwrap_or_default())
            }
            Self::AllShared => "shared memory".to_owned(),
            Self::Parameters => "the kernel's parameters".to_owned(),
            Self::Exposed => "a buffer".to_owned(),
            Self::Allocation(number, None) => format!("allocation {number}"),
            Self::Allocation(number, Some(index)) => {
                format!("allocation {number} (argument {})", index + 1)
            }
            Self::DynamicShared => "dynamic shared memory".to_owned(),
            Self::Local => "a local variable".to_owned(),
            Self::Heap => "a block from `malloc`".to_owned(),
            Self::Declared | Self::Private => "memory that the launch declared".to_owned(),
        }
    }
}

/// Memory that a report can name.
#[derive(Clone)]
pub(crate) struct Place<'f> {
    pub owner: Owner<'f>,
    pub range: Range<usize>,
}

/// A thread at a place in its code.
#[derive(Clone, Copy)]
pub(crate) struct Actor {
    /// Its block's number. Those of a cluster follow each other.
    pub block: u64,
    pub thread: usize,
    /// The engine's number for that place.
    pub site: u32,
}

/// Boxed, so that the result of each checked access is one word.
pub(crate) struct Fault(Box<Facts>);

struct Facts {
    kind: FaultKind,
    actor: Actor,
    what: String,
    location: Option<(String, u32)>,
    other: Option<(Actor, String)>,
    argument: Option<usize>,
    index: Option<i64>,
    hint: Option<&'static str>,
    is_warning: bool,
    /// Whether the other site's thread is unknown.
    is_other_a_place: bool,
}

impl Fault {
    #[cold]
    pub fn new(kind: FaultKind, actor: Actor, what: String) -> Self {
        let (location, other, argument, index, hint) = (None, None, None, None, None);
        let (is_warning, is_other_a_place) = (false, false);
        Self(Box::new(Facts {
            kind,
            actor,
            what,
            location,
            other,
            argument,
            index,
            hint,
            is_warning,
            is_other_a_place,
        }))
    }

    pub fn at(mut self, file: String, line: u32) -> Self {
        self.0.location = Some((file, line));
        self
    }

    /// Adds a second thread, and what it did, as a verb phrase.
    pub fn against(mut self, other: Actor, did: String) -> Self {
        self.0.other = Some((other, did));
        self
    }

    /// Adds a second place, and what happened there, as a clause.
    pub fn after(mut self, site: u32, happened: String) -> Self {
        (self.0.other, self.0.is_other_a_place) =
            (Some((Actor { site, ..self.0.actor }, happened)), true);
        self
    }

    pub fn with_hint(mut self, hint: &'static str) -> Self {
        self.0.hint = Some(hint);
        self
    }

    #[expect(clippy::wrong_self_convention, reason = "it reads as the others do")]
    pub fn as_warning(mut self, is_warning: bool) -> Self {
        self.0.is_warning = is_warning;
        self
    }

    pub fn kind(&self) -> FaultKind {
        self.0.kind
    }

    /// What faults of the same cause have in common.
    pub fn identity(&self) -> (FaultKind, [u32; 3]) {
        let Facts { kind, actor, other, is_warning, .. } = &*self.0;
        (
            *kind,
            [actor.site, other.as_ref().map_or(u32::MAX, |it| it.0.site), !u32::from(*is_warning)],
        )
    }

    pub fn with_index(mut self, index: i64) -> Self {
        self.0.index = Some(index);
        self
    }

    /// Such as "read of 4 bytes".
    pub fn access(verb: &str, bytes: usize) -> String {
        format!("{verb} of {bytes} byte{}", if bytes == 1 { "" } else { "s" })
    }

    /// A fault at an address. `what` gets words for the place, and for the size of what is there.
    #[cold]
    pub fn at_address(
        kind: FaultKind,
        actor: Actor,
        place: Option<Place<'_>>,
        address: usize,
        what: impl FnOnce(&str, &str) -> String,
    ) -> Self {
        let Some(Place { owner, range }) = place else {
            // Others differ from run to run.
            let is_small = (address as i64).unsigned_abs() >> 32 == 0;
            let place =
                if is_small { format!("address {address:#x}") } else { "a stray address".into() };
            return Self::new(kind, actor, what(&place, "which the launch was not given"));
        };
        let (mut element, mut argument) = (None, None);
        if let Owner::Argument(index, parameter) = owner {
            argument = Some(index);
            if let ParameterKind::Pointer { pointee: Some(pointee), .. } = parameter.kind {
                element = Some(pointee.size.max(1));
            }
        }
        if let Owner::Allocation(_, index) = owner {
            argument = index;
        }
        let name = owner.name();
        let (unit, size) = element.map_or(("byte", 1), |size| ("element", size));
        let index = (address.wrapping_sub(range.start) as i64).div_euclid(size as i64);
        let (place, size) =
            (format!("{unit} {index} of {name}"), format!("which has {}", range.len() / size));
        let mut fault = Self::new(kind, actor, what(&place, &size)).with_index(index);
        fault.0.argument = argument;
        fault
    }

    pub fn read_only(actor: Actor, access: &str, place: Option<Place<'_>>, address: usize) -> Self {
        let what = |place: &str, _: &str| format!("{access} at {place}, which is read-only");
        Self::at_address(FaultKind::ReadOnly, actor, place, address, what)
    }

    /// An access that starts inside is blamed on its first byte outside.
    pub fn out_of_bounds(
        actor: Actor,
        access: &str,
        place: Option<Place<'_>>,
        address: usize,
    ) -> Self {
        let what = |place: &str, size: &str| format!("out-of-bounds {access} at {place}, {size}");
        let inside = place.as_ref().filter(|place| place.range.contains(&address));
        let address = inside.map_or(address, |place| place.range.end);
        Self::at_address(FaultKind::OutOfBounds, actor, place, address, what)
    }

    pub fn misaligned(
        actor: Actor,
        place: Option<Place<'_>>,
        address: usize,
        alignment: usize,
    ) -> Self {
        let what = |place: &str, _: &str| {
            format!("misaligned access at {place}: its type needs a multiple of {alignment} bytes")
        };
        Self::at_address(FaultKind::Misaligned, actor, place, address, what)
    }

    pub fn freed(actor: Actor, access: &str, place: Place<'_>, address: usize) -> Self {
        let end =
            if place.owner == Owner::Local { "its function has returned" } else { "it was freed" };
        let what = |place: &str, _: &str| format!("{access} at {place}, after {end}");
        Self::at_address(FaultKind::Freed, actor, Some(place), address, what)
    }

    pub fn bad_free(actor: Actor) -> Self {
        let what = "`free` of an address that `malloc` has not handed out, or that has been freed";
        Self::new(FaultKind::Freed, actor, what.into())
    }

    pub fn division(actor: Actor, is_by_zero: bool) -> Self {
        let what = match is_by_zero {
            true => "integer division by zero",
            false => "integer division overflows: the least value of its type is divided by -1",
        };
        Self::new(FaultKind::DivisionByZero, actor, what.into())
    }

    pub fn timeout(actor: Actor, limit: Duration, state: &str) -> Self {
        let what = format!("no block has ended for {limit:?}{state}");
        let hint = "if the kernel does need longer, raise the limit: `--timeout`, or WARPLINE_CHECK_TIMEOUT";
        Self::new(FaultKind::Timeout, actor, what).with_hint(hint)
    }

    /// `line_of` gives the file and the line of an actor's site.
    pub fn report(
        self,
        kernel: &str,
        shape: Shape,
        line_of: &dyn Fn(u32) -> Option<(String, u32)>,
    ) -> KernelFault {
        let Facts { kind, actor, what, location, other, is_other_a_place, .. } = *self.0;
        let site_of = |actor: Actor, label: String| {
            let thread = position(actor.thread as u64, shape.threads);
            FaultSite::new(line_of(actor.site), shape.block_index(actor.block), thread, label)
        };
        let mut site = site_of(actor, what);
        site.location = location.or(site.location);
        let mut message =
            format!("{kernel}: {}{}: {}", place(&site, "", ": "), who(&site), site.label);
        let other = other.map(|(other, did)| {
            let mut other = site_of(other, did);
            if !is_other_a_place {
                other.label = format!("{} {}", who(&other), other.label);
            }
            message += &format!("; {}{}", other.label, place(&other, " at ", ""));
            other
        });
        let mut fault = KernelFault::new(kind, kernel.to_owned(), site, message);
        (fault.other, fault.argument, fault.index) = (other, self.0.argument, self.0.index);
        (fault.hint, fault.is_warning) = (self.0.hint, self.0.is_warning);
        fault
    }
}

fn who(site: &FaultSite) -> String {
    let ([tx, ty, tz], [bx, by, bz]) = (site.thread, site.block);
    format!("thread ({tx}, {ty}, {tz}) of block ({bx}, {by}, {bz})")
}

fn place(site: &FaultSite, before: &str, after: &str) -> String {
    let located = site.location.as_ref();
    located.map_or(String::new(), |(file, line)| format!("{before}{file}:{line}{after}"))
}
