//! Contexts, their settings and their peers.

use super::{Handle, In, Out, calls};
use crate::code::{Code, Result, require};
use crate::machine::context::{self, Context, PRIMARIES, STACK};
use crate::machine::device::checked;
use crate::machine::handles::Object;
use crate::machine::stream::MOST_URGENT;

/// Host memory can always be mapped.
const MAP_HOST: u32 = 8;

fn check_flags(flags: u32) -> Result {
    require(flags < 256 && (flags & 7).count_ones() <= 1)
}

fn push(handle: usize) {
    STACK.with(|stack| stack.borrow_mut().push(handle));
}

fn create(made: Out<usize>, flags: u32, device: i32) -> Result {
    check_flags(flags)?;
    made.make(|| {
        checked(device).map(|device| Context::create(device, flags).handle).inspect(|&it| push(it))
    })
}

/// A primary context's handle is good even before it is first used.
fn check_handle(context: Handle<Context>) -> Result {
    if context::primary_device(context.0).is_some() { Ok(()) } else { context.get().map(drop) }
}

fn set_primary_flags(device: usize, flags: u32) -> Result {
    check_flags(flags)?;
    PRIMARIES.lock()[device].flags = flags;
    Context::handles()
        .find(context::primary_handle(device))
        .inspect(|it| it.settings.lock().flags = flags);
    Ok(())
}

