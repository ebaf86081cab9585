//! What several layers use. Nothing here knows of any one layer.

mod activation;
mod channels;
mod epilogue;
mod layout;
mod walk;

pub use activation::{
    Activation, activate, activate_backward, activate_backward_from_input,
    activate_backward_in_place, activate_in_place,
};
pub(super) use channels::Channels;
pub use epilogue::Epilogue;
pub(super) use epilogue::Finish;
pub use layout::Layout;
pub(super) use walk::{HEADER as WALK, Packing};
