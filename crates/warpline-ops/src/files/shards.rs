//! A model in several safetensors files. Its index is a JSON object whose `weight_map` gives the
//! file of each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path};

use serde_json::Value;
use warpline::Result;

use super::{Input, io_error};
use crate::error::{bail, error};

/// As for the header of one file, which lists as many tensors at more length.
const MAX_INDEX_BYTES: u64 = 100_000_000;

/// What is known of the tensors in some files.
pub(super) trait Shard: Default {
    fn has(&self, name: &str) -> bool;

    /// Adds those of the other's tensors that count.
    fn take_from(&mut self, other: Self, counts: impl Fn(&String) -> bool);
}

/// Reads the shards that an index names. `folder` is the index's own, with links not followed: in a
/// model hub's cache each file is a link to elsewhere.
pub(super) fn load<S: Shard>(
    index: &mut Input<impl Read>,
    folder: &Path,
    open: fn(&Path) -> Result<S>,
) -> Result<S> {
    let places = read_index(index)?;
    let files: BTreeSet<&String> = places.values().collect();
    // So that a missing shard is found before gigabytes have been read.
    for file in &files {
        let is_below = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(file).components().all(is_below) {
            bail!(InvalidInput, "the index names the shard `{file}`, which is outside its folder");
        }
        let found = folder.join(file).metadata().map_err(io_error);
        found.map_err(|error| error.about(format_args!("the shard `{file}`")))?;
    }
    let mut model = S::default();
    for file in files {
        let shard = open(&folder.join(file))?;
        if let Some((name, _)) =
            places.iter().find(|&(name, place)| place == file && !shard.has(name))
        {
            bail!(InvalidInput, "the index puts `{name}` in `{file}`, which has no such tensor");
        }
        // Where shards repeat a name, the index decides.
        model.take_from(shard, |name| places.get(name).is_none_or(|place| place == file));
    }
    Ok(model)
}

/// The file of each tensor.
fn read_index(input: &mut Input<impl Read>) -> Result<BTreeMap<String, String>> {
    let bytes = input.take_at_most(MAX_INDEX_BYTES + 1)?;
    if bytes.len() as u64 > MAX_INDEX_BYTES {
        bail!(InvalidInput, "this is JSON, but an index has at most {MAX_INDEX_BYTES} bytes");
    }
    let mut index: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|cause| error!(InvalidInput, "the index is damaged: {cause}"))?;
    let Some(places) = index.get_mut("weight_map") else {
        bail!(
            InvalidInput,
            "this is JSON, but not a sharded model's index: it has no `weight_map`"
        );
    };
    serde_json::from_value(places.take())
        .map_err(|cause| error!(InvalidInput, "the index's `weight_map` is damaged: {cause}"))
}
