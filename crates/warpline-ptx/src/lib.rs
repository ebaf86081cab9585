//! Not for direct use: how warpline reads PTX, and what each instruction means. It follows the
//! public manual of the instruction set, through `sm_90a`.
//!
//! [`Module::parse`] reads the declarations of a text. [`Module::link`] then turns one kernel, and
//! the functions that it calls, into [`Instruction`]s. So a fault in the text of one kernel leaves
//! the others usable. Nothing here runs a kernel or touches its memory.

pub mod addresses;
mod decode;
mod instruction;
mod kernel;
pub mod matrix;
pub mod mbarrier;
mod number;
mod operation;
pub mod tensor_map;
mod text;
pub mod texture;
mod types;
pub mod warp;

pub use instruction::*;
pub use kernel::{Function, Kernel, Placement};
pub use number::Format;
pub use operation::{Algebra, Caveat, Number, Operation, Relation, Vector, has_avx2};
pub use text::join::join;
pub use text::module::{Bounds, Module, Variable};
pub use types::Space;

/// The threads of a warp.
pub const WARP: usize = 32;

/// The longest text.
pub const MAX_TEXT_BYTES: usize = 256 << 20;
/// The deepest nesting of brackets and of operators.
pub const MAX_NESTING: usize = 64;
/// The most instructions of a kernel with the functions that it calls, once they are decoded.
pub const MAX_INSTRUCTIONS: usize = 1 << 22;
/// The most local memory of a thread, as on a GPU.
pub const MAX_LOCAL_BYTES: u64 = 512 << 10;
