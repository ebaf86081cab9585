//! Safetensors files, alone or as the shards of a model.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use warpline::Result;

use super::format::{CODES, GOES_ON, check_header_len, identify, known_type, missing, read_header};
pub use super::reader::Reader;
use super::shards::{self, Shard};
use super::{Input, convert_byte_order, io_error, little_endian_bytes};
use crate::error::{bail, error};
use crate::{HasDType, SharedTensor, UntypedTensor};

/// What a safetensors file holds.
///
/// ```
/// use warpline_ops::SharedTensor;
/// use warpline_ops::safetensors::{self, Contents};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let mut contents = Contents::default();
/// contents.insert("bias", &SharedTensor::from_slice([2], &[0.5f32, 2.0])?)?;
/// safetensors::save(&path, &contents)?;
/// assert_eq!(safetensors::load(&path)?.tensor::<f32>("bias")?.to_vec()?, [0.5, 2.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// The tensors, by name.
    pub tensors: BTreeMap<String, UntypedTensor>,
    /// The tensors whose elements have no [`DType`](crate::DType), by name. A save writes those whose names
    /// [`tensors`](Self::tensors) lacks.
    pub opaque: BTreeMap<String, OpaqueTensor>,
    /// Free text, by key.
    pub metadata: BTreeMap<String, String>,
}

/// A tensor of a type that warpline lacks, such as `F4` or `F8_E8M0`, as its file holds it.
#[derive(Clone, PartialEq, Eq)]
pub struct OpaqueTensor {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl OpaqueTensor {
    /// The format's name for the type of its elements.
    pub fn type_name(&self) -> String {
        self.dtype.to_string()
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes of its elements, which may be packed several to a byte.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for OpaqueTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OpaqueTensor({:?} of {})", self.shape, self.dtype)
    }
}

impl Contents {
    /// A copy of one tensor.
    ///
    /// # Errors
    /// If there is none of that name, or its elements are of another type.
    pub fn tensor<T: HasDType>(&self, name: &str) -> Result<SharedTensor<T>> {
        let Some(tensor) = self.tensors.get(name) else {
            if let Some(OpaqueTensor { dtype, .. }) = self.opaque.get(name) {
                bail!(
                    Unsupported,
                    "`{name}` is of {dtype}, which warpline lacks: its bytes are in `opaque`"
                );
            }
            return Err(missing(name, &self.tensors));
        };
        tensor.to_tensor().map_err(|error| error.about(format_args!("`{name}`")))
    }

