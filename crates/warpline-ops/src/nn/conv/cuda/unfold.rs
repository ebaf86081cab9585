//! Images as a matrix that holds a copy of each window. `unfold.cu` has its layout.

use warpline::{DeviceBuffer, DeviceView, DeviceViewMut, Result, Stream};

use super::{Geometry, SHAPE};
use crate::Float;
use crate::axes::{divisor, words};
use crate::nn::common::Layout;
use crate::team::thread_each;
use crate::variants::Variants;

static KERNELS: Variants = Variants::new("unfold.cu", include_str!("unfold.cu"), &[SHAPE]);

/// The packs of a thread, as in the kernels.
const EACH: usize = 4;

/// The matrix of the windows over a geometry's input. It has fewer than 2^30 elements, and all views
/// start at a multiple of 16 bytes.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub geometry: Geometry,
    /// With channels first, the pixels of each part.
    pub share: usize,
}

impl Windows {
    /// The matrix of the geometry's output, whose windows are single pixels.
    pub fn of_output(self) -> Self {
        let Geometry { outputs, result, .. } = self.geometry;
        let (one, padding) = ([1, 1], [0, 0]);
        let (inputs, image) = (outputs, result);
        let geometry = Geometry {
            inputs,
            image,
            window: one,
            stride: one,
            dilation: one,
            padding,
            ..self.geometry
        };
        Self { geometry, ..self }
    }

    /// Whether the matrix is the images as they lie.
    pub fn is_in_place(self) -> bool {
        let g = &self.geometry;
        let is_pointwise = (g.window, g.stride, g.padding) == ([1, 1], [1, 1], [0, 0]);
        is_pointwise && (g.layout == Layout::ChannelsLast || self.share * g.batch == g.pixels())
    }

    fn len(self) -> usize {
        let g = &self.geometry;
        let share = if g.layout == Layout::ChannelsLast { 1 } else { self.share };
        g.pixels().next_multiple_of(share) * g.terms()
    }

    /// The matrix of these images, unless it is in place.
    pub fn unfold<T: Float>(
        self,
        stream: &Stream,
        images: DeviceView<'_, T>,
    ) -> Result<Option<DeviceBuffer<T>>> {
        if self.is_in_place() {
            return Ok(None);
        }
        let mut matrix = stream.alloc(self.len())?;
        self.launch(stream, "unfold", images, matrix.as_view_mut()).map(|()| Some(matrix))
    }

    /// Lets `write` set the matrix, and sets each pixel of the images to the sum of its copies.
    pub fn fold<T: Float>(
        self,
        stream: &Stream,
        images: DeviceViewMut<'_, T>,
        write: impl FnOnce(DeviceViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if self.is_in_place() {
            return write(images);
        }
        let mut matrix = stream.alloc(self.len())?;
        write(matrix.as_view_mut())?;
        self.launch(stream, "fold", matrix.as_view(), images)
    }

    fn launch<T: Float>(
        self,
        stream: &Stream,
        name: &'static str,
        from: DeviceView<'_, T>,
        to: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let (g, is_last) = (&self.geometry, self.geometry.layout == Layout::ChannelsLast);
        let lanes = if is_last && g.inputs % 4 == 0 { 16 / size_of::<T>() } else { 1 };
        let defines = [
            ("WINDOW_ROWS", g.window[0]),
            ("WINDOW_COLUMNS", g.window[1]),
            ("STRIDE_ROWS", g.stride[0]),
            ("STRIDE_COLUMNS", g.stride[1]),
            ("DILATED", usize::from(g.dilation != [1, 1])),
            ("CHANNELS_LAST", is_last.into()),
            ("LANES", lanes),
            ("WIDE", 0),
        ];
        let (kernel, len) =
            (KERNELS.kernel::<T>(stream.device(), name, &defines)?, to.len() / lanes);
        let axes = [[g.inputs / lanes, self.share], g.image, g.result].into_iter().flatten();
        let others = [[len, g.batch], g.padding, g.dilation].into_iter().flatten();
        let shape: [u64; 18] = words(axes.flat_map(divisor).chain(others.map(|size| size as u64)));
        let grid = thread_each(&kernel, len.div_ceil(EACH)).starting_early();
        // SAFETY: one view is the geometry's input and the other its matrix. A thread writes its own
        // packs, reads only what exists, and first waits for earlier kernels.
        unsafe { stream.launch(&kernel, grid, (shape, from, to)) }
    }
}
