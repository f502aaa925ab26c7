use std::time::Duration;

use holdpoint_core::Timestamp;

use super::StepKind;

/// One step, over all of this process's workers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StepStatus {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: StepKind,
    /// How many records it took.
    pub records_in: u64,
    /// How many it emitted.
    pub records_out: u64,
    /// How many came too late for their windows.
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
