//! Basic linear algebra, on row-major tensors.
//!
//! Matrix products run on cuBLAS, CLBlast or the host's vector units. Where no library suits,
//! portable kernels give the same answer.

mod batches;
mod cuda;
mod dense;
mod gemm;
mod gemv;
mod host;
mod long;
#[cfg(feature = "half")]
mod narrow;
mod opencl;
mod portable;
mod product;
mod vectors;

pub(crate) use cuda::whole_terms;
pub(crate) use dense::multiply;
pub use gemm::{Gemm, GemmElement, gemm};
pub use gemv::{Gemv, gbmv, gemv};
pub(crate) use product::{Product, Strides};
pub use vectors::{asum, axpy, copy, dot, nrm2, scal, swap};
use warpline::{DeviceViewMut, Element, Grid, Kernel, Result, Stream};

use crate::{TensorViewMut, team};

/// The most threads for a kernel that loops over its work.
const MOST_THREADS: usize = 1 << 28;

/// For a kernel that loops over `len` items. The block is the same for any number, since PoCL
/// compiles for each size.
pub(crate) fn covering(kernel: &Kernel, len: usize) -> Grid {
    Grid::covering(len.min(MOST_THREADS)).with_block_size(team::block_size(kernel, 128))
}

/// Lends an output to which `beta` times its old values is added. With 0 it need not have any.
fn accumulate<T: Element>(
    stream: &Stream,
    output: &mut TensorViewMut<'_, T>,
    beta: f64,
    write: impl FnOnce(DeviceViewMut<'_, T>) -> Result<()>,
) -> Result<()> {
    if beta == 0.0 { output.overwrite(stream, write) } else { output.update(stream, write) }
}
