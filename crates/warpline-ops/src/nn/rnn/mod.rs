//! Recurrent networks and their gradients. This file checks the operands and deals with the states.

mod options;
mod passes;
mod plan;
mod steps;

pub use options::{Rnn, RnnCell, RnnStates};
use passes::States;
use plan::Plan;
use warpline::{DeviceView, DeviceViewMut, Result, Stream};

use crate::cache::check_float;
use crate::error::bail;
use crate::overlap::disjoint;
use crate::{Float, Tensor, TensorMut, TensorView, TensorViewMut};

/// Runs an RNN, LSTM or GRU over the sequences `x`, and stores the last layer's hidden state at each
/// step in `y`.
///
/// `weight` is all of PyTorch's parameters end to end, as [`Rnn::weight_parts`] lists them.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::nn::{Rnn, RnnCell, RnnStates, rnn};
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// // h = max(x + h / 2, 0)
/// let options = Rnn::new(RnnCell::Relu, 1).with_bias(false);
/// let weight = SharedTensor::from_slice(options.weight_shape(1)?, &[1.0f32, 0.5])?;
/// let x = SharedTensor::from_slice([3, 1, 1], &[4.0, -1.0, 2.0])?;
/// let mut y = SharedTensor::new(options.output_shape(x.shape())?)?;
/// let mut last = SharedTensor::new(options.state_shape(x.shape())?)?;
///
/// rnn(&stream, &options, &x, &weight, RnnStates::new().with_hidden_out(&mut last), &mut y)?;
/// assert_eq!(y.to_vec()?, [4.0, 1.0, 2.5]);
/// assert_eq!(last.to_vec()?, [2.5]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// As [`Rnn::output_shape`], if a tensor has the wrong shape or is on another device, or if there is
/// a cell state but no LSTM.
pub fn rnn<T: Float>(
    stream: &Stream,
    options: &Rnn,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    states: RnnStates<'_, T>,
    mut y: impl TensorMut<Element = T>,
) -> Result<()> {
    forward(stream, options, [x.as_tensor(), weight.as_tensor()], states, y.as_tensor_mut(), None)
        .map_err(|error| error.about("rnn"))
}

/// As [`rnn`], and stores what [`rnn_backward`] needs in `saved`, of [`Rnn::saved_shape`].
///
/// # Errors
/// As [`rnn`].
pub fn rnn_training<T: Float>(
    stream: &Stream,
    options: &Rnn,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    states: RnnStates<'_, T>,
    mut y: impl TensorMut<Element = T>,
    mut saved: impl TensorMut<Element = T>,
) -> Result<()> {
    let (inputs, saved) = ([x.as_tensor(), weight.as_tensor()], Some(saved.as_tensor_mut()));
    forward(stream, options, inputs, states, y.as_tensor_mut(), saved)
        .map_err(|error| error.about("rnn_training"))
}

/// Sets `dx` and `dweight` to the gradients of [`rnn_training`]'s input and weight, given what it
/// saved and the gradient `dy` of its output.
///
/// `dstates` takes in the gradients of the final states, and gives out those of the initial ones.
///
/// # Errors
/// As [`rnn`].
#[allow(clippy::too_many_arguments)]
pub fn rnn_backward<T: Float>(
    stream: &Stream,
    options: &Rnn,
    x: impl Tensor<Element = T>,
    weight: impl Tensor<Element = T>,
    saved: impl Tensor<Element = T>,
    dy: impl Tensor<Element = T>,
    dstates: RnnStates<'_, T>,
    mut dx: impl TensorMut<Element = T>,
    mut dweight: impl TensorMut<Element = T>,
) -> Result<()> {
    let inputs = [x.as_tensor(), weight.as_tensor(), saved.as_tensor(), dy.as_tensor()];
    backward(stream, options, inputs, dstates, dx.as_tensor_mut(), dweight.as_tensor_mut())
        .map_err(|error| error.about("rnn_backward"))
}

