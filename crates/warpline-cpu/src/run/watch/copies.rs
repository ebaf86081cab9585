//! Copies of a checked launch's views, each far from all other memory.
//!
//! Views of one allocation lie side by side, where an overrun from one into the next would look
//! legal. And since the copies go back only after a clean run, a failed launch changes no view.

use std::ops::Range;

use warpline_types::Result;

use crate::check::unwritten::{self, Allocation};
use crate::pages::{Pages, Usage};

const PAGE_BYTES: usize = 4096;

/// Stays empty on both sides, in case the system puts the copy next to something.
const MARGIN_BYTES: usize = 16 * PAGE_BYTES;

/// A larger range is copied page by page as the kernel touches it.
const EAGER_BYTES: usize = 1 << 20;

/// One range of memory, and its stand-in.
pub(super) struct StandIn {
    original: Range<usize>,
    pages: Pages,
    /// Which pages of the original have been copied.
    present: Vec<bool>,
}

impl StandIn {
    /// # Safety
    /// `original` stays readable as long as this lives.
    pub unsafe fn new(original: Range<usize>) -> Result<Self> {
        let count = original.end.div_ceil(PAGE_BYTES) - original.start / PAGE_BYTES;
        let pages = Pages::new(count * PAGE_BYTES + 2 * MARGIN_BYTES, Usage::Remote)?;
        let mut stand_in = Self { original: original.clone(), pages, present: vec![false; count] };
        if unwritten::any_in(original.clone()) {
            let start = stand_in.address_of(original.start);
            Allocation::new(start..start + original.len()).begin();
            unwritten::copy(original.start, start, original.len());
        }
        if (1..=EAGER_BYTES).contains(&original.len()) {
            stand_in.touch(stand_in.address_of(original.start), original.len());
        }
        Ok(stand_in)
    }

    fn first_page(&self) -> usize {
        self.pages.range().start + MARGIN_BYTES
    }

    /// Where the copy has a byte of the original. Its alignment is the same.
    pub fn address_of(&self, original: usize) -> usize {
        self.first_page() + original - self.original.start / PAGE_BYTES * PAGE_BYTES
    }

    /// What an address in the copy, or just past it, stands for.
    pub fn original_of(&self, address: usize) -> Option<usize> {
        let offset = address.checked_sub(self.address_of(self.original.start))?;
        (offset <= self.original.len()).then(|| self.original.start + offset)
    }

    /// The bytes of `within` on one page of the original.
    fn part(&self, page: usize, within: &Range<usize>) -> Range<usize> {
        let start = (self.original.start / PAGE_BYTES + page) * PAGE_BYTES;
        start.max(within.start)..(start + PAGE_BYTES).min(within.end)
    }

    /// Makes sure that a range of the copy, which is not empty, has its contents.
    #[inline]
    pub fn touch(&mut self, address: usize, bytes: usize) {
        let offset = address - self.first_page();
        for page in offset / PAGE_BYTES..(offset + bytes).div_ceil(PAGE_BYTES) {
            if !std::mem::replace(&mut self.present[page], true) {
                let part = self.part(page, &self.original);
                // SAFETY: the original is readable, and the copy has room for it.
                unsafe { copy(part.start, self.address_of(part.start), part.len()) };
            }
        }
    }

    /// Copies a part of the original back. Pointers into any of `all` that the kernel stored
    /// there become pointers into their originals.
    ///
    /// # Safety
    /// `view` is writable, and part of the original.
    pub unsafe fn write_back(&self, view: Range<usize>, all: &[StandIn]) {
        unwritten::copy(self.address_of(view.start), view.start, view.len());
        let lowest = all.iter().map(|other| other.pages.range().start).min().unwrap_or(0);
        let highest = all.iter().map(|other| other.pages.range().end).max().unwrap_or(0);
        let pages = self.present.iter().enumerate().filter(|(_, present)| **present);
        for part in pages.map(|(page, _)| self.part(page, &view)).filter(|part| !part.is_empty()) {
            for address in (part.start.next_multiple_of(8)..part.end.saturating_sub(7)).step_by(8) {
                // SAFETY: the word is aligned, in a copied page, and no kernel is running.
                let word = unsafe { &mut *(self.address_of(address) as *mut usize) };
                if (lowest..highest).contains(word) {
                    *word = all.iter().find_map(|other| other.original_of(*word)).unwrap_or(*word);
                }
            }
            // SAFETY: the caller's promise.
            unsafe { copy(self.address_of(part.start), part.start, part.len()) };
        }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        unwritten::exempt(self.pages.range());
    }
}

/// # Safety
/// As `ptr::copy_nonoverlapping`.
unsafe fn copy(from: usize, to: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) }
}
