//! Races between streams. Each lane remembers its last use of each byte, for each kind of use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;
use warpline_cpu::surroundings::Usage;
use warpline_sys::sync::Mutex;

use super::{Clock, Deed, Moment};

pub type Uses = [(Range<usize>, Usage)];

struct History {
    last: Moment,
    deeds: RangeMap<usize, Arc<Deed>>,
}

static HISTORIES: Mutex<BTreeMap<(usize, Usage), History>> = Mutex::new(BTreeMap::new());

/// A use that an earlier deed's is not ordered with.
pub struct Race {
    pub address: usize,
    pub usage: Usage,
    pub other: Arc<Deed>,
    pub other_usage: Usage,
}

/// Calls `visit` for each unordered pair of uses whose kinds are `wanted`.
fn meet(
    histories: &BTreeMap<(usize, Usage), History>,
    (clock, uses): (&Clock, &Uses),
    wanted: fn(Usage, Usage) -> bool,
    visit: &mut dyn FnMut(Race),
) {
    for (&(_, other_usage), history) in histories.iter().filter(|it| !clock.covers(it.1.last)) {
        for (range, usage) in uses.iter().filter(|it| wanted(it.1, other_usage)) {
            for (met, other) in history.deeds.overlapping(range) {
                if !clock.covers(other.moment) {
                    let (address, other) = (met.start.max(range.start), Arc::clone(other));
                    visit(Race { address, usage: *usage, other, other_usage });
                }
            }
        }
    }
}

/// Notes a deed's uses, and gives it back with its first race with each other deed.
///
/// Two deeds that share a flag or an atomic may have ordered themselves through it. They are trusted to
/// have, so the clock may grow.
pub fn note(mut deed: Deed, uses: &Uses) -> (Arc<Deed>, Vec<Race>) {
    let (mut histories, mut races) = (HISTORIES.lock(), BTreeMap::new());
    let is_link = |a: Usage, b: Usage| a.max(b) == Usage::Flag || [a, b] == [Usage::Atomic; 2];
    meet(&histories, (&deed.clock.clone(), uses), is_link, &mut |link| {
        deed.clock.join(&link.other.clock)
    });
    meet(&histories, (&deed.clock, uses), |a, b| a.max(b) != Usage::Read, &mut |race| {
        races.entry((race.other.site.clone(), race.other.moment.lane)).or_insert(race);
    });
    let (last, deed) = (deed.moment, Arc::new(deed));
    for (range, usage) in uses {
        let new = || History { last, deeds: RangeMap::new() };
        let history = histories.entry((last.lane, *usage)).or_insert_with(new);
        history.last = last;
        history.deeds.insert(range.clone(), Arc::clone(&deed));
    }
    (deed, races.into_values().collect())
}

/// Drops what every later deed will come after.
pub fn forget_before(clock: &Clock) {
    HISTORIES.lock().retain(|_, history| !clock.covers(history.last));
}

/// Drops what is known of memory that has gone back to the system.
pub fn forget(range: Range<usize>) {
    HISTORIES.lock().values_mut().for_each(|history| history.deeds.remove(range.clone()));
}
