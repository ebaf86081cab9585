//! Making, finding and freeing allocations, by the addresses that the program knows them by.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use warpline_sys::sync::Mutex;
use warpline_types::FaultKind;

use super::addresses::{self, Pages};
use super::block::State;
pub use super::block::{Block, Kind, Label};
use super::context::Context;
use super::handles::Object;
use super::{capture, device};
use crate::code::{Code, Result, require};
use crate::report::{self, Fault, Site};

/// So many freed allocations are remembered, for reports.
const REMEMBERED: usize = 4096;
/// A GPU does not notice a small overrun, and working programs have some. So without checks, a device's
/// memory has this much on each side that kernels can use.
pub const MARGIN: usize = 64 << 10;

struct Table {
    blocks: BTreeMap<usize, Arc<Block>>,
    freed: VecDeque<Label>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { blocks: BTreeMap::new(), freed: VecDeque::new() });

/// Addresses for a device's memory.
pub fn addresses_for(bytes: usize, alignment: usize) -> usize {
    addresses::for_device(bytes, alignment, &|range| {
        super::reserved::overlaps(&range) || overlapping(range).is_some()
    })
}

/// Makes an allocation with pages of its own.
pub fn allocate(
    context: &Arc<Context>,
    kind: Kind,
    bytes: usize,
    flags: u32,
) -> Result<Arc<Block>> {
    Code::OUT_OF_MEMORY.unless(bytes <= 2 * device::memory_bytes())?;
    if matches!(kind, Kind::OfGraph) {
        // One that only the table and this list hold belongs to no graph any more.
        let idle = all(|it| matches!(it.kind, Kind::OfGraph) && it.state.lock().is_gone);
        idle.iter().filter(|block| Arc::strong_count(block) == 2).for_each(|block| block.remove());
    }
    let (address, host, pages) = if matches!(kind, Kind::Managed | Kind::Pinned) {
        let pages = Pages::shared_with_host(bytes)?;
        (pages.0.start, pages.0.start, pages)
    } else {
        let margin = if report::is_checked() { 0 } else { MARGIN };
        let mut pages = Pages::new(bytes + 2 * margin)?;
        if !report::is_checked() {
            pages.prefer_large();
        }
        if !matches!(kind, Kind::Imported) {
            let device = if let Kind::Pooled(pool) = &kind { pool.device } else { context.device };
            pages.1 = Some(device::Charge::new(device, bytes)?);
        }
        (addresses_for(bytes, 0), pages.0.start + margin, pages)
    };
    let block = Block::new(context, kind, address..address + bytes, host);
    let block = add(Block { flags, pages: Some(Arc::new(pages)), ..block });
    block.begin();
    Ok(block)
}

pub fn add(block: Block) -> Arc<Block> {
    let block = Arc::new(block);
    let replaced = TABLE.lock().blocks.insert(block.address, Arc::clone(&block));
    drop(replaced);
    block
}

/// The allocation that has an address, or ends at it.
pub fn at_or_before(address: usize) -> Option<Arc<Block>> {
    let table = TABLE.lock();
    let block = table.blocks.range(..=address).next_back()?.1;
    (address - block.address <= block.bytes).then(|| Arc::clone(block))
}

pub fn find(address: usize) -> Option<Arc<Block>> {
    at_or_before(address).filter(|block| address < block.address + block.bytes)
}

pub fn overlapping(range: Range<usize>) -> Option<Arc<Block>> {
    let table = TABLE.lock();
    let block = table.blocks.range(..range.end).next_back()?.1;
    (block.address + block.bytes > range.start).then(|| Arc::clone(block))
}

pub fn all(is_wanted: impl Fn(&Block) -> bool) -> Vec<Arc<Block>> {
    TABLE.lock().blocks.values().filter(|block| is_wanted(block)).cloned().collect()
}

/// The allocation that an address most likely belongs to, which may be one that has been freed.
pub fn nearest(address: usize) -> Option<Label> {
    let table = TABLE.lock();
    let around = [table.blocks.range(..=address).next_back(), table.blocks.range(address..).next()];
    let living = around.map(|found| found.map(|it| it.1.label())).into_iter().flatten();
    let distance = |Label { addresses, .. }: &Label| {
        addresses.start.saturating_sub(address).max(address.saturating_sub(addresses.end - 1))
    };
    let is_near = |it: &Label| match addresses::OF_DEVICES.contains(&address) {
        true => distance(it) <= it.addresses.len().max(addresses::GRANULE),
        false => distance(it) <= 1,
    };
    living.chain(table.freed.iter().cloned()).filter(is_near).min_by_key(distance)
}

