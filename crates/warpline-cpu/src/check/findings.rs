//! Collects a launch's faults, each once, and hands them to the user's [`Checker`].

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use warpline_compile::source::includes::Includes;
use warpline_compile::{Language, Source};
use warpline_types::{Checker, FaultKind, KernelFault, Result};

use crate::fault::Fault;
use crate::launch::Shape;

/// A race that may turn out to be less, by what the read at some site is for.
#[derive(Clone, Copy)]
pub(super) enum Doubt {
    None,
    /// The read may only come before an atomic on the same address.
    Guards(u32),
    /// It may be how a loop waits.
    Polls(u32),
}

#[derive(Default)]
pub struct Findings {
    faults: Vec<(Fault, Doubt)>,
    known: FxHashSet<(FaultKind, [u32; 3])>,
    /// The sites of plain reads that an atomic has followed, and whether that was a compare-and-swap.
    guards: FxHashMap<u32, bool>,
    polls: FxHashSet<u32>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.faults.is_empty()
    }

    /// Tells whether this is the first time that it is asked about these numbers.
    pub fn is_new(&mut self, kind: FaultKind, numbers: [u32; 3]) -> bool {
        self.known.insert((kind, numbers))
    }

    pub fn add(&mut self, fault: Fault) {
        let (kind, numbers) = fault.identity();
        if self.is_new(kind, numbers) {
            self.faults.push((fault, Doubt::None));
        }
    }

    pub(super) fn add_in_doubt(&mut self, fault: Fault, doubt: Doubt) {
        self.faults.push((fault, doubt));
    }

    pub(super) fn note_guard(&mut self, site: u32, is_seed: bool) {
        *self.guards.entry(site).or_default() |= is_seed;
    }

    /// What was read at this site decides whether a loop ends.
    pub fn note_poll(&mut self, site: u32) {
        self.polls.insert(site);
    }

    fn into_faults(self) -> impl Iterator<Item = Fault> {
        self.faults.into_iter().filter_map(move |(fault, doubt)| match doubt {
            Doubt::Guards(site) => match self.guards.get(&site) {
                Some(true) => None,
                Some(false) => Some(fault.as_warning(true).with_hint(
                    "the read only guards an atomic, but may give a stale value. Drop it, or make it atomic",
                )),
                None => Some(fault),
            },
            Doubt::Polls(site) if self.polls.contains(&site) => None,
            _ => Some(fault),
        })
    }
}

/// Where a checked module's findings go.
pub struct Reporter {
    pub(crate) checker: Checker,
    pub(crate) is_portable: bool,
    /// The name and the text of each of the user's files.
    texts: Vec<(String, String)>,
}

impl Reporter {
    /// For a module of this source.
    pub fn new(checker: &Checker, source: &Source) -> Self {
        let texts = match source.language {
            Language::Ptx => {
                vec![(source.name.clone(), String::from_utf8_lossy(&source.code).into_owned())]
            }
            Language::Cuda | Language::Portable => {
                Includes::scan(source, &[]).files.into_iter().map(|it| (it.name, it.text)).collect()
            }
            _ => Vec::new(),
        };
        Self { checker: checker.clone(), is_portable: source.language == Language::Portable, texts }
    }

    /// Some lines of a file, as far as it has them. Compiled code may name one that is still on this machine.
    pub fn lines(&self, file: &str, wanted: RangeInclusive<u32>) -> Option<String> {
        let known =
            self.texts.iter().find_map(|(name, text)| find_lines(name, text, file, &wanted));
        known.or_else(|| {
            std::fs::metadata(file).ok().filter(|it| it.is_file() && it.len() < 1 << 26)?;
            find_lines(file, &String::from_utf8_lossy(&std::fs::read(file).ok()?), file, &wanted)
        })
    }

    /// The outcome of a launch, which `fatal` may have stopped. `line_of` gives the place of a site.
    pub(crate) fn conclude(
        &self,
        (kernel, shape): (&str, Shape),
        findings: Findings,
        fatal: Option<Fault>,
        line_of: &dyn Fn(u32) -> Option<(String, u32)>,
    ) -> Result<()> {
        let report = |fault: Fault| -> KernelFault {
            let mut fault = fault.report(kernel, shape, line_of);
            for site in [&mut fault.site].into_iter().chain(&mut fault.other) {
                site.text =
                    site.location.as_ref().and_then(|(file, line)| self.lines(file, *line..=*line));
            }
            fault
        };
        self.checker.judge(findings.into_faults().map(report).collect(), fatal.map(report))
    }
}

/// The lines of a text that a compiler calls so, which `#line` can change.
fn find_lines<'t>(
    mut name: &'t str,
    text: &'t str,
    file: &str,
    wanted: &RangeInclusive<u32>,
) -> Option<String> {
    let (mut number, mut found) = (1u32, BTreeMap::new());
    for line in text.lines() {
        let directive = line
            .trim_start()
            .strip_prefix('#')
            .map(|it| it.trim_start().trim_start_matches("line"));
        let first_word = directive.and_then(|it| it.split_whitespace().next());
        if let Some(next) = first_word.and_then(|it| it.parse().ok()) {
            (number, name) = (next, line.split('"').nth(1).unwrap_or(name));
            continue;
        }
        found.extend((name == file && wanted.contains(&number)).then_some((number, line)));
        number = number.saturating_add(1);
    }
    (!found.is_empty()).then(|| Vec::from_iter(found.into_values()).join("\n"))
}
