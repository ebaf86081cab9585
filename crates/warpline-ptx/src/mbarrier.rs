//! The barriers that kernels keep in shared memory. Programs may not look into their 64 bits, so the
//! layout is our own.

/// The most arrivals of a phase, and the most bytes that it can wait for.
const MOST: i64 = (1 << 20) - 1;

/// What a thread does to an `mbarrier`, with one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Makes one whose phases each take so many arrivals.
    Initialise,
    /// Ends it.
    Invalidate,
    /// The phase waits for so many more bytes.
    ExpectBytes,
    /// So many bytes have come.
    CompleteBytes,
    /// Arrives so many times, and gives a token for the phase.
    Arrive,
    /// As `Arrive`, and later phases take so many fewer.
    ArriveAndDrop,
    /// Tells whether the phase of this parity is complete.
    Test,
}

/// The parity of the phase that a barrier is in, or that a token stands for.
pub fn parity(token: u64) -> u64 {
    token >> 63
}

/// The arrivals that were missing before the one that gave this token.
pub(crate) fn pending(token: u64) -> u64 {
    token & MOST as u64
}

impl Step {
    /// Changes a barrier, and gives the instruction's result.
    ///
    /// # Errors
    /// What the kernel did wrong.
    pub fn apply(self, barrier: &mut u64, number: u32) -> Result<u64, &'static str> {
        let (before, number) = (*barrier, i64::from(number));
        let (mut phase, mut pending) = (parity(before), pending(before) as i64);
        let (mut expected, mut bytes) = (before as i64 >> 20 & MOST, (before << 1) as i64 >> 42);
        let is_valid = before >> 40 & 1 == 1;
        match self {
            Self::Initialise if (1..=MOST).contains(&number) => {
                (phase, pending, expected, bytes) = (0, number, number, 0);
            }
            Self::Initialise => return Err("an mbarrier expects from 1 to 1048575 arrivals"),
            Self::Invalidate => return Ok(std::mem::take(barrier)),
            // On a GPU, a wait may start before another thread has made the barrier.
            Self::Test => return Ok((phase != number as u64 & 1).into()),
            _ if !is_valid => return Err("the mbarrier has not been initialised"),
            Self::ExpectBytes => bytes += number,
            Self::CompleteBytes => bytes -= number,
            Self::Arrive => pending -= number,
            Self::ArriveAndDrop => (pending, expected) = (pending - number, expected - number),
        }
        if pending < 0 || expected < 0 {
            return Err("more threads arrived at an mbarrier than it expects");
        } else if bytes.abs() > MOST {
            return Err("an mbarrier can wait for at most 1048575 bytes");
        } else if pending == 0 && bytes == 0 {
            (phase, pending) = (phase ^ 1, expected);
        }
        *barrier =
            phase << 63 | (bytes << 42) as u64 >> 1 | (1 << 40 | expected << 20 | pending) as u64;
        Ok(before)
    }
}
