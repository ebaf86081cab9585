//! Reads the command's settings, and tells it what has been found.

mod site;

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use warpline_compile::Source;
use warpline_cpu::check::Reporter;
use warpline_sys::sync::Mutex;
use warpline_types::{Checker, FaultKind, FaultSite, KernelFault};

pub use self::site::{Site, file_at};
use crate::protocol::{Finding, RECORDS, Record, SETTINGS, Settings, Spot};

/// The one that this library is in.
static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| file_at(send as *const () as usize).unwrap_or_default().with_file_name(""));

static GIVEN: LazyLock<Settings> = LazyLock::new(|| {
    let given = std::fs::read(FOLDER.join(SETTINGS)).ok();
    given.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_else(|| {
        // The command has ended, and has removed the folder.
        let (time_limit, suppressions) = Default::default();
        Settings { devices: 1, is_checked: false, time_limit, suppressions, shows_progress: false }
    })
});

/// It is strict, so that it hands back warnings too. The command decides what they mean.
pub static CHECKER: LazyLock<Checker> = LazyLock::new(|| {
    let checker = Checker::new().strict(true).with_time_limit(GIVEN.time_limit);
    checker.clone().with_suppressions(&GIVEN.suppressions).unwrap_or(checker)
});

pub fn settings() -> &'static Settings {
    &GIVEN
}

pub fn is_checked() -> bool {
    GIVEN.is_checked
}

pub fn send(record: &Record) {
    let mut line = serde_json::to_vec(record).unwrap_or_default();
    line.push(b'\n');
    // The file is not kept open, as the program may close any descriptor.
    let file = std::fs::File::options().append(true).open(FOLDER.join(RECORDS));
    let _ = file.and_then(|mut file| file.write_all(&line));
}

/// Tells whether this process has not asked about this key before.
pub fn is_new(key: String) -> bool {
    static KNOWN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    KNOWN.lock().insert(key)
}

pub fn note(text: String) {
    if is_new(text.clone()) {
        send(&Record::Note(text));
    }
}

pub fn refuse(text: String) {
    if is_new(text.clone()) {
        send(&Record::Refusal(text));
    }
}

/// Passes on how many findings the checker has suppressed since it last did.
pub fn count_suppressed() {
    static TOLD: Mutex<usize> = Mutex::new(0);
    let mut told = TOLD.lock();
    let count = CHECKER.suppressed();
    if count > *told {
        send(&Record::Suppressed(count - std::mem::replace(&mut *told, count)));
    }
}

/// The program's line that made a call, with what is to be said of it.
pub fn spot(site: &Site, label: &str) -> Spot {
    let (location, function) = site.resolve();
    let files = Reporter::new(&CHECKER, &Source::ptx(""));
    let text = location.as_ref().and_then(|(file, line)| files.lines(file, *line..=*line));
    let label = function.map_or(label.to_owned(), |function| format!("{label}, in {function}"));
    Spot { location, text, label }
}

/// A fault of the host's code.
pub struct Fault {
    kind: FaultKind,
    /// The call or the kernel that it is about.
    subject: String,
    what: String,
    sites: Vec<(Site, String)>,
    hint: Option<&'static str>,
    is_warning: bool,
}

impl Fault {
    pub fn new(kind: FaultKind, subject: &str, what: String) -> Self {
        let (subject, sites) = (subject.to_owned(), Vec::new());
        Self { kind, subject, what, sites, hint: None, is_warning: false }
    }

    /// One of the call that this thread is making.
    pub fn of_call(kind: FaultKind, what: String) -> Self {
        Self::new(kind, crate::call::name(), what).at(&Site::here(), "called here")
    }

    /// Adds a place. The first is where the fault is.
    pub fn at(mut self, site: &Site, label: impl Into<String>) -> Self {
        self.sites.push((site.clone(), label.into()));
        self
    }

    pub fn with_hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn warning(self) -> Self {
        Self { is_warning: true, ..self }
    }

    /// Unless it is suppressed.
    pub fn into_finding(self) -> Option<Finding> {
        let spots: Vec<_> = self.sites.iter().map(|(site, label)| spot(site, label)).collect();
        let mut sites = spots.iter().map(|spot| {
            let mut site = FaultSite::new(spot.location.clone(), [0; 3], [0; 3], self.what.clone());
            site.text.clone_from(&spot.text);
            site
        });
        let first = sites.next()?;
        let place = first.location.iter().map(|(file, line)| format!("{file}:{line}: "));
        let message = format!("{}: {}{}", self.subject, String::from_iter(place), self.what);
        let mut fault = KernelFault::new(self.kind, self.subject, first, message);
        (fault.other, fault.hint, fault.is_warning) = (sites.next(), self.hint, self.is_warning);
        let mut finding = Finding::from(&fault);
        if fault.site.location.is_none() {
            finding.key.extend(spots.iter().map(|spot| &*spot.label));
        }
        let is_kept = CHECKER.judge(vec![fault], None).is_err();
        count_suppressed();
        is_kept.then_some(Finding { spots, ..finding })
    }

    /// Reports it, once for each way through the program.
    pub fn report(self) {
        let sites: Vec<_> = self.sites.iter().take(2).map(|it| &it.0).collect();
        if is_checked() && is_new(format!("{:?}", (self.kind, self.is_warning, sites))) {
            self.into_finding().into_iter().for_each(|finding| send(&Record::Finding(finding)));
        }
    }
}
