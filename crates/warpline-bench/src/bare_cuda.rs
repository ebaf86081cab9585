//! The CUDA driver through plain function pointers: the peer that adds nothing.
//!
//! Handles are integers, so that threads can share them. What is made here lives until the process
//! ends, unless its row frees it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use warpline::{Device, DeviceId, RawStream, Stream};
use warpline_bench::Result;

pub type Handle = usize;

/// Declares a table of a library's functions, each with a method that checks its status.
macro_rules! function_table {
    ($table:ident: $($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $($name: unsafe extern "system" fn($($type),*) -> i32,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            /// # Safety
            /// The library's functions have the declared types.
            unsafe fn load(library: &'static libloading::Library) -> Result<Self> {
                // SAFETY: the caller's promise.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name))?,)* } })
            }

            $(
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    // SAFETY: the caller keeps the rules of the driver's function.
                    match unsafe { (self.$name)($($argument),*) } {
                        0 => Ok(()),
                        status => Err(format!("{} failed with {status}", stringify!($name)).into()),
                    }
                }
            )*
        }
    };
}

pub(crate) use function_table;

function_table! { Cuda:
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuCtxSetCurrent(context: Handle);
    cuStreamCreate(stream: *mut Handle, flags: u32);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    cuStreamBeginCapture_v2(stream: Handle, mode: u32);
    cuStreamEndCapture(stream: Handle, graph: *mut Handle);
    cuEventCreate(event: *mut Handle, flags: u32);
    cuEventRecord(event: Handle, stream: Handle);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemAllocAsync(address: *mut u64, bytes: usize, stream: Handle);
    cuMemFreeAsync(address: u64, stream: Handle);
    cuDeviceGetDefaultMemPool(pool: *mut Handle, device: i32);
    cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: *const u64);
    cuMemHostAlloc(host: *mut *mut u8, bytes: usize, flags: u32);
    cuMemFreeHost(host: *mut u8);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Handle);
    cuModuleLoadData(module: *mut Handle, image: *const c_char);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, x: u32, y: u32, z: u32, a: u32, b: u32, c: u32, shared: u32,
        stream: Handle, parameters: *const *const c_void, extra: usize
    );
    cuLaunchKernelEx(config: *const LaunchConfig, function: Handle, parameters: *const *const c_void, extra: usize);
    cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(executable: Handle, stream: Handle);
}

/// A `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    grid_block_shared: [u32; 7],
    stream: Handle,
    attributes: usize,
    attribute_count: u32,
}

/// Gives what a function stores through its first parameter.
pub fn made<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// The driver, with a device's primary context current and the benchmark's kernels loaded.
pub struct Bare {
    pub cuda: &'static Cuda,
    pub device: i32,
    pub context: Handle,
    module: Handle,
}

/// The benchmark's kernels, compiled without warpline.
pub fn ptx() -> Result<cudarc::nvrtc::Ptx> {
    Ok(cudarc::nvrtc::compile_ptx(crate::rows::KERNELS.replace("__global ", ""))?)
}

impl Bare {
    pub fn open(device: &Device) -> Result<Self> {
        static CUDA: OnceLock<Cuda> = OnceLock::new();
        let DeviceId::Cuda(ordinal) = device.id() else { return Err("not a CUDA device".into()) };
        let image = CString::new(ptx()?.to_src())?;
        // SAFETY: warpline has initialised the driver, and each call gets what the last one made.
        unsafe {
            let library = libloading::Library::new(if cfg!(windows) {
                "nvcuda.dll"
            } else {
                "libcuda.so.1"
            })?;
            let table = Cuda::load(Box::leak(Box::new(library)))?;
            let cuda = CUDA.get_or_init(|| table);
            let device = made(|out| cuda.cuDeviceGet(out, ordinal as i32))?;
            let context = made(|out| cuda.cuDevicePrimaryCtxRetain(out, device))?;
            cuda.cuCtxSetCurrent(context)?;
            Ok(Self {
                cuda,
                device,
                context,
                module: made(|out| cuda.cuModuleLoadData(out, image.as_ptr()))?,
            })
        }
    }

    pub fn function(&self, name: &CStr) -> Result<Handle> {
        // SAFETY: the module is loaded.
        made(|out| unsafe { self.cuda.cuModuleGetFunction(out, self.module, name.as_ptr()) })
    }

    /// A non-blocking stream, as warpline's are.
    pub fn stream(&self) -> Result<BareStream> {
        // SAFETY: the context is current.
        let handle = made(|out| unsafe { self.cuda.cuStreamCreate(out, 1) })?;
        Ok(BareStream { cuda: self.cuda, handle })
    }

    /// The driver's stream under one of warpline's, which goes on owning it.
    pub fn stream_under(&self, stream: &Stream) -> Result<ManuallyDrop<BareStream>> {
        // SAFETY: the closure enqueues nothing.
        match unsafe { stream.submit_raw((), |raw, ()| raw) }? {
            RawStream::Cuda(handle) => {
                Ok(ManuallyDrop::new(BareStream { cuda: self.cuda, handle: handle as Handle }))
            }
            _ => Err("not a CUDA stream".into()),
        }
    }

    /// An event without timing.
    pub fn event(&self) -> Result<Handle> {
        // SAFETY: the context is current.
        made(|out| unsafe { self.cuda.cuEventCreate(out, 2) })
    }

    pub fn alloc(&self, bytes: usize) -> Result<u64> {
        // SAFETY: the context is current.
        made(|out| unsafe { self.cuda.cuMemAlloc_v2(out, bytes) })
    }

    pub fn alloc_pinned(&self, bytes: usize) -> Result<*mut u8> {
        // SAFETY: the context is current, and the memory is new.
        unsafe {
            made(|out| self.cuda.cuMemHostAlloc(out, bytes, 0))
                .inspect(|host: &*mut u8| host.write_bytes(1, bytes))
        }
    }
}

pub struct BareStream {
    cuda: &'static Cuda,
    pub handle: Handle,
}

impl BareStream {
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { self.cuda.cuStreamSynchronize(self.handle) }
    }

    /// Launches a kernel of the form `(float a, const float* x, float* y, int n)`.
    ///
    /// # Safety
    /// Both arrays hold `n` elements.
    #[inline]
    pub unsafe fn launch(&self, function: Handle, arguments: (f32, u64, u64, i32)) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_through::<false>(function, arguments) }
    }

    /// As `launch`, through `cuLaunchKernelEx` if `EX`.
    #[inline]
    pub unsafe fn launch_through<const EX: bool>(
        &self,
        function: Handle,
        (a, x, y, n): (f32, u64, u64, i32),
    ) -> Result<()> {
        let parameters = [
            (&raw const a).cast(),
            (&raw const x).cast(),
            (&raw const y).cast(),
            (&raw const n).cast(),
        ];
        let (blocks, stream) = ((n as u32).div_ceil(256), self.handle);
        let config = LaunchConfig {
            grid_block_shared: [blocks, 1, 1, 256, 1, 1, 0],
            stream,
            attributes: 0,
            attribute_count: 0,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match EX {
                true => self.cuda.cuLaunchKernelEx(&config, function, parameters.as_ptr(), 0),
                false => self.cuda.cuLaunchKernel(
                    function,
                    blocks,
                    1,
                    1,
                    256,
                    1,
                    1,
                    0,
                    stream,
                    parameters.as_ptr(),
                    0,
                ),
            }
        }
    }
}

impl Drop for BareStream {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        let _ = unsafe { self.cuda.cuStreamDestroy_v2(self.handle) };
    }
}
