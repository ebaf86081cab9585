//! The operations of warpline-ops against PyTorch and CuPy, which run in a Python process and take
//! turns with ours. `docs/performance.md` has the method.
//!
//! A group of rows is two files: `NAME.rs` has our side, and `NAME.py` the peers'.

mod bench;
mod blas;
mod fused;
mod indexing;
mod language;
mod layers;
mod mesh;
mod peer;
mod resnet;
mod sort;
mod spectral;
mod sweep;

use std::path::PathBuf;
use std::process::ExitCode;

use bench::Bench;
use sweep::Choice;
use warpline::Device;
use warpline_bench::{Report, Result};

struct Group {
    name: &'static str,
    /// The text of the Python module of that name.
    python: &'static str,
    run: fn(&Bench, &mut Report) -> Result<()>,
}

/// Lists the groups of these modules.
macro_rules! groups {
    ($($name:ident,)*) => {
        const GROUPS: &[Group] = &[$(Group {
            name: stringify!($name),
            python: include_str!(concat!(stringify!($name), ".py")),
            run: $name::run,
        }),*];
    };
}

groups! {
    fused,
    blas,
    layers,
    resnet,
    language,
    sort,
    spectral,
    indexing,
    mesh,
    sweep,
}

fn usage() -> String {
    let names: Vec<&str> = GROUPS.iter().map(|group| group.name).collect();
    format!(
        "usage: ops [--json FILE] [--seed N] [--only TEXT]... [GROUP...]\n\
         groups: {} (default: all)\n\
         The sweep draws its rows from --seed (default: 0), and keeps those whose names hold a TEXT.\n\
         Runs on the best device, or on WARPLINE_DEVICE: a CUDA device or `cpu`.\n\
         PYTHON names an interpreter that has PyTorch, and CuPy for CUDA (default: python3).",
        names.join(" ")
    )
}

fn parse() -> Option<(Option<PathBuf>, Choice, Vec<&'static Group>)> {
    let (mut json, mut groups, mut arguments) = (None, Vec::new(), std::env::args_os().skip(1));
    let mut choice = Choice::default();
    while let Some(argument) = arguments.next() {
        match argument.to_str()? {
            "--json" => json = Some(arguments.next()?.into()),
            "--seed" => choice.seed = arguments.next()?.to_str()?.parse().ok()?,
            "--only" => choice.only.push(arguments.next()?.into_string().ok()?),
            name => groups.push(GROUPS.iter().find(|group| group.name == name)?),
        }
    }
    Some((json, choice, if groups.is_empty() { GROUPS.iter().collect() } else { groups }))
}

fn run(json: Option<PathBuf>, choice: Choice, groups: &[&Group]) -> Result<()> {
    let device = Device::best()?;
    let bench = Bench::new(&device, choice, GROUPS.iter().map(|group| (group.name, group.python)))?;
    let mut report = Report::default();
    report.begin(&device);
    for group in groups {
        (group.run)(&bench, &mut report).map_err(|error| format!("{}: {error}", group.name))?;
    }
    if let Some(path) = json {
        std::fs::write(path, report.to_json())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let Some((json, choice, groups)) = parse() else {
        eprintln!("{}", usage());
        return ExitCode::from(2);
    };
    run(json, choice, &groups)
        .inspect_err(|error| eprintln!("ops: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
