use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroU32;
use std::time::Duration;

use holdpoint_core::{CheckpointId, CheckpointKind, StatePart};

use crate::pending::{Ended, Pending, Requests, Sealed};
use crate::progress::Progress;
use crate::schedule::{Demand, Schedule};
use crate::{
    AbortCause, Action, Barrier, CheckpointStatus, Command, CommitResult, End, EndMode, Failure,
    Now, Policy, Refusal, Report, Request, RequestId,
};

/// How many requests may wait for their answer.
const MAX_REQUESTS: usize = 1024;

/// For how many aborted checkpoints late reports are recognised. Files in a report that is later
/// still are left to the next start's sweep.
const REMEMBERED_ABORTS: usize = 4096;

#[derive(Debug)]
enum Phase {
    Running,
    /// The last checkpoint is committed, and some worker has yet to publish it.
    Publishing {
        id: CheckpointId,
        ending: EndMode,
        notified: Duration,
    },
    /// The job is to end as soon as the commit in flight has.
    Closing(End),
    Over,
}

/// Decides when checkpoints are triggered, committed and aborted, and when the job ends.
///
/// After each `handle_*` call, take every action from [`poll_action`](Self::poll_action), and set a
/// timer for [`poll_timeout`](Self::poll_timeout).
#[derive(Debug)]
pub struct Coordinator {
    policy: Policy,
    workers: u32,
    phase: Phase,
    schedule: Schedule,
    progress: Progress,
    next_id: CheckpointId,
    pending: BTreeMap<CheckpointId, Pending>,
    committing: Option<Sealed>,
    committed: Option<CheckpointId>,
    aborted: BTreeSet<CheckpointId>,
    failures_in_a_row: u32,
    /// Set for good by the first barrier that ends the job: workers cannot take such a barrier back.
    ending: Option<EndMode>,
    wanted: bool,
    /// Requests for the next barrier.
    waiting: Requests,
    unanswered: usize,
    next_request: u64,
    actions: VecDeque<Action>,
}

impl Coordinator {
    /// A coordinator whose first checkpoint will be `first`.
    pub fn new(now: Now, policy: Policy, workers: NonZeroU32, first: CheckpointId) -> Self {
        Self {
            policy,
            workers: workers.get(),
            phase: Phase::Running,
            schedule: Schedule::new(now.elapsed),
            progress: Progress::new(workers.get()),
            next_id: first,
            pending: BTreeMap::new(),
            committing: None,
            committed: None,
            aborted: BTreeSet::new(),
            failures_in_a_row: 0,
            ending: None,
            wanted: false,
            waiting: Vec::new(),
            unanswered: 0,
            next_request: 0,
            actions: VecDeque::new(),
        }
    }

    /// For a job that had finished but not published: its only barriers are [`EndMode::Finish`].
    #[must_use]
    pub fn finishing(self) -> Self {
        Self { ending: Some(EndMode::Finish), ..self }
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// The reading of the steady clock at which to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Duration> {
        let timeout = self.policy.timeout;
        if let Phase::Publishing { notified, .. } = self.phase {
            return Some(notified.saturating_add(timeout));
        }
        let deadlines = self.pending.values().filter_map(|pending| pending.deadline(timeout));
        deadlines.chain(self.trigger_due()).min()
    }

