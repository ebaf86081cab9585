//! What every operation does with operands that safe code can make, but that borrows do not vouch
//! for.

mod support;

use std::cell::{Cell, RefCell};

use support::{on_devices, refused, runs_cuda_source};
use warpline::{DeviceBuffer, Element, ErrorKind, Module, Result, Source, Stream};
use warpline_ops::blas::{self, Gemm, Gemv};
use warpline_ops::nn::{
    self, Activation, Attention, BatchNorm, Conv2d, Dropout, Epilogue, InputNorm, Linear,
    LocalResponseNorm, Norm, Pool2d, Rnn, RnnCell, RnnStates, Rotary, Sampling,
};
use warpline_ops::{SharedTensor, Tensor, TensorMut, TensorView, TensorViewMut, fused, sort};

/// Each operand has this many words of the variable.
const ROOM: usize = 128;
const WORDS: usize = 16 * ROOM;

/// Hands out the operands of one call, each from its own handle to one variable.
struct Operands<'a> {
    module: &'a Module,
    /// The second of these operands, counted from 0, starts within the first.
    overlap: Option<[usize; 2]>,
    /// Whether each operand so far is an output, and its bytes.
    given: RefCell<Vec<(bool, usize)>>,
}

/// A tensor that may be asked once. A user's could give other memory the second time, whose shape
/// nobody has checked.
struct AskedOnce<T: Element> {
    buffer: DeviceBuffer<T>,
    first: usize,
    shape: Vec<usize>,
    was_asked: Cell<bool>,
}

impl<T: Element> AskedOnce<T> {
    fn answer(&self) -> (std::ops::Range<usize>, Vec<usize>) {
        assert!(!self.was_asked.replace(true), "an operand was asked twice");
        (self.first..self.first + self.shape.iter().product::<usize>(), self.shape.clone())
    }
}

impl<T: Element> Tensor for AskedOnce<T> {
    type Element = T;

    fn as_tensor(&self) -> TensorView<'_, T> {
        let (range, shape) = self.answer();
        TensorView::new(self.buffer.slice(range).unwrap(), shape).unwrap()
    }
}

impl<T: Element> TensorMut for AskedOnce<T> {
    fn as_tensor_mut(&mut self) -> TensorViewMut<'_, T> {
        let (range, shape) = self.answer();
        TensorViewMut::new(self.buffer.slice_mut(range).unwrap(), shape).unwrap()
    }
}

impl Operands<'_> {
    fn next<T: Element>(&self, is_output: bool, shape: &[usize]) -> AskedOnce<T> {
        let mut given = self.given.borrow_mut();
        let byte = match self.overlap {
            // They share only the first one's last element.
            Some([first, second]) if second == given.len() => first * ROOM * 4 + given[first].1 - 1,
            _ => given.len() * ROOM * 4,
        };
        // Where the types differ, the start is rounded down to an element.
        let first = byte / size_of::<T>();
        given.push((is_output, shape.iter().product::<usize>() * size_of::<T>()));
        let buffer = self.module.global("memory").unwrap();
        AskedOnce { buffer, first, shape: shape.into(), was_asked: Cell::new(false) }
    }

    fn input(&self, shape: &[usize]) -> AskedOnce<f32> {
        self.next(false, shape)
    }

    fn output(&self, shape: &[usize]) -> AskedOnce<f32> {
        self.next(true, shape)
    }
}

const V: &[usize] = &[2];
const M: &[usize] = &[2, 2];
const IMAGE: &[usize] = &[2, 2, 1, 1];
const HEAD: &[usize] = &[1, 1, 2, 2];
const STEP: &[usize] = &[1, 1, 1];
const UP: sort::Order = sort::Order::Ascending;
const RELU: Activation = Activation::Relu;

type Operation = (&'static str, fn(&Stream, &Operands<'_>) -> Result<()>);

/// Each is named for its function. `s` is the stream, and `i` and `o` give an input and an output.
macro_rules! operations {
    ($s:ident, $all:ident, $i:ident, $o:ident; $($module:ident::$name:ident $arguments:tt;)*) => {
        &[$((stringify!($name), |$s, $all| {
            #[allow(unused_variables)]
            let ($i, $o) = (|shape: &[usize]| $all.input(shape), |shape: &[usize]| $all.output(shape));
            $module::$name $arguments
        })),*]
    };
}

