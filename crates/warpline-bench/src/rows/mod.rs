//! The benchmark's groups of rows.

mod cache;
mod graph;
mod launch;
mod pipeline;
mod pool;
mod texture;
mod transfer;

use warpline::{Device, DeviceId, Kernel, Source};
use warpline_bench::{Report, Result};

pub const KERNELS: &str = include_str!("kernels.cu");

pub struct Group {
    pub name: &'static str,
    pub runs_on: fn(DeviceId) -> bool,
    pub run: fn(&Device, &mut Report) -> Result<()>,
}

pub const GROUPS: [Group; 10] = [
    Group { name: "launch", runs_on: has_driver, run: launch::single },
    Group { name: "scaling", runs_on: has_driver, run: launch::scaling },
    Group { name: "threads", runs_on: is_cuda, run: launch::threads },
    Group { name: "pool", runs_on: is_cuda, run: pool::run },
    Group { name: "transfer", runs_on: is_cuda, run: transfer::large },
    Group { name: "sizes", runs_on: is_cuda, run: transfer::sizes },
    Group { name: "pipeline", runs_on: is_cuda, run: pipeline::run },
    Group { name: "graph", runs_on: is_cuda, run: graph::run },
    Group { name: "texture", runs_on: is_cuda, run: texture::run },
    Group { name: "cache", runs_on: |_| true, run: cache::run },
];

fn is_cuda(id: DeviceId) -> bool {
    matches!(id, DeviceId::Cuda(_))
}

fn has_driver(id: DeviceId) -> bool {
    id != DeviceId::Cpu
}

fn kernel(device: &Device, name: &str) -> Result<Kernel> {
    Ok(device.compile(Source::portable(KERNELS))?.kernel(name)?)
}
