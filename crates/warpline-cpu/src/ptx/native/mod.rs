//! Native code for the PTX engine: vector code from the host's C++ compiler, for kernels that run long or
//! often without checks.
//!
//! It is made for one kernel and one size of block. [`flow`] inlines the calls, [`analysis`] finds the
//! [`forms`] of the registers, [`write`] turns that into C++, and [`build`] compiles it. [`tiers`] decides
//! when. The code knows only what is common. For another instruction, or an address that it cannot vouch
//! for, it calls the interpreter ([`run`]). Where lanes would have to wait for each other in any other way
//! than all at one barrier, the interpreter takes over the rest of the block.

mod analysis;
mod build;
mod fixed;
mod flow;
mod forms;
mod layout;
mod lives;
mod rules;
mod run;
mod tiers;
mod traits;
mod windows;
mod write;

pub use build::Native;
pub use run::State;
pub use tiers::{Policy, Tier, Tiers, When};
#[cfg(fuzzing)]
pub use {build::translate, fixed::Setting};
