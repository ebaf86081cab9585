//! A device's context, and making it current for the length of a call.

use std::ops::Deref;

use super::adapter::CudaAdapter;
use super::driver::{Driver, Handle, call, query};
use super::gate::FlagPool;
use super::sys::{CUcontext, CUctx_st, CUdevice_attribute as Attribute};
use crate::error::Result;

pub(super) struct Context {
    pub adapter: CudaAdapter,
    pub handle: Handle<CUctx_st>,
    /// The most shared memory of a block whose kernel has not opted in to more.
    pub default_shared_bytes: usize,
    pub max_pitch: usize,
    pub flags: FlagPool,
}

impl Context {
    /// Retains the primary context until the process ends.
    pub fn primary(adapter: &CudaAdapter) -> Result<&'static Self> {
        let default_shared_bytes =
            adapter.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        let max_pitch = adapter.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH)?;
        // SAFETY: the device came from the driver.
        let handle =
            Handle(unsafe { query!(adapter.driver, cuDevicePrimaryCtxRetain(_, adapter.device)) }?);
        let (adapter, flags) = (adapter.clone(), FlagPool::default());
        Ok(Box::leak(Box::new(Self { adapter, handle, default_shared_bytes, max_pitch, flags })))
    }

    /// Makes the context current. Another that was current comes back afterwards; if there was
    /// none, this one stays, so that the thread's next call finds it.
    #[inline]
    pub fn bind(&self) -> Result<Bound> {
        let driver = self.adapter.driver;
        // SAFETY: the context is retained for good.
        unsafe {
            let current: CUcontext = query!(driver, cuCtxGetCurrent(_))?;
            if current == self.handle.0 {
                return Ok(Bound { driver, foreign: std::ptr::null_mut() });
            }
            call!(driver, cuCtxSetCurrent(self.handle.0))?;
            Ok(Bound { driver, foreign: current })
        }
    }

    /// Runs the call of a destructor, which has nobody to tell of a failure, and so tries again.
    pub fn release(&self, call: impl Fn(&Driver) -> Result<()>) {
        let _ = crate::device::insist(|| call(&*self.bind()?));
    }
}

/// The driver, on a thread where the context is current.
pub(super) struct Bound {
    driver: &'static Driver,
    foreign: CUcontext,
}

impl Deref for Bound {
    type Target = Driver;

    #[inline]
    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Drop for Bound {
    #[inline]
    fn drop(&mut self) {
        if !self.foreign.is_null() {
            // SAFETY: it was current on this thread a moment ago.
            let _ = unsafe { call!(self.driver, cuCtxSetCurrent(self.foreign)) };
        }
    }
}
