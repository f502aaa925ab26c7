//! When a run sweeps.
//!
//! It does so as it starts, and after a checkpoint was aborted: an upload that lands but reports
//! failure is in no report. A sweep can take such a file once every retained checkpoint is newer.

use holdpoint_checkpoint_store::{Cleaner, DurableStore};
use holdpoint_core::CheckpointId;

/// Deletes the orphans, if the location can be listed.
pub(crate) async fn sweep(store: DurableStore, cleaner: Cleaner) {
    if let Err(error) = store.sweep(&cleaner).await {
        tracing::warn!(%error, "orphans stay until the next sweep");
    }
}

/// Decides when aborted checkpoints call for a sweep. One runs at a time.
#[derive(Default)]
pub(crate) struct Sweeps {
    /// The oldest and newest aborted checkpoint whose unreported uploads no sweep has taken yet.
    unswept: Option<(CheckpointId, CheckpointId)>,
    is_running: bool,
}

impl Sweeps {
    pub(crate) fn aborted(&mut self, id: CheckpointId) {
        let (oldest, newest) = self.unswept.unwrap_or((id, id));
        self.unswept = Some((oldest.min(id), newest.max(id)));
    }

    /// Whether to start one, now that `floor` is the oldest retained checkpoint.
    pub(crate) fn begin(&mut self, floor: CheckpointId) -> bool {
        let due = self.unswept.filter(|(oldest, _)| !self.is_running && floor > *oldest);
        let Some((_, newest)) = due else { return false };
        self.unswept = (newest >= floor).then_some((newest, newest));
        self.is_running = true;
        true
    }

    pub(crate) fn ended(&mut self) {
        self.is_running = false;
    }
}
