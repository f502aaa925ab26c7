use std::sync::Arc;

use holdpoint_coordinator::CheckpointStats;
use holdpoint_core::Clock;
use holdpoint_driver::Plan;
use holdpoint_mailbox_batching::MailboxStats;
use parking_lot::Mutex;

use super::metrics::{self, Metrics};
use super::{Config, StepGauges};
use crate::flow::Outline;
use crate::{Ending, Error, Incident, Phase, Status, StepStatus};

const INCIDENTS: usize = 32;

/// Gathers what happens to a job, across restarts, into its [`Status`] and its log.
#[derive(Debug)]
pub(crate) struct Monitor {
    clock: Arc<dyn Clock>,
    metrics: Metrics,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    status: Status,
    /// By step, then by worker.
    gauges: Vec<Vec<Arc<StepGauges>>>,
    mail: Vec<(u64, u64)>,
    has_started: bool,
}

impl Monitor {
    pub(super) fn new(config: &Config) -> Self {
        let status = Status {
            job: config.name.clone(),
            started_at: config.clock.now(),
            workers: config.workers,
            ..Status::default()
        };
        Self {
            clock: Arc::clone(&config.clock),
            metrics: Metrics::default(),
            state: Mutex::new(State { status, ..State::default() }),
        }
    }

    pub(super) fn set_steps(&self, outline: &Outline, workers: usize) {
        let state = &mut *self.state.lock();
        for (name, kind) in &outline.steps {
            let (name, kind) = (name.clone(), *kind);
            state.status.steps.push(StepStatus { name, kind, ..StepStatus::default() });
            state.gauges.push((0..workers).map(|_| Arc::new(StepGauges::new())).collect());
        }
        state.mail = vec![(0, 0); workers];
    }

    pub(crate) fn gauges(&self, step: usize, local_worker: usize) -> Arc<StepGauges> {
        Arc::clone(&self.state.lock().gauges[step][local_worker])
    }

    pub(crate) fn set_mail(&self, local_worker: usize, stats: MailboxStats) {
        self.state.lock().mail[local_worker] = (stats.batches, stats.callbacks);
    }

    /// The supervisor repeats the phase at each tick, which keeps the metrics fresh.
    pub(super) fn set_phase(&self, phase: Phase) {
        let old = std::mem::replace(&mut self.state.lock().status.phase, phase.clone());
        let has_changed = old != phase;
        if let (Phase::WaitingForPeers(missing), true) = (&phase, has_changed) {
            tracing::info!(?missing, "waiting for other processes");
        }
        if self.metrics.take_turn() || has_changed {
            metrics::publish(&self.status());
        }
    }

    pub(super) fn start(&self, plan: &Plan) {
        let checkpoint = plan.restored.as_ref().map(|checkpoint| checkpoint.id);
        tracing::info!(epoch = %plan.epoch, checkpoint = checkpoint.map(|id| id.get()), "starting");
        let state = &mut *self.state.lock();
        if !std::mem::replace(&mut state.has_started, true) {
            state.status.resumed_from = checkpoint;
            state.status.notes = plan.notes.iter().map(ToString::to_string).collect();
        }
    }

    pub(super) fn checkpoint(&self, stats: CheckpointStats) {
        let job = self.state.lock().status.job.clone();
        self.metrics.checkpoint(&job, &stats);
        self.state.lock().status.checkpoints.record(stats);
    }

    pub(super) fn cleaner(&self, backlog: usize, failures: u64) {
        let status = &mut self.state.lock().status;
        (status.cleaner_backlog_files, status.cleaner_failures) = (backlog, failures);
    }

    pub(super) fn restart(&self, cause: String) {
        tracing::warn!("restarting from the last checkpoint: {cause}");
        self.state.lock().status.restarts += 1;
        self.stop(Phase::Restarting, Some(cause));
        metrics::publish(&self.status());
    }

    pub(super) fn end(&self, result: &Result<Ending, Error>) {
        match result {
            Ok(ending) => self.stop(Phase::Ended(*ending), None),
            Err(error) => self.stop(Phase::Failed, Some(error.to_string())),
        }
        metrics::publish(&self.status());
    }

    fn stop(&self, phase: Phase, cause: Option<String>) {
        let State { status, gauges, .. } = &mut *self.state.lock();
        gauges.iter().flatten().for_each(|gauges| gauges.stop());
        status.phase = phase;
        status.incidents.extend(cause.map(|cause| Incident { time: self.clock.now(), cause }));
        status.incidents.drain(..status.incidents.len().saturating_sub(INCIDENTS));
    }

    pub(super) fn metrics(&self) -> String {
        self.metrics.text(&self.status())
    }

    pub(super) fn status(&self) -> Status {
        let state = self.state.lock();
        let mut status = state.status.clone();
        status.taken_at = self.clock.now();
        for (step, gauges) in status.steps.iter_mut().zip(&state.gauges) {
            gauges.iter().for_each(|gauges| gauges.add_to(step));
        }
        status.mailbox_mails = state.mail.iter().map(|mail| mail.0).sum();
        status.mailbox_callbacks = state.mail.iter().map(|mail| mail.1).sum();
        status
    }
}
