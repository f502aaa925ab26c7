use std::time::Duration;

use holdpoint_storage::StorageError;

/// Why a [`RemoteJob`](crate::RemoteJob) did not get what it asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError {
    /// No job can be running there, so nothing was asked. Check the location.
    #[error("no job runs at {location}: {reason}")]
    #[non_exhaustive]
    NoJob {
        /// The checkpoint location.
        location: String,
        /// How that is known.
        reason: String,
    },
    /// No job took the request. It is withdrawn, and will never be carried out.
    #[error(
        "no job at {location} answered within {waited:?}, so the request is withdrawn; {}",
        if *has_new_run { "a new run has started since, which was not asked" }
        else { "the job is not running, has yet to start, or is of release 1, which takes no requests" }
    )]
    #[non_exhaustive]
    Unanswered {
        /// The checkpoint location.
        location: String,
        /// How long it was given.
        waited: Duration,
        /// Whether another run has started meanwhile, which can be asked in its turn.
        has_new_run: bool,
    },
    /// The job took the request, and says that it has failed.
    #[error("{cause}")]
    #[non_exhaustive]
    Failed {
        /// What the job says.
        cause: String,
    },
    /// The job may have done what was asked, or may still do it. Look at its checkpoints.
    #[error("the job at {location} may or may not have done what was asked: {cause}")]
    #[non_exhaustive]
    OutcomeUnknown {
        /// The checkpoint location.
        location: String,
        /// Why that is not known.
        cause: String,
    },
    /// A location is malformed, or cannot be read or written. The job was not asked.
    #[error(transparent)]
    Storage(#[from] StorageError),
}
