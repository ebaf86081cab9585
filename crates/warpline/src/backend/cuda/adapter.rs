//! Listing CUDA devices, which needs no context, and making further contexts on them.

use std::ffi::c_void;

use warpline_compile::nvidia::Target;
use warpline_compile::{Language, nvidia};
use warpline_sys::bindings::cuda::{
    CUcontext, CUctx_st, CUdevice, CUdevice_attribute as Attribute,
};
use warpline_types::{LibraryStatus, Result, Version};

use super::device::CudaDevice;
use super::driver::{Driver, Handle, call, query, text_in};
use super::{ContextFlags, info};
use crate::hal::{Adapter, Backend, CompileMode};
use crate::{DeviceId, DeviceKind, DeviceSummary};

pub(in crate::backend) fn adapters() -> Result<Vec<Box<dyn Adapter>>> {
    let driver = Driver::get()?;
    // SAFETY: the driver is initialised.
    let count: i32 = unsafe { query!(driver, cuDeviceGetCount(_)) }?;
    let listed: Vec<Result<CudaAdapter>> =
        (0..count).map(|ordinal| CudaAdapter::new(driver, ordinal)).collect();
    // One device that does not answer must not hide the others.
    match &listed[..] {
        [Err(error), ..] if listed.iter().all(Result::is_err) => Err(error.clone()),
        _ => Ok(listed.into_iter().flatten().map(|adapter| Box::new(adapter) as _).collect()),
    }
}

/// The driver, and the compilers for it and its oldest device.
pub(in crate::backend) fn libraries() -> Vec<LibraryStatus> {
    let driver = Driver::get();
    let status = LibraryStatus::new("CUDA driver", driver.clone().map(|it| it.path.clone()));
    let mut all = vec![driver.iter().fold(status, |status, it| status.with_version(it.version))];
    let devices = adapters().unwrap_or_default();
    let oldest = devices.iter().filter_map(|it| it.nvidia_target()).min_by_key(|it| it.capability);
    all.extend(nvidia::libraries(oldest));
    all
}

#[derive(Clone)]
pub(crate) struct CudaAdapter {
    pub(super) driver: &'static Driver,
    pub(super) device: CUdevice,
    pub summary: DeviceSummary,
    /// The context to open, if not the primary one.
    pub(super) context: Option<Handle<CUctx_st>>,
}

impl CudaAdapter {
    fn new(driver: &'static Driver, ordinal: i32) -> Result<Self> {
        let mut name = [0u8; 256];
        // SAFETY: the ordinal is in range, and the name's buffer has the length that is passed.
        let (device, memory_bytes): (CUdevice, usize) = unsafe {
            let device = query!(driver, cuDeviceGet(_, ordinal))?;
            call!(driver, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            (device, query!(driver, cuDeviceTotalMem_v2(_, device))?)
        };
        let get = |attribute| attribute_of(driver, device, attribute);
        let summary = DeviceSummary {
            id: DeviceId::Cuda(ordinal as usize),
            name: text_in(&name),
            vendor: "NVIDIA".to_owned(),
            kind: DeviceKind::Gpu,
            version: Version::new(
                get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u16,
                get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u16,
            ),
            memory_bytes: memory_bytes as u64,
            max_buffer_bytes: memory_bytes as u64,
            compute_units: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            max_block_threads: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_block_size: [
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            max_grid_size: [
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            max_shared_bytes: get(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )?
            .max(get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
            features: info::features(driver, device),
            driver_version: Some(driver.version.to_string()),
            uuid: info::uuid(driver, device),
            pci_address: info::pci_address(driver, device),
        };
        Ok(Self { driver, device, summary, context: None })
    }

    pub(super) fn attribute(&self, attribute: Attribute) -> Result<usize> {
        attribute_of(self.driver, self.device, attribute)
    }

    /// What `cuMemAllocPitch` pads a row to, in bytes.
    pub fn pitch_alignment(&self) -> Result<usize> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)
    }

    /// A new context, which is current on no thread.
    pub fn create_context(&self, flags: ContextFlags) -> Result<*mut c_void> {
        let driver = self.driver;
        if flags.synchronous_copies {
            driver.require(Version::new(12, 1), "`synchronous_copies`")?;
        }
        // SAFETY: the device came from the driver. The new context is on top of this thread's
        // stack, and is destroyed only if nobody gets to see it.
        unsafe {
            let raw: CUcontext = query!(driver, cuCtxCreate_v2(_, flags.to_raw(), self.device))?;
            query!(driver, cuCtxPopCurrent_v2(_))
                .map(|_: CUcontext| raw.cast())
                .inspect_err(|_| _ = self.destroy_context(raw.cast()))
        }
    }

    /// # Safety
    /// It came from `create_context`, and nothing uses it now or later.
    pub unsafe fn destroy_context(&self, raw: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.driver, cuCtxDestroy_v2(raw.cast())) }
    }

    /// The same GPU, to be opened in another context than the primary one.
    ///
    /// # Safety
    /// That is a context of this GPU, which lives until the opened device's is closed.
    pub unsafe fn in_context(&self, raw: *mut c_void) -> Self {
        Self { context: Some(Handle(raw.cast())), ..self.clone() }
    }

    pub fn target(&self) -> Target {
        let (capability, driver) = (self.summary.version, self.driver.version);
        if self.driver.is_stand_in {
            Target::simulated(capability)
        } else {
            Target { capability, driver }
        }
    }
}

fn attribute_of(driver: &Driver, device: CUdevice, attribute: Attribute) -> Result<usize> {
    // SAFETY: the device came from the driver, which refuses an attribute that it does not know.
    let value: i32 = unsafe { query!(driver, cuDeviceGetAttribute(_, attribute, device)) }?;
    Ok(value.max(0) as usize)
}

impl Adapter for CudaAdapter {
    fn summary(&self) -> &DeviceSummary {
        &self.summary
    }

    fn accepts(&self, language: Language, _mode: CompileMode) -> Result<()> {
        nvidia::accepts(language, self.target())
    }

    fn nvidia_target(&self) -> Option<Target> {
        Some(self.target())
    }

    fn info(&self, query: crate::identity::Query) -> Result<Vec<u8>> {
        info::answer(self.driver, self.device, query)
    }

    fn open(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(CudaDevice::open(self)?))
    }
}
