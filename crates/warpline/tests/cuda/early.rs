//! Kernels in a graph that start before those that they follow have ended.

use warpline::{Grid, Source, Version};

use crate::common::{is_simulated, skip};
use crate::support::on_cuda;

/// `state` is a flag that the second kernel raises as it starts, whether the first saw that, the first's
/// result and the second's. Only a test has a reason to touch memory before the wait.
const KERNELS: &str = r#"
    __global__ void first(volatile unsigned* state, unsigned patience) {
        asm volatile("griddepcontrol.wait;" ::: "memory");
        asm volatile("griddepcontrol.launch_dependents;");
        for (unsigned i = 0; i < patience && !state[0]; i++) __nanosleep(1000);
        state[1] = state[0];
        for (unsigned i = 0; i < patience / 100; i++) __nanosleep(1000);
        state[2] = 7;
    }

    __global__ void second(volatile unsigned* state, const unsigned* step) {
        const unsigned added = state[0] = *step;
        asm volatile("griddepcontrol.wait;" ::: "memory");
        state[3] = state[2] + added;
    }"#;

#[test]
fn a_kernel_starts_early_if_it_asks_and_no_earlier_one_writes_what_it_then_reads() {
    on_cuda(|device| {
        if device.summary().version < Version::new(9, 0) {
            skip(format_args!("{device} starts no kernel early"));
            return Ok(());
        }
        let (stream, module) = (device.new_stream()?, device.compile(Source::cuda(KERNELS))?);
        let (first, second) = (module.kernel("first")?, module.kernel("second")?);
        let (one, overlaps) = (Grid::blocks(1, 1), !is_simulated(device));
        let patience: u32 = if overlaps { 100_000 } else { 1 };
        for (grid, is_early) in [
            (one, false),
            (one.starting_early(), overlaps),
            (one.starting_early_to_read(&[1]), overlaps),
            (one.starting_early_to_read(&[0, 1]), false),
        ] {
            let (mut state, step) = (stream.zeros::<u32>(4)?, stream.upload(&[1u32])?);
            // SAFETY: one thread of each kernel uses the four words, and the second waits for the first.
            let graph = stream.record(|stream| unsafe {
                stream.launch(&first, one.starting_early(), (&mut state, patience))?;
                stream.launch(&second, grid, (&mut state, &step))
            })?;
            stream.replay(&graph)?;
            assert_eq!(stream.download(&state)?, [1, is_early.into(), 7, 8]);
        }
        Ok(())
    });
}
