use std::sync::Arc;

use holdpoint_core::{Checkpoint, FileHandle};
use holdpoint_storage::Storage;

use crate::layout::SAVEPOINT;
use crate::metadata::{Metadata, Record};
use crate::{StoreError, StoreOptions};

/// One checkpoint and the storage that holds its files: something to start from, or to export.
#[derive(Clone, Debug)]
pub struct Snapshot {
    storage: Arc<dyn Storage>,
    checkpoint: Arc<Checkpoint>,
    published: bool,
    pub(crate) metadata: FileHandle,
    /// Set if it is the newest checkpoint of a job, which may be running: where to look again.
    pub(crate) job: Option<Arc<dyn Storage>>,
    pub(crate) options: StoreOptions,
}

impl Snapshot {
    /// The checkpoint whose metadata is at `path`, such as one that a memory store has kept.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if the file cannot be read.
    pub async fn read_metadata(storage: Arc<dyn Storage>, path: &str) -> Result<Self, StoreError> {
        let bytes = storage.get(path).await?;
        let Metadata { published, checkpoint } = Metadata::decode(&storage.describe(path), &bytes)?;
        Ok(Self::fixed(storage, checkpoint, FileHandle::new(path, bytes.len() as u64), published))
    }

    pub(crate) fn fixed(
        storage: Arc<dyn Storage>,
        checkpoint: Arc<Checkpoint>,
        metadata: FileHandle,
        published: bool,
    ) -> Self {
        Self {
            storage,
            checkpoint,
            published,
            metadata,
            job: None,
            options: StoreOptions::default(),
        }
    }

    pub(crate) fn none_at(location: String) -> StoreError {
        StoreError::unusable(location, "it holds no savepoint and no completed checkpoint")
    }

    /// The checkpoint.
    pub fn checkpoint(&self) -> &Arc<Checkpoint> {
        &self.checkpoint
    }

    /// The storage in which its paths resolve.
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.storage
    }

    /// The file that describes it.
    pub fn metadata(&self) -> &FileHandle {
        &self.metadata
    }

    /// Whether the output that it holds is confirmed to be published.
    pub fn is_published(&self) -> bool {
        self.published
    }

    /// Whether it lies in a job's location, among other checkpoints.
    pub(crate) fn is_in_job(&self) -> bool {
        self.metadata.path() != SAVEPOINT
    }
}
