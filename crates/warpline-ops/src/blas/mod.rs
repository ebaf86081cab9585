//! Basic linear algebra, on row-major tensors.
