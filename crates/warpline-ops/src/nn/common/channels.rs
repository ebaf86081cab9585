//! A tensor seen as channels, and sums over each of them.

use warpline::{DeviceView, DeviceViewMut, Kernel, Result, Stream, arg};

use super::walk::Walk;
use super::{Layout, Packing, WALK};
use crate::error::bail;
use crate::float::Real;
use crate::variants::Variants;
use crate::{AnyFloat, Float};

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
    pub fn sum<T: AnyFloat>(
        self,
        stream: &Stream,
        values: DeviceView<'_, T>,
        divisor: usize,
        sums: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        self.sum_of::<T, T>(stream, values, divisor, sums)
    }

    /// `V` is `T` or its widened type.
    fn sum_of<T: AnyFloat, V: AnyFloat>(
        self,
        stream: &Stream,
        values: DeviceView<'_, V>,
        divisor: usize,
        sums: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let values = values.slice(..self.sums() * self.terms())?;
        let sums = sums.into_slice(..self.sums())?.into_cast::<u8>()?;
        if values.is_empty() {
            return stream.fill(sums, 0);
        }
        let (device, packing) = (stream.device(), Packing::new(stream.device(), self, &[values]));
        let kernel = |writes_parts: bool| {
            let [lanes, block, wide] = packing.defines();
            let reads = ("READS_REALS", usize::from(V::TYPE != T::TYPE));
            let writes = ("WRITES_REALS", usize::from(writes_parts && T::TYPE.is_half()));
            KERNELS.kernel::<T>(device, "sum_channels", &[lanes, block, wide, reads, writes])
        };
        let add = |kernel: &Kernel, walk: Walk<'_>, sums: DeviceViewMut<'_, u8>, divisor: usize| {
            let (values, divisor) =
                (values.cast::<V::AsStored>()?, T::Widened::from_f64(divisor as f64));
            let arguments = (walk.plan(), values, arg::untyped(sums), divisor);
            // SAFETY: the walk is for these values, and one thread writes each part's sum, in the
            // type that the kernel was chosen for.
            unsafe { stream.launch(kernel, walk.grid(), arguments) }
        };
        let whole = kernel(false)?;
        let walk = packing.walk_sums(&whole)?;
        if walk.parts == 1 {
            return add(&whole, walk, sums, divisor);
        }
        let of_parts = kernel(true)?;
        let walk = packing.walk_sums(&of_parts)?;
        let mut partial = stream.alloc::<T::Widened>(walk.parts * self.sums())?;
        add(&of_parts, walk, partial.as_view_mut().into_cast()?, 1)?;
        let parts = Self { rows: walk.parts, run: 1, ..self };
        parts.sum_of::<T, _>(stream, partial.as_view(), divisor, sums.into_cast()?)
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
