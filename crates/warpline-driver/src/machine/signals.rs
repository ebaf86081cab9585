//! Explains the host's accesses that raise a signal: to guarded pages, to a device's memory, and to pinned
//! or managed memory that has been freed.
//!
//! Such an access is in the program's own code or in a function such as `memcpy`, so the handler may
//! allocate and take this library's locks.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use warpline_types::FaultKind;

use super::addresses::OF_DEVICES;
use super::memory;
use crate::report::{Fault, Site};
use crate::watch::guards;

const SUBJECT: &str = "the host";

static EARLIER: OnceLock<libc::sigaction> = OnceLock::new();

pub fn install() {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that its flag asks for.
    unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSEGV, &action, &mut earlier);
        EARLIER.get_or_init(|| earlier);
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes the facts of a segmentation fault.
    let (address, is_sent) = unsafe { ((*info).si_addr() as usize, (*info).si_code <= 0) };
    if !is_sent && super::process::require_start().is_ok() && explain(address) {
        return;
    }
    let Some(earlier) = EARLIER.get() else { return };
    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: a handler that takes only the signal's number ignores the other arguments. With the
    // system's action back in place, the access fails again and ends the process.
    unsafe {
        if [libc::SIG_DFL, libc::SIG_IGN].contains(&earlier.sa_sigaction) {
            libc::sigaction(signal, earlier, std::ptr::null_mut());
            libc::raise(signal);
        } else {
            std::mem::transmute::<usize, Handler>(earlier.sa_sigaction)(signal, info, context);
        }
    }
}

/// Reports an access if it is CUDA's business, and tells whether it can now be made.
fn explain(address: usize) -> bool {
    let label = memory::nearest(address);
    let place = label.as_ref().map_or("pinned memory".to_owned(), |label| label.byte(address));
    let at_access = |kind, what| Fault::new(kind, SUBJECT, what).at(&Site::trace(), "used here");
    let (fault, can_go_on) = if let Some((deed, is_written)) = guards::take(address) {
        let [own, other] = if is_written { ["uses", "writes"] } else { ["writes", "reads"] };
        let what =
            format!("it {own} {place} without having waited for {}, which {other} that", deed.name);
        let fault = at_access(FaultKind::HostRace, what).at(&deed.site, format!("this {other} it"));
        (
            fault.with_hint("wait first, with `cudaStreamSynchronize` or `cudaDeviceSynchronize`"),
            true,
        )
    } else if label.is_some() && OF_DEVICES.contains(&address) {
        let fault =
            at_access(FaultKind::DevicePointer, format!("it uses {place}, which is on a device"));
        (
            fault.with_hint("copy it with `cudaMemcpy`, or allocate it with `cudaMallocManaged`"),
            false,
        )
    } else if label.as_ref().is_some_and(|label| label.freed.is_some()) {
        (at_access(FaultKind::Freed, format!("it uses {place}, after that was freed")), false)
    } else {
        // Another thread may have ended the guard since.
        return memory::find(address)
            .is_some_and(|it| it.is_hosts() && it.access_from(&it.context) == Some(true));
    };
    fault.about(label.as_ref()).report();
    can_go_on
}
