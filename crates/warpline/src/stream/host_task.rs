//! Host code as a step of a stream. The queue stops at a gate, a thread of the stream's own runs
//! the task, and the gate opens. No user code ever runs on a driver's thread. A queue that is
//! itself such a thread, as on the CPU device, needs no gate and calls the task.

use std::sync::mpsc::{Sender, channel};

use warpline_sys::sync::Mutex;
use warpline_types::{Result, bail, error};

use super::command::{Touch, Touches, Use};
use super::handle::Live;
use super::operands::{Lend, Operands, UseList, gather};
use crate::Stream;
use crate::hal::{Gate, Queue};
use crate::process::{self, Guarded};
use crate::profile::{Work, observe};
use crate::runtime::failure::{Risk, Verdict};
use crate::runtime::ordering::{self, Fencing};
use crate::runtime::timeline::Mark;
use crate::runtime::{DeviceState, contain};

pub(crate) type Task = Box<dyn FnOnce() -> Result<()> + Send>;

struct Job {
    gate: Option<Guarded<Box<dyn Gate>>>,
    device: &'static DeviceState,
    mark: Mark,
    task: Task,
    /// Whether its operands hold the output of failed work.
    verdict: Verdict,
    _risk: Risk,
}

/// The way to a stream's task thread, which starts at the first task and ends with the stream.
#[derive(Default)]
pub(super) struct TaskRunner(Mutex<Option<Sender<Job>>>);

impl TaskRunner {
    /// Starts the thread, so that a submission need not while it holds the lane.
    pub fn start(&self, device: &DeviceState) -> Result<()> {
        if device.backend.runs_tasks() { Ok(()) } else { self.sender().map(drop) }
    }

    fn sender(&self) -> Result<Sender<Job>> {
        let mut slot = self.0.lock();
        if let Some(sender) = &*slot {
            return Ok(sender.clone());
        }
        let (sender, jobs) = channel::<Job>();
        std::thread::Builder::new()
            .name("warpline-task".to_owned())
            .spawn(move || jobs.into_iter().for_each(Job::run))
            .map_err(|cause| {
                error!(OutOfMemory, "cannot start a thread for host tasks: {cause}")
            })?;
        Ok(slot.insert(sender).clone())
    }
}

impl Job {
    fn run(self) {
        let Self { gate, device, mark, task, verdict, _risk } = self;
        let health = &device.health;
        mark.enter_host_task();
        let reached = gate.as_ref().map_or(Ok(()), |gate| {
            health.call(|| gate.wait_until_reached(&|| health.check().is_err()))
        });
        let step = move || {
            health.check()?;
            reached?;
            if verdict.has_failed() { Ok(()) } else { task() }
        };
        let outcome = device.run_host_task(|| contain(step));
        let outcome =
            outcome.unwrap_or_else(|text| Err(error!(TaskFailed, "a host task panicked: {text}")));
        if let Err(error) = outcome {
            // A fault of another device, met while waiting for its event, is not fatal to this one.
            health.report(mark.stream(), mark.number, error!(TaskFailed, "{error}"));
        }
        process::before_exit(|| drop(gate));
    }
}

impl Stream {
    /// Runs `task` on the host as a step of this stream: after earlier work, before later work.
    ///
    /// `operands` is `()`, a view, or a tuple of views, of pinned memory or the CPU device's. The
    /// task gets them in the same shape, as `&[T]` and `&mut [T]`. It runs on a thread of the
    /// stream's own. If it panics, it has failed, as has the memory that it was to write. It
    /// fails without running if an operand holds the output of failed work.
    ///
    /// ```
    /// let device = warpline::Device::best()?;
    /// let stream = device.new_stream()?;
    /// let numbers = device.copy_to_pinned(&[1, 2, 3])?;
    /// let mut sum = device.alloc_pinned::<i32>(1)?;
    /// stream.host_task((&numbers, &mut sum), |(numbers, sum)| sum[0] = numbers.iter().sum())?;
    /// assert_eq!(sum.read()?[0], 6);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the host cannot reach an operand, one is on another device, or the stream is recording.
    /// A graph takes a [`repeatable_host_task`](Self::repeatable_host_task).
    pub fn host_task<O, F>(&self, operands: O, task: F) -> Result<()>
    where
        O: Operands,
        F: for<'s> FnOnce(<O::Lent as Lend>::Slices<'s>) + Send + 'static,
    {
        if self.is_recording() {
            bail!(
                Unsupported,
                "`host_task` cannot be recorded in a graph, as its closure runs only once: use \
                 `repeatable_host_task`"
            );
        }
        let (lent, uses) = gather_for_host(self, operands)?;
        self.run_on_host(&uses, bind(lent, task))
    }

    pub(crate) fn run_on_host(&self, uses: &[Use<'_>], task: Task) -> Result<()> {
        let live = self.live("host_task")?;
        live.tasks.start(live.device)?;
        let mut task = Some(task);
        ordering::submit(
            live.timeline,
            Fencing::Gate,
            |attempt| Use::declare(uses, attempt),
            |queue, mark| live.enqueue_task(&**queue, mark, uses, &mut task),
        )
        .map(drop)
    }
}

impl Live {
    /// Enqueues a task whose `uses` have been stamped with `mark`. It is taken only once the gate
    /// stands, so that one that is refused is not dropped under the lane.
    pub(super) fn enqueue_task(
        &self,
        queue: &dyn Queue,
        mark: Mark,
        uses: &[Use<'_>],
        task: &mut Option<Task>,
    ) -> Result<()> {
        let device = self.device;
        let sender = (!device.backend.runs_tasks()).then(|| self.tasks.sender()).transpose()?;
        observe(
            device,
            queue,
            mark,
            || Work::HostTask,
            || {
                let gate = sender.as_ref().map(|_| queue.gate().map(Guarded::new)).transpose()?;
                let verdict = Verdict::default();
                let _risk = device.health.ledger.risk();
                let touches: Touches<'_> = uses.iter().map(|used| used.touch()).collect();
                Touch::note(&touches, mark, Some(&verdict));
                let Some(task) = task.take() else { return Ok(()) };
                let job = Job { gate, device, mark, task, verdict, _risk };
                let Some(sender) = &sender else { return queue.call(Box::new(|| job.run())) };
                sender.send(job).map_err(|_| error!(TaskFailed, "the host task thread has ended"))
            },
        )
    }
}

/// As [`gather`], and checks that a host task can have the operands as slices.
pub(super) fn gather_for_host<'a, O: Operands + 'a>(
    stream: &Stream,
    operands: O,
) -> Result<(O::Lent, UseList<'a>)> {
    let (lent, uses) = gather(stream, operands)?;
    uses.iter().try_for_each(|used| used.span.host::<u8>().map(drop))?;
    if let Some((first, second)) = Use::first_clash(&uses) {
        bail!(InvalidInput, "operands {} and {} of a host task overlap", first + 1, second + 1);
    }
    Ok((lent, uses))
}

/// Joins a closure and operands that have passed the checks of [`gather_for_host`].
pub(super) fn bind<L: Lend>(
    lent: L,
    task: impl for<'s> FnOnce(L::Slices<'s>) + Send + 'static,
) -> Task {
    Box::new(move || {
        // SAFETY: the operands are host memory that does not clash, and the task runs only behind
        // its gate, where their stamps keep them alive and everyone else out.
        task(unsafe { lent.into_slices() });
        Ok(())
    })
}
