use std::sync::Mutex;

use warpline::{Result, Stream};
use warpline_ops::nn::{self, Sampling};
use warpline_ops::{SharedTensor, Tensor, make};

use crate::support::{Random, cases, uniform};
use crate::{FIXTURES, Real, coarse, invalid, is_thorough, on_one_stream, tensor, zeros};

const MASKED: f64 = f64::NEG_INFINITY;

crate::for_each_type! {
    greedy_takes_the_first_of_the_greatest_and_nan_before_them,
    draws_follow_the_probabilities_of_transformers,
    draws_from_long_rows_are_those_of_a_sorted_row,
    a_row_without_probabilities_gives_no_token,
    each_replay_takes_the_next_step_and_all_devices_agree,
}

fn tokens<T: Real>(
    stream: &Stream,
    options: &Sampling,
    logits: impl Tensor<Element = T>,
) -> Result<Vec<u32>> {
    make(|tokens| nn::sample(stream, options, logits, tokens))?.to_vec()
}

fn repeated<T: Real>(row: &[f64], rows: usize) -> SharedTensor<T> {
    tensor(&[rows, row.len()], &row.repeat(rows))
}

fn greedy_takes_the_first_of_the_greatest_and_nan_before_them<T: Real>(
    stream: &Stream,
) -> Result<()> {
    let greedy = &Sampling::greedy();
    let special = [
        [-1.0, -0.0, 0.0],
        [f64::INFINITY, -f64::NAN, f64::NAN],
        [MASKED; 3],
        [MASKED, -3.0, -2.0],
    ];
    assert_eq!(tokens(stream, greedy, tensor::<T>(&[4, 3], special.as_flattened()))?, [1, 1, 0, 2]);

    let mut shapes = vec![[300, 1], [40, 37], [1, 50_257]];
    if is_thorough(stream.device()) {
        shapes.extend([[3, 151_936], [600, 1000], [40, 9000]]);
    }
    for shape @ [rows, len] in shapes {
        let (mut logits, mut random) = (coarse(0, rows * len), Random(1));
        let expected = Vec::from_iter(logits.chunks_mut(len).map(|row| {
            let places = [random.below(len), random.below(len), len - 1];
            places.iter().for_each(|&at| row[at] = 2.0);
            places[0].min(places[1]) as u32
        }));
        assert_eq!(tokens(stream, greedy, tensor::<T>(&shape, &logits))?, expected, "{shape:?}");
    }
    Ok(())
}

fn draws_follow_the_probabilities_of_transformers<T: Real>(stream: &Stream) -> Result<()> {
    let draws = if stream.device().is_checked() { 4 } else { 10_000 };
    for case in cases(FIXTURES, "sampling-") {
        let [temperature, top_k, top_p] =
            ["temperature", "top_k", "top_p"].map(|it| case.settings[it].as_f64().unwrap());
        let options = Sampling::new(1)
            .with_temperature(temperature)
            .with_top_k(top_k as usize)
            .with_top_p(top_p);
        let drawn = tokens(stream, &options, repeated::<T>(&case.array("logits").1, draws))?;
        let mut chi_square = 0.0;
        for (token, chance) in (0..).zip(case.array("chances").1) {
            let (count, expected) =
                (drawn.iter().filter(|&&it| it == token).count() as f64, chance * draws as f64);
            assert!(chance > 0.0 || count == 0.0, "{} drew {token}", case.name);
            chi_square += if chance > 0.0 { (count - expected).powi(2) / expected } else { 0.0 };
        }
        assert!(drawn.iter().all(|&token| token < 12), "{}", case.name);
        // With at most 9 degrees of freedom, chance exceeds this once in 10,000 times.
        assert!(chi_square < 33.8, "{}: chi-square is {chi_square}", case.name);
    }
    Ok(())
}

/// The tokens that are kept, in falling order and with the later first among ties, each with the sum of
/// the probabilities up to it.
fn by_sorting(logits: &[f64], options: &Sampling) -> Vec<(u32, f64)> {
    let mut sorted = Vec::from_iter(logits.iter().copied().zip(0u32..));
    sorted.sort_by(|a, b| b.partial_cmp(a).unwrap());
    let (peak, least) = (sorted[0].0, sorted[options.top_k.min(logits.len()) - 1].0);
    let mut sum = 0.0;
    let mut sums =
        Vec::from_iter(sorted.iter().filter(|it| it.0 >= least).map(|&(logit, token)| {
            sum += ((logit - peak) / options.temperature).exp();
            (token, sum)
        }));
    sums.truncate(sums.partition_point(|it| it.1 < options.top_p * sum) + 1);
    Vec::from_iter(sums.iter().map(|&(token, own)| (token, own / sums[sums.len() - 1].1)))
}

