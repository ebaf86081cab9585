//! Runs one launch: hands its clusters to the cores in order, and keeps the first failure.
//!
//! A worker runs one cluster to its end, unless that waits for memory to change. It then starts more
//! and gives them turns, up to as many as a GPU holds at once. Without clusters, each block is one.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use warpline_ptx::addresses::RESERVED_SHARED_BYTES;
use warpline_sys::sync::Mutex;
use warpline_sys::workers;
use warpline_types::{Error, FaultKind, Result, bail};

use super::Function;
use super::code::Code;
use super::machine::{Block, Machine, Turn, Watch, Watched};
use super::memory::{Memory, Shared, Window};
use super::native::{Native, State, Tier, Tiers};
use super::plan::Launch;
use super::registers::Geometry;
use crate::check::{Findings, Pages, Promises, Reporter, unwritten};
use crate::fault::Fault;
use crate::launch::{Argument, Shape, View};
use crate::surroundings::Surroundings;

/// After so many rounds in which none of its clusters ended, a worker starts more.
const PATIENCE: usize = 2048;
/// A round in which none even wrote to memory counts as so many.
const IDLE_ROUND: usize = 64;
/// A worker tells the kernel's tier how long it has interpreted, each time that this much has passed.
const WARMING: Duration = Duration::from_micros(500);
/// It tells the surroundings of so many native blocks at once.
const NOTED_BLOCKS: u64 = 64;

/// Runs a kernel to its end. `values` holds the bytes that each [`Argument::Value`] points into.
///
/// # Errors
/// The first fault of any thread.
///
/// # Safety
/// The launch passed validation, its views are valid, and the kernel has no data race.
pub unsafe fn launch(
    function: &Function,
    shape: Shape,
    arguments: &[Argument],
    values: &[u8],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { run(function, shape, arguments, values, None) }
}

/// As [`launch`], within a whole program. `parameters` has each at its [place](Function::parameters).
/// What a checked launch writes stays, even if it fails.
///
/// # Safety
/// The launch passed validation, and the kernel has no data race.
pub unsafe fn launch_within(
    surroundings: &dyn Surroundings,
    function: &Function,
    shape: Shape,
    parameters: &[u8],
) -> Result<()> {
    let arguments: Vec<_> = function.parameters().map(Argument::Value).collect();
    // SAFETY: the caller's promise, and there is no view.
    unsafe { run(function, shape, &arguments, parameters, Some(surroundings)) }
}

/// # Safety
/// As [`launch`].
unsafe fn run(
    function: &Function,
    shape: Shape,
    arguments: &[Argument],
    values: &[u8],
    surroundings: Option<&dyn Surroundings>,
) -> Result<()> {
    static LAUNCHES: AtomicU64 = AtomicU64::new(1);
    let (storage, parameter_range) = lay_out(function, arguments, values)?;
    let workspace = AtomicU64::new(0);
    let workspace = if shape.cooperative { workspace.as_ptr().expose_provenance() } else { 0 };
    let parameters = Window::global(parameter_range.clone(), false);
    let constants = Window::global(function.program.constants(), false);
    let view = |argument: &Argument| match *argument {
        Argument::View(it) | Argument::Extra(it) => {
            Some(Window::global(it.address..it.address + it.bytes, it.writable))
        }
        _ => None,
    };
    let mut windows: Vec<_> =
        arguments.iter().filter_map(view).chain([parameters, constants]).collect();
    windows.extend(shape.cooperative.then(|| Window::global(workspace..workspace + 8, true)));

    let kernel = &function.kernel;
    let cluster = shape.cluster.unwrap_or([1; 3]);
    let shared_end = match shape.shared_bytes {
        0 => RESERVED_SHARED_BYTES + kernel.static_shared_bytes,
        bytes => kernel.dynamic_shared_offset() + bytes as u64,
    };
    // Blocks that are sure to wait for each other would gain nothing.
    let is_plain = function.reporter.is_none() && !shape.cooperative && shape.cluster_blocks() == 1;
    let tier = if is_plain { Tiers::of(function, shape.threads)? } else { None };
    let mut launch = Launch {
        function,
        shape,
        arguments,
        surroundings,
        geometry: Geometry::new(shape.threads),
        cluster,
        cluster_blocks: shape.cluster_blocks(),
        windows,
        parameters,
        parameter_range,
        constants,
        shared: if kernel.uses_reserved_shared { 0 } else { RESERVED_SHARED_BYTES }..shared_end,
        workspace,
        number: LAUNCHES.fetch_add(1, Relaxed),
        clusters: (0..3).map(|axis| u64::from(shape.blocks[axis] / cluster[axis])).product(),
        next: AtomicU64::new(0),
        resident: AtomicUsize::new(0),
        failure: OnceLock::new(),
    };
    let (kernel, place) = (&*function.signature.name, |site| function.place(site));
    let outcome = if let Some(reporter) = &function.reporter {
        // SAFETY: the caller's promise.
        unsafe { launch.check(reporter) }
    } else {
        unwritten::note_unchecked(arguments);
        workers::share(launch.workers(), &|| drop(Worker::new(&launch, tier.as_ref(), None).run()));
        let fault = launch.failure.take().map(|fault| fault.report(kernel, shape, &place));
        fault.map_or(Ok(()), |fault| Err(Error::of_faults(vec![fault])))
    };
    drop(storage);
    outcome
}

