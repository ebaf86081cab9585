//! A loaded module: its kernels and its variables.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use warpline_compile::scratch::ScratchFile;
use warpline_compile::{Binary, Entry};
use warpline_types::{Result, Signature, bail, error};

use super::{MAX_BLOCK_THREADS, abi, elf, pages};
use crate::check::Reporter;
use crate::cxx::io_error;

/// A module that is loaded, with variables of its own.
pub struct Program(Arc<Loaded>, Option<Arc<Reporter>>);

pub(crate) struct Loaded {
    module: *const abi::Module,
    /// Where the shared object starts.
    pub base: usize,
    /// Its read-only sections, which hold literals.
    pub literals: Vec<Range<usize>>,
    pub globals: Vec<Variable>,
    /// Each address is relative to `Module::thread_storage`, and may wrap.
    pub shared: Vec<Variable>,
    /// The thread-local variables of the prelude, likewise.
    pub built_in: Vec<Variable>,
    /// For a checked module, the file, which has the line of each instruction.
    pub checked_image: Option<Vec<u8>>,
    _library: libloading::Library,
}

// SAFETY: `module` points at constant data of the library, which any thread may use or unload.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

/// A variable that a module defines.
pub struct Variable {
    pub(crate) name: String,
    /// Where it starts.
    pub address: usize,
    /// Its size.
    pub bytes: usize,
    /// `const` or `__constant__`.
    pub constant: bool,
}

impl Variable {
    pub(crate) fn named<'v>(all: &'v [Self], name: &str) -> Result<&'v Self> {
        all.iter().find(|variable| variable.name == name).ok_or_else(|| {
            let names: Vec<_> = all.iter().map(|variable| variable.name.as_str()).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            error!(NotFound, "the module has no variable `{name}`. It has: {names}")
        })
    }
}

/// One kernel. It keeps its program loaded.
pub struct Function {
    pub(crate) program: Arc<Loaded>,
    pub(crate) signature: Signature,
    /// There in checked mode.
    pub(crate) reporter: Option<Arc<Reporter>>,
    index: usize,
}

impl Program {
    /// Loads what [`compile`](crate::compile) made with the same `checked`.
    ///
    /// # Errors
    /// `Io` if the temporary folder cannot hold a file that may be executed.
    pub fn load(binary: &Binary, checked: bool) -> Result<Self> {
        // A file of its own gives each program its own variables.
        let temporary = std::env::temp_dir();
        let file = ScratchFile::new(&temporary, "", &[&binary.image]);
        let file = file.map_err(|why| io_error(&temporary, why))?;
        let unloadable = |why: libloading::Error| {
            let why = std::error::Error::source(&why).map_or(why.to_string(), ToString::to_string);
            error!(Io, "the CPU device could not load a module: {why}. TMPDIR must allow execution")
        };
        // SAFETY: `compile` refused any code that runs on loading or unloading.
        let library = unsafe { libloading::Library::new(file.path()) }.map_err(unloadable)?;
        // SAFETY: the table that `compile` appended defines this symbol as a `Module`.
        let module = unsafe { library.get::<*const abi::Module>(abi::MODULE_SYMBOL) };
        let module = *module.map_err(unloadable)?;

        let image = elf::parse(&binary.image)?;
        let offset_of = |wanted: &str| {
            let found = image.symbols().find(|symbol| elf::name(symbol).ends_with(wanted));
            found.map_or(0, |symbol| symbol.address() as usize)
        };
        let base = module as usize - offset_of(abi::MODULE_SYMBOL);
        let literals = image.sections().filter(is_read_only).map(|section| {
            let start = base + section.address() as usize;
            start..start + section.size() as usize
        });
        let mut loaded = Loaded {
            module,
            base,
            literals: literals.collect(),
            globals: Vec::new(),
            shared: Vec::new(),
            built_in: Vec::new(),
            checked_image: checked.then(|| binary.image.clone()),
            _library: library,
        };
        let anchor = offset_of("__warpline_anchor");
        for symbol in image.symbols().filter(|symbol| symbol.size() > 0) {
            let (list, origin) = match symbol.kind() {
                SymbolKind::Data if !elf::name(&symbol).contains("__warpline") => {
                    (&mut loaded.globals, base)
                }
                SymbolKind::Tls if elf::is_shared(&symbol) => {
                    (&mut loaded.shared, anchor.wrapping_neg())
                }
                SymbolKind::Tls => (&mut loaded.built_in, anchor.wrapping_neg()),
                _ => continue,
            };
            let section =
                symbol.section_index().and_then(|index| image.section_by_index(index).ok());
            list.push(Variable {
                name: elf::variable_name(&symbol),
                address: origin.wrapping_add(symbol.address() as usize),
                bytes: symbol.size() as usize,
                constant: section.is_some_and(|section| {
                    is_read_only(&section) || section.name() == Ok(elf::CONSTANT_SECTION)
                }),
            });
        }
        Ok(Self(Arc::new(loaded), None))
    }

