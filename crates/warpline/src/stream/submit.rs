//! The door through which every command is submitted or recorded.

use warpline_types::Result;

use super::command::{Operation, Scratch, Use};
use super::handle::Sink;
use crate::hal::{PackedLaunch, Queue};
use crate::memory::Span;
use crate::profile::{Work, is_observed, observe};
use crate::runtime::ordering::{self, Attempt, Fencing};
use crate::runtime::timeline::Mark;
use crate::{Module, Stream};

impl Stream {
    /// Submits or records a validated command.
    ///
    /// # Safety
    /// The uses belong to this device and fit the operation, which touches nothing else.
    pub(crate) unsafe fn submit(
        &self,
        operation: &Operation<'_>,
        uses: &[Use<'_>],
        fencing: Fencing,
    ) -> Result<()> {
        self.check_not_recorded()?;
        let timeline = match self.sink() {
            Sink::Live(live) => live.timeline,
            Sink::Recording(recording) => return recording.push(self.state(), operation, uses),
        };
        if operation.is_empty(uses) {
            return self.state().health.check();
        }
        let module = operation.launch().map(|launch| launch.kernel.module());
        let declare = |attempt: &mut Attempt<'_>| declare(module, uses, attempt);
        ordering::submit(timeline, fencing, declare, |queue, mark| {
            // SAFETY: the caller's promise.
            let send = || unsafe { self.send(operation, uses, &**queue, mark) };
            mark.enqueue(|| operation.note(uses, mark), send)
        })
        .map(drop)
    }

    /// As `submit`, for a launch that is not empty, and whose arguments are packed already. Most
    /// launches come this way, so `command` is only built for those who need it.
    ///
    /// # Safety
    /// As `submit`, and `packed` is the same launch of a kernel of `module`.
    #[inline(always)]
    pub(crate) unsafe fn submit_packed<'a>(
        &self,
        module: &Module,
        packed: &PackedLaunch<'_>,
        command: impl Fn() -> Operation<'a>,
        uses: &[Use<'_>],
    ) -> Result<()> {
        let Some(timeline) = self.timeline() else {
            // SAFETY: the caller's promise.
            return aside(|| unsafe { self.submit(&command(), uses, Fencing::None) });
        };
        self.check_not_recorded()?;
        ordering::submit(
            timeline,
            Fencing::None,
            #[inline(always)]
            |attempt| declare(Some(module), uses, attempt),
            #[inline(always)]
            |queue, mark| {
                mark.enqueue(
                    || aside(|| command().note(uses, mark)),
                    #[inline(always)]
                    // SAFETY: the caller's promise, and the launch's stamps keep its memory alive.
                    || unsafe {
                        let sent = if is_observed() { None } else { queue.enqueue_packed(packed) };
                        sent.unwrap_or_else(|| {
                            aside(|| self.send(&command(), uses, &**queue, mark))
                        })
                    },
                )
            },
        )
        .map(drop)
    }

    /// Tells checked mode that nothing has written a new buffer.
    #[cold]
    pub(crate) fn note_allocation(&self, span: Span<'_>) -> Result<()> {
        let (Some(timeline), 1..) = (self.timeline(), span.bytes) else { return Ok(()) };
        let uses = [Use::writing(span)];
        ordering::submit(
            timeline,
            Fencing::None,
            |attempt| Use::declare(&uses, attempt),
            |queue, mark| {
                mark.enqueue(
                    || Operation::Discard.note(&uses, mark),
                    || queue.note_allocation(span.region()),
                )
            },
        )
        .map(drop)
    }

    /// Hands the command at `mark` to the back end.
    ///
    /// # Safety
    /// As `submit`, and the uses have been stamped, which keeps their memory alive.
    unsafe fn send(
        &self,
        operation: &Operation<'_>,
        uses: &[Use<'_>],
        queue: &dyn Queue,
        mark: Mark,
    ) -> Result<()> {
        let mut scratch = Scratch::default();
        let command = operation.lower(uses, &mut scratch);
        let kernel = || operation.launch().map(|launch| &*launch.kernel.signature().name);
        let work = || Work::of(self.state(), &command, kernel());
        // SAFETY: the caller's promise.
        let enqueue = || unsafe { queue.enqueue(&command, mark.number) };
        observe(self.state(), queue, mark, work, enqueue)
    }
}

/// Declares a command's memory, and the variables of the module that it launches a kernel of.
#[inline(always)]
fn declare(module: Option<&Module>, uses: &[Use<'_>], attempt: &mut Attempt<'_>) -> Result<()> {
    if let Some(module) = module.filter(|module| module.global_count() > 0) {
        module.declare_globals(attempt)?;
    }
    Use::declare(uses, attempt)
}

/// Keeps `work` out of its caller's code. The driver empties the processor's caches at each
/// launch, so the size of that code is most of what a launch costs.
#[inline(never)]
fn aside<R>(work: impl FnOnce() -> R) -> R {
    work()
}
