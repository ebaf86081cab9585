//! Devices: naming, listing, choosing and opening them.

mod handle;
mod health;
mod id;
mod selection;
mod service;
mod state;
mod summary;
mod version;

pub use handle::Device;
pub(crate) use health::Health;
pub use id::DeviceId;
pub(crate) use service::{ATTEMPTS, Backoff};
pub(crate) use state::DeviceState;
pub use summary::{DeviceKind, DeviceSummary};
pub use version::Version;
