//! The rows of convolutions, pooling and normalisation.

use serde_json::json;
use warpline_bench::Result;
use warpline_ops::nn::{
    self, Activation, BatchNorm, Conv2d, Epilogue, Layout, LocalResponseNorm, Pool2d,
};

use super::networks::{self, AVERAGE_POOLS, Conv, LOCAL_NORMS, MAX_POOLS};
use super::row::{Arithmetic, Row, Task, gradient_suffix, input, suffix};
use super::{Draw, Kind};

pub const KINDS: &[Kind] = &[
    (32, |draw| any_convolution(draw, None)),
    (22, |draw| any_convolution(draw, Some(0))),
    (22, |draw| any_convolution(draw, Some(1))),
    (5, |draw| any_convolution(draw, Some(2))),
    (6, |draw| Ok(any_batch_norm(draw, false, false))),
    (3, |draw| Ok(any_batch_norm(draw, false, true))),
    (10, |draw| Ok(any_batch_norm(draw, true, false))),
    (10, |draw| Ok(any_batch_norm(draw, true, true))),
    (5, |draw| pooling(draw, true, false)),
    (5, |draw| pooling(draw, true, true)),
    (5, |draw| pooling(draw, false, false)),
    (5, |draw| pooling(draw, false, true)),
    (1, |draw| Ok(local_norm(draw, false))),
    (1, |draw| Ok(local_norm(draw, true))),
];

/// Shapes that have been slow, which every seed has.
pub fn fixed() -> Result<Vec<Row>> {
    let depthwise = ("MobileNetV2", Conv::depthwise(144, 56, 3));
    let mut rows = vec![convolution(depthwise, 32, Layout::ChannelsLast, Arithmetic::Tf32, None)?];
    for layout in [Layout::ChannelsFirst, Layout::ChannelsLast] {
        rows.push(batch_norm("ResNet-50", [256, 256, 14], layout, true, false));
    }
    Ok(rows)
}

/// The shape of `count` images or filters.
fn shape(layout: Layout, count: usize, channels: usize, [height, width]: [usize; 2]) -> [usize; 4] {
    match layout {
        Layout::ChannelsLast => [count, height, width, channels],
        _ => [count, channels, height, width],
    }
}

/// A network at random, and then one of its layers that is `wanted`.
fn any_layer(draw: &mut Draw, wanted: impl Fn(&Conv) -> bool) -> (&'static str, Conv) {
    let mut networks = networks::convolutional();
    networks.iter_mut().for_each(|(_, layers)| layers.retain(&wanted));
    networks.retain(|(_, layers)| !layers.is_empty());
    let (name, layers) = draw.pick(&networks);
    (name, draw.pick(&layers))
}

/// `gradient` is the place of the input whose gradient it is, among x, the weight and the bias.
fn any_convolution(draw: &mut Draw, gradient: Option<usize>) -> Result<Row> {
    let layer @ (_, conv) = any_layer(draw, |conv| match gradient {
        // Nothing comes before the first layer.
        Some(0) => conv.inputs > 3,
        Some(2) => conv.bias,
        _ => true,
    });
    let results = conv.outputs * conv.result_side().pow(2);
    let products = results * conv.inputs / conv.groups * conv.window[0] * conv.window[1];
    let batch = draw.batch(results.max(conv.inputs * conv.side.pow(2)), products);
    convolution(layer, batch, draw.layout(), draw.single(), gradient)
}

