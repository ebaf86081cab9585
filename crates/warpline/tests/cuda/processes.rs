//! Sharing with, and checkpointing, a child process.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use warpline::cuda::{self, Event, IpcMemoryHandle, Process, ProcessState};
use warpline::{Device, ErrorKind, Result};

use crate::support::*;

/// A child that is spoken to in lines. It is ended if the test fails.
struct Partner {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Partner {
    fn start(mut command: Command, device: &Device) -> Self {
        command.env("WARPLINE_DEVICE", device.id().to_string());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn tell(&mut self, bytes: &[u8]) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{}", serde_json::json!(bytes)).unwrap();
    }

    fn expect(&mut self, word: &str) {
        assert!(
            self.lines.any(|line| line.unwrap().ends_with(word)),
            "the child never said {word:?}"
        );
    }

    fn finish(mut self) {
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Partner {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// In the child: what the parent tells next.
fn hear() -> Vec<u8> {
    serde_json::from_str(&std::io::stdin().lines().next().unwrap().unwrap()).unwrap()
}

#[test]
fn two_processes_take_turns_on_one_buffer() {
    let in_child = |device: &Device| {
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        let (handle, step) = (IpcMemoryHandle::from_bytes(&hear())?, stream.upload(&[10, 20])?);
        // SAFETY: the parent keeps both until this process has ended, and the event orders the uses.
        let (mut shared, event) = unsafe {
            let past_the_end = IpcMemoryHandle::from_raw(handle.as_raw(), handle.offset(), 1 << 30);
            refused(
                past_the_end.open::<u32>(device),
                ErrorKind::InvalidInput,
                &["the allocation has"],
            );
            refused(handle.open::<[u32; 3]>(device), ErrorKind::InvalidInput, &["whole number"]);
            // A memory checker does not count openings, and takes the first close for the last.
            device.pool().trim()?;
            (
                handle.open::<u32>(device)?,
                Event::from_ipc_handle(device, hear().try_into().unwrap())?,
            )
        };
        println!("opened");
        hear();
        event.wait_on(&stream)?;
        kernels.add(&stream, &step, &mut shared, SLOW)?;
        event.record_on(&stream)?;
        println!("recorded");
        hear();
        let address = shared.as_ptr()?.address();
        drop(shared);
        device.pool().trim()?;
        assert!(!is_allocated(address));
        Ok(())
    };
    if is_child() {
        return on_each_device(in_child);
    }
    on_devices("a CUDA device", is_cuda, |device| {
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        // It does not begin its page.
        let (_before, mut buffer) = (stream.zeros::<u32>(4)?, stream.upload(&[1u32, 2, 3, 4])?);
        let (handle, event) =
            (IpcMemoryHandle::of(buffer.slice(1..3)?)?, Event::interprocess(device)?);
        assert_eq!((handle.offset(), handle.byte_len()), (4, 8));
        let mut partner = Partner::start(child(&in_child), device);
        partner.tell(&handle.to_bytes());
        partner.tell(&event.ipc_handle()?);
        partner.expect("opened");

        (0..3).try_for_each(|_| kernels.delay(&stream))?;
        stream.fill(buffer.slice_mut(..3)?, 100)?;
        event.record_on(&stream)?;
        partner.tell(&[]);
        partner.expect("recorded");
        event.wait_on(&stream)?;
        assert_eq!(stream.download(&buffer)?, [100, 110, 120, 4]);
        partner.tell(&[]);
        partner.finish();
        Ok(())
    });
}

#[test]
fn what_cannot_be_shared_says_so() {
    on_cuda(|device| {
        let stream = device.new_stream()?;
        let buffer = stream.zeros::<u8>(4)?;
        let (own, empty) =
            (IpcMemoryHandle::of(&buffer)?, IpcMemoryHandle::of(buffer.slice(..0)?)?);
        let plain = ["only plain device memory"];
        refused(
            IpcMemoryHandle::of(&device.alloc_pinned::<u8>(1)?),
            ErrorKind::Unsupported,
            &plain,
        );
        refused(
            IpcMemoryHandle::of(&cuda::managed_buffer::<u8>(device, 1)?),
            ErrorKind::Unsupported,
            &plain,
        );
        // SAFETY: nothing is mapped.
        assert!(unsafe { empty.open::<u8>(device) }?.is_empty());
        if !is_sanitized() {
            let pooled = cuda::DriverPool::new(device)?.zeros::<u8>(&stream, 1)?;
            refused(IpcMemoryHandle::of(&pooled), ErrorKind::Unsupported, &plain);
            let mut growable = cuda::GrowableBuffer::<u8>::new(device, 1)?;
            growable.grow_to(1)?;
            refused(IpcMemoryHandle::of(&growable), ErrorKind::Unsupported, &plain);
            refused(Event::new(device)?.ipc_handle(), ErrorKind::Driver, &["Event::interprocess"]);
            // SAFETY: it is refused.
            refused(unsafe { own.open::<u8>(device) }, ErrorKind::Driver, &["another process"]);
        }
        drop(buffer);
        assert_eq!(device.pool().statistics()?.cached_bytes, 0);
        Ok(())
    });
}

#[test]
fn a_stored_handle_has_fixed_bytes_and_anything_else_is_refused() {
    let handle = IpcMemoryHandle::from_raw([7; 64], 0x102, 3);
    let expected =
        [&b"WLIPC\0\0\x01"[..], &[7; 64], &[2, 1, 0, 0, 0, 0, 0, 0], &[3, 0, 0, 0, 0, 0, 0, 0]]
            .concat();
    assert_eq!(handle.to_bytes(), expected);
    assert_eq!(IpcMemoryHandle::from_bytes(&expected).unwrap(), handle);
    let longer = [&expected[..], &[0]].concat();
    for wrong in (0..expected.len()).map(|len| &expected[..len]).chain([&longer[..], &[0; 88]]) {
        refused(IpcMemoryHandle::from_bytes(wrong), ErrorKind::InvalidInput, &["to_bytes"]);
    }
}

/// Whether a process has a GPU's device file open.
fn holds_a_gpu(id: u32) -> bool {
    let files = std::fs::read_dir(format!("/proc/{id}/fd")).unwrap();
    let mut targets = files.filter_map(|file| file.ok()?.path().read_link().ok());
    targets.any(|path| {
        path.to_string_lossy()
            .strip_prefix("/dev/nvidia")
            .is_some_and(|rest| rest.parse::<u32>().is_ok())
    })
}

#[test]
fn a_checkpointed_child_leaves_the_gpu_and_comes_back_with_its_memory() {
    let in_child = |device: &Device| -> Result<()> {
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        let (step, mut sum) = (stream.upload(&[1, 2])?, stream.upload(&[10, 20])?);
        kernels.add(&stream, &step, &mut sum, 15 * SLOW)?;
        println!("running");
        hear();
        kernels.add(&stream, &step, &mut sum, 0)?;
        assert_eq!(stream.download(&sum)?, [12, 24]);
        Ok(())
    };
    if is_child() {
        return on_each_device(in_child);
    }
    let is_recent = || {
        let mut version = 0i32;
        cu!(cuDriverGetVersion(&raw mut version));
        version >= 12_080
    };
    let able = |device: &Device| {
        is_cuda(device) && cfg!(target_os = "linux") && is_recent() && !is_opaque(device)
    };
    on_devices("a driver for CUDA 12.8 on Linux", able, |device| {
        let mut partner = Partner::start(child(&in_child), device);
        partner.expect("running");
        let id = partner.child.id();
        let process = Process::from_id(id)?;
        assert_eq!(process.state()?, ProcessState::Running);
        refused(process.lock(Some(Duration::from_millis(20))), ErrorKind::Busy, &["20 ms"]);
        refused(process.checkpoint(), ErrorKind::InvalidInput, &["Locked, but it is Running"]);
        process.lock(Some(PATIENCE))?;
        assert!(holds_a_gpu(id) && process.state()? == ProcessState::Locked);
        process.checkpoint()?;
        assert!(!holds_a_gpu(id) && process.state()? == ProcessState::Checkpointed);

        partner.tell(&[]);
        process.restore()?;
        assert!(holds_a_gpu(id) && partner.child.try_wait().unwrap().is_none());
        process.unlock()?;
        partner.finish();
        Ok(())
    });
}
