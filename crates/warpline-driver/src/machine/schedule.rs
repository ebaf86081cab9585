//! What all streams share: who waits for what, and what the host knows to be over.
//!
//! With checks, a call returns only when its work has run, so that reports are repeatable and guards are
//! in place before the host goes on. Only when a stream is *held*, by something that may wait for the
//! host, does work run beside it.

use std::any::Any;
use std::sync::{Arc, Condvar, OnceLock, PoisonError};
use std::time::Instant;

use warpline_sys::sync::{Mutex, MutexGuard};

use crate::report::is_checked;
use crate::watch::{Clock, guards, races};

/// Without checks, the host can be so many commands ahead.
const MAX_PENDING: usize = 1024;

struct State {
    /// The commands that have been queued and are not over.
    pending: usize,
    held: usize,
    is_turn_taken: bool,
    /// All of the program's threads count as one, since what orders them is not seen.
    host: Clock,
    /// All that has run.
    past: Clock,
    retired: Vec<Arc<dyn Any + Send + Sync>>,
}

static STATE: Mutex<State> = Mutex::new(State {
    pending: 0,
    held: 0,
    is_turn_taken: false,
    host: Clock::new(),
    past: Clock::new(),
    retired: Vec::new(),
});
static CHANGED: Condvar = Condvar::new();

fn wait_until(is_ready: impl Fn(&State) -> bool) -> MutexGuard<'static, State> {
    CHANGED
        .wait_while(STATE.lock(), |state| !is_ready(state))
        .unwrap_or_else(PoisonError::into_inner)
}

fn change<R>(work: impl FnOnce(&mut State) -> R) -> R {
    let result = work(&mut STATE.lock());
    CHANGED.notify_all();
    result
}

/// The end of one command.
#[derive(Default)]
pub struct Mark(OnceLock<(Clock, Instant)>);

impl Mark {
    pub fn time(&self) -> Option<Instant> {
        self.0.get().map(|it| it.1)
    }

    pub fn reach(&self, clock: &Clock) {
        self.0.get_or_init(|| (clock.clone(), Instant::now()));
    }

    pub fn wait(&self) -> &Clock {
        &self.0.wait().0
    }

    /// Waits for it on the host, which then comes after it.
    pub fn pass(&self) {
        inform_host(self.wait());
        super::process::flush_output();
    }

    /// As [`pass`](Self::pass), if that takes no waiting.
    pub fn try_pass(&self) -> bool {
        self.0.get().inspect(|_| self.pass()).is_some()
    }

    pub fn is_behind_host(&self) -> bool {
        self.0.get().is_some_and(|it| STATE.lock().host.includes(&it.0))
    }
}

/// Counts a new command, and gives what it comes after through the host.
pub fn admit() -> Clock {
    let mut state = STATE.lock();
    state.pending += 1;
    state.host.clone()
}

pub fn retire(mark: &Mark, clock: &Clock) {
    drop(change(|state| {
        mark.reach(clock);
        state.pending -= 1;
        if state.pending == 0 { std::mem::take(&mut state.retired) } else { Vec::new() }
    }));
}

/// Keeps the host from running too far ahead of a command that it has queued.
pub fn pace(mark: &Mark) {
    drop(wait_until(|state| {
        state.held > 0 || mark.time().is_some() || (!is_checked() && state.pending < MAX_PENDING)
    }));
}

/// Waits for all work that can end by itself. The host does not come after it by that.
pub fn settle() {
    drop(wait_until(|state| state.pending == 0 || state.held > 0));
}

pub fn pending() -> usize {
    STATE.lock().pending
}

pub fn drop_when_idle(object: Arc<dyn Any + Send + Sync>) {
    let mut state = STATE.lock();
    if state.pending > 0 {
        state.retired.push(object);
    }
}

/// The host has learnt, or may have, that some work is over.
pub fn inform_host(clock: &Clock) {
    let mut state = STATE.lock();
    if !state.host.includes(clock) {
        state.host.join(clock);
        if is_checked() {
            guards::release(&state.host);
        }
        if is_checked() && state.pending == 0 {
            races::forget_before(&state.host);
        }
    }
}

pub fn note_past(clock: &Clock) {
    STATE.lock().past.join(clock);
}

/// Puts a clock after all that has run. A flag that has been seen may stand for any of that.
pub fn catch_up(clock: &mut Clock) {
    clock.join(&STATE.lock().past);
}

/// While one lives, nobody counts on work to end without the host.
pub struct Hold(());

impl Hold {
    pub fn new() -> Self {
        change(|state| state.held += 1);
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        STATE.lock().held -= 1;
    }
}

/// With checks, kernels and copies take turns, as a checked launch may put bytes back and start over.
pub struct Turn(());

impl Turn {
    pub fn take() -> Option<Self> {
        is_checked().then(|| {
            wait_until(|state| !state.is_turn_taken).is_turn_taken = true;
            Self(())
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        change(|state| state.is_turn_taken = false);
    }
}
