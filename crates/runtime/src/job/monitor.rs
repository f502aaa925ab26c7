use std::sync::Arc;

use holdpoint_coordinator::CheckpointStats;
use holdpoint_core::{Clock, SystemClock};
use holdpoint_driver::Plan;
use holdpoint_supervisor::{Ending, News, Phase};
use holdpoint_worker::Gauges;
use holdpoint_worker::api::Error;
use parking_lot::Mutex;

use super::config::Config;
use super::metrics::{self, Metrics};
use super::{Incident, Status};

const NOTES: usize = 256;
const INCIDENTS: usize = 32;

/// Gathers what happens to a job, across restarts, into its [`Status`] and its log.
#[derive(Debug)]
pub(super) struct Monitor {
    metrics: Metrics,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    status: Status,
    gauges: Arc<Gauges>,
    has_started: bool,
}

impl Monitor {
    pub(super) fn new(config: &Config) -> Self {
        let status = Status {
            job: config.steps.job.clone(),
            started_at: SystemClock.now(),
            workers: config.workers,
            ..Status::default()
        };
        Self {
            metrics: Metrics::default(),
            state: Mutex::new(State { status, ..State::default() }),
        }
    }

    pub(super) fn watch(&self, gauges: Arc<Gauges>) {
        self.state.lock().gauges = gauges;
    }

    pub(super) fn observe(&self, news: News<'_>) {
        match news {
            News::Phase(phase) => self.set_phase(phase),
            News::Starting(plan) => self.start(plan),
            News::Checkpoint(stats) => self.checkpoint(stats),
            News::Cleaner(backlog, failures) => self.cleaner(backlog, failures),
            News::Restarting(cause) => self.restart(cause),
            News::Note(note) => {
                let notes = &mut self.state.lock().status.notes;
                if notes.len() < NOTES && !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
    }

    /// The supervisor repeats the phase at each tick, which keeps the metrics fresh.
    fn set_phase(&self, phase: Phase) {
        let old = std::mem::replace(&mut self.state.lock().status.phase, phase.clone());
        let has_changed = old != phase;
        if let (Phase::WaitingForPeers(missing), true) = (&phase, has_changed) {
            tracing::info!(?missing, "waiting for other processes");
        }
        if self.metrics.take_turn() || has_changed {
            metrics::publish(&self.status());
        }
    }

    fn start(&self, plan: &Plan) {
        let checkpoint = plan.restored.as_ref().map(|checkpoint| checkpoint.id);
        tracing::info!(epoch = %plan.epoch, checkpoint = checkpoint.map(|id| id.get()), "starting");
        let state = &mut *self.state.lock();
        if !std::mem::replace(&mut state.has_started, true) {
            state.status.resumed_from = checkpoint;
            state.status.notes = plan.notes.iter().map(ToString::to_string).collect();
        }
    }

    fn checkpoint(&self, stats: CheckpointStats) {
        let job = self.state.lock().status.job.clone();
        self.metrics.checkpoint(&job, &stats);
        self.state.lock().status.checkpoints.record(stats);
    }

    fn cleaner(&self, backlog: usize, failures: u64) {
        let status = &mut self.state.lock().status;
        (status.cleaner_backlog_files, status.cleaner_failures) = (backlog, failures);
    }

    fn restart(&self, cause: String) {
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
        gauges.stop(SystemClock.elapsed());
        status.phase = phase;
        status.incidents.extend(cause.map(|cause| Incident { time: SystemClock.now(), cause }));
        status.incidents.drain(..status.incidents.len().saturating_sub(INCIDENTS));
    }

    pub(super) fn metrics(&self) -> String {
        self.metrics.text(&self.status())
    }

    pub(super) fn status(&self) -> Status {
        let state = self.state.lock();
        let mut status = state.status.clone();
        status.taken_at = SystemClock.now();
        status.steps = state.gauges.steps(SystemClock.elapsed());
        [status.mailbox_mails, status.mailbox_callbacks] = state.gauges.mail();
        status
    }
}
