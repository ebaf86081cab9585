//! Attention over a cache whose lengths are on the device.

use half::bf16;
use warpline::{Result, Stream};
use warpline_ops::{SharedTensor, Tensor, copy, fused, make, nn};

use crate::scalar::Task;
use crate::{Real, check, is_thorough, on_each_stream, on_quick_streams, support, tensor};

/// Feeds a prompt in two pieces, and the other tokens by replays of one graph.
fn decode<T: Real>(stream: &Stream, task: Task, capacity: usize) -> Result<()> {
    let (inputs, shapes, tokens) = (task.inputs(), task.shapes(), task.tokens[0]);
    let [q, k, v] = [0, 1, 2].map(|index| tensor::<T>(&shapes[index], &inputs[index]));
    let shape = [task.batch, task.heads[1], capacity, task.size];
    let [mut keys, mut values] =
        [(); 2].map(|()| tensor::<T>(&shape, &vec![f64::NAN; shape.iter().product()]));
    let (mut lengths, mut y) =
        (stream.zeros::<u32>(task.batch)?, SharedTensor::<T>::zeros(stream, shapes[0])?);
    let mut step = |stream: &Stream, [q, k, v]: &[SharedTensor<T>; 3]| {
        let caches = (&mut keys, &mut values);
        let y = make(|y| {
            nn::attention_with_cache(stream, &task.options(), q, (k, v), caches, &lengths, y)
        })?;
        let count = q.shape()[2] as u32;
        fused::map_in_place(stream, (), &mut lengths, |length| length + count).map(|()| y)
    };
    let piece = |range: std::ops::Range<usize>| {
        [&q, &k, &v]
            .map(|all| make(|to| copy(stream, all.view().narrow(2, range.clone())?, to)).unwrap())
    };
    for range in [0..5, 5..tokens - 3] {
        copy(stream, step(stream, &piece(range.clone()))?, y.view_mut().narrow(2, range)?)?;
    }
    let (mut next, mut result) = (piece(0..1), None);
    let graph = stream.record(|stream| step(stream, &next).map(|y| result = Some(y)))?;
    for at in tokens - 3..tokens {
        piece(at..at + 1)
            .iter()
            .zip(&mut next)
            .try_for_each(|(from, to)| copy(stream, from, to))?;
        stream.replay(&graph)?;
        copy(stream, result.as_ref().unwrap(), y.view_mut().narrow(2, at..=at)?)?;
    }
    check(&format!("{task:?}"), &y, &task.results(&inputs)[0]);
    for (cache, stored) in [(&keys, &inputs[1]), (&values, &inputs[2])] {
        check("a cache", cache.view().narrow(2, ..tokens)?, stored);
        let rest = cache.view().narrow(2, tokens..)?;
        check("the rest of a cache", &rest, &vec![f64::NAN; rest.len()]);
    }
    Ok(())
}

#[test]
fn decoding_in_a_graph_gives_the_results_of_the_whole_sequence() {
    on_quick_streams(|stream| {
        decode::<f32>(stream, Task::new(2, [2, 1], [75, 75], 8, true), 75)?;
        decode::<f32>(stream, Task::new(1, [2, 1], [20, 20], 8, true), 9000)?;
        if support::runs_ptx(stream.device()) {
            decode::<bf16>(stream, Task::new(2, [4, 1], [90, 90], 8, true), 9000)?;
        }
        if is_thorough(stream.device()) {
            decode::<bf16>(stream, Task::new(1, [9, 3], [300, 300], 64, true), 4096)?;
            decode::<bf16>(stream, Task::new(20, [8, 2], [12, 12], 128, true), 16)?;
            decode::<bf16>(stream, Task::new(20, [8, 1], [12, 12], 128, true), 2000)?;
        }
        Ok(())
    });
}

#[test]
fn each_sequence_has_its_own_length_and_one_without_room_gets_nan() {
    on_each_stream(|stream| {
        let [mut keys, mut values] = [(); 2].map(|()| tensor::<f32>(&[4, 1, 3, 8], &[0.0; 96]));
        let (q, new) =
            (tensor::<f32>(&[4, 2, 1, 8], &[0.0; 64]), tensor::<f32>(&[4, 1, 1, 8], &[6.0; 32]));
        let (lengths, caches) = (stream.upload(&[0, 2, 3, u32::MAX])?, (&mut keys, &mut values));
        let y = make(|y| {
            nn::attention_with_cache(
                stream,
                &nn::Attention::new(),
                &q,
                (&new, &new),
                caches,
                &lengths,
                y,
            )
        })?;
        check("y", &y, &[6.0, 2.0, f64::NAN, f64::NAN].map(|it| [it; 16]).concat());
        let stored = [6, 0, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0].map(|it| [f64::from(it); 8]).concat();
        [keys, values].iter().for_each(|cache| check("a cache", cache.as_tensor(), &stored));
        Ok(())
    });
}
