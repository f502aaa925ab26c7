use holdpoint_coordinator::{CheckpointStatus, CommitResult, Policy, Report, Request, StepTiming};
use holdpoint_core::FileHandle;

use crate::rig::{Rig, id, ms, part};

#[test]
fn times_are_the_longest_of_any_worker_and_sizes_add_up() {
    let mut rig = Rig::new(Policy::default().interval(None), 2);
    rig.request(Request::Checkpoint);
    for (worker, [alignment, sync_phase, async_phase]) in [(0, [9, 1, 5]), (1, [2, 3, 40])] {
        let mut part = part(1, worker);
        part.shared.push(FileHandle::new("both", 100));
        (part.new_bytes, part.entries) = (10, 4);
        let mut step = StepTiming::new("totals");
        [step.alignment, step.sync_phase, step.async_phase] =
            [alignment, sync_phase, async_phase].map(ms);
        let steps = vec![step];
        rig.pass(30);
        rig.report(Report::Acknowledged { id: id(1), worker, parts: vec![part], steps });
    }
    rig.pass(7);
    rig.commit(CommitResult::Committed);

    let stats = rig.statistics().last_committed.unwrap();
    assert_eq!((stats.duration, stats.commit), (ms(67), ms(7)));
    assert_eq!((stats.new_bytes, stats.total_bytes), (20, 120));
    let [step] = &stats.steps[..] else { panic!("{:?}", stats.steps) };
    assert_eq!([step.alignment, step.sync_phase, step.async_phase], [9, 3, 40].map(ms));
    assert_eq!((step.slowest_worker, step.entries, step.new_bytes), (1, 8, 20));
}

#[test]
fn the_history_is_bounded_and_keeps_causes() {
    let mut rig = Rig::new(Policy::default().interval(None), 1);
    for checkpoint in 1..=200 {
        rig.request(Request::Checkpoint);
        rig.complete(checkpoint);
    }
    rig.request(Request::Checkpoint);
    rig.decline(201, 0, "disk full");

    let statistics = rig.statistics();
    assert_eq!((statistics.triggered, statistics.committed, statistics.failed), (201, 200, 1));
    assert_eq!(statistics.history.len(), 128);
    let CheckpointStatus::Aborted(cause) = &statistics.history.back().unwrap().status else {
        panic!("the newest checkpoint was declined");
    };
    assert_eq!(cause.to_string(), "step `totals` on worker 0 declined: disk full");
}

#[test]
fn causes_outlast_the_history_and_a_long_outage_keeps_its_first() {
    let mut rig = Rig::new(Policy::default().interval(None).tolerated_failures(100), 1);
    for checkpoint in 1..=200 {
        rig.request(Request::Checkpoint);
        if checkpoint == 2 || (10..60).contains(&checkpoint) {
            rig.decline(checkpoint, 0, "disk full");
            rig.pass(5000);
        } else {
            rig.complete(checkpoint);
        }
    }
    let failures = rig.statistics().failures;
    assert_eq!(Vec::from_iter(failures.iter().map(|it| it.id.get())), [2, 10, 57, 58, 59]);
}
