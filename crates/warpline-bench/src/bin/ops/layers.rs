//! Pooling, batch normalisation and dropout, on the output of ResNet's first convolution.

use warpline::Stream;
use warpline_bench::{Report, Result, Target, interleave};
use warpline_ops::SharedTensor;
use warpline_ops::nn::{self, BatchNorm, Dropout, Layout, Pool2d};

use crate::Bench;

const ROUNDS: usize = 5;
const CALLS: u32 = 5;
const CHANNELS: usize = 64;
const SIDE: usize = 112;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let batch = if bench.is_cuda() { 64 } else { 8 };
    let random = |shape: &[usize]| -> Result<_> {
        Ok(SharedTensor::from_buffer(shape, bench.random(shape.iter().product(), f32::abs)?)?)
    };
    for (layout, shape) in [
        (Layout::ChannelsLast, [batch, SIDE, SIDE, CHANNELS]),
        (Layout::ChannelsFirst, [batch, CHANNELS, SIDE, SIDE]),
    ] {
        let last = u8::from(layout == Layout::ChannelsLast);
        let mut compare = |name: &str, work: &mut dyn FnMut(&Stream) -> warpline::Result<()>| {
            let torch = bench.peer(&format!("layers.{name}({shape:?}, last={last})"))?;
            let [ours, theirs] = interleave(
                ROUNDS,
                [&mut || bench.time(CALLS, &mut *work), &mut || torch.time(CALLS)],
            )?;
            report.add(&format!("{name}, {layout:?}"), &ours, ("PyTorch", &theirs), Target::None);
            Result::Ok(())
        };
        let (x, dy, mut out) = (random(&shape)?, random(&shape)?, random(&shape)?);

        let pool = Pool2d::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]).with_layout(layout);
        let mut y = SharedTensor::new(pool.output_shape(shape)?)?;
        compare("max_pool2d", &mut |stream| nn::max_pool2d(stream, &pool, &x, &mut y))?;
        compare("max_pool2d_backward", &mut |stream| {
            nn::max_pool2d_backward(stream, &pool, &x, &y, &mut out)
        })?;
        let global = Pool2d::new([SIDE, SIDE]).with_layout(layout);
        let mut y = SharedTensor::new(global.output_shape(shape)?)?;
        compare("global_average", &mut |stream| nn::avg_pool2d(stream, &global, &x, &mut y))?;

        let norm = BatchNorm::new().with_layout(layout);
        let pair = || Result::Ok((random(&[CHANNELS])?, random(&[CHANNELS])?));
        let ((weight, bias), mut running, mut own, mut each) = (pair()?, pair()?, pair()?, pair()?);
        compare("batch_norm_training", &mut |stream| {
            let (running, own) = ((&mut running.0, &mut running.1), (&mut own.0, &mut own.1));
            nn::batch_norm_training(stream, &norm, &x, (&weight, &bias), running, own, &mut out)
        })?;
        compare("batch_norm_training_backward", &mut |stream| {
            let (own, gradients) = ((&own.0, &own.1), (&mut out, &mut each.0, &mut each.1));
            nn::batch_norm_training_backward(stream, &norm, &x, &weight, own, &dy, gradients)
        })?;
        compare("dropout", &mut |stream| nn::dropout(stream, &Dropout::new(0.5, 1), &x, &mut out))?;
    }
    Ok(())
}
