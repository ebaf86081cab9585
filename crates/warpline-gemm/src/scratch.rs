//! Temporary memory. A thread keeps its own, as new pages would cost more than many a product.

use std::cell::Cell;

/// A thread keeps no more than this.
const KEPT_BYTES: usize = 1 << 20;

#[repr(align(64))]
struct CacheLine(#[allow(dead_code)] [u8; 64]);

thread_local! {
    static KEPT: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) };
}

/// Lends arrays of these lengths, which start at cache lines and are not initialised.
pub fn with<T, const N: usize>(lengths: [usize; N], work: impl FnOnce([*mut T; N])) {
    let lines = lengths.map(|len| len.div_ceil(size_of::<CacheLine>() / size_of::<T>()));
    let mut memory = KEPT.take();
    memory.reserve_exact(lines.iter().sum());
    let mut next = memory.as_mut_ptr();
    work(lines.map(|lines| {
        let start = next;
        next = next.wrapping_add(lines);
        start.cast()
    }));
    if memory.capacity() * size_of::<CacheLine>() <= KEPT_BYTES {
        KEPT.set(memory);
    }
}
