use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use holdpoint_coordinator::Policy;
use holdpoint_core::CheckpointId;
use holdpoint_storage::Storage;

use crate::Host;

/// Who owns a snapshot once a job has started from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartMode {
    /// The user does. The job copies its files first, and never touches it again.
    #[default]
    Copy,
    /// The job does. It uses the files in place, and deletes them as it outgrows them.
    Claim,
}

/// Says which job is to run, and from where. The same options serve for every restart.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) job: String,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) workers: NonZeroU32,
    pub(crate) host: Host,
    pub(crate) policy: Policy,
    pub(crate) max_retained: Option<NonZeroUsize>,
    pub(crate) max_cleaner_backlog: Option<NonZeroUsize>,
    pub(crate) settings: BTreeMap<String, String>,
    /// Each step's kind, by its name.
    pub(crate) steps: BTreeMap<String, String>,
    pub(crate) allow_dropped_state: bool,
    pub(crate) from: Option<(String, StartMode)>,
    pub(crate) step_back_to: Option<CheckpointId>,
    pub(crate) must_resume: Option<String>,
}

impl Options {
    /// For the job called `job`, which keeps its checkpoints in `storage`.
    pub fn new(
        job: impl Into<String>,
        storage: Arc<dyn Storage>,
        workers: NonZeroU32,
        host: Host,
    ) -> Self {
        Self {
            job: job.into(),
            storage,
            workers,
            host,
            policy: Policy::default(),
            max_retained: None,
            max_cleaner_backlog: None,
            settings: BTreeMap::new(),
            steps: BTreeMap::new(),
            allow_dropped_state: false,
            from: None,
            step_back_to: None,
            must_resume: None,
        }
    }

    /// When checkpoints are taken.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// How many checkpoints are retained; three by default.
    pub fn max_retained(self, checkpoints: NonZeroUsize) -> Self {
        Self { max_retained: Some(checkpoints), ..self }
    }

    /// With how many files waiting to be deleted triggers wait; 10,000 by default.
    pub fn max_cleaner_backlog(self, files: NonZeroUsize) -> Self {
        Self { max_cleaner_backlog: Some(files), ..self }
    }

    /// The options that give the state its meaning. State saved under others is refused.
    pub fn settings(self, settings: BTreeMap<String, String>) -> Self {
        Self { settings, ..self }
    }

    /// Declares a step. It takes the saved parts that have both its name and its kind.
    pub fn step(mut self, name: impl Into<String>, kind: impl Into<String>) -> Self {
        self.steps.insert(name.into(), kind.into());
        self
    }

    /// Whether saved state that no step takes is dropped. By default it is refused.
    pub fn allow_dropped_state(self, allow_dropped_state: bool) -> Self {
        Self { allow_dropped_state, ..self }
    }

    /// Begins from the savepoint at `location`, or from the newest checkpoint of the job there.
    /// Once this job has a checkpoint, it resumes from that instead.
    pub fn start_from(self, location: impl Into<String>, mode: StartMode) -> Self {
        Self { from: Some((location.into(), mode)), ..self }
    }

    /// Refuses to start from nothing. `reason` completes the sentence "it has no checkpoint, but".
    pub fn must_resume(self, reason: impl Into<String>) -> Self {
        Self { must_resume: Some(reason.into()), ..self }
    }

    /// Gives up the checkpoints after `id` and resumes from it, so that output which was published
    /// since is written again. A later start with the same `id` does not step back again.
    pub fn step_back_to(self, id: CheckpointId) -> Self {
        Self { step_back_to: Some(id), ..self }
    }
}
