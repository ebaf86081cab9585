//! What the checker remembers of each word of memory: the accesses that a later one may race with, the
//! word's tag, and what it held before the launch.
//!
//! Pages appear when they are first touched, and their cells are only as fine as the accesses are.

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_sys::sync::Mutex;

use super::access::{Kind, Manner, Threads};
use super::{Tag, unwritten};
use crate::surroundings::Usage;

pub(super) const PAGE_BYTES: usize = 512;
const WORDS: usize = PAGE_BYTES / 4;

/// The accesses of some threads at one time. The default is none.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    pub time: u32,
    pub block: u32,
    /// The site, above the manner.
    pub what: u32,
    pub threads: Threads,
    /// One more than the index of the next older record among its plane's, or 0.
    pub next: u32,
}

impl Record {
    /// The time of an asynchronous access that nobody has waited for.
    pub const PENDING: u32 = u32::MAX;
    /// Stands for blocks of several teams.
    pub const MANY: u32 = u32::MAX;

    #[inline(always)]
    pub fn manner(&self) -> Manner {
        Manner(self.what as u8 & ((1 << Manner::BITS) - 1))
    }

    pub fn site(&self) -> u32 {
        self.what >> Manner::BITS
    }
}

/// What decides which records a new one makes needless.
#[derive(Clone, Copy)]
pub(super) struct Horizon<'h> {
    /// When the new record's block last met.
    pub met_at: u32,
    pub team: u32,
    pub team_blocks: u32,
    /// For each team, whether no later access can ever be ordered after its own. Without this,
    /// that holds for all other teams.
    pub sealed: Option<&'h [bool]>,
}

impl Horizon<'_> {
    #[inline(always)]
    fn is_sealed(&self, block: u32) -> bool {
        let team = if self.team_blocks == 1 { block } else { block / self.team_blocks };
        team != self.team && self.sealed.is_none_or(|sealed| sealed[team as usize])
    }
}

/// For each cell of a page, a list of accesses that nothing is known to come after.
#[derive(Default)]
pub(super) struct Plane {
    /// The newest of each list. This is empty until there is one.
    pub cells: Vec<Record>,
    older: Vec<Record>,
    /// How many of those were left when they were last tidied.
    kept: usize,
    /// A bit for each manner that it may hold.
    pub manners: u64,
    /// The block that all its records are of, or [`Record::MANY`], and a time that none is after.
    pub owner: u32,
    pub newest: u32,
}

impl Plane {
    pub const WRITES: usize = 0;
    pub const STRONG_WRITES: usize = 1;
    pub const READS: usize = 2;

    pub fn index_of(kind: Kind) -> usize {
        match kind {
            Kind::Write => Self::WRITES,
            _ if kind.writes() => Self::STRONG_WRITES,
            _ => Self::READS,
        }
    }

    #[inline(always)]
    fn after(&self, record: &Record) -> Option<&Record> {
        self.older.get((record.next as usize).wrapping_sub(1))
    }

    pub fn list(&self, cell: usize) -> impl Iterator<Item = &Record> {
        let newest = self.cells.get(cell).filter(|it| it.time != 0);
        std::iter::successors(newest, |record| self.after(record))
    }

    pub fn change_each(&mut self, cell: usize, mut change: impl FnMut(&mut Record)) {
        let mut record = self.cells.get_mut(cell);
        while let Some(found) = record {
            change(found);
            let next = (found.next as usize).wrapping_sub(1);
            record = self.older.get_mut(next);
        }
    }

    /// Adds a record to a list, which it replaces as far as it comes after it.
    #[inline(always)]
    pub fn add(&mut self, cell: usize, new: Record, horizon: &Horizon<'_>) {
        let newest = &mut self.cells[cell];
        let is_replaced = newest.block == new.block
            && newest.manner() == new.manner()
            && newest.time < horizon.met_at;
        if newest.time == 0 || (is_replaced && newest.next == 0) {
            *newest = new;
        } else {
            self.add_to_others(cell, new, horizon);
        }
    }

