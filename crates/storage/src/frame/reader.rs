use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use holdpoint_core::FileHandle;

use super::layout::{self, HEADER_BYTES, TRAILER_BYTES};
use super::{Block, Format};
use crate::{Storage, StorageError};

/// How much of a file's end is read on opening, in the hope that it holds the index.
const TAIL_BYTES: u64 = 64 << 10;

/// Reads and checks chosen blocks of a file, without fetching the rest.
#[derive(Clone, Debug)]
pub struct BlockReader {
    storage: Arc<dyn Storage>,
    file: FileHandle,
    name: String,
    version: u16,
    last: Option<Block>,
    tail: Bytes,
}

impl BlockReader {
    /// Checks the file's header and trailer. A file of up to 64 KiB costs one request in all.
    ///
    /// # Errors
    /// Those of [`Storage::get_range`] and of [`Format::decode`].
    pub async fn open(
        storage: Arc<dyn Storage>,
        file: FileHandle,
        format: Format,
    ) -> Result<Self, StorageError> {
        let (name, size) = (storage.describe(file.path()), file.size_bytes());
        if size < (HEADER_BYTES + TRAILER_BYTES) as u64 {
            return Err(layout::cut_short(&name));
        }
        let tail = storage.get_range(file.path(), size.saturating_sub(TAIL_BYTES)..size);
        let (header, tail) = if size <= TAIL_BYTES {
            tail.await.map(|whole| (whole.clone(), whole))?
        } else {
            futures::future::try_join(storage.get_range(file.path(), 0..HEADER_BYTES as u64), tail)
                .await?
        };
        let version = format.accept(&name, &header)?;
        let trailer = &tail[tail.len().saturating_sub(TRAILER_BYTES)..];
        let last = layout::parse_trailer(&name, size - TRAILER_BYTES as u64, trailer)?;
        Ok(Self { storage, file, name, version, last, tail })
    }

    /// The version in which the file was written.
    pub fn version(&self) -> u16 {
        self.version
    }

    /// The file's full name, for errors.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The last block, unless the file has none.
    pub fn last_block(&self) -> Option<Block> {
        self.last
    }

    /// The payload of one block.
    ///
    /// # Errors
    /// Those of [`Storage::get_range`]; [`StorageError::Damaged`] if the block is not as written.
    pub async fn read(&self, block: Block) -> Result<Bytes, StorageError> {
        block.decode(&self.name, &self.fetch(block.range()).await?)
    }

    /// The payloads of several blocks, in order. Each run of adjacent blocks costs one request.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub async fn read_many(&self, blocks: &[Block]) -> Result<Vec<Bytes>, StorageError> {
        let mut payloads = Vec::with_capacity(blocks.len());
        for run in blocks.chunk_by(|a, b| a.range().end == b.offset()) {
            let mut bytes = self.fetch(run[0].offset()..run[run.len() - 1].range().end).await?;
            for block in run {
                let stored = bytes.split_to((block.range().end - block.offset()) as usize);
                payloads.push(block.decode(&self.name, &stored)?);
            }
        }
        Ok(payloads)
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        if range.end > self.file.size_bytes() {
            return Err(layout::cut_short(&self.name));
        }
        let tail_start = self.file.size_bytes() - self.tail.len() as u64;
        match range.start.checked_sub(tail_start) {
            Some(start) => Ok(self.tail.slice(start as usize..(range.end - tail_start) as usize)),
            None => self.storage.get_range(self.file.path(), range).await,
        }
    }
}
