//! Findings in SARIF 2.1.0, which services such as GitHub's code scanning read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warpline_driver::protocol::{Finding, Spot};

/// What a path in a URI may not hold as it is.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// With `is_strict`, warnings have the level of errors.
pub fn log(findings: &[Finding], is_strict: bool) -> String {
    let mut kinds: Vec<_> = findings.iter().map(|finding| &finding.kind).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let result = |finding: &Finding| {
        let hint = finding.hint.as_ref().map_or(String::new(), |hint| format!("\nHelp: {hint}"));
        json!({
            "ruleId": &finding.kind,
            "level": if finding.is_warning && !is_strict { "warning" } else { "error" },
            "message": { "text": format!("{}{hint}", finding.message) },
            "locations": Vec::from_iter(finding.spots.first().and_then(location)),
            "relatedLocations": Vec::from_iter(finding.spots.iter().skip(1).filter_map(location)),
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

fn location(spot: &Spot) -> Option<Value> {
    let (file, line) = spot.location.as_ref()?;
    let place =
        json!({ "artifactLocation": { "uri": uri(file) }, "region": { "startLine": line } });
    Some(json!({ "physicalLocation": place, "message": { "text": spot.label } }))
}

/// Services know a repository's files by their paths from its root.
fn uri(file: &str) -> String {
    let path = Path::new(super::from_here(file));
    let text = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.is_absolute() { "file:///" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(text.trim_start_matches('/'), ESCAPED))
}
