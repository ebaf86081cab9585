//! GPT-2 as the `generate` example runs it, with random weights that Python makes; and attention.

#[path = "../../../../../examples/ops/generate/model/mod.rs"]
mod model;

use std::time::Instant;

use half::bf16;
use model::sequence::Sequence;
use model::{Config, Generation, Model, Weight};
use serde_json::json;
use warpline::Stream;
use warpline_bench::{Report, Result, Target, interleave, seconds};
use warpline_ops::nn::{self, Attention, Sampling};
use warpline_ops::safetensors::Reader;
use warpline_ops::{SharedTensor, TensorView, fused};

use crate::Bench;
use crate::peer::PeerWork;

const ROUNDS: usize = 7;
const PROMPT: usize = 128;
/// The tokens that are timed.
const STEPS: usize = 64;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    if !bench.is_cuda() {
        return against_numpy(bench, report);
    }
    for (size, is_causal) in [(64, false), (64, true), (128, false), (128, true)] {
        attention(bench, report, size, is_causal)?;
    }
    against_pytorch(bench, report)
}

/// A model on our side, with the peer's weights and prompt.
struct Case<'a, T: Weight> {
    stream: &'a Stream,
    model: Model<T>,
    prompt: Vec<u32>,
}

impl<'a, T: Weight + Into<f32>> Case<'a, T> {
    /// Prepares a peer that saves its case, and fails unless our logits are within `tolerance` of the
    /// largest of its own.
    fn with_peer(
        bench: &'a Bench,
        peer: &str,
        layers: usize,
        tolerance: f32,
    ) -> Result<(Self, PeerWork<'a>)> {
        let (stream, folder) = (&bench.stream, tempfile::tempdir()?);
        let path = folder.path().join("case.safetensors");
        let peer = bench
            .peer(&format!("language.{peer}({layers}, {PROMPT}, {STEPS}, {})", json!(path)))?;
        let config = Config::new(&json!({
            "model_type": "gpt2", "vocab_size": 50257, "n_positions": 1024,
            "n_layer": layers, "n_embd": 768, "n_head": 12,
        }))?;
        let file = Reader::open(&path)?;
        let prompt = file.read("prompt")?.to_tensor::<i64>()?.to_vec()?;
        let prompt = prompt.into_iter().map(|token| token as u32).collect();
        let case = Self { stream, model: Model::load(stream, &config, &file)?, prompt };

        let expected = file.read("logits")?.to_tensor::<f32>()?.to_vec()?;
        let allowed = tolerance * expected.iter().fold(0.0, |most: f32, it| most.max(it.abs()));
        for (found, expected) in case.sequence()?.logits.to_vec()?.into_iter().zip(expected) {
            let found: f32 = found.into();
            if !(-allowed..allowed).contains(&(found - expected)) {
                return Err(format!("a logit is {found}, but the peer's is {expected}").into());
            }
        }
        Ok((case, peer))
    }

    fn sequence(&self) -> Result<Sequence<'_, T>> {
        Ok(Sequence::new(self.stream, &self.model, &self.prompt, Sampling::greedy(), STEPS)?)
    }

    /// The time for a token as the example's user sees it: from its arrival on the host to the next.
    fn time_graph(&self) -> Result<f64> {
        let tokens =
            Generation::new(self.stream, &self.model, &self.prompt, Sampling::greedy(), STEPS + 2)?;
        let arrivals = tokens.map(|token| token.map(|_| Instant::now()));
        let arrivals = arrivals.collect::<warpline::Result<Vec<_>>>()?;
        // The first replay also prepares the graph.
        Ok((arrivals[STEPS + 1] - arrivals[1]).as_secs_f64() / STEPS as f64)
    }

    /// The time for a step whose token stays on the device, by calls or by replays.
    fn time_steps(&self, replays: bool) -> Result<f64> {
        let mut sequence = self.sequence()?;
        let graph =
            replays.then(|| self.stream.record(|stream| sequence.step(stream))).transpose()?;
        self.stream.synchronize()?;
        let all = seconds(|| {
            (0..STEPS).try_for_each(|_| match &graph {
                Some(graph) => self.stream.replay(graph),
                None => sequence.step(self.stream),
            })?;
            Ok(self.stream.synchronize()?)
        })?;
        Ok(all / STEPS as f64)
    }
}

