//! What a back end implements. A back end translates and nothing more: validation, pooling,
//! ordering and caching happen above these traits, so it trusts what it is given and reports only
//! what a caller could not foresee.
//!
//! Rules for every back end:
//! - Any method may be called from any thread. Each binds its own context.
//! - No panics. A failure after which the device is unusable has the kind `DeviceFault`; a lack
//!   of memory has `OutOfMemory`.
//! - An [`Adapter`] and a [`Backend`] live until the process ends. Other objects release their
//!   driver resources in `Drop`, which the runtime runs only when the work that uses them is
//!   complete, and never in a forked child or during exit.

mod array;
mod command;
mod gl;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use array::{ArrayCopy, ArrayPlace, Arrays, CopyEnd, RawArray, RawObject, Texels};
pub(crate) use command::{
    Command, Launch, PackedLaunch, Pitched, RawArgument, RawMemory, Region, WorkRange,
};
pub use gl::GlTarget;
pub(crate) use gl::{GlContents, GlObject};

use warpline_compile::nvidia::Target;
use warpline_compile::{Binary, Entry, Language, Source};
use warpline_types::{Checker, CpuEngine, Error, ErrorKind, Result, bail, error};

use crate::identity::DeviceSummary;

/// A device that has been found but need not be open.
pub(crate) trait Adapter: Any + Send + Sync {
    fn summary(&self) -> &DeviceSummary;

    /// Whether the device takes this language: `Unsupported` if it never does, `Unavailable` if
    /// its compiler is missing.
    fn accepts(&self, language: Language, mode: CompileMode) -> Result<()>;

    /// What the device needs of NVIDIA's compilers, if it runs their code.
    fn nvidia_target(&self) -> Option<Target> {
        None
    }

    /// The driver's bytes for one query, or `Unsupported`.
    fn info(&self, query: crate::identity::Query) -> Result<Vec<u8>>;

    /// Creates the context. Called until it first succeeds.
    fn open(&self) -> Result<Box<dyn Backend>>;
}

/// How a device's memory behaves.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryModel {
    /// Transfers cross a bus, and are faster from pinned memory than from ordinary memory.
    pub discrete: bool,
    /// Two queues may not use one allocation at once if either writes, even in disjoint ranges.
    pub orders_whole_allocations: bool,
    /// Kernels can follow only the addresses that [`Backend::expose`] has been told of.
    pub checks_addresses: bool,
}

/// Where an allocation lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Device,
    /// Host memory that copies reach asynchronously.
    Pinned,
}

/// How to compile, beyond what the source says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CompileMode {
    /// Instrument the kernels to report bad accesses and races. Only the CPU can.
    pub checked: bool,
    /// The program's choice among the CPU's engines.
    pub engine: Option<CpuEngine>,
}

/// An open device.
pub(crate) trait Backend: Any + Send + Sync {
    fn memory_model(&self) -> MemoryModel;

    /// Whether a launch can fail and leave the device usable.
    fn launches_fail(&self) -> bool {
        false
    }

    /// The size of the allocations that small blocks of device memory share, where many small ones
    /// cost the driver too much. It is a power of two. Only for memory whose ranges are ordered
    /// separately.
    fn slab_bytes(&self) -> Option<usize> {
        None
    }

    /// The bytes of device memory that are free now, where the driver tells.
    fn free_bytes(&self) -> Option<u64>;

    /// Allocates `bytes` (never 0), aligned to at least 128, zeroed and ready for any queue.
    fn allocate(&self, space: Space, bytes: usize) -> Result<RawMemory>;

    /// After an error the memory has leaked.
    ///
    /// # Safety
    /// `memory` came from `allocate` with this space and size, and no work uses it.
    unsafe fn free(&self, space: Space, memory: RawMemory, bytes: usize) -> Result<()>;

    /// Lets kernels reach memory through raw pointers, for as long as the result lives.
    ///
    /// # Safety
    /// The memory is this device's, and outlives the result.
    unsafe fn expose(&self, _range: Range<usize>) -> Option<Box<dyn Any + Send + Sync>> {
        None
    }

