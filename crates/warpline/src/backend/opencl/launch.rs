//! Sets a kernel's arguments and enqueues it.
//!
//! A kernel object remembers its arguments, so only those that changed are set again. Memory
//! counts as unchanged only while nothing has been freed, since drivers reuse addresses.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::atomic::Ordering;

use opencl_sys::*;
use smallvec::SmallVec;

use super::adapter::Driver;
use super::chain::{Target, enqueue};
use super::driver::{call, lock};
use super::exit;
use super::handle::KernelHandle;
use super::memory::FREES;
use super::program::ClFunction;
use super::queue::ClQueue;
use super::views::Views;
use crate::backend::{Launch, RawArgument, downcast};
use crate::error::{Result, bail, error};

/// From this many threads along an axis, PoCL compiles another variant.
const POCL_LARGE_GRID: usize = 65535;

/// What an argument was last set to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    Unknown,
    Value,
    Local(usize),
    Pointer(u64),
    Buffer(usize),
}

#[derive(Clone)]
struct Argument {
    setting: Setting,
    /// The bytes of a [`Setting::Value`].
    value: SmallVec<[u8; 16]>,
    /// NVIDIA's driver never takes a buffer where it once took an SVM pointer.
    was_pointer: bool,
}

/// A kernel object and what it holds.
pub(super) struct Instance {
    kernel: KernelHandle,
    arguments: Box<[Argument]>,
    frees: u64,
    /// The SVM blocks that it was told it reaches indirectly.
    indirect: Vec<usize>,
    /// The block sizes that PoCL has compiled it for, each with whether the grid was large.
    variants: Vec<([usize; 3], bool)>,
}

/// # Safety
/// As `Queue::enqueue`.
#[inline]
pub(super) unsafe fn enqueue(
    queue: &ClQueue,
    target: Target<'_>,
    launch: &Launch<'_>,
) -> Result<()> {
    let function = downcast::<ClFunction>(launch.function)?;
    let mut slot = lock(function.instance(queue.slot));
    let instance = match &mut *slot {
        Some(instance) if instance.suits(launch) => instance,
        slot => slot.insert(Instance::new(function, launch.arguments.len())?),
    };
    instance.forget_freed(FREES.load(Ordering::Acquire));

    let svm = queue.device.facts.svm;
    let mut has_buffers = false;
    for (index, argument) in launch.arguments.iter().enumerate() {
        match *argument {
            RawArgument::Value(bytes) => instance.set_value(index, bytes),
            // The driver refuses a size of 0.
            RawArgument::Local(bytes) => instance.set(index, Setting::Local(bytes.max(1)), true),
            RawArgument::Address(0) => instance.set_null(index, svm),
            RawArgument::Memory { region, .. } if region.bytes == 0 => {
                instance.set_null(index, svm)
            }
            RawArgument::Address(address) if svm => {
                instance.set(index, Setting::Pointer(address), false)
            }
            RawArgument::Address(_) => {
                bail!(Unsupported, "argument {} is a raw pointer, which needs SVM", index + 1)
            }
            RawArgument::Memory { region, .. } => match region.address() {
                Some(address) => {
                    instance.set(index, Setting::Pointer(address), region.memory.handle != 0)
                }
                None => {
                    has_buffers = true;
                    Ok(())
                }
            },
        }?;
    }
    if svm && !launch.extra.is_empty() {
        instance.set_indirect(launch)?;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if has_buffers {
            run_on_buffers(queue, target, function, instance, launch)
        } else {
            instance.run(queue, target, launch)
        }
    }
}

/// Sets the arguments that are views of buffers, and runs the kernel.
unsafe fn run_on_buffers(
    queue: &ClQueue,
    target: Target<'_>,
    function: &ClFunction,
    instance: &mut Instance,
    launch: &Launch<'_>,
) -> Result<()> {
    // SAFETY: the caller keeps the launch's memory valid.
    unsafe {
        let views = Views::prepare(&queue.device, target, launch.arguments, &function.constant)?;
        for (index, buffer, lasting) in views.buffers(launch.arguments) {
            instance.set(index, Setting::Buffer(buffer as usize), lasting)?;
        }
        instance.run(queue, target, launch)?;
        views.write_back(target, launch.arguments)
    }
}

impl Instance {
    #[cold]
    fn new(function: &ClFunction, count: usize) -> Result<Self> {
        let unset =
            Argument { setting: Setting::Unknown, value: SmallVec::new(), was_pointer: false };
        let arguments = vec![unset; count].into();
        Ok(Self {
            kernel: function.new_kernel()?,
            arguments,
            frees: 0,
            indirect: Vec::new(),
            variants: Vec::new(),
        })
    }

    /// Whether it holds nothing that cannot be undone: a list of indirect blocks cannot be
    /// emptied, and a pointer cannot become a buffer.
    #[inline]
    fn suits(&self, launch: &Launch<'_>) -> bool {
        let needs_buffer = |argument: &RawArgument<'_>| matches!(argument, RawArgument::Memory { region, .. } if region.memory.address == 0 && region.bytes > 0);
        (self.indirect.is_empty() || indirect_blocks(launch).next().is_some())
            && !self
                .arguments
                .iter()
                .zip(launch.arguments)
                .any(|(old, new)| old.was_pointer && needs_buffer(new))
    }

