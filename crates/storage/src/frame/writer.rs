use std::sync::Arc;

use holdpoint_core::FileHandle;

use super::{Block, BlockEncoder, Format, PIECE_BYTES};
use crate::{Storage, StorageError, Upload};

/// Streams a file of blocks to storage. A file under 8 MiB costs one request.
///
/// Write an index as the last block: [`BlockReader::last_block`](crate::BlockReader::last_block)
/// finds it. Dropping the writer gives the file up.
#[derive(Debug)]
pub struct BlockWriter {
    storage: Arc<dyn Storage>,
    path: String,
    encoder: BlockEncoder,
    upload: Option<Box<dyn Upload>>,
    /// Set while a piece is on its way: if that fails or is dropped, the file has a gap.
    has_gap: bool,
}

impl BlockWriter {
    /// Starts the file at `path`. Nothing is sent yet.
    pub fn new(storage: Arc<dyn Storage>, path: impl Into<String>, format: Format) -> Self {
        let encoder = BlockEncoder::new(format);
        Self { storage, path: path.into(), encoder, upload: None, has_gap: false }
    }

    /// Appends a block.
    ///
    /// # Errors
    /// [`StorageError::Refused`] for a payload over [`Block::MAX_PAYLOAD_BYTES`], and those of
    /// [`Upload::write`], after which the file cannot be finished.
    pub async fn push(&mut self, payload: &[u8]) -> Result<Block, StorageError> {
        self.check_whole()?;
        if payload.len() > Block::MAX_PAYLOAD_BYTES {
            let cause = format!("a block of {} bytes is over the limit of 1 GiB", payload.len());
            return Err(StorageError::refused(self.storage.describe(&self.path), cause));
        }
        let block = self.encoder.push(payload);
        if self.encoder.buffered_bytes() >= PIECE_BYTES {
            self.has_gap = true;
            let upload = match &mut self.upload {
                Some(upload) => upload,
                none => none.insert(self.storage.upload(&self.path).await?),
            };
            upload.write(self.encoder.take()).await?;
            self.has_gap = false;
        }
        Ok(block)
    }

    /// The size of the file so far.
    pub fn size_bytes(&self) -> u64 {
        self.encoder.size_bytes()
    }

    /// Makes the file durable and visible.
    ///
    /// # Errors
    /// Those of [`Storage::put`].
    pub async fn finish(self) -> Result<FileHandle, StorageError> {
        self.check_whole()?;
        let sent_bytes = self.encoder.size_bytes() - self.encoder.buffered_bytes() as u64;
        let rest = self.encoder.finish();
        let handle = FileHandle::new(self.path, sent_bytes + rest.len() as u64);
        match self.upload {
            None => self.storage.put(handle.path(), rest).await?,
            Some(mut upload) => {
                upload.write(rest).await?;
                upload.finish().await?;
            }
        }
        Ok(handle)
    }

    fn check_whole(&self) -> Result<(), StorageError> {
        if self.has_gap {
            let file = self.storage.describe(&self.path);
            return Err(StorageError::unavailable(file, "an earlier write failed"));
        }
        Ok(())
    }
}
