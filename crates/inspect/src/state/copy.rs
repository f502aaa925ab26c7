//! Keeps a checkpoint's files out of the reach of the job that is about to delete them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdpoint_core::{Clock, FileHandle, StatePart, SystemClock};
use holdpoint_storage::{FileStorage, MemoryStorage, Storage, StorageError};
use tempfile::TempDir;

use crate::checkpoints::{Chosen, PARALLEL_READS};
use crate::summary::total;

const MEMORY_BYTES: u64 = 64 << 20;

/// A job with no checkpoint for this long has stopped, or is too slow to overtake a reader.
const QUIET: Duration = Duration::from_secs(600);

/// Whether a job may subsume the checkpoint soon. A wrong "no" ends in an error, not in wrong state.
pub(super) fn is_needed(chosen: &Chosen) -> bool {
    let newest = chosen.catalog.latest().ok().flatten().unwrap_or(chosen.checkpoint.clone());
    chosen.catalog.progress().is_some_and(|progress| !progress.finished)
        && SystemClock.now().since(newest.acknowledged_at) < QUIET
}

#[derive(Debug)]
pub(super) struct LocalCopy {
    storage: Arc<dyn Storage>,
    files: BTreeSet<FileHandle>,
    _folder: Option<TempDir>,
}

fn files(parts: &VecDeque<StatePart>) -> BTreeSet<&FileHandle> {
    parts.iter().flat_map(StatePart::files).collect()
}

impl LocalCopy {
    /// An empty place that is large enough for `parts`.
    pub(super) fn for_parts(parts: &VecDeque<StatePart>) -> Result<Self, StorageError> {
        if total(files(parts).into_iter().map(FileHandle::size_bytes)) <= MEMORY_BYTES {
            let storage = Arc::new(MemoryStorage::default());
            return Ok(Self { storage, files: BTreeSet::new(), _folder: None });
        }
        let folder = TempDir::with_prefix("holdpoint-state-").map_err(|cause| {
            StorageError::unavailable(std::env::temp_dir().display().to_string(), cause)
        })?;
        let storage = Arc::new(FileStorage::new(folder.path())?);
        Ok(Self { storage, files: BTreeSet::new(), _folder: Some(folder) })
    }

    /// Comes to hold the files of `parts`. What it has from an earlier checkpoint is not read
    /// again, so each try is shorter than the last.
    pub(super) async fn catch_up(
        &mut self,
        from: &dyn Storage,
        parts: &VecDeque<StatePart>,
    ) -> Result<Arc<dyn Storage>, StorageError> {
        let (wanted, to) = (files(parts), &*self.storage);
        let stale = self.files.iter().filter(|file| !wanted.contains(file));
        let stale: Vec<_> = stale.map(|file| file.path().to_owned()).collect();
        self.files.retain(|file| wanted.contains(file));
        to.delete(&stale).await.into_iter().collect::<Result<(), _>>()?;

        let lacking = wanted.into_iter().filter(|file| !self.files.contains(file));
        let copies = lacking.map(|file| holdpoint_storage::copy(from, file, to, file.path()));
        let copies: Vec<_> = stream::iter(copies).buffer_unordered(PARALLEL_READS).collect().await;
        self.files.extend(copies.iter().flatten().cloned());
        copies.into_iter().try_for_each(|copy| copy.map(drop))?;
        Ok(self.storage.clone())
    }
}
