//! Runs the built command as a user would.

#[path = "../../../warpline/tests/common/mod.rs"]
mod common;

mod arguments;
mod checking;
mod files;
mod inspect;
mod machine;
mod running;
mod support;
