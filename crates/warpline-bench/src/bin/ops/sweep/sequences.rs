//! The rows of transformers, classifiers and recurrent networks.

use serde_json::json;
use warpline_bench::Result;
use warpline_ops::fused::AnyFloat;
use warpline_ops::nn::{self, Activation, Dropout, Epilogue, Linear, Rnn, RnnCell, RnnStates};

use super::networks::{CLASSIFIERS, RECURRENT, TRANSFORMERS, Transformer};
use super::row::{Arithmetic, Row, Task, gradient_suffix, input, labels, sizes, suffix, typed};
use super::{Draw, Kind};

pub const KINDS: &[Kind] = &[
    (14, |draw| Ok(any_linear(draw, None))),
    (6, |draw| Ok(any_linear(draw, Some(0)))),
    (6, |draw| Ok(any_linear(draw, Some(1)))),
    (4, |draw| Ok(any_linear(draw, Some(2)))),
    (9, |draw| Ok(any_softmax(draw, false, false))),
    (6, |draw| Ok(any_softmax(draw, false, true))),
    (4, |draw| Ok(any_softmax(draw, true, false))),
    (4, |draw| Ok(any_softmax(draw, true, true))),
    (4, |draw| cross_entropy(draw, false)),
    (4, |draw| cross_entropy(draw, true)),
    (5, |draw| Ok(typed!(activation(draw.storage(), draw, false)))),
    (5, |draw| Ok(typed!(activation(draw.storage(), draw, true)))),
    (3, |draw| Ok(dropout(draw, false))),
    (3, |draw| Ok(dropout(draw, true))),
    (5, |draw| recurrent(draw, false)),
    (4, |draw| recurrent(draw, true)),
];

/// Shapes that have been slow, which every seed has.
pub fn fixed() -> Vec<Row> {
    let rows_of_ten = |rows| ("CIFAR-10", vec![rows, 10], 1);
    vec![
        linear::<f32>(Arithmetic::Tf32, "BERT-base", [4096, 768, 3072], true, None),
        softmax::<f32>(Arithmetic::F32, rows_of_ten(1 << 16), false, false),
        softmax::<f32>(Arithmetic::F32, rows_of_ten(1 << 20), false, false),
    ]
}

/// The tokens of a batch, each of which has these elements and products.
pub fn tokens(draw: &mut Draw, model: Transformer, decodes: bool, each: [usize; 2]) -> usize {
    let tokens =
        if decodes && model.decodes { draw.pick(&[1, model.tokens]) } else { model.tokens };
    tokens * draw.count(&[1, 4, 8, 16, 32, 64], tokens * each[0], tokens * each[1])
}

/// The inputs and outputs of one of a model's linear layers.
pub fn any_weight(draw: &mut Draw, model: Transformer) -> [usize; 2] {
    let Transformer { width, hidden, heads, shared_heads, classes, .. } = model;
    let attended = width + 2 * width / heads * shared_heads;
    draw.pick(&[
        [width, attended],
        [width, width],
        [width, hidden],
        [hidden, width],
        [width, classes],
    ])
}

/// `gradient` is the place of the input whose gradient it is, among x, the weight and the bias.
fn any_linear(draw: &mut Draw, gradient: Option<usize>) -> Row {
    let model = draw.pick(TRANSFORMERS);
    let [inputs, outputs] = any_weight(draw, model);
    let rows = tokens(draw, model, gradient.is_none(), [inputs.max(outputs), inputs * outputs]);
    let has_bias = model.is_classic || gradient == Some(2);
    typed!(linear(draw.product(), model.name, [rows, inputs, outputs], has_bias, gradient))
}

