//! Allocating, freeing and sharing memory, and questions about pointers.

use std::sync::Arc;

use super::{In, Out, calls};
use crate::call;
use crate::code::{Code, Result, require};
use crate::machine::context::Context;
use crate::machine::memory::{self, Block, Kind};
use crate::machine::sharing::{self, Ticket};
use crate::machine::{capture, device};

const PITCH_ALIGNMENT: usize = 512;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PitchedPointer {
    pub address: usize,
    pub pitch: usize,
    pub width: usize,
    pub rows: usize,
}

/// `cudaExtent`, and `cudaPos` too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent(pub [usize; 3]);

#[derive(Clone, Copy)]
#[repr(C)]
struct PointerAttributes {
    kind: u32,
    device: i32,
    on_device: usize,
    on_host: usize,
}

/// Only the runtime takes a size of 0, and gives a null pointer for it.
fn allocate(made: Out<usize>, kind: Kind, bytes: usize, flags: u32) -> Result {
    made.make(|| {
        let context = Context::current()?;
        capture::forbid_unsafe_call()?;
        match bytes {
            0 => require(call::is_runtime() || matches!(kind, Kind::Pinned)).map(|()| 0),
            _ => memory::allocate(&context, kind, bytes, flags).map(|block| block.address),
        }
    })
}

fn allocate_rows(made: Out<usize>, width: usize, rows: usize) -> Result<usize> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OUT_OF_MEMORY)?;
    allocate(made, Kind::Device, pitch.saturating_mul(rows), 0).map(|()| pitch)
}

fn living(address: usize) -> Option<Arc<Block>> {
    memory::find(address).filter(|block| block.state.lock().freed.is_none())
}

fn pinned(address: usize) -> Result<Arc<Block>> {
    Context::current()?;
    living(address).filter(|block| block.is_hosts()).ok_or(Code::INVALID_VALUE)
}

/// Answers a `CUpointer_attribute`, with zeros if there is no allocation.
fn answer(value: Out<u8>, attribute: u32, address: usize, block: Option<&Block>) -> Result {
    let is = |test: fn(&Kind) -> bool| usize::from(block.is_some_and(|it| test(&it.kind)));
    let of = |get: &dyn Fn(&Block) -> usize| block.map_or(0, get);
    let (number, bytes) = match attribute {
        1 => (
            of(&|it| {
                if matches!(it.kind, Kind::Pooled(_) | Kind::Mapped(_)) {
                    0
                } else {
                    it.context.handle
                }
            }),
            8,
        ),
        2 => (of(&|_| 2 - is(|it| matches!(it, Kind::Pinned | Kind::Registered))), 4),
        3 => (of(&|_| address), 8),
        4 => (of(&|it| if it.is_hosts() { address } else { 0 }), 8),
        6 | 13 => (is(|_| true), 4),
        7 | 20 => (of(&|it| it.number as usize), 8),
        8 => (is(|it| matches!(it, Kind::Managed)), 4),
        9 => (block.map_or(-2isize as usize, Block::device), 4),
        10 => (is(|it| matches!(it, Kind::Device)), 4),
        11 | 19 => (of(&|it| it.address), 8),
        12 | 18 => (of(&|it| it.bytes), 8),
        14 => (0, 8),
        15 | 21 => (0, 4),
        16 => {
            let context = Context::current()?;
            (of(&|it| it.access_from(&context).map_or(0, |writes| 1 + 2 * usize::from(writes))), 4)
        }
        17 => (of(&|it| if let Kind::Pooled(pool) = &it.kind { pool.handle } else { 0 }), 8),
        _ => return Err(Code::INVALID_VALUE),
    };
    value.set_all(number.to_le_bytes().into_iter().take(bytes))
}

