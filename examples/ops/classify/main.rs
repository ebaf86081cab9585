//! Names what a photo shows, with ResNet-18 on the best device.
//!
//! `cargo run --release --example classify -- PHOTO [FOLDER]`

#[path = "../hub/mod.rs"]
mod hub;
mod photo;
mod resnet;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hub::{File, Hub, read};
use resnet::{CLASSES, ResNet18, SIDE};
use warpline::Device;
use warpline_ops::nn::Conv2d;
use warpline_ops::{SharedTensor, safetensors};

const USAGE: &str = "\
Usage: classify PHOTO [FOLDER]

Prints the five likeliest ImageNet classes of a PNG or JPEG file.
FOLDER holds the model.safetensors of timm/resnet18.a1_in1k, and for the classes' names the
config.json of microsoft/resnet-50. Without it they are fetched from the model hub, once.
HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_TOKEN and HF_ENDPOINT count as in the hub's own tools.
WARPLINE_DEVICE=cuda:0, opencl:1 or cpu chooses the device.";

const WEIGHTS: File = File {
    repository: "timm/resnet18.a1_in1k",
    commit: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    name: "model.safetensors",
};
const NAMES: File = File {
    repository: "microsoft/resnet-50",
    commit: "34c2154c194f829b11125337b98c8f5f9965ff19",
    name: "config.json",
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn parse_model(bytes: &[u8]) -> Result<ResNet18> {
    Ok(ResNet18::new(&safetensors::read(bytes)?, Conv2d::new())?)
}

fn parse_names(bytes: &[u8]) -> Result<Vec<String>> {
    let config: serde_json::Value = serde_json::from_slice(bytes)?;
    let name = |class: usize| match config["id2label"][class.to_string()].as_str() {
        Some(name) => Ok(name.to_owned()),
        None => Err(format!("`id2label` has no name for class {class}").into()),
    };
    (0..CLASSES).map(name).collect()
}

/// The model, and the names of its classes.
fn load(folder: Option<&Path>) -> Result<(ResNet18, Vec<String>)> {
    let Some(folder) = folder else {
        let hub = Hub::from_variables(|name| std::env::var_os(name))?;
        let model = hub.fetch(&WEIGHTS, |path| read(path, parse_model))?;
        return Ok((model, hub.fetch(&NAMES, |path| read(path, parse_names))?));
    };
    let model = read(&folder.join(WEIGHTS.name), parse_model)?;
    let names = read(&folder.join(NAMES.name), parse_names).unwrap_or_else(|error| {
        eprintln!("The classes go by number, since {error}");
        (0..CLASSES).map(|class| format!("class {class}")).collect()
    });
    Ok((model, names))
}

fn logits(device: &Device, model: &ResNet18, pixels: &[f32]) -> warpline::Result<Vec<f32>> {
    let images =
        SharedTensor::from_slice([pixels.len() / (SIDE * SIDE * 3), SIDE, SIDE, 3], pixels)?;
    model.forward(&device.new_stream()?, &images)?.to_vec()
}

/// The classes with their probabilities, the likeliest first.
fn ranking(logits: &[f32]) -> Vec<(usize, f32)> {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let weights = logits.iter().map(|logit| (logit - largest).exp());
    let total: f32 = weights.clone().sum();
    let mut classes: Vec<_> = weights.map(|weight| weight / total).enumerate().collect();
    classes.sort_by(|a, b| b.1.total_cmp(&a.1));
    classes
}

fn run(photo: &Path, folder: Option<&Path>) -> Result<()> {
    let pixels = photo::prepare(&read(photo, photo::decode)?);
    let device = Device::best()?;
    let (model, names) = load(folder)?;
    eprintln!("{device}");
    for (class, probability) in ranking(&logits(&device, &model, &pixels)?).into_iter().take(5) {
        writeln!(std::io::stdout(), "{:5.1}%  {}", 100.0 * probability, names[class])?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let has = |option: &str| arguments.iter().any(|argument| argument.as_os_str() == option);
    if has("--help") || has("-h") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    if !(1..=2).contains(&arguments.len()) {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    }
    run(&arguments[0], arguments.get(1).map(PathBuf::as_path))
        .inspect_err(|error| eprintln!("classify: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
