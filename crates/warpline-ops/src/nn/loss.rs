//! The cross-entropy loss of a classifier, and its gradient.

use warpline::{Result, Stream};

use super::channels::{Channels, Sums, Terms};
use super::launch::thread_each;
use super::{log_softmax, softmax};
use crate::cache::KernelFile;
use crate::error::bail;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

static KERNELS: KernelFile = KernelFile::new("loss.cu", include_str!("loss.cu"));

/// Sets the one element of `loss` to the mean of `-log(softmax(row)[label])` over the rows of
/// `logits`, which is `[rows, classes]`.
///
/// The labels stay on the device, so one that is not a class cannot be refused: it makes the loss
/// NaN. So does a batch with no rows, as in PyTorch.
///
/// ```
/// use warpline_ops::{SharedTensor, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let logits = SharedTensor::from_slice([1, 2], &[3.0f32, 3.0])?;
/// let labels = SharedTensor::from_slice([1], &[1])?;
/// let mut loss = SharedTensor::new([])?;
/// nn::cross_entropy(&stream, &logits, &labels, &mut loss)?;
/// assert!((loss.to_vec()?[0] - 2f32.ln()).abs() < 1e-6);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If a tensor has the wrong shape or is on another device.
pub fn cross_entropy<T: Float>(
    stream: &Stream,
    logits: impl Tensor<Element = T>,
    labels: impl Tensor<Element = u64>,
    mut loss: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, logits.as_tensor(), labels.as_tensor(), loss.as_tensor_mut())
        .map_err(|error| error.about("cross_entropy"))
}

/// Sets `dlogits` to the gradient of [`cross_entropy`]. A row whose label is not a class gets NaN.
///
/// # Errors
/// As [`cross_entropy`].
pub fn cross_entropy_backward<T: Float>(
    stream: &Stream,
    logits: impl Tensor<Element = T>,
    labels: impl Tensor<Element = u64>,
    mut dlogits: impl TensorMut<Element = T>,
) -> Result<()> {
    backward(stream, logits.as_tensor(), labels.as_tensor(), dlogits.as_tensor_mut())
        .map_err(|error| error.about("cross_entropy_backward"))
}

fn forward<T: Float>(
    stream: &Stream,
    logits: TensorView<'_, T>,
    labels: TensorView<'_, u64>,
    mut loss: TensorViewMut<'_, T>,
) -> Result<()> {
    let [rows, classes] = logits.dims("logits")?;
    labels.expect_shape("labels", &[rows])?;
    if !matches!(loss.shape(), [] | [1]) {
        bail!(InvalidInput, "`loss` has the shape {:?}, but [] or [1] is needed", loss.shape());
    }
    let labels = labels.read(stream.device())?;
    let kernel = KERNELS.kernel::<T>(stream.device(), "pick_losses")?;
    let mut sums = Sums::new(stream, Channels { batches: 1, rows, count: 1, run: 1 })?;
    let (mut logarithms, mut losses) = (stream.alloc(logits.len())?, stream.alloc::<T>(rows)?);

    log_softmax(stream, 1, logits, TensorViewMut::new(logarithms.as_view_mut(), [rows, classes])?)?;
    let arguments = (&logarithms, labels, &mut losses, rows, classes);
    // SAFETY: a thread writes its own row's loss, and reads that row only below `classes`.
    unsafe { stream.launch(&kernel, thread_each(&kernel, rows), arguments) }?;
    loss.overwrite(stream, |loss| match rows {
        0 => stream.fill(loss, T::from_f64(f64::NAN)),
        _ => sums.add(Terms::Values(losses.as_view()), rows, loss),
    })
}

fn backward<T: Float>(
    stream: &Stream,
    logits: TensorView<'_, T>,
    labels: TensorView<'_, u64>,
    mut dlogits: TensorViewMut<'_, T>,
) -> Result<()> {
    let [rows, classes] = logits.dims("logits")?;
    labels.expect_shape("labels", &[rows])?;
    dlogits.expect_shape("dlogits", logits.shape())?;
    let labels = labels.read(stream.device())?;
    let kernel = KERNELS.kernel::<T>(stream.device(), "subtract_labels")?;
    dlogits.overwrite(stream, |mut dlogits| {
        softmax(stream, 1, logits, TensorViewMut::new(dlogits.as_view_mut(), [rows, classes])?)?;
        let grid = thread_each(&kernel, dlogits.len());
        // SAFETY: a thread touches its own element and its row's label.
        unsafe { stream.launch(&kernel, grid, (dlogits, labels, rows, classes)) }
    })
}
