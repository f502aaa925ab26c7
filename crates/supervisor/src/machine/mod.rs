//! Every decision of a supervisor, as a state machine without I/O.
//!
//! ```text
//!    ┌─► Gathering ─► Agreeing ─► Working ─► Closing ─► Over
//!    │   links to     on one      workers    the run's
//!    │   all peers    plan        run        parts go
//!    ├───────────── a peer was lost ────────────┤
//!    └── Pausing ◄─ a failure that may pass ────┘
//! ```
//!
//! Any state before `Closing` can also go straight to it. A link serves one run: `Closing` closes
//! them all, so the peers' runs end too, and all gather anew.

mod event;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use holdpoint_coordinator::{CheckpointStats, CheckpointStatus};
use holdpoint_core::Epoch;
use holdpoint_driver::Plan;
use holdpoint_worker::Classify;
use holdpoint_worker::api::{Error, ErrorKind};

pub(crate) use self::event::{Action, Event};
use crate::message::Message;
use crate::outcome::{Ending, Outcome, Phase};
use crate::process::Settings;
use crate::requests::Wish;

/// How often a process that waits for its peers looks whether the job has finished without it.
const LOOK_EVERY: Duration = Duration::from_secs(1);

enum State {
    /// Links are taken meanwhile, so that a stop reaches the peers.
    Pausing {
        until: Duration,
        error: Error,
    },
    /// `look_at` is `None` while a look is under way.
    Gathering {
        look_at: Option<Duration>,
    },
    Agreeing(Agreement),
    Working(Work),
    Closing(Outcome),
    Over,
}

enum Agreement {
    /// Process 0 waits for all to be ready, and the others for its plan.
    Waiting,
    Preparing,
    /// The others wait to hear that they all have this plan.
    Planned(Box<Plan>),
}

enum Work {
    /// The workers are restoring, or the coordinator is another process's.
    Uncoordinated,
    Coordinated,
    /// The coordinator has been told to end for this reason.
    Halting(Outcome),
}

/// What a linked peer has said.
#[derive(Default)]
struct Peer {
    is_ready: bool,
    epoch: Option<Epoch>,
}

/// What one run has shown of the job's health.
#[derive(Default)]
struct Health {
    began: Duration,
    has_committed: bool,
    has_failed: bool,
}

pub(crate) struct Machine {
    settings: Settings,
    state: State,
    peers: BTreeMap<usize, Peer>,
    /// It outlasts the run.
    wish: Option<Wish>,
    /// When the job is to have ended.
    deadline: Option<Duration>,
    is_copying: bool,
    /// Whether workers were ever started, which proves that the options can work.
    has_run: bool,
    failures: u32,
    health: Health,
    actions: VecDeque<Action>,
}

impl Machine {
    pub(crate) fn new(now: Duration, settings: Settings) -> Self {
        let mut machine = Self {
            settings,
            state: State::Over,
            peers: BTreeMap::new(),
            wish: None,
            deadline: None,
            is_copying: false,
            has_run: false,
            failures: 0,
            health: Health::default(),
            actions: VecDeque::new(),
        };
        machine.begin(now);
        machine
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to send [`Event::Timeout`].
    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        match self.state {
            State::Pausing { until, .. } => Some(until),
            State::Gathering { look_at } => look_at,
            State::Agreeing(_) | State::Working(_) => self.deadline.filter(|_| !self.is_copying),
            State::Closing(_) | State::Over => None,
        }
    }

    /// The peers to which there is no link, in the states that take new ones.
    pub(crate) fn missing(&self) -> Option<Vec<usize>> {
        let Settings { process, processes, .. } = self.settings;
        let missing =
            (0..processes).filter(|peer| *peer != process && !self.peers.contains_key(peer));
        matches!(self.state, State::Pausing { .. } | State::Gathering { .. })
            .then(|| missing.collect())
    }

