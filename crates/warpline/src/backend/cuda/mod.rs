//! The CUDA back end: the driver API on each device's primary context, so that other libraries in
//! the process share memory with it. `warpline::cuda` opens further devices on other contexts.

mod adapter;
mod array;
mod backlog;
mod batching;
mod checkpoint;
mod context;
mod device;
mod driver;
mod early;
mod event;
mod external;
mod function;
mod gate;
mod gl;
mod graph;
mod growable;
mod heap;
mod info;
mod ipc;
mod jit;
mod launch;
mod link;
mod listing;
mod managed;
mod memory;
mod peer;
mod pool;
mod program;
mod queue;
mod resource;
mod settings;
mod shared_event;
mod standing;
mod step;
mod transfer;
mod values;
mod watcher;
mod word;

pub(super) use adapter::{adapters, libraries};

// What `warpline::cuda` and `warpline::nccl` build on.
pub(crate) use {
    adapter::CudaAdapter,
    batching::Unbatched,
    checkpoint::RawProcess,
    context::Context,
    device::CudaDevice,
    external::{OsHandle, Semaphore},
    function::CudaFunction,
    gl::gpu_of_gl_context,
    growable::Reservation,
    pool::RawPool,
    program::CudaProgram,
    queue::CudaQueue,
    shared_event::SharedEvent,
    watcher::wake as wake_held_streams,
    word::{Test, Word, WordWait},
};
pub use {
    jit::{JitOptions, LoadCache},
    settings::{CacheConfig, ContextFlags, Limit, Scheduling},
    values::{
        Advice, Condition, Condition64, DriverPoolStatistics, ExternalMemoryKind,
        ExternalSemaphoreKind, FunctionAttributes, ManagedInfo, ProcessState,
    },
};