/// Whether an address that no allocation has cannot be the host's own either.
pub fn is_stray(address: usize) -> bool {
    (addresses::OF_DEVICES.start..addresses::SHARED.end).contains(&address)
}

pub fn labelled(number: u64) -> Option<Label> {
    let freed = || TABLE.lock().freed.iter().find(|label| label.number == number).cloned();
    all(|block| block.number == number).pop().map(|block| block.label()).or_else(freed)
}

impl Block {
    /// Ends its use, though its pages stay as long as anything holds it.
    pub fn end(&self) {
        self.state.lock().is_gone = true;
        if !matches!(self.kind, Kind::OfGraph) {
            self.remove();
        }
    }

    pub fn remove(&self) {
        let (label, mut table) = (self.label(), TABLE.lock());
        let is_listed = table.blocks.get(&self.address).is_some_and(|it| it.number == self.number);
        let removed = if is_listed { table.blocks.remove(&self.address) } else { None };
        // The host's own addresses will be used again.
        if is_stray(self.address) && label.freed.is_some() {
            table.freed.truncate(REMEMBERED - 1);
            table.freed.push_front(label);
        }
        drop(table);
        if removed.is_some() && (self.is_hosts() || self.pages.is_none()) {
            addresses::forget(self.pages.as_ref().map_or(self.on_host(), |it| it.0.clone()));
        }
    }
}

/// The allocation that a call may free, which counts as freed from now on.
pub fn claim(address: usize, is_fitting: fn(&Kind) -> bool) -> Result<Arc<Block>> {
    let block = find(address);
    let label = block.as_ref().map(|block| block.label()).or_else(|| nearest(address));
    let what = match (block, &label) {
        (_, Some(label @ Label { freed: Some(_), .. })) => {
            format!("{} has been freed before", label.name())
        }
        (Some(block), _) if block.address == address && is_fitting(&block.kind) => {
            if !matches!(block.kind, Kind::OfGraph) {
                let site = Site::here();
                block.state.lock().freed = Some(site);
            }
            if let Kind::Pooled(pool) = &block.kind {
                pool.note_free(block.bytes);
            }
            return Ok(block);
        }
        (Some(block), Some(label)) if block.address == address => {
            format!("this call cannot free {}, which came from {}", label.name(), block.call)
        }
        (_, Some(label)) => format!("the pointer is to {}, not to its start", label.byte(address)),
        (_, None) => "the pointer is not to memory that CUDA has allocated".to_owned(),
    };
    Fault::of_call(FaultKind::Freed, what).about(label.as_ref()).report();
    Err(Code::INVALID_VALUE)
}

/// Frees an allocation once its device is idle, as a GPU's driver does.
pub fn free(address: usize, is_fitting: fn(&Kind) -> bool) -> Result {
    let context = Context::current()?;
    if address == 0 {
        return Ok(());
    }
    capture::forbid_unsafe_call()?;
    let block = claim(address, is_fitting)?;
    context.wait();
    for (_, other) in Context::handles().list() {
        if other.serial != context.serial && block.access_from(&other).is_some() {
            other.wait();
        }
    }
    block.end();
    context.health()
}

pub fn register(address: usize, bytes: usize, flags: u32) -> Result {
    let context = Context::current()?;
    require(address != 0 && bytes != 0 && flags < 16 && !is_stray(address))?;
    let addresses = address..address.checked_add(bytes).ok_or(Code::INVALID_VALUE)?;
    Code::ALREADY_REGISTERED.unless(overlapping(addresses.clone()).is_none())?;
    add(Block { flags, ..Block::new(&context, Kind::Registered, addresses, address) });
    Ok(())
}

pub fn end_context(context: &Context) {
    let site = Site::here();
    for block in all(|block| block.context.serial == context.serial) {
        // These are a device's, or are shared by all.
        if !matches!(block.kind, Kind::Pooled(_) | Kind::Mapped(_) | Kind::Variable { .. }) {
            *block.state.lock() =
                State { freed: Some(site.clone()), is_gone: true, ..State::default() };
            block.remove();
        }
    }
}
