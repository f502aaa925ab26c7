use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_coordinator::{Report, StepTiming};
use holdpoint_core::{CheckpointId, StatePart};

/// How one step's async phase ended.
pub(crate) struct StepResult {
    pub(crate) id: CheckpointId,
    pub(crate) part: StatePart,
    pub(crate) timing: StepTiming,
    pub(crate) declined: Option<String>,
}

/// Gathers the results of a worker's steps into one answer for each checkpoint.
///
/// Invariant: every file that a step wrote is named in some report, so that none is leaked.
pub(crate) struct Acknowledger {
    worker: u32,
    steps: Vec<String>,
    open: BTreeMap<CheckpointId, Open>,
}

struct Open {
    triggered_at: Duration,
    results: Vec<(StatePart, StepTiming)>,
}

impl Acknowledger {
    pub(super) fn new(worker: u32, steps: Vec<String>) -> Self {
        Self { worker, steps, open: BTreeMap::new() }
    }

    pub(super) fn trigger(&mut self, id: CheckpointId, now: Duration) {
        self.open.insert(id, Open { triggered_at: now, results: Vec::new() });
    }

    /// `None` once the checkpoint is aborted or declined.
    pub(crate) fn triggered_at(&self, id: CheckpointId) -> Option<Duration> {
        self.open.get(&id).map(|open| open.triggered_at)
    }

    pub(super) fn abort(&mut self, id: CheckpointId) -> Option<Report> {
        let results = self.open.remove(&id)?.results;
        self.leftovers(id, results.into_iter().map(|(part, _)| part).collect())
    }

    pub(super) fn step_ended(&mut self, result: StepResult) -> Option<Report> {
        let StepResult { id, part, timing, declined } = result;
        let Some(open) = self.open.get_mut(&id) else { return self.leftovers(id, vec![part]) };
        let step = part.step.clone();
        open.results.push((part, timing));
        if declined.is_none() && open.results.len() < self.steps.len() {
            return None;
        }
        let mut results = self.open.remove(&id)?.results;
        results.sort_by_key(|(part, _)| self.steps.iter().position(|step| *step == part.step));
        let (worker, (parts, steps)) = (self.worker, results.into_iter().unzip());
        Some(match declined {
            Some(cause) => Report::Declined { id, worker, step, cause, parts },
            None => Report::Acknowledged { id, worker, parts, steps },
        })
    }

    fn leftovers(&self, id: CheckpointId, parts: Vec<StatePart>) -> Option<Report> {
        let step = parts.iter().find(|part| part.files().next().is_some())?.step.clone();
        let cause = "the checkpoint was aborted".to_owned();
        Some(Report::Declined { id, worker: self.worker, step, cause, parts })
    }
}