    /// The host may write this memory, at these addresses of its own, without any command.
    fn note_host_writes(&self, _range: Range<usize>) {}

    fn arrays(&self) -> &dyn Arrays;

    /// Registers one of OpenGL's images, or without a target one of its buffers.
    ///
    /// # Safety
    /// While the result lives, the object keeps its storage, and its context is current.
    unsafe fn share_gl(&self, _name: u32, _target: Option<GlTarget>) -> Result<Box<dyn GlObject>> {
        Err(warpline_types::error!(Unsupported, "only CUDA and OpenCL devices share with OpenGL"))
    }

    /// How it works with other devices of its back end, if it can without the host.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }

    /// A new in-order queue, which tells `report` of launches that fail without harming the device.
    fn new_queue(&self, report: Reporter) -> Result<Arc<dyn Queue>>;

    /// Whether each queue is a thread of its own, on which users' code may run and block.
    fn runs_tasks(&self) -> bool {
        false
    }

    /// An event that has not been recorded yet.
    fn new_event(&self, timed: bool) -> Result<Box<dyn Event>>;

    /// The engine that `compile` would use.
    fn engine(&self, _language: Language, _mode: CompileMode) -> Result<CpuEngine> {
        bail!(Unsupported, "only the CPU device has engines")
    }

    /// Everything besides the source and its includes that decides what `compile` returns:
    /// compiler, version, target, preludes. It is part of the cache key, so it must be quick.
    fn compiler_identity(&self, language: Language, mode: CompileMode) -> Result<String>;

    /// Compiles a source that the adapter accepts. None of the source's code runs.
    fn compile(&self, source: &Source, mode: CompileMode) -> Result<Binary>;

    /// Loads what `compile` returned under the same identity, perhaps in another process. Each
    /// program has its own globals.
    fn load(&self, binary: &Binary, mode: CompileMode) -> Result<Box<dyn Program>>;

    /// Builds a driver graph, or returns `None` to have the runtime replay the commands itself.
    ///
    /// # Safety
    /// As [`Queue::enqueue`], for every replay.
    unsafe fn build_graph(&self, _nodes: &[GraphNode<'_>]) -> Result<Option<Box<dyn Executable>>> {
        Ok(None)
    }

    /// Records what `call` enqueues on a private stream, for [`Command::Captured`].
    fn capture(&self, _call: &mut dyn FnMut(RawQueue)) -> Result<Box<dyn Any + Send + Sync>> {
        bail!(Unsupported, "only CUDA devices can record `submit_raw` in a graph")
    }
}

/// Copies and waits between the devices of one back end. Each queue is this device's own.
pub(crate) trait Peers {
    /// Whether `other` is such a device.
    fn include(&self, other: &dyn Backend) -> bool;

    /// An event for the queue's work so far, which a peer can [`wait`](Self::wait) for.
    fn record(&self, queue: &dyn Queue) -> Result<Box<dyn Any>>;

    /// Makes later work wait for a peer's event, which may be dropped as soon as this returns.
    fn wait(&self, queue: &dyn Queue, event: &dyn Any) -> Result<()>;

    /// Enqueues a copy between regions of one size, each given with its device.
    ///
    /// # Safety
    /// They are disjoint, and stay valid and free of conflicting work until the copy completes.
    unsafe fn copy(
        &self,
        queue: &dyn Queue,
        from: (&dyn Backend, Region),
        to: (&dyn Backend, Region),
    ) -> Result<()>;
}

/// Where a queue tells of commands that fail after `enqueue` has taken them.
pub(crate) trait Report: Send + Sync {
    /// Takes the ticket of a [`Command`] and its error, before later events complete.
    fn failed(&self, ticket: u64, error: Error);

    /// Unless [`Backend::launches_fail`], only commands that are enqueued and carried out while the
    /// result lives may fail in this way.
    fn may_fail(&self) -> Box<dyn Send>;
}

pub(crate) type Reporter = Box<dyn Report>;

/// For a back end's own queue, whose commands never fail later.
impl Report for () {
    fn failed(&self, _: u64, _: Error) {}

