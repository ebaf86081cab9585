//! What has gone wrong on a device: its first fatal fault, and the failed launches and host tasks
//! that nobody has been told of yet.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result, error};
use crate::process;
use crate::sync::Mutex;

pub(crate) struct Health {
    device: String,
    fault: OnceLock<Error>,
    has_failures: AtomicBool,
    /// At most one for each stream: its first.
    failures: Mutex<Vec<Failure>>,
}

struct Failure {
    stream: usize,
    number: u64,
    error: Error,
    later: usize,
    /// The other streams that have been told.
    told: Vec<usize>,
}

impl Failure {
    fn to_error(&self) -> Error {
        match self.later {
            0 => self.error.clone(),
            later => self.error.clone().about(format_args!("first of {} failures", later + 1)),
        }
    }
}

impl Health {
    pub fn new(device: String) -> Self {
        Self {
            device,
            fault: OnceLock::new(),
            has_failures: AtomicBool::new(false),
            failures: Mutex::default(),
        }
    }

    /// Whether the device may be called.
    #[inline]
    pub fn check(&self) -> Result<()> {
        process::check()?;
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }

    /// Passes on a back end's result, and remembers the first fatal fault.
    #[inline]
    pub fn note<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.note_error(error))
    }

    #[cold]
    fn note_error(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::DeviceFault {
            return error;
        }
        let subject = format_args!("{} is unusable after a fatal fault", self.device).to_string();
        self.fault.get_or_init(|| error.about(subject)).clone()
    }

    /// Refuses every later call, as the device's context is gone.
    pub fn close(&self) {
        self.fault.get_or_init(|| error!(Unavailable, "{} has been closed", self.device));
    }

    /// Makes a back-end call if the device may be called.
    #[inline]
    pub fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        self.note(call())
    }

    /// Records that submission `number` of a stream failed.
    pub fn report(&self, stream: usize, number: u64, error: Error) {
        let error = self.note_error(error);
        let mut failures = self.failures.lock();
        match failures.iter_mut().find(|failure| failure.stream == stream) {
            Some(first) => first.later += 1,
            None => failures.push(Failure { stream, number, error, later: 0, told: Vec::new() }),
        }
        self.has_failures.store(true, Ordering::Release);
    }

    #[inline]
    pub fn has_failures(&self) -> bool {
        self.has_failures.load(Ordering::Acquire)
    }

    pub fn has_failure_on(&self, stream: usize) -> bool {
        self.failures.lock().iter().any(|failure| failure.stream == stream)
    }

    /// Tells `stream` of a failure in its own work up to `number`, or in the work of others that
    /// it has `waited` for. A failure is forgotten once its own stream has been told.
    pub fn take_failure(&self, stream: usize, number: u64, waited: &[u64]) -> Result<()> {
        let mut failures = self.failures.lock();
        if let Some(own) = failures.iter().position(|f| f.stream == stream && f.number <= number) {
            let error = failures.remove(own).to_error();
            self.has_failures.store(!failures.is_empty(), Ordering::Release);
            return Err(error);
        }
        for failure in failures.iter_mut().filter(|failure| !failure.told.contains(&stream)) {
            if waited.get(failure.stream).is_some_and(|&waited| waited >= failure.number) {
                failure.told.push(stream);
                return Err(failure.to_error().about("on a stream that this one waited for"));
            }
        }
        Ok(())
    }
}
