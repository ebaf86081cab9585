//! A model's architecture and sizes, from the `config.json` that transformers writes.

use serde_json::Value;
use warpline::{Error, ErrorKind, Result};
use warpline_ops::nn::{Activation, Norm, Rotary};

use super::invalid;

/// No size is larger, so that products of sizes do not overflow.
const LARGEST: u64 = 1 << 24;

#[derive(Clone, Copy)]
pub enum Architecture {
    /// Learnt positions, layer norms, and this activation.
    Gpt2(Activation),
    /// Rotary positions, RMS norms, and a gate of SiLU.
    Llama(Rotary),
}

#[derive(Clone)]
pub struct Config {
    pub architecture: Architecture,
    pub vocabulary: usize,
    /// The most tokens that it can read.
    pub context: usize,
    pub layers: usize,
    pub width: usize,
    /// The width inside a feed-forward block.
    pub inner: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub norm: Norm,
    /// Whether the embeddings are also the last layer's weights.
    pub is_tied: bool,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
}

impl Config {
    pub fn new(json: &Value) -> Result<Self> {
        let fields = Fields(json);
        let config = match json["model_type"].as_str() {
            Some("gpt2") => fields.gpt2()?,
            Some("llama") => fields.llama()?,
            _ => return Err(fields.unsupported("model_type", "\"gpt2\" and \"llama\"")),
        };
        let Self { architecture, width, heads, key_heads, head_size, .. } = config;
        let is_gpt2 = matches!(architecture, Architecture::Gpt2(_));
        if !heads.is_multiple_of(key_heads)
            || head_size == 0
            || is_gpt2 && heads * head_size != width
        {
            return Err(invalid(format!(
                "{heads} heads do not fit a width of {width} and {key_heads} heads of keys"
            )));
        }
        Ok(config)
    }
}

struct Fields<'a>(&'a Value);

impl Fields<'_> {
    fn gpt2(&self) -> Result<Config> {
        self.expect("scale_attn_weights", true)?;
        self.expect("scale_attn_by_inverse_layer_idx", false)?;
        let activation = match self.0["activation_function"].as_str() {
            None | Some("gelu_new" | "gelu_pytorch_tanh") => Activation::GeluTanh,
            Some("gelu") => Activation::Gelu,
            _ => return Err(self.unsupported("activation_function", "the forms of GELU")),
        };
        let (width, heads) = (self.size("n_embd")?, self.size("n_head")?);
        Ok(Config {
            architecture: Architecture::Gpt2(activation),
            vocabulary: self.size("vocab_size")?,
            context: self.size("n_positions")?,
            layers: self.size("n_layer")?,
            width,
            inner: self.size_or("n_inner", 4 * width)?,
            heads,
            key_heads: heads,
            head_size: width / heads,
            norm: Norm::new().with_epsilon(self.0["layer_norm_epsilon"].as_f64().unwrap_or(1e-5)),
            is_tied: self.0["tie_word_embeddings"] != false,
            ends: self.ends(),
        })
    }

    fn llama(&self) -> Result<Config> {
        self.expect("hidden_act", "silu")?;
        self.expect("attention_bias", false)?;
        self.expect("mlp_bias", false)?;
        self.expect("rope_scaling", Value::Null)?;
        // From its release 5, transformers keeps these apart.
        let rope = Fields(&self.0["rope_parameters"]);
        rope.expect("rope_type", "default")?;
        let base = rope.0["rope_theta"].as_f64().or(self.0["rope_theta"].as_f64());
        let (width, heads) = (self.size("hidden_size")?, self.size("num_attention_heads")?);
        Ok(Config {
            architecture: Architecture::Llama(Rotary::new().with_base(base.unwrap_or(1e4))),
            vocabulary: self.size("vocab_size")?,
            context: self.size("max_position_embeddings")?,
            layers: self.size("num_hidden_layers")?,
            width,
            inner: self.size("intermediate_size")?,
            heads,
            key_heads: self.size_or("num_key_value_heads", heads)?,
            head_size: self.size_or("head_dim", width / heads)?,
            norm: Norm::new().with_epsilon(self.0["rms_norm_eps"].as_f64().unwrap_or(1e-6)),
            is_tied: self.0["tie_word_embeddings"] == true,
            ends: self.ends(),
        })
    }

    fn size(&self, name: &str) -> Result<usize> {
        let value = &self.0[name];
        let size = value.as_u64().filter(|size| (1..=LARGEST).contains(size));
        let wrong = || invalid(format!("`{name}` is {value}, but must be from 1 to {LARGEST}"));
        size.map(|size| size as usize).ok_or_else(wrong)
    }

    fn size_or(&self, name: &str, default: usize) -> Result<usize> {
        if self.0[name].is_null() { Ok(default) } else { self.size(name) }
    }

    fn ends(&self) -> Vec<u32> {
        let ends = &self.0["eos_token_id"];
        let ends = ends.as_array().map_or(std::slice::from_ref(ends), Vec::as_slice);
        ends.iter().filter_map(|end| end.as_u64()?.try_into().ok()).collect()
    }

    /// Refuses a setting that has another value than its default.
    fn expect(&self, name: &str, default: impl Into<Value>) -> Result<()> {
        let default = default.into();
        match self.0[name].is_null() || self.0[name] == default {
            true => Ok(()),
            false => Err(self.unsupported(name, &default.to_string())),
        }
    }

    fn unsupported(&self, name: &str, known: &str) -> Error {
        let text = format!("`{name}` is {}, but this example runs only {known}", self.0[name]);
        Error::new(ErrorKind::Unsupported, text)
    }
}
