use serde_json::json;
use warpline::{ErrorKind, Result, Stream};
use warpline_ops::SharedTensor;
use warpline_ops::nn::{Rnn, RnnCell, RnnStates, rnn, rnn_backward, rnn_training};

use crate::support::*;
use crate::ways::*;

const FIXTURES: &[u8] = include_bytes!("../fixtures/rnn.safetensors");

fn options(case: &Case) -> Rnn {
    let settings = &case.settings;
    let cell = match settings["cell"].as_str().unwrap() {
        "tanh" => RnnCell::Tanh,
        "relu" => RnnCell::Relu,
        "lstm" => RnnCell::Lstm,
        _ => RnnCell::Gru,
    };
    Rnn::new(cell, settings["hidden"].as_u64().unwrap() as usize)
        .with_layers(settings["layers"].as_u64().unwrap() as usize)
        .with_bidirectional(settings["bidirectional"] == true)
        .with_bias(settings["bias"] == true)
        .with_batch_first(settings["batch_first"] == true)
}

/// Gives `pass` those of these states that the case has, and checks the ones that come out.
fn with_states<T: Number>(
    case: &Case,
    inputs: [&str; 2],
    outputs: [&str; 2],
    pass: impl FnOnce(RnnStates<'_, T>) -> Result<()>,
) -> Result<()> {
    let [hidden_in, cell_in] = inputs.map(|name| case.has(name).then(|| case.input(name)));
    let mut results = outputs.map(|name| case.has(name).then(|| case.output(name)));
    let [hidden_out, cell_out] = &mut results;
    let states = hidden_in.iter().fold(RnnStates::new(), RnnStates::with_hidden_in);
    let states = cell_in.iter().fold(states, RnnStates::with_cell_in);
    let states = hidden_out.iter_mut().fold(states, RnnStates::with_hidden_out);
    pass(cell_out.iter_mut().fold(states, RnnStates::with_cell_out))?;
    outputs.iter().zip(results.iter().flatten()).for_each(|(name, state)| case.check(name, state));
    Ok(())
}

pub fn fixtures<T: Number>(way: &Way) -> Result<()> {
    for case in cases(FIXTURES, "") {
        let options = options(&case);
        let [x, weight, dy] = ["x", "weight", "dy"].map(|name| case.input::<T>(name));
        let [mut y, mut trained, mut dx, mut dweight] =
            ["y", "y", "dx", "dweight"].map(|name| case.output(name));
        let mut saved = SharedTensor::new(options.saved_shape(x.shape())?)?;
        with_states(&case, ["h0", "c0"], ["hn", "cn"], |states| {
            way.run(|stream| rnn(stream, &options, &x, &weight, states, &mut y))
        })?;
        case.check("y", &y);
        with_states(&case, ["h0", "c0"], ["hn", "cn"], |states| {
            way.run(|s| rnn_training(s, &options, &x, &weight, states, &mut trained, &mut saved))
        })?;
        case.check("y", &trained);
        with_states(&case, ["dhn", "dcn"], ["dh0", "dc0"], |states| {
            way.run(|stream| {
                rnn_backward(
                    stream,
                    &options,
                    &x,
                    &weight,
                    &saved,
                    &dy,
                    states,
                    &mut dx,
                    &mut dweight,
                )
            })
        })?;
        case.check("dx", &dx);
        case.check("dweight", &dweight);
    }
    Ok(())
}

#[test]
fn outputs_states_and_gradients_match_pytorch() {
    on_each_device(|device| Way::quick(device)?.iter().try_for_each(fixtures::<f32>));
    on_quick_devices(|device| fixtures::<f64>(&Way::direct(device)?));
}

#[test]
fn shapes_and_the_order_of_the_weight_are_pytorchs() -> Result<()> {
    for case in cases(FIXTURES, "") {
        let (options, x) = (options(&case), case.array("x").0);
        let parts: Vec<_> = options.weight_parts(x[2])?.collect();
        assert_eq!(json!(parts), case.settings["parts"]);
        assert_eq!(options.weight_shape(x[2])?, *case.array("weight").0);
        assert_eq!(options.output_shape(&x)?, *case.array("y").0);
        if case.has("hn") {
            assert_eq!(options.state_shape(&x)?, *case.array("hn").0);
        }
    }
    Ok(())
}

#[test]
fn a_wide_lstm_matches_a_loop() {
    let (steps, batch, inputs, hidden) = (6, 9, 70, 67);
    let options = Rnn::new(RnnCell::Lstm, hidden).with_bias(false);
    let x = uniform(1, steps * batch * inputs);
    let weight: Vec<f64> =
        uniform(2, 4 * hidden * (inputs + hidden)).iter().map(|w| w / 8.0).collect();
    let (of_input, of_hidden) = weight.split_at(4 * hidden * inputs);
    let dot = |matrix: &[f64], row: usize, vector: &[f64]| -> f64 {
        matrix[row * vector.len()..].iter().zip(vector).map(|(a, b)| a * b).sum()
    };
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let (mut expected, mut c) = (vec![0.0; batch * hidden], vec![0.0; batch * hidden]);
    for (row, x) in x.chunks(inputs).enumerate() {
        let h = expected[row * hidden..][..hidden].to_vec();
        for (feature, c) in c[row % batch * hidden..][..hidden].iter_mut().enumerate() {
            let [i, f, g, o] = [0, 1, 2, 3]
                .map(|gate| gate * hidden + feature)
                .map(|row| dot(of_input, row, x) + dot(of_hidden, row, &h));
            *c = sigmoid(f) * *c + sigmoid(i) * g.tanh();
            expected.push(sigmoid(o) * c.tanh());
        }
    }
    on_each_device(|device| {
        let x = tensor::<f32>(&[steps, batch, inputs], &x);
        let weight = tensor(&[weight.len()], &weight);
        let mut y = SharedTensor::new([steps, batch, hidden])?;
        Way::quick(device)?[0].run(|s| rnn(s, &options, &x, &weight, RnnStates::new(), &mut y))?;
        assert_close("y", &y.to_vec()?, &expected[batch * hidden..], f32::TOLERANCE);
        Ok(())
    });
}

/// The output and the two gradients, for seeded inputs.
fn trained<T: Number>(stream: &Stream, options: &Rnn, shape: [usize; 3]) -> Result<Vec<f64>> {
    let random = |seed, shape: &[usize], scale: f64| {
        let values = uniform(seed, shape.iter().product()).into_iter().map(|it| it * scale);
        tensor::<T>(shape, &Vec::from_iter(values))
    };
    let (x, dy) = (random(1, &shape, 1.0), random(2, &options.output_shape(shape)?, 0.125));
    let weight = random(3, &options.weight_shape(shape[2])?, 0.125);
    let [mut y, mut dx, mut dweight] =
        [&dy, &x, &weight].map(|it| SharedTensor::new(it.shape()).unwrap());
    let mut saved = SharedTensor::new(options.saved_shape(shape)?)?;
    rnn_training(stream, options, &x, &weight, RnnStates::new(), &mut y, &mut saved)?;
    rnn_backward(
        stream,
        options,
        &x,
        &weight,
        &saved,
        &dy,
        RnnStates::new(),
        &mut dx,
        &mut dweight,
    )?;
    Ok([y.to_vec()?, dx.to_vec()?, dweight.to_vec()?]
        .concat()
        .into_iter()
        .map(Into::into)
        .collect())
}

/// In `f64` the products are the library's, as in the fixtures.
#[test]
fn steps_that_do_their_own_products_agree_with_f64() {
    on_devices("CUDA or the PTX engine", runs_ptx, |device| {
        let stream = device.new_stream()?;
        for cell in [RnnCell::Lstm, RnnCell::Gru, RnnCell::Tanh] {
            for (batch, hidden) in [(163, 72), (35, 69)] {
                let options =
                    Rnn::new(cell, hidden).with_bidirectional(true).with_batch_first(batch < 100);
                let shape = if options.batch_first { [batch, 3, 2] } else { [3, batch, 2] };
                let expected = trained::<f64>(&stream, &options, shape)?;
                let found = trained::<f32>(&stream, &options, shape)?;
                assert_close(&format!("{options:?}"), &found, &expected, f32::TOLERANCE);
            }
        }
        Ok(())
    });
}

#[test]
fn with_no_steps_the_states_pass_through_and_the_weight_has_no_gradient() {
    on_each_device(|device| {
        let (stream, options) = (device.new_stream()?, Rnn::new(RnnCell::Gru, 1).with_layers(2));
        for (shape, state) in [([0, 2, 3], &[1.0, 2.0, 3.0, 4.0][..]), ([4, 0, 3], &[])] {
            let (x, first) =
                (tensor::<f32>(&shape, &[]), tensor(&options.state_shape(shape)?, state));
            let [len] = options.weight_shape(3)?;
            let (weight, mut dweight) = (stream.zeros(len)?, stream.upload(&vec![1.0; len])?);
            let mut y = SharedTensor::new(options.output_shape(shape)?)?;
            let mut saved = SharedTensor::new(options.saved_shape(shape)?)?;
            let (mut last, mut dx) = (SharedTensor::new(first.shape())?, SharedTensor::new(shape)?);

            let states = RnnStates::new().with_hidden_in(&first).with_hidden_out(&mut last);
            rnn_training(&stream, &options, &x, &weight, states, &mut y, &mut saved)?;
            assert_eq!(last.to_vec()?, first.to_vec()?);
            let states = RnnStates::new();
            rnn_backward(
                &stream,
                &options,
                &x,
                &weight,
                &saved,
                &y,
                states,
                &mut dx,
                &mut dweight,
            )?;
            assert_eq!((dx.to_vec()?, stream.download(&dweight)?), (vec![], vec![0.0; len]));
        }
        Ok(())
    });
}

#[test]
fn what_does_not_fit_is_refused_and_changes_nothing() {
    on_each_device(|device| {
        let (stream, good) = (device.new_stream()?, Rnn::new(RnnCell::Tanh, 2));
        let (x, weight) = (tensor::<f32>(&[1, 1, 3], &[1.0; 3]), stream.zeros(14)?);
        let (mut y, mut last) = (tensor(&[1, 1, 2], &[5.0; 2]), tensor(&[1, 1, 2], &[6.0; 2]));
        let mut check = |options: Rnn, states: RnnStates<'_, f32>, parts: &[&str]| {
            let outcome = rnn(&stream, &options, &x, &weight, states, &mut y);
            refused(outcome, ErrorKind::InvalidInput, &[parts, &["rnn: "]].concat());
        };
        check(good.with_bias(false), RnnStates::new(), &["`weight`", "[14]", "[10]"]);
        check(good.with_layers(0), RnnStates::new(), &["`layers` is 0"]);
        check(good.with_layers(usize::MAX), RnnStates::new(), &["too large"]);
        check(Rnn::new(RnnCell::Lstm, 1 << 40), RnnStates::new(), &["too large"]);
        check(good, RnnStates::new().with_cell_out(&mut last), &["only an LSTM", "Tanh"]);
        let states = RnnStates::new().with_hidden_in(&x).with_hidden_out(&mut last);
        check(good, states, &["`hidden_in`", "[1, 1, 3]", "[1, 1, 2]"]);
        refused(good.output_shape([4, 3]), ErrorKind::InvalidInput, &["[4, 3]", "3 dimensions"]);

        let (states, mut dweight) = (RnnStates::new(), stream.alloc(14)?);
        let outcome =
            rnn_backward(&stream, &good, &x, &weight, &weight, &y, states, &mut last, &mut dweight);
        refused(outcome, ErrorKind::InvalidInput, &["rnn_backward: `saved`", "[14]", "[4]"]);
        assert_eq!((y.to_vec()?, last.to_vec()?), (vec![5.0; 2], vec![6.0; 2]));
        Ok(())
    });
}
