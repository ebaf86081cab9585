//! Neural-network operations and their gradients.

mod activation;
mod conv;
mod layout;

pub use activation::Activation;
pub use conv::{
    Conv2d, Epilogue, conv2d, conv2d_backward_bias, conv2d_backward_input, conv2d_backward_weight,
};
pub use layout::Layout;
