use std::time::Duration;

use holdpoint_core::{CheckpointId, Totals};
use holdpoint_supervisor::Ending;

use super::Status;

/// What one call of [`Job::run`](crate::Job::run) did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub ending: Ending,
    /// How many records this process's sources read, counting again what a restart repeated.
    pub records_read: u64,
    /// What the whole job has done since its first start, if it has a checkpoint and had not finished
    /// before.
    pub totals: Option<Totals>,
    /// How long it ran.
    pub elapsed: Duration,
    /// How many checkpoints it committed.
    pub checkpoints: u64,
    /// The checkpoint from which it first resumed, if it did not start afresh.
    pub resumed_from: Option<CheckpointId>,
    /// How often it started again by itself.
    pub restarts: u64,
    /// What the user should know, such as state that was dropped or a watermark far ahead.
    pub notes: Vec<String>,
}

impl Summary {
    pub(super) fn new(ending: Ending, status: &Status, elapsed: Duration) -> Self {
        Self {
            ending,
            records_read: status.records_read(),
            totals: status.totals(),
            elapsed,
            checkpoints: status.checkpoints.committed,
            resumed_from: status.resumed_from,
            restarts: status.restarts,
            notes: status.notes.clone(),
        }
    }
}
