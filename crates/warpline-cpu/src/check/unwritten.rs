//! Which bytes of global memory nothing has written since they were allocated, between launches.
//!
//! Only memory that was allocated in checked mode is *tracked*. It stays so until it goes back to the
//! system, or until the host may write it unseen.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rangemap::RangeSet;
use warpline_sys::sync::Mutex;

use crate::launch::Argument;

#[derive(Default)]
struct State {
    tracked: RangeSet<usize>,
    unwritten: RangeSet<usize>,
    /// The allocations whose streams have not come to them yet, by their numbers.
    announced: Vec<(u64, Range<usize>)>,
    count: u64,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);
/// Spares programs without checks the lock.
static IS_USED: AtomicBool = AtomicBool::new(false);

fn with<R: Default>(range: &Range<usize>, work: impl FnOnce(&mut State) -> R) -> R {
    match IS_USED.load(Relaxed) && !range.is_empty() {
        true => work(STATE.lock().get_or_insert_default()),
        false => R::default(),
    }
}

fn clipped(set: &RangeSet<usize>, range: &Range<usize>) -> Vec<Range<usize>> {
    set.overlapping(range).map(|it| it.start.max(range.start)..it.end.min(range.end)).collect()
}

/// A new buffer, whose memory the work before it in its stream may still use.
pub struct Allocation(u64);

impl Allocation {
    /// Announces one.
    pub fn new(range: Range<usize>) -> Self {
        IS_USED.store(true, Relaxed);
        Self(with(&range, |state| {
            state.count += 1;
            state.announced.push((state.count, range.clone()));
            state.count
        }))
    }

    /// Makes its bytes unwritten, unless it has been [exempted](exempt) since.
    pub fn begin(self) {
        let mut state = STATE.lock();
        let state = state.get_or_insert_default();
        if let Some(index) = state.announced.iter().position(|it| it.0 == self.0) {
            let (_, range) = state.announced.remove(index);
            state.tracked.insert(range.clone());
            state.unwritten.insert(range);
        }
    }
}

/// Stops tracking some memory, which counts as written from now on.
pub fn exempt(range: Range<usize>) {
    with(&range, |state| {
        state.announced.retain(|(_, it)| it.end <= range.start || range.end <= it.start);
        state.tracked.remove(range.clone());
        state.unwritten.remove(range.clone());
    });
}

/// Notes that bytes have been written with defined values, or with others.
pub fn set(range: Range<usize>, is_unwritten: bool) {
    with(&range, |state| match is_unwritten {
        true => state.unwritten.extend(clipped(&state.tracked, &range)),
        false => state.unwritten.remove(range.clone()),
    });
}

/// Notes a copy, which takes unwritten bytes along.
pub fn copy(from: usize, to: usize, bytes: usize) {
    let moved = within(from..from + bytes);
    set(to..to + bytes, false);
    moved.into_iter().for_each(|it| set(it.start - from + to..it.end - from + to, true));
}

pub(crate) fn within(range: Range<usize>) -> Vec<Range<usize>> {
    with(&range, |state| clipped(&state.unwritten, &range))
}

pub(crate) fn any_in(range: Range<usize>) -> bool {
    with(&range, |state| state.unwritten.overlaps(&range))
}

/// What a launch without checks may write counts as written.
pub(crate) fn note_unchecked(arguments: &[Argument]) {
    for argument in arguments.iter().filter(|_| IS_USED.load(Relaxed)) {
        if let Argument::View(view) | Argument::Extra(view) = argument
            && view.writable
        {
            set(view.address..view.address + view.bytes, false);
        }
    }
}
