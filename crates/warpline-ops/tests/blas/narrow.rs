//! Products of `f16` and `bf16`. The `half` crate rounds the expected values.

use std::fmt::Debug;

use half::{bf16, f16};
use warpline::Result;
use warpline_ops::SharedTensor;
use warpline_ops::blas::{Gemm, GemmElement, gemm};

use crate::gemm::by_loops;
use crate::support::*;
use crate::ways::Way;

/// Small integers, so that only the last step rounds if the sums have 32 bits.
fn integers<T>(way: &Way, round: fn(f32) -> T) -> Result<()>
where
    T: GemmElement + Debug + PartialEq,
{
    let tensor = |shape: [usize; 2], values: &[f64]| {
        let values: Vec<T> = values.iter().map(|&value| round(value as f32)).collect();
        SharedTensor::from_slice(shape, &values)
    };
    for (shape @ [m, n, k], beta) in [([37, 19, 53], 2.0), ([8, 8, 9000], 0.0), ([3, 2, 0], 2.0)] {
        let [a, b, old] = [m * k, k * n, m * n].map(|len| {
            uniform(len as u64, len).iter().map(|x| (x * 3.0 + 1.0).round()).collect::<Vec<f64>>()
        });
        let sums = if k == 0 { vec![0.0; m * n] } else { by_loops(shape, &a, &b) };
        let expected: Vec<f64> =
            sums.iter().zip(&old).map(|(sum, c)| sum / 2.0 + beta * c).collect();
        let old = if beta == 0.0 { vec![f64::NAN; m * n] } else { old };
        let (a, b, mut c) = (tensor([m, k], &a)?, tensor([k, n], &b)?, tensor([m, n], &old)?);
        c.read(way.stream.device())?;
        let options = Gemm::new().with_alpha(0.5).with_beta(beta);
        way.run(|stream| gemm(stream, &options, &a, &b, &mut c))?;
        assert_eq!(c.to_vec()?, tensor([m, n], &expected)?.to_vec()?, "{shape:?}");
    }
    Ok(())
}

/// Multiplies every bit pattern by factors that give ties, overflow and subnormal results.
fn every_value<T>(way: &Way, from_bits: fn(u16) -> T, round: fn(f32) -> T) -> Result<()>
where
    T: GemmElement + Into<f32>,
{
    let values: Vec<T> = (0..=u16::MAX).map(from_bits).collect();
    let a = SharedTensor::from_slice([values.len(), 1], &values)?;
    for factor in [1.5, 0.25] {
        let b = SharedTensor::from_slice([1, 1], &[round(factor)])?;
        let mut c = SharedTensor::new(a.shape())?;
        way.run(|stream| gemm(stream, &Gemm::new(), &a, &b, &mut c))?;
        for (&value, found) in values.iter().zip(c.to_vec()?) {
            let (value, found): (f32, f32) = (value.into(), found.into());
            let expected: f32 = round(value * factor).into();
            let same = found == expected || (found.is_nan() && expected.is_nan());
            assert!(same, "{value:e} * {factor} is {found:e}, not {expected:e}");
        }
    }
    Ok(())
}

pub fn products(way: &Way) -> Result<()> {
    integers(way, f16::from_f32)?;
    integers(way, bf16::from_f32)?;
    every_value(way, f16::from_bits, f16::from_f32)?;
    every_value(way, bf16::from_bits, bf16::from_f32)
}

#[test]
fn narrow_floats_are_summed_in_f32_and_rounded_once() {
    on_each_device(|device| products(&Way::quick(device)?[0]));
}
