//! Shows what checked mode has found, with the lines of the source.

pub mod sarif;

use std::io::IsTerminal;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use warpline::{Checker, FaultSite, KernelFault};

use crate::failure::{Failure, Result};
use crate::options::Checks;
use crate::print::{count, note};

/// The environment's checker, with the options' settings. It prints nothing itself.
pub fn checker(usual: Checker, options: &Checks) -> Result<Checker> {
    let limit = options.timeout.unwrap_or(usual.time_limit());
    let checker =
        if options.strict { usual.strict(true) } else { usual }.quiet(true).with_time_limit(limit);
    let suppressed = options.suppressions.iter().try_fold(checker, Checker::with_suppression_file);
    suppressed.map_err(|why| Failure::Failed(why.to_string()))
}

/// Prints each finding, and gives their counts in words.
pub fn show(checker: &Checker) -> String {
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let (renderer, findings) =
        (if has_colour { Renderer::styled() } else { Renderer::plain() }, checker.findings());
    findings.iter().for_each(|fault| note!("{}\n", renderer.render(&[group(fault)])));
    let warnings = findings.iter().filter(|fault| fault.is_warning).count();
    let counts =
        [(findings.len() - warnings, "error", "errors"), (warnings, "warning", "warnings")];
    let counts: Vec<_> = counts
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(n, one, many)| count(n, one, many))
        .collect();
    let found = if counts.is_empty() { "no fault".to_owned() } else { counts.join(" and ") };
    match checker.suppressed() {
        0 => found,
        suppressed => format!("{found} ({suppressed} suppressed)"),
    }
}

fn who(FaultSite { thread: [tx, ty, tz], block: [bx, by, bz], .. }: &FaultSite) -> String {
    format!("thread ({tx}, {ty}, {tz}) of block ({bx}, {by}, {bz})")
}

fn group(fault: &KernelFault) -> Group<'_> {
    let level = if fault.is_warning { Level::WARNING } else { Level::ERROR };
    let title = level
        .primary_title(format!("{}: {}", fault.kernel, fault.site.label))
        .id(fault.kind.name());
    let mut group = Group::with_title(title);
    let others = fault.other.iter().map(|site| (site, AnnotationKind::Context, site.label.clone()));
    for (site, kind, label) in
        [(&fault.site, AnnotationKind::Primary, who(&fault.site))].into_iter().chain(others)
    {
        group = match (&site.location, &site.text) {
            (Some((file, line)), Some(text)) => {
                let code = text.len() - text.trim_start().len()
                    ..text.trim_end().len().max(text.len() - text.trim_start().len());
                group.element(
                    Snippet::source(text)
                        .path(file)
                        .line_start(*line as usize)
                        .annotation(kind.span(code).label(label)),
                )
            }
            (Some((file, line)), None) => group
                .element(Origin::path(file).line(*line as usize))
                .element(Level::NOTE.message(label)),
            (None, _) => group.element(Level::NOTE.message(label)),
        };
    }
    group.elements(fault.hint.map(|hint| Level::HELP.message(hint)))
}
