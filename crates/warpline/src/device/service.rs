//! A background thread that runs jobs once the work before them is complete.
//!
//! It polls fences instead of asking the driver to call back: a driver's callback may not call the
//! driver, holds up its stream, and never comes after a fault.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, PoisonError};
use std::time::Duration;

use crate::error::Result;
use crate::process;
use crate::stream::{Mark, Marks};
use crate::sync::Mutex;

/// A driver call that fails this many times in a row is taken to have failed for good.
const ATTEMPTS: usize = 3;

thread_local! {
    /// The name of the service whose jobs this thread is running.
    static IN_ROUND: Cell<&'static str> = const { Cell::new("") };
}

/// Repeats a call whose failure would mean a leak or a hang, and that does nothing when it fails.
pub(crate) fn insist<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    (1..ATTEMPTS).fold(call(), |result, _| result.or_else(|_| call()))
}

/// Pauses that grow by a quarter, so that polling adds about that share to a wait, and at most 1 ms.
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(Duration::from_micros(10))
    }

    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 5 / 4).min(Duration::from_millis(1));
        self.0
    }
}

fn drop_or_leak(object: impl Send + 'static) -> impl FnOnce(Result<()>) + Send + 'static {
    let object = process::Guarded::new(object);
    move |done| match done {
        Ok(()) => drop(object),
        Err(_) => std::mem::forget(object),
    }
}

struct Job {
    marks: Marks,
    /// Whether a caller that is short of memory should wait for it.
    frees_memory: bool,
    failed_polls: usize,
    /// Gets an error if completion could not be proved.
    action: Box<dyn FnOnce(Result<()>) + Send>,
}

#[derive(Default)]
struct Inbox {
    jobs: Vec<Job>,
    started: bool,
    /// A job has come since the thread last looked, even if `reclaim` has taken it in.
    news: bool,
    /// The thread ends whenever it has nothing to do.
    retired: bool,
}

pub(crate) struct Service {
    name: &'static str,
    inbox: Mutex<Inbox>,
    arrival: Condvar,
    /// Held for a whole round, by the thread or by `reclaim`. Nothing else takes it.
    waiting: Mutex<Vec<Job>>,
}

impl Service {
    pub fn new(name: &'static str) -> Self {
        Self { name, inbox: Mutex::default(), arrival: Condvar::new(), waiting: Mutex::default() }
    }

    /// Runs `action` after `marks`. Jobs of one stream run in the order of their marks.
    pub fn after(&'static self, marks: Marks, action: impl FnOnce(Result<()>) + Send + 'static) {
        self.push(Job { marks, frees_memory: false, failed_polls: 0, action: Box::new(action) });
    }

    /// Drops `object` after `marks`, or leaks it if they cannot be proved complete.
    pub fn drop_after(&'static self, marks: Marks, object: impl Send + 'static) {
        self.after(marks, drop_or_leak(object));
    }

    /// As `drop_after`, for an object that holds memory.
    pub fn free_by_drop_after(&'static self, marks: Marks, object: impl Send + 'static) {
        self.free_after(marks, drop_or_leak(object));
    }

    /// As `after`, for a job that `reclaim` waits for.
    pub fn free_after(&'static self, marks: Marks, free: impl FnOnce(Result<()>) + Send + 'static) {
        self.push(Job { marks, frees_memory: true, failed_polls: 0, action: Box::new(free) });
    }

    /// Waits for the pending frees and runs them on this thread.
    pub fn reclaim(&self) {
        // The drop of an imported buffer's owner may allocate, and must not wait for its own round.
        if IN_ROUND.get() == self.name {
            return;
        }
        let mut waiting = self.waiting.lock();
        waiting.append(&mut self.inbox.lock().jobs);
        let frees = waiting.iter().filter(|job| job.frees_memory);
        let marks: Vec<Mark> = frees.flat_map(|job| job.marks.iter().copied()).collect();
        drop(waiting);
        for mark in marks {
            // A job whose work cannot be waited for stays pending, or leaks in the round below.
            let _ = mark.wait();
        }
        self.round();
    }

    /// Lets the thread end, for a device that is closed. A later job starts another.
    pub fn retire(&self) {
        self.inbox.lock().retired = true;
        self.arrival.notify_one();
    }

    fn push(&'static self, job: Job) {
        if !process::is_running() {
            return std::mem::forget(job);
        }
        let mut inbox = self.inbox.lock();
        inbox.jobs.push(job);
        inbox.news = true;
        if !inbox.started {
            // Without a thread the job stays queued, and the next one tries again.
            let thread = std::thread::Builder::new().name(self.name.to_owned());
            inbox.started = thread.spawn(|| self.serve()).is_ok();
        }
        self.arrival.notify_one();
    }

    fn serve(&self) {
        let mut backoff = Backoff::new();
        while let Some(idle) = process::before_exit(|| self.round()) {
            let mut inbox = self.inbox.lock();
            if idle && inbox.retired && !inbox.news {
                inbox.started = false;
                return;
            }
            let quiet = |inbox: &mut Inbox| !(inbox.news || (idle && inbox.retired));
            let mut inbox = if idle {
                self.arrival.wait_while(inbox, quiet).unwrap_or_else(PoisonError::into_inner)
            } else {
                let waited = self.arrival.wait_timeout_while(inbox, backoff.next(), quiet);
                waited.unwrap_or_else(PoisonError::into_inner).0
            };
            if std::mem::take(&mut inbox.news) {
                backoff = Backoff::new();
            }
        }
    }

    /// Runs every job that is ready, and says whether none is left.
    fn round(&self) -> bool {
        let mut waiting = self.waiting.lock();
        waiting.append(&mut self.inbox.lock().jobs);
        let (outer, mut stalled) = (IN_ROUND.replace(self.name), Vec::new());
        for mut job in std::mem::take(&mut *waiting) {
            match job.poll(&mut stalled) {
                // A panic in a user's callback has been printed, and must not end the thread.
                Some(done) => drop(catch_unwind(AssertUnwindSafe(|| (job.action)(done)))),
                None => waiting.push(job),
            }
        }
        IN_ROUND.set(outer);
        waiting.is_empty()
    }
}

impl Job {
    /// A stream that was found `stalled` is not asked again in the same round, which saves driver
    /// calls and keeps its jobs in order.
    fn poll(&mut self, stalled: &mut Vec<Mark>) -> Option<Result<()>> {
        while let Some(&mark) = self.marks.last() {
            if stalled.iter().any(|earlier| mark.covers(earlier)) {
                return None;
            }
            match mark.poll() {
                Ok(true) => {
                    self.marks.pop();
                    continue;
                }
                Ok(false) => self.failed_polls = 0,
                Err(error) if self.failed_polls + 1 == ATTEMPTS => return Some(Err(error)),
                Err(_) => self.failed_polls += 1,
            }
            stalled.push(mark);
            return None;
        }
        Some(Ok(()))
    }
}
