use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use holdpoint_checkpoint_store::Retention;
use holdpoint_core::{CheckpointId, JobStatus};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub(crate) struct History {
    pub(crate) id: String,
    pub(crate) store: StoreKind,
    pub(crate) max_retained: NonZeroUsize,
    #[serde(with = "RetentionName")]
    pub(crate) retention: Retention,
    #[serde(default)]
    pub(crate) claim: bool,
    #[serde(default)]
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoreKind {
    Standalone,
    Embedded,
    Default,
}

#[derive(Deserialize)]
#[serde(remote = "Retention", rename_all = "snake_case")]
enum RetentionName {
    Always,
    OnCancellation,
    OnFailure,
    Never,
}

#[derive(Deserialize)]
#[serde(remote = "JobStatus", rename_all = "snake_case")]
enum StatusName {
    Finished,
    Canceled,
    Failed,
    Suspended,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub(crate) enum Step {
    Restore(Named),
    Begin(Named),
    Ack(Named),
    Complete(Named),
    Abort(Named),
    Crash,
    Shutdown {
        #[serde(with = "StatusName")]
        status: JobStatus,
    },
    Recover {
        max_retained: Option<NonZeroUsize>,
    },
}

/// A checkpoint, and the files that a step names for it.
#[derive(Deserialize)]
pub(crate) struct Named {
    pub(crate) id: CheckpointId,
    #[serde(default)]
    pub(crate) savepoint: bool,
    #[serde(default)]
    pub(crate) shared: Vec<String>,
    #[serde(default)]
    pub(crate) reused: Vec<String>,
    #[serde(default)]
    pub(crate) private: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    pub(crate) id: String,
    pub(crate) steps: Vec<StepOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    /// In Flink's outcomes: the files that it leaks, each with the first step at which it may go.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) may_delete: BTreeMap<String, usize>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StepOutcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subsumed: Option<CheckpointId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) retained: Vec<CheckpointId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) latest: Option<CheckpointId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) deleted: Vec<String>,
    /// Why the store refused the step's checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refused: Option<String>,
}
