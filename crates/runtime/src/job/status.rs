use std::time::Duration;

use holdpoint_coordinator::Statistics;
use holdpoint_core::{CheckpointId, Timestamp, Totals};
use holdpoint_gauges::WatermarkStatus;
use holdpoint_supervisor::Phase;
use holdpoint_worker::api::{ErrorKind, StepKind, StepStatus};

/// Something that stopped the job, for a while or for good.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incident {
    /// When.
    pub time: Timestamp,
    /// Why.
    pub cause: String,
}

/// One process of a job, as it last told the others. They tell each other about once a second.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProcessStatus {
    /// Its entry in the list of hosts, if the job has one.
    pub address: Option<String>,
    /// Whether it is this process, or this process has a connection to it.
    pub is_connected: bool,
    /// When it built the job, by its own clock, if it has been heard from.
    pub started_at: Option<Timestamp>,
    /// When it took its figures, by the same clock.
    pub taken_at: Option<Timestamp>,
    /// Its share of each step, or nothing if it has not been heard from.
    pub steps: Vec<StepStatus>,
    /// The last thing that stopped it.
    pub last_incident: Option<Incident>,
}

/// A job at one moment. Checkpoints, watermarks, `job_steps` and [totals](Self::totals) are the whole
/// job's; all else is this process's. Counts run on across restarts.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The job's name.
    pub job: String,
    /// Where its checkpoints are kept, as an absolute path or a URL.
    pub location: String,
    /// What it is doing.
    pub phase: Phase,
    /// If it has failed, in what way. The last incident has the cause.
    pub failure: Option<ErrorKind>,
    /// This process's index in `processes`.
    pub process: usize,
    /// All its processes, in order.
    pub processes: Vec<ProcessStatus>,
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
    /// The same steps, over all processes.
    pub job_steps: Vec<StepStatus>,
    /// The event time of each step that gives records their time, and of its inputs.
    pub watermarks: Vec<WatermarkStatus>,
    /// Counts of checkpoints, and the latest ones.
    pub checkpoints: Statistics,
    /// The time from one checkpoint to the next, unless they are taken only on request.
    pub checkpoint_interval: Option<Duration>,
    /// For how long the job has run without a commit, if that is too long: more than three intervals
    /// (3 seconds at the least) and twice what its checkpoints usually take.
    pub checkpoint_overdue: Option<Duration>,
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
    /// How many records this process's sources have read, counting again what a restart repeated.
    pub fn records_read(&self) -> u64 {
        let sources = self.steps.iter().filter(|step| step.kind == StepKind::Source);
        sources.map(|step| step.records_out).sum()
    }

    /// What the whole job has done from its first start up to its last checkpoint, if it has one.
    pub fn totals(&self) -> Option<Totals> {
        let steps = &self.checkpoints.last_committed.as_ref()?.steps;
        steps.iter().filter_map(|step| step.totals).reduce(|a, b| a + b)
    }

    /// How much of the whole job's input is read and how much there is, if the sources can tell.
    pub fn progress(&self) -> Option<(u64, u64)> {
        self.job_steps.iter().filter_map(|step| step.progress).reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }
}
