//! Replays a step, and brings its tokens to the host while the device is already at later ones.

use std::collections::VecDeque;

use warpline::{Event, Graph, PinnedBuffer, Result, Stream};
use warpline_ops::nn::Sampling;

use super::invalid;
use super::loader::Weight;
use super::sequence::Sequence;
use super::weights::Model;

/// The tokens that the device is asked for before the host waits for the first of them.
const IN_FLIGHT: usize = 3;

/// The tokens that follow a prompt, up to one that ends the text.
pub struct Generation<'a, T: Weight> {
    stream: &'a Stream,
    ends: &'a [u32],
    sequence: Sequence<'a, T>,
    step: Graph,
    /// The tokens that have not been asked for yet.
    left: usize,
    /// Where those in flight arrive, and when.
    arrivals: VecDeque<(PinnedBuffer<u32>, Event)>,
}

impl<'a, T: Weight> Generation<'a, T> {
    /// It gives at most `count` tokens, and no more than the model's context has room for.
    pub fn new(
        stream: &'a Stream,
        model: &'a Model<T>,
        prompt: &[u32],
        sampling: Sampling,
        count: usize,
    ) -> Result<Self> {
        let left = count.min(model.config.room_after(prompt)?);
        let mut sequence = Sequence::new(stream, model, prompt, sampling, left)?;
        let step = stream.record(|stream| sequence.step(stream))?;
        let (ends, arrivals) = (&model.config.ends, VecDeque::new());
        Ok(Self { stream, ends, sequence, step, left, arrivals })
    }

    fn advance(&mut self) -> Result<Option<u32>> {
        while self.left > 0 && self.arrivals.len() < IN_FLIGHT {
            // The prompt gave the first token. Any later one is asked for while others are in flight.
            if !self.arrivals.is_empty() {
                self.stream.replay(&self.step)?;
            }
            let mut place = self.stream.device().alloc_pinned(1)?;
            self.stream.copy(self.sequence.token.read(self.stream.device())?, &mut place)?;
            self.arrivals.push_back((place, self.stream.event()?));
            self.left -= 1;
        }
        let Some((place, arrived)) = self.arrivals.pop_front() else { return Ok(None) };
        arrived.synchronize()?;
        match place.read()?[0] {
            Sampling::NO_TOKEN => Err(invalid("the model's logits are not finite".into())),
            token => Ok(Some(token).filter(|token| !self.ends.contains(token))),
        }
    }
}

impl<T: Weight> Iterator for Generation<'_, T> {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        let token = self.advance().transpose();
        if !matches!(token, Some(Ok(_))) {
            self.left = 0;
            self.arrivals.clear();
        }
        token
    }
}
