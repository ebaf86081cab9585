//! Memory with a shape. Elements are always contiguous and row-major.

mod shape;
mod shared;
mod view;

pub(crate) use shape::{Shape, element_count};
pub use shared::SharedTensor;
pub use view::{Tensor, TensorMut, TensorView, TensorViewMut};
