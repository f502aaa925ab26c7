use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use holdpoint::{Firing, Harness, KeyedStream, Late, Stream, Windowed, Windows};

use crate::rig::*;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// When Berlin's clocks went from 2:00 to 3:00 on 31 March 2024, and from 3:00 to 2:00 on 27 October.
const SPRING: i64 = 1_711_846_800_000;
const AUTUMN: i64 = 1_729_990_800_000;

/// By key, start and end.
pub(crate) type Contents = BTreeMap<(i64, i64, i64), Vec<Event>>;

/// Which events each window has.
#[derive(Default)]
pub(crate) struct Model {
    pub(crate) on_time: Contents,
    /// With those that came within the allowed lateness.
    pub(crate) all: Contents,
    dropped: Vec<Event>,
}

/// The starts and ends of the windows that hold a time.
pub(crate) fn spans(size: i64, slide: i64, offset: i64) -> impl Fn(i64) -> Vec<(i64, i64)> {
    move |time| {
        let last = (time - offset).div_euclid(slide) * slide + offset;
        (0..)
            .map(|back| (last - back * slide, last - back * slide + size))
            .take_while(|it| it.1 > time)
            .collect()
    }
}

impl Model {
    pub(crate) fn new(
        events: &[Event],
        allowed: i64,
        spans: impl Fn(i64) -> Vec<(i64, i64)>,
    ) -> Self {
        let mut model = Self::default();
        for event in events {
            let spans = spans(event.time);
            for (contents, allowed) in [(&mut model.on_time, 0), (&mut model.all, allowed)] {
                for (start, end) in spans.iter().filter(|(_, end)| end + allowed > event.watermark)
                {
                    contents.entry((event.key, *start, *end)).or_default().push(*event);
                }
            }
            let is_dropped = spans
                .iter()
                .map(|it| it.1)
                .max()
                .is_some_and(|end| end + allowed <= event.watermark);
            model.dropped.extend(is_dropped.then_some(event));
        }
        model
    }

    pub(crate) fn of_sessions(events: &[Event], allowed: i64, gap: i64) -> Self {
        let sessions = |allowed| {
            let mut kept = Vec::from_iter(
                events.iter().filter(|it| it.time + allowed >= it.watermark).copied(),
            );
            kept.sort_by_key(|it| (it.key, it.time));
            let runs = kept.chunk_by(|a, b| a.key == b.key && b.time - a.time <= gap);
            runs.map(|run| ((run[0].key, run[0].time, run[run.len() - 1].time + gap), run.to_vec()))
                .collect()
        };
        let dropped =
            events.iter().filter(|it| it.time + allowed < it.watermark).copied().collect();
        Self { on_time: sessions(0), all: sessions(allowed), dropped }
    }

    pub(crate) fn late_rows(&self) -> impl Iterator<Item = Row> {
        self.dropped.iter().map(|event| vec![NONE, event.id])
    }

    /// Checks the rows of [`rows`]: the on-time results exactly, that each window ends up with all
    /// its events, and that no result holds any other. Returns how many were early, and how many late.
    fn check(&self, rows: Vec<Row>) -> [usize; 2] {
        let ids = |events: &[Event]| sorted(events.iter().map(|it| it.id));
        let as_rows = |contents: &Contents, firing: Firing| {
            let row = |((key, start, end), events): (&(i64, i64, i64), &Vec<Event>)| {
                [vec![firing as i64, *key, *start, *end], ids(events)].concat()
            };
            Vec::from_iter(contents.iter().map(row))
        };
        let of = |firing: i64| sorted(rows.iter().filter(|row| row[0] == firing).cloned());
        assert_same(of(NONE), sorted(self.late_rows()));
        assert_same(of(Firing::OnTime as i64), sorted(as_rows(&self.on_time, Firing::OnTime)));

        let (early, late) = (of(Firing::Early as i64), of(Firing::Late as i64));
        let mut changed = self.all.clone();
        changed
            .retain(|window, events| self.on_time.get(window).map(Vec::len) != Some(events.len()));
        let last = as_rows(&changed, Firing::Late);
        last.iter().for_each(|row| assert!(late.contains(row), "missing {row:?}"));
        for (rows, wholes) in [(&early, as_rows(&self.on_time, Firing::Early)), (&late, last)] {
            let is_part = |row: &Row, whole: &Row| {
                row[1] == whole[1]
                    && whole[2] <= row[2]
                    && row[3] <= whole[3]
                    && row[4..].iter().all(|id| whole[4..].contains(id))
            };
            rows.iter()
                .for_each(|row| assert!(wholes.iter().any(|whole| is_part(row, whole)), "{row:?}"));
            assert!(rows.windows(2).all(|two| two[0] != two[1]), "a result came twice");
        }
        [early.len(), late.len()]
    }
}