fn lstm() -> Rnn {
    Rnn::new(RnnCell::Lstm, 1)
}

fn states<'a>([h, c, h_out, c_out]: &'a mut [AskedOnce<f32>; 4]) -> RnnStates<'a, f32> {
    RnnStates::new().with_hidden_in(h).with_cell_in(c).with_hidden_out(h_out).with_cell_out(c_out)
}

fn epilogue<'a>([bias, residual]: &'a [AskedOnce<f32>; 2]) -> Epilogue<'a, f32> {
    Epilogue::new().with_bias(bias).with_residual(residual)
}

const OPERATIONS: &[Operation] = operations! {
    s, all, i, o;
    blas::asum(s, i(V), o(&[]));
    blas::axpy(s, 2.0, i(V), o(V));
    blas::copy(s, i(V), o(V));
    blas::dot(s, i(V), i(V), o(&[]));
    blas::gbmv(s, &Gemv::new(), [1, 0], i(M), i(V), o(V));
    blas::gemm(s, &Gemm::new(), i(M), i(M), o(M));
    blas::gemv(s, &Gemv::new(), i(M), i(V), o(V));
    blas::nrm2(s, i(V), o(&[]));
    blas::scal(s, 2.0, o(V));
    blas::swap(s, o(V), o(V));
    fused::argmax(s, i(V), all.next(true, &[]), |x| x);
    fused::argmin(s, i(V), all.next(true, &[]), |x| x);
    fused::exclusive_prefix_sum(s, i(V), o(V), |x| x);
    fused::map(s, (i(V), i(&[])), o(V), |x, y| x + y);
    fused::map_in_place(s, i(V), o(V), |x, y| x + y);
    fused::map_many(s, i(V), (o(V), o(V)), |x| (x, x));
    fused::map_many_in_place(s, i(V), (o(V), o(V)), |x, y, z| (x + y, z));
    fused::max(s, i(V), o(&[]), |x| x);
    fused::min(s, i(V), o(&[]), |x| x);
    fused::prefix_sum(s, i(V), o(V), |x| x);
    fused::scatter(s, (fused::Table(i(V)), i(V)), o(V), |t, x, out| out.set(0, t.at(1) + x));
    fused::sum(s, i(V), o(&[]), |x| x);
    nn::activate(s, RELU, i(V), o(V));
    nn::activate_backward(s, RELU, i(V), i(V), o(V));
    nn::activate_backward_from_input(s, RELU, i(V), i(V), o(V));
    nn::activate_backward_in_place(s, RELU, i(V), o(V));
    nn::activate_in_place(s, RELU, o(V));
    nn::attention(s, &Attention::new(), i(HEAD), i(HEAD), i(HEAD), o(HEAD));
    nn::attention_backward(
        s, &Attention::new(), (i(HEAD), i(HEAD), i(HEAD)), (i(HEAD), i(&HEAD[..3])), i(HEAD),
        (o(HEAD), o(HEAD), o(HEAD))
    );
    nn::attention_training(s, &Attention::new(), i(HEAD), i(HEAD), i(HEAD), (o(HEAD), o(&HEAD[..3])));
    nn::attention_with_cache(
        s, &Attention::new(), i(HEAD), (i(HEAD), i(HEAD)), (o(HEAD), o(HEAD)), all.next(false, &[1]), o(HEAD)
    );
    nn::avg_pool2d(s, &Pool2d::new([1, 1]), i(IMAGE), o(IMAGE));
    nn::avg_pool2d_backward(s, &Pool2d::new([1, 1]), i(IMAGE), o(IMAGE));
    nn::batch_norm(s, &BatchNorm::new(), i(M), (i(V), i(V)), (i(V), i(V)), o(M));
    nn::batch_norm_backward(s, &BatchNorm::new(), i(M), i(V), (i(V), i(V)), i(M), (o(M), o(V), o(V)));
    nn::batch_norm_training(s, &BatchNorm::new(), i(M), (i(V), i(V)), (o(V), o(V)), (o(V), o(V)), o(M));
    nn::batch_norm_training_backward(
        s, &BatchNorm::new(), i(M), i(V), (i(V), i(V)), i(M), (o(M), o(V), o(V))
    );
    nn::conv2d(s, &Conv2d::new(), i(IMAGE), i(IMAGE), &epilogue(&[i(V), i(IMAGE)]), o(IMAGE));
    nn::conv2d_backward_bias(s, &Conv2d::new(), i(IMAGE), o(V));
    nn::conv2d_backward_input(s, &Conv2d::new(), i(IMAGE), i(IMAGE), o(IMAGE));
    nn::conv2d_backward_weight(s, &Conv2d::new(), i(IMAGE), i(IMAGE), o(IMAGE));
    nn::cross_entropy(s, i(M), all.next::<u64>(false, V), o(&[]));
    nn::cross_entropy_backward(s, i(M), all.next::<u64>(false, V), o(M));
    nn::dropout(s, &Dropout::new(0.5, 0), i(V), o(V));
    nn::dropout_backward(s, &Dropout::new(0.5, 0), i(V), o(V));
    nn::embedding(s, i(M), all.next::<u32>(false, V), o(M));
    nn::embedding_backward(s, all.next::<u32>(false, V), i(M), o(M));
    nn::layer_norm(s, &Norm::new(), i(M), (i(V), i(V)), o(M));
    nn::layer_norm_backward(s, &Norm::new(), i(M), i(V), i(M), (o(M), o(V), o(V)));
    nn::linear(s, &Linear::new(), i(M), i(M), &epilogue(&[i(V), i(M)]), o(M));
    nn::linear_backward_bias(s, &Linear::new(), i(M), o(V));
    nn::linear_backward_input(s, &Linear::new(), i(M), i(M), o(M));
    nn::linear_backward_weight(s, &Linear::new(), i(M), i(M), o(M));
    nn::local_response_norm(s, &LocalResponseNorm::new(1), i(M), o(M));
    nn::local_response_norm_backward(s, &LocalResponseNorm::new(1), i(M), i(M), o(M));
    nn::log_softmax(s, 1, i(M), o(M));
    nn::log_softmax_backward(s, 1, i(M), i(M), o(M));
    nn::max_pool2d(s, &Pool2d::new([1, 1]), i(IMAGE), o(IMAGE));
    nn::max_pool2d_backward(s, &Pool2d::new([1, 1]), i(IMAGE), i(IMAGE), o(IMAGE));
    nn::norm_linear(
        s, &Linear::new(), i(M), &InputNorm::layer(Norm::new(), &i(V), &i(V)), i(M),
        &epilogue(&[i(V), i(M)]), o(M)
    );
    nn::rms_norm(s, &Norm::new(), i(M), i(V), o(M));
    nn::rms_norm_backward(s, &Norm::new(), i(M), i(V), i(M), (o(M), o(V)));
    nn::rnn(s, &lstm(), i(STEP), i(&[16]), states(&mut [i(STEP), i(STEP), o(STEP), o(STEP)]), o(STEP));
    nn::rnn_backward(
        s, &lstm(), i(STEP), i(&[16]), i(&[6]), i(STEP),
        states(&mut [i(STEP), i(STEP), o(STEP), o(STEP)]), o(STEP), o(&[16])
    );
    nn::rnn_training(
        s, &lstm(), i(STEP), i(&[16]),
        states(&mut [i(STEP), i(STEP), o(STEP), o(STEP)]), o(STEP), o(&[6])
    );
    nn::rotary(s, &Rotary::new(), i(HEAD), all.next(false, V), o(HEAD));
    nn::rotary_in_place(s, &Rotary::new(), all.next(false, V), o(HEAD));
    nn::sample(s, &Sampling::greedy(), i(M), all.next(true, V));
    nn::softmax(s, 1, i(M), o(M));
    nn::softmax_backward(s, 1, i(M), i(M), o(M));
    sort::argsort(s, UP, i(V), all.next::<u32>(true, V));
    sort::by_key(s, UP, i(V), i(V), o(V), o(V));
    sort::compact(s, i(&[4]), all.next(false, &[4]), o(&[4]), all.next::<u32>(true, &[]));
    sort::histogram(s, 2, 0.0..=1.0, i(V), all.next::<u32>(true, V));
    sort::sort(s, UP, i(V), o(V));
    sort::top_k(s, UP, 2, i(V), o(V), all.next::<u32>(true, V));
    warpline_ops::concatenate(s, 0, &[i(V)], o(V));
    warpline_ops::copy(s, i(V), o(V));
};

