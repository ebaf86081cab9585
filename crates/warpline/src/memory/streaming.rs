//! Copying into memory that the device, and not this core, reads next.
//!
//! Stores that bypass the cache need not read the destination first, and leave the data where the
//! bus finds it soonest.

/// Below this the data fits the first caches, and the plain copy wins.
const MIN_BYTES: usize = 128 << 10;

/// Copies between slices of the same length.
pub(super) fn copy(from: &[u8], to: &mut [u8]) {
    let streamed = if from.len() >= MIN_BYTES { stream_lines(from, to) } else { 0 };
    to[streamed..].copy_from_slice(&from[streamed..]);
}

/// Copies a leading part, and returns its length.
#[cfg(target_arch = "x86_64")]
fn stream_lines(from: &[u8], to: &mut [u8]) -> usize {
    use std::arch::x86_64::*;

    const LINE: usize = 64;
    /// The processor's own prefetching stops at the end of each page.
    const AHEAD: usize = 4096;
    if to.as_ptr().align_offset(LINE) != 0 {
        return 0;
    }
    let ((from, _), (to, _)) = (from.as_chunks::<LINE>(), to.as_chunks_mut::<LINE>());
    // SAFETY: each access lies within its line, and the destination's lines are aligned. A prefetch
    // may name any address. The fence orders the stores before any later access.
    unsafe {
        for (from, to) in from.iter().zip(to.iter_mut()) {
            _mm_prefetch::<_MM_HINT_T1>(from.as_ptr().wrapping_add(AHEAD).cast());
            let (from, to) = (from.as_ptr().cast::<__m128i>(), to.as_mut_ptr().cast::<__m128i>());
            for part in 0..LINE / size_of::<__m128i>() {
                _mm_stream_si128(to.add(part), _mm_loadu_si128(from.add(part)));
            }
        }
        _mm_sfence();
    }
    from.len().min(to.len()) * LINE
}

#[cfg(not(target_arch = "x86_64"))]
fn stream_lines(_from: &[u8], _to: &mut [u8]) -> usize {
    0
}
