use std::panic::{AssertUnwindSafe, catch_unwind};

use warpline::{ErrorKind, Grid, Result, Stream};

use crate::common::*;
use crate::host::vendor_copy;
use crate::support::*;

#[test]
fn recording_runs_nothing_and_each_replay_runs_all() {
    on_each_device(|device| {
        let (stream, other) = (device.new_stream()?, device.new_stream()?);
        let (input, mut output) = (stream.upload(&[1u32, 2])?, stream.zeros::<u32>(2)?);
        let graph = stream.record(|stream| {
            mix_in(stream, &input, &mut output, 0)?;
            mix_in(stream, input.slice(..0)?, &mut output, 0)?;
            mix_in(stream, &input, &mut output, 5)
        })?;
        assert_eq!((graph.launch_count(), stream.download(&output)?), (3, vec![0, 0]));
        delay(&stream)?;
        [&stream, &stream, &other, &stream]
            .into_iter()
            .try_for_each(|stream| stream.replay(&graph))?;
        drop((graph, input));
        let expected =
            [1, 2].map(|from| (0..4).fold(0, |to, _| mixed(from, mixed(from, to, 0), 5)));
        assert_eq!(other.download(&output)?, expected);
        Ok(())
    });
}

#[test]
fn other_streams_are_ordered_with_the_latest_of_many_replays() {
    on_each_device(|device| {
        let (stream, other) = (device.new_stream()?, device.new_stream()?);
        let (mut input, mut output) = (stream.upload(&[1u32])?, stream.zeros::<u32>(1)?);
        let graph = stream.record(|stream| mix_in(stream, &input, &mut output, 0))?;
        stream.replay(&graph)?;
        stream.synchronize()?;
        delay(&stream)?;
        stream.replay(&graph)?;
        other.fill(&mut input, 100)?;
        assert_eq!(other.download(&output)?, [32]);
        delay(&other)?;
        other.fill(&mut input, 8)?;
        stream.replay(&graph)?;
        assert_eq!(stream.download(&output)?, [32 * 31 + 8]);
        Ok(())
    });
}

#[test]
fn a_graph_owns_its_temporaries_and_host_data() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut result = device.alloc_pinned::<u32>(3)?;
        let graph = stream.record(|stream| {
            let mut local = vec![1u32, 2, 3];
            let (uploaded, mut sum) = (stream.upload(&local)?, stream.zeros::<u32>(3)?);
            local.fill(0);
            stream.fill(sum.slice_mut(..2)?.into_cast::<u64>()?, 1 << 33)?;
            mix_in(stream, &uploaded, &mut sum, 0)?;
            stream.copy(&sum, &mut result)
        })?;
        for _ in 0..2 {
            let squatters = [stream.upload(&[77u32; 3])?, stream.upload(&[77u32; 3])?];
            stream.replay(&graph)?;
            assert_eq!(*result.read()?, [1, 64, 3]);
            squatters.iter().try_for_each(|buffer| {
                stream.download(buffer).map(|values| assert_eq!(values, [77; 3]))
            })?;
            result.write()?.fill(0);
        }
        Ok(())
    });
}

#[test]
fn a_replay_that_conflicts_with_a_host_guard_is_an_error() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (mut source, mut sink) =
            (device.copy_to_pinned(&[1u8])?, device.copy_to_pinned(&[0u8])?);
        let graph = stream.record(|stream| stream.copy(&source, &mut sink))?;
        stream.replay(&graph)?;
        let seen = sink.read()?;
        refused(stream.replay(&graph), ErrorKind::Busy, &["read guard"]);
        drop(seen);
        let mut edited = source.write()?;
        edited[0] = 2;
        refused(stream.replay(&graph), ErrorKind::Busy, &["write guard"]);
        drop(edited);
        let _harmless = source.read()?;
        stream.replay(&graph)?;
        assert_eq!(*sink.read()?, [2]);
        Ok(())
    });
}

