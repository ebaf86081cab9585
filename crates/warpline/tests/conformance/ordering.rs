use warpline::{Device, ErrorKind, Result, Stream};

use crate::common::*;
use crate::support::*;

fn streams<const N: usize>(device: &Device) -> Result<[Stream; N]> {
    // Compiling must not eat the delay that a test relies on.
    let warm = device.new_stream()?;
    mix_in(&warm, &warm.zeros(1)?, &mut warm.zeros(1)?, 0)?;
    warm.synchronize()?;
    Ok([(); N].map(|()| device.new_stream().unwrap()))
}

#[test]
fn a_reader_waits_for_another_streams_writer() {
    on_each_device(|device| {
        let [writer, reader] = streams(device)?;
        let (mut shared, mut seen) = (writer.zeros::<u32>(4)?, reader.zeros::<u32>(2)?);
        delay(&writer)?;
        writer.fill(shared.slice_mut(1..3)?, 7)?;
        mix_in(&reader, shared.slice(2..)?, &mut seen, 0)?;
        assert_eq!(reader.download(&seen)?, [7, 0]);
        Ok(())
    });
}

#[test]
fn a_writer_waits_for_every_reader() {
    on_each_device(|device| {
        let [writer, readers @ ..] = streams::<21>(device)?;
        let mut shared = writer.upload(&[5u32])?;
        let mut seen: Vec<_> =
            readers.iter().map(|reader| reader.zeros::<u32>(1)).collect::<Result<_>>()?;
        for (index, (reader, seen)) in readers.iter().zip(&mut seen).enumerate() {
            if index < 2 {
                delay(reader)?;
            }
            mix_in(reader, &shared, seen, 0)?;
        }
        writer.fill(&mut shared, 9)?;
        for seen in &seen {
            assert_eq!(writer.download(seen)?, [5]);
        }
        Ok(())
    });
}

#[test]
fn more_views_than_an_allocation_lists_are_all_waited_for() {
    on_each_device(|device| {
        let [writer, reader] = streams(device)?;
        let mut buffer = writer.zeros::<u32>(200)?;
        writer.synchronize()?;
        delay(&writer)?;
        for (index, chunk) in buffer.chunks_mut(2)?.enumerate() {
            writer.fill(chunk.into_slice(..1)?, index as u32 + 1)?;
        }
        assert_eq!(reader.download(buffer.slice(20..23)?)?, [11, 0, 12]);
        Ok(())
    });
}

#[test]
fn dropping_an_input_in_flight_keeps_the_result() {
    on_each_device(|device| {
        let [stream, thief] = streams(device)?;
        let (input, mut output) = (stream.upload(&[3u32; 777])?, stream.zeros::<u32>(777)?);
        delay(&stream)?;
        mix_in(&stream, &input, &mut output, 1)?;
        drop((input, stream));
        let thieves: Vec<_> =
            (0..12).map(|_| thief.upload(&[99u32; 777])).collect::<Result<_>>()?;
        assert_eq!(thief.download(&output)?, [4; 777]);
        thieves.iter().try_for_each(|buffer| {
            thief.download(buffer).map(|values| assert_eq!(values, [99; 777]))
        })
    });
}

#[test]
fn the_host_waits_to_write_a_pinned_buffer_until_its_upload_has_run() {
    on_each_device(|device| {
        let [stream] = streams(device)?;
        let (mut pinned, mut buffer) = (device.copy_to_pinned(&[1u8, 2])?, stream.zeros::<u8>(2)?);
        delay(&stream)?;
        stream.copy(&pinned, &mut buffer)?;
        pinned.write()?.fill(0);
        assert_eq!(stream.download(&buffer)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn forgetting_anything_is_safe() {
    on_each_device(|device| {
        let [stream, other] = streams(device)?;
        let (mut pinned, mut buffer) =
            (device.copy_to_pinned(&[1u8; 300])?, stream.zeros::<u8>(300)?);
        std::mem::forget(pinned.write()?);
        refused(stream.copy(&pinned, &mut buffer), ErrorKind::Busy, &["write guard"]);
        refused(pinned.read(), ErrorKind::Busy, &["write guard"]);
        drop(pinned);
        // The block's next owner does not inherit the guard.
        other.copy(&device.copy_to_pinned(&[2u8; 300])?, &mut buffer)?;
        std::mem::forget((other.event()?, other));
        assert_eq!(stream.download(&buffer)?, [2; 300]);
        Ok(())
    });
}

/// For tests that show what does *not* wait. Another test's free could stall the whole device.
fn alone_with_overlap(test: impl Fn(&Device) -> Result<()>) {
    alone_on_devices(
        "a device whose streams overlap",
        |device| !is_slow(device) && !is_sanitized(),
        test,
    );
}

#[test]
fn readers_and_disjoint_halves_do_not_wait_for_each_other() {
    alone_with_overlap(|device| {
        let [held, free] = streams(device)?;
        let (input, mut output) = (held.upload(&[1u32; 64])?, held.zeros::<u32>(128)?);
        if output.as_ptr().is_err() {
            skip("without SVM, whole allocations are ordered");
            return Ok(());
        }
        let (head, tail) = output.split_at_mut(64)?;
        let release = hold(&held)?;
        mix_in(&held, &input, head, 1)?;
        mix_in(&free, &input, tail, 2)?;
        assert!(completes(&free.event()?)?);
        assert!(!held.event()?.is_complete()?);
        drop(release);
        assert_eq!(free.download(output.slice(63..65)?)?, [2, 3]);
        Ok(())
    });
}

#[test]
fn work_before_a_host_task_or_a_wait_is_reached_without_them() {
    alone_with_overlap(|device| {
        let [first, second, consumer] = streams(device)?;
        let [mut before_task, mut before_wait, mut behind, mut out] =
            [(); 4].map(|()| consumer.zeros::<u32>(1).unwrap());
        consumer.synchronize()?;
        first.fill(&mut before_task, 1)?;
        let release = hold(&first)?;
        first.fill(&mut behind, 2)?;
        second.fill(&mut before_wait, 3)?;
        second.fill(&mut behind, 4)?;

        mix_in(&consumer, &before_task, &mut out, 0)?;
        mix_in(&consumer, &before_wait, &mut out, 0)?;
        assert!(completes(&consumer.event()?)?);
        drop(release);
        assert_eq!((consumer.download(&out)?, consumer.download(&behind)?), (vec![34], vec![4]));
        Ok(())
    });
}
