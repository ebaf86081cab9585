//! Texture and surface objects, and tensor maps.

use warpline_ptx::tensor_map::{BYTES, Field, MAX_RANK, TensorMap};

use super::arrays::Channels;
use super::{Handle, In, Out, calls};
use crate::call;
use crate::code::{Code, Result, require};
use crate::machine::array::Format;
use crate::machine::process;
use crate::machine::texture::{Resource, Sampling, Texture};

/// A resource's descriptor, whose format is the driver's or the runtime's.
#[derive(Clone, Copy)]
#[repr(C)]
struct Described<F> {
    kind: u32,
    /// A handle, or an address.
    object: usize,
    format: F,
    sizes: [usize; 3],
}

impl<F: Copy> Described<F> {
    fn resource(self, format: fn(F) -> Result<Format>) -> Result<Resource> {
        let (address, [width, height, pitch]) = (self.object, self.sizes);
        Ok(match self.kind {
            0 => Resource::Array(self.object),
            1 => Resource::Mipmap(self.object),
            2 => Resource::Linear { address, format: format(self.format)?, bytes: width },
            3 => Resource::Pitched { address, format: format(self.format)?, width, height, pitch },
            _ => return Err(Code::INVALID_VALUE),
        })
    }
}

fn resource(described: In<u8>) -> Result<Resource> {
    match call::is_runtime() {
        true => described.cast::<Described<_>>().get()?.resource(Channels::format),
        false => described.cast::<Described<_>>().get()?.resource(Ok),
    }
}

/// `cudaTextureDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeSampling {
    address_modes: [u32; 3],
    filter: u32,
    reads_normalized: u32,
    is_srgb: u32,
    border: [u32; 4],
    has_normalized_coordinates: u32,
    anisotropy: u32,
    level_filter: u32,
    detail: [f32; 3],
    is_exactly_trilinear: u32,
    is_seamless: u32,
}

fn create(made: Out<usize>, resource: Resource, sampling: Sampling, view: usize) -> Result {
    if view != 0 {
        return Err(process::lacks("views of textures"));
    }
    made.make(|| Texture::create(resource, Some(sampling)))
}

calls!(
    fn cuTexObjectCreate(made: Out<usize>, described: In<u8>, sampling: In<Sampling>, view: usize) {
        create(made, resource(described)?, sampling.get()?, view)
    }
    fn cudaCreateTextureObject(
        made: Out<usize>,
        described: In<u8>,
        sampling: In<RuntimeSampling>,
        view: usize,
    ) {
        let (resource, it) = (resource(described)?, sampling.get()?);
        let format = resource.format()?;
        let can_normalize = format.channel < Format::F16 && format.channel_bytes()? < 4;
        Code::INVALID_NORM
            .unless(it.reads_normalized == 0 || can_normalize || format.channel == Format::F16)?;
        let flags = [
            (it.reads_normalized == 0, Sampling::READS_INTEGERS),
            (it.has_normalized_coordinates != 0, Sampling::NORMALIZED_COORDINATES),
            (it.is_srgb != 0, Sampling::SRGB),
            (it.is_seamless != 0, Sampling::SEAMLESS),
        ];
        let flags = flags.iter().filter(|it| it.0).map(|it| it.1).sum();
        let RuntimeSampling {
            address_modes, filter, anisotropy, level_filter, detail, border, ..
        } = it;
        create(
            made,
            resource,
            Sampling { address_modes, filter, flags, anisotropy, level_filter, detail, border },
            view,
        )
    }
    #[also(cudaCreateSurfaceObject)]
    fn cuSurfObjectCreate(made: Out<usize>, described: In<u8>) {
        made.make(|| Texture::create(resource(described)?, None))
    }
    #[also(cuSurfObjectDestroy, cudaDestroyTextureObject, cudaDestroySurfaceObject)]
    fn cuTexObjectDestroy(texture: usize) {
        Texture::destroy(texture)
    }
    #[also(
        cuSurfObjectGetResourceDesc,
        cudaGetTextureObjectResourceDesc,
        cudaGetSurfaceObjectResourceDesc
    )]
    fn cuTexObjectGetResourceDesc(described: Out<u8>, texture: Handle<Texture>) {
        let (kind, object, format, sizes) = match texture.get()?.resource {
            Resource::Array(array) => (0, array, None, [0; 3]),
            Resource::Mipmap(mipmap) => (1, mipmap, None, [0; 3]),
            Resource::Linear { address, format, bytes } => {
                (2, address, Some(format), [bytes, 0, 0])
            }
            Resource::Pitched { address, format, width, height, pitch } => {
                (3, address, Some(format), [width, height, pitch])
            }
        };
        if call::is_runtime() {
            let format = format.map(Channels::of).transpose()?.unwrap_or_default();
            described.cast().set(Described { kind, object, format, sizes })
        } else {
            described.cast().set(Described {
                kind,
                object,
                format: format.unwrap_or_default(),
                sizes,
            })
        }
    }
    fn cuTensorMapEncodeTiled(
        made: Out<[u8; BYTES]>,
        element: u32,
        rank: u32,
        address: u64,
        sizes: In<u64>,
        strides: In<u64>,
        box_sizes: In<u32>,
        steps: In<u32>,
        interleave: u32,
        swizzle: u32,
        _promotion: u32,
        fill: u32,
    ) {
        // The driver numbers the types in another order than PTX.
        let element = *[0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12]
            .get(element as usize)
            .ok_or(Code::INVALID_VALUE)?;
        require((1..=MAX_RANK).contains(&(rank as usize)) && address.is_multiple_of(16))?;
        require(interleave <= 2 && swizzle <= 3 && fill <= 1)?;
        let mut map = TensorMap([0; BYTES]);
        map.set(Field::Address, address);
        let fields = [Field::Element, Field::Rank, Field::Interleave, Field::Swizzle, Field::Fill];
        fields
            .into_iter()
            .zip([element, rank - 1, interleave, swizzle, fill])
            .for_each(|(it, value)| map.set(it, value.into()));
        for axis in 0..rank as usize {
            let (size, box_size, step) = (sizes.at(axis)?, box_sizes.at(axis)?, steps.at(axis)?);
            require(
                (1..1 << 32).contains(&size)
                    && (1..=256).contains(&box_size)
                    && (1..=8).contains(&step),
            )?;
            map.set(Field::Size(axis), size);
            map.set(Field::BoxSize(axis), box_size.into());
            map.set(Field::Step(axis), step.into());
            if axis > 0 {
                let stride = strides.at(axis - 1)?;
                require(stride.is_multiple_of(16) && stride < 1 << 40)?;
                map.set(Field::Stride(axis - 1), stride);
            }
        }
        made.set(map.0)
    }
    fn cuTensorMapReplaceAddress(made: Out<[u8; BYTES]>, address: u64) {
        let mut map = TensorMap(made.get()?);
        map.set(Field::Address, address);
        require(address.is_multiple_of(16)).and_then(|()| made.set(map.0))
    }
);
