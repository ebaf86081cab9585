//! A kernel that does wrong fails its launch with the cause, and harms nothing.

use warpline::ErrorKind::TaskFailed;
use warpline::FaultKind::{self, *};
use warpline::{DevicePtr, Grid, Source, arg};

use crate::common::{has_nvrtc, refused};
use crate::{cpu, module, run};

const DECLARED: &str = ".global .u32 g[4]; .const .u32 c[4]; .shared .u32 s[64]; \
    .extern .func free(.param .b64 p); .func deep() { call deep; } \
    .func wide() { .local .b8 a[4096]; call wide; } .func bad() { wrong; }";

#[test]
fn each_fault_has_its_kind_its_line_and_its_place() {
    let cases: [(&str, FaultKind, &str); 28] = [
        (
            "mad.lo.u64 %l1, %i, 4, %y; st.global.u32 [%l1], 1;",
            OutOfBounds,
            "(40, 0, 0) of block (0, 0, 0): out-of-bounds write of 4 bytes at byte 160 of argument 2",
        ),
        (
            "mul.lo.u64 %l1, %i, %i; add.u64 %l1, %l1, %x; ld.u8 %r3, [%l1];",
            OutOfBounds,
            "byte 169 of argument 1, which has 160",
        ),
        ("ld.global.u32 %r3, [%x + -4];", OutOfBounds, "byte -4 of argument 1"),
        ("mov.u64 %l1, -1; ld.global.u8 %r3, [%l1];", OutOfBounds, "0xffffffffffffffff"),
        ("ld.global.u32 %r3, [0];", OutOfBounds, "address 0x0"),
        (
            "mov.u64 %l1, -4; atom.add.u32 %r3, [%l1], 1;",
            OutOfBounds,
            "which the launch was not given",
        ),
        ("st.global.u32 [g + 16], 1;", OutOfBounds, "byte 16 of `g`, which has 16"),
        ("ld.const.u32 %r3, [c + 16];", OutOfBounds, "byte 16 of constant memory"),
        ("ld.param.u64 %l1, [y + 8];", OutOfBounds, "byte 16 of the parameters"),
        ("st.shared.u32 [s + 256], 1;", OutOfBounds, "byte 256 of shared memory, which has 256"),
        ("st.shared.u32 [s + -4], 1;", OutOfBounds, "byte -4 of shared memory"),
        (
            "mov.u32 %r3, s; mapa.shared::cluster.u32 %r3, %r3, 1; st.shared::cluster.u32 [%r3], 1;",
            OutOfBounds,
            "shared memory",
        ),
        (".local .u32 a[4]; st.local.u32 [a + 16], 1;", OutOfBounds, "byte 16 of local memory"),
        ("cp.async.ca.shared.global [s], [%x + 160], 16;", OutOfBounds, "byte 160 of argument 1"),
        (
            "cp.async.bulk.global.shared::cta.bulk_group [%y], [s], 176;",
            OutOfBounds,
            "byte 160 of argument 2",
        ),
        (
            "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r3}, [s + 256];",
            OutOfBounds,
            "shared memory",
        ),
        ("st.global.u32 [%x], 1;", ReadOnly, "byte 0 of argument 1, which is read-only"),
        ("cvta.const.u64 %l1, c; st.u32 [%l1], 1;", ReadOnly, "`c`"),
        ("ld.global.v2.u32 {%r3, %r4}, [%x + 4];", Misaligned, "not a multiple of 8"),
        ("call deep;", StackOverflow, "stack overflow: calls are nested more than 8192 deep"),
        ("call wide;", StackOverflow, "stack overflow: it needs more than 512 KiB"),
        (
            "and.b64 %l1, %i, 31; P: .callprototype _(); call %l1, P;",
            BadCall,
            "a null pointer, where there is no function",
        ),
        ("mov.u64 %l1, bad; P: .callprototype _(); call %l1, P;", BadCall, "`wrong`"),
        ("call free, (%y);", Freed, "that `malloc` has not handed out"),
        ("tex.1d.v4.u32.s32 {%r3, %r4, %r5, %r6}, [%y, {%r0}];", Assertion, "not a texture"),
        ("trap;", Assertion, "`__trap`"),
        (
            "setp.lt.u32 %p1, %r0, 32; @%p1 bar.sync 1; @!%p1 bar.sync 2;",
            Divergence,
            "waits at barrier",
        ),
        (
            "setp.lt.u32 %p1, %r0, 5; @%p1 bar.warp.sync -1; bar.sync 0;",
            Divergence,
            "a warp operation",
        ),
    ];
    for (body, kind, part) in cases {
        let kernel = cpu().compile(module(DECLARED, body)).unwrap().kernel("k").unwrap();
        let error = refused(
            run::<u32, u32>(&kernel, Grid::blocks(1, 64), &[0; 40], 40),
            TaskFailed,
            &[part],
        );
        let (fault, line) =
            (error.kernel_fault().unwrap(), if part.starts_with("stack") { 4 } else { 5 });
        assert_eq!(
            (fault.kind, fault.site.location.clone()),
            (kind, Some(("kernel.ptx".into(), line))),
            "{error}"
        );
    }
}

