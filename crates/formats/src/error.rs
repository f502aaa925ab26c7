use std::fmt;

use serde::{Deserialize, Serialize};

/// The setting of a source that would get past an error, for programs that name their own options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Setting {
    /// [`ReadOptions::format`](crate::ReadOptions::format)
    Format,
    /// [`ReadOptions::encoding`](crate::ReadOptions::encoding)
    Encoding,
    /// [`ReadOptions::decimal_mark`](crate::ReadOptions::decimal_mark)
    DecimalMark,
    /// [`ReadOptions::time_format`](crate::ReadOptions::time_format)
    TimeFormat,
    /// [`ReadOptions::max_row_bytes`](crate::ReadOptions::max_row_bytes)
    MaxRowBytes,
    /// [`ReadOptions::allow_unseen_fields`](crate::ReadOptions::allow_unseen_fields)
    AllowUnseenFields,
    /// `FileSource::follow`
    Follow,
    /// `FileSource::allow_changed_input`
    AllowChangedInput,
    /// [`ReadOptions::delimiter`](crate::ReadOptions::delimiter)
    Delimiter,
    /// [`ReadOptions::quote`](crate::ReadOptions::quote)
    Quote,
    /// [`ReadOptions::escape`](crate::ReadOptions::escape)
    Escape,
    /// [`ReadOptions::comment`](crate::ReadOptions::comment)
    Comment,
    /// [`ReadOptions::columns`](crate::ReadOptions::columns)
    Columns,
    /// [`ReadOptions::skip_rows`](crate::ReadOptions::skip_rows)
    SkipRows,
    /// [`ReadOptions::null`](crate::ReadOptions::null)
    Null,
    /// [`ReadOptions::totals_row`](crate::ReadOptions::totals_row)
    TotalsRow,
}

/// The text names no [`TimeFormat`](crate::TimeFormat), [`TimeZone`](crate::TimeZone) or
/// [`TextEncoding`](crate::TextEncoding).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}")]
pub struct ParseOptionError {
    pub(crate) expected: &'static str,
}

/// Why a whole input cannot be read. The connector adds which input that is.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    /// What is wrong.
    pub cause: String,
    /// Where, if at one place.
    pub line: Option<u64>,
    /// What would get past it.
    pub setting: Option<Setting>,
}

impl Refusal {
    /// A refusal for `cause`.
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), line: None, setting: None }
    }

    /// Names the setting that would get past it.
    #[must_use]
    pub fn without(self, setting: Setting) -> Self {
        Self { setting: Some(setting), ..self }
    }

    /// Names the line.
    #[must_use]
    pub fn at(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }
}

struct AtLine(Option<u64>);

impl fmt::Display for AtLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

/// A row that cannot be read: where it is, what it says and what is wrong with it.
///
/// It serializes as `{"file", "line", "field", "error", "row"}`. If the row is not UTF-8,
/// `"row_base64"` follows with its exact bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BadRow(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    file: String,
    line: Option<u64>,
    field: Option<String>,
    error: String,
    row: String,
    /// Only where `row` is not exact.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "as_base64")]
    row_base64: Vec<u8>,
    #[serde(skip)]
    setting: Option<Setting>,
}

mod as_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map_err(de::Error::custom)
    }
}

impl BadRow {
    /// Rejects a row for `cause`. The reader adds the row's place and text.
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { error: cause.to_string(), ..Details::default() }))
    }

    /// Blames one field.
    #[must_use]
    pub fn in_field(mut self, field: impl Into<String>) -> Self {
        self.0.field = Some(field.into());
        self
    }

    /// Says where the row came from: a file and line, or some other place such as a message.
    #[must_use]
    pub fn at(mut self, file: impl Into<String>, line: Option<u64>) -> Self {
        (self.0.file, self.0.line) = (file.into(), line);
        self
    }

    /// The file that holds it.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// The line on which it starts, from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The field to blame, unless the row as a whole is malformed.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.0.error
    }

    /// The row without its line end. Bytes that are not UTF-8 are replaced.
    pub fn text(&self) -> &str {
        &self.0.row
    }

    /// The exact bytes of the row, without its line end. Those of a file in another encoding than
    /// UTF-8 or Windows-1252, or in one that was named, have been converted to UTF-8.
    pub fn bytes(&self) -> &[u8] {
        if self.0.row_base64.is_empty() { self.0.row.as_bytes() } else { &self.0.row_base64 }
    }

    /// The setting that would make the row readable, if there is one.
    pub fn setting(&self) -> Option<Setting> {
        self.0.setting
    }

    #[doc(hidden)]
    #[must_use]
    pub fn without(mut self, setting: Option<Setting>) -> Self {
        self.0.setting = setting;
        self
    }

    /// Gives it the exact bytes of its row.
    #[must_use]
    pub fn with_bytes(mut self, row: &[u8]) -> Self {
        self.0.row = String::from_utf8_lossy(row).into_owned();
        self.0.row_base64 = if self.0.row.as_bytes() == row { Vec::new() } else { row.to_vec() };
        self
    }
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, line, field, error, .. } = &*self.0;
        if !file.is_empty() {
            write!(f, "{file}{}{} ", AtLine(*line), if field.is_some() { ',' } else { ':' })?;
        }
        if let Some(field) = field {
            write!(f, "field {field:?}: ")?;
        }
        f.write_str(error)
    }
}

impl std::error::Error for BadRow {}

/// Quotes the start of a value for a message, with control characters made visible.
pub fn quoted(bytes: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if bytes.len() > SHOWN_BYTES { "..." } else { "" })
}

/// Says that `missing` is not among `names`.
pub fn unknown_field(missing: &str, names: &[String]) -> String {
    const SHOWN_NAMES: usize = 200;
    let shown = names.iter().filter(|name| !name.is_empty()).take(SHOWN_NAMES);
    let shown: Vec<String> = shown
        .map(|name| match name.len() < 60 && !name.contains(|c: char| c.is_control() || c == ',') {
            true => name.clone(),
            false => quoted(name.as_bytes()),
        })
        .collect();
    let more = if names.len() > SHOWN_NAMES { ", ..." } else { "" };
    format!("there is no field {missing:?}; the fields are: {}{more}", shown.join(", "))
}
