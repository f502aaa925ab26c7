//! A coordinator with a clock that is moved by hand, and a log of all that it did.

use std::num::NonZeroU32;
use std::time::Duration;

use holdpoint_coordinator::{
    Action, Barrier, Command, CommitResult, Coordinator, End, Now, Policy, Refusal, Report,
    Request, RequestId, Statistics,
};
use holdpoint_core::{CheckpointId, FileHandle, StatePart, Timestamp};

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn id(number: u64) -> CheckpointId {
    CheckpointId::new(number)
}

pub(crate) fn part(checkpoint: u64, worker: u32) -> StatePart {
    let mut part = StatePart::new("totals", worker);
    part.private.push(FileHandle::new(format!("{checkpoint}-{worker}"), 10));
    part
}

pub(crate) struct Rig {
    pub(crate) coordinator: Coordinator,
    pub(crate) workers: u32,
    pub(crate) elapsed: Duration,
    pub(crate) log: Vec<Action>,
}

impl Rig {
    pub(crate) fn new(policy: Policy, workers: u32) -> Self {
        let now = Now::new(Duration::ZERO, Timestamp::default());
        let coordinator = Coordinator::new(now, policy, NonZeroU32::new(workers).unwrap(), id(1));
        Self { coordinator, workers, elapsed: Duration::ZERO, log: Vec::new() }
    }

    pub(crate) fn with<T>(&mut self, call: impl FnOnce(&mut Coordinator, Now) -> T) -> T {
        let now = Now::new(self.elapsed, Timestamp::default() + self.elapsed);
        let result = call(&mut self.coordinator, now);
        self.log.extend(std::iter::from_fn(|| self.coordinator.poll_action()));
        result
    }

    /// Moves the clock, waking the coordinator only when it asked to be woken.
    pub(crate) fn pass(&mut self, millis: u64) {
        let until = self.elapsed + ms(millis);
        while let Some(due) = self.coordinator.poll_timeout().filter(|&due| due <= until) {
            self.elapsed = self.elapsed.max(due);
            let before = self.log.len();
            self.with(Coordinator::handle_timeout);
            assert!(self.log.len() > before, "a timeout that does nothing would spin");
        }
        self.elapsed = until;
    }

    pub(crate) fn report(&mut self, report: Report) {
        self.with(|coordinator, now| coordinator.handle_report(now, report));
    }

    pub(crate) fn request(&mut self, request: Request) -> RequestId {
        self.with(|coordinator, now| coordinator.handle_request(now, request))
    }

    pub(crate) fn commit(&mut self, result: CommitResult) {
        self.with(|coordinator, now| coordinator.handle_commit(now, result));
    }

    pub(crate) fn acknowledge(&mut self, checkpoint: u64, worker: u32) {
        let parts = vec![part(checkpoint, worker)];
        self.report(Report::Acknowledged { id: id(checkpoint), worker, parts, steps: Vec::new() });
    }

    pub(crate) fn acknowledge_all(&mut self, checkpoint: u64) {
        (0..self.workers).for_each(|worker| self.acknowledge(checkpoint, worker));
    }

    pub(crate) fn decline(&mut self, checkpoint: u64, worker: u32, cause: &str) {
        let (step, cause, parts) = ("totals".into(), cause.into(), vec![part(checkpoint, worker)]);
        self.report(Report::Declined { id: id(checkpoint), worker, step, cause, parts });
    }

    pub(crate) fn complete(&mut self, checkpoint: u64) {
        self.acknowledge_all(checkpoint);
        self.commit(CommitResult::Committed);
        assert_eq!(self.committed().last(), Some(&checkpoint));
    }

    pub(crate) fn publish(&mut self, checkpoint: u64, worker: u32) {
        self.report(Report::Published { id: id(checkpoint), worker });
    }

    fn select<T>(&self, pick: impl Fn(&Action) -> Option<T>) -> Vec<T> {
        self.log.iter().filter_map(pick).collect()
    }

    pub(crate) fn barriers(&self) -> Vec<Barrier> {
        self.select(|action| match action {
            Action::Send(Command::Trigger(barrier)) => Some(*barrier),
            _ => None,
        })
    }

    pub(crate) fn trigger_times(&self) -> Vec<i64> {
        self.barriers().iter().map(|barrier| barrier.triggered_at.as_millis()).collect()
    }

    pub(crate) fn committed(&self) -> Vec<u64> {
        self.select(|action| match action {
            Action::Send(Command::Committed(id)) => Some(id.get()),
            _ => None,
        })
    }

    pub(crate) fn aborted(&self) -> Vec<u64> {
        self.select(|action| match action {
            Action::Send(Command::Aborted(id)) => Some(id.get()),
            _ => None,
        })
    }

    pub(crate) fn discarded(&self) -> Vec<String> {
        let paths = self.select(|action| match action {
            Action::Discard { parts, .. } => Some(
                parts.iter().flat_map(StatePart::files).map(|it| it.path().to_owned()).collect(),
            ),
            _ => None::<Vec<_>>,
        });
        paths.concat()
    }

    pub(crate) fn answer(&self, asked: RequestId) -> Option<Result<CheckpointId, Refusal>> {
        self.log.iter().find_map(|action| match action {
            Action::Answer { request, result } if *request == asked => Some(result.clone()),
            _ => None,
        })
    }

    pub(crate) fn end(&self) -> Option<End> {
        self.log.iter().find_map(|action| match action {
            Action::End(end) => Some(end.clone()),
            _ => None,
        })
    }

    pub(crate) fn statistics(&self) -> Statistics {
        let mut statistics = Statistics::default();
        for action in &self.log {
            if let Action::Record(stats) = action {
                statistics.record(stats.clone());
            }
        }
        statistics
    }
}
