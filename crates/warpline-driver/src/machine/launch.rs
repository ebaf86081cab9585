//! Launches, and the checks that a GPU's driver makes of them.

use std::sync::Arc;

use warpline_cpu::launch::Shape;
use warpline_cpu::ptx::PROCESSORS;

use super::device;
use super::kernel::Kernel;
use super::stream::Stream;
use super::work::Work;
use crate::call;
use crate::code::{Code, Refusal, Result};

/// A launch that a GPU would take.
#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    /// What the program named the kernel by.
    pub handle: usize,
    pub shape: Shape,
    pub parameters: Vec<u8>,
}

/// Gives the shape with the kernel's own size of clusters.
pub fn check(kernel: &Kernel, mut shape: Shape) -> Result<Shape, Refusal> {
    let function = kernel.function()?;
    let (blocks, threads) =
        (shape.blocks.map(|it| it as usize), shape.threads.map(|it| it as usize));
    // The runtime of CUDA 13 no longer has a code of its own for these.
    let misshapen =
        if call::is_runtime_12() { Code::INVALID_CONFIGURATION } else { Code::INVALID_VALUE };
    if blocks.contains(&0) || !device::allows(&blocks, &[5, 6, 7]) {
        return Err(Refusal(misshapen, format!("a grid cannot have {blocks:?} blocks")));
    }
    let count = threads.iter().fold(1, |count: usize, &it| count.saturating_mul(it));
    if count == 0 || !device::allows(&[count, threads[2]], &[1, 4]) {
        return Err(Refusal(misshapen, format!("a block cannot have {threads:?} threads")));
    } else if count > function.max_block_threads()
        || function.bounds().block_size.is_some_and(|it| it != threads)
    {
        return Err(Refusal(
            Code::INVALID_VALUE,
            format!("its bounds allow no block of {threads:?} threads"),
        ));
    }
    let (bytes, most) = (shape.shared_bytes, kernel.max_dynamic_shared_bytes()?);
    if bytes > most {
        let why =
            format!("it asks for {bytes} bytes of dynamic shared memory, and is allowed {most}");
        return Err(Refusal(Code::INVALID_VALUE, why));
    }
    let own = kernel.cluster_size()?;
    shape.cluster = shape.cluster.filter(|it| *it != [0; 3]).or(own);
    let cluster = shape.cluster.unwrap_or([1; 3]).map(|it| it as usize);
    if (0..3).any(|axis| cluster[axis] == 0 || blocks[axis] % cluster[axis] != 0)
        || cluster.iter().product::<usize>() > kernel.max_cluster_blocks()?
        || own.is_some_and(|own| shape.cluster != Some(own))
        || (function.bounds().needs_cluster && shape.cluster.is_none())
    {
        let why = format!("clusters of {cluster:?} do not suit it, or a grid of {blocks:?}");
        return Err(Refusal(Code::INVALID_CLUSTER_SIZE, why));
    }
    let resident = PROCESSORS * kernel.occupancy(count, bytes)?;
    if shape.cooperative && shape.block_count() > resident as u64 {
        return Err(Refusal(
            Code::COOPERATIVE_TOO_LARGE,
            format!("only {resident} blocks can run at once"),
        ));
    }
    Ok(shape)
}

impl Launch {
    pub fn submit(self, stream: &Arc<Stream>) -> Result<(), Refusal> {
        if self.kernel.context.is_some_and(|it| it != stream.context.serial) {
            return Err(Refusal(
                Code::INVALID_HANDLE,
                "its stream is another device's or context's".into(),
            ));
        }
        let is_queued = stream.submit(Work::Kernel(Arc::new(self)))?.is_some();
        if is_queued && std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|it| it == "1") {
            stream.finish()?;
        }
        Ok(())
    }
}