#[test]
fn what_cannot_be_recorded_is_an_error_and_the_stream_stays_usable() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (mut buffer, event) = (stream.upload(&[1u8])?, stream.event()?);
        type Call<'a> = &'a dyn Fn(&Stream) -> Result<()>;
        let calls: [(&str, Call); 6] = [
            ("download", &|stream| stream.download(&buffer).map(drop)),
            ("synchronize", &|stream| stream.synchronize()),
            ("event", &|stream| stream.event().map(drop)),
            ("wait", &|stream| stream.wait(&event)),
            ("host_task", &|stream| stream.host_task((), |()| ())),
            ("on_complete", &|stream| stream.on_complete(drop)),
        ];
        for (name, call) in calls {
            refused(
                stream.record(call),
                ErrorKind::Unsupported,
                &[&format!("`{name}` cannot be recorded")],
            );
        }
        let mut kept = None;
        let panicking = AssertUnwindSafe(|| {
            stream.record(|stream| {
                kept = Some(stream.clone());
                stream.fill(&mut buffer, 2)?;
                panic!("halfway");
            })
        });
        assert!(catch_unwind(panicking).is_err());
        refused(
            kept.unwrap().fill(&mut buffer, 3),
            ErrorKind::InvalidInput,
            &["recording has ended"],
        );
        stream.replay(&stream.record(|_| Ok(()))?)?;
        assert_eq!(stream.download(&buffer)?, [1]);
        Ok(())
    });
}

#[test]
fn new_arguments_are_checked_and_apply_to_later_replays() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let [one, mut a, mut b] = [1u32, 0, 0].map(|value| stream.upload(&[value]).unwrap());
        let mut graph = stream.record(|stream| {
            mix_in(stream, &one, &mut a, 0)?;
            mix_in(stream, &one, &mut b, 0)
        })?;
        delay(&stream)?;
        stream.replay(&graph)?;
        // SAFETY: each launch gets views of one element.
        unsafe {
            refused(graph.set_arguments(2, ()), ErrorKind::InvalidInput, &["no launch 2", "has 2"]);
            refused(
                graph.set_arguments(0, (&one, &a, 0u32, 1)),
                ErrorKind::InvalidArgument,
                &["argument 2"],
            );
            graph.set_overlap(true)?;
            graph.set_arguments(0, (&one, &mut a, 10u32, 1))?;
            stream.replay(&graph)?;
            assert!(!graph.to_dot().contains("->"));
            // The second launch now depends on the first.
            graph.set_arguments(1, (&a, &mut b, 0u32, 1))?;
            assert!(graph.to_dot().contains("n0 -> n1"));
        }
        stream.replay(&graph)?;
        let last = mixed(1, 42, 10);
        assert_eq!((stream.download(&a)?[0], stream.download(&b)?[0]), (last, mixed(last, 32, 0)));
        Ok(())
    });
}

#[test]
fn one_buffer_is_swapped_for_another_in_every_command() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let [input, mut old, mut out] =
            [[1u32, 2], [0, 0], [0, 0]].map(|values| stream.upload(&values).unwrap());
        let mut new = stream.zeros::<u32>(3)?;
        let mut graph = stream.record(|stream| {
            stream.fill(&mut old, 1)?;
            mix_in(stream, input.slice(1..)?, old.slice_mut(1..)?, 0)?;
            stream.copy(&old, &mut out)
        })?;
        // SAFETY: the replacement has the same length, and nothing else uses it.
        unsafe {
            refused(
                graph.replace(&old, &mut new),
                ErrorKind::InvalidInput,
                &["2 elements", "by 3"],
            );
            refused(
                graph.replace(&old, new.slice(1..)?),
                ErrorKind::InvalidArgument,
                &["read-only"],
            );
            refused(graph.replace(&old, &mut out), ErrorKind::InvalidArgument, &["overlaps"]);
            refused(
                graph.replace(old.slice(1..)?, new.slice_mut(2..)?),
                ErrorKind::InvalidInput,
                &["uses more"],
            );
            refused(
                graph.replace(new.slice(1..)?, &input),
                ErrorKind::InvalidInput,
                &["does not use"],
            );
            graph.replace(&old, new.slice_mut(1..)?)?;
        }
        stream.replay(&graph)?;
        assert_eq!(
            [&old, &new, &out].map(|buffer| stream.download(buffer).unwrap()),
            [&[0, 0][..], &[0, 1, 33], &[1, 33]]
        );
        Ok(())
    });
}

