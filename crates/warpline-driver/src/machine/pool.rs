//! Pools for allocations in stream order. They keep count as a GPU's do, but use no address twice.

use std::sync::Arc;

use warpline_sys::sync::Mutex;

use super::handles::{self, Object, object};
use super::memory::{self, Kind};
use super::stream::Stream;
use super::work::Work;
use crate::code::Result;
use crate::protocol::MAX_DEVICES;

/// A pool grows by so much at a time.
const CHUNK_BYTES: u64 = 32 << 20;

/// For each device, whether its kernels may write some memory, if they can reach it.
pub type Access = [Option<bool>; MAX_DEVICES];

pub struct Pool {
    pub handle: usize,
    pub device: usize,
    pub state: Mutex<State>,
}

object!(Pool, "pool", INVALID_VALUE);

pub struct State {
    pub access: Access,
    /// By the numbers of `CUmemPool_attribute`.
    pub values: [u64; 9],
}

pub const THRESHOLD: usize = 4;
pub const RESERVED: usize = 5;
pub const USED: usize = 7;

/// For each device, the handles of its default pool and of its current one, or zeros.
static CHOSEN: Mutex<[[usize; 2]; MAX_DEVICES]> = Mutex::new([[0; 2]; MAX_DEVICES]);

impl Pool {
    pub fn create(device: usize) -> usize {
        let (handle, access) =
            (handles::fresh(), std::array::from_fn(|it| (it == device).then_some(true)));
        let state = Mutex::new(State { access, values: [0, 1, 1, 1, 0, 0, 0, 0, 0] });
        Self::handles().insert(handle, Arc::new(Self { handle, device, state }))
    }

    pub fn default_of(device: usize) -> usize {
        let default = &mut CHOSEN.lock()[device][0];
        if *default == 0 {
            *default = Self::create(device);
        }
        *default
    }

    pub fn current_of(device: usize) -> usize {
        let chosen = CHOSEN.lock()[device][1];
        Self::handles().find(chosen).map_or_else(|| Self::default_of(device), |_| chosen)
    }

    pub fn make_current(&self) {
        CHOSEN.lock()[self.device][1] = self.handle;
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize, stream: &Arc<Stream>) -> Result<usize> {
        if bytes == 0 {
            return Ok(0);
        }
        let is_captured = stream.is_capturing();
        let kind = if is_captured { Kind::OfGraph } else { Kind::Pooled(Arc::clone(self)) };
        let block = memory::allocate(&stream.context, kind, bytes, 0)?;
        if !is_captured {
            let values = &mut self.state.lock().values;
            values[USED] += bytes as u64;
            values[RESERVED] = values[RESERVED].max(values[USED].next_multiple_of(CHUNK_BYTES));
            // The highest value follows each.
            [RESERVED, USED]
                .into_iter()
                .for_each(|it| values[it + 1] = values[it + 1].max(values[it]));
        }
        stream.submit(Work::Allocate(Arc::clone(&block))).inspect_err(|_| block.remove())?;
        Ok(block.address)
    }

    pub fn note_free(&self, bytes: usize) {
        self.state.lock().values[USED] -= bytes as u64;
    }

    pub fn trim(&self, kept: u64) {
        let values = &mut self.state.lock().values;
        let kept = kept.max(values[USED]).min(values[RESERVED]);
        values[RESERVED] = kept.next_multiple_of(CHUNK_BYTES);
    }
}

/// Each pool gives back what is above its threshold when the host has waited.
pub fn trim_all() {
    for (_, pool) in Pool::handles().list() {
        let threshold = pool.state.lock().values[THRESHOLD];
        pool.trim(threshold);
    }
}

pub fn free_in_order(address: usize, stream: &Arc<Stream>) -> Result {
    if address == 0 {
        return Ok(());
    } else if stream.is_capturing() {
        let is_graphs = memory::find(address).is_some_and(|it| matches!(it.kind, Kind::OfGraph));
        crate::code::require(is_graphs)?;
    }
    let block = memory::claim(address, |kind| {
        matches!(kind, Kind::Device | Kind::Pooled(_) | Kind::OfGraph)
    })?;
    stream.submit(Work::Free(block)).map(drop)
}
