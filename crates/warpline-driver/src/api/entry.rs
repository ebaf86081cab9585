//! How a call comes in.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::call::{self, Call};
use crate::code::{Code, Result};
use crate::machine::process;

/// A function under one of its names.
pub struct Entry {
    /// One that only CUDA 12's runtime has in this form ends in `_12`.
    pub symbol: &'static str,
    /// The second takes the null stream for the thread's own.
    pub addresses: [*const (); 2],
}

// SAFETY: the pointers are to functions.
unsafe impl Sync for Entry {}

/// Defines `CALLS`. Each body gives a `Result`, which becomes the function's status. `also` lists other
/// names for the same function.
macro_rules! calls {
    ($($(#[also($($other:ident),+ $(,)?)])? fn $name:ident $parameters:tt $body:block)*) => {
        pub const CALLS: &[&[$crate::api::Entry]] =
            &[$($crate::api::entry::named!([$name $($($other)+)?] $parameters $parameters $body)),*];
    };
}

macro_rules! named {
    ([$($name:ident)+] $parameters:tt ($($parameter:ident: $type:ty),* $(,)?) $body:block) => {{
        #[allow(clippy::too_many_arguments)]
        fn enter(call: $crate::call::Call, $($parameter: $type),*) -> i32 {
            $crate::api::entry::enter(call, &mut || $body)
        }
        &[$($crate::api::entry::named!($name $parameters)),+]
    }};
    ($name:ident ($($parameter:ident: $type:ty),* $(,)?)) => {{
        extern "C" fn twin<const IS_PER_THREAD: bool>($($parameter: $type),*) -> i32 {
            let call = $crate::call::Call { symbol: stringify!($name), is_per_thread: IS_PER_THREAD };
            enter(call, $($parameter),*)
        }
        $crate::api::Entry {
            symbol: stringify!($name),
            addresses: [twin::<false> as *const (), twin::<true> as *const ()],
        }
    }};
}

/// Defines `OTHERS`, of functions that give no status and so are written out.
macro_rules! others {
    ($($name:ident => $function:expr),* $(,)?) => {
        pub const OTHERS: &[&[$crate::api::Entry]] = &[&[$(
            $crate::api::Entry { symbol: stringify!($name), addresses: [$function as *const (); 2] }
        ),*]];
    };
}

pub(super) use {calls, named, others};

/// These may be called at any time.
fn is_always_allowed(name: &str) -> bool {
    let starts =
        ["cuInit", "cuGetError", "cuGetProcAddress", "cuGetExportTable", "cuDriverGetVersion"];
    starts.iter().any(|start| name.starts_with(start))
}

pub fn enter(call: Call, body: &mut dyn FnMut() -> Result) -> i32 {
    let outer = call::CURRENT.replace(call);
    let is_runtime = call::is_runtime();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        if is_runtime {
            process::start();
        }
        if !is_always_allowed(call.symbol) {
            process::require_start()?;
            Code::NOT_PERMITTED.unless(!call::IS_IN_STREAM.get())?;
        }
        body()
    }));
    call::CURRENT.set(outer);
    match outcome.unwrap_or(Err(Code::UNKNOWN)) {
        Ok(()) => 0,
        Err(code) if is_runtime => super::errors::remember(code),
        Err(code) => code.of_driver().0,
    }
}
