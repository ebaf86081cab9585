//! Kernels, their attributes and their occupancy.

use std::ffi::CString;
use std::sync::{Arc, OnceLock};

use warpline_compile::{Entry, signature};
use warpline_cpu::MAX_SHARED_BYTES;
use warpline_cpu::ptx::{Function, PROCESSORS, Program};
use warpline_sys::sync::Mutex;
use warpline_types::Signature;

use super::handles::{Object, object};
use super::module::Symbol;
use crate::code::{Code, Result, require};
use crate::report;

/// The shared memory that a block has unless it asks for more.
const USUAL_SHARED_BYTES: usize = 48 << 10;

/// In reports, a longer name loses its template arguments.
const MAX_NAME_BYTES: usize = 100;

// Numbers of `CUfunction_attribute`.
const MAX_DYNAMIC_SHARED: usize = 8;
const CARVEOUT: usize = 9;
const CLUSTER_WIDTH: usize = 11;
const WIDE_CLUSTERS: usize = 14;
pub const ATTRIBUTES: usize = 16;

pub struct Kernel {
    pub symbol: CString,
    pub name: String,
    pub module: usize,
    /// The serial of the only context that can launch it.
    pub context: Option<usize>,
    program: Arc<Program>,
    function: OnceLock<Result<Function>>,
    /// What the program has set.
    chosen: Mutex<[Option<i32>; ATTRIBUTES]>,
}

object!(Kernel, "kernel", INVALID_HANDLE);

impl Kernel {
    pub fn new(
        program: &Arc<Program>,
        symbol: &str,
        module: usize,
        context: Option<usize>,
    ) -> Self {
        let name = match signature::source_name(symbol) {
            name if name.len() <= MAX_NAME_BYTES => name,
            name => name.split_once('<').map_or(name.clone(), |it| format!("{}<...>", it.0)),
        };
        let symbol = CString::new(symbol).unwrap_or_default();
        let (function, chosen) = Default::default();
        Self { symbol, name, module, context, program: Arc::clone(program), function, chosen }
    }

    /// The handle of the kernel that a module's handle, a library's or an address in the program means.
    pub fn resolve(handle: usize) -> Result<usize> {
        Code::INVALID_FUNCTION.unless(handle != 0)?;
        match Symbol::handles().find(handle) {
            Some(symbol) => symbol.library.module()?.kernel(&symbol.name),
            None => Ok(handle),
        }
    }

    pub fn named(handle: usize) -> Result<Arc<Self>> {
        Self::handles().get(Self::resolve(handle)?)
    }

    /// It is decoded when it is first needed.
    pub fn function(&self) -> Result<&Function> {
        let decode = || {
            let symbol = self.symbol.to_string_lossy().into_owned();
            let entry = Entry { symbol, signature: Signature::new(self.name.clone(), Vec::new()) };
            self.program.function(&entry).map_err(|why| {
                let why = match why.to_string() {
                    text if ["cnpv2", "CDP2"].iter().any(|it| text.contains(it)) => {
                        "it calls CUDA's runtime, as dynamic parallelism does".to_owned()
                    }
                    text => text,
                };
                report::refuse(format!("the kernel {} cannot run here: {why}", self.name));
                Code::INVALID_PTX
            })
        };
        self.function.get_or_init(decode).as_ref().map_err(|&code| code)
    }

    pub fn has_lines(&self) -> bool {
        self.program.module().file_name(1).is_some()
    }

    /// By the numbers of `CUfunction_attribute`. PTX does not tell how many registers a GPU would use.
    pub fn attributes(&self) -> Result<[i32; ATTRIBUTES]> {
        let (function, module) = (self.function()?, self.program.module());
        let (bounds, shared) = (function.bounds(), function.static_shared_bytes());
        let [x, y, z] = bounds.cluster_size.unwrap_or_default();
        #[rustfmt::skip]
        let own = [
            function.max_block_threads(), shared, module.constant_bytes as usize, function.local_bytes(),
            32, module.architecture as usize, 90, 0, USUAL_SHARED_BYTES.saturating_sub(shared), usize::MAX,
            bounds.needs_cluster.into(), x, y, z, 0, 0,
        ];
        let chosen = self.chosen.lock();
        Ok(std::array::from_fn(|index| chosen[index].unwrap_or(own[index] as i32)))
    }

    pub fn set_attribute(&self, attribute: usize, value: i32) -> Result {
        let function = self.function()?;
        require(match attribute {
            MAX_DYNAMIC_SHARED => {
                (0..=(MAX_SHARED_BYTES - function.static_shared_bytes()) as i32).contains(&value)
            }
            CARVEOUT => (-1..=100).contains(&value),
            CLUSTER_WIDTH..ATTRIBUTES => value >= 0,
            _ => false,
        })?;
        let is_fixed = (CLUSTER_WIDTH..WIDE_CLUSTERS).contains(&attribute)
            && function.bounds().cluster_size.is_some();
        Code::NOT_PERMITTED.unless(!is_fixed)?;
        self.chosen.lock()[attribute] = Some(value);
        Ok(())
    }

    pub fn max_dynamic_shared_bytes(&self) -> Result<usize> {
        Ok(self.attributes()?[MAX_DYNAMIC_SHARED] as usize)
    }

    /// The only size that its clusters can have.
    pub fn cluster_size(&self) -> Result<Option<[u32; 3]>> {
        let attributes = self.attributes()?;
        Ok(Some([0, 1, 2].map(|axis| attributes[CLUSTER_WIDTH + axis] as u32))
            .filter(|it| !it.contains(&0)))
    }

    pub fn max_cluster_blocks(&self) -> Result<usize> {
        let most = if self.attributes()?[WIDE_CLUSTERS] == 0 { 8 } else { 16 };
        Ok(self.function()?.max_cluster_blocks().min(most))
    }

    /// How many blocks a multiprocessor holds at once.
    pub fn occupancy(&self, threads: usize, shared_bytes: usize) -> Result<usize> {
        let function = self.function()?;
        require(threads != 0)?;
        let fits = threads <= function.max_block_threads()
            && shared_bytes <= self.max_dynamic_shared_bytes()?;
        Ok(if fits { function.resident_blocks(threads, shared_bytes) / PROCESSORS } else { 0 })
    }

    /// The largest block that lets the most threads run at once, and how many of those a device holds.
    pub fn best_block(
        &self,
        limit: usize,
        shared_bytes: impl Fn(usize) -> usize,
    ) -> Result<[usize; 2]> {
        let most =
            self.function()?.max_block_threads().min(if limit == 0 { usize::MAX } else { limit });
        let mut best = [0; 2];
        for threads in (1..=most.div_ceil(32)).rev().map(|warps| most.min(32 * warps)) {
            let blocks = PROCESSORS * self.occupancy(threads, shared_bytes(threads))?;
            best = if threads * blocks > best[0] * best[1] { [threads, blocks] } else { best };
        }
        Ok(best)
    }
}
