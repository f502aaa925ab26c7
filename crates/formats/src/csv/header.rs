//! Finds a CSV file's separator and header, below any title.

use std::cmp::Reverse;

use super::split::{MAX_COLUMNS, split};
use crate::cell::Wanted;
use crate::error::{Refusal, unknown_field};
use crate::value::{decode_text, is_number, places_of};
use crate::{Format, Setting};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is among this many rows that are not blank.
const MAX_ROWS: usize = 50;

/// One row near the top of a file, under one separator.
#[derive(Clone, Debug)]
pub(super) struct Header {
    pub(super) separator: u8,
    /// Without the empty ones at the end.
    pub(super) names: Vec<String>,
    /// How many cells it has, the empty ones at the end included.
    pub(super) width: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Header {
    /// `None` asks for more of the file; if `is_whole`, the file has only blank rows.
    pub(super) fn find(
        text: &[u8],
        is_whole: bool,
        wanted: &Wanted,
    ) -> Result<Option<Self>, Refusal> {
        let names: Vec<&str> = match wanted {
            Wanted::Fields(names) => names.iter().map(String::as_str).collect(),
            Wanted::Columns(names) => names.to_vec(),
            Wanted::Lines => Vec::new(),
        };
        let tables = SEPARATORS.map(|separator| top_rows(text, separator, is_whole));
        let candidates = tables.iter().flat_map(|rows| {
            let is_below_title =
                |&(place, row): &(usize, &Self)| rows[..place].iter().all(|it| it.is_title_of(row));
            rows.iter().enumerate().filter(is_below_title).map(|(place, row)| {
                let matches = names.iter().filter(|name| !row.columns_of(name).is_empty()).count();
                let is_table = rows.get(place + 1).is_some_and(|next| row.fits(next));
                (matches, is_table && row.width > 1, row)
            })
        });
        let best = candidates.min_by_key(|&(matches, is_table, row)| {
            // A later row that has the names too is data, unless the earlier one is a lone title.
            let named = (matches > 0).then(|| (row.filled() == 1 && row.width != 2, row.start));
            (Reverse(matches), named, !is_table, !row.is_words(), Reverse(row.filled()), row.start)
        });
        let Some((matches, is_table, header)) = best else {
            let open_quote = is_whole && tables.iter().all(Vec::is_empty) && text.contains(&b'"');
            return match open_quote && split(text, b',', true, &mut Vec::new()).is_none() {
                true => Err(Refusal::new("a quote in the header is never closed")),
                false => Ok(None),
            };
        };
        let is_settled = is_whole || is_table || tables[0].len() == MAX_ROWS;
        if !is_settled && (matches < names.len() || names.is_empty()) {
            return Ok(None);
        }
        if header.width > MAX_COLUMNS {
            return Err(Refusal::new(format!("the header has more than {MAX_COLUMNS} columns")));
        }
        let missing = names.iter().find(|name| header.columns_of(name).is_empty());
        match missing {
            Some(missing) if matches == 0 || matches!(wanted, Wanted::Fields(_)) => {
                Err(match Format::of_content(text) {
                    Format::Csv => Refusal::new(unknown_field(missing, &header.names)),
                    Format::JsonLines => {
                        Refusal::new("it is read as CSV, but holds JSON").without(Setting::Format)
                    }
                })
            }
            _ => Ok(Some(header.clone())),
        }
    }

    /// The columns called `name`, or else those whose names differ only in case and spacing.
    pub(super) fn columns_of(&self, name: &str) -> Vec<usize> {
        places_of(name, &self.names)
    }

    fn filled(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    fn fits(&self, row: &Self) -> bool {
        row.width >= self.names.len() && row.names.len() <= self.width
    }

    fn is_words(&self) -> bool {
        self.names.iter().all(|name| !is_number(name.as_bytes()))
    }

    /// Whether this row can stand above `header`. A real header cannot, or else a value that
    /// equals a misspelt field name would turn its row into the header.
    fn is_title_of(&self, header: &Self) -> bool {
        let is_remark = self.names[0].starts_with(['#', '`']) || self.names[0].starts_with("sep=");
        let is_sparse = self.filled() * 2 <= header.filled() || header.is_words();
        is_remark && (!self.fits(header) || header.is_words())
            || self.filled() < header.filled() && is_sparse
            || self.width != header.width && header.is_words() && header.width > 1
    }
}

fn top_rows(text: &[u8], separator: u8, is_whole: bool) -> Vec<Header> {
    let (mut rows, mut cells, mut start) = (Vec::new(), Vec::new(), 0);
    while rows.len() < MAX_ROWS
        && let Some(found) = split(&text[start..], separator, is_whole, &mut cells)
    {
        let name = |cell: &crate::cell::Cell| {
            let bytes = cell.unescaped(&text[start..]).unwrap_or_default();
            let name = decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
            name.trim().to_owned()
        };
        let mut names: Vec<String> = cells.iter().map(name).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let end = start + found.length;
        if names.iter().any(|name| name.bytes().any(|byte| !SEPARATORS.contains(&byte))) {
            rows.push(Header { separator, names, width: cells.len(), start, end });
        }
        start = end;
    }
    rows
}
