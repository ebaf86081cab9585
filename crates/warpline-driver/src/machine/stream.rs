//! Streams. Each has a thread while it has work, and for a moment after.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, PoisonError};
use std::time::Duration;

use warpline_sys::sync::Mutex;

use super::capture::Capturing;
use super::context::Context;
use super::handles::{self, Object, object};
use super::runner::Runner;
use super::schedule::{self, Mark};
use super::work::{Task, Work};
use crate::call;
use crate::code::{Code, Result};
use crate::watch::Clock;

pub const LEGACY: usize = 1;
const PER_THREAD: usize = 2;
pub const NON_BLOCKING: u32 = 1;
/// The highest priority. The lowest is 0.
pub const MOST_URGENT: i32 = -5;

const IDLE_TIME: Duration = Duration::from_millis(200);
/// Host functions run on it, so it is as large as a program's usual one.
const STACK_BYTES: usize = 8 << 20;

pub struct Stream {
    pub handle: usize,
    /// Unlike the handle, it tells default streams apart.
    pub id: usize,
    pub context: Arc<Context>,
    pub flags: u32,
    pub priority: i32,
    pub capturing: Mutex<Option<Capturing>>,
    /// What the program has set, by the numbers of `CUlaunchAttributeID`. None of it matters here.
    pub attributes: Mutex<HashMap<u32, [u8; 64]>>,
    queue: Mutex<Queue>,
    filled: Condvar,
    runner: Mutex<Runner>,
    /// How many of the host's threads wait for it.
    waiters: AtomicUsize,
}

object!(Stream, "stream", INVALID_HANDLE);

struct Command {
    task: Task,
    after: Vec<Arc<Mark>>,
    /// What the host came after when it asked for this.
    host: Clock,
    mark: Arc<Mark>,
}

#[derive(Default)]
struct Queue {
    commands: VecDeque<Command>,
    last: Option<Arc<Mark>>,
    has_thread: bool,
    is_destroyed: bool,
}

/// Those of one context.
#[derive(Default)]
pub struct Streams {
    /// One that has been destroyed stays until the host comes after its work.
    pub all: Vec<Arc<Stream>>,
    /// The legacy stream is under 0, and each thread's own under that thread's id.
    defaults: HashMap<usize, Arc<Stream>>,
}

impl Streams {
    fn add(
        &mut self,
        context: &Arc<Context>,
        handle: usize,
        flags: u32,
        priority: i32,
    ) -> Arc<Stream> {
        self.all.retain(|it| {
            Arc::strong_count(it) > 1 || it.last().is_some_and(|mark| !mark.is_behind_host())
        });
        let (capturing, attributes, queue, filled, runner, waiters) = Default::default();
        let (context, priority) = (Arc::clone(context), priority.clamp(MOST_URGENT, 0));
        let stream = Stream {
            handle,
            id: handles::fresh(),
            context,
            flags,
            priority,
            capturing,
            attributes,
            queue,
            filled,
            runner,
            waiters,
        };
        self.all.push(Arc::new(stream));
        Arc::clone(&self.all[self.all.len() - 1])
    }
}

