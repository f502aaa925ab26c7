use std::sync::Arc;
use std::time::Duration;

use holdpoint_coordinator::{CheckpointStats, CheckpointStatus};
use holdpoint_core::{Clock, SystemClock};
use holdpoint_driver::Plan;
use holdpoint_gauges::{Gauges, Share};
use holdpoint_supervisor::{Ending, News, Phase};
use holdpoint_worker::api::Error;
use parking_lot::Mutex;

use super::config::{Config, Location};
use super::metrics::{self, Metrics};
use super::shares::Shares;
use super::{Incident, Status, overdue};

const NOTES: usize = 256;
const INCIDENTS: usize = 32;

/// A little under the supervisor's tick, so that each tick shares.
const SHARE_EVERY: Duration = Duration::from_millis(900);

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
    shares: Shares,
    /// When the other processes are next to be told this one's figures.
    share_at: Duration,
    /// Since when the job has run without a commit, while it is to take more checkpoints.
    uncommitted_since: Option<Duration>,
}

impl State {
    fn own_share(&self, now: Duration) -> Share {
        Share {
            started_at: self.status.started_at,
            taken_at: SystemClock.now(),
            steps: self.gauges.steps(now),
            inputs: self.gauges.inputs(now),
            has_read: self.gauges.has_read(),
            incident: self.status.incidents.last().map(|it| (it.time, it.cause.clone())),
        }
    }

    fn overdue(&self, now: Duration) -> Option<Duration> {
        let Status { checkpoint_interval, checkpoints, .. } = &self.status;
        let waited = now.saturating_sub(self.uncommitted_since?);
        (waited > overdue::patience((*checkpoint_interval)?, checkpoints)).then_some(waited)
    }
}

/// The same from any working folder. A URL that holds a secret has been refused before.
fn location(config: &Config) -> String {
    match &config.location {
        Some(Location::Named(name)) if name.to_string_lossy().contains("://") => {
            name.to_string_lossy().trim_end_matches('/').to_owned()
        }
        Some(Location::Named(name)) => {
            let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
            path.components().as_path().display().to_string()
        }
        Some(Location::Opened(storage)) => storage.location(),
        None => String::new(),
    }
}

impl Monitor {
    pub(super) fn new(config: &Config) -> Self {
        let status = Status {
            job: config.steps.job.clone(),
            location: location(config),
            process: config.process(),
            checkpoint_interval: config.policy.clone().interval(config.interval).period(),
            started_at: SystemClock.now(),
            workers: config.workers,
            ..Status::default()
        };
        let addresses = config.processes.as_ref().map(|all| all.settings.hosts.clone());
        let shares = Shares::new(addresses.unwrap_or_default());
        Self {
            metrics: Metrics::default(),
            state: Mutex::new(State { status, shares, ..State::default() }),
        }
    }

    pub(super) fn watch(&self, gauges: Arc<Gauges>) {
        let state = &mut *self.state.lock();
        state.shares.watch(&gauges.steps(Duration::ZERO));
        state.gauges = gauges;
    }

    /// This process's figures, if it is time to tell the others.
    pub(super) fn share_if_due(&self) -> Option<Share> {
        let (state, now) = (&mut *self.state.lock(), SystemClock.elapsed());
        (state.shares.has_peers() && now >= state.share_at).then(|| {
            state.share_at = now + SHARE_EVERY;
            state.own_share(now)
        })
    }

    pub(super) fn hear(&self, process: usize, share: Share) {
        self.state.lock().shares.hear(process, share, SystemClock.elapsed());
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
        let mut state = self.state.lock();
        let has_changed = std::mem::replace(&mut state.status.phase, phase.clone()) != phase;
        if has_changed {
            state.uncommitted_since = (phase == Phase::Running).then(|| SystemClock.elapsed());
        }
        drop(state);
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
        state.status.checkpoints.begin(plan.restored.as_ref());
        if !std::mem::replace(&mut state.has_started, true) {
            state.status.resumed_from = checkpoint;
            state.status.notes = plan.notes.iter().map(ToString::to_string).collect();
        }
    }

    fn checkpoint(&self, stats: CheckpointStats) {
        let job = self.state.lock().status.job.clone();
        self.metrics.checkpoint(&job, &stats);
        let state = &mut *self.state.lock();
        if stats.status == CheckpointStatus::Committed {
            let is_followed = state.status.phase == Phase::Running && !stats.is_last();
            state.uncommitted_since = is_followed.then(|| SystemClock.elapsed());
        }
        if stats.is_last() {
            state.share_at = Duration::ZERO;
        }
        state.status.checkpoints.record(stats);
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
            Err(error) => {
                self.state.lock().status.failure = Some(error.kind());
                self.stop(Phase::Failed, Some(error.to_string()));
            }
        }
        metrics::publish(&self.status());
    }

    fn stop(&self, phase: Phase, cause: Option<String>) {
        let State { status, gauges, uncommitted_since, .. } = &mut *self.state.lock();
        gauges.stop(SystemClock.elapsed());
        (status.phase, *uncommitted_since) = (phase, None);
        status.checkpoints.abandon(SystemClock.now(), cause.as_deref());
        status.incidents.extend(cause.map(|cause| Incident { time: SystemClock.now(), cause }));
        status.incidents.drain(..status.incidents.len().saturating_sub(INCIDENTS));
    }

    pub(super) fn metrics(&self) -> String {
        self.metrics.text(&self.status())
    }

    pub(super) fn status(&self) -> Status {
        let (state, now) = (&mut *self.state.lock(), SystemClock.elapsed());
        let (mut status, own) = (state.status.clone(), state.own_share(now));
        (status.taken_at, status.checkpoint_overdue) = (own.taken_at, state.overdue(now));
        state.shares.add_up(own, now, &mut status);
        [status.mailbox_mails, status.mailbox_callbacks] = state.gauges.mail();
        status
    }
}
