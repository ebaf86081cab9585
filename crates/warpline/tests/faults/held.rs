//! What a thread can do while it holds a stream, on a stand-in with the limits of NVIDIA's driver:
//! its queue blocks at a thousand commands, and its frees and loads wait for the whole device.

use std::sync::mpsc::channel;

use warpline::Stream;
use warpline::cuda::{self, Condition, Flag};

use super::*;

/// Runs `test` with each way to hold a stream. Dropping what that returns lets the stream go on.
fn with_each_hold<F>(test: F)
where
    F: Fn(&Device, &dyn Fn(&Stream) -> Result<Box<dyn Send>>) -> Result<()>,
{
    struct Set(Flag);
    impl Drop for Set {
        fn drop(&mut self) {
            self.0.store(1).unwrap();
        }
    }
    if !is_child() {
        return with_stand_in(&CUDA, child(&test), |run| _ = run("", 0, 0));
    }
    // SAFETY: it only sets a timer, so that a hang fails the test.
    unsafe { libc::alarm(150) };
    let device = Device::open(CUDA.id).unwrap();
    let by_task = |stream: &Stream| {
        let (release, released) = channel::<()>();
        stream.host_task((), move |()| _ = released.recv()).map(|()| Box::new(release) as _)
    };
    let by_flag = |stream: &Stream| {
        let flag = Flag::new(&device)?;
        flag.wait_on(stream, Condition::Equal(1)).map(|()| Box::new(Set(flag)) as _)
    };
    test(&device, &by_task).and_then(|()| test(&device, &by_flag)).unwrap();
}

#[test]
fn a_held_stream_and_those_that_wait_for_it_take_any_number_of_commands() {
    with_each_hold(|device, hold| {
        let (stream, other) = (device.new_stream()?, device.new_stream()?);
        let axpy = device.compile((CUDA.kernel)())?.kernel("axpy")?;
        let [mut x, mut y, mut z] = [(); 3].map(|()| stream.zeros::<f32>(1).unwrap());
        let release = hold(&stream)?;
        for step in 1..=1000 {
            stream.fill(&mut x, step as f32)?;
            // SAFETY: there is one element on each side.
            unsafe { stream.launch(&axpy, Grid::covering(1), (2.0f32, &x, &mut y, 1)) }?;
            other.copy(&y, &mut z)?;
            assert!(!other.event()?.is_complete()?);
        }
        drop(release);
        assert_eq!(other.download(&z)?, [1000.0 * 1001.0]);
        Ok(())
    });
}

#[test]
fn a_held_stream_holds_up_no_load_or_free() {
    with_each_hold(|device, hold| {
        let (stream, other) = (device.new_stream()?, device.new_stream()?);
        let (x, mut y) = (stream.upload(&[3.0f32])?, stream.zeros::<f32>(1)?);
        let spare = other.zeros::<u8>(4096)?;
        device.synchronize()?;
        let release = hold(&stream)?;
        drop(spare);
        device.pool().trim()?;
        let axpy = device.compile((CUDA.kernel)())?.kernel("axpy")?;
        // SAFETY: there is one element on each side.
        unsafe { stream.launch(&axpy, Grid::covering(1), (2.0f32, &x, &mut y, 1)) }?;
        drop((axpy, release));
        assert_eq!(stream.download(&y)?, [6.0]);
        Ok(())
    });
}

#[test]
fn another_librarys_call_comes_after_the_held_work_that_it_needs() {
    with_each_hold(|device, hold| {
        let (stream, other) = (device.new_stream()?, device.new_stream()?);
        let (mut x, mut y) = (stream.zeros::<u32>(1)?, stream.zeros::<u32>(1)?);
        let path = std::env::var_os(CUDA.variable).unwrap();
        let release = hold(&stream)?;
        stream.fill(&mut x, 7)?;
        // SAFETY: the stand-in is loaded and has this function, and the copy is of its operands.
        unsafe {
            type Copy = extern "C" fn(u64, u64, usize, *mut std::ffi::c_void) -> i32;
            let library = libloading::Library::new(&path).unwrap();
            let copy = library.get::<Copy>("cuMemcpyDtoDAsync_v2").unwrap();
            other.submit_raw((&x, &mut y), |raw, (x, y)| {
                let warpline::RawStream::Cuda(raw) = raw else { panic!("{raw:?}") };
                let [x, y] = [x, y].map(|it| it.as_ptr().unwrap().address());
                assert_eq!(copy(y, x, 4, raw), 0);
            })?;
        }
        // The wait is now the driver's, and later work must still not fill its queue.
        (0..2000).try_for_each(|value| other.fill(&mut x, value))?;
        assert!(!other.event()?.is_complete()?);
        drop(release);
        assert_eq!([stream.download(&x)?, stream.download(&y)?], [[1999], [7]]);
        Ok(())
    });
}

#[test]
#[ignore = "waits 30 s for each of two errors"]
fn work_that_cannot_be_kept_back_is_refused_when_the_driver_stays_full() {
    with_each_hold(|device, hold| {
        let stream = device.new_stream()?;
        let (mut x, mut last) = (stream.zeros::<u32>(2000)?, 0);
        cuda::raw_stream(&stream)?;
        let release = hold(&stream)?;
        let filled =
            (1..2000).try_for_each(|it| stream.fill(x.slice_mut(it..=it)?, 7).map(|()| last = it));
        refused(filled, ErrorKind::Busy, &["release the stream"]);
        drop(release);
        assert_eq!(stream.download(x.slice(1..=last)?)?, vec![7; last]);
        refused(stream.download(x.slice(last + 1..=last + 1)?), ErrorKind::Busy, &["failed"]);
        Ok(())
    });
}
