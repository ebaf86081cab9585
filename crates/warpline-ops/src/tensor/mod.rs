//! Memory with a shape. A tensor is contiguous and row-major, and a view may have any strides.

mod access;
mod argument;
mod assemble;
mod copies;
mod layout;
mod moving;
#[cfg(feature = "ndarray")]
mod ndarray;
mod print;
mod shape;
mod shared;
mod streams;
mod untyped;
mod view;

pub use assemble::{concatenate, copy, make};
pub(crate) use layout::{Layout, broadcast_shapes};
pub(crate) use moving::Widest;
pub(crate) use shape::element_count;
pub use shared::SharedTensor;
pub use untyped::{DType, HasDType, UntypedTensor};
pub use view::{Tensor, TensorMut, TensorView, TensorViewMut};
