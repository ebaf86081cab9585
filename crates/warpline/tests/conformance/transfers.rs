use warpline::{ErrorKind, Pitch};

use crate::common::*;
use crate::support::*;

fn pattern(len: usize) -> Vec<u8> {
    // A prime period, so that a piece in the wrong place shows.
    let period: Vec<u8> =
        (0..65_521u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}

#[test]
fn every_size_makes_the_round_trip_on_an_idle_and_a_busy_stream() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let sizes =
            [1, 4097, 65_536, 65_537, 262_145, (1 << 20) + 1, (5 << 20) + 3, (37 << 20) + 5];
        for (len, busy) in sizes.into_iter().flat_map(|len| [(len, false), (len, true)]) {
            let expected = pattern(len);
            let mut buffer = stream.zeros::<u8>(len + 4)?;
            stream.synchronize()?;
            if busy {
                delay(&stream)?;
            }
            let mut source = expected.clone();
            stream.upload_into(&source, buffer.slice_mut(3..len + 3)?)?;
            // The call has let go of the slice, whether or not the stream has got there.
            source.fill(0);
            let whole = stream.download(&buffer)?;
            assert!(
                whole[3..len + 3] == expected && whole[..3] == [0; 3] && whole[len + 3] == 0,
                "{len} bytes"
            );
            stream.download_into(buffer.slice(3..len + 3)?, &mut source)?;
            assert!(source == expected, "{len} bytes into a slice");
        }
        Ok(())
    });
}

#[test]
fn sides_of_different_lengths_are_refused_and_left_alone() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (three, mut two) = (stream.upload(&[1, 2, 3])?, stream.upload(&[4, 5])?);
        let mut host = [6, 7];
        refused(stream.copy(&three, &mut two), ErrorKind::InvalidInput, &["has 3", "has 2"]);
        refused(
            stream.upload_into(&[1, 2, 3], &mut two),
            ErrorKind::InvalidInput,
            &["has 3", "has 2"],
        );
        refused(
            stream.download_into(&three, &mut host),
            ErrorKind::InvalidInput,
            &["has 3", "has 2"],
        );
        assert_eq!((stream.download(&two)?, host), (vec![4, 5], [6, 7]));
        Ok(())
    });
}

#[test]
fn pinned_and_device_memory_copy_in_every_direction() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let first = device.copy_to_pinned(&[1u16, 2, 3, 4])?;
        let (mut second, mut last) =
            (device.alloc_pinned::<u16>(3)?, device.copy_to_pinned(&[0u16; 4])?);
        let (mut third, mut fourth) = (stream.alloc::<u16>(3)?, stream.alloc::<u16>(2)?);
        delay(&stream)?;
        stream.copy(first.slice(1..)?, &mut second)?;
        stream.copy(&second, &mut third)?;
        stream.copy(third.slice(1..)?, &mut fourth)?;
        stream.copy(&fourth, last.slice_mut(1..3)?)?;
        assert_eq!(*last.read()?, [0, 3, 4, 0]);
        stream.upload_into(&[8], last.slice_mut(3..)?)?;
        assert_eq!(stream.download(&last)?, [0, 3, 4, 8]);
        Ok(())
    });
}

