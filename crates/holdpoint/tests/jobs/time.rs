//! Watermarks, windows and late records, against plain models.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint::{EventTime, Flow, StartMode, Stream, Timestamp, Windowed};

use crate::support::*;

/// A key and a time.
type Event = (u8, i64);
/// A key, a window's start and end, and its count.
type Count = (u8, i64, i64, u32);

const PARTITIONS: usize = 3;
const LATENESS: i64 = 40;

fn millis(millis: i64) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}

fn event_time() -> EventTime<Event> {
    EventTime::new(|event: &Event| Timestamp::from_millis(event.1)).lateness(millis(LATENESS))
}

fn counts(windows: Stream<Windowed<u8, u32>>) -> Stream<Count> {
    windows
        .map(|window| (window.key, window.start.as_millis(), window.end.as_millis(), window.value))
}

/// Each event with its own partition's watermark.
fn with_watermarks(events: &[Event]) -> impl Iterator<Item = (Event, i64)> {
    let mut highest = [i64::MIN; PARTITIONS];
    events.iter().enumerate().map(move |(index, &event)| {
        let highest = &mut highest[index % PARTITIONS];
        *highest = event.1.max(*highest);
        (event, *highest - LATENESS)
    })
}

fn sliding_model(events: &[Event], size: i64, slide: i64) -> (Vec<Count>, Vec<Event>) {
    let (mut windows, mut late) = (BTreeMap::<_, u32>::new(), Vec::new());
    for ((key, time), watermark) in with_watermarks(events) {
        let starts: Vec<_> = (time - size + 1..=time).filter(|start| start % slide == 0).collect();
        let open: Vec<_> = starts.iter().filter(|start| *start + size > watermark).collect();
        open.iter().for_each(|start| *windows.entry((key, **start)).or_default() += 1);
        late.extend((open.is_empty() && !starts.is_empty()).then_some((key, time)));
    }
    late.sort_unstable();
    (
        windows
            .into_iter()
            .map(|((key, start), count)| (key, start, start + size, count))
            .collect(),
        late,
    )
}

fn session_model(events: &[Event], gap: i64) -> (Vec<Count>, Vec<Event>) {
    let (mut late, mut kept): (Vec<_>, Vec<_>) =
        with_watermarks(events).partition(|(event, mark)| event.1 < *mark);
    late.sort_unstable();
    kept.sort_unstable();
    let sessions = kept.chunk_by(|(a, _), (b, _)| a.0 == b.0 && b.1 - a.1 <= gap);
    let count = |run: &[(Event, i64)]| {
        (run[0].0.0, run[0].0.1, run[run.len() - 1].0.1 + gap, run.len() as u32)
    };
    (sessions.map(count).collect(), late.into_iter().map(|(event, _)| event).collect())
}

#[test]
fn windows_and_late_records_match_their_models_through_crashes_and_rescales() {
    let mut random = fastrand::Rng::with_seed(11);
    let events: Vec<Event> =
        (0..9000).map(|i| (random.u8(..12), i - 3000 + random.i64(-90..90))).collect();
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::new(PARTITIONS));
    let shapes = [(50, 50), (60, 25), (10, 30)];
    let outputs: [(Published<Count>, Published<Event>); 4] = Default::default();
    let build = |flow: &Flow| {
        let mut events = flow.source_with("events", input.clone(), event_time());
        for (index, (results, late)) in outputs.iter().enumerate() {
            let (copy, name, add) =
                (events.tee(), format!("w{index}"), |count: &mut u32, _: &i64| *count += 1);
            let (keyed, windows);
            (events, keyed) = (copy.0, copy.1.keyed());
            windows = match shapes.get(index) {
                Some(&(size, slide)) => keyed.sliding(millis(size), millis(slide)).fold(&name, add),
                None => keyed.sessions(millis(15)).fold(&name, add, |count, other| *count += other),
            };
            counts(windows.0).sink(&format!("{name} results"), results.clone());
            windows.1.sink(&format!("{name} late"), late.clone());
        }
    };
    for part in events.chunks(1500) {
        input.deal(part.iter().copied());
        run_with(job(folder.path(), random.usize(1..5)).interval(millis(1)), build, |job| {
            await_status(job, |status| status.checkpoints.committed > 1);
            job.cancel();
        })
        .unwrap();
    }
    assert!(!outputs[0].0.sorted().is_empty(), "windows close before the input ends");
    input.end();
    job(folder.path(), 2).build().unwrap().run(build).unwrap();

    let models = shapes.iter().map(|&(size, slide)| sliding_model(&events, size, slide));
    for ((results, late), model) in outputs.iter().zip(models.chain([session_model(&events, 15)])) {
        assert!(!model.1.is_empty(), "the input has late records");
        assert_eq!((results.sorted(), late.sorted()), model);
    }
}

