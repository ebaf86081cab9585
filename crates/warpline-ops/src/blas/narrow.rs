//! Products of `f16` and `bf16`. cuBLAS and the host take them as they lie. Elsewhere, or with very
//! long sums, they go through `f32` copies.

use half::{bf16, f16};
use warpline::{DeviceBuffer, DeviceView, DeviceViewMut, Element, Kernel, Result, Stream};

use super::gemm::{Multiply, checked};
use super::product::or_else;
use super::{Gemm, Product, covering, cuda, host};
use crate::cache::{Cache, Target};
use crate::vendor::cublas::sys::cudaDataType;
use crate::vendor::cublas::{Views, Workspace};
use crate::{AnyFloat, Precision, TensorView, TensorViewMut, team};

static KERNELS: Cache<Target, [Kernel; 2]> = Cache::new();

macro_rules! narrow {
    ($($type:ident: $data:ident),*) => {$(
        impl Multiply for $type {
            fn gemm(
                stream: &Stream,
                options: &Gemm,
                a: TensorView<'_, Self>,
                b: TensorView<'_, Self>,
                c: TensorViewMut<'_, Self>,
            ) -> Result<()> {
                checked(stream, options, (a, b, c), true, |product, a, b, c| {
                    multiply(stream, product, cudaDataType::$data, (a, b, c))
                })
            }
        }
    )*};
}

narrow!(f16: CUDA_R_16F, bf16: CUDA_R_16BF);

/// The product fills all of `c`, whose elements are of the type `data`.
fn multiply<T: AnyFloat + warpline_gemm::Multiply>(
    stream: &Stream,
    product: &Product,
    data: cudaDataType,
    (a, b, c): Views<'_, T>,
) -> Result<()> {
    if product.spans([a.len(), b.len(), c.len()])?[2] == 0 {
        return Ok(());
    }
    let (product, a, b) = product.normalised::<f32, _>(a, b);
    if host::suits(stream) && product.k <= host::MOST_TERMS {
        // SAFETY: the product was checked against the views, and is not empty.
        return unsafe { host::multiply(stream, &product, (a, b, c)) };
    }
    let (a, b, mut c) = (a.cast::<u16>()?, b.cast::<u16>()?, c.into_cast::<u16>()?);
    let (workspace, views) = (&mut Workspace::default(), (a, b, c.as_view_mut()));
    let by_library = match product.k {
        k if k == 0 || k > cuda::whole_terms(T::TYPE, Precision::Full) => None,
        // SAFETY: the product was checked against the views, and both types have 16 bits.
        _ => unsafe { cuda::multiply_as(stream, workspace, &product, data, views) },
    };
    or_else(by_library, || {
        let device = stream.device();
        let [widen, narrow] = KERNELS.get(&Target::of(device), || {
            let source = team::source_for::<f32>(device, "narrow.cu", include_str!("narrow.cu"));
            let module = device.compile(source)?;
            Ok([module.kernel("widen")?, module.kernel("narrow")?])
        })?;
        let is_bf16 = data == cudaDataType::CUDA_R_16BF;
        let widened = |bits: DeviceView<'_, u16>| -> Result<DeviceBuffer<f32>> {
            let mut wide = stream.alloc(bits.len())?;
            convert(stream, &widen, is_bf16, bits, wide.as_view_mut())?;
            Ok(wide)
        };
        let (a, b) = (widened(a)?, widened(b)?);
        let mut sums =
            if product.beta == 0.0 { stream.alloc(c.len()) } else { widened(c.as_view()) }?;
        // TF32 holds every value of both types.
        let product = Product { precision: Precision::Tf32, ..product };
        product.run(stream, a.as_view(), b.as_view(), sums.as_view_mut())?;
        convert(stream, &narrow, is_bf16, sums.as_view(), c)
    })
}

/// Runs one of this file's kernels.
fn convert<A: Element, B: Element>(
    stream: &Stream,
    kernel: &Kernel,
    is_bf16: bool,
    from: DeviceView<'_, A>,
    to: DeviceViewMut<'_, B>,
) -> Result<()> {
    let len = from.len().min(to.len());
    // SAFETY: each element below `len` belongs to one thread.
    unsafe { stream.launch(kernel, covering(kernel, len), (len, u32::from(is_bf16), from, to)) }
}
