use std::sync::Arc;
use std::time::Duration;

use holdpoint::operators::*;
use holdpoint::{Either, EventTime, Flow, Harness, Stream};

use crate::rig::*;
use crate::support::{Log, run_with};
use crate::windows::{Model, spans};

fn pair(left: Option<&Event>, right: Option<&Event>) -> Row {
    vec![0, left.map_or(NONE, |it| it.id), right.map_or(NONE, |it| it.id)]
}

/// All the pairs that `meet`, and on the `outer` sides the events that are in none.
fn pairs(events: &[Event], outer: [bool; 2], meet: impl Fn(&Event, &Event) -> bool) -> Vec<Row> {
    let meet = |left: &Event, right: &Event| left.key == right.key && meet(left, right);
    let (lefts, rights): (Vec<&Event>, Vec<_>) = events.iter().partition(|it| it.is_left);
    let mut rows = Vec::new();
    for left in &lefts {
        let partners = Vec::from_iter(rights.iter().filter(|right| meet(left, right)));
        rows.extend(partners.iter().map(|right| pair(Some(left), Some(right))));
        rows.extend((outer[0] && partners.is_empty()).then(|| pair(Some(left), None)));
    }
    let alone =
        rights.iter().filter(|right| outer[1] && !lefts.iter().any(|left| meet(left, right)));
    rows.extend(alone.map(|right| pair(None, Some(right))));
    rows
}

fn interval_join(before: Duration, after: Duration, outer: [bool; 2]) {
    RIG.matches(
        move |left, right| {
            let join = keyed(left).interval_join(keyed(right), before, after);
            let (rows, late) = match outer {
                [false, _] => join.inner("join", |_, left, right| pair(Some(left), Some(right))),
                [true, false] => join.left("join", |_, left, right| pair(Some(left), right)),
                [true, true] => join.full("join", |_, left, right| pair(left, right)),
            };
            with_late_of_both(rows, late)
        },
        |events| {
            let is_bounded = before.min(after) < Duration::MAX;
            let (late, kept): (Vec<Event>, Vec<_>) =
                events.iter().partition(|it| is_bounded && it.is_late());
            let rows = pairs(&kept, outer, |left, right| match right.time - left.time {
                gap @ ..0 => ms(gap) <= before,
                gap => ms(gap) <= after,
            });
            rows.into_iter().chain(late.iter().map(|it| vec![NONE, it.id])).collect()
        },
    );
}

#[test]
fn an_inner_interval_join_matches_its_model() {
    interval_join(ms(7), ms(90), [false, false]);
}

#[test]
fn a_left_interval_join_matches_its_model() {
    interval_join(Duration::ZERO, ms(15), [true, false]);
}

#[test]
fn a_full_interval_join_matches_its_model() {
    interval_join(ms(12), ms(3), [true, true]);
}

#[test]
fn joins_without_one_bound_or_both_match_their_models() {
    interval_join(Duration::MAX, Duration::ZERO, [true, true]);
    interval_join(Duration::MAX, Duration::MAX, [true, true]);
}

#[test]
fn window_joins_match_their_models() {
    for (outer, slide) in [([false, false], 30), ([true, false], 30), ([true, true], 10)] {
        RIG.matches(
            move |left, right| {
                let windows = keyed(left).connect(keyed(right)).sliding(ms(30), ms(slide));
                let (rows, late) = match outer {
                    [false, _] => {
                        windows.inner_join("join", |_, left, right| pair(Some(left), Some(right)))
                    }
                    [true, false] => {
                        windows.left_join("join", |_, left, right| pair(Some(left), right))
                    }
                    [true, true] => windows.full_join("join", |_, left, right| pair(left, right)),
                };
                with_late_of_both(
                    rows.map(|it| [it.value, vec![it.start.as_millis()]].concat()),
                    late,
                )
            },
            |events| {
                let model = Model::new(events, 0, spans(30, slide, 0));
                let rows = model.on_time.iter().flat_map(|((_, start, _), events)| {
                    pairs(events, outer, |_, _| true)
                        .into_iter()
                        .map(|row| [row, vec![*start]].concat())
                });
                rows.chain(model.late_rows()).collect()
            },
        );
    }
}

#[test]
fn as_of_joins_match_their_models() {
    for valid_for in [None, Some(25)] {
        // Of two rows with one time, the later to arrive wins.
        Rig { keys_keep_order: true, ..RIG }.matches(
            move |left, right| {
                let join = keyed(left).as_of_join(keyed(right));
                let (rows, late) = match valid_for {
                    None => join.left("join", |_, record, row| pair(Some(&record), row)),
                    Some(span) => join
                        .valid_for(ms(span))
                        .inner("join", |_, record, row| pair(Some(&record), Some(row))),
                };
                with_late(rows, late)
            },
            |events| {
                let result = |record: &Event| {
                    let rows = events.iter().filter(|row| !row.is_left && row.key == record.key);
                    let row = rows
                        .filter(|row| row.time.max(row.watermark) <= record.time)
                        .max_by_key(|row| row.time);
                    let row = row
                        .filter(|row| valid_for.is_none_or(|span| record.time <= row.time + span));
                    match record.is_late() {
                        true => Some(vec![NONE, record.id]),
                        false => {
                            (row.is_some() || valid_for.is_none()).then(|| pair(Some(record), row))
                        }
                    }
                };
                events.iter().filter(|it| it.is_left).filter_map(result).collect()
            },
        );
    }
}

