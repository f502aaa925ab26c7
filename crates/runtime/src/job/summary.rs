use std::time::Duration;

use holdpoint_core::CheckpointId;
use serde::{Deserialize, Serialize};

use crate::Status;

/// How a job ended, when it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// All input was read, and all output is published.
    Finished,
    /// An earlier run had finished, so this one wrote nothing.
    AlreadyFinished,
    /// It was stopped at a last checkpoint, whose output is published. Windows are left open.
    Stopped,
    /// It was canceled, or stopped before it had started, and took no last checkpoint.
    Canceled,
}

/// What one call of [`Job::run`](crate::Job::run) did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub ending: Ending,
    /// How many records this process's sources read, counting again what a restart repeated.
    pub records_read: u64,
    /// How long it ran.
    pub elapsed: Duration,
    /// How many checkpoints it committed.
    pub checkpoints: u64,
    /// The checkpoint from which it first resumed, if it did not start afresh.
    pub resumed_from: Option<CheckpointId>,
    /// How often it started again by itself.
    pub restarts: u64,
    /// What the user should know of how it started, such as state that was dropped.
    pub notes: Vec<String>,
}

impl Summary {
    pub(super) fn new(ending: Ending, status: &Status, elapsed: Duration) -> Self {
        Self {
            ending,
            records_read: status.records_read(),
            elapsed,
            checkpoints: status.checkpoints.committed,
            resumed_from: status.resumed_from,
            restarts: status.restarts,
            notes: status.notes.clone(),
        }
    }
}
