//! Rotary position embedding, on views as they lie.

use std::f64::consts::TAU;
use std::sync::Arc;

use warpline::{Device, DeviceBuffer, DeviceView, DeviceViewMut, KernelParameters, Result, Stream};

use super::kernels::{File, PACK_BYTES, Teams, busy_threads, rows_of};
use crate::axes::{NARROW, reciprocal};
use crate::cache::{Cache, Target};
use crate::error::bail;
use crate::overlap::disjoint;
use crate::strategy::{Strategy, check_loop_steps};
use crate::team::{BLOCK, starts_pack};
use crate::tensor::Layout;
use crate::{AnyFloat, Tensor, TensorMut, TensorView, TensorViewMut};

static FILE: File<2> = File::new("rotary.cu", include_str!("rotary.cu"));

/// The settings of [`rotary`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rotary {
    /// Pair `i` turns by `position * base^(-2i / size)` radians. The default is 10000.
    pub base: f64,
    /// Whether pair `i` is the elements `2i` and `2i + 1`, as in GPT-J. By default it is `i` and
    /// `i + size / 2`, as in transformers' Llama.
    pub interleaved: bool,
    /// Whether pairs turn the other way. That undoes the rotation, and is also its gradient.
    pub inverse: bool,
}

impl Default for Rotary {
    fn default() -> Self {
        Self::new()
    }
}

impl Rotary {
    /// The defaults.
    pub fn new() -> Self {
        Self { base: 10_000.0, interleaved: false, inverse: false }
    }

    /// Sets [`base`](Self::base).
    pub fn with_base(self, base: f64) -> Self {
        Self { base, ..self }
    }

    /// Sets [`interleaved`](Self::interleaved).
    pub fn with_interleaved(self, interleaved: bool) -> Self {
        Self { interleaved, ..self }
    }

    /// Sets [`inverse`](Self::inverse).
    pub fn with_inverse(self, inverse: bool) -> Self {
        Self { inverse, ..self }
    }

    fn check(self, shape: [usize; 4], positions: &[usize]) -> Result<()> {
        let (base, [batch, _, tokens, size]) = (self.base, shape);
        if !(base.is_normal() && base > 0.0) {
            bail!(InvalidInput, "the base is {base}, but must be finite and above 0");
        }
        if size % 2 != 0 {
            bail!(InvalidInput, "`x` has the shape {shape:?}, but its last size must be even");
        }
        if positions != [tokens] && positions != [batch, tokens] {
            bail!(
                InvalidInput,
                "`positions` has the shape {positions:?}, but [{tokens}] or [{batch}, {tokens}] is needed"
            );
        }
        if rows_of("x", &shape)?[0] >= NARROW {
            bail!(Unsupported, "`x` has the shape {shape:?}, but must have fewer than 2^31 rows");
        }
        Ok(())
    }

    /// The angle of each pair at position 1, in 2^-64 turns. They are kept on the device for later calls.
    fn rates(self, device: &Device, pairs: usize) -> Result<Arc<DeviceBuffer<u64>>> {
        static RATES: Cache<(Target, u64, bool, usize), Arc<DeviceBuffer<u64>>> = Cache::new();
        RATES.get(&(Target::of(device), self.base.to_bits(), self.inverse, pairs), || {
            let rates = (0..pairs).map(|pair| {
                let turns = self.base.powf(-(pair as f64) / pairs as f64) / TAU;
                let rate = (turns.fract() * 2f64.powi(64)).round() as u64;
                if self.inverse { rate.wrapping_neg() } else { rate }
            });
            // The caller's stream may be recording.
            device.new_stream()?.upload(&Vec::from_iter(rates)).map(Arc::new)
        })
    }
}

/// Turns pairs of elements in each row of `x` by angles that grow with the token's position.
///
/// `x` and `y` have the shape `[batch, heads, tokens, size]` and any strides, and are used as they lie.
/// `positions` has the shape `[tokens]` or `[batch, tokens]`.
///
/// ```
/// use warpline_ops::{SharedTensor, make, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([1, 1, 1, 2], &[1.0f32, 0.0])?;
/// let positions = stream.upload(&[100_000u32])?;
/// let y = make(|y| nn::rotary(&stream, &nn::Rotary::new(), &x, &positions, y))?.to_vec()?;
/// assert!((y[0] - 1e5f32.cos()).abs() < 1e-6 && (y[1] - 1e5f32.sin()).abs() < 1e-6);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If the base is not above 0, `size` is odd, the shapes do not match, an input has never been written, or
/// a tensor is on another device.
pub fn rotary<T: AnyFloat>(
    stream: &Stream,
    options: &Rotary,
    x: impl Tensor<Element = T>,
    positions: impl Tensor<Element = u32>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    let run =
        |x: TensorView<'_, T>, positions: TensorView<'_, u32>, mut y: TensorViewMut<'_, T>| {
            options.check(x.dims("x")?, positions.shape())?;
            y.expect_shape("y", x.shape())?;
            let ((x, from), positions) = (x.strided(stream)?, positions.load(stream)?);
            y.lend_strided(stream, false, |y, to| {
                disjoint!(x, positions => y)?;
                // SAFETY: the shapes are checked, and the layouts are the views' own.
                unsafe { launch(stream, options, positions, (Some(x), &from), (y, to)) }
            })
        };
    run(x.as_tensor(), positions.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("rotary"))
}

