//! Makes native code for a kernel with the host's compiler, or finds it in the kernel cache.

use warpline_compile::cache::KernelCache;
use warpline_compile::scratch::Scratch;
use warpline_types::{Result, error};

use super::analysis::Analysis;
use super::fixed::Setting;
use super::flow::Flow;
use super::layout::Layout;
use super::write::{self, SYMBOL};
use crate::Toolchain;
use crate::cxx::io_error;
use crate::ptx::code::Code;

/// Code that is loaded.
pub struct Native {
    pub layout: Layout,
    /// Runs one block, and gives its status.
    pub entry: unsafe extern "C" fn(*mut u64) -> u32,
    _library: libloading::Library,
}

/// Code that is written, but not compiled.
pub struct Draft {
    text: String,
    layout: Layout,
    toolchain: &'static Toolchain,
    flags: Vec<&'static str>,
}

/// The size of the widest vectors that the code can use here, if there are any.
pub fn vector_bytes() -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($name:tt)*) => { $(is_x86_feature_detected!($name))&&* };
        }
        let is_wide = has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
        has!("avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe").then_some(if is_wide {
            64
        } else {
            32
        })
    }
    #[cfg(not(target_arch = "x86_64"))]
    cfg!(target_arch = "aarch64").then_some(16)
}

fn flags(toolchain: &Toolchain, vector_bytes: usize) -> Vec<&'static str> {
    let groups = [
        "-std=gnu++17 -w -pipe -fPIC -shared -nostdlib -Wl,-z,noexecstack -fvisibility=hidden",
        "-fno-exceptions -fno-asynchronous-unwind-tables -fno-stack-protector",
        "-fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off",
        // The call of the interpreter is made behind the compiler's back.
        match vector_bytes {
            _ if cfg!(target_arch = "aarch64") => "",
            64 => "-march=x86-64-v4 -mprefer-vector-width=512 -mno-red-zone",
            _ => "-march=x86-64-v3 -mno-red-zone",
        },
        // With these, g++'s code is as fast as with `-O2`, and takes it about half the time.
        toolchain.either(
            "-O1 -fcaller-saves -fexpensive-optimizations -fipa-ra -fpeephole2 -fthread-jumps \
             -freorder-blocks-algorithm=stc -ftree-vrp",
            "-O2",
        ),
    ];
    groups.into_iter().flat_map(str::split_whitespace).collect()
}

impl Draft {
    /// # Errors
    /// If there is no compiler, or the kernel cannot have native code.
    pub fn new(codes: &[Result<Code>], setting: &Setting) -> Result<Self> {
        let toolchain = Toolchain::find()?;
        let analysis = Flow::new(codes).and_then(|flow| Analysis::new(flow, setting));
        let analysis = analysis.ok_or_else(|| {
            error!(Unsupported, "the kernel is too large or irregular for native code")
        })?;
        let (text, layout) = write::write(&analysis);
        Ok(Self { text, layout, toolchain, flags: flags(toolchain, setting.vector_bytes) })
    }

    /// The length of its text, which tells about how long it takes to compile.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    fn key(&self) -> String {
        format!("native {} {:?} {}", self.toolchain.version(), self.flags, self.text)
    }

    /// The shared object that was stored for it.
    pub fn find(&self) -> Option<Vec<u8>> {
        KernelCache::current()?.find(&self.key())
    }

    /// Makes its shared object, and stores that.
    ///
    /// # Errors
    /// The compiler's.
    pub fn compile(&self) -> Result<Vec<u8>> {
        let scratch = scratch_with("block.cpp", self.text.as_bytes())?;
        let outcome = self
            .toolchain
            .run_with(&scratch, self.flags.iter().chain(&["block.cpp", "-o", "block.so"]))?;
        outcome.map_err(|log| error!(Compile, "native code did not compile:\n{log}"))?;
        let path = scratch.path().join("block.so");
        let image = std::fs::read(&path).map_err(|why| io_error(&path, why))?;
        KernelCache::current().inspect(|cache| cache.store(&self.key(), &image));
        Ok(image)
    }

    /// Takes what [`Self::find`] or [`Self::compile`] gave.
    ///
    /// # Errors
    /// `Io` if the temporary folder cannot hold a file that may be executed.
    pub fn load(self, image: &[u8]) -> Result<Native> {
        // The process may end at any time, and such a folder is removed even then.
        let scratch = scratch_with("block.so", image)?;
        let unloadable = |why| error!(Io, "native code could not be loaded: {why}");
        // SAFETY: it was compiled from this text, which runs nothing when it is loaded or unloaded.
        let library = unsafe { libloading::Library::new(scratch.path().join("block.so")) }
            .map_err(unloadable)?;
        // SAFETY: the text defines the function with this type.
        let entry = *unsafe { library.get(SYMBOL) }.map_err(unloadable)?;
        Ok(Native { layout: self.layout, entry, _library: library })
    }
}

fn scratch_with(name: &str, bytes: &[u8]) -> Result<Scratch> {
    let scratch = Scratch::new().map_err(|why| io_error(&std::env::temp_dir(), why))?;
    let path = scratch.path().join(name);
    std::fs::write(&path, bytes).map_err(|why| io_error(&path, why))?;
    Ok(scratch)
}
