#[path = "../../../crates/warpline-ops/tests/support/mod.rs"]
mod support;

use std::ffi::OsStr;

use model::sequence::Sequence;
use serde_json::{Value, json};
use support::{Case, assert_close, cases, on_devices, on_each_device, skip};
use tempfile::TempDir;
use warpline::{DeviceId, DeviceKind};
use warpline_ops::nn::Sampling;
use warpline_ops::safetensors::{self, Contents};

use super::*;

const EXPECTED: &[u8] =
    include_bytes!("../../../crates/warpline-ops/tests/fixtures/generate.safetensors");

/// The files of a tiny model, with these changes to its `config.json`.
fn folder_of(case: &Case<'_>, changes: Value) -> TempDir {
    let (folder, mut files) = (tempfile::tempdir().unwrap(), case.settings["files"].clone());
    for (key, value) in changes.as_object().unwrap() {
        files["config.json"][key] = value.clone();
    }
    for (name, contents) in files.as_object().unwrap() {
        std::fs::write(folder.path().join(name), contents.to_string()).unwrap();
    }
    let (prefix, mut weights) = (format!("{}.weights.", case.name), Contents::default());
    for (name, tensor) in safetensors::read(EXPECTED).unwrap().tensors {
        weights.tensors.extend(name.strip_prefix(&prefix).map(|name| (name.into(), tensor)));
    }
    safetensors::save(folder.path().join("model.safetensors"), &weights).unwrap();
    folder
}

fn tokens_of(case: &Case<'_>, key: &str) -> Vec<u32> {
    serde_json::from_value(case.settings[key].clone()).unwrap()
}

/// What the program prints for these arguments.
fn printed(device: &Device, model: impl AsRef<OsStr>, arguments: &[&str]) -> Result<String> {
    let all = ["--model".into(), model.as_ref().into()];
    let options = Options::parse(all.into_iter().chain(arguments.iter().map(Into::into)))?;
    let mut out = Vec::new();
    run(device, &options.unwrap(), &mut out)?;
    Ok(String::from_utf8(out)?)
}

fn on_the_cpu(test: impl Fn(&Device) -> warpline::Result<()>) {
    on_devices("the CPU", |device| device.id() == DeviceId::Cpu, test);
}

fn writes_what_transformers_does(device: &Device, source: &Source, case: &Case<'_>) -> Result<()> {
    let (stream, text) = (device.new_stream()?, source.text()?);
    let prompt = text.encode(case.settings["prompt"].as_str().unwrap())?;
    assert_eq!(prompt, tokens_of(case, "ids"), "{}", case.name);
    let model = Model::<f32>::load(&stream, &source.config()?, &source.weights()?)?;
    let count = case.settings["count"].as_u64().unwrap() as usize;
    let tokens = Generation::new(&stream, &model, &prompt, Sampling::greedy(), count)?;
    let tokens = tokens.collect::<warpline::Result<Vec<_>>>()?;
    assert_eq!(tokens, tokens_of(case, "tokens"), "{}", case.name);
    let mut out = Vec::new();
    text.write(&prompt, tokens.into_iter().map(Ok), &mut out)?;
    assert_eq!(str::from_utf8(&out)?.strip_suffix('\n'), case.settings["text"].as_str());
    Ok(())
}

fn tiny_models_write_what_transformers_does(device: &Device) -> Result<()> {
    cases(EXPECTED, "tiny").iter().try_for_each(|case| {
        let folder = folder_of(case, json!({}));
        writes_what_transformers_does(device, &Source::Folder(folder.path().into()), case)
    })
}

#[test]
#[ignore = "downloads three models, and takes 2 GiB"]
fn real_models_give_transformers_tokens_on_every_device() {
    for case in cases(EXPECTED, "real_") {
        let fetched = Source::find(case.name["real_".len()..].as_ref())
            .and_then(|source| source.weights().map(|_| source));
        let source = match fetched {
            Err(error) if error.to_string().starts_with("cannot fetch") => return skip(error),
            fetched => fetched.unwrap(),
        };
        on_each_device(|device| {
            writes_what_transformers_does(device, &source, &case).unwrap();
            Ok(())
        });
    }
}

/// Compares the logits after the prompt, and those of a step with those of a longer prompt.
fn logits_are_close<T: Weight + Into<f64>>(device: &Device, tolerance: f64) -> Result<()> {
    for case in cases(EXPECTED, "tiny") {
        let (stream, folder) = (device.new_stream()?, folder_of(&case, json!({})));
        let (source, ids) = (Source::Folder(folder.path().into()), tokens_of(&case, "ids"));
        let model = Model::<T>::load(&stream, &source.config()?, &source.weights()?)?;
        let read = |ids| Sequence::new(&stream, &model, ids, Sampling::greedy(), 1);
        let (last, start) = ids.split_last().unwrap();
        let mut stepped = read(start)?;
        stream.fill(stepped.token.write_only(device)?, *last)?;
        stepped.step(&stream)?;
        for sequence in [read(&ids)?, stepped] {
            assert_close(
                &case.name,
                &sequence.logits.to_vec()?,
                &case.array("logits").1,
                tolerance,
            );
        }
    }
    Ok(())
}

fn check_tiny_models(device: &Device, in_16_bits: bool) -> warpline::Result<()> {
    tiny_models_write_what_transformers_does(device).unwrap();
    logits_are_close::<f32>(device, 1e-4).unwrap();
    if in_16_bits {
        logits_are_close::<f16>(device, 0.02).unwrap();
        logits_are_close::<bf16>(device, 0.15).unwrap();
    }
    Ok(())
}

