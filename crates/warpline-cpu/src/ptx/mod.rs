//! The PTX engine: an interpreter that runs each instruction for all threads of a block at once.
//!
//! `warpline-ptx` says what each instruction means. Here, `code` prepares a function, `grid`
//! spreads a launch over the cores, and `machine` runs one block. Every address is looked up in
//! `memory` before it is used, so a stray access fails the launch and harms nothing. A kernel that runs
//! long or often gets `native` code, which does the same.

mod code;
#[cfg(fuzzing)]
pub mod fuzzing;
mod grid;
mod linear;
mod machine;
mod memory;
mod native;
mod plan;
mod registers;
mod sampler;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use warpline_compile::nvidia::interpreted;
use warpline_compile::{Binary, Entry, Language, Source, signature};
pub use warpline_ptx::Bounds;
use warpline_ptx::addresses::RESERVED_SHARED_BYTES;
use warpline_ptx::{Instruction, Kernel, Module, Placement};
use warpline_types::{Error, Result, Signature, bail};

use self::code::Code;
pub use self::grid::{launch, launch_within};
use self::native::Tiers;
pub use self::native::{Policy, When};
use crate::check::Reporter;
pub use crate::exposed::{Exposure, free};
use crate::pages::{Pages, Usage};
use crate::{MAX_BLOCK_THREADS, MAX_SHARED_BYTES, Variable};

/// An H100's multiprocessors.
pub const PROCESSORS: usize = 132;
/// The most blocks in a cluster, as on an H100.
const MAX_CLUSTER_BLOCKS: usize = 16;

/// A module of PTX that is loaded, with variables of its own.
pub struct Program(Arc<Loaded>, Option<Arc<Reporter>>);

struct Loaded {
    module: Module,
    /// `None` only while it drops.
    pages: Option<Pages>,
    /// Where its storage starts in them.
    storage: usize,
    /// In the order of their addresses.
    variables: Vec<Variable>,
    writes_variables: bool,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.pages.take().into_iter().for_each(free);
    }
}

impl Loaded {
    fn constants(&self) -> Range<usize> {
        self.storage..self.storage + self.module.constant_bytes as usize
    }

    /// With some room after the last variable.
    fn storage(&self) -> Range<usize> {
        self.pages.as_ref().map_or(0..0, Pages::range)
    }

    /// The last variable that starts at or before an address, or else the first.
    fn variable_near(&self, address: usize) -> Option<&Variable> {
        self.variables
            .get(self.variables.partition_point(|it| it.address <= address).saturating_sub(1))
    }
}

/// An image is this, the name for messages, a NUL, and the PTX.
const MAGIC: &[u8] = b"ptx:";

/// Makes PTX of a source, or takes it out of one.
///
/// # Errors
/// `Compile` with the compiler's log or the line of a fault, and `Unsupported` if it holds no PTX.
pub(crate) fn compile(source: &Source, checked: bool) -> Result<Binary> {
    let name = match source.language {
        // This reader's messages have lines.
        Language::Ptx => Module::parse(&source.name, &source.code).map(|_| source.name.clone())?,
        _ => format!("the PTX of {}", source.name),
    };
    let binary = interpreted::compile(source, checked, warpline_ptx::MAX_TEXT_BYTES)?;
    Ok(Binary {
        image: [MAGIC, name.replace('\0', "").as_bytes(), &[0], &binary.image].concat(),
        ..binary
    })
}

impl Program {
    /// Reads the declarations of a binary, and sets up its variables. It gives `None`
    /// for the other engine's binary.
    ///
    /// # Errors
    /// `Compile` if they are malformed, and `OutOfMemory`.
    pub fn load(binary: &Binary) -> Option<Result<Self>> {
        let mut parts = binary.image.strip_prefix(MAGIC)?.splitn(2, |&byte| byte == 0);
        Some(Self::of_text(&String::from_utf8_lossy(parts.next()?), parts.next()?, &[]))
    }

