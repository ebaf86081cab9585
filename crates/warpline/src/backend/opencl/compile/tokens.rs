//! Splits C source into tokens, and edits them without moving any line.

use std::ops::Range;

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a [u8],
    pub span: Range<usize>,
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Words, numbers, quoted literals and single other bytes. Any input is accepted.
pub(super) fn tokens(text: &[u8]) -> Vec<Token<'_>> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        let (length, is_token) = match rest {
            [b'\\', b'\n', ..] => (2, false),
            [b'/', b'/', ..] => (line_length(rest), false),
            [b'/', b'*', body @ ..] => {
                let end = body.windows(2).position(|pair| pair == b"*/");
                (end.map_or(rest.len(), |end| end + 4), false)
            }
            [b'"' | b'\'', ..] => (literal_length(rest), true),
            [first, ..] if is_word_byte(*first) => {
                (rest.iter().take_while(|&&byte| is_word_byte(byte)).count(), true)
            }
            _ => (1, !rest[0].is_ascii_whitespace()),
        };
        if is_token {
            found.push(Token { text: &rest[..length], span: at..at + length });
        }
        at += length;
    }
    found
}

/// The bytes up to the first line end that no backslash cancels.
fn line_length(text: &[u8]) -> usize {
    text.windows(2)
        .position(|pair| pair[1] == b'\n' && pair[0] != b'\\')
        .map_or(text.len(), |at| at + 1)
}

/// A literal that is never closed ends with its line, as in a skipped `#if`.
fn literal_length(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != b'\n' {
        if text[at] == text[0] {
            return at + 1;
        }
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    at.min(text.len())
}

/// Replacements of spans that do not overlap.
#[derive(Default)]
pub(super) struct Edits(Vec<(Range<usize>, Vec<u8>)>);

impl Edits {
    pub fn replace(&mut self, span: Range<usize>, with: impl Into<Vec<u8>>) {
        self.0.push((span, with.into()));
    }

    /// Overwrites a token with spaces, which keeps the columns in a log right.
    pub fn blank(&mut self, token: &Token<'_>) {
        self.replace(token.span.clone(), vec![b' '; token.text.len()]);
    }

    pub fn apply(mut self, text: &[u8]) -> Vec<u8> {
        self.0.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut edited, mut done) = (Vec::with_capacity(text.len()), 0);
        for (span, with) in self.0 {
            if span.start >= done {
                edited.extend(&text[done..span.start]);
                edited.extend(with);
                for _ in text[span.clone()].iter().filter(|&&byte| byte == b'\n') {
                    edited.extend(b"\\\n");
                }
                done = span.end;
            }
        }
        edited.extend(&text[done..]);
        edited
    }
}
