//! One processor thread's share of a launch, and the two functions that kernels call back.
//!
//! Only compiled code switches fibers. A callback always returns, so a failed launch abandons no
//! Rust frame.

use std::cell::OnceCell;
use std::ops::Range;

use warpline_types::{FaultKind, Result};

use super::Launch;
use super::scheduler::{Event, Next, Scheduler, Wait};
use super::stacks::Stacks;
use super::watch::turns::Runner;
use crate::MAX_SHARED_BYTES;
use crate::abi::{Access, Assertion, Block, Fiber, Request};
use crate::check::Meeting;
use crate::fault::{Actor, Fault};
use crate::heap;
use crate::launch::position;
use crate::mask::Mask;
use crate::pages::{Pages, Usage};
use crate::program::string;

/// Keeps other memory away from both ends of dynamic shared memory.
const MARGIN_BYTES: usize = 64 << 10;

#[repr(C)]
struct Worker<'l, 'f> {
    /// First, so that a callback's pointer to it is a pointer to the worker.
    block: Block,
    launch: &'l Launch<'l>,
    fibers: *mut [Fiber],
    scheduler: Scheduler,
    block_rank: u64,
    /// There in checked mode.
    runner: Option<Runner<'l, 'f>>,
}

/// Runs the blocks that `take` gives, or in checked mode those that the runner does.
///
/// # Safety
/// As `run::launch`.
pub(super) unsafe fn work<'l>(
    launch: &'l Launch<'l>,
    runner: Option<Runner<'l, '_>>,
    take: &mut dyn FnMut() -> Option<Range<u64>>,
) {
    // SAFETY: the caller's promise.
    if let Err(error) = unsafe { try_work(launch, runner, take) } {
        launch.fail(Err(error.about(&launch.function.signature.name)));
    }
}

unsafe fn try_work<'l>(
    launch: &'l Launch<'l>,
    mut runner: Option<Runner<'l, '_>>,
    take: &mut dyn FnMut() -> Option<Range<u64>>,
) -> Result<()> {
    let mut take = |runner: &mut Option<Runner<'_, '_>>| match runner {
        Some(runner) => runner.begin().map(|number| number..number + 1),
        None => take(),
    };
    let Some(mut blocks) = take(&mut runner) else { return Ok(()) };
    if let Some(runner) = runner.as_mut().filter(|_| launch.shape.cooperative && blocks.start == 0)
    {
        runner.recruit(usize::MAX);
    }
    let (shape, kernel) = (launch.shape, launch.function.kernel());
    let module = launch.function.program.module();
    let mut stacks =
        Stacks::take(if kernel.fibers { shape.block_threads() } else { 1 }, runner.is_some())?;
    let (dynamic_shared, stack_range) = (dynamic_shared()?, stacks.range());
    // SAFETY: it only takes the address of a variable, which makes the loader allocate them all.
    let storage = unsafe { (module.thread_storage)() };
    let variables = launch.function.program.shared.iter();
    let variables = variables.map(|it| (storage.wrapping_add(it.address), it.bytes));
    let static_shared = variables.clone().map(|(start, _)| start).min().unwrap_or(0);
    let static_end = variables.map(|(start, bytes)| start + bytes).max().unwrap_or(0);
    let size = if kernel.fibers { shape.threads } else { [1; 3] };
    let mut worker = Worker {
        block: Block {
            home: Fiber::IDLE,
            current: std::ptr::null_mut(),
            scheduled: 0,
            index: [0; 3],
            size: shape.threads,
            grid: shape.blocks,
            count: 1,
            arguments: launch.parameters.as_ptr().cast(),
            dynamic_shared,
            dynamic_shared_bytes: shape.shared_bytes as u32,
            cooperative: shape.cooperative.into(),
            static_shared,
            static_shared_bytes: static_end - static_shared,
            stacks: stack_range.start,
            stacks_bytes: stack_range.len(),
            request,
            access,
            own: [0; 256],
        },
        launch,
        fibers: stacks.prepare(size, kernel.start as usize),
        scheduler: Scheduler::default(),
        block_rank: 0,
        runner,
    };
    if let Some(runner) = &mut worker.runner {
        let block = &raw const worker.block as usize;
        let parameters = launch.parameters.as_ptr_range();
        let own = [
            stack_range,
            block..block + size_of::<Block>(),
            worker.fibers.addr()..worker.fibers.addr() + worker.fibers.len() * size_of::<Fiber>(),
            parameters.start as usize..parameters.end as usize,
            launch.values.clone(),
        ];
        runner.parts().0.map.add_worker(
            storage,
            dynamic_shared..dynamic_shared + shape.shared_bytes,
            &own,
        );
    }
    while !launch.has_failed() {
        worker.begin(blocks.start);
        if !kernel.fibers {
            let rest_of_row = shape.blocks[0] - worker.block.index[0];
            worker.block.count = (blocks.end - blocks.start).min(rest_of_row.into()) as u32;
        }
        let first = worker.fibers.cast();
        worker.block.current = first;
        // SAFETY: the fibers are ready, and the kernel is the caller's promise.
        unsafe { (module.run)((&raw mut worker).cast(), first) };
        worker.runner.iter_mut().for_each(Runner::end);
        blocks.start += u64::from(worker.block.count);
        if blocks.is_empty() {
            let Some(more) = take(&mut worker.runner) else { break };
            blocks = more;
        }
    }
    if let Some(runner) = &mut worker.runner {
        runner.parts().0.map.remove_worker(storage);
    }
    stacks.give_back();
    Ok(())
}

