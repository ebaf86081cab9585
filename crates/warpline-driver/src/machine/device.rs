//! What a simulated GPU says of itself. It has an H100's limits, less the features that it lacks.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::code::{Code, Result};
use crate::protocol::MAX_DEVICES;
use crate::report::settings;

pub const NAME: &str = "warpline simulated H100";
/// The version of CUDA that the driver supports.
pub const VERSION: i32 = 13_000;

/// The values of `CUdevice_attribute`, from 1 on.
#[rustfmt::skip]
const ATTRIBUTES: [i32; 147] = [
    // 1: blocks, grids, shared and constant memory, warps, pitch, registers, the clock
    1024, 1024, 1024, 64, i32::MAX, 65535, 65535, 49152, 65536, 32, i32::MAX, 65536, 1_980_000,
    // 14: texture alignment, overlap, multiprocessors, watchdog, integrated, mapping, compute mode
    512, 1, 132, 0, 0, 1, 0,
    // 21: plain and layered textures, surface alignment
    131_072, 131_072, 65536, 16384, 16384, 16384, 32768, 32768, 2048, 512,
    // 31: concurrency, ECC, PCI, TCC, memory clock and bus, L2, threads, engines, one address space
    1, 1, 0, 0, 0, 2_619_000, 5120, 52_428_800, 2048, 3, 1,
    // 42: more textures, the PCI domain, pitch alignment, cubemaps
    32768, 2048, 1, 32768, 32768, 8192, 8192, 32768, 0, 32, 32768, 32768, 2046,
    // 55: surfaces
    32768, 131_072, 65536, 16384, 16384, 16384, 32768, 2048, 32768, 32768, 2048, 32768, 32768, 2046,
    // 69: linear and mipmapped textures, the compute capability
    1 << 28, 131_072, 65000, 2_097_120, 32768, 32768, 9, 0, 32768,
    // 78: priorities, L1, a multiprocessor's memory and registers, managed memory, boards, atomics
    1, 1, 1, 233_472, 65536, 1, 0, 0, 0, 2,
    // 88: pageable and managed access, preemption, old stream operations, cooperative launches
    0, 1, 1, 1, 0, 0, 0, 1, 0,
    // 97: the most shared memory, registering, virtual memory and its handles, blocks
    232_448, 0, 1, 0, 0, 1, 1, 0, 0, 32,
    // 107: compression, persisting L2, RDMA, reserved shared memory, sparse arrays, pools
    0, 32_768_000, 134_217_728, 0, 1024, 0, 1, 0, 1, 0, 0, 0, 0,
    // 120: clusters, stream operations, events between processes, domains, tensor maps, NUMA
    1, 0, 1, 1, 0, 1, 4, 1, 0, 0, 0, -1,
    // 132: multicast, MPS, decompression, the host's pools and others that it lacks
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
];

const PCI_BUS: u32 = 33;

/// The index of a device that exists.
pub fn checked(device: i32) -> Result<usize> {
    usize::try_from(device).ok().filter(|&it| it < settings().devices).ok_or(Code::INVALID_DEVICE)
}

pub fn attribute(attribute: u32, device: usize) -> Result<i32> {
    match attribute {
        PCI_BUS => Ok(device as i32 + 1),
        _ => ATTRIBUTES.get(attribute.wrapping_sub(1) as usize).copied().ok_or(Code::INVALID_VALUE),
    }
}

/// Whether each size is within the limit that an attribute names.
pub fn allows(sizes: &[usize], attributes: &[u32]) -> bool {
    sizes.iter().zip(attributes).all(|(&size, &it)| size <= ATTRIBUTES[it as usize - 1] as usize)
}

pub fn pci_address(device: usize) -> String {
    format!("0000:{:02X}:00.0", device + 1)
}

pub fn uuid(device: usize) -> [u8; 16] {
    let mut uuid = *b"warpline-device\0";
    uuid[15] = device as u8;
    uuid
}

/// Each has half as much as the host, which gives a page only when it is touched.
pub fn memory_bytes() -> usize {
    static BYTES: LazyLock<usize> =
        LazyLock::new(|| (warpline_cpu::host::total_bytes() as usize / 2) >> 21 << 21);
    *BYTES
}

static USED: [AtomicUsize; MAX_DEVICES] = [const { AtomicUsize::new(0) }; MAX_DEVICES];

pub fn free_bytes(device: usize) -> usize {
    memory_bytes() - USED[device].load(Relaxed)
}

/// A device, and a share of its memory.
pub struct Charge(usize, usize);

impl Charge {
    pub fn new(device: usize, bytes: usize) -> Result<Self> {
        let add = |used: usize| used.checked_add(bytes).filter(|&it| it <= memory_bytes());
        USED[device].fetch_update(Relaxed, Relaxed, add).map_err(|_| Code::OUT_OF_MEMORY)?;
        Ok(Self(device, bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        USED[self.0].fetch_sub(self.1, Relaxed);
    }
}
