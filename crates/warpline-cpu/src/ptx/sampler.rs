//! Texture fetches, in software. As on a GPU, a filter's weights have eight fractional bits. No
//! coordinate, however wild, reads outside the texels.
//!
//! The C++ engine has the same rules in `textures.h`, and one recording of a GPU tests both.

use warpline_ptx::Format;
use warpline_ptx::texture::Geometry;
use warpline_types::{AddressMode, ArrayFormat};

use crate::image::Image;

/// Where a fetch looks. The axes from `axes` on have one texel, except z, which has `layer`.
pub struct Lookup {
    axes: usize,
    at: [f32; 3],
    layer: u64,
    is_face: bool,
}

/// One mipmap level.
struct Level {
    texels: usize,
    row: usize,
    size: [u32; 3],
}

/// The texels on both sides of a coordinate, unless they are the border, and the second's share of 256.
#[derive(Clone, Copy)]
struct Taps {
    indices: [Option<u32>; 2],
    weight: i32,
}

fn cube_face([x, y, z]: [f32; 3]) -> usize {
    match (z.abs() >= x.abs() && z.abs() >= y.abs(), y.abs() >= x.abs()) {
        (true, _) => 4 + usize::from(z < 0.0),
        (_, true) => 2 + usize::from(y < 0.0),
        _ => usize::from(x < 0.0),
    }
}

/// A vector as seen from a face: to its right, down it, and out of it.
fn turned(face: usize, [x, y, z]: [f32; 3]) -> [f32; 3] {
    [[-z, -y, x], [z, -y, -x], [x, z, y], [x, -z, -y], [x, -y, z], [-x, -y, -z]][face]
}

impl Lookup {
    pub fn new(image: &Image, geometry: Geometry, at: [f32; 3], layer: u32) -> Self {
        if !geometry.is_cube {
            return Self { axes: geometry.axes, at, layer: layer.into(), is_face: false };
        }
        let (face, cube) = (cube_face(at), layer.min(image.size[2].div_ceil(6) - 1));
        let [right, down, out] = turned(face, at);
        let at = [(right / out + 1.0) / 2.0, (down / out + 1.0) / 2.0, 0.0];
        Self { axes: 2, at, layer: 6 * u64::from(cube) + face as u64, is_face: true }
    }
}

impl Image {
    fn level(&self, number: u32) -> Level {
        let (mut texels, mut size) = (self.texels, self.size);
        for _ in 0..number.min(self.levels - 1) {
            texels += self.texel_bytes() * size.iter().map(|&it| it as usize).product::<usize>();
            size[..2 + usize::from(self.is_3d)].iter_mut().for_each(|it| *it = (*it / 2).max(1));
        }
        Level {
            texels,
            row: if self.row == 0 { self.texel_bytes() * size[0] as usize } else { self.row },
            size,
        }
    }

    /// # Safety
    /// The texels are valid, and each index is within the level.
    unsafe fn texel(&self, level: &Level, indices: [Option<u32>; 3]) -> [u32; 4] {
        let ([Some(x), Some(y), Some(z)], size) =
            (indices.map(|it| it.map(|it| it as usize)), usize::from(self.channel_bytes))
        else {
            return self.border;
        };
        let first =
            level.texels + (z * level.size[1] as usize + y) * level.row + x * self.texel_bytes();
        let mut texel = [0; 4];
        for (channel, value) in texel.iter_mut().enumerate().take(self.channels.into()) {
            let mut bytes = [0; 4];
            // SAFETY: the caller's promise.
            unsafe {
                ((first + channel * size) as *const u8)
                    .copy_to_nonoverlapping(bytes.as_mut_ptr(), size)
            };
            *value = self.channel(u32::from_le_bytes(bytes));
        }
        texel
    }

    /// What a fetch gives for the stored bits of a channel.
    fn channel(&self, bits: u32) -> u32 {
        if self.channel_bytes == 4 {
            return bits;
        } else if self.format == ArrayFormat::F16 as u8 {
            return (Format::F16.to_f64(bits.into()) as f32).to_bits();
        }
        let is_signed = self.format >= ArrayFormat::I8 as u8;
        let most = (1 << (8 * self.channel_bytes - u8::from(is_signed))) - 1;
        let value = if bits as i32 > most { bits as i32 - 2 * (most + 1) } else { bits as i32 };
        if self.normalized_reads {
            (value.max(-most) as f32 / most as f32).to_bits()
        } else {
            value as u32
        }
    }

