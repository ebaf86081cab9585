//! Safetensors files of which only the headers are in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use safetensors::tensor::TensorInfo;
use warpline::Result;

use super::format::{GOES_ON, identify, known_type, missing, read_header};
use super::shards::{self, Shard};
use super::{Input, convert_byte_order, io_error};
use crate::UntypedTensor;
use crate::cache::lock;
use crate::error::{bail, error};

/// An open safetensors file or sharded model, from which tensors are read when they are asked for.
/// So a model need never be whole in the host's memory.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::safetensors::{self, Contents, Reader};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let mut contents = Contents::default();
/// contents.insert("weight", &SharedTensor::from_slice([3, 2], &[1, 2, 3, 4, 5, 6])?)?;
/// safetensors::save(&path, &contents)?;
///
/// let file = Reader::open(&path)?;
/// assert_eq!(file.shape("weight")?, [3, 2]);
/// assert_eq!(file.read_rows("weight", 1..3)?.to_tensor::<i32>()?.to_vec()?, [3, 4, 5, 6]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Default)]
pub struct Reader {
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    info: TensorInfo,
    data: Arc<Data>,
}

/// What follows the header of one file.
struct Data {
    path: PathBuf,
    file: Mutex<File>,
    start: u64,
}

impl Reader {
    /// Reads and checks a file's header, or those of all the shards that an index names.
    ///
    /// # Errors
    /// As [`load`](crate::safetensors::load), and if the file is a pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(path.as_ref(), path.as_ref().parent())
    }

    /// The file may be an index only if the shards' `folder` is known.
    fn open_in(path: &Path, folder: Option<&Path>) -> Result<Self> {
        super::load(path, |Input { reader: file, left }| {
            let Some(len) = left else {
                bail!(InvalidInput, "this is not a regular file, so it cannot be read in parts");
            };
            let mut input = match identify(Input { reader: &file, left }, folder)? {
                (mut index, Some(folder)) => {
                    return shards::load(&mut index, folder, |path| Self::open_in(path, None));
                }
                (input, None) => input,
            };
            let header = read_header(&mut input)?;
            if input.left != Some(header.data_len() as u64) {
                bail!(InvalidInput, "{GOES_ON}");
            }
            drop(input);
            let start = len - header.data_len() as u64;
            let data = Arc::new(Data { path: path.into(), file: file.into(), start });
            let entry = |info: &TensorInfo| Entry { info: info.clone(), data: data.clone() };
            let entries = header.tensors().into_iter().map(|(name, info)| (name, entry(info)));
            Ok(Self { entries: entries.collect() })
        })
    }

    /// The names of the tensors, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The size of each dimension of a tensor.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.entry(name)?.info.shape)
    }

    /// Reads one tensor.
    ///
    /// # Errors
    /// If there is none of that name, warpline lacks its type, or the file cannot be read.
    pub fn read(&self, name: &str) -> Result<UntypedTensor> {
        let entry = self.entry(name)?;
        entry.read(name, 0, &entry.info.shape)
    }

    /// Reads a part of a tensor: these indices of its first dimension.
    ///
    /// # Errors
    /// As [`read`](Self::read), and if it has no such rows.
    pub fn read_rows(&self, name: &str, rows: Range<usize>) -> Result<UntypedTensor> {
        let entry = self.entry(name)?;
        let TensorInfo { shape, data_offsets: (start, end), .. } = &entry.info;
        let Some(&all) = shape.first().filter(|&&all| rows.start <= rows.end && rows.end <= all)
        else {
            bail!(InvalidInput, "`{name}` has the shape {shape:?}, and so no rows {rows:?}");
        };
        let skipped = (end - start) / all.max(1) * rows.start;
        entry.read(name, skipped, &[&[rows.len()], &shape[1..]].concat())
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.get(name).ok_or_else(|| missing(name, &self.entries))
    }
}

impl Entry {
    /// The part of this shape that follows `skipped` bytes.
    fn read(&self, name: &str, skipped: usize, shape: &[usize]) -> Result<UntypedTensor> {
        let TensorInfo { dtype, data_offsets: (start, _), .. } = self.info;
        let dtype = known_type(dtype)
            .ok_or_else(|| error!(Unsupported, "`{name}` is of {dtype}, which warpline lacks"))?;
        let len = shape.iter().fold(dtype.byte_len(), |len, &side| len.saturating_mul(side));
        let mut file = lock(&self.data.file);
        let place = SeekFrom::Start(self.data.start + (start + skipped) as u64);
        let bytes = file.seek(place).map_err(io_error).and_then(|_| {
            Input { reader: &*file, left: Some(len as u64) }.take(len as u128, &format!("`{name}`"))
        });
        let mut bytes = bytes.map_err(|error| error.about(self.data.path.display()))?;
        convert_byte_order(&mut bytes, dtype, false);
        UntypedTensor::new(dtype, shape, bytes).map_err(|error| error.about(name))
    }
}

impl Shard for Reader {
    fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    fn take_from(&mut self, other: Self, counts: impl Fn(&String) -> bool) {
        self.entries.extend(other.entries.into_iter().filter(|(name, _)| counts(name)));
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader({} tensors)", self.entries.len())
    }
}
