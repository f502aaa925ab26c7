use std::fmt;
use std::time::Duration;

use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

/// What a named step is. Saved state fits only a step of the kind that saved it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// A `Source`.
    Source,
    /// An `Operator`.
    #[default]
    Operator,
    /// Any step on a `KeyedStream`.
    Keyed,
    /// A `Sink`.
    Sink,
}

/// As checkpoints hold it.
impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Source => "source",
            Self::Operator => "operator",
            Self::Keyed => "keyed",
            Self::Sink => "sink",
        })
    }
}

/// One step, over the workers of one process or of all. Counts start with each process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepStatus {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: StepKind,
    /// The named steps whose records come to it.
    pub fed_by: Vec<String>,
    /// How many records it took, counting again what a restart repeated.
    pub records_in: u64,
    /// How many it emitted.
    pub records_out: u64,
    /// How many came too late for their windows. One that a restart repeats counts once.
    pub late_records: u64,
    /// The time that workers spent in it, added up.
    pub busy: Duration,
    /// The time in which it could not emit because a later step was behind, added up.
    pub backpressured: Duration,
    /// The lowest watermark of the workers that have one, unless the input has ended.
    pub watermark: Option<Timestamp>,
    /// For a source, how much of its input is read and how much there is, in its own unit.
    pub progress: Option<(u64, u64)>,
    /// The longest that a worker spent on one piece of checkpoint or expiry work, between the last
    /// two barriers.
    pub longest_pause: Duration,
    /// For a keyed step, how many records found their key's state in memory, since it last started.
    pub cache_hits: u64,
    /// How many had it read from files.
    pub cache_misses: u64,
    /// How many of those wait for it now.
    pub reads_in_flight: u64,
}

impl StepStatus {
    /// Takes in the same step's figures from other workers.
    #[doc(hidden)]
    pub fn merge(&mut self, other: &Self) {
        self.records_in += other.records_in;
        self.records_out += other.records_out;
        self.late_records += other.late_records;
        self.busy += other.busy;
        self.backpressured += other.backpressured;
        self.watermark = self.watermark.into_iter().chain(other.watermark).min();
        let both = self.progress.into_iter().chain(other.progress);
        self.progress = both.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
        self.longest_pause = self.longest_pause.max(other.longest_pause);
        self.cache_hits += other.cache_hits;
        self.cache_misses += other.cache_misses;
        self.reads_in_flight += other.reads_in_flight;
    }
}
