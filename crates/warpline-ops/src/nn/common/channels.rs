//! A tensor seen as channels, and sums over each of them.

use warpline::{DeviceView, DeviceViewMut, Result, Stream};

use super::{Layout, Packing, WALK};
use crate::Float;
use crate::error::bail;
use crate::variants::Variants;

static KERNELS: Variants = Variants::new("channels.cu", include_str!("channels.cu"), &[WALK]);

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

    /// Sets `sums` to the sum of each channel of `values` over `divisor`, or to 0 if it is empty.
    pub fn sum<T: Float>(
        self,
        stream: &Stream,
        values: DeviceView<'_, T>,
        divisor: usize,
        sums: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let values = values.slice(..self.sums() * self.terms())?;
        let sums = sums.into_slice(..self.sums())?;
        if values.is_empty() {
            return stream.fill(sums, T::ZERO);
        }
        let (device, packing) = (stream.device(), Packing::new(stream.device(), self, &[values]));
        let kernel = KERNELS.kernel::<T>(device, "sum_channels", &packing.defines())?;
        let walk = packing.walk_sums(&kernel)?;
        let add = |sums: DeviceViewMut<'_, T>, divisor: usize| {
            let arguments = (walk.plan(), values, sums, T::from_f64(divisor as f64));
            // SAFETY: the walk is for these values, and one thread writes each part's sum.
            unsafe { stream.launch(&kernel, walk.grid(), arguments) }
        };
        if walk.parts == 1 {
            return add(sums, divisor);
        }
        let mut partial = stream.alloc(walk.parts * self.sums())?;
        add(partial.as_view_mut(), 1)?;
        Self { rows: walk.parts, run: 1, ..self }.sum(stream, partial.as_view(), divisor, sums)
    }

    /// Sets `sums` to the sum of the `parts` tensors of its length that `write` gives, side by side.
    pub fn add_parts<T: Float>(
        stream: &Stream,
        parts: usize,
        sums: DeviceViewMut<'_, T>,
        write: impl FnOnce(DeviceViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if parts == 1 {
            return write(sums);
        }
        let mut partial = stream.alloc(parts * sums.len())?;
        write(partial.as_view_mut())?;
        let channels = Self { batches: 1, rows: parts, count: sums.len(), run: 1 };
        channels.sum(stream, partial.as_view(), 1, sums)
    }
}
