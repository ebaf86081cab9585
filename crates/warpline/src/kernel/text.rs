//! Brings source text to the one form that every compiler takes: UTF-8 with LF line ends and no
//! byte order mark. Line numbers do not change.

use std::borrow::Cow;

/// Text in the plain form. It is borrowed if it was in that form already.
pub(crate) fn clean(bytes: &[u8]) -> Cow<'_, str> {
    let text = decode(bytes);
    // C strings end in NUL, and files from DOS editors in Ctrl-Z.
    let trimmed = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    if trimmed.len() == text.len() && !text.contains('\r') {
        return text;
    }
    Cow::Owned(trimmed.replace("\r\n", "\n").replace('\r', "\n"))
}

/// How many lines end in a text.
pub(crate) fn lines(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte == b'\n').count()
}

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    // Without a mark, the zero bytes of two leading ASCII characters give the encoding away.
    match bytes {
        [0xff, 0xfe, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] => utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes),
        _ => std::str::from_utf8(bytes).map_or_else(|_| latin1_where_invalid(bytes), Cow::Borrowed),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Cow<'static, str> {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units).into()
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Cow<'static, str> {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

fn latin1_where_invalid(bytes: &[u8]) -> Cow<'static, str> {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(char::from));
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "// größe\n#define A \\\n  1\n";

    #[test]
    fn every_encoding_and_line_end_gives_the_same_text() {
        for line_end in ["\n", "\r\n", "\r"] {
            let text = PLAIN.replace('\n', line_end);
            let marked = format!("\u{feff}{text}");
            let mut variants: Vec<Vec<u8>> = vec![
                text.chars().map(|character| character as u8).collect(),
                format!("{text}\0").into(),
                format!("{text}\x1a").into(),
                marked.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
                marked.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
            ];
            for text in [&text, &marked] {
                variants.push(text.clone().into());
                variants.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
                variants.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
            }
            for bytes in variants {
                assert_eq!(clean(&bytes), PLAIN, "{bytes:?}");
            }
        }
    }

    #[test]
    fn plain_text_is_not_copied() {
        assert!(matches!(clean(PLAIN.as_bytes()), Cow::Borrowed(PLAIN)));
        assert!(matches!(clean(b""), Cow::Borrowed("")));
    }
}
