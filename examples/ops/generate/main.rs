//! Continues a text with GPT-2 or a Llama, on the best device.
//!
//! `cargo run --release --example generate -- [--model NAME] [--tokens N] PROMPT`

#![forbid(unsafe_code)]

mod compiling;
#[path = "../hub/mod.rs"]
mod hub;
mod model;
mod options;
mod source;
#[cfg(test)]
mod tests;
mod text;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use half::{bf16, f16};
use model::{Generation, Model, Weight};
use options::{Options, Type, USAGE};
use source::Source;
use warpline::Device;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn run(device: &Device, options: &Options, out: &mut impl Write) -> Result<()> {
    match options.dtype {
        Type::F32 => run_in::<f32>(device, options, out),
        Type::F16 => run_in::<f16>(device, options, out),
        Type::Bf16 => run_in::<bf16>(device, options, out),
    }
}

fn run_in<T: Weight>(device: &Device, options: &Options, out: &mut impl Write) -> Result<()> {
    let source = Source::find(&options.model)?;
    let (config, text) = (source.config()?, source.text()?);
    let prompt = text.encode(&options.prompt)?;
    let room = config.room_after(&prompt)?;
    let stream = device.new_stream()?;
    let model = Model::<T>::load(&stream, &config, &source.weights()?)?;
    eprintln!("{device}");
    options.sampling.seed.inspect(|seed| eprintln!("Drawing with --seed {seed}"));

    let start = || Generation::new(&stream, &model, &prompt, options.sampling, options.tokens);
    let mut arrivals = Vec::new();
    let tokens = compiling::announce(start)?.inspect(|_| arrivals.push(Instant::now()));
    text.write(&prompt, tokens, out)?;

    if arrivals.len() == room && room < options.tokens {
        eprintln!("That fills the model's context of {} tokens.", config.context);
    }
    // The time to the first token is that of reading the prompt.
    if let [first, .., last] = arrivals[..] {
        let rate = (arrivals.len() - 1) as f64 / (last - first).as_secs_f64();
        eprintln!("{} tokens, {rate:.1} tokens a second", arrivals.len());
    }
    Ok(())
}

fn main() -> ExitCode {
    let options = match Options::parse(std::env::args_os().skip(1)) {
        Ok(Some(options)) => options,
        Ok(None) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        Err(error) => {
            eprintln!("generate: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let outcome = Device::best().map_err(Into::into);
    match outcome.and_then(|device| run(&device, &options, &mut io::stdout())) {
        Err(error) if !is_closed_pipe(&*error) => {
            eprintln!("generate: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whether a reader such as `head` has had enough.
fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}
