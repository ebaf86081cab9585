//! Shapes for which CUDA takes a method of several steps.

use warpline::{Device, Result};
use warpline_ops::nn::{Conv2d, Epilogue, Layout, conv2d, conv2d_backward_input};
use warpline_ops::{Precision, SharedTensor};

use crate::support::{filled, is_cuda, on_devices, runs_ptx};
use crate::task::{LAYOUTS, Task};

type Shapes = [(Conv2d, [usize; 4], [usize; 4])];

fn check_on(device: &Device, shapes: &Shapes) -> Result<()> {
    let check = |&(options, x, weight): &(Conv2d, _, _), layout| {
        Task::random(options.with_layout(layout), x, weight).check::<f32>(&device.new_stream()?)
    };
    // The answers take longest.
    std::thread::scope(|scope| {
        let each = shapes
            .iter()
            .flat_map(|it| LAYOUTS.map(|layout| scope.spawn(move || check(it, layout))));
        Vec::from_iter(each).into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

/// The PTX engine takes minutes for these, so there they need `WARPLINE_TEST_ALL`.
fn check(shapes: &Shapes) {
    let suits = |device: &Device| {
        is_cuda(device) || (runs_ptx(device) && std::env::var_os("WARPLINE_TEST_ALL").is_some())
    };
    on_devices("CUDA, or the PTX engine and WARPLINE_TEST_ALL", suits, |it| check_on(it, shapes));
}

#[test]
fn products_of_windows_follow_the_definition() {
    let (plain, tf32) = (Conv2d::new(), Conv2d::new().with_precision(Precision::Tf32));
    let shapes = [
        (plain.with_stride([2, 3]).with_padding([1, 0]), [3, 32, 34, 50], [48, 32, 2, 2]),
        (
            plain.with_stride([2, 1]).with_padding([2, 3]).with_dilation([3, 2]),
            [2, 9, 41, 37],
            [35, 9, 3, 4],
        ),
        (plain.with_stride([2, 2]).with_padding([1, 1]), [5, 16, 29, 31], [33, 16, 3, 3]),
        (tf32.with_stride([8, 8]), [3, 3, 83, 90], [72, 3, 8, 8]),
        // The sums of the weight's gradient have parts: even, uneven, and one for each image.
        (plain, [4, 8, 50, 50], [6, 8, 1, 1]),
        (plain, [1, 5, 1, 10_007], [6, 5, 1, 1]),
        (plain, [40, 5, 12, 12], [3, 5, 1, 1]),
        (tf32, [7, 20, 1, 1], [9, 20, 1, 1]),
        (plain, [200, 33, 1, 1], [5, 33, 1, 1]),
        // This batch is too large to be summed at once.
        (plain.with_groups(2), [5, 2, 401, 399], [4, 1, 1, 2]),
    ];
    check(&shapes);
}

#[test]
fn winograds_tiles_follow_the_definition() {
    let shapes = [
        (Conv2d::new().with_padding([1, 3]), [2, 97, 19, 17], [101, 97, 3, 3]),
        (
            Conv2d::new().with_padding([2, 0]).with_dilation([2, 3]),
            [2, 96, 23, 24],
            [120, 96, 3, 3],
        ),
        // The weight's gradient has one part, and then two that the tiles do not fill.
        (Conv2d::new().with_padding([0, 3]), [3, 45, 23, 21], [47, 45, 5, 5]),
        (Conv2d::new().with_padding([2, 1]).with_groups(2), [5, 50, 27, 35], [58, 25, 5, 5]),
    ];
    check(&shapes);
}

#[test]
fn weights_gradients_are_exact_where_cudnn_has_a_transform() {
    let padded = |by| Conv2d::new().with_padding([by; 2]);
    let shapes = [
        (padded(2), [8, 32, 35, 35], [32, 32, 5, 5]),
        (padded(2).with_precision(Precision::Tf32), [8, 32, 35, 35], [32, 32, 5, 5]),
        (padded(2).with_groups(2), [4, 64, 27, 27], [64, 32, 5, 5]),
        (padded(1), [8, 64, 28, 28], [64, 64, 3, 3]),
    ];
    on_devices("CUDA", is_cuda, |device| check_on(device, &shapes));
}

/// Whether each element is NaN, when all inputs are 1 but for one pixel in the first image.
fn where_nan_goes(
    device: &Device,
    [batch, channels, side]: [usize; 3],
    window: usize,
) -> Result<()> {
    let (stream, reach) = (device.new_stream()?, window / 2);
    let options = Conv2d::new().with_layout(Layout::ChannelsLast).with_padding([reach; 2]);
    let (shape, weight) = ([batch, side, side, channels], [channels, window, window, channels]);
    let mut x = filled(&stream, shape.iter().product(), 1.0f32)?;
    stream.fill(x.slice_mut((4 * side + 5) * channels..)?.slice_mut(..1)?, f32::NAN)?;
    let ones = filled(&stream, weight.iter().product(), 1.0)?;
    let (x, weight) =
        (SharedTensor::from_buffer(shape, x)?, SharedTensor::from_buffer(weight, ones)?);
    let (mut y, mut dx) = (SharedTensor::new(shape)?, SharedTensor::new(shape)?);
    conv2d(&stream, &options, &x, &weight, &Epilogue::new(), &mut y)?;
    conv2d_backward_input(&stream, &options, &weight, &x, &mut dx)?;
    for out in [y, dx] {
        for (pixel, value) in out.to_vec()?.into_iter().step_by(channels).enumerate() {
            let is_reached =
                (pixel / side).abs_diff(4) <= reach && (pixel % side).abs_diff(5) <= reach;
            assert_eq!(value.is_nan(), is_reached, "pixel {pixel} of {shape:?}");
        }
    }
    Ok(())
}

#[test]
fn a_nan_stays_in_its_windows_where_a_transform_is_fastest() {
    on_devices("CUDA", is_cuda, |device| {
        where_nan_goes(device, [4, 128, 28], 3)?;
        // On an H100, cuDNN would take an FFT for these.
        where_nan_goes(device, [256, 256, 14], 3)?;
        where_nan_goes(device, [32, 64, 56], 3)?;
        where_nan_goes(device, [16, 64, 35], 5)
    });
}
