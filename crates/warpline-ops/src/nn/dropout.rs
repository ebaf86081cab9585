//! Dropout whose mask follows from a seed, so that nothing is stored for the gradient.

use warpline::{Grid, Result, Stream};

use crate::error::bail;
use crate::overlap::{self, Memory};
use crate::strategy::Strategy;
use crate::team::{BLOCK, block_size};
use crate::variants::Variants;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

static KERNELS: Variants =
    Variants::new("dropout.cu", include_str!("dropout.cu"), &[crate::random::PHILOX]);

/// The settings of [`dropout`], which fix its mask for every device and float type.
///
/// Element `i` takes word `i % 4` of Philox4x32-10, whose key is the seed and whose counter is
/// `i / 4` and then the step, each with its low word first. It is dropped if that word is below
/// `probability * 2³²`.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::nn::{Dropout, dropout};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([4], &[1.0f32; 4])?;
/// let mut y = SharedTensor::new([4])?;
/// dropout(&stream, &Dropout::new(0.5, 0), &x, &mut y)?;
/// assert_eq!(y.to_vec()?, [0.0, 2.0, 2.0, 2.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dropout {
    /// The chance that an element is dropped, from 0 to 1.
    pub probability: f64,
    /// Give each layer its own.
    pub seed: u64,
    /// Each step of a seed has an independent mask. The default is 0.
    pub step: u64,
}

impl Dropout {
    /// The mask of a seed's step 0.
    pub fn new(probability: f64, seed: u64) -> Self {
        Self { probability, seed, step: 0 }
    }

    /// Sets [`step`](Self::step).
    pub fn with_step(self, step: u64) -> Self {
        Self { step, ..self }
    }
}

/// Multiplies the dropped elements of `x` by 0, and the others by `1 / (1 - probability)`. So, as
/// in PyTorch, a dropped NaN or infinity gives NaN.
///
/// In a graph, replay `k`, counted from 0, has the mask of the recorded step plus `k`. So has
/// [`dropout_backward`].
///
/// # Errors
/// If the probability is out of range, the shapes differ, or a tensor is on another device.
pub fn dropout<T: Float>(
    stream: &Stream,
    options: &Dropout,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    apply(stream, options, ["x", "y"], x.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("dropout"))
}

/// Sets `dx` to the gradient of the input of the [`dropout`] that had these settings.
///
/// # Errors
/// As [`dropout`].
pub fn dropout_backward<T: Float>(
    stream: &Stream,
    options: &Dropout,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    apply(stream, options, ["dy", "dx"], dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("dropout_backward"))
}

fn apply<T: Float>(
    stream: &Stream,
    options: &Dropout,
    [input_name, output_name]: [&str; 2],
    input: TensorView<'_, T>,
    mut output: TensorViewMut<'_, T>,
) -> Result<()> {
    let Dropout { probability, seed, step } = *options;
    if !(0.0..=1.0).contains(&probability) {
        bail!(InvalidInput, "the probability is {probability}, but must be from 0 to 1");
    }
    output.expect_shape(output_name, input.shape())?;
    let input = input.load(stream)?;
    // Where threads work alone, one takes what a block does elsewhere.
    let quads = if Strategy::of(stream.device()).serial { BLOCK } else { 1 };
    let kernel = KERNELS.kernel::<T>(stream.device(), "drop_elements", &[("QUADS", quads)])?;
    let block = block_size(&kernel, BLOCK / quads);
    let blocks = input.len().div_ceil(4 * quads * block);
    let threshold = (probability * (1u64 << 32) as f64).ceil() as u64;
    let scale = T::from_f64(1.0 / (1.0 - probability));
    // A live stream sets the counts to 0, as the graph would do that again at each replay.
    let counts = || stream.device().new_stream()?.zeros::<u64>(blocks);
    let mut replays = stream.is_recording().then(counts).transpose()?;
    output.overwrite(stream, |output| {
        overlap::check(
            &[(format_args!("`{input_name}`"), input.bytes())],
            &[(format_args!("`{output_name}`"), output.bytes())],
        )?;
        let arguments =
            (input, output, input.len(), seed, step, replays.as_mut(), threshold, scale);
        // SAFETY: after it has waited for earlier kernels, a thread touches its own
        // elements below the length of both, and a block its count.
        unsafe { stream.launch(&kernel, Grid::blocks(blocks, block).starting_early(), arguments) }
    })
}
