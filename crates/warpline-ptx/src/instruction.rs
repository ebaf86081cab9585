//! Decoded instructions.
//!
//! These are simpler than those of the text. A guard has become a branch, every constant and special
//! register is a [`Register`], and one line of text may have become several instructions.

use crate::matrix::{Product, Transfer};
use crate::operation::{Number, Operation};
use crate::types::Space;
use crate::{mbarrier, texture, warp};

/// An index into [`Function::registers`](crate::Function::registers).
pub type Register = u32;

/// What is known of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterKind {
    /// Whether it has 64 bits. All others have 32, and of a narrower type the upper bits mean
    /// nothing. A predicate is 0 or 1.
    pub is_wide: bool,
    /// Where its value comes from.
    pub origin: Origin,
}

/// Where a register's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Instructions write it.
    Written,
    /// It always has this value.
    Constant(u64),
    /// It is set when its function is entered.
    Special(Special),
}

/// A value that depends on the launch, the thread or the call. A number is an axis, unless it says
/// otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "most are the special registers of these names")]
pub enum Special {
    ThreadIndex(usize),
    BlockSize(usize),
    BlockIndex(usize),
    GridSize(usize),
    ClusterIndex(usize),
    Clusters(usize),
    IndexInCluster(usize),
    ClusterSize(usize),
    RankInCluster,
    BlocksInCluster,
    HasClusters,
    Lane,
    Warp,
    Processor,
    Processors,
    LaunchNumber,
    DynamicSharedBytes,
    SharedBytes,
    /// The shared address of this offset in the thread's own block.
    Shared(u32),
    /// The shared address of the dynamic shared memory.
    DynamicShared,
    /// The local address of this offset in the function's frame.
    Local(u32),
    /// The address of one of the module's variables in its own space, and its generic address.
    Variable(u64, u64),
    /// The generic address of the kernel's parameters.
    Parameters,
    ParameterBytes,
    /// The address of the two words that a cooperative grid's barrier uses, or 0.
    GridWorkspace,
}

/// Where an instruction comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    /// Its line in the PTX.
    pub line: u32,
    /// The number of the source's file and the line there, if the PTX tells.
    pub source: Option<(u32, u32)>,
    /// Whether that is there, and is not a library's.
    pub is_users: bool,
}

/// One step of a thread.
pub struct Instruction {
    /// What it does.
    pub action: Action,
    /// What it reads, in the order that its action gives.
    pub inputs: Vec<Register>,
    /// What it writes. Each is written in full.
    pub outputs: Vec<Register>,
    /// Where it comes from.
    pub site: Site,
}

/// The threads for which an atomic access or a fence counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Those of its own block.
    Block,
    /// Those of its own cluster.
    Cluster,
    /// All, and perhaps the host's too.
    Grid,
}

/// How an atomic access or a fence orders its thread's other accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ordering {
    /// For whom.
    pub scope: Scope,
    /// Whether the later ones come after what others have released.
    pub acquires: bool,
    /// Whether the earlier ones come before what follows another's acquiring.
    pub releases: bool,
}

impl Ordering {
    /// An access that is atomic for all threads, and orders nothing.
    pub const RELAXED: Self = Self { scope: Scope::Grid, acquires: false, releases: false };
}

/// Asynchronous work that a thread collects in groups, and waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// `cp.async`.
    Copies,
    /// The reading side of bulk copies to global memory.
    BulkReads,
    /// Their writing side.
    BulkWrites,
    /// What `wgmma` reads from shared memory.
    Products,
}

/// A load or a store of one element for each of its registers.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The memory.
    pub space: Space,
    /// What is added to the address.
    pub offset: i64,
    /// The size of each element: 1, 2, 4 or 8. Only the last has wide registers.
    pub element_bytes: usize,
    /// Whether other threads may use the same bytes at the same time.
    pub is_strong: bool,
    /// If it is atomic. Any other strong access is `volatile`, or passes by the caches.
    pub ordering: Option<Ordering>,
}

impl Access {
    /// One that is not strong.
    pub fn plain(space: Space, offset: i64, element_bytes: usize) -> Self {
        Self { space, offset, element_bytes, is_strong: false, ordering: None }
    }
}

/// What an atomic change does with the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It combines it with an operand.
    Combine,
    /// It replaces it.
    Exchange,
    /// It replaces it if it is the one expected.
    Swap,
}

/// Gives what an atomic operation stores. It takes the old value, two operands, and whether the
/// memory is global.
pub type Update = Box<dyn Fn(u128, u128, u128, bool) -> u128 + Send + Sync>;

/// An atomic change of one element.
pub struct Atomic {
    /// The memory.
    pub space: Space,
    /// The element's size, from 2 to 16.
    pub bytes: usize,
    /// The change.
    pub update: Update,
    /// For a common one, its type and the same as a [formula](Operation::formula). The old value is
    /// `a`, and `is_global` is there too.
    pub formula: Option<(Number, &'static str)>,
    /// What kind of change that is.
    pub change: Change,
    /// See [`Ordering`].
    pub ordering: Ordering,
}

/// A part of a frame's local memory that holds an argument or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Where it starts: at a multiple of 4.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
}

