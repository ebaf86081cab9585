//! Arrays and mipmaps.

use super::entry::others;
use super::memory::Extent;
use super::{Handle, In, Out, calls};
use crate::code::{Code, Result};
use crate::machine::array::{Array, Descriptor, Format};
use crate::machine::process;

/// `cudaChannelFormatDesc`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Channels {
    bits: [i32; 4],
    kind: u32,
}

impl Channels {
    pub fn format(self) -> Result<Format> {
        let channels = self.bits.iter().take_while(|&&bits| bits == self.bits[0]).count();
        Code::INVALID_CHANNEL.unless(self.bits[channels..].iter().all(|&bits| bits == 0))?;
        let channel = match (self.kind, self.bits[0]) {
            (0, bits @ (8 | 16 | 32)) => 5 + bits.ilog2(),
            (1, bits @ (8 | 16 | 32)) => bits.ilog2() - 2,
            (2, 16) => Format::F16,
            (2, 32) => Format::F32,
            (0..4, _) => return Err(Code::INVALID_CHANNEL),
            _ => return Err(process::lacks("arrays of packed, normalised or compressed formats")),
        };
        Ok(Format { channel, channels: channels as u32 })
    }

    pub fn of(format: Format) -> Result<Self> {
        let bits = 8 * format.channel_bytes()? as i32;
        let kind = if format.channel >= Format::F16 { 2 } else { u32::from(format.channel < 8) };
        Ok(Self { bits: [0, 1, 2, 3].map(|it| if it < format.channels { bits } else { 0 }), kind })
    }
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Flat(usize, usize, Format);

fn create(
    made: Out<usize>,
    channels: In<Channels>,
    size: [usize; 3],
    flags: u32,
    levels: Option<u32>,
) -> Result {
    made.make(|| {
        Array::create(Descriptor { size, format: channels.get()?.format()?, flags }, levels)
    })
}

extern "C" fn describe(x: i32, y: i32, z: i32, w: i32, kind: u32) -> Channels {
    Channels { bits: [x, y, z, w], kind }
}

others!(cudaCreateChannelDesc => describe);

calls!(
    fn cuArrayCreate_v2(made: Out<usize>, descriptor: In<Flat>) {
        let Flat(width, height, format) = descriptor.get()?;
        made.make(|| Array::create(Descriptor { size: [width, height, 0], format, flags: 0 }, None))
    }
    fn cuArray3DCreate_v2(made: Out<usize>, descriptor: In<Descriptor>) {
        made.make(|| Array::create(descriptor.get()?, None))
    }
    fn cuMipmappedArrayCreate(made: Out<usize>, descriptor: In<Descriptor>, levels: u32) {
        made.make(|| Array::create(descriptor.get()?, Some(levels)))
    }
    fn cudaMallocArray(
        made: Out<usize>,
        channels: In<Channels>,
        width: usize,
        height: usize,
        flags: u32,
    ) {
        create(made, channels, [width, height, 0], flags, None)
    }
    fn cudaMalloc3DArray(made: Out<usize>, channels: In<Channels>, extent: Extent, flags: u32) {
        create(made, channels, extent.0, flags, None)
    }
    fn cudaMallocMipmappedArray(
        made: Out<usize>,
        channels: In<Channels>,
        extent: Extent,
        levels: u32,
        flags: u32,
    ) {
        create(made, channels, extent.0, flags, Some(levels))
    }
    #[also(cudaGetMipmappedArrayLevel)]
    fn cuMipmappedArrayGetLevel(found: Out<usize>, mipmap: Handle<Array>, level: u32) {
        found.set(*mipmap.get()?.levels.get(level as usize).ok_or(Code::INVALID_VALUE)?)
    }
    #[also(cuMipmappedArrayDestroy)]
    fn cuArrayDestroy(array: usize) {
        Array::destroy(array)
    }
    #[also(cudaFreeMipmappedArray)]
    fn cudaFreeArray(array: usize) {
        if array == 0 { Ok(()) } else { Array::destroy(array) }
    }
    fn cuArrayGetDescriptor_v2(descriptor: Out<Flat>, array: Handle<Array>) {
        let Descriptor { size: [width, height, _], format, .. } = array.get()?.descriptor;
        descriptor.set(Flat(width, height, format))
    }
    fn cuArray3DGetDescriptor_v2(descriptor: Out<Descriptor>, array: Handle<Array>) {
        descriptor.set(array.get()?.descriptor)
    }
    fn cudaGetChannelDesc(channels: Out<Channels>, array: Handle<Array>) {
        channels.set(Channels::of(array.get()?.descriptor.format)?)
    }
    fn cudaArrayGetInfo(
        channels: Out<Channels>,
        extent: Out<Extent>,
        flags: Out<u32>,
        array: Handle<Array>,
    ) {
        let descriptor = array.get()?.descriptor;
        channels.offer(Channels::of(descriptor.format)?);
        extent.offer(Extent(descriptor.size));
        flags.offer(descriptor.flags);
        Ok(())
    }
);
