//! CUDA events.

use std::time::Duration;

use super::context::Context;
use super::driver::{Driver, Handle, call, query, status};
use super::sys::{CUevent, CUevent_flags_enum as Flags, CUevent_st, CUresult};
use crate::backend::{Event, downcast};
use crate::error::Result;

pub(crate) struct CudaEvent {
    context: &'static Context,
    pub event: Handle<CUevent_st>,
}

impl CudaEvent {
    pub fn new(context: &'static Context, timed: bool) -> Result<Self> {
        let flags = if timed { Flags::CU_EVENT_DEFAULT } else { Flags::CU_EVENT_DISABLE_TIMING };
        let driver = context.bind()?;
        // SAFETY: the context is current.
        Ok(Self { context, event: Handle(unsafe { query!(driver, cuEventCreate(_, flags.0)) }?) })
    }
}

/// # Safety
/// The event is alive.
pub(crate) unsafe fn is_complete(driver: &Driver, event: CUevent) -> Result<bool> {
    // SAFETY: the caller's promise.
    match unsafe { status!(driver, cuEventQuery(event)) }? {
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        status => driver.check("cuEventQuery", status).map(|()| true),
    }
}

impl Event for CudaEvent {
    fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        unsafe { is_complete(&*self.context.bind()?, self.event.0) }
    }

    fn synchronize(&self) -> Result<()> {
        let driver = self.context.bind()?;
        // SAFETY: the event is alive.
        unsafe { call!(driver, cuEventSynchronize(self.event.0)) }
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let (driver, start) = (self.context.bind()?, downcast::<Self>(start)?);
        // SAFETY: both events are alive.
        let milliseconds: f32 =
            unsafe { query!(driver, cuEventElapsedTime(_, start.event.0, self.event.0)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: this is the last use. The driver lets a pending event complete first.
        self.context.release(|driver| unsafe { call!(driver, cuEventDestroy_v2(self.event.0)) });
    }
}
