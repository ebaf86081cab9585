//! OpenCL through plain function pointers, on its own queue in warpline's context.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use warpline::{Device, RawStream};
use warpline_bench::Result;

use crate::bare_cuda::{Handle, function_table, made};

const QUEUE_CONTEXT: u32 = 0x1090;
const QUEUE_DEVICE: u32 = 0x1091;
const MEM_READ_WRITE_COPY_HOST: u64 = 1 | 1 << 5;

const AXPY: &std::ffi::CStr = c"
    __kernel void axpy(float a, __global const float* x, __global float* y, int n) {
        int i = get_global_id(0);
        if (i < n) y[i] += a * x[i];
    }";

function_table! { OpenCl:
    clGetCommandQueueInfo(queue: Handle, key: u32, bytes: usize, value: *mut Handle, written: usize);
    clBuildProgram(program: Handle, count: u32, devices: *const Handle, options: usize, notify: usize, data: usize);
    clSetKernelArg(kernel: Handle, index: u32, bytes: usize, value: *const c_void);
    clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, axes: u32, offset: *const usize, global: *const usize,
        local: *const usize, waits: u32, wait_list: usize, event: usize
    );
    clFinish(queue: Handle);
}

/// The `axpy` kernel with two buffers of `len` elements.
pub struct BareAxpy {
    opencl: OpenCl,
    queue: Handle,
    kernel: Handle,
    buffers: [Handle; 2],
    len: usize,
}

impl BareAxpy {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        type Status = *mut i32;
        let (stream, ones, status) =
            (device.new_stream()?, vec![1.0f32; len], std::ptr::null_mut());
        // SAFETY: the functions have these types, and each call gets what earlier ones made. One
        // that fails gives null, which the next refuses.
        unsafe {
            let RawStream::OpenCl(theirs) = stream.submit_raw((), |raw, ()| raw)? else {
                return Err("not an OpenCL device".into());
            };
            let name = match std::env::consts::OS {
                "windows" => "OpenCL.dll",
                "macos" => "/System/Library/Frameworks/OpenCL.framework/OpenCL",
                _ => "libOpenCL.so.1",
            };
            let library = &*Box::leak(Box::new(libloading::Library::new(name)?));
            let opencl = OpenCl::load(library)?;
            let new_queue =
                library.get::<unsafe extern "system" fn(Handle, Handle, u64, Status) -> Handle>(
                    "clCreateCommandQueue",
                )?;
            let new_program = library.get::<unsafe extern "system" fn(
                Handle,
                u32,
                *const *const c_char,
                usize,
                Status,
            ) -> Handle>("clCreateProgramWithSource")?;
            let new_kernel =
                library.get::<unsafe extern "system" fn(Handle, *const c_char, Status) -> Handle>(
                    "clCreateKernel",
                )?;
            let new_buffer = library.get::<unsafe extern "system" fn(
                Handle,
                u64,
                usize,
                *const f32,
                Status,
            ) -> Handle>("clCreateBuffer")?;

            let ask = |key| {
                made(|out| {
                    opencl.clGetCommandQueueInfo(theirs as Handle, key, size_of::<Handle>(), out, 0)
                })
            };
            let (context, device) = (ask(QUEUE_CONTEXT)?, ask(QUEUE_DEVICE)?);
            let program = new_program(context, 1, &AXPY.as_ptr(), 0, status);
            opencl.clBuildProgram(program, 1, &device, 0, 0, 0)?;
            Ok(Self {
                queue: new_queue(context, device, 0, status),
                kernel: new_kernel(program, c"axpy".as_ptr(), status),
                buffers: [(); 2].map(|()| {
                    new_buffer(context, MEM_READ_WRITE_COPY_HOST, 4 * len, ones.as_ptr(), status)
                }),
                opencl,
                len,
            })
        }
    }

    #[inline]
    pub fn launch(&self, a: f32) -> Result<()> {
        let (Self { opencl, kernel, buffers, len, .. }, n) = (self, self.len as i32);
        // SAFETY: the arguments are the kernel's, and the buffers hold `len` elements.
        unsafe {
            opencl.clSetKernelArg(*kernel, 0, 4, (&raw const a).cast())?;
            opencl.clSetKernelArg(
                *kernel,
                1,
                size_of::<Handle>(),
                (&raw const buffers[0]).cast(),
            )?;
            opencl.clSetKernelArg(
                *kernel,
                2,
                size_of::<Handle>(),
                (&raw const buffers[1]).cast(),
            )?;
            opencl.clSetKernelArg(*kernel, 3, 4, (&raw const n).cast())?;
            opencl.clEnqueueNDRangeKernel(self.queue, *kernel, 1, null(), len, &256, 0, 0, 0)
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { self.opencl.clFinish(self.queue) }
    }
}
