//! A folder to run the command in. Arrays are written here from the format's specification.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use warpline_ops::{HasDType, npy};

const FILES: [(&str, &[u8]); 7] = [
    ("kernels.cu", include_bytes!("kernels.cu")),
    ("types.cu", include_bytes!("types.cu")),
    ("kernels.cl", include_bytes!("kernels.cl")),
    ("axpy.ptx", include_bytes!("../../../warpline/tests/fixtures/axpy.ptx")),
    ("axpy.CUBIN", include_bytes!("../../../warpline/tests/fixtures/axpy-sm90.cubin")),
    ("axpy.fatbin", include_bytes!("../../../warpline/tests/fixtures/axpy.fatbin")),
    ("apply.spv", include_bytes!("../../../warpline/tests/opencl/spirv.spv")),
];

/// The start of a run that takes `a x y n`.
pub const AXPY: &str = "run kernels.cu --kernel axpy --grid 2 --block 2";

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    /// It holds the kernels, `x.npy` and `y.npy`.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        FILES.iter().for_each(|(name, bytes)| folder.write(name, bytes));
        folder.floats("x.npy", &[1.0, 2.0, 3.0]);
        folder.floats("y.npy", &[10.0, 20.0, 30.0]);
        folder
    }

    pub fn at(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.at(&name).parent().unwrap()).unwrap();
        std::fs::write(self.at(name), bytes).unwrap();
    }

    /// `fields` are those of the header.
    pub fn array(&self, name: impl AsRef<Path>, fields: (&str, &str, &str), bytes: &[u8]) {
        let (dtype, fortran, shape) = fields;
        let header =
            format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}}}");
        self.write(
            name,
            [b"\x93NUMPY\x01\0\x76\0", format!("{header:117}\n").as_bytes(), bytes].concat(),
        );
    }

    pub fn floats(&self, name: impl AsRef<Path>, values: &[f32]) {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.array(name, ("<f4", "False", &format!("({},)", values.len())), &bytes);
    }

    pub fn read<T: HasDType>(&self, name: impl AsRef<Path>) -> Vec<T> {
        npy::load(self.at(name)).unwrap().to_tensor().unwrap().to_vec().unwrap()
    }

    /// Every file's name and contents.
    pub fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = self.0.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut all: Vec<_> = paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect();
        all.sort();
        all
    }

    /// The command with the words of `line`. Its default device is the CPU.
    pub fn command(&self, line: &str) -> Command {
        // Where the tests have been copied to another machine, the command lies beside them.
        let beside = std::env::current_exe().unwrap().with_file_name("warpline");
        let built = OsStr::new(env!("CARGO_BIN_EXE_warpline"));
        let mut command = Command::new(if beside.is_file() { beside.as_os_str() } else { built });
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command.env("WARPLINE_DEVICE", "cpu").env_remove("WARPLINE_CHECK");
        command.envs(crate::common::opencl_drivers());
        command
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) -> Ran {
        run(&mut self.command(line)).expect(0, &[])
    }

    /// Checks the status and the message, and that no file has changed.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, parts: &[&str]) {
        let before = self.contents();
        run(&mut self.command(line)).expect(status, parts);
        assert!(self.contents() == before, "`{line}` changed a file");
    }
}

pub fn run(command: &mut Command) -> Ran {
    println!("{command:?}");
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { status: output.status.code(), stdout, stderr }
}

impl Ran {
    /// Checks the status, and that the output has these parts: the error's, if the run failed.
    #[track_caller]
    pub fn expect(self, status: i32, parts: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.stdout, self.stderr);
        let text = if status == 0 { &self.stdout } else { &self.stderr };
        parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Hides the drivers, NVRTC and the C++ compiler.
pub fn bare(command: &mut Command) -> &mut Command {
    let libraries = ["CUDA", "NVRTC", "OPENCL"].map(|name| format!("WARPLINE_{name}_LIBRARY"));
    command.envs(libraries.map(|name| (name, "no-such-library"))).env("CXX", "no-such-compiler")
}