    fn may_fail(&self) -> Box<dyn Send> {
        Box::new(())
    }
}

/// A driver's own handle to a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RawQueue {
    Cuda(*mut std::ffi::c_void),
    OpenCl(*mut std::ffi::c_void),
    Cpu,
}

/// Runs commands in order. The runtime serialises all calls on one queue except `synchronize`.
pub(crate) trait Queue: Any + Send + Sync {
    /// For checked mode: from here on in the queue, nothing has written a new buffer.
    fn note_allocation(&self, _region: Region) -> Result<()> {
        Ok(())
    }

    /// Enqueues a command without waiting for earlier ones. On an error, nothing of the command
    /// runs after a later event or `synchronize` has completed.
    ///
    /// # Safety
    /// The command passed validation. Its memory and functions belong to this device and stay
    /// valid until it completes; the slices in it are only valid during this call.
    unsafe fn enqueue(&self, command: &Command<'_>, ticket: u64) -> Result<()>;

    /// As `enqueue`, for a driver that takes the launch as it is. After `None` nothing has
    /// happened, and the launch comes again as a command.
    ///
    /// # Safety
    /// As `enqueue`.
    unsafe fn enqueue_packed(&self, _launch: &PackedLaunch<'_>) -> Option<Result<()>> {
        None
    }

    /// Makes `event` stand for all work enqueued so far, and sees that this work will start with
    /// no further call. An event is recorded again only after it has completed.
    fn record(&self, event: &mut dyn Event) -> Result<()>;

    /// Makes later work wait for a recorded event of this device. The event may be dropped, or
    /// recorded again once complete, as soon as this returns.
    fn wait(&self, event: &dyn Event) -> Result<()>;

    /// Makes later work wait until the host drops the gate. Not for a queue that
    /// [runs tasks](Backend::runs_tasks).
    fn gate(&self) -> Result<Box<dyn Gate>> {
        Err(warpline_types::error!(Unsupported, "this device's queues have no gates"))
    }

    /// Calls `task` in its turn. Only for a queue that [runs tasks](Backend::runs_tasks).
    fn call(&self, _task: Box<dyn FnOnce() + Send>) -> Result<()> {
        Err(warpline_types::error!(Unsupported, "this device's queues run no tasks"))
    }

    /// Blocks until all work enqueued before the call is complete.
    fn synchronize(&self) -> Result<()>;

    /// After `synchronize` has failed and the device has been given up: waits for whatever the
    /// driver still runs, with the one call that needs no resources. Only a dead device fails that.
    fn drain(&self) {}

    /// Runs `call` with the context bound. The CPU has no handle to give, so it drains first.
    fn with_raw(&self, call: &mut dyn FnMut(RawQueue)) -> Result<()>;
}

/// A point in a queue.
pub(crate) trait Event: Any + Send + Sync {
    fn is_complete(&self) -> Result<bool>;

    fn synchronize(&self) -> Result<()>;

    /// The time since `start`, or zero if that came later. Both are timed and complete.
    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration>;
}

/// A point where a queue stands still for a host task. Dropping it lets the queue go on.
pub(crate) trait Gate: Send {
    /// Blocks until the work before the gate is complete and visible to the host. A back end that
    /// has to poll gives up when `abandoned` returns true. A wait that fails is [`fatal`].
    fn wait_until_reached(&self, abandoned: &dyn Fn() -> bool) -> Result<()>;
}

/// A loaded [`Binary`].
pub(crate) trait Program: Any + Send + Sync {
    /// The function is dropped before its program.
    fn function(&self, entry: &Entry) -> Result<Box<dyn Function>>;

    /// A `__device__` or `__constant__` variable by its name in the source, or `NotFound`.
    fn global(&self, name: &str) -> Result<Global>;