    fn add_to_others(&mut self, cell: usize, mut new: Record, horizon: &Horizon<'_>) {
        let mut old = self.cells[cell];
        if old.manner() == new.manner() && horizon.is_sealed(old.block) {
            // One access that races with all later ones is enough. But a writer of the same value
            // has to find its own record again.
            if new.manner().kind() != Kind::Write {
                self.cells[cell].block =
                    if horizon.sealed.is_none() { Record::MANY } else { old.block };
                return;
            }
            old.next = 0;
        }
        while (old.block, old.manner()) == (new.block, new.manner()) && old.time != Record::PENDING
        {
            let is_sibling = (old.time, old.what) == (new.time, new.what);
            if is_sibling
                && (old.threads.warps == new.threads.warps
                    || old.threads.lanes == new.threads.lanes)
            {
                new.threads.warps |= old.threads.warps;
                new.threads.lanes |= old.threads.lanes;
            } else if old.time == new.time && old.threads.contains(new.threads) {
                self.cells[cell] = old;
                return;
            } else if old.time >= horizon.met_at && !new.threads.contains(old.threads) {
                break;
            }
            let Some(older) = self.after(&old) else {
                self.cells[cell] = new;
                return;
            };
            old = *older;
        }
        self.older.push(old);
        self.cells[cell] = Record { next: self.older.len() as u32, ..new };
        if self.older.len() > 2 * self.kept + 4 * self.cells.len() {
            self.tidy(horizon);
        }
    }

    /// Frees the records that no list has, and those that a newer one of their list makes needless.
    #[cold]
    fn tidy(&mut self, horizon: &Horizon<'_>) {
        let (mut older, mut list) = (Vec::new(), Vec::new());
        for cell in 0..self.cells.len() {
            if self.cells[cell].next == 0 {
                continue;
            }
            list.clear();
            list.extend(self.list(cell));
            list.sort_by_key(|it: &Record| (it.block, it.manner().0));
            let (mut next, mut sealed) = (0, 0u64);
            for alike in list.chunk_by(|a, b| (a.block, a.manner()) == (b.block, b.manner())) {
                let (mut covered, bit) = ([0; 32], 1 << alike[0].manner().0);
                let is_sealed = horizon.is_sealed(alike[0].block);
                for record in alike {
                    let Threads { lanes, .. } = record.threads;
                    let is_new = record.threads.warps().any(|warp| lanes & !covered[warp] != 0);
                    if (is_new || record.time == Record::PENDING)
                        && !(is_sealed && sealed & bit != 0)
                    {
                        record.threads.warps().for_each(|warp| covered[warp] |= lanes);
                        sealed |= if is_sealed { bit } else { 0 };
                        older.push(*record);
                        next += 1;
                    }
                }
            }
            // Each points to the one after it, so that the newest of each block stays first.
            let (first, end) = (older.len() - next, older.len());
            (first..end)
                .for_each(|at| older[at].next = if at + 1 == end { 0 } else { at as u32 + 2 });
            self.cells[cell] = older[first];
        }
        (self.kept, self.older) = (older.len(), older);
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.manners) != 0 {
            self.cells.fill(Record::default());
            self.older.clear();
        }
    }
}

/// The tag of four bytes.
#[derive(Clone, Copy, Default)]
struct Word {
    undefined: u32,
    id: u32,
}

impl Word {
    #[inline(always)]
    fn tag(self) -> Tag {
        Tag { undefined: self.undefined.into(), id: self.id }
    }

    #[inline(always)]
    fn of(tag: Tag) -> Self {
        Self { undefined: tag.undefined as u32, id: tag.id }
    }
}