calls!(
    fn cuDevicePrimaryCtxRetain(context: Out<usize>, device: i32) {
        context.make(|| Ok(Context::retain(checked(device)?).handle))
    }
    #[also(cuDevicePrimaryCtxRelease)]
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        Context::release(checked(device)?)
    }
    #[also(cuDevicePrimaryCtxReset)]
    fn cuDevicePrimaryCtxReset_v2(device: i32) {
        checked(device).map(Context::reset)
    }
    #[also(cudaThreadExit)]
    fn cudaDeviceReset() {
        Context::reset(context::current_device());
        Ok(())
    }
    #[also(cuDevicePrimaryCtxSetFlags)]
    fn cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) {
        set_primary_flags(checked(device)?, flags)
    }
    fn cudaSetDeviceFlags(flags: u32) {
        set_primary_flags(context::current_device(), flags)
    }
    fn cudaGetDeviceFlags(flags: Out<u32>) {
        let value = Context::current_as_it_is()?.settings.lock().flags;
        flags.set(value | MAP_HOST)
    }
    fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, is_active: Out<i32>) {
        let device = checked(device)?;
        let value = PRIMARIES.lock()[device].flags;
        flags.set(value)?;
        is_active.set(Context::handles().find(context::primary_handle(device)).is_some().into())
    }
    fn cuCtxCreate_v2(made: Out<usize>, flags: u32, device: i32) {
        create(made, flags, device)
    }
    fn cuCtxCreate_v3(made: Out<usize>, _affinities: usize, _count: i32, flags: u32, device: i32) {
        create(made, flags, device)
    }
    fn cuCtxCreate_v4(made: Out<usize>, _parameters: In<u8>, flags: u32, device: i32) {
        create(made, flags, device)
    }
    #[also(cuCtxDestroy)]
    fn cuCtxDestroy_v2(context: Handle<Context>) {
        require(context.0 != 0)?;
        Code::INVALID_CONTEXT.unless(context::primary_device(context.0).is_none())?;
        context.remove()?.end();
        if context::current_handle() == Some(context.0) {
            context::make_current(0);
        }
        Ok(())
    }
    #[also(cuCtxPushCurrent)]
    fn cuCtxPushCurrent_v2(context: Handle<Context>) {
        require(context.0 != 0).and_then(|()| check_handle(context)).map(|()| push(context.0))
    }
    #[also(cuCtxPopCurrent)]
    fn cuCtxPopCurrent_v2(context: Out<usize>) {
        context.offer(context::current_handle().ok_or(Code::INVALID_CONTEXT)?);
        context::make_current(0);
        Ok(())
    }
    fn cuCtxSetCurrent(context: Handle<Context>) {
        if context.0 != 0 {
            check_handle(context)?;
        }
        context::make_current(context.0);
        Ok(())
    }
    fn cuCtxGetCurrent(context: Out<usize>) {
        context.set(context::current_handle().unwrap_or(0))
    }
    fn cuCtxGetDevice(device: Out<i32>) {
        device.set(Context::current_as_it_is()?.device as i32)
    }
    fn cuCtxGetDevice_v2(device: Out<i32>, context: usize) {
        device.set(Context::named(context)?.device as i32)
    }
    fn cuCtxGetId(context: usize, id: Out<usize>) {
        id.set(Context::named(context)?.serial)
    }
    fn cuCtxGetApiVersion(context: usize, version: Out<u32>) {
        Context::named(context).and_then(|_| version.set(3020))
    }
    fn cuCtxGetFlags(flags: Out<u32>) {
        let value = Context::current()?.settings.lock().flags;
        flags.set(value)
    }
    fn cuCtxSetFlags(flags: u32) {
        check_flags(flags)?;
        Context::current().map(|context| context.settings.lock().flags = flags)
    }
    #[also(cudaDeviceSynchronize, cudaThreadSynchronize)]
    fn cuCtxSynchronize() {
        Context::current()?.synchronize()
    }
    fn cuCtxSynchronize_v2(context: usize) {
        Context::named(context)?.synchronize()
    }
    #[also(cudaDeviceGetLimit, cudaThreadGetLimit)]
    fn cuCtxGetLimit(value: Out<usize>, limit: u32) {
        let limits = Context::current()?.settings.lock().limits;
        value.set(*limits.get(limit as usize).ok_or(Code::INVALID_VALUE)?)
    }
    #[also(cudaDeviceSetLimit, cudaThreadSetLimit)]
    fn cuCtxSetLimit(limit: u32, value: usize) {
        let context = Context::current()?;
        require(limit != 0 || value as u64 <= warpline_ptx::MAX_LOCAL_BYTES)?;
        *context.settings.lock().limits.get_mut(limit as usize).ok_or(Code::INVALID_VALUE)? = value;
        Ok(())
    }
    #[also(cudaDeviceGetCacheConfig, cudaThreadGetCacheConfig)]
    fn cuCtxGetCacheConfig(config: Out<u32>) {
        let value = Context::current()?.settings.lock().cache_config;
        config.set(value)
    }
    #[also(cudaDeviceSetCacheConfig, cudaThreadSetCacheConfig)]
    fn cuCtxSetCacheConfig(config: u32) {
        require(config < 4)?;
        Context::current().map(|context| context.settings.lock().cache_config = config)
    }
    // Every GPU since Maxwell has banks of four bytes.
    #[also(cudaDeviceGetSharedMemConfig)]
    fn cuCtxGetSharedMemConfig(config: Out<u32>) {
        config.set(1)
    }
    #[also(cudaDeviceSetSharedMemConfig)]
    fn cuCtxSetSharedMemConfig(config: u32) {
        require(config < 3)
    }
    #[also(cudaCtxResetPersistingL2Cache)]
    fn cuCtxResetPersistingL2Cache() {
        Context::current().map(drop)
    }
    #[also(cudaDeviceGetStreamPriorityRange)]
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        least.offer(0);
        greatest.offer(MOST_URGENT);
        Ok(())
    }
    fn cuCtxEnablePeerAccess(peer: Handle<Context>, flags: u32) {
        require(flags == 0)?;
        Context::current()?.enable_peer(&*peer.get()?)
    }
    fn cuCtxDisablePeerAccess(peer: Handle<Context>) {
        Context::current()?.disable_peer(&*peer.get()?)
    }
    fn cudaDeviceEnablePeerAccess(peer: i32, flags: u32) {
        require(flags == 0)?;
        Context::current()?.enable_peer(&Context::retain(checked(peer)?))
    }
    fn cudaDeviceDisablePeerAccess(peer: i32) {
        Context::current()?.disable_peer(&Context::retain(checked(peer)?))
    }
);
