//! One file of blocks, as a worker's state uses it.

use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_core::FileHandle;
use holdpoint_storage::{BlockReader, Bytes, Storage, StorageError};

use super::layout::{BlockInfo, FILE_FORMAT, decode_index};

type Result<T> = std::result::Result<T, StorageError>;

#[derive(Clone, Debug)]
pub(crate) struct StateFile {
    pub(crate) handle: FileHandle,
    /// Where the file counts. After a rescale it may also hold other workers' keys.
    pub(crate) span: Span,
    pub(crate) blocks: Vec<BlockInfo>,
}

impl StateFile {
    /// Reads the file's index.
    pub(crate) async fn open(
        storage: Arc<dyn Storage>,
        handle: FileHandle,
        span: Span,
    ) -> Result<Self> {
        let reader = BlockReader::open(storage, handle.clone(), FILE_FORMAT).await?;
        let index = reader
            .last_block()
            .ok_or_else(|| StorageError::damaged(reader.name(), "it has no index"))?;
        let blocks = decode_index(reader.name(), handle.size_bytes(), &reader.read(index).await?)?;
        Ok(Self { handle, span, blocks })
    }
}

/// The checked payloads of `blocks`. Each run of adjacent blocks costs one request.
pub(crate) async fn read_payloads(
    storage: &dyn Storage,
    file: &FileHandle,
    blocks: &[BlockInfo],
) -> Result<Vec<Bytes>> {
    let (name, mut payloads) = (storage.describe(file.path()), Vec::new());
    let runs: Vec<_> = blocks.chunk_by(|a, b| a.place.range().end == b.place.offset()).collect();
    for run in runs {
        let range = run[0].place.offset()..run[run.len() - 1].place.range().end;
        let mut bytes = storage.get_range(file.path(), range).await?;
        for BlockInfo { place, .. } in run {
            let stored = bytes.split_to((place.range().end - place.offset()) as usize);
            payloads.push(place.decode(&name, &stored)?);
        }
    }
    Ok(payloads)
}
