use std::collections::VecDeque;
use std::time::Duration;

use holdpoint_core::{CheckpointId, CheckpointKind, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Barrier, EndMode};

/// Why a checkpoint was not committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AbortCause {
    /// A worker could not take it.
    #[error("step `{step}` on worker {worker} declined: {cause}")]
    #[non_exhaustive]
    Declined {
        /// The worker's index.
        worker: u32,
        /// The step's name.
        step: String,
        /// What the worker reported.
        cause: String,
    },
    /// Some worker did not answer in time.
    #[error(
        "{missing} of the workers, the first being worker {first}, did not answer in {after:?}"
    )]
    #[non_exhaustive]
    TimedOut {
        /// The timeout.
        after: Duration,
        /// How many workers had not answered.
        missing: u32,
        /// The lowest index among them.
        first: u32,
    },
    /// The store did not take it, or cannot tell whether it did.
    #[error("the commit failed: {0}")]
    Commit(String),
    /// A later checkpoint was ready first. This is no failure.
    #[error("checkpoint {0} was ready first")]
    Overtaken(CheckpointId),
    /// The job failed.
    #[error("{0}")]
    JobFailed(String),
    /// The job was canceled. This is no failure.
    #[error("the job was canceled")]
    Canceled,
}

impl AbortCause {
    /// Whether something went wrong.
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Overtaken(_) | Self::Canceled)
    }
}

/// How far a checkpoint got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckpointStatus {
    /// It has not ended yet.
    Triggered,
    /// It is durable.
    Committed,
    /// It was given up.
    Aborted(AbortCause),
}

/// What one step put into one checkpoint. Times are the longest of any worker; sizes are sums.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepStats {
    /// The step's name.
    pub step: String,
    /// From the trigger until the step had all its records.
    pub alignment: Duration,
    /// On the worker, with records held up.
    pub sync_phase: Duration,
    /// Off the worker.
    pub async_phase: Duration,
    /// The worker on which the three together took longest.
    pub slowest_worker: u32,
    /// How many entries its state has.
    pub entries: u64,
    /// Bytes written for this checkpoint.
    pub new_bytes: u64,
    /// Bytes of its state. A file that several workers share counts for each.
    pub total_bytes: u64,
}

/// What one checkpoint cost, and how it ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointStats {
    /// The checkpoint.
    pub id: CheckpointId,
    /// Whether a savepoint was asked of it.
    pub kind: CheckpointKind,
    pub(crate) ending: Option<EndMode>,
    /// When it was triggered.
    pub triggered_at: Timestamp,
    /// How far it got.
    pub status: CheckpointStatus,
    /// How many workers acknowledged it.
    pub acknowledged_workers: u32,
    /// From the trigger to its end, the commit included.
    pub duration: Duration,
    /// How long the store took over it.
    pub commit: Duration,
    /// Bytes written for it.
    pub new_bytes: u64,
    /// Bytes that a restore reads; zero unless every worker acknowledged.
    pub total_bytes: u64,
    /// Its steps, in the order in which workers first named them.
    pub steps: Vec<StepStats>,
}

impl CheckpointStats {
    /// Whether it was to be the job's last.
    pub fn is_last(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether it was to be the last because of a stop, and not the end of input.
    pub fn is_stop(&self) -> bool {
        self.ending == Some(EndMode::Stop)
    }

    pub(crate) fn triggered(barrier: Barrier) -> Self {
        Self {
            id: barrier.id,
            kind: barrier.kind,
            ending: barrier.ending,
            triggered_at: barrier.triggered_at,
            status: CheckpointStatus::Triggered,
            acknowledged_workers: 0,
            duration: Duration::ZERO,
            commit: Duration::ZERO,
            new_bytes: 0,
            total_bytes: 0,
            steps: Vec::new(),
        }
    }
}

/// A job's totals and its latest checkpoints. It can outlive a coordinator, and so span restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// How many checkpoints were triggered.
    pub triggered: u64,
    /// How many were committed.
    pub committed: u64,
    /// How many failed.
    pub failed: u64,
    /// How many failed since the last commit.
    pub failed_in_a_row: u64,
    /// The newest committed checkpoint, however long ago.
    pub last_committed: Option<CheckpointStats>,
    /// The latest checkpoints, oldest first. At least 128 are kept.
    pub history: VecDeque<CheckpointStats>,
}

impl Statistics {
    /// How many checkpoints the history holds.
    const HISTORY: usize = 128;

    /// Takes in an [`Action::Record`](crate::Action::Record).
    #[doc(hidden)]
    pub fn record(&mut self, stats: CheckpointStats) {
        match &stats.status {
            CheckpointStatus::Triggered => self.triggered += 1,
            CheckpointStatus::Committed => {
                self.committed += 1;
                self.failed_in_a_row = 0;
                self.last_committed = Some(stats.clone());
            }
            CheckpointStatus::Aborted(cause) => {
                self.failed += u64::from(cause.is_failure());
                self.failed_in_a_row += u64::from(cause.is_failure());
            }
        }
        // An id can come again after a restart, so only an open entry is replaced.
        let open = |old: &&mut CheckpointStats| {
            old.id == stats.id && old.status == CheckpointStatus::Triggered
        };
        if let Some(old) = self.history.iter_mut().rev().find(open) {
            *old = stats;
        } else {
            if self.history.len() >= Self::HISTORY {
                self.history.pop_front();
            }
            self.history.push_back(stats);
        }
    }
}
