//! Pooling, normalisation, dropout, the linear layer and the loss against PyTorch and plain loops.

mod classifier;
mod dropout;
mod huge;
mod large;
mod long_loops;
mod norm;
mod pool;
#[path = "../support/mod.rs"]
mod support;
mod train;

use support::{Case, Number, assert_close, cases, has_f64, on_each_device, tensor};
use warpline::{Result, Stream};
use warpline_ops::SharedTensor;
use warpline_ops::nn::Layout;

const FIXTURES: &[u8] = include_bytes!("../fixtures/layers.safetensors");
const LAYOUTS: [Layout; 2] = [Layout::ChannelsFirst, Layout::ChannelsLast];

type Test = fn(&Stream) -> Result<()>;

fn on_each_stream_and_type(single: Test, double: Test) {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        single(&stream)?;
        if has_f64(device) { double(&stream) } else { Ok(()) }
    });
}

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
struct Arranged<'a> {
    case: &'a Case<'a>,
    layout: Layout,
}

fn in_each_layout(prefix: &str, test: impl Fn(Arranged<'_>) -> Result<()>) -> Result<()> {
    let cases = cases(FIXTURES, prefix);
    cases.iter().flat_map(|case| LAYOUTS.map(|layout| Arranged { case, layout })).try_for_each(test)
}

impl Arranged<'_> {
    fn setting(&self, name: &str) -> f64 {
        self.case.settings[name].as_f64().unwrap()
    }

    fn input<T: Number>(&self, array: &str) -> SharedTensor<T> {
        let (shape, values) = arranged(self.layout, self.case.array(array));
        tensor(&shape, &values)
    }

    /// A tensor of that array's shape, full of a value that no result has.
    fn output<T: Number>(&self, array: &str) -> SharedTensor<T> {
        let (shape, values) = arranged(self.layout, self.case.array(array));
        tensor(&shape, &vec![777.0; values.len()])
    }

    #[track_caller]
    fn check<T: Number>(&self, array: &str, found: &SharedTensor<T>) {
        let what = format!("{}.{array} in {:?}", self.case.name, self.layout);
        let (_, expected) = arranged(self.layout, self.case.array(array));
        assert_close(&what, &found.to_vec().unwrap(), &expected, T::TOLERANCE);
    }
}
