//! Copies and fills, with the checks of their pointers.

use std::ops::Range;
use std::sync::Arc;

use warpline_cpu::check::unwritten;
use warpline_cpu::surroundings::Usage;
use warpline_types::FaultKind;

use super::array::Array;
use super::memory::{self, Block, Kind};
use super::stream::{LEGACY, Stream};
use super::work::Work;
use crate::code::{Code, Result, require};
use crate::report::Fault;

/// Where a call says that a pointer leads.
#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    Host,
    Device,
    Either,
}

/// One end of a copy, as a call gives it. Offsets along x count bytes.
#[derive(Clone)]
pub enum End {
    Pointer {
        address: usize,
        claim: Claim,
        pitch: usize,
        rows: usize,
        at: [usize; 3],
    },
    Array(Arc<Array>, [usize; 3]),
    /// An array as one row, from a place in its first slice on.
    Texels(Arc<Array>, [usize; 2]),
}

impl End {
    pub fn pitched(address: usize, claim: Claim, pitch: usize) -> Self {
        Self::Pointer { address, claim, pitch, rows: 0, at: [0; 3] }
    }

    pub fn linear(address: usize, claim: Claim) -> Self {
        Self::pitched(address, claim, 0)
    }
}

enum Owner {
    Block(Arc<Block>),
    Array {
        _array: Arc<Array>,
    },
    /// The host's ordinary memory.
    Pageable,
    /// What such memory held when the call was made.
    Staged {
        _bytes: Vec<u8>,
    },
}

/// One end that has been checked.
pub struct Side {
    host: usize,
    /// From one row to the next, and from one slice to the next.
    steps: [usize; 2],
    owner: Owner,
}

fn refuse(kind: FaultKind, what: String, label: Option<memory::Label>) -> Code {
    Fault::of_call(kind, what).about(label.as_ref()).report();
    Code::INVALID_VALUE
}

/// The offset of a position, unless that is beyond all memory.
fn offset([x, y, z]: [usize; 3], [row, slice]: [usize; 2]) -> Result<usize> {
    let sum = || x.checked_add(y.checked_mul(row)?)?.checked_add(z.checked_mul(slice)?);
    sum().filter(|&it| it < 1 << 56).ok_or_else(|| {
        refuse(
            FaultKind::BadCopy,
            "the size is larger than any memory; it may be negative".into(),
            None,
        )
    })
}

impl Side {
    /// `role` is "source" or "destination". No axis of the extent is 0.
    fn new(end: End, extent: [usize; 3], role: &str) -> Result<Self> {
        let (address, claim, pitch, rows, at) = match end {
            End::Pointer { address, claim, pitch, rows, at } => (address, claim, pitch, rows, at),
            End::Array(array, at) => return Self::in_array(array, at, false, extent, role),
            End::Texels(array, [x, y]) => {
                return Self::in_array(array, [x, y, 0], true, extent, role);
            }
        };
        let is_flat = extent[1..] == [1, 1];
        Code::INVALID_PITCH.unless(pitch >= extent[0] || (is_flat && pitch == 0))?;
        require(extent[2] == 1 || rows >= extent[1])?;
        let steps = [pitch, pitch.saturating_mul(rows)];
        let bytes = offset([extent[0], extent[1] - 1, extent[2] - 1], steps)?;
        let start = address.wrapping_add(offset(at, steps)?);
        let block = memory::find(start);
        if block.is_none() && !memory::is_stray(start) {
            let what = match claim {
                _ if address < 4096 => format!("the {role} is a null pointer"),
                Claim::Device => {
                    format!("the {role} is to be on a device, but is the host's ordinary memory")
                }
                _ => return Ok(Self { host: start, steps, owner: Owner::Pageable }),
            };
            return Err(refuse(FaultKind::BadCopy, what, None));
        }
        let label = block.as_ref().map(|block| block.label()).or_else(|| memory::nearest(start));
        let (kind, what) = match (block, &label) {
            (_, None) => (FaultKind::BadCopy, format!("the {role} is in no allocation")),
            (_, Some(label)) if label.freed.is_some() => {
                (FaultKind::Freed, format!("the {role} is {}, which was freed", label.byte(start)))
            }
            (Some(block), Some(label)) if bytes <= label.addresses.end - start => {
                if claim == Claim::Host && !block.is_hosts() {
                    let what = format!("the {role} is to be on the host, but is {}", label.name());
                    let hint = "this works only where all memory has one address space. Name the right direction";
                    Fault::of_call(FaultKind::BadCopy, what)
                        .about(Some(label))
                        .warning()
                        .with_hint(hint)
                        .report();
                }
                let host = block.host + start - block.address;
                return Ok(Self { host, steps, owner: Owner::Block(block) });
            }
            (_, Some(label)) => {
                let (byte, size) = (label.byte(start), label.addresses.len());
                (
                    FaultKind::BadCopy,
                    format!("the {role} is {bytes} bytes from {byte}, which has {size}"),
                )
            }
        };
        Err(refuse(kind, what, label))
    }

