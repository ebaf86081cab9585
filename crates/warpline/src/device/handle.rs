//! The public handle to an open device.

use std::fmt;
use std::sync::{Arc, LazyLock};

use warpline_types::{Checker, Error, Result, bail};

use super::selection;
use crate::hal::{CompileMode, Space};
use crate::runtime::DeviceState;
use crate::{CpuEngine, Language};
use crate::{
    DeviceId, DeviceSummary, Element, MemoryPool, Module, PinnedBuffer, Source, Stream, Version,
    WriteGuard,
};

/// An open CUDA, OpenCL or CPU device.
///
/// Opening the same id twice gives handles to the same device, which compare equal and share
/// memory. A device stays open until the process ends.
///
/// ```
/// use warpline::Device;
///
/// let device = Device::best()?;
/// println!("using {device}");
/// for reason in device.passed_over() {
///     println!("passed over {reason}");
/// }
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    pub(crate) state: &'static DeviceState,
    pub(crate) mode: CompileMode,
    /// The one that the program has given. In checked mode without one, the process's counts.
    checker: Option<Checker>,
    passed_over: Option<Arc<[Error]>>,
}

impl Device {
    /// Every device of this machine: CUDA's, then OpenCL's, then the CPU. None is opened.
    pub fn list() -> Vec<DeviceSummary> {
        selection::all().map(|listed| listed.adapter.summary().clone()).collect()
    }

    /// For each API with no device in [`list`](Self::list), the reason and how to get one.
    pub fn unavailable() -> Vec<Error> {
        selection::unavailable()
    }

    /// Opens a device by its id.
    ///
    /// # Errors
    /// If the device or its driver is missing, or it has met a fatal fault. With `WARPLINE_CHECK=1`,
    /// for any device but the CPU.
    pub fn open(id: DeviceId) -> Result<Self> {
        selection::allow(id)?;
        selection::find(id)?.open().map(Self::from_state)
    }

    /// Opens a CUDA device, else an OpenCL GPU, else the CPU. The variable `WARPLINE_DEVICE`
    /// (`cuda:0`, `opencl:1`, `cpu`) overrides the choice, and `WARPLINE_CHECK=1` chooses the CPU.
    ///
    /// # Errors
    /// If `WARPLINE_DEVICE` names a device that cannot be opened.
    pub fn best() -> Result<Self> {
        selection::best(None).map(Self::from_choice)
    }

    /// As [`best`](Self::best), among the devices that can compile `source`. OpenCL devices that
    /// are not GPUs come last.
    ///
    /// # Errors
    /// If there is none. The message gives the reason for each device.
    pub fn best_for(source: &Source) -> Result<Self> {
        selection::best(Some(&source.0)).map(Self::from_choice)
    }

    pub(crate) fn from_state(state: &'static DeviceState) -> Self {
        Self { state, mode: selection::usual_mode(state.adapter), checker: None, passed_over: None }
    }

