//! Rows that own their bytes: those of a format with types, and those that cross between threads.

use std::sync::Arc;

use crate::cell::{Cell, Kind};
use crate::context::{Context, Evidence};
use crate::options::ReadOptions;
use crate::row::Row;

/// What a value is, in a format that has types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    /// No value.
    Null,
    /// UTF-8.
    Text,
    /// Anything.
    Bytes,
    /// Digits with a point as their mark, or `NaN` or `inf`.
    Number,
    /// A date or a time, in RFC 3339.
    Time,
    /// A list, a struct or a map, as JSON.
    Nested,
}

/// A list of rows with the same fields.
#[derive(Clone, Debug)]
pub struct Rows {
    context: Arc<Context>,
    bytes: Vec<u8>,
    cells: Vec<Cell>,
    /// Where each row ends in `bytes`.
    ends: Vec<usize>,
    /// Where the row that is being added starts.
    start: usize,
}

impl Rows {
    /// For rows of the fields `names`, which are added value by value.
    pub fn new(names: Vec<String>, options: &ReadOptions) -> Self {
        Self::with(Evidence::new(names.len()).conclude(names, options))
    }

    pub(crate) fn with(context: Context) -> Self {
        let (bytes, cells, ends, start) = Default::default();
        Self { context: Arc::new(context), bytes, cells, ends, start }
    }

    /// Adds a copy of a row that has the same fields.
    pub fn push(&mut self, row: &Row<'_>) {
        self.bytes.extend_from_slice(row.bytes);
        self.cells.extend_from_slice(row.cells);
        self.ends.push(self.bytes.len());
        self.start = self.bytes.len();
    }

    /// Adds the next value of a row, which `write` appends and names.
    ///
    /// # Errors
    /// Those of `write`, after which the rows are of no use.
    #[inline(always)]
    pub fn value<E>(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<Stored, E>,
    ) -> Result<(), E> {
        let start = self.bytes.len() - self.start;
        let kind = match write(&mut self.bytes)? {
            Stored::Null => Kind::Null,
            Stored::Text => Kind::Text,
            Stored::Bytes => Kind::Bytes,
            Stored::Number => Kind::JsonNumber,
            Stored::Time => Kind::Time,
            Stored::Nested => Kind::JsonNested,
        };
        self.cells.push(Cell::new(start, self.bytes.len() - self.start, kind));
        self.bytes.push(b',');
        Ok(())
    }

    /// Ends a row that has all its values, and says how many bytes it has.
    #[inline(always)]
    pub fn end_row(&mut self) -> usize {
        let end = self.bytes.len().saturating_sub(1).max(self.start);
        self.bytes.truncate(end);
        self.ends.push(end);
        end - std::mem::replace(&mut self.start, end)
    }

    /// The row at `place`.
    #[inline(always)]
    pub fn get(&self, place: usize) -> Row<'_> {
        let (start, width) =
            (place.checked_sub(1).map_or(0, |before| self.ends[before]), self.context.fields.len());
        let cells = &self.cells[place * width..][..width];
        Row { bytes: &self.bytes[start..self.ends[place]], cells, context: &self.context }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Forgets them all.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cells.clear();
        self.ends.clear();
        self.start = 0;
    }
}
