//! Reads a file's rows as a source does. They are the same however the bytes arrive, and a worker that
//! skips into the file finds the same rows there.

use std::io::Cursor;

use holdpoint_formats::{Found, Origin, Parser, ReadOptions, Row, Wanted, without_line_end};

use super::ok;

/// Where a row starts, its length without the line end, and what it holds or why it is bad.
pub(super) type Read<T> = (usize, usize, Result<T, String>);

pub(super) struct File<'a> {
    pub(super) text: &'a [u8],
    pub(super) wanted: Wanted,
    pub(super) options: ReadOptions,
}

impl File<'_> {
    /// Also reads it in pieces of `step` bytes, and from the first row at or after that many bytes.
    pub(super) fn rows<T: PartialEq + std::fmt::Debug>(
        &self,
        step: u8,
        convert: impl Fn(&Row<'_>) -> T,
    ) -> Option<Vec<Read<T>>> {
        let (mut parser, step) = (self.parser()?, usize::from(step) + 1);
        let first_row = parser.first_row;
        let whole = self.read(self.parser()?, first_row, self.text.len(), &convert);
        assert_eq!(self.read(self.parser()?, first_row, step, &convert), whole, "in pieces");

        let start = first_row + parser.skip(&self.text[first_row..], step, true);
        let (all, is_refused) = whole;
        if !is_refused {
            let later = &all[all.partition_point(|row| row.0 < first_row + step)..];
            assert_eq!(self.read(parser, start, self.text.len(), &convert).0, later, "skipping");
        }
        Some(all).filter(|all| !all.is_empty())
    }

    fn parser(&self) -> Option<Parser> {
        let origin = Origin { name: "input".as_ref(), may_grow: false };
        let parser = Parser::for_file(self.text, true, origin, &self.wanted, &self.options);
        parser.ok()?
    }

    /// The rows from `at` on, and whether the rest of the file is refused.
    fn read<T>(
        &self,
        mut parser: Parser,
        mut at: usize,
        step: usize,
        convert: impl Fn(&Row<'_>) -> T,
    ) -> (Vec<Read<T>>, bool) {
        let (mut rows, mut end) = (Vec::new(), self.text.len().min(at + step));
        loop {
            let (bytes, is_last) = (&self.text[at..end], end == self.text.len());
            let mut found = parser.next(bytes, is_last);
            if let Found::Last(length) = found {
                let (place, again) = ((at as u64, is_last), Cursor::new(self.text.to_vec()));
                let Some(settled) = ok(parser.last_row(&bytes[..length], place, again)) else {
                    return (rows, true);
                };
                found = settled;
            }
            let (length, row) = match found {
                Found::Unfinished if !is_last => {
                    // A long row at least doubles, as in a source.
                    end = self.text.len().min(end + step.max(bytes.len()));
                    continue;
                }
                Found::Unfinished if bytes.is_empty() => return (rows, false),
                Found::Unfinished => {
                    parser.open_quote(bytes);
                    return (rows, true);
                }
                Found::Refused(_) => return (rows, true),
                Found::Nothing(length) => (length, None),
                Found::Bad(length, bad) => (length, Some(Err(bad.to_string()))),
                Found::Row(length) | Found::Last(length) => {
                    (length, Some(Ok(convert(&parser.row(&bytes[..length])))))
                }
            };
            assert!(length > 0, "a row without bytes would be read for ever");
            rows.extend(row.map(|row| (at, without_line_end(&bytes[..length]).len(), row)));
            at += length;
        }
    }
}