fn per_token(peer: &PeerWork<'_>) -> Result<f64> {
    Ok(peer.time(1)? / STEPS as f64)
}

fn against_pytorch(bench: &Bench, report: &mut Report) -> Result<()> {
    const LAYERS: usize = 12;
    let (case, compiled) = Case::<bf16>::with_peer(bench, "torch_compiled", LAYERS, 0.05)?;
    let plain = bench.peer(&format!("language.torch_plain({LAYERS}, {PROMPT}, {STEPS})"))?;
    // A step reads every matrix but that of the positions.
    let Config { vocabulary, width, inner, .. } = case.model.config;
    let bytes = size_of::<bf16>() * width * (vocabulary + LAYERS * (4 * width + 2 * inner));
    let (weights, mut sum) = (bench.random(bytes / 4, f32::from)?, bench.stream.upload_value(0.0)?);
    let [ours, compiled, plain, read] = interleave(
        ROUNDS,
        [
            &mut || case.time_graph(),
            &mut || per_token(&compiled),
            &mut || per_token(&plain),
            &mut || bench.time(20, |stream| fused::sum(stream, &weights, &mut sum, |x| x)),
        ],
    )?;
    let name = "a token of GPT-2, bf16";
    report.add(name, &ours, ("PyTorch, compiled, in a graph", &compiled), Target::Faster(1.5));
    report.add(name, &ours, ("PyTorch in a graph", &plain), Target::None);
    report.add(name, &ours, ("reading the weights once", &read), Target::None);
    Ok(())
}

fn against_numpy(bench: &Bench, report: &mut Report) -> Result<()> {
    let (case, numpy) = Case::<f32>::with_peer(bench, "numpy_plain", 6, 1e-4)?;
    let [example, graph, calls, numpy] = interleave(
        ROUNDS,
        [
            &mut || bench.settled(|| case.time_graph()),
            &mut || bench.settled(|| case.time_steps(true)),
            &mut || bench.settled(|| case.time_steps(false)),
            &mut || bench.settled(|| per_token(&numpy)),
        ],
    )?;
    let (name, target) = ("a token of distilgpt2, f32", Target::Faster(1.0));
    report.add(&format!("{name}, as in the example"), &example, ("NumPy", &numpy), target);
    report.add(&format!("{name}, direct calls"), &calls, ("NumPy", &numpy), target);
    report.add(&format!("{name}, replays"), &graph, ("direct calls", &calls), target);
    Ok(())
}

fn attention(bench: &Bench, report: &mut Report, size: usize, is_causal: bool) -> Result<()> {
    const CALLS: u32 = 5;
    let shape = [4, 2048 / size, 4096, size];
    let torch =
        bench.peer(&format!("language.torch_attention({shape:?}, {})", u8::from(is_causal)))?;
    let all = bench.random(3 * shape.iter().product::<usize>(), bf16::from_f32)?;
    let all = TensorView::new(&all, [&[3], &shape[..]].concat())?;
    let [q, k, v] = [0, 1, 2].map(|part| all.clone().select(0, part));
    let (q, k, v, mut y) = (q?, k?, v?, SharedTensor::new(shape)?);
    let options = Attention::new().with_causal(is_causal);
    let [ours, theirs] = interleave(
        ROUNDS,
        [
            &mut || bench.time(CALLS, |stream| nn::attention(stream, &options, &q, &k, &v, &mut y)),
            &mut || torch.time(CALLS),
        ],
    )?;
    let name = format!("attention {shape:?}, bf16{}", if is_causal { ", causal" } else { "" });
    report.add(&name, &ours, ("PyTorch's fastest", &theirs), Target::Faster(0.95));
    Ok(())
}
