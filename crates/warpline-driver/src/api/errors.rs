//! The runtime's last error, and the names of codes.

use std::cell::Cell;
use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use warpline_types::FaultKind;

use super::entry::others;
use super::{Out, calls};
use crate::code::{Code, Refusal, Result};
use crate::protocol::Record;
use crate::report::{self, Fault, Site};

thread_local! {
    static LAST: Cell<i32> = const { Cell::new(0) };
    /// The number of the doubt about a failed launch that the thread has not asked about, or 0.
    static UNREAD: Cell<u64> = const { Cell::new(0) };
}

pub fn remember(code: Code) -> i32 {
    if code != Code::NOT_READY {
        LAST.set(code.0);
    }
    code.0
}

/// Notes a failed launch in `<<<>>>`, which gives the program no status. It counts as a fault until the
/// program asks, as the wrong results that follow often end the process.
pub fn note_unread(kernel: &str, Refusal(code, why): &Refusal) {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    if !report::is_checked() || UNREAD.get() != 0 || why.is_empty() {
        return;
    }
    let name = code.texts(true).map(|[name, _]| name.to_string_lossy()).unwrap_or_default();
    let what = format!("the launch failed with {name}, and the program never asked: {why}");
    let fault = Fault::new(FaultKind::UnreadError, kernel, what)
        .at(&Site::here(), "launched here")
        .with_hint(
            "call `cudaGetLastError` after a launch. `cudaDeviceSynchronize` does not tell of this",
        );
    UNREAD.set(u64::from(std::process::id()) << 32 | COUNT.fetch_add(1, Relaxed));
    fault.into_finding().into_iter().for_each(|it| report::send(&Record::Doubt(UNREAD.get(), it)));
}

extern "C" fn peek() -> i32 {
    if UNREAD.get() != 0 {
        report::send(&Record::Cleared(UNREAD.take()));
    }
    LAST.get()
}

extern "C" fn take() -> i32 {
    peek();
    LAST.take()
}

extern "C" fn runtime_text<const INDEX: usize>(code: i32) -> *const c_char {
    Code(code).texts(true).map_or(c"unrecognized error code", |texts| texts[INDEX]).as_ptr()
}

fn driver_text(code: i32, index: usize, text: Out<*const c_char>) -> Result {
    text.set(std::ptr::null())?;
    text.set(Code(code).texts(false).ok_or(Code::INVALID_VALUE)?[index].as_ptr())
}

others!(
    cudaGetLastError => take,
    cudaPeekAtLastError => peek,
    cudaGetErrorName => runtime_text::<0>,
    cudaGetErrorString => runtime_text::<1>,
);

calls!(
    fn cuGetErrorName(code: i32, text: Out<*const c_char>) {
        driver_text(code, 0, text)
    }
    fn cuGetErrorString(code: i32, text: Out<*const c_char>) {
        driver_text(code, 1, text)
    }
);
