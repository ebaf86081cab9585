//! The sizes of a recurrent network, and where each part of its weight and saved values lies.
//!
//! A *row* is one step of one sequence. Rows have the order of the input's, in every tensor.

use std::ops::Range;

use warpline::Result;

use super::{Rnn, RnnCell};
use crate::blas::Product;
use crate::error::{bail, error};
use crate::tensor::element_count;

/// Checked once, so that no size or offset below overflows.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub options: Rnn,
    pub steps: usize,
    pub batch: usize,
    pub inputs: usize,
    pub hidden: usize,
    pub directions: usize,
    /// The values of all gates, for one row and direction.
    pub gates: usize,
}

/// One layer's part of the weight, the states and the saved values.
pub(super) struct Layer {
    pub inputs: usize,
    /// Where the first direction's matrices and biases start.
    pub input_weight: usize,
    pub hidden_weight: usize,
    pub biases: usize,
    /// From there to the second direction's.
    pub direction_step: usize,
    pub state: Range<usize>,
    /// `[directions, rows, gates]`, after their activations.
    pub gates: Range<usize>,
    /// `[directions, rows, hidden]`: the hidden state before each step.
    pub before: Range<usize>,
    /// The same shape: an LSTM's cell state before each step, or the hidden state's term in a GRU's
    /// new gate. It is empty for other cells.
    pub extra: Range<usize>,
    /// `[rows, directions, hidden]`: the input, which is empty for the first layer.
    pub input: Range<usize>,
}

impl Plan {
    pub fn new(options: &Rnn, x: &[usize]) -> Result<Self> {
        let Rnn { hidden_size: hidden, layers, .. } = *options;
        let &[outer, inner, inputs] = x else {
            bail!(InvalidInput, "`x` has the shape {x:?}, but needs 3 dimensions");
        };
        if layers == 0 || hidden == 0 {
            bail!(
                InvalidInput,
                "`layers` is {layers} and `hidden_size` is {hidden}, but each must be at least 1"
            );
        }
        let widest = inputs.max(hidden);
        // Each direction has up to 4 gates of 5 such matrices, and saves up to 7 values.
        element_count(&[layers, 2 * 4 * 5, hidden, widest])
            .and(element_count(&[layers, 2 * 7, outer, inner, widest]))
            .map_err(|_| {
                error!(
                    InvalidInput,
                    "{layers} layers of {hidden} features are too large for an input of shape {x:?}"
                )
            })?;
        let (steps, batch) = if options.batch_first { (inner, outer) } else { (outer, inner) };
        let gates = match options.cell {
            RnnCell::Tanh | RnnCell::Relu => hidden,
            RnnCell::Gru => 3 * hidden,
            RnnCell::Lstm => 4 * hidden,
        };
        let directions = 1 + usize::from(options.bidirectional);
        Ok(Self { options: *options, steps, batch, inputs, hidden, directions, gates })
    }

    pub fn rows(&self) -> usize {
        self.steps * self.batch
    }

    /// The rows from one step to the next, and from one sequence to the next.
    pub fn row_steps(&self) -> [usize; 2] {
        if self.options.batch_first { [1, self.steps] } else { [self.batch, 1] }
    }

    /// The elements of a layer's output, and of anything else with a state for each row.
    pub fn output_len(&self) -> usize {
        self.rows() * self.directions * self.hidden
    }

    pub fn gates_len(&self) -> usize {
        self.directions * self.rows() * self.gates
    }

    pub fn y_shape(&self) -> [usize; 3] {
        let features = self.directions * self.hidden;
        match self.options.batch_first {
            true => [self.batch, self.steps, features],
            false => [self.steps, self.batch, features],
        }
    }

    pub fn state_shape(&self) -> [usize; 3] {
        [self.options.layers * self.directions, self.batch, self.hidden]
    }

    /// The matrices and biases of each layer and direction.
    pub fn parts(&self) -> usize {
        if self.options.bias { 4 } else { 2 }
    }

    pub fn weight_len(&self) -> usize {
        self.layer(self.options.layers).input_weight
    }

    pub fn saved_len(&self) -> usize {
        self.layer(self.options.layers - 1).extra.end
    }

    pub fn layer(&self, index: usize) -> Layer {
        let Self { hidden, directions, gates, .. } = *self;
        let direction_len = |inputs| gates * (inputs + hidden + 2 * usize::from(self.options.bias));
        let output = self.output_len();
        let extra = if gates > hidden { output } else { 0 };
        let (inputs, input_weight) = match index {
            0 => (self.inputs, 0),
            _ => {
                let later = (index - 1) * direction_len(directions * hidden);
                (directions * hidden, directions * (direction_len(self.inputs) + later))
            }
        };
        let state = directions * self.batch * hidden;
        let first = index * (self.gates_len() + 2 * output + extra);
        let before = first + self.gates_len();
        Layer {
            inputs,
            input_weight,
            hidden_weight: input_weight + gates * inputs,
            biases: input_weight + gates * (inputs + hidden),
            direction_step: direction_len(inputs),
            state: index * state..(index + 1) * state,
            gates: first..before,
            before: before..before + output,
            extra: before + output..before + output + extra,
            input: first.saturating_sub(output)..first,
        }
    }

    /// A plain product for each direction.
    pub fn product(&self, m: usize, n: usize, k: usize) -> Product {
        let (batches, precision) = (self.directions, self.options.precision);
        Product { batches, precision, ..Product::new(m, n, k) }
    }
}
