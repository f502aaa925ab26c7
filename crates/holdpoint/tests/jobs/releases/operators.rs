//! The jobs that wrote `tests/version-2/operators` and `ranking`. Their names and types are in those
//! files, and cannot change.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::operators::*;
use holdpoint::{BoxError, EventTime, Flow, Operator, Output, Stream, Timer, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

const SECOND: Duration = Duration::from_secs(1);
const MILLENNIUM: Duration = Duration::from_secs(1000 * 365 * 86_400);

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    n: i64,
    second: i64,
}

/// An event a second, of which two come late. Another input has only the events at the `slow` seconds.
pub(super) fn write_input(folder: &Path, count: i64, slow: &[i64]) {
    let second = |n| if n == 55 || n == 70 { n - 42 } else { n };
    let rows: String = (0..count).map(|n| format!("{n},{}\n", second(n))).collect();
    fs::write(folder.join("events.csv"), format!("n,second\n{rows}")).unwrap();
    let rows: String = slow.iter().map(|second| format!("{second},{second}\n")).collect();
    fs::write(folder.join("slow.csv"), format!("n,second\n{rows}")).unwrap();
}

fn time() -> EventTime<Event> {
    EventTime::new(|event: &Event| Timestamp::from_millis(event.second * 1000)).lateness(8 * SECOND)
}

/// Takes a copy of a stream.
fn copy(stream: &mut Option<Stream<Event>>) -> Stream<Event> {
    let (kept, given) = stream.take().unwrap().tee();
    *stream = Some(kept);
    given
}

fn named<T: Serialize + 'static>(
    name: &'static str,
    stream: Stream<T>,
) -> Stream<serde_json::Value> {
    stream.map(move |record| json!([name, record]))
}

