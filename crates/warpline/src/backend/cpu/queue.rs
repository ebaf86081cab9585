//! An in-order queue: a thread that takes tasks in batches.
//!
//! Two batches alternate between the caller and the thread and keep their capacity, so a warm
//! queue allocates nothing.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use warpline_cpu::check::unwritten::Allocation;
use warpline_sys::sync::Mutex;
use warpline_sys::workers::progress::Progress;
use warpline_types::{Result, error};

use super::task::{Batch, Task, address};
use crate::hal;
use crate::hal::{Command, RawQueue, Region, Reporter, downcast, downcast_mut};

pub(super) struct Queue(Arc<Shared>);

struct Shared {
    pending: Mutex<Batch>,
    submitted: Progress,
    completed: Arc<Progress>,
    closed: AtomicBool,
}

impl Queue {
    pub fn new(report: Reporter) -> Result<Self> {
        let shared = Arc::new(Shared {
            pending: Mutex::new(Batch::new()),
            submitted: Progress::default(),
            completed: Arc::default(),
            closed: AtomicBool::new(false),
        });
        let served = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("warpline-queue".into());
        thread
            .spawn(move || served.serve(&report))
            .map_err(|why| error!(OutOfMemory, "the host could not start a thread: {why}"))?;
        Ok(Self(shared))
    }

    /// Adds one task.
    fn submit(&self, add: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
        add(&mut self.0.pending.lock())?;
        self.0.submitted.advance();
        Ok(())
    }

    fn submit_task(&self, task: Task) -> Result<()> {
        self.submit(|batch| {
            batch.push(task);
            Ok(())
        })
    }

    fn point(&self) -> Point {
        Point { progress: Arc::clone(&self.0.completed), count: self.0.submitted.count() }
    }
}

impl Shared {
    fn serve(&self, report: &Reporter) {
        let mut batch = Batch::new();
        loop {
            self.submitted.wait_for(self.completed.count() + 1);
            let closed = self.closed.load(SeqCst);
            std::mem::swap(&mut batch, &mut self.pending.lock());
            // SAFETY: `enqueue`'s callers keep each task's memory and kernel until it completes.
            unsafe { batch.run(report, || self.completed.advance()) };
            if closed {
                return;
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.0.closed.store(true, SeqCst);
        self.0.submitted.advance();
    }
}

impl hal::Queue for Queue {
    unsafe fn enqueue(&self, command: &Command<'_>, ticket: u64) -> Result<()> {
        self.submit(|batch| batch.add(command, ticket))
    }

    fn note_allocation(&self, region: Region) -> Result<()> {
        let start = address(region)?;
        self.submit_task(Task::Allocate(Allocation::new(start..start + region.bytes)))
    }

    fn record(&self, event: &mut dyn hal::Event) -> Result<()> {
        let event = downcast_mut::<Event>(event)?;
        if let Some(time) = &mut event.time {
            *time = Arc::default();
            self.submit_task(Task::Stamp(Arc::clone(time)))?;
        }
        event.point = Some(self.point());
        Ok(())
    }

    fn wait(&self, event: &dyn hal::Event) -> Result<()> {
        match &downcast::<Event>(event)?.point {
            Some(point) if !point.is_reached() => self.submit_task(Task::Wait(point.clone())),
            _ => Ok(()),
        }
    }

    fn call(&self, task: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.submit_task(Task::Call(task))
    }

    fn synchronize(&self) -> Result<()> {
        self.0.completed.wait_for(self.0.submitted.count());
        Ok(())
    }

    fn with_raw(&self, call: &mut dyn FnMut(RawQueue)) -> Result<()> {
        self.synchronize()?;
        call(RawQueue::Cpu);
        Ok(())
    }
}

/// A count that some progress will reach.
#[derive(Clone)]
pub(super) struct Point {
    progress: Arc<Progress>,
    count: u64,
}

impl Point {
    fn is_reached(&self) -> bool {
        self.progress.count() >= self.count
    }

    pub fn wait(&self) {
        self.progress.wait_for(self.count);
    }
}

pub(super) struct Event {
    point: Option<Point>,
    /// For a timed event, when its queue passed it.
    time: Option<Arc<OnceLock<Instant>>>,
}

impl Event {
    pub fn new(timed: bool) -> Self {
        Self { point: None, time: timed.then(Arc::default) }
    }

    fn time(&self) -> Result<Instant> {
        let time = self.time.as_deref().and_then(OnceLock::get).copied();
        time.ok_or_else(|| error!(InvalidInput, "the event is untimed or not complete"))
    }
}

impl hal::Event for Event {
    fn is_complete(&self) -> Result<bool> {
        Ok(self.point.as_ref().is_none_or(Point::is_reached))
    }

    fn synchronize(&self) -> Result<()> {
        self.point.iter().for_each(Point::wait);
        Ok(())
    }

    fn elapsed_since(&self, start: &dyn hal::Event) -> Result<Duration> {
        Ok(self.time()?.saturating_duration_since(downcast::<Self>(start)?.time()?))
    }
}
