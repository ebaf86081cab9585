//! Version numbers of devices, platforms and drivers.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, error};

/// A `major.minor` version that orders numerically.
///
/// It parses from the first `digits.digits` in a text, which reads whatever OpenCL drivers report.
///
/// ```
/// use warpline::Version;
///
/// assert!(Version::new(1, 10) > Version::new(1, 2));
/// assert_eq!("OpenCL C 1.2 ".parse::<Version>()?, Version::new(1, 2));
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Version {
    major: u16,
    minor: u16,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u16, minor: u16) -> Self {
        Self { major, minor }
    }

    /// The number before the dot.
    pub const fn major(self) -> u16 {
        self.major
    }

    /// The number after the dot.
    pub const fn minor(self) -> u16 {
        self.minor
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|word| {
                let mut numbers = word.trim_start_matches('.').split('.');
                Some((numbers.next()?, numbers.next().filter(|minor| !minor.is_empty())?))
            })
            .and_then(|(major, minor)| Some(Self::new(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| error!(InvalidInput, "{text:?} holds no version such as `1.2`"))
    }
}