pub(super) struct Page {
    /// The log2 of the bytes that a cell stands for.
    pub shift: u32,
    pub planes: [Plane; 3],
    /// Empty while all are clean.
    words: Vec<Word>,
    /// The offsets that no launch before had written.
    was_unwritten: Vec<Range<usize>>,
    /// A bit for each byte that teams whose records are gone have read or written, and have written.
    sealed: [[u64; PAGE_BYTES / 64]; 2],
    /// Addresses, and what was there before the first write.
    saved: Vec<(usize, Box<[u8]>)>,
}

impl Page {
    fn new() -> Self {
        Self {
            shift: 4,
            planes: Default::default(),
            words: Vec::new(),
            was_unwritten: Vec::new(),
            sealed: Default::default(),
            saved: Vec::new(),
        }
    }

    pub fn of_shared_memory() -> Self {
        Self { words: vec![Word::of(Tag::UNWRITTEN); WORDS], ..Self::new() }
    }

    /// Makes it the page of a new block.
    pub fn renew(&mut self) {
        self.planes.iter_mut().for_each(Plane::clear);
        self.words.fill(Word::of(Tag::UNWRITTEN));
    }

    /// Forgets all about bytes that have been allocated again.
    pub fn reuse(&mut self, offset: usize, bytes: usize) {
        let cells = self.cells(offset, bytes);
        for plane in self.planes.iter_mut().filter(|plane| plane.manners != 0) {
            plane.cells[cells.clone()].fill(Record::default());
        }
        self.set_tags(offset, bytes, Tag::UNWRITTEN);
        if self.was_unwritten.iter().all(|it| *it != (offset..offset + bytes)) {
            self.was_unwritten.push(offset..offset + bytes);
        }
    }

    /// The cells of some bytes, which are within the page.
    #[inline(always)]
    pub fn cells(&mut self, offset: usize, bytes: usize) -> Range<usize> {
        if (offset | bytes).trailing_zeros() < self.shift {
            self.refine((offset | bytes).trailing_zeros());
        }
        offset >> self.shift..(offset + bytes) >> self.shift
    }

