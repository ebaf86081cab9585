//! The two ways in which the CPU device runs kernels.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, error};

/// How the CPU device runs a module. It prints and parses as `ptx` or `cxx`.
///
/// ```
/// assert_eq!("ptx".parse::<warpline::CpuEngine>()?, warpline::CpuEngine::Ptx);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CpuEngine {
    /// It runs PTX, which NVRTC makes of CUDA C++: interpreted at first, and then as native code.
    Ptx,
    /// It builds CUDA C++ with the system's C++ compiler.
    Cxx,
}

impl fmt::Display for CpuEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Ptx { "ptx" } else { "cxx" })
    }
}

impl FromStr for CpuEngine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.trim().to_ascii_lowercase() {
            "ptx" => Ok(Self::Ptx),
            "cxx" | "c++" => Ok(Self::Cxx),
            _ => Err(error!(InvalidInput, "{text:?} is not an engine: they are `ptx` and `cxx`")),
        }
    }
}
