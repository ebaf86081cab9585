//! A signal that would end this process goes to the program instead, so that the report is still written
//! and the temporary folder removed.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

static PENDING: AtomicI32 = AtomicI32::new(0);

pub fn outlive_children() {
    extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the system passes the signal's facts. A terminal's has reached the program too.
        if unsafe { (*info).si_code } != libc::SI_KERNEL {
            PENDING.store(signal, SeqCst);
        }
    }

    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the type that its flags ask for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // Under `nohup`, the program must go on ignoring it.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = note as *const () as libc::sighandler_t;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// Takes the id of a child that has not been waited for.
pub fn pass_on(child: u32) {
    let signal = PENDING.swap(0, SeqCst);
    if signal != 0 {
        // SAFETY: it touches no memory.
        unsafe { libc::kill(child as libc::pid_t, signal) };
    }
}

/// Such as "signal 11 (Segmentation fault)".
pub fn name(signal: c_int) -> String {
    // SAFETY: it gives a C string for any number, and no other thread calls it.
    let words = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", words.to_string_lossy())
}