    /// Whether a kernel may write a variable that outlives its launch. The runtime then runs the
    /// program's launches one after another. In doubt the answer is yes.
    fn writes_variables(&self) -> bool;

    /// For one that was loaded in checked mode, before any other call: where its findings go.
    fn report_to(&mut self, _checker: &Checker, _source: &Source) {}

    /// For one that was compiled, before it is used: what it was made from.
    fn note_source(&mut self, _source: &Source) {}

    /// What runs it, on the CPU device.
    fn engine(&self) -> Option<CpuEngine> {
        None
    }
}

/// A variable of a [`Program`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Global {
    pub memory: RawMemory,
    pub bytes: usize,
    /// Kernels are known only to read it.
    pub constant: bool,
}

/// A kernel that can be launched.
pub(crate) trait Function: Any + Send + Sync {
    fn limits(&self) -> FunctionLimits;

    fn range_limits(&self) -> RangeLimits {
        RangeLimits {
            offset_end: Err("only OpenCL devices have offsets"),
            short_blocks: Err("only OpenCL devices have blocks of different sizes"),
        }
    }

    /// How many blocks of this size and dynamic shared memory the device runs at once.
    fn max_cooperative_blocks(&self, _threads: usize, _shared_bytes: usize) -> Result<usize> {
        bail!(Unsupported, "this device has no cooperative launches")
    }

    /// How many blocks of this size and dynamic shared memory a cluster can have.
    fn max_cluster_blocks(&self, _threads: [usize; 3], _shared_bytes: usize) -> Result<usize> {
        bail!(Unsupported, "this device has no clusters")
    }

    /// How many such clusters the device runs at once.
    fn max_active_clusters(
        &self,
        _cluster: [u8; 3],
        _threads: [usize; 3],
        _shared_bytes: usize,
    ) -> Result<usize> {
        bail!(Unsupported, "this device has no clusters")
    }
}

/// What one kernel allows on its device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FunctionLimits {
    pub max_block_threads: usize,
    /// The block size to use when the caller leaves the choice.
    pub preferred_block_threads: usize,
    /// The only block size that the kernel takes, if it names one.
    pub required_block_size: Option<[usize; 3]>,
    pub static_shared_bytes: usize,
    /// It cannot be launched without clusters.
    pub needs_cluster: bool,
    /// The only cluster size that it takes, if it names one.
    pub required_cluster_size: Option<[usize; 3]>,
}

/// Which [`WorkRange`]s a kernel can run. Each `Err` tells the user why it cannot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RangeLimits {
    /// The most that an axis's offset and threads may add up to.
    pub offset_end: Result<usize, &'static str>,
    /// Whether the last block along an axis may be smaller than the others.
    pub short_blocks: Result<(), &'static str>,
}

/// One command of a graph, and the earlier nodes that it waits for.
pub(crate) struct GraphNode<'a> {
    pub command: Command<'a>,
    pub after: &'a [usize],
}

/// A driver's graph, for [`Command::Replay`].
pub(crate) trait Executable: Any + Send + Sync {
    /// Changes the operands of one node for later replays. On an error the graph is built anew.
    ///
    /// # Safety
    /// As [`Backend::build_graph`].
    unsafe fn update(&mut self, node: usize, command: &Command<'_>) -> Result<()>;
}

/// Makes a fatal fault of a failed wait, after which nobody knows what the device still touches.
#[cold]
pub(crate) fn fatal(awaited: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::DeviceFault => error,
        _ => error!(DeviceFault, "{awaited} could not be waited for: {error}"),
    }
}

/// Recovers a back end's own type from one of the trait objects above.
#[inline]
pub(crate) fn downcast<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(foreign_object)
}

/// As [`downcast`], for an exclusive borrow.
#[inline]
pub(crate) fn downcast_mut<T: Any>(object: &mut dyn Any) -> Result<&mut T> {
    object.downcast_mut().ok_or_else(foreign_object)
}

#[cold]
fn foreign_object() -> Error {
    error!(WrongDevice, "the object belongs to another back end")
}
