//! What a thread can do while it holds a stream with a flag or a host task. In the driver's own
//! streams, each of these would wait for the stream.

use std::sync::mpsc::channel;

use warpline::{Grid, Result, Source, Stream, cuda};

use crate::support::*;

type Hold<'a> = &'a dyn Fn(&Stream) -> Result<Box<dyn Send>>;

/// Dropping what a hold returns lets the stream go on.
fn with_each_hold(test: impl Fn(Hold<'_>) -> Result<()>) -> Result<()> {
    test(&|stream| Ok(Box::new(stall(stream)?)))?;
    test(&|stream| {
        let (release, released) = channel::<()>();
        stream.host_task((), move |()| _ = released.recv()).map(|()| Box::new(release) as _)
    })
}

#[test]
fn a_held_stream_and_those_that_wait_for_it_take_any_number_of_commands() {
    on_cuda(|device| {
        with_each_hold(|hold| {
            let (stream, other) = (device.new_stream()?, device.new_stream()?);
            let [mut step, mut sum, mut copy] = [(); 3].map(|()| stream.zeros(1).unwrap());
            let (kernels, release) = (Kernels::on(device)?, hold(&stream)?);
            for value in 1..=20_000 {
                stream.fill(&mut step, value)?;
                kernels.add(&stream, &step, &mut sum, 0)?;
                if value % 100 == 0 { &other } else { &stream }.copy(&sum, &mut copy)?;
                assert!(!stream.event()?.is_complete()?);
            }
            drop(release);
            assert_eq!(other.download(&copy)?, [10_000 * 20_001]);
            Ok(())
        })
    });
}

#[test]
fn a_held_stream_holds_up_no_call_that_needs_an_idle_device() {
    const DEEP: &str = "__global__ void deep(unsigned* p) {
        volatile unsigned local[8000];
        for (unsigned i = 0; i < 8000; ++i) local[i] = i;
        *p = local[*p + 7];
    }";
    on_cuda(|device| {
        with_each_hold(|hold| {
            let (held, free) = (device.new_stream()?, device.new_stream()?);
            let (mut late, mut early) = (held.zeros::<u32>(1)?, free.zeros::<u32>(1)?);
            device.synchronize()?;
            let release = hold(&held)?;
            // A load, and first launches that grow the device's local memory.
            let deep = device.compile(Source::cuda(DEEP))?.kernel("deep")?;
            launch(&held, &deep, Grid::blocks(1, 1), &mut late)?;
            launch(&free, &deep, Grid::blocks(1, 1), &mut early)?;
            drop((free.alloc::<u8>(64 << 20)?, device.alloc_pinned::<u8>(8 << 20)?));
            [device.pool(), device.pinned_pool()].iter().try_for_each(|pool| pool.trim())?;
            let many = (0..100).map(|_| device.new_stream()).collect::<Result<Vec<_>>>()?;
            for stream in &many {
                assert_eq!(stream.download(&early)?, [7]);
            }
            assert!(!held.event()?.is_complete()?);
            drop(release);
            assert_eq!(held.download(&late)?, [7]);
            Ok(())
        })
    });
}

#[test]
fn a_first_launch_behind_a_wait_in_the_driver_holds_up_no_other_stream() {
    on_cuda(|device| {
        if is_sanitized() {
            return Ok(());
        }
        with_each_hold(|hold| {
            let (held, free) = (device.new_stream()?, device.new_stream()?);
            let (step, kernels) = (free.upload(&[3])?, Kernels::on(device)?);
            let (mut seen, mut sum) = (held.zeros::<u32>(1)?, free.zeros(1)?);
            device.synchronize()?;
            cuda::raw_stream(&held)?;
            let release = hold(&held)?;
            let peek = kernels.module.kernel("peek")?;
            launch(&held, &peek, Grid::blocks(1, 1), (step.as_ptr()?, &mut seen))?;
            kernels.add(&free, &step, &mut sum, 0)?;
            assert_eq!(free.download(&sum)?, [3]);
            assert!(!held.event()?.is_complete()?);
            drop(release);
            assert_eq!(held.download(&seen)?, [3]);
            Ok(())
        })
    });
}

#[test]
fn a_change_to_a_graph_does_not_reach_a_replay_that_is_held() {
    on_cuda(|device| {
        with_each_hold(|hold| {
            let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
            let (one, ten, mut sum) =
                (stream.upload(&[1])?, stream.upload(&[10u32])?, stream.zeros(1)?);
            let mut graph = stream.record(|it| kernels.add(it, &one, &mut sum, 0))?;
            let release = hold(&stream)?;
            stream.replay(&graph)?;
            // SAFETY: there is one element on each side.
            unsafe { graph.set_arguments(0, (&ten, &mut sum, 1usize, 0u32)) }?;
            stream.replay(&graph)?;
            drop(release);
            assert_eq!(stream.download(&sum)?, [11]);
            Ok(())
        })
    });
}
