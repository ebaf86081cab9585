//! Fused kernels, activations and softmax, against PyTorch and plain Rust.
//!
//! Each closure costs a compile on each device, so the tests that repeat others for more types are
//! ignored by default.

mod activation;
mod map;
mod operations;
mod prefix_sum;
mod reduce;
mod softmax;
#[cfg(feature = "half")]
mod softmax_16;
#[path = "../support/mod.rs"]
mod support;

use warpline::{Device, DeviceBuffer, DeviceId, Element, Result, Stream};

const FIXTURES: &[u8] = include_bytes!("../fixtures/fused.safetensors");

/// Runs a test with a stream of each device.
fn on_each_stream(test: impl Fn(&Stream) -> Result<()>) {
    support::on_each_device(|device| test(&device.new_stream()?));
}

/// Also in the CPU device's checked mode, which runs the kernels of a GPU.
fn on_each_kind_of_kernel(test: impl Fn(&Stream) -> Result<()>) {
    on_each_stream(|stream| {
        test(stream)?;
        let device = stream.device();
        if device.id() != DeviceId::Cpu || device.is_checked() {
            return Ok(());
        }
        println!("in checked mode");
        test(&device.with_engine(warpline::CpuEngine::Cxx)?.with_checks(true)?.new_stream()?)
    });
}

/// For a test whose kernels others run on each device in a like form. An ignored test repeats it there.
fn on_the_best_device(test: impl Fn(&Stream) -> Result<()>) {
    test(&Device::best().unwrap().new_stream().unwrap()).unwrap();
}

/// `large`, or `small` where every access is simulated.
fn size_for(stream: &Stream, large: usize, small: usize) -> usize {
    let device = stream.device();
    if device.is_checked() || device.summary().name.starts_with("Oclgrind") { small } else { large }
}

/// A buffer with the values from `offset` on.
fn at_offset<T: Element + Default>(
    stream: &Stream,
    offset: usize,
    values: &[T],
) -> Result<DeviceBuffer<T>> {
    stream.upload(&[&vec![T::default(); offset], values].concat())
}

/// Runs a test on the devices that can hold two buffers of this many bytes.
fn on_devices_with(bytes: u64, test: impl Fn(&Stream) -> Result<()>) {
    let (each, any) = (bytes.div_ceil(1 << 30), |_: &Device| true);
    support::on_devices_with_room("a device", any, [each, 2 * each], |it| test(&it.new_stream()?));
}
