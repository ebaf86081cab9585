//! Reads what the program's processes report, and shows each thing once.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use warpline_driver::protocol::{Finding, RECORDS, Record};

use crate::failure::{Result, failed};
use crate::findings;
use crate::print::note;

/// A line of progress that is longer could wrap, and would then not be erased.
const PROGRESS_WIDTH: usize = 78;

#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub suppressed: usize,
    pub launches: u64,
    /// Whether some of the program's kernels could not run.
    pub was_refused: bool,
}

pub struct Records {
    file: BufReader<File>,
    /// What has come of the next one.
    line: Vec<u8>,
    shown: HashSet<String>,
    doubts: BTreeMap<u64, Finding>,
    shows_progress: bool,
    outcome: Outcome,
}

impl Records {
    pub fn open(folder: &Path) -> Result<Self> {
        let file = File::open(folder.join(RECORDS)).map_err(|why| failed!("{RECORDS}: {why}"))?;
        let (line, shown, doubts, shows_progress, outcome) = Default::default();
        Ok(Self { file: BufReader::new(file), line, shown, doubts, shows_progress, outcome })
    }

    /// Takes all that has been written so far.
    pub fn read(&mut self) -> io::Result<()> {
        while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let record = serde_json::from_slice(&std::mem::take(&mut self.line));
            self.take(
                record.unwrap_or_else(|why| {
                    Record::Refusal(format!("a report was cut short: {why}"))
                }),
            );
        }
        Ok(())
    }

    fn take(&mut self, record: Record) {
        match record {
            Record::Finding(finding) if self.is_new(&finding.key) => {
                findings::show(&finding);
                self.outcome.findings.push(finding);
            }
            Record::Note(text) if self.is_new(&text) => note!("warpline: {text}"),
            Record::Refusal(text) if self.is_new(&text) => {
                note!("error: {text}");
                self.outcome.was_refused = true;
            }
            Record::Finding(_) | Record::Note(_) | Record::Refusal(_) => {}
            Record::Doubt(number, finding) => drop(self.doubts.insert(number, finding)),
            Record::Cleared(number) => drop(self.doubts.remove(&number)),
            Record::Suppressed(count) => self.outcome.suppressed += count,
            Record::Launches(count) => self.outcome.launches += count,
            Record::Progress(text) => self.show_progress(&text),
        }
    }

    /// If it is, this makes room for it on a terminal.
    fn is_new(&mut self, key: &str) -> bool {
        let is_new = self.shown.insert(key.to_owned());
        if is_new {
            self.show_progress("");
        }
        is_new
    }

    /// The cursor goes back to where it was, so that the program's own output is not disturbed.
    fn show_progress(&mut self, text: &str) {
        if std::mem::replace(&mut self.shows_progress, !text.is_empty()) || !text.is_empty() {
            let text: String = text.chars().take(PROGRESS_WIDTH).collect();
            let _ = write!(io::stderr(), "\x1b7\x1b[K{text}\x1b8");
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.show_progress("");
        std::mem::take(&mut self.doubts)
            .into_values()
            .for_each(|it| self.take(Record::Finding(it)));
        self.outcome
    }
}
