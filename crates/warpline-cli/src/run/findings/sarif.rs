//! Findings in SARIF 2.1.0, which services such as GitHub's code scanning read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warpline::{FaultSite, KernelFault};

/// What a path in a URI may not hold as it is.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// With `is_strict`, warnings have the level of errors.
pub fn log(findings: &[KernelFault], is_strict: bool) -> String {
    let mut kinds: Vec<_> = findings.iter().map(|fault| fault.kind.name()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let result = |fault: &KernelFault| {
        let hint = fault.hint.map_or(String::new(), |hint| format!("\nHelp: {hint}"));
        json!({
            "ruleId": fault.kind.name(),
            "level": if fault.is_warning && !is_strict { "warning" } else { "error" },
            "message": { "text": format!("{}{hint}", fault.message) },
            "locations": Vec::from_iter(location(&fault.site)),
            "relatedLocations": Vec::from_iter(fault.other.as_ref().and_then(location)),
        })
    };
    let rules: Vec<_> = kinds.iter().map(|id| json!({ "id": id })).collect();
    let driver =
        json!({ "name": "warpline", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    let run = json!({ "tool": { "driver": driver }, "results": Vec::from_iter(findings.iter().map(result)) });
    format!(
        "{:#}\n",
        json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] })
    )
}

fn location(site: &FaultSite) -> Option<Value> {
    let (file, line) = site.location.as_ref()?;
    let place = json!({ "artifactLocation": { "uri": uri(Path::new(file)) }, "region": { "startLine": line } });
    Some(json!({ "physicalLocation": place, "message": { "text": site.label } }))
}

/// A file below the current folder is named from there, as services name a repository's files.
fn uri(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = path.strip_prefix(&here).or(path.strip_prefix(".")).unwrap_or(path);
    let text = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.is_absolute() { "file:///" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(text.trim_start_matches('/'), ESCAPED))
}
