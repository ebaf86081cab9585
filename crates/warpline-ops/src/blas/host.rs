//! Products on the host, through the `gemm` crates.

use gemm_common::Parallelism;
use rayon::prelude::*;

use super::Product;
use crate::Float;

/// Fewer multiplications than this are not worth waking a thread for.
const WORK_FOR_A_THREAD: usize = 1 << 18;

/// The first element of a result, of which each thread writes a part.
#[derive(Clone, Copy)]
struct Shared<T>(*mut T);

// SAFETY: the threads that share it write different elements.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn at(&self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset)
    }
}

/// # Safety
/// The product is normalised, and was checked against these lengths.
pub(super) unsafe fn multiply<T: Float>(
    product: &Product,
    a: &[T],
    b: &[T],
    c: &mut [T],
    parallel: bool,
) {
    let Product { m, n, k, batches, .. } = *product;
    let work = [m, n, k].into_iter().fold(batches, usize::saturating_mul);
    let threads = match parallel && work >= 2 * WORK_FOR_A_THREAD {
        true => rayon::current_num_threads().min(work / WORK_FOR_A_THREAD),
        false => 1,
    };
    // The crates share a product among threads, unless it is a matrix by a vector.
    let (parts, each) = match (m, n) {
        _ if batches >= threads => (1, Parallelism::None),
        (1, _) | (_, 1) => (threads.div_ceil(batches), Parallelism::None),
        _ => (1, Parallelism::Rayon(threads.div_ceil(batches))),
    };
    let c = Shared(c.as_mut_ptr());
    let ([a_row, _], [_, b_column]) = (product.a.steps(), product.b.steps());
    let compute = |job: usize| {
        let (batch, part) = (job / parts, job % parts);
        let cut = |len: usize| {
            let first = (part * len.div_ceil(parts)).min(len);
            (first, len.div_ceil(parts).min(len - first))
        };
        let ((row, m), (column, n)) = if m == 1 { ((0, 1), cut(n)) } else { (cut(m), (0, n)) };
        let a = a.as_ptr().wrapping_add(batch * product.a.batch + row * a_row);
        let b = b.as_ptr().wrapping_add(batch * product.b.batch + column * b_column);
        let c = c.at(batch * product.c.batch + row * product.c.lead + column);
        // SAFETY: this is a part of the checked product, and no other job writes that part.
        unsafe { multiply_one(&Product { m, n, ..*product }, a, b, c, each) }
    };
    match threads > 1 && batches * parts > 1 {
        true => (0..batches * parts).into_par_iter().for_each(compute),
        false => (0..batches * parts).for_each(compute),
    }
}

/// # Safety
/// The pointers have room for one product, and nothing else uses its part of `c`.
unsafe fn multiply_one<T: Float>(
    product: &Product,
    a: *const T,
    b: *const T,
    c: *mut T,
    parallelism: Parallelism,
) {
    let Product { m, n, k, alpha, beta, .. } = *product;
    let [[a_row, a_column], [b_row, b_column], [c_row, _]] =
        [product.a, product.b, product.c].map(|strides| strides.steps().map(|step| step as isize));
    // The kernels want the result's columns contiguous, so they get the transposed product. They
    // take the step between columns first, and `beta` before `alpha`.
    #[rustfmt::skip]
    macro_rules! call {
        ($function:expr, $real:ty) => {{
            let (alpha, beta) = (alpha as $real, beta as $real);
            let (a, b, c) = (a.cast(), b.cast(), c.cast());
            $function(
                n, m, k, c, c_row, 1, beta != 0.0, b, b_row, b_column, a, a_row, a_column,
                beta, alpha, false, false, false, parallelism,
            );
        }};
    }
    // SAFETY: the caller's promise, and a `Float` is the type of its size.
    unsafe {
        match size_of::<T>() {
            4 => call!(gemm_f32::gemm::f32::get_gemm_fn(), f32),
            _ => call!(gemm_f64::gemm::f64::get_gemm_fn(), f64),
        }
    }
}
