//! Arrays, which are packed texels in plain memory. The levels of a mipmap follow each other.

use std::sync::Arc;

use super::addresses::Pages;
use super::capture;
use super::context::Context;
use super::device::{self, Charge};
use super::handles::{Object, object};
use crate::call;
use crate::code::{Code, Result, require};
use crate::report::Site;

const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;
const GATHER: u32 = 8;

/// A texel, as the driver describes it.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Format {
    /// A `CUarray_format`.
    pub channel: u32,
    pub channels: u32,
}

impl Format {
    pub const F16: u32 = 0x10;
    pub const F32: u32 = 0x20;

    pub fn channel_bytes(self) -> Result<usize> {
        Code::INVALID_CHANNEL.unless([1, 2, 4].contains(&self.channels))?;
        match self.channel {
            1 | 8 => Ok(1),
            2 | 9 | Self::F16 => Ok(2),
            3 | 10 | Self::F32 => Ok(4),
            0 => Err(Code::INVALID_CHANNEL),
            _ => Err(super::process::lacks("arrays of packed, normalised or compressed formats")),
        }
    }

    pub fn bytes(self) -> Result<usize> {
        Ok(self.channel_bytes()? * self.channels as usize)
    }
}

/// It has the layout of `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    /// An axis that it lacks has 0.
    pub size: [usize; 3],
    pub format: Format,
    pub flags: u32,
}

impl Descriptor {
    pub fn extent(&self) -> [usize; 3] {
        self.size.map(|side| side.max(1))
    }

    pub fn is_3d(&self) -> bool {
        self.size[2] != 0 && self.flags & (LAYERED | CUBEMAP) == 0
    }

    fn next_level(mut self) -> Self {
        let axes = 2 + usize::from(self.is_3d());
        self.size[..axes].iter_mut().for_each(|side| *side = (*side / 2).max((*side).min(1)));
        self
    }

    fn check(&self) -> Result {
        let (size @ [width, height, depth], flags) = (self.size, self.flags);
        let allows = |attributes: &[u32]| device::allows(&size, attributes);
        let is_sound = match (flags & LAYERED != 0, flags & CUBEMAP != 0) {
            (false, false) if depth == 0 => allows(&[22, 23]),
            (false, false) => height != 0 && (allows(&[24, 25, 26]) || allows(&[47, 48, 49])),
            (true, false) => depth != 0 && allows(&[27, 28, 29]),
            (is_layered, true) => {
                let has_faces = if is_layered { depth != 0 && depth % 6 == 0 } else { depth == 6 };
                width == height && has_faces && allows(&[53, 53, 54])
            }
        };
        require(is_sound && width != 0 && flags < 16 && (flags & GATHER == 0 || depth == 0))
    }
}

pub struct Array {
    pub descriptor: Descriptor,
    pub host: usize,
    pub bytes: usize,
    pub pages: Arc<Pages>,
    /// For a mipmap, the handle of each level.
    pub levels: Vec<usize>,
    /// Unless it is such a level, the call that made it.
    pub origin: Option<(&'static str, Site)>,
    context: usize,
}

object!(Array, "array", INVALID_HANDLE);

impl Array {
    /// Makes a mipmap if it is given a number of levels.
    pub fn create(descriptor: Descriptor, levels: Option<u32>) -> Result<usize> {
        let (context, texel) = (Context::current()?, descriptor.format.bytes()?);
        capture::forbid_unsafe_call()?;
        descriptor.check()?;
        let longest = descriptor.size[..2 + usize::from(descriptor.is_3d())].iter().max();
        let count = levels.unwrap_or(1).clamp(1, longest.map_or(0, |it| it.ilog2()) + 1);
        let all = std::iter::successors(Some(descriptor), |it| Some(it.next_level()))
            .take(count as usize);
        let bytes_of = |level: Descriptor| texel * level.extent().iter().product::<usize>();
        let bytes = all.clone().map(bytes_of).sum();
        let charge = Charge::new(context.device, bytes)?;
        let mut pages = Pages::new(bytes)?;
        pages.1 = Some(charge);
        let (start, pages) = (pages.0.start, Arc::new(pages));
        let new = |descriptor, host| {
            let (pages, context) = (Arc::clone(&pages), context.serial);
            Self { descriptor, host, bytes, pages, levels: Vec::new(), origin: None, context }
        };
        let levels = all.filter(|_| levels.is_some()).scan(start, |host, level| {
            let host = std::mem::replace(host, *host + bytes_of(level));
            Some(Self::handles().add(new(level, host)))
        });
        let origin = Some((call::name(), Site::here()));
        Ok(Self::handles().add(Self { levels: levels.collect(), origin, ..new(descriptor, start) }))
    }

    pub fn destroy(handle: usize) -> Result {
        let context = Context::current()?;
        require(Self::handles().get(handle)?.origin.is_some())?;
        capture::forbid_unsafe_call()?;
        context.wait();
        let array = Self::handles().remove(handle)?;
        array.levels.iter().for_each(|&level| drop(Self::handles().forget(level)));
        Ok(())
    }
}

pub fn end_context(context: &Context) {
    let own = Array::handles().list().into_iter().filter(|it| it.1.context == context.serial);
    own.for_each(|(handle, _)| drop(Array::handles().forget(handle)));
}
