use std::num::NonZeroUsize;

use holdpoint_coordinator::{End, EndMode, Policy, Refusal, Report, Request};
use holdpoint_core::CheckpointKind;

use crate::rig::{Rig, id, ms};

const HOUR: u64 = 3_600_000;

fn hourly() -> Policy {
    Policy::default().interval(ms(HOUR)).min_pause(ms(HOUR / 2))
}

fn endings(rig: &Rig) -> Vec<Option<EndMode>> {
    rig.barriers().iter().map(|barrier| barrier.ending).collect()
}

#[test]
fn f23_checkpoints_go_on_after_one_source_ends_and_the_last_does_not_wait() {
    let mut rig = Rig::new(hourly(), 2);
    rig.report(Report::SourcesEnded { worker: 0 });
    rig.report(Report::SourcesEnded { worker: 0 });
    rig.pass(HOUR);
    rig.complete(1);
    rig.with(|coordinator, now| coordinator.handle_cleaner(now, true));
    rig.report(Report::SourcesEnded { worker: 1 });
    assert_eq!(endings(&rig), [None, Some(EndMode::Finish)]);

    rig.publish(2, 1);
    rig.complete(2);
    rig.publish(2, 0);
    rig.publish(1, 1);
    assert_eq!(rig.end(), None, "worker 1 has not published the tail");
    rig.publish(2, 1);
    assert_eq!(rig.end(), Some(End::Finished(id(2))));
}

#[test]
fn a_failed_stop_is_retried_as_a_stop_and_keeps_its_savepoint() {
    let mut rig = Rig::new(hourly().max_concurrent(NonZeroUsize::new(3).unwrap()), 1);
    let stop = rig.request(Request::StopWithSavepoint);
    let late = rig.request(Request::Savepoint);
    assert_eq!(rig.answer(late), Some(Err(Refusal::Ending)));
    rig.report(Report::SourcesEnded { worker: 0 });
    rig.decline(1, 0, "busy");
    assert_eq!((rig.barriers().len(), rig.answer(stop)), (1, None));
    rig.pass(1000);
    assert_eq!(endings(&rig), [Some(EndMode::Stop); 2]);
    assert_eq!(rig.barriers()[1].kind, CheckpointKind::Savepoint);
    rig.complete(2);
    rig.publish(2, 0);
    assert_eq!((rig.answer(stop), rig.end()), (Some(Ok(id(2))), Some(End::Stopped(id(2)))));
}

#[test]
fn a_stop_cannot_take_back_a_finish() {
    let mut rig = Rig::new(hourly(), 1);
    rig.report(Report::SourcesEnded { worker: 0 });
    let stop = rig.request(Request::Stop);
    rig.decline(1, 0, "busy");
    rig.pass(1000);
    rig.complete(2);
    rig.publish(2, 0);
    assert_eq!(endings(&rig), [Some(EndMode::Finish); 2]);
    assert_eq!((rig.answer(stop), rig.end()), (Some(Ok(id(2))), Some(End::Finished(id(2)))));
}

#[test]
fn a_finish_can_be_asked_for_but_a_stop_overrides_it() {
    for (also_stops, ending) in [(false, EndMode::Finish), (true, EndMode::Stop)] {
        let mut rig = Rig::new(hourly().at_end_of_input(EndMode::Stop), 1);
        rig.request(Request::Checkpoint);
        let finish = rig.request(Request::FinishWithSavepoint);
        rig.report(Report::SourcesEnded { worker: 0 });
        if also_stops {
            rig.request(Request::Stop);
        }
        rig.complete(1);
        rig.complete(2);
        assert_eq!(
            (endings(&rig), rig.answer(finish)),
            (vec![None, Some(ending)], Some(Ok(id(2))))
        );
        assert_eq!(rig.barriers()[1].kind, CheckpointKind::Savepoint);
    }
}

#[test]
fn f24_the_last_notice_is_repeated_until_it_is_answered() {
    let mut rig = Rig::new(hourly().timeout(ms(1000)), 1);
    rig.request(Request::Stop);
    rig.complete(1);
    rig.pass(2500);
    assert_eq!((rig.committed(), rig.barriers().len()), (vec![1, 1, 1], 1));
}

#[test]
fn f22_a_stop_whose_publishing_fails_is_a_failure() {
    let mut rig = Rig::new(hourly(), 2);
    let stop = rig.request(Request::StopWithSavepoint);
    rig.complete(1);
    rig.publish(1, 0);
    rig.report(Report::Failed { worker: 1, cause: "cannot publish".into() });
    rig.publish(1, 1);
    assert_eq!(rig.answer(stop), Some(Ok(id(1))));
    assert!(matches!(rig.end(), Some(End::Failed(_))));
}