/// What a call calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// An index into [`Kernel::functions`](crate::Kernel::functions).
    Function(usize),
    /// The function whose address is the input.
    Indirect,
    /// `vprintf`.
    Print,
    /// `__assertfail`.
    FailAssertion,
    /// `malloc`, or `__nv_aligned_device_malloc` with its second argument.
    Allocate,
    /// `free`.
    Free,
    /// `__warpline_bad_index`, which checked mode puts into sources. It takes an index that is out of
    /// bounds, and the array's length.
    BadIndex,
}

/// A call.
pub struct Call {
    /// What it calls.
    pub callee: Callee,
    /// Where the caller has put the arguments.
    pub arguments: Vec<Slot>,
    /// Where it wants the results.
    pub results: Vec<Slot>,
}

/// What a thread does at a block's barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// It goes on at once.
    Arrive,
    /// It waits.
    Wait,
    /// It waits, and gets the number of threads whose third input is true.
    Count,
}

/// A copy of whole 16-byte units between global and shared memory, which is complete at once.
///
/// The inputs are the destination, the source, the size, an `mbarrier` and a mask of blocks; with a
/// tensor map, the global address is that of the map, the size is unused, and coordinates follow.
pub struct BulkCopy {
    /// The destination's memory.
    pub to: Space,
    /// The source's memory.
    pub from: Space,
    /// Whether the global side is a tensor map.
    pub is_tensor: bool,
    /// Whether it tells the `mbarrier`.
    pub signals: bool,
    /// Whether it goes to each block of the mask.
    pub multicasts: bool,
    /// How it combines the elements, if it does not overwrite them.
    pub reduction: Option<Reduction>,
}

/// How a [`BulkCopy`] combines elements.
pub enum Reduction {
    /// The instruction names their type.
    Typed(Atomic),
    /// The tensor map does. This has an entry for each of its types that allows the operation.
    ByElement(Vec<Option<Atomic>>),
}

/// What an instruction does. Targets are indices of instructions.
#[repr(u8)]
pub enum Action {
    /// The output is a function of the inputs.
    Compute(Operation),
    /// Reads from the input's address.
    Load(Access),
    /// Writes the later inputs to the first one's address.
    Store(Access),
    /// The inputs are the address and two operands, and the output, if there is one, is the old
    /// value. With 16 bytes, each value is two registers.
    Atomic(Atomic),
    /// Orders the thread's accesses.
    Fence(Ordering),
    /// Closes a group of the thread's asynchronous work.
    Commit(Channel),
    /// Waits for all such groups but so many of the latest. Each is complete at once, so only a
    /// checker has anything to do for this, for `Commit` and for `Entrust`.
    Await(Channel, usize),
    /// Makes the `mbarrier` at the input's address wait for the thread's copies so far.
    Entrust(Space),
    /// Copies so many bytes from global to shared memory. The inputs are the destination, the source
    /// and the bytes to read; the rest are zeros.
    Copy(usize),
    /// See [`BulkCopy`].
    BulkCopy(Box<BulkCopy>),
    /// The inputs are the address of an `mbarrier` and a number.
    MemoryBarrier(Space, mbarrier::Step),
    /// The output is the time in nanoseconds.
    Clock,
    /// A hint that the thread is waiting for others.
    Sleep,
    /// Takes the stack's top, a size and an alignment. Gives the new memory and the new top.
    Allocate,

    /// Goes on elsewhere.
    Jump(usize),
    /// Goes to the first target if the input is true, and else to the second.
    Branch([usize; 2]),
    /// Goes to the target that the input counts to.
    Switch(Vec<usize>),
    /// See [`Call`].
    Call(Box<Call>),
    /// Leaves the function. In the kernel itself, that is `Exit`.
    Return,
    /// Ends the thread.
    Exit,
    /// Fails the launch.
    Trap,

    /// The first two inputs are the barrier's number, and the threads that it expects or 0 for all.
    Barrier(Barrier),
    /// Arrives at the cluster's barrier.
    ClusterArrive,
    /// Waits until all threads of the cluster have arrived.
    ClusterWait,
    /// The output is the set of the warp's lanes that run this together.
    ActiveMask,
    /// The first input is the set of lanes that take part.
    Exchange(warp::Exchange),
    /// A product of matrices, by a whole warp.
    Product(Box<Product>),
    /// A whole warp moves a matrix.
    Transfer(Box<Transfer>),

    /// The first input is a texture or surface object.
    Image(texture::Request),
}

impl Action {
    /// The instructions that may come next, if that is not simply the next one.
    pub fn targets(&mut self) -> Option<&mut [usize]> {
        match self {
            Self::Jump(target) => Some(std::slice::from_mut(target)),
            Self::Branch(targets) => Some(targets),
            Self::Switch(targets) => Some(targets),
            Self::Return | Self::Exit | Self::Trap => Some(&mut []),
            _ => None,
        }
    }

    /// Whether other threads may run before this is complete.
    pub fn may_wait(&self) -> bool {
        matches!(
            self,
            Self::Call(_)
                | Self::Barrier(_)
                | Self::ClusterWait
                | Self::Exchange(_)
                | Self::Product(_)
                | Self::Transfer(_)
        )
    }
}
