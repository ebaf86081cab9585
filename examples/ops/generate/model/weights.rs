//! The weights of GPT-2 and Llama in one form, from the names that transformers gives them.

use warpline::{Result, Stream};
use warpline_ops::SharedTensor;
use warpline_ops::safetensors::Reader;

use super::config::{Architecture, Config};
use super::loader::{Loader, Weight};

/// A decoder-only transformer on one device.
pub struct Model<T: Weight> {
    pub config: Config,
    pub(super) embeddings: SharedTensor<T>,
    pub(super) positions: Option<SharedTensor<T>>,
    pub(super) blocks: Vec<Block<T>>,
    pub(super) norm: Layer<T>,
    /// What gives the logits, unless the embeddings do.
    pub(super) head: Option<SharedTensor<T>>,
}

pub(super) struct Block<T: Weight> {
    pub attention_norm: Layer<T>,
    /// Gives the queries, the keys and the values side by side.
    pub attention_in: Layer<T>,
    pub attention_out: Layer<T>,
    pub feed_norm: Layer<T>,
    /// In Llama, gives the gates and the values side by side.
    pub feed_in: Layer<T>,
    pub feed_out: Layer<T>,
}

/// A norm, or a linear layer whose weight is `[outputs, inputs]`.
pub(super) struct Layer<T: Weight> {
    pub weight: SharedTensor<T>,
    pub bias: Option<SharedTensor<T>>,
}

impl<T: Weight> Model<T> {
    pub fn load(stream: &Stream, config: &Config, file: &Reader) -> Result<Self> {
        let loader = &Loader { stream, file };
        let mut model = match config.architecture {
            Architecture::Gpt2(_) => gpt2(loader, config)?,
            Architecture::Llama(_) => llama(loader, config)?,
        };
        if !config.is_tied {
            let head = [("lm_head.weight".into(), config.vocabulary)];
            model.head = Some(loader.stacked(&head, config.width)?);
        }
        Ok(model)
    }
}

fn gpt2<T: Weight>(loader: &Loader<'_>, config: &Config) -> Result<Model<T>> {
    let &Config { vocabulary, context, layers, width, inner, .. } = config;
    let is_nested = loader.file.names().any(|name| name.starts_with("transformer."));
    let root = if is_nested { "transformer." } else { "" };
    let table = |name, rows| loader.stacked(&[(format!("{root}{name}.weight"), rows)], width);
    let with_bias = |name: &str, weight: SharedTensor<T>| -> Result<_> {
        let bias = Some(loader.vector(&format!("{root}{name}.bias"), weight.shape()[0])?);
        Ok(Layer { weight, bias })
    };
    let norm = |name: &str| with_bias(name, loader.vector(&format!("{root}{name}.weight"), width)?);
    let linear = |name: &str, shape| {
        with_bias(name, loader.transposed(&format!("{root}{name}.weight"), shape)?)
    };
    let block = |index| {
        Ok(Block {
            attention_norm: norm(&format!("h.{index}.ln_1"))?,
            attention_in: linear(&format!("h.{index}.attn.c_attn"), [3 * width, width])?,
            attention_out: linear(&format!("h.{index}.attn.c_proj"), [width, width])?,
            feed_norm: norm(&format!("h.{index}.ln_2"))?,
            feed_in: linear(&format!("h.{index}.mlp.c_fc"), [inner, width])?,
            feed_out: linear(&format!("h.{index}.mlp.c_proj"), [width, inner])?,
        })
    };
    Ok(Model {
        config: config.clone(),
        embeddings: table("wte", vocabulary)?,
        positions: Some(table("wpe", context)?),
        blocks: (0..layers).map(block).collect::<Result<_>>()?,
        norm: norm("ln_f")?,
        head: None,
    })
}

fn llama<T: Weight>(loader: &Loader<'_>, config: &Config) -> Result<Model<T>> {
    let &Config { vocabulary, layers, width, inner, heads, key_heads, head_size, .. } = config;
    let plain = |weight| Layer { weight, bias: None };
    let norm = |name: &str| loader.vector(&format!("model.{name}.weight"), width).map(plain);
    let (queries, keys) = (heads * head_size, key_heads * head_size);
    let block = |index| {
        let linear = |parts: &[(&str, usize)], inputs| {
            let name = |part| format!("model.layers.{index}.{part}_proj.weight");
            let parts: Vec<_> = parts.iter().map(|&(part, rows)| (name(part), rows)).collect();
            loader.stacked(&parts, inputs).map(plain)
        };
        let attention = [("self_attn.q", queries), ("self_attn.k", keys), ("self_attn.v", keys)];
        Ok(Block {
            attention_norm: norm(&format!("layers.{index}.input_layernorm"))?,
            attention_in: linear(&attention, width)?,
            attention_out: linear(&[("self_attn.o", width)], queries)?,
            feed_norm: norm(&format!("layers.{index}.post_attention_layernorm"))?,
            feed_in: linear(&[("mlp.gate", inner), ("mlp.up", inner)], width)?,
            feed_out: linear(&[("mlp.down", width)], inner)?,
        })
    };
    Ok(Model {
        config: config.clone(),
        embeddings: loader.stacked(&[("model.embed_tokens.weight".into(), vocabulary)], width)?,
        positions: None,
        blocks: (0..layers).map(block).collect::<Result<_>>()?,
        norm: norm("norm")?,
        head: None,
    })
}
