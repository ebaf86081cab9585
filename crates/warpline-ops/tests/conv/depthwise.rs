//! The kernels that a GPU has for a window in each channel.

use warpline::{Device, DeviceKind};
use warpline_ops::nn::Conv2d;

use crate::support::{on_devices, runs_ptx};
use crate::task::{LAYOUTS, Task};

fn is_gpu(device: &Device) -> bool {
    device.summary().kind == DeviceKind::Gpu
}

fn has_the_kernels(device: &Device) -> bool {
    is_gpu(device) || runs_ptx(device)
}

/// Each shape takes several compiles.
fn is_thorough(device: &Device) -> bool {
    is_gpu(device) || std::env::var_os("WARPLINE_TEST_ALL").is_some()
}

#[test]
fn each_window_stride_and_tile_follows_the_definition() {
    // The shape of x, the window, the stride, the padding and the dilation.
    let settings = [
        ([2, 37, 9, 12], [3, 2], 2, [1, 2], 1),
        ([3, 5, 11, 13], [3, 3], 1, [2, 3], 2),
        ([1, 260, 2, 1], [3, 3], 1, [1, 1], 1),
        ([2, 6, 10, 7], [5, 5], 2, [2, 2], 1),
        ([2, 3, 6, 9], [1, 7], 2, [0, 3], 1),
        // These are large enough for the larger tiles.
        ([5, 72, 55, 56], [3, 3], 1, [1, 1], 1),
        ([2, 96, 41, 39], [7, 7], 1, [3, 3], 1),
        ([9, 144, 43, 45], [3, 3], 2, [1, 1], 1),
    ];
    on_devices("a GPU or the PTX engine", has_the_kernels, |device| {
        let stream = device.new_stream()?;
        let count = if is_thorough(device) { settings.len() } else { 1 };
        for (x, [rows, columns], stride, padding, dilation) in settings.into_iter().take(count) {
            let options =
                Conv2d::new().with_groups(x[1]).with_stride([stride; 2]).with_padding(padding);
            for layout in LAYOUTS {
                let options = options.with_dilation([dilation; 2]).with_layout(layout);
                let task = Task::random(options, x, [x[1], 1, rows, columns]);
                Task { offset: 3, ..task }.check::<f32>(&stream)?;
            }
        }
        Ok(())
    });
}

#[test]
fn the_weights_gradient_of_groups_with_few_channels_follows_the_definition() {
    on_devices("a GPU or the PTX engine", has_the_kernels, |device| {
        let (stream, padded) = (device.new_stream()?, Conv2d::new().with_padding([1, 1]));
        let shapes = [
            (padded.with_groups(2), [2, 6, 23, 25], [10, 3, 3, 3]),
            (padded.with_groups(3).with_stride([2, 2]), [3, 48, 39, 41], [12, 16, 3, 3]),
            (padded.with_stride([2, 2]), [2, 3, 61, 67], [40, 3, 5, 5]),
        ];
        for &(options, x, weight) in &shapes[..if is_thorough(device) { shapes.len() } else { 1 }] {
            for layout in LAYOUTS {
                let mut task = Task::random(options.with_layout(layout), x, weight);
                task.arrays.retain(|&name, _| !["y", "dx", "dbias"].contains(&name));
                task.check::<f32>(&stream)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_nan_reaches_only_the_weights_whose_windows_hold_it() {
    on_devices("a GPU or the PTX engine", has_the_kernels, |device| {
        let options = Conv2d::new().with_groups(2).with_stride([2, 2]).with_padding([1, 2]);
        let mut task = Task::random(options, [1, 2, 10, 4], [2, 1, 3, 2]);
        task.arrays.retain(|&name, _| !["y", "dx", "dbias"].contains(&name));
        // The last window holds this pixel in its last row. One more would have it in its first.
        task.arrays.get_mut("x").unwrap().1[9 * 4] = f64::NAN;
        task.arrays.get_mut("dweight").unwrap().1[2 * 2] = f64::NAN;
        task.check::<f32>(&device.new_stream()?)
    });
}
