//! The rows of attention, and of the layers that only transformers have.

use serde_json::json;
use warpline_bench::Result;
use warpline_ops::nn::{self, Attention, Norm, Rotary, Sampling};
use warpline_ops::{AnyFloat, SharedTensor, TensorViewMut};

use super::networks::{TRANSFORMERS, Transformer};
use super::row::{Arithmetic, Row, Task, input, labels, sizes, suffix, typed};
use super::sequences::tokens;
use super::{Draw, Kind};

pub const KINDS: &[Kind] = &[
    (6, |draw| Ok(typed!(attention(draw.storage(), draw, false)))),
    (4, |draw| Ok(typed!(attention(draw.storage(), draw, true)))),
    (4, |draw| typed!(cached_attention(draw.storage(), draw))),
    (8, |draw| Ok(typed!(norm(draw.storage(), draw, false)))),
    (6, |draw| Ok(typed!(norm(draw.storage(), draw, true)))),
    (2, |draw| typed!(embedding(draw.storage(), draw, false))),
    (2, |draw| typed!(embedding(draw.storage(), draw, true))),
    (2, |draw| typed!(rotary(draw.storage(), draw))),
    (3, |draw| Ok(typed!(sample(draw.storage(), draw)))),
];

fn any_model(draw: &mut Draw, wanted: fn(&Transformer) -> bool) -> Transformer {
    draw.pick(&Vec::from_iter(TRANSFORMERS.iter().copied().filter(wanted)))
}

/// The shapes of the queries and of the keys.
fn heads(model: Transformer, batch: usize, tokens: usize) -> [[usize; 4]; 2] {
    [model.heads, model.shared_heads].map(|heads| [batch, heads, tokens, model.width / model.heads])
}

fn attention<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw, training: bool) -> Row {
    let model @ Transformer { tokens, width, decodes: causal, .. } = draw.pick(TRANSFORMERS);
    let [q, k] = heads(model, draw.batch(tokens * width, 4 * tokens * tokens * width), tokens);
    let operation = if training { "attention_training + attention_backward" } else { "attention" };
    let mask = if causal { ", causal" } else { "" };
    let name = format!("{operation} {}: {}, {} key heads{mask}", model.name, sizes(&q), k[1]);
    let settings = json!({ "causal": causal, "training": training });
    let task = Task { settings, ..Task::new(name, arithmetic, "attention") };
    let (inputs, options) = ([q, k, k, q].map(input), Attention::new().with_causal(causal));
    if !training {
        return task.row::<T, 5>(&inputs, &[&q], move |stream, [q, k, v, _, y]| {
            nn::attention(stream, &options, q, k, v, y)
        });
    }
    task.row::<T, 8>(&inputs, &[&q, &k, &k, &q], move |stream, [q, k, v, dy, dq, dk, dv, y]| {
        let (q, k, v, shape) = (&*q, &*k, &*v, &q.shape()[..3]);
        let mut memory = stream.alloc::<T::Widened>(shape.iter().product())?;
        let mut statistics = TensorViewMut::new(memory.as_view_mut(), shape)?;
        nn::attention_training(stream, &options, q, k, v, (&mut *y, &mut statistics))?;
        nn::attention_backward(stream, &options, (q, k, v), (y, &statistics), dy, (dq, dk, dv))
    })
}

/// The new token fills the cache, so that PyTorch needs no mask.
fn cached_attention<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw) -> Result<Row> {
    let (model, len) = (any_model(draw, |model| model.decodes), draw.pick(&[128, 512, 1024]));
    let batch = draw.count(&[1, 4, 8, 32], len * model.width, 0);
    let ([q, k], [_, cache]) = (heads(model, batch, 1), heads(model, batch, len));
    let name = format!("attention_with_cache {}: {} over {}", model.name, sizes(&q), sizes(&cache));
    let lengths = SharedTensor::from_slice([batch], &vec![len as u32 - 1; batch])?;
    let (task, inputs) =
        (Task::new(name, arithmetic, "cached_attention"), [q, k, k, cache, cache].map(input));
    Ok(task.row::<T, 6>(&inputs, &[&q], move |stream, [q, k, v, keys, values, y]| {
        nn::attention_with_cache(stream, &Attention::new(), q, (k, v), (keys, values), &lengths, y)
    }))
}

