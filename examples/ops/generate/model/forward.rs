//! The way from tokens to logits. A block takes seven operations in GPT-2, and nine in Llama.

use warpline::{Result, Stream};
use warpline_ops::fused::{self, Axis, Table};
use warpline_ops::nn::{self, Activation, Attention, Epilogue, Linear};
use warpline_ops::{SharedTensor, Tensor, make};

use super::config::{Architecture, Config};
use super::loader::Weight;
use super::weights::{Block, Layer, Model};

/// The keys and the values of one block, each `[1, key heads, capacity, head size]`.
pub type Cache<T> = [SharedTensor<T>; 2];

/// New tokens of a sequence.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub tokens: &'a SharedTensor<u32>,
    pub positions: &'a SharedTensor<u32>,
    /// How many came before them.
    pub length: &'a SharedTensor<u32>,
}

impl<T: Weight> Model<T> {
    /// Adds the input to the caches, and gives the logits `[1, vocabulary]` of the token after it.
    pub(super) fn forward(
        &self,
        stream: &Stream,
        input: Input<'_>,
        caches: &mut [Cache<T>],
    ) -> Result<SharedTensor<T>> {
        let mut x = self.embed(stream, input)?;
        for (block, cache) in self.blocks.iter().zip(caches) {
            x = self.attend(stream, block, &x, input, cache)?;
            x = self.feed_forward(stream, block, &x)?;
        }
        let last =
            self.normalise(stream, &self.norm, x.view().narrow(0, input.tokens.len() - 1..)?)?;
        let head = self.head.as_ref().unwrap_or(&self.embeddings);
        make(|y| nn::linear(stream, &Linear::new(), &last, head, &Epilogue::new(), y))
    }

    fn embed(&self, stream: &Stream, input: Input<'_>) -> Result<SharedTensor<T>> {
        let mut x = SharedTensor::new([input.tokens.len(), self.config.width])?;
        let Some(learnt) = &self.positions else {
            return nn::embedding(stream, &self.embeddings, input.tokens, &mut x).map(|()| x);
        };
        let [tokens, positions] =
            [input.tokens, input.positions].map(|it| it.view().insert_axis(1));
        let inputs = (Table(&self.embeddings), tokens?, Table(learnt), positions?, Axis(1));
        fused::map(stream, inputs, &mut x, |embeddings, token, learnt, position, column| {
            embeddings.at((token, column)) + learnt.at((position, column))
        })?;
        Ok(x)
    }

    fn attend(
        &self,
        stream: &Stream,
        block: &Block<T>,
        x: &SharedTensor<T>,
        input: Input<'_>,
        [keys, values]: &mut Cache<T>,
    ) -> Result<SharedTensor<T>> {
        let (count, Config { heads, key_heads, head_size, .. }) = (x.shape()[0], &self.config);
        let normal = self.normalise(stream, &block.attention_norm, x)?;
        let mut all = linear(stream, &block.attention_in, &normal, Epilogue::new())?;
        all.reshape([1, count, heads + 2 * key_heads, *head_size])?;
        let first_value = heads + key_heads;
        if let Architecture::Llama(rotary) = &self.config.architecture {
            let queries_and_keys = all.view_mut().transpose(1, 2)?.narrow(1, ..first_value)?;
            nn::rotary_in_place(stream, rotary, input.positions, queries_and_keys)?;
        }
        let [q, k, v] = [0..*heads, *heads..first_value, first_value..first_value + key_heads]
            .map(|part| all.view().transpose(1, 2)?.narrow(1, part));

        let mut mixed = SharedTensor::new([1, count, *heads, *head_size])?;
        let (options, y) = (Attention::new().with_causal(true), mixed.view_mut().transpose(1, 2)?);
        nn::attention_with_cache(stream, &options, q?, (k?, v?), (keys, values), input.length, y)?;
        mixed.reshape([count, heads * head_size])?;
        linear(stream, &block.attention_out, &mixed, Epilogue::new().with_residual(x))
    }

    fn feed_forward(
        &self,
        stream: &Stream,
        block: &Block<T>,
        x: &SharedTensor<T>,
    ) -> Result<SharedTensor<T>> {
        let normal = self.normalise(stream, &block.feed_norm, x)?;
        let inner = match self.config.architecture {
            Architecture::Gpt2(activation) => linear(
                stream,
                &block.feed_in,
                &normal,
                Epilogue::new().with_activation(activation),
            )?,
            Architecture::Llama(_) => {
                let both = linear(stream, &block.feed_in, &normal, Epilogue::new())?;
                let half = self.config.inner;
                let inputs = (both.view().narrow(1, ..half)?, both.view().narrow(1, half..)?);
                make(|y| fused::map(stream, inputs, y, |gate, x| Activation::Silu.of(gate) * x))?
            }
        };
        linear(stream, &block.feed_out, &inner, Epilogue::new().with_residual(x))
    }

    fn normalise(
        &self,
        stream: &Stream,
        Layer { weight, bias }: &Layer<T>,
        x: impl Tensor<Element = T>,
    ) -> Result<SharedTensor<T>> {
        make(|y| match bias {
            Some(bias) => nn::layer_norm(stream, &self.config.norm, x, (weight, bias), y),
            None => nn::rms_norm(stream, &self.config.norm, x, weight, y),
        })
    }
}

fn linear<'a, T: Weight>(
    stream: &Stream,
    layer: &'a Layer<T>,
    x: &SharedTensor<T>,
    epilogue: Epilogue<'a, T>,
) -> Result<SharedTensor<T>> {
    let epilogue = layer.bias.iter().fold(epilogue, Epilogue::with_bias);
    make(|y| nn::linear(stream, &Linear::new(), x, &layer.weight, &epilogue, y))
}
