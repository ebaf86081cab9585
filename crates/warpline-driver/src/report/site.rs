//! Where in the program a call was made. Lines are looked up only for a report.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use warpline_compile::nvidia::interpreted::is_library_file;

const MAX_FRAMES: usize = 40;
/// Parts of the paths of code that is not the user's.
const OTHERS: [&str; 7] =
    ["/usr/include/", "/include/c++/", "/rustc/", "/.cargo/", "/sysdeps/", "tmpxft_", ".cudafe1."];

/// The return addresses of a thread's calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(Arc<[usize]>);

/// The program or the library that holds an address.
pub fn file_at(address: usize) -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and the name of a file that was found is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(address as _, &mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

impl Site {
    /// That of the running call. Without checks nothing asks for it, so it is empty.
    pub fn here() -> Self {
        if super::is_checked() { Self::trace() } else { Self::default() }
    }

    pub fn trace() -> Self {
        let mut frames = Vec::with_capacity(MAX_FRAMES);
        backtrace::trace(|frame| {
            frames.push(frame.ip() as usize);
            frames.len() < MAX_FRAMES
        });
        Self(frames.into())
    }

    /// The calls from outside the stand-ins, each with its file, from the innermost on.
    pub fn callers(&self) -> impl Iterator<Item = (usize, PathBuf)> {
        let frames = self.0.iter().filter_map(|&address| Some((address, file_at(address)?)));
        frames.filter(|(_, file)| file.parent() != Some(&super::FOLDER))
    }

    /// The user's own line. Without one, the function or the file that made the call.
    pub fn resolve(&self) -> (Option<(String, u32)>, Option<String>) {
        let (mut location, mut function, mut is_after_stub) = (None, None, false);
        let callers = || self.callers().filter(|(_, file)| !file.ends_with("libc.so.6"));
        for (address, _) in callers() {
            backtrace::resolve(address as _, |symbol| {
                let name = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
                // nvcc gives a kernel a function of its own name, which only calls such a stub.
                let is_stub = name.contains("__device_stub_");
                if std::mem::replace(&mut is_after_stub, is_stub) || is_stub || location.is_some() {
                    return;
                }
                let name = warpline_compile::signature::source_name(&name);
                if function.is_none() && !name.is_empty() && !name.starts_with("cuda") {
                    function = Some(format!("`{name}`"));
                }
                let file = symbol.filename().map(|file| file.to_string_lossy().into_owned());
                let is_own = |file: &String| {
                    !is_library_file(file) && !OTHERS.iter().any(|part| file.contains(part))
                };
                location = file.filter(is_own).zip(symbol.lineno());
            });
            if location.is_some() {
                return (location, None);
            }
        }
        (None, function.or_else(|| Some(callers().next()?.1.display().to_string())))
    }
}
