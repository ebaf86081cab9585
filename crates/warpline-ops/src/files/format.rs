//! What both ways of reading a safetensors file share: its start, its header and its types.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use warpline::{Error, Result};

use super::{Input, START_BYTES, recognise};
use crate::DType;
use crate::error::{bail, error};

pub(super) const GOES_ON: &str = "the file goes on after its last tensor";

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(super) const CODES: [(Dtype, DType); 16] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::F8_E4M3, DType::F8E4M3),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::Bf16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::ComplexF32),
];

pub(super) fn known_type(code: Dtype) -> Option<DType> {
    CODES.iter().find(|(known, _)| *known == code).map(|&(_, dtype)| dtype)
}

/// The error for a name that `tensors` lacks.
pub(super) fn missing<T>(name: &str, tensors: &BTreeMap<String, T>) -> Error {
    let (count, some) = (tensors.len(), Vec::from_iter(tensors.keys().take(5)));
    error!(NotFound, "no tensor is named `{name}`; there are {count}, such as {some:?}")
}

pub(super) fn check_header_len(len: u64) -> Result<u64> {
    if len > MAX_HEADER_BYTES {
        bail!(InvalidInput, "a header of {len} bytes is past safetensors' {MAX_HEADER_BYTES}");
    }
    Ok(len)
}

/// Tells what a file is by its start, and gives all of it back. It may be an index only if the shards'
/// `folder` is known, and then that comes back too.
pub(super) fn identify(
    mut input: Input<impl Read>,
    folder: Option<&Path>,
) -> Result<(Input<impl Read>, Option<&Path>)> {
    let left = input.left;
    let start = input.take_at_most(START_BYTES)?;
    let input = Input { reader: Cursor::new(start.clone()).chain(input.reader), left };
    // A header's length has zeros in its high bytes, and the header is a JSON object.
    if matches!(start.get(4..), None | Some([] | [0, 0, 0, 0, b'{', ..])) {
        return Ok((input, None));
    }
    if let Some(kind) = recognise(&start) {
        bail!(InvalidInput, "this is not a safetensors file, but {kind}");
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&start);
    match (text.trim_start().chars().next().filter(|_| !text.contains('\0')), folder) {
        (Some('{'), Some(_)) => Ok((input, folder)),
        (Some('{'), None) => bail!(
            InvalidInput,
            "this is not a safetensors file, but JSON: if it is a sharded model's index, give its \
             path to `safetensors::load`"
        ),
        (Some('<'), _) => bail!(
            InvalidInput,
            "this is not a safetensors file, but a web page or other markup: download it again"
        ),
        (Some(_), _) if !text.contains(char::REPLACEMENT_CHARACTER) => bail!(
            InvalidInput,
            "this is not a safetensors file or a JSON index, but text that starts with {text:?}"
        ),
        _ => Ok((input, None)),
    }
}

/// Reads all that comes before the data.
pub(super) fn read_header(input: &mut Input<impl Read>) -> Result<Metadata> {
    let len = input.take(8, "the header's length")?;
    let len = len.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte));
    let len = check_header_len(len).map_err(|error| error.about("not a safetensors file"))?;
    // This also checks that the tensors follow each other, and that their shapes fit their sizes.
    let header: Metadata = serde_json::from_slice(&input.take(len.into(), "the header")?)
        .map_err(|cause| error!(InvalidInput, "the header is damaged: {cause}"))?;
    input.expect(header.data_len() as u128, "the data")?;
    Ok(header)
}
