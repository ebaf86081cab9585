//! Finds the source's line for an instruction of a checked module.

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};

use crate::cxx::{headers, toolchain};
use crate::elf;
use crate::program::Loaded;

/// The innermost line of the user's that led to a call, by its return address from the module's start.
pub fn line_of(program: &Loaded, site: u32) -> Option<(String, u32)> {
    let image = elf::parse(program.checked_image.as_ref()?).ok()?;
    let section = |id: gimli::SectionId| {
        let data = image.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let context = Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    let call = site.checked_sub(1)?;
    let mut frames = context.find_frames(call.into()).skip_all_loads().ok()?;
    while let Some(frame) = frames.next().ok()? {
        let Some((file, line)) = frame.location.and_then(|at| at.file.zip(at.line)) else {
            continue;
        };
        let relative = file.strip_prefix(toolchain::BUILD_FOLDER);
        let file = relative.map_or(file, |file| file.trim_start_matches('/'));
        if !file.starts_with(headers::FOLDER) && !file.contains("/include/c++/") && line != 0 {
            return Some((file.to_owned(), line));
        }
    }
    None
}
