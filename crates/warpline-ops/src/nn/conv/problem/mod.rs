//! What a convolution is asked to do, in the form that all of its implementations take.

mod epilogue;
mod geometry;
mod options;

pub(crate) use geometry::Geometry;
pub use options::Conv2d;
use warpline::DeviceView;

use crate::Float;
pub(super) use crate::nn::common::Finish;
use crate::vendor::cudnn::Pass;

/// A convolution or a gradient, but for its output. Each view has the length that the geometry
/// implies.
#[derive(Clone, Copy)]
pub(super) struct Call<'a, T: Float> {
    pub pass: Pass,
    pub geometry: &'a Geometry,
    /// Of x, the weight and y, the two that the pass reads.
    pub inputs: [DeviceView<'a, T>; 2],
    pub finish: Finish<'a, T>,
}
