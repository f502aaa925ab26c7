use std::sync::Arc;

use holdpoint::{EventTime, Flow, Stream, WithBroadcast};

use crate::rig::*;
use crate::support::{Log, Published, await_status, run_with};

/// The table is a digest of its updates, which tells their order too.
fn apply(table: &mut i64, update: i64) {
    *table = (*table * 31 + update + 1) % 1_000_003;
}

fn digest(updates: impl IntoIterator<Item = i64>) -> i64 {
    let mut table = 0;
    updates.into_iter().for_each(|update| apply(&mut table, update));
    table
}

/// For each record, its id, the table, and its time as it is emitted.
fn tables(both: WithBroadcast<i64, Event, Event>, apply: fn(&mut i64, Event)) -> Stream<Row> {
    both.process("rules", apply, |event, table, count: &mut i64, out| {
        *count += 1;
        out.emit(vec![event.id, *table, out.time().ok_or("no time")?.as_millis()]);
        out.emit(vec![NONE, *out.key(), *count]);
        Ok(())
    })
}

fn counts(events: &[Event]) -> Vec<Row> {
    let of_key = |(key, events): (i64, Vec<Event>)| {
        (1..=events.iter().filter(|it| it.is_left).count() as i64)
            .map(move |count| vec![NONE, key, count])
    };
    by_key(events).into_iter().flat_map(of_key).collect()
}

#[test]
fn in_event_time_each_record_sees_exactly_the_updates_up_to_it() {
    RIG.check(
        |left, right| {
            tables(keyed(left).with_broadcast(right).in_event_time(), |sum, update| {
                *sum += update.id
            })
        },
        |events, rows| {
            let (records, updates): (Vec<&Event>, Vec<_>) =
                events.iter().partition(|it| it.is_left);
            let row = |record: &&Event| {
                let seen = updates.iter().filter(|it| it.time.max(it.watermark) <= record.time);
                vec![
                    record.id,
                    if record.is_late() { NONE } else { seen.map(|it| it.id).sum() },
                    record.time,
                ]
            };
            // A late record sees whatever there is.
            let hide = |row: Row| match events.get(row[0] as usize) {
                Some(event) if event.is_late() => vec![row[0], NONE, row[2]],
                _ => row,
            };
            assert_same(
                sorted(rows.into_iter().map(hide)),
                sorted(records.iter().map(row).chain(counts(events))),
            );
        },
    );
}

#[test]
fn otherwise_each_record_sees_the_updates_that_came_before_it() {
    Rig { harness_only: true, ..RIG }.matches(
        |left, right| {
            tables(keyed(left).with_broadcast(right), |table, update| apply(table, update.id))
        },
        |events| {
            let table =
                |id| digest(events.iter().filter(|it| !it.is_left && it.id < id).map(|it| it.id));
            let rows =
                events.iter().filter(|it| it.is_left).map(|it| vec![it.id, table(it.id), it.time]);
            rows.chain(counts(events)).collect()
        },
    );
}

#[test]
fn all_workers_have_one_table_which_is_saved_once() {
    const KEYS: i64 = 40;
    const UPDATES: usize = 3000;
    let (storage, keys, updates) = (Arc::default(), Log::new(1), Log::new(4));
    let output = Published::<(i64, usize, i64)>::default();
    let build = |flow: &Flow| {
        let both = flow
            .source("keys", keys.clone())
            .keyed()
            .with_broadcast(flow.source("updates", updates.clone()));
        let seen = both.process("rules", Vec::push, |round, table: &Vec<i64>, (): &mut (), out| {
            out.emit((round, table.len(), digest(table.iter().copied())));
            out.remove_state();
            Ok(())
        });
        seen.sink("output", output.clone());
    };
    for (round, workers) in [4, 2, 3].into_iter().enumerate() {
        run_with(manual_job(&storage, workers), build, |job| {
            updates.deal(0..UPDATES as i64);
            await_read(job, UPDATES);
            assert_eq!(entries(job)["rules"], 1);
            keys.deal((0..KEYS).map(|key| (key, round as i64)));
            await_read(job, UPDATES + KEYS as usize);
            job.stop();
        })
        .unwrap();
    }
    let mut seen = output.sorted();
    assert_eq!(seen.len(), 3 * KEYS as usize);
    seen.dedup();
    assert_eq!(Vec::from_iter(seen.iter().map(|it| it.1)), [UPDATES, 2 * UPDATES, 3 * UPDATES]);
}

#[test]
fn quiet_updates_do_not_hold_event_time_back() {
    let (storage, events) = (Arc::default(), Log::new(1));
    let build = |flow: &Flow| {
        let time = EventTime::new(|time: &i64| at(*time)).lateness(ms(0));
        let records = flow.source_with("events", events.clone(), time).key_by(|_| ());
        let both = records.with_broadcast(flow.source("updates", Log::<()>::new(1)));
        both.process("rules", |(): &mut (), ()| {}, |_, (), (): &mut (), _| Ok(()))
            .for_each(|()| {});
    };
    events.deal([500]);
    run_with(manual_job(&storage, 2), build, |job| {
        await_status(job, |status| {
            status.steps.iter().any(|it| it.name == "rules" && it.watermark == Some(at(500)))
        });
        job.cancel();
    })
    .unwrap();
}
