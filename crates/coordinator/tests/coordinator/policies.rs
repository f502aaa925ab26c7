use std::num::NonZeroUsize;

use holdpoint_coordinator::{Policy, Refusal, Report, Request};
use holdpoint_core::CheckpointKind;

use crate::rig::{Rig, id, ms};

fn every_100_ms() -> Policy {
    Policy::default().interval(ms(100))
}

fn two_at_once() -> Policy {
    every_100_ms().max_concurrent(NonZeroUsize::new(2).unwrap())
}

#[test]
fn a_slow_checkpoint_delays_the_next_without_a_burst_after_it() {
    let mut rig = Rig::new(every_100_ms(), 2);
    rig.pass(550);
    rig.complete(1);
    rig.complete(2);
    rig.pass(150);
    assert_eq!(rig.trigger_times(), [100, 550, 650]);
}

#[test]
fn the_pause_counts_from_the_commit_and_keeps_checkpoints_apart() {
    let mut rig = Rig::new(two_at_once().min_pause(ms(70)), 1);
    rig.pass(400);
    rig.complete(1);
    rig.report(Report::CheckpointWanted);
    rig.pass(100);
    assert_eq!(rig.trigger_times(), [100, 470]);
}

#[test]
fn a_request_skips_the_pause_but_is_not_served_by_an_older_barrier() {
    let mut rig = Rig::new(every_100_ms().min_pause(ms(5000)), 1);
    rig.pass(100);
    let (checkpoint, savepoint) =
        (rig.request(Request::Checkpoint), rig.request(Request::Savepoint));
    rig.complete(1);
    assert_eq!(rig.answer(checkpoint), None);
    assert_eq!(rig.barriers()[1].kind, CheckpointKind::Savepoint);
    rig.complete(2);
    assert_eq!((rig.answer(checkpoint), rig.answer(savepoint)), (Some(Ok(id(2))), Some(Ok(id(2)))));
}

#[test]
fn without_an_interval_only_demand_triggers() {
    let mut rig = Rig::new(Policy::default().interval(None), 1);
    assert_eq!(rig.coordinator.poll_timeout(), None);
    rig.pass(10_000);
    rig.report(Report::CheckpointWanted);
    rig.complete(1);
    rig.pass(10_000);
    assert_eq!(rig.trigger_times(), [10_000]);
}

#[test]
fn a_checkpoint_that_is_ready_first_overtakes_and_answers_for_the_older_one() {
    let mut rig = Rig::new(two_at_once().tolerated_failures(0), 2);
    let request = rig.request(Request::Savepoint);
    rig.pass(1000);
    assert_eq!(rig.trigger_times(), [0, 100]);
    rig.acknowledge(1, 0);
    rig.complete(2);
    assert_eq!((rig.aborted(), rig.discarded()), (vec![1], vec!["1-0".to_owned()]));
    assert_eq!((rig.answer(request), rig.end()), (Some(Ok(id(2))), None));
}

#[test]
fn f10_triggers_wait_for_the_cleaner_and_resume_by_themselves() {
    let mut rig = Rig::new(every_100_ms(), 1);
    rig.with(|coordinator, now| coordinator.handle_cleaner(now, true));
    rig.request(Request::Checkpoint);
    rig.pass(900);
    rig.with(|coordinator, now| coordinator.handle_cleaner(now, false));
    assert_eq!(rig.trigger_times(), [900]);
}

#[test]
fn requests_past_the_limit_are_refused_but_a_stop_gets_in() {
    let mut rig = Rig::new(every_100_ms(), 1);
    let requests: Vec<_> = (0..1025).map(|_| rig.request(Request::Checkpoint)).collect();
    assert_eq!(rig.answer(requests[1023]), None);
    assert_eq!(rig.answer(requests[1024]), Some(Err(Refusal::TooManyRequests { limit: 1024 })));
    let stop = rig.request(Request::Stop);
    rig.complete(1);
    rig.complete(2);
    assert_eq!(rig.answer(stop), Some(Ok(id(2))));
}