fn convolution(
    (network, conv): (&str, Conv),
    batch: usize,
    layout: Layout,
    arithmetic: Arithmetic,
    gradient: Option<usize>,
) -> Result<Row> {
    let Conv { inputs, side, outputs, window, stride, dilation, groups, .. } = conv;
    let options = Conv2d::new()
        .with_stride([stride; 2])
        .with_padding(conv.padding())
        .with_dilation([dilation; 2])
        .with_groups(groups)
        .with_layout(layout)
        .with_precision(arithmetic.precision());
    let x = shape(layout, batch, inputs, [side; 2]);
    let weight = shape(layout, outputs, inputs / groups, window);
    let y = options.output_shape(x, weight)?;
    let has_relu = conv.relu && gradient.is_none();
    let suffix = gradient_suffix(gradient);
    let extras = [
        (stride > 1, format!(" stride {stride}")),
        (dilation > 1, format!(" dilation {dilation}")),
        (
            groups > 1,
            if groups == inputs { " depthwise".into() } else { format!(" {groups} groups") },
        ),
        (conv.bias && gradient.is_none(), " + bias".into()),
        (has_relu, " + ReLU".into()),
    ];
    let extras = String::from_iter(extras.into_iter().filter(|it| it.0).map(|it| it.1));
    let [rows, columns] = window;
    let name = format!(
        "conv2d{suffix} {network}: {batch}×{inputs}×{side}² to {outputs}, {rows}×{columns}{extras}"
    );
    let steps = json!([stride, conv.padding(), dilation, groups]);
    let task = Task {
        layout: Some(layout),
        settings: json!({ "has": [conv.bias, has_relu], "steps": steps }),
        gradients: gradient.map_or(&[], |it| &[0, 1, 2][it..=it]),
        ..Task::new(name, arithmetic, "conv2d")
    };
    let terms = inputs / groups * rows * columns;
    let tensors = [input(x), input(weight).for_sums_of(terms), input([outputs]), input(y)];
    let Some(gradient) = gradient else {
        return Ok(task.row::<f32, 4>(
            &tensors[..3],
            &[&y],
            move |stream, [x, weight, bias, y]| {
                let epilogue = Epilogue::new();
                let epilogue = if conv.bias { epilogue.with_bias(bias) } else { epilogue };
                let epilogue =
                    if has_relu { epilogue.with_activation(Activation::Relu) } else { epilogue };
                nn::conv2d(stream, &options, x, weight, &epilogue, y)
            },
        ));
    };
    let shapes: [&[usize]; 3] = [&x, &weight, &[outputs]];
    Ok(task.row::<f32, 5>(&tensors, &[shapes[gradient]], move |stream, [x, weight, _, dy, out]| {
        match gradient {
            0 => nn::conv2d_backward_input(stream, &options, weight, dy, out),
            1 => nn::conv2d_backward_weight(stream, &options, x, dy, out),
            _ => nn::conv2d_backward_bias(stream, &options, dy, out),
        }
    }))
}

/// The name of a row that works on square images.
fn name(operation: &str, backward: bool, network: &str, sizes: [usize; 3]) -> String {
    let ([batch, channels, side], suffix) = (sizes, suffix(backward));
    format!("{operation}{suffix} {network}: {batch}×{channels}×{side}²")
}

fn any_batch_norm(draw: &mut Draw, training: bool, backward: bool) -> Row {
    let (network, conv) = any_layer(draw, |conv| !conv.bias);
    let (channels, side) = (conv.outputs, conv.result_side());
    let sizes = [draw.batch(channels * side * side, 0), channels, side];
    batch_norm(network, sizes, draw.layout(), training, backward)
}

