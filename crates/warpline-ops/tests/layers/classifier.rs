use warpline::{ErrorKind, Result, Stream};
use warpline_ops::SharedTensor;
use warpline_ops::nn::{
    Activation, Epilogue, Linear, cross_entropy, cross_entropy_backward, linear,
    linear_backward_bias, linear_backward_input, linear_backward_weight,
};

use crate::support::{Number, assert_close, cases, is_opencl, on_each_device, refused, tensor};
use crate::{FIXTURES, on_each_stream_and_type};

fn check_linear<T: Number>(stream: &Stream) -> Result<()> {
    for case in cases(FIXTURES, "linear_") {
        let [x, weight, bias, dy] = ["x", "weight", "bias", "dy"].map(|name| case.input::<T>(name));
        let names = ["y", "fused", "dx", "dweight", "dbias"];
        let mut outputs = names.map(|name| case.output(name));
        let [y, fused, dx, dweight, dbias] = &mut outputs;
        let (options, biased) = (Linear::new(), Epilogue::new().with_bias(&bias));
        let unbiased = Epilogue::new().with_residual(&dy).with_activation(Activation::Relu);
        let all = |stream: &Stream| {
            linear(stream, &options, &x, &weight, &biased, y)?;
            linear(stream, &options, &x, &weight, &unbiased, fused)?;
            linear_backward_input(stream, &options, &weight, &dy, dx)?;
            linear_backward_weight(stream, &options, &x, &dy, dweight)?;
            linear_backward_bias(stream, &options, &dy, dbias)
        };
        // A graph does without CLBlast, which compiles for a long time on PoCL.
        match is_opencl(stream.device()) {
            true => stream.replay(&stream.record(all)?)?,
            false => all(stream)?,
        }
        names.iter().zip(&outputs).for_each(|(name, found)| case.check(name, found));
    }
    Ok(())
}

#[test]
fn the_linear_layer_and_its_gradients_match_pytorch() {
    on_each_stream_and_type(check_linear::<f32>, check_linear::<f64>);
}

fn check_loss<T: Number>(stream: &Stream) -> Result<()> {
    for case in cases(FIXTURES, "cross_entropy_") {
        let labels: Vec<u64> = serde_json::from_value(case.settings["labels"].clone()).unwrap();
        let (logits, labels) = (case.input::<T>("logits"), stream.upload(&labels)?);
        let (mut loss, mut dlogits) = (case.output("loss"), case.output("dlogits"));
        cross_entropy(stream, &logits, &labels, &mut loss)?;
        cross_entropy_backward(stream, &logits, &labels, &mut dlogits)?;
        case.check("loss", &loss);
        case.check("dlogits", &dlogits);
    }
    Ok(())
}

#[test]
fn cross_entropy_and_its_gradient_match_pytorch() {
    on_each_stream_and_type(check_loss::<f32>, check_loss::<f64>);
}

#[test]
fn a_label_that_is_no_class_gives_nan() {
    on_each_device(|device| {
        let (stream, logits) = (device.new_stream()?, tensor::<f32>(&[2, 2], &[0.0; 4]));
        for label in [2, 1 << 32, u64::MAX] {
            let labels = stream.upload(&[label, 1])?;
            let (mut loss, mut dlogits) = (SharedTensor::new([1])?, SharedTensor::new([2, 2])?);
            cross_entropy(&stream, &logits, &labels, &mut loss)?;
            cross_entropy_backward(&stream, &logits, &labels, &mut dlogits)?;
            assert!(loss.to_vec()?[0].is_nan());
            assert_close("dlogits", &dlogits.to_vec()?, &[f64::NAN, f64::NAN, 0.25, -0.25], 1e-6);
        }
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_agree_are_refused() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (x, weight) = (tensor::<f32>(&[2, 3], &[1.0; 6]), tensor(&[2, 2], &[1.0; 4]));
        let (options, biased) = (Linear::new(), Epilogue::new().with_bias(&x));
        let mut y = tensor(&[2, 2], &[7.0; 4]);
        let (two, three) = (stream.zeros::<u64>(2)?, stream.zeros::<u64>(3)?);
        for (result, parts) in [
            (
                linear(&stream, &options, &x, &weight, &Epilogue::new(), &mut y),
                ["linear: `x`", "[2, 3]", "[2, 2]"],
            ),
            (
                linear(&stream, &options, &weight, &weight, &biased, &mut y),
                ["`bias`", "[2, 3]", "[2]"],
            ),
            (
                linear_backward_input(&stream, &options, &weight, &x, &mut y),
                ["`dy`", "[2, 3]", "[2, 2]"],
            ),
            (
                linear_backward_weight(&stream, &options, &x, &weight, &mut y),
                ["`dweight`", "[2, 3]", "[2, 2]"],
            ),
            (linear_backward_bias(&stream, &options, &x, &mut y), ["`dbias`", "[2, 2]", "[3]"]),
            (cross_entropy(&stream, &x, &three, &mut y), ["`labels`", "[3]", "[2]"]),
            (cross_entropy(&stream, &x, &two, &mut y), ["`loss`", "[2, 2]", "[1]"]),
            (cross_entropy_backward(&stream, &x, &two, &mut y), ["`dlogits`", "[2, 2]", "[2, 3]"]),
        ] {
            refused(result, ErrorKind::InvalidInput, &parts);
        }
        assert_eq!(y.to_vec()?, [7.0; 4]);
        Ok(())
    });
}
