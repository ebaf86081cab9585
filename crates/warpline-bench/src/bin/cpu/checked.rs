//! What checked mode costs in time and in memory.

use std::process::Command;

use warpline::{CpuEngine, Device};
use warpline_bench::Result;

use crate::workloads::{Run, WITH_BARRIERS, WITHOUT_BARRIERS};
use crate::{compare, peer};

/// The argument with which this program runs again, to measure one launch's memory.
pub const CHILD: &str = "checked-memory";

pub fn run(cpu: &Device, engine: CpuEngine) -> Result<()> {
    let (checked, all) = (cpu.with_checks(true)?, [&WITHOUT_BARRIERS[..], &WITH_BARRIERS].concat());
    let finds_races = std::env::var_os("OCLGRIND_DATA_RACES").is_some_and(|value| value == "1");
    if let Some(oclgrind) = peer(&["Oclgrind"])?.filter(|_| finds_races) {
        println!("checked: warpline, {oclgrind}, and the ratio of their times");
        let ratio = compare([&checked, &oclgrind], &all, true)?;
        println!("  {:.0} times as fast (target: at least 30)", 1.0 / ratio);
    } else {
        println!("checked: Oclgrind is skipped. It needs its ICD, and OCLGRIND_DATA_RACES=1");
    }
    if engine == CpuEngine::Ptx {
        println!("checked: with checks, without, and the ratio of their times");
        let ratio = compare([&checked, cpu], &all, false)?;
        println!("  {ratio:.1} times the time (target: at most 10)");
    }
    for n in [1 << 20, 10 << 20] {
        let mut child = Command::new(std::env::current_exe()?);
        let output = child.args([CHILD, &engine.to_string(), &n.to_string()]).output()?;
        let grown: f64 = String::from_utf8(output.stdout)?.trim().parse()?;
        let (mebibytes, each) = (grown / f64::from(1 << 20), grown / f64::from(4 * n));
        println!("checked: axpy of {n} takes {mebibytes:.1} MiB, {each:.2} for each byte written");
    }
    Ok(())
}

/// How much one checked launch adds to the peak memory of this process. It needs Linux.
pub fn grown_bytes(cpu: &Device, n: usize) -> Result<usize> {
    let status = |field: &str| -> Result<usize> {
        let text = std::fs::read_to_string("/proc/self/status")?;
        let line = text.lines().find_map(|line| line.strip_prefix(field)).ok_or(field)?;
        Ok(line.trim_end_matches("kB").trim().parse::<usize>()? << 10)
    };
    let mut run = Run::new(&cpu.with_checks(true)?, "axpy", n)?;
    run.wait()?;
    // This resets the peak, which compiling has raised.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let before = status("VmRSS:")?;
    run.time()?;
    Ok(status("VmHWM:")? - before)
}
