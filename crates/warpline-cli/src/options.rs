//! The command line and its help.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use warpline::DeviceId;
use warpline_driver::protocol::MAX_DEVICES;

use crate::run::syntax;

const EXAMPLES: &str = "\
Examples:
  warpline check program.cu
  warpline doctor
  warpline inspect axpy.cu
  warpline run axpy.cu --kernel axpy --grid 4 --block 256 -- 2.5 x.npy out.npy=y.npy 1000

Exit status: 0 on success, 1 for a failed compile, launch or check, 2 for wrong usage.";

const CHECK_HELP: &str = "\
With FILE, nvcc builds the program, and the words after `--` are its arguments. Without, they are a
command. Its programs must hold PTX and use the shared runtime, as with
`nvcc -arch=compute_90 -cudart shared -lineinfo -g`.

Examples:
  warpline check saxpy.cu
  warpline check main.cu kernels.cu -I include --nvcc=-rdc=true -- 1000
  warpline check --devices 2 --sarif report.sarif -- ctest --test-dir build

Exit status: 1 if an error was found, and else the program's own.";

const RUN_HELP: &str = "\
Each parameter of the kernel takes one ARG:
  2.5  -7  0xff  inf  true     a number, of the parameter's type
  2.5f32  7i32                 a number with its type, as .ptx and .cubin files need
  1,2,3,4                      a vector such as float4; with types, the fields of a struct
  null                         a null pointer
  in.npy                       an array; the file is never changed
  out.npy=zeros:SHAPE[:DTYPE]  an array of zeros, as 1024 or 64x64:f32, saved to out.npy
  random:SHAPE[:DTYPE]         the same random numbers on each run: reals in [0, 1), integers in
                               [0, 100); with `out.npy=` before it, the array is saved
  out.npy=in.npy               an array that starts as in.npy, saved to out.npy
  4096                         the bytes of an OpenCL __local pointer; --shared sizes a sole one

A failed run leaves existing output files as they were.

Examples:
  warpline run axpy.cu --kernel axpy --grid 4 --block 256 -- 2.5 x.npy out.npy=y.npy 1000
  warpline run axpy.ptx --kernel axpy --grid 4 --block 256 -- 2.5f32 x.npy out.npy=y.npy 1000i32
  warpline run axpy.cu --kernel axpy --grid 4 --block 256 -- 2.5 random:1000 out.npy=zeros:1000 1000
  warpline run blur.cu --kernel blur --grid 4,4 --block 16,16 --check -- in.npy out.npy=zeros:64x64
  warpline run sum.cl --kernel sum --grid 1 --block 64 --shared 256 -- x.npy sum.npy=zeros:1
  warpline run scale.cu --kernel 'scale<float, 4>' --grid 1 --block 32 --repeat 100 -- x.npy=x.npy";

/// Checks CUDA programs without a GPU, and runs and inspects kernels on CUDA, OpenCL and the CPU.
#[derive(Parser)]
#[command(name = "warpline", version, after_help = EXAMPLES)]
pub struct Options {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a whole CUDA program on simulated GPUs, and report its faults
    #[command(after_help = CHECK_HELP)]
    Check(Check),
    /// List the devices
    #[command(after_help = "Examples:\n  warpline devices\n  warpline devices --json")]
    Devices {
        /// Print JSON, with the answer to every query that each driver knows
        #[arg(long)]
        json: bool,
    },
    /// Find each driver and library or say how to get it, and run a kernel on each device
    #[command(after_help = "Example:\n  warpline doctor\n\n\
        It exits with 1 if the kernel fails on a device, or runs on none.")]
    Doctor,
    /// List a file's kernels and their signatures; needs no GPU
    #[command(after_help = "Examples:\n  warpline inspect axpy.cu\n  \
        warpline inspect axpy.cubin --json\n  \
        warpline inspect scale.cu -D TILE=32 --kernel 'scale<float, 4>'")]
    Inspect(Inspect),
    /// Run a kernel on numbers and .npy files
    #[command(after_help = RUN_HELP)]
    Run(Run),
    /// Show or clear the cache of compiled kernels
    #[command(after_help = "Examples:\n  warpline cache\n  warpline cache clear\n\n\
        WARPLINE_CACHE_DIR names another folder, or is `off`.")]
    Cache {
        #[arg(default_value = "info")]
        action: CacheAction,
    },
    /// Print a script that completes this command in a shell
    #[command(after_help = "Examples:\n  source <(warpline completions bash)\n  \
        warpline completions fish > ~/.config/fish/completions/warpline.fish")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CacheAction {
    /// Show its folder and size
    Info,
    /// Remove its entries, and no other file
    Clear,
}

