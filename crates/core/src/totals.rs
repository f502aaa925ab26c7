use serde::{Deserialize, Serialize};

use crate::CheckpointId;

/// What a step or a job has done from its first start up to one checkpoint, on all workers.
///
/// Totals are saved with the checkpoint, so no record counts twice, whatever was repeated after a
/// failure. They agree with the output that has been committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// Records that sources read, rejected ones included.
    pub read: u64,
    /// Those of them that could not be used, and were passed on as dead letters.
    pub rejected: u64,
    /// Records that came too late for their windows.
    pub late: u64,
    /// Records that sinks took.
    pub written: u64,
    /// If the job resumed from a checkpoint that had no totals, that checkpoint. What came before it
    /// is not counted.
    pub since: Option<CheckpointId>,
}

/// Saturates, since totals that were read from a file may be anything.
impl std::ops::Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            read: self.read.saturating_add(other.read),
            rejected: self.rejected.saturating_add(other.rejected),
            late: self.late.saturating_add(other.late),
            written: self.written.saturating_add(other.written),
            since: self.since.max(other.since),
        }
    }
}
