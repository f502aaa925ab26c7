//! Splits one CSV row into cells.
//!
//! A quote is special only at the start of a field, so `5" pipe` is plain text. `\n` and `\r`
//! each end a row, which makes the `\n` of `\r\n` a blank row.

use crate::cell::{Cell, Kind};
use crate::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Split {
    /// The row's length with its line end.
    pub(super) length: usize,
    /// Whether some field goes on after its closing quote.
    pub(super) stray_text: bool,
}

/// Fills `cells` from the row that starts `bytes`, or gives `None` if the row does not end there.
#[inline]
pub(super) fn split(
    bytes: &[u8],
    separator: u8,
    is_last: bool,
    cells: &mut Vec<Cell>,
) -> Option<Split> {
    cells.clear();
    let (mut start, mut at) = (0, 0);
    while let Some(word) = word::load(bytes, at) {
        let stops = word::equal(word, b'"') | word::equal(word, b'\n') | word::equal(word, b'\r');
        let mut separators = word::equal(word, separator) & (stops.wrapping_sub(1) & !stops);
        while separators != 0 {
            let end = at + word::first(separators);
            keep(cells, Cell::new(start, end, Kind::Bare));
            start = end + 1;
            separators &= separators - 1;
        }
        if stops != 0 {
            let end = at + word::first(stops);
            if bytes[end] == b'"' {
                break;
            }
            keep(cells, Cell::new(start, end, Kind::Bare));
            return Some(Split { length: past_line_end(bytes, end), stray_text: false });
        }
        at += 8;
    }
    split_from(start, bytes, separator, is_last, cells)
}

/// The most columns. Further cells are not kept, so that a row of separators takes little memory.
pub(super) const MAX_COLUMNS: usize = 100_000;

#[inline]
fn keep(cells: &mut Vec<Cell>, cell: Cell) {
    if cells.len() <= MAX_COLUMNS {
        cells.push(cell);
    }
}

fn split_from(
    mut start: usize,
    bytes: &[u8],
    separator: u8,
    is_last: bool,
    cells: &mut Vec<Cell>,
) -> Option<Split> {
    let mut stray_text = false;
    loop {
        let opening = start + bytes[start..].iter().take_while(|&&byte| byte == b' ').count();
        let quoted = match bytes.get(opening) {
            Some(b'"') => Some(quoted(bytes, opening + 1)?),
            _ => None,
        };
        let rest = quoted.map_or(start, |cell| cell.end as usize + 1);
        let ends = |&byte: &u8| byte == separator || byte == b'\n' || byte == b'\r';
        let end = match bytes[rest..].iter().position(ends) {
            Some(length) => rest + length,
            None if is_last && !bytes.is_empty() => bytes.len(),
            None => return None,
        };
        stray_text |= quoted.is_some() && !bytes[rest..end].trim_ascii().is_empty();
        keep(cells, quoted.unwrap_or(Cell::new(start, end, Kind::Bare)));
        if bytes.get(end) != Some(&separator) {
            return Some(Split { length: past_line_end(bytes, end), stray_text });
        }
        start = end + 1;
    }
}

/// The cell whose text starts at `start`, just after its opening quote.
fn quoted(bytes: &[u8], start: usize) -> Option<Cell> {
    let (mut at, mut kind) = (start, Kind::Plain);
    loop {
        at += match word::load(bytes, at).map(|word| word::equal(word, b'"')) {
            Some(quotes) if quotes != 0 => word::first(quotes),
            _ => memchr::memchr(b'"', &bytes[at..])?,
        };
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(Cell::new(start, at, kind));
        }
        (at, kind) = (at + 2, Kind::CsvEscaped);
    }
}

#[inline]
fn past_line_end(bytes: &[u8], end: usize) -> usize {
    match bytes[end..] {
        [] => end,
        [b'\r', b'\n', ..] => end + 2,
        _ => end + 1,
    }
}