#[test]
fn a_fault_in_cuda_source_names_the_users_line_and_the_element() {
    if !has_nvrtc() {
        return;
    }
    let text = "#include <cuda/atomic>
        __global__ void plain(const int*, int* out) {
            out[threadIdx.x] = 1;
        }
        __global__ void in_header(const int*, int* out) {
            cuda::atomic_ref<int>(out[threadIdx.x]).fetch_add(1);
        }
        __global__ void asserts(const int* in, int*) {
            assert(in[0] == 1);
        }";
    let module = cpu().compile(Source::cuda(text).with_name("my dir/own.cu")).unwrap();
    let outside = "thread (10, 0, 0) of block (0, 0, 0): out-of-bounds write of 4 bytes at element 10 \
                   of argument 2 (`out`), which has 10";
    for (name, line, what) in
        [("plain", 3, outside), ("in_header", 6, outside), ("asserts", 9, "`in[0] == 1` failed")]
    {
        let outcome = run::<i32, i32>(&module.kernel(name).unwrap(), Grid::blocks(1, 32), &[0], 10);
        refused(outcome, TaskFailed, &[&format!("{name}: my dir/own.cu:{line}: "), what]);
    }
}

#[test]
fn a_raw_pointer_reaches_a_buffer_for_as_long_as_that_lives() {
    let follow = "ld.global.u64 %l1, [%x]; red.add.u32 [%l1], 1;";
    let (kernel, stream) = (
        cpu().compile(module("", follow)).unwrap().kernel("k").unwrap(),
        cpu().new_stream().unwrap(),
    );
    let launch =
        |pointer: DevicePtr<u32>| run::<_, u32>(&kernel, Grid::blocks(1, 1), &[pointer], 1);
    // So large that no other test's memory takes its place.
    let buffer = stream.zeros::<u32>(3 << 20).unwrap();
    let last = buffer.as_ptr().unwrap().wrapping_add((3 << 20) - 1);
    stream.synchronize().unwrap();
    launch(last).unwrap();
    assert_eq!(stream.download(buffer.slice((3 << 20) - 1..).unwrap()).unwrap(), [1]);
    drop(buffer);
    refused(launch(last), TaskFailed, &["out-of-bounds"]);

    // The host's own memory has to be declared.
    let mut own = [0u32];
    let pointer = DevicePtr::<u32>::from_address(own.as_mut_ptr() as u64);
    refused(launch(pointer), TaskFailed, &["out-of-bounds"]);
    let (pointers, mut unused) =
        (stream.upload(&[pointer]).unwrap(), stream.zeros::<u32>(1).unwrap());
    // SAFETY: the array outlives the launch, and nothing else uses it.
    unsafe {
        let view = warpline::DeviceViewMut::from_raw_parts(pointer, 1).unwrap();
        stream
            .launch(&kernel, Grid::blocks(1, 1), (&pointers, &mut unused, arg::also(view)))
            .unwrap();
    }
    stream.synchronize().unwrap();
    assert_eq!(own, [1]);
}
