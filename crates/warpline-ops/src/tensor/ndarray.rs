//! To and from the `ndarray` crate.

use ndarray::{Array, ArrayD, ArrayRef, Dimension};
use warpline::{Element, Result};

use crate::SharedTensor;
use crate::error::error;

impl<T: Element> SharedTensor<T> {
    /// Copies an array or a view of one, whatever its strides.
    ///
    /// ```
    /// use warpline_ops::SharedTensor;
    ///
    /// let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
    /// let tensor = SharedTensor::from_ndarray(&array.t())?;
    /// assert_eq!(tensor.to_ndarray()?, ndarray::array![[1, 4], [2, 5], [3, 6]]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no room.
    pub fn from_ndarray<D: Dimension>(array: &ArrayRef<T, D>) -> Result<Self> {
        if let Some(values) = array.as_slice() {
            return Self::from_slice(array.shape(), values);
        }
        let mut tensor = Self::new(array.shape())?;
        let mut memory = tensor.write_only(&super::shared::host()?)?;
        memory.write()?.iter_mut().zip(array).for_each(|(to, from)| *to = *from);
        Ok(tensor)
    }

    /// Waits for the values and copies them into an array.
    ///
    /// # Errors
    /// If `D` is another number of dimensions, or as [`to_vec`](Self::to_vec).
    pub fn to_ndarray<D: Dimension>(&self) -> Result<Array<T, D>> {
        let array = ArrayD::from_shape_vec(self.shape(), self.to_vec()?);
        array.and_then(ArrayD::into_dimensionality).map_err(|_| {
            let (shape, wanted) = (self.shape(), D::NDIM.unwrap_or_default());
            error!(InvalidInput, "the shape is {shape:?}, but {wanted} dimensions were asked for")
        })
    }
}
