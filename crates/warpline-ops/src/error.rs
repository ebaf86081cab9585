//! Short ways to make warpline's error.

/// `error!(Kind, "format", ..)` makes a [`warpline::Error`].
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        warpline::Error::new(warpline::ErrorKind::$kind, format!($($format)+))
    };
}

/// `bail!(Kind, "format", ..)` returns a [`warpline::Error`].
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};
