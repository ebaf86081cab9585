//! Attention, and linear layers in every float type, against PyTorch and scalar loops.

mod cache;
mod linear;
mod refusals;
mod results;
mod scalar;
#[path = "../support/mod.rs"]
mod support;

use half::{bf16, f16};
use warpline::{Device, Result, Stream};
use warpline_ops::{AnyFloat, SharedTensor, Tensor};

const FIXTURE: &[u8] = include_bytes!("../fixtures/attention.safetensors");

trait Real: AnyFloat + Into<f64> {
    /// What a few roundings may cost, relative to the size of the values.
    const TOLERANCE: f64;

    fn of(value: f64) -> Self;
}

macro_rules! reals {
    ($($type:ty: $tolerance:expr, $of:expr;)*) => {$(
        impl Real for $type {
            const TOLERANCE: f64 = $tolerance;

            fn of(value: f64) -> Self {
                $of(value)
            }
        }
    )*};
}

reals! {
    f16: 3e-3, f16::from_f64;
    bf16: 2e-2, bf16::from_f64;
    f32: 2e-5, |value| value as f32;
    f64: 1e-12, std::convert::identity;
}

fn on_each_stream(test: impl Fn(&Stream) -> Result<()>) {
    support::on_each_device(|device| test(&device.new_stream()?));
}

/// Leaves out OpenCL on a CPU, unless the tests are thorough. It compiles slowest, and runs the kernels
/// of the CPU device.
fn on_quick_streams(test: impl Fn(&Stream) -> Result<()>) {
    let is_quick = |device: &Device| !support::is_pocl_cpu(device) || is_thorough(device);
    support::on_devices("a device that compiles quickly", is_quick, |it| test(&it.new_stream()?));
}

/// Whether there is time for more of a kernel's variants, each of which must be compiled.
fn is_thorough(device: &Device) -> bool {
    std::env::var_os("WARPLINE_TEST_ALL").is_some()
        || support::is_cuda(device) && !support::is_simulated(device)
}

/// Seeded values in [-2, 2] that every type holds.
fn values(seed: u64, shape: &[usize]) -> Vec<f64> {
    support::uniform(seed, shape.iter().product())
        .iter()
        .map(|it| (it * 64.0).round() / 32.0)
        .collect()
}

fn tensor<T: Real>(shape: &[usize], values: &[f64]) -> SharedTensor<T> {
    SharedTensor::from_slice(shape, &Vec::from_iter(values.iter().map(|&it| T::of(it)))).unwrap()
}

fn input<T: Real>(case: &support::Case, array: &str) -> SharedTensor<T> {
    let (shape, values) = case.array(array);
    tensor(&shape, &values)
}

#[track_caller]
fn check<T: Real>(what: &str, found: impl Tensor<Element = T>, expected: &[f64]) {
    let what = format!("{what} in {}", std::any::type_name::<T>());
    support::assert_close(&what, &found.as_tensor().to_vec().unwrap(), expected, T::TOLERANCE);
}
