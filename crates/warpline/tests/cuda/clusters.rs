//! Cluster launches.

use warpline::cuda::Function;
use warpline::{Device, ErrorKind, Grid, Kernel, Module, Result, Source, Stream, Version};

use crate::support::*;

fn has_clusters(device: &Device) -> bool {
    is_cuda(device) && device.summary().version >= Version::new(9, 0)
}

fn on_clusters(test: impl Fn(&Stream, &Module) -> Result<()>) {
    on_devices("a CUDA device with clusters", has_clusters, |device| {
        test(&device.new_stream()?, &device.compile(Source::cuda(include_str!("clusters.cu")))?)
    });
}

/// What a row of `blocks` in clusters of `size` writes.
fn passed_round(blocks: u32, size: u32, base: u32) -> Vec<u32> {
    (0..blocks).map(|block| base + block / size * size + (block + 1) % size).collect()
}

fn run(stream: &Stream, kernel: &Kernel, grid: Grid, blocks: usize) -> Result<Vec<u32>> {
    let mut out = stream.zeros::<u32>(blocks)?;
    launch(stream, kernel, grid, (&mut out, 100u32))?;
    stream.download(&out)
}

#[test]
fn blocks_of_a_cluster_read_each_others_shared_memory() {
    on_clusters(|stream, module| {
        let kernel = module.kernel("any_size")?;
        let most = kernel.max_cluster_blocks(64, 0)?;
        assert!(most >= 8);
        for size in [1, 2, 3, 8, most] {
            let grid = Grid::blocks(2 * size, 64).with_cluster_size(size);
            assert_eq!(
                run(stream, &kernel, grid, 2 * size)?,
                passed_round(2 * size as u32, size as u32, 100)
            );
        }
        let columns =
            Grid::blocks((2, 2), 64).with_cluster_size((1, 2)).with_shared_bytes(100 << 10);
        assert_eq!(run(stream, &kernel, columns, 4)?, [102, 103, 100, 101]);
        let covering = Grid::covering(65).with_block_size(32).with_cluster_size(2);
        assert_eq!(run(stream, &kernel, covering, 4)?, passed_round(4, 2, 100));
        assert_eq!(run(stream, &kernel, Grid::blocks(0, 64).with_cluster_size(2), 1)?, [0]);
        Ok(())
    });
}

#[test]
fn a_kernels_own_cluster_size_is_followed() {
    on_clusters(|stream, module| {
        let kernel = module.kernel("fours")?;
        assert_eq!(Function::of(&kernel)?.attributes()?.required_cluster_size, Some([4, 1, 1]));
        assert_eq!(kernel.max_cluster_blocks(64, 0)?, 4);
        for grid in
            [Grid::covering(5 * 256), Grid::blocks(8, 32), Grid::blocks(8, 32).with_cluster_size(4)]
        {
            assert_eq!(run(stream, &kernel, grid, 8)?, passed_round(8, 4, 100));
        }
        Ok(())
    });
}

#[test]
fn a_wrong_cluster_is_refused_before_the_driver() {
    on_clusters(|stream, module| {
        let (any, fours) = (module.kernel("any_size")?, module.kernel("fours")?);
        let most = any.max_cluster_blocks(64, 0)?;
        for (kernel, grid, message) in [
            (
                &any,
                Grid::blocks(5, 64).with_cluster_size(2),
                "5 blocks along x, which is not a whole number of clusters of 2",
            ),
            (&any, Grid::blocks(2, 64).with_cluster_size((2, 0)), "each axis needs at least 1"),
            (
                &any,
                Grid::blocks(most + 1, 64).with_cluster_size(most + 1),
                &format!("allows {most}"),
            ),
            (
                &any,
                Grid::covering(64).with_cluster_size((1 << 32) + 2),
                "more than any device allows",
            ),
            (
                &any,
                Grid::covering(usize::MAX).with_block_size(1).with_cluster_size(2),
                "blocks along x",
            ),
            (
                &any,
                Grid::blocks(2, 64).with_cluster_size(2).with_shared_bytes(1 << 32),
                "shared memory",
            ),
            (&fours, Grid::blocks(6, 64), "clusters of 4"),
            (&fours, Grid::blocks(4, 64).with_cluster_size(2), "requires (4, 1, 1)"),
        ] {
            let error = refused(run(stream, kernel, grid, 64), ErrorKind::InvalidGrid, &[message]);
            assert_eq!(error.driver_code(), None);
            let mut out = stream.zeros::<u32>(64)?;
            let recorded = stream.record(|stream| launch(stream, kernel, grid, (&mut out, 0u32)));
            refused(recorded, ErrorKind::InvalidGrid, &[message]);
        }
        Ok(())
    });
}

#[test]
fn a_graph_keeps_its_clusters_through_new_arguments() {
    on_clusters(|stream, module| {
        let (any, fours) = (module.kernel("any_size")?, module.kernel("fours")?);
        let (mut first, mut second) = (stream.zeros::<u32>(12)?, stream.zeros::<u32>(12)?);
        let mut graph = stream.record(|stream| {
            launch(stream, &any, Grid::blocks(12, 64).with_cluster_size(3), (&mut first, 0u32))?;
            launch(stream, &fours, Grid::blocks(12, 64), (&mut second, 0u32))
        })?;
        for base in [0u32, 50] {
            stream.replay(&graph)?;
            assert_eq!(stream.download(&first)?, passed_round(12, 3, base));
            assert_eq!(stream.download(&second)?, passed_round(12, 4, base));
            // SAFETY: the same memory as before.
            unsafe {
                graph.set_arguments(0, (&mut first, 50u32))?;
                graph.set_arguments(1, (&mut second, 50u32))?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_cooperative_grid_has_as_many_clusters_as_run_at_once() {
    on_clusters(|stream, module| {
        let kernel = module.kernel("whole_grid")?;
        let grid = |clusters: usize| Grid::blocks(8 * clusters, 1024).with_cluster_size(8);
        let function = Function::of(&kernel)?;
        let most = function.max_active_clusters(grid(1))?;
        assert_eq!(
            run(stream, &kernel, grid(most).cooperative(), 8 * most)?,
            passed_round(8 * most as u32, 8, 100)
        );
        refused(
            run(stream, &kernel, grid(most + 1).cooperative(), 8 * most + 8),
            ErrorKind::InvalidGrid,
            &["at once"],
        );
        refused(
            function.max_active_clusters(Grid::blocks(1, 1)),
            ErrorKind::InvalidGrid,
            &["no clusters"],
        );
        Ok(())
    });
}
