//! Tells the user why a first run is slow to start.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use warpline::KernelCache;

/// Runs `work`, and says so as soon as it has added a kernel to the cache.
pub fn announce<T>(work: impl FnOnce() -> T) -> T {
    let Some(cache) = KernelCache::current() else {
        eprintln!("Compiling kernels, as each run does without a kernel cache.");
        return work();
    };
    let contents = move || cache.statistics().ok();
    let (before, (working, done)) = (contents(), channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut is_working = true;
            while is_working {
                let waited = done.recv_timeout(Duration::from_millis(100));
                is_working = waited == Err(RecvTimeoutError::Timeout);
                if contents() != before {
                    return eprintln!("Compiling kernels for this device. Later runs reuse them.");
                }
            }
        });
        let _working = working;
        work()
    })
}
