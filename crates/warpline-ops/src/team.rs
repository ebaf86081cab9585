//! The host's side of `team.h`: how kernels share out their work on each kind of device.

use warpline::{Device, DeviceKind, Kernel, Source};

/// The threads of a block on a GPU, unless a kernel needs more.
pub(crate) const BLOCK: usize = 256;

/// Whether each thread works alone, as barriers are slow on a CPU. Checked mode runs the kernels of
/// a GPU instead, so that they are tested where there is none.
pub(crate) fn is_serial(device: &Device) -> bool {
    device.summary().kind == DeviceKind::Cpu && !device.is_checked()
}

/// The largest block of at most `wanted` threads that is a power of two and can run the kernel.
pub(crate) fn block_size(kernel: &Kernel, wanted: usize) -> usize {
    let along_x = kernel.module().device().summary().max_block_size[0];
    1 << wanted.min(kernel.max_block_threads()).min(along_x).max(1).ilog2()
}

/// The block for serial threads that each take this many elements. It has few sizes, since PoCL
/// compiles for each.
pub(crate) fn serial_block_size(kernel: &Kernel, elements: usize) -> usize {
    block_size(kernel, if elements < 256 { 64 } else { 1 })
}

/// Portable source that may include `team.h`.
pub(crate) fn source(device: &Device, name: &str, text: &str) -> Source {
    Source::portable(text)
        .with_name(name)
        .with_header("common.h", include_str!("common.h"))
        .with_header("team.h", include_str!("team.h"))
        .with_define("SERIAL", u8::from(is_serial(device)))
        .with_define("BLOCK", BLOCK)
}
