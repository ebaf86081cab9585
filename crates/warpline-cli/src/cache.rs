//! `warpline cache`.

use warpline::KernelCache;

use crate::failure::Result;
use crate::options::CacheAction;
use crate::print::{self, out};

const OFF: &str = "the cache is off; WARPLINE_CACHE_DIR can name a folder for it";

pub fn cache(action: CacheAction) -> Result<()> {
    match (action, KernelCache::current()) {
        (CacheAction::Clear, Some(cache)) => {
            let held = contents(&cache)?;
            cache.clear()?;
            out!("{}: removed {held}", cache.path().display())
        }
        _ => out!("{}", describe()?),
    }
}

/// Its folder and size, in a line.
pub fn describe() -> warpline::Result<String> {
    let Some(cache) = KernelCache::current() else { return Ok(OFF.to_owned()) };
    let limit = print::size(cache.statistics()?.max_bytes);
    Ok(format!("{}: {} (the limit is {limit})", cache.path().display(), contents(&cache)?))
}

fn contents(cache: &KernelCache) -> warpline::Result<String> {
    let held = cache.statistics()?;
    Ok(format!("{}, {}", print::count(held.entries, "entry", "entries"), print::size(held.bytes)))
}