/// The calling thread's dynamic shared memory. Modules keep references to it, so it never moves.
fn dynamic_shared() -> Result<usize> {
    thread_local!(static MEMORY: OnceCell<Pages> = const { OnceCell::new() });
    MEMORY.with(|memory| {
        let pages = match memory.get() {
            Some(pages) => pages,
            None => {
                let pages = Pages::new(MAX_SHARED_BYTES + 2 * MARGIN_BYTES, Usage::Sparse)?;
                memory.get_or_init(|| pages)
            }
        };
        Ok(pages.range().start + MARGIN_BYTES)
    })
}

impl Worker<'_, '_> {
    fn fiber(&self, rank: usize) -> *mut Fiber {
        self.fibers.cast::<Fiber>().wrapping_add(rank)
    }

    fn rank_of(&self, fiber: *mut Fiber) -> usize {
        (fiber.addr() - self.fibers.addr()) / size_of::<Fiber>()
    }

    fn actor(&self, thread: usize, site: u32) -> Actor {
        Actor { block: self.block_rank, thread, site }
    }

    /// Without fibers only the kernel knows which thread failed, and in which block of the row.
    fn failed_actor(&self, wait: Wait) -> Actor {
        let row = self.block_rank - self.block_rank % u64::from(self.block.grid[0]);
        let block = row + u64::from(self.block.index[0]);
        Actor { block, thread: wait.detail as usize, site: wait.site }
    }

    fn begin(&mut self, block_rank: u64) {
        let count = self.fibers.len();
        (self.block_rank, self.block.index) = (block_rank, position(block_rank, self.block.grid));
        for rank in 0..count {
            let next = if rank + 1 == count { 0 } else { rank + 1 };
            // SAFETY: both fibers exist, and none is running.
            unsafe {
                (*self.fiber(rank)).next = self.fiber(next);
                (*self.fiber(next)).previous = self.fiber(rank);
            }
        }
        self.block.scheduled = self.runner.is_some().into();
        if self.runner.is_some() {
            self.scheduler.start(count, 0..count, 0);
        }
    }

    fn site(&self, return_address: usize) -> u32 {
        return_address
            .checked_sub(self.launch.function.program.base)
            .filter(|&it| it < 1 << 26)
            .unwrap_or(0) as u32
    }

