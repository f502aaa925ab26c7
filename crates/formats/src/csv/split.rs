//! Splits one CSV row into cells.
//!
//! A quote is special only at the start of a field, so `5" pipe` is plain text. An escape is special
//! only before a quote, a delimiter, a line end or itself, so `C:\dir` and `\N` are too. `\n` and
//! `\r` each end a row, which makes the `\n` of `\r\n` a blank row.

use holdpoint_quick_json::word;

use crate::cell::{Cell, Kind};
use crate::dialect::Dialect;
use crate::lines::{END_OF_FILE, line, padding};

/// The most columns. Further cells are not kept, so that a row of delimiters takes little memory.
pub(super) const MAX_COLUMNS: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Split {
    /// The row's length with its line end.
    pub(super) length: usize,
    /// Whether some field goes on after its closing quote.
    pub(super) stray_text: bool,
    /// Whether it has a NUL, or a line feed inside quotes. What follows the row plays no part, since
    /// a buffer can end anywhere.
    pub(super) has_control: bool,
}

impl Dialect {
    /// Fills `cells` from the row that starts `bytes`, or gives `None` if the row does not end
    /// there. A comment has no cells.
    #[inline]
    pub(super) fn split(
        &self,
        bytes: &[u8],
        is_last: bool,
        cells: &mut Vec<Cell>,
    ) -> Option<Split> {
        cells.clear();
        // A line feed stops the search anyway, so it stands in for a character that is not set.
        let (quote, escape) = (self.quote.unwrap_or(b'\n'), self.escape.unwrap_or(b'\n'));
        let (mut start, mut at) = (0, 0);
        let first = *bytes.first()?;
        if first == 0xEF || self.comment.first() == Some(&first) {
            return self.split_from(0, bytes, is_last, cells);
        }
        while let Some(word) = word::load(bytes, at) {
            let mut delimiters = word::equal(word, self.delimiter);
            let controls = word::below(word, b' ') & !delimiters;
            let stops = controls | word::equal(word, quote) | word::equal(word, escape);
            delimiters &= stops.wrapping_sub(1) & !stops;
            while delimiters != 0 {
                let end = at + word::first(delimiters);
                keep(cells, Cell::new(start, end, Kind::Bare));
                start = end + 1;
                delimiters &= delimiters - 1;
            }
            if stops != 0 {
                let end = at + word::first(stops);
                if !matches!(bytes[end], b'\n' | b'\r') {
                    break;
                }
                keep(cells, Cell::new(start, end, Kind::Bare));
                return Some(Split { length: past_line_end(bytes, end), ..Split::default() });
            }
            at += 8;
        }
        self.split_from(start, bytes, is_last, cells)
    }

    fn split_from(
        &self,
        mut start: usize,
        bytes: &[u8],
        is_last: bool,
        cells: &mut Vec<Cell>,
    ) -> Option<Split> {
        let mut split = Split::default();
        if start == 0 {
            start = padding(bytes);
            if !self.comment.is_empty() && bytes[start..].starts_with(&self.comment) {
                return line(bytes, is_last).map(|(_, length)| Split { length, ..split });
            }
        }
        loop {
            let is_space = |&&byte: &&u8| byte == b' ' && byte != self.delimiter;
            let opening = start + bytes[start..].iter().take_while(is_space).count();
            let quoted = match self.quote {
                Some(quote) if bytes.get(opening) == Some(&quote) => {
                    Some(self.quoted(quote, bytes, opening + 1, &mut split)?)
                }
                _ => None,
            };
            let bare = self.bare(bytes, quoted.map_or(start, |cell| cell.end as usize + 1));
            let (end, mut rest) = (bare.end as usize, bare);
            if end == bytes.len() {
                is_last.then_some(())?;
                rest.end -= u32::from(rest.end > rest.start && bytes[end - 1] == END_OF_FILE);
            }
            split.stray_text |= quoted.is_some() && !rest.of(bytes).trim_ascii().is_empty();
            keep(cells, quoted.unwrap_or(rest));
            if bytes.get(end) != Some(&self.delimiter) {
                split.has_control |= memchr::memchr(0, &bytes[..end]).is_some();
                return Some(Split { length: past_line_end(bytes, end), ..split });
            }
            start = end + 1;
        }
    }

    /// The text from `start` up to a delimiter, a line end or the end of `bytes`.
    #[inline]
    fn bare(&self, bytes: &[u8], start: usize) -> Cell {
        let (mut at, mut kind) = (start, Kind::Bare);
        while let Some(&byte) = bytes.get(at)
            && !(byte == self.delimiter || byte == b'\n' || byte == b'\r')
        {
            if self.escape == Some(byte) && self.escapes(&bytes[at..]) {
                (at, kind) = (at + 1, Kind::BareEscaped);
            }
            at += 1;
        }
        Cell::new(start, at, kind)
    }

    /// The cell whose text starts at `start`, just after its opening quote.
    #[inline]
    fn quoted(&self, quote: u8, bytes: &[u8], start: usize, split: &mut Split) -> Option<Cell> {
        let (mut at, mut kind, escape) = (start, Kind::Plain, self.escape.unwrap_or(quote));
        let stops =
            |word| word::equal(word, quote) | word::equal(word, escape) | word::equal(word, b'\n');
        loop {
            at += match word::load(bytes, at).map(stops) {
                Some(stops) if stops != 0 => word::first(stops),
                _ => memchr::memchr3(quote, escape, b'\n', &bytes[at..])?,
            };
            let is_quote = bytes[at] == quote;
            if is_quote && bytes.get(at + 1) != Some(&quote) {
                return Some(Cell::new(start, at, kind));
            }
            split.has_control |= bytes[at] == b'\n';
            if is_quote || self.escapes(&bytes[at..]) {
                (at, kind) = (at + 1, Kind::CsvEscaped);
            }
            at += 1;
        }
    }
}

#[inline]
fn keep(cells: &mut Vec<Cell>, cell: Cell) {
    if cells.len() <= MAX_COLUMNS {
        cells.push(cell);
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
