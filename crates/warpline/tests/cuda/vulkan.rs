//! External memory and semaphores, with Vulkan on the other side.

use std::ffi::{CStr, c_char};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};

use warpline::cuda::{self, ExternalMemoryKind, ExternalSemaphore, ExternalSemaphoreKind};
use warpline::{Device, ErrorKind, Result};

use crate::support::*;

const BYTES: u64 = 2 << 20;
const OPAQUE_FD: u32 = 1;
const TRANSFER_STAGE: u32 = 0x1000;

/// A Vulkan handle or an address.
type Word = u64;

/// Makes a `repr(C)` struct of these values, with the structure type and `pNext` in front.
macro_rules! info {
    ($kind:expr, $next:expr $(, $name:ident: $type:ty = $value:expr)* $(,)?) => {{
        #[repr(C)]
        struct Info { kind: u32, next: Word $(, $name: $type)* }
        Info { kind: $kind, next: $next $(, $name: $value)* }
    }};
}

macro_rules! vk {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        assert_eq!(status!($library, $name($($argument),*)), 0, stringify!($name))
    };
}

fn at<T: ?Sized>(value: &T) -> Word {
    std::ptr::from_ref(value).cast::<u8>() as Word
}

/// A device with one queue. Nothing is destroyed, as the process ends with the test.
struct Vulkan {
    library: std::mem::ManuallyDrop<libloading::Library>,
    gpu: Word,
    device: Word,
}

impl Vulkan {
    fn on(cuda: &Device) -> Option<Self> {
        // SAFETY: it is the loader.
        let library = std::mem::ManuallyDrop::new(
            unsafe { libloading::Library::new("libvulkan.so.1") }.ok()?,
        );
        let application = info!(0, 0, name: Word = 0, version: u32 = 0, engine: Word = 0, engine_version: u32 = 0, api: u32 = 1 << 22 | 2 << 12);
        let creation = info!(1, 0, flags: u32 = 0, application: Word = at(&application), lists: [Word; 4] = [0; 4]);
        let (mut instance, mut count, mut gpus, mut device): (Word, u32, [Word; 16], Word) =
            (0, 16, [0; 16], 0);
        (status!(library, vkCreateInstance(at(&creation), 0usize, &raw mut instance)) == 0)
            .then_some(())?;
        status!(library, vkEnumeratePhysicalDevices(instance, &raw mut count, gpus.as_mut_ptr()));
        let gpu = gpus.into_iter().take_while(|&gpu| gpu != 0).find(|&gpu| {
            let mut ids =
                info!(1_000_071_004, 0, uuid: [u8; 16] = [0; 16], rest: [u32; 8] = [0; 8]);
            let mut properties =
                info!(1_000_059_001, &raw mut ids as Word, room: [Word; 128] = [0; 128]);
            status!(library, vkGetPhysicalDeviceProperties2(gpu, &raw mut properties));
            Some(ids.uuid) == cuda.summary().uuid
        })?;

        let names =
            [c"VK_KHR_external_memory_fd", c"VK_KHR_external_semaphore_fd"].map(CStr::as_ptr);
        let timelines = info!(1_000_207_000, 0, enabled: u32 = 1);
        let queue = info!(2, 0, flags: u32 = 0, family: u32 = 0, count: u32 = 1, priorities: Word = at(&1.0f32));
        let creation = info!(
            3, at(&timelines), flags: u32 = 0, queue_count: u32 = 1, queues: Word = at(&queue), layers: [Word; 2] = [0; 2],
            name_count: u32 = 2, names: *const *const c_char = names.as_ptr(), features: Word = 0,
        );
        vk!(library, vkCreateDevice(gpu, at(&creation), 0usize, &raw mut device));
        Some(Self { library, gpu, device })
    }

