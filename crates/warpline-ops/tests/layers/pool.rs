use warpline::{Device, ErrorKind, Result, Stream};
use warpline_ops::nn::{
    Layout, Pool2d, avg_pool2d, avg_pool2d_backward, max_pool2d, max_pool2d_backward,
};
use warpline_ops::{SharedTensor, TensorView, TensorViewMut};

use crate::support::{
    Number, assert_close, on_each_device, refused, tensor, uniform, unless_loops_are_short,
};
use crate::{LAYOUTS, arranged, in_each_layout, on_each_stream_and_type};

fn check_fixtures<T: Number>(stream: &Stream) -> Result<()> {
    in_each_layout("pool_", |case| {
        let pair = |name: &str| serde_json::from_value(case.case.settings[name].clone()).unwrap();
        let options = Pool2d::new(pair("window"))
            .with_stride(pair("stride"))
            .with_padding(pair("padding"))
            .with_layout(case.layout);
        let (x, dy) = (case.input::<T>("x"), case.input::<T>("dy"));
        assert_eq!(options.output_shape(x.shape())?, dy.shape());

        let (mut y, mut dx) = (case.output("dy"), case.output("x"));
        max_pool2d(stream, &options, &x, &mut y)?;
        max_pool2d_backward(stream, &options, &x, &dy, &mut dx)?;
        case.check("max_y", &y);
        case.check("max_dx", &dx);
        let uncounted = options.with_count_padding(false);
        for (kind, options) in [("counted", options), ("uncounted", uncounted)] {
            let (mut y, mut dx) = (case.output("dy"), case.output("x"));
            avg_pool2d(stream, &options, &x, &mut y)?;
            avg_pool2d_backward(stream, &options, &dy, &mut dx)?;
            case.check(&format!("{kind}_y"), &y);
            case.check(&format!("{kind}_dx"), &dx);
        }
        Ok(())
    })
}

#[test]
fn pooling_and_its_gradients_match_pytorch() {
    on_each_stream_and_type(check_fixtures::<f32>, check_fixtures::<f64>);
}

#[test]
fn large_images_pool_right_at_any_offset() {
    // With three images, a CPU also compiles the kernels for packs.
    let images = if std::env::var_os("WARPLINE_TEST_ALL").is_some() { 3 } else { 2 };
    let (shape @ [batch, channels, height, width], sides) = ([images, 32, 37, 41], [19, 21]);
    let x = uniform(1, shape.iter().product());
    let mut expected = Vec::new();
    for plane in x.chunks(height * width) {
        for (row, column) in (0..sides[0]).flat_map(|r| (0..sides[1]).map(move |c| (r, c))) {
            let around = |at: usize, side: usize| (2 * at).saturating_sub(1)..side.min(2 * at + 2);
            let lines = around(row, height).map(|row| &plane[row * width..][around(column, width)]);
            expected.push(lines.flatten().copied().fold(f64::MIN, f64::max));
        }
    }
    on_each_device(|device| {
        let stream = device.new_stream()?;
        for layout in LAYOUTS {
            let (x_shape, x) = arranged(layout, (shape.to_vec(), x.clone()));
            let y_shape = vec![batch, channels, sides[0], sides[1]];
            let (y_shape, expected) = arranged(layout, (y_shape, expected.clone()));
            let options =
                Pool2d::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]).with_layout(layout);
            for (x_offset, y_offset) in [(0, 0), (1, 0), (0, 3)] {
                let padded = std::iter::repeat_n(9.0, x_offset).chain(x.iter().map(|&x| x as f32));
                let x = stream.upload(&padded.collect::<Vec<_>>())?;
                let mut y = stream.zeros::<f32>(y_offset + expected.len())?;
                let output = TensorViewMut::new(y.slice_mut(y_offset..)?, &y_shape)?;
                let input = TensorView::new(x.slice(x_offset..)?, &x_shape)?;
                max_pool2d(&stream, &options, input, output)?;
                assert_close("y", &stream.download(y.slice(y_offset..)?)?, &expected, 0.0);
            }
        }
        Ok(())
    });
}

