//! Convolution on every device. No size in the [`Geometry`] is 0, each view has the length that it
//! implies, and the device has the float type.

use warpline::{DeviceView, DeviceViewMut, Result, Stream};

use super::{Finish, Geometry};
use crate::Float;
use crate::error::bail;

pub(super) fn forward<T: Float>(
    stream: &Stream,
    _geometry: &Geometry,
    _x: DeviceView<'_, T>,
    _weight: DeviceView<'_, T>,
    _finish: Finish<'_, T>,
    _y: DeviceViewMut<'_, T>,
) -> Result<()> {
    bail!(Unsupported, "{} has no convolution", stream.device())
}

pub(super) fn backward_input<T: Float>(
    stream: &Stream,
    _geometry: &Geometry,
    _weight: DeviceView<'_, T>,
    _dy: DeviceView<'_, T>,
    _dx: DeviceViewMut<'_, T>,
) -> Result<()> {
    bail!(Unsupported, "{} has no convolution", stream.device())
}

pub(super) fn backward_weight<T: Float>(
    stream: &Stream,
    _geometry: &Geometry,
    _x: DeviceView<'_, T>,
    _dy: DeviceView<'_, T>,
    _dweight: DeviceViewMut<'_, T>,
) -> Result<()> {
    bail!(Unsupported, "{} has no convolution", stream.device())
}
