//! The headers that stand in for a CUDA installation. Those of C and C++ come from the system,
//! except for the few that would clash with CUDA's built-in functions.

use std::path::Path;

use super::write;
use crate::backend::cxx;
use crate::error::Result;

/// Where a build keeps them, and so how file names in logs and debug information start.
pub(in crate::backend::cpu) const FOLDER: &str = "warpline-include/";

macro_rules! files {
    ($($name:literal,)*) => { [$(($name, include_str!(concat!("../prelude/", $name)))),*] };
}

/// Headers that must reach the compiler whole.
const WHOLE: &[(&str, &str)] = &files![
    "assert.h",
    "mma.h",
    "warpline/abi.h",
    "warpline/checks.cpp",
    "warpline/entry.h",
    "warpline/keywords.h",
    "warpline/library.h",
    "warpline/prelude.h",
    "warpline/switch.h",
    "warpline/threads.h",
    "warpline/ucontext.cpp",
];

/// Headers whose functions are dropped when nothing mentions them.
const PRUNED: &[(&str, &str)] = &files![
    "math.h",
    "warpline/atomics.h",
    "warpline/conversions.h",
    "warpline/integers.h",
    "warpline/maths.h",
    "warpline/packed.h",
    "warpline/special.h",
    "warpline/vectors.h",
    "warpline/warp.h",
];

/// Headers that are another name for one of the above.
const ALIASES: &[(&str, &str)] = &[("cassert", "assert.h"), ("cmath", "math.h")];

/// Headers whose device code is all built in.
const EMPTY: &[&str] = &[
    "builtin_types.h",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_atomic_functions.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "device_types.h",
    "driver_types.h",
    "math_functions.h",
    "vector_functions.h",
    "vector_types.h",
];

/// Every header, as its name and text.
pub(super) fn all() -> impl Iterator<Item = (String, String)> {
    let given = WHOLE.iter().chain(PRUNED).chain(&[("warpline/probe.h", cxx::PROBE)]);
    let given = given.map(|(name, text)| (name.to_string(), text.to_string()));
    let aliases = ALIASES.iter().map(|(name, to)| (name.to_string(), format!("#include <{to}>\n")));
    let empty = EMPTY.iter().map(|name| (name.to_string(), String::new()));
    given.chain(aliases).chain(empty)
}

/// Writes the headers under a build's folder.
pub(super) fn install(build: &Path) -> Result<()> {
    all().try_for_each(|(name, text)| write(&build.join(FOLDER).join(name), text.as_bytes()))
}

/// Whether `prune` may drop functions from the file that the preprocessor calls `path`.
pub(super) fn is_pruned(path: &str) -> bool {
    path.strip_prefix(FOLDER).is_some_and(|name| PRUNED.iter().any(|(pruned, _)| *pruned == name))
}
