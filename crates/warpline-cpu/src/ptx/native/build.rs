//! Makes native code for a kernel with the host's compiler, or finds it in the kernel cache.

use std::sync::Arc;

use warpline_compile::cache;
use warpline_compile::scratch::Scratch;
use warpline_types::{Error, Result, error};

use super::analysis::Analysis;
use super::fixed::Setting;
use super::flow::Flow;
use super::layout::Layout;
use super::write::{self, SYMBOL};
use crate::Toolchain;
use crate::cxx::io_error;
use crate::ptx::code::Code;

const OBJECT: &str = "block.so";

/// Code that is loaded.
pub struct Native {
    pub layout: Arc<Layout>,
    /// Runs one block, and gives its status.
    pub entry: unsafe extern "C" fn(*mut u64) -> u32,
    _library: libloading::Library,
}

/// Code that is written, but not compiled.
pub struct Draft {
    text: String,
    layout: Arc<Layout>,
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
        "-std=gnu++17 -pipe -fPIC -shared -nostdlib -Wl,-z,noexecstack,-z,now -fvisibility=hidden",
        "-fno-exceptions -fno-asynchronous-unwind-tables -fno-stack-protector",
        "-fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off",
        // The call of the interpreter is made behind the compiler's back.
        match vector_bytes {
            _ if cfg!(target_arch = "aarch64") => "-mno-outline-atomics",
            64 => "-march=x86-64-v4 -mprefer-vector-width=512 -mno-red-zone",
            _ => "-march=x86-64-v3 -mno-red-zone",
        },
        // With these, g++'s code is as fast as with `-O2`, and takes it about half the time.
        toolchain.either(
            "-O1 -fcaller-saves -fexpensive-optimizations -fipa-ra -fpeephole2 -fthread-jumps \
             -freorder-blocks-algorithm=stc -ftree-vrp -Wno-psabi",
            "-O2 -Wno-everything",
        ),
        // Workers have stacks of 2 MiB.
        toolchain.either(
            "-Werror=frame-larger-than=524288",
            "-Wframe-larger-than=524288 -Werror=frame-larger-than",
        ),
    ];
    groups.into_iter().flat_map(str::split_whitespace).collect()
}

/// Gives `None` for a kernel that cannot have native code.
pub fn translate(codes: &[Result<Code>], setting: &Setting) -> Option<(String, Layout)> {
    write::write(&Analysis::new(Flow::new(codes)?, setting)?)
}

fn too_large() -> Error {
    error!(Unsupported, "the kernel is too large or irregular for native code")
}

impl Draft {
    /// # Errors
    /// If there is no compiler, or the kernel cannot have native code.
    pub fn new(codes: &[Result<Code>], setting: &Setting) -> Result<Self> {
        let toolchain = Toolchain::find()?;
        let (text, layout) = translate(codes, setting).ok_or_else(too_large)?;
        Ok(Self {
            text,
            layout: Arc::new(layout),
            toolchain,
            flags: flags(toolchain, setting.vector_bytes),
        })
    }

    /// The length of its text, which tells about how long it takes to compile.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    fn key(&self) -> String {
        format!("native {} {:?} {}", self.toolchain.version(), self.flags, self.text)
    }

    /// The code that was stored for it.
    pub fn find(&self) -> Option<Native> {
        self.load(&scratch_with(OBJECT, &cache::find(&self.key())?).ok()?).ok()
    }

    /// Makes its code, and stores that.
    ///
    /// # Errors
    /// The compiler's, and `Io` if the temporary folder cannot hold a file that may be executed.
    pub fn compile(&self) -> Result<Native> {
        let scratch = scratch_with("block.cpp", self.text.as_bytes())?;
        let outcome = self
            .toolchain
            .run_with(&scratch, self.flags.iter().chain(&["block.cpp", "-o", OBJECT]))?;
        outcome.map_err(|log| match log.contains("frame-larger-than") {
            true => too_large(),
            false => error!(Compile, "native code did not compile:\n{log}"),
        })?;
        let (native, path) = (self.load(&scratch)?, scratch.path().join(OBJECT));
        cache::store(&self.key(), &std::fs::read(&path).map_err(|why| io_error(&path, why))?);
        Ok(native)
    }

    fn load(&self, scratch: &Scratch) -> Result<Native> {
        let unloadable =
            |why| error!(Io, "native code could not be loaded: {why}. TMPDIR must allow execution");
        // SAFETY: it was compiled from this text, which runs nothing when it is loaded or unloaded.
        let library =
            unsafe { libloading::Library::new(scratch.path().join(OBJECT)) }.map_err(unloadable)?;
        // SAFETY: the text defines the function with this type.
        let entry = *unsafe { library.get(SYMBOL) }.map_err(unloadable)?;
        Ok(Native { layout: Arc::clone(&self.layout), entry, _library: library })
    }
}

/// The process may end at any time, and such a folder is removed even then.
fn scratch_with(name: &str, bytes: &[u8]) -> Result<Scratch> {
    let scratch = Scratch::new().map_err(|why| io_error(&std::env::temp_dir(), why))?;
    let path = scratch.path().join(name);
    std::fs::write(&path, bytes).map_err(|why| io_error(&path, why))?;
    Ok(scratch)
}
