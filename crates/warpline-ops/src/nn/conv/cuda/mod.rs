//! Convolution on CUDA. Each problem is given a method at its first call: one of cuDNN's engines,
//! one of our tensor-core kernels, matrix products, or the portable kernels. No size
//! in a [`Geometry`] is 0 here.

mod choice;
mod cudnn;
mod product;
mod tensor_cores;
mod trial;
mod unfold;
mod winograd;
mod winograd_gradient;

use std::sync::Arc;

use warpline::{Device, DeviceBuffer, DeviceView, DeviceViewMut, ErrorKind, Result, Stream};

use super::portable;
use super::problem::{Call, Conv2d, Geometry};
use crate::cache::{Cache, Target};
use crate::nn::common::{Activation, Channels, Layout};
use crate::vendor::cudnn::{ALIGNMENT, Pass, Plan, is_refusal};
use crate::{Float, Precision};

const SHAPE: (&str, &str) = ("shape.h", include_str!("shape.h"));

/// The problems whose methods are kept, with their plans. The manual states it.
const KEPT_METHODS: usize = 1024;

/// The most terms of a weight's gradient that cuDNN's engines are trusted with. The manual states it.
const MOST_PIXELS: usize = 1 << 19;

/// All that a method depends on, besides the device.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Problem {
    pass: Pass,
    geometry: Geometry,
    double: bool,
    tf32: bool,
    tuning: bool,
    bias: bool,
    residual: bool,
    activation: Option<Activation>,
}

impl Problem {
    fn has_at_most(&self, products: usize) -> bool {
        let g = &self.geometry;
        g.pixels() * g.outputs <= products / g.terms()
    }

    /// Whether its sums are longer than those of usual networks, and than engines are made for.
    fn has_long_sums(&self) -> bool {
        let g = &self.geometry;
        let is_long = match self.pass {
            Pass::Forward => g.terms() > 1 << 15,
            Pass::InputGradient => g.outputs / g.groups * g.window[0] * g.window[1] > 1 << 15,
            // Engines share these sums among many threads.
            Pass::WeightGradient => g.pixels() > MOST_PIXELS,
        };
        is_long && !self.double
    }

    /// Whether cuDNN's tiles would leave much of a device with these multiprocessors idle.
    fn is_small(&self, units: usize) -> bool {
        self.has_at_most(1 << 27) && self.geometry.pixels() * self.geometry.outputs <= 2048 * units
    }
}

#[allow(clippy::large_enum_variant)] // There is only ever one.
enum Method {
    TensorCores(tensor_cores::Launch),
    /// A plan that includes the epilogue.
    Fused(Plan),
    Plain(Plan),
    /// A plan that uses an FFT, which would spread a NaN or an infinity over the image.
    Spectral(Plan),
    Product(Precision),
    Winograd,
    WinogradGradient,
    /// For a weight's gradient: each part of the batch gets a method of its own.
    InParts,
    Portable,
}

pub(super) fn run<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    call: &Call<'_, T>,
    mut out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let mut geometry = *call.geometry;
    if [geometry.image, geometry.window, geometry.result] == [[1, 1]; 3] {
        // The two layouts are then the same, and this one has more methods.
        geometry.layout = Layout::ChannelsLast;
    }
    let call = &Call { geometry: &geometry, ..*call };
    // Our tensor-core kernels and many of cuDNN's index with 32 bits.
    if reads(call).chain([out.as_view()]).any(|view| view.len() > i32::MAX as usize) {
        return portable::convolve(stream, call, out);
    }
    let method = method_for(stream.device(), options, call, out.len())?;
    if matches!(*method, Method::Portable) {
        return portable::convolve(stream, call, out);
    }
    if matches!(*method, Method::InParts) {
        return in_parts(stream, options, call, out);
    }
    // SAFETY: the method is for this call, whose views have the geometry's lengths.
    match unsafe { method.run_unaligned(stream, call, out.as_view_mut()) } {
        Err(error) if is_refusal(&error) || error.kind() == ErrorKind::OutOfMemory => {
            portable::convolve(stream, call, out)
        }
        result => result,
    }
}

/// A weight's gradient as the sum of those of a few images each.
fn in_parts<T: Float>(
    stream: &Stream,
    options: &Conv2d,
    call: &Call<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (g, len) = (call.geometry, out.len());
    let parts = g.batch.div_ceil((MOST_PIXELS / (g.pixels() / g.batch)).max(1));
    let each = g.batch.div_ceil(parts);
    Channels::add_parts(stream, g.batch.div_ceil(each), out, |mut partial| {
        for (part, out) in partial.chunks_mut(len)?.enumerate() {
            let (first, batch) = (part * each, each.min(g.batch - part * each));
            let [x, dy] = call.inputs.map(|all| {
                let image = all.len() / g.batch;
                all.slice(first * image..(first + batch) * image)
            });
            let geometry = &Geometry { batch, ..*g };
            run(stream, options, &Call { geometry, inputs: [x?, dy?], ..*call }, out)?;
        }
        Ok(())
    })
}

