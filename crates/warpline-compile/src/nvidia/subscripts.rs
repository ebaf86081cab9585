//! Puts tests of array subscripts into a source, for checked mode.
//!
//! PTX knows the bounds of whole variables at best, so an overrun from one member of a struct into the
//! next would go unseen. Here `p->a[i]` becomes `p->a[__warpline_array<decltype(p->a)>::template at<0>(i)]`,
//! and the compiler finds out whether that is an array.

use std::collections::HashSet;

use crate::Source;
use crate::source::includes::Includes;
use crate::source::lexer::{Dialect, Kind, Token, code};

pub(super) const HEADER: &str = "warpline_subscripts.h";

/// What stands before a subscript is repeated in it, so it is kept short.
const MAX_PATH_TOKENS: usize = 48;

/// The source with its tests, unless it needs none.
pub(super) fn guarded(source: &Source) -> Option<Source> {
    let includes = Includes::scan(source, &[]);
    let mut arrays = HashSet::new();
    includes.files.iter().for_each(|file| note_arrays(&tokens(file.text.as_bytes()), &mut arrays));
    let mut edited = includes.with_headers_in_memory(source);
    let texts = edited.headers.iter_mut().map(|header| &mut header.1).chain([&mut edited.code]);
    let count: usize = texts.map(|text| guard(text, &arrays)).sum();
    edited.headers.push((HEADER.into(), include_bytes!("subscripts.h").into()));
    edited.options.push(format!("--pre-include={HEADER}"));
    (count > 0).then_some(edited)
}

/// Line ends count only where they end a directive.
fn tokens(text: &[u8]) -> Vec<Token<'_>> {
    let mut is_in_directive = false;
    let is_kept = |token: &Token<'_>| match token.kind {
        Kind::LineEnd => std::mem::take(&mut is_in_directive),
        kind => {
            is_in_directive |= kind == Kind::Directive;
            true
        }
    };
    code(text, Dialect::Cxx).filter(is_kept).collect()
}

fn is_any(token: &Token<'_>, words: &str) -> bool {
    words.split(' ').any(|word| token.is(word))
}

/// Whether an expression, and no declarator, can start after this token.
fn leads_to_value(token: &Token<'_>) -> bool {
    is_any(token, "return else do ( [ { ; = + - / % ! ~ < | ^ ? : )")
}

