//! Kernels' attributes and occupancy.

use std::ffi::c_char;

use warpline_cpu::ptx::PROCESSORS;

use super::launches::Config;
use super::{In, Out, calls};
use crate::code::{Code, require};
use crate::machine::handles::Object;
use crate::machine::kernel::Kernel;
use crate::machine::module::Symbol;

/// `cudaFuncAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes([usize; 3], [i32; 13], [i32; 16]);

type SharedBytes = extern "C" fn(i32) -> usize;

calls!(
    #[also(cuKernelGetAttribute)]
    fn cuFuncGetAttribute(value: Out<i32>, which: u32, kernel: usize) {
        let all = Kernel::named(kernel)?.attributes()?;
        value.set(*all.get(which as usize).ok_or(Code::INVALID_VALUE)?)
    }
    fn cudaFuncGetAttributes(attributes: Out<Attributes>, kernel: usize) {
        let all = Kernel::named(kernel)?.attributes()?;
        let numbers = [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14].map(|index| all[index]);
        attributes.set(Attributes([1, 2, 3].map(|index| all[index] as usize), numbers, [0; 16]))
    }
    #[also(cudaFuncSetAttribute, cudaKernelSetAttributeForDevice)]
    fn cuFuncSetAttribute(kernel: usize, which: u32, value: i32) {
        Kernel::named(kernel)?.set_attribute(which as usize, value)
    }
    fn cuKernelSetAttribute(which: u32, value: i32, kernel: usize) {
        Kernel::named(kernel)?.set_attribute(which as usize, value)
    }
    #[also(
        cuKernelSetCacheConfig,
        cuFuncSetSharedMemConfig,
        cudaFuncSetCacheConfig,
        cudaFuncSetSharedMemConfig
    )]
    fn cuFuncSetCacheConfig(kernel: usize, config: u32) {
        Kernel::named(kernel).and_then(|_| require(config < 4))
    }
    #[also(cuKernelGetName, cudaFuncGetName)]
    fn cuFuncGetName(name: Out<*const c_char>, kernel: usize) {
        name.set(Kernel::named(kernel)?.symbol.as_ptr())
    }
    #[also(cuKernelGetParamInfo, cudaFuncGetParamInfo)]
    fn cuFuncGetParamInfo(kernel: usize, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        let place = Kernel::named(kernel)?
            .function()?
            .parameters()
            .nth(index)
            .ok_or(Code::INVALID_VALUE)?;
        bytes.offer(place.len());
        offset.set(place.start)
    }
    fn cuFuncGetModule(module: Out<usize>, kernel: usize) {
        module.set(Kernel::named(kernel)?.module)
    }
    fn cuFuncLoad(kernel: usize) {
        Kernel::named(kernel).map(drop)
    }
    fn cuFuncIsLoaded(state: Out<u32>, kernel: usize) {
        Kernel::named(kernel).and_then(|_| state.set(1))
    }
    #[also(cudaGetFuncBySymbol)]
    fn cuKernelGetFunction(found: Out<usize>, kernel: usize) {
        found.set(Kernel::resolve(kernel)?)
    }
    #[also(__cudaGetKernel)]
    fn cudaGetKernel(found: Out<usize>, address: usize) {
        Code::INVALID_FUNCTION.unless(Symbol::handles().find(address).is_some())?;
        found.set(address)
    }
    #[also(
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        cudaOccupancyMaxActiveBlocksPerMultiprocessor,
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    )]
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<i32>,
        kernel: usize,
        threads: i32,
        shared_bytes: usize,
    ) {
        blocks.set(Kernel::named(kernel)?.occupancy(threads.max(0) as usize, shared_bytes)? as i32)
    }
    #[also(cuOccupancyMaxPotentialBlockSizeWithFlags)]
    fn cuOccupancyMaxPotentialBlockSize(
        blocks: Out<i32>,
        threads: Out<i32>,
        kernel: usize,
        varying: Option<SharedBytes>,
        shared_bytes: usize,
        limit: i32,
    ) {
        let shared_bytes = |threads: usize| varying.map_or(shared_bytes, |it| it(threads as i32));
        let best = Kernel::named(kernel)?.best_block(limit.max(0) as usize, shared_bytes)?;
        threads.set(best[0] as i32).and(blocks.set(best[1] as i32))
    }
    #[also(cudaOccupancyAvailableDynamicSMemPerBlock)]
    fn cuOccupancyAvailableDynamicSMemPerBlock(
        bytes: Out<usize>,
        kernel: usize,
        blocks: i32,
        threads: i32,
    ) {
        let kernel = Kernel::named(kernel)?;
        let fits = |bytes: &usize| {
            kernel.occupancy(threads as usize, *bytes).is_ok_and(|it| it as i32 >= blocks)
        };
        let mut sizes =
            (0..=kernel.max_dynamic_shared_bytes()? / 128).rev().map(|units| 128 * units);
        bytes.set(sizes.find(fits).ok_or(Code::INVALID_VALUE)?)
    }
    #[also(cudaOccupancyMaxPotentialClusterSize)]
    fn cuOccupancyMaxPotentialClusterSize(size: Out<i32>, kernel: usize, _config: usize) {
        let kernel = Kernel::named(kernel)?;
        let fixed = kernel.cluster_size()?.map(|size| size.iter().product::<u32>() as usize);
        size.set(fixed.unwrap_or(kernel.max_cluster_blocks()?) as i32)
    }
    #[also(cudaOccupancyMaxActiveClusters)]
    fn cuOccupancyMaxActiveClusters(clusters: Out<i32>, kernel: usize, config: In<Config>) {
        let kernel = Kernel::named(kernel)?;
        let shape =
            crate::machine::launch::check(&kernel, config.get()?.shape()?).map_err(|it| it.0)?;
        let blocks = PROCESSORS * kernel.occupancy(shape.block_threads(), shape.shared_bytes)?;
        Code::INVALID_CLUSTER_SIZE.unless(shape.cluster.is_some())?;
        clusters.set((blocks / shape.cluster_blocks()) as i32)
    }
);
