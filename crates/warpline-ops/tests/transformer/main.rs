//! Activations, norms, embedding, rotary positions and sampling, against PyTorch, transformers and plain
//! loops.
//!
//! Each variant of a kernel costs a compile, which is slow on a CPU. So there each kind of kernel has one
//! element type and few shapes, unless `WARPLINE_TEST_ALL` is set.

mod activation;
mod embedding;
mod norm;
mod rotary;
mod sample;
#[path = "../support/mod.rs"]
mod support;

use half::{bf16, f16};
use support::{Case, Random};
use warpline::{Device, DeviceId, DeviceKind, Result, Stream};
use warpline_ops::{AnyFloat, SharedTensor};

const FIXTURES: &[u8] = include_bytes!("../fixtures/transformer.safetensors");

trait Real: AnyFloat + Into<f64> {
    /// The error of rounding a result once, relative to it.
    const ROUNDING: f64;
    /// What the arithmetic before that may cost, for values of about 1.
    const NOISE: f64;

    fn of(value: f64) -> Self;
}

macro_rules! reals {
    ($($type:ty: $bits:literal, $noise:literal, $of:expr;)*) => {$(
        impl Real for $type {
            const ROUNDING: f64 = 1.0 / (1u64 << $bits) as f64;
            const NOISE: f64 = $noise;

            fn of(value: f64) -> Self {
                $of(value)
            }
        }
    )*};
}

reals! {
    f32: 24, 4e-6, |value| value as f32;
    f64: 53, 1e-13, |value| value;
    f16: 11, 4e-6, f16::from_f64;
    bf16: 8, 4e-6, bf16::from_f64;
}

/// Whether to use every type and shape on this device.
fn is_thorough(device: &Device) -> bool {
    device.summary().kind != DeviceKind::Cpu || std::env::var_os("WARPLINE_TEST_ALL").is_some()
}

type Test = fn(&Stream) -> Result<()>;

/// Runs on each device, and in the CPU device's checked mode, which has the kernels of a GPU.
fn on_each_stream(test: impl Fn(&Stream) -> Result<()>) {
    support::on_each_device(|device| {
        support::unless_loops_are_short(test(&device.new_stream()?))?;
        if device.id() != DeviceId::Cpu || device.is_checked() {
            return Ok(());
        }
        println!("in checked mode");
        test(&device.with_checks(true)?.new_stream()?)
    });
}

fn with_types([single, brain, half, double]: [Test; 4]) {
    on_each_stream(|stream| {
        let device = stream.device();
        if !is_thorough(device) {
            return if device.is_checked() { brain(stream) } else { single(stream) };
        }
        let double = support::has_f64(device).then_some(double);
        [single, brain, half].into_iter().chain(double).try_for_each(|test| test(stream))
    });
}

/// Makes a test of each generic function, which takes a stream.
macro_rules! for_each_type {
    ($($name:ident),* $(,)?) => {
        mod each_type {
            use half::{bf16, f16};
            $(
                #[test]
                fn $name() {
                    use super::$name as test;
                    crate::with_types([test::<f32>, test::<bf16>, test::<f16>, test::<f64>]);
                }
            )*
        }
    };
}

use for_each_type;

fn case(name: &str) -> Case<'static> {
    support::cases(FIXTURES, name).remove(0)
}

/// The numbers that are a case's settings.
fn numbers(name: &str) -> Vec<u32> {
    serde_json::from_value(case(name).settings).unwrap()
}

fn tensor<T: Real>(shape: &[usize], values: &[f64]) -> SharedTensor<T> {
    SharedTensor::from_slice(shape, &Vec::from_iter(values.iter().map(|&it| T::of(it)))).unwrap()
}

fn input<T: Real>(case: &Case<'_>, array: &str) -> SharedTensor<T> {
    let (shape, values) = case.array(array);
    tensor(&shape, &values)
}

/// Seeded multiples of 1/64 in [-2, 2), which every type holds exactly.
fn coarse(seed: u64, len: usize) -> Vec<f64> {
    let mut random = Random(seed);
    (0..len).map(|_| random.below(256) as f64 / 64.0 - 2.0).collect()
}

/// Each value is the expected one, but for one rounding and the `noise` of the arithmetic.
#[track_caller]
fn assert_near<T: Real>(what: &str, found: &SharedTensor<T>, expected: &[f64], noise: f64) {
    let found = found.to_vec().unwrap();
    assert_eq!(found.len(), expected.len(), "{what}");
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let (found, size): (f64, f64) = (found.into(), expected.abs());
        let is_near = (found - expected).abs() <= T::ROUNDING * size + noise * (1.0 + size);
        let name = std::any::type_name::<T>();
        assert!(
            is_near || (found.is_nan() && expected.is_nan()),
            "{what}[{index}] in {name} is {found}, not {expected}"
        );
    }
}

#[track_caller]
fn check<T: Real>(case: &Case<'_>, array: &str, found: &SharedTensor<T>) {
    let (shape, expected) = case.array(array);
    assert_eq!(found.shape(), shape);
    assert_near(&format!("{}.{array}", case.name), found, &expected, T::NOISE);
}

/// Runs a test that compiles nothing on the best device.
fn on_one_stream(test: impl Fn(&Stream) -> Result<()>) {
    test(&Device::best().unwrap().new_stream().unwrap()).unwrap();
}

fn zeros(shape: &[usize]) -> SharedTensor<f32> {
    tensor(shape, &vec![0.0; shape.iter().product()])
}

#[track_caller]
fn invalid<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    support::refused(result, warpline::ErrorKind::InvalidInput, parts);
}
