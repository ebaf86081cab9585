//! The threads that help another thread with one task: a CPU launch, or a large transfer.
//!
//! The owner of a task works on it too, and never waits for a helper that has not started. So a
//! long kernel on one stream slows the others down, but cannot stop them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

pub mod progress;

use crate::sync::SpinLock;
use progress::Progress;

type Work<'a> = &'a (dyn Fn() + Sync);

struct Offer {
    work: Work<'static>,
    wanted: u64,
    joined: u64,
    finished: Arc<Progress>,
}

/// How long a worker waits before it sleeps. That covers the time by which workers finish apart, and
/// the small commands between two large ones, so a series of tasks wakes the helpers only once.
const AWAKE: Duration = Duration::from_micros(300);

/// All helpers come for this at once. On a mutex they would fall asleep, and wake one by one.
static OFFERS: SpinLock<Vec<Offer>> = SpinLock::new(Vec::new());
static POSTED: Progress = Progress::new();

/// Runs `work` on this thread, and on up to `workers - 1` idle others at the same time.
pub fn share(workers: usize, work: Work<'_>) {
    static STARTED: Once = Once::new();
    if workers <= 1 {
        return work();
    }
    STARTED.call_once(|| {
        for _ in 1..cores() {
            // With fewer helpers, tasks only take longer.
            let _ = std::thread::Builder::new().name("warpline-worker".into()).spawn(help);
        }
    });
    let finished = Arc::new(Progress::new());
    let _withdrawal = Withdrawal(Arc::clone(&finished));
    // SAFETY: the withdrawal ends every use of the borrow before this function does.
    let lasting = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
    OFFERS.lock().push(Offer { work: lasting, wanted: workers as u64 - 1, joined: 0, finished });
    POSTED.advance();
    work();
}

/// Takes an offer back, and waits for the helpers that took it up.
struct Withdrawal(Arc<Progress>);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let mut offers = OFFERS.lock();
        let own = offers.iter().position(|offer| Arc::ptr_eq(&offer.finished, &self.0));
        let joined = own.map_or(0, |index| offers.remove(index).joined);
        drop(offers);
        self.0.wait_awake_for(joined, AWAKE);
    }
}

fn help() {
    loop {
        let seen = POSTED.count();
        let mut offers = OFFERS.lock();
        // A helper finishes only when nothing is left of the work.
        let is_open =
            |offer: &&mut Offer| offer.joined < offer.wanted && offer.finished.count() == 0;
        let taken =
            offers.iter_mut().filter(is_open).min_by_key(|offer| offer.joined).map(|offer| {
                offer.joined += 1;
                (offer.work, Arc::clone(&offer.finished))
            });
        drop(offers);
        match taken {
            Some((work, finished)) => {
                work();
                finished.advance();
            }
            None => POSTED.wait_awake_for(seen + 1, AWAKE),
        }
    }
}

/// Numbers that workers take in order, in pieces that shrink so that all finish together.
pub struct Range {
    next: AtomicU64,
    end: u64,
}

impl Range {
    /// The numbers below `end`.
    pub fn new(end: u64) -> Self {
        Self { next: AtomicU64::new(0), end }
    }

    /// How many workers could each get a piece.
    pub fn useful_workers(&self) -> usize {
        self.end.min(cores() as u64) as usize
    }

    /// The next piece, if any is left.
    pub fn take(&self) -> Option<std::ops::Range<u64>> {
        let after = |start: u64| start + (self.end - start).div_ceil(8 * cores() as u64);
        let advance = |start| (start < self.end).then(|| after(start));
        self.next.fetch_update(Relaxed, Relaxed, advance).ok().map(|start| start..after(start))
    }
}

/// How many threads the process can run at once.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}
