//! Neural-network operations and their gradients.

mod activation;
mod layout;

pub use activation::Activation;
pub use layout::Layout;
