//! How far the workers have read and published.

use std::collections::{BTreeMap, BTreeSet};

use holdpoint_core::CheckpointId;

#[derive(Debug)]
pub(crate) struct Progress {
    ended: BTreeSet<u32>,
    published: Vec<Option<CheckpointId>>,
    /// How many workers stand at each checkpoint, so that a report need not look at them all.
    workers_at: BTreeMap<Option<CheckpointId>, u32>,
}

impl Progress {
    pub(crate) fn new(workers: u32) -> Self {
        Self {
            ended: BTreeSet::new(),
            published: vec![None; workers as usize],
            workers_at: BTreeMap::from([(None, workers)]),
        }
    }

    pub(crate) fn end_sources(&mut self, worker: u32) {
        self.ended.insert(worker);
    }

    pub(crate) fn all_sources_ended(&self) -> bool {
        self.ended.len() == self.published.len()
    }

    /// Returns the checkpoint up to which all workers have published, if that has just risen.
    pub(crate) fn publish(&mut self, worker: u32, id: CheckpointId) -> Option<CheckpointId> {
        let (before, old) = (self.published_by_all(), self.published[worker as usize]);
        if Some(id) <= old {
            return None;
        }
        self.published[worker as usize] = Some(id);
        *self.workers_at.entry(Some(id)).or_default() += 1;
        let left = self.workers_at.get_mut(&old).expect("every worker is counted");
        *left -= 1;
        if *left == 0 {
            self.workers_at.remove(&old);
        }
        self.published_by_all().filter(|&all| Some(all) > before)
    }

    fn published_by_all(&self) -> Option<CheckpointId> {
        self.workers_at.keys().next().copied().flatten()
    }
}
