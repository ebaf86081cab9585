//! Rows of a table by their indices, and the table's gradient.

use warpline::{
    Device, DeviceBuffer, DeviceView, DeviceViewMut, Kernel, KernelParameters, Result, Stream, arg,
};

use super::kernels::{File, Teams, busy_threads, lanes, rows_of};
use crate::axes::Shape;
use crate::error::bail;
use crate::number::Integer;
use crate::overlap::disjoint;
use crate::sort::{self, MAX_ROW_LEN, Order};
use crate::strategy::check_loop_steps;
use crate::team::{BLOCK, thread_each};
use crate::{AnyFloat, Tensor, TensorMut, TensorView, TensorViewMut};

static FILE: File<3> = File::new("embedding.cu", include_str!("embedding.cu"));

/// The gradients of one index that are summed apart from its others.
const CHUNK: usize = 64;

/// Copies the row of `table` that each index names. The table has the shape `[rows, width]`, and `y`
/// has that of the indices with `width` after it.
///
/// An index that is negative or too large gives a row of NaN.
///
/// ```
/// use warpline_ops::{SharedTensor, make, nn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let table = SharedTensor::from_slice([3, 2], &[0.0f32, 0.5, 1.0, 1.5, 2.0, 2.5])?;
/// let tokens = stream.upload(&[2u32, 0])?;
/// assert_eq!(make(|y| nn::embedding(&stream, &table, &tokens, y))?.to_vec()?, [2.0, 2.5, 0.0, 0.5]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not match, an input has never been written, or a tensor is on another device.
pub fn embedding<T: AnyFloat>(
    stream: &Stream,
    table: impl Tensor<Element = T>,
    indices: impl Tensor<Element: Integer>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, table.as_tensor(), indices.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("embedding"))
}

/// Sets each row of `dtable` to the sum of the rows of `dy` whose index names it. All devices add them
/// in the same order.
///
/// An index that is negative or too large makes all of `dtable` NaN.
///
/// # Errors
/// As [`embedding`], if `dtable` has no shape yet, and for 2^31 indices or rows, or more.
pub fn embedding_backward<T: AnyFloat>(
    stream: &Stream,
    indices: impl Tensor<Element: Integer>,
    dy: impl Tensor<Element = T>,
    mut dtable: impl TensorMut<Element = T>,
) -> Result<()> {
    backward(stream, indices.as_tensor(), dy.as_tensor(), dtable.as_tensor_mut())
        .map_err(|error| error.about("embedding_backward"))
}

fn forward<T: AnyFloat, I: Integer>(
    stream: &Stream,
    table: TensorView<'_, T>,
    indices: TensorView<'_, I>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let [rows, width] = rows_of("table", &table.dims::<2>("table")?)?;
    y.expect_shape("y", &with_width(indices.shape(), width))?;
    let (device, table, indices) = (stream.device(), table.load(stream)?, indices.load(stream)?);
    y.overwrite(stream, |y| {
        disjoint!(table, indices => y)?;
        if y.is_empty() {
            return Ok(());
        }
        let lanes = lanes(device, width, &[table, y.as_view()]);
        let gather = kernel::<T, I>(device, lanes, "gather")?;
        let each = if y.len() <= lanes * busy_threads(device) { lanes } else { 4 * lanes };
        let teams = Teams::new(device, &gather, width, [width.div_ceil(each).max(8), BLOCK]);
        check_loop_steps(device, "a row", 4 * width.div_ceil(teams.size))?;
        let (table, y) = (table.cast::<T::AsStored>()?, y.into_cast::<T::AsStored>()?);
        let arguments = (table, parameters(indices, rows), y, width as u32, teams.bits());
        // SAFETY: a team writes its own row, and reads the table only at an index below `rows`. It waits
        // for earlier kernels.
        unsafe { stream.launch(&gather, teams.grid(indices.len()).starting_early(), arguments) }
    })
}