/// The kernel's parameters, and their addresses within that.
fn lay_out(
    function: &Function,
    arguments: &[Argument],
    values: &[u8],
) -> Result<(Vec<u8>, Range<usize>)> {
    const ALIGNMENT: usize = 128;
    let slots = &function.kernel.parameters;
    let size = slots.last().map_or(0, |slot| (slot.offset + slot.bytes) as usize);
    let mut storage = vec![0; size + ALIGNMENT];
    let skipped = storage.as_ptr().addr().wrapping_neg() % ALIGNMENT;
    for (index, slot) in slots.iter().enumerate() {
        let bytes = match arguments.get(index) {
            Some(Argument::Value(range)) => &values[range.clone()],
            Some(Argument::View(View { address, .. }) | Argument::Address(address)) => {
                &(*address as u64).to_le_bytes()
            }
            _ => &[],
        };
        if bytes.len() > slot.bytes as usize {
            let (name, number) = (&function.signature.name, index + 1);
            bail!(
                InvalidArgument,
                "{name}: argument {number} is larger than its parameter in the PTX"
            );
        }
        storage[skipped + slot.offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    let start = storage.as_ptr().expose_provenance() + skipped;
    Ok((storage, start..start + size))
}

impl Launch<'_> {
    /// Runs it in checked mode. One worker takes the clusters in their order, so that the same input
    /// gives the same report.
    ///
    /// Where no block can learn of another, all workers try it first. Only if they find anything is the
    /// launch taken back and made again.
    ///
    /// # Safety
    /// As [`launch`], but for races.
    unsafe fn check(&mut self, reporter: &Reporter) -> Result<()> {
        let (function, limit) = (self.function, reporter.checker.time_limit());
        let all = |test: fn(&Code) -> bool| function.codes.iter().flatten().all(test);
        let mut promises = Promises {
            has_no_atomics: all(|code| !code.has_atomics()),
            is_hasty: self.workers() > 1 && !self.shape.cooperative && all(Code::is_solitary),
            has_wide_tiles: !all(|code| !code.has_wide_tiles()),
            is_portable: reporter.is_portable,
            never_returns: *function.never_returns.get_or_init(|| function.lacks_returns(reporter)),
        };
        loop {
            let (pages, findings) = (Pages::new(), Mutex::new(Findings::default()));
            workers::share(if promises.is_hasty { self.workers() } else { 1 }, &|| {
                let watch =
                    Worker::new(self, None, Some(Watch::new(self, &pages, promises, limit))).run();
                watch
                    .filter(|_| !promises.is_hasty)
                    .into_iter()
                    .for_each(|it| *findings.lock() = it.into_findings());
            });
            let (fatal, findings) = (self.failure.take(), std::mem::take(&mut *findings.lock()));
            let is_again = promises.is_hasty
                && fatal.as_ref().is_some_and(|it| it.kind() != FaultKind::Timeout);
            let about = (&*function.signature.name, self.shape);
            let outcome = (!is_again)
                .then(|| reporter.conclude(about, findings, fatal, &|site| function.place(site)));
            let is_undone = match self.surroundings.filter(|_| !is_again) {
                Some(surroundings) => {
                    surroundings.note_uses(pages.uses());
                    false
                }
                None => !matches!(outcome, Some(Ok(()))),
            };
            // SAFETY: the views are still valid, and the workers have ended.
            unsafe { pages.finish(is_undone) };
            match outcome {
                Some(outcome) => return outcome,
                None => (promises.is_hasty, self.next, self.resident) = Default::default(),
            }
        }
    }

    fn workers(&self) -> usize {
        self.clusters.min(workers::cores() as u64) as usize
    }

    /// The next clusters. If they can wait for each other, they go one at a time, as on a GPU.
    fn take(&self) -> Range<u64> {
        let share = if self.function.polls { u64::MAX } else { 8 * self.workers() as u64 };
        let after = |start: u64| start + (self.clusters - start).div_ceil(share);
        let start = self
            .next
            .fetch_update(Relaxed, Relaxed, |start| (start < self.clusters).then(|| after(start)));
        start.map_or(0..0, |start| start..after(start))
    }
}

struct Cluster {
    blocks: Vec<Block>,
    shared: Shared,
    /// Used in checked mode.
    watched: Watched,
    /// Used by native code.
    native: Option<State>,
}

impl Cluster {
    fn state(&self) -> (&[Block], &Shared, &Watched) {
        (&self.blocks, &self.shared, &self.watched)
    }
}

struct Worker<'l> {
    launch: &'l Launch<'l>,
    memory: Memory<'l>,
    /// The clusters that it has taken but not started.
    taken: Range<u64>,
    running: Vec<Cluster>,
    ended: Vec<Cluster>,
    watch: Option<Watch<'l>>,
    /// There if the launch's blocks can run in native code.
    tier: Option<&'l Arc<Tier>>,
    /// Since when it has interpreted, without telling that.
    since: Instant,
}

