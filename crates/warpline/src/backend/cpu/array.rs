//! The CPU's arrays, which are packed texels in plain memory.

use warpline_cpu::image::{Image, Object};
use warpline_cpu::pages::Pages;
use warpline_types::{ArrayDescriptor, ArrayShape, Filter, Result, Sampling};

use super::Cpu;
use crate::InfoKey;
use crate::hal::{Arrays, Backend, RawArray, RawMemory, RawObject, Space, Texels};

/// An H100's.
pub(super) const LIMITS: [(InfoKey, usize); 43] = [
    (InfoKey::CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 512),
    (InfoKey::CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT, 32),
    (InfoKey::CU_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT, 512),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH, 131072),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS, 2048),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 1 << 28),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH, 131072),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT, 65536),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_GATHER_HEIGHT, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS, 2048),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH, 131072),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT, 65000),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH, 2097120),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH, 16384),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT, 16384),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH, 16384),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE, 8192),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE, 8192),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS, 2046),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE1D_LAYERED_LAYERS, 2048),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_WIDTH, 131072),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_HEIGHT, 65536),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_HEIGHT, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE2D_LAYERED_LAYERS, 2048),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_WIDTH, 16384),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_HEIGHT, 16384),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACE3D_DEPTH, 16384),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH, 32768),
    (InfoKey::CU_DEVICE_ATTRIBUTE_MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS, 2046),
];

/// # Safety
/// As [`Arrays::new_texture`].
unsafe fn object(texels: &Texels, sampling: &Sampling, is_surface: bool) -> RawObject {
    let descriptor = &texels.descriptor;
    let image = Image {
        texels: texels.region.address().unwrap_or(0) as usize,
        row: texels.row.unwrap_or(0),
        size: descriptor.extent(0).map(|side| side as u32),
        levels: descriptor.levels() as u32,
        format: descriptor.format() as u8,
        channel_bytes: descriptor.format().byte_len() as u8,
        channels: descriptor.channels() as u8,
        address_modes: sampling.address_modes.map(|mode| mode as u8),
        is_3d: texels.shape == ArrayShape::D3,
        is_surface,
        blends_texels: sampling.filter == Filter::Linear,
        blends_levels: sampling.level_filter == Filter::Linear,
        normalized_coordinates: sampling.normalized_coordinates,
        normalized_reads: sampling.normalized_reads,
        border: [0; 4],
        detail: [0.0, 0.0, f32::INFINITY],
    };
    // SAFETY: the caller's promise.
    let object = unsafe { Object::new(image) };
    let host = object.value() as usize;
    RawObject {
        memory: RawMemory { address: host as u64, host, handle: 0 },
        bytes: size_of::<Image>(),
        value: host as u64,
        is_image: false,
        sampler: None,
        owner: Box::new(object),
    }
}

impl Arrays for Cpu {
    fn new_array(&self, descriptor: &ArrayDescriptor, _shape: ArrayShape) -> Result<RawArray> {
        let bytes = descriptor.bytes_before(descriptor.levels());
        let memory = self.allocate(Space::Device, bytes)?;
        // SAFETY: `allocate` has just leaked these pages.
        let owner = Box::new(unsafe { Pages::reclaim(memory.host, bytes) });
        Ok(RawArray { memory, levels: Vec::new(), owner })
    }

    unsafe fn new_texture(&self, texels: &Texels, sampling: &Sampling) -> Result<RawObject> {
        // SAFETY: the caller's promise.
        Ok(unsafe { object(texels, sampling, false) })
    }

    unsafe fn new_surface(&self, texels: &Texels) -> Result<RawObject> {
        // SAFETY: the caller's promise.
        Ok(unsafe { object(texels, &Sampling::default(), true) })
    }
}
