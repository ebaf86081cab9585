//! Linked code on a CUDA device. `src/backend/nvrtc/link_tests.rs` has what needs no device.

use std::process::Command;

use warpline::ErrorKind::{Compile, InvalidInput, Unavailable, Unsupported, WrongDevice};
use warpline::cuda::{Context, Object, link};
use warpline::{Device, DeviceId, Module, Result, Source};

use crate::common::*;
use crate::{assert_typed, run};

const LIBRARY: &str = include_str!("library.cu");
const DIRECT: &str = r#"extern "C" __global__ void direct(const int* in, int* out);"#;

fn on_cuda(test: impl Fn(&Device) -> Result<()>) {
    on_devices("a CUDA device", is_cuda, test);
}

fn caller() -> Source {
    Source::cuda(include_str!("caller.cu")).with_name("caller.cu").with_instance("same<int>")
}

fn nvvm_ir() -> Source {
    // SAFETY: it is valid.
    unsafe { Source::nvvm_ir(include_str!("library.ll")) }.with_declarations(DIRECT)
}

/// Links `library` to `caller`, and checks what the kernels of both take and give.
fn check(device: &Device, library: Source, caller: Source) -> Result<Module> {
    println!("{library:?} with {caller:?}");
    let module = link(&[&Object::compile(device, library)?, &Object::compile(device, caller)?])?;
    for (kernel, expected) in
        [("direct", 15), ("outer::call", 118), ("same<int>", 4), ("hidden", -4)]
    {
        assert_eq!(run(&module, kernel, 4)?, expected);
        assert_typed(&module, kernel)?;
    }
    Ok(module)
}

#[test]
fn objects_of_cuda_cpp_share_functions_and_variables_and_keep_their_signatures() {
    on_cuda(|device| {
        let library = || Source::cuda(LIBRARY).with_instance("same<int>");
        let module = check(device, library(), caller())?;
        device.new_stream()?.upload_into(&[10], &mut module.global::<i32>("factor")?)?;
        assert_eq!(run(&module, "outer::call", 4)?, 160);

        check(device, library().with_option("-arch=compute_75"), caller())?;
        check(device, library().with_option("-dlto"), caller().with_option("-dlto"))?;
        check(device, library(), caller().with_option("-dlto"))?;
        if device.summary().version == warpline::Version::new(9, 0) {
            check(device, library().with_option("-arch=sm_90a"), caller())?;
        }
        Ok(())
    });
}

#[test]
fn nvvm_ir_runs_alone_and_linked() {
    on_cuda(|device| {
        for source in [nvvm_ir(), nvvm_ir().with_option("-gen-lto")] {
            // The second time it comes from the cache.
            for _ in 0..2 {
                let module = device.compile(source.clone())?;
                assert_eq!(run(&module, "direct", 4)?, 15);
                assert_typed(&module, "direct")?;
            }
            check(device, source, caller())?;
        }
        Ok(())
    });
}

/// What nvcc makes of the library.
fn from_nvcc(device: &Device, form: &str) -> Option<Source> {
    let (folder, version) = (tempfile::tempdir().unwrap(), device.summary().version);
    std::fs::write(folder.path().join("library.cu"), LIBRARY).unwrap();
    let mut nvcc = Command::new("nvcc");
    nvcc.arg(format!("-arch=sm_{}{}", version.major(), version.minor()));
    nvcc.arg(format!("-{form}")).args((form == "ltoir").then_some("-dlto"));
    let status = nvcc.args(["-rdc=true", "-o", "out", "library.cu"]).current_dir(&folder).status();
    assert!(status.inspect_err(|_| skip("needs nvcc")).ok()?.success());
    let bytes = std::fs::read(folder.path().join("out")).unwrap();
    // SAFETY: the bytes are the compiler's output.
    let source = unsafe {
        match form {
            "ptx" => Source::ptx(bytes),
            "cubin" => Source::cubin(bytes),
            "fatbin" => Source::fatbin(bytes),
            _ => Source::lto_ir(bytes),
        }
    };
    Some(source.with_declarations(DIRECT))
}

#[test]
fn each_form_that_nvcc_makes_can_be_linked() {
    on_cuda(|device| {
        for library in ["ptx", "cubin", "fatbin"].iter().map_while(|form| from_nvcc(device, form)) {
            check(device, library, caller())?;
        }
        if let Some(library) = from_nvcc(device, "ltoir") {
            assert_eq!(run(&device.compile(library.clone())?, "direct", 4)?, 15);
            check(device, library, caller().with_option("-dlto"))?;
        }
        Ok(())
    });
}

#[test]
fn without_nvjitlink_the_driver_links_all_but_lto_ir() {
    let test = |device: &Device| {
        let library = || Source::cuda(LIBRARY);
        check(device, library(), caller())?;
        check(device, library().with_option("-arch=compute_75"), caller())?;
        from_nvcc(device, "fatbin").map(|library| check(device, library, caller())).transpose()?;
        refused(link(&[&Object::compile(device, caller())?]), Compile, &["caller.cu", "scale"]);
        let lto = Object::compile(device, library().with_option("-dlto"))?;
        refused(link(&[&lto]), Unavailable, &["nvJitLink"]);
        Ok(())
    };
    on_cuda(|device| {
        if is_child() {
            return test(device);
        }
        let mut command = child(&test);
        command.env("WARPLINE_DEVICE", device.id().to_string());
        assert_child_passes(command.env("WARPLINE_NVJITLINK_LIBRARY", "none"));
        Ok(())
    });
}

#[test]
fn objects_that_do_not_belong_together_are_refused() {
    refused(link(&[]), InvalidInput, &["no object"]);
    let cpu = Device::open(DeviceId::Cpu).unwrap();
    refused(Object::compile(&cpu, caller()), Unsupported, &["not a CUDA device"]);
    on_cuda(|device| {
        refused(Object::compile(device, Source::opencl("")), Unsupported, &["OpenCL C"]);
        let context = Context::new(device.id(), Default::default())?;
        let other = Object::compile(context.device(), caller())?;
        let library = Object::compile(device, Source::cuda(LIBRARY))?;
        refused(link(&[&library, &other]), WrongDevice, &["caller.cu"]);
        Ok(())
    });
}
