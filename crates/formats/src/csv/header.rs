//! Finds a CSV file's delimiter and header, below any title.

use std::cmp::Reverse;

use super::split::MAX_COLUMNS;
use crate::cell::{Cell, Wanted};
use crate::dialect::{CsvOptions, Dialect, is_only_delimiters};
use crate::error::{Refusal, unknown_field};
use crate::lines::line;
use crate::value::{decode_text, is_number, places_of};
use crate::{Format, Setting};

/// The header is among this many rows that are not blank.
const MAX_ROWS: usize = 50;

/// One row near the top of a file, in one dialect.
#[derive(Clone, Debug)]
pub(super) struct Header {
    pub(super) dialect: Dialect,
    /// Without the empty ones at the end.
    pub(super) names: Vec<String>,
    /// How many cells it has, the empty ones at the end included.
    pub(super) width: usize,
    pub(super) start: usize,
    /// Equal to `start` if the user gave the names.
    pub(super) end: usize,
}

impl Header {
    /// `None` asks for more of the file; if `is_whole`, the file has only blank rows.
    pub(super) fn find(
        text: &[u8],
        is_whole: bool,
        wanted: &Wanted,
        options: &CsvOptions,
    ) -> Result<Option<Self>, Refusal> {
        let names: Vec<&str> = match wanted {
            Wanted::Fields(names) => names.iter().map(String::as_str).collect(),
            Wanted::Columns(names) => names.to_vec(),
            Wanted::Lines => Vec::new(),
        };
        let dialects = options.dialects()?;
        let skip = |at, _| Some(at + line(&text[at..], is_whole)?.1);
        let Some(start) = (0..options.skip_rows).try_fold(0, skip) else { return Ok(None) };
        let tables = Vec::from_iter(dialects.iter().map(|it| top_rows(text, start, it, is_whole)));
        if tables.iter().all(Vec::is_empty) {
            let (mut rest, mut cells) = (&text[start..], Vec::new());
            while let Some(split) = dialects[0].split(rest, true, &mut cells) {
                rest = &rest[split.length..];
            }
            return match is_whole && !rest.is_empty() {
                true => {
                    Err(Refusal::new("a quote in the header is never closed")
                        .without(Setting::Quote))
                }
                false => Ok(None),
            };
        }
        let header = match options.columns.is_empty() {
            true => Self::best(&tables, is_whole, &names),
            false => Self::given(&tables, &options.columns),
        };
        let Some(header) = header else { return Ok(None) };
        if header.width > MAX_COLUMNS {
            return Err(Refusal::new(format!("the header has more than {MAX_COLUMNS} columns")));
        }
        // A typed source may do without some of its fields.
        let is_needed = header.matches(&names) == 0 || matches!(wanted, Wanted::Fields(_));
        match names.iter().find(|name| header.columns_of(name).is_empty()) {
            Some(_) if Format::of_content(text) == Format::JsonLines && is_needed => {
                Err(Refusal::new("it is read as CSV, but holds JSON").without(Setting::Format))
            }
            Some(missing) if is_needed => {
                let setting = header.cure(&tables, &names);
                Err(Refusal { setting, ..Refusal::new(unknown_field(missing, &header.names)) })
            }
            _ => Ok(Some(header)),
        }
    }

    /// The row that is most like a header with these `names`, unless a later one may yet be.
    fn best(tables: &[Vec<Self>], is_whole: bool, names: &[&str]) -> Option<Self> {
        let candidates = tables.iter().flat_map(|rows| {
            let is_below_title =
                |&(place, row): &(usize, &Self)| rows[..place].iter().all(|it| it.is_title_of(row));
            rows.iter().enumerate().filter(is_below_title).map(|(place, row)| {
                let is_table = rows.get(place + 1).is_some_and(|next| row.fits(next));
                (row.matches(names), is_table && row.width > 1, row)
            })
        });
        let best = candidates.min_by_key(|&(matches, is_table, row)| {
            // A later row that has the names too is data, unless the earlier one is a lone title.
            let named = (matches > 0).then(|| (row.filled() == 1 && row.width != 2, row.start));
            (Reverse(matches), named, !is_table, !row.is_words(), Reverse(row.filled()), row.start)
        });
        let (matches, is_table, header) = best?;
        let is_settled = is_whole || is_table || tables[0].len() == MAX_ROWS;
        (is_settled || matches == names.len() && matches > 0).then(|| header.clone())
    }

