//! What the CPU device caught a kernel doing, for tests and tools that need more than the message.

use std::fmt;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $name:literal,)*) => {
        /// What a kernel did wrong.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum FaultKind {
            $($(#[$doc])* $kind,)*
        }

        impl FaultKind {
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),*];

            /// What reports and suppressions call it, such as `out-of-bounds`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

kinds! {
    /// An access outside a view, a variable, an array or a block from `malloc`.
    OutOfBounds "out-of-bounds",
    /// A write through a read-only view, or to a constant.
    ReadOnly "read-only",
    /// An access at an address that its type does not allow.
    Misaligned "misaligned",
    /// The use of a value that was never written.
    Uninitialized "uninitialized",
    /// Two threads used the same bytes with nothing to order them, and one wrote.
    Race "race",
    /// A barrier or warp operation that only some of the threads that it needs reach.
    Divergence "divergence",
    /// An integer division or remainder by zero, or one whose quotient overflows.
    DivisionByZero "division",
    /// A failed `assert`, or `__trap()`.
    Assertion "assertion",
    /// A shift by a negative count, or by the type's width or more.
    Shift "shift",
    /// An implicit conversion to an integer that is out of range, and differs from a GPU's.
    Conversion "conversion",
    /// A subnormal `double` in a module built with `--ftz=true` or `--use_fast_math`.
    Subnormal "subnormal",
    /// The use of memory that has been freed, or of a variable whose function has returned. Also a
    /// `free` of what `malloc` has not handed out.
    Freed "freed",
    /// The use of a value from a lane that took no part in a shuffle.
    AbsentLane "absent-lane",
    /// A call through a pointer that is not to a function with those parameters.
    BadCall "bad-call",
    /// Calls that are nested too deeply, or need too much local memory.
    StackOverflow "stack-overflow",
    /// Every thread that is left waits, or polls memory that no longer changes.
    Deadlock "deadlock",
    /// No block ended within the [time limit](crate::Checker::with_time_limit).
    Timeout "timeout",
    /// Two streams, or two branches of a graph, used the same bytes with nothing to order them, and one
    /// wrote. Only `warpline check` finds this and the kinds below.
    StreamRace "stream-race",
    /// The host used pinned or managed memory before it had waited for work that uses it too.
    HostRace "host-race",
    /// A copy or a fill that leaves its allocation, or whose direction does not fit its pointers.
    BadCopy "bad-copy",
    /// The host followed a pointer to a device's memory.
    DevicePointer "device-pointer",
    /// Memory that was never freed.
    Leak "leak",
    /// A launch failed, and the program never asked.
    UnreadError "unread-error",
}

/// One thread at one line of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FaultSite {
    /// The source's name or a header's path, and the line there. On the C++ engine outside checked
    /// mode, only an `assert` has one.
    pub location: Option<(String, u32)>,
    /// The thread's `blockIdx`.
    pub block: [u32; 3],
    /// Its `threadIdx`.
    pub thread: [u32; 3],
    /// What the thread did there.
    pub label: String,
    /// In checked mode, the text of that line.
    pub text: Option<String>,
}

/// The facts behind an error from [`Error::kernel_fault`](crate::Error::kernel_fault).
///
/// ```
/// fn is_race(error: &warpline::Error) -> bool {
///     error.kernel_fault().is_some_and(|fault| fault.kind == warpline::FaultKind::Race)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelFault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// The thread that made the fault.
    pub site: FaultSite,
    /// The earlier access of a race, a thread that waits elsewhere, or where a bad value came from.
    pub other: Option<FaultSite>,
    /// Which of the kernel's parameters the memory belongs to, counted from 0.
    pub argument: Option<usize>,
    /// The element of that argument or of an array. In a variable of unknown type, the byte.
    pub index: Option<i64>,
    /// Whether it only fails a launch whose checker is [strict](crate::Checker::strict).
    pub is_warning: bool,
    /// The whole report in one line.
    pub message: String,
    /// How such a fault is usually mended.
    pub hint: Option<&'static str>,
}

impl FaultSite {
    #[doc(hidden)]
    pub fn new(
        location: Option<(String, u32)>,
        block: [u32; 3],
        thread: [u32; 3],
        label: String,
    ) -> Self {
        Self { location, block, thread, label, text: None }
    }
}

impl KernelFault {
    /// An error with nothing else known of it yet.
    #[doc(hidden)]
    pub fn new(kind: FaultKind, kernel: String, site: FaultSite, message: String) -> Self {
        let (other, argument, index, hint) = (None, None, None, None);
        Self { kind, kernel, site, other, argument, index, is_warning: false, message, hint }
    }

    pub(crate) fn sites(&self) -> impl Iterator<Item = &FaultSite> {
        [&self.site].into_iter().chain(&self.other)
    }
}

impl fmt::Display for KernelFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_warning { "warning: " } else { "" }, self.message)
    }
}
