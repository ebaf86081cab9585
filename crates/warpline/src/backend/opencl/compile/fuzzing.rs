//! This folder's parsers, for [`crate::fuzzing`].

use super::portable;
use super::unit::Unit;
use crate::backend::Entry;
use crate::error::Result;
use crate::kernel::text::lines;
use crate::{Language, Source};

pub(crate) fn spirv(bytes: &[u8]) -> Result<Vec<Entry>> {
    super::spirv::entries(bytes)
}

/// Prepares a source for the driver, and takes its text for the driver's log too.
pub(crate) fn text(source: &Source) {
    if source.language == Language::Portable {
        assert_eq!(lines(&portable::rewrite(&source.code)), lines(&source.code));
    }
    if let Ok(unit) = Unit::new(source) {
        unit.clean(&String::from_utf8_lossy(&source.code));
    }
}
