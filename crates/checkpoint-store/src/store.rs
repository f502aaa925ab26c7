use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Checkpoint, CheckpointId, JobStatus, StatePart};

use crate::{ClaimMode, Cleaner, Registry, Snapshot, StoreError};

/// What to run once the files that an addition made garbage are deleted or given up.
pub type AfterCleanup = Box<dyn FnOnce() + Send>;

/// A bounded list of completed checkpoints, which decides when each of their files goes.
///
/// A file that is handed to a store is the store's to delete. Checkpoints are told apart by id and
/// files by path, so an equal copy of a retained checkpoint cannot get its files deleted.
///
/// Implement it under [`#[async_trait]`](crate::async_trait).
#[async_trait]
pub trait CheckpointStore: Debug + Send + Sync {
    /// Notes one part of a pending checkpoint, which keeps its shared files from being released.
    ///
    /// The call is optional, as [`add`](Self::add) does the same for all parts. If the checkpoint
    /// is no longer pending, the part is [discarded](Self::discard).
    ///
    /// # Errors
    /// [`StoreError::Refused`] if the part names a file that may be gone. The checkpoint is then
    /// discarded.
    fn acknowledge(
        &self,
        id: CheckpointId,
        part: &StatePart,
        cleaner: &Cleaner,
    ) -> Result<(), StoreError>;

    /// Gives up a checkpoint. It may be repeated for parts that come late.
    ///
    /// The private files of `parts`, and of the parts acknowledged before, go at once. Shared
    /// files stay until their last use is subsumed, since a later checkpoint may name them. The
    /// files of a checkpoint that is retained, or may be, are left alone.
    fn discard(&self, id: CheckpointId, parts: &[StatePart], cleaner: &Cleaner);

    /// Commits a checkpoint and subsumes the oldest beyond the maximum. Returns the newest of
    /// those, if any.
    ///
    /// Their files, the shared files that nothing needs any more and the files of older pending
    /// checkpoints go to `cleaner`.
    ///
    /// # Errors
    /// After one that [is a stop](StoreError::is_stop), the checkpoint may be committed and nothing
    /// is deleted; dropping the future can have the same effect. After any other it is not
    /// committed, and has been discarded.
    async fn add(
        &self,
        checkpoint: Checkpoint,
        cleaner: &Cleaner,
    ) -> Result<Option<Arc<Checkpoint>>, StoreError> {
        self.add_then(checkpoint, cleaner, Box::new(|| {})).await
    }

    /// Like [`add`](Self::add), and has `cleaner` run `after_cleanup` once it has dealt with those
    /// files.
    ///
    /// # Errors
    /// As for `add`. The action is then dropped.
    async fn add_then(
        &self,
        checkpoint: Checkpoint,
        cleaner: &Cleaner,
        after_cleanup: AfterCleanup,
    ) -> Result<Option<Arc<Checkpoint>>, StoreError>;

    /// Makes a snapshot the first retained checkpoint, with its files where they are.
    ///
    /// Their paths gain the prefix of [`Mounted`](holdpoint_storage::Mounted): read them, and
    /// clean, through such a storage. Claiming another job's location fences that job for good,
    /// and restores the checkpoint that is then its newest.
    ///
    /// # Errors
    /// [`StoreError::Refused`] if the store has checkpoints; [`StoreError::Unusable`] if another
    /// job has claimed the snapshot; otherwise as for [`add`](Self::add).
    async fn restore(&self, snapshot: &Snapshot, mode: ClaimMode) -> Result<(), StoreError>;

    /// Ends the store. Pending checkpoints are discarded, and so are the retained ones unless the
    /// [`Retention`](crate::Retention) keeps them. Wait for the cleaner to go idle afterwards.
    ///
    /// # Errors
    /// As for [`add`](Self::add); nothing is then deleted that another leader could need.
    async fn shut_down(&self, status: JobStatus, cleaner: &Cleaner) -> Result<(), StoreError>;

    /// The retained checkpoints, from the oldest to the newest.
    fn all(&self) -> Vec<Arc<Checkpoint>>;

    /// The newest checkpoint.
    fn latest(&self) -> Option<Arc<Checkpoint>> {
        self.all().pop()
    }

    /// The id of the newest checkpoint.
    fn latest_id(&self) -> Option<CheckpointId> {
        self.latest().map(|checkpoint| checkpoint.id)
    }

    /// How many checkpoints are retained.
    fn retained_count(&self) -> usize {
        self.all().len()
    }

    /// How many checkpoints are retained at most, once one has been added.
    fn max_retained(&self) -> usize;

    /// The registry of shared files, to resolve placeholders and to ask. The store releases.
    ///
    /// # Errors
    /// [`StoreError::Deactivated`] if there is none.
    fn registry(&self) -> Result<&Registry, StoreError>;

    /// Whether a checkpoint's description must be in storage for it to be retained. A store that
    /// says so writes it there itself.
    fn requires_externalized_checkpoints(&self) -> bool;
}
