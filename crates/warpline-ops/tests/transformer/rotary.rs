use warpline::{Result, Stream};
use warpline_ops::nn::{self, Rotary};
use warpline_ops::{SharedTensor, make};

use crate::{
    Real, assert_near, case, coarse, input, invalid, is_thorough, numbers, on_one_stream, tensor,
    zeros,
};

crate::for_each_type! {
    rotations_and_their_gradients_match_transformers,
    views_of_a_fused_buffer_turn_accurately_at_late_positions,
}

fn rotations_and_their_gradients_match_transformers<T: Real>(stream: &Stream) -> Result<()> {
    let positions = SharedTensor::from_slice([2, 3], &numbers("positions"))?;
    for (name, options) in [
        ("rotary-halves", Rotary::new().with_base(500.0)),
        ("rotary-interleaved", Rotary::new().with_interleaved(true)),
    ] {
        let case = case(name);
        let y = make(|y| nn::rotary(stream, &options, input::<T>(&case, "x"), &positions, y))?;
        assert_near(name, &y, &case.array("y").1, f32::NOISE);
        let mut dx = input::<T>(&case, "dy");
        nn::rotary_in_place(stream, &options.with_inverse(true), &positions, &mut dx)?;
        assert_near(name, &dx, &case.array("dx").1, f32::NOISE);
    }
    Ok(())
}

/// Turns the first `size` elements of a head.
fn turn(head: &mut [f64], options: &Rotary, size: usize, position: u32) {
    for pair in 0..size / 2 {
        let (i, j) =
            if options.interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + size / 2) };
        let angle = f64::from(position) / options.base.powf(2.0 * pair as f64 / size as f64);
        let (sine, cosine) = angle.sin_cos();
        (head[i], head[j]) = (head[i] * cosine - head[j] * sine, head[i] * sine + head[j] * cosine);
    }
}

/// The buffer is `[batch, tokens, 3, heads, room]`. Its keys are turned in place by a graph, and its
/// queries, with their heads reversed, into a cache. Only `size` of each head's elements take part.
fn compare<T: Real>(stream: &Stream, options: &Rotary, sizes: [usize; 5]) -> Result<()> {
    let [batch, tokens, heads, room, size] = sizes;
    let shape = [batch, tokens, 3, heads, room];
    let mut values = coarse(0, shape.iter().product());
    let mut fused = tensor::<T>(&shape, &values);
    let late = Vec::from_iter((0..tokens as u32).map(|token| 131_071 - 37 * token));
    let (mut positions, noise) = (stream.zeros::<u32>(tokens)?, T::NOISE.max(1e-10));

    let graph = stream.record(|stream| {
        let keys = fused.view_mut().select(2, 1)?.transpose(1, 2)?.narrow(3, ..size)?;
        nn::rotary_in_place(stream, options, &positions, keys)
    })?;
    assert_eq!(graph.to_dot().matches("rotate").count(), 1, "{}", graph.to_dot());
    stream.upload_into(&late, &mut positions)?;
    stream.replay(&graph)?;
    let mut cached = vec![7.0; batch * heads * (tokens + 1) * size];
    let mut cache = tensor::<T>(&[batch, heads, tokens + 1, size], &cached);
    let queries = fused.view().select(2, 0)?.transpose(1, 2)?.narrow(3, ..size)?.flip(1)?;
    nn::rotary(stream, options, queries, &positions, cache.view_mut().narrow(2, 1..)?)?;

    for (at, row) in values.chunks_mut(room).enumerate() {
        let (head, part, token) = (at % heads, at / heads % 3, at / heads / 3 % tokens);
        if part == 0 {
            let slot =
                (at / heads / 3 / tokens * heads + heads - 1 - head) * (tokens + 1) + token + 1;
            let to = &mut cached[slot * size..][..size];
            to.copy_from_slice(&row[..size]);
            turn(to, options, size, late[token]);
        } else if part == 1 {
            turn(row, options, size, late[token]);
        }
    }
    assert_near(&format!("the buffer of {sizes:?}"), &fused, &values, noise);
    assert_near(&format!("the cache of {sizes:?}"), &cache, &cached, noise);
    Ok(())
}

fn views_of_a_fused_buffer_turn_accurately_at_late_positions<T: Real>(
    stream: &Stream,
) -> Result<()> {
    let (device, halves) = (stream.device(), Rotary::new().with_base(1e5));
    // This many are moved in packs.
    let tokens = 4 * device.summary().compute_units + 1;
    let mut all = vec![[2, 3, 2, 7, 6], [2, tokens, 3, 64, 48]];
    if is_thorough(device) {
        all.extend([[1, 1, 9, 64, 64], [1, 2, 1, 600, 600], [2, tokens, 3, 65, 64]]);
    }
    for sizes in all {
        compare::<T>(stream, &halves, sizes)?;
        if is_thorough(device) || sizes[3] == 7 {
            compare::<T>(stream, &halves.with_interleaved(true), sizes)?;
        }
    }

    // The last axis has a stride too.
    let (mut values, positions) = (coarse(1, 8), stream.upload(&[5u32])?);
    let x = tensor::<T>(&[1, 1, 1, 8], &values);
    let y = make(|y| nn::rotary(stream, &halves, x.view().flip(3)?, &positions, y))?;
    values.reverse();
    turn(&mut values, &halves, 8, 5);
    assert_near("a reversed row", &y, &values, T::NOISE);
    Ok(())
}

#[test]
fn a_rotation_takes_empty_tensors_and_refuses_bad_settings_and_shapes() {
    on_one_stream(|stream| {
        let (positions, options) = (stream.zeros::<u32>(3)?, Rotary::new());
        let run = |options: Rotary, shape: &[usize]| {
            make(|y| nn::rotary(stream, &options, zeros(shape), &positions, y))
        };
        for shape in [[0, 1, 3, 2], [1, 0, 3, 2], [1, 1, 3, 0]] {
            assert_eq!(run(options, &shape)?.shape(), shape);
        }
        invalid(run(options.with_base(0.0), &[1, 1, 3, 2]), &["rotary: the base is 0"]);
        invalid(run(options.with_base(f64::NAN), &[1, 1, 3, 2]), &["the base is NaN"]);
        invalid(run(options, &[1, 1, 3, 5]), &["must be even"]);
        invalid(run(options, &[1, 3, 2]), &["`x`", "[1, 3, 2]"]);
        let result = nn::rotary_in_place(stream, &options, &positions, zeros(&[5, 3, 4, 2]));
        invalid(result, &["rotary_in_place: `positions`", "[4] or [5, 4]"]);
        Ok(())
    });
}
