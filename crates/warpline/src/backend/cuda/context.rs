//! A device's context, and making it current for the length of a call.
//!
//! A primary context lasts until the process ends. Any other can be closed, so it counts the calls
//! and the objects that need it, and is never left current on a thread.

use std::ffi::c_void;
use std::ops::Deref;
use std::time::{Duration, Instant};

use warpline_sys::bindings::cuda::{
    CUcontext, CUctx_st, CUdevice, CUdevice_attribute as Attribute,
};
use warpline_sys::sync::Mutex;
use warpline_types::{Result, bail};

use super::adapter::CudaAdapter;
use super::driver::{Driver, Handle, call, query};
use super::gate::WordPool;
use super::heap::Heap;
use super::standing::Standing;
use crate::pacing::Backoff;
use crate::{DeviceId, Version};

/// How long `close` waits for other threads to leave the driver.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Context {
    pub adapter: CudaAdapter,
    pub(super) handle: Handle<CUctx_st>,
    /// The handle of a primary context. For another, a value that no context has.
    lasting: usize,
    /// The most shared memory of a block whose kernel has not opted in to more.
    pub(super) default_shared_bytes: usize,
    pub(super) max_pitch: usize,
    /// Whether its graphs have edges for `Launch::early_start`.
    pub(super) starts_kernels_early: bool,
    pub(super) words: WordPool,
    pub(super) standing: Standing,
    pub(super) heap: Heap,
    users: Mutex<Users>,
}

#[derive(Default)]
struct Users {
    calls: usize,
    /// Allocations, gates, and whatever else must not be taken from under its owner.
    objects: usize,
    closed: bool,
}

impl Context {
    /// Opens the adapter's context, or else retains the primary one until the process ends.
    pub(super) fn open(adapter: &CudaAdapter) -> Result<&'static Self> {
        let default_shared_bytes =
            adapter.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        let max_pitch = adapter.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH)?;
        let major = adapter.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let starts_kernels_early = major >= 9 && adapter.driver.version >= Version::new(12, 3);
        let (handle, lasting) = match adapter.context {
            Some(handle) => (handle, usize::MAX),
            None => {
                // SAFETY: the device came from the driver.
                let primary: CUcontext =
                    unsafe { query!(adapter.driver, cuDevicePrimaryCtxRetain(_, adapter.device)) }?;
                (Handle(primary), primary.addr())
            }
        };
        Ok(Box::leak(Box::new(Self {
            adapter: adapter.clone(),
            handle,
            lasting,
            default_shared_bytes,
            max_pitch,
            starts_kernels_early,
            words: WordPool::default(),
            standing: Standing::default(),
            heap: Heap::default(),
            users: Mutex::default(),
        })))
    }

    /// The GPU of a context, and whether that GPU's primary context is active.
    ///
    /// # Safety
    /// It is a live context.
    pub unsafe fn locate(raw: *mut c_void) -> Result<(DeviceId, bool)> {
        let (driver, mut active) = (Driver::get()?, 0);
        // SAFETY: the caller's promise, and what was current comes back.
        unsafe {
            let previous = query!(driver, cuCtxGetCurrent(_))?;
            call!(driver, cuCtxSetCurrent(raw.cast()))?;
            let device = query!(driver, cuCtxGetDevice(_));
            let device: CUdevice = call!(driver, cuCtxSetCurrent(previous)).and(device)?;
            call!(driver, cuDevicePrimaryCtxGetState(device, &mut 0, &mut active))?;
            Ok((DeviceId::Cuda(device as usize), active != 0))
        }
    }

    pub fn as_raw(&self) -> *mut c_void {
        self.handle.0.cast()
    }

    /// Waits for all work in it, other libraries' too.
    pub fn synchronize(&self) -> Result<()> {
        let driver = self.bind()?;
        // SAFETY: the context is current.
        unsafe { call!(driver, cuCtxSynchronize()) }
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let driver = self.bind()?;
        // SAFETY: the context is current, and both pointers are to locals.
        unsafe { query!(driver, cuMemGetInfo_v2(_, &mut 0)) }
    }

    pub fn is_primary(&self) -> bool {
        self.adapter.context.is_none()
    }

    /// Makes the context current. What was current comes back afterwards; but a primary context
    /// stays if there was none, so that the thread's next call finds it.
    #[inline]
    pub fn bind(&self) -> Result<Bound<'_>> {
        let driver = self.adapter.driver;
        // SAFETY: the call is allowed at any time.
        let current: CUcontext = unsafe { query!(driver, cuCtxGetCurrent(_)) }?;
        let switched = current.addr() != self.lasting && self.enter(current)?;
        Ok(Bound { driver, switched: switched.then_some(self), previous: current })
    }

    /// Says whether `leave` must follow.
    #[inline(never)]
    fn enter(&self, current: CUcontext) -> Result<bool> {
        if !self.is_primary() {
            let mut users = self.users.lock();
            if users.closed {
                bail!(Unavailable, "{} has been closed", self.adapter.summary);
            }
            users.calls += 1;
        }
        // SAFETY: the context is retained for good, or cannot be closed during a counted call.
        unsafe { call!(self.adapter.driver, cuCtxSetCurrent(self.handle.0)) }
            .inspect_err(|_| self.leave(current))?;
        Ok(!(self.is_primary() && current.is_null()))
    }

    #[inline(never)]
    fn leave(&self, previous: CUcontext) {
        // SAFETY: it was current on this thread a moment ago.
        let _ = unsafe { call!(self.adapter.driver, cuCtxSetCurrent(previous)) };
        if !self.is_primary() {
            self.users.lock().calls -= 1;
        }
    }

    /// Runs the call of a destructor, and says whether it worked. Otherwise the object leaks, as
    /// there is nobody to tell.
    pub(super) fn release(&self, call: impl FnOnce(&Driver) -> Result<()>) -> bool {
        self.bind().and_then(|driver| call(&driver)).is_ok()
    }

    /// Keeps the context, which is bound, from closing until `remove_object`.
    pub(super) fn add_object(&self) {
        self.users.lock().objects += 1;
    }

    pub(super) fn remove_object(&self) {
        self.users.lock().objects -= 1;
    }

    pub fn object_count(&self) -> usize {
        self.users.lock().objects
    }

    /// Makes every later `bind` fail, after which the handle may be destroyed. It succeeds once.
    pub fn close(&self) -> Result<()> {
        let (device, start, mut backoff) = (&self.adapter.summary, Instant::now(), Backoff::new());
        loop {
            match &mut *self.users.lock() {
                Users { closed: true, .. } => bail!(Unavailable, "{device} has been closed"),
                Users { objects: objects @ 1.., .. } => bail!(
                    Busy,
                    "{device} cannot close while its buffers, host tasks or `cuda` objects live, and {objects} still do"
                ),
                Users { calls: 0, closed, .. } => {
                    *closed = true;
                    return Ok(());
                }
                _ if start.elapsed() > CLOSE_GRACE => {
                    bail!(Busy, "{device} cannot close while a call is using it")
                }
                _ => {}
            }
            std::thread::sleep(backoff.next());
        }
    }
}

/// The driver, on a thread where the context is current.
pub(crate) struct Bound<'a> {
    driver: &'static Driver,
    switched: Option<&'a Context>,
    previous: CUcontext,
}

impl Deref for Bound<'_> {
    type Target = Driver;

    #[inline]
    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Drop for Bound<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(context) = self.switched {
            context.leave(self.previous);
        }
    }
}
