//! Races with the host. Pages that a deed has used are protected until the host has waited for it, so the
//! host's next access raises a signal.
//!
//! Only pages that the deed has used in whole are. On others, a right program could pass the rest to a
//! system call, which would fail instead of raising a signal.

use std::ops::Range;
use std::sync::Arc;

use rangemap::{RangeMap, RangeSet};
use warpline_cpu::host::page_bytes;
use warpline_sys::sync::Mutex;

use super::{Clock, Deed};

/// Past this many ranges, no more are guarded.
const MAX_RANGES: usize = 1024;
const OPEN: i32 = libc::PROT_READ | libc::PROT_WRITE;

struct Guards {
    /// The pages that have been used at all, and those that have been written.
    pages: [RangeMap<usize, Arc<Deed>>; 2],
    /// How many [`Lifted`] there are. Pages are protected only while there is none.
    lifts: usize,
}

static GUARDS: Mutex<Guards> =
    Mutex::new(Guards { pages: [RangeMap::new(), RangeMap::new()], lifts: 0 });

fn protect(pages: &RangeMap<usize, Arc<Deed>>, access: i32) {
    for range in RangeSet::from_iter(pages.iter().map(|it| it.0.clone())) {
        // SAFETY: these are the program's data, and an access that this stops is resumed.
        unsafe { libc::mprotect(range.start as _, range.len(), access) };
    }
}

fn change<R>(work: impl FnOnce(&mut Guards) -> R) -> R {
    let mut guards = GUARDS.lock();
    if guards.lifts == 0 {
        protect(&guards.pages[0], OPEN);
    }
    let result = work(&mut guards);
    if guards.lifts == 0 {
        protect(&guards.pages[0], libc::PROT_READ);
        protect(&guards.pages[1], libc::PROT_NONE);
    }
    result
}

/// While one lives, no page is protected.
pub struct Lifted(());

impl Lifted {
    pub fn new() -> Self {
        change(|guards| guards.lifts += 1);
        Self(())
    }

    /// Guards the pages that lie within some bytes.
    pub fn guard(&self, bytes: Range<usize>, is_written: bool, deed: &Arc<Deed>) {
        let (page, guards) = (page_bytes(), &mut *GUARDS.lock());
        let pages = bytes.start.next_multiple_of(page)..bytes.end / page * page;
        if !pages.is_empty() && guards.pages.iter().all(|it| it.len() < MAX_RANGES) {
            let maps = &mut guards.pages[..=usize::from(is_written)];
            maps.iter_mut().for_each(|map| map.insert(pages.clone(), Arc::clone(deed)));
        }
    }
}

impl Drop for Lifted {
    fn drop(&mut self) {
        change(|guards| guards.lifts -= 1);
    }
}

/// Ends the guards of the deeds that the host now comes after.
pub fn release(host: &Clock) {
    change(|Guards { pages: [used, written], .. }| {
        for map in [&mut *used, written] {
            *map = std::mem::take(map).into_iter().filter(|it| !host.covers(it.1.moment)).collect();
        }
        used.extend(written.iter().map(|(range, deed)| (range.clone(), Arc::clone(deed))));
    });
}

pub fn forget(range: Range<usize>) {
    change(|guards| guards.pages.iter_mut().for_each(|map| map.remove(range.clone())));
}

/// Ends the guard that an access has met, and gives its deed and whether that wrote.
pub fn take(address: usize) -> Option<(Arc<Deed>, bool)> {
    change(|Guards { pages: [used, written], .. }| {
        let is_written = written.contains_key(&address);
        let (range, deed) = if is_written { &*written } else { &*used }.get_key_value(&address)?;
        let (range, deed) = (range.clone(), Arc::clone(deed));
        [used, written].into_iter().for_each(|map| map.remove(range.clone()));
        Some((deed, is_written))
    })
}