    /// The rank of the thread to run next, or `None` to leave the block.
    fn request(&mut self, wait: Wait) -> Result<Option<usize>, Fault> {
        let rank = self.rank_of(self.block.current);
        let (actor, threads) = (self.actor(rank, wait.site), self.fibers.len());
        if let Some(runner) = &mut self.runner {
            let (watch, team) = runner.parts();
            let stays = Ok(Some(rank));
            if wait.request == Request::Tick {
                return watch.progress.check_time(actor).and(stays);
            }
            watch.settle(team);
            match wait.request {
                Request::Allocate => {
                    // SAFETY: the fiber is waiting for this.
                    unsafe { (*self.block.current).value = watch.allocate(wait.value) as u64 };
                    return stays;
                }
                Request::Free => {
                    let range = heap::free(wait.value as usize, true);
                    watch.inspector.free(
                        team,
                        0,
                        actor,
                        range.ok_or_else(|| Fault::bad_free(actor))?,
                    );
                    return stays;
                }
                Request::Misaligned => {
                    let address = wait.value as usize;
                    return Err(Fault::misaligned(
                        actor,
                        watch.map.place(address),
                        address,
                        wait.detail as usize,
                    ));
                }
                Request::Yield => runner.give_way(actor, threads)?,
                _ => {}
            }
        }
        self.refuse(rank, wait)?;
        if self.block.scheduled == 0 {
            self.block.scheduled = 1;
            let (first, fibers) = (self.block.current, self.fibers.addr());
            // SAFETY: the ring holds this worker's fibers only.
            let next = |fiber: &*mut Fiber| Some(unsafe { (**fiber).next }).filter(|&n| n != first);
            let ring = std::iter::successors(Some(first), next);
            let ranks = ring.map(|fiber| (fiber.addr() - fibers) / size_of::<Fiber>());
            self.scheduler.start(self.fibers.len(), ranks, rank);
        }
        if wait.request == Request::Yield && self.launch.has_failed() {
            return Ok(None);
        }
        // SAFETY: no fiber runs during a callback.
        let fibers = unsafe { &mut *self.fibers };
        let mut met = |event| {
            let Some((watch, team)) = self.runner.as_mut().map(Runner::parts) else { return };
            match event {
                Event::Lanes(warp, lanes) => watch.inspector.meet_in_warp(team, 0, warp, lanes),
                Event::Tile(ranks) => {
                    let (at, tile) =
                        (Meeting::InTeam(ranks.start), Mask::first(threads).within(ranks));
                    watch.inspector.arrive(team, at, 0, &tile);
                    watch.inspector.complete(team, at);
                    watch.inspector.pass(team, at, 0, &tile);
                }
                Event::Absent(thread, site) => {
                    let what = "a shuffle from a lane that takes no part".into();
                    let fault =
                        Fault::new(FaultKind::AbsentLane, Actor { thread, site, ..actor }, what);
                    watch.inspector.findings.add(
                        fault
                            .as_warning(true)
                            .with_hint("the result is undefined, so it must be dropped"),
                    );
                }
            }
        };
        match self.scheduler.step(rank, wait, fibers, &mut met) {
            Next::Thread(next) => Ok(Some(next)),
            Next::Done => Ok(None),
            Next::Stuck(one, other) => Err(self.divergence(one, other)),
            Next::Barrier { first, of_grid } => {
                if let Some(runner) = &mut self.runner {
                    let (watch, team) = runner.parts();
                    watch.inspector.barrier(team, 0, &self.scheduler.arrivals());
                    if of_grid {
                        runner.meet_grid(threads, || self.launch.has_failed());
                    }
                } else {
                    self.block.scheduled = 0;
                    if of_grid {
                        self.launch.grid_barrier.wait();
                    }
                }
                Ok((!of_grid || !self.launch.has_failed()).then_some(first))
            }
        }
    }

    fn divergence(&self, one: usize, other: usize) -> Fault {
        let name = |rank| match self.scheduler.wait_of(rank).request {
            Request::Barrier => "a barrier",
            Request::GridBarrier => "a grid barrier",
            Request::TileShuffle => "a tile's operation",
            _ => "a warp operation",
        };
        let actor = |rank| self.actor(rank, self.scheduler.wait_of(rank).site);
        let what = format!("{} that only some live threads reach", name(one));
        Fault::new(FaultKind::Divergence, actor(one), what)
            .against(actor(other), format!("waits for {}", name(other)))
    }

