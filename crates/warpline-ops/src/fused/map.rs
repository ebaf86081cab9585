//! A closure's value for each element.

use smallvec::SmallVec;
use warpline::{DeviceView, DeviceViewMut, Grid, Result, Stream, arg};

use super::addressing::{Operand, Order, Role};
use super::closure::{Closure, Each, Tracer};
use super::codegen::Template;
use super::outputs::{AnyOutput, Write, scratch};
use super::{InPlaceInputs, Inputs, ManyInPlaceInputs, ManyInputs, Outputs, Scalar};
use crate::error::bail;
use crate::number::Type;
use crate::strategy::Strategy;
use crate::tensor::Layout;
use crate::{TensorMut, TensorViewMut, team};

/// The elements of a serial thread.
const RUN: usize = 1 << 14;

/// With at most this many indices, a GPU's kernel takes less time than the pause before it.
const MOST_EARLY: usize = 1 << 16;

static MAP: Template = Template::new("map", include_str!("map.cu"), &[("RUN", RUN)]);

/// Sets each element of `out` to the closure's value for the inputs' elements at that place.
///
/// ```
/// use warpline_ops::fused;
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let (x, y) = (stream.upload(&[1.0f32, 2.0])?, stream.upload(&[-2.0f32, 50.0])?);
/// let mut out = stream.alloc(2)?;
/// fused::map(&stream, (&x, &y), &mut out, |x, y| (2.0 * x + y).tanh() * x)?;
/// assert_eq!(stream.download(&out)?, [0.0, 2.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If an input does not broadcast to the shape of `out`, has never been written, or is on another
/// device.
pub fn map<T: Scalar, F>(
    stream: &Stream,
    inputs: impl Inputs<F, T>,
    mut out: impl TensorMut<Element = T>,
    closure: F,
) -> Result<()> {
    overwrite(stream, inputs, out.as_tensor_mut(), closure).map_err(|error| error.about("map"))
}

/// As [`map()`], but the closure also gets the element of `out`, after the inputs'. They may be
/// `()`.
///
/// ```
/// use warpline_ops::fused;
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let gradient = stream.upload(&[4.0f32, -2.0])?;
/// let mut weights = stream.upload(&[1.0f32, 1.0])?;
/// let rate = 0.25;
/// fused::map_in_place(&stream, &gradient, &mut weights, |g, w| w - rate * g)?;
/// assert_eq!(stream.download(&weights)?, [0.0, 1.5]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`map()`], and if `out` has never been written.
pub fn map_in_place<T: Scalar, F>(
    stream: &Stream,
    inputs: impl InPlaceInputs<F, T>,
    mut out: impl TensorMut<Element = T>,
    closure: F,
) -> Result<()> {
    update(stream, inputs, out.as_tensor_mut(), closure)
        .map_err(|error| error.about("map_in_place"))
}

/// As [`map()`], for a tuple of two to four outputs of one shape. The closure gives a tuple.
///
/// ```
/// use warpline_ops::fused;
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = stream.upload(&[2.5f32, -0.25])?;
/// let (mut whole, mut rest) = (stream.alloc::<i32>(2)?, stream.alloc::<f32>(2)?);
/// fused::map_many(&stream, &x, (&mut whole, &mut rest), |x| (x.floor().cast(), x - x.floor()))?;
/// assert_eq!((stream.download(&whole)?, stream.download(&rest)?), (vec![2, -1], vec![0.5, 0.75]));
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`map()`], and if the outputs' shapes differ.
pub fn map_many<O: Outputs, F>(
    stream: &Stream,
    inputs: impl ManyInputs<F, O::Elements>,
    mut outputs: O,
    closure: F,
) -> Result<()> {
    (inputs.call(Tracer::new(stream), closure, false))
        .and_then(|closure| outputs.erased(|outputs| write(&closure, outputs, false)))
        .map_err(|error| error.about("map_many"))
}

/// As [`map_many`], but the closure also gets the element of each output, after the inputs'. They may be `()`.
///
/// # Errors
/// As [`map_many`], and if an output has never been written.
pub fn map_many_in_place<O: Outputs, F>(
    stream: &Stream,
    inputs: impl ManyInPlaceInputs<F, O::Elements>,
    mut outputs: O,
    closure: F,
) -> Result<()> {
    (inputs.call(Tracer::new(stream), closure, false))
        .and_then(|closure| outputs.erased(|outputs| write(&closure, outputs, true)))
        .map_err(|error| error.about("map_many_in_place"))
}

/// [`map()`] for operations that put their own name on errors.
pub(crate) fn overwrite<T: Scalar, F>(
    stream: &Stream,
    inputs: impl Inputs<F, T>,
    mut out: TensorViewMut<'_, T>,
    closure: F,
) -> Result<()> {
    write(&inputs.call(Tracer::new(stream), closure, false)?, &mut [&mut out], false)
}

/// [`map_in_place`] for operations that put their own name on errors.
pub(crate) fn update<T: Scalar, F>(
    stream: &Stream,
    inputs: impl InPlaceInputs<F, T>,
    mut out: TensorViewMut<'_, T>,
    closure: F,
) -> Result<()> {
    write(&inputs.call(Tracer::new(stream), closure, false)?, &mut [&mut out], true)
}