/// The first 64 bits of Philox4x32-10 as a fraction, written from the paper of Salmon and others.
fn fraction(seed: u64, row: u64, step: u64) -> f64 {
    let halves = |word: u64| [word & 0xffff_ffff, word >> 32];
    let (mut key, [mut a, mut b], [mut c, mut d]) = (halves(seed), halves(row), halves(step));
    for _ in 0..10 {
        let (first, second) = (halves(a * 0xd251_1f53), halves(c * 0xcd9e_8d57));
        [a, b, c, d] = [second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]];
        key = [halves(key[0] + 0x9e37_79b9)[0], halves(key[1] + 0xbb67_ae85)[0]];
    }
    (b << 32 | a) as f64 / 2f64.powi(64)
}

fn draws_from_long_rows_are_those_of_a_sorted_row<T: Real>(stream: &Stream) -> Result<()> {
    let [rows, len] = if stream.device().is_checked() { [1, 4100] } else { [6, 50_257] };
    let spread =
        Vec::from_iter(uniform(0, len).iter().map(|it| T::of(9.0 * it.powi(3) - 4.0).into()));
    let flat = Vec::from_iter((0..len).map(|at| if at % 3 == 0 { MASKED } else { 1.0 }));
    let plain = Sampling::new(0x1234_5678_9abc).with_step(1 << 33);
    for (logits, options) in [
        (&spread, plain),
        (&spread, plain.with_temperature(1e9).with_top_k(1)),
        (&spread, plain.with_temperature(0.7).with_top_k(50).with_top_p(0.9)),
        (&spread, plain.with_temperature(3.0).with_top_k(3000).with_top_p(0.95)),
        (&flat, plain.with_top_k(len - 1).with_top_p(0.3001)),
    ] {
        let sums = by_sorting(logits, &options);
        for (row, token) in (0..).zip(tokens(stream, &options, repeated::<T>(logits, rows))?) {
            let at = sums.iter().position(|it| it.0 == token).expect("a removed token was drawn");
            let (below, drawn) = (
                at.checked_sub(1).map_or(0.0, |it| sums[it].1),
                fraction(0x1234_5678_9abc, row, 1 << 33),
            );
            // Tokens whose logits agree to 7 digits may change places.
            let slack = if options.temperature > 1e6 { 1.0 } else { 2e-6 };
            assert!(
                (below - slack..sums[at].1 + slack).contains(&drawn),
                "{options:?}: {drawn} gave {:?}",
                sums[at]
            );
        }
    }
    Ok(())
}

fn a_row_without_probabilities_gives_no_token<T: Real>(stream: &Stream) -> Result<()> {
    let rows = [[0.0, f64::NAN], [f64::INFINITY, 0.0], [MASKED; 2], [MASKED, -9.0], [-3.0, MASKED]];
    let (logits, none) = (tensor::<T>(&[5, 2], rows.as_flattened()), Sampling::NO_TOKEN);
    for temperature in [1e-300, 1e300] {
        let options = Sampling::new(0).with_temperature(temperature);
        assert_eq!(tokens(stream, &options, &logits)?, [none, none, none, 1, 0]);
    }
    Ok(())
}

fn each_replay_takes_the_next_step_and_all_devices_agree<T: Real>(stream: &Stream) -> Result<()> {
    static FIRST: Mutex<Option<Vec<Vec<u32>>>> = Mutex::new(None);
    let (logits, options) =
        (tensor::<T>(&[2, 500], &coarse(0, 1000)), Sampling::new(3).with_top_p(0.9));
    let mut out = stream.alloc::<u32>(2)?;
    let graph =
        stream.record(|stream| nn::sample(stream, &options.with_step(5), &logits, &mut out))?;
    let mut all = Vec::new();
    for step in 5..8 {
        stream.replay(&graph)?;
        let replayed = stream.download(&out)?;
        assert_eq!(replayed, tokens(stream, &options.with_step(step), &logits)?);
        assert!(!all.contains(&replayed));
        all.push(replayed);
    }
    assert_eq!(*FIRST.lock().unwrap().get_or_insert(all.clone()), all);
    Ok(())
}

#[test]
fn sampling_takes_no_rows_and_refuses_bad_settings_and_shapes() {
    on_one_stream(|stream| {
        let (logits, options) = (zeros(&[2, 3]), Sampling::new(0));
        assert_eq!(tokens(stream, &options, zeros(&[0, 3]))?, [0u32; 0]);
        for (options, cause) in [
            (options.with_temperature(0.0), "sample: the temperature is 0"),
            (options.with_temperature(f64::INFINITY), "the temperature is inf"),
            (options.with_top_k(0), "`top_k` is 0"),
            (options.with_top_p(1.5), "`top_p` is 1.5"),
            (options.with_top_p(f64::NAN), "`top_p` is NaN"),
        ] {
            invalid(tokens(stream, &options, &logits), &[cause]);
        }
        invalid(tokens(stream, &options, zeros(&[2, 0])), &["no token to choose"]);
        invalid(tokens(stream, &options, zeros(&[])), &["`logits` has the shape []"]);
        invalid(nn::sample(stream, &options, &logits, stream.alloc(1)?), &["`tokens`", "[2]"]);
        Ok(())
    });
}
