//! Shows what the checks have found, with the lines of the source.

pub mod sarif;

use std::io::IsTerminal;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use warpline_driver::protocol::{Finding, Spot};

use crate::print::{count, note};

pub fn show(finding: &Finding) {
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer = if has_colour { Renderer::styled() } else { Renderer::plain() };
    note!("{}\n", renderer.render(&[group(finding)]));
}

/// Their counts in words.
pub fn summary(findings: &[Finding], suppressed: usize) -> String {
    let warnings = findings.iter().filter(|finding| finding.is_warning).count();
    let counts =
        [(findings.len() - warnings, "error", "errors"), (warnings, "warning", "warnings")];
    let counts: Vec<_> = counts
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(n, one, many)| count(n, one, many))
        .collect();
    let found = if counts.is_empty() { "no fault".to_owned() } else { counts.join(" and ") };
    match suppressed {
        0 => found,
        suppressed => format!("{found} ({suppressed} suppressed)"),
    }
}

/// A file below the current folder is named from there.
fn from_here(file: &str) -> &str {
    let (path, here) = (Path::new(file), std::env::current_dir().unwrap_or_default());
    path.strip_prefix(here).or(path.strip_prefix(".")).ok().and_then(Path::to_str).unwrap_or(file)
}

fn group(finding: &Finding) -> Group<'_> {
    let level = if finding.is_warning { Level::WARNING } else { Level::ERROR };
    let mut group = Group::with_title(level.primary_title(&finding.title).id(&finding.kind));
    for (index, Spot { location, text, label }) in finding.spots.iter().enumerate() {
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        group = match (location, text) {
            (Some((file, line)), Some(text)) => {
                let code = text.len() - text.trim_start().len()
                    ..text.trim_end().len().max(text.len() - text.trim_start().len());
                group.element(
                    Snippet::source(text)
                        .path(from_here(file))
                        .line_start(*line as usize)
                        .annotation(kind.span(code).label(label)),
                )
            }
            (Some((file, line)), None) => group
                .element(Origin::path(from_here(file)).line(*line as usize))
                .element(Level::NOTE.message(label)),
            (None, _) => group.element(Level::NOTE.message(label)),
        };
    }
    group.elements(finding.hint.as_ref().map(|hint| Level::HELP.message(hint)))
}
