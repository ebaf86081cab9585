//! Products on the host, as tasks that call `warpline-gemm`.

use warpline::{Element, Result, Stream};
pub(super) use warpline_gemm::MOST_TERMS;
use warpline_gemm::{Matrices, Multiply};

use super::{Product, Strides};
use crate::strategy::{Products, Strategy};
use crate::vendor::cublas::Views;

/// Whether the host computes this stream's products. In checked mode a graph holds the kernels of a
/// GPU instead, so that they are tested where there is none.
pub(super) fn suits(stream: &Stream) -> bool {
    let device = stream.device();
    Strategy::of(device).products == Products::Host
        && !(device.is_checked() && stream.is_recording())
}

/// # Safety
/// The product is normalised and not empty, and was checked against the views.
pub(super) unsafe fn multiply<T: Element + Multiply>(
    stream: &Stream,
    product: &Product,
    views: Views<'_, T>,
) -> Result<()> {
    let product @ Product { m, n, k, batches, alpha, beta, .. } = *product;
    stream.repeatable_host_task(views, move |(a, b, c): (&[T], &[T], &mut [T])| {
        let a = matrices(a.as_ptr().cast_mut(), product.a);
        let b = matrices(b.as_ptr().cast_mut(), product.b);
        let c = matrices(c.as_mut_ptr(), product.c);
        // SAFETY: the caller's promise, and each run gets slices of the views' lengths.
        unsafe { T::multiply(&warpline_gemm::Product { m, n, k, batches, a, b, c, alpha, beta }) }
    })
}

fn matrices<T>(start: *mut T, strides: Strides) -> Matrices<T> {
    let [row, column] = strides.steps();
    Matrices { start, row, column, batch: strides.batch }
}
