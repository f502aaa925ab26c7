//! The options that say how the input is read.

use std::num::NonZeroU64;

use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use clap::{Args, ValueEnum};
use holdpoint::file::{DecimalMark, Format, ReadOptions, TextEncoding, TotalsRow};

use crate::failure::Usage;

#[derive(Debug, Args)]
#[command(next_help_heading = "Reading")]
pub(super) struct ReadingOptions {
    /// The format of every input but Parquet [default: by extension, else by content]
    #[arg(long, value_enum)]
    format: Option<FormatName>,

    /// Keep reading as files grow and appear
    #[arg(long)]
    pub(super) follow: bool,

    /// At most this many input rows a second, all workers together
    #[arg(long, value_name = "N")]
    pub(super) rate: Option<NonZeroU64>,

    /// What a row that cannot be read does
    #[arg(long, value_enum, value_name = "ACTION", default_value_t = OnBadRow::Fail)]
    pub(super) on_bad_row: OnBadRow,

    /// The decimal mark, where 1,234 or 1.234 could be read in two ways
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<MarkName>,

    /// A word that stands for no value, as NA and null do; it may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub(super) null: Vec<String>,

    /// The inputs' encoding, unless it is UTF-8, UTF-16 or Windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<TextEncoding>,

    /// The longest row, up to 1 GiB
    #[arg(long, value_name = "N", default_value_t = 16 << 20)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 30))]
    max_row_bytes: usize,

    /// Accept a JSON field that none of the first rows has
    #[arg(long)]
    allow_unseen_fields: bool,

    /// Read a truncated or replaced file from its start, and forget one that is gone
    #[arg(long)]
    pub(super) allow_changed_input: bool,

    #[command(flatten)]
    csv: CsvOptions,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reading CSV")]
struct CsvOptions {
    /// The character between fields, or tab [default: a comma, semicolon, tab or bar]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    delimiter: Option<u8>,

    /// The character around fields, or none if quotes are plain text [default: "]
    #[arg(long, value_name = "CHAR|none", value_parser = quote)]
    quote: Option<Quote>,

    /// The character before a quote or a delimiter that is text, such as \
    #[arg(long, value_name = "CHAR", value_parser = character)]
    escape: Option<u8>,

    /// Pass over lines that start with this, such as #
    #[arg(long, value_name = "PREFIX", allow_hyphen_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    comment: Option<String>,

    /// The names of all columns, for files without a header
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,

    /// Pass over this many lines at the start of each file
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_rows: usize,

    /// What becomes of a last row that holds the sums of the others
    #[arg(long, value_enum, value_name = "ACTION")]
    totals_row: Option<TotalsAction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum OnBadRow {
    /// Stop, naming the file, line and field
    Fail,
    /// Write it to rejected-*.jsonl and go on
    Skip,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatName {
    Csv,
    Jsonl,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum MarkName {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum TotalsAction {
    Keep,
    Drop,
}

#[derive(Clone, Copy, Debug)]
struct Quote(Option<u8>);

fn character(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'\n' | b'\r') => Ok(byte),
        _ => Err("expected one ASCII character, or tab"),
    }
}

fn quote(text: &str) -> Result<Quote, &'static str> {
    let quote = (text != "none").then(|| character(text)).transpose();
    quote.map(Quote).map_err(|_| "expected one ASCII character, or none")
}

impl ReadingOptions {
    pub(super) fn check(&self) -> Result<(), Usage> {
        let CsvOptions { delimiter, quote, escape, .. } = self.csv;
        if delimiter.is_some() && [quote.map_or(Some(b'"'), |it| it.0), escape].contains(&delimiter)
        {
            return Err(Usage("--delimiter must differ from --quote and --escape".to_owned()));
        }
        Ok(())
    }

    pub(super) fn read_options(&self) -> ReadOptions {
        let csv = &self.csv;
        let format = self.format.map(|name| match name {
            FormatName::Csv => Format::Csv,
            FormatName::Jsonl => Format::JsonLines,
        });
        let mark = self.decimal.map(|name| match name {
            MarkName::Point => DecimalMark::Point,
            MarkName::Comma => DecimalMark::Comma,
        });
        let totals_row = csv.totals_row.map(|action| match action {
            TotalsAction::Keep => TotalsRow::Keep,
            TotalsAction::Drop => TotalsRow::Drop,
        });
        let mut options = ReadOptions::new()
            .max_row_bytes(self.max_row_bytes)
            .allow_unseen_fields(self.allow_unseen_fields)
            .columns(csv.columns.iter().map(|name| name.trim()))
            .skip_rows(csv.skip_rows);
        options = format.into_iter().fold(options, ReadOptions::format);
        options = mark.into_iter().fold(options, ReadOptions::decimal_mark);
        options = self.encoding.into_iter().fold(options, ReadOptions::encoding);
        options = self.null.iter().fold(options, ReadOptions::null);
        options = csv.delimiter.into_iter().fold(options, ReadOptions::delimiter);
        options = csv.quote.into_iter().map(|it| it.0).fold(options, ReadOptions::quote);
        options = csv.escape.into_iter().fold(options, ReadOptions::escape);
        options = csv.comment.iter().fold(options, ReadOptions::comment);
        totals_row.into_iter().fold(options, ReadOptions::totals_row)
    }
}
