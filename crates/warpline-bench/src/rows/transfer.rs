//! Transfers of ordinary memory, each timed to completion.

use std::cell::RefCell;
use std::hint::black_box;

use warpline::{Device, DeviceBuffer, Stream};
use warpline_bench::{Report, Result, Target, interleave, seconds};

use crate::bare_cuda::{Bare, BareStream};

const MIB: usize = 1 << 20;
const PAGEABLE: &str = "driver, pageable";

/// The same room on the device for warpline and for the driver.
struct Sides {
    stream: Stream,
    buffer: DeviceBuffer<u8>,
    bare: Bare,
    theirs: BareStream,
    address: u64,
}

impl Sides {
    fn new(device: &Device, bytes: usize) -> Result<Self> {
        let (stream, bare) = (device.new_stream()?, Bare::open(device)?);
        Ok(Self {
            buffer: stream.alloc(bytes)?,
            stream,
            theirs: bare.stream()?,
            address: bare.alloc(bytes)?,
            bare,
        })
    }

    fn up(stream: &Stream, buffer: &mut DeviceBuffer<u8>, host: &[u8]) -> Result<f64> {
        seconds(|| {
            Ok(stream
                .upload_into(host, buffer.slice_mut(..host.len())?)
                .and_then(|()| stream.synchronize())?)
        })
    }

    fn down(&self, host: &mut [u8]) -> Result<f64> {
        seconds(|| Ok(self.stream.download_into(self.buffer.slice(..host.len())?, host)?))
    }

    fn bare_up(bare: &Bare, stream: &BareStream, address: u64, host: &[u8]) -> Result<f64> {
        seconds(|| {
            // SAFETY: the device's side is at least as long, and the wait ends the borrow.
            unsafe {
                bare.cuda.cuMemcpyHtoDAsync_v2(address, host.as_ptr(), host.len(), stream.handle)
            }
            .and_then(|()| stream.synchronize())
        })
    }

    /// # Safety
    /// `host` has room for `bytes`.
    unsafe fn bare_down(&self, host: *mut u8, bytes: usize) -> Result<f64> {
        // SAFETY: the caller's promise, and as for the other direction.
        let copy = || unsafe {
            self.bare.cuda.cuMemcpyDtoHAsync_v2(host, self.address, bytes, self.theirs.handle)
        };
        seconds(|| copy().and_then(|()| self.theirs.synchronize()))
    }

    /// Adds a row for each direction between the device and a slice.
    fn compare(
        &mut self,
        host: &[u8],
        rounds: usize,
        [up, down]: [Target; 2],
        report: &mut Report,
    ) -> Result<()> {
        let bytes = host.len();
        let size = match bytes {
            ..1024 => format!("{bytes} B"),
            1024..MIB => format!("{} KiB", bytes >> 10),
            _ => format!("{} MiB", bytes / MIB),
        };
        let [ours, theirs] = interleave(
            rounds,
            [&mut || Self::up(&self.stream, &mut self.buffer, host), &mut || {
                Self::bare_up(&self.bare, &self.theirs, self.address, host)
            }],
        )?;
        report.add(&format!("{size} up from a slice"), &ours, (PAGEABLE, &theirs), up);

        // One destination for both, as the placement of its pages can outweigh the difference.
        let copy = RefCell::new(vec![0; bytes]);
        self.down(&mut copy.borrow_mut())?;
        if *copy.borrow() != host {
            return Err("the data did not come back".into());
        }
        // SAFETY: the vector has `bytes`.
        let mut bare = || unsafe { self.bare_down(copy.borrow_mut().as_mut_ptr(), bytes) };
        let [ours, theirs] =
            interleave(rounds, [&mut || self.down(&mut copy.borrow_mut()), &mut bare])?;
        report.add(&format!("{size} down into a slice"), &ours, (PAGEABLE, &theirs), down);
        Ok(())
    }
}

impl Drop for Sides {
    fn drop(&mut self) {
        // SAFETY: every copy has been waited for.
        let _ = unsafe { self.bare.cuda.cuMemFree_v2(self.address) };
    }
}

fn host_data(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|index| (index ^ index >> 13) as u8).collect()
}

pub fn large(device: &Device, report: &mut Report) -> Result<()> {
    const BYTES: usize = 256 * MIB;
    const ROUNDS: usize = 9;
    let (mut sides, mut host) = (Sides::new(device, BYTES)?, host_data(BYTES));
    sides.compare(&host, ROUNDS, [Target::Faster(4.0), Target::Faster(2.5)], report)?;

    let mut our_vec = || {
        let mut kept = Vec::new();
        seconds(|| {
            Ok(sides.stream.download(&sides.buffer).map(|values| kept = black_box(values))?)
        })
    };
    // SAFETY: the vector has room for the bytes, and is dropped empty.
    let mut their_vec =
        || unsafe { sides.bare_down(Vec::with_capacity(BYTES).as_mut_ptr(), BYTES) };
    let [ours, theirs] = interleave(ROUNDS, [&mut our_vec, &mut their_vec])?;
    report.add("256 MiB down into a new `Vec`", &ours, (PAGEABLE, &theirs), Target::Faster(10.0));

    let (pinned, aim) = (sides.bare.alloc_pinned(BYTES)?, Target::Faster(0.7));
    // SAFETY: the pinned memory has `BYTES`, is initialised, and is freed after its last use.
    unsafe {
        let mut bare = || {
            Sides::bare_up(
                &sides.bare,
                &sides.theirs,
                sides.address,
                std::slice::from_raw_parts(pinned, BYTES),
            )
        };
        let [ours, theirs] = interleave(
            ROUNDS,
            [&mut || Sides::up(&sides.stream, &mut sides.buffer, &host), &mut bare],
        )?;
        report.add("256 MiB up, against pinned", &ours, ("driver, pinned", &theirs), aim);
        let [ours, theirs] = interleave(
            ROUNDS,
            [&mut || sides.down(&mut host), &mut || sides.bare_down(pinned, BYTES)],
        )?;
        report.add("256 MiB down, against pinned", &ours, ("driver, pinned", &theirs), aim);
        sides.bare.cuda.cuMemFreeHost(pinned)
    }
}

pub fn sizes(device: &Device, report: &mut Report) -> Result<()> {
    const LARGEST: usize = 1024 * MIB;
    let (mut sides, host) = (Sides::new(device, LARGEST)?, host_data(LARGEST));
    // Every power of two where warpline changes paths, and every other one elsewhere.
    let powers = (2..=LARGEST.ilog2()).filter(|power| power % 2 == 0 || (19..24).contains(power));
    for bytes in powers.map(|power| 1 << power) {
        let rounds = (256 * MIB / bytes).clamp(3, 500) | 1;
        sides.compare(&host[..bytes], rounds, [Target::WithinOr(1.05, 0.5e-6); 2], report)?;
    }
    Ok(())
}
