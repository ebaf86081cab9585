use std::mem::MaybeUninit;
pub(super) fn copy(from: &[u8], to: &mut [MaybeUninit<u8>], mode: usize) {
    use std::arch::x86_64::*;
    let len = from.len().min(to.len());
    let (from, to) = (from.as_ptr(), to.as_mut_ptr().cast::<u8>());
    // SAFETY: both have `len` bytes.
    unsafe {
        if mode == 0 || len < 65536 {
            return std::ptr::copy_nonoverlapping(from, to, len);
        }
        let head = to.align_offset(64);
        std::ptr::copy_nonoverlapping(from, to, head);
        let line = |at: usize| {
            let v = [0, 16, 32, 48].map(|o| _mm_loadu_si128(from.add(at + o).cast()));
            for (i, v) in v.into_iter().enumerate() {
                _mm_stream_si128(to.add(at + 16 * i).cast(), v);
            }
        };
        let pages = match mode {
            2 | 5 => 4,
            4 => 8,
            _ => 1,
        };
        let body = (len - head) / (pages * 4096) * (pages * 4096);
        for group in (head..head + body).step_by(pages * 4096) {
            for offset in (0..4096).step_by(64) {
                for page in 0..pages {
                    let at = group + page * 4096 + offset;
                    if mode == 3 || mode == 5 {
                        _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(at + pages * 4096).cast());
                    }
                    line(at);
                }
            }
        }
        _mm_sfence();
        std::ptr::copy_nonoverlapping(
            from.add(head + body),
            to.add(head + body),
            len - head - body,
        );
    }
}
