//! The results and gradients of attention without a cache.

use half::{bf16, f16};
use warpline::{Result, Stream};
use warpline_ops::nn::{self, Attention};
use warpline_ops::{SharedTensor, Tensor, TensorView, make};

use crate::scalar::Task;
use crate::support::{self, cases, unless_loops_are_short};
use crate::{
    FIXTURE, Real, check, input, is_thorough, on_each_stream, on_quick_streams, tensor, values,
};

const RESULTS: [&str; 4] = ["y", "dq", "dk", "dv"];

fn train<T: Real>(
    stream: &Stream,
    options: &Attention,
    [q, k, v, dy]: [TensorView<'_, T>; 4],
) -> Result<[SharedTensor<T>; 4]> {
    let ([mut y, mut dq, mut dk, mut dv], mut statistics) =
        (RESULTS.map(|_| SharedTensor::unshaped()), SharedTensor::unshaped());
    nn::attention_training(stream, options, &q, &k, &v, (&mut y, &mut statistics))?;
    nn::attention_backward(
        stream,
        options,
        (q, k, v),
        (&y, &statistics),
        dy,
        (&mut dq, &mut dk, &mut dv),
    )?;
    Ok([y, dq, dk, dv])
}

fn tensors<T: Real>(task: &Task, inputs: &[Vec<f64>; 4]) -> [SharedTensor<T>; 4] {
    [0, 1, 2, 3].map(|index| tensor(&task.shapes()[index], &inputs[index]))
}

/// A gradient's roundings grow with its terms, which may cancel, so they are held against its largest value.
#[track_caller]
fn check_all<T: Real>(what: &str, found: &[SharedTensor<T>; 4], expected: &[Vec<f64>; 4]) {
    for ((name, found), expected) in RESULTS.iter().zip(found).zip(expected) {
        let largest = expected.iter().fold(0f64, |most, it| most.max(it.abs()));
        let [found, expected] =
            [found.to_vec().unwrap().into_iter().map(Into::into).collect(), expected.clone()]
                .map(|all| Vec::from_iter(all.iter().map(|it| it / largest.max(1e-3))));
        let what = format!("{name} of {what} in {}", std::any::type_name::<T>());
        support::assert_close(&what, &found, &expected, T::TOLERANCE);
    }
}

fn agrees_with_loops<T: Real>(stream: &Stream, task: Task) -> Result<()> {
    let inputs = task.inputs();
    let given = tensors::<T>(&task, &inputs);
    unless_loops_are_short(
        train(stream, &task.options(), given.each_ref().map(Tensor::as_tensor)).map(|found| {
            check_all(&format!("{task:?}"), &found, &task.results(&inputs));
        }),
    )
}

#[test]
fn attention_and_its_gradients_agree_with_pytorch() {
    fn run<T: Real>(stream: &Stream) -> Result<()> {
        for case in cases(FIXTURE, "attention") {
            let options = Attention::new().with_causal(case.settings["causal"] == true);
            let options =
                case.settings["scale"].as_f64().map_or(options, |scale| options.with_scale(scale));
            let [q, k, v, dy] = ["q", "k", "v", "dy"].map(|name| input::<T>(&case, name));
            let found = train(stream, &options, [&q, &k, &v, &dy].map(SharedTensor::view))?;
            check_all(&case.name, &found, &RESULTS.map(|name| case.array(name).1));
            check(
                &case.name,
                make(|y| nn::attention(stream, &options, &q, &k, &v, y))?,
                &case.array("y").1,
            );
        }
        Ok(())
    }
    on_each_stream(|stream| {
        run::<f32>(stream).and(run::<bf16>(stream))?;
        if is_thorough(stream.device()) {
            run::<f16>(stream)?;
        }
        if is_thorough(stream.device()) && support::has_f64(stream.device()) {
            run::<f64>(stream)
        } else {
            Ok(())
        }
    });
}

#[test]
fn tiles_may_end_anywhere() {
    on_quick_streams(|stream| {
        for task in
            [Task::new(1, [3, 1], [47, 131], 8, true), Task::new(2, [2, 2], [70, 65], 8, false)]
        {
            agrees_with_loops::<f32>(stream, task).and(agrees_with_loops::<bf16>(stream, task))?;
        }
        Ok(())
    });
}

#[test]
fn heads_may_have_any_size() {
    on_quick_streams(|stream| {
        let sizes: &[usize] = if is_thorough(stream.device()) {
            &[1, 5, 24, 40, 64, 80, 128, 256, 257, 512]
        } else {
            &[5]
        };
        for &size in sizes {
            let task = Task::new(1, [2, 1], [67, 70], size, size % 16 == 8);
            agrees_with_loops::<f16>(stream, task)?;
            if is_thorough(stream.device()) {
                agrees_with_loops::<f32>(stream, task)?;
            }
        }
        Ok(())
    });
}

#[test]
fn long_rows_of_keys_are_split_and_stay_accurate() {
    on_quick_streams(|stream| {
        // All scores are equal, so the roundings of a plain sum would not cancel.
        let keys = if support::runs_ptx(stream.device()) && !is_thorough(stream.device()) {
            9000
        } else {
            300_000
        };
        let (k, v) = (tensor::<f32>(&[8], &[0.5; 8]), tensor::<f32>(&[8], &[1.1; 8]));
        let (k, v) = (k.view().broadcast([1, 1, keys, 8])?, v.view().broadcast([1, 1, keys, 8])?);
        let q = tensor::<f32>(&[1, 1, 7, 8], &values(1, &[56]));
        let y = make(|y| nn::attention(stream, &Attention::new(), &q, k, v, y))?;
        support::assert_close("y", &y.to_vec()?, &[1.1; 56], 5e-5);
        agrees_with_loops::<f32>(stream, Task::new(1, [1, 1], [5, 8500], 8, true))
    });
}

#[test]
fn views_give_the_results_of_their_copies() {
    on_quick_streams(|stream| {
        // The layout of a layer that makes `q`, `k` and `v` in one product, at an aligned place and another.
        for skipped in [0, 1] {
            let all = tensor::<f32>(
                &[skipped + 2 * 9 * 4 * 2 * 8],
                &values(5, &[skipped + 2 * 9 * 4 * 2 * 8]),
            );
            let all = all.view().narrow(0, skipped..)?.into_shape([2, 9, 4, 2, 8])?;
            let mut views = [0, 1, 2, 3]
                .map(|index| all.clone().select(2, index).unwrap().transpose(1, 2).unwrap());
            views[2] = views[2].clone().flip(3)?;
            let task = Task::new(2, [2, 2], [9, 9], 8, true);
            let inputs = views
                .each_ref()
                .map(|view| view.to_vec().unwrap().into_iter().map(f64::from).collect());
            let expected = task.results(&inputs);
            let mut y = SharedTensor::new([2, 9, 2, 8])?;
            nn::attention(
                stream,
                &task.options(),
                &views[0],
                &views[1],
                &views[2],
                y.view_mut().transpose(1, 2)?,
            )?;
            check("y", y.view().transpose(1, 2)?, &expected[0]);
            check_all("views", &train(stream, &task.options(), views)?, &expected);
            if !is_thorough(stream.device()) {
                break;
            }
        }
        Ok(())
    });
}

#[test]
fn large_scores_do_not_overflow_and_nan_reaches_only_its_query() {
    on_quick_streams(|stream| {
        let q = [[300.0; 8], [-300.0; 8], [f64::NAN; 8], [0.0; 8], [0.0; 8]].concat();
        let (k, v) = ([[300.0; 8], [-300.0; 8]].concat(), [[1.0; 8], [3.0; 8]].concat());
        let [q, k, v] = [q, k, v].map(|all| tensor::<f32>(&[1, 1, all.len() / 8, 8], &all));
        let y = make(|y| nn::attention(stream, &Attention::new(), &q, &k, &v, y))?;
        check("y", y, &[[1.0; 8], [3.0; 8], [f64::NAN; 8], [2.0; 8], [2.0; 8]].concat());
        Ok(())
    });
}

#[test]
fn no_keys_give_zeros_and_no_queries_give_gradients_of_zero() {
    on_each_stream(|stream| {
        for tokens in [[3, 0], [0, 3]] {
            let task = Task::new(1, [2, 1], tokens, 8, false);
            let given = tensors::<f32>(&task, &task.inputs());
            let found = train(stream, &task.options(), given.each_ref().map(Tensor::as_tensor))?;
            for (found, like) in found.iter().zip([0, 0, 1, 2]) {
                assert_eq!(found.shape(), task.shapes()[like]);
                check("a result", found, &vec![0.0; found.len()]);
            }
        }
        Ok(())
    });
}

/// These are too large for plain loops. The kernels for `f64`, which the other tests confirm, stand in.
#[test]
fn large_problems_agree_with_f64_in_a_graph_too() {
    fn run<T: Real>(
        stream: &Stream,
        task: Task,
        inputs: &[Vec<f64>; 4],
        expected: &[Vec<f64>; 4],
    ) -> Result<()> {
        let given = tensors::<T>(&task, inputs);
        let views = || given.each_ref().map(Tensor::as_tensor);
        for repeatable in [false, true] {
            let (options, mut found) = (task.options().with_repeatable(repeatable), None);
            let graph = stream
                .record(|stream| train(stream, &options, views()).map(|it| found = Some(it)))?;
            stream.replay(&graph).and(stream.replay(&graph))?;
            let (found, again) = (found.unwrap(), train(stream, &options, views())?);
            check_all(&format!("{task:?}, {options:?}"), &found, expected);
            check_all(&format!("{task:?}, {options:?}"), &again, expected);
            let bits = |it: &SharedTensor<T>| {
                Vec::from_iter(it.to_vec().unwrap().into_iter().map(|it| it.into().to_bits()))
            };
            assert!(!repeatable || found.iter().zip(&again).all(|(a, b)| bits(a) == bits(b)));
        }
        Ok(())
    }
    let is_gpu =
        |device: &warpline::Device| support::is_cuda(device) && !support::is_simulated(device);
    support::on_devices("a CUDA GPU", is_gpu, |device| {
        let stream = &device.new_stream()?;
        for task in [
            Task::new(4, [16, 4], [1024, 1024], 64, true),
            Task::new(2, [12, 12], [197, 1000], 128, false),
            Task::new(3, [8, 8], [333, 333], 80, true),
        ] {
            let inputs = task.inputs();
            let wide = train(
                stream,
                &task.options(),
                tensors::<f64>(&task, &inputs).each_ref().map(Tensor::as_tensor),
            )?;
            let expected = wide.map(|it| it.to_vec().unwrap());
            run::<bf16>(stream, task, &inputs, &expected)?;
            run::<f16>(stream, task, &inputs, &expected)
                .and(run::<f32>(stream, task, &inputs, &expected))?;
        }
        Ok(())
    });
}
