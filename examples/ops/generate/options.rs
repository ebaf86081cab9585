//! The command line.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;

use warpline_ops::nn::Sampling;

use crate::Result;

pub const USAGE: &str = "\
Usage: generate [OPTION...] [--] PROMPT

Continues a text with a language model, or has an instruct model answer it.

  --model NAME       a GPT-2 or Llama on the model hub, or a folder with its files, such as
                     distilbert/distilgpt2 (the default), openai-community/gpt2 or
                     HuggingFaceTB/SmolLM2-135M-Instruct
  --tokens N         the most tokens to write (default: 100)
  --dtype TYPE       f32 (the default), f16 or bf16

It takes the likeliest token each time. With any of these it draws one instead:

  --temperature T    divides the logits (default: 1; with 0 it draws none)
  --top-k K          draws among the K likeliest tokens
  --top-p P          draws among the likeliest whose probabilities add up to P
  --seed N           repeats an earlier run's draws

HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_TOKEN and HF_ENDPOINT count as in the hub's own tools.
WARPLINE_DEVICE=cuda:0, opencl:1 or cpu chooses the device.";

#[derive(Clone, Copy)]
pub enum Type {
    F32,
    F16,
    Bf16,
}

pub struct Options {
    pub model: OsString,
    pub tokens: usize,
    pub dtype: Type,
    pub sampling: Sampling,
    pub prompt: String,
}

impl Options {
    /// `None` if they ask for help.
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Option<Self>> {
        let (mut model, mut tokens, mut dtype) = ("distilbert/distilgpt2".into(), 100, Type::F32);
        let (mut drawing, mut prompts) = (None, Vec::new());
        let new_seed = || Sampling::new(RandomState::new().hash_one(()) >> 32);
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let name = argument.to_str().unwrap_or_default();
            let mut value = || arguments.next().ok_or_else(|| format!("{name} needs a value"));
            match name {
                "--help" | "-h" => return Ok(None),
                "--model" => model = value()?,
                "--tokens" => tokens = number(name, value()?, "a whole number", |_| true)?,
                "--dtype" => dtype = float_type(value()?)?,
                "--temperature" | "--top-k" | "--top-p" | "--seed" => {
                    set(drawing.get_or_insert_with(new_seed), name, value()?)?;
                }
                "--" => prompts.extend(&mut arguments),
                _ if name.starts_with("--") => return Err(format!("{name} is no option").into()),
                _ => prompts.push(argument),
            }
        }
        let [prompt] = <[_; 1]>::try_from(prompts)
            .map_err(|all| format!("give one prompt, in quotes, and not {}", all.len()))?;
        let prompt = prompt.into_string().map_err(|_| "the prompt is not valid Unicode")?;
        if prompt.is_empty() {
            return Err("the prompt is empty".into());
        }
        let sampling = drawing.filter(|it| it.temperature > 0.0).unwrap_or(Sampling::greedy());
        Ok(Some(Self { model, tokens, dtype, sampling, prompt }))
    }
}

fn set(sampling: &mut Sampling, name: &str, value: OsString) -> Result<()> {
    let below = |most: f64| move |it: &f64| (0.0..=most).contains(it);
    match name {
        "--temperature" => {
            sampling.temperature = number(name, value, "0 or more", below(f64::MAX))?
        }
        "--top-k" => sampling.top_k = number(name, value, "1 or more", |&it| it > 0)?,
        "--top-p" => sampling.top_p = number(name, value, "from 0 to 1", below(1.0))?,
        _ => sampling.seed = Some(number(name, value, "a whole number", |_| true)?),
    }
    Ok(())
}

fn number<T: FromStr>(
    name: &str,
    value: OsString,
    what: &str,
    suits: impl Fn(&T) -> bool,
) -> Result<T> {
    let number = value.to_str().and_then(|text| text.parse().ok()).filter(suits);
    Ok(number.ok_or_else(|| format!("{name} is {value:?}, but must be {what}"))?)
}

fn float_type(name: OsString) -> Result<Type> {
    match name.to_str() {
        Some("f32") => Ok(Type::F32),
        Some("f16") => Ok(Type::F16),
        Some("bf16") => Ok(Type::Bf16),
        _ => Err(format!("--dtype is {name:?}, but must be f32, f16 or bf16").into()),
    }
}
