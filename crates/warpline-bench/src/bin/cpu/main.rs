//! Both engines of the CPU device against PoCL, and its checked mode against Oclgrind.
//!
//! `cpu [speed] [cores] [compile] [checked]` runs those parts, or all of them. A part whose peer
//! is missing says so.

mod checked;
mod workloads;

use std::process::Command;
use std::time::SystemTime;

use warpline::{CpuEngine, Device, DeviceId, Language, Source};
use warpline_bench::{Result, interleave, seconds};
use workloads::{NBODY, Run, WITH_BARRIERS, WITHOUT_BARRIERS, Workload, race};

/// The argument with which `cores` runs this program again.
const CHILD: &str = "time-nbody";

fn main() -> Result<()> {
    let asked: Vec<String> = std::env::args().skip(1).collect();
    let cpu = Device::open(DeviceId::Cpu)?.with_checks(false)?;
    if let [child, name] = &asked[..]
        && child == CHILD
    {
        println!("{}", time_nbody(&cpu.with_engine(name.parse()?)?)?);
        return Ok(());
    }
    if let [child, engine, n] = &asked[..]
        && child == checked::CHILD
    {
        println!("{}", checked::grown_bytes(&cpu.with_engine(engine.parse()?)?, n.parse()?)?);
        return Ok(());
    }
    println!("{cpu}, {} cores", cpu.summary().compute_units);
    let is_asked = |name: &str| asked.is_empty() || asked.iter().any(|part| part == name);
    for engine in [CpuEngine::Ptx, CpuEngine::Cxx] {
        println!("the engine {engine}");
        let cpu = cpu.with_engine(engine)?;
        if let Err(why) = cpu.engine_for(Language::Cuda) {
            println!("skipped: {why}");
            continue;
        }
        type Part = fn(&Device, CpuEngine) -> Result<()>;
        let parts: [(&str, Part); 4] =
            [("speed", speed), ("cores", cores), ("compile", compile), ("checked", checked::run)];
        parts.iter().filter(|it| is_asked(it.0)).try_for_each(|(_, part)| part(&cpu, engine))?;
    }
    Ok(())
}

/// The OpenCL device whose name starts with one of `prefixes`.
fn peer(prefixes: &[&str]) -> Result<Option<Device>> {
    let is_peer = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let found = Device::list().into_iter().find(|device| is_peer(&device.name));
    Ok(found.map(|device| Device::open(device.id)).transpose()?)
}

/// Prints a row for each workload, and gives the geometric mean of our time over the peer's.
fn compare(devices: [&Device; 2], workloads: &[Workload], small: bool) -> Result<f64> {
    let mut product = 1.0;
    for &(name, full, reduced) in workloads {
        let (n, rounds) = if small { (reduced, 3) } else { (full, 9) };
        let [ours, theirs] = race(devices, name, n, rounds)?.map(|seconds| seconds * 1e3);
        println!("  {name:<11} n = {n:<9} {ours:8.2} ms {theirs:9.2} ms {:7.3}", ours / theirs);
        product *= ours / theirs;
    }
    Ok(f64::powf(product, 1.0 / workloads.len() as f64))
}

fn speed(cpu: &Device, engine: CpuEngine) -> Result<()> {
    let Some(pocl) = peer(&["cpu-", "pthread-"])? else {
        println!("speed: skipped, since PoCL is not installed");
        return Ok(());
    };
    println!("speed: warpline, {pocl}, and the ratio of their times");
    let [without, with] =
        if engine == CpuEngine::Ptx { [1.0 / 1.2, 1.0 / 3.0] } else { [1.0, 3.0] };
    let ratio = compare([cpu, &pocl], &WITHOUT_BARRIERS, false)?;
    println!("  without barriers: {ratio:.2} (target: at most {without:.2})");
    let ratio = compare([cpu, &pocl], &WITH_BARRIERS, false)?;
    println!("  with barriers: {ratio:.2} (target: at most {with:.2})");
    if engine == CpuEngine::Ptx {
        println!(
            "speed: this engine, the C++ engine, and the ratio of their times (target: none above 1.25)"
        );
        let all = [&WITHOUT_BARRIERS[..], &WITH_BARRIERS].concat();
        compare([cpu, &cpu.with_engine(CpuEngine::Cxx)?], &all, false)?;
    }
    Ok(())
}

fn time_nbody(cpu: &Device) -> Result<f64> {
    let mut run = Run::new(cpu, NBODY.0, 2 * NBODY.1)?;
    run.warm_up()?;
    Ok(interleave(5, [&mut || run.time()])?[0].median())
}

fn cores(cpu: &Device, engine: CpuEngine) -> Result<()> {
    let count = cpu.summary().compute_units;
    let on_two = || {
        let program = std::env::current_exe().ok().filter(|_| count > 2)?;
        // Neighbouring numbers are often two threads of one core.
        let mut pinned = Command::new("taskset");
        let output =
            pinned.args(["-c", "0,2"]).arg(program).args([CHILD, &engine.to_string()]).output();
        String::from_utf8(output.ok()?.stdout).ok()?.trim().parse::<f64>().ok()
    };
    let Some(two) = on_two() else {
        println!("cores: skipped. It needs more than 2 cores, and `taskset`");
        return Ok(());
    };
    let all = time_nbody(cpu)?;
    println!("cores: nbody takes {:.1} ms on 2 and {:.1} ms on {count}", two * 1e3, all * 1e3);
    println!("  {:.2} times as fast (target for 16: at least 7)", two / all);
    Ok(())
}

fn compile(cpu: &Device, _: CpuEngine) -> Result<()> {
    let mut time = || {
        // The comment makes each source new to the cache.
        let source = Source::cuda(format!(
            "__global__ void axpy(float a, const float* x, float* y, int n) {{ // {:?}
                 int i = blockIdx.x * blockDim.x + threadIdx.x;
                 if (i < n) y[i] += a * x[i];
             }}",
            SystemTime::now()
        ));
        seconds(|| Ok(cpu.compile(source)?.kernel("axpy").map(drop)?))
    };
    let seconds = interleave(7, [&mut time])?[0].median();
    println!("compile: {seconds:.3} s for axpy, uncached (target: at most 0.3)");
    Ok(())
}
