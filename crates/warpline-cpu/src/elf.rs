//! Reads and adjusts the files that the compiler makes, which are 64-bit little-endian ELF.

use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind, elf};
use warpline_compile::signature;
use warpline_types::{Result, bail, error};

pub(super) type Elf<'d> = ElfFile64<'d, LittleEndian>;
pub(super) type Symbol<'d, 'f> = ElfSymbol64<'d, 'f, LittleEndian>;

/// The ABI tag of the references that stand for `extern __shared__` variables.
pub(super) const DYNAMIC_TAG: &str = "__warpline_dynamic";

/// The section of `__constant__` variables.
pub(super) const CONSTANT_SECTION: &str = "warpline_constant";

pub(super) fn parse(bytes: &[u8]) -> Result<Elf<'_>> {
    Elf::parse(bytes).map_err(|why| error!(Compile, "the compiler's output is unreadable: {why}"))
}

pub(super) fn name<'d>(symbol: &Symbol<'d, '_>) -> &'d str {
    symbol.name().unwrap_or_default()
}

/// Whether a symbol is a `__shared__` variable: thread-local, and neither ours nor the compiler's.
pub(super) fn is_shared(symbol: &Symbol<'_, '_>) -> bool {
    const BUILT_IN: [&str; 5] = ["threadIdx", "blockIdx", "blockDim", "gridDim", "__tls_guard"];
    let name = name(symbol);
    symbol.kind() == SymbolKind::Tls
        && !name.starts_with("_ZGV")
        && !name.contains("__warpline")
        && !BUILT_IN.contains(&&*variable_name(symbol))
}

/// What the source calls a variable, with its namespace or function.
pub(super) fn variable_name(symbol: &Symbol<'_, '_>) -> String {
    // A compiler's suffix, such as `.0`, is no part of a mangled name.
    signature::source_name(name(symbol).split('.').next().unwrap_or_default())
}

/// Fails if loading or unloading the module would run any of its code.
///
/// The sanitizer gives a checked module one constructor. It has nothing to do, and is taken out.
pub(super) fn refuse_load_time_code(image: &mut [u8], checked: bool) -> Result<()> {
    let file = parse(image)?;
    let indirect = file.symbols().any(|s| s.elf_symbol().st_type() == elf::STT_GNU_IFUNC);
    let dynamic = file.section_by_name(".dynamic").and_then(|section| section.file_range());
    let (start, size) = dynamic.unwrap_or_default();
    let Some(table) =
        image.get_mut(start as usize..).and_then(|rest| rest.get_mut(..size as usize))
    else {
        bail!(Compile, "the compiler's output has no dynamic section");
    };
    let mut runs_code = indirect || table.is_empty();
    for entry in table.chunks_exact_mut(16) {
        let (tag, value) = (word(entry, 0) as i64, word(entry, 8));
        match elf::DynamicTag(tag) {
            elf::DT_INIT_ARRAYSZ if checked && value <= 8 => entry[8..].fill(0),
            elf::DT_INIT_ARRAYSZ | elf::DT_FINI_ARRAYSZ | elf::DT_PREINIT_ARRAYSZ => {
                runs_code |= value != 0;
            }
            elf::DT_INIT | elf::DT_FINI => runs_code = true,
            _ => {}
        }
    }
    if runs_code {
        bail!(
            Compile,
            "it has code that would run when it is loaded: a global variable with a constructor, \
             a destructor or an initialiser that is not constant, or a `constructor`, \
             `destructor` or `ifunc` attribute. CUDA allows none of these"
        );
    }
    Ok(())
}

/// Leaves unused room after each shared or zeroed variable of an object file, so that an overrun
/// does not land in the next one.
pub(super) fn space_variables(mut object: Vec<u8>) -> Result<Vec<u8>> {
    const SIZE_FIELD: usize = std::mem::offset_of!(elf::SectionHeader64<LittleEndian>, sh_size);
    let file = parse(&object)?;
    let headers = file.elf_header().e_shoff.get(LittleEndian) as usize;
    let takes_no_bytes =
        |kind| matches!(kind, SectionKind::UninitializedTls | SectionKind::UninitializedData);
    let sections = file.sections().filter(|section| takes_no_bytes(section.kind()));
    let sizes: Vec<_> = sections.map(|section| (section.index().0, section.size())).collect();
    // Each thread that runs the module clears all of its shared variables.
    let share = (4 << 20) / sizes.len().max(1) as u64;
    for (index, size) in sizes {
        let at = headers + index * size_of::<elf::SectionHeader64<LittleEndian>>() + SIZE_FIELD;
        let spaced = size + size.max(share).clamp(1 << 10, 64 << 10);
        object[at..at + 8].copy_from_slice(&spaced.to_le_bytes());
    }
    Ok(object)
}

fn word(bytes: &[u8], at: usize) -> u64 {
    bytes[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}