fn linear<T: AnyFloat>(
    arithmetic: Arithmetic,
    model: &str,
    all @ [rows, inputs, outputs]: [usize; 3],
    has_bias: bool,
    gradient: Option<usize>,
) -> Row {
    let suffix = gradient_suffix(gradient);
    let bias = if has_bias && gradient.is_none() { " + bias" } else { "" };
    let task = Task {
        settings: json!({ "has_bias": has_bias }),
        gradients: gradient.map_or(&[], |it| &[0, 1, 2][it..=it]),
        ..Task::new(format!("linear{suffix} {model}: {}{bias}", sizes(&all)), arithmetic, "linear")
    };
    let (x, weight, y) = ([rows, inputs], [outputs, inputs], [rows, outputs]);
    let tensors = [input(x), input(weight).for_sums_of(inputs), input([outputs]), input(y)];
    let options = Linear::new().with_precision(arithmetic.precision());
    let Some(gradient) = gradient else {
        return task.row::<T, 4>(&tensors[..3], &[&y], move |stream, [x, weight, bias, y]| {
            let epilogue = if has_bias { Epilogue::new().with_bias(bias) } else { Epilogue::new() };
            nn::linear(stream, &options, x, weight, &epilogue, y)
        });
    };
    let shapes: [&[usize]; 3] = [&x, &weight, &[outputs]];
    task.row::<T, 5>(&tensors, &[shapes[gradient]], move |stream, [x, weight, _, dy, out]| {
        match gradient {
            0 => nn::linear_backward_input(stream, &options, weight, dy, out),
            1 => nn::linear_backward_weight(stream, &options, x, dy, out),
            _ => nn::linear_backward_bias(stream, &options, dy, out),
        }
    })
}

/// A classifier, and the shape of its logits.
fn any_logits(draw: &mut Draw) -> (&'static str, [usize; 2]) {
    let (name, [classes, rows]) = draw.pick(CLASSIFIERS);
    (name, [draw.batch(rows * classes, 0) * rows, classes])
}

fn any_softmax(draw: &mut Draw, logarithm: bool, backward: bool) -> Row {
    let Transformer { name, heads, tokens, .. } = draw.pick(TRANSFORMERS);
    let scores = (name, vec![draw.batch(heads * tokens * tokens, 0) * heads, tokens, tokens], 2);
    let (name, logits) = any_logits(draw);
    let logits = (name, logits.into(), 1);
    let pixels = ("DeepLabV3+", vec![draw.batch(21 * 129 * 129, 0), 21, 129 * 129], 1);
    let usual = if logarithm { logits.clone() } else { scores };
    let place = draw.pick(&[usual.clone(), usual, logits.clone(), logits, pixels]);
    typed!(softmax(draw.storage(), place, logarithm, backward))
}

fn softmax<T: AnyFloat>(
    arithmetic: Arithmetic,
    (model, shape, axis): (&str, Vec<usize>, usize),
    logarithm: bool,
    backward: bool,
) -> Row {
    let function = if logarithm { "log_softmax" } else { "softmax" };
    let name = format!("{function}{} {model}: {} along {axis}", suffix(backward), sizes(&shape));
    let task = Task { settings: json!({ "dim": axis }), ..Task::new(name, arithmetic, function) };
    let inputs = [input(&shape).within(4.0, 0.0), input(&shape)];
    let forward = move |stream: &_, x: &mut _, y: &mut _| match logarithm {
        true => nn::log_softmax::<T>(stream, axis, x, y),
        false => nn::softmax(stream, axis, x, y),
    };
    if !backward {
        return task
            .row::<T, 2>(&inputs[..1], &[&shape], move |stream, [x, y]| forward(stream, x, y));
    }
    Task { gradients: &[0], ..task }.row_after::<T, 4>(
        &inputs,
        &[&shape, &shape],
        move |stream, [x, _, _, y]| forward(stream, x, y),
        move |stream, [_, dy, dx, y]| match logarithm {
            true => nn::log_softmax_backward(stream, axis, y, dy, dx),
            false => nn::softmax_backward(stream, axis, y, dy, dx),
        },
    )
}

fn cross_entropy(draw: &mut Draw, backward: bool) -> Result<Row> {
    let (model, shape @ [rows, classes]) = any_logits(draw);
    let name = format!("cross_entropy{} {model}: {}", suffix(backward), sizes(&shape));
    let (task, labels) =
        (Task::new(name, Arithmetic::F32, "cross_entropy"), labels(rows, classes)?);
    let inputs = [input(shape).within(4.0, 0.0), input([]).within(0.0, 1.0)];
    Ok(match backward {
        false => task.row::<f32, 2>(&inputs[..1], &[&[]], move |stream, [logits, loss]| {
            nn::cross_entropy(stream, logits, &labels, loss)
        }),
        true => Task { gradients: &[0], ..task }.row::<f32, 3>(
            &inputs,
            &[&shape],
            move |stream, [logits, _, out]| {
                nn::cross_entropy_backward(stream, logits, &labels, out)
            },
        ),
    })
}

