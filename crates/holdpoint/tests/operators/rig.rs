//! Runs steps over seeded, disordered events, and compares what they emit with a batch model.
//!
//! Each case runs in a [`Harness`] that crashes at random, and as a real job that is cancelled and
//! rescaled; each of those in memory, and on a disk whose cache holds only some of the keys.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use holdpoint::storage::MemoryStorage;
use holdpoint::{
    Backend, Either, EventTime, Flow, Harness, Job, JobBuilder, JobHandle, KeyedStream, Stream,
    Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::support::{Log, Published, await_status, run_with};

pub(crate) type Row = Vec<i64>;
pub(crate) type Keyed = KeyedStream<i64, Event>;

/// What a row starts with if it tells of a late record, and what stands for a missing partner.
pub(crate) const NONE: i64 = -1;

const PARTITIONS: usize = 3;
const EVENTS: i64 = 400;
/// In units of time, as is the next.
const LATENESS: i64 = 20;
const DISORDER: i64 = 35;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) id: i64,
    pub(crate) key: i64,
    pub(crate) time: i64,
    pub(crate) value: i64,
    pub(crate) is_left: bool,
    /// That of its input. Only models read it.
    pub(crate) watermark: i64,
    partition: usize,
}

impl Event {
    pub(crate) fn is_late(&self) -> bool {
        self.time < self.watermark
    }
}

pub(crate) fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}

pub(crate) fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

pub(crate) fn keyed(events: Stream<Event>) -> Keyed {
    events.key_by(|event| event.key)
}

pub(crate) fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

pub(crate) fn by_key(events: &[Event]) -> BTreeMap<i64, Vec<Event>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    events.iter().for_each(|event| keys.entry(event.key).or_default().push(*event));
    keys
}

/// `rows`, and a row for each late record.
pub(crate) fn with_late(rows: Stream<Row>, late: Stream<(i64, Event)>) -> Stream<Row> {
    rows.merge(late.map(|(_, event)| vec![NONE, event.id]))
}

pub(crate) fn with_late_of_both(
    rows: Stream<Row>,
    late: Stream<(i64, Either<Event, Event>)>,
) -> Stream<Row> {
    with_late(rows, late.map(|(key, Either::Left(event) | Either::Right(event))| (key, event)))
}

/// A job whose checkpoints are in `storage`, and are taken when the test asks.
pub(crate) fn manual_job(storage: &Arc<MemoryStorage>, workers: usize) -> JobBuilder {
    Job::builder("test").checkpoint_storage(storage.clone()).manual_checkpoints().workers(workers)
}

/// Waits until the sources have read that many records in this run.
pub(crate) fn await_read(job: &JobHandle, records: usize) {
    await_status(job, |status| {
        status.phase == holdpoint::Phase::Running && status.records_read() >= records as u64
    });
}

