//! Bad settings and tensors.

use warpline::ErrorKind::{InvalidInput, Unsupported, WrongDevice};
use warpline::{Device, DeviceId};
use warpline_ops::SharedTensor;
use warpline_ops::nn::{
    Conv2d, Epilogue, Layout, conv2d, conv2d_backward_bias, conv2d_backward_input,
    conv2d_backward_weight,
};

use crate::support::{on_devices, on_each_device, refused, tensor};

fn sevens(shape: &[usize]) -> SharedTensor<f32> {
    tensor(shape, &vec![7.0; shape.iter().product()])
}

#[test]
fn settings_that_do_not_fit_the_shapes_are_refused() {
    let (plain, x, weight) = (Conv2d::new(), [1, 4, 5, 5], [6, 4, 3, 3]);
    let refuses = |options: Conv2d, x: &[usize], weight: &[usize], parts: &[&str]| {
        refused(options.output_shape(x, weight), InvalidInput, parts);
    };
    refuses(plain, &x[1..], &weight, &["conv2d: `x`", "[4, 5, 5]", "4 dimensions"]);
    refuses(plain, &x, &[6, 3, 3, 3], &["[1, 4, 5, 5]", "[6, 3, 3, 3]", "4 channels"]);
    refuses(plain.with_layout(Layout::ChannelsLast), &x, &weight, &["5 channels in ChannelsLast"]);
    refuses(plain.with_groups(4), &x, &[6, 1, 3, 3], &["6 output channels", "4 groups"]);
    refuses(plain.with_groups(0), &x, &weight, &["groups is 0"]);
    refuses(plain.with_stride([1, 0]), &x, &weight, &["stride is 0"]);
    refuses(plain.with_dilation([0, 1]), &x, &weight, &["dilation is 0"]);
    refuses(plain.with_dilation([1, usize::MAX]), &x, &weight, &["dilation"]);
    refuses(plain.with_dilation([1, 3]), &x, &weight, &["[3, 3]", "does not fit", "[5, 5]"]);
    refuses(plain, &x, &[6, 4, 0, 3], &["empty window"]);
    refuses(plain.with_padding([usize::MAX, 0]), &x, &weight, &["padding"]);
    refuses(plain.with_padding([1 << 29; 2]), &[1 << 20, 4, 5, 5], &weight, &["too large"]);
    refused(plain.output_shape([1 << 31, 4, 5, 5], weight), Unsupported, &["2147483647"]);
}

#[test]
fn a_wrong_shape_is_shown_beside_the_right_one_and_nothing_is_written() {
    on_each_device(|device| {
        let (stream, options) = (&device.new_stream()?, &Conv2d::new());
        let [mut x, mut weight, mut y, mut wrong] =
            [[1, 4, 5, 5], [6, 4, 3, 3], [1, 6, 3, 3], [1, 6, 9, 1]].map(|shape| sevens(&shape));
        let refuses = |result, subject, right| {
            refused(result, InvalidInput, &[subject, "[1, 6, 9, 1]", right]);
        };
        let (plain, right) = (Epilogue::new, "[1, 6, 3, 3]");

        refuses(conv2d(stream, options, &x, &weight, &plain(), &mut wrong), "conv2d: `y`", right);
        let epilogue = plain().with_residual(&wrong);
        refuses(conv2d(stream, options, &x, &weight, &epilogue, &mut y), "`residual`", right);
        let epilogue = plain().with_bias(&wrong);
        refuses(conv2d(stream, options, &x, &weight, &epilogue, &mut y), "`bias`", "[6]");
        let result = conv2d_backward_input(stream, options, &weight, &wrong, &mut x);
        refuses(result, "conv2d_backward_input: `dy`", right);
        let result = conv2d_backward_weight(stream, options, &x, &wrong, &mut weight);
        refuses(result, "conv2d_backward_weight: `dy`", right);
        let result = conv2d_backward_bias(stream, options, &y, &mut wrong);
        refuses(result, "conv2d_backward_bias: `dbias`", "[6]");

        for output in [&x, &weight, &y, &wrong] {
            assert_eq!(output.to_vec()?, vec![7.0; output.len()]);
        }
        Ok(())
    });
}

#[test]
fn memory_of_another_device_is_refused() {
    let is_not_cpu = |device: &Device| device.id() != DeviceId::Cpu;
    on_devices("a device besides the CPU", is_not_cpu, |device| {
        let bias = Device::open(DeviceId::Cpu)?.new_stream()?.zeros::<f32>(1)?;
        let (x, mut y) = (sevens(&[1; 4]), sevens(&[1; 4]));
        let epilogue = Epilogue::new().with_bias(&bias);
        let result = conv2d(&device.new_stream()?, &Conv2d::new(), &x, &x, &epilogue, &mut y);
        refused(result, WrongDevice, &["cpu", &device.id().to_string()]);
        assert_eq!(y.to_vec()?, [7.0]);
        Ok(())
    });
}
