//! Random orders of events, against a model that only keeps lists.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use holdpoint_coordinator::{
    AbortCause, Action, Barrier, CheckpointStatus, Command, CommitResult, Coordinator, End,
    Failure, Policy, Report, Request, RequestId,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::rig::{Rig, ms};

/// `back` counts from the newest checkpoint.
#[derive(Clone, Debug)]
enum Event {
    Pass(u64),
    Acknowledge { back: u64, worker: u32 },
    Decline { back: u64, worker: u32 },
    Publish { back: u64, worker: u32 },
    Commit(CommitResult),
    Report(Report),
    Request(Request),
    Cleaner(bool),
    Cancel,
}

fn any_event() -> impl Strategy<Value = Event> {
    let place = || (0..3u64, 0..3u32);
    prop_oneof![
        60 => (0..150u64).prop_map(Event::Pass),
        200 => place().prop_map(|(back, worker)| Event::Acknowledge { back, worker }),
        20 => place().prop_map(|(back, worker)| Event::Decline { back, worker }),
        40 => place().prop_map(|(back, worker)| Event::Publish { back, worker }),
        60 => Just(Event::Commit(CommitResult::Committed)),
        15 => Just(Event::Commit(CommitResult::Failed("full".into()))),
        2 => Just(Event::Commit(CommitResult::OutcomeUnknown("lost".into()))),
        6 => (0..3u32).prop_map(|worker| Event::Report(Report::SourcesEnded { worker })),
        10 => Just(Event::Report(Report::CheckpointWanted)),
        1 => Just(Event::Report(Report::Failed { worker: 0, cause: "boom".into() })),
        10 => Just(Event::Request(Request::Checkpoint)),
        10 => Just(Event::Request(Request::Savepoint)),
        1 => Just(Event::Request(Request::Stop)),
        1 => Just(Event::Request(Request::StopWithSavepoint)),
        1 => Just(Event::Request(Request::Finish)),
        10 => any::<bool>().prop_map(Event::Cleaner),
        1 => Just(Event::Cancel),
    ]
}

#[derive(Default)]
struct Model {
    concurrent: usize,
    tolerated: u32,
    seen: usize,
    barriers: Vec<Barrier>,
    open: BTreeSet<u64>,
    committing: Option<u64>,
    sealed: Vec<u64>,
    committed: Vec<u64>,
    failures: u32,
    acknowledged: BTreeSet<(u64, u32)>,
    published: BTreeSet<(u64, u32)>,
    /// Each open request, with the number of barriers before it.
    requests: BTreeMap<RequestId, (Request, u64)>,
    cleaner_behind: bool,
    doomed: bool,
    ends: u32,
}

impl Model {
    fn apply(&mut self, rig: &mut Rig, event: Event) {
        let newest = self.barriers.len() as u64;
        match event {
            Event::Pass(millis) => rig.pass(millis),
            Event::Acknowledge { back, worker } => {
                self.acknowledged.insert((newest.saturating_sub(back), worker));
                rig.acknowledge(newest.saturating_sub(back), worker);
            }
            Event::Decline { back, worker } => {
                rig.decline(newest.saturating_sub(back), worker, "no")
            }
            Event::Publish { back, worker } => {
                self.published.insert((newest.saturating_sub(back), worker));
                rig.publish(newest.saturating_sub(back), worker);
            }
            Event::Commit(result) => {
                if let Some(id) = self.committing.take() {
                    self.committed.extend((result == CommitResult::Committed).then_some(id));
                    self.doomed |= matches!(result, CommitResult::OutcomeUnknown(_));
                }
                rig.commit(result);
            }
            Event::Report(report) => {
                self.doomed |= matches!(report, Report::Failed { .. });
                rig.report(report);
            }
            Event::Request(request) => {
                self.requests.insert(rig.request(request), (request, newest));
            }
            Event::Cleaner(behind) => {
                self.cleaner_behind = behind;
                rig.with(|coordinator, now| coordinator.handle_cleaner(now, behind));
            }
            Event::Cancel => {
                self.doomed = true;
                rig.with(Coordinator::handle_cancel);
            }
        }
        for action in &rig.log[self.seen..] {
            self.check(action, rig.workers);
        }
        self.seen = rig.log.len();
    }

