//! One installed NVRTC, and the calls into it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;

use super::headers::Toolkit;
use super::sys::{Functions, nvrtcProgram, nvrtcResult};
use crate::backend::finder::{Environment, Found};
use crate::error::{Result, bail, error};
use crate::{Error, ErrorKind, Version};

/// NVRTC parses by recursion, and the caller's stack may be small.
const STACK_BYTES: usize = 128 << 20;

/// Calls a function and gives its status, or returns an error if this NVRTC lacks it.
macro_rules! status {
    ($nvrtc:expr, $name:ident($($argument:expr),*)) => {
        match $nvrtc.$name {
            Ok(function) => function($($argument),*),
            Err(_) => bail!(Unavailable, "this NVRTC lacks {}; 11.2 or later has it", stringify!($name)),
        }
    };
}

/// As `status`, and returns an error for a failure.
macro_rules! call {
    ($nvrtc:expr, $name:ident($($argument:expr),*)) => {
        check($nvrtc, stringify!($name), status!($nvrtc, $name($($argument),*)))?
    };
}

pub(super) struct Nvrtc {
    functions: ManuallyDrop<Functions>,
    pub path: PathBuf,
    pub version: Version,
    /// The compute capabilities that it compiles for.
    pub architectures: Vec<Version>,
    environment: Environment,
    toolkit: OnceLock<Toolkit>,
}

/// What to compile.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
    pub headers: &'a [(&'a str, &'a [u8])],
    pub options: &'a [String],
    /// Functions to instantiate and to give the symbols of.
    pub expressions: &'a [String],
}

pub(super) enum Outcome {
    Compiled(Output),
    Refused { log: String },
    BadOption { log: String },
}

pub(super) struct Output {
    pub log: String,
    /// A cubin if there is one, else PTX with its NUL, else empty.
    pub image: Vec<u8>,
    /// One for each of the job's expressions.
    pub symbols: Vec<String>,
}

impl Nvrtc {
    pub fn open(found: Found, environment: Environment) -> Result<Self> {
        let Found { library, path } = found;
        // SAFETY: this is a second owner of the handle, and the symbols have the header's types.
        // `functions` is leaked on every path, so the library is never closed.
        let functions = unsafe { Functions::from_library(ptr::read(library)) };
        let functions = functions.map_err(|cause| error!(Unavailable, "{cause}"))?;
        let functions = ManuallyDrop::new(functions);
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each pointer is to as many integers as the call writes.
        let architectures = unsafe {
            call!(&functions, nvrtcVersion(&mut major, &mut minor));
            call!(&functions, nvrtcGetNumSupportedArchs(&mut count));
            let mut architectures = vec![0; usize::try_from(count).unwrap_or(0)];
            call!(&functions, nvrtcGetSupportedArchs(architectures.as_mut_ptr()));
            architectures
        };
        let version = |major: c_int, minor: c_int| Version::new(major as u16, minor as u16);
        let nvrtc = Self {
            functions,
            path,
            version: version(major, minor),
            architectures: architectures.iter().map(|n| version(n / 10, n % 10)).collect(),
            environment,
            toolkit: OnceLock::new(),
        };
        nvrtc.open_builtins();
        Ok(nvrtc)
    }

    /// NVRTC asks the loader for its second half by name, which fails off the loader's path unless
    /// that is open already.
    fn open_builtins(&self) {
        let (major, minor) = (self.version.major(), self.version.minor());
        let names = [
            format!("libnvrtc-builtins.so.{major}.{minor}"),
            format!("nvrtc-builtins64_{major}{minor}.dll"),
        ];
        let places = [Some(self.path.clone()), self.path.canonicalize().ok()];
        let files =
            places.iter().flatten().flat_map(|at| names.iter().map(|n| at.with_file_name(n)));
        // SAFETY: it is as trusted as the NVRTC beside it.
        let open = |file| unsafe { libloading::Library::new(file) }.ok();
        std::mem::forget(files.filter(|file| file.is_file()).find_map(open));
    }

    pub fn toolkit(&self) -> &Toolkit {
        self.toolkit.get_or_init(|| Toolkit::find(&self.path, self.version, &self.environment))
    }

