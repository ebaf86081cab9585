//! What only CUDA has, and raw CUDA handles in and out.
//!
//! Everything here makes or takes warpline's ordinary [`Device`](crate::Device),
//! [`Stream`](crate::Stream), [`Kernel`](crate::Kernel) and [`DeviceBuffer`](crate::DeviceBuffer),
//! with their checks. A call on another kind of device is an
//! [`Unsupported`](crate::ErrorKind::Unsupported) error. So is one that the installed driver lacks,
//! and that names the version needed.
//!
//! | For | Use |
//! |---|---|
//! | further contexts; flags, limits, cache configuration | [`Context`] |
//! | stream priorities | [`stream_with_priority`], [`priority_range`], [`priority`] |
//! | raw handles in | `from_raw`, [`import_stream`], [`import_buffer`] |
//! | raw handles out | `as_raw`, [`raw_stream`], [`export_buffer`], [`Stream::submit_raw`](crate::Stream::submit_raw) |
//!
//! A raw handle is a `*mut c_void`. CUDA counts no references, so an import takes an *owner*: any
//! value that keeps the handle valid, or `()`. It is dropped once the work that used the handle is
//! complete, usually on another thread. A handle that is handed out is borrowed.

pub(crate) mod access;
mod context;
mod event;
mod memory;
mod stream;

pub use context::{CacheConfig, Context, ContextFlags, Limit, Scheduling};
pub use event::Event;
pub use memory::{export_buffer, import_buffer};
pub use stream::{import_stream, priority, priority_range, raw_stream, stream_with_priority};