/// As [`rotary`], but the result replaces `x`.
///
/// # Errors
/// As [`rotary`].
pub fn rotary_in_place<T: AnyFloat>(
    stream: &Stream,
    options: &Rotary,
    positions: impl Tensor<Element = u32>,
    mut x: impl TensorMut<Element = T>,
) -> Result<()> {
    let run = |positions: TensorView<'_, u32>, mut x: TensorViewMut<'_, T>| {
        options.check(x.dims("x")?, positions.shape())?;
        let positions = positions.load(stream)?;
        x.lend_strided(stream, true, |x, layout| {
            disjoint!(positions => x)?;
            // SAFETY: the shapes are checked, and the layout is the view's own.
            unsafe { launch(stream, options, positions, (None, layout), (x, layout)) }
        })
    };
    run(positions.as_tensor(), x.as_tensor_mut()).map_err(|error| error.about("rotary_in_place"))
}

/// Without `x`, `y` is read in its place.
///
/// # Safety
/// The layouts lie in their memory, and have one shape that has been checked with that of `positions`.
/// That of `y` has no element twice.
unsafe fn launch<T: AnyFloat>(
    stream: &Stream,
    options: &Rotary,
    positions: DeviceView<'_, u32>,
    (x, from): (Option<DeviceView<'_, T>>, &Layout),
    (y, to): (DeviceViewMut<'_, T>, &Layout),
) -> Result<()> {
    if to.len() == 0 {
        return Ok(());
    }
    let (device, [batch, heads, tokens, size]) =
        (stream.device(), [0, 1, 2, 3].map(|at| to.shape[at]));
    let (pairs, serial) = (size / 2, Strategy::of(device).serial);
    // A small tensor is done soonest if each pair has a thread.
    let is_packed = !serial
        && to.len() / 2 > busy_threads(device)
        && x.is_none_or(|x| has_packs(x, from))
        && has_packs(y.as_view(), to);
    let lanes = if is_packed { PACK_BYTES / size_of::<T>() } else { 1 };
    let macros = [("LANES", lanes), ("INTERLEAVED", options.interleaved.into())];
    let (kernel, rates) =
        (FILE.kernel::<T>(device, macros, "rotate")?, options.rates(device, pairs)?);
    let teams = Teams::new(device, &kernel, heads * size, [pairs / lanes, BLOCK]);
    check_loop_steps(device, "a row", 2 * pairs.div_ceil(teams.size))?;

    let count = if serial { batch * tokens } else { batch * heads * tokens };
    let x = (x.map(|x| x.cast::<T::AsStored>()).transpose()?, parameters(from));
    let y = (y.into_cast::<T::AsStored>()?, parameters(to));
    let positions = (positions, if positions.len() == tokens { 0 } else { tokens as u32 });
    let axes = (heads as u64, reciprocal(heads), tokens as u64, reciprocal(tokens));
    let arguments = (x, y, positions, &*rates, count as u32, axes, pairs as u32, teams.bits());
    // SAFETY: each pair belongs to one thread, which reads it before it writes it. Packs are aligned.
    // It waits for earlier kernels.
    unsafe { stream.launch(&kernel, teams.grid(count).starting_early(), arguments) }
}

/// Whether each half of each row is whole packs.
fn has_packs<T: AnyFloat>(
    memory: DeviceView<'_, T>,
    Layout { shape, strides, offset }: &Layout,
) -> bool {
    let is_whole = |elements: usize| elements.is_multiple_of(PACK_BYTES / size_of::<T>());
    let rows_align = (0..3).all(|axis| shape[axis] == 1 || is_whole(strides[axis].unsigned_abs()));
    rows_align
        && strides[3] == 1
        && is_whole(shape[3] / 2)
        && is_whole(*offset)
        && starts_pack(memory)
}

/// The kernel's `LAYOUT`.
fn parameters(Layout { strides, offset, .. }: &Layout) -> impl KernelParameters + use<> {
    let [batch, head, token, step] = [0, 1, 2, 3].map(|axis| strides[axis] as i64);
    (*offset as i64, batch, head, token, step)
}
