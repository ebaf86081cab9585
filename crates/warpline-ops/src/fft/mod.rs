//! Fast Fourier transforms of any length, with NumPy's conventions.
//!
//! Each function transforms the last one to three axes of its input. The axes before them are a
//! batch. No function changes its input.
//!
//! ```
//! use warpline_ops::SharedTensor;
//! use warpline_ops::fft::{self, Complex, Fft};
//!
//! let stream = warpline::Device::best()?.new_stream()?;
//! let x = SharedTensor::from_slice([4], &[1.0f32, 2.0, 3.0, 4.0])?;
//! let mut spectrum = SharedTensor::new([3])?;
//! fft::real_forward(&stream, &Fft::new(1), &x, &mut spectrum)?;
//! assert!((spectrum.to_vec()?[1] - Complex::new(-2.0, 2.0)).norm() < 1e-5);
//! # Ok::<(), warpline::Error>(())
//! ```

mod cuda;
mod host;
mod options;
mod portable;
mod problem;

pub use num_complex::Complex;
pub use options::{Fft, Norm};
use problem::{Kind, Problem};
use warpline::{DeviceView, DeviceViewMut, Element, Result, Stream};

use crate::cache::check_float;
use crate::overlap::disjoint;
use crate::strategy::{Strategy, Transforms};
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

/// Sets `out`, which has the shape of `x`, to its discrete Fourier transform, as NumPy's `fftn`.
///
/// ```
/// use warpline_ops::fft::{self, Complex, Fft};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = stream.upload(&[Complex::new(1.0f32, 0.0), Complex::new(0.0, 2.0)])?;
/// let (mut spectrum, mut back) = (stream.alloc(2)?, stream.alloc(2)?);
/// fft::forward(&stream, &Fft::new(1), &x, &mut spectrum)?;
/// assert_eq!(stream.download(&spectrum)?, [Complex::new(1.0, 2.0), Complex::new(1.0, -2.0)]);
/// fft::inverse(&stream, &Fft::new(1), &spectrum, &mut back)?;
/// assert_eq!(stream.download(&back)?, stream.download(&x)?);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If `x` lacks the axes, one of them has no points or 2³² and more, `out` has another shape or
/// overlaps `x`, a tensor is on another device, or there is no room for the workspace.
pub fn forward<T: Float>(
    stream: &Stream,
    options: &Fft,
    x: impl Tensor<Element = Complex<T>>,
    mut out: impl TensorMut<Element = Complex<T>>,
) -> Result<()>
where
    Complex<T>: Element,
{
    apply::<T, _, _>(stream, options, Kind::Forward, x.as_tensor(), out.as_tensor_mut())
        .map_err(|error| error.about("fft::forward"))
}

/// Undoes [`forward`], as NumPy's `ifftn`. That function has an example.
///
/// # Errors
/// As [`forward`].
pub fn inverse<T: Float>(
    stream: &Stream,
    options: &Fft,
    x: impl Tensor<Element = Complex<T>>,
    mut out: impl TensorMut<Element = Complex<T>>,
) -> Result<()>
where
    Complex<T>: Element,
{
    apply::<T, _, _>(stream, options, Kind::Inverse, x.as_tensor(), out.as_tensor_mut())
        .map_err(|error| error.about("fft::inverse"))
}

/// The transform of real numbers, as NumPy's `rfftn`. If the last axis of `x` has `n` points, that
/// of `out` has `n / 2 + 1`, since the others are conjugates of those. [The module](self) has an
/// example.
///
/// # Errors
/// As [`forward`].
pub fn real_forward<T: Float>(
    stream: &Stream,
    options: &Fft,
    x: impl Tensor<Element = T>,
    mut out: impl TensorMut<Element = Complex<T>>,
) -> Result<()>
where
    Complex<T>: Element,
{
    apply::<T, _, _>(stream, options, Kind::RealForward, x.as_tensor(), out.as_tensor_mut())
        .map_err(|error| error.about("fft::real_forward"))
}

/// Undoes [`real_forward`], as NumPy's `irfftn`. The last axis of `out` has `len` points, and that
/// of `x` has `len / 2 + 1`. What no real signal's spectrum could hold, such as an imaginary part at
/// frequency 0, is ignored.
///
/// ```
/// use warpline_ops::fft::{self, Complex, Fft};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let spectrum = stream.upload(&[Complex::new(6.0f32, 0.0), Complex::ZERO])?;
/// let mut x = stream.alloc(3)?;
/// fft::real_inverse(&stream, &Fft::new(1), &spectrum, 3, &mut x)?;
/// assert!(stream.download(&x)?.iter().all(|x| (x - 2.0).abs() < 1e-5));
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`forward`], and if `len` does not fit the last axis of `x`.
pub fn real_inverse<T: Float>(
    stream: &Stream,
    options: &Fft,
    x: impl Tensor<Element = Complex<T>>,
    len: usize,
    mut out: impl TensorMut<Element = T>,
) -> Result<()>
where
    Complex<T>: Element,
{
    apply::<T, _, _>(stream, options, Kind::RealInverse { len }, x.as_tensor(), out.as_tensor_mut())
        .map_err(|error| error.about("fft::real_inverse"))
}

fn apply<T: Float, X: Element, Y: Element>(
    stream: &Stream,
    options: &Fft,
    kind: Kind,
    x: TensorView<'_, X>,
    mut out: TensorViewMut<'_, Y>,
) -> Result<()> {
    let (problem, shape) = Problem::new(options, kind, x.shape())?;
    out.expect_shape("out", &shape)?;
    check_float::<T>(stream.device())?;
    let x = x.load(stream)?;
    out.overwrite(stream, |out| {
        disjoint!(x => out)?;
        if out.is_empty() {
            return Ok(());
        }
        transform_bytes(stream, &problem, size_of::<T>(), x.cast()?, out.into_cast()?)
    })
}

/// This is not generic, so that all below it is compiled here and not in each user's crate.
#[inline(never)]
fn transform_bytes(
    stream: &Stream,
    problem: &Problem,
    real_bytes: usize,
    x: DeviceView<'_, u8>,
    out: DeviceViewMut<'_, u8>,
) -> Result<()> {
    match real_bytes {
        4 => transform::<f32>(stream, problem, x.cast()?, out.into_cast()?),
        _ => transform::<f64>(stream, problem, x.cast()?, out.into_cast()?),
    }
}

/// From here on a view holds reals, of which a complex number takes two.
fn transform<T: host::Planned>(
    stream: &Stream,
    problem: &Problem,
    x: DeviceView<'_, T>,
    mut out: DeviceViewMut<'_, T>,
) -> Result<()>
where
    Complex<T>: Element,
{
    problem.check_lengths(x.len(), out.len())?;
    let is_done = match Strategy::of(stream.device()).transforms {
        Transforms::Host => return host::transform(stream, problem, x, out),
        // SAFETY: the views have the problem's lengths.
        Transforms::Cufft => unsafe { cuda::transform(stream, problem, x, out.as_view_mut()) }?,
        Transforms::Portable => false,
    };
    // SAFETY: the same.
    if is_done { Ok(()) } else { unsafe { portable::transform(stream, problem, x, out) } }
}
