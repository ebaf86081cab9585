//! Measures launches, the pool, transfers, graphs and the kernel cache on every device, each
//! interleaved with its peer. `docs/performance.md` has the method.

mod bare_cuda;
mod bare_opencl;
mod rows;

use std::path::PathBuf;
use std::process::ExitCode;

use warpline::{Device, DeviceId};
use warpline_bench::{Report, Result};

const USAGE: &str = "usage: warpline-bench [--json FILE] [--chart FILE] [GROUP...]
groups: launch scaling threads pool transfer sizes pipeline graph texture cache (default: all)
Prints a table for each device, then the JSON unless --json names a file for it.
WARPLINE_DEVICE picks one device. --chart draws the first device's rows as SVG.";

#[derive(Default)]
struct Options {
    json: Option<PathBuf>,
    chart: Option<PathBuf>,
    groups: Vec<String>,
}

fn parse() -> Option<Options> {
    let (mut options, mut arguments) = (Options::default(), std::env::args_os().skip(1));
    while let Some(argument) = arguments.next() {
        match argument.to_str()? {
            "--json" => options.json = Some(arguments.next()?.into()),
            "--chart" => options.chart = Some(arguments.next()?.into()),
            name => options
                .groups
                .push(rows::GROUPS.iter().find(|group| group.name == name)?.name.to_owned()),
        }
    }
    Some(options)
}

fn run(options: &Options) -> Result<()> {
    let cache = tempfile::tempdir()?;
    // SAFETY: there is no other thread yet.
    unsafe {
        std::env::set_var("WARPLINE_CACHE_DIR", cache.path().join("cache"));
        std::env::set_var("CUDA_CACHE_DISABLE", "1");
        std::env::set_var("POCL_KERNEL_CACHE", "0");
    }
    let devices = match std::env::var_os("WARPLINE_DEVICE") {
        Some(_) => vec![Device::best()?],
        None => Device::list()
            .iter()
            .map(|listed| Device::open(listed.id))
            .collect::<warpline::Result<_>>()?,
    };
    if !devices.iter().any(|device| matches!(device.id(), DeviceId::Cuda(_))) {
        println!("No CUDA device is in use, so the rows against its driver are left out.");
    }
    let mut report = Report::default();
    for device in &devices {
        report.begin(device);
        let wanted =
            |name| options.groups.is_empty() || options.groups.iter().any(|group| group == name);
        for group in
            rows::GROUPS.iter().filter(|group| wanted(group.name) && (group.runs_on)(device.id()))
        {
            (group.run)(device, &mut report)
                .map_err(|error| format!("{} on {device}: {error}", group.name))?;
        }
    }
    if let (Some(path), Some(first)) = (&options.chart, devices.first()) {
        std::fs::write(path, report.to_chart(&first.to_string()))?;
    }
    match &options.json {
        Some(path) => std::fs::write(path, report.to_json())?,
        None => print!("\n{}", report.to_json()),
    }
    Ok(())
}

fn main() -> ExitCode {
    let Some(options) = parse() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    run(&options)
        .inspect_err(|error| eprintln!("warpline-bench: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