fn with_a_variable(test: impl Fn(&Stream, &Module) -> Result<()>) {
    on_devices("CUDA or the CPU, whose modules have variables", runs_cuda_source, |device| {
        let text = format!(
            "__device__ __align__(16) unsigned memory[{WORDS}];\n\
             __global__ void keep() {{ memory[threadIdx.x]++; }}"
        );
        test(&device.new_stream()?, &device.compile(Source::cuda(text))?)
    });
}

#[test]
fn every_operation_asks_each_operand_once_and_refuses_an_output_that_overlaps_another() {
    with_a_variable(|stream, module| {
        let mut memory = module.global::<f32>("memory")?;
        let before: Vec<f32> = (0..WORDS).map(|word| word as f32).collect();
        stream.upload_into(&before, &mut memory)?;
        for (name, operation) in OPERATIONS {
            let attempt = |overlap| {
                let operands = Operands { module, overlap, given: RefCell::default() };
                (operation(stream, &operands), operands.given.into_inner())
            };
            let (outcome, given) = attempt(None);
            outcome.unwrap_or_else(|error| panic!("{name} of separate operands: {error}"));
            stream.upload_into(&before, &mut memory)?;
            for second in 0..given.len() {
                for first in (0..second).filter(|&first| given[first].0 || given[second].0) {
                    println!("{name}, operands {first} and {second}");
                    let parts = [&*format!("{name}: "), "overlaps"];
                    refused(attempt(Some([first, second])).0, ErrorKind::InvalidInput, &parts);
                }
            }
            assert_eq!(stream.download(&memory)?, before, "{name} wrote before it refused");
        }
        Ok(())
    });
}

