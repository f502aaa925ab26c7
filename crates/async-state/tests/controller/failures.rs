use std::panic::{AssertUnwindSafe, catch_unwind};

use holdpoint_async_state::{BoxError, Controller, ControllerBuilder, Error};

use crate::store::{Log, limit, threaded};

#[test]
fn a_failed_task_stops_the_records_behind_it() {
    let log = Log::default();
    let mut controller = threaded(ControllerBuilder::default(), || ());
    let failing =
        controller.submit(0, async |task| Err(task.request(404).await.to_string().into()));
    failing.unwrap();
    let later = log.clone();
    let queued = controller.submit(0, async move |_| {
        later.push(());
        Ok(())
    });
    queued.unwrap();
    assert!(matches!(controller.drain(), Err(Error::Task(cause)) if cause.to_string() == "404"));
    assert!(matches!(controller.drain(), Err(Error::Stopped)));
    assert_eq!(log.entries(), []);
}

#[test]
fn a_panic_passes_through_and_nothing_hangs_after_it() {
    let mut controller = threaded(ControllerBuilder::default(), || ());
    controller.submit(0, async |task| panic!("{}", task.request(1).await)).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| controller.drain())).is_err());
    assert!(matches!(controller.drain(), Err(Error::Stopped)));
}

#[test]
fn a_failed_or_short_trip_is_an_error() {
    let cause_of = |answers: fn() -> Result<Vec<()>, BoxError>| {
        let mut controller = Controller::new(move |_| async move { answers() });
        let submitted = controller.submit(0, async |task| {
            task.request(()).await;
            Ok(())
        });
        match submitted.and_then(|()| controller.drain()) {
            Err(Error::Backend(cause)) => cause.to_string(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(cause_of(|| Err("disk gone".into())), "disk gone");
    assert_eq!(cause_of(|| Ok(Vec::new())), "it gave 0 answers to 1 requests");
}

#[test]
fn follow_ups_past_their_limit_are_an_error() {
    let mut controller = threaded(ControllerBuilder::default().max_follow_ups(limit(2)), || ());
    let mut start = |follow_ups| {
        controller.submit(0, async move |task| {
            (0..follow_ups).for_each(|_| task.follow_up(async |_| Ok(())));
            Ok(())
        })?;
        controller.drain()
    };
    start(2).unwrap();
    start(2).unwrap();
    assert!(matches!(start(3), Err(Error::TooManyFollowUps { limit: 2, .. })));
}
