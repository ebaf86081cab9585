use std::fmt::Debug;

use warpline::{DevicePtr, DeviceView, DeviceViewMut, Element, ErrorKind, Result, Stream};

use crate::common::*;
use crate::support::*;

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn a_range_that_does_not_fit_gives_the_range_and_the_length() {
    on_each_device(|device| {
        let mut buffer = device.new_stream()?.zeros::<u16>(5)?;
        assert_eq!((buffer.len(), buffer.byte_len()), (5, 10));
        assert!(buffer.slice(5..5)?.is_empty());
        assert_eq!(buffer.slice(1..=3)?.len(), 3);
        refused(buffer.slice(3..2), ErrorKind::InvalidInput, &["3..2", "length 5"]);
        refused(buffer.slice(6..), ErrorKind::InvalidInput, &["6..", "length 5"]);
        refused(buffer.slice_mut(..6), ErrorKind::InvalidInput, &["0..6", "length 5"]);
        refused(
            buffer.slice(..=usize::MAX),
            ErrorKind::InvalidInput,
            &[&format!("..={}", usize::MAX)],
        );
        refused(buffer.split_at_mut(6), ErrorKind::InvalidInput, &["length 5"]);
        refused(buffer.split_off(6), ErrorKind::InvalidInput, &["length 5"]);
        refused(buffer.chunks(0).map(drop), ErrorKind::InvalidInput, &["at least 1"]);
        refused(buffer.get_disjoint_mut([0..3, 2..4]), ErrorKind::InvalidInput, &["0..3", "2..4"]);
        assert_eq!(buffer.len(), 5);
        Ok(())
    });
}

#[test]
fn disjoint_views_and_chunks_are_used_at_once() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut buffer = stream.zeros::<u32>(7)?;
        for (index, chunk) in buffer.chunks_mut(3)?.enumerate() {
            stream.fill(chunk, index as u32 + 1)?;
        }
        assert_eq!(stream.download(&buffer)?, [1, 1, 1, 2, 2, 2, 3]);
        let [to, empty, from] = buffer.get_disjoint_mut([0..2, 1..1, 5..7])?;
        assert!(empty.is_empty());
        mix_in(&stream, from, to, 0)?;
        let (mut head, tail) = buffer.split_at_mut(4)?;
        stream.copy(tail.slice(2..)?, head.slice_mut(2..3)?)?;
        assert_eq!(stream.download(&buffer)?, [33, 34, 3, 2, 2, 2, 3]);
        assert_eq!(buffer.chunks(usize::MAX)?.len(), 1);
        Ok(())
    });
}

#[test]
fn owned_parts_outlive_each_other() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut head = stream.upload(&[1u32, 2, 3, 4, 5])?;
        let mut tail = head.split_off(3)?;
        mix_in(&stream, &head, &mut tail, 0)?;
        drop(head);
        let _reuser = stream.upload(&[9u32; 5])?;
        assert_eq!(stream.download(&tail)?, [125, 157]);
        Ok(())
    });
}

#[test]
fn casts_check_size_and_alignment() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut bytes = stream.upload(&[1u8, 0, 0, 0, 2, 0, 0, 0, 3])?;
        assert_eq!(stream.download(bytes.slice(..8)?.cast::<u32>()?)?, [1, 2]);
        refused(bytes.cast::<u32>(), ErrorKind::InvalidInput, &["9 bytes", "`u32`"]);
        refused(
            bytes.slice(1..)?.cast::<u32>(),
            ErrorKind::InvalidInput,
            &["byte 1", "aligned to 4"],
        );
        stream.fill(bytes.slice_mut(2..6)?.into_cast::<u16>()?, 0x0708)?;
        assert_eq!(stream.download(&bytes)?, [1, 0, 8, 7, 8, 7, 0, 0, 3]);
        Ok(())
    });
}

fn check_fill<T: Element + PartialEq + Debug>(stream: &Stream, before: T, value: T) -> Result<()> {
    let long = if is_slow(stream.device()) { 30_000 } else { 300_001 };
    for len in [0, 1, 7, long] {
        let mut expected = vec![before; len + 3];
        let mut buffer = stream.upload(&expected)?;
        let mut pinned = stream.device().copy_to_pinned(&expected)?;
        stream.fill(buffer.slice_mut(1..=len)?, value)?;
        stream.fill(pinned.slice_mut(1..=len)?, value)?;
        expected[1..=len].fill(value);
        assert!(stream.download(&buffer)? == expected, "{len} of {value:?}");
        assert!(*pinned.read()? == expected, "{len} of {value:?}, pinned");
    }
    Ok(())
}

