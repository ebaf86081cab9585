//! The CUDA back end: the driver API on each device's primary context, so that other libraries in
//! the process share memory with it.

mod adapter;
mod array;
mod context;
mod device;
mod driver;
mod event;
mod gate;
mod graph;
mod info;
mod launch;
mod program;
mod queue;
mod sys;
mod transfer;

pub(super) use adapter::adapters;
pub(super) use driver::libraries;
