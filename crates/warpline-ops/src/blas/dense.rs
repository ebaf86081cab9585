//! `gemm` of dense matrices, for operations that take any float type.

use warpline::{DeviceView, DeviceViewMut, Element, Result, Stream};

use super::gemm::{Gemm, Multiply};
use crate::number::{AnyFloat, Type};
use crate::{TensorView, TensorViewMut};

/// A matrix, with the rows and columns that it is stored as.
pub(crate) type Matrix<'a, T> = (DeviceView<'a, T>, [usize; 2]);

pub(crate) fn multiply<T: AnyFloat>(
    stream: &Stream,
    options: &Gemm,
    [a, b]: [Matrix<'_, T>; 2],
    c: DeviceViewMut<'_, T>,
) -> Result<()> {
    of_type(T::TYPE)(stream, options, [(a.0.cast()?, a.1), (b.0.cast()?, b.1)], c.into_cast()?)
}

type OfBytes = fn(&Stream, &Gemm, [Matrix<'_, u8>; 2], DeviceViewMut<'_, u8>) -> Result<()>;

fn of_type(of: Type) -> OfBytes {
    match of {
        Type::F64 => of_bytes::<f64>,
        #[cfg(feature = "half")]
        Type::F16 => of_bytes::<half::f16>,
        #[cfg(feature = "half")]
        Type::Bf16 => of_bytes::<half::bf16>,
        _ => of_bytes::<f32>,
    }
}

fn of_bytes<T: Element + Multiply>(
    stream: &Stream,
    options: &Gemm,
    [a, b]: [Matrix<'_, u8>; 2],
    c: DeviceViewMut<'_, u8>,
) -> Result<()> {
    let sides = [a.1[usize::from(options.transpose_a)], b.1[usize::from(!options.transpose_b)]];
    let [a, b] = [a, b].map(|(bytes, sides)| TensorView::new(bytes.cast::<T>()?, sides));
    T::gemm(stream, options, a?, b?, TensorViewMut::new(c.into_cast()?, sides)?)
}
