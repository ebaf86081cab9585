//! Spreads the parts of a product over the cores.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpline_sys::workers;

/// Fewer multiplications than this are not worth a thread.
const WORK_FOR_A_THREAD: usize = 1 << 18;

/// The threads for as many multiplications as the product of `factors`.
pub fn threads_for(factors: [usize; 4]) -> usize {
    let work = factors.into_iter().fold(1, usize::saturating_mul);
    (work / WORK_FOR_A_THREAD).clamp(1, workers::cores())
}

/// Calls `job` with each number below `count`.
pub fn spread(threads: usize, count: usize, job: &(dyn Fn(usize) + Sync)) {
    // Small jobs are taken several at a time, or the threads would queue for the counter.
    let (next, at_once) = (AtomicUsize::new(0), (count / (16 * threads)).max(1));
    workers::share(threads.min(count), &|| {
        let firsts = std::iter::repeat_with(|| next.fetch_add(at_once, Relaxed));
        for first in firsts.take_while(|&first| first < count) {
            (first..count.min(first + at_once)).for_each(job);
        }
    });
}