#[test]
fn dot_shows_the_edges_that_the_ranges_need_and_no_others() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let [mut top, mut left, mut right] = [(); 3].map(|()| stream.zeros::<u32>(1).unwrap());
        let diamond = stream.record(|stream| {
            stream.fill(&mut top, 1)?;
            stream.copy(&top, &mut left)?;
            mix_in(stream, &top, &mut right, 0)
        })?;
        let graph = stream.record(|stream| {
            stream.replay(&diamond)?;
            stream.fill(&mut top, 2)
        })?;
        let dot = graph.to_dot();
        let edges: Vec<&str> =
            dot.lines().map(str::trim).filter(|line| line.contains("->")).collect();
        assert_eq!(edges, ["n0 -> n1;", "n0 -> n2;", "n1 -> n3;", "n2 -> n3;"]);
        assert!(
            dot.starts_with("digraph") && dot.contains("n2 [label=\"launch mix_in\"]"),
            "{dot}"
        );
        stream.replay(&graph)?;
        assert_eq!(
            [&top, &left, &right].map(|buffer| stream.download(buffer).unwrap()[0]),
            [2, 1, 1]
        );
        Ok(())
    });
}

#[test]
fn a_launch_with_a_raw_pointer_keeps_its_place() {
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        let stream = device.new_stream()?;
        let [mut hidden, mut out] = [(); 2].map(|()| stream.zeros::<u32>(1).unwrap());
        let graph = stream.record(|stream| {
            stream.fill(&mut hidden, 4)?;
            // SAFETY: the graph keeps the memory behind the pointer, and one thread reads it.
            unsafe {
                stream.launch(
                    &kernel(device, "mix_in")?,
                    Grid::blocks(1, 1),
                    (hidden.as_ptr()?, &mut out, 0u32, 1),
                )
            }?;
            stream.fill(&mut hidden, 5)
        })?;
        assert!(graph.to_dot().contains("n0 -> n1") && graph.to_dot().contains("n1 -> n2"));
        stream.replay(&graph)?;
        assert_eq!(stream.download(&out)?, [4]);
        Ok(())
    });
}

#[test]
fn a_vendor_call_is_captured_on_cuda_and_refused_elsewhere() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let [mut from, mut to, spare] = [(); 3].map(|()| stream.zeros::<u8>(2).unwrap());
        let graph = stream.record(|stream| {
            stream.fill(&mut from, 3)?;
            vendor_copy(stream, from.as_view(), to.as_view_mut())
        });
        if !is_cuda(device) {
            refused(graph, ErrorKind::Unsupported, &["only CUDA"]);
            return Ok(());
        }
        let mut graph = graph?;
        assert_eq!(stream.download(&to)?, [0, 0]);
        // SAFETY: the replacement is refused, and the closure that panics enqueues nothing.
        unsafe {
            refused(
                graph.replace(&to, &mut { spare }),
                ErrorKind::Unsupported,
                &["recorded again"],
            );
            let panicking =
                || stream.record(|stream| stream.submit_raw((), |_, ()| panic!("halfway")));
            assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
        }
        stream.replay(&graph)?;
        assert_eq!(stream.download(&to)?, [3, 3]);
        Ok(())
    });
}

#[test]
fn recording_does_not_disturb_a_thread_that_allocates_and_waits() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut buffer = stream.zeros::<u8>(1)?;
        let bystander = || -> Result<Vec<u8>> {
            let fresh = stream.upload(&[7u8; 12_345])?;
            device.synchronize()?;
            stream.download(fresh.slice(..1)?)
        };
        let graph = stream.record(|recording| {
            assert_eq!(std::thread::scope(|scope| scope.spawn(bystander).join().unwrap())?, [7]);
            recording.fill(&mut buffer, 1)
        })?;
        stream.replay(&graph)?;
        assert_eq!(stream.download(&buffer)?, [1]);
        Ok(())
    });
}
