//! Top-N, deduplication and distinct counts.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use holdpoint::operators::*;
use holdpoint::{Firing, Harness, Stream, Windowed};

use crate::rig::*;
use crate::windows::{Contents, Model, spans};

const IN_ORDER: Rig = Rig { keys_keep_order: true, ..RIG };

/// The rows that `rows` makes of each left event, given those of its key that came before it.
fn each_left(events: &[Event], rows: impl Fn(&[Event], &Event) -> Vec<Row>) -> Vec<Row> {
    let lefts = Vec::from_iter(events.iter().filter(|it| it.is_left).copied());
    let of_key = |events: Vec<Event>| {
        Vec::from_iter((0..events.len()).flat_map(|at| rows(&events[..at], &events[at])))
    };
    by_key(&lefts).into_values().flat_map(of_key).collect()
}

#[test]
fn a_top_by_key_matches_its_model() {
    let top = |events: &[Event]| {
        sorted(events.iter().map(|it| (Reverse(it.value), it.id))).into_iter().take(3)
    };
    IN_ORDER.matches(
        |left, _| {
            keyed(left)
                .top("top", 3, |it| it.value)
                .map(|it| vec![it.key, it.rank as i64, it.record.id])
        },
        |events| {
            each_left(events, |before, event| {
                let (old, new) = (Vec::from_iter(top(before)), top(&[before, &[*event]].concat()));
                let changed =
                    new.enumerate().filter(|(place, holder)| old.get(*place) != Some(holder));
                changed.map(|(place, (_, id))| vec![event.key, place as i64 + 1, id]).collect()
            })
        },
    );
}

#[test]
fn deduplication_and_distinct_counts_by_key_match_their_models() {
    IN_ORDER.matches(
        |left, _| {
            let (a, rest) = left.tee();
            let (b, c) = rest.tee();
            let first = keyed(a).deduplicate("first").map(|it| vec![0, it.id]);
            let latest = keyed(b).keep_latest("latest", |it| it.time).map(|it| vec![1, it.id]);
            let counts = keyed(c).count_distinct("distinct", |it| it.time % 40);
            first.merge(latest).merge(counts.map(|(key, count)| vec![2, key, count as i64]))
        },
        |events| {
            each_left(events, |before, event| {
                let mut seen = BTreeSet::from_iter(before.iter().map(|it| it.time % 40));
                let rows = [
                    before.is_empty().then(|| vec![0, event.id]),
                    before.iter().all(|it| it.time <= event.time).then(|| vec![1, event.id]),
                    seen.insert(event.time % 40).then(|| vec![2, event.key, seen.len() as i64]),
                ];
                rows.into_iter().flatten().collect()
            })
        },
    );
}

#[test]
fn deduplication_within_a_span_matches_its_model() {
    IN_ORDER.matches(
        |left, _| {
            let (passed, late) = keyed(left).deduplicate_within("first", ms(9));
            with_late(passed.map(|it| vec![0, it.id]), late)
        },
        |events| {
            let (mut passed, mut rows) = (Vec::<&Event>::new(), Vec::new());
            for event in events.iter().filter(|it| it.is_left) {
                if event.is_late() {
                    rows.push(vec![NONE, event.id]);
                } else if !passed
                    .iter()
                    .any(|it| it.key == event.key && (it.time - event.time).abs() < 9)
                {
                    passed.push(event);
                    rows.push(vec![0, event.id]);
                }
            }
            rows
        },
    );
}

/// The same operators on any kind of window, which `windows` makes of each copy of the events.
fn by_window<W: WindowsExt<i64, Event>>(
    events: Stream<Event>,
    windows: impl Fn(Keyed) -> W,
) -> Stream<Row> {
    fn rows<V: 'static>(
        kind: i64,
        results: Stream<Windowed<i64, V>>,
        row: fn(V) -> Row,
    ) -> Stream<Row> {
        results.map(move |it| [vec![kind, it.key, it.start.as_millis()], row(it.value)].concat())
    }
    let mut all = Some(events);
    let mut copy = || {
        let (copy, rest) = all.take().unwrap().tee();
        all = Some(rest);
        windows(keyed(copy))
    };
    let ids = |events: Vec<Event>| events.iter().map(|it| it.id).collect::<Row>();
    rows(0, copy().top("top", 3, |it| (it.value, it.id)).0, ids)
        .merge(rows(1, copy().top("ties", Top::new(2).with_ties(), |it| it.value).0, |it| {
            sorted(it.iter().map(|it| it.id))
        }))
        .merge(rows(2, copy().first_by("first", |it| (it.time, it.id)).0, |it| vec![it.id]))
        .merge(rows(3, copy().last_by("last", |it| (it.time, it.id)).0, |it| vec![it.id]))
        .merge(rows(4, copy().count_distinct("distinct", |it| it.value).0, |count| {
            vec![count as i64]
        }))
}