fn backward<T: AnyFloat, I: Integer>(
    stream: &Stream,
    indices: TensorView<'_, I>,
    dy: TensorView<'_, T>,
    mut dtable: TensorViewMut<'_, T>,
) -> Result<()> {
    dtable.require_shape("`dtable`")?;
    let shape @ [rows, width] = rows_of("dtable", &dtable.dims::<2>("dtable")?)?;
    dy.expect_shape("dy", &with_width(indices.shape(), width))?;
    if rows.max(indices.len()) > MAX_ROW_LEN {
        let count = indices.len();
        bail!(
            Unsupported,
            "there are {count} indices and {rows} rows, but both must be below 2^31"
        );
    }
    let (indices, dy) = (indices.load(stream)?, dy.load(stream)?);
    dtable.overwrite(stream, |dtable| {
        disjoint!(indices, dy => dtable)?;
        if indices.is_empty() || dtable.is_empty() {
            return stream.fill(dtable.into_cast::<u8>()?, 0);
        }
        // SAFETY: the shapes are checked.
        unsafe { sum_rows(stream, shape, indices, dy, dtable) }
    })
}

/// # Safety
/// `dtable` has this shape, and `dy` a row for each index. No size is 0, and all are below 2^31.
unsafe fn sum_rows<T: AnyFloat, I: Integer>(
    stream: &Stream,
    [rows, width]: [usize; 2],
    indices: DeviceView<'_, I>,
    dy: DeviceView<'_, T>,
    dtable: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (device, count, whole) = (stream.device(), indices.len(), indices.len() / CHUNK);
    let lanes = lanes(device, width, &[dy, dtable.as_view()]);
    let [make_keys, find_runs, sum_chunks, sum_runs] =
        ["make_keys", "find_runs", "sum_chunks", "sum_runs"]
            .map(|name| kernel::<T, I>(device, lanes, name));
    let (make_keys, find_runs, sum_chunks, sum_runs) =
        (make_keys?, find_runs?, sum_chunks?, sum_runs?);
    let teams_of = |kernel| Teams::new(device, kernel, width, [width / lanes, BLOCK]);
    let (chunk_teams, run_teams) = (teams_of(&sum_chunks), teams_of(&sum_runs));
    let steps = (whole + 4 * CHUNK) * (lanes + 1) * (width / lanes).div_ceil(run_teams.size);
    check_loop_steps(device, "a row's gradient", steps)?;

    let words = |len| stream.alloc::<u32>(len);
    let (mut unsorted, mut keys, mut order) = (words(count)?, words(count)?, words(count)?);
    let mut starts = words(rows + 1)?;
    let mut chunks: DeviceBuffer<T::Widened> = stream.alloc(whole * width)?;
    let (dy, dtable) = (dy.cast::<T::AsStored>()?, dtable.into_cast::<T::AsStored>()?);
    let arguments = (parameters(indices, rows), &mut unsorted, rows as u32);
    // SAFETY: a thread reads one index, and writes its key.
    unsafe { stream.launch(&make_keys, thread_each(&make_keys, count), arguments) }?;
    sort::top_k(stream, Order::Ascending, count, &unsorted, &mut keys, &mut order)?;

    let (sizes, width) = ((count as u32, rows as u32), width as u32);
    // SAFETY: a thread searches the keys, and writes one start.
    unsafe {
        stream.launch(&find_runs, thread_each(&find_runs, rows + 1), (&keys, &mut starts, sizes))
    }?;
    if whole > 0 {
        let arguments = (dy, &order, &keys, &mut chunks, whole as u32, width, chunk_teams.bits());
        // SAFETY: `order` has rows of `dy`, and a team writes its own chunk's sums.
        unsafe { stream.launch(&sum_chunks, chunk_teams.grid(whole), arguments) }?;
    }
    let arguments = (dy, &order, &starts, &chunks, dtable, sizes, width, run_teams.bits());
    // SAFETY: a team writes its own row. It reads only chunks within its run, which have been summed.
    unsafe { stream.launch(&sum_runs, run_teams.grid(rows), arguments) }
}

fn with_width(shape: &[usize], width: usize) -> Shape {
    shape.iter().copied().chain([width]).collect()
}

fn kernel<T: AnyFloat, I>(device: &Device, lanes: usize, name: &'static str) -> Result<Kernel> {
    FILE.kernel::<T>(
        device,
        [("LANES", lanes), ("INDEX_BYTES", size_of::<I>()), ("CHUNK", CHUNK)],
        name,
    )
}

/// The kernels' `INDICES`.
fn parameters<I: Integer>(indices: DeviceView<'_, I>, rows: usize) -> impl KernelParameters {
    let first_negative = if I::TYPE.is_signed() { 1 << (8 * size_of::<I>() - 1) } else { u64::MAX };
    (arg::untyped(indices), indices.len(), first_negative.min(rows as u64))
}
