use holdpoint_checkpoint_store::StoreError;
use holdpoint_core::CheckpointId;
use holdpoint_storage::StorageError;

/// Why checkpoints could not be read, sorted by what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing is there, or nothing yet. Check the location, or wait for a checkpoint.
    #[error("{location} holds no savepoint and no completed checkpoint")]
    #[non_exhaustive]
    Empty {
        /// The location.
        location: String,
    },
    /// The checkpoint that was asked for is not there, or went while it was read. Choose another.
    #[error("checkpoint {id} is not retained; these are: {}", join(retained))]
    #[non_exhaustive]
    NotRetained {
        /// The checkpoint.
        id: CheckpointId,
        /// Those that are there now.
        retained: Vec<CheckpointId>,
    },
    /// The step that was asked for is not in the checkpoint. Choose another.
    #[error("there is no step `{step}`; there are: {}", join(steps))]
    #[non_exhaustive]
    NoSuchStep {
        /// The step.
        step: String,
        /// Those that are there.
        steps: Vec<String>,
    },
    /// The running job drops its checkpoints faster than they can be read.
    #[error(
        "the job at {location} drops each checkpoint before it is read; let it retain more, or \
         take them less often"
    )]
    #[non_exhaustive]
    Overtaken {
        /// The location.
        location: String,
    },
    /// Storage failed, or a file is missing or damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The location cannot serve for what was asked, or holds what this release cannot read.
    #[error("{reason}")]
    #[non_exhaustive]
    Unusable {
        /// Why not.
        reason: String,
    },
}

impl Error {
    pub(crate) fn store(error: StoreError) -> Self {
        match error {
            StoreError::Storage(error) => Self::Storage(error),
            other => Self::Unusable { reason: other.to_string() },
        }
    }

    pub(crate) fn is_missing_file(&self) -> bool {
        matches!(self, Self::Storage(error) if error.is_not_found())
    }
}

fn join(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
