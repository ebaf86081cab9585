//! Runs one launch: hands its blocks to the cores in order, and keeps the first failure.
//!
//! A block may wait for an earlier one, as on a GPU, because an earlier block has always been
//! taken by a worker that is running.

mod grid_barrier;
mod scheduler;
mod stacks;
mod watch;
mod worker;

use std::ops::Range;
use std::sync::{Arc, Condvar, OnceLock};
use std::thread::Scope;

use smallvec::SmallVec;
use warpline_sys::sync::Mutex;
use warpline_sys::workers;
use warpline_types::{Error, Result, error};

use self::grid_barrier::GridBarrier;
use self::watch::turns::{Runner, Stage};
use self::watch::{Watch, line_of};
use super::check::{Pages, Reporter, unwritten};
use super::program::Function;
use crate::fault::Fault;
use crate::launch::{Argument, Shape, View};

/// What the workers of a launch share.
struct Launch<'l> {
    function: &'l Function,
    shape: Shape,
    /// The address of each parameter's value.
    parameters: &'l [usize],
    /// The addresses that those values occupy.
    values: Range<usize>,
    grid_barrier: GridBarrier,
    /// The kernel's fault, or the host's.
    failure: OnceLock<Result<Fault>>,
}

/// Runs a kernel to its end. `values` holds the bytes that each [`Argument::Value`] points into.
///
/// # Errors
/// The first fault of any thread.
///
/// # Safety
/// The launch passed validation, and the kernel keeps the rules of `Stream::launch`.
pub unsafe fn launch(
    function: &Function,
    shape: Shape,
    arguments: &[Argument],
    values: &[u8],
) -> Result<()> {
    if let Some(reporter) = &function.reporter {
        // SAFETY: the caller's promise.
        return unsafe { check(function, reporter, shape, arguments, values) };
    }
    unwritten::note_unchecked(arguments);
    // SAFETY: the caller's promise.
    let fault = run(function, shape, arguments, values, &|launch| unsafe { spread(launch) })?;
    let fault = fault.map(|it| it.report(&function.signature.name, shape, &|_| None));
    fault.map_or(Ok(()), |fault| Err(Error::of_faults(vec![fault])))
}

/// Gives the fault that has stopped `work`.
fn run(
    function: &Function,
    shape: Shape,
    arguments: &[Argument],
    values: &[u8],
    work: &dyn Fn(&Launch<'_>),
) -> Result<Option<Fault>> {
    let mut storage = SmallVec::new();
    let parameters = lay_out(arguments, values, &mut storage);
    let launch = Launch {
        function,
        shape,
        parameters: &parameters,
        values: storage.as_ptr() as usize..storage.as_ptr() as usize + storage.len(),
        grid_barrier: GridBarrier::new(shape.block_count()),
        failure: OnceLock::new(),
    };
    work(&launch);
    if function.kernel().prints {
        flush_c_output();
    }
    launch.failure.into_inner().transpose()
}

fn new_thread() -> std::thread::Builder {
    std::thread::Builder::new().name("warpline-worker".into())
}

/// # Safety
/// As [`launch`].
unsafe fn spread(launch: &Launch<'_>) {
    let count = launch.shape.block_count();
    let work = |take: &mut dyn FnMut() -> Option<Range<u64>>| {
        // SAFETY: the caller's promise.
        unsafe { worker::work(launch, None, take) };
        if launch.shape.cooperative {
            launch.grid_barrier.leave();
        }
    };
    if !launch.shape.cooperative {
        let blocks = workers::Range::new(count);
        return workers::share(blocks.useful_workers(), &|| work(&mut || blocks.take()));
    }
    // Helpers may be busy with other streams, and these blocks must all run at once.
    std::thread::scope(|scope| {
        for block in 1..count {
            let mut own = Some(block..block + 1);
            if let Err(why) = new_thread().spawn_scoped(scope, move || work(&mut || own.take())) {
                launch.fail(Err(error!(TaskFailed, "the host could not start a thread: {why}")));
                launch.grid_barrier.leave();
            }
        }
        let mut own = Some(0..1);
        work(&mut || own.take());
    });
}

/// # Safety
/// As [`launch`], but for bad accesses and races.
unsafe fn check(
    function: &Function,
    reporter: &Reporter,
    shape: Shape,
    arguments: &[Argument],
    values: &[u8],
) -> Result<()> {
    unsafe fn take_turns<'s>(
        scope: &'s Scope<'s, '_>,
        launch: &'s Launch<'_>,
        stage: &'s Mutex<Stage<'_>>,
        bell: Arc<Condvar>,
    ) {
        let spawn = |bell| {
            // SAFETY: the caller's promise.
            let run = move || unsafe { take_turns(scope, launch, stage, bell) };
            new_thread().spawn_scoped(scope, run).is_ok()
        };
        // SAFETY: the caller's promise, and the copies stand in for the views.
        unsafe { worker::work(launch, Some(Runner::new(stage, bell, &spawn)), &mut || None) };
    }
    let (pages, mut arguments) = (Pages::new(), arguments.to_vec());
    // SAFETY: the views are valid until the launch completes.
    let watch = unsafe { Watch::new(function, reporter, &pages, shape, &mut arguments) }?;
    let stage = Mutex::new(Stage::new(watch, shape.block_count()));
    let fatal = run(function, shape, &arguments, values, &|launch| {
        let bell = stage.lock().enrol();
        // SAFETY: the caller's promise.
        std::thread::scope(|scope| unsafe { take_turns(scope, launch, &stage, bell) });
    })?;
    let (findings, map) = stage.into_inner().watch.into_parts();
    let about = (&*function.signature.name, shape);
    let outcome =
        reporter.conclude(about, findings, fatal, &|site| line_of(&function.program, site));
    // SAFETY: the views are still valid, nothing has been saved, and all runners have ended.
    unsafe {
        pages.finish(false);
        outcome.map(|()| map.write_back())
    }
}

impl Launch<'_> {
    fn fail(&self, failure: Result<Fault>) {
        self.failure.get_or_init(|| failure);
    }

    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }
}

/// Copies each parameter into `storage`, aligned for any type of its size, and gives its address.
fn lay_out(
    arguments: &[Argument],
    values: &[u8],
    storage: &mut SmallVec<[u8; 512]>,
) -> SmallVec<[usize; 16]> {
    let size = |argument: &Argument| match argument {
        Argument::Value(range) => range.len().max(1),
        _ => size_of::<usize>(),
    };
    storage.resize(arguments.iter().map(|argument| 2 * size(argument)).sum(), 0);
    let (base, mut used) = (storage.as_ptr() as usize, 0);
    let mut addresses = SmallVec::new();
    for argument in arguments {
        let bytes = match argument {
            Argument::Value(range) => &values[range.clone()],
            Argument::View(View { address, .. }) | Argument::Address(address) => {
                &address.to_ne_bytes()
            }
            Argument::Extra(_) => break,
        };
        let offset = (base + used).next_multiple_of(1 << size(argument).trailing_zeros()) - base;
        storage[offset..offset + bytes.len()].copy_from_slice(bytes);
        addresses.push(base + offset);
        used = offset + size(argument);
    }
    addresses
}

fn flush_c_output() {
    #[cfg(unix)]
    // SAFETY: a null stream asks for all that are open.
    let _ = unsafe { libc::fflush(std::ptr::null_mut()) };
}
