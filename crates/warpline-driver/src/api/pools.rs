//! Allocation in stream order.

use super::managed::Location;
use super::pointers::On;
use super::{Handle, In, Out, calls};
use crate::code::{Code, Result, require};
use crate::machine::device::checked;
use crate::machine::handles::Object;
use crate::machine::pool::{self, Pool, RESERVED, THRESHOLD, USED};

/// The start of `CUmemPoolProps`, and of `CUmemAllocationProp` too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Grant {
    location: Location,
    flags: u32,
}

impl Grant {
    /// Each device, and whether it may write if it has access.
    pub fn all(grants: In<Self>, count: usize) -> Result<Vec<(usize, Option<bool>)>> {
        let read = |it: Self| {
            require([0, 1, 3].contains(&it.flags))?;
            Ok((it.location.device()?, (it.flags != 0).then_some(it.flags == 3)))
        };
        grants.list(count)?.into_iter().map(read).collect()
    }

    pub fn flags_of(access: Option<bool>) -> u32 {
        access.map_or(0, |writes| if writes { 3 } else { 1 })
    }
}

calls!(
    #[also(cudaMallocAsync)]
    fn cuMemAllocAsync(made: Out<usize>, bytes: usize, stream: On) {
        let stream = stream.get()?;
        made.make(|| {
            Pool::handles().get(Pool::current_of(stream.context.device))?.allocate(bytes, &stream)
        })
    }
    #[also(cudaMallocFromPoolAsync)]
    fn cuMemAllocFromPoolAsync(made: Out<usize>, bytes: usize, pool: Handle<Pool>, stream: On) {
        made.make(|| pool.get()?.allocate(bytes, &stream.get()?))
    }
    #[also(cudaFreeAsync)]
    fn cuMemFreeAsync(address: usize, stream: On) {
        pool::free_in_order(address, &stream.get()?)
    }
    #[also(cudaDeviceGetDefaultMemPool)]
    fn cuDeviceGetDefaultMemPool(pool: Out<usize>, device: i32) {
        pool.set(Pool::default_of(checked(device)?))
    }
    #[also(cudaDeviceGetMemPool)]
    fn cuDeviceGetMemPool(pool: Out<usize>, device: i32) {
        pool.set(Pool::current_of(checked(device)?))
    }
    #[also(cudaDeviceSetMemPool)]
    fn cuDeviceSetMemPool(device: i32, pool: Handle<Pool>) {
        let pool = pool.get()?;
        require(pool.device == checked(device)?).map(|()| pool.make_current())
    }
    #[also(cudaMemPoolCreate)]
    fn cuMemPoolCreate(made: Out<usize>, properties: In<Properties>) {
        made.make(|| properties.get()?.location.device().map(Pool::create))
    }
    #[also(cudaMemPoolDestroy)]
    fn cuMemPoolDestroy(pool: Handle<Pool>) {
        require(Pool::default_of(pool.get()?.device) != pool.0)
            .and_then(|()| pool.remove())
            .map(drop)
    }
    #[also(cudaMemPoolTrimTo)]
    fn cuMemPoolTrimTo(pool: Handle<Pool>, kept: u64) {
        pool.get().map(|pool| pool.trim(kept))
    }
    #[also(cudaMemPoolGetAttribute)]
    fn cuMemPoolGetAttribute(pool: Handle<Pool>, attribute: u32, value: Out<u64>) {
        let values = pool.get()?.state.lock().values;
        match attribute as usize {
            index @ 1..THRESHOLD => value.cast().set(values[index] as i32),
            index @ THRESHOLD..9 => value.set(values[index]),
            _ => Err(Code::INVALID_VALUE),
        }
    }
    #[also(cudaMemPoolSetAttribute)]
    fn cuMemPoolSetAttribute(pool: Handle<Pool>, attribute: u32, value: In<u64>) {
        let (pool, index) = (pool.get()?, attribute as usize);
        let value =
            if index < THRESHOLD { value.cast::<u32>().get()?.into() } else { value.get()? };
        let values = &mut pool.state.lock().values;
        if (1..=THRESHOLD).contains(&index) {
            values[index] = value;
        } else {
            // A highest value can only be reset.
            require([RESERVED + 1, USED + 1].contains(&index) && value == 0)?;
            values[index] = values[index - 1];
        }
        Ok(())
    }
    #[also(cudaMemPoolSetAccess)]
    fn cuMemPoolSetAccess(pool: Handle<Pool>, grants: In<Grant>, count: usize) {
        let (pool, grants) = (pool.get()?, Grant::all(grants, count)?);
        grants.into_iter().for_each(|(device, access)| pool.state.lock().access[device] = access);
        Ok(())
    }
    #[also(cudaMemPoolGetAccess)]
    fn cuMemPoolGetAccess(flags: Out<u32>, pool: Handle<Pool>, location: In<Location>) {
        let access = pool.get()?.state.lock().access;
        flags.set(Grant::flags_of(access[location.get()?.device()?]))
    }
);
