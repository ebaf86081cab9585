//! What names mean: scopes, declarations and the special registers.

use std::collections::HashMap;

use warpline_types::Result;

use super::{Decoder, lacking, malformed};
use crate::MAX_LOCAL_BYTES;
use crate::addresses::RESERVED_SHARED_BYTES;
use crate::instruction::{Action, Origin, Register, Slot, Special};
use crate::operation::fast;
use crate::text::body::Name;
use crate::text::declaration::Declaration;
use crate::text::lexer::short;
use crate::text::module::{Item, function_address};
use crate::types::{Space, Type};

#[derive(Default)]
pub(super) struct Scope {
    symbols: HashMap<String, Symbol>,
    /// The registers such as `%r<9>`, by what comes before their numbers.
    families: HashMap<String, Registers>,
    /// The end of the frame's variables before it.
    local_end: u64,
}

pub(super) enum Symbol {
    Registers(Registers),
    Memory(Memory),
    Label(usize),
    Targets(Vec<String>),
}

#[derive(Clone, Copy)]
pub(super) struct Registers {
    declaration: usize,
    pub ty: Type,
    pub lanes: u64,
    count: u64,
}

/// A variable, or a function's address.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub space: Space,
    /// Its address in that space.
    pub address: Origin,
    pub bytes: u64,
    pub element_bytes: u64,
}

pub(super) enum Meaning {
    /// With its number in its family.
    Register(Registers, u64),
    Memory(Memory),
    /// A special register, which has been read.
    Value(Register),
}

impl Memory {
    fn of(declaration: &Declaration, space: Space, address: Origin) -> Self {
        Self {
            space,
            address,
            bytes: declaration.bytes,
            element_bytes: declaration.element_bytes(),
        }
    }

    /// Its place in the frame, if it lies there.
    pub fn slot(self) -> Option<Slot> {
        let Origin::Special(Special::Local(offset)) = self.address else { return None };
        Some(Slot { offset, bytes: self.bytes as u32 })
    }
}

impl Decoder<'_, '_> {
    pub(super) fn open_scope(&mut self, labels: &[(&str, Option<Vec<&str>>)]) -> Result<()> {
        self.scopes.push(Scope { local_end: self.local_end, ..Scope::default() });
        for (name, targets) in labels {
            let symbol = match targets {
                Some(targets) => Symbol::Targets(targets.iter().map(|&it| it.to_owned()).collect()),
                None => Symbol::Label(self.new_label()),
            };
            self.define(name, symbol)?;
        }
        Ok(())
    }

    pub(super) fn close_scope(&mut self) {
        self.local_end = self.scopes.pop().map_or(0, |scope| scope.local_end);
    }