    #[cold]
    fn refine(&mut self, shift: u32) {
        let parts = 1 << (std::mem::replace(&mut self.shift, shift) - shift);
        for Plane { cells, .. } in &mut self.planes {
            *cells = cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, parts)).collect();
        }
    }

    /// Makes room for a record, and tells whether its plane had no cells.
    #[inline(always)]
    pub fn admit(&mut self, plane: usize, new: &Record, spare: &mut Vec<Vec<Record>>) -> bool {
        let plane = &mut self.planes[plane];
        (plane.owner, plane.newest) = match plane.manners {
            0 => (new.block, new.time),
            _ => (
                if plane.owner == new.block { new.block } else { Record::MANY },
                plane.newest.max(new.time),
            ),
        };
        plane.manners |= 1 << new.manner().0;
        let is_new = plane.cells.is_empty();
        if is_new {
            plane.cells = spare.pop().unwrap_or_default();
            plane.cells.resize(PAGE_BYTES >> self.shift, Record::default());
        }
        is_new
    }

    /// For a hasty inspector, when these blocks have ended. Every later access races with theirs, so a
    /// bit for each byte is enough, and their planes can be used again.
    pub fn seal(&mut self, blocks: Range<u32>, spare: &mut Vec<Vec<Record>>) {
        for (index, plane) in self.planes.iter_mut().enumerate() {
            if plane.manners == 0 || !blocks.contains(&plane.owner) {
                continue;
            }
            let (mut cells, cell_bits) =
                (std::mem::take(plane).cells, u64::MAX >> (64 - (1 << self.shift)));
            for (word, cells) in cells.chunks_mut(64 >> self.shift).enumerate() {
                let (mut bits, mut cell) = (0, 0);
                while cell < cells.len() {
                    bits |=
                        if cells[cell].time == 0 { 0 } else { cell_bits << (cell << self.shift) };
                    cell += 1;
                }
                if bits != 0 {
                    cells.fill(Record::default());
                    self.sealed[0][word] |= bits;
                    self.sealed[1][word] |= if index == Plane::READS { 0 } else { bits };
                }
            }
            spare.push(cells);
        }
    }

    /// Whether an access to some bytes races with what has been sealed.
    #[inline(always)]
    pub fn is_sealed(&self, mut offset: usize, bytes: usize, writes: bool) -> bool {
        let (words, end, mut found) = (&self.sealed[usize::from(!writes)], offset + bytes, 0);
        while offset < end {
            let count = (64 - offset % 64).min(end - offset);
            found |= words[offset / 64] >> (offset % 64) & u64::MAX >> (64 - count);
            offset += count;
        }
        found != 0
    }

    /// Whether a word that has some of these bytes has a tag.
    #[inline(always)]
    pub fn has_tags(&self, offset: usize, bytes: usize) -> bool {
        let words = self.words.get(offset / 4..(offset + bytes).div_ceil(4)).unwrap_or_default();
        let (mut word, mut ids) = (0, 0);
        while word < words.len() {
            (ids, word) = (ids | words[word].id, word + 1);
        }
        ids != 0
    }

    /// That of 1, 2, 4 or 8 bytes at a multiple of that.
    pub fn tag(&self, offset: usize, bytes: usize) -> Tag {
        let word = |offset: usize| self.words.get(offset / 4).map_or(Tag::CLEAN, |it| it.tag());
        if bytes == 8 {
            word(offset).below(word(offset + 4))
        } else {
            word(offset).part(offset % 4, bytes)
        }
    }

    /// Repeats a tag of eight bytes, or the start of it, over some bytes.
    #[inline(always)]
    pub fn set_tags(&mut self, offset: usize, bytes: usize, tag: Tag) {
        if self.words.is_empty() {
            if tag.id == 0 {
                return;
            }
            self.words = vec![Word::default(); WORDS];
        }
        if (offset | bytes).is_multiple_of(4) && tag.undefined == 0 {
            return self.words[offset / 4..][..bytes / 4].fill(Word::of(tag));
        }
        let mut done = 0;
        while done < bytes {
            let at = offset + done;
            let (word, count) = (&mut self.words[at / 4], (4 - at % 4).min(bytes - done));
            *word = Word::of(word.tag().patched(at % 4, count, tag.part(done % 8, count)));
            done += count;
        }
    }

    /// Keeps what is in the part of `range` that lies in the page at `start`, unless it has done so.
    ///
    /// # Safety
    /// The range is readable.
    #[inline(always)]
    pub unsafe fn save(&mut self, start: usize, range: &Range<usize>) {
        let (first, end) = (range.start.max(start), range.end.min(start + PAGE_BYTES));
        if first < end && !self.saved.iter().any(|it| (it.0, it.1.len()) == (first, end - first)) {
            // SAFETY: the caller's promise.
            let bytes = unsafe { std::slice::from_raw_parts(first as *const u8, end - first) };
            self.saved.push((first, bytes.into()));
        }
    }

    /// How a cell has been used, if at all.
    fn usage(&self, cell: usize) -> Option<Usage> {
        let offset = cell << self.shift;
        let is_set = |bits: &[u64]| bits[offset / 64] >> (offset % 64) & 1 != 0;
        let mut usage = is_set(&self.sealed[0])
            .then(|| if is_set(&self.sealed[1]) { Usage::Write } else { Usage::Read });
        for plane in &self.planes {
            if plane.manners != 0 && plane.cells[cell].time != 0 {
                usage = usage.max(Some(match plane.cells[cell].manner().kind() {
                    Kind::Read | Kind::Operand => Usage::Read,
                    Kind::Write => Usage::Write,
                    Kind::Update | Kind::Exchange | Kind::Swap => Usage::Atomic,
                    _ => Usage::Flag,
                }));
            }
        }
        usage
    }

    fn is_unwritten(&self, offset: usize) -> bool {
        self.tag(offset, 1).undefined == 0xff
    }
}

const SHARDS: usize = 64;

