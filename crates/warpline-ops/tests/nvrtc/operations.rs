//! Calls that between them reach each kernel.

use num_complex::Complex;
use warpline::{Result, Stream};
use warpline_ops::blas::{self, Gemm};
use warpline_ops::fused::{self, Expr, Index, Integer, Number, Scalar, Table, along};
use warpline_ops::nn::{self, Activation, Conv2d, Epilogue, Layout, RnnStates};
use warpline_ops::sort::{self, Key, Order};
use warpline_ops::{AnyFloat, Float, Precision, SharedTensor, copy, fft, make, random};

/// Each kernel with one element type. Fused ones have each operator, for a float and an integer.
pub fn each_kernel(stream: &Stream) -> Result<()> {
    layers::<f32>(stream)?;
    transformer::<half::bf16>(stream, 8)?;
    attention::<half::bf16>(stream)?;
    fft::real_forward(stream, &fft::Fft::new(1), &full::<f32>(&[4])?, &mut full(&[3])?)?;
    tensor_cores(stream, false)?;
    convolutions(stream)?;
    let (half, mut out) = (full::<half::f16>(&[4, 4])?, full(&[4, 4])?);
    blas::gemm(stream, &Gemm::new(), &half, &half, &mut out)?;

    float_closure::<f32>(stream)?;
    long_closure(stream)?;
    sort_long_row::<f32>(stream)?;
    integer_closure::<i32>(stream)?;
    reduce::<f32>(stream, &[0, 1, 4])?;
    reduce::<u64>(stream, &[2, 3])?;
    prefix_sum::<f32>(stream)?;
    moves::<f32>(stream)?;
    along_axes::<f32>(stream)?;
    indexing::<f32>(stream)?;
    halves_and_complex::<f32>(stream)
}

/// The same kernels with the other element types and tilings, which takes three times as long.
pub fn other_variants(stream: &Stream) -> Result<()> {
    layers::<f64>(stream)?;
    transformer::<half::f16>(stream, 16_384)?;
    transformer::<f32>(stream, 40_002)?;
    transformer::<f64>(stream, 8)?;
    attention::<half::f16>(stream).and(attention::<f32>(stream)).and(attention::<f64>(stream))?;
    fft::real_forward(stream, &fft::Fft::new(1), &full::<f64>(&[4])?, &mut full(&[3])?)?;
    tensor_cores(stream, true)?;
    float_closure::<f64>(stream)?;
    reduce::<f32>(stream, &[2, 3])?;
    reduce::<f64>(stream, &[0, 4])?;
    prefix_sum::<f64>(stream)?;
    moves::<u8>(stream)?;
    moves::<u16>(stream)?;
    moves::<u64>(stream)?;
    moves::<[u64; 2]>(stream)?;
    along_axes::<i8>(stream)?;
    along_axes::<half::f16>(stream)?;
    along_axes::<Complex<f64>>(stream)?;
    indexing::<u8>(stream)?;
    indexing::<i64>(stream)?;
    indexing::<half::bf16>(stream)?;
    indexing::<Complex<f32>>(stream)?;
    indexing::<Complex<f64>>(stream)?;
    halves_and_complex::<f64>(stream)?;
    sort_long_row::<u8>(stream)?;
    sort_long_row::<half::f16>(stream)?;
    sort_long_row::<i64>(stream)?;
    // Each kind of reduction meets a signed integer and an unsigned one.
    integer::<i8>(stream, &[0, 4])?;
    integer::<u8>(stream, &[1])?;
    integer::<i16>(stream, &[1])?;
    integer::<u16>(stream, &[2])?;
    integer::<i32>(stream, &[2])?;
    integer::<u32>(stream, &[3])?;
    integer::<i64>(stream, &[3])?;
    integer::<u64>(stream, &[0, 4])
}

fn full<T: warpline::Element + Default>(shape: &[usize]) -> Result<SharedTensor<T>> {
    SharedTensor::from_slice(shape, &vec![T::default(); shape.iter().product()])
}

