//! One kernel while it runs: what the engine may ask about the program, and what becomes of its faults.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use warpline_compile::nvidia::interpreted::is_library_file;
use warpline_cpu::surroundings::{Allocation, Surroundings, Usage};
use warpline_sys::sync::Mutex;
use warpline_types::{FaultKind, KernelFault};

use super::context::HEAP_LIMIT;
use super::launch::Launch;
use super::memory::{self, Block, Kind, MARGIN};
use super::process;
use super::runner::Footprint;
use super::schedule::{Hold, Turn};
use super::stream::Stream;
use crate::code::Code;
use crate::protocol::{Finding, Record, Spot};
use crate::report::{self, Site};

/// Progress is shown after this many milliseconds, and then as often.
const PROGRESS_TIME: u64 = 1000;

struct Running<'r> {
    launch: &'r Launch,
    stream: &'r Stream,
    /// The allocations that it has been given, by their numbers.
    kept: Mutex<HashMap<u64, Arc<Block>>>,
    uses: Mutex<Vec<(Range<usize>, Usage)>>,
    turn: Mutex<&'r mut Option<Turn>>,
    hold: OnceLock<Hold>,
    start: Instant,
    ended_blocks: AtomicU64,
    /// When progress was last shown, in units of `PROGRESS_TIME`.
    shown_at: AtomicU64,
}

/// The turn is given up if the kernel waits.
pub fn run(launch: &Launch, stream: &Stream, site: &Site, turn: &mut Option<Turn>) -> Footprint {
    let (kept, uses, hold, ended_blocks, shown_at) = Default::default();
    let (turn, start) = (Mutex::new(turn), Instant::now());
    let running = Running { launch, stream, kept, uses, turn, hold, start, ended_blocks, shown_at };
    let Ok(function) = launch.kernel.function() else { return Footprint::default() };
    process::count_launch();
    // SAFETY: `launch::check` has checked the shape. A kernel's races are the program's own.
    let outcome = unsafe {
        warpline_cpu::ptx::launch_within(&running, function, launch.shape, &launch.parameters)
    };
    if running.shown_at.load(Relaxed) > 0 {
        report::send(&Record::Progress(String::new()));
    }
    report::count_suppressed();
    if let Err(error) = outcome {
        error.kernel_faults().iter().for_each(|fault| tell(fault, launch, site));
        error.kernel_faults().iter().filter_map(code_of).for_each(|code| stream.context.fail(code));
        if error.kernel_faults().is_empty() {
            report::refuse(error.to_string());
            stream.context.fail(Code::LAUNCH_FAILED);
        }
    }
    let blocks = running.kept.into_inner().into_values().collect();
    Footprint {
        uses: running.uses.into_inner(),
        blocks,
        has_system_scope: function.has_system_scope(),
    }
}

/// What a GPU would say. After a fault that it need not notice, a checked program goes on.
fn code_of(fault: &KernelFault) -> Option<Code> {
    match fault.kind {
        FaultKind::Assertion if fault.site.label.starts_with("assertion") => Some(Code::ASSERT),
        FaultKind::Assertion => Some(Code::LAUNCH_FAILED),
        FaultKind::Misaligned => Some(Code::MISALIGNED_ADDRESS),
        FaultKind::BadCall => Some(Code::INVALID_PC),
        FaultKind::Deadlock | FaultKind::Timeout => Some(Code::LAUNCH_TIMEOUT),
        FaultKind::StackOverflow => Some(Code::ILLEGAL_ADDRESS),
        FaultKind::OutOfBounds if fault.index.is_none() => Some(Code::ILLEGAL_ADDRESS),
        _ if report::is_checked() => None,
        FaultKind::OutOfBounds | FaultKind::Freed | FaultKind::ReadOnly => {
            Some(Code::ILLEGAL_ADDRESS)
        }
        _ => Some(Code::LAUNCH_FAILED),
    }
}

/// Passes on a fault, with the places in the host's code that explain it.
fn tell(fault: &KernelFault, launch: &Launch, site: &Site) {
    let mut finding = Finding::from(fault);
    let is_nvidias = |spot: &Spot| spot.location.as_ref().is_some_and(|it| is_library_file(&it.0));
    // Thrust's and CUB's kernels rely on more than PTX's model promises, and the user cannot mend that.
    if fault.kind == FaultKind::Race
        && ["thrust::", "cub::"].iter().any(|it| fault.kernel.starts_with(it))
        && finding.spots.iter().all(is_nvidias)
    {
        finding.is_warning = true;
        finding.hint = Some("both lines are NVIDIA's. It is no fault of yours, unless your ranges overlap in a way that the algorithm forbids".into());
    }
    if !report::is_new(finding.key.clone()) {
        return;
    } else if !report::is_checked() {
        return report::note(format!("a kernel has failed: {}", fault.message));
    }
    finding.spots.push(report::spot(site, "launched here"));
    let after = fault.message.split("allocation ").nth(1).unwrap_or_default();
    let number = after.split(|it: char| !it.is_ascii_digit()).next().and_then(|it| it.parse().ok());
    if let Some(label) = number.and_then(memory::labelled) {
        finding.spots.extend(label.sites().map(|(site, what)| report::spot(site, &what)));
        for text in [&mut finding.title, &mut finding.message] {
            *text = text.replace(&format!("allocation {}", label.number), &label.name());
        }
    }
    report::send(&Record::Finding(finding));
    if !launch.kernel.has_lines() {
        report::note(
            "build with `-lineinfo`, and reports will show the lines of your kernels".into(),
        );
    }
}

