//! A count that one thread raises and others wait for. Events are points on one.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, PoisonError};
use std::time::{Duration, Instant};

use crate::sync::Mutex;

/// About what it costs to fall asleep and be woken.
const SPIN: Duration = Duration::from_micros(40);

/// The count.
#[derive(Default)]
pub struct Progress {
    count: AtomicU64,
    /// The least count that a sleeper waits for, so that the steps before it wake nobody.
    wanted: AtomicU64,
    lock: Mutex<()>,
    raised: Condvar,
}

/// Waits for something without sleeping, and tells whether it came in time.
fn spin(time: Duration, done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > time {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

impl Progress {
    /// Starts at zero.
    pub const fn new() -> Self {
        let (count, wanted) = (AtomicU64::new(0), AtomicU64::new(0));
        Self { count, wanted, lock: Mutex::new(()), raised: Condvar::new() }
    }

    /// How far it has come.
    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// Adds one, and wakes those who wait for that.
    pub fn advance(&self) {
        let count = self.count.fetch_add(1, SeqCst) + 1;
        if count >= self.wanted.load(SeqCst) {
            let sleepers_are_waiting = self.lock.lock();
            self.wanted.store(u64::MAX, SeqCst);
            // Otherwise they would wake only to sleep on the lock.
            drop(sleepers_are_waiting);
            self.raised.notify_all();
        }
    }

    /// Waits until it has reached `count`.
    pub fn wait_for(&self, count: u64) {
        self.wait_awake_for(count, SPIN);
    }

    /// As [`wait_for`](Self::wait_for), but it sleeps only after `time`.
    pub(super) fn wait_awake_for(&self, count: u64, time: Duration) {
        if self.count() >= count || spin(time, || self.count() >= count) {
            return;
        }
        let mut guard = self.lock.lock();
        loop {
            self.wanted.fetch_min(count, SeqCst);
            if self.count() >= count {
                return;
            }
            guard = self.raised.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
