//! Makes each call into the CUDA driver fail in turn, through a stand-in for its library. Whatever
//! fails, there is no panic, no leak, no second free and no wrong result.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::*;
use warpline::{Device, DeviceId, ErrorKind, Grid, Result, Source};

const DRIVER: &str = include_str!("driver.cpp");
const UNKNOWN_STATUS: i32 = 54_321;

/// Builds the stand-in, and gives `test` a way to run `command` with one of its calls failing.
fn with_stand_in(
    mut command: Command,
    test: impl FnOnce(&mut dyn FnMut(usize, i32) -> Option<String>),
) {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("driver.cpp"), folder.path().join("libcuda.so.1"));
    std::fs::write(&source, DRIVER).unwrap();
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compiler
        .args(["-std=c++17", "-shared", "-fPIC", "-pthread", "-o"])
        .args([&library, &source])
        .stdin(Stdio::null());
    assert!(compiler.status().unwrap().success());
    command.env("WARPLINE_CUDA_LIBRARY", &library).env("WARPLINE_CACHE_DIR", "off");
    command.env("WARPLINE_NVRTC_LIBRARY", "none").env("WARPLINE_OPENCL_LIBRARY", "none");
    test(&mut |call, status| {
        command
            .env("STAND_IN_FAIL_AT", call.to_string())
            .env("STAND_IN_STATUS", status.to_string());
        let stdout = String::from_utf8(assert_child_passes(&mut command).stdout).unwrap();
        Some(stdout.split_once("stand-in: ")?.1.split_once(" fails")?.0.to_owned())
    });
}

/// A bit of everything. It stops at the first error.
fn work(device: &Device) -> Result<()> {
    let (stream, other) = (device.new_stream()?, device.new_stream()?);
    let axpy = device.compile(Source::ptx(include_str!("../fixtures/axpy.ptx")))?.kernel("axpy")?;
    let start = stream.timed_event()?;
    stream.synchronize()?;
    let x = stream.upload(&[1.0f32, 2.0])?;
    let (mut y, mut pinned) = (stream.zeros::<f32>(2)?, device.alloc_pinned::<f32>(2)?);
    stream.fill(&mut y, 1.0)?;
    // SAFETY: every launch has two elements on each side, and the vendor call does nothing.
    let graph = unsafe {
        other.launch(&axpy, Grid::covering(2), (2.0f32, &x, &mut y, 2))?;
        let mut graph = stream.record(|stream| {
            let (five, mut sum) = (stream.upload(&[5.0f32; 2])?, stream.zeros::<f32>(2)?);
            stream.launch(&axpy, Grid::covering(2), (0.0f32, &x, &mut y, 2))?;
            stream.launch(&axpy, Grid::covering(2), (2.0f32, &five, &mut sum, 2))?;
            stream.submit_raw(&sum, |_, _| ())?;
            stream.launch(&axpy, Grid::covering(2), (1.0f32, &sum, &mut y, 2))
        })?;
        graph.set_arguments(0, (100.0f32, &x, &mut y, 2))?;
        graph
    };
    stream.replay(&graph)?;
    drop((graph, axpy, x));
    other.copy(&y, &mut pinned)?;
    stream.host_task(&mut pinned, |values| values.reverse())?;
    stream.on_complete(drop)?;
    assert_eq!(*pinned.read()?, [215.0, 113.0]);
    stream.timed_event()?.elapsed_since(&start)?;

    let values: Vec<u32> = (0..100_000).collect();
    let mut copy = other.alloc::<u32>(values.len())?;
    other.copy(&stream.upload(&values)?, &mut copy)?;
    assert!(stream.download(&copy)? == values);
    Ok(())
}

/// Waits until the stand-in holds only what an open device keeps: one stream to zero new blocks,
/// and one page of flags for host tasks.
fn assert_nothing_leaks(device: &Device) {
    let path = std::env::var_os("WARPLINE_CUDA_LIBRARY").unwrap();
    // SAFETY: the stand-in is already loaded, and the function has this type.
    let library = unsafe { libloading::Library::new(Path::new(&path)) }.unwrap();
    let start = Instant::now();
    loop {
        [device.pool(), device.pinned_pool()].iter().for_each(|pool| pool.trim().unwrap());
        // SAFETY: as above, and the text lasts until the next call.
        let live = unsafe {
            CStr::from_ptr(library
                .get::<extern "C" fn() -> *const c_char>("stand_in_live")
                .unwrap()())
        };
        let leaked = live.to_string_lossy().replacen("stream 0\n", "", 1).replacen(
            "pinned memory 4096\n",
            "",
            1,
        );
        if leaked.is_empty() {
            return;
        }
        assert!(start.elapsed() < Duration::from_secs(10), "leaked:\n{leaked}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn each_driver_call_may_fail() {
    if is_child() {
        let device = match Device::open(DeviceId::Cuda(0)) {
            Ok(device) => device,
            Err(error) => return assert_eq!(error.driver_code(), Some(UNKNOWN_STATUS), "{error}"),
        };
        if let Err(error) = work(&device) {
            assert!(error.to_string().contains("an unknown status (54321)"), "{error}");
            // One failed call does no lasting harm.
            work(&device).unwrap();
        }
        return assert_nothing_leaks(&device);
    }
    with_stand_in(child(&|| ()), |run| {
        // Background threads make the count of calls vary, so go on well past the first clean run.
        let (mut failed, mut clean_runs) = (BTreeSet::new(), 0);
        for call in 1.. {
            match run(call, UNKNOWN_STATUS) {
                Some(name) => _ = failed.insert(name),
                None if clean_runs == 20 => break,
                None => clean_runs += 1,
            }
        }
        for name in [
            "cuInit",
            "cuMemAlloc_v2",
            "cuLaunchKernelEx",
            "cuGraphLaunch",
            "cuStreamWaitValue32_v2",
            "cuMemFree_v2",
        ] {
            assert!(failed.contains(name), "{name} never failed: {failed:?}");
        }
        say(format_args!("{} driver functions failed in turn", failed.len()));
    });
}

#[test]
fn after_a_fatal_status_every_call_names_it() {
    if is_child() {
        let device = Device::open(DeviceId::Cuda(0)).unwrap();
        let first = refused(
            (0..100).try_for_each(|_| work(&device)),
            ErrorKind::DeviceFault,
            &["Stand-in", "(700)"],
        );
        refused(device.new_stream(), ErrorKind::DeviceFault, &[&first.to_string()]);
        refused(device.alloc_pinned::<u8>(1), ErrorKind::DeviceFault, &[&first.to_string()]);
        return;
    }
    with_stand_in(child(&|| ()), |run| {
        (50..350).step_by(13).for_each(|call| assert!(run(call, 700).is_some()))
    });
}

#[test]
fn the_toolkits_stub_is_explained() {
    if is_child() {
        let error = refused(
            Device::open(DeviceId::Cuda(0)),
            ErrorKind::Unavailable,
            &["stub", "not the driver"],
        );
        return assert_eq!(error.driver_code(), Some(34));
    }
    with_stand_in(child(&|| ()), |run| assert_eq!(run(2, 34).unwrap(), "cuInit"));
}