// SAFETY: `kept` holds the pages of each allocation. Registered memory is the program's to keep.
unsafe impl Surroundings for Running<'_> {
    fn allocation(&self, address: u64) -> Option<Allocation> {
        let (address, is_lenient) = (address as usize, !report::is_checked());
        let near =
            || memory::overlapping(address.checked_sub(MARGIN)?..address.checked_add(MARGIN)?);
        let block = memory::at_or_before(address).or_else(|| is_lenient.then(near)?)?;
        let (is_writable, is_open) = (block.access_from(&self.stream.context)?, block.is_open());
        let bytes = match &block.pages {
            Some(pages) if is_lenient && !matches!(block.kind, Kind::Mapped(_)) => pages.0.clone(),
            _ => block.on_host(),
        };
        let (number, start) = (block.number, block.address - (block.host - bytes.start));
        self.kept.lock().insert(number, block);
        let (host, bytes) = (bytes.start, bytes.len());
        (address.wrapping_sub(start) <= bytes).then_some(Allocation {
            number,
            address: start as u64,
            host,
            bytes,
            is_writable,
            is_open,
        })
    }

    fn refusal(&self, access: &str, address: u64) -> (FaultKind, String, Option<i64>) {
        let address = address as usize;
        let Some(label) = memory::nearest(address) else {
            let place = match address {
                ..0x10000 => format!("address {address:#x}, through a null pointer"),
                _ if memory::is_stray(address) => "an address that no allocation has".to_owned(),
                _ => "an address in no allocation, such as one of the host's ordinary memory"
                    .to_owned(),
            };
            return (FaultKind::OutOfBounds, format!("{access} at {place}"), None);
        };
        let (byte, own) = (label.byte(address), &self.stream.context);
        let offset = Some(address.wrapping_sub(label.addresses.start) as i64);
        let block = memory::find(label.addresses.start).filter(|it| !it.state.lock().is_gone);
        let why = match block.map(|it| (it.access_from(own), it.device())) {
            None => {
                return (
                    FaultKind::Freed,
                    format!("{access} at {byte}, after it was freed"),
                    offset,
                );
            }
            Some((Some(false), _)) if label.addresses.contains(&address) => {
                return (
                    FaultKind::ReadOnly,
                    format!("{access} at {byte}, which is read-only"),
                    offset,
                );
            }
            Some((Some(_), _)) => {
                let what = format!(
                    "out-of-bounds {access} at {byte}, which has {}",
                    label.addresses.len()
                );
                return (FaultKind::OutOfBounds, what, offset);
            }
            Some((None, device)) if device == own.device => {
                "which this context has no access to".to_owned()
            }
            Some((None, device)) => {
                format!(
                    "which is on device {device}; device {} has no peer access to it",
                    own.device
                )
            }
        };
        (FaultKind::OutOfBounds, format!("{access} at {byte}, {why}"), None)
    }

    fn note_uses(&self, uses: Vec<(Range<usize>, Usage)>) {
        *self.uses.lock() = uses;
    }

    fn note_blocks(&self, count: usize) {
        if !report::settings().shows_progress {
            return;
        }
        let ended = self.ended_blocks.fetch_add(count as u64, Relaxed) + count as u64;
        let now = self.start.elapsed().as_millis() as u64 / PROGRESS_TIME;
        if self.shown_at.fetch_max(now, Relaxed) < now {
            let all = self.launch.shape.block_count();
            // A checked launch may start over.
            let (name, ended) = (&self.launch.kernel.name, (ended - 1) % all + 1);
            report::send(&Record::Progress(format!("{ended} of {all} blocks of {name}")));
        }
    }

    fn note_waiting(&self) {
        self.hold.get_or_init(|| {
            self.turn.lock().take();
            Hold::new()
        });
    }

    fn may_change(&self, host: usize) -> bool {
        let is_open = |block: &Arc<Block>| block.is_open() && block.on_host().contains(&host);
        !self.stream.is_all_that_runs() || self.kept.lock().values().any(is_open)
    }

    fn print(&self, text: &[u8]) {
        process::print(text);
    }

    fn heap_bytes(&self) -> usize {
        self.stream.context.settings.lock().limits[HEAP_LIMIT]
    }
}
