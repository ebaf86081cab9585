//! Code: images, the libraries that hold them for all contexts, and the modules of one context.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use warpline_compile::nvidia::interpreted::LATEST;
use warpline_compile::{Language, Source, image, signature};
use warpline_cpu::check::Reporter;
use warpline_cpu::ptx::Program;
use warpline_ptx::MAX_TEXT_BYTES;
use warpline_sys::sync::Mutex;
use warpline_types::{Error, ErrorKind};

use super::context::Context;
use super::handles::{self, Object, object};
use super::kernel::Kernel;
use super::memory::{self, Block, Kind};
use crate::code::{Code, Refusal, Result};
use crate::report::{self, CHECKER};

/// PTX, and what messages call it.
#[derive(Clone)]
pub struct Image {
    pub name: String,
    pub text: Arc<[u8]>,
}

fn refusal(code: Code) -> impl Fn(Error) -> Refusal {
    move |why| {
        Refusal(
            if why.kind() == ErrorKind::OutOfMemory { Code::OUT_OF_MEMORY } else { code },
            why.to_string(),
        )
    }
}

/// Tells the user that some code cannot run.
pub fn lacks_ptx(name: &str) -> Refusal {
    let text = format!(
        "{name} has machine code but no PTX, so its kernels cannot run here. Build it with nvcc's \
         `-arch=compute_90`, or in CMake with `CMAKE_CUDA_ARCHITECTURES=90-virtual`. With NVRTC, load \
         what `nvrtcGetPTX` gives"
    );
    report::refuse(text.clone());
    Refusal(Code::NO_BINARY, text)
}

impl Image {
    /// The PTX in some bytes, unless they are only machine code.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Option<Self>, Refusal> {
        let text = match image::format(bytes) {
            Language::Cubin => return Ok(None),
            Language::Fatbin => match image::ptx_of_fatbin(bytes, LATEST, MAX_TEXT_BYTES) {
                Err(why) if why.kind() == ErrorKind::Unsupported => return Ok(None),
                text => text.map_err(refusal(Code::INVALID_IMAGE))?.into(),
            },
            _ if bytes.windows(8).any(|word| word == b".version") => bytes.into(),
            _ => {
                return Err(Refusal(
                    Code::INVALID_IMAGE,
                    format!("{name} is not PTX, a cubin or a fatbin"),
                ));
            }
        };
        Ok(Some(Self { name: format!("the PTX of {name}"), text }))
    }

    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Refusal> {
        Self::read(name, bytes)?.ok_or_else(|| lacks_ptx(name))
    }

    pub fn link(parts: &[Self]) -> Result<Self, Refusal> {
        let name = parts
            .first()
            .ok_or(Refusal(Code::INVALID_VALUE, "there is nothing to link".into()))?
            .name
            .clone();
        let parts: Vec<_> = parts.iter().map(|part| (&*part.name, &*part.text)).collect();
        let text = warpline_ptx::join(&parts).map_err(refusal(Code::INVALID_PTX))?;
        Ok(Self { name, text: text.into_bytes().into() })
    }

    /// Refuses it if it calls a function that neither it nor a driver defines.
    pub fn complete(self) -> Result<Self, Refusal> {
        let module = self.parse()?;
        let is_drivers =
            |name: &str| name.starts_with("__") || ["vprintf", "malloc", "free"].contains(&name);
        match module
            .undefined_functions()
            .find(|name| !is_drivers(name))
            .map(signature::source_name)
        {
            Some(name) => Err(Refusal(Code::INVALID_PTX, format!("`{name}` is not defined"))),
            None => Ok(self),
        }
    }

    fn parse(&self) -> Result<warpline_ptx::Module, Refusal> {
        warpline_ptx::Module::parse(&self.name, &self.text).map_err(refusal(Code::INVALID_PTX))
    }
}

pub struct Module {
    pub handle: usize,
    program: Arc<Program>,
    /// `None` for the home of a library's managed variables, which outlives all contexts.
    context: Option<usize>,
    /// The handles of those that have been asked for.
    kernels: Mutex<HashMap<String, usize>>,
    variables: HashMap<String, Arc<Block>>,
}

object!(Module, "module", INVALID_HANDLE);

impl Module {
    pub fn load(image: &Image) -> Result<Arc<Self>, Refusal> {
        Self::load_with(image, &[], false)
    }

    /// `borrowed` are another module's variables, which take the place of its own.
    fn load_with(
        image: &Image,
        borrowed: &[(String, Arc<Block>)],
        is_home: bool,
    ) -> Result<Arc<Self>, Refusal> {
        let places: Vec<_> =
            borrowed.iter().map(|(symbol, block)| (&**symbol, block.address)).collect();
        let context = Context::current()?;
        let mut program = Program::of_text(&image.name, &image.text, &places)
            .map_err(refusal(Code::INVALID_PTX))?;
        if report::is_checked() {
            let source = Source::new(Language::Ptx, &image.text).with_name(&image.name);
            program.report_to(Reporter::new(&CHECKER, &source));
        }
        let program = Arc::new(program);
        let block = |variable: &warpline_ptx::Variable| {
            let range = program.symbol(variable.symbol()).filter(|range| !range.is_empty())?;
            let (name, is_constant) =
                (signature::source_name(variable.symbol()), variable.is_constant());
            let kind = Kind::Variable { name, is_constant, _program: Arc::clone(&program) };
            let block = Block::new(&context, kind, range.clone(), range.start);
            Some((variable.symbol().to_owned(), memory::add(block)))
        };
        let variables = program.module().variables().filter_map(block).collect();
        let (handle, context) = (handles::fresh(), Some(context.serial).filter(|_| !is_home));
        let module =
            Arc::new(Self { handle, program, context, kernels: Mutex::default(), variables });
        Self::handles().insert(handle, Arc::clone(&module));
        Ok(module)
    }

