//! The system's C++ compiler, and the flags for each step of a build.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use warpline_compile::scratch::Scratch;
use warpline_types::{LibraryStatus, Result, bail, error};

use super::limits::LIMITS;
use super::options::Options;

/// What debug information calls a build's folder.
pub const BUILD_FOLDER: &str = "/warpline-build";

const ADVICE: &str = "Install g++ 11 or clang++ 14 or later (`apt install g++`, `dnf install \
                      gcc-c++`), or set CXX to its path";

/// The variables that a compiler or its wrapper needs in order to start. It sees no other, since
/// many, such as `CPATH`, change what it makes. These are part of its identity.
const KEPT_VARIABLES: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "HOME"];

/// A C++ compiler that is known to start.
pub struct Toolchain {
    /// The program, and any arguments that `CXX` gives it.
    command: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    /// What it says of itself.
    banner: String,
    is_clang: bool,
}

impl Toolchain {
    /// The compiler that `CXX` names, or else `c++`.
    ///
    /// # Errors
    /// `Unavailable` if it does not run, and `Unsupported` on a system other than 64-bit Linux.
    pub fn find() -> Result<&'static Self> {
        static FOUND: OnceLock<Toolchain> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Ok(found);
        }
        let is_elf = cfg!(all(unix, not(target_vendor = "apple")));
        if !is_elf || !cfg!(all(target_pointer_width = "64", target_endian = "little")) {
            bail!(
                Unsupported,
                "the C++ engine runs on 64-bit Linux only. Here, use the PTX engine, CUDA or OpenCL"
            );
        }
        let command = match std::env::var_os("CXX").filter(|named| !named.is_empty()) {
            Some(named) if Path::new(&named).is_file() => {
                vec![std::path::absolute(&named).map_or(named, Into::into)]
            }
            Some(named) => named.to_string_lossy().split_whitespace().map(Into::into).collect(),
            None => vec!["c++".into()],
        };
        let kept = KEPT_VARIABLES.into_iter().filter_map(|it| Some((it, std::env::var_os(it)?)));
        let variables = kept.chain([("LC_ALL", "C".into())]).collect();
        let mut found = Self { command, variables, banner: String::new(), is_clang: false };
        let mut command = Command::new(found.program());
        command.env_clear().envs(found.variables.clone()).args(found.command.iter().skip(1));
        let output = command.arg("--version").output().map_err(|why| found.missing(why))?;
        if !output.status.success() {
            return Err(found.missing(String::from_utf8_lossy(&output.stderr).trim()));
        }
        found.banner = String::from_utf8_lossy(&output.stdout).into_owned();
        found.is_clang = found.banner.contains("clang");
        Ok(FOUND.get_or_init(|| found))
    }

    /// Its path and version, or why there is none.
    pub fn status() -> LibraryStatus {
        let found = Self::find();
        let status = LibraryStatus::new("C++ compiler", found.clone().map(Self::path));
        // It starts with a line such as `c++ (Debian 12.2.0-14) 12.2.0` or `clang version 14.0.6`.
        let line = found.ok().and_then(|found| found.banner.lines().next());
        line.into_iter().fold(status, LibraryStatus::with_version)
    }

    fn path(&self) -> PathBuf {
        let program = PathBuf::from(self.program());
        let search = std::env::var_os("PATH").unwrap_or_default();
        let mut files = std::env::split_paths(&search).map(|folder| folder.join(&program));
        files.find(|file| file.is_file()).unwrap_or(program)
    }

    /// What decides its code for a text that includes nothing.
    pub(crate) fn version(&self) -> &str {
        &self.banner
    }

    pub(super) fn identity(&self) -> String {
        format!("{:?} {:?} {}", self.command, self.variables, self.banner)
    }

    fn program(&self) -> &OsStr {
        self.command.first().map_or(OsStr::new(""), OsString::as_os_str)
    }

    fn missing(&self, why: impl std::fmt::Display) -> warpline_types::Error {
        let name = self.command.join(OsStr::new(" "));
        error!(
            Unavailable,
            "the CPU device needs a C++ compiler, but {name:?} did not run: {why}. {ADVICE}"
        )
    }

    /// Runs the compiler in the folder, and gives its log: as `Ok` if it succeeded, else as `Err`.
    pub(super) fn run<A: AsRef<OsStr>>(
        &self,
        scratch: &Scratch,
        options: &Options,
        arguments: impl IntoIterator<Item = A>,
    ) -> Result<Result<String, String>> {
        let arguments = arguments.into_iter().map(|it| it.as_ref().to_owned());
        self.run_with(scratch, self.common(options).map(OsString::from).chain(arguments))
    }

    /// The same, with these arguments alone.
    pub(crate) fn run_with<A: AsRef<OsStr>>(
        &self,
        scratch: &Scratch,
        arguments: impl IntoIterator<Item = A>,
    ) -> Result<Result<String, String>> {
        let outcome = scratch.command(&LIMITS.setup(), self.program()).and_then(|mut command| {
            command.envs(self.variables.clone()).env("TMPDIR", scratch.path());
            command.args(self.command.iter().skip(1)).args(arguments);
            LIMITS.run(command)
        });
        scratch.ended();
        outcome.map_err(|why| self.missing(format_args!("/bin/sh could not start it: {why}")))
    }

    pub(crate) fn either(&self, gcc: &'static str, clang: &'static str) -> &'static str {
        if self.is_clang { clang } else { gcc }
    }

    fn common(&self, options: &Options) -> impl Iterator<Item = &'static str> {
        let target = match std::env::consts::ARCH {
            "x86_64" => self.either(
                "-march=native -fcf-protection=none -mtls-dialect=gnu2",
                "-march=native -fcf-protection=none",
            ),
            "aarch64" => "-mcpu=native -mbranch-protection=none",
            _ => "",
        };
        let groups = [
            options.standard,
            target,
            "-pipe -fPIC -fsigned-char -fvisibility=hidden -ffunction-sections -fdata-sections",
            "-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-asynchronous-unwind-tables",
            "-fno-stack-protector -U_FORTIFY_SOURCE -ftls-model=local-dynamic",
            // Kernels read memory through any type, and never look at errno or at exceptions.
            "-fno-strict-aliasing -fno-math-errno -fno-trapping-math",
            if options.fuses { "-ffp-contract=fast" } else { "-ffp-contract=off" },
            // NVRTC allows these. Columns would be those of the preprocessed text.
            "-Wno-narrowing -Wno-register -Wno-attributes -Wno-unused-value -fno-show-column",
            if options.warns { "" } else { "-w" },
            // g++ would turn a division by a 0 that it can see into a trap.
            self.either(
                "-fno-gnu-unique -fno-aggressive-loop-optimizations -fno-diagnostics-show-caret \
                 -fno-isolate-erroneous-paths-dereference \
                 -ftrack-macro-expansion=0 -fmax-errors=20 -Wno-psabi",
                "-fno-caret-diagnostics -Qunused-arguments -Wno-pass-failed",
            ),
        ];
        groups.into_iter().flat_map(str::split_whitespace)
    }

    /// What makes the survey's object file hold a `static` kernel that nothing calls.
    pub(super) fn kernel_attribute(&self) -> &'static str {
        self.either("", "__attribute__((used))")
    }

    /// What spares the compiler the kernels' own bodies, which only run inlined in their entries.
    pub(super) fn whole_program(&self) -> Option<OsString> {
        (!self.is_clang).then(|| "-fwhole-program".into())
    }

    /// The flags for assembly in which each `volatile` access is a call, and has its line.
    pub(super) fn volatile_calls(&self) -> impl Iterator<Item = &'static str> {
        let flags = self.either(
            "--param=tsan-distinguish-volatile=1",
            "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-read-before-write",
        );
        ["-O0 -g1 -w -S -fsanitize=thread", flags].into_iter().flat_map(str::split_whitespace)
    }

    /// The flags that make every access and bad operation call into `checks.cpp`.
    pub(super) fn instrumentation(&self, folder: &Path) -> Vec<OsString> {
        let groups = [
            "-O1 -g1 -fsanitize=thread,alignment,integer-divide-by-zero",
            "-fsanitize=shift-exponent,float-cast-overflow",
            "-fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset",
            "-fno-builtin-malloc -fno-builtin-free -fsanitize-coverage=trace-pc",
            // No access may be made up, or moved to where another thread could race with it.
            self.either(
                "-fsanitize=bounds-strict --param=tsan-distinguish-volatile=1 \
                 --param=tsan-instrument-func-entry-exit=0 -fno-tree-loop-im -fno-ssa-phiopt \
                 -fno-tree-sink -fno-tree-loop-if-convert",
                "-fsanitize=array-bounds -mllvm -tsan-distinguish-volatile \
                 -mllvm -tsan-instrument-read-before-write -fno-sanitize-thread-func-entry-exit \
                 -mllvm -simplifycfg-hoist-common=false -mllvm -simplifycfg-sink-common=false",
            ),
        ];
        let mut prefix = OsString::from("-fdebug-prefix-map=");
        prefix.extend([folder.as_os_str(), "=".as_ref(), BUILD_FOLDER.as_ref()]);
        groups.into_iter().flat_map(str::split_whitespace).map(Into::into).chain([prefix]).collect()
    }
}
