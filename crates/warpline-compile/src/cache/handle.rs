//! The public view of the cache's folder.

use std::io;
use std::path::Path;

use warpline_types::{Error, Result, error};

use super::folder::Folder;

/// The folder in which compiled kernels are kept.
///
/// ```
/// if let Some(cache) = warpline::KernelCache::current() {
///     println!("{}: {:?}", cache.path().display(), cache.statistics());
/// }
/// ```
#[derive(Clone, Debug)]
pub struct KernelCache(pub(super) Folder);

/// How much a [`KernelCache`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// The compiled sources.
    pub entries: usize,
    /// Their size on disk.
    pub bytes: u64,
    /// The size past which those that were used longest ago are removed.
    pub max_bytes: u64,
}

impl KernelCache {
    /// The cache that compiling uses now. There is none if `WARPLINE_CACHE_DIR` is empty or `off`,
    /// or if it is unset and the user has no home folder.
    pub fn current() -> Option<Self> {
        Folder::choose(std::env::var_os("WARPLINE_CACHE_DIR")).map(Self)
    }

    /// Its folder, which need not exist yet.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Counts its entries.
    ///
    /// # Errors
    /// If the folder cannot be read, or is ignored because another user could write to it.
    pub fn statistics(&self) -> Result<CacheStatistics> {
        let files = self.0.check().and_then(|()| self.0.files()).map_err(|why| self.failed(why))?;
        let entries = files.iter().filter(|file| file.is_finished);
        Ok(CacheStatistics {
            entries: entries.clone().count(),
            bytes: entries.map(|file| file.metadata.len()).sum(),
            max_bytes: self.0.max_bytes,
        })
    }

    /// Removes every entry. The folder and any other files in it stay, and so do the modules that
    /// are loaded.
    ///
    /// # Errors
    /// As [`statistics`](Self::statistics), or if an entry cannot be removed.
    pub fn clear(&self) -> Result<()> {
        self.0.check().and_then(|()| self.0.clear()).map_err(|why| self.failed(why))
    }

    fn failed(&self, why: io::Error) -> Error {
        error!(Io, "cannot use the kernel cache {}: {why}", self.path().display())
    }
}
