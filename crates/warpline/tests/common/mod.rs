//! Runs a test on every device that is present.
//!
//! `WARPLINE_DEVICE` narrows that to one device. `WARPLINE_REQUIRE=cuda,opencl` makes an absent API
//! a failure.
#![allow(dead_code)] // Each test target uses a part.

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::io::Write;
use std::process::{Command, Output};
use std::sync::OnceLock;

use warpline::{Device, DeviceId, Error, ErrorKind, Result};

const CHILD: &str = "WARPLINE_TEST_CHILD";

/// Prints past the harness's capture, so that a test that passes can still say what it left out.
pub fn say(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Says that the running test, or a part of it, did not run.
pub fn skip(reason: impl Display) {
    say(format_args!("SKIPPED {}: {reason}", std::thread::current().name().unwrap_or("a test")));
}

/// `OCL_ICD_FILENAMES` for a new process. Some OpenCL loaders cut it short as they read it, so this
/// must be called before one is loaded.
pub fn opencl_drivers() -> Option<(&'static str, &'static OsString)> {
    const NAME: &str = "OCL_ICD_FILENAMES";
    static FIRST: OnceLock<Option<OsString>> = OnceLock::new();
    Some((NAME, FIRST.get_or_init(|| std::env::var_os(NAME)).as_ref()?))
}

pub fn devices() -> &'static [Device] {
    opencl_drivers();
    static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();
    DEVICES.get_or_init(|| {
        let is_set = |name| std::env::var_os(name).is_some_and(|it| !it.is_empty() && it != "0");
        if is_set("WARPLINE_DEVICE") || is_set("WARPLINE_CHECK") {
            let device = Device::best().unwrap();
            if !is_child() {
                say(format_args!("devices covered: {device}"));
            }
            return vec![device];
        }
        let devices: Vec<Device> =
            Device::list().iter().map(|listed| Device::open(listed.id).unwrap()).collect();
        let names: Vec<String> = devices.iter().map(Device::to_string).collect();
        say(format_args!("devices covered: {}", names.join(", ")));
        for reason in Device::unavailable() {
            say(format_args!(
                "not covered: {}",
                reason.to_string().lines().next().unwrap_or_default()
            ));
        }
        let required = std::env::var("WARPLINE_REQUIRE").unwrap_or_default();
        for api in required.split(',').map(str::trim).filter(|api| !api.is_empty()) {
            let present = names.iter().any(|name| name.starts_with(api));
            assert!(present, "WARPLINE_REQUIRE asks for {api}: {:?}", Device::unavailable());
        }
        devices
    })
}

/// The CPU device without checks, and with this engine.
pub fn cpu_with(engine: warpline::CpuEngine) -> Device {
    Device::open(DeviceId::Cpu).and_then(|it| it.with_checks(false)?.with_engine(engine)).unwrap()
}

/// The C++ engine without checks, unless it cannot run kernels here. This then says why.
pub fn cxx_engine() -> Option<Device> {
    let device = cpu_with(warpline::CpuEngine::Cxx);
    let is_supported = cfg!(all(target_os = "linux", target_pointer_width = "64"));
    let has_compiler = || {
        std::env::var_os("CXX").is_some() || Command::new("c++").arg("--version").output().is_ok()
    };
    match device.compile(warpline::Source::cuda("")) {
        Err(why) if !is_supported || (why.kind() == ErrorKind::Unavailable && !has_compiler()) => {
            let required = std::env::var("WARPLINE_REQUIRE").unwrap_or_default();
            assert!(!required.contains("cpu"), "WARPLINE_REQUIRE asks for the CPU: {why}");
            skip(why);
            None
        }
        _ => Some(device),
    }
}

/// Runs some tests of this program again, with clang++ as the C++ engine's compiler.
pub fn again_with_clang(filters: &[&str]) {
    let clang = std::env::var_os("WARPLINE_TEST_CLANG").unwrap_or("clang++".into());
    if Command::new(&clang).arg("--version").output().is_err() {
        return skip("needs clang++");
    }
    let mut tests = Command::new(std::env::current_exe().unwrap());
    let output = tests.args(filters).env("CXX", clang).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !printed.contains("running 0 tests"), "{printed}");
}

pub fn is_cuda(device: &Device) -> bool {
    matches!(device.id(), DeviceId::Cuda(_))
}

/// Whether it is one of the GPUs of `warpline check`.
pub fn is_simulated(device: &Device) -> bool {
    is_cuda(device) && device.summary().name.starts_with("warpline")
}

