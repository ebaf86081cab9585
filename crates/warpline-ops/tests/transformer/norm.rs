use warpline::{Result, Stream};
use warpline_ops::nn::{self, Norm};
use warpline_ops::{SharedTensor, Tensor, make};

use crate::{
    Real, assert_near, case, check, coarse, input, invalid, is_thorough, on_one_stream, tensor,
    zeros,
};

crate::for_each_type! {
    norms_and_their_gradients_match_pytorch,
    norms_of_many_shapes_match_loops,
    a_large_mean_costs_no_accuracy,
    a_replay_normalises_new_values_and_repeats_its_bits,
}

/// `y`, `dx`, `dweight` and, given a bias, `dbias`. With none, it is an RMS norm.
fn run<T: Real>(
    stream: &Stream,
    options: &Norm,
    x: impl Tensor<Element = T>,
    [weight, dy]: [&SharedTensor<T>; 2],
    bias: Option<&SharedTensor<T>>,
) -> Result<Vec<SharedTensor<T>>> {
    let [mut y, mut dx, mut dweight, mut dbias] = [(); 4].map(|()| SharedTensor::unshaped());
    let Some(bias) = bias else {
        nn::rms_norm(stream, options, &x, weight, &mut y)?;
        nn::rms_norm_backward(stream, options, &x, weight, dy, (&mut dx, &mut dweight))?;
        return Ok(vec![y, dx, dweight]);
    };
    nn::layer_norm(stream, options, &x, (weight, bias), &mut y)?;
    nn::layer_norm_backward(stream, options, &x, weight, dy, (&mut dx, &mut dweight, &mut dbias))?;
    Ok(vec![y, dx, dweight, dbias])
}

const RESULTS: [&str; 4] = ["y", "dx", "dweight", "dbias"];

fn norms_and_their_gradients_match_pytorch<T: Real>(stream: &Stream) -> Result<()> {
    for (name, options) in
        [("layer_norm", Norm::new()), ("rms_norm", Norm::new().with_epsilon(0.25))]
    {
        let case = case(name);
        let [x, weight, dy] = ["x", "weight", "dy"].map(|it| input::<T>(&case, it));
        let bias = case.has("bias").then(|| input(&case, "bias"));
        let results = run(stream, &options, x, [&weight, &dy], bias.as_ref())?;
        RESULTS.iter().zip(&results).for_each(|(name, found)| check(&case, name, found));
    }
    Ok(())
}

/// What [`run`] gives, by the chain rule through the mean and the variance.
fn by_loops([x, weight, dy]: [&[f64]; 3], bias: Option<&[f64]>) -> [Vec<f64>; 4] {
    let (len, centering) = (weight.len(), f64::from(u8::from(bias.is_some())));
    let [mut y, mut dx, mut dweight, mut dbias] = [0, 0, len, len].map(|len| vec![0.0; len]);
    let average = |term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>() / len as f64;
    for (x, dy) in x.chunks(len).zip(dy.chunks(len)) {
        let mean = centering * average(&|i| x[i]);
        let deviation = (average(&|i| (x[i] - mean).powi(2)) + 1e-5).sqrt();
        let dvariance = average(&|i| -dy[i] * weight[i] * (x[i] - mean)) / deviation.powi(3);
        let dmean = centering * average(&|i| -dy[i] * weight[i]) / deviation;
        for i in 0..len {
            y.push((x[i] - mean) / deviation * weight[i] + bias.map_or(0.0, |bias| bias[i]));
            dx.push(dy[i] * weight[i] / deviation + dvariance * (x[i] - mean) + dmean);
            dweight[i] += dy[i] * (x[i] - mean) / deviation;
            dbias[i] += dy[i];
        }
    }
    [y, dx, dweight, dbias]
}

/// `x` starts `offset` elements into its memory.
fn compare<T: Real>(
    stream: &Stream,
    x: &[f64],
    [len, offset]: [usize; 2],
    centered: bool,
) -> Result<()> {
    let (shape, dy) = ([x.len() / len, len], coarse(1, x.len()));
    let (weight, bias) = (coarse(2, len), centered.then(|| coarse(3, len)));
    let padded = tensor::<T>(&[offset + x.len()], &[&vec![f64::NAN; offset], x].concat());
    let view = padded.view().narrow(0, offset..)?.into_shape(shape)?;
    let (inputs, on_device) = (
        [&tensor(&[len], &weight), &tensor(&shape, &dy)],
        bias.as_ref().map(|it| tensor(&[len], it)),
    );
    let results = run(stream, &Norm::new(), view, inputs, on_device.as_ref())?;
    let expected = by_loops([x, &weight, &dy], bias.as_deref());
    for (at, found) in results.iter().enumerate() {
        let terms = if at < 2 { 1.0 } else { shape[0] as f64 };
        let what = format!("{} of {shape:?}, centered: {centered}", RESULTS[at]);
        assert_near(&what, found, &expected[at], 4.0 * T::NOISE * terms.sqrt());
    }
    Ok(())
}

