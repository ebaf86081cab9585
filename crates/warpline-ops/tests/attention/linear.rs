//! `linear` in 16 bits, with few rows and with the epilogues that are fused.

use half::{bf16, f16};
use warpline::{Result, Stream};
use warpline_ops::nn::{self, Activation, Epilogue, InputNorm, Linear, Norm};
use warpline_ops::{Precision, SharedTensor, make};

use crate::support::{assert_close, cases};
use crate::{
    FIXTURE, Real, check, input, is_thorough, on_each_stream, on_quick_streams, tensor, values,
};

#[test]
fn a_layer_and_its_gradients_agree_with_pytorch() {
    fn run<T: Real>(stream: &Stream) -> Result<()> {
        let options = &Linear::new();
        for case in cases(FIXTURE, "linear") {
            let [x, weight, bias, residual, dy] =
                ["x", "weight", "bias", "residual", "dy"].map(|name| input::<T>(&case, name));
            let compare = |name, found: SharedTensor<T>| {
                check(&format!("{}.{name}", case.name), found, &case.array(name).1)
            };
            for (name, activation) in [
                ("gelu", Activation::Gelu),
                ("gelu_tanh", Activation::GeluTanh),
                ("silu", Activation::Silu),
            ] {
                let epilogue = Epilogue::new()
                    .with_bias(&bias)
                    .with_residual(&residual)
                    .with_activation(activation);
                compare(name, make(|y| nn::linear(stream, options, &x, &weight, &epilogue, y))?);
            }
            compare("dx", make(|dx| nn::linear_backward_input(stream, options, &weight, &dy, dx))?);
            compare(
                "dweight",
                make(|dweight| nn::linear_backward_weight(stream, options, &x, &dy, dweight))?,
            );
            compare("dbias", make(|dbias| nn::linear_backward_bias(stream, options, &dy, dbias))?);
        }
        Ok(())
    }
    on_quick_streams(|stream| {
        run::<bf16>(stream)?;
        if is_thorough(stream.device()) {
            run::<f16>(stream).and(run::<f32>(stream))
        } else {
            Ok(())
        }
    });
}

#[test]
fn the_gradient_of_a_16_bit_bias_is_rounded_once() {
    on_quick_streams(|stream| {
        // In `bf16`, a sum of ones would stop at 256.
        for shape @ [rows, outputs] in [[20_000, 8], [300, 3], [0, 2]] {
            let dy = Vec::from_iter((0..rows * outputs).map(|at| (at % outputs + 1) as f64));
            let dy = tensor::<bf16>(&shape, &dy);
            let dbias = make(|dbias| nn::linear_backward_bias(stream, &Linear::new(), &dy, dbias))?;
            let sums = (1..=outputs).map(|each| bf16::from_f64((each * rows) as f64));
            assert_eq!(dbias.to_vec()?, Vec::from_iter(sums), "{shape:?}");
        }
        Ok(())
    });
}

#[test]
fn every_way_to_compute_a_layer_agrees_with_loops() {
    fn run<T: Real>(
        stream: &Stream,
        [rows, inputs, outputs]: [usize; 3],
        precision: Precision,
    ) -> Result<()> {
        let shapes: [&[usize]; 4] =
            [&[rows, inputs], &[outputs, inputs], &[outputs], &[rows, outputs]];
        let [mut x, weight, bias, residual] =
            [0, 1, 2, 3].map(|index| values(index as u64, shapes[index]));
        x.iter_mut().for_each(|it| *it /= 64.0);
        if rows > 1 {
            x[0] = f64::NAN;
        }
        let expected = Vec::from_iter((0..rows * outputs).map(|at| {
            let terms = (0..inputs)
                .map(|i| x[at / outputs * inputs + i] * weight[at % outputs * inputs + i]);
            let sum = terms.sum::<f64>() + bias[at % outputs] + residual[at];
            if sum < 0.0 { 0.0 } else { sum }
        }));
        let [x, weight, bias, residual] = [(0, x), (1, weight), (2, bias), (3, residual)]
            .map(|(index, all)| tensor::<T>(shapes[index], &all));
        let epilogue = Epilogue::new()
            .with_bias(&bias)
            .with_residual(&residual)
            .with_activation(Activation::Relu);
        let by_columns = make(|to| warpline_ops::copy(stream, weight.view().transpose(0, 1)?, to))?;
        for weight in [weight.view(), by_columns.view().transpose(0, 1)?] {
            let y = make(|y| {
                nn::linear(
                    stream,
                    &Linear::new().with_precision(precision),
                    &x,
                    weight,
                    &epilogue,
                    y,
                )
            })?;
            assert_close(&format!("{shapes:?}"), &y.to_vec()?, &expected, T::TOLERANCE);
        }
        Ok(())
    }
    on_quick_streams(|stream| {
        let mut all = vec![[1, 2064, 70], [1, 16, 1], [9, 31, 7], [1, 0, 3]];
        if is_thorough(stream.device()) {
            all.extend([
                [2, 768, 301],
                [3, 48, 1000],
                [4, 20_000, 3],
                [1, 50, 50],
                [130, 256, 264],
                [5, 70_000, 2],
            ]);
        }
        all.into_iter().try_for_each(|sizes| {
            // TF32 holds these values.
            run::<f32>(stream, sizes, Precision::Full).and(run::<f32>(
                stream,
                sizes,
                Precision::Tf32,
            ))?;
            if is_thorough(stream.device()) {
                run::<f16>(stream, sizes, Precision::Full)
            } else {
                Ok(())
            }
        })
    });
}