fn norm<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw, backward: bool) -> Row {
    let model @ Transformer { width, is_classic, .. } = draw.pick(TRANSFORMERS);
    let (x, each) = ([tokens(draw, model, !backward, [width, 0]), width], [width]);
    let operation = if is_classic { "layer_norm" } else { "rms_norm" };
    let name = format!("{operation}{} {}: {}", suffix(backward), model.name, sizes(&x));
    let task =
        Task { settings: json!({ "has_bias": is_classic }), ..Task::new(name, arithmetic, "norm") };
    let (inputs, options) = ([input(x), input(each), input(each), input(x)], Norm::new());
    if !backward {
        return task.row::<T, 4>(&inputs[..3], &[&x], move |stream, [x, weight, bias, y]| {
            match is_classic {
                true => nn::layer_norm(stream, &options, x, (weight, bias), y),
                false => nn::rms_norm(stream, &options, x, weight, y),
            }
        });
    }
    let task = Task { gradients: if is_classic { &[0, 1, 2] } else { &[0, 1] }, ..task };
    task.row::<T, 7>(
        &inputs,
        &[&x, &each, &each],
        move |stream, [x, weight, _, dy, dx, dweight, dbias]| match is_classic {
            true => nn::layer_norm_backward(stream, &options, x, weight, dy, (dx, dweight, dbias)),
            false => nn::rms_norm_backward(stream, &options, x, weight, dy, (dx, dweight)),
        },
    )
}

fn embedding<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw, backward: bool) -> Result<Row> {
    let model @ Transformer { width, classes, .. } = any_model(draw, |model| model.classes > 1000);
    let rows = tokens(draw, model, !backward, [width, 0]);
    let (table, y, indices) = ([classes, width], [rows, width], labels(rows, classes)?);
    let name = format!("embedding{} {}: {rows} of {}", suffix(backward), model.name, sizes(&table));
    let task =
        Task { settings: json!({ "rows": rows }), ..Task::new(name, arithmetic, "embedding") };
    Ok(match backward {
        false => task.row::<T, 2>(&[input(table)], &[&y], move |stream, [table, y]| {
            nn::embedding(stream, table, &indices, y)
        }),
        true => Task { gradients: &[0], ..task }.row::<T, 3>(
            &[input(table), input(y)],
            &[&table],
            move |stream, [_, dy, dtable]| nn::embedding_backward(stream, &indices, dy, dtable),
        ),
    })
}

fn rotary<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw) -> Result<Row> {
    let model = any_model(draw, |model| !model.is_classic);
    let len = draw.pick(&[1, model.tokens]);
    let [x, _] = heads(model, draw.count(&[1, 4, 8, 32], len * model.width, 0), len);
    let positions = SharedTensor::from_slice([len], &Vec::from_iter(1..=len as u32))?;
    let task = Task::new(format!("rotary {}: {}", model.name, sizes(&x)), arithmetic, "rotary");
    Ok(task.row::<T, 2>(&[input(x)], &[&x], move |stream, [x, y]| {
        nn::rotary(stream, &Rotary::new(), x, &positions, y)
    }))
}

fn sample<T: AnyFloat>(arithmetic: Arithmetic, draw: &mut Draw) -> Row {
    let (model, rows) = (any_model(draw, |model| model.decodes), draw.pick(&[1, 8, 32]));
    let (how, options) = draw.pick(&[
        ("greedy", Sampling::greedy()),
        ("all", Sampling::new(1)),
        ("top 50", Sampling::new(1).with_top_k(50)),
        ("top 0.9", Sampling::new(1).with_top_p(0.9)),
    ]);
    let name = format!("sample {}: {rows}×{}, {how}", model.name, model.classes);
    let task = Task { settings: json!({ "how": how }), ..Task::new(name, arithmetic, "sample") };
    task.row::<T, 1>(
        &[input([rows, model.classes]).within(8.0, 0.0)],
        &[],
        move |stream, [logits]| nn::sample(stream, &options, logits, stream.alloc::<u32>(rows)?),
    )
}