fn norms_of_many_shapes_match_loops<T: Real>(stream: &Stream) -> Result<()> {
    let (device, of) = (stream.device(), |len| coarse(0, len));
    let is_thorough = is_thorough(device);
    let mut shapes = vec![[300, 64, 0], [19, 771, 0]];
    if is_thorough || !device.is_checked() {
        shapes.extend([
            [5, 1, 0],
            [1, 768, 0],
            [3, 768, 1],
            [70, 4096, 0],
            [3, 16_391, 0],
            [2, 32_776, 0],
        ]);
    }
    if is_thorough && !device.is_checked() {
        shapes.extend([
            [20_000, 64, 0],
            [700, 1600, 0],
            [600, 1001, 0],
            [3, 12_288, 0],
            [150, 8200, 0],
        ]);
    }
    for [rows, len, offset] in shapes {
        compare::<T>(stream, &of(rows * len), [len, offset], true)?;
        if is_thorough || len == 64 {
            compare::<T>(stream, &of(rows * len), [len, offset], false)?;
        }
    }
    Ok(())
}

fn a_large_mean_costs_no_accuracy<T: Real>(stream: &Stream) -> Result<()> {
    // The values are a few units in the last place apart, and their mean is none that the type has.
    let mean = (0.25 / T::ROUNDING).min(2f64.powi(22));
    let x = Vec::from_iter(coarse(4, 3 * 32).iter().map(|it| mean + (2.0 * it).round()));
    compare::<T>(stream, &x, [32, 0], true)?;

    let (same, bias) = (tensor::<T>(&[24], &[mean / 3.0; 24]), coarse(5, 24));
    let y =
        make(|y| nn::layer_norm(stream, &Norm::new(), &same, (&same, tensor(&[24], &bias)), y))?;
    assert_near("a row of equal values", &y, &bias, 0.0);
    Ok(())
}

fn a_replay_normalises_new_values_and_repeats_its_bits<T: Real>(stream: &Stream) -> Result<()> {
    let case = case("layer_norm");
    let [new, weight, bias, dy] = ["x", "weight", "bias", "dy"].map(|it| input::<T>(&case, it));
    let (mut x, mut results) = (input::<T>(&case, "dy"), Vec::new());
    let graph = stream.record(|stream| {
        run(stream, &Norm::new(), &x, [&weight, &dy], Some(&bias)).map(|all| results = all)
    })?;
    stream.replay(&graph)?;
    warpline_ops::copy(stream, &new, &mut x)?;
    stream.replay(&graph)?;
    let live = run(stream, &Norm::new(), &new, [&weight, &dy], Some(&bias))?;
    for ((name, replayed), live) in RESULTS.iter().zip(&results).zip(live) {
        check(&case, name, replayed);
        assert!(
            replayed
                .to_vec()?
                .into_iter()
                .map(T::into)
                .eq(live.to_vec()?.into_iter().map(Into::<f64>::into))
        );
    }
    Ok(())
}

#[test]
fn no_rows_give_gradients_of_zero() {
    on_one_stream(|stream| {
        for shape @ [_, len] in [[0, 3], [3, 0]] {
            let (x, row) = (zeros(&shape), zeros(&[len]));
            let results = run(stream, &Norm::new(), &x, [&row, &x], Some(&row))?;
            assert_eq!((results[0].shape(), results[1].shape()), (&shape[..], &shape[..]));
            assert_eq!(
                [results[2].to_vec()?, results[3].to_vec()?],
                [vec![0.0; len], vec![0.0; len]]
            );
        }
        Ok(())
    });
}

#[test]
fn norms_refuse_bad_settings_and_shapes() {
    on_one_stream(|stream| {
        let (x, row, other, norm) = (zeros(&[2, 3]), zeros(&[3]), zeros(&[2]), &Norm::new());
        let rms = |norm, x, weight| make(|y| nn::rms_norm(stream, norm, x, weight, y));
        let (negative, nan) = (norm.with_epsilon(-1.0), norm.with_epsilon(f64::NAN));
        invalid(rms(&negative, &x, &row), &["rms_norm: epsilon is -1"]);
        invalid(rms(&nan, &x, &row), &["epsilon is NaN"]);
        invalid(rms(norm, &x, &other), &["`weight`", "[2]", "[3]"]);
        invalid(rms(norm, &zeros(&[]), &row), &["`x` has the shape []"]);
        let result = nn::layer_norm(stream, norm, &x, (&row, &other), zeros(&[2, 3]));
        invalid(result, &["layer_norm: `bias`"]);
        invalid(nn::layer_norm(stream, norm, &x, (&row, &row), zeros(&[3, 2])), &["`y`", "[3, 2]"]);
        let mut dx = SharedTensor::unshaped();
        let result = nn::rms_norm_backward(stream, norm, &x, &row, &row, (&mut dx, zeros(&[3])));
        invalid(result, &["rms_norm_backward: `dy`"]);
        let gradients = (&mut dx, zeros(&[3]), zeros(&[2]));
        invalid(nn::layer_norm_backward(stream, norm, &x, &row, &x, gradients), &["`dbias`"]);
        // The refusals have not given it a shape.
        warpline_ops::copy(stream, &other, &mut dx)
    });
}