#[test]
fn a_layer_with_a_norm_agrees_with_loops() {
    fn run<T: Real>(
        stream: &Stream,
        [rows, inputs, outputs]: [usize; 3],
        centered: bool,
    ) -> Result<()> {
        let shapes: [&[usize]; 4] = [&[rows, inputs], &[inputs], &[inputs], &[outputs, inputs]];
        let [mut x, scales, shifts, mut weight] =
            [0, 1, 2, 3].map(|index| values(index as u64, shapes[index]));
        x.iter_mut().for_each(|it| *it += 2.0);
        weight.iter_mut().for_each(|it| *it /= 128.0);
        let (count, share) = (inputs as f64, f64::from(centered));
        let mut expected = Vec::new();
        for row in x.chunks(inputs) {
            let mean = share * row.iter().sum::<f64>() / count;
            let spread =
                (row.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count + 0.5).sqrt();
            let normal = |i: usize| (row[i] - mean) / spread * scales[i] + share * shifts[i];
            expected.extend(
                weight
                    .chunks(inputs)
                    .map(|line| (0..inputs).map(|i| normal(i) * line[i]).sum::<f64>()),
            );
        }
        let [x, scales, shifts, weight] = [(0, x), (1, scales), (2, shifts), (3, weight)]
            .map(|(index, all)| tensor::<T>(shapes[index], &all));
        let options = Norm::new().with_epsilon(0.5);
        let norm = if centered {
            InputNorm::layer(options, &scales, &shifts)
        } else {
            InputNorm::rms(options, &scales)
        };
        let y = make(|y| {
            nn::norm_linear(stream, &Linear::new(), &x, &norm, &weight, &Epilogue::new(), y)
        })?;
        check(&format!("{shapes:?}"), y, &expected);
        Ok(())
    }
    on_each_stream(|stream| {
        let more: &[_] = if is_thorough(stream.device()) {
            &[[1, 16, 3], [1, 4096, 9], [1, 5000, 2], [3, 64, 5]]
        } else {
            &[]
        };
        for &sizes in [[1, 1200, 301]].iter().chain(more) {
            run::<f32>(stream, sizes, true).and(run::<bf16>(stream, sizes, false))?;
        }
        Ok(())
    });
}

/// On CUDA each of these layers starts before the last one has ended.
#[test]
fn a_chain_of_layers_in_a_graph_keeps_its_order() {
    on_quick_streams(|stream| {
        let side = if is_thorough(stream.device()) { 1024 } else { 16 };
        let shift = Vec::from_iter(
            (0..side * side).map(|at| f64::from((at / side + 1) % side == at % side)),
        );
        let (shift, ones) =
            (tensor::<f32>(&[side, side], &shift), tensor(&[side], &vec![1.0; side]));
        let mut a = tensor::<f32>(&[1, side], &Vec::from_iter((0..side).map(|it| it as f64)));
        let (mut b, epilogue) = (SharedTensor::new([1, side])?, Epilogue::new().with_bias(&ones));
        let graph = stream.record(|stream| {
            (0..10).try_for_each(|_| {
                nn::linear(stream, &Linear::new(), &a, &shift, &epilogue, &mut b)?;
                nn::linear(stream, &Linear::new(), &b, &shift, &epilogue, &mut a)
            })
        })?;
        (0..5).try_for_each(|_| stream.replay(&graph))?;
        assert_eq!(
            a.to_vec()?,
            Vec::from_iter((0..side).map(|at| ((at + 100) % side + 100) as f32))
        );
        Ok(())
    });
}
