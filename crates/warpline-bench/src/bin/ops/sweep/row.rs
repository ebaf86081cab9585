//! A row: its inputs, our work on them, and what PyTorch needs to do the same.

use serde_json::{Value, json};
use warpline::Stream;
use warpline_bench::Result;
use warpline_ops::fused::{self, AnyFloat, Index, Table};
use warpline_ops::nn::Layout;
use warpline_ops::{Precision, SharedTensor};

/// The elements of a result that are compared.
const SAMPLE: usize = 256;

/// The type of the elements, and how they are multiplied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    F64,
    F32,
    Tf32,
    F16,
    Bf16,
}

impl Arithmetic {
    pub fn precision(self) -> Precision {
        if self == Self::Tf32 { Precision::Tf32 } else { Precision::Full }
    }

    /// Its name in a row, its type's in PyTorch, and how far two results may differ.
    fn facts(self) -> (&'static str, &'static str, f64) {
        match self {
            Self::F64 => ("f64", "float64", 1e-6),
            Self::F32 => ("f32", "float32", 1e-3),
            Self::Tf32 => ("TF32", "float32", 5e-3),
            Self::F16 => ("f16", "float16", 1e-2),
            Self::Bf16 => ("bf16", "bfloat16", 3e-2),
        }
    }
}

/// Calls a function that is generic over the type of an [`Arithmetic`], its first argument.
macro_rules! typed {
    ($function:ident($arithmetic:expr $(, $argument:expr)*)) => {
        match $arithmetic {
            it @ Arithmetic::F64 => $function::<f64>(it $(, $argument)*),
            it @ (Arithmetic::F32 | Arithmetic::Tf32) => $function::<f32>(it $(, $argument)*),
            it @ Arithmetic::F16 => $function::<half::f16>(it $(, $argument)*),
            it @ Arithmetic::Bf16 => $function::<half::bf16>(it $(, $argument)*),
        }
    };
}
pub(super) use typed;

/// A shape whose values are uniform within `scale` of `shift`.
#[derive(Clone)]
pub struct Input {
    shape: Vec<usize>,
    scale: f32,
    shift: f32,
}

/// Values in [-1, 1).
pub fn input(shape: impl AsRef<[usize]>) -> Input {
    Input { shape: shape.as_ref().into(), scale: 1.0, shift: 0.0 }
}

impl Input {
    pub fn within(self, scale: f32, shift: f32) -> Self {
        Self { scale, shift, ..self }
    }

    /// As weights for sums of this many terms.
    pub fn for_sums_of(self, terms: usize) -> Self {
        self.within((terms as f32).sqrt().recip(), 0.0)
    }

    /// A hash of each index, and of the input's `number` in its row.
    fn values<T: AnyFloat>(&self, stream: &Stream, number: usize) -> Result<SharedTensor<T>> {
        let mut values = SharedTensor::new(&self.shape)?;
        fused::map(stream, Index, &mut values, |index| {
            let mut word = (index + 7919 * number as u64).cast::<u32>();
            for factor in [0x2c1b_3c6d_u32, 0x297a_2d39, 0x1b87_3593] {
                word *= factor;
                word = word ^ (word >> 15_u32);
            }
            let uniform = (word >> 8_u32).cast::<f32>() / 8_388_608_f32 - 1_f32;
            (uniform * self.scale + self.shift).cast::<T>()
        })?;
        Ok(values)
    }
}

/// A part of a row's name.
pub fn suffix(backward: bool) -> &'static str {
    if backward { "_backward" } else { "" }
}

/// The same for the gradient of a layer's input, weight or bias.
pub fn gradient_suffix(gradient: Option<usize>) -> &'static str {
    gradient.map_or("", |it| ["_backward_input", "_backward_weight", "_backward_bias"][it])
}

pub fn sizes(shape: &[usize]) -> String {
    Vec::from_iter(shape.iter().map(usize::to_string)).join("×")
}

/// A class for each row, as `labels` in `sweep.py` gives.
pub fn labels(rows: usize, classes: usize) -> Result<SharedTensor<i64>> {
    let labels = Vec::from_iter((0..rows).map(|row| (row * 7919 % classes) as i64));
    Ok(SharedTensor::from_slice([rows], &labels)?)
}

/// What a row does, in the terms of `sweep.py`.
pub struct Task {
    /// Our operation, and what it works on.
    pub name: String,
    pub arithmetic: Arithmetic,
    /// That of all tensors with four dimensions, if they are images.
    pub layout: Option<Layout>,
    pub function: &'static str,
    pub settings: Value,
    /// The inputs whose gradients are wanted. If there are any, the last input is the result's.
    pub gradients: &'static [usize],
}

/// Our side of a row, which takes its tensors.
pub trait Work<T: AnyFloat, const N: usize>:
    Fn(&Stream, &mut [SharedTensor<T>; N]) -> warpline::Result<()> + Send + Sync + 'static
{
}

impl<T: AnyFloat, const N: usize, F> Work<T, N> for F where
    F: Fn(&Stream, &mut [SharedTensor<T>; N]) -> warpline::Result<()> + Send + Sync + 'static
{
}

