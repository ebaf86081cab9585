//! Neural-network operations and their gradients.

mod attention;
mod batch_norm;
mod common;
mod conv;
mod dropout;
mod linear;
mod loss;
mod lrn;
mod pool;
mod rnn;
mod softmax;
mod transformer;

pub use attention::{
    Attention, attention, attention_backward, attention_training, attention_with_cache,
};
pub use batch_norm::{
    BatchNorm, batch_norm, batch_norm_backward, batch_norm_training, batch_norm_training_backward,
};
pub use common::{
    Activation, Epilogue, Layout, activate, activate_backward, activate_backward_from_input,
    activate_backward_in_place, activate_in_place,
};
pub use conv::{
    Conv2d, conv2d, conv2d_backward_bias, conv2d_backward_input, conv2d_backward_weight,
};
pub use dropout::{Dropout, dropout, dropout_backward};
pub use linear::{
    InputNorm, Linear, linear, linear_backward_bias, linear_backward_input, linear_backward_weight,
    norm_linear,
};
pub use loss::{cross_entropy, cross_entropy_backward};
pub use lrn::{LocalResponseNorm, local_response_norm, local_response_norm_backward};
pub use pool::{Pool2d, avg_pool2d, avg_pool2d_backward, max_pool2d, max_pool2d_backward};
pub use rnn::{Rnn, RnnCell, RnnStates, rnn, rnn_backward, rnn_training};
pub use softmax::{log_softmax, log_softmax_backward, softmax, softmax_backward};
pub use transformer::{
    Norm, Rotary, Sampling, embedding, embedding_backward, layer_norm, layer_norm_backward,
    rms_norm, rms_norm_backward, rotary, rotary_in_place, sample,
};
