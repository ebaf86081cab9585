//! `warpline inspect`, with as little installed as each language allows.

use serde_json::json;

use crate::common::{is_opencl, on_devices, skip};
use crate::support::{Folder, bare, run};

const AXPY: &str = "axpy(float a, const float* x, float* y, int n)\n";

#[test]
fn binaries_are_read_with_nothing_installed() {
    let folder = Folder::new();
    for (file, signature) in [
        ("axpy.ptx", "axpy(4 bytes, 8 bytes, 8 bytes, 4 bytes)"),
        ("axpy.CUBIN", "axpy(4 bytes, 8 bytes, 8 bytes, 4 bytes)"),
        ("axpy.fatbin", "axpy(4 bytes, 8 bytes, 8 bytes, 4 bytes)"),
        ("apply.spv", "apply(struct Line by, int n, __global const float* x"),
    ] {
        run(bare(&mut folder.command(&format!("inspect {file}")))).expect(0, &[signature]);
        if !file.ends_with("ptx") {
            folder.write(file, &std::fs::read(folder.at(file)).unwrap()[..99]);
            folder.fails(&format!("inspect {file}"), 1, &[file]);
        }
    }
}

#[test]
fn cuda_source_is_read_with_either_compiler_alone() {
    let folder = Folder::new();
    let keeping = |variable: &str| {
        let mut command = folder.command("inspect kernels.cu");
        match std::env::var_os(variable) {
            Some(value) => run(bare(&mut command).env(variable, value)),
            None => run(bare(&mut command).env_remove(variable)),
        }
    };
    keeping("CXX").expect(0, &[AXPY]);
    keeping("NEITHER").expect(1, &["NVRTC or a C++ compiler", "Install g++"]);
    let is_nvrtc = |it: &warpline::LibraryStatus| it.name() == "NVRTC" && it.path().is_ok();
    if warpline::libraries().iter().any(is_nvrtc) {
        keeping("WARPLINE_NVRTC_LIBRARY").expect(0, &[AXPY]);
    } else {
        assert!(std::env::var_os("WARPLINE_REQUIRE_NVRTC").is_none(), "NVRTC is required");
        skip("needs NVRTC");
    }
}

#[test]
fn opencl_source_is_read_by_any_opencl_device() {
    run(bare(&mut Folder::new().command("inspect kernels.cl"))).expect(1, &["OpenCL"]);
    on_devices("an OpenCL device", is_opencl, |_| {
        let listed = Folder::new().succeeds("inspect kernels.cl --json").json();
        assert_eq!(listed[0]["name"], "spread");
        assert_eq!(listed[0]["parameters"][1]["kind"], "local");
        Ok(())
    });
}

#[test]
fn the_json_describes_each_parameter_of_a_template() {
    let folder = Folder::new();
    folder.write("k.cu", "template <class T> __global__ void k(const T* x, COUNT n) {}");
    let listed = folder.succeeds("inspect k.cu -D COUNT=short --kernel k<float4> --json").json();
    let pointee = json!({ "scalar": "f32", "lanes": 4, "size": 16, "align": 16 });
    let parameters = json!([
        { "name": "x", "type": "const float4*", "kind": "pointer", "writable": false, "pointee": pointee },
        { "name": "n", "type": "short", "kind": "value", "scalar": "i16", "lanes": 1, "size": 2, "align": 2 },
    ]);
    let signature = "k<float4>(const float4* x, short n)";
    assert_eq!(
        listed,
        json!([{ "name": "k<float4>", "signature": signature, "parameters": parameters }])
    );
}
