//! `warpline run`. What is cheap to check comes first, and files are written last.

mod bind;
#[cfg(unix)]
mod crash;
mod dtype;
pub mod number;
mod random;
pub mod syntax;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use warpline::{
    Checker, CpuEngine, Device, DeviceBuffer, DeviceId, ErrorKind, Grid, Kernel, Language, Source,
    Stream,
};
use warpline_driver::protocol::Finding;
use warpline_ops::UntypedTensor;

use self::bind::Bound;
use self::syntax::Argument;
use crate::failure::{Failure, Result, failed, reworded, usage};
use crate::options::{Checks, Run};
use crate::print::{count, note, out};
use crate::{findings, outputs};

pub fn run(options: &Run) -> Result<()> {
    let arguments = parse(&options.arguments)?;
    let named = options.device.or_else(|| std::env::var("WARPLINE_DEVICE").ok()?.parse().ok());
    let for_opencl = matches!(named, Some(DeviceId::OpenCl(_))) && !options.checks.are_asked();
    let source = options.file.source(std::slice::from_ref(&options.kernel), for_opencl)?;
    let arrays = arguments.iter().filter_map(|argument| match argument {
        Argument::Array { save_to, .. } => save_to.as_deref(),
        _ => None,
    });
    outputs::check(arrays.chain(options.checks.sarif.as_deref()))?;
    let device = choose_device(options, &source)?;
    let checker = device.checker()?.map(|usual| checker(usual, &options.checks)).transpose()?;
    let device = checker.as_ref().map_or(Ok(device.clone()), |it| device.with_checker(it))?;
    let (kernel, stream) = (compile(&device, source, &options.kernel)?, device.new_stream()?);
    let bound = bind::bind(&stream, kernel.signature(), arguments, options.shared)?;
    let grid = Grid::blocks(options.grid, options.block);
    let grid = grid.with_shared_bytes(options.shared.unwrap_or(0));
    let grid = if options.cooperative { grid.cooperative() } else { grid };
    let mut launch = Launch { stream, kernel, grid, bound };

    #[cfg(unix)]
    crash::report_crashes(&device);
    let repeats = options.repeat.map_or(0, usize::from);
    let inputs = if repeats > 0 { launch.copy_inputs()? } else { Vec::new() };
    let outcome = launch.time();
    let mut checked = String::new();
    if let Some(checker) = &checker
        && outcome.as_ref().err().is_none_or(|it| it.kernel_fault().is_some())
    {
        let found: Vec<_> = checker.findings().iter().map(Finding::from).collect();
        found.iter().for_each(findings::show);
        let summary = findings::summary(&found, checker.suppressed());
        if let Some(path) = &options.checks.sarif {
            outputs::save_text(path, &findings::sarif::log(&found, checker.is_strict()))?;
        }
        if outcome.is_err() {
            return Err(failed!("{}: the checks found {summary}", launch.kernel.signature().name));
        }
        checked = format!(", and the checks found {summary}");
    }
    outcome?;
    let results = launch.results()?;
    let mut times = Vec::new();
    for _ in 0..repeats {
        launch.restore(&inputs)?;
        times.push(launch.time()?);
    }
    outputs::save(&results)?;

    let name = &launch.kernel.signature().name;
    match options.grid.contains(&0) {
        true => note!("{name}: no thread ran on {device}, since the grid has no block"),
        false => note!("{name} ran on {device}{checked}"),
    }
    for (path, array) in &results {
        note!("saved {}: {:?} of {}", path.display(), array.shape(), array.dtype());
    }
    report(times)
}

fn parse(arguments: &[OsString]) -> Result<Vec<Argument>> {
    let parse =
        |text: &OsString| syntax::parse(text).map_err(|why| usage!("`{}`: {why}", text.display()));
    arguments.iter().map(parse).collect()
}

/// The environment's checker, with the options' settings. It prints nothing itself.
fn checker(usual: Checker, options: &Checks) -> Result<Checker> {
    let limit = options.timeout.unwrap_or(usual.time_limit());
    let checker =
        if options.strict { usual.strict(true) } else { usual }.quiet(true).with_time_limit(limit);
    let suppressed = options.suppressions.iter().try_fold(checker, Checker::with_suppression_file);
    suppressed.map_err(|why| Failure::Failed(why.to_string()))
}

