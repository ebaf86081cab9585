//! A file that is being written. Where the system allows, it has no name until it is complete, so a
//! process that is killed leaves nothing behind.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::{Builder, TempPath};

const PREFIX: &str = ".warpline-";

pub struct Draft {
    pub file: File,
    name: Option<TempPath>,
}

impl Draft {
    pub fn new(folder: &Path) -> io::Result<Self> {
        if let Ok(file) = nameless(folder) {
            return Ok(Self { file, name: None });
        }
        let named = Builder::new().prefix(PREFIX).make_in(folder, |path| File::create_new(path))?;
        let (file, name) = named.into_parts();
        Ok(Self { file, name: Some(name) })
    }

    /// Gives it a temporary name in its folder, from which a rename can put it in place.
    pub fn finish(self, folder: &Path) -> io::Result<TempPath> {
        let name = || Builder::new().prefix(PREFIX).make_in(folder, |path| link(&self.file, path));
        self.name.map_or_else(|| Ok(name()?.into_temp_path()), Ok)
    }
}

#[cfg(target_os = "linux")]
fn nameless(folder: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    // `link` needs it.
    Path::new("/proc/self/fd").metadata()?;
    File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder)
}

#[cfg(target_os = "linux")]
fn link(file: &File, path: &Path) -> io::Result<()> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;

    let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let (to, here) = (CString::new(path.as_os_str().as_encoded_bytes())?, libc::AT_FDCWD);
    // SAFETY: both paths are C strings.
    match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn nameless(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
