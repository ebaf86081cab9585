//! Basic linear algebra, on row-major tensors.

mod cuda;
mod host;
mod opencl;
mod portable;
mod product;

pub(crate) use product::{Product, Strides};