    /// As [`load`](Self::load), for PTX that messages call `name`. Each of `borrowed` is the symbol of a
    /// variable, and an address in the launches' surroundings that takes its place.
    ///
    /// # Errors
    /// The same.
    pub fn of_text(name: &str, text: &[u8], borrowed: &[(&str, usize)]) -> Result<Self> {
        let mut module = Module::parse(name, text)?;
        borrowed.iter().for_each(|&(symbol, address)| module.redirect(symbol, address as u64));
        let (bytes, alignment) = (module.storage_bytes as usize, module.storage_alignment as usize);
        // In a whole program, a kernel may overrun the last variable a little, as on a GPU.
        let pages = Pages::new(bytes + alignment + 4096, Usage::Sparse)?;
        let storage = pages.range().start.next_multiple_of(alignment);
        // SAFETY: the bytes are within the new pages.
        let memory = unsafe { std::slice::from_raw_parts_mut(storage as *mut u8, bytes) };
        module.initialise(memory, storage as u64)?;
        let mut variables = Vec::new();
        for constant in [true, false] {
            variables.extend(module.variables().filter(|it| it.is_constant() == constant).map(
                |it| Variable {
                    name: signature::source_name(it.symbol()),
                    address: storage + it.offset as usize,
                    bytes: it.bytes() as usize,
                    constant,
                },
            ));
        }
        let writes_variables = warpline_compile::image::may_write_variables(text);
        Ok(Self(
            Arc::new(Loaded { module, pages: Some(pages), storage, variables, writes_variables }),
            None,
        ))
    }

    /// Puts the kernels that are asked for from now on in checked mode.
    pub fn report_to(&mut self, reporter: Reporter) {
        self.1 = Some(Arc::new(reporter));
    }

    /// Decodes the kernel of one of its binary's entries.
    ///
    /// # Errors
    /// Those of [`Module::link`], and `Compile` if it has more shared memory than a block can.
    pub fn function(&self, entry: &Entry) -> Result<Function> {
        let placement =
            Placement { storage: self.0.storage as u64, is_library: interpreted::is_library_file };
        let mut kernel = self.0.module.link(&entry.symbol, placement)?;
        if kernel.static_shared_bytes > MAX_SHARED_BYTES as u64 {
            let (name, bytes) = (&entry.signature.name, kernel.static_shared_bytes);
            bail!(
                Compile,
                "{name} has {bytes} bytes of shared memory, but a block has {MAX_SHARED_BYTES}"
            );
        }
        let (mut codes, mut sites) = (Vec::new(), 0);
        for function in std::mem::take(&mut kernel.functions) {
            let code = function.map(|it| Code::new(it, sites));
            sites += code.as_ref().map_or(0, |code| code.steps.len() as u32);
            codes.push(code);
        }
        let polls = codes.iter().flatten().any(Code::polls);
        Ok(Function {
            program: Arc::clone(&self.0),
            signature: entry.signature.clone(),
            kernel,
            codes: codes.into(),
            tiers: Tiers::new(Policy::current()?),
            polls,
            reporter: self.1.clone(),
            never_returns: OnceLock::new(),
        })
    }

    /// Its declarations.
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// Where the variable with exactly this symbol is.
    pub fn symbol(&self, symbol: &str) -> Option<Range<usize>> {
        let variable = self.0.module.variable(symbol)?;
        let start = self.0.storage + variable.offset as usize;
        Some(start..start + variable.bytes() as usize)
    }

    /// Whether it has a variable that kernels may write.
    pub fn writes_variables(&self) -> bool {
        self.0.writes_variables
    }

    /// A variable by its name in the source, or by its symbol.
    pub fn variable(&self, name: &str) -> Result<&Variable> {
        Variable::named(
            &self.0.variables,
            &signature::source_name(name.trim().trim_start_matches("::")),
        )
    }
}

/// One kernel. It keeps its program loaded.
pub struct Function {
    program: Arc<Loaded>,
    signature: Signature,
    /// Without its functions, which have become `codes`.
    kernel: Kernel,
    codes: Arc<[Result<Code>]>,
    tiers: Tiers,
    /// Whether its blocks may wait for each other.
    polls: bool,
    /// There in checked mode.
    reporter: Option<Arc<Reporter>>,
    /// See [`Self::lacks_returns`].
    never_returns: OnceLock<bool>,
}

impl Function {
    /// Starts it afresh, with another policy for native code than the variables give.
    pub fn set_policy(&mut self, policy: Policy) {
        self.tiers = Tiers::new(policy);
    }

    /// How many of its blocks have run in native code to their end, and how many in part.
    pub fn native_blocks(&self) -> [u64; 2] {
        self.tiers.counts.each_ref().map(|it| it.load(std::sync::atomic::Ordering::Relaxed))
    }

    /// What its directives ask of a launch.
    pub fn bounds(&self) -> Bounds {
        self.kernel.bounds
    }

