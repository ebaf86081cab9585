//! Pooling, normalisation, dropout, the linear layer and the loss against PyTorch and plain loops.

mod pool;
#[path = "../support/mod.rs"]
mod support;

use support::{Case, Number, assert_close, tensor};
use warpline_ops::SharedTensor;
use warpline_ops::nn::Layout;

const FIXTURES: &[u8] = include_bytes!("../fixtures/layers.safetensors");
const LAYOUTS: [Layout; 2] = [Layout::ChannelsFirst, Layout::ChannelsLast];

/// Puts an array whose second dimension is the channels into `layout`.
fn arranged(layout: Layout, (mut shape, values): (Vec<usize>, Vec<f64>)) -> (Vec<usize>, Vec<f64>) {
    if layout == Layout::ChannelsFirst || shape.len() < 3 {
        return (shape, values);
    }
    let (channels, run) = (shape[1], shape[2..].iter().product::<usize>());
    shape[1..].rotate_left(1);
    let source = |index: usize| {
        let (pixel, channel) = (index / channels, index % channels);
        (pixel / run * channels + channel) * run + pixel % run
    };
    (shape, (0..values.len()).map(|index| values[source(index)]).collect())
}

/// A case of the fixtures, seen in one layout.
struct Arranged<'a>(&'a Case<'a>, Layout);

impl Arranged<'_> {
    fn input<T: Number>(&self, array: &str) -> SharedTensor<T> {
        let (shape, values) = arranged(self.1, self.0.array(array));
        tensor(&shape, &values)
    }

    /// A tensor of that array's shape, full of a value that no result has.
    fn output<T: Number>(&self, array: &str) -> SharedTensor<T> {
        let (shape, values) = arranged(self.1, self.0.array(array));
        tensor(&shape, &vec![777.0; values.len()])
    }

    #[track_caller]
    fn check<T: Number>(&self, array: &str, found: &SharedTensor<T>) {
        let what = format!("{}.{array} in {:?}", self.0.name, self.1);
        let (_, expected) = arranged(self.1, self.0.array(array));
        assert_close(&what, &found.to_vec().unwrap(), &expected, T::TOLERANCE);
    }
}