    /// Lets time pass. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Now) {
        let timeout = self.policy.timeout;
        let expired =
            |pending: &Pending| pending.deadline(timeout).is_some_and(|at| at <= now.elapsed);
        while let Some((&id, pending)) = self.pending.iter().find(|(_, pending)| expired(pending)) {
            self.abort(now, id, pending.timed_out(timeout));
        }
        // No later notice will stand in for the last one, so it is repeated.
        if let Phase::Publishing { id, notified, .. } = &mut self.phase
            && notified.saturating_add(timeout) <= now.elapsed
        {
            *notified = now.elapsed;
            self.actions.push_back(Action::Send(Command::Committed(*id)));
        }
        self.advance(now);
    }

    /// Takes a worker's report. Repeated reports, and those of unknown workers or checkpoints, do
    /// nothing.
    pub fn handle_report(&mut self, now: Now, report: Report) {
        match report {
            Report::Acknowledged { id, worker, parts, steps } if worker < self.workers => {
                match self.pending.get_mut(&id) {
                    Some(pending) => pending.acknowledge(now, worker, parts, &steps),
                    None => self.discard_late(id, parts),
                }
            }
            Report::Declined { id, worker, step, cause, parts } if worker < self.workers => {
                if self.pending.get(&id).is_some_and(|pending| !pending.has_acknowledged(worker)) {
                    self.abort(now, id, AbortCause::Declined { worker, step, cause });
                }
                self.discard_late(id, parts);
            }
            Report::SourcesEnded { worker } if worker < self.workers => {
                self.progress.end_sources(worker);
            }
            Report::Published { id, worker } if worker < self.workers => self.publish(worker, id),
            Report::CheckpointWanted => self.wanted = true,
            Report::Failed { worker, cause } => {
                self.close(now, End::Failed(Failure::Worker { worker, cause }));
            }
            _ => {}
        }
        self.advance(now);
    }

    /// Takes a user's request, which gets exactly one [`Action::Answer`].
    pub fn handle_request(&mut self, now: Now, request: Request) -> RequestId {
        let id = RequestId(self.next_request);
        self.next_request += 1;
        self.unanswered += 1;
        match self.phase {
            Phase::Publishing { id: last, .. } if request == Request::Stop => {
                self.answer(id, Ok(last));
            }
            // A stop is always let in, unless one is there already.
            Phase::Running
                if self.unanswered > MAX_REQUESTS && (!request.stops() || self.stopping()) =>
            {
                self.answer(id, Err(Refusal::TooManyRequests { limit: MAX_REQUESTS }));
            }
            Phase::Running if self.ending.is_none() || request == Request::Stop => {
                self.waiting.push((id, request));
            }
            _ => self.answer(id, Err(Refusal::Ending)),
        }
        self.advance(now);
        id
    }

    /// Takes the result of the [`Action::Commit`] in flight. Without one it does nothing.
    pub fn handle_commit(&mut self, now: Now, result: CommitResult) {
        let Some(sealed) = self.committing.take() else { return };
        let id = sealed.stats.id;
        let aborted = |cause: &str| CheckpointStatus::Aborted(AbortCause::Commit(cause.to_owned()));
        match result {
            CommitResult::Committed => self.commit(now, sealed),
            CommitResult::Failed(cause) => {
                self.actions.push_back(Action::Send(Command::Aborted(id)));
                self.conclude(now, sealed.end(now, aborted(&cause)));
            }
            CommitResult::OutcomeUnknown(cause) => {
                let Ended { stats, requests } = sealed.end(now, aborted(&cause));
                self.actions.push_back(Action::Record(stats));
                self.refuse(
                    requests,
                    &Refusal::Aborted { id, cause: AbortCause::Commit(cause.clone()) },
                );
                self.close(now, End::Failed(Failure::OutcomeUnknown { id, cause }));
            }
        }
        self.advance(now);
    }

    /// Says whether the cleaner's backlog is full. While it is, only the job's end is triggered.
    pub fn handle_cleaner(&mut self, now: Now, behind: bool) {
        self.schedule.cleaner_behind = behind;
        self.advance(now);
    }

    /// Ends the job without a last checkpoint. A commit in flight is waited for.
    pub fn handle_cancel(&mut self, now: Now) {
        self.close(now, End::Canceled);
        self.advance(now);
    }

    fn advance(&mut self, now: Now) {
        if self.committing.is_none() {
            self.seal_next(now);
            if let Phase::Closing(end) = &self.phase {
                self.actions.push_back(Action::End(end.clone()));
                self.phase = Phase::Over;
            }
        }
        if self.trigger_due().is_some_and(|due| due <= now.elapsed) {
            self.trigger(now);
        }
    }

    fn stopping(&self) -> bool {
        self.ending.is_some() || self.waiting.iter().any(|(_, request)| request.stops())
    }

    /// A stop wins over a finish: whoever asks for one wants windows left open, and closing them
    /// cannot be undone.
    fn next_ending(&self) -> Option<EndMode> {
        let asked = |mode| self.waiting.iter().any(|(_, request)| request.ending() == Some(mode));
        self.ending
            .or_else(|| [EndMode::Stop, EndMode::Finish].into_iter().find(|&mode| asked(mode)))
            .or_else(|| self.progress.all_sources_ended().then_some(self.policy.at_end_of_input))
    }

    fn trigger_due(&self) -> Option<Duration> {
        let newest = self.pending.values().next_back().map(Pending::stats);
        let newest = newest.or(self.committing.as_ref().map(|sealed| &sealed.stats));
        if !matches!(self.phase, Phase::Running) || newest.is_some_and(|it| it.is_last()) {
            return None;
        }
        let demand = match self.next_ending() {
            Some(_) => Demand::Ending,
            None if !self.waiting.is_empty() => Demand::Requested,
            None if self.wanted => Demand::Wanted,
            None => Demand::Periodic,
        };
        let in_flight = self.pending.len() + usize::from(self.committing.is_some());
        self.schedule.due(&self.policy, demand, in_flight)
    }

    fn trigger(&mut self, now: Now) {
        self.ending = self.next_ending();
        self.wanted = false;
        self.schedule.triggered(now.elapsed);
        let requests = std::mem::take(&mut self.waiting);
        let saves = requests.iter().any(|(_, request)| request.saves());
        let kind = if saves { CheckpointKind::Savepoint } else { CheckpointKind::Checkpoint };
        let barrier =
            Barrier { id: self.next_id, kind, triggered_at: now.time, ending: self.ending };
        self.next_id = self.next_id.next();
        let pending = Pending::new(now, barrier, self.workers, requests);
        self.actions.push_back(Action::Send(Command::Trigger(barrier)));
        self.actions.push_back(Action::Record(pending.stats().clone()));
        self.pending.insert(barrier.id, pending);
    }

    /// Hands the oldest ready checkpoint to the store. It covers all older ones, and their requests.
    fn seal_next(&mut self, now: Now) {
        let Some((&id, _)) = self.pending.iter().find(|(_, pending)| pending.is_ready()) else {
            return;
        };
        let mut ready = self.pending.remove(&id).expect("it was just found");
        while let Some((&older, pending)) = self.pending.range_mut(..id).next() {
            ready.requests.append(&mut pending.requests);
            self.abort(now, older, AbortCause::Overtaken(id));
        }
        let (sealed, checkpoint) = ready.seal(now);
        self.committing = Some(sealed);
        self.actions.push_back(Action::Commit(checkpoint));
    }

    fn commit(&mut self, now: Now, sealed: Sealed) {
        let Ended { stats, mut requests } = sealed.end(now, CheckpointStatus::Committed);
        let id = stats.id;
        assert!(self.committed < Some(id), "committed ids only rise");
        self.committed = Some(id);
        self.failures_in_a_row = 0;
        self.schedule.committed(now.elapsed);
        if let (Phase::Running, Some(ending)) = (&self.phase, stats.ending) {
            self.phase = Phase::Publishing { id, ending, notified: now.elapsed };
            requests.append(&mut self.waiting);
        }
        self.actions.push_back(Action::Send(Command::Committed(id)));
        self.actions.push_back(Action::Record(stats));
        for (request, _) in requests {
            self.answer(request, Ok(id));
        }
    }

    fn publish(&mut self, worker: u32, id: CheckpointId) {
        if Some(id) > self.committed || matches!(self.phase, Phase::Over) {
            return;
        }
        let Some(by_all) = self.progress.publish(worker, id) else { return };
        self.actions.push_back(Action::Published(by_all));
        if let Phase::Publishing { id, ending, .. } = self.phase
            && id == by_all
        {
            self.phase = Phase::Closing(match ending {
                EndMode::Stop => End::Stopped(id),
                EndMode::Finish => End::Finished(id),
            });
        }
    }

    fn abort(&mut self, now: Now, id: CheckpointId, cause: AbortCause) {
        let pending = self.pending.remove(&id).expect("only a pending checkpoint is aborted");
        let (ended, parts) = pending.abort(now, cause);
        self.aborted.insert(id);
        if self.aborted.len() > REMEMBERED_ABORTS {
            self.aborted.pop_first();
        }
        self.actions.push_back(Action::Send(Command::Aborted(id)));
        self.actions.push_back(Action::Discard { id, parts });
        self.conclude(now, ended);
    }

    /// Only a checkpoint known to be aborted is discarded: a repeated acknowledgement of a
    /// committed one names live files.
    fn discard_late(&mut self, id: CheckpointId, parts: Vec<StatePart>) {
        if self.aborted.contains(&id) && !parts.is_empty() {
            self.actions.push_back(Action::Discard { id, parts });
        }
    }

    /// Records an aborted checkpoint, settles its requests, and counts it if it failed.
    fn conclude(&mut self, now: Now, Ended { stats, mut requests }: Ended) {
        let CheckpointStatus::Aborted(cause) = stats.status.clone() else {
            unreachable!("only an aborted checkpoint is concluded")
        };
        let (id, was_last) = (stats.id, stats.is_last());
        self.actions.push_back(Action::Record(stats));
        let counts = cause.is_failure() && matches!(self.phase, Phase::Running);
        if counts {
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            self.schedule.failed(now.elapsed, self.failures_in_a_row);
        }
        let tolerated = self.failures_in_a_row <= self.policy.tolerated_failures;
        if counts && tolerated && was_last {
            self.waiting.append(&mut requests);
        }
        self.refuse(requests, &Refusal::Aborted { id, cause: cause.clone() });
        if counts && !tolerated {
            let failures = self.failures_in_a_row;
            self.close(now, End::Failed(Failure::TooManyFailures { id, failures, cause }));
        }
    }

    /// The first reason to end the job stands.
    fn close(&mut self, now: Now, end: End) {
        if matches!(self.phase, Phase::Closing(_) | Phase::Over) {
            return;
        }
        let cause = match &end {
            End::Failed(failure) => AbortCause::JobFailed(failure.to_string()),
            _ => AbortCause::Canceled,
        };
        self.phase = Phase::Closing(end);
        while let Some(&id) = self.pending.keys().next() {
            self.abort(now, id, cause.clone());
        }
        let waiting = std::mem::take(&mut self.waiting);
        self.refuse(waiting, &Refusal::CutShort);
    }

    fn refuse(&mut self, requests: Requests, refusal: &Refusal) {
        for (request, _) in requests {
            self.answer(request, Err(refusal.clone()));
        }
    }

    fn answer(&mut self, request: RequestId, result: Result<CheckpointId, Refusal>) {
        self.unanswered -= 1;
        self.actions.push_back(Action::Answer { request, result });
    }
}