pub fn thread_id() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl Stream {
    pub fn create(flags: u32, priority: i32) -> Result<usize> {
        crate::code::require(flags <= NON_BLOCKING)?;
        let (context, handle) = (Context::current()?, handles::fresh());
        let stream = context.streams.lock().add(&context, handle, flags, priority);
        Ok(Self::handles().insert(handle, stream))
    }

    /// The one that a handle stands for in the running call.
    pub fn named(handle: usize) -> Result<Arc<Self>> {
        if handle > PER_THREAD {
            let stream = Self::handles().get(handle)?;
            return stream.context.health().map(|()| stream);
        }
        let is_own = handle == PER_THREAD || (handle == 0 && call::CURRENT.get().is_per_thread);
        let (key, handle) = if is_own { (thread_id(), PER_THREAD) } else { (0, LEGACY) };
        let context = Context::current()?;
        let mut streams = context.streams.lock();
        if !streams.defaults.contains_key(&key) {
            let stream = streams.add(&context, handle, 0, 0);
            streams.defaults.insert(key, stream);
        }
        Ok(Arc::clone(&streams.defaults[&key]))
    }

    fn last(&self) -> Option<Arc<Mark>> {
        self.queue.lock().last.clone()
    }

    /// The legacy stream takes turns with all that are not non-blocking.
    pub fn partners(&self) -> Vec<Arc<Self>> {
        let streams = self.context.streams.lock();
        if self.handle == LEGACY {
            streams.all.iter().filter(|it| it.flags == 0 && it.handle != LEGACY).cloned().collect()
        } else {
            streams.defaults.get(&0).filter(|_| self.flags == 0).into_iter().cloned().collect()
        }
    }

    /// Queues work and gives its mark, or adds it to the graph that is being captured.
    pub fn submit(self: &Arc<Self>, work: Work) -> Result<Option<Arc<Mark>>> {
        let Some(task) = self.capture(Task::new(work))? else { return Ok(None) };
        let after = self.partners().iter().filter_map(|partner| partner.last()).collect();
        let (mark, mut queue) = (Arc::new(Mark::default()), self.queue.lock());
        if !queue.has_thread {
            let thread = std::thread::Builder::new().name("warpline-stream".into());
            let stream = Arc::clone(self);
            thread
                .stack_size(STACK_BYTES)
                .spawn(move || stream.serve())
                .map_err(|_| Code::OUT_OF_MEMORY)?;
        }
        queue.commands.push_back(Command {
            task,
            after,
            host: schedule::admit(),
            mark: Arc::clone(&mark),
        });
        (queue.last, queue.has_thread) = (Some(Arc::clone(&mark)), true);
        drop(queue);
        self.filled.notify_one();
        schedule::pace(&mark);
        Ok(Some(mark))
    }

    fn serve(&self) {
        call::IS_IN_STREAM.set(true);
        loop {
            let is_empty = |queue: &mut Queue| queue.commands.is_empty() && !queue.is_destroyed;
            let waited = self.filled.wait_timeout_while(self.queue.lock(), IDLE_TIME, is_empty);
            let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
            let Some(Command { task, after, host, mark }) = queue.commands.pop_front() else {
                queue.has_thread = false;
                return;
            };
            drop(queue);
            let mut runner = self.runner.lock();
            runner.clock.join(&host);
            after.iter().for_each(|mark| runner.clock.join(mark.wait()));
            runner.run(self, task);
            schedule::retire(&mark, &runner.clock);
        }
    }

    /// Its work goes on.
    pub fn destroy(&self) {
        self.queue.lock().is_destroyed = true;
        self.filled.notify_one();
    }

    /// Whether all that is left to do is on this stream, and the host waits for it.
    pub fn is_all_that_runs(&self) -> bool {
        let queued = self.queue.lock().commands.len();
        self.waiters.load(SeqCst) > 0 && schedule::pending() == queued + 1
    }

    /// Waits for its own work, which the host then comes after.
    pub fn wait(&self) {
        self.waiters.fetch_add(1, SeqCst);
        self.last().inspect(|mark| mark.pass());
        self.waiters.fetch_sub(1, SeqCst);
    }

    /// As [`wait`](Self::wait), and tells of a failure.
    pub fn finish(&self) -> Result {
        self.wait();
        self.context.health()
    }

    /// Those whose work must be over for it to count as idle.
    fn members(self: &Arc<Self>) -> Result<Vec<Arc<Self>>> {
        self.refuse_to_wait()?;
        let partners = if self.handle == LEGACY { self.partners() } else { Vec::new() };
        Ok([partners, vec![Arc::clone(self)]].concat())
    }

    pub fn synchronize(self: &Arc<Self>) -> Result {
        self.members()?.iter().for_each(|stream| stream.wait());
        super::pool::trim_all();
        self.context.health()
    }

    pub fn query(self: &Arc<Self>) -> Result {
        let mut marks = self.members()?.into_iter().filter_map(|stream| stream.last());
        Code::NOT_READY.unless(marks.all(|mark| mark.try_pass()))?;
        self.context.health()
    }
}
