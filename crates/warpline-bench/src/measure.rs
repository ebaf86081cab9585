//! Timing contestants in turns, so that drift in the machine hits all alike.

use std::time::Instant;

use crate::Result;

const WARM_UP_ROUNDS: usize = 2;

/// One contestant's times in seconds, in ascending order.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    fn quantile(&self, share: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }

    /// The middle time.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The width of the middle half of the times, as a share of the median.
    pub fn spread(&self) -> f64 {
        (self.quantile(0.75) - self.quantile(0.25)) / self.median()
    }
}

/// How long `work` takes.
pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// Runs each contestant once a round, with a different one first each time. A contestant returns
/// its own time, so that it can leave out its preparation.
pub fn interleave<const N: usize>(
    rounds: usize,
    contestants: [&mut dyn FnMut() -> Result<f64>; N],
) -> Result<[Samples; N]> {
    let mut times: [Vec<f64>; N] = std::array::from_fn(|_| Vec::new());
    for round in 0..WARM_UP_ROUNDS + rounds {
        for index in (0..N).map(|turn| (round + turn) % N) {
            let time = contestants[index]()?;
            if round >= WARM_UP_ROUNDS {
                times[index].push(time);
            }
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        Samples(times)
    }))
}
