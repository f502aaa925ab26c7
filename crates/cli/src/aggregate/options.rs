use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use holdpoint::file::{DecimalMark, Format, ReadOptions, TextEncoding, TimeFormat};

use crate::duration;
use crate::failure::Usage;
use crate::job::JobOptions;
use crate::status::StatusOptions;

const EXAMPLES: &str = "\
Examples:
  holdpoint aggregate --input flights.csv --key carrier --sum dep_delay --output delays
  holdpoint aggregate --input logs/ --follow --key user.id --output visits \\
      --time ts --window 1h --lateness 10m

The same command resumes after any stop. Exit status: 0 done, 1 failed, 2 wrong usage.";

/// Count rows and sum a field for each key, exactly once through any crash
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    /// Files, folders, globs or s3:// URLs of Parquet, CSV or JSON Lines, plain, gzip or zstd
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    pub(super) input: Vec<PathBuf>,

    /// The field to group by; in JSON, a dotted path
    #[arg(long, value_name = "FIELD")]
    pub(super) key: String,

    /// The field to add up, exactly
    #[arg(long, value_name = "FIELD")]
    pub(super) sum: Option<String>,

    /// The folder or s3:// URL for part-*.jsonl
    #[arg(long, value_name = "DIR")]
    pub(super) output: PathBuf,

    /// What is written [default: final; updates with --follow and no window]
    #[arg(long, value_enum)]
    emit: Option<Emit>,

    /// Start a new job although DIR holds the results of another
    #[arg(long)]
    pub(super) append: bool,

    #[command(flatten)]
    pub(super) windows: WindowOptions,

    #[command(flatten)]
    pub(super) reading: ReadingOptions,

    #[command(flatten)]
    pub(super) files: super::files::FileOptions,

    #[command(flatten)]
    pub(super) job: JobOptions,

    #[command(flatten)]
    pub(super) status: StatusOptions,

    #[command(flatten)]
    pub(super) postgres: super::postgres::PostgresOptions,

    #[cfg(feature = "kafka")]
    #[command(flatten)]
    pub(super) kafka: super::kafka::KafkaOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Emit {
    /// One row a key and window, at the end
    Final,
    /// One row for each input row, with the running totals
    Updates,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Windows")]
pub(super) struct WindowOptions {
    /// The field with each row's time; a time without a zone is UTC
    #[arg(long, value_name = "FIELD", requires = "window")]
    pub(super) time: Option<String>,

    /// The length of tumbling windows, which are aligned to 1970 in UTC
    #[arg(long, value_name = "TIME", requires = "time", value_parser = duration::parse_positive)]
    pub(super) window: Option<Duration>,

    /// Close a window once each input is this far past its end; later rows go to late-*.jsonl
    #[arg(long, value_name = "TIME", requires = "window", value_parser = duration::parse)]
    pub(super) lateness: Option<Duration>,

    /// How long a followed input may be quiet before windows stop waiting for it
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = duration::parse)]
    #[arg(requires = "window")]
    pub(super) idle_after: Duration,

    /// A row whose time is more than this ahead of the clock is a bad row
    #[arg(long, value_name = "TIME", requires = "time", value_parser = duration::parse)]
    pub(super) max_ahead: Option<Duration>,

    /// dmy or mdy for 01/02/2024; s, ms, us, ns or excel for numbers; or a pattern like %d.%m.%y
    #[arg(long, value_name = "FORMAT", requires = "time")]
    time_format: Option<TimeFormat>,
}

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

impl Options {
    pub(super) fn check(&self) -> Result<(), Usage> {
        if self.never_ends() && self.emit == Some(Emit::Final) {
            let cause = "--follow has no end at which --emit final could write; add a window";
            return Err(Usage(cause.to_owned()));
        }
        let inputs = self.input.iter().map(|input| ("--input", input));
        let output = super::postgres::url(self).is_none().then_some(("--output", &self.output));
        for (option, place) in inputs.chain(output) {
            // The rest of a URL may hold a password.
            if let Some((scheme, _)) = place.to_string_lossy().split_once("://")
                && super::kafka::topic(place).is_none()
                && !super::files::is_bucket(place)
                && !place.exists()
            {
                let cause =
                    format!("{option} takes a path, a bucket or a Kafka topic, not {scheme}://");
                return Err(Usage(cause));
            }
        }
        Ok(())
    }

    fn never_ends(&self) -> bool {
        self.reading.follow && self.windows.window.is_none()
    }

    pub(super) fn emit(&self) -> Emit {
        self.emit.unwrap_or(if self.never_ends() { Emit::Updates } else { Emit::Final })
    }

    /// The options that give the saved totals their meaning, and so may not change.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&'static str, String)> {
        let emit = if self.emit() == Emit::Final { "final" } else { "updates" };
        let settings = [
            ("--key", Some(self.key.clone())),
            ("--sum", self.sum.clone()),
            ("--emit", Some(emit.to_owned())),
            ("--time", self.windows.time.clone()),
            ("--window", self.windows.window.map(duration::display)),
            ("--lateness", self.windows.lateness.map(duration::display)),
        ];
        settings.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    pub(super) fn read_options(&self) -> ReadOptions {
        let reading = &self.reading;
        let mut options = ReadOptions::new()
            .time_format(self.windows.time_format.clone().unwrap_or_default())
            .max_row_bytes(reading.max_row_bytes)
            .allow_unseen_fields(reading.allow_unseen_fields);
        options = match reading.format {
            Some(FormatName::Csv) => options.format(Format::Csv),
            Some(FormatName::Jsonl) => options.format(Format::JsonLines),
            None => options,
        };
        options = match reading.decimal {
            Some(MarkName::Point) => options.decimal_mark(DecimalMark::Point),
            Some(MarkName::Comma) => options.decimal_mark(DecimalMark::Comma),
            None => options,
        };
        reading.encoding.into_iter().fold(options, ReadOptions::encoding)
    }
}
