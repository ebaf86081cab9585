use warpline::{Result, Stream};
use warpline_ops::nn::{self, Activation, Conv2d, Epilogue};
use warpline_ops::{SharedTensor, fused, make};

use crate::support::{Case, is_opencl};
use crate::{
    Real, assert_near, case, check, input, invalid, is_thorough, on_each_stream, on_one_stream,
    tensor, zeros,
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

#[test]
fn gradients_from_the_input_match_pytorch() {
    on_one_stream(|stream| {
        let mut some = FROM_INPUT.into_iter().chain([Activation::Sigmoid]);
        some.try_for_each(|it| gradient_matches::<half::f16>(stream, it))
    });
    on_each_stream(|stream| {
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
        if (device.is_checked() || is_opencl(device)) && !is_thorough(device) {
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