impl<'l> Worker<'l> {
    fn new(launch: &'l Launch<'l>, tier: Option<&'l Arc<Tier>>, watch: Option<Watch<'l>>) -> Self {
        Self {
            launch,
            memory: Memory::new(launch),
            taken: 0..0,
            running: Vec::new(),
            ended: Vec::new(),
            watch,
            tier,
            since: Instant::now(),
        }
    }

    fn run(mut self) -> Option<Watch<'l>> {
        if let Err(fault) = self.work() {
            let is_late = self.watch.as_ref().filter(|_| fault.kind() == FaultKind::Timeout);
            let worded =
                is_late.map(|it| it.timeout(self.launch, self.running.iter().map(Cluster::state)));
            self.launch.failure.get_or_init(|| worded.unwrap_or(fault));
        }
        self.warm(Duration::ZERO);
        self.watch
    }

    fn warm(&mut self, least: Duration) {
        if let Some(tier) = self.tier.filter(|it| it.is_open())
            && self.since.elapsed() >= least
        {
            tier.warm(std::mem::replace(&mut self.since, Instant::now()).elapsed());
        }
    }

    fn work(&mut self) -> Result<(), Fault> {
        let launch = self.launch;
        let capacity = launch
            .function
            .resident_blocks(launch.shape.block_threads(), launch.shape.shared_bytes)
            / launch.cluster_blocks;
        if launch.shape.cooperative {
            let workers = if self.watch.is_some() { 1 } else { launch.workers() };
            self.start(launch.clusters.div_ceil(workers as u64) as usize)?;
            launch.resident.fetch_add(self.running.len().saturating_sub(1), Relaxed);
        }
        let mut waited = 0;
        while launch.failure.get().is_none() {
            self.warm(WARMING);
            if self.running.is_empty() {
                match self.tier.and_then(|it| it.native()) {
                    Some(native) => self.run_natively(native)?,
                    None => self.start(1)?,
                }
                if self.running.is_empty() {
                    break;
                }
            }
            let (before, mut has_written) = (self.running.len(), false);
            let mut index = 0;
            while index < self.running.len() {
                match self.turn(index)? {
                    Turn::Ended => self.ended.push(self.running.remove(index)),
                    turn => (has_written, index) = (has_written || turn == Turn::Worked, index + 1),
                }
            }
            if self.running.len() < before {
                launch.resident.fetch_sub(before - self.running.len().max(1), Relaxed);
                let blocks = (before - self.running.len()) * launch.cluster_blocks;
                launch.surroundings.inspect(|it| it.note_blocks(blocks));
                waited = 0;
                continue;
            }
            // A fuzzer writes many kernels that never end.
            if cfg!(fuzzing) {
                break;
            }
            // In checked mode no other worker can end the wait.
            waited += match (self.watch.is_some(), has_written) {
                (_, true) if !launch.function.polls => 1,
                (false, false) | (_, true) => IDLE_ROUND,
                (true, false) => 8 * IDLE_ROUND,
            };
            if waited >= PATIENCE {
                let room = capacity.saturating_sub(launch.resident.load(Relaxed) + 1);
                self.start(before.min(room))?;
                if self.running.len() == before && launch.function.polls {
                    launch.surroundings.inspect(|it| it.note_waiting());
                }
                if let Some(watch) = self.watch.as_mut().filter(|_| self.running.len() == before) {
                    watch.review(launch, self.running.iter().map(Cluster::state))?;
                }
                launch.resident.fetch_add(self.running.len() - before, Relaxed);
                waited = 0;
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    fn vacant(&mut self) -> Cluster {
        self.ended.pop().unwrap_or_else(|| Cluster {
            blocks: (0..self.launch.cluster_blocks).map(Block::new).collect(),
            shared: Shared::new(self.launch.cluster_blocks, self.launch.shared.end),
            watched: Watched::default(),
            native: None,
        })
    }

    /// Runs blocks until none is left, or the interpreter has to go on with one.
    fn run_natively(&mut self, native: &Native) -> Result<(), Fault> {
        let (launch, mut cluster, mut count) = (self.launch, self.vacant(), 0);
        let mut machine =
            Machine::new(launch, &mut self.memory, &mut cluster.blocks[0], &mut cluster.shared);
        let note = |blocks| launch.surroundings.inspect(|it| it.note_blocks(blocks as usize));
        let mut blocks = std::iter::from_fn(|| {
            if self.taken.is_empty() {
                self.taken = launch.take();
            }
            let number = self.taken.next().filter(|_| launch.failure.get().is_none())?;
            if count % NOTED_BLOCKS == 0 && count > 0 {
                note(NOTED_BLOCKS);
            }
            count += 1;
            Some(number)
        });
        let is_handed_over = State::run(&mut cluster.native, native, &mut machine, &mut blocks)?;
        drop(machine);
        let rest =
            count.checked_sub(1).map_or(0, |it| it % NOTED_BLOCKS + u64::from(!is_handed_over));
        if rest > 0 {
            note(rest);
        }
        let [whole, partial] = &launch.function.tiers.counts;
        whole.fetch_add(count - u64::from(is_handed_over), Relaxed);
        partial.fetch_add(is_handed_over.into(), Relaxed);
        if is_handed_over { &mut self.running } else { &mut self.ended }.push(cluster);
        Ok(())
    }

    /// Starts up to `count` more clusters.
    fn start(&mut self, count: usize) -> Result<(), Fault> {
        let launch = self.launch;
        for _ in 0..count {
            if self.taken.is_empty() {
                self.taken = launch.take();
            }
            let Some(number) = self.taken.next() else { break };
            let mut cluster = self.vacant();
            let Cluster { blocks, shared, watched, .. } = &mut cluster;
            self.watch.iter_mut().for_each(|watch| watch.begin(watched, number, blocks.len()));
            for (rank, block) in blocks.iter_mut().enumerate() {
                let mut machine = Machine::new(launch, &mut self.memory, block, shared);
                machine.start(number * launch.cluster_blocks as u64 + rank as u64)?;
                self.watch.iter_mut().for_each(|watch| watch.start(&mut machine, watched));
            }
            self.running.push(cluster);
        }
        Ok(())
    }

    /// Runs each block of a cluster until it has to wait.
    fn turn(&mut self, index: usize) -> Result<Turn, Fault> {
        let Cluster { blocks, shared, watched, .. } = &mut self.running[index];
        let mut turn = Turn::Ended;
        for block in blocks.iter_mut() {
            let mut machine = Machine::new(self.launch, &mut self.memory, block, shared);
            turn = turn.max(match &mut self.watch {
                Some(watch) => watch.turn(&mut machine, watched)?,
                None => machine.turn()?,
            });
        }
        if turn == Turn::Ended {
            self.watch.iter_mut().for_each(|watch| watch.end(watched));
        } else if Block::pass_cluster_barrier(blocks) {
            self.watch
                .iter_mut()
                .for_each(|it| it.pass_cluster_barrier(self.launch, blocks, watched));
            return Ok(Turn::Worked);
        }
        match blocks.iter_mut().find(|block| !block.has_ended()) {
            Some(block) if turn == Turn::Stuck => {
                Err(Machine::new(self.launch, &mut self.memory, block, shared).deadlock())
            }
            _ => Ok(turn),
        }
    }
}