    fn taps(&self, level: &Level, lookup: &Lookup, axis: usize, blends: bool) -> Taps {
        let (size, mode) = (i64::from(level.size[axis]), self.address_modes[axis]);
        if axis >= lookup.axes {
            let index = if axis == 2 { lookup.layer.min(size as u64 - 1) } else { 0 };
            return Taps { indices: [Some(index as u32); 2], weight: 0 };
        }
        const FAR: f64 = (1u64 << 50) as f64;
        let scale = if self.normalized_coordinates || lookup.is_face { size as f64 } else { 1.0 };
        let position = if lookup.at[axis].is_nan() {
            0.0
        } else {
            (f64::from(lookup.at[axis]) * scale).clamp(-FAR, FAR)
        };
        // Texel i has its centre at i + 0.5.
        let fixed = (position * 256.0 - if blends { 127.5 } else { 0.0 }).floor() as i64;
        let (first, is) = (fixed >> 8, |wanted: AddressMode| mode == wanted as u8);
        let blends = blends && (!is(AddressMode::Clamp) || (0..size - 1).contains(&first));
        let addressed = |index: i64| match index.rem_euclid(2 * size) {
            _ if is(AddressMode::Clamp) => Some(index.clamp(0, size - 1)),
            _ if is(AddressMode::Border) => (0..size).contains(&index).then_some(index),
            within if is(AddressMode::Mirror) => Some(within.min(2 * size - 1 - within)),
            within => Some(within % size),
        };
        let indices =
            [first, first + i64::from(blends)].map(|index| addressed(index).map(|it| it as u32));
        Taps { indices, weight: if blends { (fixed & 255) as i32 } else { 0 } }
    }

    /// A texel by its indices, or zeros outside.
    ///
    /// # Safety
    /// The texels are valid.
    pub(super) unsafe fn at_indices(&self, indices: [u32; 3], level: u32) -> [u32; 4] {
        let level = self.level(level);
        // SAFETY: the caller's promise, and each index is checked.
        unsafe {
            self.texel(
                &level,
                [0, 1, 2].map(|axis| Some(indices[axis]).filter(|&it| it < level.size[axis])),
            )
        }
    }

    /// The level at which the longer of two steps, in normalised coordinates, spans one texel.
    pub(super) fn detail(
        &self,
        geometry: Geometry,
        direction: [f32; 3],
        steps: [[f32; 3]; 2],
    ) -> f32 {
        let squared = |mut step: [f32; 3]| {
            if geometry.is_cube {
                let (at, by) =
                    (turned(cube_face(direction), direction), turned(cube_face(direction), step));
                let scale = 0.5 / (at[2] * at[2]);
                step = [
                    (by[0] * at[2] - at[0] * by[2]) * scale,
                    (by[1] * at[2] - at[1] * by[2]) * scale,
                    0.0,
                ];
            }
            (0..3).map(|axis| (step[axis] * self.size[axis] as f32).powi(2)).sum::<f32>()
        };
        squared(steps[0]).max(squared(steps[1])).log2() / 2.0
    }

    /// # Safety
    /// The texels are valid.
    pub(super) unsafe fn sample(&self, lookup: &Lookup, detail: f32) -> [u32; 4] {
        let [bias, least, greatest] = self.detail;
        let detail = (detail + bias).min(greatest).max(least);
        let fixed = (detail.clamp(0.0, (self.levels - 1) as f32) * 256.0) as u32;
        let (number, upper) =
            if self.blends_levels { (fixed >> 8, fixed & 255) } else { ((fixed + 128) >> 8, 0) };
        let mut sum = [0.0; 4];
        for (number, share) in [(number, 256 - upper as i32), (number + 1, upper as i32)] {
            let level = self.level(number);
            let taps = [0, 1, 2].map(|axis| self.taps(&level, lookup, axis, self.blends_texels));
            for corner in (0..1 << lookup.axes).filter(|_| share > 0) {
                let sides = [corner & 1, corner >> 1 & 1, corner >> 2];
                // As on Hopper, the share is split along z, x and then y, and rounded each time.
                let split = |whole: i32, (axis, half): (usize, i32)| {
                    let second = (whole * taps[axis].weight + half) >> 8;
                    if sides[axis] == 1 { second } else { whole - second }
                };
                let weight =
                    [(2, 128), (0, 128), (1, 127 + sides[0] as i32)].into_iter().fold(share, split);
                // An infinite texel with no weight must not make the result NaN.
                if weight == 0 {
                    continue;
                }
                // SAFETY: the caller's promise, and taps are within their level.
                let texel = unsafe {
                    self.texel(&level, [0, 1, 2].map(|axis| taps[axis].indices[sides[axis]]))
                };
                if weight == 256 {
                    return texel;
                }
                sum.iter_mut().zip(texel).for_each(|(sum, bits)| {
                    *sum += f64::from(weight) / 256.0 * f64::from(f32::from_bits(bits))
                });
            }
        }
        sum.map(|value| (value as f32).to_bits())
    }

    /// One channel of the four texels that a linear filter would blend, anticlockwise from lower left.
    ///
    /// # Safety
    /// The texels are valid.
    pub(super) unsafe fn gather(&self, lookup: &Lookup, channel: usize) -> [u32; 4] {
        let level = self.level(0);
        let [x, y, z] = [0, 1, 2].map(|axis| self.taps(&level, lookup, axis, true).indices);
        // SAFETY: the caller's promise, and taps are within their level.
        [(0, 1), (1, 1), (1, 0), (0, 0)]
            .map(|(column, row)| unsafe { self.texel(&level, [x[column], y[row], z[0]]) }[channel])
    }
}
