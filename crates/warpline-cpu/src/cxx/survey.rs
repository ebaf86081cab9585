//! Learns what kernels a source has, and what each can reach, from an unoptimised object file.
//! There each function and variable has a section of its own, so relocations are the call graph.

use std::collections::{HashMap, HashSet};

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SymbolKind};
use warpline_types::Result;

use super::rewrite::PTX_STAND_IN;
use crate::elf::{self, Elf, Symbol};

/// How the variables that point at requested template instances are named. A number follows.
pub(super) const INSTANCE: &str = "__warpline_instance_";

/// The mangled name of `__warpline_kernel<N>`, up to N.
const MARKER: &str = "_Z17__warpline_kernelILj";

#[derive(Debug, Default)]
pub(super) struct Kernel {
    pub symbol: String,
    /// Which of the source's requested instances it is.
    pub instances: Vec<usize>,
    /// From `__launch_bounds__`, or 0.
    pub max_threads: u32,
    pub static_shared_bytes: u64,
    pub waits: bool,
    pub prints: bool,
    /// The first piece of inline PTX that it reaches.
    pub ptx: Option<usize>,
}

struct Graph<'d, 'f> {
    /// What each section refers to.
    targets: HashMap<SectionIndex, Vec<Symbol<'d, 'f>>>,
    /// The bytes of shared memory that a section is.
    shared: HashMap<SectionIndex, u64>,
}

pub(super) fn survey(object: &[u8]) -> Result<Vec<Kernel>> {
    let file = elf::parse(object)?;
    let graph = Graph::of(&file);
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let mut kernels: Vec<_> = functions.filter_map(|function| graph.kernel(&function)).collect();
    kernels.sort_by_key(|(section, _)| section.0);
    for pointer in file.symbols() {
        let Some(Ok(number)) = elf::name(&pointer).strip_prefix(INSTANCE).map(str::parse) else {
            continue;
        };
        let targets = pointer.section_index().map_or(&[][..], |section| graph.targets(section));
        let target = targets.first().and_then(ObjectSymbol::section_index);
        if let Some((_, kernel)) = kernels.iter_mut().find(|(section, _)| Some(*section) == target)
        {
            kernel.instances.push(number);
        }
    }
    Ok(kernels.into_iter().map(|(_, kernel)| kernel).collect())
}

impl<'d, 'f> Graph<'d, 'f> {
    fn of(file: &'f Elf<'d>) -> Self {
        let targets = file.sections().map(|section| {
            let symbols = section.relocations().filter_map(|(_, entry)| match entry.target() {
                RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok(),
                _ => None,
            });
            (section.index(), symbols.collect())
        });
        let shared = file.symbols().filter(elf::is_shared);
        let shared = shared.filter_map(|symbol| Some((symbol.section_index()?, symbol.size())));
        Self { targets: targets.collect(), shared: shared.collect() }
    }

    fn targets(&self, section: SectionIndex) -> &[Symbol<'d, 'f>] {
        self.targets.get(&section).map_or(&[], Vec::as_slice)
    }

    fn kernel(&self, function: &Symbol<'d, 'f>) -> Option<(SectionIndex, Kernel)> {
        let own = function.section_index()?;
        let bound = self.targets(own).iter().find_map(|to| elf::name(to).strip_prefix(MARKER))?;
        let mut kernel = Kernel {
            symbol: elf::name(function).to_owned(),
            max_threads: bound.split('E').next()?.parse().ok()?,
            ..Kernel::default()
        };
        let (mut seen, mut pending) = (HashSet::from([own]), vec![own]);
        while let Some(section) = pending.pop() {
            kernel.static_shared_bytes += self.shared.get(&section).unwrap_or(&0);
            for target in self.targets(section) {
                match elf::name(target) {
                    "__warpline_may_wait" => kernel.waits = true,
                    "printf" | "puts" | "putchar" => kernel.prints = true,
                    name => {
                        let ptx = name.strip_prefix(PTX_STAND_IN).and_then(|n| n.parse().ok());
                        kernel.ptx = kernel.ptx.or(ptx);
                    }
                }
                pending.extend(target.section_index().filter(|&next| seen.insert(next)));
            }
        }
        Some((own, kernel))
    }
}
