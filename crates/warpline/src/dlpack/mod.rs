//! Memory in and out of PyTorch, NumPy, CuPy, JAX and others through [DLPack], with no copy.
//!
//! [`import`] makes a buffer of another library's [`Tensor`], and [`export`] makes a tensor of
//! warpline's memory. Both work on CUDA devices and the CPU device.
//!
//! warpline cannot see the other library's work, so each call takes the stream on which the two
//! meet: usually the other library's, from [`cuda::import_stream`](crate::cuda::import_stream).
//! [`hand_over`] orders each later change of hands.
//!
//! ```
//! use warpline::{Device, DeviceId, dlpack};
//!
//! let stream = Device::open(DeviceId::Cpu)?.new_stream()?;
//! let tensor = dlpack::export(&stream, &mut stream.upload(&[1, 2, 3, 4])?, &[2, 2])?;
//! // SAFETY: nothing else uses the memory.
//! let buffer = unsafe { dlpack::import::<i32>(&stream, &tensor) }?;
//! assert_eq!(stream.download(&buffer)?, [1, 2, 3, 4]);
//! # Ok::<(), warpline::Error>(())
//! ```
//!
//! [DLPack]: https://dmlc.github.io/dlpack/latest/

mod abi;
mod tensor;

use std::ops::Deref;
use std::sync::Arc;

use abi::{DataType, Place};
pub use tensor::{Abi, Tensor};
use tensor::{Parts, row_major};
use warpline_types::{Result, bail, error};

use crate::hal::RawMemory;
use crate::memory::{RustType, byte_len};
use crate::runtime::failure::Verdict;
use crate::runtime::{Block, Fencing, Foreign, Mark, Marks};
use crate::stream::Use;
use crate::{DeviceBuffer, DeviceId, DeviceSlice, DeviceView, Element, Operand, Stream};

/// Makes a tensor of `memory`, in row-major order, and [hands it over](hand_over) on `stream`.
///
/// The tensor is read-only unless the memory is given as mutable. It keeps the allocation alive,
/// which from now on goes back to the driver instead of the pool. Pinned memory becomes a tensor
/// on the CPU, and managed memory one on its GPU.
///
/// # Errors
/// If the shape has another number of elements, or they are structs. If the memory is an OpenCL
/// device's, or a view from a raw pointer. As [`hand_over`].
pub fn export<O: Operand>(stream: &Stream, memory: O, shape: &[usize]) -> Result<Tensor> {
    let used = memory.into_use();
    let Some(data_type) = DataType::of::<O::Element>() else {
        let name = RustType::of::<O::Element>().name();
        bail!(Unsupported, "DLPack has no type for `{name}`: `cast` the memory to numbers first");
    };
    let ((strides, wanted), len) = (row_major(shape)?, used.span.len::<O::Element>());
    if wanted != len {
        bail!(InvalidInput, "the shape {shape:?} has {wanted} elements, but the memory has {len}");
    }
    let Some(block) = used.span.block else {
        bail!(InvalidInput, "a view from a raw pointer cannot be exported: nothing keeps it alive");
    };
    let region = used.span.region();
    let host = region.host().filter(|_| region.memory.handle != RawMemory::MANAGED);
    let (kind, index, data) = match (host, block.device.summary.id) {
        (None, DeviceId::Cuda(index)) => (Place::CUDA, index, region.address().unwrap_or(0) as _),
        (None, DeviceId::OpenCl(_)) if len > 0 => return Err(no_opencl()),
        (host, _) => (Place::CPU, 0, host.map_or(0, |first| first as usize)),
    };
    order(stream, used)?;
    block.mark_exported();
    Ok(Tensor(Arc::new(Parts {
        // DLPack wants an empty tensor to point nowhere.
        data: if len == 0 { 0 } else { data },
        // Many consumers ignore an offset.
        byte_offset: 0,
        place: Place { kind, index: index as i32 },
        data_type,
        shape: shape.to_vec(),
        strides,
        read_only: !used.writes,
        _owner: Box::new(block.clone()),
    })))
}

/// Makes a buffer of a tensor's elements, which are ready once `stream` has run what it holds now.
///
/// The buffer is ordered like any other, and keeps the tensor alive until the work that uses it
/// is complete. If that is after the buffer's drop, the tensor's deleter runs among the device's
/// [callbacks](Stream::on_complete).
///
/// # Errors
/// If the tensor is read-only, does not [hold](Tensor::holds) `T`, has gaps or another order than
/// row-major, is misaligned, or lies on another device. If the stream is recording, or OpenCL's.
///
/// # Safety
/// While the buffer lives, nothing else uses the elements, except between two calls of
/// [`hand_over`]. Work that still uses them afterwards was handed over too.
pub unsafe fn import<T: Element>(stream: &Stream, tensor: &Tensor) -> Result<DeviceBuffer<T>> {
    if tensor.is_read_only() {
        bail!(InvalidInput, "{tensor:?} is read-only: use `import_read_only`");
    }
    // SAFETY: the caller's promise is the stronger one.
    unsafe { import_read_only(stream, tensor) }.map(|buffer| buffer.0)
}

