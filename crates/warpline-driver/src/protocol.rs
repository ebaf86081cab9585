//! What the command and the stand-ins tell each other, through two files beside the libraries.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpline_types::{FaultSite, KernelFault};

/// The file that holds the [`Settings`].
pub const SETTINGS: &str = "settings.json";
/// The file to which each process adds [`Record`]s, one on each line.
pub const RECORDS: &str = "records.jsonl";
/// The most GPUs that can be simulated.
pub const MAX_DEVICES: usize = 16;

/// How programs are run.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// How many GPUs they see.
    pub devices: usize,
    /// Whether faults are looked for.
    pub is_checked: bool,
    /// A launch fails when no block has ended for so long.
    pub time_limit: Duration,
    /// Rules for `Checker::with_suppressions`.
    pub suppressions: String,
    /// Whether somebody wants [`Record::Progress`].
    pub shows_progress: bool,
}

/// One message from a process.
#[derive(Serialize, Deserialize)]
pub enum Record {
    /// A fault.
    Finding(Finding),
    /// A fault, unless a [`Record::Cleared`] with this number follows.
    Doubt(u64, Finding),
    /// See [`Record::Doubt`].
    Cleared(u64),
    /// So many more findings were suppressed.
    Suppressed(usize),
    /// So many more kernels were launched.
    Launches(u64),
    /// Something that the user should know.
    Note(String),
    /// Why some of the program's kernels cannot run.
    Refusal(String),
    /// How far a long launch is. It is empty when that has ended.
    Progress(String),
}

/// A fault, ready to be shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    /// The name of its `FaultKind`.
    pub kind: String,
    /// Whether it fails only a strict check.
    pub is_warning: bool,
    /// What happened.
    pub title: String,
    /// The whole report in one line.
    pub message: String,
    /// Where it happened, and then other places that explain it.
    pub spots: Vec<Spot>,
    /// How such a fault is usually mended.
    pub hint: Option<String>,
    /// What findings with the same cause have in common.
    pub key: String,
}

/// A line of a source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spot {
    /// The file and the line, if they are known.
    pub location: Option<(String, u32)>,
    /// The text of that line.
    pub text: Option<String>,
    /// What happened there.
    pub label: String,
}

impl From<&KernelFault> for Finding {
    fn from(fault: &KernelFault) -> Self {
        let spot = |site: &FaultSite, label| Spot {
            location: site.location.clone(),
            text: site.text.clone(),
            label,
        };
        let FaultSite { thread: [tx, ty, tz], block: [bx, by, bz], .. } = fault.site;
        let who = format!("thread ({tx}, {ty}, {tz}) of block ({bx}, {by}, {bz})");
        let mut spots = vec![spot(&fault.site, who)];
        spots.extend(fault.other.iter().map(|site| spot(site, site.label.clone())));
        let mut lines: Vec<_> = spots.iter().map(|spot| &spot.location).collect();
        lines.sort();
        let subject = fault.site.location.is_none().then_some(&fault.kernel);
        Self {
            kind: fault.kind.name().to_owned(),
            is_warning: fault.is_warning,
            title: format!("{}: {}", fault.kernel, fault.site.label),
            message: fault.message.clone(),
            key: format!("{:?}", (fault.kind, fault.is_warning, lines, subject)),
            spots,
            hint: fault.hint.map(str::to_owned),
        }
    }
}
