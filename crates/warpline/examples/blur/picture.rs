//! Reading, drawing and writing pictures.

use std::io::Cursor;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, Limits, RgbImage};

use crate::Result;

/// A damaged header can ask for any amount of memory.
const MAX_BYTES: u64 = 8 << 30;

/// An upright image, and the ICC profile of its colours.
pub struct Picture {
    pub image: DynamicImage,
    pub profile: Option<Vec<u8>>,
}

pub fn read(path: &Path) -> Result<Picture> {
    let picture = std::fs::read(path).map_err(Into::into).and_then(|bytes| decode(&bytes));
    Ok(picture.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?)
}

pub fn decode(bytes: &[u8]) -> Result<Picture> {
    let format = match image::guess_format(bytes) {
        Ok(ImageFormat::Jpeg) if !is_whole_jpeg(bytes) => return Err("it is cut short".into()),
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => format,
        _ => return Err("it is neither a PNG nor a JPEG file".into()),
    };
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;

    // A CMYK profile does not describe the RGB that comes out of the decoder.
    let space: &[u8] = if decoder.color_type().has_color() { b"RGB " } else { b"GRAY" };
    let profile = decoder.icc_profile()?.filter(|profile| profile.get(16..20) == Some(space));
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(Picture { image, profile })
}

/// Whether the end-of-image marker is there. The decoder would fill what is missing with grey.
fn is_whole_jpeg(mut bytes: &[u8]) -> bool {
    loop {
        let skipped = match bytes {
            [0xff, 0xd9, ..] => return true,
            // A segment with a length, which may hold a thumbnail with its own end.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                2 + usize::from(u16::from_be_bytes([*high, *low]))
            }
            _ => 1,
        };
        let Some(rest) = bytes.get(skipped..) else { return false };
        bytes = rest;
    }
}

pub fn write(picture: &Picture, path: &Path) -> Result<()> {
    let mut bytes = Vec::new();
    let mut encoder = PngEncoder::new(&mut bytes);
    if let Some(profile) = &picture.profile {
        encoder.set_icc_profile(profile.clone())?;
    }
    picture.image.write_with_encoder(encoder)?;
    Ok(std::fs::write(path, bytes)
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?)
}

/// Rings that get finer towards the edges, where a blur wipes them out.
pub fn draw() -> Picture {
    let image = RgbImage::from_fn(1024, 768, |x, y| {
        let squared_radius = x.abs_diff(512).pow(2) + y.abs_diff(384).pow(2);
        let lit = squared_radius / 3000 % 2 == 0;
        if lit { [(x / 4) as u8, (y / 3) as u8, 230] } else { [15, 15, 35] }.into()
    });
    Picture { image: image.into(), profile: None }
}
