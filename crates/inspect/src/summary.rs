use futures::executor::block_on;
use holdpoint_checkpoint_store::{Catalog, CatalogEntry};
use holdpoint_core::{Checkpoint, CheckpointId, CheckpointKind, Timestamp};
use serde::Serialize;

use crate::{Checkpoints, Error};

/// The figures of one checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckpointSummary {
    /// Its id.
    pub id: CheckpointId,
    /// Why it was taken.
    pub kind: CheckpointKind,
    /// The name of the job that took it.
    pub job: String,
    /// When it was triggered.
    pub triggered_at: Timestamp,
    /// From then until every worker had written its state.
    pub duration_ms: u64,
    /// How many workers took it.
    pub workers: u32,
    /// Whether it was taken after the end of all input.
    pub finished: bool,
    /// How many entries all its steps have.
    pub entries: u64,
    /// Bytes written for it.
    pub new_bytes: u64,
    /// Bytes that a restore reads.
    pub total_bytes: u64,
}

impl CheckpointSummary {
    pub(crate) fn new(checkpoint: &Checkpoint) -> Self {
        let duration = checkpoint.acknowledged_at.since(checkpoint.triggered_at);
        Self {
            id: checkpoint.id,
            kind: checkpoint.kind,
            job: checkpoint.job.clone(),
            triggered_at: checkpoint.triggered_at,
            duration_ms: duration.as_millis().try_into().unwrap_or(u64::MAX),
            workers: checkpoint.workers,
            finished: checkpoint.finished,
            entries: total(checkpoint.parts.iter().map(|part| part.entries)),
            new_bytes: total(checkpoint.parts.iter().map(|part| part.new_bytes)),
            total_bytes: checkpoint.total_bytes(),
        }
    }
}

/// Adds up figures that were read from a file, and so may be anything.
pub(crate) fn total(figures: impl Iterator<Item = u64>) -> u64 {
    figures.fold(0, u64::saturating_add)
}

/// A retained checkpoint. It serializes as its summary, or as `{"id", "error"}`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedCheckpoint {
    /// Its id.
    pub id: CheckpointId,
    /// Its figures, or why its description cannot be read.
    pub summary: Result<CheckpointSummary, Error>,
}

impl ListedCheckpoint {
    fn new(entry: &CatalogEntry) -> Self {
        let summary = entry.checkpoint.as_deref().map(CheckpointSummary::new);
        Self { id: entry.id, summary: summary.map_err(|error| error.clone().into()) }
    }
}

impl Serialize for ListedCheckpoint {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Unreadable {
            id: CheckpointId,
            error: String,
        }
        match &self.summary {
            Ok(summary) => summary.serialize(serializer),
            Err(error) => {
                Unreadable { id: self.id, error: error.to_string() }.serialize(serializer)
            }
        }
    }
}

impl Checkpoints {
    /// The retained checkpoints, oldest first. It reads their descriptions, but no state.
    ///
    /// # Errors
    /// [`Error::Empty`] if no job has started here; [`Error::Storage`] if storage fails or the
    /// manifest is damaged.
    pub fn list(&self) -> Result<Vec<ListedCheckpoint>, Error> {
        let catalog = block_on(self.catalog())?;
        Ok(catalog.iter().flat_map(Catalog::entries).map(ListedCheckpoint::new).collect())
    }
}