#[test]
fn f25_an_empty_partition_and_a_reader_without_one_do_not_stop_time() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let build = |flow: &Flow| {
        let events = flow.source_with("events", input.clone(), event_time().idle_after(millis(20)));
        let (windows, _) =
            events.keyed().tumbling(millis(100)).fold("w", |count: &mut u32, _| *count += 1);
        counts(windows).sink("out", output.clone());
    };
    input.append(0, [(1, 10), (1, 20), (1, 150)]);
    run_with(job(folder.path(), 3).interval(millis(5)), build, |job| {
        output.await_count(1);
        job.stop();
    })
    .unwrap();
    assert_eq!(output.sorted(), [(1, 0, 100, 2)], "a stop leaves the open window open");
}

#[test]
fn f25_records_that_wait_behind_a_blocked_step_do_not_turn_late() {
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::new(2));
    let (output, late, blocked) =
        (Published::default(), Published::default(), Watched::<bool>::default());
    let build = |flow: &Flow| {
        let blocked = blocked.clone();
        let events = flow.source_with("events", input.clone(), event_time().idle_after(millis(5)));
        let events = events.filter(move |event| {
            if event.0 == 0 && event.1 == 0 {
                blocked.wait(|blocked| !blocked);
            }
            true
        });
        let windows =
            events.keyed().tumbling(millis(100)).fold("w", |count: &mut u32, _| *count += 1);
        counts(windows.0).sink("out", output.clone());
        windows.1.sink("late", late.clone());
    };
    blocked.with(|blocked| *blocked = true);
    input.append(0, (0..1000).map(|time| (0, time)));
    input.append(1, [(1, 1_000_000)]);
    run_with(job(folder.path(), 2), build, |job| {
        // Far beyond the idle timeout, by the job's own clock.
        let seen =
            await_status(job, |status| status.steps.first().is_some_and(|s| s.records_out > 16));
        await_status(job, |status| status.taken_at.since(seen.taken_at) > millis(100));
        blocked.with(|blocked| *blocked = false);
        input.end();
    })
    .unwrap();
    assert_eq!(late.sorted(), []);
    assert_eq!(output.sorted().iter().map(|count| count.3).sum::<u32>(), 1001);
}

#[test]
fn time_goes_on_for_the_heir_of_a_job_whose_timed_input_had_ended() {
    let (folder, output) = (tempfile::tempdir().unwrap(), Published::default());
    let build = |events: Log<Event>, other: Log<u8>| {
        let output = &output;
        move |flow: &Flow| {
            flow.source("other", other.clone()).for_each(drop);
            let keyed = flow.source_with("events", events.clone(), event_time()).key_by(|e| e.0);
            let (windows, _) = keyed.tumbling(millis(100)).fold("w", |n: &mut u32, _| *n += 1);
            counts(windows).sink("out", output.clone());
        }
    };
    let (saved, first) = (folder.path().join("saved"), job(&folder.path().join("first"), 1));
    let first = first.interval(millis(10));
    run_with(first, build(Log::of(1, [(1, 10)]), Log::new(1)), |job| {
        output.await_count(1);
        job.stop_with_savepoint(&saved).unwrap();
    })
    .unwrap();

    let heir = job(&folder.path().join("heir"), 1).start_from(&saved, StartMode::Copy);
    heir.build().unwrap().run(build(Log::of(1, [(1, 10), (1, 510)]), Log::of(1, []))).unwrap();
    assert_eq!(output.sorted(), [(1, 0, 100, 1), (1, 500, 600, 1)]);
}