    fn check(&mut self, action: &Action, workers: u32) {
        match action {
            Action::Send(Command::Trigger(barrier)) => {
                assert_eq!(barrier.id.get(), self.barriers.len() as u64 + 1, "ids are consecutive");
                assert!(!self.doomed && self.failures <= self.tolerated && self.ends == 0);
                assert!(!self.cleaner_behind || barrier.ending.is_some());
                if let Some(last) = self.barriers.last().filter(|last| last.ending.is_some()) {
                    assert_eq!(barrier.ending, last.ending);
                    assert!(!self.open.contains(&last.id.get()));
                    assert!(!self.committed.contains(&last.id.get()));
                }
                self.barriers.push(*barrier);
                self.open.insert(barrier.id.get());
                assert!(self.open.len() <= self.concurrent);
            }
            Action::Commit(checkpoint) => {
                let id = checkpoint.id.get();
                assert!(!self.doomed && self.open.contains(&id) && self.sealed.last() < Some(&id));
                assert!((0..workers).all(|worker| self.acknowledged.contains(&(id, worker))));
                assert!(checkpoint.parts.iter().map(|part| part.worker).eq(0..workers));
                assert_eq!(self.committing.replace(id), None, "one commit at a time");
                self.sealed.push(id);
            }
            Action::Send(Command::Committed(id)) => assert!(self.committed.contains(&id.get())),
            Action::Send(Command::Aborted(id)) => assert!(!self.committed.contains(&id.get())),
            Action::Discard { id, .. } => {
                assert!(!self.sealed.contains(&id.get()), "the store has its files");
            }
            Action::Published(id) => assert!((0..workers).all(|worker| {
                self.published.iter().any(|&(at, by)| by == worker && at >= id.get())
            })),
            Action::Record(stats) => {
                match &stats.status {
                    CheckpointStatus::Triggered => return,
                    CheckpointStatus::Committed => self.failures = 0,
                    CheckpointStatus::Aborted(
                        AbortCause::Overtaken(_) | AbortCause::Canceled | AbortCause::JobFailed(_),
                    ) => {}
                    _ => self.failures += 1,
                }
                self.doomed |= self.failures > self.tolerated;
                assert!(self.open.remove(&stats.id.get()), "a checkpoint ends once");
            }
            Action::Answer { request, result } => {
                let (request, before) = self.requests.remove(request).expect("it is answered once");
                if let Ok(id) = result {
                    assert!(self.committed.contains(&id.get()));
                    assert!(id.get() > before || request == Request::Stop);
                }
            }
            Action::End(end) => {
                self.ends += 1;
                assert!(self.open.is_empty() && self.requests.is_empty());
                match end {
                    End::Finished(id) | End::Stopped(id) => {
                        assert_eq!(self.barriers.last().map(|last| last.id), Some(*id));
                        assert!((0..workers).all(|by| self.published.contains(&(id.get(), by))));
                    }
                    End::Failed(Failure::TooManyFailures { failures, .. }) => {
                        assert!(self.doomed && *failures == self.tolerated + 1);
                    }
                    _ => assert!(self.doomed),
                }
            }
            other => panic!("the model does not know {other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(4), ..Config::default() })]

    #[test]
    fn ids_rise_and_everything_ends_exactly_once(
        workers in 1..=3u32,
        concurrent in 1..=3usize,
        tolerated in 0..6u32,
        interval in proptest::option::of(0..200u64),
        pause in prop_oneof![Just(0), 0..100u64],
        events in proptest::collection::vec(any_event(), 0..200),
    ) {
        let policy = Policy::default()
            .interval(interval.map(ms))
            .min_pause(ms(pause))
            .timeout(ms(400))
            .max_concurrent(NonZeroUsize::new(concurrent).unwrap())
            .tolerated_failures(tolerated);
        let mut rig = Rig::new(policy, workers);
        let mut model = Model { concurrent, tolerated, ..Model::default() };
        events.into_iter().for_each(|event| model.apply(&mut rig, event));

        // With healthy workers and a healthy store, the job now ends by itself.
        for _ in 0..150 {
            for worker in 0..workers {
                model.apply(&mut rig, Event::Report(Report::SourcesEnded { worker }));
                model.apply(&mut rig, Event::Acknowledge { back: 0, worker });
                model.apply(&mut rig, Event::Publish { back: 0, worker });
            }
            model.apply(&mut rig, Event::Commit(CommitResult::Committed));
            model.apply(&mut rig, Event::Pass(50));
        }
        prop_assert_eq!(model.ends, 1);
        prop_assert!(model.open.is_empty() && model.requests.is_empty());
    }
}
