//! Tensor files. Memory is taken only for bytes that a file really has, and a save replaces a file
//! whole or not at all.

#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "safetensors")]
pub mod safetensors;

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use warpline::{Error, Result};

use crate::error::{bail, error};
use crate::{DType, UntypedTensor};

fn io_error(cause: io::Error) -> Error {
    error!(Io, "{cause}")
}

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

/// Writes beside the file and then renames. Links are followed and permissions kept.
fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let buffered = |file: &File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer)?;
        writer.flush().map_err(io_error)
    };
    let replace = || {
        let old = match File::options().write(true).open(path) {
            Ok(file) => match file.metadata().map_err(io_error)? {
                old if old.is_file() => Some(old),
                _ => return buffered(&file),
            },
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(io_error(cause)),
        };
        let path = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(io_error)?;
        let new = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))
            .map_err(|cause| error!(Io, "its folder takes no new file: {}", cause.kind()))?;
        buffered(new.as_file())?;
        old.map_or(Ok(()), |old| new.as_file().set_permissions(old.permissions()))
            .and_then(|()| new.as_file().sync_all())
            .and_then(|()| new.persist(&path).map(drop).map_err(|failure| failure.error))
            .map_err(io_error)
    };
    replace().map_err(|error| error.about(path.display()))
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
