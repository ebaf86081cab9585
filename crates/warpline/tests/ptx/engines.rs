//! Which engine a source gets.

use warpline::ErrorKind::{Compile, InvalidInput};
use warpline::{CpuEngine, Device, DeviceId, Grid, Language, Source, cuda};

use crate::common::{self, cpu_with, has_nvrtc, refused};
use crate::{cpu, module, run};

const MACROS: &str = "__global__ void k(const int*, int* y) {
    y[0] = __CUDA_ARCH__, y[1] = __WARPLINE_CPU__;
}";

fn macros() -> Source {
    Source::cuda(MACROS)
}

fn usual() -> Device {
    Device::open(DeviceId::Cpu).unwrap().with_checks(false).unwrap()
}

/// The engine that ran the source, and the two numbers that it gave.
fn outcome(device: &Device, source: Source) -> (CpuEngine, Vec<i32>) {
    let module = device.compile(source).unwrap();
    (
        module.engine().unwrap(),
        run(&module.kernel("k").unwrap(), Grid::blocks(1, 1), &[0], 2).unwrap(),
    )
}

/// Runs `test` in a process that has only these of the variables that steer the choice.
fn with_variables(variables: &[(&str, &str)], test: impl Fn()) {
    if common::is_child() {
        return test();
    }
    let mut child = common::child(&test);
    common::assert_child_passes(
        child.env_remove("WARPLINE_CPU_ENGINE").envs(variables.iter().copied()),
    );
}

#[test]
fn cuda_source_gets_ptx_and_portable_source_cxx_unless_the_program_chooses() {
    with_variables(&[], || {
        if !has_nvrtc() {
            return;
        }
        let (checked, usual_numbers) = (usual().with_checks(true).unwrap(), vec![800, 1]);
        assert_eq!(outcome(&usual(), macros()), (CpuEngine::Ptx, usual_numbers.clone()));
        assert_eq!(outcome(&checked, macros()), (CpuEngine::Ptx, usual_numbers.clone()));
        assert_eq!(usual().engine_for(Language::Portable).unwrap(), CpuEngine::Cxx);
        assert_eq!(checked.engine_for(Language::Portable).unwrap(), CpuEngine::Ptx);
        for engine in [CpuEngine::Ptx, CpuEngine::Cxx] {
            assert_eq!(
                outcome(&cpu_with(engine), macros().with_option("-arch=sm_90a")),
                (engine, vec![900, 1])
            );
            assert_eq!(cpu_with(engine).engine_for(Language::Portable).unwrap(), engine);
            assert_eq!(cpu_with(engine).engine_for(Language::Ptx).unwrap(), CpuEngine::Ptx);
        }
    });
}

#[test]
fn the_variable_chooses_unless_the_program_does() {
    with_variables(&[("WARPLINE_CPU_ENGINE", "cxx")], || {
        assert_eq!(outcome(&usual(), macros()).0, CpuEngine::Cxx);
        if has_nvrtc() {
            assert_eq!(outcome(&cpu(), macros()).0, CpuEngine::Ptx);
        }
    });
}

#[test]
fn an_unknown_engine_is_refused_by_name() {
    with_variables(&[("WARPLINE_CPU_ENGINE", "fast")], || {
        refused(usual().compile(macros()), InvalidInput, &["WARPLINE_CPU_ENGINE", "fast", "`ptx`"]);
    });
}

#[test]
fn ptx_needs_no_compiler() {
    with_variables(&[("CXX", "absent"), ("WARPLINE_NVRTC_LIBRARY", "absent")], || {
        let source = module("", "st.global.v2.u32 [%y], {3, 4};");
        assert_eq!(outcome(&usual(), source), (CpuEngine::Ptx, vec![3, 4]));
        assert_eq!(cpu().compile(macros()).unwrap_err().kind(), warpline::ErrorKind::Unavailable);
    });
}

#[test]
fn without_nvrtc_cuda_source_gets_cxx() {
    with_variables(&[("WARPLINE_NVRTC_LIBRARY", "absent")], || {
        for device in [usual(), usual().with_checks(true).unwrap()] {
            assert_eq!(outcome(&device, macros()), (CpuEngine::Cxx, vec![800, 1]));
        }
    });
}

#[test]
fn what_nvrtc_refuses_gets_cxx_and_a_warning_unless_ptx_was_asked_for() {
    with_variables(&[], || {
        if !has_nvrtc() {
            return;
        }
        let source =
            Source::cuda("int one() { return 1; } __global__ void k(int* y) { *y = one(); }");
        for _ in ["compiled", "from the cache"] {
            let module = usual().compile(source.clone()).unwrap();
            assert_eq!(module.engine(), Some(CpuEngine::Cxx));
            assert!(module.log().contains("would not on a CUDA device"), "{}", module.log());
        }
        refused(cpu().compile(source), Compile, &["NVRTC", "kernel.cu(1)"]);
        refused(usual().compile(Source::cuda("oops")), Compile, &["NVRTC", "kernel.cu(1)"]);
    });
}

#[test]
fn a_prebuilt_file_runs_its_source_or_else_its_ptx() {
    if has_nvrtc() {
        let prebuild =
            || cuda::Prebuild::new(macros().with_define("__WARPLINE_CPU__", 1), ["sm_86"]);
        let open = |prebuild: cuda::Prebuild| {
            // SAFETY: the bytes were just made.
            unsafe { Source::prebuilt(prebuild.to_bytes().unwrap()) }.unwrap()
        };
        assert_eq!(outcome(&cpu(), open(prebuild())).1, [860, 1]);
        assert_eq!(outcome(&cpu(), open(prebuild().with_fallback(true))).1, [800, 1]);
        let module = cpu().compile(open(prebuild())).unwrap();
        assert_eq!(module.kernel("k").unwrap().signature().parameters[1].to_string(), "int* y");
    }
}