    pub fn compile(&self, job: Job<'_>) -> Result<Outcome> {
        let thread =
            std::thread::Builder::new().name("warpline-nvrtc".into()).stack_size(STACK_BYTES);
        std::thread::scope(|scope| match thread.spawn_scoped(scope, || self.compile_here(job)) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => self.compile_here(job),
        })
    }

    fn compile_here(&self, job: Job<'_>) -> Result<Outcome> {
        let functions = &self.functions;
        let source = Strings::new([job.text, job.name.as_bytes()])?;
        let names = Strings::new(job.headers.iter().map(|(name, _)| name.as_bytes()))?;
        let texts = Strings::new(job.headers.iter().map(|(_, text)| *text))?;
        let options = Strings::new(job.options.iter().map(String::as_bytes))?;
        let expressions = Strings::new(job.expressions.iter().map(String::as_bytes))?;
        let mut program = Program { functions, handle: ptr::null_mut() };

        // SAFETY: every string is a C string that outlives the program, and each list is as long
        // as its count. The program is this thread's alone. Each buffer has the size that NVRTC
        // asked for, and lowered names are copied before the program is destroyed.
        unsafe {
            let (text, name) = (source.pointers[0], source.pointers[1]);
            let (count, names, texts) = (names.count, names.as_ptr(), texts.as_ptr());
            call!(
                functions,
                nvrtcCreateProgram(&mut program.handle, text, name, count, texts, names)
            );
            let handle = program.handle;
            for &expression in &expressions.pointers {
                call!(functions, nvrtcAddNameExpression(handle, expression));
            }
            let status =
                status!(functions, nvrtcCompileProgram(handle, options.count, options.as_ptr()));

            let mut size = 0;
            call!(functions, nvrtcGetProgramLogSize(handle, &mut size));
            let mut log = vec![0u8; size + 1];
            call!(functions, nvrtcGetProgramLog(handle, log.as_mut_ptr().cast()));
            let log = String::from_utf8_lossy(&log).trim_end_matches('\0').trim().to_owned();
            match status {
                nvrtcResult::NVRTC_ERROR_COMPILATION => return Ok(Outcome::Refused { log }),
                nvrtcResult::NVRTC_ERROR_INVALID_OPTION => return Ok(Outcome::BadOption { log }),
                _ if log.is_empty() => check(functions, "nvrtcCompileProgram", status)?,
                _ => check(functions, &format!("{log}\nnvrtcCompileProgram"), status)?,
            }

            call!(functions, nvrtcGetCUBINSize(handle, &mut size));
            let mut image = vec![0u8; size];
            if size > 0 {
                call!(functions, nvrtcGetCUBIN(handle, image.as_mut_ptr().cast()));
            } else {
                call!(functions, nvrtcGetPTXSize(handle, &mut size));
                image.resize(size.max(1), 0);
                call!(functions, nvrtcGetPTX(handle, image.as_mut_ptr().cast()));
            }

            let mut symbols = Vec::new();
            for &expression in &expressions.pointers {
                let mut symbol = c"".as_ptr();
                call!(functions, nvrtcGetLoweredName(handle, expression, &mut symbol));
                symbols.push(CStr::from_ptr(symbol).to_string_lossy().into_owned());
            }
            Ok(Outcome::Compiled(Output { log, image, symbols }))
        }
    }
}

fn check(functions: &Functions, call: &str, status: nvrtcResult) -> Result<()> {
    if status == nvrtcResult::NVRTC_SUCCESS {
        return Ok(());
    }
    // SAFETY: it gives a static C string for any status.
    let name = unsafe { CStr::from_ptr(status!(functions, nvrtcGetErrorString(status))) };
    let kind = match status {
        nvrtcResult::NVRTC_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE => ErrorKind::Unavailable,
        _ => ErrorKind::Compile,
    };
    Err(Error::new(kind, format!("{call} failed with {}", name.to_string_lossy())))
}

struct Program<'a> {
    functions: &'a Functions,
    handle: nvrtcProgram,
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if let (Ok(destroy), false) = (&self.functions.nvrtcDestroyProgram, self.handle.is_null()) {
            // SAFETY: the program is live, and nothing uses it after this.
            unsafe { destroy(&mut self.handle) };
        }
    }
}

/// A C array of C strings.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
    count: c_int,
}

impl Strings {
    fn new<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let owned = items.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>();
        let owned = owned.map_err(|_| error!(InvalidInput, "NVRTC takes no text with a NUL"))?;
        let count = owned.len().try_into().map_err(|_| error!(InvalidInput, "too many strings"))?;
        Ok(Self {
            pointers: owned.iter().map(|item| item.as_ptr()).collect(),
            _owned: owned,
            count,
        })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}
