use warpline::{ErrorKind, Result};
use warpline_ops::blas::{Gemv, gbmv, gemv};

use crate::FIXTURES;
use crate::support::*;
use crate::ways::*;

pub fn fixtures<T: Number>(way: &Way) -> Result<()> {
    for case in cases(FIXTURES, "gemv") {
        let settings = &case.settings;
        let options = Gemv::new()
            .with_alpha(settings["alpha"].as_f64().unwrap())
            .with_beta(settings["beta"].as_f64().unwrap())
            .with_transpose(settings["transpose"] == true);
        let (a, x, (shape, old)) = (case.input::<T>("a"), case.input("x"), case.array("old"));
        let old = if options.beta == 0.0 { vec![f64::NAN; old.len()] } else { old };
        let mut y = tensor(&shape, &old);
        y.read(way.stream.device())?;
        way.run(|stream| match serde_json::from_value(settings["band"].clone()).unwrap() {
            Some(band) => gbmv(stream, &options, band, &a, &x, &mut y),
            None => gemv(stream, &options, &a, &x, &mut y),
        })?;
        case.check("y", &y);
    }
    Ok(())
}

#[test]
fn dense_and_banded_products_match_pytorch() {
    on_each_device(|device| {
        for way in [Way::direct(device)?, Way::recorded(device)?] {
            fixtures::<f32>(&way)?;
        }
        Ok(())
    });
    on_quick_devices(|device| fixtures::<f64>(&Way::direct(device)?));
}

#[test]
fn a_long_wide_band_matches_a_loop() {
    let (rows, columns, below, above) = (1003, 900, 70, 131);
    let width = below + 1 + above;
    let (a, x) = (uniform(1, rows * width), uniform(2, rows));
    on_each_device(|device| {
        let stream = device.new_stream()?;
        for (transpose, inputs, outputs) in [(false, columns, rows), (true, rows, columns)] {
            let mut expected = vec![0.0; outputs];
            for i in 0..rows {
                for j in i.saturating_sub(below)..columns.min(i + above + 1) {
                    let (from, to) = if transpose { (i, j) } else { (j, i) };
                    expected[to] += a[i * width + below + j - i] * x[from];
                }
            }
            let (a, x) = (tensor::<f32>(&[rows, width], &a), tensor(&[inputs], &x[..inputs]));
            let mut y = stream.alloc(outputs)?;
            gbmv(&stream, &Gemv::new().with_transpose(transpose), [below, above], a, x, &mut y)?;
            assert_close("y", &stream.download(&y)?, &expected, f32::TOLERANCE);
        }
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_fit_are_refused_with_both_sides() {
    on_each_device(|device| {
        let (stream, options) = (device.new_stream()?, Gemv::new());
        let a = tensor::<f32>(&[2, 3], &[1.0; 6]);
        let (x, mut y) = (stream.zeros(3)?, stream.upload(&[5.0; 2])?);
        let invalid = |outcome, parts: &[&str]| refused(outcome, ErrorKind::InvalidInput, parts);
        let transposed = options.with_transpose(true);
        invalid(gemv(&stream, &transposed, &a, &x, &mut y), &["gemv: `x`", "[3]", "[2]"]);
        invalid(gemv(&stream, &options, &a, &x, y.slice_mut(1..)?), &["`y`", "[1]", "[2]"]);
        invalid(gemv(&stream, &options, &x, &x, &mut y), &["`a`", "2 dimensions"]);
        invalid(
            gbmv(&stream, &options, [1, 2], &a, &x, &mut y),
            &["gbmv: `a`", "[2, 3]", "[2, 4]"],
        );
        invalid(gbmv(&stream, &transposed, [1, 1], &a, &x, &mut y), &["[2, 3]", "[3, 3]"]);
        invalid(gbmv(&stream, &options, [usize::MAX, 3], &a, &x, &mut y), &["too wide"]);
        assert_eq!(stream.download(&y)?, [5.0; 2]);
        Ok(())
    });
}
