//! What goes between the coordinator and the driver that does its I/O.

use std::time::Duration;

use holdpoint_core::{Checkpoint, CheckpointId, Clock, StatePart, Timestamp};

use crate::{AbortCause, CheckpointStats, Command, EndMode};

/// A reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub(crate) elapsed: Duration,
    pub(crate) time: Timestamp,
}

impl Now {
    /// `elapsed` never goes back and decides everything; `time` only labels checkpoints.
    pub fn new(elapsed: Duration, time: Timestamp) -> Self {
        Self { elapsed, time }
    }

    /// Reads a clock.
    pub fn read(clock: &dyn Clock) -> Self {
        Self::new(clock.elapsed(), clock.now())
    }
}

/// What a user can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// A checkpoint that is triggered after this request.
    Checkpoint,
    /// The same, to be copied as a savepoint.
    Savepoint,
    /// A last checkpoint, without the flush.
    Stop,
    /// The same, to be copied as a savepoint.
    StopWithSavepoint,
    /// A last checkpoint with the flush, as at the end of input. A stop that comes before its
    /// barrier overrides it.
    Finish,
    /// The same, to be copied as a savepoint.
    FinishWithSavepoint,
}

impl Request {
    pub(crate) fn stops(self) -> bool {
        self.ending().is_some()
    }

    pub(crate) fn ending(self) -> Option<EndMode> {
        match self {
            Self::Checkpoint | Self::Savepoint => None,
            Self::Stop | Self::StopWithSavepoint => Some(EndMode::Stop),
            Self::Finish | Self::FinishWithSavepoint => Some(EndMode::Finish),
        }
    }

    pub(crate) fn saves(self) -> bool {
        matches!(self, Self::Savepoint | Self::StopWithSavepoint | Self::FinishWithSavepoint)
    }
}

/// Pairs a [`Request`] with its [`Action::Answer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(crate) u64);

/// Why a request got no checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Its checkpoint failed. Asking again may help.
    #[error("checkpoint {id} was aborted: {cause}")]
    #[non_exhaustive]
    Aborted {
        /// The checkpoint.
        id: CheckpointId,
        /// Why it failed.
        cause: AbortCause,
    },
    /// The job has ended, or its last barrier is already on its way.
    #[error("the job is ending")]
    Ending,
    /// The request was taken, but the job failed or was canceled before its barrier.
    #[error("the job ended before it could take the checkpoint")]
    CutShort,
    /// Ask again later.
    #[error("{limit} requests are already waiting for a checkpoint")]
    TooManyRequests {
        /// How many may wait.
        limit: usize,
    },
}

/// What came of an [`Action::Commit`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommitResult {
    /// The checkpoint is durable, and this coordinator was still in charge afterwards.
    Committed,
    /// It is certainly not stored, for this reason. Its files are the store's to clean.
    Failed(String),
    /// It may be stored, or another coordinator took over. The job ends, and workers hear nothing
    /// of this checkpoint.
    OutcomeUnknown(String),
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// All input was read, and all output up to this checkpoint is published.
    Finished(CheckpointId),
    /// The job stopped at this checkpoint, and all output up to it is published.
    Stopped(CheckpointId),
    /// The job was canceled without a last checkpoint.
    Canceled,
    /// The job failed.
    Failed(Failure),
}

/// Why a job failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// A worker sent [`Report::Failed`](crate::Report::Failed).
    #[error("worker {worker} failed: {cause}")]
    #[non_exhaustive]
    Worker {
        /// The worker's index.
        worker: u32,
        /// What it reported.
        cause: String,
    },
    /// More checkpoints failed in a row than the policy tolerates.
    #[error(
        "checkpoint {id} failed, which makes {failures} in a row and is more than tolerated: {cause}"
    )]
    #[non_exhaustive]
    TooManyFailures {
        /// The last of them.
        id: CheckpointId,
        /// How many there were.
        failures: u32,
        /// Why the last one failed.
        cause: AbortCause,
    },
    /// A commit ended in [`CommitResult::OutcomeUnknown`].
    #[error("checkpoint {id} may or may not be committed: {cause}")]
    #[non_exhaustive]
    OutcomeUnknown {
        /// The checkpoint.
        id: CheckpointId,
        /// What the store said.
        cause: String,
    },
}

/// Work for the driver, to be started in order.
///
/// A driver may ignore an action that a later release adds, unless its program has asked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Send this to every worker.
    Send(Command),
    /// Store this checkpoint, and tell [`handle_commit`](crate::Coordinator::handle_commit) what
    /// came of it. There is one commit at a time, and their ids rise.
    Commit(Checkpoint),
    /// These parts belong to a checkpoint that will never be committed. Their private files are
    /// garbage; workers may go on using their shared files. It comes again for each late report.
    Discard {
        /// The checkpoint.
        id: CheckpointId,
        /// What its workers wrote.
        parts: Vec<StatePart>,
    },
    /// Every worker has published all output up to this checkpoint.
    Published(CheckpointId),
    /// The one answer to a request: its committed checkpoint. It comes before the next
    /// [`Action::Commit`], so the checkpoint can be pinned before anything subsumes it.
    Answer {
        /// The request.
        request: RequestId,
        /// Its checkpoint.
        result: Result<CheckpointId, Refusal>,
    },
    /// A checkpoint was triggered or has ended.
    Record(CheckpointStats),
    /// The job is over. Only discards and refusals can follow.
    End(End),
}
