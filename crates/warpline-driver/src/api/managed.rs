//! Advice and prefetches for managed memory.

use super::pointers::On;
use super::{In, Out, calls};
use crate::code::{Code, Result, require};
use crate::machine::advice::{HOST, NOWHERE, Span, Topic};
use crate::machine::device::checked;
use crate::machine::memory;
use crate::machine::work::Work;
use crate::report::settings;

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;

    pub fn device(self) -> Result<usize> {
        match self.kind {
            Self::DEVICE => checked(self.id),
            2..=4 => Err(crate::machine::process::lacks("pools and mappings of the host's memory")),
            _ => Err(Code::INVALID_VALUE),
        }
    }

    /// As the older calls name a place.
    fn place(self) -> i32 {
        match self.kind {
            Self::DEVICE => self.id,
            2..=4 => HOST,
            _ => NOWHERE,
        }
    }
}

fn known(place: i32) -> Result<i32> {
    if place == HOST { Ok(place) } else { checked(place).map(|_| place) }
}

fn advise(address: usize, bytes: usize, advice: u32, place: i32) -> Result {
    let (topic, value) = match advice {
        1 | 2 => (Topic::ReadMostly, 1),
        3 => (Topic::Preferred, known(place)?),
        4 => (Topic::Preferred, 0),
        5 | 6 => (Topic::AccessedBy(known(place)?), 1),
        _ => return Err(Code::INVALID_VALUE),
    };
    Span::new(address, bytes).map(|span| span.set(topic, (advice % 2 == 1).then_some(value)))
}

fn prefetch(address: usize, bytes: usize, place: i32, stream: On) -> Result {
    Span::new(address, bytes)?.set(Topic::Prefetched, Some(known(place)?));
    stream.get()?.submit(Work::Nothing).map(drop)
}

fn answer(values: Out<i32>, room: usize, attribute: u32, span: &Span) -> Result {
    require(room == 4 || (attribute == 3 && room > 0 && room.is_multiple_of(4)))?;
    let kind = |place: i32| if place == HOST { 2 } else { 1 };
    match attribute {
        1 => values.set(span.get(Topic::ReadMostly).unwrap_or(0)),
        2 | 6 => values.set(span.get(Topic::Preferred).unwrap_or(NOWHERE)),
        4 | 8 => values.set(span.get(Topic::Prefetched).unwrap_or(NOWHERE)),
        5 => values.set(span.get(Topic::Preferred).map_or(0, kind)),
        7 => values.set(span.get(Topic::Prefetched).map_or(0, kind)),
        3 => {
            let users = (HOST..settings().devices as i32)
                .filter(|&it| span.get(Topic::AccessedBy(it)).is_some());
            values.set_all(users.chain(std::iter::repeat(NOWHERE)).take(room / 4))
        }
        _ => Err(Code::INVALID_VALUE),
    }
}

calls!(
    #[also(cudaMemAdvise_12)]
    fn cuMemAdvise(address: usize, bytes: usize, advice: u32, place: i32) {
        advise(address, bytes, advice, place)
    }
    #[also(cudaMemAdvise, cudaMemAdvise_v2)]
    fn cuMemAdvise_v2(address: usize, bytes: usize, advice: u32, location: Location) {
        advise(address, bytes, advice, location.place())
    }
    #[also(cudaMemPrefetchAsync_12)]
    fn cuMemPrefetchAsync(address: usize, bytes: usize, place: i32, stream: On) {
        prefetch(address, bytes, place, stream)
    }
    #[also(cudaMemPrefetchAsync, cudaMemPrefetchAsync_v2)]
    fn cuMemPrefetchAsync_v2(
        address: usize,
        bytes: usize,
        location: Location,
        flags: u32,
        stream: On,
    ) {
        require(flags == 0).and_then(|()| prefetch(address, bytes, location.place(), stream))
    }
    #[also(cudaMemRangeGetAttribute)]
    fn cuMemRangeGetAttribute(
        values: Out<i32>,
        room: usize,
        attribute: u32,
        address: usize,
        bytes: usize,
    ) {
        answer(values, room, attribute, &Span::new(address, bytes)?)
    }
    #[also(cudaMemRangeGetAttributes)]
    fn cuMemRangeGetAttributes(
        values: In<Out<i32>>,
        rooms: In<usize>,
        attributes: In<u32>,
        count: usize,
        address: usize,
        bytes: usize,
    ) {
        let span = Span::new(address, bytes)?;
        (0..count)
            .try_for_each(|it| answer(values.at(it)?, rooms.at(it)?, attributes.at(it)?, &span))
    }
    #[also(cudaStreamAttachMemAsync)]
    fn cuStreamAttachMemAsync(stream: On, address: usize, _bytes: usize, flags: u32) {
        require([1, 2, 4].contains(&flags) && memory::find(address).is_some())?;
        stream.get()?.submit(Work::Nothing).map(drop)
    }
);
