//! A text that grows on the device. Its last token and its length stay there, so every step submits
//! the same commands, and one graph serves for all.

use warpline::{Result, Stream};
use warpline_ops::nn::{self, Sampling};
use warpline_ops::{SharedTensor, fused};

use super::config::Config;
use super::forward::{Cache, Input};
use super::invalid;
use super::loader::Weight;
use super::weights::Model;

pub struct Sequence<'a, T: Weight> {
    model: &'a Model<T>,
    sampling: Sampling,
    caches: Vec<Cache<T>>,
    /// The tokens in the caches, which is also the position of `token`.
    length: SharedTensor<u32>,
    /// The latest, which the model has not read yet.
    pub token: SharedTensor<u32>,
    /// What that was chosen from.
    pub logits: SharedTensor<T>,
}

impl Config {
    /// The most tokens that can follow a prompt.
    pub fn room_after(&self, prompt: &[u32]) -> Result<usize> {
        let (len, Self { context, vocabulary, .. }) = (prompt.len(), self);
        if let Some(token) = prompt.iter().find(|&&token| token as usize >= *vocabulary) {
            return Err(invalid(format!(
                "the prompt has the token {token}, but the model knows only {vocabulary}"
            )));
        }
        match context.checked_sub(len) {
            _ if len == 0 => Err(invalid("the prompt is empty".into())),
            Some(left) => Ok(left + 1),
            None => Err(invalid(format!(
                "the prompt has {len} tokens, but the model reads at most {context}"
            ))),
        }
    }
}

impl<'a, T: Weight> Sequence<'a, T> {
    /// Reads a prompt and chooses the token after it. That leaves room for `steps` more.
    pub fn new(
        stream: &Stream,
        model: &'a Model<T>,
        prompt: &[u32],
        sampling: Sampling,
        steps: usize,
    ) -> Result<Self> {
        let Config { layers, key_heads, head_size, .. } = model.config;
        let cache = || SharedTensor::zeros(stream, [1, key_heads, prompt.len() + steps, head_size]);
        let caches = (0..layers).map(|_| Ok([cache()?, cache()?]));
        let mut caches = caches.collect::<Result<Vec<_>>>()?;

        let upload =
            |values: &[u32]| SharedTensor::from_buffer([values.len()], stream.upload(values)?);
        let count = prompt.len() as u32;
        let (tokens, positions) = (&upload(prompt)?, &upload(&Vec::from_iter(0..count))?);
        let input = Input { tokens, positions, length: &upload(&[0])? };
        let logits = model.forward(stream, input, &mut caches)?;
        let mut token = SharedTensor::new([1])?;
        nn::sample(stream, &sampling, &logits, &mut token)?;
        Ok(Self { model, sampling, caches, length: upload(&[count])?, token, logits })
    }

    /// Reads the latest token and chooses the next. Each replay of a recorded step draws anew.
    pub fn step(&mut self, stream: &Stream) -> Result<()> {
        let input = Input { tokens: &self.token, positions: &self.length, length: &self.length };
        self.logits = self.model.forward(stream, input, &mut self.caches)?;
        self.sampling.step += 1;
        nn::sample(stream, &self.sampling, &self.logits, &mut self.token)?;
        fused::map_in_place(stream, (), &mut self.length, |length| length + 1)
    }
}
