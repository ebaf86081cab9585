//! Advice about managed memory. It moves nothing here, but programs can ask for it again.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;
use warpline_cpu::host::page_bytes;

use super::memory::{self, Block, Kind};
use crate::code::{Code, Result, require};

/// CUDA's numbers for the host, and for no place or several.
pub const HOST: i32 = -1;
pub const NOWHERE: i32 = -2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    ReadMostly,
    Preferred,
    /// Whether this device, or the host, will use the pages.
    AccessedBy(i32),
    Prefetched,
}

/// For each topic, its value for the pages that have one.
pub type Advice = std::collections::BTreeMap<Topic, RangeMap<usize, i32>>;

/// The whole pages of a managed allocation that some bytes touch.
pub struct Span(Arc<Block>, Range<usize>);

impl Span {
    pub fn new(address: usize, bytes: usize) -> Result<Self> {
        let block = memory::find(address).ok_or(Code::INVALID_VALUE)?;
        require(matches!(block.kind, Kind::Managed | Kind::Variable { .. }))?;
        require(bytes != 0 && bytes <= block.address + block.bytes - address)?;
        let page = page_bytes();
        Ok(Self(block, address / page..(address + bytes).div_ceil(page)))
    }

    pub fn set(&self, topic: Topic, value: Option<i32>) {
        let mut state = self.0.state.lock();
        let pages = state.advice.entry(topic).or_default();
        match value {
            Some(value) => pages.insert(self.1.clone(), value),
            None => pages.remove(self.1.clone()),
        }
    }

    /// The value that all of the pages have.
    pub fn get(&self, topic: Topic) -> Option<i32> {
        let state = self.0.state.lock();
        let (pages, &value) = state.advice.get(&topic)?.get_key_value(&self.1.start)?;
        (pages.end >= self.1.end).then_some(value)
    }
}