/// Each output gets one of the closure's results, which has its type.
fn write(closure: &Closure<'_>, outputs: &mut [&mut dyn AnyOutput], reads: bool) -> Result<()> {
    closure.expect_no_axes()?;
    if reads {
        outputs.iter().try_for_each(|output| output.require_shape("`out`"))?;
    }
    let mut shaped = (1..).zip(&*outputs).filter(|(_, output)| !output.is_unshaped());
    let (first, output) = shaped.next().unwrap_or((1, &outputs[0]));
    let shape = &closure.shape_for(&**output)?;
    if let Some((number, other)) = shaped.find(|(_, other)| other.shape() != &shape[..]) {
        let other = other.shape();
        bail!(
            InvalidInput,
            "output {number} has the shape {other:?}, but output {first} has {shape:?}"
        );
    }
    outputs.iter_mut().for_each(|output| output.adopt(shape));
    outputs.iter().try_for_each(|output| output.require_shape("`out`"))?;
    let operands: SmallVec<[Operand; 1]> =
        outputs.iter().map(|output| output.operand(Role::Array)).collect();
    // SAFETY: the inputs broadcast to the outputs' shape, and a mutable view has no element twice.
    lend_all(closure, outputs, reads, Vec::new(), &mut |memory| unsafe {
        launch(closure, &operands, shape, memory)
    })
}

type Memories<'a> = Vec<DeviceViewMut<'a, u8>>;

/// Calls `then` with the memory of all the outputs, after that which is already `lent`.
fn lend_all(
    closure: &Closure<'_>,
    outputs: &mut [&mut dyn AnyOutput],
    reads: bool,
    mut lent: Memories<'_>,
    then: &mut dyn FnMut(Memories<'_>) -> Result<()>,
) -> Result<()> {
    let Some((first, others)) = outputs.split_first_mut() else { return then(lent) };
    first.lend(closure.stream, reads, &mut |memory| {
        closure.expect_disjoint(memory.as_view())?;
        if let Some(other) =
            lent.iter().position(|other| other.as_view().overlaps(memory.as_view()))
        {
            let (number, other) = (lent.len() + 1, other + 1);
            bail!(
                InvalidInput,
                "output {number} overlaps output {other}, but needs memory of its own"
            );
        }
        let mut lent: Memories<'_> = std::mem::take(&mut lent);
        lent.push(memory);
        lend_all(closure, others, reads, lent, then)
    })
}

/// Evaluates the closure at each index of `shape`.
///
/// # Safety
/// The inputs broadcast to that shape. Each output lies in its memory, and is a table or else has the shape,
/// the type of its result, and no element twice.
pub(super) unsafe fn launch(
    closure: &Closure<'_>,
    outputs: &[Operand],
    shape: &[usize],
    memory: Memories<'_>,
) -> Result<()> {
    let (strategy, len) = (Strategy::of(closure.stream.device()), shape.iter().product::<usize>());
    let starts_early = strategy.inline_ptx && len <= MOST_EARLY;
    let variant: &[&str] = if starts_early { &["STARTS_EARLY"] } else { &[] };
    let launcher = closure.kernel((&MAP, variant), outputs, shape, Order::Free)?;
    let grid = if strategy.serial {
        Grid::blocks(len.div_ceil(RUN), 1)
    } else {
        let block = team::block_size(&launcher.kernel, team::BLOCK);
        Grid::blocks(len.div_ceil(block * launcher.lanes), block)
    };
    let grid = if starts_early { grid.starting_early() } else { grid };
    let memory = Each(memory.into_iter().map(arg::untyped));
    // SAFETY: each index below `len` belongs to one thread, and no other is touched. The variant that
    // starts early waits for earlier kernels.
    unsafe { launcher.launch(grid, (memory, len)) }
}

/// Converts elements from one type and layout to another.
///
/// # Safety
/// The layouts have one shape and lie in their memory. That of `to` has no element twice.
pub(super) unsafe fn convert(
    stream: &Stream,
    (from, layout, of): (DeviceView<'_, u8>, &Layout, Type),
    (to, places, wanted): (DeviceViewMut<'_, u8>, &Layout, Type),
) -> Result<()> {
    let closure = Closure::converting(stream, from, layout.clone(), [of, wanted])?;
    let output = Operand { of: wanted, role: Role::Array, layout: places.clone() };
    // SAFETY: the caller's promise.
    unsafe { launch(&closure, &[output], &places.shape, vec![to]) }
}

/// Lends `write` contiguous memory of the type `of` for all the elements of `out`, and stores them there.
pub(super) fn overwrite_as(
    closure: &Closure<'_>,
    out: &mut dyn AnyOutput,
    of: Type,
    write: Write<'_>,
) -> Result<()> {
    let (stream, wanted, dense) = (closure.stream, out.of(), Layout::contiguous(out.shape()));
    out.overwrite(stream, &mut |out| {
        closure.expect_disjoint(out.as_view())?;
        if of == wanted {
            return write(out);
        }
        let mut wide = scratch(stream, of, dense.len())?;
        write(wide.as_view_mut())?;
        // SAFETY: both have an element for each index of the shape.
        unsafe { convert(stream, (wide.as_view(), &dense, of), (out, &dense, wanted)) }
    })
}
