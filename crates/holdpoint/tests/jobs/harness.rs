//! Timers, expiry, hooks and upgrades, through the test harness.

use std::time::Duration;

use holdpoint::{
    BoxError, ErrorKind, Harness, Hook, HookError, KeyScope, KeyedOperator, Operator, Output,
    Stream, Timer, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::support::{Published, Watched};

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
