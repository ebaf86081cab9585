//! Max and average pooling, and their gradients.

mod options;

pub use options::Pool2d;
use warpline::{DeviceView, DeviceViewMut, KernelParameters, Result, Stream};

use crate::axes::{NARROW, divisor, reciprocal, words};
use crate::fused::map;
use crate::nn::common::{Channels, Layout};
use crate::overlap::disjoint;
use crate::strategy::{Strategy, check_loop_steps, variants_pay};
use crate::team::{starts_pack, thread_each};
use crate::variants::Variants;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

static KERNELS: Variants = Variants::new("pool.cu", include_str!("pool.cu"), &[]);

/// A GPU has kernels of their own for square windows up to this side.
const MOST_UNROLLED: usize = 7;

/// The most loop iterations that a thread spends on a pixel of a window, if nothing is unrolled.
const STEPS_EACH: usize = 16;

/// The side of the pixels whose gradients one thread gathers.
const CELL: usize = 2;

/// Sets `y` to the largest value in each window of the images `x`, or to NaN if it holds one.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::nn::{Pool2d, max_pool2d};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let x = SharedTensor::from_slice([1, 1, 2, 4], &[1.0f32, 2.0, 7.0, 4.0, 5.0, 3.0, 0.0, 6.0])?;
/// let options = Pool2d::new([2, 2]);
/// let mut y = SharedTensor::new(options.output_shape(x.shape())?)?;
/// max_pool2d(&stream, &options, &x, &mut y)?;
/// assert_eq!(y.to_vec()?, [5.0, 7.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`Pool2d::output_shape`], or if a tensor has the wrong shape or is on another device.
pub fn max_pool2d<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    max(stream, options, x.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("max_pool2d"))
}

/// Sets `dx` to the gradient of [`max_pool2d`]'s input. As in PyTorch, a window's gradient goes to
/// its last NaN, or else to the first of its largest values.
///
/// # Errors
/// As [`max_pool2d`].
pub fn max_pool2d_backward<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    x: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    max_backward(stream, options, x.as_tensor(), dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("max_pool2d_backward"))
}

/// Sets `y` to the mean of each window of the images `x`. A window of the images' size gives global
/// average pooling.
///
/// # Errors
/// As [`max_pool2d`].
pub fn avg_pool2d<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    x: impl Tensor<Element = T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    average(stream, options, x.as_tensor(), y.as_tensor_mut())
        .map_err(|error| error.about("avg_pool2d"))
}

/// Sets `dx` to the gradient of [`avg_pool2d`]'s input.
///
/// # Errors
/// As [`max_pool2d`].
pub fn avg_pool2d_backward<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    dy: impl Tensor<Element = T>,
    mut dx: impl TensorMut<Element = T>,
) -> Result<()> {
    average_backward(stream, options, dy.as_tensor(), dx.as_tensor_mut())
        .map_err(|error| error.about("avg_pool2d_backward"))
}

fn max<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    x: TensorView<'_, T>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let pooling = Pooling::new(stream, options, "x", x.shape())?;
    y.expect_shape("y", &pooling.y_shape)?;
    let x = x.load(stream)?;
    y.overwrite(stream, |y| {
        disjoint!(x => y)?;
        let pooling = pooling.over(&[x, y.as_view()]);
        // SAFETY: the kernel takes the input and the output, whose shapes are checked.
        unsafe { pooling.launch::<T>("max_pool", Writes::Windows, (x, y)) }
    })
}

fn max_backward<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    x: TensorView<'_, T>,
    dy: TensorView<'_, T>,
    mut dx: TensorViewMut<'_, T>,
) -> Result<()> {
    let pooling = Pooling::new(stream, options, "x", x.shape())?;
    dy.expect_shape("dy", &pooling.y_shape)?;
    dx.expect_shape("dx", x.shape())?;
    let (x, dy) = (x.load(stream)?, dy.load(stream)?);
    dx.overwrite(stream, |dx| {
        disjoint!(x, dy => dx)?;
        let pooling = pooling.over(&[x, dy, dx.as_view()]);
        let mut winners = stream.alloc::<i32>(dy.len())?;
        // SAFETY: the kernel takes the input, and a winner for each output.
        unsafe { pooling.launch::<T>("find_winners", Writes::Windows, (x, &mut winners)) }?;
        // SAFETY: the shapes are checked, and winners are only compared.
        unsafe { pooling.launch::<T>("max_pool_backward", Writes::Cells, (dy, &winners, dx)) }
    })
}

fn average<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    x: TensorView<'_, T>,
    mut y: TensorViewMut<'_, T>,
) -> Result<()> {
    let pooling = Pooling::new(stream, options, "x", x.shape())?;
    y.expect_shape("y", &pooling.y_shape)?;
    let (x, count_padding) = (x.load(stream)?, i32::from(options.count_padding));
    y.overwrite(stream, |y| {
        disjoint!(x => y)?;
        if pooling.is_global() {
            return pooling.average_whole_images(x, y);
        }
        let pooling = pooling.over(&[x, y.as_view()]);
        // SAFETY: the kernel takes the input and the output, whose shapes are checked.
        unsafe { pooling.launch::<T>("avg_pool", Writes::Windows, (x, y, count_padding)) }
    })
}

