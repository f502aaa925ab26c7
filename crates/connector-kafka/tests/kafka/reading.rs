//! Partitions whose ends were cut, compacted or aborted, and fetches that fail.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use holdpoint_connector_kafka::KafkaSource;
use holdpoint_runtime::{Ending, SourceOptions};
use rdkafka::producer::Producer;
use xtask_services::{Fault, Kafka, KafkaJars, Request};

use crate::job::{LIMIT, Runs, numbers, wait_until};
use crate::source::{from, plain};
use crate::topic::{Topic, proxy};

/// Settings under which the broker compacts a topic as soon as it can.
pub(crate) const EAGER_COMPACTION: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "50"),
    ("min.cleanable.dirty.ratio", "0"),
    ("delete.retention.ms", "0"),
];

/// The broker dies, and its disk has lost all but the first ten of twenty records that were read.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_a_tail_that_was_cut_is_noticed_and_only_what_replaced_it_is_read() {
    let mut kafka = Kafka::start(&KafkaJars::installed().unwrap(), 1, "").unwrap();
    let (servers, data) = (kafka.servers(), kafka.node(0).data());
    let [short, refilled] = [(); 2].map(|()| {
        let topic = Topic::on(&servers, 1);
        topic.write(0, 0..10);
        let segment = data.join(format!("{}-0/{:020}.log", topic.name, 0));
        let kept = fs::metadata(&segment).unwrap().len();
        topic.write(0, 10..20);
        (topic, segment, kept)
    });
    let stopped = [&short, &refilled].map(|(topic, ..)| {
        let runs = Runs::new();
        runs.read(1, plain(topic)).0.until_read(20).stop();
        runs
    });
    // This one runs on, and sees the broker again only when the tail has grown back.
    let (way, runs) = (xtask_services::KafkaProxy::to(&servers).unwrap(), Runs::new());
    let behind_proxy = Topic { servers: way.address(), ..refilled.0.clone() };
    let (running, seen) = runs.read(1, from(&behind_proxy, |source| source.skip_gaps(true)));
    let running = running.until_read(20);
    way.go_down();

    kafka.node(0).stop().unwrap();
    for (_, segment, kept) in [&short, &refilled] {
        File::options().write(true).open(segment).unwrap().set_len(*kept).unwrap();
    }
    kafka.node(0).restart().unwrap();
    short.0.write(0, 100..103);
    refilled.0.write(0, 100..130);
    way.come_up();

    for ((topic, ..), runs, new) in
        [(&short, &stopped[0], 100..103), (&refilled, &stopped[1], 100..130)]
    {
        let (job, seen) = runs.read(1, plain(topic));
        let error = job.failure_before(|| !seen.sorted().is_empty());
        assert!(error.is_permanent() && error.to_string().contains("cut back"), "{error}");
        let (job, seen) = runs.read(1, from(topic, |source| source.skip_gaps(true)));
        job.until("the last is read", |_| seen.sorted().contains(&(new.end - 1))).stop();
        assert_eq!(seen.sorted(), numbers(new));
    }
    running.until("the last is read", |_| seen.sorted().contains(&129)).stop();
    assert_eq!(seen.sorted(), [numbers(0..20), numbers(100..130)].concat());
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_a_topic_that_was_made_again_and_filled_past_the_offset_is_noticed() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, 0..10);
    runs.read(1, plain(&topic)).0.until_read(10).stop();
    let remake = |values| {
        topic.delete();
        topic.create(1, &[]);
        topic.write(0, values);
    };
    remake(100..130);

    let (job, seen) = runs.read(1, plain(&topic));
    let error = job.failure_before(|| !seen.sorted().is_empty());
    assert!(error.is_permanent() && error.to_string().contains("made again"), "{error}");
    let (job, seen) = runs.read(1, from(&topic, |source| source.skip_gaps(true)));
    job.until_read(30).stop();
    assert_eq!(seen.sorted(), numbers(100..130));

    let job = runs.read(1, plain(&topic)).0.until_read(0);
    remake(200..250);
    let error = job.end().unwrap_err();
    assert!(error.is_permanent() && error.to_string().contains("made again"), "{error}");
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn fetch_errors_are_waited_out_for_as_long_as_patience_lasts() {
    const UNKNOWN_SERVER_ERROR: i16 = -1;
    const CORRUPT_MESSAGE: i16 = 2;
    const INCONSISTENT_TOPIC_ID: i16 = 103;
    let (broker, runs) = (proxy(), Runs::new());
    let topic = Topic::on(&broker.address(), 1);
    topic.write(0, 0..10);
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&fetches);
    broker.inject(move |request| {
        let codes = [UNKNOWN_SERVER_ERROR, CORRUPT_MESSAGE, INCONSISTENT_TOPIC_ID];
        let code = (request == Request::Fetch).then(|| codes.get(counted.fetch_add(1, SeqCst)));
        code.flatten().map_or(Fault::None, |code| Fault::FailFetch(*code))
    });
    let (job, seen) = runs.read(1, plain(&topic));
    job.until_read(10).stop();
    assert!(seen.sorted() == numbers(0..10) && fetches.load(SeqCst) > 3);

    broker.inject(|_| Fault::FailFetch(CORRUPT_MESSAGE));
    let error = runs.read(1, move || KafkaSource::json(&topic.hasty(), &topic.name)).0.end();
    let error = error.unwrap_err();
    assert!(!error.is_permanent() && error.to_string().contains("Invalid message"), "{error}");
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_bounded_job_ends_though_its_last_records_were_aborted() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, [1]);
    topic.write_in_transaction(2..500).abort_transaction(LIMIT).unwrap();
    topic.settle();
    let (job, seen) = runs.read(1, from(&topic, |source| source.until_end(true)));
    assert_eq!((job.end().unwrap().ending, seen.sorted()), (Ending::Finished, vec![1]));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_bounded_job_ends_though_its_last_records_were_compacted_away() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, 0..1000);
    let bounded = || from(&topic, |source| source.until_end(true));
    let slow = bounded();
    let job = runs.start(1, move |flow| {
        let options = SourceOptions::new().rate(5.try_into().unwrap());
        flow.source_with("in", slow(), options).for_each(drop);
    });
    job.until_read(1).stop();

    // All have one key, so later records take the place of all that the job has left to read.
    topic.set(&EAGER_COMPACTION);
    wait_until("the topic is compacted", || {
        topic.write(0, [5000]);
        topic.committed()[0] == 5000
    });
    let (job, seen) = runs.read(1, bounded());
    assert_eq!((job.end().unwrap().ending, seen.sorted()), (Ending::Finished, vec![]));
}
