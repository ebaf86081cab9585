//! What a backlog keeps: the calls on a stream, with copies of what they borrowed.

use std::ptr;
use std::sync::Arc;

use warpline_sys::bindings::cuda::{CUgraphExec_st, CUstream};
use warpline_types::{Result, bail};

use super::backlog::{Position, Stop};
use super::context::Context;
use super::driver::{Driver, Handle, call};
use super::event::{CudaEvent, DriverEvent};
use super::function::CudaFunction;
use super::gate::Latch;
use super::graph::CudaExecutable;
use super::word::{Word, WordWait};
use super::{launch, queue};
use crate::hal::{Command, Launch, RawArgument, Region, downcast};

pub(super) enum Step {
    /// With its ticket.
    Command(KeptCommand, u64),
    Record(Arc<DriverEvent>),
    Write(Word, u64),
    Hold(Hold),
    /// The place of a call that is made on the driver's stream directly.
    Foreign,
}

impl Step {
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Command(..))
    }

    /// Gives it to the driver. A hold has ended.
    ///
    /// # Safety
    /// The stream is alive and its context is bound.
    pub unsafe fn send(&self, context: &Context, driver: &Driver, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's promise, and that of whoever submitted the step.
        unsafe {
            match self {
                Self::Command(command, _) => command.send(context, driver, stream),
                Self::Record(event) => event.record(driver, stream),
                Self::Write(word, value) => word.enqueue_store(driver, stream, *value),
                Self::Hold(hold @ Hold::Event(_)) => hold.enqueue(context, driver, stream),
                Self::Hold(_) | Self::Foreign => Ok(()),
            }
        }
    }
}

/// A wait that the host may have to end.
pub(super) enum Hold {
    Gate(Arc<Latch>),
    /// The condition counts only once the stream has come to it, which the event tells.
    Flag(WordWait, CudaEvent),
    Event(CudaEvent),
}

impl Hold {
    /// How it is waited for, or `None` if it has ended.
    pub fn waiting(&self) -> Result<Option<Stop>> {
        Ok(match self {
            Self::Gate(latch) => (!latch.is_open()).then_some(Stop::Asleep),
            Self::Flag(wait, reached) => {
                (!(reached.is_done()? && wait.is_met())).then_some(Stop::Polling)
            }
            Self::Event(event) => match &event.position {
                Some(position) if !position.is_sent()? => Some(Stop::Asleep),
                Some(position) if !position.is_clear()? && !event.is_done()? => Some(Stop::Polling),
                _ => None,
            },
        })
    }

    /// The steps of another stream that the driver must have before it can be given this.
    pub fn needs(&self) -> Result<Option<Position>> {
        match self {
            Self::Event(CudaEvent { position: Some(it), .. }) if !it.is_sent()? => {
                Ok(Some(it.clone()))
            }
            _ => Ok(None),
        }
    }

    /// Makes the driver do the waiting.
    ///
    /// # Safety
    /// The stream is alive and its context is bound.
    pub unsafe fn enqueue(
        &self,
        context: &Context,
        driver: &Driver,
        stream: CUstream,
    ) -> Result<()> {
        let wait = match self {
            Self::Gate(latch) => latch.as_word(context)?,
            Self::Flag(wait, _) => Some(*wait),
            Self::Event(event) => {
                // SAFETY: the caller's promise, and the event is alive.
                return unsafe { call!(driver, cuStreamWaitEvent(stream, event.raw(), 0)) };
            }
        };
        // SAFETY: the caller's promise, and the word outlives the wait.
        wait.map_or(Ok(()), |wait| unsafe { wait.enqueue(driver, stream) })
    }
}

/// A [`Command`] that borrows nothing.
pub(super) enum KeptCommand {
    Launch(KeptLaunch),
    Copy {
        from: Region,
        to: Region,
    },
    /// The rarer copies, whose descriptions are large.
    Other(Box<Command<'static>>),
    Fill {
        to: Region,
        pattern: Box<[u8]>,
    },
    /// The share keeps the executable from being changed meanwhile.
    Replay {
        executable: Handle<CUgraphExec_st>,
        _share: Arc<()>,
    },
}

pub(super) struct KeptLaunch {
    function: Handle<CudaFunction>,
    blocks: [usize; 3],
    threads: [usize; 3],
    shared_bytes: usize,
    cooperative: bool,
    cluster: Option<[u8; 3]>,
    /// The bytes of all arguments, and where each ends.
    values: Vec<u8>,
    ends: Vec<usize>,
}

impl KeptCommand {
    pub fn new(command: &Command<'_>) -> Result<Self> {
        Ok(match *command {
            Command::Launch(ref launch) => Self::Launch(KeptLaunch::new(launch)?),
            Command::Copy { from, to } => Self::Copy { from, to },
            Command::CopyPitched { from, to, extent } => {
                Self::Other(Box::new(Command::CopyPitched { from, to, extent }))
            }
            Command::CopyArray(copy) => Self::Other(Box::new(Command::CopyArray(copy))),
            Command::Fill { to, pattern } => Self::Fill { to, pattern: pattern.into() },
            Command::Replay(executable) => {
                let it = downcast::<CudaExecutable>(executable)?;
                Self::Replay { executable: it.executable, _share: it.unsent_replays.clone() }
            }
            Command::Captured(_) => bail!(Unsupported, "a captured call runs only in a graph"),
        })
    }

    /// # Safety
    /// As `Queue::enqueue` for the command that this was made of, with the context bound.
    unsafe fn send(&self, context: &Context, driver: &Driver, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let send = |command: &Command<'_>| queue::send(context, driver, stream, command);
            match self {
                Self::Launch(launch) => launch.send(driver, stream),
                &Self::Copy { from, to } => send(&Command::Copy { from, to }),
                Self::Other(command) => send(command),
                Self::Fill { to, pattern } => send(&Command::Fill { to: *to, pattern }),
                Self::Replay { executable, .. } => {
                    call!(driver, cuGraphLaunch(executable.0, stream))
                }
            }
        }
    }
}

impl KeptLaunch {
    fn new(launch: &Launch<'_>) -> Result<Self> {
        let function = ptr::from_ref(downcast::<CudaFunction>(launch.function)?).cast_mut();
        let (mut values, mut ends) = (Vec::new(), Vec::with_capacity(launch.arguments.len()));
        for argument in launch.arguments {
            match argument {
                RawArgument::Value(bytes) => values.extend_from_slice(bytes),
                other => values.extend(launch::address_in(other).to_ne_bytes()),
            }
            ends.push(values.len());
        }
        let Launch { blocks, threads, shared_bytes, cooperative, cluster, .. } = *launch;
        let function = Handle(function);
        Ok(Self { function, blocks, threads, shared_bytes, cooperative, cluster, values, ends })
    }

    /// # Safety
    /// As [`KeptCommand::send`].
    unsafe fn send(&self, driver: &Driver, stream: CUstream) -> Result<()> {
        let starts = std::iter::once(&0).chain(&self.ends);
        let value = |(&start, &end)| RawArgument::Value(&self.values[start..end]);
        let arguments: Vec<_> = starts.zip(&self.ends).map(value).collect();
        let launch = Launch {
            // SAFETY: a command's function stays valid until the command is complete.
            function: unsafe { &*self.function.0 },
            blocks: self.blocks,
            threads: self.threads,
            shared_bytes: self.shared_bytes,
            cooperative: self.cooperative,
            early_start: None,
            cluster: self.cluster,
            range: None,
            arguments: &arguments,
            extra: &[],
        };
        // SAFETY: the caller's promise.
        unsafe { launch::enqueue(driver, stream, &launch) }
    }
}