    fn in_array(
        array: Arc<Array>,
        mut at: [usize; 3],
        is_one_row: bool,
        extent: [usize; 3],
        role: &str,
    ) -> Result<Self> {
        let (mut size, texel) = (array.descriptor.extent(), array.descriptor.format.bytes()?);
        size[0] *= texel;
        if is_one_row {
            (at, size) = ([offset(at, [size[0], 0])?, 0, 0], [size[0] * size[1], 1, 1]);
        }
        if (0..3).any(|axis| at[axis].saturating_add(extent[axis]) > size[axis]) {
            let what = format!(
                "the {role} is {extent:?} from {at:?} of an array of {size:?}, with x in bytes"
            );
            return Err(refuse(FaultKind::BadCopy, what, None));
        }
        require((at[0] | extent[0]).is_multiple_of(texel))?;
        let steps = [size[0], size[0] * size[1]];
        Ok(Self {
            host: array.host + offset(at, steps)?,
            steps,
            owner: Owner::Array { _array: array },
        })
    }

    /// The start of each row.
    fn rows(&self, [_, height, depth]: [usize; 3]) -> impl Iterator<Item = usize> {
        let (host, [row, slice]) = (self.host, self.steps);
        (0..depth).flat_map(move |z| (0..height).map(move |y| host + z * slice + y * row))
    }

    fn block(&self) -> Option<&Arc<Block>> {
        if let Owner::Block(block) = &self.owner { Some(block) } else { None }
    }

    fn is_on_device(&self) -> bool {
        matches!(self.owner, Owner::Array { .. }) || self.block().is_some_and(|it| !it.is_hosts())
    }
}

enum Source {
    Memory(Side),
    /// One element of 1, 2 or 4 bytes.
    Value(Vec<u8>),
}

pub struct Transfer {
    to: Side,
    from: Source,
    /// Along x, in bytes.
    extent: [usize; 3],
}

impl Transfer {
    fn empty() -> Self {
        let to = Side { host: 0, steps: [0; 2], owner: Owner::Pageable };
        Self { to, from: Source::Value(Vec::new()), extent: [0; 3] }
    }

    pub fn copy(to: End, from: End, extent: [usize; 3]) -> Result<Self> {
        if extent.contains(&0) {
            return Ok(Self::empty());
        }
        let to = Side::new(to, extent, "destination")?;
        Ok(Self { to, from: Source::Memory(Side::new(from, extent, "source")?), extent })
    }

    pub fn fill(to: End, value: &[u8], extent: [usize; 3]) -> Result<Self> {
        if extent.contains(&0) {
            return Ok(Self::empty());
        }
        let invalid = |code| if code == Code::INVALID_PITCH { Code::INVALID_VALUE } else { code };
        let to = Side::new(to, extent, "destination").map_err(invalid)?;
        require((to.host | to.steps[0]).is_multiple_of(value.len()))?;
        Ok(Self { to, from: Source::Value(value.to_vec()), extent })
    }

    pub fn is_fill(&self) -> bool {
        matches!(&self.from, Source::Value(value) if !value.is_empty())
    }

