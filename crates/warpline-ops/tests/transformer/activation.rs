use warpline::{Result, Stream};
use warpline_ops::nn::{self, Activation, Conv2d, Epilogue};
use warpline_ops::{SharedTensor, fused, make};

use crate::support::Case;
use crate::{
    Real, assert_near, case, check, input, invalid, is_brief, is_thorough, on_each_stream,
    on_one_stream, tensor, zeros,
};

const FROM_OUTPUT: [Activation; 3] = [Activation::Sigmoid, Activation::Relu, Activation::Tanh];
const FROM_INPUT: [Activation; 3] = [Activation::Gelu, Activation::GeluTanh, Activation::Silu];

crate::for_each_type!(activations_in_a_closure_match_pytorch);

fn case_of(activation: Activation) -> Case<'static> {
    case(&format!("activation-{activation:?}-"))
}

fn activations_in_a_closure_match_pytorch<T: Real>(stream: &Stream) -> Result<()> {
    let mut ys = [(); 3].map(|()| SharedTensor::<T>::unshaped());
    let ([first, second, third], [a, b, c]) = (&mut ys, FROM_INPUT);
    let x = input::<T>(&case_of(a), "x");
    fused::map_many(stream, x, (first, second, third), |x| (a.of(x), b.of(x), c.of(x)))?;
    FROM_INPUT.into_iter().zip(&ys).for_each(|(it, y)| check(&case_of(it), "y", y));
    Ok(())
}

fn gradient_matches<T: Real>(stream: &Stream, activation: Activation) -> Result<()> {
    let case = case_of(activation);
    let (x, dy) = (input::<T>(&case, "x"), input(&case, "dy"));
    let dx = make(|dx| nn::activate_backward_from_input(stream, activation, &x, &dy, dx))?;
    check(&case, "dx", &dx);
    if is_thorough(stream.device()) {
        check(&case, "y", &make(|y| nn::activate(stream, activation, &x, y))?);
    }
    Ok(())
}

/// GPUs take a rough logistic function for these types.
#[test]
fn activations_of_each_16_bit_value_are_rounded_once() {
    fn run<T: Real>(stream: &Stream, from_bits: fn(u16) -> T) -> Result<()> {
        let all = (0..=u16::MAX).map(|bits| from_bits(bits).into());
        let x = Vec::from_iter(all.filter(|x: &f64| x.is_finite()));
        let inner = |x: f64| (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
        let definitions: [(_, &dyn Fn(f64) -> f64); 3] = [
            (Activation::Sigmoid, &|x| 1.0 / (1.0 + (-x).exp())),
            (Activation::Silu, &|x| x / (1.0 + (-x).exp())),
            (Activation::GeluTanh, &|x| x / 2.0 * (1.0 + inner(x).tanh())),
        ];
        definitions.into_iter().try_for_each(|(activation, definition)| {
            let y = make(|y| nn::activate(stream, activation, tensor::<T>(&[x.len()], &x), y))?;
            let expected = Vec::from_iter(x.iter().copied().map(definition));
            assert_near(&format!("{activation:?}"), &y, &expected, 1e-6);
            Ok(())
        })
    }
    crate::support::on_devices("a GPU, or WARPLINE_TEST_ALL", is_thorough, |device| {
        let stream = device.new_stream()?;
        run(&stream, half::f16::from_bits).and(run(&stream, half::bf16::from_bits))
    });
}

#[test]
fn gradients_from_the_input_match_pytorch() {
    on_each_stream(|stream| {
        if stream.device().is_checked() {
            FROM_INPUT.into_iter().try_for_each(|it| gradient_matches::<half::f16>(stream, it))?;
        }
        let all = FROM_INPUT.into_iter().chain(FROM_OUTPUT);
        for activation in all.filter(|_| is_thorough(stream.device())) {
            gradient_matches::<f32>(stream, activation)?;
            gradient_matches::<half::bf16>(stream, activation)?;
        }
        Ok(())
    });
}

#[test]
fn a_convolution_ends_in_gelu_or_silu() {
    on_each_stream(|stream| {
        let device = stream.device();
        if is_brief(device) || (device.is_checked() && !is_thorough(device)) {
            return Ok(());
        }
        for activation in FROM_INPUT {
            let (case, one) = (case_of(activation), tensor::<f32>(&[1; 4], &[1.0]));
            let x = tensor(&[1, 1, 5, 9], &case.array("x").1);
            let epilogue = Epilogue::new().with_activation(activation);
            let y = make(|y| nn::conv2d(stream, &Conv2d::new(), &x, &one, &epilogue, y))?;
            assert_near(&case.name, &y, &case.array("y").1, f32::NOISE);
        }
        Ok(())
    });
}

#[test]
fn gelu_and_silu_refuse_a_gradient_from_the_output() {
    on_one_stream(|stream| {
        let (y, advice) = (zeros(&[2]), "use `activate_backward_from_input`");
        for it in FROM_INPUT {
            let name = &format!("{it:?} does not");
            invalid(nn::activate_backward(stream, it, &y, &y, zeros(&[2])), &[name, advice]);
            invalid(nn::activate_backward_in_place(stream, it, &y, zeros(&[2])), &[name, advice]);
            let result = nn::activate_backward_from_input(stream, it, &y, zeros(&[]), zeros(&[2]));
            invalid(result, &["activate_backward_from_input: `dy`", "[2]"]);
        }
        Ok(())
    });
}
