//! Rows of separated values under a header.

mod header;
mod split;

use header::Header;
use split::split;

use crate::cell::{Cell, Found, Kind, Wanted};
use crate::error::{BadRow, Refusal};
use crate::lines::skip_lines;
use crate::value::{NumberEvidence, is_number};

#[derive(Debug)]
pub(crate) struct CsvParser {
    separator: u8,
    /// The header as it is written, by which a repeat of it is known.
    header: Vec<u8>,
    /// How many cells a row may have: more than the header has names only if the header ends in
    /// columns without a name.
    widths: std::ops::RangeInclusive<usize>,
    /// The column of each wanted field.
    columns: Vec<usize>,
    all: Vec<Cell>,
}

impl CsvParser {
    /// The parser, its fields' names, and where the header ends.
    pub(crate) fn new(
        text: &[u8],
        is_whole: bool,
        wanted: &Wanted,
    ) -> Result<Option<(Self, Vec<String>, usize)>, Refusal> {
        let Some(header) = Header::find(text, is_whole, wanted)? else { return Ok(None) };
        let column_of = |name: &str| match header.columns_of(name)[..] {
            [first, second, ..] => Err(Refusal::new(format!(
                "columns {} and {} are both called {name:?}",
                first + 1,
                second + 1
            ))),
            ref columns => Ok(columns.first().copied()),
        };
        let (mut names, mut columns) = (header.names.clone(), Vec::new());
        match wanted {
            Wanted::Fields(fields) => {
                names.clone_from(fields);
                for name in fields {
                    columns.extend(column_of(name)?);
                }
            }
            Wanted::Columns(fields) => {
                columns.extend(0..names.len());
                for &name in *fields {
                    // A column that has one field's exact name is not also another's.
                    if let Some(column) = column_of(name)?
                        && !fields.contains(&names[column].as_str())
                    {
                        name.clone_into(&mut names[column]);
                    }
                }
            }
            Wanted::Lines => return Err(Refusal::new("it is CSV, and the job reads JSON Lines")),
        }
        let parser = Self {
            separator: header.separator,
            header: text[header.start..header.end].trim_ascii_end().to_vec(),
            widths: header.names.len()..=header.width,
            columns,
            all: Vec::new(),
        };
        Ok(Some((parser, names, header.end)))
    }

    #[inline]
    pub(crate) fn next(&mut self, bytes: &[u8], is_last: bool, cells: &mut [Cell]) -> Found {
        let Some(found) = split(bytes, self.separator, is_last, &mut self.all) else {
            return Found::Unfinished;
        };
        let row = &bytes[..found.length];
        let is_empty = |cell: &Cell| cell.of(row).is_empty();
        // A row that is just `""` is how a lone empty value is written.
        if self.all.iter().all(is_empty) && (*self.widths.end() > 1 || !row.contains(&b'"')) {
            return Found::Nothing(row.len());
        }
        let unmarked = row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(row);
        if unmarked.trim_ascii_end() == self.header && *self.widths.start() > 1 {
            return Found::Nothing(row.len());
        }
        let bad = |cause: &str| Found::Bad(row.len(), BadRow::new(cause));
        if found.stray_text {
            return bad("a field goes on after its closing quote");
        }
        let (has, needs) = (self.all.len(), *self.widths.start());
        if !self.widths.contains(&has)
            && (has < needs || !self.all[*self.widths.end()..].iter().all(is_empty))
        {
            let fields = if has == 1 { "field" } else { "fields" };
            return bad(&format!("the row has {has} {fields}, and the header has {needs}"));
        }
        if self.looks_like_totals(row) {
            match bytes[row.len()..].iter().all(|&byte| self.is_filler(byte)) {
                true if is_last => return bad("the last row holds totals, not data"),
                true => return Found::Unfinished,
                false => {}
            }
        }
        for (cell, &column) in cells.iter_mut().zip(&self.columns) {
            *cell = self.all[column];
        }
        Found::Row(row.len())
    }

    fn is_filler(&self, byte: u8) -> bool {
        byte == self.separator || byte.is_ascii_whitespace()
    }

    /// A spreadsheet's totals have their label first, sums below numbers, and gaps below text.
    #[inline]
    fn looks_like_totals(&self, row: &[u8]) -> bool {
        let label = self.all[0].of(row);
        let is_label = |known: &&str| label.eq_ignore_ascii_case(known.as_bytes());
        let rest = self.all[1..*self.widths.start()].iter().map(|cell| cell.of(row));
        ["total", "totals", "total:", "grand total"].iter().any(is_label)
            && rest.clone().any(<[u8]>::is_empty)
            && rest.clone().any(|value| !value.is_empty())
            && rest.clone().all(|value| value.is_empty() || is_number(value))
    }

    /// See [`Parser::skip`](crate::Parser::skip). Only rows with a quote have to be split.
    pub(crate) fn skip(&mut self, bytes: &[u8], target: usize, is_last: bool) -> usize {
        let mut at = 0;
        while at < target.min(bytes.len()) {
            let rest = &bytes[at..];
            let lines = skip_lines(rest, target - at, is_last);
            let Some(quote) = memchr::memchr(b'"', &rest[..lines]) else { return at + lines };
            at += memchr::memrchr2(b'\n', b'\r', &rest[..quote]).map_or(0, |end| end + 1);
            // Rows with quotes come together, so look for the next only after one that has none.
            while at < target {
                let Some(found) = split(&bytes[at..], self.separator, is_last, &mut self.all)
                else {
                    return at;
                };
                at += found.length;
                if self.all.iter().all(|cell| cell.kind == Kind::Bare) {
                    break;
                }
            }
        }
        at
    }

    /// Whether the separator, or any column of `sample`, points to decimal commas.
    pub(crate) fn suggests_decimal_commas(&mut self, mut sample: &[u8]) -> bool {
        let mut evidence = NumberEvidence::default();
        while matches!(self.separator, b'\t' | b'|')
            && let Some(found) = split(sample, self.separator, false, &mut self.all)
        {
            self.all.iter().for_each(|cell| evidence.observe(cell.of(sample)));
            sample = &sample[found.length..];
        }
        self.separator == b';' || evidence.has_decimal_comma()
    }
}
