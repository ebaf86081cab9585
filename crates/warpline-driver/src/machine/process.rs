//! The start and the end of a process's use of CUDA, and its kernels' output.

use std::collections::BTreeMap;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use warpline_sys::sync::Mutex;
use warpline_types::FaultKind;

use super::array::Array;
use super::handles::Object;
use super::memory::{self, Kind};
use super::{schedule, signals};
use crate::code::{Code, Result};
use crate::protocol::Record;
use crate::report::{self, Fault, Site};

static START: Once = Once::new();
/// As on a GPU, a child of `fork` cannot go on with its parent's use.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
/// Set by a library that keeps memory in a pool until the process ends.
pub static KEEPS_MEMORY: AtomicBool = AtomicBool::new(false);
static LAUNCHES: AtomicU64 = AtomicU64::new(0);
static OUTPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

pub fn start() {
    extern "C" fn note_fork() {
        IS_FORKED.store(true, SeqCst);
    }
    START.call_once(|| {
        // SAFETY: the handler only sets a flag.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        if report::is_checked() {
            signals::install();
        }
    });
}

pub fn require_start() -> Result {
    Code::NOT_INITIALIZED.unless(START.is_completed() && !IS_FORKED.load(SeqCst))
}

/// Tells the user of something that is not simulated, and gives the code for that.
pub fn lacks(what: &str) -> Code {
    report::note(format!("not supported: {what}"));
    Code::NOT_SUPPORTED
}

/// The first is told at once, in case the process is killed.
pub fn count_launch() {
    if LAUNCHES.fetch_add(1, SeqCst) == 0 {
        report::send(&Record::Launches(1));
    }
}

pub fn print(text: &[u8]) {
    OUTPUT.lock().extend_from_slice(text);
}

/// As on a GPU, what kernels print joins the program's output when the host has waited for them.
pub fn flush_output() {
    let text = std::mem::take(&mut *OUTPUT.lock());
    if !text.is_empty() {
        // SAFETY: the pointer and the length are the text's, and `stdout` is C's own.
        unsafe {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
            libc::fflush(stdout);
        }
    }
}

/// The loader calls this after the program's own destructors, which may still free memory.
#[used]
#[unsafe(link_section = ".fini_array")]
static END: extern "C" fn() = end;

extern "C" fn end() {
    if require_start().is_err() {
        return;
    }
    if report::is_checked() {
        schedule::settle();
    }
    flush_output();
    report::send(&Record::Launches(LAUNCHES.load(SeqCst).saturating_sub(1)));
    if report::is_checked() && !KEEPS_MEMORY.load(SeqCst) {
        report_leaks();
    }
}

fn report_leaks() {
    let is_owned =
        |kind: &Kind| matches!(kind, Kind::Device | Kind::Pooled(_) | Kind::Managed | Kind::Pinned);
    // After a failure nothing can be freed.
    let blocks = memory::all(|it| is_owned(&it.kind) && it.context.health().is_ok());
    let blocks = blocks.iter().filter(|it| it.state.lock().freed.is_none());
    let arrays = Array::handles().list();
    let arrays = arrays.iter().filter_map(|(_, it)| Some((it.origin.as_ref()?, it.bytes)));
    let all = blocks.map(|it| (it.call, &it.made, it.bytes));
    let mut by_site = BTreeMap::<(&Site, &str), [usize; 2]>::new();
    for (call, site, bytes) in all.chain(arrays.map(|((call, site), bytes)| (*call, site, bytes))) {
        let [count, sum] = by_site.entry((site, call)).or_default();
        (*count, *sum) = (*count + 1, *sum + bytes);
    }
    for ((site, call), [count, bytes]) in by_site {
        let what = match count {
            1 => format!("an allocation of {bytes} bytes was never freed"),
            _ => format!("{count} allocations, of {bytes} bytes in all, were never freed"),
        };
        Fault::new(FaultKind::Leak, call, what).at(site, "made here").warning().report();
    }
}
