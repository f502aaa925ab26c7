//! Checks single JSON values against the grammar and finds their ends.

use holdpoint_quick_json::word;

use crate::cell::{Cell, Kind};
use crate::value::json_escape;

/// A value and the offset just after it, or the offset at which it stops being JSON.
pub(super) type Scanned = Result<(Cell, usize), usize>;

/// The string, number, `true`, `false` or `null` at `at`.
#[inline(always)]
pub(super) fn scalar(bytes: &[u8], at: usize) -> Scanned {
    match bytes.get(at) {
        Some(b'"') => string(bytes, at),
        Some(b'0'..=b'9' | b'-') => number(bytes, at),
        _ => keyword(bytes, at),
    }
}

fn keyword(bytes: &[u8], at: usize) -> Scanned {
    let (end, kind) = match bytes.get(at..).unwrap_or_default() {
        [b't', b'r', b'u', b'e', ..] => (at + 4, Kind::Plain),
        [b'f', b'a', b'l', b's', b'e', ..] => (at + 5, Kind::Plain),
        [b'n', b'u', b'l', b'l', ..] => (at + 4, Kind::Null),
        _ => return Err(at),
    };
    Ok((Cell::new(at, end, kind), end))
}

/// The string whose opening quote is at `quote`.
#[inline(always)]
pub(super) fn string(bytes: &[u8], quote: usize) -> Scanned {
    let (mut at, mut kind) = (quote + 1, Kind::Plain);
    loop {
        while let Some(word) = word::load(bytes, at) {
            let stops = word::equal(word, b'"') | word::equal(word, b'\\') | word::below(word, 32);
            at += word::first(stops);
            if stops != 0 {
                break;
            }
        }
        match bytes.get(at) {
            Some(b'"') => return Ok((Cell::new(quote + 1, at, kind), at + 1)),
            Some(b'\\') => {
                at += 1 + json_escape(&bytes[at + 1..]).ok_or(at)?.1;
                kind = Kind::JsonEscaped;
            }
            Some(32..) => at += 1,
            _ => return Err(at),
        }
    }
}

#[inline(always)]
fn number(bytes: &[u8], start: usize) -> Scanned {
    let first = start + usize::from(bytes[start] == b'-');
    let mut at = digits(bytes, first)?;
    if bytes[first] == b'0' && at > first + 1 {
        return Err(first + 1);
    }
    if bytes.get(at) == Some(&b'.') {
        at = digits(bytes, at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(bytes, at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok((Cell::new(start, at, Kind::JsonNumber), at))
}

/// The end of one or more digits.
#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Result<usize, usize> {
    let mut at = start;
    loop {
        let Some(word) = word::load(bytes, at) else {
            at += bytes.iter().skip(at).take_while(|byte| byte.is_ascii_digit()).count();
            break;
        };
        let others = word::not_digit(word);
        at += word::first(others);
        if others != 0 {
            break;
        }
    }
    if at == start { Err(at) } else { Ok(at) }
}
