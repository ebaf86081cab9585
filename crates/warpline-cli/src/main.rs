//! The `warpline` command. It uses the libraries' public API alone, and `warpline-driver`.

mod cache;
#[cfg(target_os = "linux")]
mod check;
mod devices;
mod doctor;
mod draft;
mod failure;
mod file;
mod findings;
mod inspect;
mod options;
mod outputs;
mod print;
mod run;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::failure::Result;
use crate::options::{Command, Options};

fn main() -> ExitCode {
    execute(Options::parse().command)
        .map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

fn execute(command: Command) -> Result<()> {
    match command {
        #[cfg(target_os = "linux")]
        Command::Check(options) => check::check(&options),
        #[cfg(not(target_os = "linux"))]
        Command::Check(_) => Err(failure::failed!("`check` needs Linux. On Windows, WSL will do")),
        Command::Devices { json } => devices::devices(json),
        Command::Doctor => doctor::doctor(),
        Command::Inspect(options) => inspect::inspect(&options),
        Command::Run(options) => run::run(&options),
        Command::Cache { action } => cache::cache(action),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Options::command(), "warpline", &mut script);
            print::out!("{}", String::from_utf8_lossy(&script).trim_end())
        }
    }
}
