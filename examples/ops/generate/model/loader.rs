//! Moves weights from a file to a device, a piece at a time, and converts them on the way. So the
//! host never holds more than one layer's matrix.

use half::{bf16, f16};
use warpline::{Result, Stream};
use warpline_ops::safetensors::Reader;
use warpline_ops::{AnyFloat, DType, SharedTensor, UntypedTensor};

use super::invalid;

/// The elements that are read at a time.
const PIECE: usize = 1 << 18;
/// The rows that are transposed together, so that whole cache lines are written.
const BAND: usize = 32;

/// A type in which a model runs.
pub trait Weight: AnyFloat + Default {
    fn round(value: f32) -> Self;
}

macro_rules! weights {
    ($($type:ty: $round:path),*) => {$(
        impl Weight for $type {
            fn round(value: f32) -> Self {
                $round(value)
            }
        }
    )*};
}

weights!(f32: f32::from, f16: f16::from_f32, bf16: bf16::from_f32);

pub struct Loader<'a> {
    pub stream: &'a Stream,
    pub file: &'a Reader,
}

impl Loader<'_> {
    pub fn vector<T: Weight>(&self, name: &str, len: usize) -> Result<SharedTensor<T>> {
        self.expect(name, &[len])?;
        let values = converted(name, &self.file.read(name)?)?;
        SharedTensor::from_buffer([len], self.stream.upload(&values)?)
    }

    /// One matrix of these, one below the other. Each comes with its number of rows.
    pub fn stacked<T: Weight>(
        &self,
        parts: &[(String, usize)],
        columns: usize,
    ) -> Result<SharedTensor<T>> {
        parts.iter().try_for_each(|(name, rows)| self.expect(name, &[*rows, columns]))?;
        let rows: usize = parts.iter().map(|(_, rows)| rows).sum();
        let (mut matrix, mut done) = (self.stream.alloc(rows * columns)?, 0);
        let step = PIECE.div_ceil(columns);
        for (name, rows) in parts {
            for first in (0..*rows).step_by(step) {
                let piece = self.file.read_rows(name, first..(first + step).min(*rows))?;
                let values = converted(name, &piece)?;
                self.stream.upload_into(&values, matrix.slice_mut(done..done + values.len())?)?;
                done += values.len();
            }
        }
        SharedTensor::from_buffer([rows, columns], matrix)
    }

    /// A matrix of this shape, whose transpose the file holds.
    pub fn transposed<T: Weight>(
        &self,
        name: &str,
        [rows, columns]: [usize; 2],
    ) -> Result<SharedTensor<T>> {
        self.expect(name, &[columns, rows])?;
        let mut matrix = vec![T::default(); rows * columns];
        for first in (0..columns).step_by(BAND) {
            let band = first..columns.min(first + BAND);
            let stored: Vec<T> = converted(name, &self.file.read_rows(name, band.clone())?)?;
            for (row, values) in matrix.chunks_mut(columns).enumerate() {
                let places = values[band.clone()].iter_mut();
                places.zip(stored[row..].iter().step_by(rows)).for_each(|(to, from)| *to = *from);
            }
        }
        SharedTensor::from_buffer([rows, columns], self.stream.upload(&matrix)?)
    }

    fn expect(&self, name: &str, shape: &[usize]) -> Result<()> {
        match self.file.shape(name)? {
            found if found == shape => Ok(()),
            found => Err(invalid(format!(
                "`{name}` has the shape {found:?}, but config.json gives it {shape:?}"
            ))),
        }
    }
}

fn converted<T: Weight>(name: &str, tensor: &UntypedTensor) -> Result<Vec<T>> {
    fn each<T: Weight, const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f32) -> Vec<T> {
        bytes.as_chunks().0.iter().map(|&bytes| T::round(read(bytes))).collect()
    }
    match tensor.dtype() {
        DType::F32 => Ok(each(tensor.as_bytes(), f32::from_ne_bytes)),
        DType::F16 => Ok(each(tensor.as_bytes(), |it| f16::from_ne_bytes(it).into())),
        DType::Bf16 => Ok(each(tensor.as_bytes(), |it| bf16::from_ne_bytes(it).into())),
        other => Err(invalid(format!("`{name}` is of {other}, but must be of f32, f16 or bf16"))),
    }
}