    /// Queues it. The host waits where a GPU's driver is documented to.
    pub fn submit(mut self, stream: &Arc<Stream>, is_async: bool) -> Result {
        if stream.is_capturing() && is_async {
            return stream.submit(Work::Transfer(Arc::new(self))).map(drop);
        } else if self.extent.contains(&0) {
            return Ok(());
        }
        // Such a copy between devices comes after all of their work, and before all that follows.
        let blocks = self.blocks();
        let is_barrier = matches!(&blocks[..], [a, b] if a.device() != b.device() && !a.is_hosts() && !b.is_hosts())
            && (!is_async || stream.handle == LEGACY);
        blocks.iter().filter(|_| is_barrier).for_each(|block| block.context.wait());
        let waits = is_barrier
            || match &self.from {
                Source::Value(_) => {
                    !is_async
                        && self
                            .to
                            .block()
                            .is_some_and(|it| matches!(it.kind, Kind::Pinned | Kind::Registered))
                }
                Source::Memory(_) if is_async => matches!(self.to.owner, Owner::Pageable),
                Source::Memory(from) => !(from.is_on_device() && self.to.is_on_device()),
            };
        if !waits {
            self.stage();
        }
        stream.refuse_capture()?;
        stream.submit(Work::Transfer(Arc::new(self)))?;
        if waits { stream.finish() } else { Ok(()) }
    }

    /// The program may change a pageable source as soon as the call returns.
    fn stage(&mut self) {
        let [width, height, _] = self.extent;
        if let Source::Memory(from @ Side { owner: Owner::Pageable, .. }) = &mut self.from {
            let mut bytes = Vec::new();
            for row in from.rows(self.extent) {
                // SAFETY: the program has promised that its pointer has these bytes.
                bytes.extend_from_slice(unsafe {
                    std::slice::from_raw_parts(row as *const u8, width)
                });
            }
            let (host, steps) = (bytes.as_ptr().expose_provenance(), [width, width * height]);
            *from = Side { host, steps, owner: Owner::Staged { _bytes: bytes } };
        }
    }

    fn sides(&self) -> impl Iterator<Item = (&Side, Usage)> {
        let from = if let Source::Memory(from) = &self.from { Some(from) } else { None };
        from.map(|from| (from, Usage::Read)).into_iter().chain([(&self.to, Usage::Write)])
    }

    pub fn blocks(&self) -> Vec<Arc<Block>> {
        self.sides().filter_map(|(side, _)| side.block().cloned()).collect()
    }

    /// Without those of the host's ordinary memory.
    pub fn uses(&self) -> Vec<(Range<usize>, Usage)> {
        let mut uses: Vec<(Range<usize>, Usage)> = Vec::new();
        let is_tracked = |side: &Side| matches!(side.owner, Owner::Block(_) | Owner::Array { .. });
        for (side, usage) in self.sides().filter(|it| is_tracked(it.0)) {
            for row in side.rows(self.extent) {
                match uses.last_mut() {
                    Some(last) if (last.0.end, last.1) == (row, usage) => {
                        last.0.end += self.extent[0]
                    }
                    _ => uses.push((row..row + self.extent[0], usage)),
                }
            }
        }
        uses.sort_by_key(|it| it.0.start);
        uses
    }

    pub fn run(&self) {
        let (width, rows) = (self.extent[0], self.to.rows(self.extent));
        match &self.from {
            Source::Memory(from) => rows.zip(from.rows(self.extent)).for_each(|(to, from)| {
                // SAFETY: each side keeps its memory, or the program has promised to.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, width) };
                unwritten::copy(from, to, width);
            }),
            Source::Value(value) => rows.for_each(|to| {
                // SAFETY: as above.
                let row = unsafe { std::slice::from_raw_parts_mut(to as *mut u8, width) };
                row[..value.len()].copy_from_slice(value);
                let mut done = value.len();
                while done < width {
                    row.copy_within(..done.min(width - done), done);
                    done *= 2;
                }
                unwritten::set(to..to + width, false);
            }),
        }
    }
}