impl Task {
    pub fn new(name: String, arithmetic: Arithmetic, function: &'static str) -> Self {
        Self { name, arithmetic, layout: None, function, settings: json!({}), gradients: &[] }
    }

    /// A row of `N` tensors: the inputs, and then outputs of these shapes. `work` leaves the result
    /// that is compared in the first output, or without one in the first input.
    pub fn row<T: AnyFloat, const N: usize>(
        self,
        inputs: &[Input],
        outputs: &[&[usize]],
        work: impl Fn(&Stream, &mut [SharedTensor<T>; N]) -> warpline::Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Row {
        self.row_after(inputs, outputs, |_, _| Ok(()), work)
    }

    /// As [`row`](Self::row), where `before` runs once and is not timed.
    pub fn row_after<T: AnyFloat, const N: usize>(
        self,
        inputs: &[Input],
        outputs: &[&[usize]],
        before: impl Work<T, N>,
        work: impl Work<T, N>,
    ) -> Row {
        let layout = match self.layout {
            Some(Layout::ChannelsLast) => ", channels last",
            Some(_) => ", channels first",
            None => "",
        };
        let ours = Ours {
            inputs: inputs.into(),
            outputs: outputs.iter().map(|shape| shape.to_vec()).collect(),
            before: Box::new(before),
            work: Box::new(work),
        };
        let name = format!("{}{layout}, {}", self.name, self.arithmetic.facts().0);
        Row { name, task: self, inputs: inputs.into(), ours: Box::new(ours) }
    }
}

pub struct Row {
    pub name: String,
    task: Task,
    inputs: Vec<Input>,
    ours: Box<dyn Prepare>,
}

impl Row {
    pub fn to_peer(&self) -> Value {
        let Task { arithmetic, layout, function, settings, gradients, .. } = &self.task;
        let inputs = self.inputs.iter().map(|it| json!([it.shape, it.scale, it.shift]));
        json!({
            "function": function, "settings": settings, "gradients": gradients,
            "inputs": Value::from_iter(inputs), "type": arithmetic.facts().1,
            "tf32": *arithmetic == Arithmetic::Tf32,
            "channels_last": *layout == Some(Layout::ChannelsLast),
        })
    }

    pub fn prepare(&self, stream: &Stream) -> Result<Box<dyn Job + '_>> {
        self.ours.prepare(stream)
    }

    /// Whether the two sides draw other random numbers, so that their results differ.
    pub fn is_random(&self) -> bool {
        matches!(self.task.function, "dropout" | "sample")
    }

    pub fn compare(&self, found: &[f64], expected: &[f64]) -> Result<()> {
        let squares =
            found.iter().zip(expected).map(|(found, expected)| (found - expected).powi(2));
        let (error, size) = (squares.sum::<f64>(), expected.iter().map(|it| it * it).sum::<f64>());
        if error.sqrt() <= self.task.arithmetic.facts().2 * size.sqrt() {
            return Ok(());
        }
        Err(format!("the results differ by {:.1e} of PyTorch's", (error / size).sqrt()).into())
    }
}

/// Our side of a row, with its tensors.
pub trait Job {
    fn run(&mut self, stream: &Stream) -> warpline::Result<()>;

    /// Runs it, and gives some places in the result with their values.
    fn sample(&mut self, stream: &Stream) -> Result<(Vec<usize>, Vec<f64>)>;
}

trait Prepare: Sync {
    fn prepare(&self, stream: &Stream) -> Result<Box<dyn Job + '_>>;
}

struct Ours<T: AnyFloat, const N: usize> {
    inputs: Vec<Input>,
    outputs: Vec<Vec<usize>>,
    before: Box<dyn Work<T, N>>,
    work: Box<dyn Work<T, N>>,
}

impl<T: AnyFloat, const N: usize> Prepare for Ours<T, N> {
    fn prepare(&self, stream: &Stream) -> Result<Box<dyn Job + '_>> {
        let inputs = self.inputs.iter().enumerate().map(|(number, it)| it.values(stream, number));
        let outputs = self.outputs.iter().map(|shape| Ok(SharedTensor::new(shape)?));
        let tensors = inputs.chain(outputs).collect::<Result<Vec<_>>>()?;
        let mut tensors = tensors.try_into().map_err(|_| "the work takes other tensors")?;
        (self.before)(stream, &mut tensors)?;
        Ok(Box::new((self, tensors)))
    }
}

impl<T: AnyFloat, const N: usize> Job for (&Ours<T, N>, [SharedTensor<T>; N]) {
    fn run(&mut self, stream: &Stream) -> warpline::Result<()> {
        (self.0.work)(stream, &mut self.1)
    }

    fn sample(&mut self, stream: &Stream) -> Result<(Vec<usize>, Vec<f64>)> {
        self.run(stream)?;
        let result = &self.1[self.0.inputs.len() % N];
        let places = Vec::from_iter((1..=SAMPLE).map(|i| i * 2_654_435_761 % result.len()));
        let (table, mut values) =
            (result.view().into_shape([result.len()])?, stream.alloc(SAMPLE)?);
        let inputs = (Table(&table), stream.upload(&places)?);
        fused::map(stream, inputs, &mut values, |table, place| table.at(place).cast::<f64>())?;
        Ok((places, stream.download(&values)?))
    }
}