fn layers<T: Float + Default>(stream: &Stream) -> Result<()> {
    let (x, mut y, mut z) = (full::<T>(&[4, 4])?, full(&[4, 4])?, full(&[4, 4])?);
    let row = full(&[4])?;
    blas::gemm(stream, &Gemm::new(), &x, &x, &mut y)?;
    blas::swap(stream, &mut y, &mut z)?;
    nn::dropout(stream, &nn::Dropout::new(0.5, 0), &x, &mut y)?;
    random::normal(stream, &mut random::Generator::new(0)?, T::default(), T::default(), &mut y)?;
    nn::local_response_norm(stream, &nn::LocalResponseNorm::new(3), &x, &mut y)?;
    nn::batch_norm(stream, &nn::BatchNorm::new(), &x, (&row, &row), (&row, &row), &mut y)?;
    nn::cross_entropy(stream, &x, &full::<i64>(&[4])?, &mut full(&[])?)?;
    for axis in [0, 1] {
        nn::softmax(stream, axis, &x, &mut y)?;
        nn::log_softmax(stream, axis, &x, &mut y)?;
    }
    nn::softmax_backward(stream, 1, &x, &x, &mut y)?;
    nn::log_softmax_backward(stream, 1, &x, &x, &mut y)?;

    let (rnn, steps) = (nn::Rnn::new(nn::RnnCell::Relu, 1), full::<T>(&[3, 1, 1])?);
    let weight = full(rnn.weight_shape(1)?.as_ref())?;
    nn::rnn(stream, &rnn, &steps, &weight, RnnStates::new(), &mut full(&[3, 1, 1])?)?;

    let (image, options) = (full::<T>(&[1, 1, 4, 4])?, Conv2d::new());
    nn::max_pool2d(stream, &nn::Pool2d::new([2, 2]), &image, &mut full(&[1, 1, 2, 2])?)?;
    nn::conv2d_backward_bias(stream, &options, &image, &mut full(&[1])?)?;
    for outputs in [1, 64] {
        let (weight, mut y) = (full(&[outputs, 1, 2, 2])?, full(&[1, outputs, 3, 3])?);
        nn::conv2d(stream, &options, &image, &weight, &Epilogue::new(), &mut y)?;
    }
    let epilogue = Epilogue::new().with_bias(&row).with_activation(Activation::Tanh);
    // With no input channels, there is only the epilogue's own pass.
    let (empty, weight) = (full::<T>(&[1, 0, 1, 1])?, full(&[row.len(), 0, 1, 1])?);
    nn::conv2d(stream, &options, &empty, &weight, &epilogue, SharedTensor::unshaped())?;
    nn::linear(stream, &nn::Linear::new(), &x, &x, &epilogue, &mut y)
}

/// One query with keys in several parts, and many queries. Heads of 1 are no work for tensor cores.
fn attention<T: AnyFloat<Widened: Default> + Default>(stream: &Stream) -> Result<()> {
    let (options, one) = (&nn::Attention::new(), full::<T>(&[1; 4])?);
    let keys = one.view().broadcast([1, 1, 1 << 16, 1])?;
    nn::attention(stream, options, &one, &keys, &keys, full(&[1; 4])?)?;
    let [dq, dk, dv] = [(); 3].map(|()| SharedTensor::unshaped());
    nn::attention_backward(
        stream,
        options,
        (&one, &one, &one),
        (&one, full(&[1; 3])?),
        &one,
        (dq, dk, dv),
    )?;
    let many = full::<T>(&[1, 1, 200, 8])?;
    nn::attention(stream, options, &many, &many, &many, SharedTensor::unshaped())
}

