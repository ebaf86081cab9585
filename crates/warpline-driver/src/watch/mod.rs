//! Finds uses of memory that nothing orders: between streams, and between a stream and the host.
//!
//! The verdicts come from [clocks](Clock), so they do not depend on which work happened to run first.
//! All addresses are the host's.

mod clock;
pub mod guards;
pub mod races;

use std::sync::Arc;

pub use self::clock::{Clock, Lane, Moment};
use crate::report::Site;

/// A kernel, a copy or the like that has run.
pub struct Deed {
    pub moment: Moment,
    /// What it came after, and itself.
    pub clock: Clock,
    /// The kernel or the call.
    pub name: Arc<str>,
    pub site: Site,
}

impl PartialEq for Deed {
    fn eq(&self, other: &Self) -> bool {
        self.moment == other.moment
    }
}

impl Eq for Deed {}
