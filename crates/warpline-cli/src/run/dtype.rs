//! Which arrays fit a pointer. Nothing is converted.

use warpline::{Scalar, TypeLayout};
use warpline_ops::DType;

use super::number::Type;

/// Each type that a .npy file can hold, with our name for it and NumPy's.
const NAMES: [(DType, &str, &str); 14] = [
    (DType::Bool, "bool", "bool"),
    (DType::I8, "i8", "int8"),
    (DType::I16, "i16", "int16"),
    (DType::I32, "i32", "int32"),
    (DType::I64, "i64", "int64"),
    (DType::U8, "u8", "uint8"),
    (DType::U16, "u16", "uint16"),
    (DType::U32, "u32", "uint32"),
    (DType::U64, "u64", "uint64"),
    (DType::F16, "f16", "float16"),
    (DType::F32, "f32", "float32"),
    (DType::F64, "f64", "float64"),
    (DType::ComplexF32, "c64", "complex64"),
    (DType::ComplexF64, "c128", "complex128"),
];

pub fn parse(text: &str) -> Result<DType, String> {
    let lower = text.to_ascii_lowercase();
    let found = NAMES.iter().find(|(_, ours, numpys)| lower == *ours || lower == *numpys);
    found.map(|(dtype, ..)| *dtype).ok_or_else(|| {
        format!("`{text}` is not one of the dtypes {}", NAMES.map(|(_, name, _)| name).join(", "))
    })
}

fn numpy_name(dtype: DType) -> &'static str {
    NAMES.iter().find(|(known, ..)| *known == dtype).map_or("", |(.., name)| name)
}

/// The dtypes that fit, the likeliest first, or `None` if the pointee is not made of numbers.
pub fn fitting(pointee: &TypeLayout) -> Option<&'static [DType]> {
    let (Type { scalar, width }, pairs) = (Type::of(pointee)?, pointee.lanes.is_multiple_of(2));
    Some(match (scalar, width) {
        (Scalar::Bool, _) => &[DType::Bool],
        (Scalar::I8, _) => &[DType::I8],
        (Scalar::I16, _) => &[DType::I16],
        (Scalar::I32, _) => &[DType::I32],
        (Scalar::I64, _) => &[DType::I64],
        // NumPy lacks the narrow floats, so they travel as their bits.
        (Scalar::U8 | Scalar::F8E4M3 | Scalar::F8E5M2, _) => &[DType::U8],
        (Scalar::U16 | Scalar::Bf16, _) => &[DType::U16],
        (Scalar::U32, _) => &[DType::U32],
        (Scalar::U64, _) => &[DType::U64],
        (Scalar::AnyInteger, 1) => &[DType::I8, DType::U8],
        (Scalar::AnyInteger, 2) => &[DType::I16, DType::U16],
        (Scalar::AnyInteger, 4) => &[DType::I32, DType::U32],
        (Scalar::AnyInteger, 8) => &[DType::I64, DType::U64],
        (Scalar::F16, _) => &[DType::F16],
        (Scalar::F32, _) if pairs => &[DType::F32, DType::ComplexF32],
        (Scalar::F64, _) if pairs => &[DType::F64, DType::ComplexF64],
        (Scalar::F32, _) => &[DType::F32],
        (Scalar::F64, _) => &[DType::F64],
        _ => return None,
    })
}

/// Checks that `bytes` of `dtype` are a whole number of `pointee`. `what` names the array.
pub fn check(what: &str, dtype: DType, bytes: usize, pointee: &TypeLayout) -> Result<(), String> {
    if let Some(&[wanted, ..]) = fitting(pointee).filter(|fitting| !fitting.contains(&dtype)) {
        let (found, name) = (numpy_name(dtype), numpy_name(wanted));
        let advice = match pointee.scalar {
            Some(Scalar::Bf16 | Scalar::F8E4M3 | Scalar::F8E5M2) => {
                format!("NumPy lacks its type, so pass the bits, as from `view('{name}')`")
            }
            _ => format!("NumPy converts an array with `astype('{name}')`"),
        };
        return Err(format!(
            "wrong dtype: it takes {wanted} ({name}), but {what} holds {dtype} ({found}). {advice}"
        ));
    }
    if !bytes.is_multiple_of(pointee.size) {
        let (size, len) = (pointee.size, bytes / dtype.byte_len());
        return Err(format!(
            "each of its elements has {size} bytes, but the {len} numbers of {what} have {bytes}, \
             which is no multiple of that"
        ));
    }
    Ok(())
}
