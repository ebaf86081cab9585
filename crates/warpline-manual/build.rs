//! Turns each `rust` block of docs/*.md into a module. A block is the body of a function, unless it
//! has a `#[test]`, which then runs. The line above a block may be:
//!
//! - `<!-- given: stream: &Stream, mut y: DeviceBuffer<f32> -->`, the function's parameters;
//! - `<!-- run -->`, which makes the function a test.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../docs");
    let mut modules = String::new();
    for page in fs::read_dir("../../docs")? {
        let page = page?.path();
        if page.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        let name = page.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
        let text = fs::read_to_string(&page)?;
        let lines: Vec<&str> = text.lines().map(str::trim_start).collect();
        for start in (1..lines.len()).filter(|&line| lines[line].starts_with("```rust")) {
            let code = lines[start + 1..].iter().take_while(|line| !line.starts_with("```"));
            let items = items(lines[start - 1], &code.copied().collect::<Vec<_>>().join("\n"));
            let (name, line) = (name.to_lowercase(), start + 1);
            writeln!(modules, "mod {name}_line_{line} {{ use super::*;\n{items}\n}}")?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("blocks.rs"), modules)?)
}

fn items(above: &str, code: &str) -> String {
    if code.contains("#[test]") {
        return code.to_owned();
    }
    let note = above.trim_start_matches("<!--").trim_end_matches("-->").trim();
    let test = if note == "run" { "#[test]" } else { "" };
    let given = note.strip_prefix("given:").unwrap_or_default();
    format!(
        "{test} fn block({given}) -> Result<(), Box<dyn std::error::Error>> {{\n{code}\nOk(()) }}"
    )
}