/// What a call reads, in the order of cuDNN's tensors.
fn reads<'a, T: Float>(call: &Call<'a, T>) -> impl Iterator<Item = DeviceView<'a, T>> {
    call.inputs.into_iter().chain(call.finish.residual).chain(call.finish.bias)
}

/// The call, with each of its [`reads`] replaced by the buffer in that position, if there is one.
fn with_reads<'a, T: Float>(
    call: &Call<'a, T>,
    others: &'a [Option<DeviceBuffer<T>>],
) -> Call<'a, T> {
    let mut call = *call;
    let Call { inputs, finish, .. } = &mut call;
    let views = inputs.iter_mut().chain(&mut finish.residual).chain(&mut finish.bias);
    for (view, other) in views.zip(others) {
        *view = other.as_ref().map_or(*view, DeviceBuffer::as_view);
    }
    call
}

/// `len` is the output's.
fn method_for<T: Float>(
    device: &Device,
    options: &Conv2d,
    call: &Call<'_, T>,
    len: usize,
) -> Result<Arc<Method>> {
    static METHODS: Cache<(Target, Problem), Arc<Method>> = Cache::with_capacity(KEPT_METHODS);

    let double = size_of::<T>() == 8;
    let problem = Problem {
        pass: call.pass,
        geometry: *call.geometry,
        double,
        tf32: !double && options.precision == Precision::Tf32,
        tuning: options.tuning,
        bias: call.finish.bias.is_some(),
        residual: call.finish.residual.is_some(),
        activation: call.finish.activation,
    };
    let key = (Target::of(device), problem);
    // The caller's stream may be recording, or waiting for work that is yet to come.
    METHODS.get(&key, || Ok(Arc::new(choice::choose(&device.new_stream()?, &key.1, call, len))))
}

impl Method {
    /// Runs on copies of the operands that are not aligned.
    ///
    /// # Safety
    /// The operands are of the problem that it was made for.
    unsafe fn run_unaligned<T: Float>(
        &self,
        stream: &Stream,
        call: &Call<'_, T>,
        out: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let stand_in = |view: DeviceView<'_, T>| {
            let aligned = view.as_ptr()?.address() % ALIGNMENT as u64 == 0;
            (!aligned).then(|| stream.alloc::<T>(view.len())).transpose()
        };
        let mut copies = reads(call).map(stand_in).collect::<Result<Vec<_>>>()?;
        for (view, copy) in reads(call).zip(&mut copies) {
            copy.as_mut().map(|copy| stream.copy(view, copy)).transpose()?;
        }
        let call = with_reads(call, &copies);
        // SAFETY: the caller's promise, and new buffers are aligned.
        unsafe {
            let Some(mut result) = stand_in(out.as_view())? else {
                return self.run(stream, &call, out);
            };
            self.run(stream, &call, result.as_view_mut())?;
            stream.copy(&result, out)
        }
    }

    /// # Safety
    /// The operands are of the problem that it was made for, and have the [`ALIGNMENT`].
    unsafe fn run<T: Float>(
        &self,
        stream: &Stream,
        call: &Call<'_, T>,
        out: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the tensors are in the order that `cudnn` gave them.
        unsafe {
            match self {
                Self::TensorCores(launch) => launch.run(stream, call, out),
                Self::Fused(plan) => plan.run(stream, reads(call).collect(), out),
                Self::Plain(plan) => call.finish.after(stream, call.geometry, out, |out| {
                    plan.run(stream, call.inputs.into(), out)
                }),
                Self::Spectral(plan) => call.finish.after(stream, call.geometry, out, |mut out| {
                    plan.run(stream, call.inputs.into(), out.as_view_mut())?;
                    portable::convolve_unless_finite(stream, call, out)
                }),
                Self::Product(precision) => call.finish.after(stream, call.geometry, out, |out| {
                    product::multiply(stream, *precision, call, out)
                }),
                Self::Winograd => winograd::convolve(stream, call, out),
                Self::WinogradGradient => winograd_gradient::multiply(stream, call, out),
                Self::InParts | Self::Portable => portable::convolve(stream, call, out),
            }
        }
    }
}