    /// A buffer and its memory: exportable and on the GPU, or else visible to the host.
    fn buffer(&self, exported: Option<ExternalMemoryKind>) -> (Word, Word) {
        let (external, export) = (
            info!(1_000_072_000, 0, types: u32 = OPAQUE_FD),
            info!(1_000_072_002, 0, types: u32 = OPAQUE_FD),
        );
        let (for_buffer, for_memory, wanted) =
            if exported.is_some() { (at(&external), at(&export), 1) } else { (0, 0, 6) };
        let creation = info!(12, for_buffer, flags: u32 = 0, size: u64 = BYTES, usage: u32 = 3, sharing: u32 = 0, families: [Word; 2] = [0; 2]);
        let (mut buffer, mut memory, mut needs, mut types): (Word, Word, [u64; 3], [u64; 65]) =
            (0, 0, [0; 3], [0; 65]);
        vk!(self.library, vkCreateBuffer(self.device, at(&creation), 0usize, &raw mut buffer));
        status!(self.library, vkGetBufferMemoryRequirements(self.device, buffer, &raw mut needs));
        status!(self.library, vkGetPhysicalDeviceMemoryProperties(self.gpu, &raw mut types));
        // After the count, each type is its flags and its heap.
        let fits =
            |&index: &usize| needs[2] >> index & 1 == 1 && types[index] >> 32 & wanted == wanted;
        let dedicated = info!(1_000_127_001, for_memory, image: Word = 0, buffer: Word = buffer);
        let is_dedicated = exported == Some(ExternalMemoryKind::OpaqueDedicated);
        let allocation = info!(5, if is_dedicated { at(&dedicated) } else { for_memory }, size: u64 = BYTES, index: u32 = (0..32).find(fits).unwrap() as u32);
        vk!(self.library, vkAllocateMemory(self.device, at(&allocation), 0usize, &raw mut memory));
        vk!(self.library, vkBindBufferMemory(self.device, buffer, memory, 0u64));
        (buffer, memory)
    }

    fn semaphore(&self, timeline: bool) -> Word {
        let kind = info!(1_000_207_002, 0, timeline: u32 = timeline.into(), value: u64 = 0);
        let export = info!(1_000_077_000, at(&kind), types: u32 = OPAQUE_FD);
        let (creation, mut semaphore) = (info!(9, at(&export), flags: u32 = 0), 0 as Word);
        vk!(
            self.library,
            vkCreateSemaphore(self.device, at(&creation), 0usize, &raw mut semaphore)
        );
        semaphore
    }

    fn export(&self, function: &CStr, kind: u32, object: Word) -> OwnedFd {
        type Export = unsafe extern "C" fn(Word, Word, *mut i32) -> i32;
        let (request, mut descriptor) =
            (info!(kind, 0, object: Word = object, handle_type: u32 = OPAQUE_FD), -1);
        // SAFETY: both functions have these types, and the descriptor is new.
        unsafe {
            let find = self
                .library
                .get::<unsafe extern "C" fn(Word, *const c_char) -> Export>("vkGetDeviceProcAddr");
            assert_eq!(
                find.unwrap()(self.device, function.as_ptr())(
                    self.device,
                    at(&request),
                    &mut descriptor
                ),
                0
            );
            OwnedFd::from_raw_fd(descriptor)
        }
    }

