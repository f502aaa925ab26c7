use std::path::Path;

use encoding_rs::Encoding;

use crate::dialect::CsvOptions;
use crate::{BadRow, DecimalMark, ParseOptionError, Setting, TimeFormat, TimeZone, TotalsRow};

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
    pub(crate) fn of_name(path: &Path) -> Option<Self> {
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

/// The longest row that can be set aside for being too long.
const MAX_REJECTED_BYTES: usize = 256 << 20;

/// The words that the user has said stand for no value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nulls(Vec<String>);

impl Nulls {
    #[inline]
    pub(crate) fn has(&self, value: &[u8]) -> bool {
        self.0.iter().any(|word| word.as_bytes() == value)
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
    pub(crate) time_zone: Option<TimeZone>,
    pub(crate) nulls: Nulls,
    pub(crate) csv: CsvOptions,
    /// Whether the source passes bad rows on.
    #[doc(hidden)]
    pub keeps_bad_rows: bool,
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
            time_zone: None,
            nulls: Nulls::default(),
            csv: CsvOptions::default(),
            keeps_bad_rows: false,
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

    /// The zone of times that name none; UTC by default. A time that its clocks show twice is the
    /// first of the two, and one that they skip has the offset from before the change.
    #[must_use]
    pub fn time_zone(self, zone: TimeZone) -> Self {
        Self { time_zone: Some(zone), ..self }
    }

    /// Adds a word that stands for no value, as `NA` and `null` do. [`Row::text`](crate::Row::text)
    /// still gives it.
    #[must_use]
    pub fn null(mut self, word: impl Into<String>) -> Self {
        self.nulls.0.push(word.into());
        self
    }

    /// The ASCII character between CSV fields. By default it is the comma, semicolon, tab or bar
    /// under which the header has the wanted fields.
    #[must_use]
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.csv.delimiter = Some(delimiter);
        self
    }

    /// The ASCII character around CSV fields, `"` by default. With `None`, quotes are plain text.
    #[must_use]
    pub fn quote(mut self, quote: Option<u8>) -> Self {
        self.csv.quote = Some(quote);
        self
    }

    /// The ASCII character, such as `\`, that makes text of a quote, a delimiter, a line end or
    /// itself in CSV. By default there is none, and a quote is doubled.
    #[must_use]
    pub fn escape(mut self, escape: u8) -> Self {
        self.csv.escape = Some(escape);
        self
    }

    /// Passes over the CSV lines that start with `prefix`.
    #[must_use]
    pub fn comment(mut self, prefix: impl Into<String>) -> Self {
        self.csv.comment = prefix.into();
        self
    }

    /// The names of all columns, for CSV files without a header. To replace a header, also
    /// [skip](Self::skip_rows) it.
    #[must_use]
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.csv.columns = names.into_iter().map(Into::into).collect();
        self
    }

    /// Passes over this many lines at the start of each CSV file, whatever they hold.
    #[must_use]
    pub fn skip_rows(mut self, lines: usize) -> Self {
        self.csv.skip_rows = lines;
        self
    }

    /// What becomes of a CSV file's last row if it holds the sums of the others. By default it is a
    /// bad row, or data with a warning if the sums may match by chance.
    #[must_use]
    pub fn totals_row(mut self, choice: TotalsRow) -> Self {
        self.csv.totals_row = Some(choice);
        self
    }

    /// The longest row, 16 MiB by default and 1 GiB at most. A longer one is a bad row. It can be
    /// set aside if it has at most 256 MiB.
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

    /// The options under which one row could give another value, as the command spells them. A file
    /// source refuses to resume if this text has changed, and a source of your own can pass it to
    /// `StepContext::setting`. It is the same in every release.
    ///
    /// A null word without a digit is left out, since no number or time was ever read from it.
    #[doc(hidden)]
    pub fn meaning(&self) -> String {
        let CsvOptions { delimiter, quote, escape, comment, columns, skip_rows, .. } = &self.csv;
        let character = |byte: u8| byte.escape_ascii().to_string();
        let mark = |mark| if mark == DecimalMark::Point { "point" } else { "comma" }.to_owned();
        let mut nulls = self.nulls.0.clone();
        nulls.retain(|word| word.bytes().any(|byte| byte.is_ascii_digit()));
        nulls.sort();
        nulls.dedup();
        let options = [
            ("decimal", self.decimal_mark.map(mark)),
            ("time-format", self.time_format.name().map(str::to_owned)),
            ("time-zone", self.time_zone.as_ref().map(TimeZone::to_string)),
            ("delimiter", delimiter.map(character)),
            (
                "quote",
                quote.filter(|it| *it != Some(b'"')).map(|it| it.map_or("none".into(), character)),
            ),
            ("escape", escape.map(character)),
            ("comment", (!comment.is_empty()).then(|| comment.clone())),
            ("columns", (!columns.is_empty()).then(|| columns.join(","))),
            ("skip-rows", (*skip_rows > 0).then(|| skip_rows.to_string())),
        ];
        let options = options.into_iter().chain(nulls.into_iter().map(|word| ("null", Some(word))));
        let given = options.filter_map(|(name, value)| Some(format!("--{name} {}", value?)));
        given.reduce(|all, one| format!("{all} {one}")).unwrap_or("the default options".to_owned())
    }

    /// How much of one row a source may have to hold.
    #[doc(hidden)]
    pub fn held_row_bytes(&self) -> usize {
        self.max_row_bytes.max(if self.keeps_bad_rows { MAX_REJECTED_BYTES } else { 0 })
    }

    /// What a row over the limit is rejected as.
    #[doc(hidden)]
    pub fn long_row(&self) -> BadRow {
        let cause = format!("the row is longer than the limit of {} bytes", self.max_row_bytes);
        BadRow::new(cause).without(Some(Setting::MaxRowBytes))
    }
}
