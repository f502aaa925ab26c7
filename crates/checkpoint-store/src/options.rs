use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{CheckpointId, Clock, JobStatus, SystemClock};
use holdpoint_storage::{Storage, StorageError};

/// Which checkpoints outlive their job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Retention {
    /// They are kept however the job ends.
    #[default]
    Always,
    /// They are kept unless the job finished.
    OnCancellation,
    /// They are kept if the job failed.
    OnFailure,
    /// They are discarded however the job ends.
    Never,
}

impl Retention {
    /// Whether checkpoints are kept when the job ends with `status`.
    ///
    /// A store that another leader can take over keeps them on suspension, whatever this says.
    pub fn keeps(self, status: JobStatus) -> bool {
        match self {
            Self::Always => true,
            Self::OnCancellation => status != JobStatus::Finished,
            Self::OnFailure => status == JobStatus::Failed,
            Self::Never => false,
        }
    }
}

type Opener = dyn Fn(&str) -> Result<Arc<dyn Storage>, StorageError> + Send + Sync;

/// The settings of a store.
#[derive(Clone)]
#[must_use]
pub struct StoreOptions {
    pub(crate) max_retained: NonZeroUsize,
    pub(crate) retention: Retention,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) patience: Duration,
    pub(crate) step_back_to: Option<CheckpointId>,
    pub(crate) opener: Arc<Opener>,
    nonce: Option<u64>,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            max_retained: NonZeroUsize::MIN.saturating_add(2),
            retention: Retention::default(),
            clock: Arc::new(SystemClock),
            patience: Duration::from_secs(60),
            step_back_to: None,
            opener: Arc::new(holdpoint_storage::open),
            nonce: None,
        }
    }
}

impl StoreOptions {
    /// How many checkpoints are retained. The default is 3. After a recovery, a lower number takes
    /// effect when the next checkpoint is added.
    pub fn max_retained(self, max_retained: NonZeroUsize) -> Self {
        Self { max_retained, ..self }
    }

    /// Which checkpoints outlive the job. By default all do.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// The clock that times retries. The default is the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// For how long a commit of unknown outcome is retried. The default is a minute.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The number by which this leader knows its own claim and names its savepoints' files, and the
    /// id of the history if it starts one. No two leaders may have the same. The default is random;
    /// set it in simulations only.
    pub fn nonce(self, nonce: u64) -> Self {
        Self { nonce: Some(nonce), ..self }
    }

    /// Makes a durable store drop the checkpoints after `id`, and start a new history from it.
    ///
    /// Output that was published after `id` will be written again. The step is taken once: opening
    /// again with the same `id` resumes from the newest checkpoint.
    pub fn step_back_to(self, id: CheckpointId) -> Self {
        Self { step_back_to: Some(id), ..self }
    }

    /// How a restored snapshot's location is opened. The default is [`holdpoint_storage::open`].
    pub fn opener(
        self,
        opener: impl Fn(&str) -> Result<Arc<dyn Storage>, StorageError> + Send + Sync + 'static,
    ) -> Self {
        Self { opener: Arc::new(opener), ..self }
    }

    /// Drawn on each call, so that clones of one set of options do not share it.
    pub(crate) fn draw_nonce(&self) -> u64 {
        self.nonce.unwrap_or_else(|| RandomState::new().hash_one(std::process::id()))
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions")
            .field("max_retained", &self.max_retained)
            .field("retention", &self.retention)
            .field("patience", &self.patience)
            .field("step_back_to", &self.step_back_to)
            .finish_non_exhaustive()
    }
}
