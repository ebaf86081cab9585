//! Correct kernels give the right results, and checked mode reports none of them.

use warpline::{Device, ErrorKind, Grid, Module, Result, Source};

use crate::{common, in_both_modes, on_cpu, on_each_engine};

const DIALECT: &str = include_str!("kernels/dialect.cu");

fn check_all(module: &Module) -> Result<()> {
    let fibonacci = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34];
    let atomics = [8128, -256, -122, 127, 255, 6, 0, 8, 2, 64f32.to_bits() as i32, 0, 64, 384, 128];
    let first = |values: &[i32], i: i32| values.get(i as usize).copied().unwrap_or(0);
    let cases: [(&str, &dyn Fn(i32) -> i32); 13] = [
        ("shared_spellings", &|i| 5 * (63 - i % 64) + 1),
        ("early_returns", &|i| first(&[(0..64).sum(), (64..128).sum()], i)),
        ("language", &|i| {
            let looked_up = first(&[2, 3, 5, 7], i % 4) + first(&fibonacci, i % 10);
            looked_up + 4 + 2 + i.count_ones() as i32
        }),
        ("large_local_array", &|i| i % 20 * 200),
        // Rust's `as` saturates too.
        ("implicit_conversions", &|i| match i {
            0..64 => 1e20f32 as i32,
            _ => [1e20f32, -1e20][i as usize % 2] as u32 as i32,
        }),
        ("atomics", &|i| first(&atomics, i)),
        ("spin_on_a_flag", &|i| first(&[7, 7], i)),
        ("spin_lock", &|i| first(&[128], i)),
        ("last_block_sums", &|i| if i == 0 { 128 } else { 1 }),
        ("ordered_by_warp_operations", &|i| (i % 64) ^ 3),
        ("neighbouring_bytes_and_one_flag", &|i| first(&[0x0101_0101, 0x0101_0101, 1], i)),
        ("pipelined", &|_| (0..8).map(|round| round * 10i32.pow(round as u32 % 4)).sum()),
        ("coalesced", &|i| if i % 4 == 1 { 800 + i % 32 / 4 } else { 0 }),
    ];
    let stream = module.device().new_stream()?;
    for (name, expected) in cases {
        // Shown when the test fails.
        println!("{name}");
        let mut y = stream.zeros::<i32>(128)?;
        let grid = Grid::blocks(2, 64).with_shared_bytes(256);
        // SAFETY: the kernels are written for this grid and buffer.
        unsafe { stream.launch(&module.kernel(name)?, grid, &mut y) }?;
        assert_eq!(stream.download(&y)?, (0..128).map(expected).collect::<Vec<_>>(), "{name}");
    }
    Ok(())
}

fn check_grid_barrier(device: &Device) -> Result<()> {
    let kernel = device.compile(Source::cuda(DIALECT))?.kernel("rotate_across_the_grid")?;
    let blocks = kernel.max_cooperative_blocks(32, 0)?;
    let (stream, len) = (device.new_stream()?, 32 * blocks as i32);
    let mut y = stream.zeros::<i32>(32 * blocks)?;
    // SAFETY: each thread has an element, and the barriers order the rest.
    unsafe { stream.launch(&kernel, Grid::blocks(blocks, 32).cooperative(), &mut y) }?;
    assert_eq!(stream.download(&y)?, (0..len).map(|i| (i + 96) % len).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn barriers_shared_memory_atomics_and_the_language_work() {
    in_both_modes(|device| check_all(&device.compile(Source::cuda(DIALECT))?));
}

#[test]
fn the_switch_for_other_processors_works_alike() {
    let source = Source::cuda(DIALECT).with_define("WARPLINE_UCONTEXT", 1);
    in_both_modes(|device| check_all(&device.compile(source.clone())?));
}

#[test]
fn a_grid_barrier_orders_all_blocks() {
    in_both_modes(check_grid_barrier);
}

#[test]
fn a_gpu_gives_the_same_results() {
    common::on_devices("a CUDA device", common::is_cuda, |device| {
        check_all(&device.compile(Source::cuda(DIALECT))?)?;
        check_grid_barrier(device)
    });
}

#[test]
fn a_grid_barrier_needs_a_cooperative_launch() {
    on_each_engine(|device| {
        let kernel = device.compile(Source::cuda(DIALECT))?.kernel("rotate_across_the_grid")?;
        let stream = device.new_stream()?;
        let mut y = stream.zeros::<i32>(32)?;
        // SAFETY: each thread has an element.
        unsafe { stream.launch(&kernel, Grid::blocks(1, 32), &mut y) }?;
        common::refused(stream.synchronize(), ErrorKind::TaskFailed, &["Grid::cooperative"]);
        Ok(())
    });
}

#[test]
fn every_thread_of_every_block_runs_once_in_any_shape() {
    let source = "
        template <bool Waits> __global__ void count(unsigned char* y) {
            size_t block = (blockIdx.z * gridDim.y + blockIdx.y) * (size_t)gridDim.x + blockIdx.x;
            size_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
            if constexpr (Waits) __syncthreads();
            y[block * blockDim.x * blockDim.y * blockDim.z + thread] += 1;
        }";
    let instances = ["count<false>", "count<true>"];
    let source = instances.iter().fold(Source::cuda(source), |all, &one| all.with_instance(one));
    let shapes =
        [([7, 3, 2], [5, 3, 4]), ([3, 1, 1], [1024, 1, 1]), ([(1 << 21) + 3, 1, 1], [1; 3])];
    on_cpu(|device| {
        let (module, stream) = (device.compile(source.clone())?, device.new_stream()?);
        for (name, (blocks, threads)) in instances.iter().flat_map(|i| shapes.map(|s| (i, s))) {
            let mut y = stream.zeros::<u8>(blocks.iter().chain(&threads).product())?;
            // SAFETY: each thread has an element.
            unsafe { stream.launch(&module.kernel(name)?, Grid::blocks(blocks, threads), &mut y) }?;
            assert!(stream.download(&y)?.iter().all(|&count| count == 1), "{name} {blocks:?}");
        }
        Ok(())
    });
}

#[test]
fn printf_has_written_by_the_end_of_the_launch() {
    let source = r#"__global__ void k(float x) { printf("<%d %s %.1f>", threadIdx.x, "is", x); }"#;
    let test = |device: &Device| {
        let (kernel, stream) =
            (device.compile(Source::cuda(source))?.kernel("k")?, device.new_stream()?);
        // SAFETY: it uses no memory.
        unsafe { stream.launch(&kernel, Grid::blocks(1, 2), 2.5f32) }?;
        stream.synchronize()?;
        println!("done");
        Ok(())
    };
    if common::is_child() {
        return in_both_modes(test);
    }
    on_cpu(|_| {
        let printed = common::assert_child_passes(&mut common::child(&test)).stdout;
        let printed = String::from_utf8_lossy(&printed);
        let runs = if common::has_nvrtc() { 4 } else { 2 };
        assert_eq!(printed.matches("<0 is 2.5><1 is 2.5>done").count(), runs, "{printed}");
        Ok(())
    });
}
