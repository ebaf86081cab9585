//! Softmax of `f16` and `bf16`.

use half::{bf16, f16};
use warpline::{DeviceId, DeviceKind, Result, Stream};
use warpline_ops::{AnyFloat, SharedTensor, nn};

use crate::support::{cases, uniform};
use crate::{on_each_kind_of_kernel, size_for};

const FIXTURES: &[u8] = include_bytes!("../fixtures/softmax.safetensors");

/// A type's name in the fixtures, the step from 1 to its next value, and how to make one.
type Half<T> = (&'static str, f64, fn(f64) -> T);

const F16: Half<f16> = ("f16", 1.0 / 1024.0, f16::from_f64);
const BF16: Half<bf16> = ("bf16", 1.0 / 128.0, bf16::from_f64);

fn tensor<T: AnyFloat>(of: fn(f64) -> T, shape: &[usize], values: &[f64]) -> SharedTensor<T> {
    SharedTensor::from_slice(shape, &Vec::from_iter(values.iter().map(|&it| of(it)))).unwrap()
}

/// Each value is the expected one or its neighbour, or within `floor` of it.
#[track_caller]
fn assert_near<T: AnyFloat + Into<f64>>(
    what: &str,
    found: &SharedTensor<T>,
    expected: &[f64],
    [step, floor]: [f64; 2],
) {
    for (index, (found, &expected)) in found.to_vec().unwrap().into_iter().zip(expected).enumerate()
    {
        let found: f64 = found.into();
        let is_near = match expected.is_finite() {
            true => (found - expected).abs() <= step * expected.abs() + floor,
            false => found == expected || (found.is_nan() && expected.is_nan()),
        };
        assert!(is_near, "{what}[{index}] is {found}, not {expected}");
    }
}

fn as_pytorch<T: AnyFloat + Into<f64>>(
    stream: &Stream,
    (kind, step, of): Half<T>,
    form: &str,
) -> Result<()> {
    for case in cases(FIXTURES, &format!("{kind}-{form}")) {
        let axis = case.settings.as_u64().unwrap() as usize;
        let [x, y, dy] =
            ["x", "y", "dy"].map(|name| case.array(name)).map(|it| tensor(of, &it.0, &it.1));
        let (mut found, mut dx) = (SharedTensor::new(x.shape())?, SharedTensor::new(x.shape())?);
        if form.starts_with("softmax") {
            nn::softmax(stream, axis, &x, &mut found)?;
            nn::softmax_backward(stream, axis, &y, &dy, &mut dx)?;
        } else {
            nn::log_softmax(stream, axis, &x, &mut found)?;
            nn::log_softmax_backward(stream, axis, &y, &dy, &mut dx)?;
        }
        // On a CPU, PyTorch rounds the sum of a row to 16 bits before it takes the logarithm.
        let floor = if form.starts_with("softmax") { 1e-7 } else { step };
        assert_near(&case.name, &found, &case.array("y").1, [step, floor]);
        assert_near(&case.name, &dx, &case.array("dx").1, [step, 1e-6]);
    }
    Ok(())
}

/// The rows are too long to hold, and all but the first start inside a pack.
fn long_rows_match_a_loop<T: AnyFloat + Into<f64>>(
    stream: &Stream,
    (_, step, of): Half<T>,
) -> Result<()> {
    let shape @ [rows, len] = [size_for(stream, 5, 2), 33_003];
    let [x, dy] = [1, 2].map(|seed| {
        Vec::from_iter(uniform(seed, rows * len).iter().map(|&it| of(8.0 * it).into()))
    });
    let (mut y, mut dx): (Vec<f64>, Vec<f64>) = (Vec::new(), Vec::new());
    for (x, dy) in x.chunks(len).zip(dy.chunks(len)) {
        let sum: f64 = x.iter().map(|x: &f64| x.exp()).sum();
        let row = Vec::from_iter(x.iter().map(|x| of(x.exp() / sum).into()));
        let dot: f64 = row.iter().zip(dy).map(|(y, dy): (&f64, _)| y * dy).sum();
        dx.extend(row.iter().zip(dy).map(|(y, dy)| y * (dy - dot)));
        y.extend(row);
    }
    let mut out = SharedTensor::new(shape)?;
    nn::softmax(stream, 1, tensor(of, &shape, &x), &mut out)?;
    assert_near("y", &out, &y, [step, 1e-7]);
    nn::softmax_backward(stream, 1, tensor(of, &shape, &y), tensor(of, &shape, &dy), &mut out)?;
    assert_near("dx", &out, &dx, [step, 1e-7]);
    Ok(())
}

#[test]
fn halves_are_computed_in_f32_and_rounded_once() {
    on_each_kind_of_kernel(|stream| {
        let device = stream.device();
        // Each form and type is a compile, which is slow on a CPU.
        if device.summary().kind == DeviceKind::Cpu
            && std::env::var_os("WARPLINE_TEST_ALL").is_none()
        {
            return match device.is_checked() {
                true => as_pytorch(stream, BF16, "softmax-packed"),
                false if device.id() == DeviceId::Cpu => as_pytorch(stream, F16, "softmax-special"),
                false => Ok(()),
            };
        }
        for form in ["softmax", "log_softmax"] {
            as_pytorch(stream, F16, form)?;
            as_pytorch(stream, BF16, form)?;
        }
        long_rows_match_a_loop(stream, F16)?;
        long_rows_match_a_loop(stream, BF16)
    });
}