fn add(ids: &mut Vec<i64>, event: &Event) {
    ids.push(event.id);
}

fn rows((results, late): (Stream<Windowed<i64, Row>>, Late<i64, Event>)) -> Stream<Row> {
    let row = |it: Windowed<i64, Vec<i64>>| {
        let firing = it.firing.unwrap_or(Firing::OnTime) as i64;
        [vec![firing, it.key, it.start.as_millis(), it.end.as_millis()], sorted(it.value)].concat()
    };
    with_late(results.map(row), late)
}

/// Checks both ways to fold. Returns how many results were early, and how many late.
fn check(
    rig: Rig,
    windows: impl Fn(Keyed) -> Windows<i64, Event> + Copy + Send + Sync + 'static,
    model: impl Fn(&[Event]) -> Model,
) -> [usize; 2] {
    let firings = Cell::new([0, 0]);
    for merges in [false, true] {
        rig.check(
            move |left, right| {
                let windows = windows(keyed(left.merge(right)));
                rows(match merges {
                    true => windows.fold_merging("windows", add, |ids, later| ids.extend(later)),
                    false => windows.fold("windows", add),
                })
            },
            |events, rows| {
                let [early, late] = model(events).check(rows);
                firings.update(|sum| [sum[0] + early, sum[1] + late]);
            },
        );
    }
    firings.get()
}

#[test]
fn sliding_windows_with_an_offset_match_their_model() {
    let windows = |events: Keyed| events.sliding(ms(50), ms(15)).offset(ms(22));
    assert_eq!(check(RIG, windows, |events| Model::new(events, 0, spans(50, 15, 22))), [0, 0]);
}

#[test]
fn sliding_windows_with_early_and_late_firings_match_their_model() {
    // The lateness is a multiple of the slide, so one timer both closes and frees windows.
    let windows =
        |events: Keyed| events.sliding(ms(25), ms(10)).allowed_lateness(ms(20)).early_every(ms(7));
    let [early, late] = check(RIG, windows, |events| Model::new(events, 20, spans(25, 10, 0)));
    assert!(early > 100 && late > 100, "{early} early, {late} late");
}

#[test]
fn windows_with_gaps_and_late_firings_match_their_model() {
    let windows = |events: Keyed| events.sliding(ms(10), ms(16)).allowed_lateness(ms(13));
    let [early, late] = check(RIG, windows, |events| Model::new(events, 13, spans(10, 16, 0)));
    assert!(early == 0 && late > 20, "{early} early, {late} late");
}

#[test]
fn sessions_with_early_and_late_firings_match_their_model() {
    let firings = Cell::new([0, 0]);
    RIG.check(
        |left, right| {
            let sessions = keyed(left.merge(right)).sessions(ms(6)).allowed_lateness(ms(18));
            rows(sessions.early_every(ms(7)).fold("sessions", add, |ids, later| ids.extend(later)))
        },
        |events, rows| {
            let [early, late] = Model::of_sessions(events, 18, 6).check(rows);
            firings.update(|sum| [sum[0] + early, sum[1] + late]);
        },
    );
    assert!(firings.get().iter().all(|count| *count > 20), "{firings:?}");
}

