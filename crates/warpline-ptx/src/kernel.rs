//! One kernel with all that it calls, and the layout of its parameters and shared memory.

use std::collections::HashMap;

use warpline_types::{Result, bail};

use crate::addresses::{FUNCTION_STEP, FUNCTIONS, RESERVED_SHARED_BYTES, WITHIN_BLOCK};
use crate::instruction::{Instruction, RegisterKind, Slot};
use crate::text::body::{Operand, Statement};
use crate::text::declaration::Declaration;
use crate::text::lexer::short;
use crate::text::module::{Bounds, Item, Module};
use crate::{MAX_INSTRUCTIONS, decode};

/// The most bytes of a kernel's parameters, as on a GPU.
const MAX_PARAMETER_BYTES: u64 = 32764;

/// What a kernel's code needs to know of the place where it will run.
#[derive(Clone, Copy)]
pub struct Placement {
    /// The address of the module's storage.
    pub storage: u64,
    /// Whether a source file is a library's, so that messages name the line that used it instead.
    pub is_library: fn(&str) -> bool,
}

/// A decoded function.
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// The last one never leads to a next.
    pub instructions: Vec<Instruction>,
    /// All that they name.
    pub registers: Vec<RegisterKind>,
    /// Where it finds its arguments, unless it is the kernel.
    pub parameters: Vec<Slot>,
    /// Where it leaves its results.
    pub results: Vec<Slot>,
    /// The local memory of its frame.
    pub local_bytes: u32,
    /// The alignment of that.
    pub local_alignment: u32,
    /// What it declares as `.local`.
    pub arrays: Vec<Slot>,
    /// Where the variables start that a compiler has put into the first of those.
    pub variables: Vec<u32>,
    /// The register that holds the top of the stack, if the function moves it.
    pub stack_top: Option<u32>,
}

/// A decoded kernel.
#[derive(Default)]
pub struct Kernel {
    /// The kernel comes first. A function that only an indirect call can reach may have failed.
    pub functions: Vec<Result<Function>>,
    /// The index among those of each function of the module that is there.
    indices: HashMap<usize, usize>,
    /// Where each parameter lies.
    pub parameters: Vec<Slot>,
    /// The symbol and the place of each shared variable.
    pub shared_variables: Vec<(String, Slot)>,
    /// The size of the shared variables.
    pub static_shared_bytes: u64,
    /// The alignment of the dynamic shared memory.
    dynamic_alignment: u64,
    /// Whether it asks for the shared memory that is reserved for libraries.
    pub uses_reserved_shared: bool,
    /// Whether it has an atomic or a fence whose scope includes the host.
    pub has_system_scope: bool,
    /// What it asks of its launches.
    pub bounds: Bounds,
}

impl Kernel {
    /// The index of the function that has this address.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(FUNCTIONS).filter(|it| it % FUNCTION_STEP == 0)?;
        let index = self.indices.get(&usize::try_from(offset / FUNCTION_STEP).ok()?)?;
        Some(*index).filter(|&index| index != 0)
    }

    /// Where the dynamic shared memory starts in a block.
    pub fn dynamic_shared_offset(&self) -> u64 {
        (RESERVED_SHARED_BYTES + self.static_shared_bytes).next_multiple_of(self.dynamic_alignment)
    }
}

/// What the functions of a kernel share while they are decoded.
pub(crate) struct Linker<'m> {
    pub module: &'m Module,
    pub placement: Placement,
    pub kernel: Kernel,
    /// The module's index of each function that is needed.
    wanted: Vec<usize>,
    /// The offset of each shared variable of the module that is used.
    shared: HashMap<usize, u32>,
    pub calls_indirectly: bool,
    /// How many more instructions there may be.
    pub room: usize,
}

