use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use holdpoint::file::{ReadOptions, TimeFormat, TimeZone};

use super::query::{QueryOptions, listed};
use super::reading::ReadingOptions;
use crate::duration;
use crate::failure::Usage;
use crate::job::JobOptions;
use crate::status::StatusOptions;

const EXAMPLES: &str = "\
Examples:
  holdpoint aggregate --input flights.csv --key carrier --sum dep_delay --output delays
  holdpoint aggregate --input flights.csv --key origin --key dest --where 'dep_delay > 0' \\
      --mean dep_delay --max dep_delay --distinct carrier --output routes
  holdpoint aggregate --input logs/ --follow --key user.id --output visits \\
      --time ts --window 1h --lateness 10m

The same command resumes after any stop. Exit status: 0 done, 1 failed, 2 wrong usage.";

/// Count, sum and average rows by key and window, exactly once through any crash
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    /// Files, folders, globs or s3:// URLs of Parquet, CSV or JSON Lines, plain, gzip or zstd
    #[arg(long, value_name = "PATH", required = true, num_args = 1..)]
    pub(super) input: Vec<PathBuf>,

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
    pub(super) query: QueryOptions,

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
    /// The field with each row's time
    #[arg(long, value_name = "FIELD", requires = "shape")]
    pub(super) time: Option<String>,

    /// The length of windows, which are aligned to 1970
    #[arg(long, value_name = "TIME", requires = "time", value_parser = duration::parse_positive)]
    #[arg(group = "shape")]
    pub(super) window: Option<Duration>,

    /// Start a window this often, so that they overlap [default: their length]
    #[arg(long, value_name = "TIME", requires = "window", value_parser = duration::parse_positive)]
    #[arg(conflicts_with = "session")]
    pub(super) slide: Option<Duration>,

    /// In place of --window, sessions of a key's rows that are at most this far apart
    #[arg(long, value_name = "TIME", requires = "time", value_parser = duration::parse_positive)]
    #[arg(group = "shape", conflicts_with = "partition_by")]
    pub(super) session: Option<Duration>,

    /// The zone of times that name none, and of days and weeks, which begin on Monday [default: UTC]
    #[arg(long, value_name = "NAME", requires = "time")]
    pub(super) time_zone: Option<TimeZone>,

    /// Close a window once each input is this far past its end; later rows go to late-*.jsonl
    #[arg(long, value_name = "TIME", requires = "shape", value_parser = duration::parse)]
    pub(super) lateness: Option<Duration>,

    /// For this long after a window has closed, late rows have it written again
    #[arg(long, value_name = "TIME", requires = "shape", value_parser = duration::parse)]
    pub(super) allowed_lateness: Option<Duration>,

    /// How long a followed input may be quiet before windows stop waiting for it
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = duration::parse)]
    #[arg(requires = "shape")]
    pub(super) idle_after: Duration,

    /// A row whose time is more than this ahead of the clock is a bad row
    #[arg(long, value_name = "TIME", requires = "time", value_parser = duration::parse)]
    pub(super) max_ahead: Option<Duration>,

    /// dmy or mdy for 01/02/2024; s, ms, us, ns or excel for numbers; or a pattern like %d.%m.%y
    #[arg(long, value_name = "FORMAT", requires = "time")]
    time_format: Option<TimeFormat>,
}

impl Options {
    pub(super) fn check(&self) -> Result<(), Usage> {
        if self.never_ends() && self.emit == Some(Emit::Final) {
            let cause = "--follow has no end at which --emit final could write; add a window";
            return Err(Usage(cause.to_owned()));
        }
        if self.windows.session.is_some() && self.emit == Some(Emit::Updates) {
            let cause = "sessions merge, so they have no running totals for --emit updates";
            return Err(Usage(cause.to_owned()));
        }
        self.query.check()?;
        self.reading.check()?;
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
        self.reading.follow && self.windows.time.is_none()
    }

    pub(super) fn emit(&self) -> Emit {
        self.emit.unwrap_or(if self.never_ends() { Emit::Updates } else { Emit::Final })
    }

    /// The options that give the saved totals their meaning, and so may not change.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&'static str, String)> {
        let emit = if self.emit() == Emit::Final { "final" } else { "updates" };
        let (windows, shown) =
            (&self.windows, |span: Option<Duration>| span.map(duration::display));
        let mut nulls = self.reading.null.clone();
        nulls.sort();
        let settings = [
            ("--emit", Some(emit.to_owned())),
            ("--time", windows.time.clone()),
            ("--window", shown(windows.window)),
            ("--slide", shown(windows.slide)),
            ("--session", shown(windows.session)),
            ("--lateness", shown(windows.lateness)),
            ("--allowed-lateness", shown(windows.allowed_lateness)),
            ("--time-zone", windows.time_zone.as_ref().map(TimeZone::to_string)),
            // To the other measures, such a word was no number before.
            ("--null", listed(&nulls).filter(|_| !self.query.distinct.is_empty())),
        ];
        self.query.settings().chain(settings).filter_map(|(name, value)| Some((name, value?)))
    }

    pub(super) fn read_options(&self) -> ReadOptions {
        let WindowOptions { time_format, time_zone, .. } = &self.windows;
        let options =
            self.reading.read_options().time_format(time_format.clone().unwrap_or_default());
        time_zone.iter().cloned().fold(options, ReadOptions::time_zone)
    }
}
