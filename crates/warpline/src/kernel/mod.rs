//! Kernels: their source, signatures, arguments and grids.

mod signature;
mod source;

pub use signature::{Parameter, ParameterKind, Scalar, Signature, TypeLayout};
pub use source::{Language, Source};
