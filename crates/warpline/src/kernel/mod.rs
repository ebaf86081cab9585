//! Kernels: their source, signatures, arguments and grids.

pub(crate) mod cache;
pub(crate) mod includes;
mod signature;
mod source;
mod text;

pub use signature::{Parameter, ParameterKind, Scalar, Signature, TypeLayout};
pub use source::{Language, Source};
