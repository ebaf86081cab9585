//! Chooses among the installed NVRTCs. The first that makes machine code for exactly this device
//! and has its headers is taken; failing that, the one whose output comes closest.

use std::sync::LazyLock;

use warpline_sys::finder::{Environment, VendorLibrary};
use warpline_types::{LibraryStatus, Result, Version, error};

use super::installed::{Installed, Tool};
use super::nvrtc::Nvrtc;
use super::target::{OLDEST_CUDA, Target, machine_code_runs_on};

const NVRTC: Tool = Tool {
    name: "NVRTC",
    library: VendorLibrary::new(
        "NVRTC, NVIDIA's compiler library,",
        "WARPLINE_NVRTC_LIBRARY",
        if cfg!(windows) {
            &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
        } else {
            &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"]
        },
        "",
    ),
    wheels: [
        "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 \
         nvidia-cuda-nvcc-cu12",
        "nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt",
    ],
};

static INSTALLED: LazyLock<Installed<Nvrtc>> =
    LazyLock::new(|| Installed::new(&NVRTC, Environment::of_process(), Nvrtc::open));

/// What to ask NVRTC for. A greater one is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Output {
    /// The driver compiles it further.
    Ptx(Version),
    Cubin(Version),
}

impl Output {
    pub fn option(self) -> String {
        let (Self::Ptx(architecture) | Self::Cubin(architecture)) = self;
        let kind = if self == Self::Ptx(architecture) { "compute" } else { "sm" };
        format!("--gpu-architecture={kind}_{}{}", architecture.major(), architecture.minor())
    }
}

/// The best that this NVRTC can make for the target, or why it can make nothing.
///
/// Machine code runs on any driver of its major CUDA version. PTX runs on all later devices, but
/// needs a driver as new as its compiler.
fn output(version: Version, architectures: &[Version], target: Target) -> Result<Output, String> {
    let Target { capability, driver } = target;
    if version < OLDEST_CUDA {
        return Err(format!("is too old: warpline needs {OLDEST_CUDA} or later"));
    }
    if version.major() > driver.major() {
        return Err(format!("needs a driver for CUDA {}", version.major()));
    }
    let fitting = architectures.iter().copied().filter(|&architecture| architecture <= capability);
    let Some(closest) = fitting.clone().max() else {
        let oldest = architectures.iter().min().unwrap_or(&capability);
        return Err(format!("is too new for this device: it starts at capability {oldest}"));
    };
    let runs = |&code: &Version| machine_code_runs_on(code, capability) && !target.is_simulated();
    if let Some(best) = fitting.filter(runs).max() {
        Ok(Output::Cubin(best))
    } else if version <= driver {
        Ok(Output::Ptx(closest))
    } else {
        Err(format!(
            "has no machine code for this device, and its PTX needs a driver for CUDA {version}"
        ))
    }
}

fn choose_among(installed: &Installed<Nvrtc>, target: Target) -> Result<(&'static Nvrtc, Output)> {
    let (mut best, mut refusals) = (None, Vec::new());
    for nvrtc in installed.iter() {
        match output(nvrtc.version, &nvrtc.architectures, target) {
            Ok(output) => {
                let rank = (output, !nvrtc.toolkit().include_dirs.is_empty());
                if rank == (Output::Cubin(target.capability), true) {
                    return Ok((nvrtc, output));
                }
                if best.is_none_or(|(_, best)| rank > best) {
                    best = Some((nvrtc, rank));
                }
            }
            Err(why) => {
                let path = nvrtc.library.path.display();
                refusals.push(format!("NVRTC {} ({path}) {why}", nvrtc.version));
            }
        }
    }
    let best = best.map(|(nvrtc, (output, _))| (nvrtc, output));
    best.ok_or_else(|| installed.miss(Some(target), &refusals))
}

/// The NVRTC of this machine for a target, and what to ask it for.
pub(super) fn choose(target: Target) -> Result<(&'static Nvrtc, Output)> {
    choose_among(&INSTALLED, target)
}

