use std::fmt::Display;

use holdpoint_core::{CheckpointId, Epoch};
use holdpoint_shared_state_registry::RegistryError;
use holdpoint_storage::StorageError;

/// Why a store could not do what was asked, sorted by what the caller should do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another leader has taken over. Stop: publish nothing, delete nothing, do not restart.
    #[error("this run (epoch {epoch}) was replaced by a newer one on the same checkpoints")]
    #[non_exhaustive]
    Fenced {
        /// The epoch that has ended.
        epoch: Epoch,
    },
    /// The location was moved, deleted or unmounted under this leader. Stop, and publish nothing.
    /// Opening it as it is now would start from nothing.
    #[error(
        "the checkpoints in {location} were moved or deleted under this run, whose marker \
         epochs/{epoch} is gone; put them back, and start the job again"
    )]
    #[non_exhaustive]
    Gone {
        /// The location.
        location: String,
        /// The epoch whose marker is missing.
        epoch: Epoch,
    },
    /// A commit may or may not be durable. Stop and delete nothing; opening the store again tells.
    #[error("cannot tell whether a commit is durable: {cause}")]
    #[non_exhaustive]
    OutcomeUnknown {
        /// What kept it from being confirmed.
        cause: String,
    },
    /// Storage failed, or a file is missing or damaged. Nothing was committed.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// This checkpoint cannot be stored. A later one can.
    #[error("checkpoint {id} is refused: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The checkpoint.
        id: CheckpointId,
        /// What is wrong with it.
        reason: Refusal,
    },
    /// The location cannot serve for what was asked. Someone has to choose another.
    #[error("cannot use {location}: {reason}")]
    #[non_exhaustive]
    Unusable {
        /// The location.
        location: String,
        /// Why not.
        reason: String,
    },
    /// The checkpoint that was asked for is not retained.
    #[error("checkpoint {id} is not retained; {}", list_ids(retained))]
    #[non_exhaustive]
    NotRetained {
        /// The checkpoint.
        id: CheckpointId,
        /// Those that are.
        retained: Vec<CheckpointId>,
    },
    /// The store has been shut down.
    #[error("the checkpoint store has been shut down")]
    ShutDown,
    /// The job runs without checkpoints.
    #[error("checkpointing is deactivated for this job")]
    Deactivated,
}

/// What is wrong with a refused checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It was discarded or added before, or a later one has been.
    #[error("it is no longer pending")]
    NotPending,
    /// A snapshot can only be restored into a store that retains nothing.
    #[error("the store already has checkpoints")]
    NotEmpty,
    /// One of its shared files may be gone, or is mistaken for another.
    #[error(transparent)]
    SharedFile(RegistryError),
    /// It names a file that it cannot own.
    #[error("{path:?} {problem}")]
    #[non_exhaustive]
    File {
        /// The file.
        path: String,
        /// Why not.
        problem: String,
    },
    /// Its description could be stored, but not read back.
    #[error("{0}")]
    Malformed(String),
}

impl StoreError {
    /// Whether trying again, with a later checkpoint or a newly opened store, may work.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Storage(error) => error.is_retriable(),
            Self::OutcomeUnknown { .. } => true,
            Self::Refused { reason, .. } => *reason != Refusal::NotEmpty,
            _ => false,
        }
    }

    /// Whether the store that gave this error takes no more checkpoints.
    pub fn is_stop(&self) -> bool {
        use StoreError::{Deactivated, Fenced, Gone, OutcomeUnknown, ShutDown};
        matches!(self, Fenced { .. } | Gone { .. } | OutcomeUnknown { .. } | ShutDown | Deactivated)
    }

    /// A [`Fenced`](Self::Fenced) error.
    pub fn fenced(epoch: Epoch) -> Self {
        Self::Fenced { epoch }
    }

    /// A [`Gone`](Self::Gone) error.
    pub fn gone(location: impl Into<String>, epoch: Epoch) -> Self {
        Self::Gone { location: location.into(), epoch }
    }

    /// An [`OutcomeUnknown`](Self::OutcomeUnknown) error.
    pub fn outcome_unknown(cause: impl Display) -> Self {
        Self::OutcomeUnknown { cause: cause.to_string() }
    }

    /// A [`Refused`](Self::Refused) error.
    pub fn refused(id: CheckpointId, reason: Refusal) -> Self {
        Self::Refused { id, reason }
    }

    /// A [`NotRetained`](Self::NotRetained) error.
    pub fn not_retained(id: CheckpointId, retained: Vec<CheckpointId>) -> Self {
        Self::NotRetained { id, retained }
    }

    /// An [`Unusable`](Self::Unusable) error.
    pub fn unusable(location: impl Into<String>, reason: impl Display) -> Self {
        Self::Unusable { location: location.into(), reason: reason.to_string() }
    }
}

impl Refusal {
    /// A [`File`](Self::File) refusal. `problem` completes a sentence that starts with the path.
    pub fn file(path: impl Into<String>, problem: impl Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

fn list_ids(ids: &[CheckpointId]) -> String {
    let ids: Vec<_> = ids.iter().map(CheckpointId::to_string).collect();
    if ids.is_empty() { "none is".to_owned() } else { format!("these are: {}", ids.join(", ")) }
}
