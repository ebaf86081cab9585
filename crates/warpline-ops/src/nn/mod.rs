//! Neural-network operations and their gradients.

mod activation;
mod channels;
mod conv;
mod layout;
mod pool;
mod rnn;

pub use activation::Activation;
pub use conv::{
    Conv2d, Epilogue, conv2d, conv2d_backward_bias, conv2d_backward_input, conv2d_backward_weight,
};
pub use layout::Layout;
pub use pool::{Pool2d, avg_pool2d, avg_pool2d_backward, max_pool2d, max_pool2d_backward};
pub use rnn::{Rnn, RnnCell, RnnStates, rnn, rnn_backward, rnn_training};

/// A thread for each of `count` items. The block size is fixed, since PoCL compiles for each one.
fn thread_each(kernel: &warpline::Kernel, count: usize) -> warpline::Grid {
    warpline::Grid::covering(count).with_block_size(kernel.max_block_threads().min(256))
}