    fn from_choice((state, reasons): (&'static DeviceState, Vec<Error>)) -> Self {
        Self { passed_over: Some(reasons.into()), ..Self::from_state(state) }
    }

    /// Why [`best`](Self::best) or [`best_for`](Self::best_for) did not choose another device.
    pub fn passed_over(&self) -> &[Error] {
        self.passed_over.as_deref().unwrap_or_default()
    }

    /// The id that opens this device.
    pub fn id(&self) -> DeviceId {
        self.state.summary.id
    }

    /// Its name, size and limits.
    pub fn summary(&self) -> &DeviceSummary {
        self.state.summary
    }

    /// A handle to the same device whose [`compile`](Self::compile) builds kernels that report
    /// bad accesses and races, or does not. `WARPLINE_CHECK=1` makes that the CPU's default.
    ///
    /// # Errors
    /// If checks are asked of a device other than the CPU.
    pub fn with_checks(&self, checked: bool) -> Result<Self> {
        if checked && self.id() != DeviceId::Cpu {
            bail!(Unsupported, "{self} has no checked mode: run the kernel on `cpu` to check it");
        }
        Ok(Self { mode: CompileMode { checked, ..self.mode }, ..self.clone() })
    }

    /// As [`with_checks(true)`](Self::with_checks), with settings and a log of the program's own.
    ///
    /// # Errors
    /// If this is not the CPU.
    pub fn with_checker(&self, checker: &Checker) -> Result<Self> {
        Ok(Self { checker: Some(checker.clone()), ..self.with_checks(true)? })
    }

    /// In checked mode, where the findings of the kernels that this handle compiles go. Unless
    /// [`with_checker`](Self::with_checker) gave one, that is one [from the
    /// environment](Checker::from_env) that the whole process shares.
    ///
    /// # Errors
    /// Those of [`Checker::from_env`].
    pub fn checker(&self) -> Result<Option<Checker>> {
        static SHARED: LazyLock<Result<Checker>> = LazyLock::new(Checker::from_env);
        self.is_checked()
            .then(|| self.checker.clone().map_or_else(|| SHARED.clone(), Ok))
            .transpose()
    }

    /// Whether the kernels that this handle compiles are [checked](Self::with_checks).
    pub fn is_checked(&self) -> bool {
        self.mode.checked
    }

    /// A handle to the CPU device whose [`compile`](Self::compile) uses this engine for CUDA C++ and
    /// portable sources, whatever `WARPLINE_CPU_ENGINE` says. PTX always gets its own engine.
    ///
    /// ```
    /// use warpline::{CpuEngine, Device, DeviceId, Source};
    ///
    /// let device = Device::open(DeviceId::Cpu)?.with_engine(CpuEngine::Cxx)?;
    /// let module = device.compile(Source::cuda("__global__ void idle() {}"))?;
    /// assert_eq!(module.engine(), Some(CpuEngine::Cxx));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this is another device.
    pub fn with_engine(&self, engine: CpuEngine) -> Result<Self> {
        if self.id() != DeviceId::Cpu {
            bail!(Unsupported, "{self} has no engines to choose from: only `cpu` has");
        }
        Ok(Self { mode: CompileMode { engine: Some(engine), ..self.mode }, ..self.clone() })
    }

    /// The engine that this handle to the CPU device would use for a source in `language`.
    ///
    /// # Errors
    /// If this is another device, or no engine can run that language here.
    pub fn engine_for(&self, language: Language) -> Result<CpuEngine> {
        self.state.backend.engine(language, self.mode)
    }

    /// Creates a stream.
    ///
    /// # Errors
    /// If the driver refuses.
    pub fn new_stream(&self) -> Result<Stream> {
        Stream::new(self)
    }

    /// Compiles and loads a source, through the disk cache. None of its code runs.
    ///
    /// # Errors
    /// If this device cannot run the source's language, or with the compiler's log.
    pub fn compile(&self, source: Source) -> Result<Module> {
        self.state.health.check()?;
        let Source(source) = source;
        let chosen = selection::check_source(self.state.adapter, &source, self.mode)?;
        source.validate()?;
        Module::compile(self, &chosen)
    }

    /// Allocates pinned host memory. Its contents are unspecified but initialised.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn alloc_pinned<T: Element>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        PinnedBuffer::allocate(self.state, len)
    }

    /// Allocates pinned host memory that holds a copy of `values`.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn copy_to_pinned<T: Element>(&self, values: &[T]) -> Result<PinnedBuffer<T>> {
        let pinned = self.alloc_pinned(values.len())?;
        WriteGuard::discarding(pinned.span())?.copy_from_slice(values);
        Ok(pinned)
    }

    /// The pool that this device's buffers come from.
    pub fn pool(&self) -> MemoryPool {
        MemoryPool::new(self.state, Space::Device)
    }

    /// The pool that this device's pinned buffers and transfer staging come from.
    pub fn pinned_pool(&self) -> MemoryPool {
        MemoryPool::new(self.state, Space::Pinned)
    }

    /// Waits for the work that has been submitted to any stream of this device, dropped ones too.
    ///
    /// # Errors
    /// As [`Stream::synchronize`], for each of them.
    pub fn synchronize(&self) -> Result<()> {
        self.state.health.check()?;
        let marks: Vec<_> = self.state.timelines().into_iter().map(|t| t.latest()).collect();
        marks.iter().try_for_each(|mark| mark.wait())?;
        self.state.health.ledger.after_all(marks.iter().map(|mark| (mark.stream(), mark.number)))
    }
}

impl DeviceId {
    /// The device's [`DeviceSummary::version`]. The device is not opened.
    ///
    /// # Errors
    /// If the device or its driver is missing.
    pub fn version(self) -> Result<Version> {
        Ok(selection::find(self)?.adapter.summary().version)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.state.is(other.state)
    }
}

impl Eq for Device {}

impl std::hash::Hash for Device {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self.state, hasher);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.summary.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
