//! The way from tokens to logits. A block takes five operations in GPT-2, and seven in Llama.

use warpline::{Result, Stream};
use warpline_ops::fused::{self, Axis, Table};
use warpline_ops::nn::{self, Activation, Attention, Epilogue, InputNorm, Linear};
use warpline_ops::{SharedTensor, make};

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
        let (last, norm) =
            (x.view().narrow(0, input.tokens.len() - 1..)?, self.input_norm(&self.norm));
        let head = self.head.as_ref().unwrap_or(&self.embeddings);
        make(|y| nn::norm_linear(stream, &Linear::new(), last, &norm, head, &Epilogue::new(), y))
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
        let layers = [&block.attention_norm, &block.attention_in];
        let mut all = self.norm_linear(stream, layers, x, Epilogue::new())?;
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
        add_linear(stream, x, &block.attention_out, &mixed)
    }

    fn feed_forward(
        &self,
        stream: &Stream,
        block: &Block<T>,
        x: &SharedTensor<T>,
    ) -> Result<SharedTensor<T>> {
        let layers = [&block.feed_norm, &block.feed_in];
        let inner = match self.config.architecture {
            Architecture::Gpt2(activation) => {
                self.norm_linear(stream, layers, x, Epilogue::new().with_activation(activation))?
            }
            Architecture::Llama(_) => {
                let both = self.norm_linear(stream, layers, x, Epilogue::new())?;
                let half = self.config.inner;
                let inputs = (both.view().narrow(1, ..half)?, both.view().narrow(1, half..)?);
                make(|y| fused::map(stream, inputs, y, |gate, x| Activation::Silu.of(gate) * x))?
            }
        };
        add_linear(stream, x, &block.feed_out, &inner)
    }

    fn input_norm<'a>(&self, Layer { weight, bias }: &'a Layer<T>) -> InputNorm<'a, T> {
        match bias {
            Some(bias) => InputNorm::layer(self.config.norm, weight, bias),
            None => InputNorm::rms(self.config.norm, weight),
        }
    }

    fn norm_linear<'a>(
        &self,
        stream: &Stream,
        [norm, layer]: [&'a Layer<T>; 2],
        x: &SharedTensor<T>,
        epilogue: Epilogue<'a, T>,
    ) -> Result<SharedTensor<T>> {
        let (norm, epilogue) =
            (self.input_norm(norm), layer.bias.iter().fold(epilogue, Epilogue::with_bias));
        make(|y| nn::norm_linear(stream, &Linear::new(), x, &norm, &layer.weight, &epilogue, y))
    }
}

/// `residual + layer(x)`.
fn add_linear<T: Weight>(
    stream: &Stream,
    residual: &SharedTensor<T>,
    layer: &Layer<T>,
    x: &SharedTensor<T>,
) -> Result<SharedTensor<T>> {
    let epilogue =
        layer.bias.iter().fold(Epilogue::new().with_residual(residual), Epilogue::with_bias);
    make(|y| nn::linear(stream, &Linear::new(), x, &layer.weight, &epilogue, y))
}
