use std::time::Duration;

use holdpoint_runtime::Timestamp;

use crate::cluster::Cluster;

/// Where a job that has no checkpoint starts to read.
///
/// A partition or a topic that appears later is always read from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest record.
    #[default]
    Earliest,
    /// After the newest record.
    Latest,
    /// At each partition's first record whose timestamp is not before this.
    Time(Timestamp),
}

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) cluster: Cluster,
    /// Names, or patterns if `are_patterns`.
    pub(super) topics: Vec<String>,
    pub(super) are_patterns: bool,
    pub(super) start: Start,
    pub(super) until_end: bool,
    pub(super) skip_gaps: bool,
    pub(super) refresh_interval: Duration,
}
