//! The ways in which a command ends badly, and their exit statuses.

use std::process::ExitCode;

use crate::print::note;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The library's advice names Rust calls, for which the command has options.
const ADVICE: [(&str, &str); 4] = [
    ("`Source::with_instance`", "its arguments, as in `--kernel 'name<float, 4>'`"),
    ("`Source::with_include_dir`", "`-I`"),
    (", and launch from Rust", ""),
    (", and launch them from Rust", " alone"),
];

#[derive(Debug)]
pub enum Failure {
    /// The command line is wrong, or does not fit the kernel.
    Usage(String),
    /// A file, a compile, a launch or a check failed.
    Failed(String),
    /// Nobody reads the output any more, which is no fault.
    ClosedPipe,
    /// All has been said, and only this status is left to give.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Status(u8),
}

impl Failure {
    /// Puts `subject: ` before the message.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Usage(message) => Self::Usage(format!("{subject}: {message}")),
            Self::Failed(message) => Self::Failed(format!("{subject}: {message}")),
            Self::ClosedPipe | Self::Status(_) => self,
        }
    }

    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Usage(message) => (2, message),
            Self::Failed(message) => (1, message),
            Self::ClosedPipe => return ExitCode::SUCCESS,
            Self::Status(status) => return status.into(),
        };
        note!("error: {message}");
        ExitCode::from(status)
    }
}

impl From<warpline::Error> for Failure {
    fn from(error: warpline::Error) -> Self {
        Self::Failed(reworded(&error))
    }
}

pub fn reworded(error: &warpline::Error) -> String {
    ADVICE.iter().fold(error.to_string(), |text, (theirs, ours)| text.replace(theirs, ours))
}

/// `usage!("format", ..)` makes a [`Failure::Usage`].
macro_rules! usage {
    ($($format:tt)+) => { $crate::failure::Failure::Usage(format!($($format)+)) };
}

/// `failed!("format", ..)` makes a [`Failure::Failed`].
macro_rules! failed {
    ($($format:tt)+) => { $crate::failure::Failure::Failed(format!($($format)+)) };
}

pub(crate) use {failed, usage};