calls!(
    #[also(cudaMalloc)]
    fn cuMemAlloc_v2(made: Out<usize>, bytes: usize) {
        allocate(made, Kind::Device, bytes, 0)
    }
    fn cuMemAllocPitch_v2(
        made: Out<usize>,
        pitch: Out<usize>,
        width: usize,
        rows: usize,
        element: u32,
    ) {
        require([4, 8, 16].contains(&element))?;
        pitch.make(|| allocate_rows(made, width, rows))
    }
    fn cudaMallocPitch(made: Out<usize>, pitch: Out<usize>, width: usize, rows: usize) {
        pitch.make(|| allocate_rows(made, width, rows))
    }
    fn cudaMalloc3D(made: Out<PitchedPointer>, extent: Extent) {
        let [width, rows, depth] = extent.0;
        let pitch = allocate_rows(made.cast(), width, rows.saturating_mul(depth))?;
        made.set(PitchedPointer { address: made.cast().get()?, pitch, width, rows })
    }
    #[also(cudaMallocManaged)]
    fn cuMemAllocManaged(made: Out<usize>, bytes: usize, flags: u32) {
        require([1, 2].contains(&flags))?;
        allocate(made, Kind::Managed, bytes, flags)
    }
    #[also(cudaMallocHost)]
    fn cuMemAllocHost_v2(made: Out<usize>, bytes: usize) {
        allocate(made, Kind::Pinned, bytes, 0)
    }
    #[also(cudaHostAlloc)]
    fn cuMemHostAlloc(made: Out<usize>, bytes: usize, flags: u32) {
        require(flags < 8)?;
        allocate(made, Kind::Pinned, bytes, flags)
    }
    #[also(cudaFree)]
    fn cuMemFree_v2(address: usize) {
        memory::free(address, |it| {
            matches!(it, Kind::Device | Kind::Managed | Kind::Pooled(_) | Kind::OfGraph)
        })
    }
    #[also(cudaFreeHost)]
    fn cuMemFreeHost(address: usize) {
        memory::free(address, |kind| matches!(kind, Kind::Pinned))
    }
    #[also(cudaHostRegister, cuMemHostRegister)]
    fn cuMemHostRegister_v2(address: usize, bytes: usize, flags: u32) {
        memory::register(address, bytes, flags)
    }
    #[also(cudaHostUnregister)]
    fn cuMemHostUnregister(address: usize) {
        Code::NOT_REGISTERED.unless(living(address).is_some())?;
        memory::free(address, |kind| matches!(kind, Kind::Registered))
    }
    #[also(cudaHostGetDevicePointer)]
    fn cuMemHostGetDevicePointer_v2(found: Out<usize>, address: usize, flags: u32) {
        require(flags == 0).and_then(|()| pinned(address)).and_then(|_| found.set(address))
    }
    #[also(cudaHostGetFlags)]
    fn cuMemHostGetFlags(flags: Out<u32>, address: usize) {
        flags.set(pinned(address)?.flags | 2)
    }
    #[also(cudaMemGetInfo)]
    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        free.offer(device::free_bytes(Context::current()?.device));
        total.offer(device::memory_bytes());
        Ok(())
    }
    fn cuMemGetAddressRange_v2(start: Out<usize>, bytes: Out<usize>, address: usize) {
        let block = living(address).ok_or(Code::NOT_FOUND)?;
        start.offer(block.address);
        bytes.offer(block.bytes);
        Ok(())
    }
    fn cuPointerGetAttribute(value: Out<u8>, attribute: u32, address: usize) {
        let block = living(address).filter(|it| attribute != 4 || it.is_hosts());
        answer(value, attribute, address, Some(&*block.ok_or(Code::INVALID_VALUE)?))
    }
    fn cuPointerGetAttributes(
        count: u32,
        attributes: In<u32>,
        values: In<Out<u8>>,
        address: usize,
    ) {
        let block = living(address);
        (0..count as usize).try_for_each(|it| {
            answer(values.at(it)?, attributes.at(it)?, address, block.as_deref())
        })
    }
    fn cuPointerSetAttribute(_value: usize, attribute: u32, address: usize) {
        require(attribute == 6 && living(address).is_some())
    }
    fn cudaPointerGetAttributes(attributes: Out<PointerAttributes>, address: usize) {
        attributes.set(match living(address) {
            None => PointerAttributes { kind: 0, device: -2, on_device: 0, on_host: address },
            Some(block) => PointerAttributes {
                kind: if matches!(block.kind, Kind::Managed) {
                    3
                } else {
                    2 - u32::from(block.is_hosts())
                },
                device: block.device() as i32,
                on_device: address,
                on_host: if block.is_hosts() { address } else { 0 },
            },
        })
    }
    #[also(cudaIpcGetMemHandle)]
    fn cuIpcGetMemHandle(ticket: Out<Ticket>, address: usize) {
        ticket.make(|| sharing::export(address))
    }
    #[also(cudaIpcOpenMemHandle, cuIpcOpenMemHandle)]
    fn cuIpcOpenMemHandle_v2(found: Out<usize>, ticket: Ticket, _flags: u32) {
        found.make(|| sharing::import(ticket))
    }
    #[also(cudaIpcCloseMemHandle)]
    fn cuIpcCloseMemHandle(address: usize) {
        sharing::close(address)
    }
);