    #[inline]
    fn forget_freed(&mut self, frees: u64) {
        if std::mem::replace(&mut self.frees, frees) != frees {
            for argument in &mut self.arguments {
                if matches!(argument.setting, Setting::Pointer(_) | Setting::Buffer(_)) {
                    argument.setting = Setting::Unknown;
                }
            }
        }
    }

    #[inline]
    fn set_value(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        let argument = &mut self.arguments[index];
        if argument.setting == Setting::Value && *argument.value == *bytes {
            return Ok(());
        }
        argument.setting = Setting::Unknown;
        argument.value.clear();
        argument.value.extend_from_slice(bytes);
        let (kernel, value) = (self.kernel.raw(), argument.value.as_ptr().cast());
        // SAFETY: the driver copies `bytes.len()` bytes, and validation matched the parameter.
        unsafe { call!(clSetKernelArg(kernel, index as cl_uint, bytes.len(), value)) }?;
        argument.setting = Setting::Value;
        Ok(())
    }

    #[inline]
    fn set_null(&mut self, index: usize, svm: bool) -> Result<()> {
        self.set(index, if svm { Setting::Pointer(0) } else { Setting::Buffer(0) }, true)
    }

    /// `lasting` says that the memory cannot go away without counting as a free.
    #[inline]
    fn set(&mut self, index: usize, setting: Setting, lasting: bool) -> Result<()> {
        let argument = &mut self.arguments[index];
        if argument.setting == setting && lasting {
            return Ok(());
        }
        argument.setting = Setting::Unknown;
        let (kernel, index) = (self.kernel.raw(), index as cl_uint);
        // SAFETY: validation matched the parameter, and the launch's memory is alive.
        unsafe {
            match setting {
                Setting::Local(bytes) => call!(clSetKernelArg(kernel, index, bytes, null())),
                Setting::Pointer(address) => {
                    argument.was_pointer = true;
                    call!(clSetKernelArgSVMPointer(kernel, index, address as *const c_void))
                }
                Setting::Buffer(buffer) => {
                    call!(clSetKernelArg(
                        kernel,
                        index,
                        size_of::<cl_mem>(),
                        (&raw const buffer).cast()
                    ))
                }
                Setting::Unknown | Setting::Value => Ok(()),
            }
        }?;
        if lasting {
            argument.setting = setting;
        }
        Ok(())
    }

    fn set_indirect(&mut self, launch: &Launch<'_>) -> Result<()> {
        self.indirect.clear();
        self.indirect.extend(indirect_blocks(launch));
        if self.indirect.is_empty() {
            return Ok(());
        }
        let (bytes, list) = (size_of_val(&*self.indirect), self.indirect.as_ptr().cast());
        // SAFETY: the list holds addresses inside live SVM blocks, and the driver copies it.
        unsafe {
            call!(clSetKernelExecInfo(self.kernel.raw(), CL_KERNEL_EXEC_INFO_SVM_PTRS, bytes, list))
        }
    }

    /// # Safety
    /// Every argument is set, to memory that stays valid until the kernel has run.
    #[inline]
    unsafe fn run(
        &mut self,
        queue: &ClQueue,
        target: Target<'_>,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let mut global = [0; 3];
        for (axis, size) in global.iter_mut().enumerate() {
            *size = launch.blocks[axis].checked_mul(launch.threads[axis]).ok_or_else(|| {
                error!(InvalidGrid, "the grid has more threads than `size_t` counts")
            })?;
        }
        let axes = if global[2] > 1 {
            3
        } else if global[1] > 1 {
            2
        } else {
            1
        };
        // SAFETY: the caller's promise. Both sizes have three elements.
        unsafe {
            enqueue!(target, clEnqueueNDRangeKernel(
                self.kernel.raw(),
                axes,
                null(),
                global.as_ptr(),
                launch.threads.as_ptr(),
                ))
        }
        .map_err(|error| match error.driver_code() {
            Some(code @ (CL_INVALID_WORK_GROUP_SIZE | CL_OUT_OF_RESOURCES)) => error!(
                InvalidGrid,
                "a block of {:?} threads needs more registers or shared memory than {} has ({error})",
                launch.threads,
                queue.device.facts.summary
            )
            .with_driver_code(code),
            _ => error,
        })?;
        if queue.device.facts.driver == Driver::Pocl {
            let variant = (launch.threads, global.iter().any(|&size| size >= POCL_LARGE_GRID));
            if !self.variants.contains(&variant) {
                self.variants.push(variant);
                exit::watch(&queue.handle);
            }
        }
        Ok(())
    }
}

fn indirect_blocks<'a>(launch: &Launch<'a>) -> impl Iterator<Item = usize> + 'a {
    launch
        .extra
        .iter()
        .map(|(region, _)| region.memory.address as usize)
        .filter(|&block| block != 0)
}
