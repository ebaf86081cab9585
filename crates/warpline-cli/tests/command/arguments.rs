//! How arguments are typed by a kernel's signature.

use warpline_ops::{DType, npy};

use crate::common::{on_devices, runs_cuda_source};
use crate::support::{AXPY, Folder};

const VALUES: &str = "run types.cu --kernel values --grid 1 --block 1";
const ARRAYS: &str = "run types.cu --kernel arrays --grid 1 --block 2";

#[test]
fn values_of_every_kind_reach_the_kernel() {
    on_devices("CUDA or the CPU", runs_cuda_source, |device| {
        let (folder, id) = (Folder::new(), device.id());
        let values = "-128 0xffffffffff -inf true 0.5 1.5,-2 7u8,1e300f64 null";
        folder.succeeds(&format!("{VALUES} --device {id} -- out.npy=zeros:10 {values}"));
        let expected =
            [-128.0, 1099511627775.0, f64::NEG_INFINITY, 1.0, 0.5, 1.5, -2.0, 7.0, 1e300, 1.0];
        assert_eq!(folder.read::<f64>("out.npy"), expected);
        Ok(())
    });
}

#[test]
fn pointers_to_vectors_bools_halves_and_void_take_their_arrays() {
    on_devices("CUDA or the CPU", runs_cuda_source, |device| {
        let (folder, id) = (Folder::new(), device.id());
        // The rows (1, 2, 3, 4) and (5, 6, 7, 8), big-endian and by columns.
        let by_columns = [1f32, 5., 2., 6., 3., 7., 4., 8.].map(f32::to_be_bytes).concat();
        folder.array("v.npy", (">f4", "True", "(2, 4)"), &by_columns);
        folder.array("keep.npy", ("|b1", "False", "(2,)"), &[0, 1]);
        let outputs = "sums.npy=zeros:2 raw.npy=zeros:2:int16";
        folder.succeeds(&format!("{ARRAYS} --device {id} -- v.npy keep.npy {outputs}"));
        let sums = npy::load(folder.at("sums.npy"))?;
        // 26 is 1.625 times 2 to the 4.
        assert_eq!((sums.dtype(), sums.as_bytes()), (DType::F16, &[0, 0, 0x80, 0x4e][..]));
        assert_eq!(folder.read::<i16>("raw.npy"), [-7, -7]);
        Ok(())
    });
}

#[test]
fn an_argument_that_does_not_fit_is_refused_by_its_parameters_name() {
    let folder = Folder::new();
    folder.array("double.npy", ("<f8", "False", "(1,)"), &[0; 8]);
    folder.array("int.npy", ("<i4", "False", "(3,)"), &[0; 12]);
    for (start, arguments, parts) in [
        (AXPY, "2 double.npy y.npy 3", ["`x`", "astype('float32')"]),
        (AXPY, "2 x.npy y.npy=int.npy 3", ["`y`", "int.npy holds i32"]),
        (AXPY, "2 x.npy y.npy=zeros:3:f64 3", ["`y`", "f64"]),
        (AXPY, "2 x.npy y.npy=zeros:3:real 3", ["`y`", "`real` is not one of"]),
        (AXPY, "2 x.npy y.npy=zeros:4294967296x4294967296 3", ["`y`", "too large"]),
        (AXPY, "2 x.npy y.npy 2147483648", ["`n`", "out of range"]),
        (AXPY, "2 x.npy y.npy 1.5", ["`n`", "whole number"]),
        (AXPY, "1e39 x.npy y.npy 3", ["`a`", "out of range"]),
        (AXPY, "2f64 x.npy y.npy 3", ["`a`", "is f64"]),
        (AXPY, "x.npy x.npy y.npy 3", ["`a`", "an array"]),
        (AXPY, "null x.npy y.npy 3", ["`a`", "null"]),
        (AXPY, "2 0 y.npy 3", ["`x`", "or null"]),
        (VALUES, "null 1 -1 1 1 1 1,1 1u8,1f64 null", ["`b`", "out of range"]),
        (VALUES, "null 1 1 1 1 70000 1,1 1u8,1f64 null", ["`e`", "out of range"]),
        (VALUES, "null 1 1 1 1 1 1 1u8,1f64 null", ["`f`", "2 numbers"]),
        (VALUES, "null 1 1 1 1 1 1,1 1u8,1f32 null", ["`g`", "16 bytes"]),
        (ARRAYS, "x.npy null null null", ["`v`", "16 bytes"]),
        (ARRAYS, "null null null raw.npy=zeros:2", ["`raw`", "zeros:1024:f32"]),
    ] {
        folder.fails(&format!("{start} -- {arguments}"), 2, &parts);
    }
}

#[test]
fn an_output_that_the_kernel_only_reads_draws_a_warning() {
    let ran = Folder::new().succeeds(&format!("{AXPY} -- 2 out.npy=x.npy y.npy 3"));
    assert!(ran.stderr.contains("warning: the kernel only reads argument 2 (`x`"), "{ran:?}");
}

#[test]
fn empty_arrays_and_grids_are_legal() {
    let folder = Folder::new();
    folder.floats("none.npy", &[]);
    let start = "run kernels.cu --kernel axpy --grid 0 --block 2 --repeat 1";
    folder.succeeds(&format!("{start} -- nan none.npy out.npy=zeros:0x4 0"));
    assert_eq!(npy::load(folder.at("out.npy")).unwrap().shape(), [0, 4]);
}