/// The pages of global memory, which the workers of a launch share. Each is boxed, so that it stays
/// where it is.
pub struct Pages([Mutex<FxHashMap<usize, Box<Mutex<Page>>>>; SHARDS]);

impl Pages {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    /// The page that starts at an address.
    pub(super) fn get(&self, start: usize) -> &Mutex<Page> {
        let new = || {
            let mut page = Page::new();
            for range in unwritten::within(start..start + PAGE_BYTES) {
                page.set_tags(range.start - start, range.len(), Tag::UNWRITTEN);
                page.was_unwritten.push(range.start - start..range.end - start);
            }
            Box::new(Mutex::new(page))
        };
        let mut shard = self.0[(start >> 16) % SHARDS].lock();
        let page: *const Mutex<Page> = &**shard.entry(start / PAGE_BYTES).or_insert_with(new);
        // SAFETY: only `finish` drops a page.
        unsafe { &*page }
    }

    pub(super) fn find(&self, start: usize) -> Option<&Mutex<Page>> {
        let is_there = self.0[(start >> 16) % SHARDS].lock().contains_key(&(start / PAGE_BYTES));
        is_there.then(|| self.get(start))
    }

    /// All that the launch has used, in rising order.
    pub fn uses(&self) -> Vec<(Range<usize>, Usage)> {
        let mut numbers: Vec<usize> = Vec::new();
        self.0.iter().for_each(|shard| numbers.extend(shard.lock().keys()));
        numbers.sort_unstable();
        let mut uses: Vec<(Range<usize>, Usage)> = Vec::new();
        for start in numbers.into_iter().map(|number| number * PAGE_BYTES) {
            let page = self.get(start).lock();
            for cell in 0..PAGE_BYTES >> page.shift {
                let Some(usage) = page.usage(cell) else { continue };
                let range = start + (cell << page.shift)..start + ((cell + 1) << page.shift);
                match uses.last_mut() {
                    Some(last) if (last.0.end, last.1) == (range.start, usage) => {
                        last.0.end = range.end
                    }
                    _ => uses.push((range, usage)),
                }
            }
        }
        uses
    }

    /// Ends a launch, once nothing has a page any more. One that has failed leaves its views as they were. Otherwise later launches
    /// learn which bytes it has written.
    ///
    /// # Safety
    /// All that was saved is still writable, and no inspector of these pages is used again.
    pub unsafe fn finish(&self, has_failed: bool) {
        for (number, mut page) in self.0.iter().flat_map(|it| std::mem::take(&mut *it.lock())) {
            let (start, page) = (number * PAGE_BYTES, page.get_mut());
            let is_restored = |offset: usize| {
                has_failed
                    && page.saved.iter().any(|it| (start + offset).wrapping_sub(it.0) < it.1.len())
            };
            for (address, bytes) in page.saved.iter().rev().filter(|_| has_failed) {
                // SAFETY: the caller's promise.
                unsafe { bytes.as_ptr().copy_to_nonoverlapping(*address as *mut u8, bytes.len()) };
            }
            let has_undefined = page.words.iter().any(|word| word.undefined != 0);
            if !has_undefined && !has_failed {
                let written = page.was_unwritten.iter();
                written.for_each(|it| unwritten::set(start + it.start..start + it.end, false));
            } else if !page.words.is_empty() {
                // Other bytes of the page may be another stream's, so only changes are passed on.
                let mut changes = [None; PAGE_BYTES];
                page.was_unwritten.iter().for_each(|it| changes[it.clone()].fill(Some(false)));
                for (offset, change) in changes.iter_mut().enumerate() {
                    let is_unwritten = page.is_unwritten(offset);
                    *change = (is_unwritten != change.is_some() && !is_restored(offset))
                        .then_some(is_unwritten);
                }
                let mut first = start;
                for run in changes.chunk_by(PartialEq::eq) {
                    run[0].inspect(|&it| unwritten::set(first..first + run.len(), it));
                    first += run.len();
                }
            }
        }
    }
}
