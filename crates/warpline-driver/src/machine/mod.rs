//! The simulated GPUs. Nothing here knows how the driver or the runtime spells a call.
//!
//! No lock is held while the program's memory is read or written, as that can raise a signal whose
//! handler looks at the allocations.

mod addresses;
pub mod advice;
pub mod array;
mod block;
pub mod capture;
pub mod context;
pub mod device;
pub mod event;
pub mod graph;
pub mod handles;
pub mod kernel;
pub mod launch;
pub mod memory;
pub mod module;
pub mod pool;
pub mod process;
pub mod reserved;
mod runner;
mod running;
pub mod schedule;
pub mod sharing;
mod signals;
pub mod stream;
pub mod texture;
pub mod transfer;
pub mod work;