    /// Where each parameter lies among the bytes of all.
    pub fn parameters(&self) -> impl Iterator<Item = Range<usize>> {
        self.kernel.parameters.iter().map(|it| it.offset as usize..(it.offset + it.bytes) as usize)
    }

    /// The local memory that a thread needs before it calls anything.
    pub fn local_bytes(&self) -> usize {
        self.entry().arrays.iter().map(|it| it.bytes as usize).sum()
    }

    /// Whether it has an atomic or a fence whose scope includes the host.
    pub fn has_system_scope(&self) -> bool {
        self.kernel.has_system_scope
    }

    /// The most threads in one of its blocks.
    pub fn max_block_threads(&self) -> usize {
        let Bounds { max_threads, block_size, .. } = self.bounds();
        block_size
            .map(|size| size.iter().product())
            .or(max_threads)
            .unwrap_or(usize::MAX)
            .min(MAX_BLOCK_THREADS)
    }

    /// The most blocks in one of its clusters.
    pub fn max_cluster_blocks(&self) -> usize {
        self.bounds().max_cluster_blocks.unwrap_or(usize::MAX).min(MAX_CLUSTER_BLOCKS)
    }

    /// The shared memory that it declares with a fixed size.
    pub fn static_shared_bytes(&self) -> usize {
        self.kernel.static_shared_bytes as usize
    }

    /// How many blocks of this size and dynamic shared memory can wait for each other: as many as an
    /// H100 holds at once if they need few registers.
    pub fn resident_blocks(&self, threads: usize, shared_bytes: usize) -> usize {
        let reserved = RESERVED_SHARED_BYTES as usize;
        let by_memory =
            (MAX_SHARED_BYTES + reserved) / (self.static_shared_bytes() + shared_bytes + reserved);
        PROCESSORS * (64 / threads.div_ceil(warpline_ptx::WARP).max(1)).min(by_memory).min(32)
    }

    fn functions(&self) -> usize {
        self.codes.len()
    }

    fn try_code(&self, function: usize) -> Result<&Code, &Error> {
        self.codes[function].as_ref()
    }

    /// One that is known to have been decoded.
    fn code(&self, function: usize) -> &Code {
        self.try_code(function).expect("only an indirect call can reach a function that failed")
    }

    fn entry(&self) -> &Code {
        self.code(0)
    }

    fn instruction_at(&self, site: u32) -> Option<&Instruction> {
        let mut codes = self.codes.iter().flatten();
        codes.find_map(|code| code.steps.get(site.checked_sub(code.first_site)? as usize))
    }

    /// Whether the user's lines are known, and have no way to end a thread early. In PTX, that looks the
    /// same as an `if` around the rest of the kernel.
    fn lacks_returns(&self, reporter: &Reporter) -> bool {
        let mut spans = BTreeMap::new();
        for code in self.codes.iter().flatten() {
            for (file, line) in
                code.steps.iter().filter(|it| it.site.is_users).flat_map(|it| it.site.source)
            {
                let span = spans.entry((code.first_site, file)).or_insert([line; 2]);
                *span = [line.min(span[0]), line.max(span[1])];
            }
        }
        let lacks = |(&(_, file), &[first, last]): (&(u32, u32), &[u32; 2])| {
            // A macro may hide one, and that is defined further up.
            let text = reporter.lines(self.program.module.file_name(file)?, 1..=last)?;
            let mut is_macro = false;
            Some(text.lines().zip(1..).all(|(line, number)| {
                let counts = number >= first || is_macro || line.trim_start().starts_with('#');
                is_macro = counts && line.ends_with('\\');
                let packed = line.replace(char::is_whitespace, "");
                !(counts && (packed.contains("return;") || packed.contains("exit;")))
            }))
        };
        !spans.is_empty() && spans.iter().all(|span| lacks(span) == Some(true))
    }

    /// A number that the sites of one line have in common.
    fn line_number(&self, site: u32) -> u64 {
        let site = self.instruction_at(site).map(|it| it.site).unwrap_or_default();
        site.source
            .map_or(site.line.into(), |(file, line)| (u64::from(file) + 1) << 32 | u64::from(line))
    }

    /// The file and the line of a site.
    fn place(&self, site: u32) -> Option<(String, u32)> {
        let (site, module) = (self.instruction_at(site)?.site, &self.program.module);
        let source = site.source.and_then(|(file, line)| Some((module.file_name(file)?, line)));
        let (file, line) = source.unwrap_or((module.name(), site.line));
        Some((file.to_owned(), line))
    }
}
