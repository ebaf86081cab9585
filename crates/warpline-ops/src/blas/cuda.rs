//! Products through cuBLAS. It is column-major, so it gets the transpose of each.

use std::ffi::c_void;

use warpline::{Element, Result, Stream};
use warpline_sys::call;

use super::long::PLAIN_TERMS;
use super::{Gemv, Product, Strides};
use crate::number::Type;
use crate::strategy::{Products, Strategy};
use crate::vendor::cublas::sys::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t, cublasOperation_t, cudaDataType,
};
use crate::vendor::cublas::{self, Cublas, Views, Workspace};
use crate::{Float, Precision};

/// cuBLAS, if the stream's device uses it and it is installed.
fn library_for(stream: &Stream) -> Option<&'static Cublas> {
    let device = stream.device();
    (Strategy::of(device).products == Products::Cublas).then(|| cublas::for_device(device))?
}

/// cuBLAS takes 64-bit sizes, but its product of 2^31 + 5 terms does not return.
fn sizes<const N: usize>(sizes: [usize; N]) -> Option<[i64; N]> {
    sizes.iter().all(|&size| size <= 1 << 30).then(|| sizes.map(|size| size as i64))
}

/// The longest sums of `f32` that one call keeps accurate.
pub(super) fn most_terms(product: &Product) -> usize {
    // Several threads share each sum with a vector, and tensor cores add several terms at a time.
    let is_shared = product.m == 1 || product.n == 1 || product.precision == Precision::Tf32;
    if is_shared { 4 * PLAIN_TERMS } else { PLAIN_TERMS }
}

/// As [`most_terms`] for a product of matrices of any type.
pub(crate) fn whole_terms(of: Type, precision: Precision) -> usize {
    match of {
        Type::F64 => 1 << 30,
        Type::F32 => most_terms(&Product { precision, ..Product::new(2, 2, 0) }),
        // Tensor cores add 16 terms at a time, so their error is then still below the result's rounding.
        _ => 1 << 16,
    }
}

fn operation(transposed: bool) -> cublasOperation_t {
    if transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
}

/// `None` where cuBLAS is missing or does not suit.
///
/// # Safety
/// The product is normalised and not empty, and was checked against the views.
pub(super) unsafe fn multiply<T: Float>(
    stream: &Stream,
    workspace: &mut Workspace,
    product: &Product,
    views: Views<'_, T>,
) -> Option<Result<()>> {
    let data = match size_of::<T>() {
        4 => cudaDataType::CUDA_R_32F,
        _ => cudaDataType::CUDA_R_64F,
    };
    // SAFETY: passed on to the caller.
    unsafe { multiply_as(stream, workspace, product, data, views) }
}

/// # Safety
/// As [`multiply`], and `data` has the size of `T`.
pub(super) unsafe fn multiply_as<T: Element>(
    stream: &Stream,
    workspace: &mut Workspace,
    product: &Product,
    data: cudaDataType,
    views: Views<'_, T>,
) -> Option<Result<()>> {
    let library = library_for(stream)?;
    let compute = cublas::compute_type(data, product.precision);
    let wide = [product.alpha, product.beta];
    let narrow = wide.map(|factor| factor as f32);
    let [alpha, beta] = [0, 1].map(|index| match compute {
        Compute::CUBLAS_COMPUTE_64F => (&raw const wide[index]).cast::<c_void>(),
        _ => (&raw const narrow[index]).cast(),
    });
    let [m, n, k, batches] = sizes([product.m, product.n, product.k, product.batches])?;
    let lower = |s: Strides| (operation(s.transposed), s.lead as i64, s.batch as i64);
    let [(a_op, a_lead, a_batch), (b_op, b_lead, b_batch), (_, c_lead, c_batch)] =
        [product.a, product.b, product.c].map(lower);
    // SAFETY: the product lies within the views, and the factors have the type of the sums.
    Some(unsafe {
        library.submit(stream, workspace, views, |handle, [a, b, c]| {
            #[rustfmt::skip]
            let outcome = call!(library.library, cublasGemmStridedBatchedEx_64(
                handle, b_op, a_op, n, m, k,
                alpha, b, data, b_lead, b_batch, a, data, a_lead, a_batch,
                beta, c, data, c_lead, c_batch,
                batches, compute, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            ));
            outcome
        })
    })
}

/// `None` where cuBLAS is missing or does not suit.
///
/// # Safety
/// The views are those of a checked [`gbmv`](super::gbmv), and none is empty.
pub(super) unsafe fn multiply_band<T: Float>(
    stream: &Stream,
    options: &Gemv,
    band: [usize; 2],
    (a, x, y): Views<'_, T>,
) -> Option<Result<()>> {
    let library = library_for(stream)?;
    let lengths = if options.transpose { [x.len(), y.len()] } else { [y.len(), x.len()] };
    let ([rows, columns], [below, above]) = (sizes(lengths)?, sizes(band)?);
    let (operation, width) = (operation(!options.transpose), below + 1 + above);
    if size_of::<T>() == 4 && x.len().min(width as usize) > PLAIN_TERMS {
        return None;
    }
    // SAFETY: the band and the vectors lie within the views, and a `Float` is the type of its size.
    Some(unsafe {
        library.submit(stream, &mut Workspace::default(), (a, x, y), |handle, [a, x, y]| {
            #[rustfmt::skip]
            macro_rules! gbmv {
                ($name:ident, $real:ty) => {
                    call!(library.library, $name(
                        handle, operation, columns, rows, above, below,
                        &(options.alpha as $real), a.cast(), width, x.cast(), 1,
                        &(options.beta as $real), y.cast(), 1,
                    ))
                };
            }
            match size_of::<T>() {
                4 => gbmv!(cublasSgbmv_v2_64, f32),
                _ => gbmv!(cublasDgbmv_v2_64, f64),
            }
        })
    })
}
