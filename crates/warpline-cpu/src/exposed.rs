//! Memory that kernels may reach without being given it: what the host has taken the address of, and
//! the heap of `malloc`.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Weak};

use warpline_sys::sync::Mutex;

use crate::pages::Pages;

/// What was freed while a launch that follows such addresses was running.
pub(crate) type Keepsake = Mutex<Vec<Arc<dyn Any + Send + Sync>>>;

struct State {
    /// The end of each range, by its start and the address of its `Exposure`.
    ranges: BTreeMap<(usize, u64), usize>,
    count: u64,
    /// No range is longer.
    longest: usize,
    launches: Vec<Weak<Keepsake>>,
    /// The last few ranges that have ended.
    ended: VecDeque<Range<usize>>,
}

static STATE: Mutex<State> = Mutex::new(State {
    ranges: BTreeMap::new(),
    count: 0,
    longest: 0,
    launches: Vec::new(),
    ended: VecDeque::new(),
});

/// While this lives, any interpreted kernel may use a range of memory.
pub struct Exposure((usize, u64));

impl Exposure {
    /// # Safety
    /// The range stays valid until this is dropped, and is then freed through [`free`] or not while
    /// a kernel uses it.
    pub unsafe fn new(range: Range<usize>) -> Self {
        let mut state = STATE.lock();
        (state.count, state.longest) = (state.count + 1, state.longest.max(range.len()));
        let key = (range.start, state.count);
        state.ranges.insert(key, range.end);
        Self(key)
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        let (mut state, start) = (STATE.lock(), self.0.0);
        state.ended.truncate(1023);
        if let Some(end) = state.ranges.remove(&self.0) {
            state.ended.push_front(start..end);
        }
    }
}

/// Gives pages back once no running kernel can have found them.
pub fn free(pages: Pages) {
    let launches: Vec<_> = STATE.lock().launches.iter().filter_map(Weak::upgrade).collect();
    let pages: Arc<dyn Any + Send + Sync> = Arc::new(pages);
    launches.iter().for_each(|launch| launch.lock().push(Arc::clone(&pages)));
}

/// An exposed range that holds these bytes. It stays mapped as long as `keepsake` lives.
pub(crate) fn find(
    bytes: Range<usize>,
    keepsake: &mut Option<Arc<Keepsake>>,
) -> Option<Range<usize>> {
    let mut state = STATE.lock();
    if keepsake.is_none() {
        state.launches.retain(|launch| launch.strong_count() > 0);
        state.launches.push(Arc::downgrade(keepsake.insert(Arc::default())));
    }
    let near = state
        .ranges
        .range((bytes.start.saturating_sub(state.longest), 0)..=(bytes.start, u64::MAX));
    near.rev().map(|(&(start, _), &end)| start..end).find(|range| range.end >= bytes.end)
}

/// A range with this address that was exposed not long ago.
pub(crate) fn find_ended(address: usize) -> Option<Range<usize>> {
    STATE.lock().ended.iter().find(|range| range.contains(&address)).cloned()
}
