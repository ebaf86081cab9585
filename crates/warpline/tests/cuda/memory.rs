//! Managed, registered, pitched, pooled and growable memory.

use warpline::cuda::{self, Advice, Context, DriverPool, GrowableBuffer, ManagedInfo};
use warpline::{DeviceId, ErrorKind, Pitch};

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn host_and_kernels_take_turns_on_managed_memory() {
    on_cuda(|device| {
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        let (mut from, mut to) =
            (cuda::managed_buffer::<u32>(device, 4)?, cuda::managed_buffer::<u32>(device, 4)?);
        assert_eq!(*to.read()?, [0; 4]);
        assert_eq!(from.as_ptr()?.address(), from.read()?.as_ptr() as u64);
        from.write()?.copy_from_slice(&[1, 2, 3, 4]);
        kernels.add(&stream, &from, &mut to, SLOW)?;
        from.write()?.fill(10);
        assert_eq!(*to.read()?, [1, 2, 3, 4]);

        let graph = stream.record(|stream| stream.copy(from.slice(..1)?, to.slice_mut(..1)?))?;
        let guard = to.read()?;
        refused(stream.replay(&graph), ErrorKind::Busy, &["guard"]);
        drop(guard);
        kernels.delay(&stream)?;
        stream.replay(&graph)?;
        stream.fill(from.slice_mut(1..2)?, 20)?;
        stream.copy_pitched(&from, Pitch::new(1), to.slice_mut(1..)?, Pitch::new(2), (1, 2))?;
        stream.host_task(&mut to, |to| to[2] += 100)?;
        assert_eq!(stream.download(&to)?, [10, 10, 103, 20]);

        let address = to.as_ptr()?.address();
        drop((to, graph));
        assert!(eventually(|| Ok(!is_allocated(address)))?);
        assert!(cuda::managed_buffer::<u32>(device, 0)?.read()?.is_empty());
        refused(
            cuda::managed_buffer::<u8>(device, 1 << 50),
            ErrorKind::OutOfMemory,
            &["the host has"],
        );
        Ok(())
    });
}

#[test]
fn advice_and_prefetches_reach_just_their_pages() {
    on_cuda(|device| {
        let (stream, gpu) = (device.new_stream()?, device.id());
        let mut memory = cuda::managed_buffer::<u8>(device, 4 * MIB)?;
        memory.write()?[5] = 9;
        let (head, tail) = memory.split_at(2 * MIB)?;
        cuda::advise(head, Advice::ReadMostly(true))?;
        cuda::advise(head, Advice::PreferredLocation(Some(DeviceId::Cpu)))?;
        cuda::advise(head, Advice::AccessedBy(gpu, true))?;
        cuda::prefetch(&stream, head, gpu)?;
        stream.synchronize()?;
        let info = cuda::managed_info(head)?;
        assert_eq!(
            (info.read_mostly, info.preferred_location, info.accessed_by, info.last_prefetch),
            (true, Some(DeviceId::Cpu), vec![gpu], Some(gpu))
        );
        assert_eq!(cuda::managed_info(tail)?, ManagedInfo::default());

        for undo in [
            Advice::ReadMostly(false),
            Advice::PreferredLocation(None),
            Advice::AccessedBy(gpu, false),
        ] {
            cuda::advise(head, undo)?;
        }
        cuda::prefetch(&stream, head, DeviceId::Cpu)?;
        stream.synchronize()?;
        let mut expected = ManagedInfo::default();
        expected.last_prefetch = Some(DeviceId::Cpu);
        assert_eq!((cuda::managed_info(head)?, head.read()?[5]), (expected, 9));

        cuda::prefetch(&stream, memory.slice(..0)?, gpu)?;
        refused(
            cuda::advise(&stream.zeros::<u8>(1)?, Advice::ReadMostly(true)),
            ErrorKind::InvalidInput,
            &["managed"],
        );
        refused(
            cuda::prefetch(&stream, head, DeviceId::OpenCl(0)),
            ErrorKind::Unsupported,
            &["opencl:0"],
        );
        refused(
            cuda::prefetch(&stream, head, DeviceId::Cuda(99)),
            ErrorKind::Unavailable,
            &["cuda:99"],
        );
        Ok(())
    });
}