/// Each NVRTC of this machine with its headers, or how to get one.
pub(super) fn libraries(target: Option<Target>) -> Vec<LibraryStatus> {
    let mut all = Vec::new();
    for nvrtc in INSTALLED.iter().filter(|nvrtc| nvrtc.version >= OLDEST_CUDA) {
        let (version, toolkit) = (nvrtc.version, nvrtc.toolkit());
        all.push(LibraryStatus::new("NVRTC", Ok(nvrtc.library.path.clone())).with_version(version));
        let headers = match toolkit.lack(version, None) {
            Some(lack) => Err(error!(Unavailable, "{lack}")),
            None => Ok(toolkit.include_dirs[0].clone()),
        };
        all.push(LibraryStatus::new(format!("headers for NVRTC {version}"), headers));
    }
    let misses = match target.map(choose) {
        Some(Err(miss)) => vec![miss],
        None if all.is_empty() => vec![INSTALLED.miss(None, &[])],
        _ => INSTALLED.unusable().iter().map(|why| error!(Unavailable, "{why}")).collect(),
    };
    all.extend(misses.into_iter().map(|miss| LibraryStatus::new("NVRTC", Err(miss))));
    all
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::testing::machine::{Machine, shared_library};

    const FILE: &str = "libwarpline-fake-nvrtc.so";
    const FAKE: Tool = Tool { library: VendorLibrary::new("NVRTC", "FAKE", &[FILE], ""), ..NVRTC };

    fn installed(machine: &Machine) -> Installed<Nvrtc> {
        Installed::new(&FAKE, machine.environment.clone(), Nvrtc::open)
    }

    fn headers(machine: &Machine, prefix: &str, version: u32) -> std::path::PathBuf {
        let text = format!("#define CUDART_VERSION  {version}\n");
        machine.write(&format!("{prefix}/include/cuda_runtime_api.h"), text);
        machine.at(prefix).join("include")
    }

    /// Installs a library that only tells its version and architectures.
    fn install(machine: &Machine, prefix: &str, major: u16, minor: u16, architectures: &str) {
        let text = format!(
            "static const int all[] = {{{architectures}}}, count = sizeof all / sizeof *all;
             int nvrtcVersion(int* a, int* b) {{ *a = {major}; *b = {minor}; return 0; }}
             int nvrtcGetNumSupportedArchs(int* n) {{ *n = count; return 0; }}
             int nvrtcGetSupportedArchs(int* to) {{
                 for (int i = 0; i < count; i++) to[i] = all[i];
                 return 0;
             }}"
        );
        machine.write(&format!("{prefix}/lib/{FILE}"), shared_library(&text, &[]));
    }

    fn choose(machine: &Machine, capability: (u16, u16), driver: (u16, u16)) -> String {
        let [capability, driver] = [capability, driver].map(|(a, b)| Version::new(a, b));
        match choose_among(&installed(machine), Target { capability, driver }) {
            Ok((nvrtc, output)) => format!("{} {}", nvrtc.version, output.option()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_nvrtc_that_suits_the_device_and_the_driver_is_chosen() {
        let machine = Machine::new(&[("CUDA_HOME", "home")]);
        install(&machine, "home", 12, 4, "50, 61, 75, 80, 86, 87, 90");
        install(&machine, "usr/local/cuda", 13, 0, "75, 80, 86, 90, 100, 120");
        for (capability, driver, version, architecture) in [
            ((9, 0), (13, 0), "12.4", "sm_90"),
            ((9, 0), (12, 0), "12.4", "sm_90"),
            ((6, 1), (13, 0), "12.4", "sm_61"),
            ((12, 0), (13, 0), "13.0", "sm_120"),
            ((12, 1), (13, 0), "13.0", "sm_120"),
            ((12, 0), (12, 8), "12.4", "compute_90"),
            ((8, 9), (12, 2), "12.4", "sm_86"),
            ((8, 8), (12, 8), "12.4", "compute_87"),
            ((6, 2), (12, 8), "12.4", "compute_61"),
            ((14, 0), (14, 0), "13.0", "compute_120"),
        ] {
            let expected = format!("{version} --gpu-architecture={architecture}");
            assert_eq!(choose(&machine, capability, driver), expected);
        }
        let error = choose(&machine, (12, 0), (12, 2));
        assert!(
            error.contains(
                "no machine code for this device, and its PTX needs a driver for CUDA 12.4"
            )
        );
    }

    #[test]
    fn a_mismatch_names_both_versions() {
        let machine = Machine::new(&[("CUDA_HOME", "home")]);
        install(&machine, "home", 13, 0, "75, 90");
        machine.write(&format!("opt/cuda/lib/{FILE}"), shared_library("int x;", &[]));
        for (error, parts) in [
            (choose(&machine, (9, 0), (12, 8)), ["CUDA 12.8", "needs a driver for CUDA 13"]),
            (choose(&machine, (6, 1), (13, 0)), ["capability 6.1", "starts at capability 7.5"]),
        ] {
            for part in parts.into_iter().chain(["NVRTC 13.0", "lacks nvrtcVersion"]) {
                assert!(error.contains(part), "{part} in {error}");
            }
        }
    }

    #[test]
    fn the_advised_wheels_suit_the_device_and_the_driver_and_hold_every_header() {
        let machine = Machine::new(&[("CUDA_HOME", "home")]);
        let advice = choose(&machine, (9, 0), (13, 0));
        assert!(advice.contains("nvidia-cuda-cccl nvidia-cuda-crt`") && !advice.contains("-cu12"));
        for _ in ["with no NVRTC", "with one that is too new"] {
            for (capability, driver) in [((7, 0), (13, 0)), ((6, 1), (13, 0)), ((9, 0), (12, 8))] {
                let advice = choose(&machine, capability, driver);
                assert!(advice.contains("`pip install nvidia-cuda-nvrtc-cu12 "), "{advice}");
                assert!(advice.contains("nvidia-cuda-nvcc-cu12`") && !advice.contains("-crt"));
            }
            install(&machine, "home", 13, 0, "75, 90");
        }
    }

    #[test]
    fn an_nvrtc_that_is_too_old_or_has_no_headers_gives_way_to_a_later_copy() {
        let machine = Machine::new(&[("CUDA_HOME", "home")]);
        install(&machine, "home", 11, 5, "86");
        assert!(choose(&machine, (8, 6), (13, 0)).contains("needs 12.0 or later"));
        install(&machine, "usr/local/cuda", 12, 4, "86");
        install(&machine, "opt/cuda", 13, 0, "86");
        assert!(choose(&machine, (8, 6), (13, 0)).starts_with("12.4 "));
        headers(&machine, "opt/cuda", 13000);
        assert!(choose(&machine, (8, 6), (13, 0)).starts_with("13.0 "));
    }

    #[test]
    fn the_headers_of_the_same_release_are_found() {
        let include_dirs = |machine: &Machine| {
            installed(machine).iter().next().unwrap().toolkit().include_dirs.clone()
        };
        let machine = Machine::new(&[("CUDA_HOME", "home"), ("PYTHONPATH", "site")]);
        let headers = |prefix: &str, version: u32| headers(&machine, prefix, version);
        install(&machine, "site/nvidia/cuda_nvrtc", 12, 4, "90");
        headers("home", 13000);
        assert!(include_dirs(&machine).is_empty());
        let other_minor = headers("opt/cuda/targets/x86_64-linux", 12080);
        assert_eq!(include_dirs(&machine), [other_minor]);
        let wheels =
            [headers("site/nvidia/cuda_runtime", 12040), headers("site/nvidia/cuda_cccl", 0)];
        assert_eq!(include_dirs(&machine), wheels);
    }
}
