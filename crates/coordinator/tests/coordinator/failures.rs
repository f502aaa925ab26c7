use std::num::NonZeroUsize;

use holdpoint_coordinator::{
    AbortCause, CommitResult, Coordinator, End, Failure, Policy, Refusal, Report, Request,
};

use crate::rig::{Rig, id, ms};

fn tolerating(failures: u32) -> Policy {
    Policy::default().interval(None).timeout(ms(60_000)).tolerated_failures(failures)
}

fn trigger(rig: &mut Rig) -> u64 {
    rig.pass(5000);
    rig.request(Request::Checkpoint);
    rig.barriers().last().unwrap().id.get()
}

type Fail = fn(&mut Rig, u64);

const WAYS_TO_FAIL: [(Fail, &str); 3] = [
    (|rig, checkpoint| rig.decline(checkpoint, 1, "disk full"), "on worker 1 declined: disk full"),
    (|rig, _| rig.pass(60_000), "did not answer in 60s"),
    (
        |rig, checkpoint| {
            rig.acknowledge_all(checkpoint);
            rig.commit(CommitResult::Failed("disk full".into()));
        },
        "the commit failed: disk full",
    ),
];

#[test]
fn f20_every_kind_of_failure_counts_and_only_a_commit_resets_the_count() {
    for first in 0..3 {
        let mut rig = Rig::new(tolerating(2), 2);
        let fail = |rig: &mut Rig, way: usize| {
            assert_eq!(rig.end(), None);
            let checkpoint = trigger(rig);
            WAYS_TO_FAIL[(first + way) % 3].0(rig, checkpoint);
        };
        (0..2).for_each(|way| fail(&mut rig, way));
        let good = trigger(&mut rig);
        rig.complete(good);
        (0..3).for_each(|way| fail(&mut rig, way));

        let Some(End::Failed(failure @ Failure::TooManyFailures { failures: 3, .. })) = rig.end()
        else {
            panic!("the job did not fail: {:?}", rig.end());
        };
        assert!(failure.to_string().contains(WAYS_TO_FAIL[(first + 2) % 3].1), "{failure}");
        assert_eq!((rig.committed(), rig.aborted()), (vec![3], vec![1, 2, 4, 5, 6]));
    }
}

#[test]
fn retries_back_off() {
    let mut rig = Rig::new(tolerating(u32::MAX).interval(ms(0)), 1);
    for _ in 0..20_000 {
        rig.pass(1);
        let newest = rig.barriers().last().unwrap().id.get();
        if rig.aborted().last() != Some(&newest) {
            rig.decline(newest, 0, "no");
        }
    }
    let times = rig.trigger_times();
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(gaps, [26, 50, 100, 200, 400, 800, 1600, 3200, 5000, 5000]);
}

#[test]
fn f19_a_late_report_completes_nothing_and_its_files_go() {
    let mut rig = Rig::new(tolerating(1), 3);
    let request = rig.request(Request::Savepoint);
    rig.acknowledge(1, 0);
    rig.pass(60_000);
    rig.acknowledge(1, 1);
    rig.decline(1, 2, "canceled");
    let Some(Err(Refusal::Aborted { id: aborted, cause, .. })) = rig.answer(request) else {
        panic!("the request is not refused")
    };
    assert_eq!(aborted, id(1));
    assert!(
        matches!(cause, AbortCause::TimedOut { after, missing: 2, first: 1, .. } if after == ms(60_000))
    );
    assert_eq!(rig.discarded(), ["1-0", "1-1", "1-2"]);
    assert_eq!((rig.committed(), rig.end()), (vec![], None));
}

#[test]
fn a_repeated_acknowledgement_neither_counts_twice_nor_discards_live_files() {
    let mut rig = Rig::new(tolerating(0), 2);
    trigger(&mut rig);
    rig.acknowledge(1, 0);
    rig.acknowledge(1, 0);
    rig.acknowledge(1, 7);
    rig.commit(CommitResult::Committed);
    assert!(rig.committed().is_empty());
    rig.complete(1);
    rig.acknowledge(1, 0);
    assert!(rig.discarded().is_empty());
}

#[test]
fn a_fatal_error_lets_the_commit_in_flight_end_and_no_later_one_begin() {
    let mut rig = Rig::new(tolerating(10).max_concurrent(NonZeroUsize::new(2).unwrap()), 2);
    trigger(&mut rig);
    trigger(&mut rig);
    rig.acknowledge_all(1);
    rig.report(Report::Failed { worker: 1, cause: "boom".into() });
    rig.acknowledge_all(2);
    assert_eq!(rig.end(), None);
    rig.commit(CommitResult::Committed);
    assert!(
        matches!(rig.end(), Some(End::Failed(Failure::Worker { worker: 1, cause, .. })) if cause == "boom")
    );
    assert_eq!((rig.committed(), rig.aborted()), (vec![1], vec![2]));
    assert_eq!(rig.coordinator.poll_timeout(), None);
}

#[test]
fn f1_an_unsure_commit_is_never_tolerated_announced_or_discarded() {
    let mut rig = Rig::new(tolerating(10), 1);
    trigger(&mut rig);
    rig.acknowledge_all(1);
    rig.commit(CommitResult::OutcomeUnknown("timed out".into()));
    rig.acknowledge_all(1);
    assert!(matches!(rig.end(), Some(End::Failed(Failure::OutcomeUnknown { .. }))));
    assert_eq!((rig.committed(), rig.aborted(), rig.discarded()), (vec![], vec![], vec![]));
}

#[test]
fn a_cancel_aborts_what_is_pending_and_refuses_what_waits() {
    let mut rig = Rig::new(tolerating(0), 2);
    trigger(&mut rig);
    let waiting = rig.request(Request::Savepoint);
    rig.with(Coordinator::handle_cancel);
    assert_eq!((rig.end(), rig.aborted()), (Some(End::Canceled), vec![1]));
    assert_eq!(rig.answer(waiting), Some(Err(Refusal::CutShort)));
    assert_eq!(rig.statistics().failed, 0);
}