fn transformer<T: AnyFloat + Default>(stream: &Stream, width: usize) -> Result<()> {
    let (x, mut y, row) = (full::<T>(&[1, width])?, full(&[1, width])?, full(&[width])?);
    let (norm, mut index) = (nn::Norm::new(), full::<u32>(&[1])?);
    nn::layer_norm(stream, &norm, &x, (&row, &row), &mut y)?;
    nn::rms_norm_backward(stream, &norm, &x, &row, &x, (&mut y, full(&[width])?))?;
    let (input, plain) = (nn::InputNorm::layer(norm, &row, &row), Epilogue::new());
    nn::norm_linear(stream, &nn::Linear::new(), &x, &input, &x, &plain, full(&[1, 1])?)?;
    nn::embedding(stream, &x, &index, &mut y)?;
    nn::rotary_in_place(stream, &nn::Rotary::new(), &index, full::<T>(&[1, 1, 1, width])?)?;
    nn::sample(stream, &nn::Sampling::greedy(), &x, &mut index)?;
    nn::sample(stream, &nn::Sampling::new(0), &x, &mut index)
}

fn sort_long_row<K: Key + Default>(stream: &Stream) -> Result<()> {
    let (keys, values) = (full::<K>(&[5000])?, full::<u8>(&[5000])?);
    sort::by_key(stream, Order::Ascending, keys, values, full(&[5000])?, full(&[5000])?)
}

/// Depthwise, as a product of windows, with Winograd's tiles, and of single pixels.
fn convolutions(stream: &Stream) -> Result<()> {
    let (x, bias) = (full::<f32>(&[1, 128, 34, 34])?, full(&[128])?);
    for (options, inputs) in [
        (Conv2d::new().with_groups(128), 1),
        (Conv2d::new().with_stride([3, 3]), 128),
        (Conv2d::new(), 128),
    ] {
        let (weight, epilogue) = (full(&[128, inputs, 3, 3])?, Epilogue::new().with_bias(&bias));
        make(|y| nn::conv2d(stream, &options, &x, &weight, &epilogue, y))?;
    }
    let (dy, mut dweight) = (full(&[1, 128, 30, 30])?, full(&[128, 128, 5, 5])?);
    nn::conv2d_backward_weight(stream, &Conv2d::new(), &x, &dy, &mut dweight)?;
    let pixel = full::<f32>(&[1, 4, 1, 1])?;
    nn::conv2d_backward_weight(stream, &Conv2d::new(), &pixel, &pixel, &mut full(&[4, 4, 1, 1])?)
}

/// Tuning compiles each tiling that suits a problem.
fn tensor_cores(stream: &Stream, tuning: bool) -> Result<()> {
    let options = Conv2d::new().with_layout(Layout::ChannelsLast).with_precision(Precision::Tf32);
    for inputs in [3, 256] {
        let (x, weight) = (full::<f32>(&[1, 16, 16, inputs])?, full(&[64, 3, 3, inputs])?);
        let mut y = full(&[1, 14, 14, 64])?;
        nn::conv2d(stream, &options.with_tuning(tuning), &x, &weight, &Epilogue::new(), &mut y)?;
    }
    Ok(())
}

fn any_number<'t, T: Number>(x: Expr<'t, T>, y: Expr<'t, T>) -> Expr<'t, T> {
    let ordered = (x.lt(y) & x.le(y)) | !(x.gt(y) ^ x.ge(y)) | x.eq(y) | x.ne(y);
    let chosen = x.min(y).max(x).minimum(y).maximum(x).clamp(x, y).abs();
    ordered.select((x + y) * (x - y) / y % x, -chosen)
}

fn float_closure<T: Float + Default>(stream: &Stream) -> Result<()> {
    let (x, mut out) = (full::<T>(&[4])?, full::<T>(&[4])?);
    fused::map_in_place(stream, (&x, &full::<T>(&[])?, Index), &mut out, |x, y, index, out| {
        let x = any_number(x, y).floor().ceil().round().round_ties_even().trunc().copysign(y);
        let x = x.sqrt().cbrt().hypot(y).powf(y).exp().exp2().exp_m1().ln().log2().log10().ln_1p();
        let x = x.sin().cos().tan().asin().acos().atan().atan2(y).erf().recip().mul_add(y, out);
        let x = x.sinh().cosh().tanh().asinh().acosh().atanh().powi(index.cast::<i32>());
        let bits = Expr::<f64>::from_bits(x.cast::<f64>().to_bits()).cast::<f32>().to_bits();
        x.is_finite().select(Expr::<f32>::from_bits(bits).cast::<i64>().cast::<T>(), y)
    })
}

