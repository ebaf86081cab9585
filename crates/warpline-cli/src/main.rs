//! The `warpline` command. It uses the libraries' public API alone.

mod cache;
mod devices;
mod doctor;
mod failure;
mod file;
mod inspect;
mod options;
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