    /// The user's names, in the dialect in which most rows have so many fields, below any remarks.
    fn given(tables: &[Vec<Self>], names: &[String]) -> Option<Self> {
        let fits = |row: &&Self| (row.names.len()..=row.width).contains(&names.len());
        // Of delimiters that fit alike, the comma is the likeliest to be part of the values.
        let rank = |rows: &&Vec<Self>| {
            let mut fitting = rows.iter().filter(fits);
            (fitting.clone().count(), fitting.any(|row| row.dialect.delimiter != b','))
        };
        let rows = tables.iter().min_by_key(|rows| Reverse(rank(rows)))?;
        let first = rows.iter().find(|row| fits(row) || !row.is_remark())?;
        Some(Self { names: names.to_vec(), width: names.len(), end: first.start, ..first.clone() })
    }

    /// The setting with which a header that lacks some of the `names` might have them.
    fn cure(&self, tables: &[Vec<Self>], names: &[&str]) -> Option<Setting> {
        let holds = |name: &&str| self.names.iter().any(|own| own.contains(name));
        if self.start == self.end {
            None
        } else if tables.iter().flatten().any(|row| row.matches(names) == names.len()) {
            Some(Setting::SkipRows)
        } else if names.iter().all(holds) && self.names.iter().any(|own| own.starts_with('\'')) {
            Some(Setting::Quote)
        } else if names.iter().all(holds) && self.width == 1 {
            Some(Setting::Delimiter)
        } else {
            (self.matches(names) == 0).then_some(Setting::Columns)
        }
    }

    /// Its names as a later row would spell them.
    pub(super) fn written(&self, text: &[u8]) -> Vec<Vec<u8>> {
        let (row, mut cells) = (&text[self.start..self.end], Vec::new());
        match self.dialect.split(row, true, &mut cells) {
            Some(_) => {
                cells[..self.names.len()].iter().map(|it| it.of(row).trim_ascii().into()).collect()
            }
            None => self.names.iter().map(|name| name.as_bytes().into()).collect(),
        }
    }

    fn matches(&self, names: &[&str]) -> usize {
        names.iter().filter(|name| !self.columns_of(name).is_empty()).count()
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

    fn is_remark(&self) -> bool {
        self.names[0].starts_with(['#', '`']) || self.names[0].starts_with("sep=")
    }

    /// Whether this row can stand above `header`. A real header cannot, or else a value that
    /// equals a misspelt field name would turn its row into the header.
    fn is_title_of(&self, header: &Self) -> bool {
        let is_sparse = self.filled() * 2 <= header.filled() || header.is_words();
        self.is_remark() && (!self.fits(header) || header.is_words())
            || self.filled() < header.filled() && is_sparse
            || self.width != header.width && header.is_words() && header.width > 1
    }
}

fn top_rows(text: &[u8], mut start: usize, dialect: &Dialect, is_whole: bool) -> Vec<Header> {
    let (mut rows, mut cells) = (Vec::new(), Vec::new());
    while rows.len() < MAX_ROWS
        && let Some(found) = dialect.split(&text[start..], is_whole, &mut cells)
    {
        let name = |cell: &Cell| {
            let bytes = cell.unescaped(&text[start..], dialect).unwrap_or_default();
            let name = decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
            name.trim().to_owned()
        };
        let mut names: Vec<String> = cells.iter().map(name).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let end = start + found.length;
        if !names.iter().all(|name| is_only_delimiters(name)) {
            rows.push(Header { dialect: dialect.clone(), names, width: cells.len(), start, end });
        }
        start = end;
    }
    rows
}