/// It is cut into several functions, and has its constants in a buffer.
fn long_closure(stream: &Stream) -> Result<()> {
    fused::map(stream, &full::<f32>(&[4])?, &mut full::<f32>(&[4])?, |x| {
        (0..80).fold(x, |x, step| (x + step as f32).tanh())
    })
}

fn integer_closure<T: Integer + Default>(stream: &Stream) -> Result<()> {
    let x = full::<T>(&[4])?;
    fused::map(stream, (&x, &x), &mut full::<T>(&[4])?, |x, y| {
        let x = (!(any_number(x, y) & y) ^ (x | y)) << y >> x;
        (x.count_ones() + x.leading_zeros() + x.trailing_zeros()).cast::<f32>().cast::<T>()
    })
}

fn integer<T: Integer + Default>(stream: &Stream, reductions: &[usize]) -> Result<()> {
    integer_closure::<T>(stream)?;
    reduce::<T>(stream, reductions)?;
    prefix_sum::<T>(stream)
}

fn reduce<T: Number + Default>(stream: &Stream, kinds: &[usize]) -> Result<()> {
    let (x, mut value, mut place) = (full::<T>(&[4])?, full::<T>(&[])?, full::<u64>(&[])?);
    kinds.iter().try_for_each(|kind| match kind {
        0 => fused::sum(stream, &x, &mut value, |x| x),
        1 => fused::min(stream, &x, &mut value, |x| x),
        2 => fused::max(stream, &x, &mut value, |x| x),
        3 => fused::argmin(stream, &x, &mut place, |x| x),
        _ => fused::argmax(stream, &x, &mut place, |x| x),
    })
}

fn prefix_sum<T: Number + Default>(stream: &Stream) -> Result<()> {
    fused::prefix_sum(stream, &full::<T>(&[4])?, &mut full::<T>(&[4])?, |x| x)
}

fn moves<T: warpline::Element + Default>(stream: &Stream) -> Result<()> {
    copy(stream, full::<T>(&[16, 16])?.view().transpose(0, 1)?, &mut full(&[16, 16])?)
}

/// Along the memory and across it.
fn along_axes<T: Scalar + Default>(stream: &Stream) -> Result<()> {
    let x = full::<T>(&[16, 16])?;
    fused::sum(stream, along([0], x.view().flip(0)?), &mut full(&[16])?, |x| x)?;
    fused::argmax(stream, along([0], (&x, Index)), &mut full(&[16])?, |_, index| index)?;
    (0..2).try_for_each(|axis| {
        make(|out| fused::prefix_sum(stream, along([axis], &x), out, |x| x)).map(drop)
    })
}

fn indexing<T: Scalar + Default>(stream: &Stream) -> Result<()> {
    let (table, rows) = (full::<T>(&[4, 4])?, full::<i32>(&[4, 1])?);
    fused::scatter(
        stream,
        (Table(&table), &rows, &table),
        &mut full::<T>(&[4])?,
        |table, row, x, out| {
            out.set(row, table.at((row, 1)));
            out.add(row + 1, x);
        },
    )
}

fn halves_and_complex<T: Float + Default>(stream: &Stream) -> Result<()>
where
    Complex<T>: Scalar,
{
    let inputs =
        (full::<half::f16>(&[4])?, full::<half::bf16>(&[4, 1])?, full::<Complex<T>>(&[4, 4])?);
    let outputs =
        (full::<half::f16>(&[4, 4])?, full::<half::bf16>(&[4, 4])?, full::<Complex<T>>(&[4, 4])?);
    fused::map_many(stream, inputs, outputs, |a, b, z| {
        (a * b.cast::<half::f16>(), b + a.cast::<half::bf16>(), z * z.conj() / z)
    })
}
