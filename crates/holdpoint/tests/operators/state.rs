//! Ordered maps, and what a step can do while it holds its state.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use holdpoint::{
    BoxError, Harness, KeyScope, KeyedOperator, MapState, Output, Stream, Timer, Timestamp,
    ValueState,
};

use crate::rig::*;

const ENTRIES: i64 = 120;

fn bounds(event: &Event) -> (Bound<i64>, Bound<i64>) {
    let bound = |kind: i64, at: i64| [Included(at), Excluded(at), Unbounded][kind as usize % 3];
    // Some ranges end before they start.
    (
        bound(event.id, event.id % ENTRIES),
        bound(event.id / 3, event.id % ENTRIES + event.value * 6 - 12),
    )
}

fn row<'a>(id: i64, entries: impl IntoIterator<Item = (&'a i64, &'a i64)>) -> Row {
    [id].into_iter()
        .chain(entries.into_iter().flat_map(|(entry, value)| [*entry, *value]))
        .collect()
}

struct Ordered(MapState<i64, i64>);

impl KeyedOperator<i64, Event> for Ordered {
    type Output = Row;

    fn process(
        &mut self,
        event: Event,
        scope: &mut KeyScope<'_, i64>,
        out: &mut Output<Row>,
    ) -> Result<(), BoxError> {
        let (map, id) = (self.0, event.id);
        match event.value {
            0 => out.emit(row(id, &BTreeMap::from_iter(map.pop_first(scope)?))),
            1 => out.emit(row(id, &BTreeMap::from_iter(map.pop_last(scope)?))),
            2 | 3 => map.get_mut(scope, &(id % ENTRIES))?.into_iter().for_each(|value| *value += 1),
            _ => _ = map.insert(scope, event.time.rem_euclid(ENTRIES), id)?,
        }
        out.emit(row(id, map.range(scope, bounds(&event))?));
        out.emit(row(id, map.range(scope, bounds(&event))?.rev()));
        out.emit(row(id, map.first(scope)?));
        out.emit(row(id, map.last(scope)?));
        Ok(())
    }
}

#[test]
fn ordered_maps_match_their_model() {
    Rig { keys_keep_order: true, ..RIG }.matches(
        |left, _| keyed(left).operator("maps", |context| Ok(Ordered(context.map("map")?))),
        |events| {
            let (mut maps, mut rows) = (BTreeMap::<i64, BTreeMap<i64, i64>>::new(), Vec::new());
            for event in events.iter().filter(|it| it.is_left) {
                let (map, id) = (maps.entry(event.key).or_default(), event.id);
                match event.value {
                    0 => rows.push(row(id, &BTreeMap::from_iter(map.pop_first()))),
                    1 => rows.push(row(id, &BTreeMap::from_iter(map.pop_last()))),
                    2 | 3 => map.get_mut(&(id % ENTRIES)).into_iter().for_each(|value| *value += 1),
                    _ => _ = map.insert(event.time.rem_euclid(ENTRIES), id),
                }
                let within = map.iter().filter(|(entry, _)| bounds(event).contains(*entry));
                rows.extend([row(id, within.clone()), row(id, within.rev())]);
                rows.extend([row(id, map.first_key_value()), row(id, map.last_key_value())]);
            }
            assert!(maps[&0].len() > 17, "one map is large");
            rows
        },
    );
}

/// Moves its one timer to ten milliseconds after the watermark, while it holds its state.
struct Deadline(ValueState<Timestamp>);

impl KeyedOperator<(), ()> for Deadline {
    type Output = i64;

    fn process(
        &mut self,
        (): (),
        scope: &mut KeyScope<'_, ()>,
        out: &mut Output<i64>,
    ) -> Result<(), BoxError> {
        let deadline = self.0.get_or_default(scope)?;
        out.cancel_timer(Timer::EventTime(*deadline));
        *deadline = out.watermark() + ms(10);
        out.set_timer(Timer::EventTime(*deadline));
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        _: &mut KeyScope<'_, ()>,
        out: &mut Output<i64>,
    ) -> Result<(), BoxError> {
        out.emit(timer.time().as_millis());
        if let Timer::EventTime(_) = timer {
            out.set_timer(Timer::ProcessingTime(out.now() + ms(3)));
        }
        Ok(())
    }
}

#[test]
fn the_output_has_timers_and_the_watermark_while_state_is_borrowed() {
    let mut test = Harness::new(|all: Stream<()>| {
        all.key_by(|()| ()).operator("deadline", |context| Ok(Deadline(context.value("at")?)))
    })
    .unwrap();
    for watermark in [100, 105] {
        test.advance_watermark(at(watermark)).unwrap();
        test.push(()).unwrap();
    }
    test.checkpoint().unwrap();
    test.crash_and_restore().unwrap();
    test.advance_clock(ms(40)).unwrap();
    test.advance_watermark(at(200)).unwrap();
    test.advance_clock(ms(3)).unwrap();
    assert_eq!(test.take_output(), [115, 43]);
}

#[test]
fn an_error_in_try_process_fails_the_job() {
    let mut test = Harness::new(|texts: Stream<String>| {
        texts.key_by(|_| ()).try_process("sum", |text, sum: &mut u32, out| {
            *sum += text.parse::<u32>()?;
            out.emit(*sum);
            Ok(())
        })
    })
    .unwrap();
    test.push("2".to_owned()).unwrap();
    test.push("3".to_owned()).unwrap();
    assert_eq!(test.take_output(), [2, 5]);
    let error = test.push("many".to_owned()).unwrap_err();
    assert!(
        error.to_string().contains("`sum`") && error.to_string().contains("invalid digit"),
        "{error}"
    );
}