#[derive(Args)]
pub struct File {
    /// A .cu, .cuh, .h, .cl, .ptx, .cubin, .fatbin or .spv file
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
    /// Define a macro; it is 1 if no value is given
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub defines: Vec<String>,
    /// Search a folder for includes, after the file's own
    #[arg(short = 'I', value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub include_dirs: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    /// Let warnings fail too
    #[arg(long)]
    pub strict: bool,
    /// Only run the program, which is several times as fast
    #[arg(long, conflicts_with_all = ["strict", "timeout", "suppressions", "sarif"])]
    pub no_check: bool,
    /// The number of simulated GPUs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=MAX_DEVICES as i64))]
    pub devices: u8,
    /// Stop a launch when no block has ended for so long [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Write the findings to this file as SARIF
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", requires = "files")]
    pub defines: Vec<String>,
    /// Search a folder for includes
    #[arg(short = 'I', value_name = "DIR", value_hint = ValueHint::DirPath, requires = "files")]
    pub include_dirs: Vec<PathBuf>,
    /// Pass one word on to nvcc, as in --nvcc=-std=c++20
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, requires = "files")]
    pub nvcc: Vec<String>,
    /// The program's sources, such as .cu and .cpp files
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// The program's arguments; without FILE, a program and its arguments
    #[arg(last = true, value_name = "ARG", value_hint = ValueHint::FilePath)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Inspect {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also list an instance of a template, such as 'scale<float, 4>'
    #[arg(long = "kernel", value_name = "NAME")]
    pub instances: Vec<String>,
    #[command(flatten)]
    pub file: File,
}

#[derive(Args)]
pub struct Run {
    /// The kernel, such as axpy or 'scale<float, 4>'
    #[arg(long, value_name = "NAME")]
    pub kernel: String,
    /// The number of blocks, on every back end (OpenCL calls them work-groups)
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = syntax::extent)]
    pub grid: [usize; 3],
    /// The number of threads in each block
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = block)]
    pub block: [usize; 3],
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "BYTES")]
    pub shared: Option<usize>,
    /// Run all blocks at once, as a barrier of the whole grid needs
    #[arg(long)]
    pub cooperative: bool,
    /// A device such as cuda:0, opencl:1 or cpu [default: WARPLINE_DEVICE, or the best for FILE]
    #[arg(long, value_name = "ID")]
    pub device: Option<DeviceId>,
    #[command(flatten)]
    pub checks: Checks,
    /// Run N more times from the same inputs, and print the median time
    #[arg(long, value_name = "N")]
    pub repeat: Option<NonZero<usize>>,
    #[command(flatten)]
    pub file: File,
    /// One argument for each parameter of the kernel
    #[arg(last = true, value_name = "ARG", value_hint = ValueHint::FilePath)]
    pub arguments: Vec<OsString>,
}

/// Each of these turns checked mode on.
#[derive(Args)]
pub struct Checks {
    /// Run on the CPU device, and report the lines of bad accesses, races and deadlocks
    #[arg(long)]
    pub check: bool,
    /// As --check, and warnings fail too
    #[arg(long)]
    pub strict: bool,
    /// As --check, and stop when no block has ended for so long [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// As --check, without the findings that this file lists
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// As --check, and write the findings to this file as SARIF
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
}

impl Checks {
    pub fn are_asked(&self) -> bool {
        self.check
            || self.strict
            || self.timeout.is_some()
            || !self.suppressions.is_empty()
            || self.sarif.is_some()
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let limit = text
        .parse()
        .ok()
        .filter(|&it| it > 0.0)
        .and_then(|it| Duration::try_from_secs_f64(it).ok());
    limit.ok_or_else(|| "it must be a number of seconds above 0".to_owned())
}

fn block(text: &str) -> Result<[usize; 3], String> {
    let size = syntax::extent(text)?;
    if size.contains(&0) { Err("each axis needs at least 1 thread".to_owned()) } else { Ok(size) }
}
