use std::fmt;

use holdpoint_core::{Checkpoint, CheckpointId, Epoch, HistoryId};
use serde::{Deserialize, Serialize};

/// What every worker of every process needs to know to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// This run's term. The names of state files and staged output carry it.
    pub epoch: Epoch,
    /// The line of checkpoints that this run continues.
    pub history: HistoryId,
    /// The id of the first barrier.
    pub first: CheckpointId,
    /// The state to start from, less the parts that no step takes.
    pub restored: Option<Checkpoint>,
    /// Whether the restored output is confirmed to be published, so that sinks can skip it.
    pub published: bool,
    /// Whether the job had finished and only needs publishing. Workers then read and flush
    /// nothing, and the first barrier ends the job.
    pub finished: bool,
    /// Where the snapshot is whose files the job uses in place. With this,
    /// [`Mounted`](holdpoint_storage::Mounted) gives the storage in which the restored
    /// paths resolve.
    pub claimed: Option<String>,
    /// What the user should be told about this start.
    pub notes: Vec<Note>,
}

impl Plan {
    /// The plan of a start from nothing.
    pub fn new(epoch: Epoch, history: HistoryId) -> Self {
        Self {
            epoch,
            history,
            first: CheckpointId::new(1),
            restored: None,
            published: false,
            finished: false,
            claimed: None,
            notes: Vec::new(),
        }
    }
}

/// Something that a start did, or was asked to do and did not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Note {
    /// The job began from the snapshot at this location.
    StartedFrom(String),
    /// The snapshot at this location was not used, since the job has checkpoints.
    SnapshotIgnored(String),
    /// The job stepped back to this checkpoint.
    SteppedBack(CheckpointId),
    /// An earlier start has already stepped back to this checkpoint.
    StepBackIgnored(CheckpointId),
    /// The saved state of this step was dropped.
    DroppedState(String),
    /// This sink was dropped from a checkpoint whose output was not confirmed as published.
    DroppedOutput(String),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartedFrom(location) => write!(f, "starting from {location}"),
            Self::SnapshotIgnored(location) => {
                write!(f, "not starting from {location}, since the job has checkpoints of its own")
            }
            Self::SteppedBack(id) => {
                write!(f, "stepped back to checkpoint {id}; output published after it will repeat")
            }
            Self::StepBackIgnored(id) => {
                write!(f, "not stepping back to checkpoint {id}, since an earlier start has")
            }
            Self::DroppedState(step) => write!(f, "dropped the saved state of step `{step}`"),
            Self::DroppedOutput(step) => {
                write!(f, "dropped the sink `{step}`, and any output that it had yet to publish")
            }
        }
    }
}
