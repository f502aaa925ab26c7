use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Checkpoint, CheckpointId, JobStatus, StatePart};

use crate::{AfterCleanup, CheckpointStore, ClaimMode, Cleaner, Registry, Snapshot, StoreError};

/// The store of a job without checkpoints. It is empty, deletes nothing, and answers whatever
/// would fill it with [`StoreError::Deactivated`].
#[derive(Clone, Copy, Debug, Default)]
pub struct DeactivatedStore;

#[async_trait]
impl CheckpointStore for DeactivatedStore {
    fn acknowledge(&self, _: CheckpointId, _: &StatePart, _: &Cleaner) -> Result<(), StoreError> {
        Err(StoreError::Deactivated)
    }

    fn discard(&self, _: CheckpointId, _: &[StatePart], _: &Cleaner) {}

    async fn add_then(
        &self,
        _: Checkpoint,
        _: &Cleaner,
        _: AfterCleanup,
    ) -> Result<Option<Arc<Checkpoint>>, StoreError> {
        Err(StoreError::Deactivated)
    }

    async fn restore(&self, _: &Snapshot, _: ClaimMode) -> Result<(), StoreError> {
        Err(StoreError::Deactivated)
    }

    async fn shut_down(&self, _: JobStatus, _: &Cleaner) -> Result<(), StoreError> {
        Ok(())
    }

    fn all(&self) -> Vec<Arc<Checkpoint>> {
        Vec::new()
    }

    fn max_retained(&self) -> usize {
        0
    }

    fn registry(&self) -> Result<&Registry, StoreError> {
        Err(StoreError::Deactivated)
    }

    fn requires_externalized_checkpoints(&self) -> bool {
        false
    }
}