fn forward<T: Float>(
    stream: &Stream,
    options: &Rnn,
    [x, weight]: [TensorView<'_, T>; 2],
    states: RnnStates<'_, T>,
    mut y: TensorViewMut<'_, T>,
    mut saved: Option<TensorViewMut<'_, T>>,
) -> Result<()> {
    let plan = Plan::new(options, x.shape())?;
    weight.expect_shape("weight", &[plan.weight_len()])?;
    y.expect_shape("y", &plan.y_shape())?;
    saved.iter_mut().try_for_each(|saved| saved.expect_shape("saved", &[plan.saved_len()]))?;
    with_states(stream, &plan, states, |states, given| {
        let (x, weight) = (x.load(stream)?, weight.load(stream)?);
        y.overwrite(stream, |y| {
            overwrite_any(stream, &mut saved, |saved| {
                let [hidden_in, cell_in, hidden_out, cell_out] = given;
                disjoint!(x, weight, hidden_in, cell_in => hidden_out, cell_out, y, saved)?;
                match plan.rows() {
                    0 => Ok(()),
                    // SAFETY: every shape was checked against the plan.
                    _ => unsafe { passes::forward(stream, &plan, [x, weight], states, y, saved) },
                }
            })
        })
    })
}

fn backward<T: Float>(
    stream: &Stream,
    options: &Rnn,
    [x, weight, saved, dy]: [TensorView<'_, T>; 4],
    dstates: RnnStates<'_, T>,
    mut dx: TensorViewMut<'_, T>,
    mut dweight: TensorViewMut<'_, T>,
) -> Result<()> {
    let plan = Plan::new(options, x.shape())?;
    weight.expect_shape("weight", &[plan.weight_len()])?;
    saved.expect_shape("saved", &[plan.saved_len()])?;
    dy.expect_shape("dy", &plan.y_shape())?;
    dx.expect_shape("dx", x.shape())?;
    dweight.expect_shape("dweight", weight.shape())?;
    with_states(stream, &plan, dstates, |dstates, given| {
        let [x, weight, saved, dy] = [&x, &weight, &saved, &dy].map(|input| input.load(stream));
        let inputs @ [x, weight, saved, dy] = [x?, weight?, saved?, dy?];
        dx.overwrite(stream, |dx| {
            dweight.overwrite(stream, |dweight| {
                let [hidden_in, cell_in, hidden_out, cell_out] = given;
                disjoint!(
                    x, weight, saved, dy, hidden_in, cell_in => hidden_out, cell_out, dx, dweight
                )?;
                match plan.rows() {
                    0 => stream.fill(dweight, T::ZERO),
                    // SAFETY: every shape was checked against the plan.
                    _ => unsafe { passes::backward(stream, &plan, inputs, dstates, dx, dweight) },
                }
            })
        })
    })
}

/// Checks the states, lets `pass` advance a copy of those that go in, and stores the result. `pass`
/// also gets the memory of the caller's states: the two that go in, and the two that come out.
fn with_states<T: Float>(
    stream: &Stream,
    plan: &Plan,
    RnnStates { inputs, outputs: [mut hidden, mut cell] }: RnnStates<'_, T>,
    pass: impl FnOnce(&mut States<T>, [Option<DeviceView<'_, T>>; 4]) -> Result<()>,
) -> Result<()> {
    let (kind, shape) = (plan.options.cell, plan.state_shape());
    if kind != RnnCell::Lstm && (inputs[1].is_some() || cell.is_some()) {
        bail!(InvalidInput, "only an LSTM has a cell state, but the cell is {kind:?}");
    }
    for (name, state) in ["hidden_in", "cell_in"].iter().zip(&inputs) {
        state.iter().try_for_each(|state| state.expect_shape(name, &shape))?;
    }
    for (name, state) in [("hidden_out", &mut hidden), ("cell_out", &mut cell)] {
        state.iter_mut().try_for_each(|state| state.expect_shape(name, &shape))?;
    }
    check_float::<T>(stream.device())?;

    let [hidden_in, cell_in] =
        inputs.each_ref().map(|state| state.as_ref().map(|state| state.load(stream)).transpose());
    let (hidden_in, cell_in) = (hidden_in?, cell_in?);
    let start = |state: Option<DeviceView<'_, T>>, len| match state {
        None => stream.zeros(len),
        Some(state) => {
            let mut copy = stream.alloc(len)?;
            stream.copy(state, &mut copy).map(|()| copy)
        }
    };
    let len = shape.iter().product();
    let cells = if kind == RnnCell::Lstm { len } else { 0 };
    let mut running = [start(hidden_in, len)?, start(cell_in, cells)?];
    overwrite_any(stream, &mut hidden, |hidden| {
        overwrite_any(stream, &mut cell, |cell| {
            let [hidden_out, cell_out] =
                [&hidden, &cell].map(|state| state.as_ref().map(DeviceViewMut::as_view));
            pass(&mut running, [hidden_in, cell_in, hidden_out, cell_out])?;
            hidden.map_or(Ok(()), |hidden| stream.copy(&running[0], hidden))?;
            cell.map_or(Ok(()), |cell| stream.copy(&running[1], cell))
        })
    })
}

/// [`TensorViewMut::overwrite`], for an output that may be absent.
fn overwrite_any<T: Float>(
    stream: &Stream,
    output: &mut Option<TensorViewMut<'_, T>>,
    write: impl FnOnce(Option<DeviceViewMut<'_, T>>) -> Result<()>,
) -> Result<()> {
    match output {
        Some(output) => output.overwrite(stream, |view| write(Some(view))),
        None => write(None),
    }
}
