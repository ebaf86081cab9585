//! Devices: naming, listing, choosing and opening them.

mod id;
mod summary;
mod version;

pub use id::DeviceId;
pub use summary::{DeviceKind, DeviceSummary};
pub use version::Version;