#[test]
fn windows_in_a_time_zone_match_their_model_across_daylight_saving() {
    for (change, before, after) in [(SPRING, HOUR, 2 * HOUR), (AUTUMN, 2 * HOUR, HOUR)] {
        // The first instant at which Berlin's clocks show a reading, or have jumped past it.
        let instant = move |reading: i64| match reading - before {
            instant if instant < change => instant,
            _ => (reading - after).max(change),
        };
        let berlin = move |time: i64| {
            let near =
                (-8..8).map(|slides| ((time / (2 * HOUR) + slides) * 2 * HOUR) + 30 * MINUTE);
            let spans = near.map(|start| (instant(start), instant(start + 6 * HOUR)));
            spans.filter(|(start, end)| (*start..*end).contains(&time)).collect()
        };
        let windows = |events: Keyed| {
            let windows = events.sliding(ms(6 * HOUR), ms(2 * HOUR)).offset(ms(30 * MINUTE));
            windows.time_zone("Europe/Berlin").allowed_lateness(ms(HOUR))
        };
        check(Rig { middle: change, unit: 5 * MINUTE, ..RIG }, windows, |events| {
            Model::new(events, HOUR, berlin)
        });
    }
}

#[test]
fn days_weeks_and_hours_begin_where_the_zone_has_them() {
    let window = |zone: &'static str, size: i64, time: i64| {
        let mut test = Harness::new(move |all: Stream<()>| {
            all.key_by(|()| ()).tumbling(ms(size)).time_zone(zone).fold("w", |(): &mut (), ()| {}).0
        })
        .unwrap();
        test.push_at(at(time), ()).unwrap();
        test.finish().unwrap();
        let [window] = &test.take_output()[..] else { panic!("one record is in one window") };
        (window.start.as_millis() - time, window.end.since(window.start).as_millis() as i64)
    };
    assert_eq!(window("Europe/Berlin", DAY, SPRING), (-2 * HOUR, 23 * HOUR));
    assert_eq!(window("Europe/Berlin", DAY, AUTUMN), (-3 * HOUR, 25 * HOUR));
    assert_eq!(window("Europe/Berlin", 7 * DAY, AUTUMN), (-6 * DAY - 3 * HOUR, 7 * DAY + HOUR));
    assert_eq!(window("Europe/Berlin", HOUR, AUTUMN - 1), (1 - HOUR, HOUR));
    assert_eq!(window("Europe/Berlin", HOUR, AUTUMN), (0, HOUR));
    assert_eq!(window("Asia/Kolkata", HOUR, AUTUMN), (-30 * MINUTE, HOUR));
    // On 4 November 2018 its clocks skipped midnight, at 3:00 UTC.
    assert_eq!(window("America/Sao_Paulo", DAY, 1_541_300_400_000), (0, 23 * HOUR));
    assert_eq!(window("America/Sao_Paulo", DAY, 1_541_300_399_999), (1 - DAY, DAY));
}

#[test]
fn windows_by_processing_time_match_their_model() {
    for merges in [false, true] {
        let steps = move |left: Stream<Event>, right| {
            let windows = keyed(left.merge(right)).sliding(ms(30), ms(10)).by_processing_time();
            rows(match merges {
                true => windows.fold_merging("windows", add, |ids, later| ids.extend(later)),
                false => windows.fold("windows", add),
            })
        };
        // Whenever an event was read, it is in three windows that follow each other, once in each.
        RIG.check(steps, |events, rows| {
            let windows = sorted(rows.iter().map(|row| &row[..4]));
            assert!(windows.windows(2).all(|two| two[0] != two[1]), "a window came twice");
            for event in events {
                let holding = rows.iter().flat_map(|row| {
                    row[4..].iter().filter(|id| **id == event.id).map(move |_| row)
                });
                let holding = sorted(holding.map(|row| (row[1], row[2], row[3])));
                let first = holding[0].1;
                assert_eq!(
                    holding,
                    [0, 10, 20].map(|later| (event.key, first + later, first + later + 30))
                );
            }
        });
    }
}

