//! Created contexts, their settings, and closing them.

use std::sync::atomic::{AtomicBool, Ordering};

use warpline::cuda::{self, CacheConfig, Context, ContextFlags, Limit, Scheduling};
use warpline::{ErrorKind, Grid, Result};

use crate::support::*;

#[test]
fn a_created_context_is_a_device_of_its_own() {
    on_cuda(|primary| {
        let context = second_context(primary)?;
        let device = context.device();
        assert!(device != primary && device.id() == primary.id());
        assert_eq!(Context::of(device)?, context);
        assert_ne!(context.as_raw(), Context::of(primary)?.as_raw());

        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        let (from, mut to) = (stream.upload(&[1, 2])?, stream.upload(&[10, 20])?);
        let graph = stream.record(|stream| kernels.add(stream, &from, &mut to, 0))?;
        kernels.add(&stream, &from, &mut to, 0)?;
        stream.host_task((), |()| ())?;
        stream.replay(&graph)?;
        assert_eq!(stream.download(&to)?, [12, 24]);
        refused(primary.new_stream()?.fill(&mut to, 0), ErrorKind::WrongDevice, &["context 1"]);
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn a_blocking_context_sleeps_where_a_spinning_one_burns() {
    fn thread_seconds() -> f64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes the local.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    }
    on_cuda(|primary| {
        let spinning = ContextFlags::new().with_scheduling(Scheduling::Spin);
        let blocking = ContextFlags::new().with_scheduling(Scheduling::BlockingSync);
        let context = Context::new(primary.id(), blocking)?;
        let (stream, kernels) = (context.device().new_stream()?, Kernels::on(context.device())?);
        let burnt = || -> Result<f64> {
            (0..3).try_for_each(|_| kernels.delay(&stream))?;
            let start = thread_seconds();
            stream.synchronize().map(|()| thread_seconds() - start)
        };
        assert_eq!(context.flags()?, blocking);
        let asleep = burnt()?;
        context.set_flags(spinning)?;
        assert_eq!(context.flags()?, spinning);
        let awake = burnt()?;
        assert!(
            is_opaque(primary) || asleep < awake / 2.0,
            "{asleep} s asleep, {awake} s spinning"
        );

        let (primary, flags) = (Context::of(primary)?, blocking.with_synchronous_copies(true));
        primary.set_flags(flags)?;
        assert_eq!((primary.flags()?, context.flags()?), (flags, spinning));
        Ok(())
    });
}

#[test]
fn the_heap_limit_decides_what_a_kernel_can_allocate() {
    on_cuda(|primary| {
        let can_allocate = |context: &Context| -> Result<bool> {
            let (device, stream) = (context.device(), context.device().new_stream()?);
            let (kernel, mut granted) =
                (Kernels::on(device)?.module.kernel("try_malloc")?, stream.zeros::<u32>(1)?);
            launch(&stream, &kernel, Grid::blocks(1, 1), (40usize << 20, &mut granted))?;
            Ok(stream.download(&granted)? == [1])
        };
        let (plain, roomy) = (Context::of(primary)?, second_context(primary)?);
        roomy.set_limit(Limit::HeapBytes, 128 << 20)?;
        assert_eq!(roomy.limit(Limit::HeapBytes)?, 128 << 20);
        for (limit, value) in [
            (Limit::StackBytes, 2048),
            (Limit::PrintfBytes, 32 << 20),
            (Limit::PendingLaunches, 4096),
            (Limit::L2FetchBytes, 32),
        ] {
            roomy.set_limit(limit, value)?;
            assert_eq!(roomy.limit(limit)?, value, "{limit:?}");
        }
        assert_ne!(plain.limit(Limit::StackBytes)?, 2048);
        assert_eq!((can_allocate(&plain)?, can_allocate(&roomy)?), (false, true));
        if !is_sanitized() {
            let error = roomy.set_limit(Limit::StackBytes, 1 << 40).unwrap_err();
            assert!(error.to_string().starts_with("StackBytes of 1099511627776"), "{error}");
        }
        Ok(())
    });
}

#[test]
fn a_contexts_cache_config_decides_how_many_blocks_fit() {
    on_cuda(|primary| {
        let context = Context::of(primary)?;
        let function = cuda::Function::of(&Kernels::on(primary)?.module.kernel("crowd")?)?;
        let blocks_with = |config| {
            context.set_cache_config(config)?;
            assert_eq!(context.cache_config()?, config);
            function.max_active_blocks(32, 7 << 10)
        };
        let is_less = blocks_with(CacheConfig::PreferL1)? < blocks_with(CacheConfig::PreferShared)?;
        assert!(is_less || is_opaque(primary));
        Ok(())
    });
}

#[test]
fn closing_gives_everything_back_once_the_buffers_are_gone() {
    on_cuda(|primary| {
        refused(Context::of(primary)?.close(), ErrorKind::InvalidInput, &["primary"]);
        let context = second_context(primary)?;
        let device = context.device();
        let (stream, kernels) = (device.new_stream()?, Kernels::on(device)?);
        let global = kernels.module.global::<u32>("marker")?.as_ptr()?.address();
        let (pinned, event) = (device.copy_to_pinned(&[5u32])?, stream.timed_event()?);
        let mut sum = stream.zeros::<u32>(1)?;
        stream.host_task((), |()| ())?;
        kernels.add(&stream, &pinned, &mut sum, SLOW)?;
        drop(sum);

        let guard = pinned.read()?;
        refused(context.close(), ErrorKind::Busy, &["1 still do"]);
        assert_eq!(*guard, [5]);
        drop(guard);
        assert_eq!(device.new_stream()?.download(&pinned)?, [5]);
        drop(pinned);
        refused(
            context.with_current(|| context.close())?,
            ErrorKind::Busy,
            &["a call is using it"],
        );

        assert!(is_allocated(global));
        context.close()?;
        assert!(!is_allocated(global));
        refused(device.new_stream(), ErrorKind::Unavailable, &["context 1", "closed"]);
        refused(stream.host_task((), |()| ()), ErrorKind::Unavailable, &["closed"]);
        refused(kernels.delay(&stream), ErrorKind::Unavailable, &["closed"]);
        refused(device.alloc_pinned::<u8>(1), ErrorKind::Unavailable, &["closed"]);
        refused(kernels.module.kernel("peek"), ErrorKind::Unavailable, &["closed"]);
        refused(event.elapsed_since(&event), ErrorKind::Unavailable, &["closed"]);
        refused(context.close(), ErrorKind::Unavailable, &["closed"]);
        drop((kernels, event, stream));
        let stream = primary.new_stream()?;
        assert_eq!(stream.download(&stream.upload(&[1, 2])?)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn closing_under_other_threads_gives_them_results_or_errors() {
    on_cuda(|primary| {
        let (context, closed) = (second_context(primary)?, AtomicBool::new(false));
        let work = || {
            context.limit(Limit::StackBytes)?;
            let stream = context.device().new_stream()?;
            stream.host_task((), |()| ())?;
            stream.download(&stream.upload(&[1, 2, 3])?)
        };
        let keep_working = || loop {
            let too_late = closed.load(Ordering::SeqCst);
            match work() {
                Ok(values) => assert!(values == [1, 2, 3] && !too_late),
                Err(error) => return assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"),
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        };
        std::thread::scope(|scope| {
            (0..2).for_each(|_| _ = scope.spawn(keep_working));
            work().unwrap();
            while let Err(error) = context.close() {
                assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
            }
            closed.store(true, Ordering::SeqCst);
        });
        Ok(())
    });
}