#[test]
fn tiny_models_give_transformers_tokens_and_logits() {
    // An OpenCL CPU takes over half a minute to compile their kernels.
    let is_gpu = |device: &Device| device.summary().kind == DeviceKind::Gpu;
    let is_quick = |device: &Device| is_gpu(device) || device.id() == DeviceId::Cpu;
    on_devices("a GPU or the CPU", is_quick, |device| check_tiny_models(device, is_gpu(device)));
}

#[test]
#[ignore = "compiles every kernel for three types"]
fn tiny_models_agree_with_transformers_on_every_device_and_in_every_type() {
    on_each_device(|device| check_tiny_models(device, true));
}

#[test]
fn a_text_stops_at_its_count_its_end_token_or_the_end_of_the_context() {
    let case = &cases(EXPECTED, "tiny_gpt2")[0];
    let (prompt, tokens) = (case.settings["prompt"].as_str().unwrap(), tokens_of(case, "tokens"));
    let end = (5..).find(|&index| !tokens[..index].contains(&tokens[index])).unwrap();
    let plain = folder_of(case, json!({}));
    let ending = folder_of(case, json!({"eos_token_id": [257, tokens[end]]}));
    on_the_cpu(|device| {
        let text = |folder: &TempDir, count: usize| {
            printed(device, folder.path(), &["--tokens", &count.to_string(), prompt]).unwrap()
        };
        assert_eq!(text(&plain, usize::MAX).strip_suffix('\n'), case.settings["text"].as_str());
        assert_eq!(text(&ending, 20), text(&plain, end));
        assert_ne!(text(&ending, 20), text(&plain, end + 1));
        assert_eq!(text(&plain, 0), "\n");
        Ok(())
    });
}

#[test]
fn a_seed_repeats_its_draws_and_each_setting_can_make_them_greedy() {
    let folder = folder_of(&cases(EXPECTED, "tiny_gpt2")[0], json!({}));
    on_the_cpu(|device| {
        let text =
            |line: &str| printed(device, folder.path(), &Vec::from_iter(line.split(' '))).unwrap();
        assert_eq!(text("--seed 1 Hi"), text("--seed 1 Hi"));
        assert_ne!(text("--seed 1 Hi"), text("--seed 2 Hi"));
        for setting in ["--top-k 1", "--top-p 0", "--temperature 0", "--temperature 1e-5"] {
            assert_eq!(text(&format!("--seed 1 {setting} Hi")), text("Hi"), "{setting}");
        }
        Ok(())
    });
}

#[test]
fn a_character_is_written_as_soon_as_it_is_whole() {
    struct Pieces(Vec<String>);
    impl Write for Pieces {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(str::from_utf8(bytes).unwrap().into());
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let folder = folder_of(&cases(EXPECTED, "tiny_gpt2")[0], json!({}));
    let text = Source::Folder(folder.path().into()).text().unwrap();
    let [prompt, mut tokens] = ["寿", "a é🦀司"].map(|it| text.encode(it).unwrap());
    tokens.pop();
    let mut pieces = Pieces(Vec::new());
    text.write(&prompt, tokens.into_iter().map(Ok), &mut pieces).unwrap();
    assert_eq!(pieces.0, ["a", " ", "é", "🦀", "\u{fffd}", "\n"]);
}

#[test]
fn each_mistake_is_named() {
    let [gpt2, llama] = &cases(EXPECTED, "tiny")[..] else { panic!() };
    let long = "a".repeat(33);
    on_the_cpu(|device| {
        let refused = |model: &OsStr, arguments: &[&str], part: &str| {
            let error = printed(device, model, arguments).unwrap_err().to_string();
            assert!(error.contains(part), "{error}");
        };
        let folder = folder_of(gpt2, json!({}));
        for (arguments, part) in [
            (&[""][..], "the prompt is empty"),
            (&[&long], "has 33 tokens, but the model reads at most 32"),
            (&["two", "words"], "one prompt"),
            (&["a", "--tokens"], "--tokens needs a value"),
            (&["--top-p", "2", "a"], "--top-p is \"2\", but must be from 0 to 1"),
            (&["--dtype", "f8", "a"], "f32, f16 or bf16"),
            (&["--fast", "a"], "--fast is no option"),
            (&["--model", "../no/such/folder", "a"], "neither a folder nor a name"),
        ] {
            refused(folder.path().as_ref(), arguments, part);
        }
        for (case, changes, part) in [
            (gpt2, json!({"model_type": "bert"}), "`model_type` is \"bert\", but this example"),
            (gpt2, json!({"n_head": 0}), "config.json: `n_head` is 0"),
            (gpt2, json!({"n_head": 5}), "5 heads do not fit a width of 32"),
            (gpt2, json!({"n_layer": 3}), "no tensor is named `transformer.h.2.ln_1.weight`"),
            (gpt2, json!({"n_inner": 64}), "[32, 48], but config.json gives it [32, 64]"),
            (gpt2, json!({"vocab_size": 9}), "the model knows only 9"),
            (llama, json!({"rope_scaling": {"factor": 8}}), "`rope_scaling` is"),
        ] {
            refused(folder_of(case, changes).path().as_ref(), &["a"], part);
        }
        for name in ["model.safetensors", "tokenizer.json", "config.json"] {
            let bytes = std::fs::read(folder.path().join(name)).unwrap();
            std::fs::write(folder.path().join(name), &bytes[..bytes.len() - 9]).unwrap();
            refused(folder.path().as_ref(), &["a"], &format!("{name}: "));
        }
        Ok(())
    });
}
