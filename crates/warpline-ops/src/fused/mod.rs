//! Kernels that are traced from Rust closures.
