//! What a format's parser is asked for, and what it finds.

use std::borrow::Cow;
use std::path::Path;

use crate::dialect::Dialect;
use crate::error::{BadRow, Refusal};
use crate::value::{self, Unreadable};

/// The file that a [`Parser`](crate::Parser) reads.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// Its extension may give the format.
    pub name: &'a Path,
    /// Whether it is followed, so that no row can wait for its end.
    pub may_grow: bool,
}

/// Which fields a source needs.
#[derive(Clone, Debug)]
pub enum Wanted {
    /// These, in this order.
    Fields(Vec<String>),
    /// Every CSV column, under one of these names where it matches one.
    Columns(&'static [&'static str]),
    /// None: JSON lines are handed over whole.
    Lines,
}

/// What the start of some bytes holds. A length includes the line end.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    /// A row of this length.
    Row(usize),
    /// A row that may be the last, and so may hold totals: ask
    /// [`Parser::last_row`](crate::Parser::last_row).
    Last(usize),
    /// A blank row, a comment or a repeated header.
    Nothing(usize),
    /// A malformed row.
    Bad(usize, BadRow),
    /// A row after which no other can be trusted.
    Refused(Box<Refusal>),
    /// More bytes are needed to tell.
    Unfinished,
}

/// Where a field's value lies in its row, quotes left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) start: u32,
    pub(crate) end: u32,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Missing,
    Null,
    /// CSV without quotes, where surrounding spaces do not count.
    Bare,
    BareEscaped,
    /// The bytes are the value.
    Plain,
    CsvEscaped,
    JsonEscaped,
    JsonNumber,
    JsonNested,
    /// Text from a format that has types, where `NA` and the empty text are values too.
    Text,
    Bytes,
    /// A date or a time from such a format, in RFC 3339.
    Time,
}

impl Cell {
    /// Rows are limited to 1 GiB, so their offsets fit.
    #[inline]
    pub(crate) fn new(start: usize, end: usize, kind: Kind) -> Self {
        Self { start: start as u32, end: end as u32, kind }
    }

    #[inline]
    pub(crate) fn of(self, row: &[u8]) -> &[u8] {
        let bytes = &row[self.start as usize..self.end as usize];
        if self.kind == Kind::Bare { value::trim(bytes) } else { bytes }
    }

    /// The value with its escapes undone.
    pub(crate) fn unescaped<'a>(
        self,
        row: &'a [u8],
        dialect: &Dialect,
    ) -> Result<Cow<'a, [u8]>, Unreadable> {
        let bytes = self.of(row);
        match self.kind {
            Kind::BareEscaped => Ok(dialect.unescape(value::trim(bytes), false).into()),
            Kind::CsvEscaped => Ok(dialect.unescape(bytes, true).into()),
            Kind::JsonEscaped => value::unescape_json(bytes).map(Cow::Owned),
            Kind::JsonNested => Err(Unreadable::new("is an object or a list, not a single value")),
            _ => Ok(bytes.into()),
        }
    }
}
