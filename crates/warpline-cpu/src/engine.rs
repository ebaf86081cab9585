//! The rule that chooses an engine, and compiling with it.

use warpline_compile::nvidia::interpreted;
use warpline_compile::{Binary, Language, Source};
use warpline_types::{CpuEngine, Error, Result, bail};

use crate::{Toolchain, cxx, ptx};

const VARIABLE: &str = "WARPLINE_CPU_ENGINE";

/// How a source will be compiled.
#[derive(Clone, Copy)]
pub struct Choice {
    /// The engine that gets it first.
    pub engine: CpuEngine,
    language: Language,
    checked: bool,
    /// Whether the C++ engine gets what NVRTC refuses.
    has_second: bool,
}

impl Choice {
    /// Chooses for a source, if this machine has what that takes. `asked` is the program's wish.
    ///
    /// # Errors
    /// `Unsupported` if the device cannot run the language, and `Unavailable` if it has no compiler.
    pub fn new(language: Language, checked: bool, asked: Option<CpuEngine>) -> Result<Self> {
        let named = || {
            let name = std::env::var_os(VARIABLE).filter(|name| !name.is_empty())?;
            Some(name.to_string_lossy().parse().map_err(|why: Error| why.about(VARIABLE)))
        };
        let (engine, has_second) = match (language, asked.map(Ok).or_else(named).transpose()?) {
            // Only one engine can run these, so a wish is not about them.
            (Language::Ptx | Language::Fatbin | Language::Prebuilt, _) => (CpuEngine::Ptx, false),
            (Language::Cuda | Language::Portable, Some(engine)) => (engine, false),
            (Language::Cuda | Language::Portable, None)
                if (checked || language == Language::Cuda)
                    && interpreted::has_compiler_and_headers() =>
            {
                (CpuEngine::Ptx, true)
            }
            (Language::Cuda | Language::Portable, None) => (CpuEngine::Cxx, false),
            _ => bail!(
                Unsupported,
                "the CPU device takes CUDA C++, portable sources and PTX, but not {language}"
            ),
        };
        match engine {
            CpuEngine::Ptx => interpreted::accepts(language)?,
            _ => drop(Toolchain::find()?),
        }
        Ok(Self { engine, language, checked, has_second })
    }

    /// Everything besides the source that decides what [`Self::compile`] gives, for a cache's key.
    ///
    /// # Errors
    /// As [`Self::new`].
    pub fn identity(self) -> Result<String> {
        if self.engine != CpuEngine::Ptx {
            return cxx::identity(self.checked);
        }
        let second = self.has_second.then(|| cxx::identity(self.checked).ok());
        Ok(format!(
            "ptx {} {} {second:?}",
            env!("WARPLINE_FINGERPRINT"),
            interpreted::identity(self.language)?
        ))
    }

    /// Gives what either [`ptx::Program::load`] or [`Program::load`](crate::Program::load) takes.
    ///
    /// # Errors
    /// Those of the first engine's compiler.
    pub fn compile(self, source: &Source) -> Result<Binary> {
        if self.engine != CpuEngine::Ptx {
            return cxx::compile(source, self.checked);
        }
        ptx::compile(source, self.checked).or_else(|refusal| {
            // The host's compiler takes more, and installing NVRTC must not break what it ran.
            let Some(Ok(mut binary)) = self.has_second.then(|| cxx::compile(source, self.checked))
            else {
                return Err(refusal);
            };
            let warning =
                format!("warning: this runs on cpu, but would not on a CUDA device. {refusal}");
            binary.log = format!("{warning}\n{}", binary.log).trim().to_owned();
            Ok(binary)
        })
    }
}
