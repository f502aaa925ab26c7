use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use holdpoint_core::{
    Checkpoint, CheckpointId, CheckpointKind, FileHandle, StatePart, Timestamp, Totals,
};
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
    /// What it had done by then, since the job's first start.
    pub totals: Option<Totals>,
}

impl StepStats {
    pub(crate) fn add(&mut self, part: &StatePart) {
        let sizes = part.files().map(FileHandle::size_bytes).chain([part.inline_bytes()]);
        self.total_bytes = sizes.fold(self.total_bytes, u64::saturating_add);
        self.new_bytes = self.new_bytes.saturating_add(part.new_bytes);
        self.entries = self.entries.saturating_add(part.entries);
    }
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
    /// When the last worker acknowledged it, once it has gone on to be committed. The time from its
    /// trigger until then is the duration that its description records.
    pub acknowledged_at: Option<Timestamp>,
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

    /// What the description of a committed checkpoint tells: no time of a phase, or of the commit.
    fn restored(checkpoint: &Checkpoint) -> Self {
        let mut steps = BTreeMap::<&str, StepStats>::new();
        for part in &checkpoint.parts {
            let new = || StepStats {
                step: part.step.clone(),
                totals: Some(checkpoint.totals_of(&part.step)),
                ..StepStats::default()
            };
            steps.entry(&part.step).or_insert_with(new).add(part);
        }
        Self {
            id: checkpoint.id,
            kind: checkpoint.kind,
            ending: checkpoint.finished.then_some(EndMode::Finish),
            triggered_at: checkpoint.triggered_at,
            acknowledged_at: Some(checkpoint.acknowledged_at),
            status: CheckpointStatus::Committed,
            acknowledged_workers: checkpoint.workers,
            duration: checkpoint.acknowledged_at.since(checkpoint.triggered_at),
            commit: Duration::ZERO,
            new_bytes: steps.values().map(|step| step.new_bytes).fold(0, u64::saturating_add),
            total_bytes: checkpoint.total_bytes(),
            steps: steps.into_values().collect(),
        }
    }

    pub(crate) fn triggered(barrier: Barrier) -> Self {
        Self {
            id: barrier.id,
            kind: barrier.kind,
            ending: barrier.ending,
            triggered_at: barrier.triggered_at,
            acknowledged_at: None,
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
    /// The newest committed checkpoint, however long ago. After a start it is the restored one.
    pub last_committed: Option<CheckpointStats>,
    /// The latest checkpoints, oldest first. At least 128 are kept.
    pub history: VecDeque<CheckpointStats>,
    /// The latest 32 that failed, however long ago, oldest first and without their steps. Of many
    /// failures in a row, the first and the last three are kept.
    pub failures: VecDeque<CheckpointStats>,
}

impl Statistics {
    /// How many checkpoints the history holds.
    const HISTORY: usize = 128;
    const FAILURES: usize = 32;

    /// Notes that a run begins, from this checkpoint or afresh.
    #[doc(hidden)]
    pub fn begin(&mut self, restored: Option<&Checkpoint>) {
        let known = self.last_committed.as_ref().map(|last| (last.id, last.triggered_at));
        if known != restored.map(|it| (it.id, it.triggered_at)) {
            self.last_committed = restored.map(CheckpointStats::restored);
        }
    }

    /// Ends the checkpoints under way in a run that is over, perhaps through a `failure`. Their
    /// coordinator may never say so.
    #[doc(hidden)]
    pub fn abandon(&mut self, now: Timestamp, failure: Option<&str>) {
        let cause = failure.map_or(AbortCause::Canceled, |it| AbortCause::JobFailed(it.to_owned()));
        for open in self.history.iter_mut().filter(|it| it.status == CheckpointStatus::Triggered) {
            open.status = CheckpointStatus::Aborted(cause.clone());
            open.duration = now.since(open.triggered_at);
        }
    }

    fn note_failure(&mut self, stats: &CheckpointStats) {
        self.failed += 1;
        self.failed_in_a_row += 1;
        if self.failed_in_a_row > 4 {
            self.failures.remove(self.failures.len().saturating_sub(3));
        } else if self.failures.len() >= Self::FAILURES {
            self.failures.pop_front();
        }
        self.failures.push_back(CheckpointStats { steps: Vec::new(), ..stats.clone() });
    }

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
            CheckpointStatus::Aborted(cause) if cause.is_failure() => self.note_failure(&stats),
            CheckpointStatus::Aborted(_) => {}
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
