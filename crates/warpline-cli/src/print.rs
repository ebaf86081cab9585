//! Printing that never panics. Results go to standard output, and remarks to standard error.

use std::fmt;
use std::io::{self, ErrorKind, Write};

use crate::failure::{Failure, Result, failed};

/// As `println`, with a [`Result`].
macro_rules! out {
    ($($format:tt)+) => { $crate::print::line(format_args!($($format)+)) };
}

/// As `eprintln`. A remark that cannot be written is lost.
macro_rules! note {
    ($($format:tt)+) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($format)+);
    }};
}

pub(crate) use {note, out};

pub fn line(text: fmt::Arguments<'_>) -> Result<()> {
    writeln!(io::stdout(), "{text}").map_err(|why| match why.kind() {
        ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => failed!("cannot write to standard output: {why}"),
    })
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    out!("{}", serde_json::to_string_pretty(value).map_err(|why| failed!("{why}"))?)
}

/// A size such as `12 B` or `79.2 GiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    match ["B", "KiB", "MiB", "GiB", "TiB"][power as usize] {
        "B" => format!("{bytes} B"),
        unit => format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32)),
    }
}

/// A count with its noun, such as `1 entry` or `2 entries`.
pub fn count(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
