//! Convolution on every device. No size in the [`Geometry`] is 0, each view has the length that it
//! implies, and the device has the float type.
//!
//! The convolution and both gradients are matrix products whose first factor is read straight from
//! the images: see [`Contraction`]. So the same kernels run all three.

mod contraction;
mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use contraction::Contraction;
use warpline::{DeviceView, DeviceViewMut, KernelParameters, Result, Stream};

use super::problem::{Call, Finish, Geometry};
use crate::strategy::{Convolutions, Strategy};
use crate::vendor::cudnn::Pass;
use crate::{Float, fused};

/// The header that gives kernels a [`Contraction`].
const HEADER: (&str, &str) = ("contraction.h", include_str!("contraction.h"));

pub(super) fn convolve<T: Float>(
    stream: &Stream,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (contractions, operands) = as_products(call, out);
    // SAFETY: the views have the geometry's lengths.
    unsafe { run(stream, &contractions, Operands { finish: call.finish, ..operands }) }
}

/// On a GPU, computes the sums in `out` anew unless all of them are finite. The stride is 1.
pub(super) fn convolve_unless_finite<T: Float>(
    stream: &Stream,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let mut probe = stream.alloc::<T>(1)?;
    fused::sum(stream, out.as_view(), &mut probe, |sum| sum * T::ZERO)?;
    let (contractions, operands) = as_products(call, out);
    // SAFETY: the views have the geometry's lengths, and the probe has an element.
    unsafe {
        gpu::run(stream, &contractions, Operands { probe: Some(probe.as_view()), ..operands })
    }
}

/// Leaves the epilogue out.
fn as_products<'a, T: Float>(
    call: &Call<'a, T>,
    out: DeviceViewMut<'a, T>,
) -> (Vec<Contraction>, Operands<'a, T>) {
    let (geometry, [a, b]) = (call.geometry, call.inputs);
    match call.pass {
        Pass::Forward => (vec![Contraction::forward(geometry)], Operands::plain(a, b, out)),
        Pass::InputGradient => (Contraction::backward_input(geometry), Operands::plain(b, a, out)),
        Pass::WeightGradient => {
            (vec![Contraction::backward_weight(geometry)], Operands::plain(a, b, out))
        }
    }
}

/// The tensors of a [`Contraction`].
struct Operands<'a, T: Float> {
    a: DeviceView<'a, T>,
    b: DeviceView<'a, T>,
    finish: Finish<'a, T>,
    c: DeviceViewMut<'a, T>,
    /// The kernels for GPUs do nothing if this holds a 0.
    probe: Option<DeviceView<'a, T>>,
}

impl<'a, T: Float> Operands<'a, T> {
    fn plain(a: DeviceView<'a, T>, b: DeviceView<'a, T>, c: DeviceViewMut<'a, T>) -> Self {
        Self { a, b, finish: Finish::NONE, c, probe: None }
    }

    /// Sets `c` to 0 unless the contractions write all of it. This comes after every refusal.
    fn clear_rest(&mut self, stream: &Stream, contractions: &[Contraction]) -> Result<()> {
        if contractions.iter().map(Contraction::outputs).sum::<usize>() == self.c.len() {
            return Ok(());
        }
        stream.fill(&mut self.c, T::ZERO)
    }

    /// What the header's `OPERANDS` declares.
    fn parameters(&mut self, contraction: &Contraction) -> impl KernelParameters {
        (contraction.to_words(), self.a, self.b, self.finish.parameters(), &mut self.c)
    }
}

/// # Safety
/// The contractions reach only elements of the operands, and no element of `c` twice.
unsafe fn run<T: Float>(
    stream: &Stream,
    contractions: &[Contraction],
    operands: Operands<'_, T>,
) -> Result<()> {
    let on_host = Strategy::of(stream.device()).convolutions == Convolutions::Host;
    let run = if on_host { cpu::run } else { gpu::run };
    // SAFETY: the caller's promise.
    unsafe { run(stream, contractions, operands) }
}
