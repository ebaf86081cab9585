//! The memory that a launch may touch. The interpreter looks every address up here first.

pub mod strong;

use std::ops::Range;
use std::sync::Arc;

use warpline_ptx::Space;
use warpline_ptx::addresses::{
    LOCAL, RANK_SHIFT, RESERVED_SHARED_BYTES, SHARED, WITHIN_BLOCK, is_in,
};
use warpline_types::FaultKind;

use super::plan::Launch;
use crate::exposed;
use crate::fault::{Actor, Fault, Owner, Place};
use crate::launch::{Argument, View};
use crate::surroundings::Allocation;

/// An access further than this from all memory is not blamed on any.
const REACH: u64 = 1 << 34;

/// The bytes before and after shared memory. Native code may read them for lanes that do not run.
pub const SHARED_PADDING: usize = 4096;

/// Addresses that lie together on the host.
#[derive(Clone, Copy, Default)]
pub struct Window {
    start: u64,
    bytes: u64,
    host: usize,
    is_writable: bool,
    /// Whether other workers can reach it.
    pub is_global: bool,
}

impl Window {
    pub fn global(range: Range<usize>, is_writable: bool) -> Self {
        let (start, bytes) = (range.start as u64, range.len() as u64);
        Self { start, bytes, host: range.start, is_writable, is_global: true }
    }

    /// Its first address, its size, and where it starts on the host.
    pub fn parts(&self) -> (u64, u64, usize) {
        (self.start, self.bytes, self.host)
    }

    /// Where these bytes are on the host, if it has them all.
    #[inline(always)]
    pub fn find(&self, address: u64, bytes: u64, writes: bool) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        let is_inside = offset <= self.bytes && bytes <= self.bytes - offset;
        if is_inside && (self.is_writable || !writes) {
            Some((self.host + offset as usize) as *mut u8)
        } else {
            None
        }
    }
}

#[derive(Clone, Hash)]
#[repr(align(64))]
struct CacheLine([u8; 64]);

/// The shared memory of a cluster's blocks.
#[derive(Hash)]
pub struct Shared {
    lines: Vec<CacheLine>,
    /// The bytes from one block's to the next one's.
    stride: usize,
}

impl Shared {
    pub fn new(blocks: usize, bytes: u64) -> Self {
        let stride = bytes.next_multiple_of(64) as usize;
        Self {
            lines: vec![CacheLine([0; 64]); (blocks * stride + 2 * SHARED_PADDING) / 64],
            stride,
        }
    }

    /// Where a shared address, or a generic one, of a block of the cluster is on the host.
    #[inline(always)]
    pub fn host_address(&mut self, address: u64) -> usize {
        let rank = (address as u32 >> RANK_SHIFT) as usize;
        self.lines.as_mut_ptr().expose_provenance()
            + SHARED_PADDING
            + rank * self.stride
            + (address & WITHIN_BLOCK) as usize
    }
}

/// One worker's view of a launch's memory.
pub struct Memory<'l> {
    launch: &'l Launch<'l>,
    /// The launch's own windows, and then the last few exposed ones that were found.
    global: Vec<Window>,
    keepsake: Option<Arc<exposed::Keepsake>>,
}

/// Whether an address is in a thread's local memory, and its offset there.
#[inline(always)]
pub fn local_offset(space: Space, address: u64) -> Option<u64> {
    match space {
        Space::Local => Some(address),
        Space::Generic if is_in(LOCAL, address) => Some(address - LOCAL),
        _ => None,
    }
}

impl<'l> Memory<'l> {
    pub fn new(launch: &'l Launch<'l>) -> Self {
        Self { launch, global: launch.windows.clone(), keepsake: None }
    }

    /// A window that has these bytes. They are not local.
    #[cfg_attr(optimised, inline(always))]
    pub fn window(
        &mut self,
        shared: &mut Shared,
        space: Space,
        address: u64,
        bytes: u64,
        writes: bool,
    ) -> Option<Window> {
        let launch = self.launch;
        let window = match space {
            Space::Shared | Space::Generic
                if matches!(space, Space::Shared) || is_in(SHARED, address) =>
            {
                let rank = (address as u32 >> RANK_SHIFT) as usize;
                if rank >= launch.cluster_blocks {
                    return None;
                }
                let Range { start, end } = launch.shared;
                let first = address >> RANK_SHIFT << RANK_SHIFT;
                let host = shared.host_address(first + start);
                Window {
                    start: first + start,
                    bytes: end - start,
                    host,
                    is_writable: true,
                    is_global: false,
                }
            }
            Space::Parameter => Window { start: 0, ..launch.parameters },
            Space::Constant => Window { start: 0, ..launch.constants },
            _ => {
                let (windows, mut index) = (&*self.global, 0);
                while index < windows.len() && windows[index].find(address, bytes, writes).is_none()
                {
                    index += 1;
                }
                if index < windows.len() { windows[index] } else { self.further(address, bytes)? }
            }
        };
        window.find(address, bytes, writes).map(|_| window)
    }