fn average_backward<T: Float>(
    stream: &Stream,
    options: &Pool2d,
    dy: TensorView<'_, T>,
    mut dx: TensorViewMut<'_, T>,
) -> Result<()> {
    dx.require_shape("`dx`")?;
    let pooling = Pooling::new(stream, options, "dx", dx.shape())?;
    dy.expect_shape("dy", &pooling.y_shape)?;
    let shape = dx.shape().to_vec();
    let (dy, count_padding) = (dy.load(stream)?, i32::from(options.count_padding));
    dx.overwrite(stream, |dx| {
        disjoint!(dy => dx)?;
        if pooling.is_global() {
            let share = T::from_f64(1.0 / options.window.iter().product::<usize>() as f64);
            let dy = TensorView::new(dy, pooling.y_shape)?;
            return map::overwrite(stream, dy, TensorViewMut::new(dx, shape)?, |dy| dy * share);
        }
        let pooling = pooling.over(&[dy, dx.as_view()]);
        // SAFETY: the kernel takes the two gradients, whose shapes are checked.
        unsafe { pooling.launch::<T>("avg_pool_backward", Writes::Cells, (dy, dx, count_padding)) }
    })
}

/// What a kernel has a thread for, in each channel.
#[derive(Clone, Copy, PartialEq)]
enum Writes {
    Windows,
    Cells,
}

/// Settings that suit an input's shape.
#[derive(Clone, Copy)]
struct Pooling<'a> {
    stream: &'a Stream,
    options: &'a Pool2d,
    image: [usize; 2],
    y_shape: [usize; 4],
    /// The channels that a thread takes at once.
    lanes: usize,
}

impl<'a> Pooling<'a> {
    fn new(stream: &'a Stream, options: &'a Pool2d, name: &str, x: &[usize]) -> Result<Self> {
        let y_shape = options.result_shape(name, x)?;
        let [_, _, image @ ..] = options.layout.split([x[0], x[1], x[2], x[3]]);
        Ok(Self { stream, options, image, y_shape, lanes: 1 })
    }

    /// With the widest packs that suit these tensors.
    fn over<T: Float>(self, tensors: &[DeviceView<'_, T>]) -> Self {
        let lanes = Strategy::of(self.stream.device()).vector_bytes / size_of::<T>();
        let is_packed = self.options.layout == Layout::ChannelsLast
            && self.y_shape[3].is_multiple_of(lanes)
            && tensors.iter().all(|&view| starts_pack(view))
            && tensors.iter().any(|view| variants_pay(self.stream.device(), view.len()));
        Self { lanes: if is_packed { lanes } else { 1 }, ..self }
    }

    fn is_global(&self) -> bool {
        self.options.window == self.image && self.options.padding == [0, 0]
    }

    /// # Safety
    /// `leading` are the kernel's arguments before `sides`, with the shapes of this pooling.
    unsafe fn launch<T: Float>(
        &self,
        name: &'static str,
        writes: Writes,
        leading: impl KernelParameters,
    ) -> Result<()> {
        let Pool2d { window, stride, padding, layout, .. } = *self.options;
        let device = self.stream.device();
        let [batch, channels, result @ ..] = layout.split(self.y_shape);
        let [height, width] = match writes {
            Writes::Windows => result,
            Writes::Cells => self.image.map(|side| side.div_ceil(CELL)),
        };
        let (own, is_last) = (self.lanes, layout == Layout::ChannelsLast);
        let is_square = [window, stride, padding].iter().all(|pair| pair[0] == pair[1]);
        let is_known = is_square
            && window[0] <= MOST_UNROLLED
            && CELL.is_multiple_of(stride[0])
            && Strategy::of(device).inline_ptx;
        let known = |pair: [usize; 2]| if is_known { pair[0] } else { 0 };
        let pixels = self.image.iter().product::<usize>().max(result[0] * result[1]);
        let defines = [
            ("LANES", own),
            // The test costs a CPU less than another compile.
            ("CHANNELS_LAST", usize::from(is_last || !is_known)),
            ("SIDE", known(window)),
            ("STRIDE", known(stride)),
            ("PADDING", known(padding)),
            ("CELL", CELL),
            ("WIDE", usize::from(batch * channels * pixels >= NARROW)),
        ];
        let kernel = KERNELS.kernel::<T>(device, name, &defines)?;
        let [rows, columns] =
            [0, 1].map(|axis| window[axis].min(self.image[axis].max(result[axis])));
        let (wider, pixels) =
            if writes == Writes::Cells { (CELL - 1, CELL * CELL) } else { (0, 1) };
        let steps = (rows + wider).saturating_mul(STEPS_EACH * (columns + wider) + 2);
        let steps = steps.saturating_mul(own * pixels);
        check_loop_steps(device, "a window", steps)?;
        let pair = |[height, width]: [usize; 2]| [width as i32, height as i32];
        let sides = [self.image, window, result, stride, padding].map(pair);
        let (count, inner) =
            (batch * channels / own * height * width, if is_last { channels / own } else { 1 });
        let axes = [inner, width, height].into_iter().flat_map(divisor);
        let threads: [u64; 9] =
            words([count as u64].into_iter().chain(axes).chain(stride.map(reciprocal)));
        let grid = thread_each(&kernel, count).starting_early();
        // SAFETY: a thread waits for earlier kernels, writes its own window or cell, and reads only
        // within the images.
        unsafe { self.stream.launch(&kernel, grid, (leading, sides, threads)) }
    }

    /// Many threads share each image, where the kernel for windows would give it to one.
    fn average_whole_images<T: Float>(
        &self,
        x: DeviceView<'_, T>,
        y: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let [batches, count, ..] = self.options.layout.split(self.y_shape);
        let pixels = self.image[0] * self.image[1];
        let channels = match self.options.layout {
            Layout::ChannelsFirst => Channels { batches, rows: 1, count, run: pixels },
            Layout::ChannelsLast => Channels { batches, rows: pixels, count, run: 1 },
        };
        channels.sum(self.stream, x, pixels, y)
    }
}