pub fn is_opencl(device: &Device) -> bool {
    matches!(device.id(), DeviceId::OpenCl(_))
}

pub fn is_pocl_cpu(device: &Device) -> bool {
    let version = device.info(warpline::InfoKey::CL_DEVICE_VERSION);
    device.summary().kind == warpline::DeviceKind::Cpu
        && version.is_ok_and(|it| it.to_string().contains("PoCL"))
}

/// Mesa's driver for CPUs.
pub fn is_llvmpipe(device: &Device) -> bool {
    device.summary().name.starts_with("llvmpipe")
}

/// CUDA devices, and the CPU where even portable sources go to its PTX engine.
pub fn runs_ptx(device: &Device) -> bool {
    let engine = device.engine_for(warpline::Language::Portable);
    is_cuda(device) || engine.is_ok_and(|it| it == warpline::CpuEngine::Ptx)
}

/// CUDA devices and the CPU.
pub fn runs_cuda_source(device: &Device) -> bool {
    !is_opencl(device)
}

pub fn on_each_device(test: impl Fn(&Device) -> Result<()>) {
    on_devices("a device", |_| true, test);
}

/// Runs `test` on the devices that are `wanted`, or says that there is no such thing as `what`.
pub fn on_devices(
    what: &str,
    wanted: impl Fn(&Device) -> bool,
    test: impl Fn(&Device) -> Result<()>,
) {
    let chosen: Vec<&Device> = devices().iter().filter(|device| wanted(device)).collect();
    if chosen.is_empty() {
        skip(format_args!("needs {what}"));
    }
    for device in chosen {
        // Shown when the test fails.
        println!("on {device}");
        test(device).unwrap_or_else(|error| panic!("on {device}: {error:?}"));
    }
}

/// Whether this process was started by [`child`].
pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// A command that runs the test in which `closure` is written again, alone in a new process.
pub fn child<F>(_closure: &F) -> Command {
    let path = std::any::type_name::<F>().split("::{{closure}}").next().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", path.split_once("::").unwrap().1, "--nocapture"]).env(CHILD, "1");
    command.arg("--include-ignored").envs(opencl_drivers());
    command
}

/// Runs a [`child`] and checks that its test ran and passed.
#[track_caller]
pub fn assert_child_passes(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.success() && stdout.contains("running 1 test"),
        "{}\n{stdout}\n{stderr}",
        output.status
    );
    stderr.lines().filter(|line| line.starts_with("SKIPPED")).for_each(say);
    output
}

/// As [`on_devices`], in a process of its own for each device: for a test that counts or harms what
/// all users of a device share.
pub fn alone_on_devices(
    what: &str,
    wanted: impl Fn(&Device) -> bool,
    test: impl Fn(&Device) -> Result<()>,
) {
    if is_child() {
        return on_each_device(test);
    }
    on_devices(what, wanted, |device| {
        assert_child_passes(child(&test).env("WARPLINE_DEVICE", device.id().to_string()));
        Ok(())
    });
}

pub fn alone_on_each_device(test: impl Fn(&Device) -> Result<()>) {
    alone_on_devices("a device", |_| true, test);
}

/// Checks that a call was refused with this kind of error, and that its message has these parts.
#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.expect_err("the call should have been refused");
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
    error
}

/// Ends the process unless the result is dropped within `limit`, so that a hang fails its test.
pub fn watchdog(limit: std::time::Duration) -> std::sync::mpsc::Sender<()> {
    let (alive, dropped) = std::sync::mpsc::channel();
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::thread::spawn(move || {
        if dropped.recv_timeout(limit) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            say(format_args!("HUNG {test}: not done after {limit:?}"));
            std::process::abort();
        }
    });
    alive
}

/// Panics without the hook's output, for tests that make work fail again and again.
pub fn panic_quietly(message: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(message))
}

/// A number from the system's account of this process, such as `Threads`, or `VmRSS` in KiB.
#[cfg(target_os = "linux")]
pub fn process_status(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// SplitMix64, for seeded tests.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }
}

/// Whether NVRTC is installed. `WARPLINE_REQUIRE_NVRTC` makes its absence a failure.
pub fn has_nvrtc() -> bool {
    opencl_drivers();
    let mut libraries = warpline::libraries().into_iter();
    let found = libraries.any(|library| library.name() == "NVRTC" && library.path().is_ok());
    if !found {
        assert!(std::env::var_os("WARPLINE_REQUIRE_NVRTC").is_none(), "NVRTC is missing");
        skip("needs NVRTC");
    }
    found
}