    pub(super) fn define(&mut self, name: &str, symbol: Symbol) -> Result<()> {
        let scope = self.scopes.len() - 1;
        match self.scopes[scope].symbols.insert(name.to_owned(), symbol) {
            Some(_) => malformed(format_args!("`{}` is defined twice", short(name))),
            None => Ok(()),
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<&Symbol> {
        self.scopes.iter().rev().find_map(|scope| scope.symbols.get(name))
    }

    /// Declares a name in the innermost scope, and gives its memory unless it is a register.
    pub(super) fn declare(&mut self, it: &Declaration) -> Result<Option<Memory>> {
        let Some(ty) = it.ty else { return lacking("texture and surface references") };
        let memory = match it.space {
            None if it.bytes != it.element_bytes() => return lacking("arrays of registers"),
            None => {
                self.declarations += 1;
                let (declaration, count) = (self.declarations, it.family.unwrap_or(1));
                let registers = Registers { declaration, ty, lanes: it.lanes, count };
                if let (Some(_), Some(scope)) = (it.family, self.scopes.last_mut()) {
                    scope.families.insert(it.name.clone(), registers);
                    return Ok(None);
                }
                return self.define(&it.name, Symbol::Registers(registers)).map(|()| None);
            }
            Some(Space::Shared) => {
                let offset = self.linker.place_shared(it, None)?;
                Memory::of(it, Space::Shared, Origin::Special(Special::Shared(offset)))
            }
            Some(Space::Local | Space::Parameter) => {
                let slot = self.reserve(it.bytes, it.alignment)?;
                // The room of an inner scope is used again.
                let lasts = it.space == Some(Space::Local) && self.scopes.len() <= 2;
                self.function.arrays.extend(lasts.then_some(slot));
                Memory::of(it, Space::Local, Origin::Special(Special::Local(slot.offset)))
            }
            Some(_) => match self.linker.module.items.get(&it.inner_name(&self.header.name)) {
                Some(&item) => self.of_module(item)?,
                None => return malformed("a parameter is in `.param` or in a register"),
            },
        };
        self.define(&it.name, Symbol::Memory(memory))?;
        Ok(Some(memory))
    }

    pub(super) fn declare_kernel_parameter(&mut self, it: &Declaration, slot: Slot) -> Result<()> {
        let address = Origin::Constant(slot.offset.into());
        self.define(&it.name, Symbol::Memory(Memory::of(it, Space::Parameter, address)))
    }

    /// Takes a part of the frame until the innermost scope ends.
    pub(super) fn reserve(&mut self, bytes: u64, alignment: u64) -> Result<Slot> {
        let offset = self.local_end.next_multiple_of(alignment.max(4));
        self.local_end = offset + bytes;
        if self.local_end > MAX_LOCAL_BYTES {
            let most = MAX_LOCAL_BYTES >> 10;
            return malformed(format_args!(
                "the function has more than {most} KiB of local memory"
            ));
        }
        let function = &mut self.function;
        function.local_bytes = function.local_bytes.max(self.local_end as u32);
        function.local_alignment = function.local_alignment.max(alignment as u32);
        Ok(Slot { offset: offset as u32, bytes: bytes as u32 })
    }

    pub(super) fn resolve(&mut self, name: &Name<'_>) -> Result<Meaning> {
        let text = name.text;
        let first_digit = text.trim_end_matches(|it: char| it.is_ascii_digit()).len();
        for scope in self.scopes.iter().rev() {
            // The last digits of a family's own name look like the first of the number.
            for split in first_digit.max(text.len().saturating_sub(20))..text.len() {
                if let Some(&family) = scope.families.get(&text[..split])
                    && let Some(number) = text[split..].parse().ok().filter(|&it| it < family.count)
                {
                    return Ok(Meaning::Register(family, number));
                }
            }
            match scope.symbols.get(text) {
                Some(&Symbol::Registers(registers)) => return Ok(Meaning::Register(registers, 0)),
                Some(&Symbol::Memory(memory)) => return Ok(Meaning::Memory(memory)),
                Some(_) => return malformed(format_args!("`{}` is a label", short(text))),
                None => {}
            }
        }
        match self.linker.module.items.get(text) {
            Some(&item) => self.of_module(item).map(Meaning::Memory),
            None => match self.special_register(text, name.part) {
                Some(register) => Ok(Meaning::Value(register)),
                None => malformed(format_args!("`{}` is not declared", short(text))),
            },
        }
    }

    fn of_module(&mut self, item: Item) -> Result<Memory> {
        let index = match item {
            Item::Variable(index) => index,
            Item::Function(index) => {
                let address = Origin::Constant(function_address(index));
                return Ok(Memory { space: Space::Global, address, bytes: 0, element_bytes: 0 });
            }
        };
        let variable = &self.linker.module.variables[index];
        let declaration = &variable.declaration;
        let address = match declaration.space {
            _ if declaration.ty.is_none() => return lacking("texture and surface references"),
            Some(Space::Shared) if declaration.bytes == 0 => {
                self.linker.align_dynamic_shared(declaration.alignment);
                Origin::Special(Special::DynamicShared)
            }
            Some(Space::Shared) => Origin::Special(Special::Shared(
                self.linker.place_shared(declaration, Some(index))?,
            )),
            _ if variable.is_external => {
                let name = short(variable.symbol());
                return malformed(format_args!("`{name}` is declared, but not defined"));
            }
            _ => {
                let at = |is_generic| variable.address(self.linker.placement.storage, is_generic);
                Origin::Special(Special::Variable(at(false), at(true)))
            }
        };
        Ok(Memory::of(declaration, declaration.space.unwrap_or(Space::Global), address))
    }

    /// One of the registers behind a name. A vector has one for each lane, and 128 bits take two.
    pub(super) fn register(&mut self, registers: Registers, number: u64, part: usize) -> Register {
        let key = (registers.declaration, number, part);
        if let Some(&register) = self.named.get(&key) {
            return register;
        }
        let register = self.new_register(registers.ty.is_wide(), Origin::Written, false);
        self.named.insert(key, register);
        register
    }

    fn special_register(&mut self, name: &str, part: Option<&str>) -> Option<Register> {
        let name = name.strip_prefix('%')?;
        let axis = part.map(|part| ["x", "y", "z", "w"].iter().position(|it| *it == part));
        let special = match (name, axis) {
            (_, Some(Some(3))) => return Some(self.word(0)),
            ("tid", Some(axis)) => Special::ThreadIndex(axis?),
            ("ntid", Some(axis)) => Special::BlockSize(axis?),
            ("ctaid", Some(axis)) => Special::BlockIndex(axis?),
            ("nctaid", Some(axis)) => Special::GridSize(axis?),
            ("clusterid", Some(axis)) => Special::ClusterIndex(axis?),
            ("nclusterid", Some(axis)) => Special::Clusters(axis?),
            ("cluster_ctaid", Some(axis)) => Special::IndexInCluster(axis?),
            ("cluster_nctaid", Some(axis)) => Special::ClusterSize(axis?),
            (_, Some(_)) => return None,
            ("cluster_ctarank", _) => Special::RankInCluster,
            ("cluster_nctarank", _) => Special::BlocksInCluster,
            ("is_explicit_cluster", _) => Special::HasClusters,
            ("laneid", _) => Special::Lane,
            ("warpid", _) => Special::Warp,
            ("smid", _) => Special::Processor,
            ("nsmid", _) => Special::Processors,
            ("dynamic_smem_size", _) => Special::DynamicSharedBytes,
            ("total_smem_size" | "aggr_smem_size", _) => Special::SharedBytes,
            ("gridid", _) => return Some(self.special(true, Special::LaunchNumber)),
            _ => return self.derived_register(name),
        };
        Some(self.special(false, special))
    }

    fn derived_register(&mut self, name: &str) -> Option<Register> {
        if let Some(relation) = name.strip_prefix("lanemask_") {
            let operation = match relation {
                "eq" => fast!(|lane: u32| -> u32 { 1 << (lane & 31) }),
                "lt" => fast!(|lane: u32| -> u32 { !(!0 << (lane & 31)) }),
                "le" => fast!(|lane: u32| -> u32 { !(!1 << (lane & 31)) }),
                "ge" => fast!(|lane: u32| -> u32 { !0 << (lane & 31) }),
                "gt" => fast!(|lane: u32| -> u32 { !1 << (lane & 31) }),
                _ => return None,
            };
            let lane = self.special(false, Special::Lane);
            return Some(self.compute(operation, &[lane]));
        } else if let Some(which) = name.strip_prefix("reserved_smem_offset_") {
            self.linker.kernel.uses_reserved_shared = true;
            let offset = match which {
                "begin" | "0" => 0,
                "1" => 64,
                "end" | "cap" => RESERVED_SHARED_BYTES as u32,
                _ => return None,
            };
            return Some(self.special(false, Special::Shared(offset)));
        }
        let is_counter = |prefix| {
            let number = name.strip_prefix(prefix).map(|it| it.trim_end_matches("_64"));
            number.is_some_and(|it| it.parse::<u8>().is_ok_and(|number| number < 32))
        };
        let whole = match name.trim_end_matches("_lo").trim_end_matches("_hi") {
            // Nanoseconds stand in for cycles.
            "clock" | "clock64" | "globaltimer" => self.results(Action::Clock, &[], 1, true)[0],
            // `cooperative_groups/details/driver_abi.h` reads the two halves of the address here.
            "envreg1" | "envreg2" => self.special(true, Special::GridWorkspace),
            "nwarpid" => self.word(64),
            _ if name == "current_graph_exec" || is_counter("envreg") || is_counter("pm") => {
                self.word(0)
            }
            _ => return None,
        };
        let is_upper = name.ends_with("_hi") || name == "envreg1";
        Some(if is_upper { self.shift_right(whole, 32) } else { whole })
    }
}
