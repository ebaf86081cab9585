//! A pass for a convolution's bias, residual and activation, for when they are not fused.

use warpline::{DeviceViewMut, Result, Stream};

use super::Geometry;
use crate::Float;
use crate::nn::common::{Activation, Channels, Finish, Packing, WALK};
use crate::variants::Variants;

static KERNELS: Variants = Variants::new("epilogue.cu", include_str!("epilogue.cu"), &[WALK]);

impl<T: Float> Finish<'_, T> {
    /// Calls `sum`, which sets all of `y`, and then finishes `y` in a pass of its own.
    pub fn after(
        &self,
        stream: &Stream,
        geometry: &Geometry,
        mut y: DeviceViewMut<'_, T>,
        sum: impl FnOnce(DeviceViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let is_plain = self.bias.is_none() && self.residual.is_none() && self.activation.is_none();
        if is_plain || y.is_empty() {
            return sum(y);
        }
        let (device, channels) =
            (stream.device(), Channels::of("y", &geometry.y_shape(), geometry.layout)?);
        let packing =
            Packing::new(device, channels, &[y.as_view(), self.residual.unwrap_or(y.as_view())]);
        let [lanes, block, wide] = packing.defines();
        let activation = ("ACTIVATION", self.activation.map_or(0, Activation::number) as usize);
        let kernel = KERNELS.kernel::<T>(device, "finish", &[lanes, block, wide, activation])?;
        let walk = packing.walk_elements(&kernel)?;
        sum(y.as_view_mut())?;
        // SAFETY: the walk is for `y`, whose shape the residual has, and gives each element to one
        // thread. The bias has an element for each channel.
        unsafe { stream.launch(&kernel, walk.grid(), (walk.plan(), y, self.bias, self.residual)) }
    }
}
