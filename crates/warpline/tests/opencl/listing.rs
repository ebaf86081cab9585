//! Broken installations, played by `stand_in.c`.
#![cfg(unix)]

use std::process::Command;

use warpline::{Device, DeviceId, ErrorKind, InfoKey, Source, Version};

use crate::common::{assert_child_passes, child, is_child, refused, skip};

/// Runs `test` in a process whose OpenCL loader is the stand-in.
fn with_stand_in(variables: &[(&str, &str)], test: impl Fn()) {
    if is_child() {
        return test();
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("stand_in.c"), folder.path().join("stand_in.so"));
    std::fs::write(&source, include_str!("stand_in.c")).unwrap();
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    match compiler.args(["-shared", "-fPIC", "-x", "c++", "-o"]).args([&library, &source]).status()
    {
        Ok(status) => assert!(status.success()),
        Err(error) => return skip(format_args!("needs a C++ compiler: {error}")),
    }
    assert_child_passes(
        child(&test).env("WARPLINE_OPENCL_LIBRARY", library).envs(variables.iter().copied()),
    );
}

fn listed() -> Vec<warpline::DeviceSummary> {
    Device::list().into_iter().filter(|it| matches!(it.id, DeviceId::OpenCl(_))).collect()
}

#[test]
fn broken_and_empty_platforms_and_odd_answers_hide_no_device() {
    with_stand_in(&[], || {
        let [mute, lazy] = &listed()[..] else { panic!("{:?}", listed()) };
        assert_eq!((&*mute.name, mute.memory_bytes), ("", 0));
        assert_eq!((lazy.id, &*lazy.name), (DeviceId::OpenCl(1), "Lazy GPU"));
        assert_eq!((lazy.version, lazy.memory_bytes), (Version::new(2, 0), 80 << 30));
        let nothing = mute.id.info(InfoKey::CL_DEVICE_GLOBAL_MEM_SIZE).unwrap();
        refused(nothing.to_u64(), ErrorKind::InvalidInput, &["0 bytes"]);
        assert_eq!(warpline::opencl::Platform::list().unwrap().len(), 3);
    });
}

#[test]
fn a_loader_with_no_platform_says_how_to_get_one() {
    with_stand_in(&[("STAND_IN_NO_PLATFORM", "1")], || {
        assert_eq!(listed(), []);
        refused(
            Device::open(DeviceId::OpenCl(0)),
            ErrorKind::Unavailable,
            &["no platform", "PoCL"],
        );
        assert_eq!(warpline::opencl::Platform::list().unwrap(), []);
    });
}

#[test]
fn an_unknown_status_and_a_missing_function_fail_only_their_own_call() {
    with_stand_in(&[], || {
        let device = Device::open(DeviceId::OpenCl(1)).unwrap();
        let error =
            refused(device.info(InfoKey::opencl_device(0x4999)), ErrorKind::Driver, &["-4242"]);
        assert_eq!(error.driver_code(), Some(-4242));
        let compiled = device.compile(Source::opencl("kernel void idle() {}"));
        refused(compiled, ErrorKind::Unsupported, &["clCreateProgramWithSource"]);
        device.new_stream().unwrap();
    });
}

#[test]
fn a_buffer_that_fails_at_its_first_use_is_out_of_memory_with_the_maximum() {
    with_stand_in(&[], || {
        let stream = Device::open(DeviceId::OpenCl(1)).unwrap().new_stream().unwrap();
        for bytes in [4096, 2 << 30] {
            refused(
                stream.alloc::<u8>(bytes),
                ErrorKind::OutOfMemory,
                &["at most 1073741824 bytes"],
            );
        }
    });
}
