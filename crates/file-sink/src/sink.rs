use std::fmt::{self, Display, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_columns::{Columns, columns_of};
use holdpoint_core::{HistoryId, Timestamp};
use holdpoint_lake::{Backlog, Compression, Content, Layout, Policy, Seat};
use holdpoint_runtime::{BoxError, Sink, StepContext};
use holdpoint_storage::FileSystem;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::encoding::Encoding;
use crate::folder::OutputFolder;
use crate::halves::{self, FileSinkPublisher, FileSinkWriter, failure};
use crate::partition::{Level, Partitions, TimeFolders};
use crate::publisher;

/// The other limit, when only one of them is given.
const ROLL_BYTES: u64 = 128 << 20;
const ROLL_TIME: Duration = Duration::from_secs(15 * 60);

/// Writes records to files in a folder or a bucket, each record exactly once.
///
/// `folder` is a path, or an `s3://`, `az://` or `gs://` URL. By default each worker makes one file for
/// each checkpoint in which it had output: see [`roll_time`](Self::roll_time) for fewer. A visible file
/// is complete and never changes. The hidden `.holdpoint*` must stay: by it a restart knows the folder.
/// A sink fails with an [`OutputError`](crate::OutputError).
pub struct FileSink<T> {
    folder: OutputFolder,
    encoding: Encoding<T>,
    compression: Option<Compression>,
    decimal_places: u8,
    roll_bytes: Option<u64>,
    roll_time: Option<Duration>,
    partitions: Partitions<T>,
}

impl<T> FileSink<T> {
    /// Writes each record as a line of JSON, to `part-*.jsonl` in `folder`.
    pub fn json_lines(folder: impl Into<PathBuf>) -> Self
    where
        T: Serialize,
    {
        Self::new(folder, "jsonl", |record, bytes| {
            serde_json::to_writer(&mut *bytes, record)?;
            bytes.push(b'\n');
            Ok(())
        })
    }

    /// Writes `part-*.csv`, with a header and a column for each field of the struct `T`. Text that a
    /// spreadsheet would run as a formula gets an apostrophe in front.
    pub fn csv(folder: impl Into<PathBuf>) -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        Self::with(
            folder.into(),
            "csv",
            Encoding::Csv(columns_of::<T>(), |csv, record, out| csv.write(record, out)),
        )
    }

    /// Like [`csv`](Self::csv), with `columns` that no type names.
    pub fn csv_with(folder: impl Into<PathBuf>, columns: Columns) -> Self
    where
        T: Serialize,
    {
        let encoding = Encoding::Csv(Some(columns.0), |csv, record, out| csv.write(record, out));
        Self::with(folder.into(), "csv", encoding)
    }

    /// Writes `part-*.parquet`, with a column for each field of the struct `T`.
    #[cfg(feature = "parquet")]
    pub fn parquet(folder: impl Into<PathBuf>) -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        let encoding =
            Encoding::Parquet(columns_of::<T>(), |packer, record, out| packer.pack(record, out));
        Self::with(folder.into(), "parquet", encoding)
    }

    /// Like [`parquet`](Self::parquet), with `columns` that no type names.
    #[cfg(feature = "parquet")]
    pub fn parquet_with(folder: impl Into<PathBuf>, columns: Columns) -> Self
    where
        T: Serialize,
    {
        let encoding =
            Encoding::Parquet(Some(columns.0), |packer, record, out| packer.pack(record, out));
        Self::with(folder.into(), "parquet", encoding)
    }

    /// Writes what `encode` appends for each record, which must include any line end, to
    /// `part-*.EXTENSION` in `folder`. An error of `encode` fails the job.
    pub fn new(
        folder: impl Into<PathBuf>,
        extension: impl Into<String>,
        encode: impl FnMut(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
    ) -> Self {
        Self::with(folder.into(), &extension.into(), Encoding::Bytes(Box::new(encode)))
    }

    fn with(folder: PathBuf, extension: &str, encoding: Encoding<T>) -> Self {
        let (folder, partitions) =
            (OutputFolder::new(folder).extension(extension), Partitions::default());
        let (compression, roll_bytes, roll_time) = Default::default();
        Self {
            folder,
            encoding,
            compression,
            decimal_places: 18,
            roll_bytes,
            roll_time,
            partitions,
        }
    }

    /// What the files' names start with, in place of `part`: letters, digits, `-`, `_` and `.`.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { folder: self.folder.prefix(prefix), ..self }
    }

    /// Compresses each file, and adds `.gz` or `.zst` to its name. In Parquet it compresses the pages,
    /// in place of Snappy.
    #[must_use]
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// How many of the 38 digits of Parquet's decimal columns follow the point: 18 by default. A
    /// `Decimal` that does not fit fails the job, and is never rounded.
    #[cfg(feature = "parquet")]
    #[must_use]
    pub fn decimal_places(self, places: u8) -> Self {
        Self { decimal_places: places.min(38), ..self }
    }

    /// Keeps a file open across checkpoints until it is this old, or has 128 MiB. Its rows are safe
    /// meanwhile, and appear when it *rolls*. All files roll when the job ends or takes a savepoint.
    #[must_use]
    pub fn roll_time(self, age: Duration) -> Self {
        Self { roll_time: Some(age), ..self }
    }

    /// Keeps a file open across checkpoints until its rows have this many bytes before compression, or
    /// it is 15 minutes old. See [`roll_time`](Self::roll_time).
    #[must_use]
    pub fn roll_size(self, bytes: u64) -> Self {
        Self { roll_bytes: Some(bytes), ..self }
    }

    /// Puts each record in a folder `name=VALUE`, inside those of earlier calls. The value is
    /// percent-encoded, as Hive's is.
    #[must_use]
    pub fn partition_by<V: Display>(
        mut self,
        name: impl Into<String>,
        value: impl Fn(&T) -> V + 'static,
    ) -> Self {
        let write = Box::new(move |record: &T, out: &mut String| write!(out, "{}", value(record)));
        self.partitions.levels.push(Level::Value(name.into(), write));
        self
    }

    /// Puts each record in the folders of its event time, in UTC, inside those of earlier calls.
    #[must_use]
    pub fn partition_by_time(mut self, folders: TimeFolders) -> Self {
        self.partitions.levels.push(Level::Time(folders));
        self
    }

    /// Partitions by this time in place of the event time, which for a window's result is its last moment.
    #[must_use]
    pub fn time_of(mut self, time: impl Fn(&T) -> Timestamp + 'static) -> Self {
        self.partitions.time_of = Some(Box::new(time));
        self
    }

    /// Once the watermark is `delay` past the end of a partition [by time](Self::partition_by_time),
    /// rolls its files and puts an empty `_SUCCESS` beside them. Late records still add files to it.
    #[must_use]
    pub fn success_marker(mut self, delay: Duration) -> Self {
        self.partitions.success_delay = Some(delay);
        self
    }

    /// Writes through this file system in place of the operating system's, such as one that
    /// injects faults.
    #[must_use]
    #[doc(hidden)]
    pub fn file_system(self, file_system: Arc<dyn FileSystem>) -> Self {
        Self { folder: self.folder.file_system(file_system), ..self }
    }

    fn policy(&self) -> Policy {
        let marks_success = self.partitions.success_delay.is_some();
        match (self.roll_bytes, self.roll_time) {
            (None, None) => Policy { marks_success, ..Policy::default() },
            (bytes, age) => Policy {
                size_bytes: bytes.unwrap_or(ROLL_BYTES),
                age: age.unwrap_or(ROLL_TIME),
                marks_success,
            },
        }
    }
}

