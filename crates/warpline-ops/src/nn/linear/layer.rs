//! Chooses who computes a linear layer, and how much of its epilogue is fused with the product.

use warpline::{DeviceView, DeviceViewMut, ErrorKind, Result, Stream};

use super::few_rows;
use super::input_norm::Start;
use crate::blas::{Gemm, multiply, whole_terms};
use crate::fused::{Expr, map};
use crate::nn::common::{Activation, Finish};
use crate::number::{AnyFloat, Type};
use crate::strategy::{Products, Strategy};
use crate::vendor::cublas::{self, Affine};
use crate::{Precision, TensorView, TensorViewMut};

/// A call of `linear` but for its output. Each view has the length that the sizes imply.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a, T: AnyFloat> {
    pub rows: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub x: DeviceView<'a, T>,
    pub start: Option<Start<'a, T>>,
    pub weight: DeviceView<'a, T>,
    /// Whether the weight is stored as `[inputs, outputs]`.
    pub is_by_columns: bool,
    pub finish: Finish<'a, T>,
    pub precision: Precision,
}

impl<'a, T: AnyFloat> Layer<'a, T> {
    pub fn run(&self, stream: &Stream, mut y: DeviceViewMut<'_, T>) -> Result<()> {
        let Self { rows, inputs, outputs, .. } = *self;
        if y.is_empty() || inputs > 0 && few_rows::run(stream, self, y.as_view_mut())? {
            return Ok(());
        }
        if let Some(Start { problem, weight, bias }) = self.start {
            let mut normal = stream.alloc(self.x.len())?;
            // SAFETY: the norm was checked against `x`.
            unsafe { problem.forward(stream, [self.x, weight, bias], normal.as_view_mut()) }?;
            return Layer { x: normal.as_view(), start: None, ..*self }.run(stream, y);
        }
        let left = match self.run_fused(stream, y.as_view_mut())? {
            Some(left) => left,
            None => {
                let sides = if self.is_by_columns { [inputs, outputs] } else { [outputs, inputs] };
                let options = Gemm::new()
                    .with_transpose_b(!self.is_by_columns)
                    .with_precision(self.precision);
                multiply(
                    stream,
                    &options,
                    [(self.x, [rows, inputs]), (self.weight, sides)],
                    y.as_view_mut(),
                )?;
                self.finish
            }
        };
        finish(stream, left, TensorViewMut::new(y, [rows, outputs])?)
    }

    /// Has cuBLASLt compute the product, if it can fuse a part of the epilogue. Gives the other part.
    fn run_fused(&self, stream: &Stream, y: DeviceViewMut<'_, T>) -> Result<Option<Finish<'a, T>>> {
        let Self { rows, inputs, outputs, is_by_columns, precision, .. } = *self;
        let Finish { bias, residual, activation } = self.finish;
        // Its ReLU may turn NaN into 0, and its GELU is only as exact as a rounded product.
        let is_rounded = T::TYPE.is_half() || precision == Precision::Tf32;
        let has_gelu = is_rounded && activation == Some(Activation::GeluTanh);
        let suits = (bias.is_some() || residual.is_some() || has_gelu)
            && Strategy::of(stream.device()).products == Products::Cublas
            && T::TYPE != Type::F64
            && (1..=whole_terms(T::TYPE, precision)).contains(&inputs)
            && rows.max(outputs) <= 1 << 30;
        let Some(library) = suits.then(|| cublas::for_device(stream.device())).flatten() else {
            return Ok(None);
        };
        let affine =
            Affine { rows, inputs, outputs, is_by_columns, bias, residual, has_gelu, precision };
        // SAFETY: the views have these sizes, and none is 0.
        match unsafe { affine.run(library, stream, (self.x, self.weight, y)) } {
            Ok(()) => {
                Ok(Some(Finish { activation: activation.filter(|_| !has_gelu), ..Finish::NONE }))
            }
            Err(error) if matches!(error.kind(), ErrorKind::Driver | ErrorKind::Unsupported) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Applies an epilogue to `y`, which is a matrix, in a pass of its own.
fn finish<T: AnyFloat>(
    stream: &Stream,
    finish: Finish<'_, T>,
    y: TensorViewMut<'_, T>,
) -> Result<()> {
    fn wide<T: AnyFloat>(value: Expr<'_, T>) -> Expr<'_, T::Widened> {
        value.cast()
    }
    fn end<T: AnyFloat>(activation: Option<Activation>, sum: Expr<'_, T::Widened>) -> Expr<'_, T> {
        activation.map_or(sum, |it| it.of(sum)).cast()
    }
    let bias = finish.bias.map(|bias| TensorView::new(bias, &y.shape()[1..])).transpose()?;
    let residual = finish.residual.map(|other| TensorView::new(other, y.shape())).transpose()?;
    let activation = finish.activation;
    match (bias, residual) {
        (None, None) if activation.is_none() => Ok(()),
        (None, None) => map::update(stream, (), y, |y| end(activation, wide(y))),
        (Some(a), None) | (None, Some(a)) => {
            map::update(stream, a, y, |a, y| end(activation, wide(y) + wide(a)))
        }
        (Some(a), Some(b)) => {
            map::update(stream, (a, b), y, |a, b, y| end(activation, wide(y) + wide(a) + wide(b)))
        }
    }
}