    /// Whether users' requests can go to the coordinator now.
    pub(crate) fn takes_requests(&self) -> bool {
        matches!(self.state, State::Working(Work::Uncoordinated | Work::Coordinated))
    }

    pub(crate) fn handle(&mut self, now: Duration, event: Event) {
        match event {
            Event::Wish(wish) => self.wish(now, wish),
            Event::Timeout => self.timeout(now),
            Event::Linked(peer) => drop(self.peers.insert(peer, Peer::default())),
            Event::Heard(peer, Ok(message)) => self.hear(now, peer, message),
            Event::Heard(peer, Err(cause)) => {
                self.peers.remove(&peer);
                if self.missing().is_none() {
                    self.halt(Outcome::PeerLost(format!("lost process {peer}: {cause}")));
                }
            }
            Event::Looked(result) => self.looked(now, result),
            Event::Planned(plan) => {
                if let State::Agreeing(agreement) = &mut self.state {
                    *agreement = Agreement::Planned(plan);
                }
            }
            Event::Running if self.takes_requests() => self.act(Action::Show(Phase::Running)),
            Event::AllRunning if matches!(self.state, State::Working(Work::Uncoordinated)) => {
                self.state = State::Working(Work::Coordinated);
                self.act(Action::StartCoordinator);
            }
            Event::Running | Event::AllRunning => {}
            Event::Checkpoint(stats) => {
                self.broadcast(&Message::Checkpoint(stats.clone()));
                self.record(now, stats);
            }
            Event::Copying(is_copying) => {
                self.broadcast(&Message::Copying(is_copying));
                self.copying(now, is_copying);
            }
            Event::Halted(outcome) => self.halt(outcome),
            Event::CoordinatorEnded { outcome, is_decisive } => match &self.state {
                State::Working(Work::Halting(cause)) if !is_decisive => self.close(cause.clone()),
                State::Working(_) => self.close(outcome),
                _ => {}
            },
            Event::Closed => self.closed(now),
        }
        self.advance();
    }

    fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    fn broadcast(&mut self, message: &Message) {
        self.actions.extend(self.peers.keys().map(|&peer| Action::Send(peer, message.clone())));
    }

    fn is_leader(&self) -> bool {
        self.settings.process == 0
    }

    fn begin(&mut self, now: Duration) {
        self.health = Health { began: now, ..Health::default() };
        self.state = State::Gathering { look_at: Some(now) };
        self.act(Action::Begin);
    }

    /// Moves on from gathering and agreeing, if all that they wait for has come.
    fn advance(&mut self) {
        if let (State::Gathering { .. }, Some(missing)) = (&self.state, self.missing()) {
            if !missing.is_empty() {
                return self.act(Action::Show(Phase::WaitingForPeers(missing)));
            }
            self.state = State::Agreeing(Agreement::Waiting);
            self.act(Action::Show(Phase::Starting));
            if !self.is_leader() {
                self.act(Action::Send(0, Message::Ready));
            }
        }
        match &self.state {
            State::Agreeing(Agreement::Waiting)
                if self.is_leader() && self.peers.values().all(|peer| peer.is_ready) =>
            {
                self.state = State::Agreeing(Agreement::Preparing);
                self.act(Action::Recover);
            }
            State::Agreeing(Agreement::Planned(plan)) => {
                let others =
                    || self.peers.iter().filter(|(index, _)| **index > 0 && !self.is_leader());
                let differs = |peer: &Peer| peer.epoch.is_some_and(|epoch| epoch != plan.epoch);
                if let Some((&index, _)) = others().find(|(_, peer)| differs(peer)) {
                    self.halt(in_another_run(index));
                } else if others().all(|(_, peer)| peer.epoch.is_some()) {
                    self.work(plan.clone());
                }
            }
            _ => {}
        }
    }

