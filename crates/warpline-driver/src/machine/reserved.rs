//! Reserved addresses, and the pieces of memory that a program maps there.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use warpline_sys::sync::Mutex;

pub use super::addresses::GRANULE;
use super::addresses::{self, Pages};
use super::context::Context;
use super::device::Charge;
use super::handles::object;
use super::memory::{self, Block, Kind};
use super::pool::Access;
use super::{schedule, sharing};
use crate::code::{Code, Result, require};
use crate::report::Site;

/// Memory that has no address yet.
pub struct Piece {
    pub file: File,
    pub bytes: usize,
    pub device: usize,
    _charge: Option<Charge>,
}

object!(Piece, "allocation", INVALID_VALUE);

struct Mapping {
    addresses: Range<usize>,
    access: Access,
    _piece: Arc<Piece>,
}

struct Reservation {
    addresses: Range<usize>,
    pages: Arc<Pages>,
    /// In the order of their addresses.
    mappings: Vec<Mapping>,
}

static RESERVATIONS: Mutex<BTreeMap<usize, Reservation>> = Mutex::new(BTreeMap::new());

impl Piece {
    pub fn new(device: usize, bytes: usize) -> Result<Self> {
        require(bytes != 0 && bytes.is_multiple_of(GRANULE))?;
        let _charge = Some(Charge::new(device, bytes)?);
        Ok(Self { file: sharing::new_file(bytes)?, bytes, device, _charge })
    }

    /// Another process's.
    pub fn of_file(file: File) -> Result<Self> {
        let bytes = file.metadata().map_err(|_| Code::OPERATING_SYSTEM)?.len() as usize;
        require(bytes != 0 && bytes.is_multiple_of(GRANULE))?;
        Ok(Self { file, bytes, device: 0, _charge: None })
    }
}

pub fn overlaps(range: &Range<usize>) -> bool {
    let all = RESERVATIONS.lock();
    all.range(..range.end).next_back().is_some_and(|it| it.1.addresses.end > range.start)
}

pub fn reserve(bytes: usize, alignment: usize) -> Result<usize> {
    require(bytes != 0 && bytes.is_multiple_of(GRANULE) && alignment.count_ones() <= 1)?;
    Code::OUT_OF_MEMORY.unless(bytes.max(alignment) <= 1 << 41)?;
    let (pages, start) = (Arc::new(Pages::new(bytes)?), memory::addresses_for(bytes, alignment));
    let reservation = Reservation { addresses: start..start + bytes, pages, mappings: Vec::new() };
    RESERVATIONS.lock().insert(start, reservation);
    Ok(start)
}

pub fn release(address: usize, bytes: usize) -> Result {
    let mut all = RESERVATIONS.lock();
    require(
        all.get(&address).is_some_and(|it| it.addresses.len() == bytes && it.mappings.is_empty()),
    )?;
    all.remove(&address);
    Ok(())
}

/// Changes the reservation that has some addresses. Each run of mappings with the same access is then
/// one allocation, so that a pointer can pass from one to the next.
fn change(
    address: usize,
    bytes: usize,
    work: impl FnOnce(&mut Reservation, Range<usize>) -> Result,
) -> Result {
    let context = Context::current_as_it_is().unwrap_or_else(|_| Context::unlisted(0, 0, 0));
    let mut all = RESERVATIONS.lock();
    let it = all.range_mut(..=address).next_back().ok_or(Code::INVALID_VALUE)?.1;
    require(bytes != 0 && bytes <= it.addresses.end.saturating_sub(address))?;
    work(it, address..address + bytes)?;
    let old = memory::all(|block| it.addresses.contains(&block.address));
    let is_run =
        |a: &Mapping, b: &Mapping| (a.addresses.end, a.access) == (b.addresses.start, b.access);
    for run in it.mappings.chunk_by(is_run) {
        let addresses = run[0].addresses.start..run[run.len() - 1].addresses.end;
        let host = it.pages.0.start + addresses.start - it.addresses.start;
        let block = Block::new(&context, Kind::Mapped(run[0].access), addresses, host);
        memory::add(Block { pages: Some(Arc::clone(&it.pages)), ..block });
    }
    for block in old {
        if !it.mappings.iter().any(|mapping| mapping.addresses.contains(&block.address)) {
            block.state.lock().freed = Some(Site::here());
        }
        block.remove();
    }
    Ok(())
}

impl Reservation {
    /// The indices of the mappings that make up exactly these addresses.
    fn covering(&self, wanted: &Range<usize>) -> Result<Range<usize>> {
        let first = self.mappings.partition_point(|it| it.addresses.start < wanted.start);
        let end = self.mappings.partition_point(|it| it.addresses.end <= wanted.end).max(first);
        let bytes: usize = self.mappings[first..end].iter().map(|it| it.addresses.len()).sum();
        require(bytes == wanted.len()).map(|()| first..end)
    }

    fn offsets(&self, addresses: &Range<usize>) -> Range<usize> {
        addresses.start - self.addresses.start..addresses.end - self.addresses.start
    }
}

pub fn map(address: usize, bytes: usize, piece: Arc<Piece>) -> Result {
    require((address | bytes).is_multiple_of(GRANULE) && bytes <= piece.bytes)?;
    change(address, bytes, |it, addresses| {
        let index = it.mappings.partition_point(|it| it.addresses.end <= address);
        require(it.mappings.get(index).is_none_or(|next| next.addresses.start >= addresses.end))?;
        it.pages.replace(it.offsets(&addresses), Some(piece.file.as_fd()))?;
        it.mappings.insert(index, Mapping { addresses, access: Access::default(), _piece: piece });
        Ok(())
    })
}

pub fn unmap(address: usize, bytes: usize) -> Result {
    Context::current_as_it_is().iter().for_each(|context| context.wait());
    schedule::settle();
    change(address, bytes, |it, addresses| {
        let (indices, offsets) = (it.covering(&addresses)?, it.offsets(&addresses));
        addresses::forget(it.pages.0.start + offsets.start..it.pages.0.start + offsets.end);
        it.mappings.drain(indices);
        it.pages.replace(offsets, None)
    })
}

pub fn set_access(address: usize, bytes: usize, changes: &[(usize, Option<bool>)]) -> Result {
    change(address, bytes, |it, addresses| {
        let indices = it.covering(&addresses)?;
        for mapping in &mut it.mappings[indices] {
            changes.iter().for_each(|&(device, access)| mapping.access[device] = access);
        }
        Ok(())
    })
}
