//! Attributes and occupancy, against what the blocks themselves count.

use std::process::Command;

use warpline::cuda::{CacheConfig, Context, Function};
use warpline::{Device, ErrorKind, Grid, Kernel, Result};

use crate::support::*;

/// The most blocks that one multiprocessor is seen to run at once.
fn seen_blocks(crowd: &Kernel, threads: usize, shared_bytes: usize) -> Result<usize> {
    let device = crowd.module().device();
    let stream = device.new_stream()?;
    let (mut present, mut most) = (stream.zeros::<u32>(1024)?, stream.zeros::<u32>(1)?);
    let grid =
        Grid::blocks(40 * device.summary().compute_units, threads).with_shared_bytes(shared_bytes);
    launch(&stream, crowd, grid, (&mut present, &mut most))?;
    Ok(stream.download(&most)?[0] as usize)
}

#[test]
fn attributes_describe_the_source() {
    on_cuda(|device| {
        let module = Kernels::on(device)?.module;
        let (lookup, idle) =
            (Function::of(&module.kernel("lookup")?)?, Function::of(&module.kernel("idle")?)?);
        let attributes = lookup.attributes()?;
        assert_eq!((attributes.local_bytes, idle.attributes()?.local_bytes), (64 * 4, 0));
        assert_eq!(attributes.constant_bytes, 100 * 4);
        assert!((8..=255).contains(&attributes.registers));
        let version = device.summary().version;
        assert_eq!((attributes.binary_version, attributes.ptx_version), (version, version));
        assert_eq!((attributes.required_cluster_size, attributes.shared_carveout), (None, None));
        assert_eq!(lookup.best_block_size(0)?, 128);
        refused(
            lookup.max_active_blocks(256, 0),
            ErrorKind::InvalidGrid,
            &["lookup", "allows 128"],
        );
        refused(lookup.best_block_size(1 << 32), ErrorKind::InvalidGrid, &["shared memory"]);
        Ok(())
    });
}

#[test]
fn occupancy_is_what_runs() {
    on_cuda(|device| {
        if is_opaque(device) {
            return Ok(());
        }
        let crowd = Kernels::on(device)?.module.kernel("crowd")?;
        let function = Function::of(&crowd)?;
        for (threads, shared_bytes) in [(1024, 0), (256, 0), (64, 20 << 10), (64, 60 << 10)] {
            assert_eq!(
                function.max_active_blocks(threads, shared_bytes)?,
                seen_blocks(&crowd, threads, shared_bytes)?
            );
        }
        let room = function.max_shared_bytes(64, 3)?;
        assert_eq!((seen_blocks(&crowd, 64, room)?, seen_blocks(&crowd, 64, room + 1)?), (3, 2));
        assert_eq!(function.max_shared_bytes(64, 1)?, device.summary().max_shared_bytes);
        refused(function.max_shared_bytes(1024, 3), ErrorKind::InvalidGrid, &["3 blocks at once"]);

        let threads_at =
            |size: usize| function.max_active_blocks(size, 0).map(|blocks| blocks * size);
        let best = threads_at(function.best_block_size(0)?)?;
        assert!((32..=1024).step_by(32).all(|size| threads_at(size).unwrap() <= best));
        Ok(())
    });
}

#[test]
fn a_kernels_carveout_and_cache_config_decide_how_many_blocks_run() {
    on_cuda(|device| {
        let crowd = Kernels::on(device)?.module.kernel("crowd")?;
        let function = Function::of(&crowd)?;
        refused(function.set_shared_carveout(Some(101)), ErrorKind::InvalidInput, &["101"]);
        if is_opaque(device) {
            return Ok(());
        }
        let seen = || seen_blocks(&crowd, 32, 7 << 10);
        let most = seen()?;
        function.set_shared_carveout(Some(10))?;
        assert!(seen()? < most && function.attributes()?.shared_carveout == Some(10));
        function.set_shared_carveout(None)?;
        assert_eq!(seen()?, most);
        function.set_cache_config(CacheConfig::PreferL1)?;
        assert!(seen()? < most);
        Ok(())
    });
}

#[test]
fn a_profiler_sees_only_what_lies_between_start_and_stop() {
    let work = |device: &Device| {
        let (context, stream) = (Context::of(device)?, device.new_stream()?);
        let idle = Kernels::on(device)?.module.kernel("idle")?;
        launch(&stream, &idle, Grid::blocks(111, 1), 0u32)?;
        context.start_profiler()?;
        launch(&stream, &idle, Grid::blocks(222, 1), 0u32)?;
        context.stop_profiler()?;
        launch(&stream, &idle, Grid::blocks(333, 1), 0u32)?;
        stream.synchronize()
    };
    if is_child() {
        return on_each_device(work);
    }
    on_devices("a CUDA device", is_cuda, |device| {
        let (test, mut ncu) = (child(&work), Command::new("ncu"));
        ncu.args([
            "--profile-from-start",
            "off",
            "--clock-control",
            "none",
            "--cache-control",
            "none",
        ]);
        ncu.args(["--metrics", "launch__grid_size"]).arg(test.get_program()).args(test.get_args());
        ncu.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let output =
            (!is_sanitized()).then(|| ncu.env("WARPLINE_DEVICE", device.id().to_string()).output());
        let Some(Ok(output)) = output else { return skipped("needs Nsight Compute's `ncu`") };
        let report = String::from_utf8_lossy(&output.stdout);
        if let Some(refusal) = report
            .lines()
            .find(|line| line.starts_with("==ERROR==") && !line.contains("application"))
        {
            return skipped(format_args!("ncu cannot profile here: {refusal}"));
        }
        let seen = ["(111, 1, 1)", "(222, 1, 1)", "(333, 1, 1)"].map(|grid| report.contains(grid));
        assert!(output.status.success() && seen == [false, true, false], "{report}");
        Ok(())
    });
}
