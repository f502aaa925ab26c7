//! Timers, expiry, hooks and upgrades, through the test harness.

use std::time::Duration;

use holdpoint::{
    AsyncValue, BoxError, ErrorKind, Harness, Hook, HookError, KeyScope, KeyedOperator, Operator,
    Output, Permanent, StepSnapshot, Stream, Timer, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::support::{PATIENCE, Published, Watched};

const MINUTE: Duration = Duration::from_secs(60);

struct Reminder;

impl KeyedOperator<char, char> for Reminder {
    type Output = (char, Timer);

    fn process(
        &mut self,
        _: char,
        scope: &mut KeyScope<'_, char>,
        out: &mut Output<(char, Timer)>,
    ) -> Result<(), BoxError> {
        let timer =
            out.time().map_or(Timer::ProcessingTime(scope.now() + MINUTE), Timer::EventTime);
        Ok(scope.set_timer(timer)?)
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, char>,
        out: &mut Output<(char, Timer)>,
    ) -> Result<(), BoxError> {
        out.emit((*scope.key(), timer));
        Ok(())
    }
}

#[test]
fn timers_of_both_kinds_survive_a_crash_and_fire_once() {
    let at = Timestamp::from_millis;
    let build = |keys: Stream<char>| keys.key_by(|key| *key).operator("remind", |_| Ok(Reminder));
    let mut test = Harness::new(build).unwrap();
    test.push('p').unwrap();
    for (time, key) in [(20, 'b'), (10, 'a'), (10, 'a')] {
        test.push_at(at(time), key).unwrap();
    }
    test.checkpoint().unwrap();
    test.push_at(at(15), 'x').unwrap();
    test.crash_and_restore().unwrap();

    test.advance_watermark(at(19)).unwrap();
    test.advance_clock(MINUTE / 2).unwrap();
    assert_eq!(test.take_output(), [('a', Timer::EventTime(at(10)))]);
    test.advance_clock(MINUTE / 2).unwrap();
    assert_eq!(test.take_output(), [('p', Timer::ProcessingTime(at(60_000)))]);

    // The watermark is restored too, so a timer behind it fires at once.
    test.checkpoint().unwrap();
    test.crash_and_restore().unwrap();
    test.push_at(at(5), 'l').unwrap();
    assert_eq!(test.take_output(), [('l', Timer::EventTime(at(5)))]);
    test.finish().unwrap();
    assert_eq!(test.take_output(), [('b', Timer::EventTime(at(20)))]);
}

#[test]
fn state_expires_after_its_time_to_live() {
    let mut test = Harness::new(|keys: Stream<char>| {
        keys.key_by(|key| *key).process_with(
            "count",
            |state| state.time_to_live(MINUTE),
            |_, count: &mut u8, out| {
                *count += 1;
                out.emit(*count);
            },
        )
    })
    .unwrap();
    for wait in [MINUTE / 2, MINUTE / 2, MINUTE / 2, 2 * MINUTE] {
        test.advance_clock(wait).unwrap();
        test.push('a').unwrap();
    }
    assert_eq!(test.take_output(), [1, 2, 3, 1]);
}

#[derive(Default, Serialize, Deserialize)]
struct Total<T> {
    amount: T,
}

#[test]
fn a_changed_type_or_window_is_refused_by_name() {
    fn step<T: holdpoint::Data + Default>(keys: Stream<char>) -> Stream<()> {
        keys.key_by(|key| *key).process("totals", |_, _: &mut Total<T>, _| {})
    }
    let mut test = Harness::new(step::<u64>).unwrap();
    test.push('a').unwrap();
    test.checkpoint().unwrap();
    let error = test.upgrade(step::<String>).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Incompatible);
    assert!(
        error.to_string().contains("`totals`") && error.to_string().contains("amount"),
        "{error}"
    );

    let windows = |size| {
        move |keys: Stream<char>| {
            keys.key_by(|key| *key).tumbling(size).fold("w", |(): &mut (), _| {}).0
        }
    };
    let mut test = Harness::new(windows(MINUTE)).unwrap();
    test.checkpoint().unwrap();
    let error = test.upgrade(windows(2 * MINUTE)).unwrap_err().to_string();
    assert!(
        error.contains("saved with windows of 60s") && error.contains("has windows of 120s"),
        "{error}"
    );

    let mut test = Harness::new(windows(MINUTE)).unwrap();
    test.checkpoint().unwrap();
    let error = test.upgrade(|keys| {
        keys.key_by(|key| *key).tumbling(MINUTE).emit_updates().fold("w", |(): &mut (), _| {}).0
    });
    assert!(error.unwrap_err().to_string().contains("that emit updates"));
}

struct Forward(Hook<u8>);

impl Operator<u8> for Forward {
    type Output = u8;