#[test]
fn fill_takes_any_element_and_stays_in_its_view() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        check_fill(&stream, 9u8, 7)?;
        check_fill(&stream, 9u16, 0x0102)?;
        check_fill(&stream, 9.0f32, -1.5)?;
        check_fill(&stream, 9u64, 0x0102_0304_0506_0708)?;
        check_fill(&stream, 9i64, -1)?;
        check_fill(&stream, [9u8; 3], [1, 2, 3])?;
        check_fill(&stream, [9.0f32; 3], [1.0, 2.0, 3.0])?;
        // A four-byte pattern that does not start at a multiple of four.
        let mut bytes = stream.zeros::<u8>(10)?;
        stream.fill(bytes.slice_mut(1..9)?.into_cast::<[u8; 4]>()?, [1, 2, 3, 4])?;
        assert_eq!(stream.download(&bytes)?, [0, 1, 2, 3, 4, 1, 2, 3, 4, 0]);
        Ok(())
    });
}

#[test]
#[cfg(all(feature = "half", feature = "float8", feature = "num-complex"))]
fn other_crates_numbers_are_elements() {
    use {float8::*, half::*, num_complex::Complex};
    on_each_device(|device| {
        let stream = device.new_stream()?;
        check_fill(&stream, f16::ONE, f16::PI)?;
        check_fill(&stream, bf16::ONE, bf16::PI)?;
        check_fill(&stream, F8E4M3::from_f32(1.0), F8E4M3::from_f32(3.0))?;
        check_fill(&stream, F8E5M2::from_f32(1.0), F8E5M2::from_f32(3.0))?;
        check_fill(&stream, Complex::new(0.0f64, 1.0), Complex::new(2.0, 3.0))
    });
}

#[test]
fn empty_buffers_are_legal_everywhere() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (empty, mut other) = (stream.upload::<u32>(&[])?, stream.zeros::<u32>(0)?);
        stream.copy(&empty, &mut other)?;
        stream.fill(&mut other, 1)?;
        mix_in(&stream, &empty, &mut other, 1)?;
        assert_eq!(stream.download(&other)?, []);
        assert!(device.alloc_pinned::<u8>(0)?.write()?.is_empty());
        assert!(empty.as_ptr()?.is_null());
        Ok(())
    });
}

#[test]
fn a_size_that_overflows_is_an_error() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        refused(stream.alloc::<u64>(usize::MAX / 4), ErrorKind::OutOfMemory, &["`u64`"]);
        refused(stream.zeros::<u8>(usize::MAX), ErrorKind::OutOfMemory, &["`u8`"]);
        let total = device.summary().memory_bytes.to_string();
        refused(
            stream.zeros::<u8>(1 << 60),
            ErrorKind::OutOfMemory,
            &["1152921504606846976 bytes requested", "free", &total],
        );
        assert_eq!(stream.download(&stream.zeros::<u8>(1)?)?, [0]);
        Ok(())
    });
}

#[test]
fn a_view_from_raw_parts_reaches_the_same_memory() {
    // SAFETY: the views are empty, or refused.
    unsafe {
        assert!(DeviceView::<u32>::from_raw_parts(DevicePtr::null(), 0).unwrap().is_empty());
        refused(
            DeviceView::<u32>::from_raw_parts(DevicePtr::null(), 1),
            ErrorKind::InvalidInput,
            &["null"],
        );
        refused(
            DeviceView::<u32>::from_raw_parts(DevicePtr::from_address(2), 1),
            ErrorKind::InvalidInput,
            &["aligned"],
        );
        refused(
            DeviceView::<u32>::from_raw_parts(DevicePtr::from_address(!3), 2),
            ErrorKind::InvalidInput,
            &["past"],
        );
    }
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (buffer, ones) = (stream.upload(&[1u32, 2, 3, 4])?, stream.upload(&[1u32; 2])?);
        let Ok(first) = buffer.as_ptr() else {
            assert!(is_opencl(device));
            refused(buffer.as_ptr(), ErrorKind::Unsupported, &["no address"]);
            return Ok(());
        };
        assert_eq!(buffer.slice(1..)?.as_ptr()?, first.wrapping_add(1));
        // SAFETY: the buffer outlives the work, which is all on one stream.
        let mut foreign = unsafe { DeviceViewMut::from_raw_parts(first.wrapping_add(1), 2) }?;
        mix_in(&stream, &ones, &mut foreign, 0)?;
        stream.fill(foreign.slice_mut(1..)?, 7)?;
        assert_eq!(stream.download(&foreign)?, [63, 7]);
        assert_eq!(stream.download(&buffer)?, [1, 63, 7, 4]);
        Ok(())
    });
}

#[test]
fn a_count_past_32_bits_is_not_cut() {
    let len = (1 << 32) + 1;
    let roomy =
        |device: &warpline::Device| !is_slow(device) && device.summary().max_buffer_bytes > 6 << 30;
    alone_on_devices("a device with buffers of 6 GiB", roomy, |device| {
        let stream = device.new_stream()?;
        let mut buffer = stream.alloc::<u8>(len)?;
        stream.fill(&mut buffer, 3)?;
        stream.upload_into(&[9], buffer.slice_mut(len - 1..)?)?;
        assert_eq!(buffer.len(), len);
        assert_eq!(stream.download(buffer.slice(len - 3..)?)?, [3, 3, 9]);
        assert_eq!(stream.download(buffer.slice(..2)?)?, [3, 3]);
        Ok(())
    });
}