#[test]
fn the_table_has_every_public_operation() {
    let lists = [
        include_str!("../src/blas/mod.rs"),
        include_str!("../src/fused/mod.rs"),
        include_str!("../src/nn/mod.rs"),
        include_str!("../src/sort/mod.rs"),
        include_str!("../src/tensor/mod.rs"),
    ];
    let exports = lists.iter().flat_map(|text| text.split("\npub use ").skip(1));
    let names = exports.filter_map(|rest| Some(rest.split_once(';')?.0.rsplit_once("::")?.1));
    let mut functions: Vec<&str> = (names.flat_map(|names| names.split([',', '{', '}'])))
        .map(str::trim)
        .filter(|name| name.starts_with(char::is_lowercase))
        .filter(|name| !["along", "helper", "make"].contains(name))
        .collect();
    let mut tested: Vec<&str> = OPERATIONS.iter().map(|(name, _)| *name).collect();
    functions.sort_unstable();
    tested.sort_unstable();
    assert_eq!(tested, functions);
}

#[test]
fn shared_tensors_of_one_variable_overlap_but_its_halves_do_not() {
    with_a_variable(|stream, module| {
        let whole = || SharedTensor::<f32>::from_buffer([WORDS], module.global("memory")?);
        let outcome = nn::softmax(stream, 0, whole()?, whole()?);
        refused(outcome, ErrorKind::InvalidInput, &["softmax: `y` overlaps `x`"]);

        let (from, mut to) = (module.global::<f32>("memory")?, module.global::<f32>("memory")?);
        stream.upload_into(&[1.0, 2.0], to.slice_mut(..2)?)?;
        blas::dot(stream, from.slice(..2)?, from.slice(..2)?, to.slice_mut(2..3)?)?;
        assert_eq!(stream.download(from.slice(..3)?)?, [1.0, 2.0, 5.0]);
        Ok(())
    });
}
