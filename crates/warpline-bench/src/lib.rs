//! What the benchmarks share: interleaved measurement, and the report of it.

mod chart;
mod measure;
mod report;

pub use measure::{Samples, interleave, seconds};
pub use report::{Report, Target};

/// The result of a benchmark's step.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
