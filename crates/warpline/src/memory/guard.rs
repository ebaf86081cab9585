//! Host access to memory that a device also uses. While a guard lives, the work that conflicts
//! with it is complete and no more can be submitted.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use warpline_types::Result;

use super::span::Span;
use crate::runtime::Lease;
use crate::runtime::{Access, Mark};
use crate::{Element, process};

/// The entry in an allocation's tracker.
pub(crate) struct Hold<'a>(Option<(&'a Lease, Access)>);

impl<'a> Hold<'a> {
    /// `reports` says whether the contents matter, so that failed memory is an error.
    pub fn new(span: Span<'a>, writes: bool, reports: bool) -> Result<Self> {
        let Some(block) = span.block else { return Ok(Self(None)) };
        block.device.health.check()?;
        if span.bytes == 0 {
            return Ok(Self(None));
        }
        let access = block.access(span.start, span.bytes, writes);
        let marks = block.tracker.open_guard(access)?;
        let hold = Self(Some((block, access)));
        marks.iter().try_for_each(Mark::wait)?;
        if let Some(first) = span.region().host().filter(|_| writes) {
            block.device.backend.note_host_writes(first.addr()..first.addr() + span.bytes);
        }
        if reports {
            block.check_damage(span.footprint())?;
        }
        Ok(hold)
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        if let Some((block, access)) = self.0.filter(|_| process::is_running()) {
            block.tracker.close_guard(access);
        }
    }
}

/// The host's read access to pinned or CPU memory. It dereferences to `[T]`.
///
/// While it lives, submitting work that writes these elements is an error.
pub struct ReadGuard<'a, T: Element> {
    // Not a reference: that would have to stay valid until the guard's drop has returned.
    first: *mut T,
    len: usize,
    _hold: Hold<'a>,
}

// SAFETY: the guard stands for a slice of elements, which are `Send` and `Sync`.
unsafe impl<T: Element> Send for ReadGuard<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for ReadGuard<'_, T> {}

impl<'a, T: Element> ReadGuard<'a, T> {
    pub(crate) fn new(span: Span<'a>) -> Result<Self> {
        Self::open(span, false, true)
    }

    fn open(span: Span<'a>, writes: bool, reports: bool) -> Result<Self> {
        Ok(Self {
            first: span.host()?,
            len: span.len::<T>(),
            _hold: Hold::new(span, writes, reports)?,
        })
    }
}

impl<T: Element> Deref for ReadGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is initialised, aligned and borrowed, and the hold keeps writers out.
        unsafe { std::slice::from_raw_parts(self.first, self.len) }
    }
}

/// The host's sole access to pinned or CPU memory. It dereferences to `[T]`.
///
/// While it lives, submitting work that uses these elements is an error.
pub struct WriteGuard<'a, T: Element>(ReadGuard<'a, T>, PhantomData<&'a mut [T]>);

impl<'a, T: Element> WriteGuard<'a, T> {
    pub(crate) fn new(span: Span<'a>) -> Result<Self> {
        Ok(Self(ReadGuard::open(span, true, true)?, PhantomData))
    }

    /// For memory whose contents do not matter.
    pub(crate) fn discarding(span: Span<'a>) -> Result<Self> {
        Ok(Self(ReadGuard::open(span, true, false)?, PhantomData))
    }
}

impl<T: Element> Deref for WriteGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Element> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for reading, and the hold keeps readers out too.
        unsafe { std::slice::from_raw_parts_mut(self.0.first, self.0.len) }
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for ReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for WriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
