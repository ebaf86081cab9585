//! What attention refuses, and that its outputs then stay as they were.

use warpline::ErrorKind::{InvalidInput, Unsupported};
use warpline_ops::SharedTensor;
use warpline_ops::nn::{self, Attention};

use crate::on_each_stream;
use crate::support::refused;

fn zeros(shape: &[usize]) -> SharedTensor<f32> {
    crate::tensor(shape, &vec![0.0; shape.iter().product()])
}

#[test]
fn wrong_shapes_and_settings_are_named() {
    on_each_stream(|stream| {
        let (plain, usual) = (Attention::new(), [1, 2, 3, 4]);
        let cases: [(_, [&[usize]; 3], _, _); 7] = [
            (plain, [&[2, 3, 4], &usual, &usual], InvalidInput, "`q`"),
            (plain, [&usual, &[1, 2, 3, 5], &usual], InvalidInput, "`k`"),
            (plain, [&usual, &usual, &[1, 2, 4, 4]], InvalidInput, "`v`"),
            (
                plain,
                [&[1, 3, 3, 4], &usual, &usual],
                InvalidInput,
                "3 heads, which is no multiple of the 2",
            ),
            (
                plain.with_causal(true),
                [&[1, 2, 4, 4], &usual, &usual],
                InvalidInput,
                "4 tokens and `k` 3",
            ),
            (plain.with_scale(f64::NAN), [&usual; 3], InvalidInput, "scale is NaN"),
            (plain, [&[1, 1, 1, 513]; 3], Unsupported, "allows 512"),
        ];
        for (options, [q, k, v], kind, words) in cases {
            let mut y = SharedTensor::unshaped();
            refused(
                nn::attention(stream, &options, zeros(q), zeros(k), zeros(v), &mut y),
                kind,
                &["attention", words],
            );
            nn::attention(
                stream,
                &plain,
                zeros(&[0, 1, 1, 1]),
                zeros(&[0, 1, 1, 1]),
                zeros(&[0, 1, 1, 1]),
                &mut y,
            )?;
        }

        let x = zeros(&usual);
        for (keys, values, batch, words) in [
            ([1, 1, 8, 4], [1, 1, 8, 4], 1, "`key_cache`"),
            ([1, 2, 8, 4], [1, 2, 9, 4], 1, "`value_cache`"),
            ([1, 2, 2, 4], [1, 2, 2, 4], 1, "hold only 2"),
            ([1, 2, 8, 4], [1, 2, 8, 4], 2, "`lengths`"),
        ] {
            let (caches, lengths) = ((zeros(&keys), zeros(&values)), stream.zeros(batch)?);
            refused(
                nn::attention_with_cache(
                    stream,
                    &plain,
                    &x,
                    (&x, &x),
                    caches,
                    lengths,
                    zeros(&usual),
                ),
                InvalidInput,
                &[words],
            );
        }
        let gradients = (zeros(&usual), zeros(&usual), zeros(&usual));
        refused(
            nn::attention_backward(stream, &plain, (&x, &x, &x), (&x, &x), &x, gradients),
            InvalidInput,
            &["`statistics`"],
        );
        Ok(())
    });
}
