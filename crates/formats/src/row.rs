//! One row, whatever its format.

use std::borrow::Cow;
use std::fmt;

use holdpoint_core::Timestamp;

use crate::cell::{Cell, Kind};
use crate::context::Context;
use crate::error::{BadRow, quoted};
use crate::lines::without_line_end;
use crate::value::{self, Decimal, DecimalMark, Marks, TimeFormat, Unreadable};
use crate::warning::Warning;

/// A row of a file, borrowed from the reader's buffer. Only the values that are asked for are
/// converted.
///
/// A field is given by its place in the list of names that the source was made with. Every method
/// panics if there is no such place.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) cells: &'a [Cell],
    pub(crate) context: &'a Context,
}

impl<'a> Row<'a> {
    /// The field as text, or `None` if it is JSON's `null` or missing from a JSON row. Numbers keep
    /// their spelling. Accents are composed (NFC), and spaces around an unquoted CSV value dropped.
    ///
    /// # Errors
    /// The value is an object or a list, or is not text in a known encoding.
    #[inline(always)]
    pub fn text(&self, field: usize) -> Result<Option<Cow<'a, str>>, BadRow> {
        let cell = self.cells[field];
        let bytes = cell.of(self.bytes);
        if matches!(cell.kind, Kind::Bare | Kind::Plain | Kind::JsonNumber | Kind::Text)
            && bytes.is_ascii()
        {
            #[allow(unsafe_code, reason = "checking again takes 4% of `bench aggregate`")]
            // SAFETY: ASCII is valid UTF-8.
            return Ok(Some(Cow::Borrowed(unsafe { str::from_utf8_unchecked(bytes) })));
        }
        self.decoded(field)
    }

    fn decoded(&self, field: usize) -> Result<Option<Cow<'a, str>>, BadRow> {
        let cell = self.cells[field];
        if matches!(cell.kind, Kind::Missing | Kind::Null) {
            return Ok(None);
        }
        if cell.kind == Kind::Bytes && str::from_utf8(cell.of(self.bytes)).is_err() {
            return Err(self.unreadable(field, Unreadable::new("is bytes, not text")));
        }
        let text =
            cell.unescaped(self.bytes, &self.context.dialect).and_then(|bytes| match bytes {
                Cow::Borrowed(bytes) => value::decode_text(bytes),
                Cow::Owned(bytes) => {
                    value::decode_text(&bytes).map(|text| text.into_owned().into())
                }
            });
        let text = text.map_err(|problem| self.unreadable(field, problem))?;
        // Text that is converted is never borrowed.
        if matches!(text, Cow::Owned(_)) && str::from_utf8(cell.of(self.bytes)).is_err() {
            Warning::Windows1252.give(&self.context.file, || {
                let (name, text) = (&self.context.fields[field].name, quoted(text.as_bytes()));
                format!(
                    "field {name:?} is not UTF-8, and is read as Windows-1252, which gives {text}"
                )
            });
        }
        Ok(Some(text))
    }

    /// Whether the field is missing, JSON's `null`, empty, or a [null word](crate::ReadOptions::null).
    /// `NA` is text, unless it is such a word.
    pub fn is_null(&self, field: usize) -> bool {
        let cell = self.cells[field];
        let is_null = |bytes: Cow<'_, [u8]>| bytes.is_empty() || self.context.nulls.has(&bytes);
        cell.kind == Kind::Null
            || cell.unescaped(self.bytes, &self.context.dialect).is_ok_and(is_null)
    }

    /// The field as an exact number, or `None` if it is empty, `NA`, `null`, a null word or missing.
    ///
    /// # Errors
    /// The value is not a number, or has two readings, as `1,234` can.
    #[inline(always)]
    pub fn decimal(&self, field: usize) -> Result<Option<Decimal>, BadRow> {
        let bytes = self.cells[field].of(self.bytes);
        match value::parse_integer(bytes) {
            Some(whole) if !self.context.nulls.has(bytes) => Ok(Some(whole.into())),
            _ => self.written_number(field),
        }
    }

    fn written_number(&self, field: usize) -> Result<Option<Decimal>, BadRow> {
        let marks = match self.cells[field].kind {
            Kind::JsonNumber => Marks::Known(DecimalMark::Point),
            _ => self.context.fields[field].marks,
        };
        self.convert(field, |bytes| value::parse_number(bytes, marks))
    }

    /// The field as a time, rounded down to a millisecond.
    ///
    /// # Errors
    /// The value is absent, is not a time, or has two readings, as `01/02/2024` can.
    pub fn time(&self, field: usize) -> Result<Timestamp, BadRow> {
        let hint = self.context.fields[field].time;
        let format = match self.cells[field].kind {
            Kind::Time => &TimeFormat::Auto,
            _ => &self.context.time.format,
        };
        self.convert(field, |bytes| {
            self.context.time.parse(bytes, format, hint, &self.context.file)
        })?
        .ok_or_else(|| self.reject(field, "the row has no time"))
    }

    /// The whole row as it was written, without its line end. Of Parquet, it is the wanted values
    /// with commas between them.
    pub fn as_bytes(&self) -> &'a [u8] {
        without_line_end(self.bytes)
    }

    /// A bad row that blames `field` for `cause`.
    #[cold]
    pub fn reject(&self, field: usize, cause: impl fmt::Display) -> BadRow {
        BadRow::new(cause).in_field(&self.context.fields[field].name)
    }

    #[inline]
    fn convert<T>(
        &self,
        field: usize,
        parse: impl FnOnce(&[u8]) -> Result<T, Unreadable>,
    ) -> Result<Option<T>, BadRow> {
        let converted =
            self.cells[field].unescaped(self.bytes, &self.context.dialect).and_then(|bytes| {
                let bytes = value::trim(&bytes);
                let is_absent = value::is_absent(bytes) || self.context.nulls.has(bytes);
                if is_absent { Ok(None) } else { parse(bytes).map(Some) }
            });
        converted.map_err(|problem| self.unreadable(field, problem))
    }

    #[cold]
    fn unreadable(&self, field: usize, problem: Unreadable) -> BadRow {
        let value = quoted(self.cells[field].of(self.bytes));
        self.reject(field, format_args!("{value} {}", problem.cause)).without(problem.setting)
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Row").field(&String::from_utf8_lossy(self.as_bytes())).finish()
    }
}
