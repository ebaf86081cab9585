//! Checked mode stops each kind of fault at its line, and changes nothing.

use warpline::FaultKind::{self, *};
use warpline::{Device, Error, ErrorKind, FaultSite, Grid, Module, Result, Source, arg};

use crate::{common, is_ptx, on_each_engine};

const FAULTS: &str = include_str!("kernels/faults.cu");
const N: usize = 128;

fn compile(device: &Device) -> Result<Module> {
    device.compile(Source::cuda(FAULTS).with_name("faults.cu"))
}

/// Runs a kernel as 2 blocks of 64 threads, on neighbouring views of one buffer.
fn failure(module: &Module, name: &str) -> Result<Error> {
    let stream = module.device().new_stream()?;
    let before: Vec<i32> = (0..3 * N as i32).collect();
    let mut all = stream.upload(&before)?;
    let (x, mut rest) = all.split_at_mut(N)?;
    let grid = Grid::blocks(2, 64).with_shared_bytes(40);
    let arguments = (x.as_view(), rest.slice_mut(..N)?, N as i32);
    // SAFETY: checked mode stops the bad accesses. The kernels that run without it make none.
    unsafe { stream.launch(&module.kernel(name)?, grid, arguments) }?;
    let error = stream.synchronize().expect_err(name);
    assert_eq!(error.kind(), ErrorKind::TaskFailed, "{error}");
    assert_eq!(stream.download(&all).unwrap_err().kernel_fault(), error.kernel_fault());
    // SAFETY: the buffer is alive and idle. A raw view shows what even its failed part holds.
    let raw = unsafe { warpline::DeviceView::from_raw_parts(all.as_ptr()?, all.len()) }?;
    assert_eq!(stream.download(raw)?, before, "{name}");
    Ok(error)
}

/// The line that has a comment, and the thread with this index in the grid.
fn site(comment: &str, thread: u32) -> (Option<(String, u32)>, [u32; 3], [u32; 3]) {
    let line = FAULTS.lines().position(|line| line.split(" // ").any(|it| it == comment)).unwrap();
    (Some(("faults.cu".into(), line as u32 + 1)), [thread / 64, 0, 0], [thread % 64, 0, 0])
}

fn parts(site: &FaultSite) -> (Option<(String, u32)>, [u32; 3], [u32; 3]) {
    (site.location.clone(), site.block, site.thread)
}