    pub fn unload(&self) {
        // Kernels that are queued may have been given its variables.
        super::schedule::settle();
        Self::handles().forget(self.handle);
        self.kernels.lock().drain().for_each(|(_, handle)| drop(Kernel::handles().forget(handle)));
        self.variables.values().for_each(|block| block.end());
    }

    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.program.module().kernels()
    }

    /// The handle of a kernel.
    pub fn kernel(&self, symbol: &str) -> Result<usize> {
        let mut kernels = self.kernels.lock();
        if !kernels.contains_key(symbol) {
            Code::NOT_FOUND.unless(self.symbols().any(|it| it == symbol))?;
            let kernel = Kernel::new(&self.program, symbol, self.handle, self.context);
            kernels.insert(symbol.to_owned(), Kernel::handles().add(kernel));
        }
        Ok(kernels[symbol])
    }

    pub fn variable(&self, symbol: &str) -> Result<Arc<Block>> {
        self.variables.get(symbol).cloned().ok_or(Code::NOT_FOUND)
    }
}

pub fn end_context(context: &Context) {
    let own =
        Module::handles().list().into_iter().filter(|it| it.1.context == Some(context.serial));
    own.for_each(|(_, module)| module.unload());
}

/// With their symbols.
type Variables = Vec<(String, Arc<Block>)>;
type Reader = Box<dyn Fn() -> Result<Image, Refusal> + Send + Sync>;

/// Code that is loaded into each context that uses it.
pub struct Library {
    read: Reader,
    image: OnceLock<Result<Image, Refusal>>,
    kernels: OnceLock<Result<Vec<String>>>,
    /// The handle of its module, by the serial of the context.
    modules: Mutex<HashMap<usize, usize>>,
    /// The symbol of each managed variable, and where the program keeps a pointer to it.
    pub managed: Mutex<Vec<(String, usize)>>,
    shared: OnceLock<Result<Variables>>,
    /// The handles of its [`Symbol`]s.
    pub symbols: Mutex<HashMap<usize, String>>,
}

object!(Library, "library", INVALID_HANDLE);

/// A kernel or a variable of a library. For the runtime, its handle is an address in the program.
pub struct Symbol {
    pub library: Arc<Library>,
    pub name: String,
}

object!(Symbol, "kernel", INVALID_HANDLE);

fn tell(Refusal(code, why): Refusal) -> Code {
    report::refuse(why);
    code
}

impl Library {
    /// The image is read when it is first needed.
    pub fn new(read: Reader) -> Self {
        let (image, kernels, modules, managed, shared, symbols) = Default::default();
        Self { read, image, kernels, modules, managed, shared, symbols }
    }

    fn image(&self) -> Result<&Image, Refusal> {
        self.image.get_or_init(&self.read).as_ref().map_err(Clone::clone)
    }

    /// The symbols of its kernels, which takes no context.
    pub fn kernels(&self) -> Result<&[String]> {
        let list = || Ok(self.image()?.parse()?.kernels().map(str::to_owned).collect());
        self.kernels.get_or_init(|| list().map_err(tell)).as_deref().map_err(|&code| code)
    }

    /// Its module in the current context.
    pub fn module(&self) -> Result<Arc<Module>> {
        let (context, mut modules) = (Context::current()?, self.modules.lock());
        if let Some(module) =
            modules.get(&context.serial).and_then(|&it| Module::handles().find(it))
        {
            return Ok(module);
        }
        let borrowed = self.managed_variables()?;
        let module = self
            .image()
            .and_then(|image| Module::load_with(image, borrowed, false))
            .map_err(tell)?;
        modules.insert(context.serial, module.handle);
        Ok(module)
    }

    /// All devices share these. The first use tells the program where they are.
    pub fn managed_variables(&self) -> Result<&[(String, Arc<Block>)]> {
        let load = || {
            let managed = self.managed.lock().clone();
            if managed.is_empty() {
                return Ok(Vec::new());
            }
            let home =
                self.image().and_then(|image| Module::load_with(image, &[], true)).map_err(tell)?;
            let place = |(symbol, pointer): (String, usize)| {
                let block = home.variable(&symbol).ok()?;
                // SAFETY: the program has registered this as the place of that pointer.
                unsafe { *(pointer as *mut usize) = block.address };
                Some((symbol, block))
            };
            Ok(managed.into_iter().filter_map(place).collect())
        };
        self.shared.get_or_init(load).as_deref().map_err(|&code| code)
    }

    pub fn name(self: &Arc<Self>, handle: usize, name: String) -> usize {
        self.symbols.lock().insert(handle, name.clone());
        Symbol::handles().insert(handle, Arc::new(Symbol { library: Arc::clone(self), name }))
    }

    pub fn forget_symbols(&self) {
        self.symbols.lock().drain().for_each(|(handle, _)| drop(Symbol::handles().forget(handle)));
    }

    pub fn unload(&self) {
        self.forget_symbols();
        let modules = std::mem::take(&mut *self.modules.lock()).into_values();
        modules
            .filter_map(|handle| Module::handles().find(handle))
            .for_each(|module| module.unload());
    }
}
