//! CUDA streams. They are non-blocking, so the default stream of other libraries does not hold
//! them up.

use std::any::Any;

use super::context::Context;
use super::driver::{Driver, Handle, call, query};
use super::event::CudaEvent;
use super::gate::{CudaGate, Flags};
use super::graph::CudaExecutable;
use super::sys::{CUstream, CUstream_flags_enum, CUstream_st};
use super::{array, launch, transfer};
use crate::backend::{Command, Event, Gate, Queue, RawQueue, downcast};
use crate::error::{Result, bail};
use crate::sync::Mutex;

pub(crate) struct CudaQueue {
    context: &'static Context,
    pub stream: Handle<CUstream_st>,
    flags: Mutex<Option<Flags>>,
    /// What keeps another library's stream alive. Without one, the stream is ours to destroy.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl CudaQueue {
    pub fn new(context: &'static Context) -> Result<Self> {
        let driver = context.bind()?;
        // SAFETY: the context is current.
        let stream = unsafe {
            query!(driver, cuStreamCreate(_, CUstream_flags_enum::CU_STREAM_NON_BLOCKING.0))
        }?;
        Ok(Self::over(context, stream, None))
    }

    /// Takes a stream of the context.
    pub fn over(
        context: &'static Context,
        stream: CUstream,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        Self { context, stream: Handle(stream), flags: Mutex::default(), owner }
    }

    /// Out of line, so that a launch need not pass through a jump table.
    ///
    /// # Safety
    /// As `Queue::enqueue`, with the context current.
    #[inline(never)]
    unsafe fn enqueue_any(&self, driver: &Driver, command: &Command<'_>) -> Result<()> {
        let stream = self.stream.0;
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Launch(launch) => launch::enqueue(driver, stream, launch),
                Command::Copy { from, to } => transfer::copy(driver, stream, from, to),
                Command::CopyPitched { from, to, extent } => transfer::copy_pitched(
                    driver,
                    stream,
                    self.context.max_pitch,
                    from,
                    to,
                    *extent,
                ),
                Command::Fill { to, pattern } => transfer::fill(driver, stream, to, pattern),
                Command::CopyArray(copy) => {
                    call!(driver, cuMemcpy3DAsync_v2(&array::describe_copy(copy), stream))
                }
                Command::Replay(executable) => {
                    let executable = downcast::<CudaExecutable>(*executable)?.executable.0;
                    call!(driver, cuGraphLaunch(executable, stream))
                }
                Command::Captured(_) => bail!(Unsupported, "a captured call runs only in a graph"),
            }
        }
    }
}

impl Queue for CudaQueue {
    unsafe fn enqueue(&self, command: &Command<'_>, _ticket: u64) -> Result<()> {
        let driver = self.context.bind()?;
        // SAFETY: the caller's promise, and the stream's context is current.
        unsafe {
            match command {
                Command::Launch(launch) => launch::enqueue(&driver, self.stream.0, launch),
                other => self.enqueue_any(&driver, other),
            }
        }
    }

    fn record(&self, event: &mut dyn Event) -> Result<()> {
        let (driver, event) = (self.context.bind()?, downcast::<CudaEvent>(&*event)?);
        // SAFETY: the event and the stream are alive.
        unsafe { call!(driver, cuEventRecord(event.event.0, self.stream.0)) }
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        let (driver, event) = (self.context.bind()?, downcast::<CudaEvent>(event)?);
        // SAFETY: the event and the stream are alive.
        unsafe { call!(driver, cuStreamWaitEvent(self.stream.0, event.event.0, 0)) }
    }

    fn gate(&self) -> Result<Box<dyn Gate>> {
        let driver = self.context.bind()?;
        let flags = match &mut *self.flags.lock() {
            Some(flags) => *flags,
            empty => *empty.insert(self.context.flags.take(self.context)?),
        };
        // SAFETY: the flags are this stream's own.
        Ok(Box::new(unsafe { CudaGate::enqueue(self.context, &driver, self.stream.0, flags) }?))
    }

    fn synchronize(&self) -> Result<()> {
        let driver = self.context.bind()?;
        // SAFETY: the stream is alive.
        unsafe { call!(driver, cuStreamSynchronize(self.stream.0)) }
    }

    fn with_raw(&self, call: &mut dyn FnMut(RawQueue)) -> Result<()> {
        let _bound = self.context.bind()?;
        call(RawQueue::Cuda(self.stream.0.cast()));
        Ok(())
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        if self.owner.is_none() {
            // SAFETY: this is the last use.
            let destroy =
                |driver: &Driver| unsafe { call!(driver, cuStreamDestroy_v2(self.stream.0)) };
            self.context.release(destroy);
        }
        if let Some(flags) = self.flags.get_mut().take() {
            self.context.flags.give_back(flags);
        }
    }
}
