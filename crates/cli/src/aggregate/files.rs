//! A folder or a bucket as the output.

use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use holdpoint::file::{Columns, Compression, FileSink, TimeFolders};
use holdpoint::{JobBuilder, Stream, Timestamp};
use serde::Serialize;

use super::Options;
use super::options::WindowOptions;
use super::output::{LATE, REJECTED, RESULTS};
use crate::duration;
use crate::failure::{Usage, say};

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Output files")]
pub(super) struct FileOptions {
    /// The format of part-* [default: jsonl; parquet if --output ends in .parquet]
    #[arg(long, value_enum, value_name = "FORMAT")]
    output_format: Option<OutputFormat>,

    /// Compress each file, or Parquet's pages [default: none; snappy for Parquet]
    #[arg(long, value_enum, value_name = "CODEC")]
    compression: Option<Codec>,

    /// Keep a file open across checkpoints until its rows have this size, such as 128MiB
    #[arg(long, value_name = "SIZE")]
    roll_size: Option<ByteSize>,

    /// Keep a file open across checkpoints for this long, such as 15m
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    roll_time: Option<Duration>,

    /// Put results in folders by the start of their window, as date=…/hour=… or date=…
    #[arg(long, value_enum, value_name = "UNIT", requires = "window")]
    #[arg(num_args = 0..=1, default_missing_value = "hour")]
    partition_by: Option<Unit>,

    /// Put _SUCCESS in each partition once all its windows have closed
    #[arg(long, requires = "partition_by")]
    success_marker: bool,

    /// How many of the 38 digits of Parquet's exact numbers follow the point [default: 18]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=38))]
    decimal_places: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum OutputFormat {
    Jsonl,
    Csv,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Codec {
    Gzip,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Unit {
    Hour,
    #[value(alias = "day")]
    Date,
}

pub(super) fn is_bucket(place: &Path) -> bool {
    place
        .to_str()
        .is_some_and(|text| ["s3://", "az://", "gs://"].iter().any(|it| text.starts_with(it)))
}

/// Checks the options, and settles the format.
pub(super) fn check(options: &mut Options) -> Result<(), Usage> {
    let refuse = |cause: &str| Err(Usage(cause.to_owned()));
    if super::kafka::topic(&options.output).is_some() || super::postgres::url(options).is_some() {
        return match options.files == FileOptions::default() {
            true => Ok(()),
            false => refuse("the options for output files need a folder or a bucket as --output"),
        };
    }
    if is_bucket(&options.output) {
        let opened = holdpoint::storage::open(&options.output.to_string_lossy());
        opened.map_err(|error| Usage(format!("--output: {error}")))?;
        if options.job.needs_state_dir() {
            return refuse("--state disk needs --state-dir when --output is a bucket");
        }
    }
    let extension = options.output.extension().and_then(|it| it.to_str());
    if let (None, Some(extension @ ("parquet" | "csv"))) = (options.files.output_format, extension)
    {
        // A job that began with JSON Lines goes on with them.
        let has_lines =
            || first_result(&options.output).is_some_and(|name| name.contains(".jsonl"));
        if extension == "parquet" && !has_lines() {
            options.files.output_format = Some(OutputFormat::Parquet);
            say("note: --output is a folder, which gets part-*.parquet");
        } else {
            say(format_args!(
                "note: --output is a folder of JSON Lines; for another format, pass --output-format {extension}"
            ));
        }
    }
    match (options.files.format(), options.files.decimal_places) {
        (OutputFormat::Parquet, _) if !cfg!(feature = "parquet") => {
            refuse("this holdpoint cannot write Parquet; install it with --features parquet")
        }
        (OutputFormat::Jsonl | OutputFormat::Csv, Some(_)) => {
            refuse("--decimal-places needs --output-format parquet")
        }
        _ => Ok(()),
    }
}

impl FileOptions {
    pub(super) fn format(&self) -> OutputFormat {
        self.output_format.unwrap_or(OutputFormat::Jsonl)
    }

    /// The options that late and rejected rows share with the results.
    pub(super) fn rolling<T>(&self, sink: FileSink<T>) -> FileSink<T> {
        let sink = self.roll_size.iter().fold(sink, |sink, size| sink.roll_size(size.as_u64()));
        self.roll_time.into_iter().fold(sink, FileSink::roll_time)
    }
}

/// Adds the sink for the results.
pub(super) fn results<T: 'static>(
    rows: Stream<T>,
    sink: FileSink<T>,
    options: &Options,
    start_of: impl Fn(&T) -> Timestamp + 'static,
) {
    let files = &options.files;
    let mut sink = match files.compression {
        None => files.rolling(sink),
        Some(Codec::Gzip) => files.rolling(sink).compression(Compression::Gzip),
        Some(Codec::Zstd) => files.rolling(sink).compression(Compression::Zstd),
    };
    if let Some((unit, window)) = files.partition_by.zip(options.windows.window) {
        let (folders, millis) = if unit == Unit::Hour {
            (TimeFolders::Hour, 3_600_000)
        } else {
            (TimeFolders::Date, 86_400_000)
        };
        sink = sink.partition_by_time(folders).time_of(start_of);
        if files.success_marker {
            // Otherwise a partition's last window may end up to a window after it.
            let WindowOptions { slide, time_zone, allowed_lateness, .. } = &options.windows;
            let ends_together = millis % window.as_millis().max(1) == 0 && slide.is_none();
            let delay = match time_zone {
                None if ends_together => Duration::ZERO,
                None => window,
                // A day is an hour longer when clocks are put back.
                Some(_) => window + Duration::from_secs(3600),
            };
            sink = sink.success_marker(delay + allowed_lateness.unwrap_or_default());
        }
    }
    rows.sink(RESULTS, sink);
}

/// The sink for results as CSV or Parquet.
pub(super) fn table_sink<T: Serialize>(options: &Options, columns: Columns) -> FileSink<T> {
    match options.files.format() {
        #[cfg(feature = "parquet")]
        OutputFormat::Parquet => {
            let sink = FileSink::parquet_with(&options.output, columns);
            options.files.decimal_places.into_iter().fold(sink, FileSink::decimal_places)
        }
        _ => FileSink::csv_with(&options.output, columns),
    }
}

/// The name of a file or a partition that an earlier run has published. The job itself says what is
/// wrong with an output that cannot be listed.
fn first_result(output: &Path) -> Option<String> {
    let is_result = |name: &String| {
        let (prefix, rest) = name.split_once('-').unwrap_or_default();
        let has_format = [".jsonl", ".csv", ".parquet"]
            .iter()
            .any(|it| rest.trim_end_matches(".gz").trim_end_matches(".zst").ends_with(it));
        [RESULTS, LATE, REJECTED].contains(&prefix) && has_format
    };
    let is_published = |name: &String| is_result(name) || name.starts_with("date=");
    if is_bucket(output) {
        let storage = holdpoint::storage::open(output.to_str()?).ok()?;
        let files = futures::executor::block_on(storage.list("")).ok()?;
        return files.iter().map(|file| file.path().to_owned()).find(is_published);
    }
    output
        .read_dir()
        .ok()?
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .find(is_published)
}

/// Results without the checkpoints that made them would all be written a second time.
pub(super) fn refuse_second_copy(options: &Options, job: JobBuilder) -> JobBuilder {
    // Results are looked for first: they only ever appear after their checkpoint.
    let Some(result) = (!options.append).then(|| first_result(&options.output)).flatten() else {
        return job;
    };
    job.must_resume(format!(
        "{} already holds results, such as {result}; name the --checkpoints of the job that wrote \
         them, use another --output, or pass --append",
        options.output.display(),
    ))
}
