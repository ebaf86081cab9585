//! Keeps process exit quiet on drivers that run on the host.
//!
//! PoCL compiles a kernel on a worker thread when it is first launched, and crashes if `exit`
//! destroys the compiler's statics meanwhile. So exit first waits, for a bounded time, until
//! those queues are idle.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::driver::lock;
use super::handle::{EventHandle, QueueHandle};

/// Long enough for a compile. A queue that is still busy then is running a kernel, or is stuck at
/// a gate, and neither minds the exit.
const PATIENCE: Duration = Duration::from_secs(5);

static QUEUES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// The process that owns the queues. A forked child has them but not the driver's threads.
static OWNER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

pub(super) fn watch(queue: &QueueHandle) {
    lock(&QUEUES).push(queue.raw() as usize);
}

pub(super) fn forget(queue: &QueueHandle) {
    lock(&QUEUES).retain(|&raw| raw != queue.raw() as usize);
}

/// Exit handlers run last to first, so this is called after each build, which may have made more
/// of the compiler's statics.
pub(super) fn arm() {
    static TIMES: AtomicU32 = AtomicU32::new(0);
    OWNER.store(std::process::id(), Ordering::SeqCst);
    if TIMES.fetch_add(1, Ordering::Relaxed) < 64 {
        atexit(drain);
    }
}

extern "C" fn drain() {
    if OWNER.swap(0, Ordering::SeqCst) != std::process::id() {
        return;
    }
    let deadline = Instant::now() + PATIENCE;
    for &raw in lock(&QUEUES).iter() {
        // SAFETY: a queue leaves the list before it is released, and this count is never dropped.
        let queue = ManuallyDrop::new(unsafe { QueueHandle::adopt(raw as _) });
        let Ok(end) = EventHandle::marker(&queue).map(ManuallyDrop::new) else { continue };
        while matches!(end.is_complete(), Ok(false)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
