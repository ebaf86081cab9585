//! Level 1. A vector is all the elements of a tensor, of any shape.

use warpline::{DeviceView, Element, Result, Stream};

use super::covering;
use crate::cache::KernelFile;
use crate::fused::{self, Expr, map};
use crate::overlap::disjoint;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

static SWAP: KernelFile = KernelFile::new("swap.cu", include_str!("swap.cu"));

/// `y = alpha * x + y`.
///
/// ```
/// use warpline_ops::blas;
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let (x, mut y) = (stream.upload(&[1.0f32, 2.0])?, stream.upload(&[1.0, 0.0])?);
/// let mut length = stream.upload_value(0.0)?;
/// blas::axpy(&stream, 2.0, &x, &mut y)?;
/// blas::nrm2(&stream, &y, &mut length)?;
/// assert_eq!(stream.download_value(&length)?, 5.0);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If the shapes differ, or a tensor has never been written or is on another device.
pub fn axpy<T: Float>(
    stream: &Stream,
    alpha: T,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let (x, mut y) = (x.as_tensor(), y.as_tensor_mut());
    (y.expect_shape("y", x.shape()))
        .and_then(|()| map::update(stream, x, y, |x, y| x * alpha + y))
        .map_err(|error| error.about("axpy"))
}

/// `x = alpha * x`.
///
/// # Errors
/// If `x` has never been written or is on another device.
pub fn scal<T: Float>(stream: &Stream, alpha: T, mut x: impl TensorMut<Element = T>) -> Result<()> {
    map::update(stream, (), x.as_tensor_mut(), |x| x * alpha).map_err(|error| error.about("scal"))
}

/// `y = x`, for any type of element.
///
/// # Errors
/// If the shapes differ, `x` has never been written, or a tensor is on another device.
pub fn copy<T: Element>(
    stream: &Stream,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let (x, mut y) = (x.as_tensor(), y.as_tensor_mut());
    y.expect_shape("y", x.shape()).map_err(|error| error.about("copy"))?;
    crate::copy(stream, x, y)
}

/// Exchanges the values of `x` and `y`.
///
/// # Errors
/// As [`axpy`].
pub fn swap<T: Float>(
    stream: &Stream,
    mut x: impl TensorMut<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    exchange(stream, x.as_tensor_mut(), y.as_tensor_mut()).map_err(|error| error.about("swap"))
}

/// Sets `out` to the sum of the absolute values of `x`.
///
/// # Errors
/// If `out` does not have the shape `[]` or `[1]`, `x` has never been written, or a tensor is on
/// another device.
pub fn asum<T: Float>(
    stream: &Stream,
    x: impl Tensor<Element = T>,
    mut out: impl TensorMut<Element = T>,
) -> Result<()> {
    (scalar(out.as_tensor_mut()))
        .and_then(|out| fused::sum(stream, x.as_tensor(), out, |x| x.abs()))
        .map_err(|error| error.about("asum"))
}

/// Sets `out` to the sum of the products of `x` and `y`.
///
/// # Errors
/// As [`asum`], or if the shapes of `x` and `y` differ.
pub fn dot<T: Float>(
    stream: &Stream,
    x: impl Tensor<Element = T>,
    y: impl Tensor<Element = T>,
    mut out: impl TensorMut<Element = T>,
) -> Result<()> {
    let (x, y) = (x.as_tensor(), y.as_tensor());
    (y.expect_shape("y", x.shape()))
        .and_then(|()| scalar(out.as_tensor_mut()))
        .and_then(|out| fused::sum(stream, (x, y), out, |x, y| x * y))
        .map_err(|error| error.about("dot"))
}

/// Sets `out` to the Euclidean norm of `x`. It is right even where the squares would overflow or
/// underflow.
///
/// # Errors
/// As [`asum`].
pub fn nrm2<T: Float>(
    stream: &Stream,
    x: impl Tensor<Element = T>,
    mut out: impl TensorMut<Element = T>,
) -> Result<()> {
    norm(stream, x.as_tensor(), out.as_tensor_mut()).map_err(|error| error.about("nrm2"))
}

/// The one element of an output, under the shape `[]`.
fn scalar<T: Float>(mut out: TensorViewMut<'_, T>) -> Result<TensorViewMut<'_, T>> {
    if out.shape() != [1] {
        out.expect_shape("out", &[])?;
    }
    out.into_shape([])
}

fn exchange<T: Float>(
    stream: &Stream,
    mut x: TensorViewMut<'_, T>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    y.expect_shape("y", x.shape())?;
    let (kernel, len) = (SWAP.kernel::<T>(stream.device(), "exchange")?, x.len());
    let grid = covering(&kernel, len);
    x.update(stream, |x| {
        y.update(stream, |y| {
            disjoint!(=> x, y)?;
            // SAFETY: both have `len` elements, and each place belongs to one thread.
            unsafe { stream.launch(&kernel, grid, (len, x, y)) }
        })
    })
}

fn norm<T: Float>(stream: &Stream, x: TensorView<'_, T>, out: TensorViewMut<'_, T>) -> Result<()> {
    let (mut out, x) = (scalar(out)?, x.load(stream)?);
    out.overwrite(stream, |out| {
        disjoint!(x => out)?;
        match x.is_empty() {
            true => stream.fill(out, T::ZERO),
            false if size_of::<T>() == 4 && stream.device().summary().features.f64 => {
                wide_norm(stream, x, TensorViewMut::new(out, [])?)
            }
            false => scaled_norm(stream, x, TensorViewMut::new(out, [])?),
        }
    })
}

/// The square of any `f32` is far inside the range of `f64`.
fn wide_norm<T: Float>(
    stream: &Stream,
    x: DeviceView<'_, T>,
    out: TensorViewMut<'_, T>,
) -> Result<()> {
    let mut squares = stream.alloc::<f64>(1)?;
    fused::sum(stream, x, &mut squares, |x| x.cast::<f64>() * x.cast::<f64>())?;
    map::overwrite(stream, TensorView::new(&squares, [])?, out, |sum| sum.sqrt().cast())
}

/// Finds the largest size, and sums the squares after a power of two has brought it near 1.
fn scaled_norm<T: Float>(
    stream: &Stream,
    x: DeviceView<'_, T>,
    out: TensorViewMut<'_, T>,
) -> Result<()> {
    let (mut largest, mut squares) = (stream.alloc::<T>(1)?, stream.alloc::<T>(1)?);
    fused::max(stream, x, &mut largest, |x| x.abs())?;
    let largest = TensorView::new(largest.as_view(), [])?;
    fused::sum(stream, (x, &largest), &mut squares, |x, largest| {
        let scaled = x * rescaling(largest, 1);
        scaled * scaled
    })?;
    let squares = TensorView::new(squares.as_view(), [])?;
    map::overwrite(stream, (squares, largest), out, |sum, largest| {
        sum.sqrt() * rescaling(largest, -1)
    })
}

/// The factor for values up to `largest`, to the power `sign`. After it, the square of the largest
/// is far above the subnormal numbers, and 2^36 such squares have a finite sum.
fn rescaling<T: Float>(largest: Expr<'_, T>, sign: i32) -> Expr<'_, T> {
    let (limit, shift) = if size_of::<T>() == 4 { (46, 92) } else { (400, 600) };
    let power = |exponent: i32| T::from_f64(f64::from_bits(((1023 + exponent) as u64) << 52));
    let unless_large = largest.lt(power(-limit)).select(power(sign * shift), T::ONE);
    largest.gt(power(limit)).select(power(-sign * shift), unless_large)
}
