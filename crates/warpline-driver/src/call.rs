//! The call that a thread is making.

use std::cell::Cell;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The major version of the runtime that the program has last bound a function of.
pub static RUNTIME: AtomicI32 = AtomicI32::new(13);

#[derive(Clone, Copy)]
pub struct Call {
    pub symbol: &'static str,
    /// Whether the null stream is the thread's own, and not the legacy one.
    pub is_per_thread: bool,
}

thread_local! {
    pub static CURRENT: Cell<Call> = const { Cell::new(Call { symbol: "", is_per_thread: false }) };
    /// Whether the thread runs one of the program's host functions, which may not call CUDA.
    pub static IS_IN_STREAM: Cell<bool> = const { Cell::new(false) };
}

/// What the program's source calls the function.
pub fn name() -> &'static str {
    let symbol = CURRENT.get().symbol.trim_start_matches('_');
    symbol.split('_').next().unwrap_or(symbol)
}

pub fn is_runtime() -> bool {
    name().starts_with("cuda")
}

pub fn is_runtime_12() -> bool {
    is_runtime() && RUNTIME.load(Relaxed) == 12
}