/// Adds the names that may be declared as arrays. Shared ones have bounds in PTX.
fn note_arrays(tokens: &[Token<'_>], arrays: &mut HashSet<Vec<u8>>) {
    for statement in tokens.split(|token| is_any(token, "; { }")) {
        if statement.iter().any(|token| token.is("__shared__")) {
            continue;
        }
        let mut depth = 0;
        for (index, token) in statement.iter().enumerate().skip(1) {
            let before = &statement[index - 1];
            depth += i32::from(is_any(before, "( [")) - i32::from(is_any(before, ") ]"));
            let is_declared = before.kind == Kind::Name
                || is_any(before, ", > *")
                    && !statement[..index].iter().rev().take(MAX_PATH_TOKENS).any(|it| it.is("="));
            if depth == 0
                && is_declared
                && !leads_to_value(before)
                && token.kind == Kind::Name
                && statement.get(index + 1).is_some_and(|it| it.is("["))
            {
                arrays.insert(token.text.to_vec());
            }
        }
    }
}

/// For each bracket that has a partner, its index.
fn partners(tokens: &[Token<'_>]) -> Vec<Option<usize>> {
    let (mut partners, mut open) = (vec![None; tokens.len()], Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        if is_any(token, "( [") {
            open.push(index);
        } else if is_any(token, ") ]")
            && let Some(start) = open.pop()
        {
            (partners[start], partners[index]) = (Some(index), Some(start));
        }
    }
    partners
}

/// For each token, whether a name there would be a value and not a declarator.
fn values(tokens: &[Token<'_>], partners: &[Option<usize>]) -> Vec<bool> {
    // Whether the statement has come to an expression, and how deep in brackets it is.
    let (mut is_in_value, mut depth, mut values) = (false, 0, vec![false]);
    for (index, token) in tokens.iter().enumerate() {
        depth += i32::from(is_any(token, "( [")) - i32::from(is_any(token, ") ]"));
        if is_any(token, "; { }") || token.kind == Kind::LineEnd || (token.is(",") && depth <= 0) {
            (is_in_value, depth) = (false, 0);
        } else if is_any(token, "= return if while") {
            is_in_value = true;
        }
        let after_subscript =
            partners.get(index + 2).copied().flatten().and_then(|it| tokens.get(it + 1..it + 3));
        values.push(match &*token.text {
            b"*" | b"&" | b">" | b"," => is_in_value,
            // What ends here may be an attribute, or a struct whose array follows.
            b")" => {
                is_in_value || partners[index].is_none_or(|it| it > 0 && tokens[it - 1].is("for"))
            }
            b"}" => after_subscript.is_some_and(|it| !is_any(&it[0], "; , [") && !it[1].is("{")),
            _ => leads_to_value(token),
        });
    }
    values
}

/// Where the expression starts that ends with the member's name at `end`, such as `rows[i].cells`.
fn start_of(tokens: &[Token<'_>], partners: &[Option<usize>], end: usize) -> Option<usize> {
    let mut start = end;
    while is_any(&tokens[start.checked_sub(1)?], ". ->") && end - start < MAX_PATH_TOKENS {
        start -= 1;
        loop {
            let before = &tokens[start.checked_sub(1)?];
            if before.kind == Kind::Name && !leads_to_value(before) {
                start -= 1;
                break;
            } else if !is_any(before, ") ]") {
                break;
            }
            start = partners[start - 1]?;
            // The condition of an `if` may stand before a bracket, and so may a cast.
            if tokens[start].is("(") && tokens[start.checked_sub(1)?].is(")") {
                break;
            }
        }
    }
    let before = &tokens[start.checked_sub(1)?];
    let is_cut = is_any(&tokens[start], ". -> [")
        || is_any(before, ". -> :: #")
        || (tokens[start].is("(") && before.is(">"));
    (start < end && !is_cut && end - start < MAX_PATH_TOKENS).then_some(start)
}

/// Edits the subscripts of these names, and tells how many there were. No line moves.
fn guard(text: &mut Vec<u8>, arrays: &HashSet<Vec<u8>>) -> usize {
    let tokens = tokens(text);
    let (partners, mut insertions) = (partners(&tokens), Vec::new());
    let values = values(&tokens, &partners);
    for (open, _) in tokens
        .iter()
        .enumerate()
        .skip(1)
        .filter(|(index, it)| it.is("[") && arrays.contains(&*tokens[index - 1].text))
    {
        let start =
            if values[open - 1] { Some(open - 1) } else { start_of(&tokens, &partners, open - 1) };
        let (Some(close), Some(start)) = (partners[open], start) else {
            continue;
        };
        let is_plain = |token: &Token<'_>| {
            !is_any(token, "{ #")
                && !matches!(token.kind, Kind::LineEnd | Kind::Directive | Kind::Raw)
        };
        if close <= open + 1
            || close - open > 8 * MAX_PATH_TOKENS
            || !tokens[start..close].iter().all(is_plain)
        {
            continue;
        }
        // Operators come a character at a time, so tokens that touch stay together.
        let mut path = Vec::new();
        for (index, token) in (start..).zip(&tokens[start..open]) {
            path.extend((tokens[index - 1].span.end != token.span.start).then_some(b' '));
            path.extend(&*token.text);
        }
        // The address just past the end is a sound one.
        let past =
            u8::from(tokens[start.saturating_sub(2)..start].iter().any(|token| token.is("&")));
        let opening = [
            b"__warpline_array<decltype(",
            &path[..],
            format!(")>::template at<{past}>((").as_bytes(),
        ]
        .concat();
        insertions
            .extend([(tokens[open].span.end, opening), (tokens[close].span.start, b"))".to_vec())]);
    }
    insertions.sort_by_key(|it| it.0);
    let (mut edited, mut done) = (Vec::with_capacity(text.len()), 0);
    for (at, insertion) in &insertions {
        edited.extend([&text[done..*at], insertion].concat());
        done = *at;
    }
    edited.extend(&text[done..]);
    *text = edited;
    insertions.len() / 2
}