#[test]
fn the_clock_fires_and_closes_windows_by_processing_time() {
    let mut test = Harness::new(|all: Stream<u32>| {
        let windows = all.key_by(|_| ()).tumbling(ms(100)).by_processing_time().early_every(ms(40));
        windows
            .fold("w", |sum: &mut u32, n| *sum += n)
            .0
            .map(|it| (it.start.as_millis(), it.firing.unwrap(), it.value))
    })
    .unwrap();
    let steps = [
        (Some(1), 39, None),
        (Some(2), 1, Some((0, Firing::Early, 3))),
        (None, 59, None),
        (Some(4), 1, Some((0, Firing::OnTime, 7))),
        (Some(8), 20, Some((100, Firing::Early, 8))),
    ];
    for (record, wait, result) in steps {
        record.into_iter().for_each(|record| test.push(record).unwrap());
        test.advance_clock(ms(wait)).unwrap();
        assert_eq!(test.take_output(), Vec::from_iter(result));
    }
    test.finish().unwrap();
    assert_eq!(test.take_output(), [(100, Firing::OnTime, 8)]);
}

#[test]
fn windows_by_count_match_their_model() {
    for (size, slide) in [(4, 4), (5, 2), (2, 3)] {
        Rig { keys_keep_order: true, ..RIG }.matches(
            move |left, _| {
                let windows =
                    keyed(left).sliding_count(size as u64, slide as u64).fold("windows", add);
                windows.map(|it| [vec![it.key, it.records as i64], it.value].concat())
            },
            |events| {
                let mut rows = Vec::new();
                for (key, events) in by_key(events) {
                    let ids = Vec::from_iter(events.iter().filter(|it| it.is_left).map(|it| it.id));
                    let windows = (0..ids.len())
                        .step_by(slide)
                        .map(|start| &ids[start..ids.len().min(start + size)]);
                    rows.extend(windows.map(|ids| [&[key, ids.len() as i64], ids].concat()));
                }
                rows
            },
        );
    }
}

#[test]
fn with_panes_a_record_is_folded_once_however_many_windows_it_is_in() {
    let folds = Rc::new(Cell::new(0));
    let counter = Rc::clone(&folds);
    let mut test = Harness::new(move |all: Stream<()>| {
        let counter = Rc::clone(&counter);
        let add = move |count: &mut u32, (): &()| {
            counter.update(|folds| folds + 1);
            *count += 1;
        };
        all.key_by(|()| ())
            .sliding(ms(1000), ms(1))
            .fold_merging("w", add, |a, b| *a += b)
            .0
            .map(|it| it.value)
    })
    .unwrap();
    (0..50).for_each(|index| test.push_at(at(index / 10), ()).unwrap());
    test.finish().unwrap();
    assert_eq!((folds.get(), test.take_output().iter().sum::<u32>()), (50, 50 * 1000));
}

#[test]
fn updates_with_allowed_lateness_say_which_they_are() {
    let mut test = Harness::new(|all: Stream<u32>| {
        let windows = all.key_by(|_| ()).tumbling(ms(10)).emit_updates().allowed_lateness(ms(5));
        windows
            .fold("w", |sum: &mut u32, n| *sum += n)
            .0
            .map(|it| (it.firing.unwrap(), it.kept_until.unwrap(), it.value))
    })
    .unwrap();
    for (watermark, record) in [(9, 1), (10, 2), (14, 4), (15, 8)] {
        test.advance_watermark(at(watermark)).unwrap();
        test.push_at(at(0), record).unwrap();
    }
    assert_eq!(
        test.take_output(),
        [(Firing::Early, at(15), 1), (Firing::Late, at(15), 3), (Firing::Late, at(15), 7)]
    );
}

