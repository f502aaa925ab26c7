use std::collections::BTreeSet;

use holdpoint_core::CheckpointId;

/// How many aborts above the last commit are remembered. Past it, the oldest is forgotten.
const REMEMBERED_ABORTS: usize = 1024;

/// Sorts commit and abort notices, which may be late, lost, repeated or reordered, into those that
/// an operator should hear and those that are stale.
///
/// A commit of N stands for everything up to N, so a lost one is made good by the next.
///
/// ```
/// # use holdpoint_operator_async_snapshot::{CheckpointId, Notices};
/// let mut notices = Notices::default();
/// assert!(notices.commit(CheckpointId::new(5)));
/// assert!(!notices.commit(CheckpointId::new(4)));
/// assert!(!notices.abort(CheckpointId::new(3)));
/// assert!(notices.abort(CheckpointId::new(6)));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Notices {
    committed: Option<CheckpointId>,
    aborted: BTreeSet<CheckpointId>,
}

impl Notices {
    /// Notes a commit. Returns whether it is higher than all before it.
    pub fn commit(&mut self, checkpoint: CheckpointId) -> bool {
        if self.committed >= Some(checkpoint) {
            return false;
        }
        self.committed = Some(checkpoint);
        self.aborted.retain(|&aborted| aborted > checkpoint);
        true
    }

    /// Notes an abort. Returns whether it is news: neither a repeat nor overtaken by a commit.
    /// A repeat is recognised among the 1,024 highest aborts since the last commit.
    pub fn abort(&mut self, checkpoint: CheckpointId) -> bool {
        if self.has_ended(checkpoint) {
            return false;
        }
        self.aborted.insert(checkpoint);
        if self.aborted.len() > REMEMBERED_ABORTS {
            self.aborted.pop_first();
        }
        true
    }

    /// Whether the checkpoint is known to be aborted, committed or overtaken by a later commit.
    pub fn has_ended(&self, checkpoint: CheckpointId) -> bool {
        self.committed >= Some(checkpoint) || self.aborted.contains(&checkpoint)
    }

    /// The highest checkpoint that is known to be committed.
    pub fn last_committed(&self) -> Option<CheckpointId> {
        self.committed
    }
}
