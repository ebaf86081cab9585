//! Capturing streams' work into a graph, and the calls that spoil a capture.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use warpline_sys::sync::Mutex;

use super::context::Context;
use super::graph::Graph;
use super::handles::Object;
use super::stream::{LEGACY, Stream, thread_id};
use super::work::Task;
use crate::code::{Code, Result, require};

const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

thread_local! {
    /// Which captures keep this thread from calls that wait for the device.
    pub static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

static ACTIVE: Mutex<Vec<Arc<Capture>>> = Mutex::new(Vec::new());

pub struct Capture {
    pub graph: Arc<Graph>,
    mode: u32,
    thread: usize,
    /// The one that began it comes first. It is empty after the end.
    streams: Mutex<Vec<Arc<Stream>>>,
    is_spoilt: AtomicBool,
}

/// A stream's part in a capture.
#[derive(Clone)]
pub struct Capturing {
    pub capture: Arc<Capture>,
    /// The nodes that its next one depends on.
    pub after: Vec<usize>,
}

impl Capturing {
    pub fn spoil(&self, code: Code) -> Code {
        self.capture.is_spoilt.store(true, SeqCst);
        code
    }

    pub fn is_spoilt(&self) -> bool {
        self.capture.is_spoilt.load(SeqCst)
    }
}

fn spoil_each(is_hit: impl Fn(&Capture) -> bool) -> Result {
    let active = ACTIVE.lock();
    let hit = active.iter().filter(|capture| is_hit(capture));
    Code::CAPTURE_UNSUPPORTED
        .unless(hit.inspect(|it| it.is_spoilt.store(true, SeqCst)).count() == 0)
}

/// For a call that a graph cannot repeat, and that may wait for the device.
pub fn forbid_unsafe_call() -> Result {
    let mode = MODE.get();
    spoil_each(|it| {
        mode.max(it.mode) < RELAXED && (it.thread == thread_id() || [mode, it.mode] == [GLOBAL; 2])
    })
}

pub fn forbid_in(context: &Context) -> Result {
    spoil_each(|it| it.streams.lock().iter().any(|stream| stream.context.serial == context.serial))
}

impl Stream {
    pub fn is_capturing(&self) -> bool {
        self.capturing.lock().is_some()
    }

    /// Its part in a capture that is still sound.
    pub fn captured_so_far(&self) -> Result<Option<Capturing>> {
        if self.handle == LEGACY && !ACTIVE.lock().is_empty() {
            for partner in self.partners() {
                if let Some(capturing) = &*partner.capturing.lock() {
                    return Err(capturing.spoil(Code::CAPTURE_IMPLICIT));
                }
            }
        }
        let capturing = self.capturing.lock().clone();
        Code::CAPTURE_INVALIDATED.unless(!capturing.as_ref().is_some_and(Capturing::is_spoilt))?;
        Ok(capturing)
    }

    /// Makes a node of a task, or gives it back if no capture is going on.
    pub fn capture(&self, task: Task) -> Result<Option<Task>> {
        let Some(Capturing { capture, after }) = self.captured_so_far()? else {
            return Ok(Some(task));
        };
        let after = vec![capture.graph.add(&after, task)?];
        *self.capturing.lock() = Some(Capturing { capture, after });
        Ok(None)
    }

    pub fn refuse_capture(&self) -> Result {
        self.captured_so_far()?.map_or(Ok(()), |it| Err(it.spoil(Code::CAPTURE_UNSUPPORTED)))
    }

    pub fn refuse_to_wait(&self) -> Result {
        self.refuse_capture().and_then(|()| forbid_unsafe_call())
    }

    /// Captures into a new graph, unless it is given one and some of its nodes.
    pub fn begin_capture(
        self: &Arc<Self>,
        mode: u32,
        into: Option<(Arc<Graph>, Vec<usize>)>,
    ) -> Result {
        require(mode <= RELAXED)?;
        Code::CAPTURE_UNSUPPORTED.unless(self.handle != LEGACY)?;
        Code::ILLEGAL_STATE.unless(!self.is_capturing())?;
        let (graph, after) = into.unwrap_or_else(|| (Graph::create(), Vec::new()));
        let (streams, is_spoilt) = (Mutex::new(vec![Arc::clone(self)]), AtomicBool::new(false));
        let capture = Arc::new(Capture { graph, mode, thread: thread_id(), streams, is_spoilt });
        ACTIVE.lock().push(Arc::clone(&capture));
        *self.capturing.lock() = Some(Capturing { capture, after });
        Ok(())
    }

    /// Waits for an event that was recorded in a capture, and so takes part in that.
    pub fn join_capture(self: &Arc<Self>, other: &Capturing) -> Result {
        require(!other.capture.streams.lock().is_empty())?;
        let mut own = match self.captured_so_far()? {
            _ if self.handle == LEGACY => return Err(other.spoil(Code::CAPTURE_IMPLICIT)),
            Some(own) if Arc::ptr_eq(&own.capture, &other.capture) => own,
            Some(own) => return Err(other.spoil(own.spoil(Code::CAPTURE_MERGE))),
            None => {
                other.capture.streams.lock().push(Arc::clone(self));
                other.clone()
            }
        };
        own.after.extend(&other.after);
        own.after.sort_unstable();
        own.after.dedup();
        *self.capturing.lock() = Some(own);
        Ok(())
    }

    /// Gives the graph's handle.
    pub fn end_capture(self: &Arc<Self>) -> Result<usize> {
        let own = self.capturing.lock().clone().ok_or(Code::ILLEGAL_STATE)?;
        let capture = &own.capture;
        if !capture.streams.lock().first().is_some_and(|first| Arc::ptr_eq(first, self)) {
            return Err(own.spoil(Code::CAPTURE_UNMATCHED));
        }
        ACTIVE.lock().retain(|it| !Arc::ptr_eq(it, capture));
        let streams = std::mem::take(&mut *capture.streams.lock());
        let parts: Vec<_> = streams.iter().filter_map(|it| it.capturing.lock().take()).collect();
        let joined = capture.graph.ancestors(&own.after);
        let ending = || {
            Code::CAPTURE_WRONG_THREAD
                .unless(capture.mode == RELAXED || capture.thread == thread_id())?;
            Code::CAPTURE_INVALIDATED.unless(!own.is_spoilt())?;
            Code::CAPTURE_UNJOINED
                .unless(parts.iter().flat_map(|it| &it.after).all(|it| joined.contains(it)))
        };
        ending().inspect_err(|_| _ = Graph::destroy(capture.graph.handle))?;
        Graph::handles().get(capture.graph.handle).map(|graph| graph.handle)
    }
}
