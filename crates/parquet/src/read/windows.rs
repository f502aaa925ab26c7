//! Gives the library a row group's bytes, in few requests and without holding all of them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

/// How much is read ahead, of one column and of all together. A larger page is read whole.
const WINDOW_BYTES: u64 = 4 << 20;
const ALL_WINDOWS_BYTES: u64 = 32 << 20;

/// Gets exactly these bytes of a file.
pub type Fetch = Box<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>;

pub(super) struct Source {
    fetch: Fetch,
    size_bytes: u64,
    failure: Mutex<Option<io::Error>>,
}

impl Source {
    pub(super) fn new(fetch: Fetch, size_bytes: u64) -> Self {
        Self { fetch, size_bytes, failure: Mutex::default() }
    }

    pub(super) fn take_failure(&self) -> Option<io::Error> {
        self.failure.lock().take()
    }
}

/// A window on each wanted column, since the library reads them in turn.
#[derive(Clone)]
pub(super) struct Windows {
    source: Arc<Source>,
    /// Sorted.
    chunks: Arc<[Chunk]>,
}

struct Chunk {
    range: Range<u64>,
    /// Some of its bytes, and where they start.
    window: Mutex<(u64, Bytes)>,
}

fn outside() -> ParquetError {
    ParquetError::General("a page or a column lies outside its place".to_owned())
}

impl Windows {
    pub(super) fn new<'a>(
        source: &Arc<Source>,
        chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Result<Self> {
        let chunk = |metadata: &ColumnChunkMetaData| {
            let start = u64::try_from(
                metadata.dictionary_page_offset().unwrap_or(metadata.data_page_offset()),
            )
            .ok()?;
            let end = start.checked_add(metadata.compressed_size().try_into().ok()?)?;
            (end <= source.size_bytes)
                .then(|| Chunk { range: start..end, window: Mutex::default() })
        };
        let mut chunks: Vec<_> = chunks.map(chunk).collect::<Option<_>>().ok_or_else(outside)?;
        chunks.sort_by_key(|chunk| chunk.range.start);
        Ok(Self { source: Arc::clone(source), chunks: chunks.into() })
    }

    /// At least `length` bytes from `start`.
    fn from(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.saturating_add(length as u64);
        let after = self.chunks.partition_point(|chunk| chunk.range.start <= start);
        let chunk = self.chunks[..after]
            .last()
            .filter(|chunk| end <= chunk.range.end)
            .ok_or_else(outside)?;
        let mut window = chunk.window.lock();
        if start < window.0 || end > window.0 + window.1.len() as u64 {
            let ahead = WINDOW_BYTES.min(ALL_WINDOWS_BYTES / self.chunks.len() as u64);
            let fetched = (self.source.fetch)(start..end.max(start + ahead).min(chunk.range.end));
            let note = |error| {
                *self.source.failure.lock() = Some(error);
                ParquetError::General("cannot read".to_owned())
            };
            *window = (start, fetched.map_err(note)?);
        }
        Ok(window.1.slice((start - window.0) as usize..))
    }
}

impl Length for Windows {
    fn len(&self) -> u64 {
        self.source.size_bytes
    }
}

impl ChunkReader for Windows {
    type T = Onwards;

    fn get_read(&self, start: u64) -> Result<Onwards> {
        Ok(Onwards { windows: self.clone(), at: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length == 0 { Ok(Bytes::new()) } else { Ok(self.from(start, length)?.slice(..length)) }
    }
}

/// Reads a page's header, whose length is not known.
pub(super) struct Onwards {
    windows: Windows,
    at: u64,
}

impl Read for Onwards {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = (&self.windows.from(self.at, 1)?[..]).read(bytes)?;
        self.at += count as u64;
        Ok(count)
    }
}