#[test]
fn copies_cross_between_any_two_devices() {
    on_each_device(|source| {
        let values: Vec<u32> = (0..100_000).collect();
        let producer = source.new_stream()?;
        for destination in devices() {
            let consumer = destination.new_stream()?;
            for stream in [&producer, &consumer] {
                let (mut from, mut to) =
                    (producer.zeros::<u32>(values.len())?, consumer.zeros::<u32>(values.len())?);
                delay(&producer)?;
                producer.upload_into(&values, &mut from)?;
                stream.copy(from.slice(1..)?, to.slice_mut(..values.len() - 1)?)?;
                assert!(
                    consumer.download(&to)?[..values.len() - 1] == values[1..],
                    "to {destination}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn memory_of_another_device_is_refused_by_name() {
    on_each_device(|device| {
        let Some(other) = devices().iter().find(|other| *other != device) else {
            skip("needs two devices");
            return Ok(());
        };
        let (stream, names) = (device.new_stream()?, [&*device.to_string(), &*other.to_string()]);
        let mut foreign = other.new_stream()?.zeros::<u32>(1)?;
        let own = stream.zeros::<u32>(1)?;
        refused(stream.download(&foreign), ErrorKind::WrongDevice, &names);
        refused(stream.fill(&mut foreign, 1), ErrorKind::WrongDevice, &names);
        refused(stream.upload_into(&[1], &mut foreign), ErrorKind::WrongDevice, &names);
        refused(stream.host_task(&foreign, |_| ()), ErrorKind::WrongDevice, &names);
        refused(
            mix_in(&stream, &own, &mut foreign, 0),
            ErrorKind::WrongDevice,
            &["mix_in(", "argument 2 (`to`)", names[1]],
        );
        let graph = other.new_stream()?.record(|_| Ok(()))?;
        refused(stream.replay(&graph), ErrorKind::WrongDevice, &names);
        // SAFETY: the launch is refused.
        let launch =
            unsafe { stream.launch(&kernel(other, "axpy")?, warpline::Grid::covering(1), ()) };
        refused(launch, ErrorKind::WrongDevice, &["axpy", names[0], names[1]]);
        Ok(())
    });
}

#[test]
fn pitched_copies_match_a_scalar_loop() {
    on_each_device(|device| {
        let (stream, mut random) = (device.new_stream()?, Random(7));
        for _ in 0..24 {
            let extent @ [width, rows, planes] =
                [1 + random.below(9), 1 + random.below(4), 1 + random.below(3)];
            // Each side is (corner, row pitch, rows in a plane), and no longer than it must be.
            let [from, to] = [(); 2]
                .map(|()| (random.below(3), width + random.below(4), rows + random.below(3)));
            let at = |(corner, row, height): (usize, usize, usize), x, y, z| {
                corner + (z * height + y) * row + x
            };
            let [from_pitch, to_pitch] =
                [from, to].map(|(_, row, height)| Pitch::new(row).with_rows_per_plane(height));
            let source: Vec<u16> = (1..=at(from, width, rows - 1, planes - 1) as u16).collect();
            let blank = vec![0u16; at(to, width, rows - 1, planes - 1)];
            let mut expected = blank.clone();
            for (x, y, z) in
                (0..width * rows * planes).map(|i| (i % width, i / width % rows, i / width / rows))
            {
                expected[at(to, x, y, z)] = source[at(from, x, y, z)];
            }

            let (on_device, mut host) = (stream.upload(&source)?, blank.clone());
            let corner = on_device.slice(from.0..)?;
            stream.download_pitched(corner, from_pitch, &mut host[to.0..], to_pitch, extent)?;
            assert_eq!(host, expected, "download of {extent:?}");
            let mut pinned = device.copy_to_pinned(&blank)?;
            stream.copy_pitched(corner, from_pitch, pinned.slice_mut(to.0..)?, to_pitch, extent)?;
            assert_eq!(*pinned.read()?, expected, "copy to pinned of {extent:?}");
            for recorded in [false, true] {
                let (mut copied, mut uploaded) = (stream.upload(&blank)?, stream.upload(&blank)?);
                let mut work = |stream: &warpline::Stream| {
                    stream.copy_pitched(
                        corner,
                        from_pitch,
                        copied.slice_mut(to.0..)?,
                        to_pitch,
                        extent,
                    )?;
                    stream.upload_pitched(
                        &source[from.0..],
                        from_pitch,
                        uploaded.slice_mut(to.0..)?,
                        to_pitch,
                        extent,
                    )
                };
                if recorded {
                    stream.replay(&stream.record(work)?)?
                } else {
                    work(&stream)?
                }
                assert_eq!(stream.download(&copied)?, expected, "copy of {extent:?}");
                assert_eq!(stream.download(&uploaded)?, expected, "upload of {extent:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_pitched_copy_checks_every_length() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (mut buffer, mut host) = (stream.zeros::<u8>(12)?, [0u8; 11]);
        let (four, invalid) = (Pitch::new(4), ErrorKind::InvalidInput);
        refused(
            stream.download_pitched(&buffer, four, &mut host, four, (4, 3)),
            invalid,
            &["spans 12", "destination has 11"],
        );
        refused(
            stream.upload_pitched(&host, four, &mut buffer, four, (4, 3)),
            invalid,
            &["spans 12", "source has 11"],
        );
        refused(
            stream.upload_pitched(&host, four, &mut buffer, four, (5, 1)),
            invalid,
            &["pitch of 4"],
        );
        refused(
            stream.upload_pitched(&host, four.with_rows_per_plane(1), &mut buffer, four, (1, 2)),
            invalid,
            &["planes of 1"],
        );
        refused(
            stream.upload_pitched(&host, Pitch::new(usize::MAX), &mut buffer, four, (1, 3)),
            invalid,
            &["more than"],
        );
        stream.upload_pitched(&host, four, &mut buffer, four, (0, 99))?;
        stream.upload_pitched(&[5], Pitch::new(usize::MAX), &mut buffer, four, 1)?;
        assert_eq!(stream.download(buffer.slice(..2)?)?, [5, 0]);
        Ok(())
    });
}
