//! `#[derive(Element)]` for warpline.
