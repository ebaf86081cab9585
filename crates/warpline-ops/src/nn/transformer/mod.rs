//! The layers of a language model that work on each token's row alone.

mod embedding;
mod kernels;
mod norm;
mod norm_plan;
mod rotary;
mod sample;

pub use embedding::{embedding, embedding_backward};
pub use norm::{Norm, layer_norm, layer_norm_backward, rms_norm, rms_norm_backward};
pub(super) use norm_plan::Problem as NormProblem;
pub use rotary::{Rotary, rotary, rotary_in_place};
pub use sample::{Sampling, sample};
