//! GPT-2 and Llama for one sequence of tokens, from the files that transformers writes.

mod config;
mod forward;
mod generation;
mod loader;
pub mod sequence;
mod weights;

pub use config::Config;
pub use generation::Generation;
pub use loader::Weight;
use warpline::{Error, ErrorKind};
pub use weights::Model;

fn invalid(text: String) -> Error {
    Error::new(ErrorKind::InvalidInput, text)
}
