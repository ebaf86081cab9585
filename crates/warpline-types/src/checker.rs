//! The settings of checked mode, and what it has found.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::suppression::{Rule, is_allowed_by_comment};
use crate::{Error, FaultKind, KernelFault, Result, bail};

/// The settings of checked mode, and a log of what it has found. Clones share the log.
///
/// ```
/// use warpline::{Checker, Device, DeviceId};
///
/// let checker = Checker::new().strict(true).with_suppressions("race third_party/")?;
/// let device = Device::open(DeviceId::Cpu)?.with_checker(&checker)?;
/// // Compile and launch with `device`, and wait for the work.
/// for finding in checker.findings() {
///     println!("{finding}");
/// }
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checker {
    is_strict: bool,
    is_quiet: bool,
    time_limit: Duration,
    rules: Arc<[Rule]>,
    log: Arc<Mutex<Log>>,
}

/// What makes two faults the same: their kind and their lines, or their kernel if they have none.
type Identity = (FaultKind, [Option<(String, u32)>; 2], Option<String>);

#[derive(Debug, Default)]
struct Log {
    findings: Vec<KernelFault>,
    known: HashSet<(Identity, bool)>,
    suppressed: HashSet<Identity>,
}

fn identity(fault: &KernelFault) -> Identity {
    let other = fault.other.as_ref().and_then(|site| site.location.clone());
    let mut lines = [fault.site.location.clone(), other];
    lines.sort();
    (fault.kind, lines, fault.site.location.is_none().then(|| fault.kernel.clone()))
}

impl Default for Checker {
    fn default() -> Self {
        Self::new()
    }
}

impl Checker {
    /// A checker that prints warnings, suppresses nothing, and has a time limit of a minute.
    pub fn new() -> Self {
        let (time_limit, rules, log) = (Duration::from_secs(60), Arc::default(), Arc::default());
        Self { is_strict: false, is_quiet: false, time_limit, rules, log }
    }

    /// As [`new`](Self::new), but with the settings of `WARPLINE_CHECK=strict`,
    /// `WARPLINE_CHECK_TIMEOUT` and `WARPLINE_CHECK_SUPPRESSIONS`.
    ///
    /// # Errors
    /// If the timeout is not a number of seconds, or as [`with_suppression_file`](Self::with_suppression_file).
    pub fn from_env() -> Result<Self> {
        let get = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let is_strict = get("WARPLINE_CHECK").is_some_and(|it| it.eq_ignore_ascii_case("strict"));
        let mut checker = Self::new().strict(is_strict);
        if let Some(text) = get("WARPLINE_CHECK_TIMEOUT") {
            let seconds =
                text.to_str().and_then(|it| it.trim().parse().ok()).filter(|&it| it > 0.0);
            let Some(limit) = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()) else {
                bail!(
                    InvalidInput,
                    "WARPLINE_CHECK_TIMEOUT is {text:?}, not a number of seconds above 0"
                );
            };
            checker = checker.with_time_limit(limit);
        }
        match get("WARPLINE_CHECK_SUPPRESSIONS") {
            Some(path) => checker
                .with_suppression_file(path)
                .map_err(|why| why.about("WARPLINE_CHECK_SUPPRESSIONS")),
            None => Ok(checker),
        }
    }

    /// Makes warnings fail a launch, as errors do.
    #[must_use]
    pub fn strict(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    /// Keeps warnings from being printed. They are still among the [`findings`](Self::findings).
    #[must_use]
    pub fn quiet(self, is_quiet: bool) -> Self {
        Self { is_quiet, ..self }
    }

    /// Fails a launch in which no block has ended for this long.
    #[must_use]
    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Adds rules that suppress findings, one on each line. A rule is a [kind](FaultKind::name) or
    /// `*`, and then a file, a `file:line`, a `folder/` or a kernel's name. `#` starts a comment.
    ///
    /// # Errors
    /// With the first line that is not such a rule.
    pub fn with_suppressions(self, text: &str) -> Result<Self> {
        let rules = self.rules.iter().cloned().chain(Rule::parse_all(text)?).collect();
        Ok(Self { rules, ..self })
    }

    /// As [`with_suppressions`](Self::with_suppressions), from a file in UTF-8.
    ///
    /// # Errors
    /// Also if it cannot be read.
    pub fn with_suppression_file(self, path: impl AsRef<Path>) -> Result<Self> {
        let text = std::fs::read_to_string(&path).map_err(Error::from);
        text.and_then(|text| self.with_suppressions(&text))
            .map_err(|why| why.about(path.as_ref().display()))
    }

    /// See [`strict`](Self::strict).
    pub fn is_strict(&self) -> bool {
        self.is_strict
    }

    /// See [`with_time_limit`](Self::with_time_limit).
    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    /// Each distinct error and warning of the launches that have ended, in the order of finding.
    pub fn findings(&self) -> Vec<KernelFault> {
        self.log().findings.clone()
    }

    /// How many distinct findings a comment or a rule has suppressed.
    pub fn suppressed(&self) -> usize {
        self.log().suppressed.len()
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the faults of a launch, and the one that stopped it, and gives its outcome.
    #[doc(hidden)]
    pub fn judge(&self, mut faults: Vec<KernelFault>, fatal: Option<KernelFault>) -> Result<()> {
        let (mut log, mut seen) = (self.log(), HashSet::new());
        faults.retain(|fault| {
            let is_allowed =
                is_allowed_by_comment(fault) || self.rules.iter().any(|it| it.covers(fault));
            log.suppressed.extend(is_allowed.then(|| identity(fault)));
            !is_allowed
        });
        faults.extend(fatal);
        faults.sort_by_key(|fault| fault.is_warning);
        faults.retain(|fault| seen.insert(identity(fault)));
        for fault in &faults {
            if log.known.insert((identity(fault), fault.is_warning)) {
                log.findings.push(fault.clone());
                if fault.is_warning && !self.is_strict && !self.is_quiet {
                    let _ = writeln!(std::io::stderr(), "warpline: {fault}");
                }
            }
        }
        faults.retain(|fault| self.is_strict || !fault.is_warning);
        if faults.is_empty() { Ok(()) } else { Err(Error::of_faults(faults)) }
    }
}

/// Two are equal if they have the same settings and share their log.
impl PartialEq for Checker {
    fn eq(&self, other: &Self) -> bool {
        let settings = |it: &Self| (it.is_strict, it.is_quiet, it.time_limit);
        Arc::ptr_eq(&self.log, &other.log)
            && settings(self) == settings(other)
            && self.rules == other.rules
    }
}

impl Eq for Checker {}

impl std::hash::Hash for Checker {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.log).hash(hasher);
    }
}
