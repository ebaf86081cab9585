//! Kernel code and everything that goes into compiling it.

use std::path::PathBuf;

/// The form that kernel code comes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// CUDA C++.
    Cuda,
    /// The C subset of CUDA with `__global` or `__local` on pointer types.
    Portable,
    /// OpenCL C.
    OpenCl,
    /// NVIDIA's PTX assembly.
    Ptx,
    /// NVIDIA machine code for one architecture.
    Cubin,
    /// A bundle of cubins and PTX.
    Fatbin,
    /// SPIR-V for OpenCL.
    SpirV,
}

/// Kernel code, with its includes, defines and options.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) language: Language,
    /// A binary as given; text with no BOM, LF line ends, and no NUL.
    pub(crate) code: Vec<u8>,
    /// What compiler logs and reports call the file. It may hold any character.
    pub(crate) name: String,
    /// Searched in order. A file's own folder comes first.
    pub(crate) include_dirs: Vec<PathBuf>,
    /// Headers given in memory, as (name, text).
    pub(crate) headers: Vec<(String, Vec<u8>)>,
    pub(crate) defines: Vec<(String, String)>,
    pub(crate) options: Vec<String>,
    /// Template kernels to instantiate, such as `scale<float, 4>`.
    pub(crate) instances: Vec<String>,
}

impl Source {
    fn new(language: Language, name: &str, code: Vec<u8>) -> Self {
        Self {
            language,
            code,
            name: name.to_owned(),
            include_dirs: Vec::new(),
            headers: Vec::new(),
            defines: Vec::new(),
            options: Vec::new(),
            instances: Vec::new(),
        }
    }

    /// CUDA C++, for CUDA devices and the CPU.
    pub fn cuda(text: impl AsRef<[u8]>) -> Self {
        Self::new(Language::Cuda, "kernel.cu", text.as_ref().to_vec())
    }

    /// The C subset of CUDA with `__global` or `__local` on pointer types, for every device.
    pub fn portable(text: impl AsRef<[u8]>) -> Self {
        Self::new(Language::Portable, "kernel.cu", text.as_ref().to_vec())
    }

    /// OpenCL C, for OpenCL devices.
    pub fn opencl(text: impl AsRef<[u8]>) -> Self {
        Self::new(Language::OpenCl, "kernel.cl", text.as_ref().to_vec())
    }

    /// The form that the code is in.
    pub fn language(&self) -> Language {
        self.language
    }
}