    #[inline(never)]
    fn further(&mut self, address: u64, bytes: u64) -> Option<Window> {
        const KEPT: usize = 16;
        let wanted =
            usize::try_from(address).ok()?..usize::try_from(address.checked_add(bytes)?).ok()?;
        let variable = self.launch.function.program.variable_near(wanted.start);
        let storage = self.launch.function.program.storage();
        let window = match variable.filter(|it| {
            !it.constant && wanted.end <= it.address + it.bytes && it.address <= wanted.start
        }) {
            Some(variable) => {
                Window::global(variable.address..variable.address + variable.bytes, true)
            }
            // A whole program runs as on a GPU, which does not notice an overrun into the next variable.
            None if self.launch.surroundings.is_some() && storage.contains(&wanted.start) => {
                Window::global(storage, true)
            }
            None => match self.allocation(address, bytes) {
                Some(Allocation { address, host, bytes, is_writable, .. }) => {
                    Window { start: address, ..Window::global(host..host + bytes, is_writable) }
                }
                None => Window::global(self.exposed(address, bytes)?, true),
            },
        };
        if self.global.len() >= self.launch.windows.len() + KEPT {
            self.global.remove(self.launch.windows.len());
        }
        self.global.push(window);
        Some(window)
    }

    /// The program's allocation that has these bytes.
    pub fn allocation(&self, address: u64, bytes: u64) -> Option<Allocation> {
        let found = self.launch.surroundings?.allocation(address)?;
        (bytes <= found.address + found.bytes as u64 - address).then_some(found)
    }

    /// An exposed range that has these bytes.
    pub fn exposed(&mut self, address: u64, bytes: u64) -> Option<Range<usize>> {
        let wanted =
            usize::try_from(address).ok()?..usize::try_from(address.checked_add(bytes)?).ok()?;
        exposed::find(wanted, &mut self.keepsake)
    }

    /// Says why there is no window for an access.
    #[cold]
    pub fn refusal(
        &self,
        actor: Actor,
        space: Space,
        address: u64,
        bytes: u64,
        writes: bool,
    ) -> Fault {
        let launch = self.launch;
        let access = Fault::access(if writes { "write" } else { "read" }, bytes as usize);
        let outside = |what: &str, offset: i128, size: u64| {
            let what =
                format!("out-of-bounds {access} at byte {offset} of {what}, which has {size}");
            Fault::new(FaultKind::OutOfBounds, actor, what).with_index(offset as i64)
        };
        match space {
            Space::Shared | Space::Generic if space == Space::Shared || is_in(SHARED, address) => {
                // A small negative index makes the last rank of an address.
                let rank = (address as u32 >> RANK_SHIFT).min(launch.cluster_blocks as u32 - 1);
                let offset = (address as u32).wrapping_sub(rank << RANK_SHIFT) as i32;
                let (offset, size) =
                    (i128::from(offset) - i128::from(RESERVED_SHARED_BYTES), launch.shared_bytes());
                return outside("shared memory", offset, size);
            }
            Space::Parameter => {
                return outside("the parameters", address as i64 as i128, launch.parameters.bytes);
            }
            Space::Constant => {
                return outside("constant memory", address as i64 as i128, launch.constants.bytes);
            }
            _ => {}
        }
        let place = self.nearest(address as usize);
        let is_read_only =
            launch.windows.iter().any(|window| window.find(address, bytes, false).is_some());
        let is_in_module = launch.function.program.storage().contains(&(address as usize));
        if let Some(surroundings) = launch.surroundings.filter(|_| !is_read_only && !is_in_module) {
            let (kind, what, index) = surroundings.refusal(&access, address);
            return index.into_iter().fold(Fault::new(kind, actor, what), Fault::with_index);
        }
        match (is_read_only, &place) {
            (true, None) => Fault::new(
                FaultKind::ReadOnly,
                actor,
                format!("{access} to the kernel's parameters"),
            ),
            (true, _) => Fault::read_only(actor, &access, place, address as usize),
            (false, _) => Fault::out_of_bounds(actor, &access, place, address as usize),
        }
    }

    /// The argument or variable that an address most likely belongs to.
    fn nearest(&self, address: usize) -> Option<Place<'l>> {
        let function = self.launch.function;
        let of_argument = |(index, argument): (usize, &Argument)| {
            let (View { address, bytes, .. }, owner) = match *argument {
                Argument::View(view) => {
                    (view, Owner::Argument(index, function.signature.parameters.get(index)?))
                }
                Argument::Extra(view) => (view, Owner::Declared),
                _ => return None,
            };
            Some(Place { owner, range: address..address + bytes })
        };
        let variable = function.program.variable_near(address);
        let variable = variable.map(|it| Place {
            owner: Owner::Global(&it.name),
            range: it.address..it.address + it.bytes,
        });
        let distance = |place: &Place<'_>| {
            place
                .range
                .start
                .saturating_sub(address)
                .max(address.saturating_add(1).saturating_sub(place.range.end))
        };
        let places =
            self.launch.arguments.iter().enumerate().filter_map(of_argument).chain(variable);
        places
            .filter(|place| place.range.start != 0 && (distance(place) as u64) < REACH)
            .min_by_key(distance)
    }
}
