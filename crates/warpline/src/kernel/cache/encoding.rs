//! The bytes of a cache entry. Every stored type is listed here, and a new field or variant does
//! not compile until it is. Users also keep files that hold a [`Binary`], so its layout can gain
//! variants, but any other change needs a new version of those files' formats.

use std::path::PathBuf;

use super::dependencies::{Dependencies, Stamp};
use crate::backend::{Binary, Entry};
use crate::{ArrayShape, Parameter, ParameterKind, Scalar, Signature, TypeLayout};

/// Lists the fields of structs.
macro_rules! structs {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Encode for $name {
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$field.encode(out);)*
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Encode::decode(bytes)?),* })
            }
        }
    )*};
}

/// Lists the variants of enums, each with a number of its own.
macro_rules! enums {
    ($($name:ident {
        $($tag:literal $variant:ident $(($inner:ident))? $({ $($field:ident),* })?,)*
    })*) => {$(
        impl Encode for $name {
            fn encode(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => {
                        out.push($tag);
                        $($inner.encode(out);)?
                        $($($field.encode(out);)*)?
                    }
                )*}
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                match u8::decode(bytes)? {
                    $($tag => {
                        $(let $inner = Encode::decode(bytes)?;)?
                        $($(let $field = Encode::decode(bytes)?;)*)?
                        Some(Self::$variant $(($inner))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

structs! {
    Dependencies { headers, namesakes }
    Stamp { bytes, modified, changed }
    Binary { image, entries, log, includes }
    Entry { symbol, signature }
    Signature { name, parameters }
    Parameter { name, type_name, kind }
    TypeLayout { size, align, scalar, lanes }
}

enums! {
    ParameterKind {
        0 Value(layout),
        1 Pointer { pointee, writable },
        2 Local,
        3 Untyped { size },
        4 Unsupported,
        5 Image { shape, buffer, writable },
        6 Sampler,
    }
    ArrayShape {
        0 D1, 1 D2, 2 D3, 3 LayeredD1, 4 LayeredD2, 5 Cubemap, 6 LayeredCubemap,
    }
    Scalar {
        0 Bool, 1 I8, 2 I16, 3 I32, 4 I64, 5 U8, 6 U16, 7 U32, 8 U64, 9 AnyInteger,
        10 F8E4M3, 11 F8E5M2, 12 F16, 13 Bf16, 14 F32, 15 F64,
    }
}

/// A value that can be appended to bytes, and taken off their front.
pub(crate) trait Encode: Sized {
    fn encode(&self, out: &mut Vec<u8>);

    fn decode(bytes: &mut &[u8]) -> Option<Self>;

    fn encode_all(items: &[Self], out: &mut Vec<u8>) {
        items.len().encode(out);
        items.iter().for_each(|item| item.encode(out));
    }

    fn decode_all(bytes: &mut &[u8]) -> Option<Vec<Self>> {
        (0..usize::decode(bytes)?).map(|_| Self::decode(bytes)).collect()
    }
}

impl Encode for u8 {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off_first().copied()
    }

    fn encode_all(items: &[Self], out: &mut Vec<u8>) {
        items.len().encode(out);
        out.extend_from_slice(items);
    }

    fn decode_all(bytes: &mut &[u8]) -> Option<Vec<Self>> {
        let len = usize::decode(bytes)?;
        Some(bytes.split_off(..len)?.to_vec())
    }
}

impl Encode for u64 {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
    }
}

impl Encode for usize {
    fn encode(&self, out: &mut Vec<u8>) {
        (*self as u64).encode(out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        u64::decode(bytes)?.try_into().ok()
    }
}

impl Encode for bool {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Some(u8::decode(bytes)? != 0)
    }
}

impl Encode for String {
    fn encode(&self, out: &mut Vec<u8>) {
        u8::encode_all(self.as_bytes(), out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(u8::decode_all(bytes)?).ok()
    }
}

/// A path that is not Unicode does not decode, which makes its entry a miss.
impl Encode for PathBuf {
    fn encode(&self, out: &mut Vec<u8>) {
        u8::encode_all(self.as_os_str().as_encoded_bytes(), out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        String::decode(bytes).map(Self::from)
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode_all(self, out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        T::decode_all(bytes)
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.is_some().encode(out);
        self.iter().for_each(|value| value.encode(out));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if bool::decode(bytes)? { T::decode(bytes).map(Some) } else { Some(None) }
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
        self.1.encode(out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::decode(bytes)?, B::decode(bytes)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_that_users_have_stored_still_decodes() {
        let number = |value: u64| value.to_le_bytes().to_vec();
        let text = |text: &str| [number(text.len() as u64), text.into()].concat();
        let float = [number(4), number(4), vec![1, 14], number(1)].concat();
        let stored = [
            [text("image"), number(1), text("symbol"), text("f"), number(3)].concat(),
            [vec![1], text("a"), text("float"), vec![0], float.clone()].concat(),
            [vec![0], text("float*"), vec![1, 1], float, vec![1]].concat(),
            [vec![0], text("b64"), vec![3], number(8), text("log"), vec![0]].concat(),
        ];
        let float = TypeLayout::numbers(Scalar::F32, 1, 4, 4);
        let parameters = [
            (Some("a"), "float", ParameterKind::Value(float)),
            (None, "float*", ParameterKind::Pointer { pointee: Some(float), writable: true }),
            (None, "b64", ParameterKind::Untyped { size: 8 }),
        ]
        .map(|(name, type_name, kind)| Parameter {
            name: name.map(String::from),
            type_name: type_name.into(),
            kind,
        });
        let signature = Signature { name: "f".into(), parameters: parameters.into() };
        let entries = vec![Entry { symbol: "symbol".into(), signature }];
        let expected =
            Binary { image: b"image".into(), entries, log: "log".into(), includes: None };
        assert_eq!(Binary::decode(&mut &stored.concat()[..]), Some(expected));
    }
}
