//! One allocation, and shared ownership of it. A block's memory is released only after all the
//! work that its tracker knows of.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use warpline_types::Result;

use super::failure::{Damage, Footprint};
use super::slabs::Place;
use super::{Access, DeviceState, Tracker, Watchers};
use crate::hal::{RawMemory, Space};
use crate::process;

pub(crate) struct Block {
    pub device: &'static DeviceState,
    pub memory: RawMemory,
    /// Where in `memory` the block begins. Spans count from the start of `memory`.
    pub start: usize,
    pub bytes: usize,
    pub tracker: Tracker,
    ordered_whole: bool,
    exported: AtomicBool,
    contents: OnceLock<Box<Contents>>,
    /// `None` only while the block drops.
    origin: Option<Origin>,
}

/// What is known of the data in a block. Its next owner starts without.
#[derive(Default)]
struct Contents {
    damage: Arc<Damage>,
    watchers: Watchers,
    /// Set once the host has taken its address, where kernels' addresses are checked.
    exposure: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
}

enum Origin {
    Pool(Space),
    /// The memory is part of this object, such as a module.
    Owner(Box<dyn Any + Send + Sync>),
    /// Another library's tensor, which goes back at once if no work uses it.
    #[cfg(feature = "dlpack")]
    Imported(crate::runtime::Foreign),
}

impl Block {
    fn new(
        device: &'static DeviceState,
        Place { memory, start }: Place,
        bytes: usize,
        origin: Origin,
    ) -> Arc<Self> {
        let ordered_whole = device.memory_model.orders_whole_allocations
            && !matches!(origin, Origin::Pool(Space::Pinned));
        let tracker = Tracker::new();
        Arc::new(Self {
            device,
            memory,
            start,
            bytes,
            tracker,
            ordered_whole,
            exported: AtomicBool::new(false),
            contents: OnceLock::new(),
            origin: Some(origin),
        })
    }

    pub(super) fn pooled(
        device: &'static DeviceState,
        space: Space,
        place: Place,
        bytes: usize,
    ) -> Arc<Self> {
        Self::new(device, place, bytes, Origin::Pool(space))
    }

    /// Tracks memory that stays valid as long as `owner` lives.
    pub fn owned_by(
        device: &'static DeviceState,
        memory: RawMemory,
        bytes: usize,
        owner: impl Any + Send + Sync,
    ) -> Lease {
        Lease::new(Self::new(
            device,
            Place { memory, start: 0 },
            bytes,
            Origin::Owner(Box::new(owner)),
        ))
    }

    /// As `owned_by`, for another library's tensor.
    #[cfg(feature = "dlpack")]
    pub fn foreign(
        device: &'static DeviceState,
        memory: RawMemory,
        bytes: usize,
        owner: impl Any + Send + Sync,
    ) -> Lease {
        let origin = Origin::Imported(crate::runtime::Foreign::new(owner));
        Lease::new(Self::new(device, Place { memory, start: 0 }, bytes, origin))
    }

    pub fn damage(&self) -> &Arc<Damage> {
        &self.contents.get_or_init(Box::default).damage
    }

    /// Refuses bytes that hold the output of failed work. Their writers are complete.
    pub fn check_damage(&self, footprint: Footprint) -> Result<()> {
        self.contents.get().map_or(Ok(()), |contents| contents.damage.check(footprint))
    }

    /// Those who hear of the replays that use it, if there have been any.
    pub fn watchers(&self) -> Option<&Watchers> {
        self.contents.get().map(|contents| &contents.watchers)
    }

    pub fn make_watchers(&self) -> &Watchers {
        &self.contents.get_or_init(Box::default).watchers
    }

    /// Notes that the host has taken an address in the block, which it may give to any kernel.
    #[inline]
    pub fn expose(&self) {
        if self.device.memory_model.checks_addresses {
            let start = self.memory.address as usize + self.start;
            // SAFETY: the contents are dropped before the block's memory is released.
            let expose = || unsafe { self.device.backend.expose(start..start + self.bytes) };
            self.contents.get_or_init(Box::default).exposure.get_or_init(expose);
        }
    }

    pub fn is_exported(&self) -> bool {
        self.exported.load(Ordering::SeqCst)
    }

    /// Keeps the block out of the pool's cache for good: others may use it unseen.
    pub fn mark_exported(&self) {
        self.exported.store(true, Ordering::SeqCst);
        self.expose();
    }

    /// The owner that `owned_by` was given, if it is a `T`.
    pub fn owner<T: Any>(&self) -> Option<&T> {
        if let Some(Origin::Owner(owner)) = &self.origin { owner.downcast_ref() } else { None }
    }

    /// Where it lives, if it came from a pool.
    pub fn pooled_in(&self) -> Option<Space> {
        if let Some(Origin::Pool(space)) = self.origin { Some(space) } else { None }
    }

    /// What the tracker is told about a use of these bytes.
    #[inline]
    pub fn access(&self, start: usize, bytes: usize, writes: bool) -> Access {
        if self.ordered_whole {
            Access::whole(writes)
        } else {
            Access { start, end: start + bytes, writes }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (device, marks) = (self.device, self.tracker.pending());
        drop(self.contents.get_mut().map(|contents| contents.exposure.take()));
        match self.origin.take() {
            Some(Origin::Pool(space)) => device.pool(space).release(
                device,
                Place { memory: self.memory, start: self.start },
                self.bytes,
                marks,
            ),
            Some(Origin::Owner(owner)) => device.releases.free_by_drop_after(marks, owner),
            #[cfg(feature = "dlpack")]
            Some(Origin::Imported(owner)) if marks.is_empty() => drop(owner),
            #[cfg(feature = "dlpack")]
            Some(Origin::Imported(owner)) => device.releases.drop_after(marks, owner),
            None => {}
        }
    }
}

/// A share in a block. The last one hands a pooled block back to its pool, stamps and all.
#[derive(Clone)]
pub(crate) struct Lease(ManuallyDrop<Arc<Block>>);

impl Lease {
    #[inline]
    pub fn new(block: Arc<Block>) -> Self {
        Self(ManuallyDrop::new(block))
    }

    /// The same for all leases of one block, and for no others that are alive.
    #[inline]
    pub fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// How many leases the block has.
    pub fn count(&self) -> usize {
        let count = Arc::strong_count(&self.0);
        // What the others did before they dropped theirs is seen from here on.
        std::sync::atomic::fence(Ordering::Acquire);
        count
    }
}

impl Deref for Lease {
    type Target = Block;

    #[inline]
    fn deref(&self) -> &Block {
        &self.0
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if !process::is_running() {
            return;
        }
        // SAFETY: the field is not touched again.
        let mut block = unsafe { ManuallyDrop::take(&mut self.0) };
        // If the last two leases drop at once, both may see a count of 2. The block then goes to
        // the driver instead of the cache, which is slower and just as right.
        if let (Some(space), 1) = (block.pooled_in(), Arc::strong_count(&block))
            && !block.is_exported()
        {
            if block.contents.get().is_some() {
                Arc::get_mut(&mut block).map(|block| block.contents.take());
            }
            block.device.pool(space).put(block);
        }
    }
}
