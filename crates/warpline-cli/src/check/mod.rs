//! `warpline check`: runs a whole CUDA program on simulated GPUs.

mod nvcc;
mod records;
mod signals;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use warpline::Checker;
use warpline_driver::launcher;
use warpline_driver::protocol::Settings;

use self::records::Records;
use crate::failure::{Failure, Result, failed, usage};
use crate::findings::{self, sarif};
use crate::options::Check;
use crate::outputs;
use crate::print::{count, note};

const LIBRARY: &[u8] = include_bytes!(env!("WARPLINE_DRIVER_LIBRARY"));
const POLL_TIME: Duration = Duration::from_millis(10);

pub fn check(options: &Check) -> Result<()> {
    if options.files.is_empty() && options.command.is_empty() {
        return Err(usage!("name a .cu file, or after `--` a program"));
    }
    let is_source =
        |path: &&PathBuf| options.files.iter().any(|it| it.extension() == path.extension());
    if let Some(path) = options.sarif.as_ref().filter(is_source) {
        return Err(usage!("--sarif would save the findings over the source {}", path.display()));
    }
    outputs::check(options.sarif.as_deref().into_iter())?;
    let usual = Checker::from_env()?;
    let is_strict = options.strict || usual.is_strict();
    let folder = tempfile::Builder::new().prefix("warpline-").tempdir();
    let folder = folder.map_err(|why| failed!("cannot make a temporary folder: {why}"))?;
    install(folder.path(), options, &usual)?;

    signals::outlive_children();
    let compiler = launcher::find_nvcc();
    let mut words = options.command.iter().cloned();
    let program: OsString = match options.files.is_empty() {
        true => words.next().unwrap_or_default(),
        false => nvcc::build(compiler.as_deref(), options, folder.path())?.into(),
    };
    let (mut command, name) = (Command::new(&program), Path::new(&program).display());
    launcher::surround(command.args(words), folder.path());
    launcher::offer_tools(&mut command, folder.path(), compiler.as_deref());
    // With this, a program that uses warpline would refuse the simulated GPUs.
    command.env_remove("WARPLINE_CHECK");
    let mut records = Records::open(folder.path())?;
    let status =
        follow(&mut command, &mut records).map_err(|why| failed!("cannot run {name}: {why}"))?;

    let outcome = records.finish();
    if let Some(path) = &options.sarif {
        outputs::save_text(path, &sarif::log(&outcome.findings, is_strict))?;
    }
    if let Some(signal) = status.signal() {
        note!("warpline: the program was ended by {}", signals::name(signal));
    }
    let launches = count(outcome.launches as usize, "launch", "launches");
    let found = findings::summary(&outcome.findings, outcome.suppressed);
    match (options.no_check, outcome.launches) {
        (_, 0) if outcome.findings.is_empty() => {
            note!("warpline: no kernel ran on the simulated GPUs")
        }
        (true, _) => {}
        (false, _) => note!("warpline: the checks of {launches} found {found}"),
    }
    let has_fault = outcome.findings.iter().any(|it| is_strict || !it.is_warning);
    match status.code().or(status.signal().map(|signal| 128 + signal)) {
        _ if has_fault || outcome.was_refused => Err(Failure::Status(1)),
        Some(0) => Ok(()),
        code => Err(Failure::Status(code.unwrap_or(1) as u8)),
    }
}

fn install(folder: &Path, options: &Check, usual: &Checker) -> Result<()> {
    if folder.to_string_lossy().contains([' ', ':', ';']) {
        let folder = folder.display();
        return Err(failed!(
            "the system loads no library from {folder}: set TMPDIR to a path with no blank or colon"
        ));
    }
    let named = std::env::var_os("WARPLINE_CHECK_SUPPRESSIONS").filter(|it| !it.is_empty());
    let mut suppressions = String::new();
    for path in options.suppressions.iter().cloned().chain(named.map(Into::into)) {
        Checker::new().with_suppression_file(&path)?;
        let text = std::fs::read_to_string(path).map_err(warpline::Error::from)?;
        suppressions.extend([text.trim_start_matches('\u{feff}'), "\n"]);
    }
    let settings = Settings {
        devices: options.devices.into(),
        is_checked: !options.no_check,
        time_limit: options.timeout.unwrap_or(usual.time_limit()),
        suppressions,
        shows_progress: std::io::stderr().is_terminal(),
    };
    launcher::install(folder, LIBRARY, &settings)
        .map_err(|why| failed!("cannot fill {}: {why}", folder.display()))
}

/// Runs a command to its end, and shows its records as they come.
fn follow(command: &mut Command, records: &mut Records) -> std::io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    loop {
        let status = child.try_wait()?;
        records.read()?;
        match status {
            Some(status) => return Ok(status),
            None => signals::pass_on(child.id()),
        }
        std::thread::sleep(POLL_TIME);
    }
}
