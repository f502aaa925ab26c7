use holdpoint_checkpoint_store::{DurableStore, StoreError};
use holdpoint_coordinator::{Failure, Refusal};
use holdpoint_core::{CheckpointId, Epoch};
use holdpoint_storage::StorageError;

/// Why a job could not start or did not end well. Each message includes its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another run has taken over. A restart would replace that one in turn.
    #[error("this run (epoch {epoch}) was replaced by a newer one on the same checkpoints")]
    #[non_exhaustive]
    Replaced {
        /// The epoch that has ended.
        epoch: Epoch,
    },
    /// The saved state does not belong to this job as it is now. Nothing was restored.
    #[error("checkpoint {id} in {location} does not fit this job: {}", differences.join("; "))]
    #[non_exhaustive]
    Mismatch {
        /// Where the state is.
        location: String,
        /// The checkpoint.
        id: CheckpointId,
        /// Each difference, in words.
        differences: Vec<String>,
        /// The names of the settings among them.
        settings: Vec<String>,
    },
    /// The checkpoints or a snapshot cannot be read or written.
    #[error("{0}")]
    Store(StoreError),
    /// A worker failed, or too many checkpoints did.
    #[error("{0}")]
    Job(Failure),
    /// A stop with a savepoint failed. The user wanted the job stopped, so it is not to restart.
    #[error("stopping with the savepoint {savepoint} failed: {cause}; {}", advice(*complete))]
    #[non_exhaustive]
    Stop {
        /// The savepoint's location.
        savepoint: String,
        /// Whether the savepoint was written all the same.
        complete: bool,
        /// What went wrong.
        cause: Box<Error>,
    },
}

fn advice(complete: bool) -> &'static str {
    if complete {
        "that savepoint is complete: resume from it or from the job's checkpoints, and the rest \
         of its output is published"
    } else {
        "that savepoint was not written: resume from the job's checkpoints"
    }
}

impl Error {
    /// Whether a restart may help. For a worker's failure, the worker's own error knows better.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Store(error) => error.is_retriable(),
            Self::Job(_) => true,
            Self::Replaced { .. } | Self::Mismatch { .. } | Self::Stop { .. } => false,
        }
    }

    /// Whether the options ask for something that cannot be done.
    pub fn is_usage(&self) -> bool {
        use StoreError::{NotRetained, Unusable};
        matches!(self, Self::Mismatch { .. } | Self::Store(NotRetained { .. } | Unusable { .. }))
    }

    /// Whether storage refused a request, as for want of a permission.
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Store(StoreError::Storage(StorageError::Refused { .. })))
    }

    /// Whether another run has taken over.
    pub fn is_replaced(&self) -> bool {
        matches!(self.root(), Self::Replaced { .. })
    }

    /// Whether this run has lost its checkpoints for good: to another run, or because they were
    /// moved away. That explains whatever else has failed.
    pub fn is_fenced(&self) -> bool {
        self.is_replaced() || matches!(self.root(), Self::Store(StoreError::Gone { .. }))
    }

    /// A replaced run fails in many ways, as its successor sweeps its files. This names the reason,
    /// without which it would restart and replace its successor in turn.
    pub(crate) async fn explained(self, store: &DurableStore) -> Self {
        if self.is_fenced() {
            return self;
        }
        let is_missing =
            matches!(&self, Self::Store(StoreError::Storage(cause)) if cause.is_not_found());
        match store.check_fence().await.map_err(Self::from) {
            // Unless this run is known to lead, a missing file is no proof of damage.
            Err(reason) if reason.is_fenced() || is_missing => reason,
            _ => self,
        }
    }

    /// Whether a file that a checkpoint needs is damaged or missing.
    pub fn is_damaged(&self) -> bool {
        use StorageError::{Damaged, NotFound};
        matches!(self.root(), Self::Store(StoreError::Storage(Damaged { .. } | NotFound { .. })))
    }

    /// The savepoint with which the job was to stop.
    pub fn savepoint(&self) -> Option<&str> {
        match self {
            Self::Stop { savepoint, .. } => Some(savepoint),
            _ => None,
        }
    }

    fn root(&self) -> &Self {
        match self {
            Self::Stop { cause, .. } => cause,
            other => other,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Fenced { epoch, .. } => Self::Replaced { epoch },
            other => Self::Store(other),
        }
    }
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        Self::Store(error.into())
    }
}

/// Why a user's request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// It got no checkpoint.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The savepoint cannot be written. The job goes on.
    #[error("cannot write the savepoint {location}: {cause}")]
    #[non_exhaustive]
    Savepoint {
        /// Where it was to go.
        location: String,
        /// Why it cannot.
        cause: String,
    },
    /// The job was to stop, and failed instead.
    #[error(transparent)]
    Failed(Error),
}
