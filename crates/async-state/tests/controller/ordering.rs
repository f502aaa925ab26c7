use futures::channel::oneshot;
use holdpoint_async_state::{BoxError, ControllerBuilder, Task};

use crate::store::{Log, Request, Store, limit, threaded};

/// Reads state, logs `name`, and starts `follow_ups` more of its kind, one from another.
fn step(
    log: &Log<String>,
    name: String,
    follow_ups: usize,
) -> impl AsyncFnOnce(&Task<u8, u64, u64>) -> Result<(), BoxError> + use<> {
    let log = log.clone();
    async move |task| {
        task.request(0).await;
        log.push(name.clone());
        if follow_ups > 0 {
            follow_up(task, &log, name + "+", follow_ups - 1);
        }
        Ok(())
    }
}

fn follow_up(task: &Task<u8, u64, u64>, log: &Log<String>, name: String, more: usize) {
    task.follow_up(step(log, name, more));
}

#[test]
fn another_key_overtakes_a_task_that_awaits_a_foreign_future() {
    let (log, store) = (Log::default(), Store::default());
    let mut controller = store.controller(ControllerBuilder::default());
    let (release, released) = oneshot::channel();
    for (key, name, gate) in [(0, "slow", Some(released)), (0, "next", None), (1, "other", None)] {
        let log = log.clone();
        let submitted = controller.submit(key, async move |_| {
            if let Some(gate) = gate {
                gate.await?;
            }
            log.push(name);
            Ok(())
        });
        submitted.unwrap();
    }
    controller.run_ready().unwrap();
    assert_eq!(log.entries(), ["other"]);
    std::thread::spawn(|| release.send(()));
    controller.drain().unwrap();
    assert_eq!(log.entries(), ["other", "slow", "next"]);
}

#[test]
fn f15_follow_up_work_on_a_hot_key_needs_no_room_and_runs_ahead_of_queued_records() {
    let log = Log::default();
    let mut controller = threaded(ControllerBuilder::default().max_in_flight(limit(2)), || ());
    for record in 0..50 {
        controller.submit(7, step(&log, record.to_string(), 2)).unwrap();
    }
    controller.drain().unwrap();
    let expected = (0..50).flat_map(|n| [format!("{n}"), format!("{n}+"), format!("{n}++")]);
    assert_eq!(log.entries(), expected.collect::<Vec<_>>());
}

#[test]
fn f16_a_record_is_in_flight_until_even_a_write_that_it_did_not_await_has_landed() {
    let (log, store) = (Log::default(), Store::default());
    let mut controller = store.controller(ControllerBuilder::default().batch_size(limit(1)));
    let output = log.clone();
    let submitted = controller.submit(3, async move |task| {
        let count = task.request(Request::Get(3)).await + 1;
        drop(task.request(Request::Put(3, count)));
        output.push(count);
        Ok(())
    });
    submitted.unwrap();
    let mut settle = || {
        store.end_trip(0);
        while controller.has_mail() {
            controller.run_ready().unwrap();
        }
        controller.in_flight()
    };
    assert_eq!(settle(), 1, "a barrier now would have the output before it and the state after");
    assert_eq!((log.entries(), store.values().len()), (vec![1], 0));
    assert_eq!(settle(), 0);
    assert_eq!(store.values()[&3], 1);
}

#[test]
fn f17_draining_waits_for_records_and_then_for_timers_and_all_that_they_start() {
    let log = Log::default();
    let mut controller = threaded(ControllerBuilder::default(), std::thread::yield_now);
    controller.submit(1, step(&log, "record".into(), 1)).unwrap();
    controller.drain().unwrap();
    controller.submit(2, step(&log, "timer".into(), 2)).unwrap();
    controller.drain().unwrap();
    assert_eq!(log.entries(), ["record", "record+", "timer", "timer+", "timer++"]);
}