#[test]
fn a_registered_vector_is_pinned_where_it_lies() {
    on_cuda(|device| {
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        // Small ones share pages with each other and with what is not pinned.
        let [mut from, mut to, neighbour] = [1u32, 10, 100].map(|value| vec![value; 3]);
        let first = to.as_ptr();
        let (pinned, mut sum) =
            (cuda::register_vec(device, &mut from)?, cuda::register_vec(device, &mut to)?);
        assert!(from.is_empty() && sum.read()?.as_ptr() == first && is_allocated(first as u64));
        let (mut plain, step) = (stream.zeros::<u32>(3)?, stream.upload(&neighbour)?);
        kernels.add(&stream, &pinned, &mut sum, SLOW)?;
        kernels.add(&stream, &step, &mut sum, 0)?;
        assert_eq!(*sum.read()?, [111; 3]);
        assert!(cuda::register_vec::<u8>(device, &mut Vec::new())?.is_empty());

        if !is_sanitized() {
            // A copy into ordinary memory would wait for the stream.
            let stall = stall(&stream)?;
            stream.fill(&mut plain, 5)?;
            stream.copy(&plain, &mut sum)?;
            drop(stall);
            assert_eq!(*sum.read()?, [5; 3]);
            // SAFETY: it is refused.
            let twice = unsafe { cuda::register_host(device, first.cast_mut(), 3, ()) };
            refused(twice, ErrorKind::Driver, &["ALREADY_REGISTERED"]);
        }
        Ok(())
    });
}

#[test]
fn registered_memory_is_unpinned_before_its_owner_drops() {
    on_cuda(|device| {
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        let (mut values, (owner, dropped)) = (vec![1u32; MIB], owner());
        // SAFETY: the values are left alone until the owner has dropped.
        let mut buffer = unsafe { cuda::register_host(device, values.as_mut_ptr(), MIB, owner) }?;
        kernels.add(&stream, &stream.upload(&[1, 2])?, &mut buffer, SLOW)?;
        drop(buffer);
        assert!(dropped.within(PATIENCE) && !is_allocated(values.as_ptr() as u64));
        assert_eq!(values[..3], [2, 3, 1]);
        Ok(())
    });
}

#[test]
fn rows_are_padded_as_the_driver_pads_them() {
    on_cuda(|device| {
        let stream = device.new_stream()?;
        for width in [1, 100, 128, 129, 5000] {
            let (mut address, mut expected) = (0u64, 0usize);
            Context::of(device)?.with_current(|| {
                cu!(cuMemAllocPitch_v2(
                    &raw mut address,
                    &raw mut expected,
                    4 * width,
                    3usize,
                    4u32
                ));
                cu!(cuMemFree_v2(address));
            })?;
            let (mut image, pitch) = cuda::alloc_pitched::<u32>(&stream, (width, 3, 2))?;
            assert_eq!((4 * pitch.row(), image.byte_len()), (expected, 6 * expected));
            assert_eq!(image.as_ptr()?.address() % 512, 0);
            let values: Vec<u32> = (0..6 * width as u32).collect();
            stream.upload_pitched(&values, Pitch::new(width), &mut image, pitch, (width, 3, 2))?;
            assert_eq!(
                stream.download(image.slice(5 * pitch.row()..)?.slice(..width)?)?,
                values[5 * width..]
            );
        }
        assert_eq!(cuda::alloc_pitched::<[f32; 3]>(&stream, (129, 1))?.1.row() * 12 % 512, 0);
        assert!(cuda::alloc_pitched::<u8>(&stream, (0, 7))?.0.is_empty());
        refused(
            cuda::alloc_pitched::<u8>(&stream, (usize::MAX, 1)),
            ErrorKind::InvalidInput,
            &["usize::MAX"],
        );
        Ok(())
    });
}

