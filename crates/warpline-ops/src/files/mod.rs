//! Tensor files. Memory is taken only for bytes that a file really has, and a save replaces a file
//! whole or not at all.

#[cfg(feature = "safetensors")]
mod format;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "safetensors")]
mod reader;
#[cfg(feature = "safetensors")]
pub mod safetensors;
mod save;
#[cfg(feature = "safetensors")]
mod shards;

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use save::save;
use warpline::{Error, Result};

use crate::error::{bail, error};
use crate::{DType, UntypedTensor};

fn io_error(cause: io::Error) -> Error {
    error!(Io, "{cause}")
}

/// How much of a file's start [`recognise`] needs.
const START_BYTES: u64 = 32;

/// A file or pipe that is read from start to end.
struct Input<R> {
    reader: R,
    /// How many bytes remain, if that is known.
    left: Option<u64>,
}

impl<R: Read> Input<R> {
    /// The next `len` bytes, which messages call `what`.
    fn take(&mut self, len: u128, what: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.left.is_some() {
            self.expect(len, what)?;
            (bytes.try_reserve_exact(len.try_into().unwrap_or(usize::MAX)))
                .map_err(|_| error!(OutOfMemory, "no room for the {len} bytes of {what}"))?;
        }
        let mut part = self.reader.by_ref().take(len.try_into().unwrap_or(u64::MAX));
        let found = part.read_to_end(&mut bytes).map_err(io_error)? as u64;
        self.left = self.left.map(|left| left - found);
        check_present(len, found, what).map(|()| bytes)
    }

    /// The next bytes, up to `len` of them.
    fn take_at_most(&mut self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let found = self.reader.by_ref().take(len).read_to_end(&mut bytes).map_err(io_error)?;
        self.left = self.left.map(|left| left.saturating_sub(found as u64));
        Ok(bytes)
    }

    /// Refuses a file that is known to have fewer than `len` bytes left.
    fn expect(&self, len: u128, what: &str) -> Result<()> {
        self.left.map_or(Ok(()), |left| check_present(len, left, what))
    }
}

fn check_present(len: u128, found: u64, what: &str) -> Result<()> {
    if len > found.into() {
        bail!(InvalidInput, "the file is cut short: {what} needs {len} bytes, but {found} remain");
    }
    Ok(())
}

fn load<T>(path: &Path, read: impl FnOnce(Input<File>) -> Result<T>) -> Result<T> {
    let opened = File::open(path).map_err(io_error).and_then(|reader| {
        let left = reader.metadata().ok().filter(fs::Metadata::is_file).map(|file| file.len());
        read(Input { reader, left })
    });
    opened.map_err(|error| error.about(path.display()))
}

/// What a file that starts so is, and what to do about it, if it is often taken for a tensor file.
fn recognise(start: &[u8]) -> Option<&'static str> {
    const KINDS: [(&[u8], &str); 7] = [
        (
            b"version https://git-lfs",
            "a Git LFS pointer, which stands in for the real file: fetch that with `git lfs pull`",
        ),
        (
            b"PK\x03\x04",
            "a zip archive, such as a PyTorch checkpoint or a .npz: save its tensors with \
             `safetensors.torch.save_file`, or each array with `np.save`",
        ),
        (
            b"\x80\x02\x8a\x0a",
            "a PyTorch checkpoint in pickle format: save its tensors with \
             `safetensors.torch.save_file`",
        ),
        (b"\x93NUMPY", "a .npy file: read it with `npy::load`"),
        (b"\x89HDF", "an HDF5 file: convert it first"),
        (b"GGUF", "a GGUF file: convert it first"),
        (b"\x1f\x8b", "compressed with gzip: unpack it first"),
    ];
    KINDS.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| *kind)
}

/// Reverses the bytes of each number, if a file's byte order is not the host's.
fn convert_byte_order(bytes: &mut [u8], dtype: DType, big_endian: bool) {
    if big_endian != cfg!(target_endian = "big") {
        let parts = if matches!(dtype, DType::ComplexF32 | DType::ComplexF64) { 2 } else { 1 };
        bytes.chunks_exact_mut(dtype.byte_len() / parts).for_each(<[u8]>::reverse);
    }
}

fn little_endian_bytes(tensor: &UntypedTensor) -> Cow<'_, [u8]> {
    let mut bytes = Cow::from(tensor.as_bytes());
    if cfg!(target_endian = "big") {
        convert_byte_order(bytes.to_mut(), tensor.dtype(), false);
    }
    bytes
}