impl Linker<'_> {
    /// The kernel's index for one of the module's functions, which will be decoded.
    pub fn want(&mut self, function: usize) -> usize {
        *self.kernel.indices.entry(function).or_insert_with(|| {
            self.wanted.push(function);
            self.wanted.len() - 1
        })
    }

    /// Finds room for a shared variable. One of the module comes with its index there.
    pub fn place_shared(&mut self, variable: &Declaration, index: Option<usize>) -> Result<u32> {
        if let Some(&offset) = index.and_then(|index| self.shared.get(&index)) {
            return Ok(offset);
        }
        let end = RESERVED_SHARED_BYTES + self.kernel.static_shared_bytes;
        let offset = end.next_multiple_of(variable.alignment);
        if offset + variable.bytes > WITHIN_BLOCK {
            bail!(Compile, "`{}` is far larger than shared memory", short(&variable.name));
        }
        self.kernel.static_shared_bytes = offset + variable.bytes - RESERVED_SHARED_BYTES;
        let slot = Slot { offset: offset as u32, bytes: variable.bytes as u32 };
        self.kernel.shared_variables.push((variable.name.clone(), slot));
        self.shared.extend(index.map(|index| (index, offset as u32)));
        Ok(offset as u32)
    }

    pub fn align_dynamic_shared(&mut self, alignment: u64) {
        self.kernel.dynamic_alignment = self.kernel.dynamic_alignment.max(alignment);
    }

    fn decode_wanted(&mut self, must_succeed: bool) -> Result<()> {
        while let Some(&index) = self.wanted.get(self.kernel.functions.len()) {
            match decode::function(self, index) {
                Err(error) if must_succeed || self.room == 0 => return Err(error),
                outcome => self.kernel.functions.push(outcome),
            }
        }
        Ok(())
    }
}

impl Module {
    /// Decodes the kernel that has this symbol.
    ///
    /// # Errors
    /// With the line and the instruction: `Compile` if the kernel or a function that it calls is
    /// malformed, and `Unsupported` if it needs something that is not implemented.
    pub fn link(&self, symbol: &str, placement: Placement) -> Result<Kernel> {
        let header = |index: usize| &self.functions[index];
        let index = match self.items.get(symbol) {
            Some(&Item::Function(index)) if header(index).is_kernel => index,
            _ => bail!(NotFound, "{} has no kernel `{symbol}`", self.name),
        };
        let bounds = header(index).bounds;
        let mut kernel = Kernel { bounds, dynamic_alignment: 16, ..Kernel::default() };
        let mut end = 0u64;
        for Declaration { alignment, bytes, line, .. } in &header(index).parameters {
            let offset = end.next_multiple_of(*alignment);
            end = offset + bytes;
            if end > MAX_PARAMETER_BYTES {
                let (name, most) = (&self.name, MAX_PARAMETER_BYTES);
                bail!(Compile, "{name}:{line}: the parameters have more than {most} bytes");
            }
            kernel.parameters.push(Slot { offset: offset as u32, bytes: *bytes as u32 });
        }
        let mut linker = Linker {
            module: self,
            placement,
            kernel,
            wanted: Vec::new(),
            shared: HashMap::new(),
            calls_indirectly: false,
            room: MAX_INSTRUCTIONS,
        };
        linker.want(index);
        linker.decode_wanted(true)?;
        if linker.calls_indirectly {
            self.each_address_taken(&mut |name| match self.items.get(name) {
                Some(&Item::Function(index)) if !header(index).is_kernel => {
                    linker.want(index);
                }
                _ => {}
            });
            linker.decode_wanted(false)?;
        }
        Ok(linker.kernel)
    }

    /// Visits the names whose addresses any part of the module can make, and some others.
    fn each_address_taken(&self, visit: &mut dyn FnMut(&str)) {
        let initial = self.variables.iter().flat_map(|it| &it.declaration.initial.addresses);
        initial.for_each(|address| visit(&address.of));
        // A body that is malformed never runs.
        for body in self.functions.iter().filter_map(|it| self.body(it.body?).ok()) {
            for (_, statement) in body {
                if let Statement::Instruction(written) = statement
                    && written.opcode != "call"
                    && let Some(Operand::Name(name)) = written.operands.get(1)
                {
                    visit(name.text);
                }
            }
        }
    }
}
