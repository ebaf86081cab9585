//! What a recurrent network computes besides its tensors.

use warpline::Result;

use super::plan::Plan;
use crate::{Float, Precision, Tensor, TensorMut, TensorView, TensorViewMut};

/// What one step of a recurrent layer computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RnnCell {
    /// PyTorch's `RNN` with `tanh`.
    Tanh,
    /// PyTorch's `RNN` with `relu`.
    Relu,
    /// PyTorch's `LSTM`. Its gates are input, forget, cell and output, in that order.
    Lstm,
    /// PyTorch's `GRU`. Its gates are reset, update and new, in that order.
    Gru,
}

/// The settings of a recurrent network and its gradients.
///
/// ```
/// use warpline_ops::nn::{Rnn, RnnCell};
///
/// let options = Rnn::new(RnnCell::Gru, 16).with_layers(3).with_bidirectional(true);
/// let x = [100, 8, 5];
/// assert_eq!(options.output_shape(x)?, [100, 8, 32]);
/// assert_eq!(options.state_shape(x)?, [6, 8, 16]);
/// assert_eq!(options.weight_parts(5)?.next(), Some(("weight_ih_l0".into(), vec![48, 5])));
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rnn {
    /// The kind of network.
    pub cell: RnnCell,
    /// The features of each state.
    pub hidden_size: usize,
    /// How many layers are stacked. The default is 1.
    pub layers: usize,
    /// Whether each layer also runs from the last step to the first.
    pub bidirectional: bool,
    /// Whether the weight includes biases. The default is that it does.
    pub bias: bool,
    /// Whether sequences are `[batch, steps, features]`, and not `[steps, batch, features]`.
    pub batch_first: bool,
    /// Whether `f32` products may be rounded.
    pub precision: Precision,
}

impl Rnn {
    /// One layer in one direction.
    pub fn new(cell: RnnCell, hidden_size: usize) -> Self {
        Self {
            cell,
            hidden_size,
            layers: 1,
            bidirectional: false,
            bias: true,
            batch_first: false,
            precision: Precision::default(),
        }
    }

    /// Sets [`layers`](Self::layers).
    pub fn with_layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Sets [`bidirectional`](Self::bidirectional).
    pub fn with_bidirectional(self, bidirectional: bool) -> Self {
        Self { bidirectional, ..self }
    }

    /// Sets [`bias`](Self::bias).
    pub fn with_bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Sets [`batch_first`](Self::batch_first).
    pub fn with_batch_first(self, batch_first: bool) -> Self {
        Self { batch_first, ..self }
    }

    /// Sets [`precision`](Self::precision).
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The shape of the output for an input of this shape.
    ///
    /// # Errors
    /// If the input does not have three dimensions, `layers` or `hidden_size` is 0, or a size
    /// overflows.
    pub fn output_shape(&self, x: impl AsRef<[usize]>) -> Result<[usize; 3]> {
        Ok(self.plan(x.as_ref())?.y_shape())
    }

    /// The shape of each state: `[layers * directions, batch, hidden_size]`.
    ///
    /// # Errors
    /// As [`output_shape`](Self::output_shape).
    pub fn state_shape(&self, x: impl AsRef<[usize]>) -> Result<[usize; 3]> {
        Ok(self.plan(x.as_ref())?.state_shape())
    }

    /// The shape of what [`rnn_training`](super::rnn_training) saves.
    ///
    /// # Errors
    /// As [`output_shape`](Self::output_shape).
    pub fn saved_shape(&self, x: impl AsRef<[usize]>) -> Result<[usize; 1]> {
        Ok([self.plan(x.as_ref())?.saved_len()])
    }

    /// The shape of the weight, for inputs of `input_size` features.
    ///
    /// # Errors
    /// As [`output_shape`](Self::output_shape).
    pub fn weight_shape(&self, input_size: usize) -> Result<[usize; 1]> {
        Ok([self.plan(&[0, 0, input_size])?.weight_len()])
    }

    /// PyTorch's name and shape for each part of the weight, in the order that they lie in it.
    ///
    /// # Errors
    /// As [`output_shape`](Self::output_shape).
    pub fn weight_parts(
        &self,
        input_size: usize,
    ) -> Result<impl Iterator<Item = (String, Vec<usize>)> + use<>> {
        let plan = self.plan(&[0, 0, input_size])?;
        Ok((0..self.layers * plan.directions).flat_map(move |index| {
            let (layer, suffix) =
                (index / plan.directions, ["", "_reverse"][index % plan.directions]);
            let all = [
                ("weight_ih", vec![plan.gates, plan.layer(layer).inputs]),
                ("weight_hh", vec![plan.gates, plan.hidden]),
                ("bias_ih", vec![plan.gates]),
                ("bias_hh", vec![plan.gates]),
            ];
            let present = all.into_iter().take(plan.parts());
            present.map(move |(name, shape)| (format!("{name}_l{layer}{suffix}"), shape))
        }))
    }

    fn plan(&self, x: &[usize]) -> Result<Plan> {
        Plan::new(self, x).map_err(|error| error.about("rnn"))
    }
}

/// The states that go into a recurrent network and come out, each of [`Rnn::state_shape`]. One that
/// does not go in is zero. Only an LSTM has cell states.
///
/// For [`rnn_backward`](super::rnn_backward), the gradients of the final states go in, and those of
/// the initial states come out.
#[derive(Debug)]
pub struct RnnStates<'a, T: Float> {
    /// The hidden state and the cell state.
    pub(super) inputs: [Option<TensorView<'a, T>>; 2],
    pub(super) outputs: [Option<TensorViewMut<'a, T>>; 2],
}

impl<T: Float> Default for RnnStates<'_, T> {
    fn default() -> Self {
        Self { inputs: [None, None], outputs: [None, None] }
    }
}

impl<'a, T: Float> RnnStates<'a, T> {
    /// Starts from zeros, and keeps no state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts from this hidden state.
    pub fn with_hidden_in(mut self, hidden: &'a impl Tensor<Element = T>) -> Self {
        self.inputs[0] = Some(hidden.as_tensor());
        self
    }

    /// Starts from this cell state.
    pub fn with_cell_in(mut self, cell: &'a impl Tensor<Element = T>) -> Self {
        self.inputs[1] = Some(cell.as_tensor());
        self
    }

    /// Stores the hidden state at the end.
    pub fn with_hidden_out(mut self, hidden: &'a mut impl TensorMut<Element = T>) -> Self {
        self.outputs[0] = Some(hidden.as_tensor_mut());
        self
    }

    /// Stores the cell state at the end.
    pub fn with_cell_out(mut self, cell: &'a mut impl TensorMut<Element = T>) -> Self {
        self.outputs[1] = Some(cell.as_tensor_mut());
        self
    }
}