/// As [`import`], for a tensor that is only read.
///
/// # Errors
/// As [`import`], except that the tensor may be read-only.
///
/// # Safety
/// As [`import`], except that others may read the elements at any time.
pub unsafe fn import_read_only<T: Element>(
    stream: &Stream,
    tensor: &Tensor,
) -> Result<ReadOnlyBuffer<T>> {
    let (device, place) = (stream.state(), tensor.0.place);
    match device.summary.id {
        DeviceId::OpenCl(_) => return Err(no_opencl()),
        id if place.device() == Some(id) || place.is_shared() => {}
        _ => {
            bail!(WrongDevice, "the tensor is on {place}, but the stream is on {}", device.summary)
        }
    }
    let (first, bytes) = extent::<T>(tensor)?;
    let on_host = device.summary.id == DeviceId::Cpu || place.kind == Place::CUDA_HOST;
    let memory =
        RawMemory { address: first as u64, host: if on_host { first } else { 0 }, handle: 0 };
    let buffer = DeviceBuffer::from_block(Block::foreign(device, memory, bytes, tensor.clone()))?;
    meet(stream, Use::writing(buffer.span()), None)?;
    Ok(ReadOnlyBuffer(buffer))
}

/// The address and size of a tensor that is a plain run of `T`.
fn extent<T: Element>(tensor: &Tensor) -> Result<(usize, usize)> {
    let Parts { data, byte_offset, data_type, shape, strides, .. } = &*tensor.0;
    let name = || RustType::of::<T>().name();
    if !tensor.holds::<T>() {
        bail!(InvalidInput, "the tensor holds {data_type}, but `{}` was asked for", name());
    }
    let (dense, len) = row_major(shape)?;
    if len == 0 {
        return Ok((0, 0));
    }
    // The stride of an axis with one element means nothing.
    if (0..shape.len()).any(|axis| shape[axis] > 1 && strides[axis] != dense[axis]) {
        bail!(
            InvalidInput,
            "a tensor of shape {shape:?} needs the strides {dense:?}, but has {strides:?}: make it \
             contiguous first"
        );
    }
    let bytes = byte_len::<T>(len)?;
    let first = usize::try_from(*byte_offset).ok().and_then(|offset| data.checked_add(offset));
    match first.filter(|first| *data != 0 && first.checked_add(bytes).is_some()) {
        Some(first) if first.is_multiple_of(align_of::<T>()) => Ok((first, bytes)),
        Some(first) => {
            bail!(InvalidInput, "the tensor at {first:#x} is misaligned for `{}`", name())
        }
        None => bail!(InvalidInput, "no {bytes} bytes can lie at {data:#x} + {byte_offset}"),
    }
}

/// Orders warpline's work on `memory` against another library's work on `stream`.
///
/// What the stream is given from now on comes after warpline's earlier work on the memory, and
/// warpline's later work comes after what the stream holds now. So call it when the other library
/// gets the memory, and again when warpline gets it back. Give the memory as mutable if the other
/// library writes it.
///
/// Unlike [`cuda::declare_use`](crate::cuda::declare_use), it works on the CPU device too, and
/// where the host can reach the memory it waits for the stream.
///
/// # Errors
/// If the memory is on another device, under a host guard or known to hold the output of failed
/// work, or the stream is recording. After a wait, as [`Stream::download`].
pub fn hand_over(stream: &Stream, memory: impl Operand) -> Result<()> {
    order(stream, memory.into_use())
}

fn order(stream: &Stream, used: Use<'_>) -> Result<()> {
    let (ledger, verdict) = (&stream.state().health.ledger, Verdict::default());
    let mark = meet(stream, used, Some(&verdict))?;
    if used.span.region().host().is_some() {
        mark.wait()?;
        return ledger.after_download(mark.stream(), mark.number, Some(&verdict));
    }
    // The other library cannot be told later, so a failure that is known by now is an error.
    verdict.show()
}

/// An empty command that uses the memory. Its fence follows at once, so that others wait for no
/// more of the other library's work than there is now.
fn meet(stream: &Stream, used: Use<'_>, verdict: Option<&Verdict>) -> Result<Mark> {
    used.span.check_device(stream.state())?;
    stream.live("dlpack")?.submit_deciding(&[used], Fencing::After, verdict, |_| Ok(()))
}

fn no_opencl() -> crate::Error {
    error!(
        Unsupported,
        "DLPack names no OpenCL context or queue: share a `cl_mem` through `warpline::opencl`"
    )
}

/// Imported elements that may not be written. It has the reading methods of a [`DeviceBuffer`].
#[derive(Debug)]
pub struct ReadOnlyBuffer<T: Element>(DeviceBuffer<T>);

impl<T: Element> Deref for ReadOnlyBuffer<T> {
    type Target = DeviceBuffer<T>;

    fn deref(&self) -> &DeviceBuffer<T> {
        &self.0
    }
}

impl<T: Element> DeviceSlice for ReadOnlyBuffer<T> {
    type Element = T;

    fn as_view(&self) -> DeviceView<'_, T> {
        self.0.as_view()
    }
}

/// Waits for all work on the stream's device, and for the deleters of the imported tensors that have
/// been dropped. Call it before the other library shuts down, without any lock that its deleters take,
/// such as Python's.
///
/// # Errors
/// As [`Device::synchronize`](crate::Device::synchronize). After a fatal fault, the tensors are leaked.
pub fn wait_for_deleters(stream: &Stream) -> Result<()> {
    crate::process::check()?;
    let outcome = stream.device().synchronize();
    // This takes the deleters' way, behind them.
    let (alive, dropped) = std::sync::mpsc::channel::<()>();
    stream.state().releases.drop_after(Marks::new(), Foreign::new(alive));
    let _ = dropped.recv();
    outcome
}