#[test]
fn the_values_of_every_kind_of_window_migrate() {
    let copies = |all: Stream<u32>| {
        let (a, rest) = all.tee();
        let (b, c) = rest.tee();
        [a, b, c].map(|copy| copy.key_by(|_| ()))
    };
    let mut test = Harness::new(move |all| {
        let ([a, b, c], add) = (copies(all), |sum: &mut u32, n: &u32| *sum += n);
        drop(a.sliding(ms(20), ms(10)).allowed_lateness(ms(50)).fold_merging(
            "panes",
            add,
            |a, b| *a += b,
        ));
        drop(b.sessions(ms(20)).fold("sessions", add, |a, b| *a += b));
        c.tumbling_count(2).fold("count", add)
    })
    .unwrap();
    test.push_at(at(0), 7).unwrap();
    test.advance_watermark(at(10)).unwrap();
    test.checkpoint().unwrap();

    let mut test = test
        .upgrade(move |all| {
            let ([a, b, c], convert) = (copies(all), |sum: u32| sum.to_string());
            let add = |text: &mut String, n: &u32| *text += &format!("+{n}");
            let panes =
                a.sliding(ms(20), ms(10)).allowed_lateness(ms(50)).version(2).migrate(1, convert);
            let panes = panes.fold_merging("panes", add, |a, b| *a += b).0;
            let sessions = b
                .sessions(ms(20))
                .version(2)
                .migrate(1, convert)
                .fold("sessions", add, |a, b| *a += &b)
                .0;
            let count = c.tumbling_count(2).version(2).migrate(1, convert).fold("count", add);
            panes.merge(sessions).map(|it| it.value).merge(count.map(|it| it.value))
        })
        .unwrap();
    test.push_at(at(5), 1).unwrap();
    test.finish().unwrap();
    // The record is too late for the session alone.
    assert_eq!(sorted(test.take_output()), ["7", "7+1", "7+1", "7+1"]);
}

#[test]
fn windows_that_cannot_work_or_differ_from_the_saved_ones_are_refused() {
    type Options = fn(Windows<(), u8>) -> Windows<(), u8>;
    let steps = |options: Options| {
        move |all: Stream<u8>| {
            let all: KeyedStream<(), u8> = all.key_by(|_| ());
            options(all.tumbling(ms(HOUR))).fold("w", |_: &mut u8, _| {}).0
        }
    };
    let cases: [(Options, _); 10] = [
        (|it| it.time_zone("Europe/Atlantis"), "Europe/Atlantis"),
        (|it| it.early_every(ms(0)), "above 0"),
        (|it| it.by_processing_time().allowed_lateness(ms(1)), "nothing is late"),
        (|it| it.emit_updates().early_every(ms(1)), "cannot also fire early"),
        (
            |it| it.version(2).migrate(1, |old: u8| u64::from(old)),
            "folds into `u8`, but a migration gives `u64`",
        ),
        (|it| it.version(2), "no migration"),
        (|it| it.time_zone("Asia/Tokyo"), "now has windows of 3600s every 3600s in Asia/Tokyo"),
        (|it| it.offset(ms(5)), "offset by 5ms"),
        (|it| it.allowed_lateness(ms(5)), "an allowed lateness of 5ms"),
        (|it| it.by_processing_time(), "by processing time"),
    ];
    for (options, expected) in cases {
        let mut test = Harness::new(steps(|it| it)).unwrap();
        test.push_at(at(0), 1).unwrap();
        test.checkpoint().unwrap();
        let error = test.upgrade(steps(options)).unwrap_err().to_string();
        assert!(error.contains("`w`") && error.contains(expected), "{error}");
    }
}
