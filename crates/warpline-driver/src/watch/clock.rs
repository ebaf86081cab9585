//! Vector clocks. A stream has a *lane* in them, and one more for each branch of its widest graph.

use warpline_sys::sync::Mutex;

/// A lane, and how many commands it had run by then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub lane: usize,
    count: u64,
}

/// For each lane, how many of its commands are known to be over.
#[derive(Clone, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn covers(&self, moment: Moment) -> bool {
        self.0.get(moment.lane).is_some_and(|&count| count >= moment.count)
    }

    pub fn includes(&self, other: &Self) -> bool {
        (0..).zip(&other.0).all(|(lane, &count)| count == 0 || self.covers(Moment { lane, count }))
    }

    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }
}

/// How many lanes there are, and the last moments of those that nobody has.
static LANES: Mutex<(usize, Vec<Moment>)> = Mutex::new((0, Vec::new()));

/// Its next owner comes after all of its commands, so it is dropped only once the host does.
pub struct Lane(Moment);

impl Default for Lane {
    fn default() -> Self {
        let (count, spare) = &mut *LANES.lock();
        Self(spare.pop().unwrap_or_else(|| {
            *count += 1;
            Moment { lane: *count - 1, count: 0 }
        }))
    }
}

impl Lane {
    /// Whether a command with this clock comes after all that the lane has run.
    pub fn is_behind(&self, clock: &Clock) -> bool {
        self.0.count == 0 || clock.covers(self.0)
    }

    /// Counts one more command, in its clock too.
    pub fn tick(&mut self, clock: &mut Clock) -> Moment {
        self.0.count += 1;
        clock.0.resize(clock.0.len().max(self.0.lane + 1), 0);
        clock.0[self.0.lane] = self.0.count;
        self.0
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        LANES.lock().1.push(self.0);
    }
}