impl<T> fmt::Debug for FileSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl<T: 'static> Sink<T> for FileSink<T> {
    type Writer = FileSinkWriter<T>;
    type Publisher = FileSinkPublisher;

    fn open(self, context: &mut StepContext) -> Result<(Self::Writer, Self::Publisher), BoxError> {
        // With the step's name mixed in, two sinks of one job can share a folder and a prefix.
        let step = u64::from(crc32fast::hash(context.step().as_bytes()));
        let history = HistoryId::new(context.history().get() ^ step);
        let seat = Seat {
            history,
            epoch: context.epoch(),
            worker: context.worker(),
            workers: context.workers(),
        };
        let policy = self.policy();
        let Self { folder, compression, partitions, .. } = self;
        partitions.check().map_err(failure)?;
        let (encode, content) = self.encoding.start(self.decimal_places).map_err(failure)?;
        let is_plain = content == Content::Bytes { header: Vec::new() }
            && (compression, self.roll_bytes, self.roll_time) == (None, None, None)
            && partitions.levels.is_empty();

        // Both kinds of publisher are there, since the options may have changed since the checkpoint.
        let layout = Layout {
            prefix: folder.prefix.clone(),
            extension: folder.extension.clone(),
            content,
            compression,
        };
        let place = folder.place().map_err(failure)?;
        let opened =
            folder.is_local().then(|| publisher::open(folder, history, seat.epoch, seat.worker));
        let (direct, renamer) = opened.transpose().map_err(failure)?.unzip();
        let (own, all) =
            (context.restored(halves::OPEN)?, context.restored_all::<Backlog>(halves::OPEN)?);
        let (stager, joiner) =
            holdpoint_lake::open(place, seat, layout, policy, own, &all).map_err(failure)?;
        if renamer.is_none() {
            joiner.probe().map_err(failure)?;
        }
        let direct = direct.filter(|_| is_plain);
        let writer = FileSinkWriter { direct, stager, partitions, encode, buffer: Vec::new() };
        Ok((writer, FileSinkPublisher { renamer, joiner, seat }))
    }
}
