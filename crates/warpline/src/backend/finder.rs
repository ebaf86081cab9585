//! Finds and opens vendor libraries at run time.

use std::path::PathBuf;

use crate::error::{Result, bail};

/// A library to look for.
pub(crate) struct Wanted {
    /// What messages call it, such as "the OpenCL loader".
    pub what: &'static str,
    /// The variable that names its file or folder, and ends the search.
    pub variable: &'static str,
    /// Its file names on this system, best first.
    pub names: &'static [&'static str],
    /// How to get it.
    pub advice: &'static str,
}

/// A library that is open, and stays so until the process ends.
pub(crate) struct Found {
    pub library: &'static libloading::Library,
    pub path: PathBuf,
}

/// Opens the best copy of a library.
pub(crate) fn open(wanted: &Wanted) -> Result<Found> {
    let chosen = std::env::var_os(wanted.variable).map(|path| vec![PathBuf::from(path)]);
    for path in chosen.unwrap_or_else(|| wanted.names.iter().map(PathBuf::from).collect()) {
        // SAFETY: a vendor library's initialisers are trusted, as when it is linked.
        if let Ok(library) = unsafe { libloading::Library::new(&path) } {
            return Ok(Found { library: Box::leak(Box::new(library)), path });
        }
    }
    bail!(Unavailable, "{} was not found. {}", wanted.what, wanted.advice)
}