    fn work(&mut self, plan: Box<Plan>) {
        (self.state, self.has_run) = (State::Working(Work::Uncoordinated), true);
        if self.is_leader() {
            self.broadcast(&Message::Plan(plan.clone()));
        }
        self.act(Action::StartWorkers(plan));
    }

    fn looked(&mut self, now: Duration, result: Result<bool, Error>) {
        let State::Gathering { look_at } = &mut self.state else { return };
        *look_at = Some(now + LOOK_EVERY);
        match result {
            Ok(true) => self.close(Outcome::Ended(Ending::AlreadyFinished)),
            Err(error) if !error.may_pass(self.has_run) => self.close(error.into()),
            Ok(false) | Err(_) => {}
        }
    }

    fn hear(&mut self, now: Duration, index: usize, message: Message) {
        let Some(peer) = self.peers.get_mut(&index) else { return };
        match (message, &self.state) {
            (Message::Ready, _) => peer.is_ready = true,
            (Message::Running(epoch), _) => peer.epoch = Some(epoch),
            (Message::Plan(plan), State::Agreeing(Agreement::Waiting)) if index == 0 => {
                let others = self.peers.keys().filter(|&&peer| peer > 0);
                self.actions
                    .extend(others.map(|&it| Action::Send(it, Message::Running(plan.epoch))));
                self.state = State::Agreeing(Agreement::Preparing);
                self.act(Action::CheckLocation(plan));
            }
            (Message::Plan(_), _) => self.halt(in_another_run(index)),
            (Message::Stop, _) => {
                // A paused peer may wake to find this link closed before it reads any other.
                if self.wish.is_none() {
                    self.broadcast(&Message::Stop);
                }
                self.note_wish(now, Wish::Stop);
            }
            (Message::Checkpoint(stats), _) => self.record(now, stats),
            (Message::Share(_), _) => {}
            (Message::Copying(is_copying), _) => self.copying(now, is_copying),
            (Message::Ended(ending), _) => self.halt(Outcome::Ended(ending)),
            (Message::Failed(kind, message), _) => {
                let error = Error::new(kind, message).permanent();
                self.halt(error.within(&format!("process {index}")).into());
            }
        }
    }

    /// The user of this process wants the job to end.
    fn wish(&mut self, now: Duration, wish: Wish) {
        match (&self.state, wish) {
            // Now, and to all: a peer that is paused reads it when it wakes, though we are gone.
            (State::Working(_), Wish::Stop) => self.broadcast(&Message::Stop),
            // A stop promises a last checkpoint, and after a failure there is none.
            (State::Pausing { error, .. }, Wish::Stop) => {
                let failure = Outcome::Failed(error.clone());
                self.broadcast(&Message::Ended(Ending::Canceled));
                self.close(failure);
            }
            // Before workers run there is nothing to save, so a stop is a cancel.
            _ => self.halt(Outcome::Ended(Ending::Canceled)),
        }
        self.note_wish(now, wish);
    }

    fn note_wish(&mut self, now: Duration, wish: Wish) {
        if self.wish.is_none() && self.is_leader() && self.takes_requests() {
            self.act(Action::Stop);
        }
        self.wish = self.wish.max(Some(wish));
        self.deadline.get_or_insert(now.saturating_add(self.settings.stop_timeout));
    }

    fn record(&mut self, now: Duration, stats: Box<CheckpointStats>) {
        match &stats.status {
            CheckpointStatus::Committed => self.health.has_committed = true,
            CheckpointStatus::Aborted(cause) => self.health.has_failed |= cause.is_failure(),
            _ => {}
        }
        // A stop with a savepoint is asked of the coordinator, which may refuse it. This shows that
        // it did not.
        if stats.is_stop() {
            self.deadline.get_or_insert(now.saturating_add(self.settings.stop_timeout));
        }
        self.act(Action::Record(stats));
    }