pub(super) fn steps(flow: &Flow, folder: &Path) {
    let source = |name| {
        Some(flow.source_with(name, FileSource::csv(folder.join(format!("{name}.csv"))), time()))
    };
    let (mut events, mut slow) = (source("events"), source("slow"));
    let (parity, number) = (|event: &Event| event.n % 2, |event: &Event| event.n);
    let (add, merge) =
        (|sum: &mut i64, event: &Event| *sum += event.n, |sum: &mut i64, other| *sum += other);
    let pair = move |_: &i64, left: Option<&Event>, right: Option<&Event>| {
        (left.map(number), right.map(number))
    };
    let with_row = move |_: &i64, event: Event, row: Option<&Event>| (event.n, row.map(number));
    let mut every = |step: i64| copy(&mut events).filter(move |event| event.n % step == 0);

    // The slow input keeps a window open for which a record has come late.
    let held_back = every(1).merge(copy(&mut slow)).key_by(parity).tumbling(10 * SECOND);
    let unsent = held_back.allowed_lateness(60 * SECOND).fold("unsent", add).0;
    let held_back = every(5).merge(copy(&mut slow)).key_by(parity).sessions(4 * SECOND);
    let sessions = held_back.allowed_lateness(60 * SECOND).fold("sessions", add, merge).0;
    let kept = every(1).key_by(parity).tumbling(20 * SECOND).allowed_lateness(60 * SECOND);
    let (kept, same_kept) = kept.fold("kept", add).0.tee();
    let panes = every(1).key_by(parity).sliding(30 * SECOND, 20 * SECOND).offset(3 * SECOND);
    let panes =
        panes.early_every(MILLENNIUM).fold_merging("panes", add, |sum, other| *sum += other);
    let (panes, same_panes) = panes.0.tee();
    let days = every(1).key_by(parity).tumbling(86_400 * SECOND).time_zone("Europe/Berlin");
    let by_clock = every(1).key_by(parity).tumbling(MILLENNIUM).by_processing_time();
    let plain = every(1).key_by(|event| event.n % 3).sliding(40 * SECOND, 20 * SECOND);
    let interval =
        every(3).key_by(parity).interval_join(every(7).key_by(parity), SECOND * 6, SECOND * 9);
    let in_window = every(9).key_by(parity).connect(every(13).key_by(parity)).tumbling(40 * SECOND);
    let as_of = every(3).key_by(parity).as_of_join(every(11).key_by(parity)).valid_for(15 * SECOND);
    // Each key has one row. The even one's comes before the checkpoint, and the odd one's after it.
    let rows = every(1).filter(|event| event.n == 20 || event.n == 81).key_by(parity);
    let latest = every(9).key_by(parity).latest_join(rows).wait(MILLENNIUM);
    let broadcast = every(3).key_by(parity).with_broadcast(every(8)).in_event_time().process(
        "broadcast",
        |table: &mut BTreeMap<i64, i64>, event| _ = table.insert(event.n % 3, event.n),
        |event, table, seen: &mut u32, out| {
            *seen += 1;
            out.emit((event.n, table.values().sum::<i64>(), *seen));
            Ok(())
        },
    );
    let stamped = every(4).event_time("stamps", time().lateness(60 * SECOND)).key_by(parity);
    let results = [
        named("unsent", unsent),
        named("sessions", sessions),
        named("kept", kept),
        named("top of firings", same_kept.top_keys("top of firings", 1, |sum| *sum)),
        named("panes", panes),
        named("top of panes", same_panes.top_keys("top of panes", 1, |sum| *sum)),
        named("top keys", plain.fold("plain", add).0.top_keys("top keys", 2, |sum| *sum)),
        named("days", days.fold("days", add).0),
        named("by clock", by_clock.fold("by clock", add).0),
        named("count", every(1).key_by(parity).sliding_count(14, 7).fold("count", add)),
        named("interval", interval.full("interval", pair).0),
        named("in window", in_window.full_join("in window", pair).0),
        named("as of", as_of.left("as of", with_row).0),
        named("latest", latest.left("latest", with_row)),
        named("broadcast", broadcast),
        named("stamped", stamped.tumbling(50 * SECOND).fold("stamped", add).0),
        named("top", every(7).key_by(parity).top("top", 2, |event| event.n * 37 % 101)),
        named("first", every(1).key_by(|event| event.n / 25).deduplicate("first")),
        named("within", every(1).key_by(parity).deduplicate_within("within", 25 * SECOND).0),
        named("newest", every(7).key_by(parity).keep_latest("newest", |event| event.n % 50)),
        named("distinct", every(7).key_by(parity).count_distinct("distinct", |event| event.n % 6)),
        named("best", every(1).key_by(parity).tumbling(40 * SECOND).top("best", 2, |it| -it.n).0),
        named(
            "kinds",
            every(1).key_by(parity).tumbling(40 * SECOND).count_distinct("kinds", |it| it.n % 7).0,
        ),
        named("oldest", every(1).key_by(parity).tumbling(40 * SECOND).first_by("oldest", number).0),
        named(
            "sums",
            every(1)
                .map(|it| (it.n % 2, it.n))
                .fold_merging("sums", merge, |sum, other| *sum += other),
        ),
        named("alarms", every(16).operator("alarms", |_| Ok(Alarms))),
    ];
    let results = results.into_iter().reduce(Stream::merge).unwrap();
    results.sink("out", FileSink::json_lines(folder.join("out")));
}

/// The slow input keeps rankings open whose windows have closed.
pub(super) fn ranking(flow: &Flow, folder: &Path) {
    let source =
        |name| flow.source_with(name, FileSource::csv(folder.join(format!("{name}.csv"))), time());
    let windows = source("events").key_by(|event| event.n % 3).tumbling(20 * SECOND);
    let sums = windows.fold("sums", |sum: &mut i64, event| *sum += event.n).0;
    let held_back = sums.merge(source("slow").flat_map(|_| None));
    held_back.top_keys("top", 2, |sum| *sum).sink("out", FileSink::json_lines(folder.join("out")));
}

/// Has timers, and no keys.
struct Alarms;

impl Operator<Event> for Alarms {
    type Output = Timestamp;

    fn process(&mut self, event: Event, out: &mut Output<Timestamp>) -> Result<(), BoxError> {
        out.set_timer(Timer::EventTime(Timestamp::from_millis(event.second * 1000) + 30 * SECOND));
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, out: &mut Output<Timestamp>) -> Result<(), BoxError> {
        out.emit(timer.time());
        Ok(())
    }
}
