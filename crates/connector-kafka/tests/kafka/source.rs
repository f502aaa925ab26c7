use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use holdpoint_connector_kafka::{KafkaError, KafkaSource, Start};
use holdpoint_runtime::{Ending, EventTime, Flow, Timestamp};
use rdkafka::Offset;
use rdkafka::producer::Producer;
use xtask_services::{Fault, Request};

use crate::job::{LIMIT, Runs, Seen, kafka_error, numbers, source, wait_until};
use crate::topic::{Topic, proxy};

pub(crate) fn from(
    topic: &Topic,
    change: fn(KafkaSource<u64>) -> KafkaSource<u64>,
) -> impl Fn() -> KafkaSource<u64> + use<> {
    let topic = topic.clone();
    move || change(source(&topic))
}

pub(crate) fn plain(topic: &Topic) -> impl Fn() -> KafkaSource<u64> + use<> {
    from(topic, |source| source)
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn each_record_is_read_once_whatever_the_workers_do_between_runs() {
    let (topic, runs) = (Topic::shared(3), Runs::new());
    for (round, workers) in (0..).zip([2, 5, 1]) {
        let new = numbers(round * 300..(round + 1) * 300);
        (0..).zip(new.chunks(100)).for_each(|(partition, values)| topic.write(partition, values));
        let (job, seen) = runs.read(workers, plain(&topic));
        job.until_read(300).stop();
        assert_eq!(seen.sorted(), new);
    }
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn it_starts_at_a_time_or_after_the_newest_record() {
    let topic = Topic::shared(2);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    topic.write_at(0, now - 3000, [1]);
    topic.write_at(0, now - 1000, [2]);
    topic.write_at(1, now - 3000, [3]);
    let start_at = |start: Start| {
        let (topic, runs) = (topic.clone(), Runs::new());
        let (job, seen) = runs.read(2, move || source(&topic).start(start.clone()));
        job.handle.checkpoint().unwrap();
        (job, seen, runs)
    };
    let by_time = start_at(Start::Time(Timestamp::from_millis(now - 2000)));
    let latest = start_at(Start::Latest);
    topic.write(0, [4]);
    topic.write(1, [5]);
    by_time.0.until_read(3).stop();
    latest.0.until_read(2).stop();
    assert_eq!((by_time.1.sorted(), latest.1.sorted()), (vec![2, 4, 5], vec![4, 5]));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn aborted_and_open_transactions_are_not_read() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write_in_transaction([1]).commit_transaction(LIMIT).unwrap();
    topic.write_in_transaction([2]).abort_transaction(LIMIT).unwrap();
    topic.write_in_transaction([3]).commit_transaction(LIMIT).unwrap();
    wait_until("the transactions have ended", || topic.committed() == [1, 3]);
    let _open = topic.write_in_transaction([4]);
    let (job, seen) = runs.read(1, from(&topic, |source| source.until_end(true)));
    assert_eq!(job.end().unwrap().ending, Ending::Finished);
    assert_eq!(seen.sorted(), [1, 3]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn every_kind_of_compression_is_read() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    for (index, codec) in (0..).zip(["gzip", "snappy", "lz4", "zstd"]) {
        topic.write_compressed(codec, index * 500..(index + 1) * 500);
    }
    let (job, seen) = runs.read(1, from(&topic, |source| source.until_end(true)));
    job.end().unwrap();
    assert_eq!(seen.sorted(), numbers(0..2000));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn the_end_is_where_it_was_at_the_first_start() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, 0..1000);
    let (slow, first) = (from(&topic, |source| source.until_end(true)), Seen::default());
    let noted = first.clone();
    let job = runs.start(1, move |flow| {
        let options = holdpoint_runtime::SourceOptions::new().rate(5.try_into().unwrap());
        flow.source_with("in", slow(), options).for_each(noted.noter());
    });
    job.until_read(1).stop();
    topic.write(0, 1000..1010);
    topic.grow(2);
    topic.write(1, [2000]);
    let (job, second) = runs.read(2, from(&topic, |source| source.until_end(true)));
    assert_eq!(job.end().unwrap().ending, Ending::Finished);
    assert_eq!([first.sorted(), second.sorted()].concat(), numbers(0..1000));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn offsets_reach_the_group_after_a_checkpoint_and_pass_the_ends_of_transactions() {
    let (topic, runs) = (Topic::shared(2), Runs::new());
    topic.write_in_transaction(0..5).commit_transaction(LIMIT).unwrap();
    topic.write(1, 5..8);
    let (group, input) = (topic.name.clone(), topic.clone());
    let job = runs.read(2, move || source(&input).group(&input.name)).0.until_read(8);
    assert_eq!(topic.offsets_of(&group), [Offset::Invalid; 2]);
    let job = job.until("no lag is left", |job| {
        job.checkpoint().unwrap();
        topic.offsets_of(&group) == [Offset::Offset(6), Offset::Offset(3)]
    });
    job.stop();

    // So retention that takes all there is leaves no gap.
    topic.delete_before(0, Offset::End);
    topic.write(0, [8]);
    let (job, seen) = runs.read(2, plain(&topic));
    job.until_read(1).stop();
    assert_eq!(seen.sorted(), [8]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_bad_message_is_named_and_lost_to_nobody() {
    let (topic, runs) = (Topic::shared(2), Runs::new());
    topic.write(1, ["1", "2", "three"]);
    for _ in 0..2 {
        let error = runs.read(1, plain(&topic)).0.end().unwrap_err();
        assert!(error.is_permanent());
        assert!(
            matches!(kafka_error(&error), KafkaError::Decode { partition: 1, offset: 2, .. }),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_retention_past_a_saved_offset_is_an_error_unless_gaps_are_skipped() {
    let (topic, runs) = (Topic::shared(2), Runs::new());
    topic.write(1, 0..10);
    runs.read(2, plain(&topic)).0.until_read(10).stop();
    topic.write(1, 10..30);
    topic.delete_before(1, Offset::Offset(25));

    let error = runs.read(2, plain(&topic)).0.end().unwrap_err();
    assert!(error.is_permanent());
    let gap = kafka_error(&error);
    assert!(
        matches!(gap, KafkaError::Gap { partition: 1, offset: 10, first: 25, end: 30, .. }),
        "{error}"
    );

    let (job, seen) = runs.read(2, from(&topic, |source| source.skip_gaps(true)));
    job.until_read(5).stop();
    assert_eq!(seen.sorted(), numbers(25..30));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_retention_can_also_overtake_a_running_job() {
    for skips in [false, true] {
        let broker = proxy();
        let (topic, runs) = (Topic::on(&broker.address(), 1), Runs::new());
        topic.write(0, 0..10);
        let input = topic.clone();
        let (job, seen) = runs.read(1, move || source(&input).skip_gaps(skips));
        let job = job.until_read(10);

        let gate = Arc::new((AtomicBool::new(true), AtomicUsize::new(0)));
        let shut = Arc::clone(&gate);
        broker.inject(move |request| {
            if request == Request::Fetch {
                shut.1.fetch_add(1, SeqCst);
                wait_until("fetches may go on", || !shut.0.load(SeqCst));
            }
            Fault::None
        });
        wait_until("a fetch is held", || gate.1.load(SeqCst) > 0);
        topic.write(0, 10..30);
        topic.delete_before(0, Offset::Offset(25));
        gate.0.store(false, SeqCst);

        if skips {
            job.until_read(15).stop();
            assert_eq!(seen.sorted(), [numbers(0..10), numbers(25..30)].concat());
        } else {
            let error = job.end().unwrap_err();
            assert!(
                matches!(kafka_error(&error), KafkaError::Gap { offset: 10, first: 25, .. }),
                "{error}"
            );
        }
    }
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_a_partition_that_appears_later_is_read_from_its_start() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, [0]);
    let latest = || from(&topic, |source| source.start(Start::Latest));
    let (job, seen) = runs.read(2, latest());
    job.handle.checkpoint().unwrap();
    topic.grow(2);
    topic.write(1, [1, 2]);
    job.until_read(2).stop();
    assert_eq!(seen.sorted(), [1, 2]);

    // Written for certain before it is found, by a worker that has saved nothing.
    topic.grow(3);
    topic.write(2, [3, 4]);
    let (job, seen) = runs.read(3, latest());
    job.until_read(2).stop();
    assert_eq!(seen.sorted(), [3, 4]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_another_topic_is_not_read_from_the_saved_offsets() {
    let (topic, runs) = (Topic::shared(2), Runs::new());
    topic.write(0, 0..10);
    runs.read(1, plain(&topic)).0.until_read(10).stop();
    let error_of = |topic| runs.read(1, plain(topic)).0.end().unwrap_err().to_string();

    let other = Topic::shared(2);
    assert!(error_of(&other).contains(&format!("offsets are of topic `{}`", topic.name)));
    topic.delete();
    topic.create(1, &[]);
    assert!(error_of(&topic).contains("partition 1 is gone"));
}

/// Counts records in windows of 100, taking each number as a time. Notes `start * 1000 + count`.
fn count_in_windows(
    topic: &Topic,
    idle_after: Option<Duration>,
    closed: &Seen,
) -> impl Fn(&Flow) + use<> {
    count_in_windows_of(&[topic], idle_after, closed)
}

fn count_in_windows_of(
    topics: &[&Topic],
    idle_after: Option<Duration>,
    closed: &Seen,
) -> impl Fn(&Flow) + use<> {
    let (topics, closed) = (Vec::from_iter(topics.iter().copied().cloned()), closed.clone());
    move |flow| {
        let all = topics[1..].iter().fold(source(&topics[0]), |all, topic| all.and(&topic.name));
        let mut time = EventTime::new(|&time: &u64| Timestamp::from_millis(time as i64))
            .lateness(Duration::ZERO);
        if let Some(after) = idle_after {
            time = time.idle_after(after);
        }
        let keyed = flow.source_with("in", all, time).key_by(|_| 0_u8);
        let (windows, late) = keyed
            .tumbling(Duration::from_millis(100))
            .fold("count", |count: &mut u64, _| *count += 1);
        windows
            .map(|window| window.start.as_millis() as u64 * 1000 + window.value)
            .for_each(closed.noter());
        late.for_each(|(_, time)| panic!("{time} is late"));
    }
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn each_partition_has_a_watermark_of_its_own() {
    let (topic, runs, closed) = (Topic::shared(2), Runs::new(), Seen::default());
    topic.write(0, [10, 110, 950]);
    let job = runs.start(1, count_in_windows(&topic, None, &closed)).until_read(3);
    topic.write(1, [20, 120]);
    job.until("a window closes", |_| !closed.sorted().is_empty()).stop();
    assert_eq!(closed.sorted(), [2]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn an_aligned_partition_that_runs_ahead_is_paused_and_loses_nothing() {
    const EACH: u64 = 20_000;
    /// The drift, and the most that one read gives.
    const AHEAD: u64 = 100 + 4096;

    let (topic, runs) = (Topic::shared(3), Runs::new());
    let order = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let start = || {
        let (topic, order) = (topic.clone(), Arc::clone(&order));
        runs.start(1, move |flow| {
            let time = EventTime::new(|&time: &u64| Timestamp::from_millis(time as i64));
            let time = time.lateness(Duration::ZERO).align(Duration::from_millis(100));
            let order = Arc::clone(&order);
            flow.source_with("in", source(&topic), time).for_each(move |it| order.lock().push(it));
        })
    };
    // After the restart, two are ahead before they have given anything.
    (0..2).for_each(|partition| topic.write(partition, 0..EACH));
    topic.write(2, [0]);
    start().until_read(200).stop();
    let (job, before) = (start(), order.lock().len() as u64);
    topic.write(2, 1..EACH);
    job.until_read(3 * EACH - before).stop();

    let (mut times, mut highest) = (order.lock().clone(), 0);
    for &time in &times {
        highest = time.max(highest);
        assert!(highest - time <= AHEAD, "{time} was read after {highest}");
    }
    times.sort_unstable();
    assert!(times.into_iter().eq((0..EACH).flat_map(|time| [time; 3])));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_topic_that_is_no_longer_read_does_not_stop_time() {
    let (kept, dropped) = (Topic::shared(1), Topic::shared(1));
    let (runs, closed) = (Runs::new(), Seen::default());
    kept.write(0, [10]);
    dropped.write(0, [20]);
    let both = count_in_windows_of(&[&kept, &dropped], None, &closed);
    runs.start(2, both).until_read(2).stop();
    kept.write(0, [150]);
    let job = runs.start(2, count_in_windows(&kept, None, &closed));
    job.until("a window closes", |_| !closed.sorted().is_empty()).stop();
    assert_eq!(closed.sorted(), [2]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f25_an_empty_partition_and_a_worker_without_one_do_not_stop_time() {
    let (topic, runs, closed) = (Topic::shared(2), Runs::new(), Seen::default());
    topic.write(0, [10, 20, 150]);
    let job = runs.start(3, count_in_windows(&topic, Some(Duration::from_millis(50)), &closed));
    job.until("a window closes", |_| !closed.sorted().is_empty()).stop();
    assert_eq!(closed.sorted(), [2]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f25_a_partition_whose_records_cannot_be_fetched_is_not_idle() {
    let broker = proxy();
    let (topic, runs, closed) = (Topic::on(&broker.address(), 2), Runs::new(), Seen::default());
    topic.write(0, [10, 150]);
    topic.write(1, [20, 160]);
    // One worker's first fetch waits while many surveys, and so many idle timeouts, pass.
    let (fetches, surveys) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    broker.inject(move |request| {
        if request == Request::ListOffsets {
            surveys.fetch_add(1, SeqCst);
        } else if request == Request::Fetch && fetches.fetch_add(1, SeqCst) == 0 {
            let before = surveys.load(SeqCst);
            wait_until("time has passed", || surveys.load(SeqCst) > before + 200);
        }
        Fault::None
    });
    let job = runs.start(2, count_in_windows(&topic, Some(Duration::from_millis(20)), &closed));
    job.until_read(4).until("a window closes", |_| !closed.sorted().is_empty()).stop();
    assert_eq!(closed.sorted(), [2]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn an_outage_is_waited_out_for_as_long_as_patience_lasts() {
    let broker = proxy();
    let (topic, runs) = (Topic::on(&broker.address(), 1), Runs::new());
    topic.write(0, 0..5);
    let (patient, seen) = runs.read(1, plain(&topic));
    let (hasty_runs, input) = (Runs::new(), topic.clone());
    let (hasty, _) = hasty_runs.read(1, move || KafkaSource::json(&input.hasty(), &input.name));
    let (patient, hasty) = (patient.until_read(5), hasty.until_read(5));

    broker.go_down();
    patient.handle.checkpoint().unwrap();
    let error = hasty.end().unwrap_err();
    assert!(!error.is_permanent() && error.to_string().contains(&topic.servers), "{error}");
    broker.come_up();
    topic.write(0, 5..10);
    patient.until_read(10).stop();
    assert_eq!(seen.sorted(), numbers(0..10));
}
