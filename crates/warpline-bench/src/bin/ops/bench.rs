//! What every row needs: random data, and the same way of timing on both sides.

use warpline::{Device, DeviceBuffer, DeviceId, Element, Stream};
use warpline_bench::Result;

use crate::peer::{Peer, PeerWork};
use crate::sweep::Choice;

/// Random data repeats after this many elements. It is prime, so no two rows are alike.
const PERIOD: usize = 1_048_573;

pub struct Bench {
    pub stream: Stream,
    /// Which rows the sweep has.
    pub choice: Choice,
    peer: Peer,
}

impl Bench {
    /// Starts the peers' process, with these Python modules by name and text.
    pub fn new<'a>(
        device: &Device,
        choice: Choice,
        modules: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        Ok(Self { peer: Peer::start(device.id(), modules)?, stream: device.new_stream()?, choice })
    }

    pub fn is_cuda(&self) -> bool {
        matches!(self.stream.device().id(), DeviceId::Cuda(_))
    }

    /// Values in [-1, 1), like those of `peer.random`. Zeros would draw less power and run faster.
    pub fn random<T: Element>(&self, len: usize, from: fn(f32) -> T) -> Result<DeviceBuffer<T>> {
        let mut state = len as u64;
        let next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            from((state >> 40) as f32 / (1 << 23) as f32 - 1.0)
        };
        let period: Vec<T> = std::iter::repeat_with(next).take(len.min(PERIOD)).collect();
        let (period, mut values) = (self.stream.upload(&period)?, self.stream.alloc(len)?);
        for part in values.chunks_mut(PERIOD)? {
            self.stream.copy(period.slice(..part.len())?, part)?;
        }
        Ok(values)
    }

    /// The seconds that `work` takes, as the mean of `calls` calls between two device events. One
    /// call goes before, so that the device is busy while the host submits the first of them.
    pub fn time(
        &self,
        calls: u32,
        mut work: impl FnMut(&Stream) -> warpline::Result<()>,
    ) -> Result<f64> {
        work(&self.stream)?;
        let start = self.stream.timed_event()?;
        (0..calls).try_for_each(|_| work(&self.stream))?;
        let end = self.stream.timed_event()?;
        end.synchronize()?;
        Ok(end.elapsed_since(&start)?.as_secs_f64() / f64::from(calls))
    }

    /// On the CPU, first lets the other side's threads fall asleep. They spin for a while after their work.
    pub fn settled<R>(&self, measure: impl FnOnce() -> R) -> R {
        if !self.is_cuda() {
            std::thread::sleep(std::time::Duration::from_millis(150));
        }
        measure()
    }

    /// Evaluates a Python expression such as `fused.torch_sum(1024)`, which gives a function to time.
    pub fn peer(&self, expression: &str) -> Result<PeerWork<'_>> {
        self.peer.prepare(expression)
    }
}
