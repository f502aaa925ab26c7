//! Commits that arrive late, take long or meet a topic's limits, and markers that are lost or compacted.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use holdpoint_connector_kafka::{Cluster, KafkaSink, Message};
use holdpoint_runtime::{BoxError, Error, Summary};
use rdkafka::producer::Producer;
use rdkafka::{Message as _, Offset};
use xtask_services::{Fault, Kafka, Request};

use crate::job::{LIMIT, Runs, numbers, source, wait_until};
use crate::pipe::{Pipe, behind_proxy};
use crate::reading::EAGER_COMPACTION;
use crate::topic::{Topic, proxy};

/// Writes the message that `encode` makes of each number below `count`, in one commit.
fn write(
    cluster: Cluster,
    output: &Topic,
    count: u64,
    encode: fn(u64) -> Result<Message, BoxError>,
) -> Result<Summary, Error> {
    let (input, name, runs) = (Topic::shared(1), output.name.clone(), Runs::new());
    input.write(0, 0..count);
    let job = runs.start(1, move |flow| {
        let sink = KafkaSink::new(&cluster, &name, encode);
        flow.source("in", source(&input).until_end(true)).sink("out", sink);
    });
    job.end()
}

/// The number as JSON, padded with spaces.
pub(crate) fn padded(number: u64, bytes: usize) -> Result<Message, BoxError> {
    let mut value = number.to_string().into_bytes();
    value.resize(bytes, b' ');
    Ok(Message::new(value))
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f34_a_commit_request_that_arrives_during_the_next_transaction_tears_nothing() {
    let (broker, pipe, runs) = behind_proxy();
    let (ends, delivered) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let (produces, weak, noted) =
        (AtomicUsize::new(0), Arc::downgrade(&broker), Arc::clone(&delivered));
    broker.inject(move |request| match request {
        Request::EndTxn if ends.fetch_add(1, SeqCst) == 0 => Fault::Delay,
        // The second copy has been answered, and a part of the next transaction is written.
        Request::Produce if ends.load(SeqCst) > 1 && produces.fetch_add(1, SeqCst) == 1 => {
            noted.fetch_add(weak.upgrade().unwrap().deliver_delayed().unwrap(), SeqCst);
            Fault::None
        }
        _ => Fault::None,
    });
    let small_batches = pipe.output.cluster().set("batch.num.messages", "50");
    let job = runs.start(1, pipe.job_with(small_batches)).until_read(400);
    job.handle.checkpoint().unwrap();
    pipe.input.write(0, 400..800);
    job.until_read(800).stop();
    assert_eq!((delivered.load(SeqCst), pipe.output.settled()), (1, numbers(0..800)));
}

/// One worker has no commit to publish, and so is quick to make the topic again.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_marker_topic_that_was_made_again_is_not_taken_for_an_empty_one() {
    let (broker, pipe, runs) = behind_proxy();
    pipe.die_publishing(&broker, &runs, 1, Fault::LoseReply);
    pipe.output.markers().delete();
    let job = runs.start(2, pipe.job_with(pipe.output.hasty()));
    let error = job.failure_before(|| pipe.output.sent().len() > 400);
    assert!(error.to_string().contains("may have been published"), "{error}");

    if pipe.output.markers().partitions() == 0 {
        pipe.output.markers().create(1, &[("cleanup.policy", "compact")]);
    }
    let error = runs.start(1, pipe.job()).failure_before(|| pipe.output.sent().len() > 400);
    assert!(error.is_permanent() && error.to_string().contains("markers were lost"), "{error}");

    let Pipe { input, output } = pipe.clone();
    let job = runs.start(1, move |flow| {
        let sink = KafkaSink::json(&output.cluster(), &output.name).allow_lost_markers(true);
        flow.source("in", source(&input)).sink("out", sink);
    });
    job.until_read(0).stop();
    assert_eq!(pipe.output.settled(), Vec::from_iter((0..800).map(|index| index / 2)));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn markers_that_were_deleted_from_their_topic_are_missed() {
    let (broker, pipe, runs) = behind_proxy();
    let forever = [("cleanup.policy", "delete"), ("retention.ms", "-1")];
    pipe.output.markers().create(1, &forever);
    let job = runs.start(1, pipe.job_with(pipe.output.hasty())).until_read(400);
    job.handle.checkpoint().unwrap();
    wait_until("the first commit is out", || pipe.output.committed().len() == 400);
    pipe.input.write(0, 400..500);
    let weak = Arc::downgrade(&broker);
    broker.inject(move |request| match request {
        Request::EndTxn => {
            weak.upgrade().unwrap().go_down();
            Fault::LoseReply
        }
        _ => Fault::None,
    });
    let job = job.until_read(500);
    job.handle.checkpoint().unwrap();
    job.end().unwrap_err();
    broker.inject(|_| Fault::None);
    broker.come_up();

    pipe.output.markers().delete_before(0, Offset::End);
    let error = runs.start(1, pipe.job()).failure_before(|| pipe.output.sent().len() > 500);
    assert!(error.is_permanent() && error.to_string().contains("markers were lost"), "{error}");
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_cluster_that_refuses_a_segment_size_gets_its_marker_topic() {
    let output = Topic::with(&Kafka::shared().unwrap(), "hosted", 1, &[]);
    write(output.cluster(), &output, 3, |number| Message::json(&number)).unwrap();
    assert_eq!(output.settled(), numbers(0..3));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn small_messages_pass_a_low_limit_on_batches() {
    let output =
        Topic::with(&Kafka::shared().unwrap(), "test", 1, &[("max.message.bytes", "5000")]);
    write(output.cluster(), &output, 500, |number| padded(number, 100)).unwrap();
    assert_eq!(output.settled(), numbers(0..500));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_message_of_20_mib_is_written_where_limits_allow_it() {
    let output =
        Topic::with(&Kafka::shared().unwrap(), "test", 1, &[("max.message.bytes", "30000000")]);
    let cluster =
        output.cluster().patience(Duration::from_secs(30)).set("message.max.bytes", "30000000");
    write(cluster, &output, 1, |number| padded(number, 20 << 20)).unwrap();
    output.settle();
    assert_eq!(output.messages("read_committed")[0].payload().unwrap().len(), 20 << 20);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_commit_that_takes_longer_than_a_transaction_may_is_published_in_parts() {
    let broker = proxy();
    let output = Topic::on(&broker.address(), 1);
    let (ends, has_lost) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let lost = Arc::clone(&has_lost);
    broker.inject(move |request| {
        if request == Request::Produce {
            // A slow network: the whole takes eight seconds.
            thread::sleep(Duration::from_millis(40));
        }
        // The sink must then learn from the marker how much of the commit is out.
        if request == Request::EndTxn && ends.fetch_add(1, SeqCst) == 1 {
            lost.store(true, SeqCst);
            return Fault::LoseReply;
        }
        Fault::None
    });
    let cluster = output.cluster().patience(Duration::from_secs(30));
    let cluster = cluster.set("transaction.timeout.ms", "4000").set("batch.size", "10000");
    write(cluster, &output, 2000, |number| padded(number, 1000)).unwrap();
    assert_eq!((has_lost.load(SeqCst), output.settled()), (true, numbers(0..2000)));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f29_a_marker_is_found_among_control_records_in_a_compacted_topic() {
    let (broker, pipe, runs) = behind_proxy();
    let markers = pipe.output.markers();
    markers.create(1, &EAGER_COMPACTION);
    let others = markers.write_in_transaction(["first"]);
    others.commit_transaction(LIMIT).unwrap();
    pipe.die_publishing(&broker, &runs, 1, Fault::LoseReply);

    // After our marker, more than one look back covers, and at the end nothing that a reader sees.
    let add = |commits: bool, count: usize| {
        others.begin_transaction().unwrap();
        markers.write_with(&others, 0, None, vec!["of another job"; count]);
        if commits { others.commit_transaction(LIMIT) } else { others.abort_transaction(LIMIT) }
            .unwrap();
    };
    add(true, 3000);
    wait_until("the topic is compacted", || {
        add(false, 1);
        markers.messages("read_committed").len() == 2
    });
    (0..20).for_each(|_| add(false, 1));
    runs.start(1, pipe.job()).until_read(0).stop();
    assert_eq!(pipe.output.sent(), numbers(0..400));
}
