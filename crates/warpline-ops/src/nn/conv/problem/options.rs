//! What a convolution computes besides its tensors.

use warpline::Result;

use super::geometry::Geometry;
use crate::Precision;
use crate::nn::common::Layout;

/// The settings of a 2-D convolution and its gradients. Pairs are `[height, width]`.
///
/// ```
/// use warpline_ops::nn::Conv2d;
///
/// let options = Conv2d::new().with_stride([2, 2]).with_padding([3, 3]);
/// assert_eq!(options.output_shape([1, 3, 224, 224], [64, 3, 7, 7])?, [1, 64, 112, 112]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Conv2d {
    /// The step between the windows of neighbouring outputs. The default is 1.
    pub stride: [usize; 2],
    /// The zeros on each side of the input. The default is 0.
    pub padding: [usize; 2],
    /// The step between the inputs of one window. The default is 1.
    pub dilation: [usize; 2],
    /// The channels form this many groups, and an output sees the inputs of its own. The default
    /// is 1.
    pub groups: usize,
    /// The order of the dimensions of images and weights.
    pub layout: Layout,
    /// Whether `f32` products may be rounded.
    pub precision: Precision,
    /// Whether, on CUDA, the first call with each shape times the algorithms and keeps the fastest.
    /// The last bits of the results may then differ between processes, and if an FFT wins, a NaN or
    /// an infinity reaches outputs whose windows do not hold it. The default is `false`.
    pub tuning: bool,
}

impl Default for Conv2d {
    fn default() -> Self {
        Self {
            stride: [1, 1],
            padding: [0, 0],
            dilation: [1, 1],
            groups: 1,
            layout: Layout::default(),
            precision: Precision::default(),
            tuning: false,
        }
    }
}

impl Conv2d {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`stride`](Self::stride).
    pub fn with_stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Sets [`padding`](Self::padding).
    pub fn with_padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// Sets [`dilation`](Self::dilation).
    pub fn with_dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Sets [`groups`](Self::groups).
    pub fn with_groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Sets [`layout`](Self::layout).
    pub fn with_layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// Sets [`precision`](Self::precision).
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets [`tuning`](Self::tuning).
    pub fn with_tuning(self, tuning: bool) -> Self {
        Self { tuning, ..self }
    }

    /// The shape of the output for an input and a weight of these shapes.
    ///
    /// # Errors
    /// If a stride, dilation or group count is 0, the channels do not match, or the window does not
    /// fit in the padded input.
    pub fn output_shape(
        &self,
        x: impl AsRef<[usize]>,
        weight: impl AsRef<[usize]>,
    ) -> Result<[usize; 4]> {
        let geometry = Geometry::new(self, ("x", x.as_ref()), ("weight", weight.as_ref()));
        Ok(geometry.map_err(|error| error.about("conv2d"))?.y_shape())
    }
}