#[test]
fn a_latest_join_matches_its_model() {
    const VALID: i64 = 40;
    const WAIT: i64 = 10;
    Rig { harness_only: true, ..RIG }.matches(
        |left, right| {
            let join = keyed(left).latest_join(keyed(right)).valid_for(ms(VALID)).wait(ms(WAIT));
            join.left("join", |_, record, row| pair(Some(&record), row))
        },
        |events| {
            let mut rows = Vec::new();
            for events in by_key(events).values() {
                let (mut row, mut waiting) = (None::<&Event>, Vec::<&Event>::new());
                for event in events {
                    row = row.filter(|row| row.time + VALID >= event.watermark);
                    let given_up = waiting.extract_if(.., |it| it.time + WAIT < event.watermark);
                    rows.extend(given_up.map(|record| pair(Some(record), None)));
                    if event.is_left {
                        waiting.push(event);
                    } else if row.is_none_or(|row| row.time <= event.time) {
                        row = Some(event);
                    }
                    let served = waiting
                        .extract_if(.., |it| row.is_some_and(|row| it.time <= row.time + VALID));
                    rows.extend(served.map(|record| pair(Some(record), row)));
                }
                rows.extend(waiting.into_iter().map(|record| pair(Some(record), None)));
            }
            rows
        },
    );
}

#[test]
fn a_latest_join_that_waits_for_unique_rows_is_a_plain_join() {
    Rig { keys_keep_order: true, ..RIG }.matches(
        |left, right| {
            let table = keyed(
                keyed(right)
                    .deduplicate("first")
                    .filter(|row| row.key % 3 != 1)
                    .without_watermarks(),
            );
            keyed(left)
                .latest_join(table)
                .wait(Duration::MAX)
                .left("join", |_, record, row| pair(Some(&record), row))
        },
        |events| {
            let row =
                |key| events.iter().find(|row| !row.is_left && row.key == key && key % 3 != 1);
            events.iter().filter(|it| it.is_left).map(|it| pair(Some(it), row(it.key))).collect()
        },
    );
}

#[test]
fn state_is_freed_as_the_watermark_passes() {
    const KEYS: i64 = 200;
    let (storage, log) = (Arc::default(), Log::new(1));
    let build = |flow: &Flow| {
        let time = EventTime::new(|(_, time): &(i64, i64)| at(*time)).lateness(ms(10));
        let mut all =
            Some(flow.source_with("events", log.clone(), time).filter(|(key, _)| *key < KEYS));
        let mut copy = || {
            let (copy, rest) = all.take().unwrap().tee();
            all = Some(rest);
            copy.keyed()
        };
        let (span, add) = (ms(100), |count: &mut u8, _: &i64| *count += 1);
        drop(copy().interval_join(copy(), span, span).full("interval", |_, _, _| ()));
        drop(copy().as_of_join(copy()).valid_for(span).left("as of", |_, _, _| ()));
        drop(copy().latest_join(copy()).valid_for(span).wait(span).left("latest", |_, _, _| ()));
        drop(copy().connect(copy()).tumbling(span).inner_join("window join", |_, _, _| ()));
        drop(copy().deduplicate_within("duplicates", span));
        drop(copy().sessions(span).allowed_lateness(span).fold("sessions", add, |a, b| *a += b));
        let panes = copy().sliding(span, ms(20)).allowed_lateness(span).fold_merging(
            "panes",
            add,
            |a, b| *a += b,
        );
        drop(panes.0.top_keys("top", 3, |count| *count));
    };
    run_with(manual_job(&storage, 2), build, |job| {
        let entries = |read| {
            await_read(job, read);
            Vec::from_iter(entries(job).into_iter().filter(|(step, _)| step != "events"))
        };
        log.append(0, (0..3 * KEYS).map(|index| (index % KEYS, index / 10 + 50 * (index / KEYS))));
        // The other worker's reader has no input, and must have said so for time to move.
        crate::support::await_status(job, |status| {
            status.steps.iter().all(|it| it.watermark >= Some(at(100)))
        });
        let busy = entries(3 * KEYS as usize);
        assert!(busy.len() == 8 && busy.iter().all(|(_, entries)| *entries > 0), "{busy:?}");
        log.append(0, [(KEYS, 1000)]);
        let after = entries(3 * KEYS as usize + 1);
        assert!(after.iter().all(|(_, entries)| *entries == 0), "{after:?}");
        job.cancel();
    })
    .unwrap();
}

#[test]
fn a_joins_results_are_on_time_for_the_window_that_follows() {
    let mut test = Harness::new(|both: Stream<Either<u8, u8>>| {
        let (left, right) = both.split(|either| either);
        let join = left.key_by(|key| *key).interval_join(right.key_by(|key| *key), ms(0), ms(15));
        let keys = join.left("join", |key, _, _| *key).0.key_by(|key| *key);
        keys.tumbling(ms(1))
            .fold("when", |(): &mut (), _| {})
            .0
            .map(|it| (it.key, it.start.as_millis()))
    })
    .unwrap();
    for (time, record) in [(0, Either::Left(1)), (0, Either::Left(2)), (9, Either::Right(2))] {
        test.push_at(at(time), record).unwrap();
    }
    test.advance_watermark(at(15)).unwrap();
    assert_eq!(test.take_output(), [(2, 9)]);
    test.advance_watermark(at(16)).unwrap();
    assert_eq!(test.take_output(), [(1, 15)]);

    test.checkpoint().unwrap();
    let error = test.upgrade(|both| {
        let (left, right) = both.split(|either| either);
        let join = left.key_by(|key| *key).interval_join(right.key_by(|key| *key), ms(0), ms(20));
        join.left("join", |key, _, _| *key)
            .0
            .key_by(|key| *key)
            .tumbling(ms(1))
            .fold("when", |(): &mut (), _| {})
            .0
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("saved with a left join from 0 ms before to 15 ms after"), "{error}");
}
