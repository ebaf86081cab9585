//! The one error type: a kind to match on, and a message that says what was asked, what was
//! found and what to do.

use std::fmt;
use std::sync::Arc;

use crate::KernelFault;

/// The result of a warpline call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A library, compiler or device is not on this machine.
    Unavailable,
    /// The device cannot do what was asked.
    Unsupported,
    /// A range, length, name or other input is malformed.
    InvalidInput,
    /// A launch's arguments do not fit the kernel's signature.
    InvalidArgument,
    /// A grid, block or shared-memory size is past a limit.
    InvalidGrid,
    /// Memory or a kernel belongs to another device.
    WrongDevice,
    /// A module has no kernel or global of that name.
    NotFound,
    /// The compiler refused the source. The message holds its log.
    Compile,
    /// The device, the host or the pool's limit has no room.
    OutOfMemory,
    /// The memory or stream is in a use that excludes this one, such as a live host guard.
    Busy,
    /// One launch or host task failed. The stream and the device remain usable.
    TaskFailed,
    /// The device met a fatal fault. Every later call on it names this first fault.
    DeviceFault,
    /// The process is a forked child, or is exiting.
    ProcessState,
    /// A file could not be read or written.
    Io,
    /// A peer process is absent, dead or too late, or the link to it is broken.
    Communication,
    /// Any other refusal by a driver. [`Error::driver_code`] has its status.
    Driver,
}

/// An error from warpline. Cloning is cheap.
///
/// ```
/// use warpline::{DeviceId, ErrorKind};
///
/// let error = "gpu".parse::<DeviceId>().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidInput);
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    driver_code: Option<i32>,
    faults: Vec<KernelFault>,
}

impl Error {
    /// Makes an error, for libraries that build on warpline.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (message, faults) = (message.into(), Vec::new());
        Self(Arc::new(Details { kind, message, driver_code: None, faults }))
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status that the driver returned, known to warpline or not, if a driver refused.
    pub fn driver_code(&self) -> Option<i32> {
        self.0.driver_code
    }

    /// Attaches the status that a driver or vendor library returned.
    #[must_use]
    pub fn with_driver_code(mut self, code: i32) -> Self {
        Arc::make_mut(&mut self.0).driver_code = Some(code);
        self
    }

    /// What a kernel did wrong and where, if the CPU device caught it. Of several faults, this is the
    /// first.
    pub fn kernel_fault(&self) -> Option<&KernelFault> {
        self.0.faults.first()
    }

    /// Each distinct fault that failed the launch, with errors before warnings.
    pub fn kernel_faults(&self) -> &[KernelFault] {
        &self.0.faults
    }

    #[doc(hidden)]
    pub fn of_faults(faults: Vec<KernelFault>) -> Self {
        let lines: Vec<_> = faults.iter().map(KernelFault::to_string).collect();
        Self::new(ErrorKind::TaskFailed, lines.join("\n")).with_kernel_faults(faults)
    }

    #[doc(hidden)]
    pub fn with_kernel_faults(mut self, faults: Vec<KernelFault>) -> Self {
        Arc::make_mut(&mut self.0).faults = faults;
        self
    }

    /// Puts `subject: ` before the message.
    #[cold]
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{subject}: {}", details.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `unwrap` and `main` print this form, and a compiler's log must stay readable in it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{:?}]", self.0.message, self.0.kind)
    }
}

impl std::error::Error for Error {}

/// An error of the kind [`ErrorKind::Io`], so that `?` takes files and devices in one function.
///
/// ```
/// use warpline::{ErrorKind, Result};
///
/// fn read() -> Result<Vec<u8>> {
///     Ok(std::fs::read("no such file")?)
/// }
/// assert_eq!(read().unwrap_err().kind(), ErrorKind::Io);
/// ```
impl From<std::io::Error> for Error {
    #[cold]
    fn from(error: std::io::Error) -> Self {
        // One of ours that a reader or writer has wrapped keeps its kind.
        error.downcast().unwrap_or_else(|error| Self::new(ErrorKind::Io, error.to_string()))
    }
}

/// `error!(Kind, "format", ..)` makes an [`Error`].
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+))
    };
}

/// `bail!(Kind, "format", ..)` returns an [`Error`].
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error!($($arguments)+))
    };
}
