//! A pass for a convolution's bias, residual and activation, for when they are not fused.

use warpline::{DeviceViewMut, Result, Stream};

use super::Geometry;
use crate::Float;
use crate::cache::KernelFile;
use crate::nn::common::{Channels, Finish};
use crate::team::thread_each;

static KERNELS: KernelFile = KernelFile::new("epilogue.cu", include_str!("epilogue.cu"));

impl<T: Float> Finish<'_, T> {
    /// Calls `sum`, which sets all of `y`, and then finishes `y` in a pass of its own.
    pub fn after(
        &self,
        stream: &Stream,
        geometry: &Geometry,
        mut y: DeviceViewMut<'_, T>,
        sum: impl FnOnce(DeviceViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if self.bias.is_none() && self.residual.is_none() && self.activation.is_none() {
            return sum(y);
        }
        let kernel = KERNELS.kernel::<T>(stream.device(), "finish")?;
        sum(y.as_view_mut())?;
        let (len, channels) = (y.len(), Channels::of("y", &geometry.y_shape(), geometry.layout)?);
        let arguments = (y, self.parameters(), len, channels.count, channels.run);
        // SAFETY: one thread touches each element below `len`, which `y` and the residual have. The
        // bias has an element for each channel.
        unsafe { stream.launch(&kernel, thread_each(&kernel, len), arguments) }
    }
}
