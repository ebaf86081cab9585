//! A tensor seen as channels, and sums over each of them.

use warpline::{DeviceBuffer, DeviceView, DeviceViewMut, Kernel, Result, Stream};

use super::Layout;
use super::launch::thread_each;
use crate::Float;
use crate::cache::KernelFile;
use crate::error::bail;

static KERNELS: KernelFile = KernelFile::new("channels.cu", include_str!("channels.cu"));

/// A thread adds at most this many terms, so that rounding errors grow with the number of passes.
const TERMS_IN_A_PASS: usize = 64;

/// The shape `[batches, rows, count, run]`, where each batch has `count` channels of its own.
#[derive(Clone, Copy)]
pub(crate) struct Channels {
    pub batches: usize,
    pub rows: usize,
    pub count: usize,
    pub run: usize,
}

impl Channels {
    /// One batch, whose channels are the second or the last dimension of the parameter `name`.
    pub fn of(name: &str, shape: &[usize], layout: Layout) -> Result<Self> {
        if shape.len() < 2 {
            bail!(InvalidInput, "`{name}` has the shape {shape:?}, but needs 2 dimensions or more");
        }
        let axis = match layout {
            Layout::ChannelsFirst => 1,
            Layout::ChannelsLast => shape.len() - 1,
        };
        let (rows, run) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        Ok(Self { batches: 1, rows, count: shape[axis], run })
    }

    /// The number of elements in one channel.
    pub fn terms(self) -> usize {
        self.rows * self.run
    }

    /// A kernel's `len`, `channels` and `run`.
    pub fn sizes(self) -> (usize, usize, usize) {
        (self.sums() * self.terms(), self.count, self.run)
    }

    fn sums(self) -> usize {
        self.batches * self.count
    }

    /// What one pass leaves.
    fn reduced(self) -> Self {
        let parts = self.terms().div_ceil(TERMS_IN_A_PASS);
        if self.run == 1 {
            Self { rows: parts, ..self }
        } else {
            Self { rows: 1, run: parts, ..self }
        }
    }
}

/// What is added up. Centers are one for each channel, and the rest has the [`Channels`]' shape.
#[derive(Clone, Copy)]
pub(crate) enum Terms<'a, T: Float> {
    Values(DeviceView<'a, T>),
    /// `(value - center)²`.
    Squares {
        values: DeviceView<'a, T>,
        centers: DeviceView<'a, T>,
    },
    /// `(value - center) * factor`.
    Products {
        values: DeviceView<'a, T>,
        centers: DeviceView<'a, T>,
        factors: DeviceView<'a, T>,
    },
}

/// All that sums over one shape need, so that none of them is refused half way.
pub(crate) struct Sums<'a, T: Float> {
    stream: &'a Stream,
    channels: Channels,
    kernel: Kernel,
    partial: DeviceBuffer<T>,
}

impl<'a, T: Float> Sums<'a, T> {
    pub fn new(stream: &'a Stream, channels: Channels) -> Result<Self> {
        let kernel = KERNELS.kernel::<T>(stream.device(), "sum_channels")?;
        let passes = std::iter::successors(Some(channels.reduced()), |left| Some(left.reduced()));
        let terms: usize = passes.map(Channels::terms).take_while(|&terms| terms > 1).sum();
        Ok(Self { stream, channels, kernel, partial: stream.alloc(terms * channels.sums())? })
    }

    /// Sets `sums` to the sum of each channel over `divisor`, or to 0 if a channel is empty.
    pub fn add(
        &mut self,
        terms: Terms<'_, T>,
        divisor: usize,
        sums: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let Self { stream, channels, kernel, partial } = self;
        if channels.terms() == 0 {
            return stream.fill(sums, T::ZERO);
        }
        let pass = |shape: Channels, terms: Terms<'_, T>, divisor, sums: DeviceViewMut<'_, T>| {
            let (len, parts) = (shape.sums() * shape.terms(), shape.reduced().terms());
            let (values, centers, factors) = match terms {
                Terms::Values(values) => (values, None, None),
                Terms::Squares { values, centers } => (values, Some(centers), None),
                Terms::Products { values, centers, factors } => {
                    (values, Some(centers), Some(factors.slice(..len)?))
                }
            };
            let centers = centers.map(|centers| centers.slice(..shape.count)).transpose()?;
            let count = shape.sums() * parts;
            let memory = (values.slice(..len)?, centers, factors, sums.into_slice(..count)?);
            let sizes = (count, shape.rows, shape.count, shape.run, parts);
            let arguments = (memory, sizes, T::from_f64(divisor as f64));
            // SAFETY: a thread writes one of the `count` sums, and reads terms of its channel.
            // The slices have the lengths that the sizes imply.
            unsafe { stream.launch(kernel, thread_each(kernel, count), arguments) }
        };

        let (mut shape, mut free) = (*channels, partial.as_view_mut());
        let mut previous: Option<DeviceViewMut<'_, T>> = None;
        loop {
            let (left, written) = (shape.reduced(), previous.take());
            let terms = written.as_ref().map_or(terms, |sums| Terms::Values(sums.as_view()));
            if left.terms() == 1 {
                return pass(shape, terms, divisor, sums);
            }
            let (mut own, rest) = free.into_split_at(left.sums() * left.terms())?;
            pass(shape, terms, 1, own.as_view_mut())?;
            (shape, free, previous) = (left, rest, Some(own));
        }
    }
}
