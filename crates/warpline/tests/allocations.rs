//! Counts heap allocations on the calling thread.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use common::*;
use warpline::{Grid, Result, Source};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce() -> Result<()>) -> Result<usize> {
    let before = ALLOCATIONS.get();
    work().map(|()| ALLOCATIONS.get() - before)
}

#[test]
fn a_warm_launch_and_a_pooled_buffer_take_no_heap_allocation() {
    let boxing = || {
        std::hint::black_box(Box::new(1u8));
        Ok(())
    };
    assert_eq!(allocations(boxing).unwrap(), 1);
    let source =
        "__global__ void axpy(float a, __global const float* x, __global float* y, int n) {
        if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
    }";
    on_each_device(|device| {
        let (stream, axpy) =
            (device.new_stream()?, device.compile(Source::portable(source))?.kernel("axpy")?);
        let (x, mut y) = (device.new_stream()?.upload(&[1.0f32; 4])?, stream.zeros::<f32>(4)?);
        // Each burst is long enough to pass a periodic fence.
        let mut burst = || {
            // SAFETY: thread i touches element i alone, and i < 4.
            let launch =
                |_| unsafe { stream.launch(&axpy, Grid::covering(4), (1.0f32, &x, &mut y, 4)) };
            let count = allocations(|| (0..600).try_for_each(launch))?;
            stream.synchronize().map(|()| count)
        };
        // Queues grow to the longest backlog that they have seen, so warm up with a longer one.
        stream.host_task((), |()| std::thread::sleep(std::time::Duration::from_millis(200)))?;
        (0..4).try_for_each(|_| burst().map(drop))?;
        assert_eq!([burst()?, burst()?], [0, 0]);
        assert_eq!(stream.download(&y)?, [3600.0; 4]);

        drop(stream.alloc::<u8>(5000)?);
        assert_eq!(
            allocations(|| (0..100).try_for_each(|_| stream.alloc::<u8>(5000).map(drop)))?,
            0
        );
        Ok(())
    });
}
