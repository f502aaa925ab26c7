//! What the coordinator and the workers say to each other.
//!
//! All processes of a job run the same version. These types suit formats that do not describe
//! themselves.

use std::time::Duration;

use holdpoint_core::{CheckpointId, CheckpointKind, StatePart, Timestamp};
use serde::{Deserialize, Serialize};

/// How a job ends at a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndMode {
    /// Sources read no further and nothing is flushed, so the job can resume.
    Stop,
    /// All input was read, or no more is to be. Steps flush what they hold before the barrier passes.
    Finish,
}

/// The cut through the stream at which a checkpoint is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Barrier {
    /// The checkpoint. One coordinator's ids are consecutive.
    pub id: CheckpointId,
    /// Whether a user waits for a savepoint of it. It is committed like any other.
    pub kind: CheckpointKind,
    /// When it was triggered.
    pub triggered_at: Timestamp,
    /// Whether the job ends here. If so and the checkpoint fails, the next barrier ends it the
    /// same way.
    pub ending: Option<EndMode>,
}

impl Barrier {
    /// The barrier of an ordinary checkpoint, after which the job goes on.
    pub fn new(id: CheckpointId, triggered_at: Timestamp) -> Self {
        Self { id, kind: CheckpointKind::Checkpoint, triggered_at, ending: None }
    }
}

/// From the coordinator to every worker.
///
/// A worker may ignore a command that a later release adds, unless its program has asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Command {
    /// Take a checkpoint, and answer with [`Report::Acknowledged`] or [`Report::Declined`].
    Trigger(Barrier),
    /// This checkpoint is durable: publish all output up to it, and answer with
    /// [`Report::Published`]. The notice may be repeated, and a later one stands in for a lost one.
    Committed(CheckpointId),
    /// This checkpoint will never be committed: cancel its work. Its output is kept, for the next
    /// checkpoint covers it.
    Aborted(CheckpointId),
}

/// Where one step on one worker spent a checkpoint's time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepTiming {
    /// The step's name.
    pub step: String,
    /// From the trigger until the step had all its records.
    pub alignment: Duration,
    /// On the worker, with records held up.
    pub sync_phase: Duration,
    /// Off the worker.
    pub async_phase: Duration,
    /// This worker's share of the step's totals at the barrier, if it keeps totals.
    pub totals: Option<holdpoint_core::Totals>,
}

impl StepTiming {
    /// A step that took no time.
    pub fn new(step: impl Into<String>) -> Self {
        Self { step: step.into(), ..Self::default() }
    }
}

/// From a worker to the coordinator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Report {
    /// The state of all this worker's steps is durable.
    Acknowledged {
        /// The checkpoint.
        id: CheckpointId,
        /// The worker's index.
        worker: u32,
        /// A part for each step with state.
        parts: Vec<StatePart>,
        /// Where the time went.
        steps: Vec<StepTiming>,
    },
    /// The worker cannot take this checkpoint, but may take the next. It also says so of a
    /// checkpoint that was aborted under it, so that the files are cleaned.
    Declined {
        /// The checkpoint.
        id: CheckpointId,
        /// The worker's index.
        worker: u32,
        /// The step that failed.
        step: String,
        /// Why it did.
        cause: String,
        /// What was written so far.
        parts: Vec<StatePart>,
    },
    /// All this worker's sources have reached the end of their input. It still takes checkpoints.
    SourcesEnded {
        /// The worker's index.
        worker: u32,
    },
    /// This worker's sinks have published all output up to this checkpoint.
    Published {
        /// The checkpoint.
        id: CheckpointId,
        /// The worker's index.
        worker: u32,
    },
    /// A sink's buffer is full: trigger a checkpoint as soon as the policy allows.
    CheckpointWanted,
    /// The worker cannot go on. No checkpoint that still lacks an acknowledgement will complete.
    Failed {
        /// The worker's index.
        worker: u32,
        /// Why not.
        cause: String,
    },
}
