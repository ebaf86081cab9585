//! The cross-entropy loss of a classifier, and its gradient.

use warpline::{DeviceView, DeviceViewMut, Grid, KernelParameters, Result, Stream};

use super::softmax::{ROWS, RowKernel, Rows};
use crate::error::bail;
use crate::fused::Integer;
use crate::overlap::disjoint;
use crate::strategy::Strategy;
use crate::team::{BLOCK, block_size, starts_pack};
use crate::variants::Variants;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

const LABELS: (&str, &str) = ("labels.h", include_str!("labels.h"));

static EACH_ROW: Variants = Variants::new("loss.cu", include_str!("loss.cu"), &[LABELS, ROWS]);
static TOTALS: Variants = Variants::new("totals.cu", include_str!("totals.cu"), &[LABELS]);

/// The rows that one block adds up, in about the time that a launch takes.
const ROWS_IN_A_BLOCK: usize = 4096;

/// PyTorch's default `ignore_index`.
const IGNORED: i64 = -100;

/// Sets the one element of `loss` to the mean of `-log(softmax(row)[label])` over the rows of
/// `logits`, which is `[rows, classes]`.
///
/// The labels are of any integer type. As in PyTorch, a row whose label is -100 is left out, and
/// does not count in the mean. In an unsigned type of 32 bits or more, that label is `-100 as _`.
///
/// The labels stay on the device, so any other that is not a class cannot be refused: it makes the
/// loss NaN. So does a batch in which no row counts, as in PyTorch.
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
    labels: impl Tensor<Element: Integer>,
    mut loss: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, logits.as_tensor(), labels.as_tensor(), loss.as_tensor_mut())
        .map_err(|error| error.about("cross_entropy"))
}

/// Sets `dlogits` to the gradient of [`cross_entropy`]. A row that is left out gets 0, and any
/// other whose label is not a class gets NaN.
///
/// # Errors
/// As [`cross_entropy`].
pub fn cross_entropy_backward<T: Float>(
    stream: &Stream,
    logits: impl Tensor<Element = T>,
    labels: impl Tensor<Element: Integer>,
    mut dlogits: impl TensorMut<Element = T>,
) -> Result<()> {
    backward(stream, logits.as_tensor(), labels.as_tensor(), dlogits.as_tensor_mut())
        .map_err(|error| error.about("cross_entropy_backward"))
}

fn forward<T: Float, L: Integer>(
    stream: &Stream,
    logits: TensorView<'_, T>,
    labels: TensorView<'_, L>,
    mut loss: TensorViewMut<'_, T>,
) -> Result<()> {
    let shape @ [rows, classes] = logits.dims("logits")?;
    labels.expect_shape("labels", &[rows])?;
    loss.adopt(&[]);
    if !matches!(loss.shape(), [] | [1]) {
        bail!(InvalidInput, "`loss` has the shape {:?}, but [] or [1] is needed", loss.shape());
    }
    let (logits, labels) = (logits.load(stream)?, labels.load(stream)?);
    loss.overwrite(stream, |loss| {
        disjoint!(logits, labels => loss)?;
        if logits.is_empty() {
            return stream.fill(loss, T::from_f64(f64::NAN));
        }
        let (labels, mut losses) = (parameters(labels, classes)?, stream.alloc::<T>(rows)?);
        let kernel = each_row(false, starts_pack(logits));
        // SAFETY: the shapes are checked, and a row is read at its label only if that is a class.
        unsafe {
            Rows::along(1, &shape)?.launch::<T>(stream, kernel, (logits, labels, &mut losses))?;
            add_rows(stream, labels, rows, [None, Some(losses.as_view())], loss)
        }
    })
}

fn backward<T: Float, L: Integer>(
    stream: &Stream,
    logits: TensorView<'_, T>,
    labels: TensorView<'_, L>,
    mut dlogits: TensorViewMut<'_, T>,
) -> Result<()> {
    let shape @ [rows, classes] = logits.dims("logits")?;
    labels.expect_shape("labels", &[rows])?;
    dlogits.expect_shape("dlogits", logits.shape())?;
    let (logits, labels) = (logits.load(stream)?, labels.load(stream)?);
    dlogits.overwrite(stream, |dlogits| {
        disjoint!(logits, labels => dlogits)?;
        let (labels, mut counted) = (parameters(labels, classes)?, stream.alloc::<T>(1)?);
        let kernel = each_row(true, starts_pack(logits) && starts_pack(dlogits.as_view()));
        // SAFETY: the shapes are checked.
        unsafe {
            add_rows(stream, labels, rows, [None; 2], counted.as_view_mut())?;
            Rows::along(1, &shape)?.launch::<T>(stream, kernel, (logits, labels, &counted, dlogits))
        }
    })
}

fn each_row(gradient: bool, is_aligned: bool) -> RowKernel {
    RowKernel { file: &EACH_ROW, form: ("GRADIENT", gradient.into()), backward: false, is_aligned }
}

/// Sets `result` to the sum of the losses over the number of rows that count, or without losses to
/// that number. `counts` stand in for the labels where a row is many.
///
/// # Safety
/// Each view has an element for each row, and `result` has one.
unsafe fn add_rows<T: Float>(
    stream: &Stream,
    labels: impl KernelParameters + Copy,
    rows: usize,
    [counts, losses]: [Option<DeviceView<'_, T>>; 2],
    result: DeviceViewMut<'_, T>,
) -> Result<()> {
    let strategy = Strategy::of(stream.device());
    let most = if strategy.launch_bounds { 1024 } else { BLOCK };
    let kernel = TOTALS.kernel::<T>(stream.device(), "add_rows", &[("MAX_BLOCK", most)])?;
    let block = block_size(
        &kernel,
        if strategy.serial {
            1
        } else if rows > BLOCK {
            most
        } else {
            BLOCK
        },
    );
    let blocks = rows.div_ceil(ROWS_IN_A_BLOCK).max(1);
    let add = |result: DeviceViewMut<'_, T>, sums: Option<DeviceViewMut<'_, T>>| {
        let arguments = (labels, counts, losses, result, sums, rows, ROWS_IN_A_BLOCK);
        // SAFETY: the caller's promise, each output has an element for each block, and the kernel
        // waits for earlier ones.
        unsafe { stream.launch(&kernel, Grid::blocks(blocks, block).starting_early(), arguments) }
    };
    if blocks == 1 {
        return add(result, None);
    }
    let (mut counts, mut sums) = (stream.alloc(blocks)?, stream.alloc(blocks)?);
    add(counts.as_view_mut(), Some(sums.as_view_mut()))?;
    let left = [Some(counts.as_view()), losses.map(|_| sums.as_view())];
    // SAFETY: both have an element for each block, and the labels are not read.
    unsafe { add_rows(stream, labels, blocks, left, result) }
}

/// The kernels' `LABELS`.
fn parameters<L: Integer>(
    labels: DeviceView<'_, L>,
    classes: usize,
) -> Result<impl KernelParameters + Copy> {
    let (width, is_signed) = (size_of::<L>() as u32, L::TYPE.is_signed());
    let all_bits = u64::MAX >> (64 - 8 * width);
    // In a `u8` or a `u16`, the bits of the mark are those of a likely class.
    let ignored = if is_signed || width >= 4 { IGNORED as u64 & all_bits } else { u64::MAX };
    let limit = if is_signed { (classes as u64).min(all_bits / 2 + 1) } else { classes as u64 };
    Ok((labels.cast::<u8>()?, width, ignored, limit))
}
