//! The CPU device, which interprets PTX, or runs CUDA C++ through the system's compiler.
//!
//! A [`queue`] thread takes each stream's commands in order, and hands launches to [`warpline_cpu`].

mod array;
mod info;
mod program;
mod queue;
mod task;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use warpline_compile::{Binary, Language, Source};
use warpline_cpu::check::unwritten;
use warpline_cpu::pages::{Pages, Usage};
use warpline_cpu::{
    ARCHITECTURE, MAX_BLOCK_THREADS, MAX_SHARED_BYTES, Toolchain, engine, host, ptx,
};
use warpline_types::{CpuEngine, LibraryStatus, Result, Version};

use crate::hal::{
    Adapter, Backend, CompileMode, Event, MemoryModel, Program, Queue, RawMemory, Reporter, Space,
};
use crate::{DeviceId, DeviceKind, DeviceSummary};

pub(super) fn adapters() -> Result<Vec<Box<dyn Adapter>>> {
    Ok(vec![Box::new(CpuAdapter(DeviceSummary {
        id: DeviceId::Cpu,
        name: host::name().to_owned(),
        vendor: host::vendor().to_owned(),
        kind: DeviceKind::Cpu,
        version: Version::new(ARCHITECTURE / 100, ARCHITECTURE / 10 % 10),
        memory_bytes: host::total_bytes(),
        max_buffer_bytes: host::total_bytes(),
        compute_units: warpline_sys::workers::cores(),
        max_block_threads: MAX_BLOCK_THREADS,
        max_block_size: [1024, 1024, 64],
        max_grid_size: [i32::MAX as usize, 65535, 65535],
        max_shared_bytes: MAX_SHARED_BYTES,
        features: info::FEATURES,
        driver_version: None,
        uuid: None,
        pci_address: None,
    }))])
}

pub(super) fn libraries() -> Vec<LibraryStatus> {
    vec![Toolchain::status()]
}

fn choose(language: Language, mode: CompileMode) -> Result<engine::Choice> {
    engine::Choice::new(language, mode.checked, mode.engine)
}

struct CpuAdapter(DeviceSummary);

impl Adapter for CpuAdapter {
    fn summary(&self) -> &DeviceSummary {
        &self.0
    }

    fn accepts(&self, language: Language, mode: CompileMode) -> Result<()> {
        choose(language, mode).map(drop)
    }

    fn info(&self, query: crate::identity::Query) -> Result<Vec<u8>> {
        info::answer(&self.0, query)
    }

    fn open(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Cpu))
    }
}

struct Cpu;

impl Backend for Cpu {
    fn memory_model(&self) -> MemoryModel {
        MemoryModel { discrete: false, orders_whole_allocations: false, checks_addresses: true }
    }

    fn launches_fail(&self) -> bool {
        true
    }

    // A mapping takes a whole page, and a process may have only some 65,000.
    fn slab_bytes(&self) -> Option<usize> {
        Some(512 << 10)
    }

    fn arrays(&self) -> &dyn crate::hal::Arrays {
        self
    }

    fn free_bytes(&self) -> Option<u64> {
        host::free_bytes()
    }

    fn allocate(&self, _space: Space, bytes: usize) -> Result<RawMemory> {
        let host = Pages::new(bytes, Usage::Dense)?.leak();
        Ok(RawMemory { address: host as u64, host, handle: 0 })
    }

    unsafe fn free(&self, _space: Space, memory: RawMemory, bytes: usize) -> Result<()> {
        unwritten::exempt(memory.host..memory.host + bytes);
        // SAFETY: the caller's promise.
        ptx::free(unsafe { Pages::reclaim(memory.host, bytes) });
        Ok(())
    }

    fn new_queue(&self, report: Reporter) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(queue::Queue::new(report)?))
    }

    fn runs_tasks(&self) -> bool {
        true
    }

    fn new_event(&self, timed: bool) -> Result<Box<dyn Event>> {
        Ok(Box::new(queue::Event::new(timed)))
    }

    fn engine(&self, language: Language, mode: CompileMode) -> Result<CpuEngine> {
        choose(language, mode).map(|choice| choice.engine)
    }

    fn compiler_identity(&self, language: Language, mode: CompileMode) -> Result<String> {
        choose(language, mode)?.identity()
    }

    fn compile(&self, source: &Source, mode: CompileMode) -> Result<Binary> {
        choose(source.language, mode)?.compile(source)
    }

    fn load(&self, binary: &Binary, mode: CompileMode) -> Result<Box<dyn Program>> {
        match ptx::Program::load(binary) {
            Some(program) => Ok(Box::new(program?)),
            None => Ok(Box::new(warpline_cpu::Program::load(binary, mode.checked)?)),
        }
    }

    fn note_host_writes(&self, range: Range<usize>) {
        unwritten::exempt(range);
    }

    unsafe fn expose(&self, range: Range<usize>) -> Option<Box<dyn Any + Send + Sync>> {
        self.note_host_writes(range.clone());
        // SAFETY: the caller's promise, and `free` is the engine's.
        Some(Box::new(unsafe { ptx::Exposure::new(range) }))
    }
}
