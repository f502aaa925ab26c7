//! Reads the wanted columns of one row group at a time.

mod footer;
mod projection;
mod values;
mod windows;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, io};

use holdpoint_formats::{ReadOptions, Refusal, Rows, Setting, Wanted};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use projection::Projection;
pub use windows::Fetch;
use windows::{Source, Windows};

/// Small enough that a batch's text stays in a core's cache.
const BATCH_ROWS: usize = 2048;
const MAX_FOOTER_BYTES: u64 = 256 << 20;

/// Why a file cannot be read. The caller adds which file that is.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The error of the [`Fetch`].
    #[error(transparent)]
    Fetch(#[from] io::Error),
    /// It lacks its end, perhaps because it is still being written.
    #[error("it does not end as Parquet does: it is cut short, or is not Parquet")]
    Cut,
    /// It is damaged, or lacks what is wanted.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

fn damaged(cause: impl fmt::Display) -> ReadError {
    Refusal::new(format!("its Parquet data is damaged: {cause}")).into()
}

/// Runs the library, which hides the errors of fetching in its own and panics on some damage.
fn guarded<T, E: fmt::Display>(
    source: &Source,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, ReadError> {
    let failure = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => damaged(error),
        Err(_) => damaged("it cannot be decoded"),
    };
    Err(source.take_failure().map_or(failure, ReadError::Fetch))
}

/// An open file.
pub struct Reader {
    source: Arc<Source>,
    metadata: ArrowReaderMetadata,
    projection: Arc<Projection>,
    groups: Vec<Range<u64>>,
    options: ReadOptions,
}

impl Reader {
    /// Reads the footer of a file of this size.
    ///
    /// # Errors
    /// See [`ReadError`].
    pub fn open(
        size_bytes: u64,
        fetch: Fetch,
        wanted: &Wanted,
        options: &ReadOptions,
    ) -> Result<Self, ReadError> {
        let room = size_bytes.checked_sub(12).ok_or(ReadError::Cut)?;
        let tail = fetch(size_bytes.saturating_sub(64 << 10)..size_bytes)?;
        let footer_bytes = match tail.last_chunk() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
                u64::from(u32::from_le_bytes([a, b, c, d]))
            }
            Some([.., b'P', b'A', b'R', b'E']) => {
                return Err(Refusal::new("it is encrypted").into());
            }
            _ => return Err(ReadError::Cut),
        };
        if footer_bytes > room.min(MAX_FOOTER_BYTES) {
            return Err(damaged("its footer is longer than the file, or than 256 MiB"));
        }
        let footer = match (tail.len() - 8).checked_sub(footer_bytes as usize) {
            Some(start) => tail.slice(start..tail.len() - 8),
            None => fetch(size_bytes - 8 - footer_bytes..size_bytes - 8)?,
        };
        let source = Arc::new(Source::new(fetch, size_bytes));
        let metadata = guarded(&source, || footer::decode(&footer))?;
        let projection = Arc::new(Projection::new(&metadata, wanted)?);
        let (mut groups, mut start) = (Vec::new(), 0_u64);
        for group in metadata.metadata().row_groups() {
            let end = u64::try_from(group.num_rows()).ok().and_then(|rows| start.checked_add(rows));
            let end = end.ok_or_else(|| damaged("a row group has an impossible number of rows"))?;
            groups.push(std::mem::replace(&mut start, end)..end);
        }
        if i64::try_from(start) != Ok(metadata.metadata().file_metadata().num_rows()) {
            return Err(damaged("its row groups do not add up to its number of rows"));
        }
        Ok(Self { source, metadata, projection, groups, options: options.clone() })
    }

    /// The rows of each row group, counted from the file's first.
    pub fn groups(&self) -> &[Range<u64>] {
        &self.groups
    }

    /// An empty store for its rows.
    pub fn rows(&self) -> Rows {
        Rows::new(self.projection.names.clone(), &self.options)
    }

    /// Starts on `rows`, which lie within one row group.
    ///
    /// # Errors
    /// See [`ReadError`].
    pub fn scan(&self, rows: Range<u64>) -> Result<Scan, ReadError> {
        let group = self.groups.partition_point(|group| group.end <= rows.start);
        let batches = guarded(&self.source, || -> Result<_, ParquetError> {
            let chunks = self.metadata.metadata().row_group(group).columns().iter().enumerate();
            let wanted = chunks.filter(|(leaf, _)| self.projection.mask.leaf_included(*leaf));
            let windows = Windows::new(&self.source, wanted.map(|(_, chunk)| chunk))?;
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(windows, self.metadata.clone());
            let builder =
                builder.with_projection(self.projection.mask.clone()).with_row_groups(vec![group]);
            match (rows.start - self.groups[group].start) as usize {
                0 => builder,
                done => builder.with_offset(done),
            }
            .with_batch_size(BATCH_ROWS)
            .build()
        })?;
        let (source, projection) = (Arc::clone(&self.source), Arc::clone(&self.projection));
        Ok(Scan {
            source,
            projection,
            batches,
            left: rows,
            max_row_bytes: self.options.max_row_bytes,
        })
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("groups", &self.groups).finish_non_exhaustive()
    }
}

/// A pass over some rows.
pub struct Scan {
    source: Arc<Source>,
    projection: Arc<Projection>,
    batches: ParquetRecordBatchReader,
    left: Range<u64>,
    max_row_bytes: usize,
}

impl Scan {
    /// Replaces `rows` with the next ones, which are none at the end.
    ///
    /// # Errors
    /// See [`ReadError`].
    pub fn fill(&mut self, rows: &mut Rows) -> Result<(), ReadError> {
        rows.clear();
        if self.left.is_empty() {
            return Ok(());
        }
        let batch = guarded(&self.source, || self.batches.next().transpose())?;
        let batch = batch.ok_or_else(|| damaged("a row group has fewer rows than it says"))?;
        let columns = self.projection.columns(&batch);
        let count = (batch.num_rows() as u64).min(self.left.end - self.left.start);
        for (place, number) in (self.left.start + 1..=self.left.start + count).enumerate() {
            for (column, name) in columns.iter().zip(&self.projection.names) {
                rows.value(|out| column.write(place, out))
                    .map_err(|cause| Refusal::new(format!("field {name:?}: {cause}")).at(number))?;
            }
            if rows.end_row() > self.max_row_bytes {
                let cause =
                    format!("the row is longer than the limit of {} bytes", self.max_row_bytes);
                return Err(Refusal::new(cause).without(Setting::MaxRowBytes).at(number).into());
            }
        }
        self.left.start += count;
        Ok(())
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("left", &self.left).finish_non_exhaustive()
    }
}
