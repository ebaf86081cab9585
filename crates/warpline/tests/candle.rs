//! Kernels written for another runtime run unmodified: those of the crate `candle-kernels`, which
//! `scripts/test` fetches. A unit test of the NVRTC back end compiles all of them without a GPU.

mod common;

use std::path::Path;

use warpline::{Device, Grid, Kernel, Language, Result, Source, arg};

fn on_cuda(file: &str, name: &str, test: impl Fn(&Device, &Kernel) -> Result<()>) {
    let Some(folder) = std::env::var_os("WARPLINE_CANDLE_KERNELS") else {
        return common::skip("WARPLINE_CANDLE_KERNELS is not set; scripts/test sets it");
    };
    common::on_devices("a CUDA device", common::is_cuda, |device| {
        let source = Source::from_file(Language::Cuda, Path::new(&folder).join(file))?;
        test(device, &device.compile(source)?.kernel(name)?)
    });
}

/// Multiples of 1/8 within ±16, so that the affine results are exact.
fn samples(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i * 7919 % 257) as f32 / 8.0 - 16.0).collect()
}

#[test]
fn affine_matches_a_scalar_loop_when_contiguous_strided_and_in_place() {
    on_cuda("affine.cu", "affine_f32", |device, affine| {
        let (rows, columns) = (37usize, 53usize);
        let (len, stream) = (rows * columns, device.new_stream()?);
        let (values, grid) = (samples(len), Grid::covering(len));
        let expected: Vec<f32> = values.iter().map(|x| x * 1.5 - 2.0).collect();
        let transposed: Vec<f32> =
            (0..len).map(|i| expected[i % rows * columns + i / rows]).collect();
        let (mut x, mut y) = (stream.upload(&values)?, stream.zeros::<f32>(len)?);
        let dims_and_strides = stream.upload(&[columns, rows, 1, columns])?;

        // SAFETY: each thread writes its own elements below `len`, and the strides stay in `x`.
        unsafe {
            stream.launch(affine, grid, (len, 0usize, arg::null(), &x, &mut y, 1.5f32, -2f32))?;
            assert_eq!(stream.download(&y)?, expected);
            stream.launch(
                affine,
                grid,
                (len, 2usize, &dims_and_strides, &x, &mut y, 1.5f32, -2f32),
            )?;
            assert_eq!(stream.download(&y)?, transposed);
            stream.launch(
                affine,
                grid,
                (len, 0usize, arg::null(), arg::null(), &mut x, 1.5f32, -2f32),
            )?;
            assert_eq!(stream.download(&x)?, expected);
        }
        Ok(())
    });
}

#[test]
fn softmax_matches_a_scalar_loop() {
    on_cuda("reduce.cu", "softmax_f32", |device, softmax| {
        let (rows, columns) = (19, 1000);
        let (stream, values) = (device.new_stream()?, samples(rows * columns));
        let (x, mut y) = (stream.upload(&values)?, stream.zeros::<f32>(values.len())?);
        // SAFETY: one warp takes each row, and each lane its own columns.
        unsafe {
            stream.launch(softmax, Grid::blocks(rows, [1, 32]), (&x, &mut y, columns as i32))
        }?;

        for (row, found) in values.chunks(columns).zip(stream.download(&y)?.chunks(columns)) {
            let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
            for (&x, &found) in row.iter().zip(found) {
                let expected = f64::from(x).exp() / total;
                assert!((f64::from(found) / expected - 1.0).abs() < 1e-5, "{found} for {expected}");
            }
        }
        Ok(())
    });
}
