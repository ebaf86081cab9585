//! An open CUDA device: its memory, and the makers of its other objects.

use std::any::Any;
use std::sync::Arc;

use super::adapter::CudaAdapter;
use super::context::Context;
use super::driver::{Driver, call, query};
use super::event::CudaEvent;
use super::graph::{CudaExecutable, CudaGraph};
use super::program::CudaProgram;
use super::queue::CudaQueue;
use super::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUdeviceptr};
use crate::backend::{
    Backend, Binary, CompileMode, Event, Executable, GraphNode, MemoryModel, Program, Queue,
    RawMemory, RawQueue, Reporter, Space, nvrtc,
};
use crate::error::Result;
use crate::sync::Mutex;
use crate::{Language, Source};

pub(super) struct CudaDevice {
    pub context: &'static Context,
    /// Zeroes new blocks. It is made at the first allocation.
    zeroing: Mutex<Option<Arc<CudaQueue>>>,
}

impl CudaDevice {
    pub fn open(adapter: &CudaAdapter) -> Result<Self> {
        Ok(Self { context: Context::primary(adapter)?, zeroing: Mutex::default() })
    }

    fn allocate_on_device(&self, driver: &Driver, bytes: usize) -> Result<RawMemory> {
        let queue = match &mut *self.zeroing.lock() {
            Some(queue) => queue.clone(),
            empty => empty.insert(Arc::new(CudaQueue::new(self.context)?)).clone(),
        };
        // SAFETY: the memory is new, and is freed only if nobody else gets to see it.
        unsafe {
            let address: CUdeviceptr = query!(driver, cuMemAlloc_v2(_, bytes))?;
            let zeroed = call!(driver, cuMemsetD8Async(address, 0, bytes, queue.stream.0));
            let free = |driver: &Driver| {
                queue.synchronize().and_then(|()| call!(driver, cuMemFree_v2(address)))
            };
            zeroed
                .and_then(|()| queue.synchronize())
                .inspect_err(|_| self.context.release(free))?;
            Ok(RawMemory { address, ..RawMemory::default() })
        }
    }
}

/// Zeroed host memory that kernels can reach too.
pub(super) fn allocate_pinned(context: &Context, bytes: usize) -> Result<RawMemory> {
    let driver = context.bind()?;
    // SAFETY: as for device memory.
    unsafe {
        let host: *mut std::ffi::c_void = query!(
            driver,
            cuMemHostAlloc(_, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)
        )?;
        let address = query!(driver, cuMemHostGetDevicePointer_v2(_, host, 0))
            .inspect_err(|_| context.release(|driver| call!(driver, cuMemFreeHost(host))))?;
        host.cast::<u8>().write_bytes(0, bytes);
        Ok(RawMemory { address, host: host as usize, handle: 0 })
    }
}

impl Backend for CudaDevice {
    fn memory_model(&self) -> MemoryModel {
        MemoryModel { discrete: true, orders_whole_allocations: false }
    }

    fn arrays(&self) -> &dyn crate::backend::Arrays {
        self
    }

    fn free_bytes(&self) -> Option<u64> {
        let driver = self.context.bind().ok()?;
        // SAFETY: both pointers are to locals.
        let free: usize = unsafe { query!(driver, cuMemGetInfo_v2(_, &mut 0)) }.ok()?;
        Some(free as u64)
    }

    fn allocate(&self, space: Space, bytes: usize) -> Result<RawMemory> {
        match space {
            Space::Device => self.allocate_on_device(&*self.context.bind()?, bytes),
            Space::Pinned => allocate_pinned(self.context, bytes),
        }
    }

    unsafe fn free(&self, space: Space, memory: RawMemory, _bytes: usize) -> Result<()> {
        let driver = self.context.bind()?;
        // SAFETY: the caller's promise.
        unsafe {
            match space {
                Space::Device => call!(driver, cuMemFree_v2(memory.address)),
                Space::Pinned => call!(driver, cuMemFreeHost(memory.host as *mut _)),
            }
        }
    }

    // A CUDA launch that fails takes the context with it, so there is nothing to report singly.
    fn new_queue(&self, _report: Reporter) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(CudaQueue::new(self.context)?))
    }

    fn new_event(&self, timed: bool) -> Result<Box<dyn Event>> {
        Ok(Box::new(CudaEvent::new(self.context, timed)?))
    }

    fn compiler_identity(&self, language: Language, _mode: CompileMode) -> Result<String> {
        nvrtc::identity(language, self.context.adapter.target())
    }

    fn compile(&self, source: &Source, _mode: CompileMode) -> Result<Binary> {
        let mut binary = nvrtc::compile(source, self.context.adapter.target())?;
        if source.language() == Language::Fatbin && binary.entries.is_empty() {
            let entries = CudaProgram::load(self.context, &binary.image)
                .and_then(|program| program.entries());
            binary.entries = entries.map_err(|error| error.about(&source.name))?;
        }
        Ok(binary)
    }

    fn load(&self, binary: &Binary, _mode: CompileMode) -> Result<Box<dyn Program>> {
        Ok(Box::new(CudaProgram::load(self.context, &binary.image)?))
    }

    unsafe fn build_graph(&self, nodes: &[GraphNode<'_>]) -> Result<Option<Box<dyn Executable>>> {
        // SAFETY: the caller's promise.
        Ok(Some(Box::new(unsafe { CudaExecutable::build(self.context, nodes) }?)))
    }

    fn capture(&self, call: &mut dyn FnMut(RawQueue)) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(CudaGraph::capture(self.context, call)?))
    }
}
