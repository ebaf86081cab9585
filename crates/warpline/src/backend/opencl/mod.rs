//! The opencl back end.

use super::Adapter;
use crate::error::{Result, bail};

pub(super) fn adapters() -> Result<Vec<Box<dyn Adapter>>> {
    bail!(Unavailable, "this build has no opencl back end")
}