#[test]
fn a_global_average_of_many_pixels_keeps_its_precision() {
    let shape = [2, 3, 301, 299];
    let x: Vec<f64> =
        uniform(2, shape.iter().product()).iter().map(|x| f64::from((x + 100.0) as f32)).collect();
    let pixels = shape[2] * shape[3];
    let expected: Vec<f64> =
        x.chunks(pixels).map(|plane| plane.iter().sum::<f64>() / pixels as f64).collect();
    on_each_device(|device| {
        let stream = device.new_stream()?;
        for layout in LAYOUTS {
            let (x_shape, x) = arranged(layout, (shape.to_vec(), x.clone()));
            let options = Pool2d::new([shape[2], shape[3]]).with_layout(layout);
            let mut y = SharedTensor::new(options.output_shape(&x_shape)?)?;
            avg_pool2d(&stream, &options, tensor::<f32>(&x_shape, &x), &mut y)?;
            assert_close("y", &y.to_vec()?, &expected, 5e-7);
        }
        Ok(())
    });
}

#[test]
fn bad_settings_and_shapes_are_refused_and_leave_the_output() {
    let square = Pool2d::new([2, 2]);
    for (options, x, part) in [
        (Pool2d::new([0, 2]), &[1, 1, 4, 4][..], "the window is [0, 2]"),
        (Pool2d::new([usize::MAX, 2]), &[1, 1, 4, 4], "the window is"),
        (square.with_stride([1, 0]), &[1, 1, 4, 4], "the stride is [1, 0]"),
        (square.with_padding([2, 0]), &[1, 1, 4, 4], "more than half"),
        (square, &[1, 1, 1, 4], "does not fit in an image of [1, 4]"),
        (square.with_padding([1, 1]), &[1, 1, 0, 4], "does not fit"),
        (square.with_layout(Layout::ChannelsLast), &[1, 1, 4, 4], "image of [1, 4]"),
        (square, &[1, 4, 4], "needs 4 dimensions"),
    ] {
        refused(options.output_shape(x), ErrorKind::InvalidInput, &[part]);
    }
    refused(square.output_shape([0, 1, 1 << 31, 2]), ErrorKind::Unsupported, &["padded side"]);

    on_each_device(|device| {
        let stream = device.new_stream()?;
        let x = tensor::<f32>(&[1, 1, 4, 4], &[1.0; 16]);
        let mut y = tensor::<f32>(&[1, 1, 2, 3], &[7.0; 6]);
        let parts = ["max_pool2d: `y`", "[1, 1, 2, 3]", "[1, 1, 2, 2]"];
        refused(max_pool2d(&stream, &square, &x, &mut y), ErrorKind::InvalidInput, &parts);
        let result = avg_pool2d_backward(&stream, &square, &x, &mut y);
        refused(result, ErrorKind::InvalidInput, &["`dy`", "[1, 1, 4, 4]", "[1, 1, 1, 1]"]);
        assert_eq!(y.to_vec()?, [7.0; 6]);
        Ok(())
    });
}

#[test]
fn the_average_of_a_huge_window_is_accurate() {
    let average = |device: &Device, len| {
        let stream = device.new_stream()?;
        let x = SharedTensor::from_buffer(
            [1, 1, 2, len],
            crate::support::filled(&stream, 2 * len, 0.1f32)?,
        )?;
        let mut y = SharedTensor::new([1, 1, 2, 1])?;
        let pooled = avg_pool2d(&stream, &Pool2d::new([1, len]), &x, &mut y);
        let y = pooled.and_then(|()| y.to_vec());
        unless_loops_are_short(y.map(|y| assert_close("y", &y, &[0.1; 2], 1e-6)))
    };
    on_each_device(|device| average(device, 3000).and_then(|()| average(device, 1 << 20)));
}
