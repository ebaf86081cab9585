//! The grammar of PTX. Nothing here knows what an instruction does.

pub mod body;
pub mod constant;
pub mod declaration;
pub mod join;
pub mod lexer;
pub mod module;
