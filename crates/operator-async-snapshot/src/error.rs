use std::error::Error;
use std::fmt;
use std::sync::Arc;

use holdpoint_core::CheckpointId;

/// Why a hook did not finish its work, sorted by what should happen next.
///
/// No error converts into this by `?` alone: the hook has to choose, for example with
/// `.map_err(HookError::retriable)?`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HookError {
    /// This checkpoint fails and the task lives. The next checkpoint offers the work again.
    #[error(transparent)]
    Retriable(Box<dyn Error + Send + Sync>),
    /// The task fails, and the hook is never called again.
    #[error(transparent)]
    Fatal(Box<dyn Error + Send + Sync>),
}

impl HookError {
    /// A fault that may pass, such as a timeout.
    pub fn retriable(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Retriable(cause.into())
    }

    /// A fault that trying again cannot mend, such as a missing table.
    pub fn fatal(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Fatal(cause.into())
    }

    pub(crate) fn at(self, checkpoint: CheckpointId) -> SnapshotError {
        match self {
            Self::Retriable(cause) => SnapshotError::Retriable { checkpoint, cause: cause.into() },
            Self::Fatal(cause) => SnapshotError::Fatal { checkpoint, cause: cause.into() },
        }
    }
}

/// Why a checkpoint must not be acknowledged.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// The checkpoint was aborted or overtaken. Nothing needs doing.
    #[error("checkpoint {checkpoint} was aborted")]
    #[non_exhaustive]
    Aborted {
        /// The checkpoint.
        checkpoint: CheckpointId,
    },
    /// Decline the checkpoint, and carry on.
    #[error("the async phase of checkpoint {checkpoint} failed, and the next will retry: {cause}")]
    #[non_exhaustive]
    Retriable {
        /// The checkpoint.
        checkpoint: CheckpointId,
        /// What went wrong.
        cause: Arc<dyn Error + Send + Sync>,
    },
    /// Fail the task.
    #[error("the async phase of checkpoint {checkpoint} failed for good: {cause}")]
    #[non_exhaustive]
    Fatal {
        /// The checkpoint at which it happened, which may be earlier than the one asked about.
        checkpoint: CheckpointId,
        /// What went wrong.
        cause: Arc<dyn Error + Send + Sync>,
    },
}

/// So much work waits for the hook that no more is taken. The work comes back in this error.
#[derive(thiserror::Error)]
#[error("{limit} items already wait for the checkpoint hook, which is failing or too slow")]
pub struct BacklogFull<W> {
    pub(crate) work: W,
    pub(crate) limit: usize,
}

impl<W> BacklogFull<W> {
    /// The work that was refused.
    pub fn into_inner(self) -> W {
        self.work
    }
}

impl<W> fmt::Debug for BacklogFull<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BacklogFull").field("limit", &self.limit).finish_non_exhaustive()
    }
}