/// A model, and the shape of what passes between two of its layers.
fn any_features(draw: &mut Draw, decodes: bool) -> (&'static str, [usize; 2]) {
    let model = draw.pick(TRANSFORMERS);
    let width = draw.pick(&[model.width, model.hidden]);
    (model.name, [tokens(draw, model, decodes, [width, 0]), width])
}

fn activation<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw, backward: bool) -> Row {
    let (model, shape) = any_features(draw, !backward);
    let (activation, function) = draw.pick(&[
        (Activation::Relu, "relu"),
        (Activation::Sigmoid, "sigmoid"),
        (Activation::Tanh, "tanh"),
        (Activation::Gelu, "gelu"),
        (Activation::GeluTanh, "gelu"),
        (Activation::Silu, "silu"),
    ]);
    let name = format!("activate{} {model}: {}, {activation:?}", suffix(backward), sizes(&shape));
    let (mut task, inputs) = (Task::new(name, arithmetic, function), [input(shape), input(shape)]);
    if activation == Activation::GeluTanh {
        task.settings = json!({ "approximate": "tanh" });
    }
    if !backward {
        return task.row::<T, 2>(&inputs[..1], &[&shape], move |stream, [x, y]| {
            nn::activate(stream, activation, x, y)
        });
    }
    Task { gradients: &[0], ..task }.row_after::<T, 4>(
        &inputs,
        &[&shape, &shape],
        move |stream, [x, _, _, y]| nn::activate(stream, activation, x, y),
        move |stream, [x, dy, dx, y]| match function {
            "gelu" | "silu" => nn::activate_backward_from_input(stream, activation, x, dy, dx),
            _ => nn::activate_backward(stream, activation, y, dy, dx),
        },
    )
}

fn dropout(draw: &mut Draw, backward: bool) -> Row {
    let ((model, shape), mask) = (any_features(draw, false), Dropout::new(0.1, 1));
    let name = format!("dropout{} {model}: {}", suffix(backward), sizes(&shape));
    let task =
        Task { settings: json!({ "p": 0.1 }), ..Task::new(name, Arithmetic::F32, "dropout") };
    let inputs = [input(shape), input(shape)];
    if !backward {
        return task.row::<f32, 2>(&inputs[..1], &[&shape], move |stream, [x, y]| {
            nn::dropout(stream, &mask, x, y)
        });
    }
    Task { gradients: &[0], ..task }.row::<f32, 3>(
        &inputs,
        &[&shape],
        move |stream, [_, dy, dx]| nn::dropout_backward(stream, &mask, dy, dx),
    )
}

/// Training is both passes, since PyTorch copies what it saved if its gradient is to run twice.
fn recurrent(draw: &mut Draw, training: bool) -> Result<Row> {
    let (model, cell, [steps, inputs, hidden, layers, directions]) = draw.pick(RECURRENT);
    let kind = match cell {
        "LSTM" => RnnCell::Lstm,
        "GRU" => RnnCell::Gru,
        _ => RnnCell::Tanh,
    };
    let arithmetic = draw.single();
    let options = Rnn::new(kind, hidden).with_layers(layers).with_bidirectional(directions == 2);
    let options = options.with_precision(arithmetic.precision());
    let [weights] = options.weight_shape(inputs)?;
    let x = [steps, draw.batch(steps * hidden, steps * weights), inputs];
    let (y, saved) = (options.output_shape(x)?, options.saved_shape(x)?);
    let operation = if training { "rnn_training + rnn_backward" } else { "rnn" };
    let name =
        format!("{operation} {model}: {}, {layers}×{directions} {cell} of {hidden}", sizes(&x));
    let settings =
        json!({ "cell": cell, "sizes": [hidden, layers, directions], "training": training });
    let task = Task { settings, ..Task::new(name, arithmetic, "rnn") };
    let tensors = [input(x), input([weights]).for_sums_of(hidden), input(y)];
    if !training {
        return Ok(task.row::<f32, 4>(&tensors, &[&y], move |stream, [x, weight, _, y]| {
            nn::rnn(stream, &options, x, weight, RnnStates::new(), y)
        }));
    }
    Ok(task.row::<f32, 7>(&tensors, &[&x, &[weights], &y, &saved], move |stream, tensors| {
        let [x, weight, dy, dx, dweight, y, saved] = tensors;
        nn::rnn_training(stream, &options, &*x, &*weight, RnnStates::new(), y, &mut *saved)?;
        nn::rnn_backward(stream, &options, x, weight, saved, dy, RnnStates::new(), dx, dweight)
    }))
}
