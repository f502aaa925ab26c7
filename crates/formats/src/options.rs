use std::path::Path;

use encoding_rs::Encoding;

use crate::{DecimalMark, ParseOptionError, TimeFormat};

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A header, then rows of fields separated by a comma, semicolon, tab or bar.
    Csv,
    /// One JSON object a line.
    JsonLines,
}

impl Format {
    /// The format that a file's extension names, looking past `.gz` and `.zst`.
    #[doc(hidden)]
    pub fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut extensions = name.rsplit('.').take(name.matches('.').count());
        match extensions.find(|extension| !matches!(*extension, "gz" | "zst" | "zstd"))? {
            "csv" | "tsv" | "psv" | "tab" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            _ => None,
        }
    }

    pub(crate) fn of_content(start: &[u8]) -> Self {
        match start.trim_ascii_start() {
            [b'{', ..] => Self::JsonLines,
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Self::JsonLines,
            _ => Self::Csv,
        }
    }
}

/// A character encoding, parsed from a label of the WHATWG Encoding Standard such as
/// `windows-1251` or `shift_jis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextEncoding(pub(crate) &'static Encoding);

impl std::str::FromStr for TextEncoding {
    type Err = ParseOptionError;

    fn from_str(label: &str) -> Result<Self, ParseOptionError> {
        let expected = "the name of an encoding, such as utf-8, windows-1251 or shift_jis";
        let encoding = Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or(ParseOptionError { expected })
    }
}

/// Settles what a file's content leaves open. The defaults read ordinary files.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    #[doc(hidden)]
    pub format: Option<Format>,
    pub(crate) encoding: Option<TextEncoding>,
    pub(crate) decimal_mark: Option<DecimalMark>,
    pub(crate) time_format: TimeFormat,
    #[doc(hidden)]
    pub max_row_bytes: usize,
    #[doc(hidden)]
    pub allow_unseen_fields: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            format: None,
            encoding: None,
            decimal_mark: None,
            time_format: TimeFormat::Auto,
            max_row_bytes: 16 << 20,
            allow_unseen_fields: false,
        }
    }
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads every file in this format. By default its extension decides, or else its content.
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// The encoding of files without a byte-order mark. By default UTF-8, UTF-16 and Windows-1252
    /// are told apart.
    #[must_use]
    pub fn encoding(self, encoding: TextEncoding) -> Self {
        Self { encoding: Some(encoding), ..self }
    }

    /// The decimal mark of numbers written as text. By default a field's first values decide, and
    /// a value that they leave with two readings is a bad row.
    #[must_use]
    pub fn decimal_mark(self, mark: DecimalMark) -> Self {
        Self { decimal_mark: Some(mark), ..self }
    }

    /// How times are written.
    #[must_use]
    pub fn time_format(self, time_format: TimeFormat) -> Self {
        Self { time_format, ..self }
    }

    /// The longest row, 16 MiB by default and 1 GiB at most. A longer one stops the source.
    #[must_use]
    pub fn max_row_bytes(self, bytes: usize) -> Self {
        Self { max_row_bytes: bytes.min(1 << 30), ..self }
    }

    /// Accepts a JSON field that none of the input's first rows has. By default that is taken for
    /// a misspelt name.
    #[must_use]
    pub fn allow_unseen_fields(self, allow: bool) -> Self {
        Self { allow_unseen_fields: allow, ..self }
    }
}
