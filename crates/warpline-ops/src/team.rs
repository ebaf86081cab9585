//! The host's side of `team.h`: how kernels share out their work on each kind of device.

use warpline::{Device, DeviceView, Element, Grid, Kernel, Source};

use crate::number::{AnyFloat, Type};
use crate::strategy::Strategy;
use crate::tensor::Widest;

/// The threads of a block on a GPU, unless a kernel needs more.
pub(crate) const BLOCK: usize = 256;

/// A kernel whose blocks just fill the device starts early only if it reads at most this. The pause between
/// two kernels then costs more than blocks that crowd on the multiprocessors that happen to be free.
pub(crate) const EARLY_BYTES: usize = 8 << 20;

/// The largest block of at most `wanted` threads that is a power of two and can run the kernel.
pub(crate) fn block_size(kernel: &Kernel, wanted: usize) -> usize {
    kernel.fit_block(1usize << wanted.max(1).ilog2())[0]
}

/// A thread for each of `count` items. The block is the same for any count, since PoCL compiles for
/// each size.
pub(crate) fn thread_each(kernel: &Kernel, count: usize) -> Grid {
    Grid::covering(count).with_block_size(block_size(kernel, BLOCK))
}

/// The block for serial threads that each take this many elements. It has few sizes, since PoCL
/// compiles for each.
pub(crate) fn serial_block_size(kernel: &Kernel, elements: usize) -> usize {
    block_size(kernel, if elements < 256 { 64 } else { 1 })
}

/// Whether a GPU can read it in packs of 16 bytes.
pub(crate) fn starts_pack<T: Element>(view: DeviceView<'_, T>) -> bool {
    // A cast checks the alignment even of memory that has no address.
    view.cast::<u8>().and_then(|bytes| bytes.slice(..16)?.cast::<Widest>()).is_ok()
}

/// Portable source that may include `team.h`, `half.h` and `early.h`.
pub(crate) fn source(device: &Device, name: &str, text: &str) -> Source {
    Source::portable(text)
        .with_name(name)
        .with_header("common.h", include_str!("common.h"))
        .with_header("team.h", include_str!("team.h"))
        .with_header("early.h", include_str!("early.h"))
        .with_header("half.h", include_str!("half.h"))
        .with_define("INLINE_PTX", u8::from(Strategy::of(device).inline_ptx))
        .with_define("SERIAL", u8::from(Strategy::of(device).serial))
        .with_define("BLOCK", BLOCK)
}

/// As [`source`], and it may include `stored.h` for tensors of `T`.
pub(crate) fn source_for<T: AnyFloat>(device: &Device, name: &str, text: &str) -> Source {
    let real = if T::TYPE == Type::F64 { "double" } else { "float" };
    source(device, name, text)
        .with_header("stored.h", include_str!("stored.h"))
        .with_define("real", real)
        .with_define("REAL_BYTES", T::TYPE.widened().size())
        .with_define("stored", if T::TYPE.is_half() { "uint16_t" } else { real })
        .with_define("STORED_BYTES", T::TYPE.size())
        .with_define("STORED_IS_F16", u8::from(T::TYPE == Type::F16))
}