fn by_window_model(contents: Contents) -> Vec<Row> {
    let rows = |((key, start, _), events): ((i64, i64, i64), Vec<Event>)| {
        let by_time = sorted(events.iter().map(|it| (it.time, it.id)));
        let has_rank_2 =
            |it: &&Event| events.iter().filter(|other| other.value > it.value).count() < 2;
        let values = [
            sorted(events.iter().map(|it| (it.value, it.id)))
                .iter()
                .rev()
                .take(3)
                .map(|it| it.1)
                .collect(),
            sorted(events.iter().filter(has_rank_2).map(|it| it.id)),
            vec![by_time[0].1],
            vec![by_time[by_time.len() - 1].1],
            vec![BTreeSet::from_iter(events.iter().map(|it| it.value)).len() as i64],
        ];
        (0..).zip(values).map(move |(kind, value)| [vec![kind, key, start], value].concat())
    };
    contents.into_iter().flat_map(rows).collect()
}

#[test]
fn rankings_and_distinct_counts_by_sliding_window_match_their_models() {
    RIG.matches(
        |left, right| by_window(left.merge(right), |events| events.sliding(ms(60), ms(25))),
        |events| by_window_model(Model::new(events, 0, spans(60, 25, 0)).on_time),
    );
}

#[test]
fn rankings_and_distinct_counts_by_session_match_their_models() {
    RIG.matches(
        |left, right| by_window(left.merge(right), |events| events.sessions(ms(8))),
        |events| by_window_model(Model::of_sessions(events, 0, 8).on_time),
    );
}

fn ranking_row(it: Windowed<(), Vec<(i64, i64)>>) -> Row {
    let head = [it.firing.unwrap_or(Firing::OnTime) as i64, it.start.as_millis()];
    head.into_iter().chain(it.value.into_iter().flat_map(<[i64; 2]>::from)).collect()
}

/// Values count from -5 on, so a sum can fall.
fn add(sum: &mut i64, event: &Event) {
    *sum += event.value - 5;
}

fn rankings(contents: &Contents, firing: Firing, with_ties: bool) -> Vec<Row> {
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    for ((key, start, _), events) in contents {
        let mut sum = 0;
        events.iter().for_each(|event| add(&mut sum, event));
        windows.entry(*start).or_default().push((Reverse(sum), *key));
    }
    let row = |(start, sums): (i64, Vec<(Reverse<i64>, i64)>)| {
        let sums = sorted(sums);
        let best = sums
            .iter()
            .enumerate()
            .filter(|(place, it)| *place < 3 || with_ties && it.0 == sums[2].0);
        [firing as i64, start]
            .into_iter()
            .chain(best.flat_map(|(_, (sum, key))| [*key, sum.0]))
            .collect()
    };
    windows.into_iter().map(row).collect()
}

#[test]
fn the_top_keys_of_each_window_match_their_model() {
    for with_ties in [false, true] {
        RIG.matches(
            move |left, right| {
                let sums = keyed(left.merge(right)).sliding(ms(40), ms(10)).fold("sums", add).0;
                let top = if with_ties { Top::new(3).with_ties() } else { Top::new(3) };
                sums.top_keys("top", top, |sum| *sum).map(ranking_row)
            },
            |events| {
                rankings(
                    &Model::new(events, 0, spans(40, 10, 0)).on_time,
                    Firing::OnTime,
                    with_ties,
                )
            },
        );
    }
}

#[test]
fn the_top_keys_of_windows_with_firings_match_their_model() {
    let early = Cell::new(0);
    RIG.check(
        |left, right| {
            let windows = keyed(left.merge(right)).tumbling(ms(20)).allowed_lateness(ms(25));
            windows
                .early_every(ms(7))
                .fold("sums", add)
                .0
                .top_keys("top", 3, |sum| *sum)
                .map(ranking_row)
        },
        |events, rows| {
            let model = Model::new(events, 25, spans(20, 20, 0));
            let on_time = rows.iter().filter(|row| row[0] == Firing::OnTime as i64).cloned();
            assert_same(sorted(on_time), sorted(rankings(&model.on_time, Firing::OnTime, false)));
            let has_late = |start| {
                model.all.iter().any(|(window, all)| {
                    window.1 == start && model.on_time.get(window).map(Vec::len) != Some(all.len())
                })
            };
            for last in rankings(&model.all, Firing::Late, false) {
                assert_eq!(rows.contains(&last), has_late(last[1]), "{last:?}");
            }
            early.update(|sum| {
                sum + rows.iter().filter(|row| row[0] == Firing::Early as i64).count()
            });
        },
    );
    assert!(early.get() > 20);
}

#[test]
fn running_values_rank_each_key_once() {
    let mut test = Harness::new(|keys: Stream<char>| {
        let windows = keys.key_by(|key| *key).tumbling(ms(10)).emit_updates();
        windows
            .fold("counts", |count: &mut u32, _| *count += 1)
            .0
            .top_keys("top", 2, |count| *count)
            .map(|it| it.value)
    })
    .unwrap();
    "aaaabcc".chars().for_each(|key| test.push_at(at(0), key).unwrap());
    test.advance_watermark(at(10)).unwrap();
    assert_eq!(test.take_output(), [[('a', 4), ('c', 2)]]);
}
