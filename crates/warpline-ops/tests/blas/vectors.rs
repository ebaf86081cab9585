use warpline::{ErrorKind, Result, Stream};
use warpline_ops::{SharedTensor, blas};

use crate::FIXTURES;
use crate::support::*;
use crate::ways::*;

pub fn fixtures<T: Number>(way: &Way) -> Result<()> {
    for case in cases(FIXTURES, "vectors") {
        let [x, y, mut axpy, mut scal, mut first, mut second] =
            ["x", "y", "y", "x", "x", "y"].map(|name| case.input::<T>(name));
        let [mut asum, mut dot, mut nrm2, mut copy] =
            ["asum", "dot", "nrm2", "x"].map(|name| case.output(name));
        way.run(|stream| {
            blas::asum(stream, &x, &mut asum)?;
            blas::dot(stream, &x, &y, &mut dot)?;
            blas::nrm2(stream, &x, &mut nrm2)?;
            blas::axpy(stream, T::of(0.75), &x, &mut axpy)?;
            blas::scal(stream, T::of(-3.0), &mut scal)?;
            blas::copy(stream, &x, &mut copy)?;
            blas::swap(stream, &mut first, &mut second)
        })?;
        let names = ["asum", "dot", "nrm2", "axpy", "scal", "x", "y", "x"];
        for (name, found) in names.iter().zip([asum, dot, nrm2, axpy, scal, copy, first, second]) {
            case.check(name, &found);
        }
    }
    Ok(())
}

#[test]
fn level_one_matches_pytorch() {
    on_each_device(|device| {
        fixtures::<f32>(&Way::direct(device)?)?;
        fixtures::<f32>(&Way::recorded(device)?)
    });
    on_quick_devices(|device| fixtures::<f64>(&Way::direct(device)?));
}

/// The norm of 3 and 4 times each power of two is exactly 5 times it.
fn norms<T: Number>(stream: &Stream, exponents: impl Iterator<Item = i32>) -> Result<()> {
    for exponent in exponents {
        let unit = 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        let mut norm = stream.upload_value(T::of(0.0))?;
        blas::nrm2(stream, tensor(&[3], &[3.0 * unit, 0.0, -4.0 * unit]), &mut norm)?;
        let norm: f64 = stream.download_value(&norm)?.into();
        assert_close(&format!("2^{exponent}"), &[norm / unit], &[5.0], T::TOLERANCE / 100.0);
    }
    Ok(())
}

#[test]
fn a_norm_neither_overflows_nor_underflows() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        norms::<f32>(&stream, (-126..=125).step_by(3))?;
        let mut norm = stream.alloc(1)?;
        blas::nrm2(&stream, stream.zeros::<f32>(3)?, &mut norm)?;
        assert_eq!(stream.download(&norm)?, [0.0]);
        Ok(())
    });
    on_quick_devices(|device| norms::<f64>(&device.new_stream()?, (-1074..=1021).step_by(19)));
}

#[test]
fn long_views_at_odd_offsets_match_a_loop() {
    let len = 100_003;
    let values = uniform(1, 2 * len + 3);
    let (x, y) = (&values[1..][..len], &values[len + 3..]);
    let sum = |term: fn(f64, f64) -> f64| x.iter().zip(y).map(|(&x, &y)| term(x, y)).sum::<f64>();
    let sums = [sum(|x, _| x.abs()), sum(|x, y| x * y), sum(|x, _| x * x).sqrt()];
    let mut expected = values.clone();
    for (index, (x, y)) in x.iter().zip(y).enumerate() {
        (expected[1 + index], expected[len + 3 + index]) = (y - x, 2.0 * x);
    }
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut all = stream.upload(&values.iter().map(|&x| x as f32).collect::<Vec<_>>())?;
        let mut results = stream.alloc(3)?;
        let [mut x, mut y] = all.get_disjoint_mut([1..len + 1, len + 3..2 * len + 3])?;
        blas::asum(&stream, &x, results.slice_mut(0..1)?)?;
        blas::dot(&stream, &x, &y, results.slice_mut(1..2)?)?;
        blas::nrm2(&stream, &x, results.slice_mut(2..3)?)?;
        blas::axpy(&stream, -1.0, &x, &mut y)?;
        blas::scal(&stream, 2.0, &mut x)?;
        blas::swap(&stream, x, y)?;
        assert_close("sums", &stream.download(&results)?, &sums, f32::TOLERANCE);
        assert_close("vectors", &stream.download(&all)?, &expected, f32::TOLERANCE);
        Ok(())
    });
}

#[test]
fn shapes_that_differ_are_refused_with_both_sides() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (mut x, mut y) = (tensor::<f32>(&[2, 1], &[1.0, 2.0]), tensor(&[2], &[3.0, 4.0]));
        let mut out = SharedTensor::new([])?;
        let outcomes = [
            ("axpy: `y`", blas::axpy(&stream, 1.0, &x, &mut y)),
            ("copy: `y`", blas::copy(&stream, &x, &mut y)),
            ("swap: `y`", blas::swap(&stream, &mut x, &mut y)),
            ("dot: `y`", blas::dot(&stream, &x, &y, &mut out)),
        ];
        for (start, outcome) in outcomes {
            refused(outcome, ErrorKind::InvalidInput, &[start, "[2, 1]", "[2]"]);
        }
        refused(blas::asum(&stream, &x, &mut y), ErrorKind::InvalidInput, &["asum: `out`", "[2]"]);
        refused(blas::nrm2(&stream, &x, &mut y), ErrorKind::InvalidInput, &["nrm2: `out`", "[]"]);
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![1.0, 2.0], vec![3.0, 4.0]));
        Ok(())
    });
}
