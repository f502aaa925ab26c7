use holdpoint_coordinator::Statistics;
use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_supervisor::Phase;
use holdpoint_worker::api::{StepKind, StepStatus};

/// Something that stopped the job, for a while or for good.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incident {
    /// When.
    pub time: Timestamp,
    /// Why.
    pub cause: String,
}

/// A job at one moment. Checkpoints are the whole job's; all else is this process's. Counts run on
/// across restarts.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The job's name.
    pub job: String,
    /// What it is doing.
    pub phase: Phase,
    /// When the job was built.
    pub started_at: Timestamp,
    /// When this status was taken.
    pub taken_at: Timestamp,
    /// How many workers this process has.
    pub workers: usize,
    /// The checkpoint from which it first resumed, if it did not start afresh.
    pub resumed_from: Option<CheckpointId>,
    /// What the user should know, such as state that was dropped or a watermark far ahead.
    pub notes: Vec<String>,
    /// How often it started again by itself.
    pub restarts: u64,
    /// The last 32 incidents, oldest first.
    pub incidents: Vec<Incident>,
    /// Its named steps, each after those that feed it.
    pub steps: Vec<StepStatus>,
    /// Totals, and the latest checkpoints.
    pub checkpoints: Statistics,
    /// How many files wait to be deleted.
    pub cleaner_backlog_files: usize,
    /// How many deletes have failed since the last start.
    pub cleaner_failures: u64,
    /// How many mails of callbacks the workers have run since the last start.
    pub mailbox_mails: u64,
    /// How many callbacks those mails held.
    pub mailbox_callbacks: u64,
}

impl Status {
    /// How many records the sources have read.
    pub fn records_read(&self) -> u64 {
        let sources = self.steps.iter().filter(|step| step.kind == StepKind::Source);
        sources.map(|step| step.records_out).sum()
    }

    /// How much of the input is read and how much there is, if the sources can tell.
    pub fn progress(&self) -> Option<(u64, u64)> {
        self.steps.iter().filter_map(|step| step.progress).reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }
}
