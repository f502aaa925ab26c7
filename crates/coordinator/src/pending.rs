//! One checkpoint between its trigger and its end.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::{Checkpoint, StatePart, Timestamp};

use crate::{
    AbortCause, Barrier, CheckpointStats, CheckpointStatus, Now, Request, RequestId, StepStats,
    StepTiming,
};

/// The requests that one checkpoint will answer.
pub(crate) type Requests = Vec<(RequestId, Request)>;

/// A checkpoint that gathers acknowledgements, or has them all and waits for its turn to commit.
#[derive(Debug)]
pub(crate) struct Pending {
    pub(crate) requests: Requests,
    triggered: Duration,
    acknowledged: Vec<bool>,
    acknowledged_at: Timestamp,
    parts: Vec<StatePart>,
    stats: CheckpointStats,
    /// Each step's index in `stats.steps`, and its slowest worker's time.
    steps: BTreeMap<String, (usize, Duration)>,
}

impl Pending {
    pub(crate) fn new(now: Now, barrier: Barrier, workers: u32, requests: Requests) -> Self {
        Self {
            requests,
            triggered: now.elapsed,
            acknowledged: vec![false; workers as usize],
            acknowledged_at: now.time,
            parts: Vec::new(),
            stats: CheckpointStats::triggered(barrier),
            steps: BTreeMap::new(),
        }
    }

    pub(crate) fn stats(&self) -> &CheckpointStats {
        &self.stats
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.stats.acknowledged_workers as usize == self.acknowledged.len()
    }

    pub(crate) fn has_acknowledged(&self, worker: u32) -> bool {
        self.acknowledged[worker as usize]
    }

    /// A checkpoint that is ready waits for the store, not for workers, and has no deadline.
    pub(crate) fn deadline(&self, timeout: Duration) -> Option<Duration> {
        (!self.is_ready()).then(|| self.triggered.saturating_add(timeout))
    }

    pub(crate) fn timed_out(&self, after: Duration) -> AbortCause {
        let workers = self.acknowledged.len() as u32;
        let first = (0..workers).find(|&worker| !self.has_acknowledged(worker)).unwrap_or(0);
        AbortCause::TimedOut { after, missing: workers - self.stats.acknowledged_workers, first }
    }

    pub(crate) fn acknowledge(
        &mut self,
        now: Now,
        worker: u32,
        parts: Vec<StatePart>,
        timings: &[StepTiming],
    ) {
        if std::mem::replace(&mut self.acknowledged[worker as usize], true) {
            return;
        }
        self.stats.acknowledged_workers += 1;
        self.acknowledged_at = now.time;
        for timing in timings {
            let total = timing
                .alignment
                .saturating_add(timing.sync_phase)
                .saturating_add(timing.async_phase);
            let (step, slowest) = self.step(&timing.step);
            step.alignment = step.alignment.max(timing.alignment);
            step.sync_phase = step.sync_phase.max(timing.sync_phase);
            step.async_phase = step.async_phase.max(timing.async_phase);
            if let Some(share) = timing.totals {
                step.totals = Some(step.totals.unwrap_or_default() + share);
            }
            if total > *slowest {
                (*slowest, step.slowest_worker) = (total, worker);
            }
        }
        for part in &parts {
            self.stats.new_bytes = self.stats.new_bytes.saturating_add(part.new_bytes);
            self.step(&part.step).0.add(part);
        }
        self.parts.extend(parts);
    }

    fn step(&mut self, name: &str) -> (&mut StepStats, &mut Duration) {
        if !self.steps.contains_key(name) {
            self.steps.insert(name.to_owned(), (self.stats.steps.len(), Duration::ZERO));
            self.stats.steps.push(StepStats { step: name.to_owned(), ..StepStats::default() });
        }
        let (index, slowest) = self.steps.get_mut(name).expect("the step was just added");
        (&mut self.stats.steps[*index], slowest)
    }

    pub(crate) fn abort(mut self, now: Now, cause: AbortCause) -> (Ended, Vec<StatePart>) {
        self.stats.status = CheckpointStatus::Aborted(cause);
        self.stats.duration = now.elapsed.saturating_sub(self.triggered);
        (Ended { stats: self.stats, requests: self.requests }, self.parts)
    }

    /// The parts go to the store here, so a sealed checkpoint has none that could be discarded.
    pub(crate) fn seal(mut self, now: Now) -> (Sealed, Checkpoint) {
        assert!(self.is_ready(), "only a checkpoint with every acknowledgement is committed");
        let mut checkpoint = Checkpoint::new(self.stats.id, self.stats.triggered_at);
        checkpoint.acknowledged_at = self.acknowledged_at;
        checkpoint.workers = self.stats.acknowledged_workers;
        checkpoint.finished = self.stats.ending == Some(crate::EndMode::Finish);
        self.parts.sort_by(|a, b| (&a.step, a.worker).cmp(&(&b.step, b.worker)));
        checkpoint.parts = self.parts;
        let totals = self.stats.steps.iter().filter_map(|it| Some((it.step.clone(), it.totals?)));
        checkpoint.totals = totals.collect();
        self.stats.acknowledged_at = Some(self.acknowledged_at);
        self.stats.total_bytes = checkpoint.total_bytes();
        let Self { requests, stats, triggered, .. } = self;
        (Sealed { requests, stats, triggered, sealed: now.elapsed }, checkpoint)
    }
}

/// A checkpoint that the store is committing.
#[derive(Debug)]
pub(crate) struct Sealed {
    pub(crate) requests: Requests,
    pub(crate) stats: CheckpointStats,
    triggered: Duration,
    sealed: Duration,
}

impl Sealed {
    pub(crate) fn end(mut self, now: Now, status: CheckpointStatus) -> Ended {
        self.stats.status = status;
        self.stats.duration = now.elapsed.saturating_sub(self.triggered);
        self.stats.commit = now.elapsed.saturating_sub(self.sealed);
        Ended { stats: self.stats, requests: self.requests }
    }
}

/// What is left to tell of a checkpoint that has ended.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) stats: CheckpointStats,
    pub(crate) requests: Requests,
}