fn batch_norm(
    network: &str,
    sizes @ [batch, channels, side]: [usize; 3],
    layout: Layout,
    training: bool,
    backward: bool,
) -> Row {
    let operation = if training { "batch_norm_training" } else { "batch_norm" };
    let task = Task {
        layout: Some(layout),
        settings: json!({ "training": training }),
        gradients: if backward { &[0, 1, 2] } else { &[] },
        ..Task::new(name(operation, backward, network, sizes), Arithmetic::F32, "batch_norm")
    };
    let (x, each) = (shape(layout, batch, channels, [side; 2]), [channels]);
    let variance = input(each).within(0.5, 1.0);
    let inputs = [input(x), input(each), input(each), input(each), variance, input(x)];
    let options = BatchNorm::new().with_layout(layout);
    if !backward {
        return task.row::<f32, 8>(&inputs[..5], &[&x, &each, &each], move |stream, tensors| {
            let [x, weight, bias, mean, variance, y, own_mean, own_variance] = tensors;
            if !training {
                return nn::batch_norm(stream, &options, x, (weight, bias), (mean, variance), y);
            }
            let (running, own) = ((mean, variance), (own_mean, own_variance));
            nn::batch_norm_training(stream, &options, x, (weight, bias), running, own, y)
        });
    }
    task.row_after::<f32, 9>(
        &inputs,
        &[&x, &each, &each],
        move |stream, [x, weight, bias, mean, variance, _, y, spare, other]| {
            if !training {
                return Ok(());
            }
            warpline_ops::copy(stream, &*mean, &mut *spare)?;
            warpline_ops::copy(stream, &*variance, &mut *other)?;
            let (running, own) = ((spare, other), (mean, variance));
            nn::batch_norm_training(stream, &options, x, (weight, bias), running, own, y)
        },
        move |stream, [x, weight, _, mean, variance, dy, dx, dweight, dbias]| {
            let (own, out) = ((mean, variance), (dx, dweight, dbias));
            match training {
                true => nn::batch_norm_training_backward(stream, &options, x, weight, own, dy, out),
                false => nn::batch_norm_backward(stream, &options, x, weight, own, dy, out),
            }
        },
    )
}

fn pooling(draw: &mut Draw, is_max: bool, backward: bool) -> Result<Row> {
    let (network, [channels, side, window, stride, padding]) =
        draw.pick(if is_max { MAX_POOLS } else { AVERAGE_POOLS });
    let (batch, layout) = (draw.batch(channels * side * side, 0), draw.layout());
    let options = Pool2d::new([window; 2]).with_stride([stride; 2]).with_padding([padding; 2]);
    let (options, x) = (options.with_layout(layout), shape(layout, batch, channels, [side; 2]));
    let y = options.output_shape(x)?;
    let operation = if is_max { "max_pool2d" } else { "avg_pool2d" };
    let (function, settings) = match window == side {
        true => ("adaptive_avg_pool2d", json!({ "output_size": 1 })),
        false => {
            (operation, json!({ "kernel_size": window, "stride": stride, "padding": padding }))
        }
    };
    let name = name(operation, backward, network, [batch, channels, side]);
    let name = format!("{name}, {window}×{window} stride {stride}");
    let task =
        Task { layout: Some(layout), settings, ..Task::new(name, Arithmetic::F32, function) };
    if !backward {
        return Ok(task.row::<f32, 2>(&[input(x)], &[&y], move |stream, [x, y]| match is_max {
            true => nn::max_pool2d(stream, &options, x, y),
            false => nn::avg_pool2d(stream, &options, x, y),
        }));
    }
    let task = Task { gradients: &[0], ..task };
    Ok(task.row::<f32, 3>(&[input(x), input(y)], &[&x], move |stream, [x, dy, dx]| match is_max {
        true => nn::max_pool2d_backward(stream, &options, x, dy, dx),
        false => nn::avg_pool2d_backward(stream, &options, dy, dx),
    }))
}

fn local_norm(draw: &mut Draw, backward: bool) -> Row {
    let (network, [channels, side]) = draw.pick(LOCAL_NORMS);
    let (batch, layout) = (draw.batch(channels * side * side, 0), draw.layout());
    let (function, x) = ("local_response_norm", shape(layout, batch, channels, [side; 2]));
    let name = name(function, backward, network, [batch, channels, side]);
    let (options, settings) = (LocalResponseNorm::new(5).with_layout(layout), json!({ "size": 5 }));
    let task =
        Task { layout: Some(layout), settings, ..Task::new(name, Arithmetic::F32, function) };
    let inputs = [input(x).within(50.0, 0.0), input(x)];
    if !backward {
        return task.row::<f32, 2>(&inputs[..1], &[&x], move |stream, [x, y]| {
            nn::local_response_norm(stream, &options, x, y)
        });
    }
    Task { gradients: &[0], ..task }.row::<f32, 3>(&inputs, &[&x], move |stream, [x, dy, dx]| {
        nn::local_response_norm_backward(stream, &options, x, dy, dx)
    })
}
