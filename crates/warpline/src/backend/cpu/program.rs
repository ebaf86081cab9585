//! The engines' programs and kernels, as the runtime knows them.

use warpline_compile::{Entry, Source};
use warpline_cpu::check::Reporter;
use warpline_cpu::{Function, Program, Variable, ptx};
use warpline_types::{Checker, CpuEngine, Result, bail};

use crate::hal::{self, FunctionLimits, Global, RawMemory};

impl hal::Program for Program {
    fn function(&self, entry: &Entry) -> Result<Box<dyn hal::Function>> {
        Ok(Box::new(self.function(entry)?))
    }

    fn writes_variables(&self) -> bool {
        self.writes_variables()
    }

    fn global(&self, name: &str) -> Result<Global> {
        self.variable(name).map(global)
    }

    fn report_to(&mut self, checker: &Checker, source: &Source) {
        self.report_to(Reporter::new(checker, source));
    }

    fn engine(&self) -> Option<CpuEngine> {
        Some(CpuEngine::Cxx)
    }
}

impl hal::Program for ptx::Program {
    fn function(&self, entry: &Entry) -> Result<Box<dyn hal::Function>> {
        Ok(Box::new(self.function(entry)?))
    }

    fn writes_variables(&self) -> bool {
        self.writes_variables()
    }

    fn global(&self, name: &str) -> Result<Global> {
        self.variable(name).map(global)
    }

    fn report_to(&mut self, checker: &Checker, source: &Source) {
        self.report_to(Reporter::new(checker, source));
    }

    fn engine(&self) -> Option<CpuEngine> {
        Some(CpuEngine::Ptx)
    }
}

fn global(&Variable { address, bytes, constant, .. }: &Variable) -> Global {
    Global {
        memory: RawMemory { address: address as u64, host: address, handle: 0 },
        bytes,
        constant,
    }
}

impl hal::Function for Function {
    fn limits(&self) -> FunctionLimits {
        FunctionLimits {
            max_block_threads: self.max_block_threads(),
            preferred_block_threads: self.max_block_threads().min(256),
            required_block_size: None,
            needs_cluster: false,
            required_cluster_size: None,
            static_shared_bytes: self.static_shared_bytes(),
        }
    }

    fn max_cooperative_blocks(&self, _threads: usize, _shared_bytes: usize) -> Result<usize> {
        Ok(warpline_sys::workers::cores())
    }

    fn max_cluster_blocks(&self, _threads: [usize; 3], _shared_bytes: usize) -> Result<usize> {
        bail!(Unsupported, "the C++ engine has no clusters, but the PTX engine has")
    }
}

impl hal::Function for ptx::Function {
    fn limits(&self) -> FunctionLimits {
        let (bounds, most) = (self.bounds(), self.max_block_threads());
        FunctionLimits {
            max_block_threads: most,
            preferred_block_threads: if bounds.block_size.is_some() { most } else { most.min(256) },
            required_block_size: bounds.block_size,
            needs_cluster: bounds.needs_cluster || bounds.cluster_size.is_some(),
            required_cluster_size: bounds.cluster_size,
            static_shared_bytes: self.static_shared_bytes(),
        }
    }

    fn max_cooperative_blocks(&self, threads: usize, shared_bytes: usize) -> Result<usize> {
        Ok(self.resident_blocks(threads, shared_bytes))
    }

    fn max_cluster_blocks(&self, _threads: [usize; 3], _shared_bytes: usize) -> Result<usize> {
        Ok(self.max_cluster_blocks())
    }

    fn max_active_clusters(
        &self,
        cluster: [u8; 3],
        threads: [usize; 3],
        shared_bytes: usize,
    ) -> Result<usize> {
        let blocks: usize = cluster.into_iter().map(usize::from).product();
        Ok(self.resident_blocks(threads.iter().product(), shared_bytes) / blocks)
    }
}
