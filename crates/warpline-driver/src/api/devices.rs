//! Listing and choosing devices.

use std::sync::atomic::Ordering::Relaxed;

use super::{Out, Text, calls};
use crate::code::{Code, require};
use crate::machine::context::{self, Context};
use crate::machine::device::{self, checked};
use crate::machine::process;
use crate::report::settings;

calls!(
    fn cuInit(flags: u32) {
        require(flags == 0)?;
        process::start();
        process::require_start()
    }
    #[also(cudaDriverGetVersion)]
    fn cuDriverGetVersion(version: Out<i32>) {
        version.set(device::VERSION)
    }
    fn cudaRuntimeGetVersion(version: Out<i32>) {
        version.set(if crate::call::RUNTIME.load(Relaxed) == 12 { 12_090 } else { device::VERSION })
    }
    #[also(cudaGetDeviceCount)]
    fn cuDeviceGetCount(count: Out<i32>) {
        count.set(settings().devices as i32)
    }
    fn cuDeviceGet(found: Out<i32>, device: i32) {
        checked(device).and_then(|_| found.set(device))
    }
    fn cuDeviceGetName(name: Out<u8>, room: i32, device: i32) {
        checked(device).and_then(|_| name.set_text(room.max(0) as usize, device::NAME)).map(drop)
    }
    #[also(cuDeviceGetUuid_v2)]
    fn cuDeviceGetUuid(uuid: Out<[u8; 16]>, device: i32) {
        uuid.set(device::uuid(checked(device)?))
    }
    fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) {
        checked(device).and_then(|_| bytes.set(device::memory_bytes()))
    }
    #[also(cudaDeviceGetAttribute)]
    fn cuDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32) {
        value.set(device::attribute(attribute, checked(device)?)?)
    }
    fn cuDeviceComputeCapability(major: Out<i32>, minor: Out<i32>, device: i32) {
        checked(device).and_then(|_| major.set(9)).and_then(|()| minor.set(0))
    }
    #[also(cudaDeviceGetPCIBusId)]
    fn cuDeviceGetPCIBusId(text: Out<u8>, room: i32, device: i32) {
        text.set_text(room.max(0) as usize, &device::pci_address(checked(device)?)).map(drop)
    }
    #[also(cudaDeviceGetByPCIBusId)]
    fn cuDeviceGetByPCIBusId(found: Out<i32>, text: Text) {
        let text = text.text()?.to_uppercase();
        let device =
            (0..settings().devices).find(|&it| text.ends_with(&device::pci_address(it)[5..]));
        found.set(device.ok_or(Code::INVALID_DEVICE)? as i32)
    }
    #[also(cudaDeviceCanAccessPeer)]
    fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) {
        can.set((checked(device)? != checked(peer)?).into())
    }
    #[also(cudaDeviceGetP2PAttribute)]
    fn cuDeviceGetP2PAttribute(value: Out<i32>, attribute: u32, from: i32, to: i32) {
        Code::INVALID_DEVICE.unless(checked(from)? != checked(to)?)?;
        // The rank of the link; access, atomics and arrays; only some atomics.
        value.set(
            *[0, 1, 1, 1, 0].get(attribute.wrapping_sub(1) as usize).ok_or(Code::INVALID_VALUE)?,
        )
    }
    fn cudaSetDevice(device: i32) {
        context::make_current(Context::retain(checked(device)?).handle);
        Ok(())
    }
    fn cudaInitDevice(device: i32, _device_flags: u32, _flags: u32) {
        checked(device).map(|device| drop(Context::retain(device)))
    }
    fn cudaGetDevice(device: Out<i32>) {
        device.set(context::current_device() as i32)
    }
    fn cudaChooseDevice(device: Out<i32>, _wanted: usize) {
        device.set(0)
    }
    #[also(cudaProfilerStart, cudaProfilerStop, cuProfilerStop)]
    fn cuProfilerStart() {
        Ok(())
    }
);
