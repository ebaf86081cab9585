//! Texture and surface objects.

use std::sync::Arc;

use warpline_cpu::image::{self, Image};

use super::addresses::Pages;
use super::array::{Array, Descriptor, Format};
use super::handles::{Object, object};
use super::{device, memory, schedule};
use crate::code::{Code, Result, require};

const CLAMP: u32 = 1;
const BORDER: u32 = 3;

/// What an object lies over.
#[derive(Clone, Copy)]
pub enum Resource {
    Array(usize),
    Mipmap(usize),
    Linear { address: usize, format: Format, bytes: usize },
    Pitched { address: usize, format: Format, width: usize, height: usize, pitch: usize },
}

/// It has the layout of the start of `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub anisotropy: u32,
    pub level_filter: u32,
    /// The bias of the level of detail, and its least and greatest value.
    pub detail: [f32; 3],
    pub border: [u32; 4],
}

impl Sampling {
    pub const READS_INTEGERS: u32 = 1;
    pub const NORMALIZED_COORDINATES: u32 = 2;
    pub const SRGB: u32 = 0x10;
    pub const SEAMLESS: u32 = 0x40;
}

pub struct Texture {
    pub resource: Resource,
    _object: image::Object,
    _pages: Option<Arc<Pages>>,
}

object!(Texture, "texture", INVALID_VALUE);

/// The texels of a resource.
struct Texels {
    descriptor: Descriptor,
    host: usize,
    pitch: usize,
    levels: usize,
    pages: Option<Arc<Pages>>,
}

impl Resource {
    fn texels(self) -> Result<Texels> {
        let (address, format, size, pitch) = match self {
            Self::Array(handle) | Self::Mipmap(handle) => {
                let Array { descriptor, host, ref pages, ref levels, .. } =
                    *Array::handles().get(handle)?;
                let (levels, pages) = (levels.len().max(1), Some(Arc::clone(pages)));
                return Ok(Texels { descriptor, host, pitch: 0, levels, pages });
            }
            Self::Linear { address, format, bytes } => {
                let width = bytes / format.bytes()?;
                require(device::allows(&[width], &[69]))?;
                (address, format, [width, 1, 1], 0)
            }
            Self::Pitched { address, format, width, height, pitch } => {
                require(device::allows(&[width, height, pitch], &[70, 71, 72]))?;
                require(pitch.is_multiple_of(32) && pitch >= width * format.bytes()?)?;
                (address, format, [width, height, 1], pitch)
            }
        };
        let block = memory::find(address).ok_or(Code::INVALID_VALUE)?;
        let (offset, is_variable) = (address - block.address, block.pages.is_none());
        require(!size.contains(&0) && (is_variable || address.is_multiple_of(512)))?;
        require((size[1] - 1) * pitch + size[0] * format.bytes()? <= block.bytes - offset)?;
        let descriptor = Descriptor { size: [size[0], size[1], 0], format, flags: 0 };
        Ok(Texels {
            descriptor,
            host: block.host + offset,
            pitch,
            levels: 1,
            pages: block.pages.clone(),
        })
    }

    pub fn format(self) -> Result<Format> {
        self.texels().map(|texels| texels.descriptor.format)
    }
}

impl Texture {
    /// Without a sampling, it makes a surface.
    pub fn create(resource: Resource, sampling: Option<Sampling>) -> Result<usize> {
        let Texels { descriptor, host, pitch, levels, pages } = resource.texels()?;
        let (format, how) = (descriptor.format, sampling.unwrap_or_default());
        let is_surface = sampling.is_none();
        require(!is_surface || matches!(resource, Resource::Array(_)))?;
        require(
            how.address_modes.iter().all(|&it| it <= BORDER)
                && how.filter.max(how.level_filter) <= 1,
        )?;
        if how.flags & (Sampling::SRGB | Sampling::SEAMLESS) != 0 {
            return Err(super::process::lacks("sRGB textures and seamless cubemaps"));
        }
        let (channel_bytes, is_real) = (format.channel_bytes()?, format.channel >= Format::F16);
        let normalized_reads =
            how.flags & Sampling::READS_INTEGERS == 0 && !is_real && channel_bytes < 4;
        Code::INVALID_FILTER.unless(how.filter == 0 || is_real || normalized_reads)?;
        let is_linear = matches!(resource, Resource::Linear { .. });
        let normalized_coordinates =
            how.flags & Sampling::NORMALIZED_COORDINATES != 0 && !is_linear;
        let mode = |it: u32| if normalized_coordinates || it == BORDER { it } else { CLAMP };
        let has_border = how.address_modes.contains(&BORDER) && !is_linear;
        let image = Image {
            texels: host,
            row: pitch,
            size: descriptor.extent().map(|side| side as u32),
            levels: levels as u32,
            format: format.channel as u8,
            channel_bytes: channel_bytes as u8,
            channels: format.channels as u8,
            address_modes: how.address_modes.map(|it| mode(it) as u8),
            is_3d: descriptor.is_3d(),
            is_surface,
            blends_texels: how.filter == 1 && !is_linear,
            blends_levels: how.level_filter == 1,
            normalized_coordinates,
            normalized_reads,
            border: if has_border { how.border } else { [0; 4] },
            detail: how.detail,
        };
        // SAFETY: the texels lie within the pages, which the object keeps. Those of a variable or of
        // registered memory are the program's to keep.
        let object = unsafe { image::Object::new(image) };
        let handle = object.value() as usize;
        Ok(Self::handles()
            .insert(handle, Arc::new(Self { resource, _object: object, _pages: pages })))
    }

    /// As on a GPU, the kernels that have been launched can still use it.
    pub fn destroy(handle: usize) -> Result {
        Self::handles().forget(handle).into_iter().for_each(|it| schedule::drop_when_idle(it));
        Ok(())
    }
}