#[test]
fn each_fault_names_its_line_thread_argument_and_index() {
    // The kernel, the thread, the other thread, the argument and the index.
    type Case = (&'static str, FaultKind, u32, Option<u32>, Option<usize>, Option<i64>);
    let cases: [Case; 27] = [
        ("read_past_view", OutOfBounds, 127, None, Some(0), Some(128)),
        ("write_before_view", OutOfBounds, 70, None, Some(1), Some(-1)),
        ("write_far_away", OutOfBounds, 0, None, Some(1), Some(1 << 27)),
        ("struct_past_view", OutOfBounds, 42, None, Some(0), Some(128)),
        ("memcpy_past_view", OutOfBounds, 0, None, Some(1), Some(128)),
        ("atomic_past_view", OutOfBounds, 0, None, Some(1), Some(128)),
        ("null_pointer", OutOfBounds, 0, None, None, None),
        ("past_shared", OutOfBounds, 63, None, None, Some(256)),
        ("past_dynamic_shared", OutOfBounds, 10, None, None, Some(40)),
        ("past_local_array", OutOfBounds, 4, None, None, Some(4)),
        ("past_global_array", OutOfBounds, 0, None, None, Some(4)),
        ("write_to_read_only", ReadOnly, 5, None, Some(0), Some(5)),
        ("write_to_constant", ReadOnly, 0, None, None, Some(0)),
        ("misaligned", Misaligned, 1, None, Some(0), Some(1)),
        ("unwritten_shared", Uninitialized, 64 + 54, None, None, Some(36)),
        ("missing_barrier", Race, 1, Some(0), None, Some(0)),
        ("overwritten_too_early", Race, 1, Some(0), None, Some(4)),
        ("one_cell_for_all", Race, 1, Some(0), None, Some(0)),
        ("race_between_blocks", Race, 66, Some(3), Some(1), Some(7)),
        ("syncwarp_with_too_few_lanes", Race, 16, Some(0), Some(1), Some(0)),
        ("flag_without_fence", Race, 64, Some(0), Some(1), Some(0)),
        ("read_during_atomics", Race, 1, Some(0), Some(1), Some(0)),
        ("lanes_in_lockstep", Race, 1, Some(0), None, Some(0)),
        ("two_barriers", Divergence, 0, Some(20), None, None),
        ("shuffle_in_a_branch", Divergence, 0, Some(20), None, None),
        ("division_by_zero", DivisionByZero, 100, None, None, None),
        ("failed_assert", Assertion, 77, None, None, None),
    ];
    // This engine runs threads in step, and reports a value where it is used.
    let on_ptx: [Case; 3] = [
        ("unwritten_shared", Uninitialized, 64 + 54, Some(64 + 54), None, None),
        ("overwritten_too_early", Race, 0, Some(63), None, Some(0)),
        ("lanes_in_lockstep", Race, 0, Some(1), None, Some(0)),
    ];
    on_each_engine(|device| {
        let module = compile(&device.with_checks(true)?)?;
        assert_eq!(module.signatures().len(), cases.len());
        let mut wrong = Vec::new();
        for case in cases {
            let own = on_ptx.into_iter().find(|it| it.0 == case.0 && is_ptx(device));
            let (name, kind, thread, other, argument, index) = own.unwrap_or(case);
            let error = failure(&module, name)?;
            let fault = error.kernel_fault().unwrap();
            let mut comments = [name.to_owned(), format!("{name}, other")];
            comments.rotate_left(usize::from(own.is_some() && name == "lanes_in_lockstep"));
            let other = other.map(|thread| site(&comments[1], thread));
            let sites = (parts(&fault.site), fault.other.as_ref().map(parts));
            let found = (&*fault.kernel, fault.kind, sites, fault.argument, fault.index);
            if found != (name, kind, (site(&comments[0], thread), other), argument, index) {
                wrong.push(error);
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
        Ok(())
    });
}

#[test]
fn a_report_reads_as_a_sentence() {
    on_each_engine(|device| {
        let module = compile(&device.with_checks(true)?)?;
        let line = |comment| site(comment, 0).0.unwrap().1;
        let expected = format!(
            "read_past_view: faults.cu:{}: thread (63, 0, 0) of block (1, 0, 0): out-of-bounds \
             read of 4 bytes at element 128 of argument 1 (`x`), which has 128",
            line("read_past_view")
        );
        assert!(failure(&module, "read_past_view")?.to_string().ends_with(&expected));
        let race = failure(&module, "missing_barrier")?.to_string();
        let other = format!("unordered write at faults.cu:{}", line("missing_barrier, other"));
        assert!(
            race.contains("read of byte 0 of shared `tile`") && race.ends_with(&other),
            "{race}"
        );
        Ok(())
    });
}

#[test]
fn a_failed_assert_and_a_deadlock_are_errors_without_checks_too() {
    let test = |device: &Device| {
        let module = compile(device)?;
        let error = failure(&module, "failed_assert")?;
        assert_eq!(parts(&error.kernel_fault().unwrap().site), site("failed_assert", 77));
        assert!(error.to_string().contains("!= 77` failed"), "{error}");
        let error = failure(&module, "shuffle_in_a_branch")?;
        assert_eq!(error.kernel_fault().unwrap().kind, Divergence);
        Ok(())
    };
    on_each_engine(|device| test(device).and_then(|()| test(&device.with_checks(true)?)));
}

#[test]
fn pointers_in_memory_stay_valid_and_are_checked_against_declared_memory() {
    let source = "
        __global__ void keep(int** table, int* data) { table[0] = data + 1; }
        __global__ void follow(int* const* table, int at) { table[0][at] = 9; }";
    on_each_engine(|device| {
        let module = device.with_checks(true)?.compile(Source::cuda(source))?;
        let (keep, follow) = (module.kernel("keep")?, module.kernel("follow")?);
        let (stream, grid) = (device.new_stream()?, Grid::blocks(1, 1));
        let (mut table, mut data) = (stream.zeros::<u64>(1)?, stream.zeros::<i32>(3)?);
        // SAFETY: the table points into `data`, and checked mode stops the write past it.
        unsafe {
            stream.launch(&keep, grid, (&mut table, &mut data))?;
            stream.launch(&follow, grid, (&table, 1, arg::also(&mut data)))?;
            assert_eq!(stream.download(&data)?, [0, 0, 9]);
            stream.launch(&follow, grid, (&table, 2, arg::also(&mut data)))?;
        }
        common::refused(stream.synchronize(), ErrorKind::TaskFailed, &["byte 12", "declared"]);
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn checking_takes_memory_for_the_bytes_touched_and_not_for_the_view() {
    let peak_kibibytes = || common::process_status("VmHWM");
    let test = |device: &Device| {
        let source = Source::cuda("__global__ void k(int* y) { y[threadIdx.x << 20] += 1; }");
        let kernel = device.with_checks(true)?.compile(source)?.kernel("k")?;
        let stream = device.new_stream()?;
        let mut y = stream.zeros::<i32>(64 << 20)?;
        stream.synchronize()?;
        let before = peak_kibibytes();
        // SAFETY: each thread has an element of its own.
        unsafe { stream.launch(&kernel, Grid::blocks(1, 64), &mut y) }?;
        assert_eq!(stream.download(y.slice(63 << 20..(63 << 20) + 2)?)?, [1, 0]);
        let grown = peak_kibibytes() - before;
        assert!(grown < 8 << 10, "{grown} KiB for 64 words of a 256 MiB view");
        Ok(())
    };
    if common::is_child() {
        on_each_engine(test);
    } else {
        common::assert_child_passes(&mut common::child(&test));
    }
}
