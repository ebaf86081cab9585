//! What a compiled module and the runtime share. `prelude/warpline/abi.h` has the same layouts and
//! numbers.

use std::ffi::{c_char, c_void};

/// The name of the one [`Module`] that a shared object exports.
pub(super) const MODULE_SYMBOL: &str = "__warpline_module";

/// What a thread asks of the scheduler. It passes a mask, a value and a detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(dead_code, reason = "kernels construct the variants")]
pub(super) enum Request {
    /// The value is a predicate, and the detail a line. Answers with the count of true ones.
    Barrier,
    GridBarrier,
    /// Like `Shuffle`, for a tile of several warps. The mask is the tile's size.
    TileShuffle,
    Exit,
    Yield,
    WarpSync,
    /// Answers with the value of the lane that the detail names.
    Shuffle,
    /// This and `Match` answer with a set of lanes, below the set of those that took part.
    Ballot,
    Match,
    /// The value is a line. Answers with the lanes that wait there once no lane can run.
    ActiveMask,
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The value points at an [`Assertion`]. For this and `Trap`, the detail is the thread's rank.
    Assert,
    Trap,
    DivideByZero,
    /// The value is an index, and the detail points at the name of the array's type.
    ArrayBounds,
    /// The value is an address, and the detail the alignment that it lacks.
    Misaligned,
    /// The value is the count, and the detail the width that it is not below.
    Shift,
    /// The value is a `double`'s bits, and the detail points at the name of the integer type.
    Conversion,
    Subnormal,
    StackOverflow,
    /// A call through a pointer that is null, or nearly so.
    BadCall,
    /// The value is the size. Answers with the address, or 0.
    Allocate,
    /// The value is the address.
    Free,
    /// A checked kernel has run for a while.
    Tick,
}

/// What a checked kernel is about to do to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(dead_code, reason = "kernels construct the variants")]
pub(super) enum Access {
    Read,
    Write,
    VolatileRead,
    VolatileWrite,
    AtomicLoad,
    /// An atomic change that is none of the next two.
    Update,
    /// A compare-and-swap.
    Swap,
    Exchange,
    Fence,
    /// It closes a group of asynchronous copies.
    Commit,
    /// It waits for all such groups but as many of the latest as the address says.
    Await,
}

/// One thread of a block.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Fiber {
    pub stack: usize,
    pub resume: usize,
    pub frame: usize,
    /// The ring of live threads, in the order of their ranks.
    pub next: *mut Fiber,
    pub previous: *mut Fiber,
    pub index: [u32; 3],
    /// In checked mode, how many of the loops that it is in are waiting for memory to change.
    pub watching: u16,
    /// In checked mode, the flags below for the atomic or the fence that it is at.
    pub ordering: u8,
    /// In checked mode, whether its writes are asynchronous.
    pub is_copying: bool,
    /// The answer to its last request.
    pub value: u64,
}

impl Fiber {
    pub const IN_BLOCK: u8 = 1;
    pub const ACQUIRES: u8 = 2;
    pub const RELEASES: u8 = 4;

    pub const IDLE: Self = Self {
        stack: 0,
        resume: 0,
        frame: 0,
        next: std::ptr::null_mut(),
        previous: std::ptr::null_mut(),
        index: [0; 3],
        watching: 0,
        ordering: 0,
        is_copying: false,
        value: 0,
    };
}

/// The block that a processor thread is running.
#[repr(C)]
pub(super) struct Block {
    /// Switching here returns from [`Module::run`].
    pub home: Fiber,
    /// The fiber that is calling the runtime.
    pub current: *mut Fiber,
    /// Not 0 while barriers and exits have to go through the scheduler.
    pub scheduled: u32,
    pub index: [u32; 3],
    pub size: [u32; 3],
    pub grid: [u32; 3],
    /// How many blocks along x a kernel without fibers runs in one go.
    pub count: u32,
    pub arguments: *const *const u8,
    pub dynamic_shared: usize,
    pub dynamic_shared_bytes: u32,
    pub cooperative: u32,
    /// Where the `__shared__` variables of fixed size start.
    pub static_shared: usize,
    pub static_shared_bytes: usize,
    /// The memory of the fibers' stacks.
    pub stacks: usize,
    pub stacks_bytes: usize,
    /// Takes a mask, a value, a detail and the caller's address. Gives the fiber to run next.
    pub request: unsafe extern "C" fn(*mut Block, Request, u32, u64, u64, usize) -> *mut Fiber,
    /// Takes an address, a size and the caller's address. Tells whether the access may happen.
    pub access: unsafe extern "C" fn(*mut Block, Access, usize, usize, usize) -> bool,
    /// Plain accesses to the worker's own variables, such as `threadIdx`, that need no second call. Each
    /// is an address with its size in the top byte, at the index of its word.
    pub own: [u64; 256],
}

#[repr(C)]
pub(super) struct Assertion {
    pub condition: *const c_char,
    pub file: *const c_char,
    pub line: u32,
}

#[repr(C)]
pub(super) struct Kernel {
    pub symbol: *const c_char,
    /// Why it cannot run, or null.
    pub refusal: *const c_char,
    /// Where a fiber starts.
    pub start: *const c_void,
    /// The function whose name holds the signature. Being here keeps it from being dropped.
    pub probe: *const c_void,
    pub static_shared_bytes: u32,
    /// From `__launch_bounds__`, or 0.
    pub max_threads: u32,
    /// Whether each thread needs a fiber of its own.
    pub fibers: bool,
    pub prints: bool,
}

#[repr(C)]
pub(super) struct Module {
    /// Switches to a fiber, and returns when one switches home.
    pub run: unsafe extern "C" fn(*mut Block, *mut Fiber),
    /// The address of `__warpline_anchor` on the calling thread.
    pub thread_storage: unsafe extern "C" fn() -> usize,
    pub kernels: *const Kernel,
    pub count: usize,
}