    /// Fails for the requests that report a fault.
    fn refuse(&self, rank: usize, wait: Wait) -> Result<(), Fault> {
        let fault = |kind, what: &str| Fault::new(kind, self.actor(rank, wait.site), what.into());
        Err(match wait.request {
            Request::Assert => {
                // SAFETY: `assert` passes its record, which holds string literals.
                let (condition, file, line) = unsafe {
                    let assertion = &*(wait.value as *const Assertion);
                    (string(assertion.condition), string(assertion.file), assertion.line)
                };
                let what = format!("assertion `{condition}` failed");
                Fault::new(FaultKind::Assertion, self.failed_actor(wait), what).at(file, line)
            }
            Request::Trap => {
                let what = "the kernel called `__trap`".into();
                Fault::new(FaultKind::Assertion, self.failed_actor(wait), what)
            }
            Request::DivideByZero => Fault::division(self.actor(rank, wait.site), wait.value == 0),
            Request::StackOverflow => fault(
                FaultKind::StackOverflow,
                "stack overflow: it needs more than 512 KiB of local memory",
            ),
            Request::BadCall => {
                fault(FaultKind::BadCall, "a call through a pointer, where there is no function")
            }
            Request::Shift => {
                let (count, width) = (wait.value as i64, wait.detail);
                let what = format!(
                    "shift of a {width}-bit value by {count}, for which a GPU and the host give \
                     different results. Keep the count from 0 to {}",
                    width - 1
                );
                fault(FaultKind::Shift, &what)
            }
            Request::Conversion => {
                // SAFETY: the sanitizer's record names the type with a C string.
                let integer = unsafe { string(wait.detail as *const _) }.replace('\'', "`");
                let what = format!(
                    "{:?} is out of range for {integer}, and the host does not convert it as a GPU \
                     does. Write the conversion as a `static_cast`",
                    f64::from_bits(wait.value)
                );
                fault(FaultKind::Conversion, &what)
            }
            Request::Subnormal => fault(
                FaultKind::Subnormal,
                "a subnormal `double`, which the host flushes to zero along with `float`s, but a GPU \
                 keeps. Build with `--ftz=false`",
            ),
            Request::ArrayBounds => {
                // SAFETY: the sanitizer's record names the type with a C string.
                let array = unsafe { string(wait.detail as *const _) }.replace('\'', "`");
                let index = wait.value as i64;
                let what = format!("index {index} is out of bounds for an array of type {array}");
                fault(FaultKind::OutOfBounds, &what).with_index(index)
            }
            Request::GridBarrier if !self.launch.shape.cooperative => {
                fault(FaultKind::Divergence, "a grid barrier without `Grid::cooperative`")
            }
            _ => return Ok(()),
        })
    }
}

unsafe extern "C" fn request(
    block: *mut Block,
    request: Request,
    mask: u32,
    value: u64,
    detail: u64,
    site: usize,
) -> *mut Fiber {
    // SAFETY: kernels pass back the pointer that `try_work` gave them, which is waiting.
    let worker = unsafe { &mut *block.cast::<Worker<'_, '_>>() };
    let site = worker.site(site);
    match worker.request(Wait { request, mask, value, detail, site }) {
        Ok(Some(rank)) => return worker.fiber(rank),
        Ok(None) => {}
        Err(fault) => worker.launch.fail(Ok(fault)),
    }
    // `home` is the block's first field.
    block.cast()
}

unsafe extern "C" fn access(
    block: *mut Block,
    kind: Access,
    address: usize,
    bytes: usize,
    site: usize,
) -> bool {
    // SAFETY: as in `request`.
    let worker = unsafe { &mut *block.cast::<Worker<'_, '_>>() };
    let actor = worker.actor(worker.rank_of(worker.block.current), worker.site(site));
    let Some((watch, team)) = worker.runner.as_mut().map(Runner::parts) else { return true };
    // SAFETY: the fiber is waiting for this.
    let fiber = unsafe { &*worker.block.current };
    let outcome = watch.access(team, actor, fiber, kind, address..address.saturating_add(bytes));
    if matches!(outcome, Ok(true)) && bytes <= 16 {
        worker.block.own[address / 4 % 256] = address as u64 | (bytes as u64) << 56;
    }
    outcome.map_err(|fault| worker.launch.fail(Ok(fault))).is_ok()
}
