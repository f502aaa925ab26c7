use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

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
    /// [`FileSource::follow`](crate::FileSource::follow)
    Follow,
    /// [`FileSource::allow_changed_input`](crate::FileSource::allow_changed_input)
    AllowChangedInput,
}

/// The text names no [`TimeFormat`](crate::TimeFormat) or [`TextEncoding`](crate::TextEncoding).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}")]
pub struct ParseOptionError {
    pub(crate) expected: &'static str,
}

/// Why a source cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The system refused or failed. Trying again may work.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A whole input is not what it must be, or is no longer what was read.
    #[error("{}{}: {cause}", path.display(), AtLine(*line))]
    #[non_exhaustive]
    Refused {
        /// The input.
        path: PathBuf,
        /// Where in it, if at one place.
        line: Option<u64>,
        /// What is wrong.
        cause: String,
        /// What would get past it.
        setting: Option<Setting>,
    },
    /// One row cannot be read, and the source does not pass such rows on.
    #[error(transparent)]
    BadRow(#[from] BadRow),
}

impl InputError {
    /// The setting that would get past this error, if there is one.
    pub fn setting(&self) -> Option<Setting> {
        match self {
            Self::Io { .. } => None,
            Self::Refused { setting, .. } => *setting,
            Self::BadRow(row) => row.setting(),
        }
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// An [`InputError::Refused`] that does not know its file yet.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Refusal {
    cause: String,
    line: Option<u64>,
    setting: Option<Setting>,
}

impl Refusal {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), line: None, setting: None }
    }

    pub(crate) fn without(self, setting: Setting) -> Self {
        Self { setting: Some(setting), ..self }
    }

    pub(crate) fn at(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(crate) fn of(self, path: &Path) -> InputError {
        let Self { cause, line, setting } = self;
        InputError::Refused { path: path.to_owned(), line, cause, setting }
    }
}

/// An [`InputError`] that does not know its file yet.
#[derive(Debug)]
pub(crate) enum Problem {
    Io(io::Error),
    Refused(Refusal),
    BadRow(BadRow),
    /// Compressed data stops short of its end, perhaps because it is still being written.
    Cut,
    /// The bytes that were read before are no longer there.
    Changed,
}

impl Problem {
    pub(crate) fn of(self, path: &Path) -> InputError {
        match self {
            Self::Io(source) => InputError::io(path)(source),
            Self::Refused(refusal) => refusal.of(path),
            Self::BadRow(row) => row.into(),
            Self::Cut => Refusal::new("its compressed data is cut short").of(path),
            Self::Changed => {
                Refusal::new("it was truncated or replaced while it was being read").of(path)
            }
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        // An error without a number is not the system's, but a decoder's.
        match error.downcast::<Refusal>() {
            Ok(refusal) => refusal.into(),
            Err(error) if error.raw_os_error().is_some() => Self::Io(error),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Cut,
            Err(error) => Refusal::new(format!("its compressed data is damaged: {error}")).into(),
        }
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
/// It serializes as `{"file", "line", "field", "error", "row"}`.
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
    #[serde(skip)]
    setting: Option<Setting>,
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

    /// The setting that would make the row readable, if there is one.
    pub fn setting(&self) -> Option<Setting> {
        self.0.setting
    }

    pub(crate) fn without(mut self, setting: Option<Setting>) -> Self {
        self.0.setting = setting;
        self
    }

    pub(crate) fn with_text(mut self, row: &[u8]) -> Self {
        self.0.row = String::from_utf8_lossy(row).trim_end_matches(['\r', '\n']).to_owned();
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
pub(crate) fn quoted(bytes: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if bytes.len() > SHOWN_BYTES { "..." } else { "" })
}

/// Says that `missing` is not among `names`.
pub(crate) fn unknown_field(missing: &str, names: &[String]) -> String {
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
