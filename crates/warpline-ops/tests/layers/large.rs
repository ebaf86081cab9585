//! Tensors that are large enough for packs, and for several blocks to share a sum.

use warpline::{CpuEngine, Device, DeviceKind, Result, Stream};
use warpline_ops::SharedTensor;
use warpline_ops::nn::{self, BatchNorm, Conv2d};

use crate::support::{assert_close, cpu_with, has_nvrtc, on_each_device, tensor, uniform};
use crate::{LAYOUTS, arranged};

/// Checks all shapes on a GPU or with `WARPLINE_TEST_ALL`. Otherwise the compiles take too long, so
/// only the PTX engine, which divides the work as an H100 does, checks the first.
fn for_shapes<S: Copy>(shapes: &[S], check: fn(&Stream, S) -> Result<()>) {
    let on = |device: &Device, few: usize| {
        let is_thorough = device.summary().kind != DeviceKind::Cpu
            || std::env::var_os("WARPLINE_TEST_ALL").is_some();
        let (stream, count) = (device.new_stream()?, if is_thorough { shapes.len() } else { few });
        shapes[..count].iter().try_for_each(|&shape| check(&stream, shape))
    };
    on_each_device(|device| on(device, 0));
    if has_nvrtc() {
        on(&cpu_with(CpuEngine::Ptx), 1).unwrap();
    }
}

fn check_channels(stream: &Stream, shape @ [rows, count, run]: [usize; 3]) -> Result<()> {
    let (len, terms) = (rows * count * run, (rows * run) as f64);
    let channel = |index: usize| index / run % count;
    let [x, dy] = [1, 2].map(|seed| {
        let values = uniform(seed, len).into_iter().enumerate();
        Vec::from_iter(values.map(|(i, it)| f64::from((it + (channel(i) % 5) as f64) as f32)))
    });
    let mean_of = |term: &dyn Fn(usize) -> f64| {
        let mut means = vec![0.0; count];
        (0..len).for_each(|i| means[channel(i)] += term(i) / terms);
        means
    };
    let (weight, bias, options) = (uniform(3, count), uniform(4, count), BatchNorm::new());
    let (mean, dy_mean) = (mean_of(&|i| x[i]), mean_of(&|i| dy[i]));
    let variance = mean_of(&|i| (x[i] - mean[channel(i)]).powi(2));
    let inverse = |i: usize| (variance[channel(i)] + options.epsilon).sqrt().recip();
    let normal = |i: usize| (x[i] - mean[channel(i)]) * inverse(i);
    let slope = mean_of(&|i| dy[i] * normal(i));
    let y = Vec::from_iter((0..len).map(|i| normal(i) * weight[channel(i)] + bias[channel(i)]));
    let rest = |i: usize| dy[i] - dy_mean[channel(i)] - normal(i) * slope[channel(i)];
    let dx = Vec::from_iter((0..len).map(|i| rest(i) * inverse(i) * weight[channel(i)]));

    for layout in LAYOUTS {
        let [x, dy, y, dx] =
            [&x, &dy, &y, &dx].map(|it| arranged(layout, (vec![rows, count, 1, run], it.clone())));
        let [x, dy] = [x, dy].map(|(shape, values)| tensor::<f32>(&shape, &values));
        let [weight, bias, mut a, mut b, mut c, mut d] =
            [&weight, &bias, &bias, &bias, &bias, &bias].map(|it| tensor(&[count], it));
        let (mut out, options) = (SharedTensor::new(x.shape())?, options.with_layout(layout));
        let check = |name: &str, found: &SharedTensor<f32>, divisor: f64, expected: &[f64]| {
            let found =
                Vec::from_iter(found.to_vec().unwrap().iter().map(|&it| f64::from(it) / divisor));
            assert_close(&format!("{name} of {shape:?} in {layout:?}"), &found, expected, 1e-5);
        };
        let (running, own) = ((&mut a, &mut b), (&mut c, &mut d));
        nn::batch_norm_training(stream, &options, &x, (&weight, &bias), running, own, &mut out)?;
        check("y", &out, 1.0, &y.1);
        check("mean", &c, 1.0, &mean);
        check("variance", &d, 1.0, &variance);
        let gradients = (&mut out, &mut a, &mut b);
        nn::batch_norm_training_backward(stream, &options, &x, &weight, (&c, &d), &dy, gradients)?;
        check("dx", &out, 1.0, &dx.1);
        check("dweight", &a, terms, &slope);
        check("dbias", &b, terms, &dy_mean);
        nn::batch_norm(stream, &options, &x, (&weight, &bias), (&c, &d), &mut out)?;
        check("fixed y", &out, 1.0, &y.1);
        nn::conv2d_backward_bias(stream, &Conv2d::new().with_layout(layout), &dy, &mut a)?;
        check("sums", &a, terms, &dy_mean);
    }
    Ok(())
}

#[test]
fn statistics_and_sums_of_channels_match_a_loop() {
    let shapes = [
        [5, 4, 3300],
        [2, 16, 4112],
        [5, 68, 36],
        [2, 2400, 4],
        [9, 7, 2501],
        [3, 150, 49],
        [7, 44, 1604],
    ];
    for_shapes(&shapes, check_channels);
}

fn check_loss(stream: &Stream, shape @ [rows, classes]: [usize; 2]) -> Result<()> {
    let logits = uniform(5, rows * classes);
    let labels = Vec::from_iter(
        (0..rows).map(|row| if row % 7 == 1 { -100 } else { (row * 7919 % classes) as i64 }),
    );
    let counted = labels.iter().filter(|&&label| label >= 0).count() as f64;
    let (mut loss, mut gradient) = (0.0, Vec::new());
    for (row, &label) in logits.chunks(classes).zip(&labels) {
        let sum: f64 = row.iter().map(|x| x.exp()).sum();
        loss += row.get(label as usize).map_or(0.0, |x| (sum.ln() - x) / counted);
        let each = row.iter().zip(0..).map(|(x, class)| x.exp() / sum - f64::from(class == label));
        gradient.extend(each.map(|it| if label < 0 { 0.0 } else { it * classes as f64 }));
    }
    let (logits, labels) = (tensor::<f32>(&shape, &logits), stream.upload(&labels)?);
    let (mut found, mut dlogits) = (SharedTensor::new([])?, SharedTensor::new(shape)?);
    nn::cross_entropy(stream, &logits, &labels, &mut found)?;
    assert_close("loss", &found.to_vec()?, &[loss], 1e-6);
    nn::cross_entropy_backward(stream, &logits, &labels, &mut dlogits)?;
    let scaled = dlogits.to_vec()?.into_iter().map(|it| f64::from(it) * counted * classes as f64);
    assert_close("dlogits", &Vec::from_iter(scaled), &gradient, 1e-5);
    Ok(())
}

#[test]
fn the_loss_of_many_rows_and_of_long_ones_matches_a_loop() {
    for_shapes(&[[9001, 3], [4100, 2], [4, 33_003], [33, 1000]], check_loss);
}