fn choose_device(options: &Run, source: &Source) -> Result<Device> {
    let language = source.language();
    match (options.device, options.checks.are_asked()) {
        (_, true)
            if !matches!(
                language,
                Language::Cuda
                    | Language::Portable
                    | Language::Ptx
                    | Language::Fatbin
                    | Language::Prebuilt
            ) =>
        {
            Err(usage!("--check takes .cu files and PTX, not {language}"))
        }
        (None | Some(DeviceId::Cpu), true) => Ok(Device::open(DeviceId::Cpu)?.with_checks(true)?),
        (Some(id), true) => Err(usage!("--check runs on `cpu`, not on {id}: leave out --device")),
        (Some(id), false) => Ok(Device::open(id)?),
        (None, false) => Ok(Device::best_for(source)?),
    }
}

fn compile(device: &Device, source: Source, name: &str) -> Result<Kernel> {
    let for_cuda_too = matches!(source.language(), Language::Cuda | Language::Portable)
        && !matches!(device.id(), DeviceId::Cuda(_))
        // That engine has asked NVRTC itself.
        && !device.engine_for(source.language()).is_ok_and(|it| it == CpuEngine::Ptx);
    let (module, on_gpu) = std::thread::scope(|scope| {
        let ask = || std::thread::Builder::new().spawn_scoped(scope, || source.nvrtc_signatures());
        let asked = for_cuda_too.then(ask).and_then(|thread| thread.ok());
        (device.compile(source.clone()), asked.and_then(|thread| thread.join().ok()))
    });
    let module = module?;
    if let Some(Err(refusal)) = on_gpu
        && refusal.kind() == ErrorKind::Compile
    {
        note!("warning: this runs on {}, but would not on a CUDA device. {refusal}", device.id());
    }
    if !module.log().is_empty() {
        note!("{}", module.log().trim());
    }
    module.kernel(name).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::InvalidInput => Failure::Usage(reworded(&error)),
        _ => error.into(),
    })
}

struct Launch {
    stream: Stream,
    kernel: Kernel,
    grid: Grid,
    bound: Vec<Bound>,
}

impl Launch {
    /// Runs the kernel to its end, and gives the time that the device took.
    fn time(&mut self) -> warpline::Result<Duration> {
        let arguments = bind::arguments(&mut self.bound);
        let start = self.stream.timed_event()?;
        // SAFETY: the kernel is the user's own program, and this process exists to run it.
        unsafe { self.stream.launch(&self.kernel, self.grid, arguments) }?;
        let end = self.stream.timed_event()?;
        let outcome = self.stream.synchronize();
        // Kernels print through C's buffer, whose text belongs before ours.
        // SAFETY: null stands for all of C's streams.
        #[cfg(unix)]
        unsafe {
            libc::fflush(std::ptr::null_mut())
        };
        outcome?;
        end.elapsed_since(&start)
    }

    fn results(&mut self) -> Result<Vec<(PathBuf, UntypedTensor)>> {
        let mut results = Vec::new();
        for array in bind::arrays(&mut self.bound) {
            if let Some(path) = &array.save_to {
                let bytes = self.stream.download(&array.buffer)?;
                results.push((path.clone(), UntypedTensor::new(array.dtype, &array.shape, bytes)?));
            }
        }
        Ok(results)
    }

    /// Copies each array that the kernel may change.
    fn copy_inputs(&mut self) -> Result<Vec<DeviceBuffer<u8>>> {
        let mut copies = Vec::new();
        for array in bind::arrays(&mut self.bound).filter(|array| array.writable) {
            let mut copy = self.stream.alloc(array.buffer.len())?;
            self.stream.copy(&array.buffer, &mut copy)?;
            copies.push(copy);
        }
        Ok(copies)
    }

    fn restore(&mut self, copies: &[DeviceBuffer<u8>]) -> Result<()> {
        let arrays = bind::arrays(&mut self.bound).filter(|array| array.writable);
        Ok(arrays.zip(copies).try_for_each(|(to, from)| self.stream.copy(from, &mut to.buffer))?)
    }
}

fn report(mut times: Vec<Duration>) -> Result<()> {
    times.sort();
    let (Some(least), Some(most)) = (times.first(), times.last()) else { return Ok(()) };
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
    let runs = count(times.len(), "run", "runs");
    let [median, least, most] = [&median, least, most].map(|time| match time.as_secs_f64() {
        seconds @ ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        seconds @ ..1.0 => format!("{:.3} ms", seconds * 1e3),
        seconds => format!("{seconds:.3} s"),
    });
    out!("median {median} of {runs} ({least} to {most})")
}
