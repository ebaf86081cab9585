//! What the tests share.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use warpline::cuda::{Condition, Context, ContextFlags, Flag};
use warpline::{
    Device, DeviceSlice, DeviceSliceMut, Grid, Kernel, KernelParameters, Module, Result, Source,
    Stream,
};

pub use crate::common::*;

pub const PATIENCE: Duration = Duration::from_secs(20);

/// Long enough, in microseconds, for work that ignores a kernel to overtake it.
pub const SLOW: u32 = 100_000;

/// Each test has a process of its own, as most of them stall a stream or count what is allocated.
pub fn on_cuda(test: impl Fn(&Device) -> Result<()>) {
    if is_child() {
        // A stream that never moves again must fail the test, and not keep the GPU.
        std::thread::spawn(|| {
            std::thread::sleep(2 * PATIENCE);
            std::process::abort()
        });
    }
    alone_on_devices("a CUDA device", is_cuda, test);
}

/// Ends a test that cannot run here.
pub fn skipped(reason: impl std::fmt::Display) -> Result<()> {
    skip(reason);
    Ok(())
}

pub fn second_context(device: &Device) -> Result<Context> {
    Context::new(device.id(), ContextFlags::new())
}

/// `kernels.cu`, loaded.
pub struct Kernels {
    pub module: Module,
    idle: Kernel,
    add: Kernel,
}

impl Kernels {
    pub fn on(device: &Device) -> Result<Self> {
        let module = device.compile(Source::cuda(include_str!("kernels.cu")))?;
        Ok(Self { idle: module.kernel("idle")?, add: module.kernel("add")?, module })
    }

    /// Keeps the stream busy for a while.
    pub fn delay(&self, stream: &Stream) -> Result<()> {
        launch(stream, &self.idle, Grid::blocks(1, 1), SLOW)
    }

    /// `to += from`, after a pause.
    pub fn add(
        &self,
        stream: &Stream,
        from: impl DeviceSlice<Element = u32>,
        mut to: impl DeviceSliceMut<Element = u32>,
        pause: u32,
    ) -> Result<()> {
        let len = from.len().min(to.len());
        launch(stream, &self.add, Grid::covering(len), (&from, &mut to, len, pause))
    }
}

pub fn launch(
    stream: &Stream,
    kernel: &Kernel,
    grid: Grid,
    arguments: impl KernelParameters,
) -> Result<()> {
    // SAFETY: each test gives its kernel as many elements as the threads touch.
    unsafe { stream.launch(kernel, grid, arguments) }
}

/// Stops a stream until it is dropped.
pub struct Stall(Flag);

pub fn stall(stream: &Stream) -> Result<Stall> {
    let flag = Flag::new(stream.device())?;
    flag.wait_on(stream, Condition::Equal(1))?;
    Ok(Stall(flag))
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.store(1).unwrap();
    }
}

/// Whether a memory checker serialises the work, so that a stalled stream would stall the host.
pub fn is_sanitized() -> bool {
    let sanitized =
        std::env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("NV_SANITIZER"));
    if sanitized {
        skip("a part needs streams that overlap, or refusals that the checker would report");
    }
    sanitized
}

/// Whether a part that observes how a GPU or its driver works inside has to be left out.
pub fn is_opaque(device: &Device) -> bool {
    if is_simulated(device) {
        skip("a part needs a real GPU");
    }
    is_simulated(device) || is_sanitized()
}

/// An owner, and what tells whether it has been dropped.
pub fn owner() -> (Sender<()>, Dropped) {
    let (owner, receiver) = channel();
    (owner, Dropped(receiver))
}

pub struct Dropped(Receiver<()>);

impl Dropped {
    pub fn within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) == Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    }
}

/// Whether something comes true by itself.
pub fn eventually(mut is_true: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_true()? && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    is_true()
}

/// The driver, as another library in the process has it.
pub static DRIVER: LazyLock<libloading::Library> = LazyLock::new(|| {
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: warpline has loaded it already.
    unsafe { libloading::Library::new(name) }.unwrap()
});

/// Calls a C function that returns a status, and gives that.
macro_rules! status {
    ($library:expr, $name:ident($($argument:expr),*)) => {{
        #[allow(clippy::macro_metavars_in_unsafe)]
        // SAFETY: each test passes arguments of the function's types, and live handles.
        unsafe {
            let function = $library.get::<unsafe extern "C" fn($(crate::support::status!(@ $argument)),*) -> i32>(stringify!($name));
            function.unwrap()($($argument),*)
        }
    }};
    (@ $argument:expr) => { _ };
}

/// Calls the driver directly, and checks that it succeeds.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {
        assert_eq!(crate::support::status!(crate::support::DRIVER, $name($($argument),*)), 0, stringify!($name))
    };
}

pub(crate) use {cu, status};

/// Whether the driver has anything at an address.
pub fn is_allocated(address: u64) -> bool {
    let (mut key, mut kind) = (2u32, 0u32); // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    cu!(cuPointerGetAttributes(1u32, &raw mut key, [&raw mut kind].as_mut_ptr(), address));
    kind != 0
}