    /// Submits what `record` puts in a command buffer, between a wait and a signal. Gives the queue.
    fn submit(
        &self,
        wait: &[(Word, u64)],
        signal: &[(Word, u64)],
        record: impl FnOnce(Word),
    ) -> Word {
        let (library, [mut pool, mut commands, mut queue]) = (&self.library, [0 as Word; 3]);
        let creation = info!(39, 0, flags: u32 = 0, family: u32 = 0);
        vk!(library, vkCreateCommandPool(self.device, at(&creation), 0usize, &raw mut pool));
        let allocation = info!(40, 0, pool: Word = pool, level: u32 = 0, count: u32 = 1);
        vk!(library, vkAllocateCommandBuffers(self.device, at(&allocation), &raw mut commands));
        let beginning = info!(42, 0, flags: u32 = 0, inheritance: Word = 0);
        vk!(library, vkBeginCommandBuffer(commands, at(&beginning)));
        record(commands);
        vk!(library, vkEndCommandBuffer(commands));

        let ((waits, waited), (signals, signalled)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            (wait.iter().copied().unzip(), signal.iter().copied().unzip());
        let (wait_count, signal_count) = (wait.len() as u32, signal.len() as u32);
        let values = info!(
            1_000_207_003, 0, wait_count: u32 = wait_count, waited: Word = at(&*waited),
            signal_count: u32 = signal_count, signalled: Word = at(&*signalled),
        );
        let submission = info!(
            4, at(&values), wait_count: u32 = wait_count, waits: Word = at(&*waits), stages: Word = at(&TRANSFER_STAGE),
            count: u32 = 1, commands: Word = at(&commands), signal_count: u32 = signal_count, signals: Word = at(&*signals),
        );
        status!(library, vkGetDeviceQueue(self.device, 0u32, 0u32, &raw mut queue));
        vk!(library, vkQueueSubmit(queue, 1u32, at(&submission), 0u64));
        queue
    }
}

#[test]
fn vulkan_and_a_kernel_take_turns_on_one_allocation() {
    on_cuda(|device| {
        let Some(vulkan) = Vulkan::on(device) else {
            return skipped("needs Vulkan on the same GPU");
        };
        take_turns(&vulkan, device, ExternalMemoryKind::Opaque)?;
        take_turns(&vulkan, device, ExternalMemoryKind::OpaqueDedicated)
    });
}

fn take_turns(vulkan: &Vulkan, device: &Device, kind: ExternalMemoryKind) -> Result<()> {
    let (library, (shared, memory), (seen, seen_memory)) =
        (&vulkan.library, vulkan.buffer(Some(kind)), vulkan.buffer(None));
    let (timeline, binary) = (vulkan.semaphore(true), vulkan.semaphore(false));
    let memory = vulkan.export(c"vkGetMemoryFdKHR", 1_000_074_002, memory);
    let [timeline_file, binary_file] =
        [timeline, binary].map(|it| vulkan.export(c"vkGetSemaphoreFdKHR", 1_000_079_001, it));
    // SAFETY: the handles are what they are said to be, and the semaphores order the uses.
    let (mut buffer, filled, added) = unsafe {
        (
            cuda::import_external_memory::<u32>(device, memory.as_fd(), kind, BYTES as usize)?,
            ExternalSemaphore::import(
                device,
                timeline_file.as_fd(),
                ExternalSemaphoreKind::Timeline,
            )?,
            ExternalSemaphore::import(device, binary_file.as_fd(), ExternalSemaphoreKind::Binary)?,
        )
    };
    drop((memory, timeline_file, binary_file));

    let (waiter, worker, kernels) =
        (device.new_stream()?, device.new_stream()?, Kernels::on(device)?);
    let step = worker.upload(&[1, 2, 3])?;
    let fill = || {
        vulkan.submit(&[], &[(timeline, 5)], |commands| {
            _ = status!(library, vkCmdFillBuffer(commands, shared, 0u64, BYTES, 40u32))
        })
    };
    let early = is_sanitized().then(fill);
    filled.wait_on(&waiter, 5)?;
    cuda::declare_use(&waiter, &mut buffer)?;
    kernels.add(&worker, &step, &mut buffer, SLOW)?;
    added.signal_on(&worker, 0)?;
    if early.is_none() {
        std::thread::sleep(std::time::Duration::from_micros(2 * u64::from(SLOW)));
        fill();
    }
    filled.signal_on(&worker, 6)?;
    let address = buffer.as_ptr()?.address();
    drop((buffer, filled, added));

    let queue = vulkan.submit(&[(binary, 0)], &[], |commands| {
        status!(library, vkCmdCopyBuffer(commands, shared, seen, 1u32, at(&[0u64, 0, 16])));
    });
    let (mut values, mut count) = (std::ptr::null::<[u32; 4]>(), 0u64);
    vk!(library, vkQueueWaitIdle(queue));
    vk!(library, vkMapMemory(vulkan.device, seen_memory, 0u64, 16u64, 0u32, &raw mut values));
    // SAFETY: it is mapped, and the queue is idle.
    assert_eq!(unsafe { *values }, [41, 42, 43, 40]);
    worker.synchronize()?;
    vk!(library, vkGetSemaphoreCounterValue(vulkan.device, timeline, &raw mut count));
    assert!(count == 6 && eventually(|| Ok(!is_allocated(address)))?);
    Ok(())
}

#[test]
fn a_refused_descriptor_stays_the_callers() {
    on_cuda(|device| {
        let file = tempfile::tempfile().unwrap();
        // SAFETY: the driver checks what a descriptor is.
        let import = |kind, bytes| unsafe {
            cuda::import_external_memory::<u8>(device, file.as_fd(), kind, bytes)
        };
        refused(
            import(ExternalMemoryKind::D3d12Heap, 1),
            ErrorKind::Unsupported,
            &["only Windows"],
        );
        refused(import(ExternalMemoryKind::Opaque, 0), ErrorKind::InvalidInput, &["0 bytes"]);
        if !is_opaque(device) {
            refused(
                import(ExternalMemoryKind::Opaque, 4096),
                ErrorKind::Driver,
                &["cuImportExternalMemory"],
            );
            // SAFETY: as above.
            unsafe {
                ExternalSemaphore::import(device, file.as_fd(), ExternalSemaphoreKind::Binary)
            }
            .unwrap_err();
            assert!(file.metadata().is_ok());
        }
        Ok(())
    });
}