    /// Says where a checked module's findings go. Its kernels cannot be asked for before.
    pub fn report_to(&mut self, reporter: Reporter) {
        self.1 = Some(Arc::new(reporter));
    }
}

fn is_read_only<'d>(section: &impl ObjectSection<'d>) -> bool {
    matches!(section.name(), Ok(".rodata" | ".data.rel.ro"))
}

impl Loaded {
    pub fn module(&self) -> &abi::Module {
        // SAFETY: the library is loaded as long as `self` lives.
        unsafe { &*self.module }
    }

    fn kernels(&self) -> &[abi::Kernel] {
        // SAFETY: the table has this many rows, and lives as long as the library.
        unsafe { std::slice::from_raw_parts(self.module().kernels, self.module().count) }
    }
}

/// # Safety
/// `text` points at a C string.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

impl Program {
    /// The kernel of one of its binary's entries.
    pub fn function(&self, entry: &Entry) -> Result<Function> {
        // SAFETY: each row's symbol is a string literal.
        let is_wanted = |kernel: &abi::Kernel| unsafe { string(kernel.symbol) } == entry.symbol;
        let Some(index) = self.0.kernels().iter().position(is_wanted) else {
            bail!(NotFound, "the module has no kernel `{}`", entry.signature.name);
        };
        let refusal = self.0.kernels()[index].refusal;
        if !refusal.is_null() {
            // SAFETY: a refusal is a string literal.
            bail!(Unsupported, "{}", unsafe { string(refusal) });
        }
        let (program, signature) = (Arc::clone(&self.0), entry.signature.clone());
        assert_eq!(
            self.1.is_some(),
            self.0.checked_image.is_some(),
            "a checked module needs a reporter"
        );
        Ok(Function { program, signature, reporter: self.1.clone(), index })
    }

    /// Whether it has a variable that kernels may write.
    pub fn writes_variables(&self) -> bool {
        self.0.globals.iter().any(|variable| !variable.constant)
    }

    /// A variable by its name in the source, which the host may write from now on.
    pub fn variable(&self, name: &str) -> Result<&Variable> {
        let variable = Variable::named(&self.0.globals, name)?;
        let &Variable { address, bytes, .. } = variable;
        // SAFETY: the linker keeps code on other pages, and this only adds the right to write.
        if !unsafe { pages::protect(address, bytes, true) } {
            bail!(Unsupported, "the system does not let the host write `{name}`");
        }
        Ok(variable)
    }
}

impl Function {
    pub(crate) fn kernel(&self) -> &abi::Kernel {
        &self.program.kernels()[self.index]
    }

    /// The most threads in one of its blocks.
    pub fn max_block_threads(&self) -> usize {
        match self.kernel().max_threads as usize {
            0 => MAX_BLOCK_THREADS,
            bound => bound.min(MAX_BLOCK_THREADS),
        }
    }

    /// The shared memory that it declares with a fixed size.
    pub fn static_shared_bytes(&self) -> usize {
        self.kernel().static_shared_bytes as usize
    }
}