    /// A copy takes as long as the state is large, and each of its calls has a limit of its own.
    fn copying(&mut self, now: Duration, is_copying: bool) {
        self.is_copying = is_copying;
        self.deadline = self.deadline.map(|_| now.saturating_add(self.settings.stop_timeout));
    }

    fn timeout(&mut self, now: Duration) {
        if self.poll_timeout().is_none_or(|due| now < due) {
            return;
        }
        match &self.state {
            State::Pausing { .. } => self.begin(now),
            State::Gathering { .. } if self.settings.processes == 1 => {}
            State::Gathering { .. } => {
                self.state = State::Gathering { look_at: None };
                self.act(Action::LookForEnd);
            }
            State::Working(Work::Halting(cause)) => self.close(cause.clone()),
            _ => {
                let message = format!(
                    "the stop did not end within {:?}, and was given up; nothing is lost, and the \
                     next start resumes from the last checkpoint",
                    self.settings.stop_timeout
                );
                self.close(Error::new(ErrorKind::Checkpoint, message).permanent().into());
            }
        }
    }

    /// Ends the run. The first reason stands.
    fn halt(&mut self, cause: Outcome) {
        match &self.state {
            State::Working(Work::Halting(_)) | State::Closing(_) | State::Over => {}
            State::Working(work) if self.is_leader() => {
                // Even a coordinator that has nothing to do runs, to learn whether we were replaced.
                let start = matches!(work, Work::Uncoordinated).then_some(Action::StartCoordinator);
                self.actions.extend([Action::Halt(cause.clone())].into_iter().chain(start));
                self.state = State::Working(Work::Halting(cause));
            }
            _ => self.close(cause),
        }
    }

    /// Every process passes the end on, since a peer may see this link close before it hears from
    /// process 0. A failure that may pass looks to the peers as if this process had died.
    fn close(&mut self, outcome: Outcome) {
        match &outcome {
            Outcome::Ended(ending) => self.broadcast(&Message::Ended(*ending)),
            // While gathering, it is only this process that does not fit in.
            Outcome::Failed(error) if !error.may_pass(self.has_run) && self.missing().is_none() => {
                self.broadcast(&Message::Failed(error.kind(), error.to_string()));
            }
            Outcome::Failed(_) | Outcome::PeerLost(_) => {}
        }
        self.state = State::Closing(outcome);
        self.act(Action::Close);
    }

    fn closed(&mut self, now: Duration) {
        let State::Closing(outcome) = std::mem::replace(&mut self.state, State::Over) else {
            unreachable!("only a run that is closing is closed")
        };
        self.peers.clear();
        (self.deadline, self.is_copying) = (None, false);
        match (outcome, self.wish) {
            (Outcome::Ended(ending), _) => self.act(Action::End(Ok(ending))),
            (Outcome::PeerLost(cause), Some(_)) => {
                tracing::warn!("ending without a last checkpoint: {cause}");
                self.act(Action::End(Ok(Ending::Canceled)));
            }
            (Outcome::PeerLost(cause), None) => {
                self.act(Action::Restarting(cause));
                self.begin(now);
            }
            (Outcome::Failed(error), wish) => {
                // Time spent waiting for checkpoints that all fail is no sign of health.
                let Health { began, has_committed, has_failed } = self.health;
                let well_for = (has_committed || !has_failed).then(|| now - began);
                let delay = self.settings.restart.after_failure(&mut self.failures, well_for);
                match (delay.filter(|_| error.may_pass(self.has_run)), wish) {
                    (Some(_), Some(Wish::Cancel)) => self.act(Action::End(Ok(Ending::Canceled))),
                    (Some(delay), None) => {
                        self.act(Action::Restarting(error.to_string()));
                        self.state = State::Pausing { until: now.saturating_add(delay), error };
                    }
                    _ => self.act(Action::End(Err(error.with_way_back()))),
                }
            }
        }
    }
}

fn in_another_run(peer: usize) -> Outcome {
    Outcome::PeerLost(format!("process {peer} is in another run"))
}