/// Takes a checkpoint, and returns how many entries each step has in it.
pub(crate) fn entries(job: &JobHandle) -> BTreeMap<String, u64> {
    let id = job.checkpoint().unwrap();
    let status = await_status(job, |it| {
        it.checkpoints.last_committed.as_ref().is_some_and(|last| last.id == id)
    });
    let steps = status.checkpoints.last_committed.unwrap().steps;
    steps.into_iter().map(|step| (step.step, step.entries)).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Rig {
    /// The middle of the events' times.
    pub(crate) middle: i64,
    /// Milliseconds in a unit of time. Events come one a unit.
    pub(crate) unit: i64,
    /// Whether each key of a side has one input, which fixes the order of its records.
    pub(crate) keys_keep_order: bool,
    /// For steps whose results depend on how two inputs interleave, or on the clock.
    pub(crate) harness_only: bool,
}

pub(crate) const RIG: Rig = Rig { middle: 0, unit: 1, keys_keep_order: false, harness_only: false };

type Steps = Arc<dyn Fn(Stream<Event>, Stream<Event>) -> Stream<Row> + Send + Sync>;

impl Rig {
    /// The steps must emit the rows of `model`, in any order.
    pub(crate) fn matches(
        self,
        steps: impl Fn(Stream<Event>, Stream<Event>) -> Stream<Row> + Send + Sync + 'static,
        model: impl Fn(&[Event]) -> Vec<Row>,
    ) {
        self.check(steps, |events, rows| {
            let expected = sorted(model(events));
            assert!(expected.len() > 5, "the model has something to say");
            assert_same(sorted(rows), expected);
        });
    }

    /// `check` gets the events and the rows. `HOLDPOINT_SEEDS` asks for more than one seed.
    pub(crate) fn check(
        self,
        steps: impl Fn(Stream<Event>, Stream<Event>) -> Stream<Row> + Send + Sync + 'static,
        check: impl Fn(&[Event], Vec<Row>),
    ) {
        let (steps, folder): (Steps, _) = (Arc::new(steps), tempfile::tempdir().unwrap());
        let seeds = std::env::var("HOLDPOINT_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for seed in 0..seeds {
            for backend in backends(folder.path()) {
                eprintln!("seed {seed}, {backend:?}, in a harness");
                let events = self.events(&mut random, true);
                check(&events, in_harness(&steps, &events, backend.clone(), &mut random));
                if !self.harness_only {
                    eprintln!("seed {seed}, {backend:?}, in a job");
                    let events = self.events(&mut random, false);
                    check(&events, self.in_job(&steps, &events, &backend, &mut random));
                }
            }
        }
    }

    fn events(self, random: &mut fastrand::Rng, one_input: bool) -> Vec<Event> {
        let mut highest = BTreeMap::new();
        let event = |id: i64| {
            // One key is busy, so that its maps grow large, and some are rare, so that theirs empty.
            let key = [0, random.i64(1..4), random.i64(4..24)][random.usize(..3)];
            let behind =
                if random.u8(..3) == 0 { random.i64(0..2 * DISORDER) } else { random.i64(0..4) };
            let time = self.middle + (id - EVENTS / 2 - behind) * self.unit;
            let is_left = random.bool();
            let partition =
                if self.keys_keep_order { key as usize } else { random.usize(..) } % PARTITIONS;
            let highest =
                highest.entry((!one_input).then_some((is_left, partition))).or_insert(time);
            *highest = time.max(*highest);
            let watermark = *highest - LATENESS * self.unit;
            Event { id, key, time, value: random.i64(0..12), is_left, watermark, partition }
        };
        (0..EVENTS).map(event).collect()
    }

    fn in_job(
        self,
        steps: &Steps,
        events: &[Event],
        backend: &Backend,
        random: &mut fastrand::Rng,
    ) -> Vec<Row> {
        let (logs, output) = ([Log::new(PARTITIONS), Log::new(PARTITIONS)], Published::default());
        let append = |events: &[Event]| {
            events.iter().for_each(|it| logs[usize::from(!it.is_left)].append(it.partition, [*it]));
        };
        let build = |flow: &Flow| {
            let [left, right] =
                [("left input", &logs[0]), ("right input", &logs[1])].map(|(name, log)| {
                    let time = EventTime::new(|event: &Event| at(event.time));
                    flow.source_with(name, log.clone(), time.lateness(ms(LATENESS * self.unit)))
                });
            steps(left, right).sink("output", output.clone());
        };
        let storage = Arc::new(MemoryStorage::default());
        let (mut appended, mut saved) = (0, 0);
        for workers in [2, 3, 3, 1] {
            let job = manual_job(&storage, workers).state(backend.clone());
            run_with(job, build, |job| {
                // The last part is read, and then lost in the crash.
                let resumed_at = saved;
                for is_saved in [true, true, false] {
                    let part = &events[appended..appended + random.usize(1..events.len() / 12)];
                    append(part);
                    appended += part.len();
                    await_read(job, appended - resumed_at);
                    if is_saved {
                        job.checkpoint().unwrap();
                        saved = appended;
                    }
                }
                job.cancel();
            })
            .unwrap();
        }
        append(&events[appended..]);
        logs.iter().for_each(Log::end);
        manual_job(&storage, 4).state(backend.clone()).build().unwrap().run(build).unwrap();
        output.sorted()
    }
}

/// Shows only the rows that differ. Both lists are sorted.
pub(crate) fn assert_same(rows: Vec<Row>, expected: Vec<Row>) {
    let beyond = |some: &[Row], all: &[Row]| {
        Vec::from_iter(some.iter().filter(|row| !all.contains(row)).take(5).cloned())
    };
    assert!(
        rows == expected,
        "{} rows for {}; unexpected: {:?}; missing: {:?}",
        rows.len(),
        expected.len(),
        beyond(&rows, &expected),
        beyond(&expected, &rows)
    );
}

#[cfg_attr(not(feature = "disk"), allow(unused_variables))]
pub(crate) fn backends(folder: &Path) -> Vec<Backend> {
    vec![
        Backend::Memory,
        #[cfg(feature = "disk")]
        Backend::Disk(holdpoint::DiskOptions::new(folder).cache_bytes(4 << 10)),
    ]
}

/// The clock moves a millisecond after each event, but not again when it is replayed.
fn in_harness(
    steps: &Steps,
    events: &[Event],
    backend: Backend,
    random: &mut fastrand::Rng,
) -> Vec<Row> {
    let steps = Arc::clone(steps);
    let mut test = Harness::with_backend(backend, move |events: Stream<Event>| {
        let (left, right) =
            events.split(|it| if it.is_left { Either::Left(it) } else { Either::Right(it) });
        steps(left, right)
    })
    .unwrap();
    let (mut rows, mut next, mut saved, mut furthest) = (Vec::new(), 0, 0, 0);
    while let Some(event) = events.get(next) {
        test.advance_watermark(at(event.watermark)).unwrap();
        test.push_at(at(event.time), *event).unwrap();
        next += 1;
        if next > furthest {
            test.advance_clock(ms(1)).unwrap();
            furthest = next;
        }
        match random.u8(..100) {
            0..4 => {
                test.checkpoint().unwrap();
                rows.extend(test.take_output());
                saved = next;
            }
            4 => {
                test.take_output();
                test.crash_and_restore().unwrap();
                next = saved;
            }
            _ => {}
        }
    }
    test.finish().unwrap();
    rows.extend(test.take_output());
    rows
}