    /// Adds a copy of a tensor, in place of any other of that name.
    ///
    /// # Errors
    /// As [`SharedTensor::to_vec`].
    pub fn insert<T: HasDType>(
        &mut self,
        name: impl Into<String>,
        tensor: &SharedTensor<T>,
    ) -> Result<()> {
        let (name, tensor) = (name.into(), UntypedTensor::from_tensor(tensor)?);
        self.opaque.remove(&name);
        self.tensors.insert(name, tensor);
        Ok(())
    }
}

/// Reads a file. Given a sharded model's index, such as `model.safetensors.index.json`, it reads
/// all the shards that this names. To read one tensor at a time, use a [`Reader`].
///
/// # Errors
/// If a file cannot be read, is of another kind, or is damaged or cut short.
pub fn load(path: impl AsRef<Path>) -> Result<Contents> {
    let path = path.as_ref();
    super::load(path, |input| read_contents(input, path.parent()))
}

/// As [`load`], from a reader, which is read to its end. It cannot be an index.
///
/// # Errors
/// As [`load`].
pub fn read(reader: impl Read) -> Result<Contents> {
    read_contents(Input { reader, left: None }, None)
}

/// Writes a file. If that fails, a file that was there is as it was.
///
/// # Errors
/// If it cannot be written, or the format has no room for a type or a name.
pub fn save(path: impl AsRef<Path>, contents: &Contents) -> Result<()> {
    super::save(path.as_ref(), |writer| write(writer, contents))
}

/// As [`save`], to a writer.
///
/// # Errors
/// As [`save`].
pub fn write(mut writer: impl Write, contents: &Contents) -> Result<()> {
    let mut tensors = Vec::new();
    for (name, tensor) in &contents.tensors {
        let Some(&(dtype, _)) = CODES.iter().find(|(_, known)| *known == tensor.dtype()) else {
            bail!(Unsupported, "`{name}` is of `{}`, which safetensors lacks", tensor.dtype());
        };
        tensors.push((name, dtype, tensor.shape(), little_endian_bytes(tensor)));
    }
    let opaque = contents.opaque.iter().filter(|(name, _)| !contents.tensors.contains_key(*name));
    tensors.extend(opaque.map(|(name, it)| (name, it.dtype, it.shape(), it.as_bytes().into())));
    // With the widest first, every tensor is aligned for a reader that maps the file.
    tensors.sort_by_key(|(_, dtype, ..)| std::cmp::Reverse(dtype.bitsize()));
    let (mut entries, mut end) = (Vec::new(), 0);
    for &(name, dtype, shape, ref bytes) in &tensors {
        if name == "__metadata__" {
            bail!(InvalidInput, "safetensors reserves the name `{name}`");
        }
        let data_offsets = (end, end + bytes.len());
        end = data_offsets.1;
        entries.push((name.clone(), TensorInfo { dtype, shape: shape.into(), data_offsets }));
    }
    let metadata = Some(contents.metadata.clone()).filter(|metadata| !metadata.is_empty());
    let header = Metadata::new(metadata.map(|metadata| metadata.into_iter().collect()), entries);
    let header = header.map_err(|cause| error!(InvalidInput, "{cause}"))?;
    let mut header = serde_json::to_vec(&header).map_err(|cause| io_error(cause.into()))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let len = check_header_len(header.len() as u64)?.to_le_bytes();
    let data = tensors.into_iter().map(|(.., bytes)| bytes);
    let mut parts = [Cow::from(&len[..]), header.into()].into_iter().chain(data);
    parts.try_for_each(|part| writer.write_all(&part)).map_err(io_error)
}

impl Shard for Contents {
    fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name) || self.opaque.contains_key(name)
    }

    fn take_from(&mut self, other: Self, counts: impl Fn(&String) -> bool) {
        self.tensors.extend(other.tensors.into_iter().filter(|(name, _)| counts(name)));
        self.opaque.extend(other.opaque.into_iter().filter(|(name, _)| counts(name)));
        self.metadata.extend(other.metadata);
    }
}

/// The file may be an index only if the shards' `folder` is known.
fn read_contents(input: Input<impl Read>, folder: Option<&Path>) -> Result<Contents> {
    match identify(input, folder)? {
        (mut index, Some(folder)) => shards::load(&mut index, folder, load_shard),
        (input, None) => read_tensors(input),
    }
}

fn load_shard(path: &Path) -> Result<Contents> {
    super::load(path, |input| read_contents(input, None))
}

fn read_tensors(mut input: Input<impl Read>) -> Result<Contents> {
    let header = read_header(&mut input)?;
    let mut entries: Vec<_> = header.tensors().into_iter().collect();
    entries.sort_by_key(|(_, info)| info.data_offsets);
    let mut contents = Contents::default();
    contents.metadata.extend(header.metadata().clone().into_iter().flatten());
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in entries {
        let mut bytes = input.take((end - start) as u128, &format!("`{name}`"))?;
        let Some(dtype) = known_type(*dtype) else {
            contents
                .opaque
                .insert(name, OpaqueTensor { dtype: *dtype, shape: shape.clone(), bytes });
            continue;
        };
        convert_byte_order(&mut bytes, dtype, false);
        let tensor = UntypedTensor::new(dtype, shape, bytes).map_err(|error| error.about(&name))?;
        contents.tensors.insert(name, tensor);
    }
    if input.take(1, "").is_ok() {
        bail!(InvalidInput, "{GOES_ON}");
    }
    Ok(contents)
}