#[test]
fn a_driver_pool_reuses_memory_only_after_its_work_and_keeps_what_it_is_told() {
    on_cuda(|device| {
        let (first, second, kernels) =
            (device.new_stream()?, device.new_stream()?, Kernels::on(device)?);
        let pool = DriverPool::new(device)?;
        pool.set_release_threshold(usize::MAX)?;
        assert_eq!(pool.release_threshold()?, usize::MAX);
        let (mut sum, mut buffer) = (first.zeros::<u32>(2)?, pool.zeros::<u32>(&first, MIB)?);
        second.fill(&mut buffer, 7)?;
        kernels.add(&second, &buffer, &mut sum, SLOW)?;
        let address = buffer.as_ptr()?;
        drop(buffer);
        let during = pool.zeros::<u32>(&first, MIB)?;
        assert_eq!(first.download(&sum)?, [7, 7]);
        assert!(eventually(|| Ok(pool.statistics()?.used_bytes == 4 * MIB))?);
        let after = pool.zeros::<u32>(&first, MIB)?;
        assert!(is_opaque(device) || after.as_ptr()? == address);
        assert!(second.download(&after)?.iter().all(|&value| value == 0));

        drop((during, after));
        pool.trim_to(usize::MAX)?;
        let kept = pool.statistics()?;
        assert!(
            kept.used_bytes == 0
                && kept.peak_used_bytes >= 8 * MIB
                && kept.reserved_bytes >= 8 * MIB,
            "{kept:?}"
        );
        pool.trim_to(0)?;
        assert_eq!(
            (pool.statistics()?.reserved_bytes, pool.statistics()?.peak_reserved_bytes),
            (0, kept.reserved_bytes)
        );

        let survivor = pool.zeros::<u32>(&first, 2)?;
        assert!(pool.zeros::<u32>(&first, 0)?.is_empty());
        if !is_sanitized() {
            refused(
                pool.zeros::<u8>(&first, 1 << 44),
                ErrorKind::OutOfMemory,
                &["17592186044416 bytes requested"],
            );
        }
        drop(pool);
        device.pool().trim()?;
        assert_eq!(second.download(&survivor)?, [0, 0]);
        Ok(())
    });
}

#[test]
fn the_default_pool_is_shared_with_other_libraries() {
    on_cuda(|device| {
        let (stream, pool, mut address) =
            (device.new_stream()?, DriverPool::default_of(device)?, 0u64);
        let _ours = pool.zeros::<u8>(&stream, MIB)?;
        cu!(cuMemAllocAsync(&raw mut address, 2 * MIB, cuda::raw_stream(&stream)?));
        assert_eq!(pool.statistics()?.used_bytes, 3 * MIB);
        cu!(cuMemFreeAsync(address, cuda::raw_stream(&stream)?));
        stream.synchronize()
    });
}

#[test]
fn a_buffer_grows_in_place_under_running_work() {
    on_cuda(|device| {
        let (stream, other, kernels) =
            (device.new_stream()?, device.new_stream()?, Kernels::on(device)?);
        // More than any GPU has.
        let mut buffer = GrowableBuffer::<u32>::new(device, 1 << 38)?;
        assert_eq!((buffer.len(), buffer.max_len()), (0, 1 << 38));
        buffer.grow_to(2)?;
        let (address, step) = (buffer.as_ptr()?, stream.upload(&[1, 2])?);
        let graph = stream.record(|stream| kernels.add(stream, &step, &mut buffer, SLOW))?;
        stream.replay(&graph)?;
        [3, MIB, 5 * MIB + 1, 4].into_iter().try_for_each(|len| buffer.grow_to(len))?;
        stream.replay(&graph)?;
        other.fill(buffer.slice_mut(MIB - 1..MIB + 1)?, 9)?;
        let mut expected = vec![0; 5 * MIB + 1];
        expected[..2].copy_from_slice(&[2, 4]);
        expected[MIB - 1..MIB + 1].fill(9);
        assert!(buffer.as_ptr()? == address && other.download(&buffer)? == expected);

        refused(buffer.grow_to(usize::MAX), ErrorKind::InvalidInput, &["made for 274877906944"]);
        if !is_sanitized() {
            refused(
                buffer.grow_to(1 << 38),
                ErrorKind::OutOfMemory,
                &["bytes requested", "free of"],
            );
        }
        buffer.grow_to(6 * MIB)?;
        let buffer = buffer.into_buffer();
        assert_eq!((buffer.len(), other.download(buffer.slice(..2)?)?), (6 * MIB, vec![2, 4]));
        stream.replay(&graph)?;
        drop((buffer, graph));
        assert!(eventually(|| Ok(!is_allocated(address.address())))?);
        stream.synchronize()
    });
}