    fn process(&mut self, record: u8, out: &mut Output<u8>) -> Result<(), BoxError> {
        out.emit(record);
        self.0.hand_over(record)
    }
}

#[test]
fn a_declined_checkpoint_publishes_nothing_and_the_next_covers_it() {
    let (output, restored) = (Published::default(), Watched::<Vec<Vec<u8>>>::default());
    let (sink, seen) = (output.clone(), restored.clone());
    let mut test = Harness::new(move |records: Stream<u8>| {
        let seen = seen.clone();
        let forwarded = records.operator("forward", move |context| {
            seen.with(|seen| context.attachments().map(|attachments| *seen = attachments))?;
            Ok(Forward(context.hook(async |work: &mut Vec<u8>, context| {
                context.attach(work.clone());
                if work.len() < 2 { Err(HookError::retriable("too few")) } else { Ok(()) }
            })))
        });
        let (kept, written) = forwarded.tee();
        written.sink("out", sink.clone());
        kept
    })
    .unwrap();
    test.push(1).unwrap();
    assert!(test.checkpoint().unwrap_err().to_string().ends_with("too few"));
    assert!(output.sorted().is_empty());
    test.push(2).unwrap();
    test.checkpoint().unwrap();
    test.crash_and_restore().unwrap();
    assert_eq!((output.sorted(), restored.with(std::mem::take)), (vec![1, 2], vec![vec![1, 2]]));
}

#[test]
fn a_hooks_fatal_error_keeps_its_type_and_can_be_permanent() {
    let mut test = Harness::new(|records: Stream<u8>| {
        records.operator("forward", |context| {
            Ok(Forward(context.hook(async |_: &mut Vec<u8>, _| {
                Err(HookError::fatal(Permanent::new(std::fmt::Error)))
            })))
        })
    })
    .unwrap();
    let error = test.checkpoint().unwrap_err();
    assert!(error.is_permanent() && error.step_error().unwrap().is::<std::fmt::Error>(), "{error}");
}

struct SavesTwice;

impl Operator<u8> for SavesTwice {
    type Output = u8;

    fn process(&mut self, _: u8, _: &mut Output<u8>) -> Result<(), BoxError> {
        Ok(())
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        (0..2).try_for_each(|item| snapshot.save("items", [item]))
    }
}

#[test]
fn mistakes_with_state_are_refused_and_not_retried() {
    let twice = |records: Stream<u8>| records.operator("step", |_| Ok(SavesTwice));
    let error = Harness::new(twice).unwrap().checkpoint().unwrap_err();
    assert!(error.is_permanent() && error.to_string().contains("saves `items` twice"), "{error}");

    let error = Harness::new(|keys: Stream<char>| {
        keys.key_by(|key| *key).operator("step", |context| {
            context.value::<u8>("name")?;
            context.list::<u8>("name")?;
            Ok(Reminder)
        })
    });
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Usage);

    let keyed = |records: Stream<u8>| records.key_by(|key| *key).fold("step", |_: &mut u8, _| {});
    let mut test = Harness::new(keyed).unwrap();
    test.finish().unwrap();
    assert_eq!(test.push(1).unwrap_err().kind(), ErrorKind::Usage);
    let error = test.upgrade(twice).unwrap_err();
    assert_eq!(error.to_string(), "no step takes the state of the keyed step `step`");
}

#[test]
fn an_async_step_can_use_tokio_in_a_plain_test_and_in_an_async_one() {
    let check = || {
        let mut test = Harness::new(|keys: Stream<u8>| {
            keys.key_by(|key| *key).process_async(
                "call",
                async |key, _: &mut AsyncValue<()>, task| {
                    let call = tokio::spawn(tokio::time::sleep(Duration::from_millis(2)));
                    tokio::time::timeout(PATIENCE, call).await??;
                    task.emit(key);
                    Ok(())
                },
            )
        })
        .unwrap();
        test.push(7).unwrap();
        assert_eq!(test.take_output(), [0; 0]);
        assert_eq!(test.wait_for_output(1, PATIENCE).unwrap(), [7]);
        test.checkpoint().unwrap();
    };
    check();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { check() });
}

#[test]
fn a_closure_can_free_its_state_and_fail_the_job() {
    let mut test = Harness::new(|numbers: Stream<u32>| {
        numbers.key_by(|_| ()).process("sum", |number, sum: &mut u32, out| {
            *sum += number;
            out.emit(*sum);
            match number {
                2 => out.remove_state(),
                13 => out.fail("unlucky"),
                _ => {}
            }
        })
    })
    .unwrap();
    [1, 2, 4].into_iter().for_each(|number| test.push(number).unwrap());
    assert_eq!(test.take_output(), [1, 3, 4]);
    let error = test.push(13).unwrap_err();
    assert_eq!(error.to_string(), "step `sum` failed: unlucky");
}
